//! Why one transaction must come before another.

use itertools::Itertools;

use super::{WIDE, changed_row, step_of, txn, values_of};
use crate::check::EdgeKind;
use crate::lab::{Change, Dependency, Op, Run};
use crate::sql::facts::Code;

/// What a write did, where `row` is how to refer to its row.
fn deed(run: &Run, change: &Change, row: &str) -> String {
    match (&change.before, &change.after) {
        (_, None) => format!("deleted {row}"),
        (None, Some(after)) => {
            format!("inserted {row} with {}", values_of(run, change.table, after, None))
        }
        (Some(before), Some(after)) if before == after && after.len() > WIDE => {
            format!("wrote {row} with the values that it already had")
        }
        (Some(before), Some(after)) => {
            format!("changed {row} to {}", values_of(run, change.table, after, Some(before)))
        }
    }
}

/// ` (inside the trigger audit)`, where the statement may have reached the table through such code.
fn inside(run: &Run, op: &Op, table: &str, writes: bool) -> String {
    let table = table.rsplit('.').next().unwrap_or(table).trim_matches('"').to_lowercase();
    let own = op.facts();
    let code = run.scenario.definitions.code_that_reaches(own, &table, writes);
    let is_direct =
        if writes { own.targets.contains(&table) } else { own.relations.contains(&table) };
    match code.iter().map(|Code { kind, name }| format!("the {kind} {name}")).join(" or ") {
        code if code.is_empty() => code,
        code if is_direct => format!(" (itself, or inside {code})"),
        code => format!(" (inside {code})"),
    }
}

/// Why one transaction must come before the other.
pub fn edge(run: &Run, dependency: &Dependency) -> String {
    let Dependency { edge, from_op, to_op, change } = dependency;
    let place = |op: usize, writes: bool| {
        let table = change.as_ref().map(|change| &*run.tables[change.table].name);
        let code = table.map(|table| inside(run, &run.trace.ops[op], table, writes));
        step_of(run, op) + &code.unwrap_or_default()
    };
    let (first, second) = (txn(run, edge.from), txn(run, edge.to));
    let (first_at, second_at) =
        (place(*from_op, edge.kind != EdgeKind::Rw), place(*to_op, edge.kind != EdgeKind::Wr));
    let read = |op: usize| {
        if run.trace.ops[op].facts().counts { "counted" } else { "read" }
    };
    let because = match change {
        None if edge.kind == EdgeKind::Process => {
            format!("one session ended {first} at {first_at} and began {second} at {second_at}")
        }
        None => format!("{first} ended at {first_at}, before {second} began at {second_at}"),
        Some(change) => {
            let row = changed_row(run, change);
            match (edge.kind, &change.before) {
                (EdgeKind::Rw, Some(before)) if !edge.predicate => {
                    let seen = values_of(run, change.table, before, change.after.as_ref());
                    format!(
                        "{first} {} {row} with {seen} at {first_at}, and {second} {} at {second_at}",
                        read(*from_op),
                        deed(run, change, "that row")
                    )
                }
                (EdgeKind::Rw, _) => format!(
                    "{first}'s search at {first_at} missed a row that it would now find: {second} {} at {second_at}",
                    deed(run, change, &row)
                ),
                (EdgeKind::Wr, _) if edge.predicate => format!(
                    "{first} {} at {first_at}, which is why {second} did not find it at {second_at}",
                    deed(run, change, &row)
                ),
                (EdgeKind::Wr, _) => format!(
                    "{first} {} at {first_at}, and {second} {} that at {second_at}",
                    deed(run, change, &row),
                    read(*to_op)
                ),
                _ => format!(
                    "{first} wrote {row} at {first_at}, and then {second} {} at {second_at}",
                    deed(run, change, "it")
                ),
            }
        }
    };
    if run.trace.ops[*from_op].sent.txn.is_some_and(|txn| run.trace.is_judged(txn)) {
        format!("{because}, so {first} must come first.")
    } else {
        format!("{because}. But {first} never committed.")
    }
}

pub fn edge_label(dependency: &Dependency) -> String {
    format!(
        "{}{}",
        dependency.edge.kind.name(),
        if dependency.edge.predicate { " (predicate)" } else { "" }
    )
}
