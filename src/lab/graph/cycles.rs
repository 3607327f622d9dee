//! Finding and naming the cycles among transactions, and among whole requests.

use itertools::Itertools;

use super::history::History;
use super::{Cycle, Dependency, Graph, UnlinkedWrite};
use crate::check::{self, Anomaly, CycleClass, Edge, EdgeKind, Order, Shape};
use crate::lab::TransactionId;
use crate::lab::trace::Trace;

pub fn name_among_transactions(trace: &Trace, history: &History, graph: &mut Graph) {
    let lost_update =
        graph.dependencies.iter().filter_map(|read| history.lost_update(read)).min_by_key(Vec::len);
    name(graph, lost_update, |txn| trace.ops_of(txn).all(|(_, op)| op.reply.writes.is_empty()));
}

/// The same graph with one node for each request: its first transaction, which has its name.
pub fn among_requests(trace: &Trace, graph: &Graph) -> Graph {
    let mut merged = Graph::default();
    for dependency in graph
        .dependencies
        .iter()
        .filter(|dependency| dependency.edge.kind.order() != Order::Realtime)
    {
        let Edge { from, to, .. } = dependency.edge;
        let edge = Edge { from: trace.unit_of(from), to: trace.unit_of(to), ..dependency.edge };
        if edge.from != edge.to {
            merged.add(Dependency { edge, ..dependency.clone() });
        }
    }
    let is_lost_update = |(read, write): &(&Dependency, &Dependency)| {
        (read.edge.kind, read.edge.predicate, write.edge.kind)
            == (EdgeKind::Rw, false, EdgeKind::Ww)
            && (read.edge.from, read.edge.to, read.row())
                == (write.edge.to, write.edge.from, write.row())
    };
    let lost_update =
        merged.dependencies.iter().cartesian_product(&merged.dependencies).find(is_lost_update);
    let lost_update = lost_update.map(|(read, write)| vec![read.clone(), write.clone()]);
    name(&mut merged, lost_update, |unit| {
        trace
            .ops
            .iter()
            .all(|op| !op.wrote || op.sent.txn.is_none_or(|txn| trace.unit_of(txn) != unit))
    });
    merged
}

/// A session that is no request reads a row, another changes it, and the first writes it later.
pub fn unlinked_write(trace: &Trace, history: &History, graph: &Graph) -> Option<UnlinkedWrite> {
    let session = |txn: TransactionId| trace.transactions[txn].session;
    graph.dependencies.iter().find_map(|stale| {
        let Edge { from: reader, to: other, kind, .. } = stale.edge;
        let row = stale
            .change
            .as_ref()
            .filter(|change| kind == EdgeKind::Rw && change.before.is_some())?
            .row;
        let is_own_later = |version: &usize| {
            history
                .writer(row, *version)
                .is_some_and(|txn| txn > reader && session(txn) == session(reader))
                && history.op(row, *version) > Some(stale.to_op)
        };
        let write = history.op(row, history.installed(row).into_iter().find(is_own_later)?)?;
        let is_open = session(reader) != session(other)
            && !trace.requests.contains(&session(reader))
            && trace.ops[stale.from_op].facts().returns_rows;
        is_open.then(|| UnlinkedWrite { stale: stale.clone(), write })
    })
}

fn name(
    graph: &mut Graph,
    lost_update: Option<Vec<Dependency>>,
    only_reads: impl Fn(TransactionId) -> bool,
) {
    for (class, cycle) in check::find_cycles(&graph.edges()) {
        let edges: Vec<Dependency> =
            cycle.into_iter().map(|at| graph.dependencies[at].clone()).collect();
        let anomaly = Anomaly::Cycle(class);
        let is_plain_single =
            class == CycleClass { order: Order::Data, shape: Shape::Single, predicate: false };
        let (name, edges) = match &lost_update {
            Some(lost) if is_plain_single && lost.len() <= edges.len() => {
                (Anomaly::LostUpdate.plain_name(), lost.clone())
            }
            _ if is_plain_single
                && edges.iter().all(|dependency| dependency.edge.kind != EdgeKind::Ww)
                && edges.iter().map(Dependency::row).all_equal() =>
            {
                ("non-repeatable read", edges)
            }
            _ if class.shape == Shape::G2
                && class.order == Order::Data
                && edges.iter().any(|dependency| only_reads(dependency.edge.from)) =>
            {
                ("read-only anomaly", edges)
            }
            _ => (anomaly.plain_name(), edges),
        };
        graph.findings.push(Cycle { anomaly, name, edges });
    }
    lost_update.into_iter().for_each(|edges| graph.report(Anomaly::LostUpdate, edges));
    graph.findings.sort_by_key(|finding| finding.anomaly);
}
