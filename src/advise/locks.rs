//! Fixes that make a read lock its rows, or change how it does.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::edit::Edit;
use super::remedy::{Candidate, Remedy};
use super::suspects::{Suspects, tokens};
use super::syntax::{Syntax, is_named};
use crate::engine::Dialect;
use crate::scenario::{Statement, Step};
use crate::sql::command::Command;
use crate::sql::expr::aggregate::Aggregate;
use crate::sql::token::{self, Kind, Token};

/// Within a remedy, the fewest locks come first.
pub(super) fn candidates(suspects: &Suspects) -> Vec<Candidate> {
    let (steps, mut candidates) = (&suspects.scenario.steps, Vec::new());
    if suspects.has_anomaly {
        let stale = suspects.stale_reads.iter().map(|step| &steps[*step]).collect_vec();
        let related = steps
            .iter()
            .filter(|step| suspects.contested.iter().any(|table| suspects.mentions(step, *table)))
            .collect_vec();
        let firsts = suspects.contested.iter().map(|&table| {
            let is_first =
                |step: &&Step| suspects.mentions(step, table) && plain_read(step).is_some();
            let reads = suspects
                .programs()
                .into_iter()
                .filter_map(|program| program.into_iter().find(is_first))
                .collect_vec();
            (reads, Some(table), format!("the first read of {}", suspects.tables[table].name))
        });
        let wider = [
            (stale, None, "the reads in the cycle".to_owned()),
            (related, None, format!("every read of {}", names(suspects, &suspects.contested))),
        ];
        let scopes = firsts.chain(wider).collect_vec();
        for (remedy, clause) in
            [(Remedy::LockForUpdate, "FOR UPDATE"), (Remedy::LockForShare, "FOR SHARE")]
        {
            candidates.extend(scopes.iter().map(|(reads, table, which)| {
                let edits = reads
                    .iter()
                    .filter_map(|step| locking_read(suspects, step, *table, clause))
                    .collect();
                Candidate::new(remedy, format!("Add {clause} to {which}"), edits)
            }));
        }
    }
    match suspects.dialect {
        _ if !suspects.has_deadlock => {}
        Dialect::Postgres => candidates.push(Candidate::new(
            Remedy::WeakerLock,
            "Use FOR NO KEY UPDATE, which lets foreign keys pass",
            weaker_locks(suspects),
        )),
        _ => {
            let idle = suspects.idle_locks.iter().filter_map(|step| Syntax::of(&steps[*step]));
            let unlocked = |sql: Syntax| {
                let clause = token::find_outermost(&sql.tokens, &["for"])
                    .or(token::find_outermost(&sql.tokens, &["lock", "in"]))?;
                Some(Edit::replace(
                    sql.span(&sql.tokens[..clause]).end..sql.span(&sql.tokens).end,
                    "",
                ))
            };
            let summary =
                "Drop the lock from the read that finds no row, where it locks only a gap";
            candidates.push(Candidate::new(
                Remedy::NoGapLock,
                summary,
                idle.filter_map(unlocked).collect(),
            ));
        }
    }
    candidates
}

pub(super) fn names(suspects: &Suspects, tables: &BTreeSet<usize>) -> String {
    tables.iter().map(|table| &suspects.tables[*table].name).join(", ")
}

/// What a query with joins calls this table.
fn name_in_join<'t>(suspects: &Suspects, from: &'t [Token], table: usize) -> Option<&'t Token> {
    token::find_outermost(from, &["join"])?;
    let name = suspects.tables[table].bare_name();
    let at = from.windows(2).position(|pair| {
        (pair[0].is_any("from join") || pair[0].kind == Kind::Period) && is_named(&pair[1], &name)
    })? + 1;
    let alias = from[at + 1..].iter().find(|word| !word.is("as"));
    alias
        .filter(|word| {
            word.name().is_some()
                && !word.is_any("on using join inner left right cross where order limit group")
        })
        .or(from.get(at))
}

fn plain_read(step: &Step) -> Option<&Statement> {
    step.statements().first().filter(|statement| {
        statement.command == Command::Data && !statement.facts.writes && !statement.facts.locks_rows
    })
}

/// An aggregate cannot lock, so its rows are locked in a subquery, in the order of their key.
pub(super) fn locking_read(
    suspects: &Suspects,
    step: &Step,
    table: Option<usize>,
    clause: &str,
) -> Option<Edit> {
    let statement = plain_read(step)?;
    let (tokens, text, base) = (tokens(statement), &statement.sql.text, statement.sql.span.start);
    let from = token::find_outermost(&tokens, &["from"])?;
    let is_aggregate = |pair: &[Token]| {
        pair[0].name().is_some_and(|name| Aggregate::named(&name).is_some())
            && pair[1].kind == Kind::LParen
    };
    if !tokens[..from].windows(2).any(is_aggregate) {
        // The side of an outer join that may be missing cannot be locked.
        let first_join = || token::first_of(&tokens, &["inner", "left", "cross", "join"]);
        let is_outer = [&["left", "join"][..], &["left", "outer"]]
            .iter()
            .any(|words| token::find_outermost(&tokens, words).is_some());
        let only = is_outer
            .then(first_join)
            .flatten()
            .map_or(String::new(), |join| format!(" OF {}", &text[tokens[join - 1].span.clone()]));
        let only = table
            .and_then(|table| name_in_join(suspects, &tokens[from..], table))
            .map_or(only, |name| format!(" OF {}", &text[name.span.clone()]));
        return Some(Edit::replace(
            statement.sql.span.end..statement.sql.span.end,
            format!(" {clause}{only}"),
        ));
    }
    let end =
        token::first_of(&tokens, &["group", "having", "order", "limit"]).unwrap_or(tokens.len());
    let table_end = token::first_of(&tokens[..end], &["where"]).unwrap_or(end);
    let source = tokens.get(from + 1..table_end).filter(|source| {
        !source
            .iter()
            .any(|token| token.is("join") || matches!(token.kind, Kind::Comma | Kind::LParen))
    })?;
    let table = suspects
        .tables
        .iter()
        .find(|table| source.iter().any(|token| is_named(token, &table.bare_name())))?;
    let order = table.primary_key.as_ref().map_or(String::new(), |key| {
        format!(" ORDER BY {}", key.iter().map(|at| suspects.spelt(&table.columns[*at])).join(", "))
    });
    let (rows, alias) =
        (token::span_of(&tokens[from + 1..end]), &text[source.last()?.span.clone()]);
    Some(Edit::replace(
        base + rows.start..base + rows.end,
        format!("(SELECT * FROM {}{order} {clause}) AS {alias}", &text[rows]),
    ))
}

fn weaker_locks(suspects: &Suspects) -> Vec<Edit> {
    let in_statement = |statement: &Statement| {
        let (tokens, base) = (tokens(statement), statement.sql.span.start);
        let clauses = tokens.windows(2).filter(|pair| token::starts_with(pair, &["for", "update"]));
        clauses
            .map(|pair| {
                Edit::replace(base + pair[1].span.start..base + pair[1].span.end, "NO KEY UPDATE")
            })
            .collect_vec()
    };
    suspects.scenario.statements().flat_map(in_statement).collect()
}
