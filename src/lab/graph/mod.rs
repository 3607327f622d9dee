//! The dependency graph of a run, from what was observed and from nothing else.
//!
//! 1. The write log gives each row's chain of versions, and so the ww edges: [`history`].
//! 2. For each statement we look for a state in which it gives what it gave: [`visibility`].
//! 3. We swap one row of that state for an older or newer version and run the statement again.
//!    If the result changes, the statement depends on that write: [`reads`].
//!
//! No SQL is interpreted, so this works for whatever the engine can run. The edges are sensitive to
//! values: a write that could not have changed a result makes no edge.

mod cycles;
mod history;
mod oracle;
mod reads;
mod visibility;

use itertools::Itertools;

use super::trace::{Op, Trace};
use super::volatility::Volatility;
use crate::check::{self, Anomaly, Edge, EdgeKind, Order};
use crate::engine::{Engine, Loaded, TextRow};
use crate::error::Result;
use crate::lab::TransactionId;
use crate::sql::command::Command;
use crate::sql::facts::{Definitions, Uses};
use history::History;

/// More edges of one kind between two transactions would say nothing new.
const PARALLEL_EDGES: usize = 8;

pub struct Evidence<'a> {
    pub trace: &'a Trace,
    pub loaded: &'a Loaded,
    pub initial: &'a [Vec<TextRow>],
    pub last: &'a [Vec<TextRow>],
    pub volatility: Volatility,
    pub definitions: &'a Definitions,
    /// Whether the script does not say what should appear to run alone.
    pub leaves_unit_open: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub dependencies: Vec<Dependency>,
    pub findings: Vec<Cycle>,
    /// An rw edge for each read and each transaction whose write it did not see.
    pub missed_writes: Vec<Dependency>,
    /// The ops whose results no state of the database explains.
    pub unexplained: Vec<usize>,
    /// Why, if the cause is not in the ops: the write log cannot be trusted, or time ran out.
    pub gap: Option<String>,
    pub unlinked_write: Option<UnlinkedWrite>,
    /// See [`Self::merge_requests`].
    pub has_requests_as_nodes: bool,
    /// The ops whose results change only with the writes of several transactions together. Such a
    /// read must come before one of them, and no edge can say that.
    joint_reads: Vec<usize>,
}

/// A session overwrites a row that has changed since it read it in an earlier transaction. No
/// variable links the two, so the script does not say whether an update is lost.
#[derive(Clone, Debug)]
pub struct UnlinkedWrite {
    pub stale: Dependency,
    pub write: usize,
}

/// An edge, with what was seen to cause it.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub edge: Edge<TransactionId>,
    pub from_op: usize,
    pub to_op: usize,
    /// `None` for session and real-time order.
    pub change: Option<Change>,
}

impl Dependency {
    fn row(&self) -> Option<usize> {
        self.change.as_ref().map(|change| change.row)
    }
}

/// The write behind an edge: for wr the first transaction's, otherwise the second's.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub table: usize,
    /// Equal for changes to the same row.
    pub row: usize,
    pub before: Option<TextRow>,
    pub after: Option<TextRow>,
}

#[derive(Clone, Debug)]
pub struct Cycle {
    pub anomaly: Anomaly,
    pub name: &'static str,
    /// A cycle; for an aborted or intermediate read, the one edge.
    pub edges: Vec<Dependency>,
}

impl Graph {
    pub fn is_partial(&self) -> bool {
        !self.unexplained.is_empty() || self.gap.is_some()
    }

    /// Whether some anomaly needs neither session order nor real time.
    pub fn has_data_anomaly(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.edges.iter().all(|dependency| dependency.change.is_some()))
    }

    /// Owns up to what the edges could not express, once the replay has shown that it mattered.
    pub fn admit_missed_cycle(&mut self) {
        if self.findings.is_empty() {
            self.unexplained.append(&mut self.joint_reads);
        }
    }

    /// Shows requests in place of their transactions, unless those have a cycle of their own.
    pub fn merge_requests(&mut self, trace: &Trace) {
        if self.findings.is_empty() {
            let Self { dependencies, findings, .. } = cycles::among_requests(trace, self);
            (self.dependencies, self.findings, self.has_requests_as_nodes) =
                (dependencies, findings, true);
        }
    }

    /// The node that a transaction belongs to.
    pub fn node(&self, trace: &Trace, txn: TransactionId) -> TransactionId {
        if self.has_requests_as_nodes { trace.unit_of(txn) } else { txn }
    }

    /// The serial order that the replay should try first.
    pub fn suggested_order(&self, trace: &Trace) -> Vec<TransactionId> {
        let judged = trace.judged().into_iter().map(TransactionId::index).collect::<Vec<_>>();
        check::serial_order(&judged, &self.edges()).into_iter().map(TransactionId::new).collect()
    }

    fn edges(&self) -> Vec<Edge> {
        let numbered = |Edge { from, to, kind, predicate }: Edge<TransactionId>| Edge {
            from: from.index(),
            to: to.index(),
            kind,
            predicate,
        };
        self.dependencies.iter().map(|dependency| numbered(dependency.edge)).collect()
    }

    fn add(&mut self, dependency: Dependency) {
        let is_alike = |known: &Dependency| {
            (known.from_op, known.edge.to) == (dependency.from_op, dependency.edge.to)
        };
        if dependency.edge.kind == EdgeKind::Rw && !self.missed_writes.iter().any(is_alike) {
            self.missed_writes.push(dependency.clone());
        }

        let parallel = self
            .dependencies
            .iter()
            .filter(|known| known.edge == dependency.edge)
            .map(Dependency::row)
            .collect_vec();
        if parallel.len() < PARALLEL_EDGES && !parallel.contains(&dependency.row()) {
            self.dependencies.push(dependency);
        }
    }

    fn report(&mut self, anomaly: Anomaly, edges: Vec<Dependency>) {
        if !self.findings.iter().any(|finding| finding.anomaly == anomaly) {
            self.findings.push(Cycle { anomaly, name: anomaly.plain_name(), edges });
        }
    }

    fn has_path(&self, from: TransactionId, to: TransactionId) -> bool {
        let data = self
            .dependencies
            .iter()
            .map(|dependency| dependency.edge)
            .filter(|edge| edge.kind.order() == Order::Data);
        let graph = petgraph::graphmap::DiGraphMap::<TransactionId, ()>::from_edges(
            data.map(|edge| (edge.from, edge.to)),
        );
        graph.contains_node(from) && petgraph::algo::has_path_connecting(&graph, from, to, None)
    }
}

/// The engine must still hold the run's final state.
pub fn build(engine: &mut dyn Engine, evidence: &Evidence) -> Result<Graph> {
    let trace = evidence.trace;
    let mut graph = Graph::default();
    let history = History::from_log(evidence);
    let is_work = |op: &usize| {
        let op = &trace.ops[*op];
        op.sent.txn.is_some_and(|txn| trace.is_judged(txn))
            && matches!(op.sent.request.command, Command::Data | Command::Schema)
            && !op.lost_to_concurrency()
            && !reads_only_its_session(op)
    };
    let work: Vec<usize> = (0..trace.ops.len()).filter(is_work).collect();
    graph.gap = evidence.loaded.log_gap.clone().or_else(|| history.gap(evidence));
    if graph.gap.is_some() {
        graph.unexplained = work;
    } else {
        (0..history.rows.len())
            .flat_map(|row| history.overwrites(row))
            .for_each(|dependency| graph.add(dependency));
        reads::explain_all(engine, evidence, &history, &work, &mut graph)?;
    }
    add_order_edges(trace, &mut graph);
    graph
        .dependencies
        .sort_by_key(|dependency| (dependency.edge, dependency.from_op, dependency.to_op));
    cycles::name_among_transactions(trace, &history, &mut graph);
    graph.unlinked_write = evidence
        .leaves_unit_open
        .then(|| cycles::unlinked_write(trace, &history, &graph))
        .flatten();
    Ok(graph)
}

/// As `SELECT LAST_INSERT_ID()` does. No row can have changed its result, and no other session could repeat it.
fn reads_only_its_session(op: &Op) -> bool {
    let facts = op.facts();
    op.sent.request.command == Command::Data
        && !facts.reads_table
        && !facts.may_write()
        && (facts.uses - Uses::SET_CONFIG).is_empty()
}

/// Edges that others imply are left out.
fn add_order_edges(trace: &Trace, graph: &mut Graph) {
    let judged = trace.judged();
    let about = |txn: TransactionId| trace.transactions[txn];
    for &to in &judged {
        let before = || judged.iter().copied().filter(|from| about(*from).ended < about(to).began);
        let own = before().rfind(|from| about(*from).session == about(to).session);
        let latest_start = before().map(|from| about(from).began).max().unwrap_or(0);
        for from in before().filter(|from| Some(*from) == own || about(*from).ended >= latest_start)
        {
            let kind = if Some(from) == own { EdgeKind::Process } else { EdgeKind::Realtime };
            let to_op = trace.ops_of(to).next().map_or(about(to).ended, |(at, _)| at);
            graph.add(Dependency {
                edge: Edge { from, to, kind, predicate: false },
                from_op: about(from).ended,
                to_op,
                change: None,
            });
        }
    }
}
