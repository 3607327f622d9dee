//! Fixes that declare a key, where two transactions each inserted the same one.

use itertools::Itertools;

use super::edit::Edit;
use super::suspects::{Suspects, compared_with, is_named, spelling, tokens};
use super::{Candidate, Remedy};
use crate::engine::Level;
use crate::sql::command::Command;
use crate::sql::token::{self, Kind, Token};

pub(super) fn candidates(suspects: &Suspects, level: &'static Level) -> Vec<Candidate> {
    let scenario = suspects.scenario;
    let reads = || suspects.stale_reads.iter().flat_map(|step| scenario.steps[*step].statements());
    let search = reads().flat_map(tokens).collect_vec();
    // A rule about a sum or a range would hold only because the sessions happen to insert equal values.
    let is_no_key = |token: &Token| {
        token.is("sum")
            || token.is("between")
            || token.is("overlaps")
            || matches!(token.kind, Kind::Lt | Kind::LtEq | Kind::Gt | Kind::GtEq)
    };
    if search.iter().any(is_no_key) {
        return Vec::new();
    }
    let invariants =
        scenario.invariants.iter().flat_map(|invariant| tokens(&invariant.query)).collect_vec();
    let mut candidates = Vec::new();
    for (&number, rows) in
        suspects.phantoms.iter().filter(|(table, _)| suspects.mutual_phantoms.contains(table))
    {
        let table = &suspects.tables[number];
        let shared: Vec<usize> = (0..table.columns.len())
            .filter(|at| {
                rows.iter().all(|row| row[*at].is_some())
                    && rows.iter().map(|row| &row[*at]).all_equal()
            })
            .collect();
        let searched: Vec<usize> = shared
            .iter()
            .copied()
            .filter(|at| reads().any(|read| compared_with(read, &table.columns[*at]).is_some()))
            .collect();
        // What the application looked for is the likeliest key. Next, that with one more column
        // which the search or an invariant speaks of.
        let others = shared.iter().copied().filter(|at| {
            !searched.contains(at)
                && search
                    .iter()
                    .chain(&invariants)
                    .any(|token| is_named(token, &table.columns[*at]))
        });
        let live_only = table.columns.iter().filter(|column| {
            search.windows(3).any(|words| {
                is_named(&words[0], column) && token::starts_with(&words[1..], &["is", "null"])
            })
        });
        let condition =
            live_only.map(|column| format!("{} IS NULL", spelling(scenario, column))).join(" AND ");
        let condition =
            if condition.is_empty() { condition } else { format!(" WHERE {condition}") };
        let part = |name: &String| {
            let is_folded = search.iter().positions(|token| token.is("lower")).any(|at| {
                search[at..]
                    .iter()
                    .take_while(|token| token.kind != Kind::RParen)
                    .any(|token| is_named(token, name))
            });
            let name = spelling(scenario, name);
            if is_folded { format!("lower({name})") } else { name }
        };
        // Next to the table's own definition, so that building it does not change the planner's view.
        let defines = |sql: &str| {
            sql.to_lowercase().contains("table")
                && sql.to_lowercase().contains(&table.name.to_lowercase())
        };
        let Some(place) = scenario.setup.iter().rfind(|statement| {
            statement.command == Command::Schema && defines(&statement.sql.text)
        }) else {
            continue;
        };
        for key in [searched.clone()]
            .into_iter()
            .chain(others.map(|extra| [&searched[..], &[extra]].concat()))
            .filter(|key| !key.is_empty())
        {
            let names = || key.iter().map(|at| &table.columns[*at]);
            let index = [&table.name]
                .into_iter()
                .chain(names())
                .join("_")
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
                .to_lowercase();
            let target = format!(
                "{} ({}){condition}",
                spelling(scenario, &table.name),
                names().map(part).join(", ")
            );
            let sql = format!(";\nCREATE UNIQUE INDEX {index}_unique ON {target}");
            let summary = format!("Add a unique index on {}", target.replace('"', ""));
            candidates.push(Candidate {
                remedy: Remedy::UniqueIndex,
                summary,
                level,
                edits: vec![Edit::replace(place.sql.span.end..place.sql.span.end, sql)],
            });
        }
    }
    candidates
}
