//! What Oracle does about a row that has changed since the snapshot.
//!
//! A write at read committed compares the row's newest version with the one that it chose the row
//! by. If its conditions read a column that differs, the choice of *all* its rows is in doubt. So
//! it undoes its work and runs again, on a new snapshot. PostgreSQL would test that one row again,
//! and miss those that have only now come to match.

use std::collections::BTreeSet;

use super::{Executor, Halt, Outcome, Query};
use crate::mvcc::rules::OnChangedRow;
use crate::mvcc::version::VersionId;
use crate::sql::catalog::TableId;
use crate::sql::expr::{Expr, Operator, Source};
use crate::sql::plan::{Node, RowLock};
use crate::sql::protocol::Insight;

impl Query<'_, '_> {
    /// `newest` is what has become of the row at hand, or `None` if it is gone or was passed over.
    pub(super) fn restart_if_changed(
        &mut self,
        source: Source,
        table: TableId,
        newest: Option<VersionId>,
        from: &Node,
    ) -> Outcome<()> {
        let executor = &mut *self.executor;
        let restarts =
            executor.may_restart && executor.rules().on_changed_row == OnChangedRow::Restart;
        let Some(seen) = self.frame[source.0].version.filter(|_| restarts) else { return Ok(()) };
        let decide = |executor: &mut Executor| {
            let heap = executor.heap(table);
            let old = &heap[seen].values;
            let is_deleted = || {
                let last = heap.successors(seen).last().unwrap_or(seen);
                heap[last].ended.is_some_and(|end| end.next.is_none() && end.stamp.commit.is_some())
            };
            let differs = |new: VersionId| {
                let mut changed = (0..old.len()).filter(|at| old[*at] != heap[new].values[*at]);
                changed.any(|column| tests(from, source, column))
            };
            match newest.map_or_else(is_deleted, differs) {
                true => Err(Halt::Restart(executor.schema.row_ref(table, old))),
                false => Ok(()),
            }
        };
        executor.do_once(decide)
    }
}

/// Whether a condition reads this column. A subquery over the row is taken to read all of it.
fn tests(node: &Node, source: Source, column: usize) -> bool {
    let reads = |conditions: &[Expr]| {
        conditions.iter().any(|condition| {
            condition.any(&|part| match part.op {
                Operator::Subquery(subquery) => subquery.outer.contains(source),
                _ => part.op == Operator::Column(source, column),
            })
        })
    };
    match node {
        Node::One | Node::Derived { .. } => false,
        Node::Scan(scan) => reads(&scan.filter),
        Node::Filter(below, conditions) => reads(conditions) || tests(below, source, column),
        Node::Unique(below, _) | Node::Watch { below, .. } => tests(below, source, column),
        Node::Join(join) => {
            reads(&join.condition)
                || join.hash_keys.iter().any(|(outer, inner)| reads(outer) || reads(inner))
                || [&join.outer, &join.inner].into_iter().any(|side| tests(side, source, column))
        }
    }
}

impl Executor<'_> {
    /// Undoes the statement so far, and forgets that it was done.
    pub(super) fn start_over(&mut self, why: Insight) {
        self.state.undo_from(self.session, self.journal.first_command);
        self.events.clear();
        self.journal.forget_work();
        self.journal.insights.push(why);
    }

    /// Gives each row that the transaction has only locked a new version, with the same values.
    pub(super) fn stamp_locked_rows(&mut self) -> Outcome<()> {
        let txn = self.txn();
        let written =
            txn.stamps.iter().map(|own| (own.table, self.heap(own.table)[own.version].row));
        let held = self
            .state
            .locks
            .rows
            .all()
            .filter(|(_, by, mode)| by.txn == txn.id && *mode > RowLock::Share);
        let only_locked =
            &BTreeSet::from_iter(held.map(|(row, ..)| row)) - &BTreeSet::from_iter(written);
        for table in BTreeSet::from_iter(only_locked.iter().map(|(table, _)| *table)) {
            let current = self.heap(table).committed();
            let locked = current.filter(|(_, version)| only_locked.contains(&(table, version.row)));
            for (old, values) in Vec::from_iter(locked.map(|(id, own)| (id, own.values.clone()))) {
                let (stamp, logged) = (self.latest_snapshot()?.stamp(), self.journal.writes.len());
                let new = self.write_versions(table, stamp, Some(old), Some(&values))?;
                self.journal.writes.truncate(logged);
                for (index, key) in self.heap(table).entries(old).to_vec() {
                    new.into_iter().for_each(|new| {
                        self.state.heap_mut(table).add_entry(index, key.clone(), new)
                    });
                }
            }
        }
        Ok(())
    }
}
