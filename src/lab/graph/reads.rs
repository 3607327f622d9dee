//! The wr and rw edges of one statement, found by swapping versions in the state that it saw.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::history::{History, State};
use super::oracle::{ABSENT, Effect, Oracle};
use super::visibility::Viewer;
use super::{Change, Dependency, Evidence, Graph};
use crate::check::{Anomaly, Edge, EdgeKind};
use crate::engine::{Engine, Visibility};
use crate::error::Result;
use crate::lab::TransactionId;
use crate::sql::command::Command;

/// The writes of a transaction that changed more rows than this are swapped only as a group.
const ROWS_SWAPPED_SINGLY: usize = 32;

/// Each statement is tried against each other transaction's writes, so long scripts need a bound.
const TRIALS_IN_MEMORY: usize = 500_000;
const TRIALS_ON_A_SERVER: usize = 30_000;

struct Reader<'a> {
    oracle: Oracle<'a>,
    evidence: &'a Evidence<'a>,
    history: &'a History<'a>,
    graph: &'a mut Graph,
    at: usize,
    txn: TransactionId,
    seen: State,
    effect: Option<Effect>,
    /// Edges that could be neither shown nor ruled out, with the op that they concern.
    open_questions: &'a mut Vec<(usize, TransactionId, TransactionId)>,
}

/// Putting `version` in the place of the one that was seen tests for an edge with the writer of `write`.
#[derive(Clone, Copy)]
struct Swap {
    row: usize,
    version: usize,
    write: usize,
}

pub fn explain_all(
    engine: &mut dyn Engine,
    evidence: &Evidence,
    history: &History,
    ops: &[usize],
    graph: &mut Graph,
) -> Result<()> {
    let trace = evidence.trace;
    let mut open_questions = Vec::new();
    let most_trials = if engine.is_deterministic() { TRIALS_IN_MEMORY } else { TRIALS_ON_A_SERVER };
    let trials = Cell::new(0);
    for (done, &at) in ops.iter().enumerate() {
        if trials.get() > most_trials {
            graph.unexplained.extend(&ops[done..]);
            graph.gap = Some(format!(
                "the limit of {most_trials} trials was reached with {} statements left to explain",
                ops.len() - done
            ));
            break;
        }
        let op = &trace.ops[at];
        let Some(txn) = op.sent.txn else { continue };
        let level = engine.identity().profile.level_for(op.sent.isolation);
        let visibility = match level.visibility(op.is_plain_read()) {
            Visibility::FirstAccess if evidence.loaded.has_no_snapshots => Visibility::Latest,
            visibility => visibility,
        };
        let may_read_dirty = level.reads == Visibility::Dirty;
        let mut oracle = Oracle::new(engine, evidence, history, op, &trials);
        // Taking a lock reads no row, and running it again alone says nothing.
        if op.facts().only_locks() {
            continue;
        }
        let viewer = Viewer { trace, history, visibility, may_read_dirty, at, txn };
        let is_data = op.sent.request.command == Command::Data;
        let whole = if is_data { viewer.explain(&mut oracle)? } else { None };
        let saw_one_state = whole.is_some();
        let before_wait = || {
            viewer.snapshot_before_wait().filter(|_| is_data && !evidence.volatility.is_shapeless())
        };
        let Some(seen) = whole.or_else(before_wait) else {
            graph.unexplained.push(at);
            continue;
        };
        let effect = oracle.effect(&seen)?;
        let open_questions = &mut open_questions;
        let mut reader =
            Reader { oracle, evidence, history, graph, at, txn, seen, effect, open_questions };
        if saw_one_state { reader.find_edges()? } else { reader.find_edges_after_recheck()? }
    }
    // An edge between two transactions that are already in that order closes no new cycle.
    for (at, from, to) in open_questions {
        if !graph.has_path(from, to) && !graph.unexplained.contains(&at) {
            graph.unexplained.push(at);
        }
    }
    Ok(())
}

impl Reader<'_> {
    /// `seen` is the snapshot from before a wait. What the statement depends on there and another
    /// transaction changed meanwhile, it missed. The rows that it re-read tie it to that transaction
    /// the other way round: by the ww edges if it wrote them, and else by what it returned.
    fn find_edges_after_recheck(mut self) -> Result<()> {
        let (history, at, txn) = (self.history, self.at, self.txn);
        let known = self.graph.dependencies.len();
        self.find_edges()?;
        let returned = self.evidence.trace.ops[at]
            .reply
            .outcome
            .iter()
            .flat_map(|answer| &answer.rows)
            .flatten();
        let shows = |change: &Change| {
            let cells = change.after.iter().flatten().zip(change.before.iter().flatten());
            cells
                .filter(|(new, old)| new != old)
                .any(|(new, _)| returned.clone().any(|cell| cell == new))
        };
        let overwrote = |change: &Change| {
            history.rows[change.row].versions.iter().any(|version| version.op == Some(at))
        };
        let is_missed =
            |dependency: &Dependency| dependency.edge.kind == EdgeKind::Rw && dependency.to_op < at;
        let (missed, others): (Vec<_>, Vec<_>) =
            self.graph.dependencies.drain(known..).partition(is_missed);
        let (reread, unread): (Vec<_>, Vec<_>) = missed.into_iter().partition(|stale| {
            stale.change.as_ref().is_some_and(|change| overwrote(change) || shows(change))
        });
        if reread.is_empty() {
            self.graph.unexplained.push(at);
            return Ok(());
        }
        for stale in reread.iter().filter(|stale| !stale.change.as_ref().is_some_and(overwrote)) {
            let edge = Edge { from: stale.edge.to, to: txn, kind: EdgeKind::Wr, predicate: false };
            self.graph.add(Dependency {
                edge,
                from_op: stale.to_op,
                to_op: at,
                change: stale.change.clone(),
            });
        }
        // With nothing else changed, it is the re-read rows whose old versions it must have used too.
        let stale = if unread.is_empty() { reread } else { unread };
        stale.into_iter().chain(others).for_each(|dependency| self.graph.add(dependency));
        Ok(())
    }

    fn find_edges(&mut self) -> Result<()> {
        let history = self.history;
        let (mut later, mut earlier) = (Vec::new(), Vec::new());
        for (row, &seen) in self.seen.clone().iter().enumerate() {
            if seen == ABSENT || history.writer(row, seen) == Some(self.txn) {
                continue;
            }
            let installed = history.installed(row);
            if !installed.contains(&seen) {
                self.check_dirty_read(row, &installed)?;
            }
            // From its own write on, the ww edges say all there is.
            let newer = installed.iter().copied().filter(|version| {
                *version > seen && history.writer(row, *version) != history.writer(row, seen)
            });
            later.push(
                newer
                    .take_while(|version| history.writer(row, *version) != Some(self.txn))
                    .map(|version| Swap { row, version, write: version })
                    .collect(),
            );
            let older = installed.windows(2).rev().filter(|pair| pair[1] <= seen);
            earlier
                .push(older.map(|pair| Swap { row, version: pair[0], write: pair[1] }).collect());
        }
        self.follow(EdgeKind::Rw, &later)?;
        self.follow(EdgeKind::Wr, &earlier)
    }

    /// Walks each row's chain away from the version seen, up to the first swap that matters. Then
    /// swaps each transaction's writes together, since EXISTS and the like may need them all.
    fn follow(&mut self, kind: EdgeKind, chains: &[Vec<Swap>]) -> Result<()> {
        let mut by_writer: BTreeMap<Option<TransactionId>, Vec<Swap>> = BTreeMap::new();
        chains.iter().flatten().for_each(|swap| {
            by_writer.entry(self.history.writer(swap.row, swap.write)).or_default().push(*swap)
        });
        let mut linked = Vec::new();
        for chain in chains {
            for (at, swap) in chain.iter().enumerate() {
                let writer = self.history.writer(swap.row, swap.write);
                if by_writer[&writer].len() <= ROWS_SWAPPED_SINGLY
                    && self.matters(&[*swap])? == Some(true)
                {
                    self.add_edge(kind, *swap)?;
                    // Writers further along the chain are in order already, through its ww edges.
                    linked.extend(
                        chain[at..].iter().map(|swap| self.history.writer(swap.row, swap.write)),
                    );
                    break;
                }
            }
        }
        for (writer, swaps) in &by_writer {
            if linked.contains(writer) {
                continue;
            }
            match (self.matters(swaps)?, writer) {
                (Some(true), _) => {
                    let witness = self.witness(swaps)?;
                    self.add_edge(kind, witness)?;
                    linked.push(*writer);
                }
                (None, Some(writer)) => {
                    let (from, to) = if kind == EdgeKind::Rw {
                        (self.txn, *writer)
                    } else {
                        (*writer, self.txn)
                    };
                    self.open_questions.push((self.at, from, to));
                }
                _ => {}
            }
        }
        let unlinked: Vec<Swap> = chains
            .iter()
            .flatten()
            .copied()
            .filter(|swap| !linked.contains(&self.history.writer(swap.row, swap.write)))
            .collect();
        if by_writer.len() > 1 && !unlinked.is_empty() && self.matters(&unlinked)? != Some(false) {
            self.graph.joint_reads.push(self.at);
        }
        Ok(())
    }

    /// `None` where the swapped state breaks a unique constraint.
    fn matters(&mut self, swaps: &[Swap]) -> Result<Option<bool>> {
        let mut state = self.seen.clone();
        swaps.iter().for_each(|swap| state[swap.row] = swap.version);
        Ok(self.oracle.effect(&state)?.map(|effect| Some(effect) != self.effect))
    }

    /// The swap that tips the result, found by halving.
    fn witness(&mut self, swaps: &[Swap]) -> Result<Swap> {
        let (mut harmless, mut telling) = (0, swaps.len());
        while telling - harmless > 1 {
            let middle = usize::midpoint(harmless, telling);
            if self.matters(&swaps[..middle])? == Some(true) {
                telling = middle
            } else {
                harmless = middle
            }
        }
        Ok(swaps[telling - 1])
    }

    /// Whether the statement found the row as it saw it, given that the swap changes its result.
    fn used(&mut self, swap: Swap) -> Result<bool> {
        let (history, row) = (self.history, swap.row);
        let Some(seen) = history.values(row, self.seen[row]) else { return Ok(false) };
        // If the two versions are alike to its search, it finds both or neither.
        let searched = self.evidence.trace.ops[self.at].facts().searched_columns.as_ref();
        let columns = &self.evidence.loaded.tables[history.rows[row].table].columns;
        let are_alike =
            history.values(row, swap.version).zip(searched).is_some_and(|(other, searched)| {
                seen.iter()
                    .zip(other)
                    .zip(columns)
                    .all(|((a, b), name)| a == b || !searched.contains(&name.to_lowercase()))
            });
        if are_alike || self.matters(&[Swap { version: ABSENT, ..swap }])? == Some(true) {
            return Ok(true);
        }
        let mut without = self.seen.clone();
        without[row] = ABSENT;
        self.oracle.aggregates_differ([&self.seen, &without])
    }

    fn dependency(
        &mut self,
        kind: EdgeKind,
        Swap { row, version, write }: Swap,
    ) -> Result<Option<Dependency>> {
        let (history, seen) = (self.history, self.seen[row]);
        let used_the_row = self.used(Swap { row, version, write })?;
        let Some((writer, op)) = history.writer(row, write).zip(history.op(row, write)) else {
            return Ok(None);
        };
        let ((from, from_op), (to, to_op), change) = match kind {
            EdgeKind::Rw => ((self.txn, self.at), (writer, op), history.change(row, seen, write)),
            _ => ((writer, op), (self.txn, self.at), history.change(row, version, write)),
        };
        Ok(Some(Dependency {
            edge: Edge { from, to, kind, predicate: !used_the_row },
            from_op,
            to_op,
            change,
        }))
    }

    fn add_edge(&mut self, kind: EdgeKind, swap: Swap) -> Result<()> {
        self.dependency(kind, swap)?.into_iter().for_each(|dependency| self.graph.add(dependency));
        Ok(())
    }

    /// The version seen was never the row's committed state. That matters if the result shows it.
    fn check_dirty_read(&mut self, row: usize, installed: &[usize]) -> Result<()> {
        let (history, seen) = (self.history, self.seen[row]);
        let before = Swap {
            row,
            version: installed.iter().copied().rfind(|version| *version < seen).unwrap_or(0),
            write: seen,
        };
        let depends_on_it = self.matters(&[before])? == Some(true);
        let read: Vec<Dependency> = self.dependency(EdgeKind::Wr, before)?.into_iter().collect();
        let same_writer =
            |version: &&usize| history.writer(row, **version) == history.writer(row, seen);
        match installed.iter().find(same_writer).filter(|_| history.stands(row, seen, usize::MAX)) {
            None if depends_on_it => self.graph.report(Anomaly::AbortedRead, read),
            None => {}
            Some(&last) => {
                if depends_on_it {
                    read.iter().for_each(|dependency| self.graph.add(dependency.clone()));
                }
                if self.matters(&[Swap { row, version: last, write: last }])? == Some(true) {
                    if depends_on_it {
                        self.graph.report(Anomaly::IntermediateRead, read);
                    } else {
                        // It might as well have read the row before that transaction came.
                        self.add_edge(EdgeKind::Rw, Swap { row, version: last, write: last })?;
                    }
                }
            }
        }
        Ok(())
    }
}
