//! Which moments of a long run matter. The others are folded.

use std::collections::BTreeSet;

use crate::engine::{Resource, Wait};
use crate::lab::{Dependency, Moment, Op, Run, Skip};

/// A timeline up to this long is shown whole.
const SHORT_TIMELINE: usize = 30;
/// The steps that come with a dump are an ORM's, and each is long.
const SHORT_BESIDE_A_DUMP: usize = 12;

pub fn is_long(run: &Run) -> bool {
    run.trace.timeline.len()
        > if run.scenario.dumps().is_some() { SHORT_BESIDE_A_DUMP } else { SHORT_TIMELINE }
}

/// For each moment, whether it is to be shown.
pub fn of(run: &Run) -> Vec<bool> {
    let (trace, graph) = (&run.trace, &run.graph);
    let ends = |edge: &Dependency| [edge.from_op, edge.to_op];
    let crosses = |edge: &&Dependency| {
        edge.change.is_some()
            && trace.ops[edge.from_op].sent.session != trace.ops[edge.to_op].sent.session
    };
    let mut ops: BTreeSet<usize> =
        graph.findings.iter().flat_map(|finding| &finding.edges).flat_map(ends).collect();
    // With no cycle, or a broken rule that may have another cause, all that passed between sessions may matter.
    if ops.is_empty() || run.breaks_a_rule() {
        ops.extend(graph.dependencies.iter().filter(crosses).flat_map(ends));
    }
    ops.extend(graph.unexplained.iter().filter(|_| graph.gap.is_none()));
    ops.extend(
        graph
            .unlinked_write
            .iter()
            .flat_map(|unlinked| [unlinked.stale.from_op, unlinked.stale.to_op, unlinked.write]),
    );
    for (at, op) in trace.ops.iter().enumerate() {
        let is_blocking = |other: &Op| {
            // A deadlock's victim, or one that would not wait, is refused before it is seen waiting.
            let refused = Wait {
                blockers: vec![op.sent.session],
                on: Resource::Row(None),
                ..Wait::default()
            };
            let is_refused = other.lost_to_concurrency() && other.sent.session != op.sent.session;
            let Some(wait) = other.sent.wait.as_ref().or(is_refused.then_some(&refused)) else {
                return false;
            };
            let tables = |op: &Op| &op.facts().relations | &op.facts().targets;
            let is_related = || {
                !matches!(wait.on, Resource::Row(_) | Resource::Key(_))
                    || wait.foreign_key.is_some()
                    || op.facts().is_opaque()
                    || !tables(op).is_disjoint(&tables(other))
            };
            wait.blockers.contains(&op.sent.session)
                && op.sent.at <= other.sent.at
                && op.sent.txn.is_none_or(|txn| trace.transactions[txn].ended >= other.sent.at)
                && (op.facts().only_locks() || (op.facts().holds_until_commit() && is_related()))
        };
        let is_unknown = graph.gap.is_some() && op.wrote;
        if op.error().is_some()
            || op.sent.wait.is_some()
            || is_unknown
            || trace.ops.iter().any(|other| is_blocking(other))
        {
            ops.insert(at);
        }
    }
    // Where a transaction begins and ends decides what it sees, and what sees it.
    let transactions: BTreeSet<_> = ops.iter().filter_map(|op| trace.ops[*op].sent.txn).collect();
    ops.extend(transactions.into_iter().flat_map(|txn| {
        [trace.ops_of(txn).next().map_or(0, |(first, _)| first), trace.transactions[txn].ended]
    }));
    let matters = |moment: &Moment| match moment {
        Moment::Finished(op) => ops.contains(op),
        Moment::Skipped { because, .. } => *because == Skip::GuardFalse,
        Moment::Asserted { held, .. } => !held,
        Moment::Waits { .. }
        | Moment::Replica { .. }
        | Moment::Retried { .. }
        | Moment::GaveUp { .. } => true,
    };
    trace.timeline.iter().map(matters).collect()
}
