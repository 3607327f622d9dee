//! What `race` found, as text.

mod caveats;
pub mod json;

use itertools::Itertools;

use super::layout::page::{Detail, Tone};
use super::run::text;
use super::{Page, words};
use crate::engine::{Identity, SessionId, TableInfo, TextRow};
use crate::explore::Kind;
use crate::race::{Exit, Finding, Race, RowContrast, name};

/// In a brief report.
const ROWS_SHOWN: usize = 6;
const ORDERS_SHOWN: usize = 3;

/// All that was found of one set of clients.
pub struct Raced<'a> {
    pub engine: Identity,
    pub clients: &'a [String],
    pub invariants: &'a [String],
    pub races: Vec<Race>,
}

fn what_happens(kind: Kind, finding: &Finding) -> String {
    let anomaly = finding.run.as_ref().ok().and_then(|run| run.graph.findings.first());
    match (kind, anomaly) {
        (Kind::Invariant, _) if finding.is_serial => {
            "an invariant breaks, even one after another".into()
        }
        (Kind::Invariant, _) => "an invariant breaks".into(),
        (Kind::Deadlock, _) if finding.exits.iter().any(|(_, exit)| exit.status.is_none()) => {
            "a client never ends".into()
        }
        (Kind::Deadlock, _) => "a deadlock reaches a client".into(),
        (_, Some(anomaly)) => format!("a request is not atomic ({})", anomaly.name),
        (_, None) => "a request is not atomic".into(),
    }
}

fn all_that_happens(finding: &Finding) -> String {
    finding.kinds.iter().map(|kind| what_happens(*kind, finding)).join("; ")
}

fn result(race: &Race) -> String {
    match &race.findings[..] {
        [] if !race.doubts.is_empty() => "undecided".into(),
        [] if !race.is_safe() => "nothing found so far".into(),
        [] if race.is_replay => "nothing wrong in this order".into(),
        [] if race.gave_up.is_empty() => "safe".into(),
        [] => "safe, but can fail".into(),
        findings => findings.iter().map(all_that_happens).join("; "),
    }
}

/// Of a failure with no other output, the last line of its errors is what says most.
fn printed(exit: &Exit, detail: Detail) -> String {
    let status = exit.status.map_or("never ends".into(), |status| format!("exit {status}"));
    let lines = || {
        exit.stderr
            .lines()
            .rev()
            .filter(|line| line.starts_with(|c: char| !c.is_whitespace()) && exit.status != Some(0))
    };
    let last_error = lines().find(|line| line.to_lowercase().contains("error")).or(lines().next());
    let said = Some(exit.stdout.trim()).filter(|output| !output.is_empty()).or(last_error);
    said.map_or(status.clone(), |said| {
        format!("{status}: {}", words::shorten(&said.lines().join(" / "), detail.most(160)))
    })
}

pub fn text(Raced { engine, clients, invariants, races }: &Raced, page: &mut Page) {
    page.headline(&format!("A race of {}", words::count(clients.len(), "client")));
    for (at, command) in clients.iter().enumerate() {
        page.hanging(&format!("{}: ", name(SessionId::new(at))), "    ", command);
    }
    page.paragraph(&format!("Engine: {} {}", engine.name, engine.version));
    page.gap();
    let row = |race: &Race| {
        let orders = match race.stop {
            None => format!("every order, by {} of them", race.orders),
            Some(_) => words::count(race.orders, "order"),
        };
        vec![
            race.level.name.clone(),
            result(race),
            format!("{orders}; {} in all", words::count(race.runs, "run")),
        ]
    };
    page.table(&["level", "result", "searched"].map(String::from), races.iter().map(row));
    let at_level = |race: &Race, note: String| {
        if races.len() > 1 { format!("At {}: {note}", race.level.name) } else { note }
    };
    for race in races {
        let verdict = if race.findings.is_empty() { "Undecided" } else { "Besides" };
        for doubt in caveats::doubts(race) {
            page.styled(Tone::Unsure, &at_level(race, format!("{verdict}: {doubt}.")));
        }
        caveats::of(race).into_iter().for_each(|note| page.bullet(&at_level(race, note)));
    }
    let detail = page.detail;
    races
        .iter()
        .flat_map(|race| caveats::varying(race, detail))
        .unique()
        .for_each(|note| page.bullet(&note));
    races
        .iter()
        .flat_map(caveats::assumptions)
        .unique()
        .for_each(|meaning| page.paragraph(&meaning));
    for race in races {
        race.findings.iter().for_each(|finding| show(race, finding, invariants, page));
    }
    let findings =
        races.iter().filter(|race| !race.is_replay).flat_map(|race| &race.findings).collect_vec();
    if !findings.is_empty() {
        let advice = if findings.iter().any(|finding| finding.shows_in_script()) {
            " It is a scenario too, in which `isolab advise` looks for a fix."
        } else {
            ""
        };
        page.gap();
        page.paragraph(&format!("--save FILE.sql writes such an order for --replay.{advice}"));
    }
}

fn in_turn(order: &[SessionId]) -> String {
    order.iter().map(|client| name(*client)).join(", then ")
}

fn show(race: &Race, finding: &Finding, invariants: &[String], page: &mut Page) {
    let (contrast, detail) = (&finding.contrast, page.detail);
    page.rule(&race.level.name);
    let again = if finding.is_confirmed {
        "It showed again when the order was replayed."
    } else {
        "The order has not been replayed."
    };
    page.styled(Tone::Bad, &format!("Found: {}. {again}", all_that_happens(finding)));
    for (sql, _) in invariants.iter().zip(&finding.invariants_hold).filter(|(_, holds)| !**holds) {
        page.styled(Tone::Bad, &format!("BROKEN: {sql}"));
    }
    let header = ["order".to_owned()]
        .into_iter()
        .chain(finding.exits.iter().map(|(client, _)| name(*client)))
        .collect_vec();
    let row = |order: String, exits: &[(SessionId, Exit)]| {
        [order].into_iter().chain(exits.iter().map(|(_, exit)| printed(exit, detail))).collect()
    };
    let serial = contrast.serial_exits.iter().take(detail.most(ORDERS_SHOWN));
    page.table(
        &header,
        [row("this one".into(), &finding.exits)]
            .into_iter()
            .chain(serial.map(|(order, exits)| row(in_turn(order), exits))),
    );
    if contrast.differs_in_keys {
        page.paragraph("The new rows refer to each other by their keys as in no serial order.");
    }
    if !contrast.rows.is_empty() {
        page.paragraph(&format!(
            "The rows differ from those of {}, which is the nearest serial order:",
            in_turn(&contrast.nearest)
        ));
        let most = detail.most(ROWS_SHOWN);
        contrast
            .rows
            .iter()
            .take(most)
            .for_each(|row| page.bullet(&difference(&race.tables[row.table], row, detail)));
        if contrast.rows.len() > most {
            page.bullet(&format!("--verbose has {} more.", contrast.rows.len() - most));
        }
    }
    page.gap();
    let run = finding.run.as_ref();
    if finding.has_silence {
        page.paragraph("A client fell silent in this order, so it is a guess which client sent each statement.");
    }
    match run.ok().filter(|_| finding.shows_in_script()) {
        Some(run) => {
            page.paragraph("These are the statements that the clients sent, played again without the programs:");
            text::outcome(run, page);
        }
        None => {
            page.paragraph(&match run {
                Ok(_) => "These are the statements that the clients sent. Played again without the programs, they show no anomaly:".to_owned(),
                Err(error) => format!("These are the statements that the clients sent. They could not be played without the programs: {}", error.message()),
            });
            let rows = finding
                .statements
                .iter()
                .map(|(client, sql)| vec![name(*client), words::shorten(sql, detail.most(100))]);
            page.table(&["client", "statement"].map(String::from), rows);
        }
    }
}

fn difference(
    table: &TableInfo,
    RowContrast { here, serially, columns, .. }: &RowContrast,
    detail: Detail,
) -> String {
    let name = |row: &TextRow| match &table.primary_key {
        Some(key) => {
            format!("{}({})", table.name, key.iter().map(|at| words::value(&row[*at])).join(", "))
        }
        None => format!("{}{}", table.name, detail.tuple(row)),
    };
    match (here, serially) {
        (Some(here), Some(serially)) => {
            let cell = |at: &usize| {
                format!(
                    "{} = {} instead of {}",
                    table.columns[*at],
                    detail.value(&here[*at]),
                    detail.value(&serially[*at])
                )
            };
            format!("{} has {}.", name(here), columns.iter().map(cell).join("; "))
        }
        (Some(row), None) => format!("{} has one more row: {}.", table.name, detail.tuple(row)),
        (None, row) => format!(
            "{} lacks the row {}.",
            table.name,
            row.as_ref().map(|row| detail.tuple(row)).unwrap_or_default()
        ),
    }
}
