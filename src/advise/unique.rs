//! Fixes that declare a key, where two transactions each inserted the same one.

use itertools::Itertools;

use super::edit::Edit;
use super::remedy::{Candidate, Remedy};
use super::suspects::{Suspects, compared_with, tokens};
use super::syntax::is_named;
use crate::sql::token::{self, Kind, Token};

pub(super) fn candidates(suspects: &Suspects) -> Vec<Candidate> {
    let scenario = suspects.scenario;
    let reads = || suspects.stale_reads.iter().flat_map(|step| scenario.steps[*step].statements());
    let search = reads().flat_map(tokens).collect_vec();
    // A rule about a sum or a range would hold only because the sessions happen to insert equal values.
    let is_no_key = |token: &Token| {
        token.is_any("sum between overlaps")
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
        // "One open cart" forbids no second paid one, so a state narrows the index and is no part of it.
        let is_state =
            |at: &usize| searched.len() > 1 && suspects.is_state(number, &table.columns[*at]);
        let (states, searched): (Vec<usize>, Vec<usize>) =
            searched.iter().partition(|at| is_state(at));
        let in_state = states.iter().filter_map(|at| {
            let value = reads().find_map(|read| compared_with(read, &table.columns[*at]))?;
            (!value.starts_with(':'))
                .then(|| format!("{} = {value}", suspects.spelt(&table.columns[*at])))
        });
        let flags = table.columns.iter().filter_map(|column| {
            let tested = reads().find_map(|read| flag_test(&tokens(read), column))?;
            Some(format!("{tested}{}", suspects.spelt(column)))
        });
        let narrowing = in_state.chain(flags).collect_vec();
        let is_narrowed_by = |at: &usize| {
            narrowing
                .iter()
                .any(|test| test.split(' ').any(|word| word == suspects.spelt(&table.columns[*at])))
        };
        let searched =
            [searched, states.iter().copied().filter(|at| !is_narrowed_by(at)).collect()].concat();
        // What the application looked for is the likeliest key. Next, that with one more column
        // which the search or an invariant speaks of.
        let others = shared.iter().copied().filter(|at| {
            !searched.contains(at)
                && !is_narrowed_by(at)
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
        let condition = live_only
            .map(|column| format!("{} IS NULL", suspects.spelt(column)))
            .chain(narrowing.clone())
            .join(" AND ");
        let condition =
            if condition.is_empty() { condition } else { format!(" WHERE {condition}") };
        let part = |name: &String| {
            let is_folded = search.iter().positions(|token| token.is("lower")).any(|at| {
                search[at..]
                    .iter()
                    .take_while(|token| token.kind != Kind::RParen)
                    .any(|token| is_named(token, name))
            });
            let name = suspects.spelt(name);
            if is_folded { format!("lower({name})") } else { name }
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
            let target =
                format!("{} ({}){condition}", suspects.table(number), names().map(part).join(", "));
            let sql = format!("CREATE UNIQUE INDEX {index}_unique ON {target}");
            let (remedy, kind) = if condition.is_empty() {
                (Remedy::UniqueIndex, "unique")
            } else {
                (Remedy::PartialIndex, "partial unique")
            };
            let summary = format!("Add a {kind} index on {}", target.replace(['"', '`'], ""));
            candidates.push(Candidate::new(
                remedy,
                summary,
                vec![Edit::in_setup(scenario, Some(&table.bare_name()), &sql)],
            ));
        }
    }
    candidates
}

/// For a search that tests a boolean column, what must precede its name to say the same.
fn flag_test(search: &[Token], column: &str) -> Option<&'static str> {
    (1..search.len())
        .filter(|at| is_named(&search[*at], column) && search[at - 1].is_any("where and not"))
        .find_map(|at| {
            let is_true = match &search[at + 1..] {
                [test, value, ..] if test.kind == Kind::Eq || test.is("is") => {
                    [true, false].into_iter().find(|truth| value.is(&truth.to_string()))?
                }
                [next, ..] if !next.is_any("and limit order for") && next.kind != Kind::RParen => {
                    return None;
                }
                _ => true,
            };
            Some(if is_true != search[at - 1].is("not") { "" } else { "NOT " })
        })
}
