//! Requests: sessions that should appear to run alone, however many transactions they have.

use std::sync::Arc;

use itertools::Itertools;

use super::trace::{Op, Trace};
use crate::engine::{SessionId, TextRow};
use crate::scenario::{StepId, Unit};
use crate::sql::access::{Access, Orders};

/// Settles which sessions of a finished run are requests. `carriers` says of each whether a write
/// or a guard of its used a value from an earlier transaction.
pub fn mark(trace: &mut Trace, unit: Option<Unit>, carriers: impl Iterator<Item = bool>) {
    let is_request = |carries: bool| unit.map_or(carries, |unit| unit == Unit::Session);
    let (left_out, requests): (Vec<SessionId>, _) = carriers
        .positions(is_request)
        .map(SessionId::new)
        .partition(|session| changed_nothing_for_trying(trace, *session));
    for txn in trace.transactions.iter_mut().filter(|txn| left_out.contains(&txn.session)) {
        txn.is_judged = false;
    }
    (trace.requests, trace.left_out) = (requests, left_out);
}

/// Such a request has noticed the conflict, as with a version check, and need not fit any order.
fn changed_nothing_for_trying(trace: &Trace, session: SessionId) -> bool {
    let own = || trace.ops.iter().filter(|op| op.sent.session == session);
    let is_last_attempt =
        |op: &Op| op.sent.txn.is_some_and(|txn| !trace.transactions[txn].is_retried);
    let is_try = |op: &&Arc<Op>| {
        is_last_attempt(op)
            && (op.facts().writes || op.lost_to_concurrency() || op.was_denied_a_lock())
    };
    // A write to a table that nobody else touches has met no conflict.
    let may_conflict = |op: &Arc<Op>| {
        let theirs = trace.ops.iter().filter(|other| other.sent.session != session && other.wrote);
        op.error().is_some() || !op.facts().writes || { theirs }
            .any(|other| other.facts().may_write_alike(op.facts()))
    };
    let goes_on = own().rev().take_while(|op| !is_try(op)).any(|op| op.facts().reads_table);
    own().filter(is_try).any(|op| !goes_on || may_conflict(op))
        && !own().any(|op| trace.has_lasting_write(op))
}

/// The rows that an op overwrites after another session has written them, each with the step of a
/// read that its own session made in an earlier transaction, and that may have missed that write.
///
/// This is only a hint, cheap enough for every run of a search. The graph tells whether the read
/// was of that row. Without a write log, any write of another session's counts.
pub fn overwrites_in<'a>(
    trace: &'a Trace,
    op: &'a Op,
) -> Vec<(Option<StepId>, Option<&'a TextRow>)> {
    let may_replace = !trace.has_log || op.reply.writes.iter().any(|write| write.old.is_some());
    let Some(txn) =
        op.sent.txn.filter(|txn| op.wrote && may_replace && trace.transactions[*txn].ordinal > 1)
    else {
        return Vec::new();
    };
    let is_earlier_read = |read: &&Op| {
        read.sent.session == op.sent.session
            && read.sent.txn.is_some_and(|other| other < txn && trace.is_judged(other))
            && read.facts().reads_table
            && read.facts().returns_rows
    };
    let ops = || trace.ops.iter().map(|op| &**op);
    let theirs = ops()
        .filter(|other| other.sent.session != op.sent.session && trace.has_lasting_write(other));
    let may_be_stale = |read: &Op| {
        let mut commits =
            theirs.clone().flat_map(|other| &other.reply.accesses).filter_map(|access| {
                matches!(access, Access::Write(_) | Access::Anything).then(|| access.committed())?
            });
        let own = &read.reply.accesses;
        own.is_empty()
            || commits.any(|commit| {
                own.iter().any(|access| access.conflicts_with(&commit, &Orders::new()))
            })
    };
    let mut found = Vec::new();
    for other in theirs.clone() {
        let replaced = op.reply.writes.iter().filter_map(|own| {
            let is_theirs = other
                .reply
                .writes
                .iter()
                .any(|write| write.table == own.table && write.new == own.old);
            own.old.as_ref().filter(|_| is_theirs)
        });
        let rows = replaced.map(Some).chain((!trace.has_log).then_some(None)).collect_vec();
        if rows.is_empty() {
            continue;
        }
        let committed_at = other.sent.txn.map_or(0, |txn| trace.transactions[txn].ended);
        let began = |read: &Op| read.sent.txn.map_or(0, |txn| trace.transactions[txn].began);
        let reads = ops()
            .filter(is_earlier_read)
            .filter(|read| began(read) <= committed_at && may_be_stale(read));
        found.extend(reads.map(|read| read.sent.step).cartesian_product(rows.iter().copied()));
    }
    found.sort();
    found.dedup();
    found
}
