//! What PostgreSQL's isolationtester prints, byte for byte.

use itertools::Itertools;

use crate::engine::Answer;
use crate::lab::Line;
use crate::scenario::{Scenario, Spec, StepId};

pub fn preamble(spec: &Spec) -> String {
    let unused =
        spec.unused_steps().into_iter().map(|name| format!("unused step name: {name}\n")).join("");
    format!("{unused}Parsed test spec with {} sessions\n", spec.base.sessions.len())
}

pub fn permutation(scenario: &Scenario, lines: &[Line]) -> String {
    let name = |step: StepId| scenario.steps[step].name().unwrap_or_default();
    let line = |line: &Line| match line {
        Line::Step { step, waiting } => [
            "step ",
            name(*step),
            ": ",
            &scenario.steps[*step].text,
            if *waiting { " <waiting ...>\n" } else { "\n" },
        ]
        .concat(),
        Line::Completed(step) => format!("step {}: <... completed>\n", name(*step)),
        Line::Rows(answer) => table(answer),
        Line::Error(error) => format!("ERROR:  {}\n", error.message),
        Line::Notice(session, notice) => format!("{}: {notice}", scenario.sessions[*session].name),
    };
    format!(
        "\nstarting permutation: {}\n{}",
        scenario.steps.indices().map(name).collect_vec().join(" "),
        lines.iter().map(line).collect::<String>()
    )
}

/// libpq's `PQprint`: widths count bytes, and a column that looks numeric is set to the right.
fn table(answer: &Answer) -> String {
    let Some(columns) = answer.columns.as_ref().filter(|columns| !columns.is_empty()) else {
        return String::new();
    };
    let header: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let rows: Vec<Vec<&str>> = answer
        .rows
        .iter()
        .map(|row| row.iter().map(|cell| cell.as_deref().unwrap_or_default()).collect())
        .collect();
    let looks_numeric = |cell: &str| {
        cell.chars().all(|c| c.is_ascii_digit() || ".Ee -".contains(c))
            && !cell.starts_with(['E', 'e'])
            && cell.ends_with(|c: char| c.is_ascii_digit())
    };
    let layout = |at: usize| {
        let cells = || rows.iter().map(move |row| row[at]);
        (
            cells().chain([header[at]]).map(str::len).max().unwrap_or(0),
            cells().all(|cell| cell.is_empty() || looks_numeric(cell)),
        )
    };
    let layout: Vec<(usize, bool)> = (0..header.len()).map(layout).collect();
    let line = |cells: &Vec<&str>| {
        let pad = |(cell, (width, to_right)): (&&str, &(usize, bool))| {
            let padding = " ".repeat(width - cell.len());
            if *to_right { padding + cell } else { [cell, &*padding].concat() }
        };
        cells.iter().zip(&layout).map(pad).collect_vec().join("|") + "\n"
    };
    let rule = layout.iter().map(|(width, _)| "-".repeat(*width)).join("+");
    format!(
        "{}{rule}\n{}({})\n\n",
        line(&header),
        rows.iter().map(line).collect::<String>(),
        crate::report::words::count(rows.len(), "row")
    )
}
