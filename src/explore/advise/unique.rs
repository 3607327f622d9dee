//! Fixes that declare a key, where two transactions each inserted the same one.

use itertools::Itertools;

use super::edit::Edit;
use super::suspects::{Suspects, compared_with, spelling, tokens};
use super::{Candidate, Remedy};
use crate::engine::Level;
use crate::sql::command::Command;
use crate::sql::token::{Kind, Token};

pub(super) fn candidates(suspects: &Suspects, level: &'static Level) -> Vec<Candidate> {
    let scenario = suspects.scenario;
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
        let reads =
            || suspects.stale_reads.iter().flat_map(|step| scenario.steps[*step].statements());
        let searched: Vec<usize> = shared
            .iter()
            .copied()
            .filter(|at| reads().any(|read| compared_with(read, &table.columns[*at]).is_some()))
            .collect();
        // What the application looked for is the likeliest key. Next, that with one more column,
        // first among those that an invariant speaks of.
        let in_invariant = |at: &usize| {
            scenario
                .invariants
                .iter()
                .any(|invariant| invariant.query.sql.text.contains(&table.columns[*at]))
        };
        let others = shared
            .iter()
            .copied()
            .filter(|at| !searched.contains(at))
            .sorted_by_key(|at| !in_invariant(at));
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
        // After a search for a range, its equalities alone would forbid rows that the application allows.
        let is_range = |token: Token| {
            token.is("between")
                || matches!(token.kind, Kind::Lt | Kind::LtEq | Kind::Gt | Kind::GtEq)
        };
        let as_searched = (!reads().flat_map(tokens).any(is_range)).then(|| searched.clone());
        for key in as_searched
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
            let sql = format!(
                ";\nCREATE UNIQUE INDEX {index}_unique ON {} ({})",
                spelling(scenario, &table.name),
                names().map(|name| spelling(scenario, name)).join(", ")
            );
            let summary = format!("Add a unique index on {} ({})", table.name, names().join(", "));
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
