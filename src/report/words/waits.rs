//! Why a statement waited or failed.

use itertools::Itertools;

use super::{list, row_ref, session, values_of};
use crate::engine::{Insight, Resource, RowRef, Visibility, Wait};
use crate::lab::{Op, Run};
use crate::sql::Cause;

pub fn blockers(run: &Run, wait: &Wait) -> String {
    match wait.on {
        Resource::Replica => "the replica".into(),
        _ if wait.blockers.is_empty() => "a lock".into(),
        _ => list(wait.blockers.iter().map(|blocker| session(run, *blocker))),
    }
}

/// `bob, who has locked doctors(bob)`
pub fn wait(run: &Run, wait: &Wait) -> String {
    let who = if wait.blockers.is_empty() { "another session".into() } else { blockers(run, wait) };
    let reason = match &wait.on {
        Resource::Row(Some(row)) => format!("{who}, who has locked {}", row_ref(run, row)),
        Resource::Row(None) => format!("{who}, who has locked or written a row that it needs"),
        Resource::Key(row) => {
            format!("{who}, who is writing the same unique key in {}", row_ref(run, row))
        }
        Resource::Predicate(row) => {
            format!("{who}, whose read has a predicate lock that covers {}", row_ref(run, row))
        }
        Resource::Table(Some(table)) => {
            format!("{who}'s lock on the table {}", run.tables[*table].name)
        }
        Resource::Table(None) => format!("{who}'s lock on a table"),
        Resource::Advisory => format!("{who}'s advisory lock"),
        Resource::Database => format!("{who}'s lock on the whole database"),
        Resource::SafeSnapshot => {
            format!("{who} to end, since a DEFERRABLE transaction needs a safe snapshot")
        }
        Resource::Replica => "the replica to catch up".into(),
        Resource::Lock => format!("a lock that {who} holds"),
    };
    wait.foreign_key.as_ref().map_or(reason.clone(), |table| {
        format!(
            "{reason} (a foreign key takes a hidden lock on {table}, which the SQL never names)"
        )
    })
}

fn insight(run: &Run, op: &Op, insight: &Insight) -> String {
    let name = session(run, op.sent.session);
    match insight {
        Insight::Rechecked { row, still_matches } => format!(
            "{name} then re-read only {}, now with {}, and {}. Other rows were not read again.",
            row_ref(run, row),
            values_of(run, row.table, &row.values, None),
            if *still_matches { "it still matched" } else { "skipped it as no longer matching" }
        ),
        Insight::FirstUpdaterWon { row, winner } => {
            format!(
                "{} committed a change to {} after {name}'s snapshot was taken, and the first updater wins.",
                session(run, *winner),
                row_ref(run, row)
            )
        }
        Insight::Deadlock(cycle) => {
            format!(
                "Deadlock: {}. {name} was the victim.",
                cycle
                    .iter()
                    .map(|(member, waits)| format!(
                        "{} waited for {}",
                        session(run, *member),
                        wait(run, waits)
                    ))
                    .join("; ")
            )
        }
        Insight::Dangerous { reader, pivot, writer } => {
            let [reader, pivot, writer] =
                [reader, pivot, writer].map(|member| session(run, *member));
            format!(
                "SSI found {reader} -rw-> {pivot} -rw-> {writer}: each had read something that the next changed, and {writer} committed first."
            )
        }
        Insight::LockedDatabase => format!(
            "This engine has no row locks, so {name} took the write lock on the whole database instead."
        ),
        Insight::Uncertain(uncertainty) => {
            format!("The lab cannot vouch for this step: {}.", uncertainty.reason())
        }
        Insight::Racy => format!(
            "{name} was released together with another waiter; a real server may run them in either order."
        ),
    }
}

/// A server does not say that it re-read a row, but its write log shows it: the statement replaced
/// a version that was committed while it waited.
fn recheck_in_log(run: &Run, op: &Op) -> Option<Insight> {
    let level = run.engine.profile.level_for(op.sent.isolation);
    let is_told =
        op.reply.insights.iter().any(|insight| matches!(insight, Insight::Rechecked { .. }));
    let blockers = &op
        .sent
        .wait
        .as_ref()
        .filter(|wait| {
            !is_told && level.writes == Visibility::Statement && wait.on == Resource::Row(None)
        })?
        .blockers;
    let theirs = run.trace.ops.iter().filter(|other| {
        blockers.contains(&other.sent.session)
            && other.sent.txn.is_some_and(|txn| {
                run.trace.is_committed(txn) && run.trace.transactions[txn].ended >= op.sent.at
            })
    });
    let mut written =
        theirs.flat_map(|other| &other.reply.writes).filter(|write| write.old.is_some());
    let newer = written.find(|write| {
        op.reply.writes.iter().any(|own| own.table == write.table && own.old == write.new)
    })?;
    Some(Insight::Rechecked {
        row: RowRef { table: newer.table, values: newer.new.clone()? },
        still_matches: true,
    })
}

/// Why a statement waited or failed, if it did.
pub fn why(run: &Run, op: &Op) -> Option<String> {
    let name = session(run, op.sent.session);
    let waited =
        op.sent.wait.iter().map(|waits| format!("{name} waited for {}.", wait(run, waits)));
    let has_account = op.reply.insights.iter().any(|insight| {
        !matches!(
            insight,
            Insight::Racy
                | Insight::Rechecked { .. }
                | Insight::LockedDatabase
                | Insight::Uncertain(_)
        )
    });
    let failed = op.error().filter(|error| error.cause.is_concurrency() && !has_account).map(|error| match error.cause {
        Cause::Conflict if op.aborted_by_ssi() => format!("SSI found two rw conflicts in a row around {name}, which could have closed a cycle."),
        Cause::Conflict => format!("Another transaction got in first with a write that conflicts with what {name} has read or wants to change, so {name} must start again."),
        Cause::Deadlock => format!("Sessions were waiting for each other, and {name} was the victim."),
        _ if op.sent.wait.is_some() => format!("{name}'s timeout ended the wait."),
        _ if error.is_timeout() => format!("{name}'s timeout ended the statement."),
        _ => format!("{name} would not wait for a lock that another session held."),
    });
    let observed = recheck_in_log(run, op);
    let insights =
        op.reply.insights.iter().chain(&observed).take(4).map(|known| insight(run, op, known));
    Some(waited.chain(insights).chain(failed).join(" ")).filter(|text| !text.is_empty())
}
