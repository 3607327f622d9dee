//! Noting what a statement reads, writes and locks, for a search that wants to skip orders.
//!
//! Nothing here changes what a statement does, and a first reading of the engine can pass it by.
//! [`crate::sql::access`] says what the notes mean.

use itertools::Itertools;

use super::{Executor, Outcome, Query};
use crate::mvcc::journal::Journal;
use crate::mvcc::lock::queue::{Claim, Tag};
use crate::mvcc::rules::{ReadLocks, Reads};
use crate::mvcc::version::{Version, VersionId};
use crate::mvcc::waiting::{Blocked, Until};
use crate::sql::access::{Access, ColumnTest, Lockable, Order, Target};
use crate::sql::catalog::TableId;
use crate::sql::expr::aggregate::Aggregate;
use crate::sql::expr::{Comparison, Expr, OneRow, Operator, Source, Sources};
use crate::sql::plan::{self, Grouping, KeyTest, RowLock, Scan, TableLock, Test};
use crate::sql::protocol::Resource;
use crate::sql::value::{Row, Type, Value};

/// An order that a scan has passed on, and that a sort or a sum may yet hide.
pub struct PassedOn {
    source: Source,
    order: Order,
}

/// Two who wait for one lock stand in line, even if they could share it.
pub fn note_wait(journal: &mut Journal, blocked: &Blocked) {
    let last = journal.accesses.iter().flatten().rev().find_map(|access| match access {
        Access::Lock(wanted, _) => Some(wanted.clone()),
        _ => None,
    });
    match (&blocked.on, last) {
        (Resource::Row(_), Some(wanted @ Lockable::Row(_)))
        | (Resource::Table(_) | Resource::Advisory, Some(wanted)) => {
            journal.note(Access::Lock(wanted, TableLock::AccessExclusive))
        }
        (Resource::SafeSnapshot | Resource::Replica, _) => journal.note(Access::Anything),
        _ => {}
    }
    // It sleeps on the first of them, and which that is decides when a deadlock is seen.
    if matches!(&blocked.until, Until::Released(holders) if !holders.iter().map(|holder| holder.txn).all_equal())
    {
        journal.note(Access::Shows(match &blocked.on {
            Resource::Row(Some(row)) => Order::Holders(row.table),
            _ => Order::Sessions,
        }));
    }
}

impl Executor<'_> {
    pub(super) fn notes_accesses(&self) -> bool {
        self.journal.accesses.is_some()
    }

    pub(super) fn note(&mut self, access: impl FnOnce(&Self) -> Access) {
        if self.notes_accesses() {
            self.journal.note(access(self));
        }
    }

    fn target(&self, table: TableId, row: &Row) -> Target {
        Target { table: self.schema.number_of(table), row: Some(row.clone()) }
    }

    pub(super) fn note_order(&mut self, table: TableId, order: fn(usize) -> Order) {
        self.note(|this| Access::Shows(order(this.schema.number_of(table))));
    }

    pub(super) fn note_write(&mut self, table: TableId, row: &Row) {
        self.note(|this| Access::Write(this.target(table, row)));
        // SSI locks pages, and once the new versions fill more than one, their order picks the page.
        if self.notes_accesses() && self.state.ssi.is_in_use() {
            let heap = self.heap(table);
            let [first, last] =
                [heap.first_new(), heap.next_id()].map(|id| self.page_of(table, id));
            if last > 0 {
                self.note_order(table, Order::Rows);
            }
            if last > first {
                self.note_order(table, Order::NewRows);
            }
        }
    }

    pub(super) fn note_row_lock(&mut self, table: TableId, version: VersionId, mode: RowLock) {
        self.note(|this| {
            let row = this.target(table, &this.heap(table)[version].first_values);
            Access::Lock(Lockable::Row(row), TableLock::like(mode))
        });
    }

    pub(super) fn note_claim(&mut self, claim: Claim) {
        self.note(|this| match claim.tag {
            Tag::Table(table) | Tag::Turn(table, _) | Tag::Row(table, _) | Tag::End(table, _) => {
                Access::Lock(Lockable::Table(this.schema.number_of(table)), claim.mode)
            }
            Tag::Advisory(high, low) => {
                Access::Lock(Lockable::Advisory(Some((high, low))), claim.mode)
            }
        });
    }

    /// Marks meet new entries, but not each other.
    pub(super) fn note_index(&mut self, table: TableId, index: usize, is_search: bool) {
        if self.state.ssi.tracks(self.txn().id) {
            let mode = if is_search { TableLock::Share } else { TableLock::RowExclusive };
            self.note(|this| {
                Access::Lock(Lockable::Index(this.schema.number_of(table), index), mode)
            });
        }
    }

    /// A constraint looks past every snapshot, for rows whose keys have these values.
    pub(super) fn note_key_search(&mut self, table: TableId, keys: &[Expr], values: &[Value]) {
        let test = |(key, value): (&Expr, &Value)| match key.op {
            Operator::Column(_, column) => Some(ColumnTest {
                column,
                comparison: Comparison::Equal,
                values: [value.clone()].into(),
            }),
            _ => None,
        };
        self.note(|this| Access::Search {
            table: this.schema.number_of(table),
            tests: keys.iter().zip(values).filter_map(test).collect(),
            sees_pending: true,
        });
    }

    fn orders_among(&self, table: TableId, ids: &[VersionId]) -> Vec<Order> {
        let (heap, number) = (self.heap(table), self.schema.number_of(table));
        let versions = || ids.iter().filter_map(|id| Some((*id, heap.get(*id)?)));
        if versions().map(|(_, version)| version.row).all_equal() {
            return Vec::new();
        }
        // An index may sort a version by its entry, and whoever made that is forgotten.
        let author = |(id, version): (VersionId, &Version)| {
            let has_inherited = version.entry != id && version.entry >= heap.first_new();
            if has_inherited { Err(id) } else { Ok(version.started.txn.session) }
        };
        let has_one_author =
            versions().filter(|(id, _)| *id >= heap.first_new()).map(author).all_equal();
        [Order::Rows(number)]
            .into_iter()
            .chain((!has_one_author).then_some(Order::NewRows(number)))
            .collect()
    }
}

impl Query<'_, '_> {
    /// `probed` has the tests that an index applies, with their operands.
    pub(super) fn note_search(
        &mut self,
        scan: &Scan,
        probed: Option<(usize, &[KeyTest], &[Value])>,
    ) {
        if !self.executor.notes_accesses() {
            return;
        }
        let is_tracked = self.executor.state.ssi.tracks(self.snapshot.reader);
        let locks_predicate = self.executor.rules().read_locks == ReadLocks::Predicate;
        let indexes = &self.executor.schema.catalog.table(scan.table).indexes;
        // A predicate lock knows only of the filter, and SSI only of the index.
        let mut tests = Vec::new();
        for (index, probes, operands) in probed.into_iter().filter(|_| !locks_predicate) {
            tests.extend(probes.iter().zip(operands).filter_map(|(probe, operand)| {
                let Operator::Column(_, column) = indexes[index].keys[probe.key].op else {
                    return None;
                };
                let (comparison, values) = match probe.test {
                    Test::Compare(comparison) => (comparison, [operand.clone()].into()),
                    Test::In => (Comparison::Equal, operand.as_array().into()),
                    Test::IsNull => return None,
                };
                Some(ColumnTest { column, comparison, values })
            }));
        }
        // After a condition that can fail or do something, a row matters though a later one drops it.
        for condition in scan.filter.iter().filter(|_| !is_tracked) {
            match self.column_test(scan.source, condition) {
                Some(test) if tests.contains(&test) => {}
                Some(test) => tests.push(test),
                None if only_compares(condition) => {}
                None => break,
            }
        }
        let is_dirty = match matches!(scan.access, plan::Access::Records(_))
            || self.executor.state.family.is_model()
        {
            true => self.executor.rules().reads == Reads::Uncommitted,
            false => self.snapshot.dirty,
        };
        let sees_pending = is_tracked || locks_predicate || is_dirty;
        let table = self.executor.schema.number_of(scan.table);
        self.executor.journal.note(Access::Search { table, tests: tests.into(), sees_pending });
    }

    fn column_test(&mut self, source: Source, condition: &Expr) -> Option<ColumnTest> {
        let column = |expr: &Expr| match expr.op {
            Operator::Column(own, column) if own == source => Some(column),
            _ => None,
        };
        let mut known = |expr: &Expr| {
            (expr.is_pure() && !expr.sources().contains(source)).then(|| expr.eval(self).ok())?
        };
        let (column, comparison, values) = match (&condition.op, &condition.args[..]) {
            (Operator::Column(..), []) => {
                (column(condition)?, Comparison::Equal, vec![Value::Bool(true)])
            }
            (Operator::Not, [flag]) => (column(flag)?, Comparison::Equal, vec![Value::Bool(false)]),
            (Operator::Compare(comparison), [left, right]) => match column(left) {
                Some(own) => (own, *comparison, vec![known(right)?]),
                None => (column(right)?, comparison.mirrored(), vec![known(left)?]),
            },
            (Operator::Any(comparison), [left, right]) => (
                column(left)?,
                *comparison,
                known(right).filter(|list| !list.is_null())?.as_array().to_vec(),
            ),
            _ => return None,
        };
        Some(ColumnTest { column, comparison, values: values.into() })
    }

    /// `kept` has the versions that the scan gave, if it ran to its end.
    pub(super) fn note_scanned(
        &mut self,
        scan: &Scan,
        found: &[VersionId],
        kept: Option<&[VersionId]>,
    ) {
        let (executor, table, snapshot) = (&mut *self.executor, scan.table, self.snapshot);
        if !executor.notes_accesses() {
            return;
        }
        let is_tracked = executor.state.ssi.tracks(snapshot.reader);
        if is_tracked && executor.state.ssi.has_promoted(snapshot.reader, table) {
            executor.note(|this| Access::whole_table(this.schema.number_of(table), true));
        }
        if found.len() < 2 {
            return;
        }
        // SSI dooms a writer that is open, and fails the reader for one that has committed. Where it
        // meets both, or does not get to all, their order decides.
        let versions = found.iter().filter_map(|id| executor.heap(table).get(*id));
        let mut missed = versions
            .flat_map(Version::stamps)
            .filter(|stamp| stamp.txn != snapshot.reader && !snapshot.includes(stamp))
            .map(|stamp| (stamp.txn, stamp.commit.is_some()));
        let is_decisive = is_tracked
            && match kept {
                Some(_) => !missed.map(|(_, has_committed)| has_committed).all_equal(),
                None => !missed.all_equal(),
            };
        if is_decisive {
            executor.note_order(table, Order::NewRows);
        }
        if let Some(kept) = kept.filter(|_| !is_decisive && !scan.filter.iter().any(has_effects)) {
            let orders = executor.orders_among(table, kept).into_iter();
            executor.passed_on.extend(orders.map(|order| PassedOn { source: scan.source, order }));
        } else {
            // A row that a plain test drops is not met in any order.
            let may_matter = |id: &VersionId| {
                is_tracked
                    || self
                        .executor
                        .heap(table)
                        .get(*id)
                        .is_some_and(|version| self.may_pass(scan, version))
            };
            let candidates = found.iter().copied().filter(may_matter).collect_vec();
            for order in self.executor.orders_among(table, &candidates) {
                self.executor.journal.note(Access::Shows(order));
            }
        }
    }

    /// Under two-phase locking, a read waits for the row locks that its statement will want.
    pub(super) fn note_intent(&mut self, scan: &Scan, found: &[VersionId], mode: RowLock) {
        for &id in found {
            if self.executor.notes_accesses()
                && self.may_pass(scan, &self.executor.heap(scan.table)[id])
            {
                self.executor.note_row_lock(scan.table, id, mode);
            }
        }
    }

    fn may_pass(&self, scan: &Scan, version: &Version) -> bool {
        let is_plain =
            |test: &&Expr| only_compares(test) && test.sources().within(scan.source.into());
        let row = &mut OneRow::new(&version.values, &self.executor.schema.locale);
        scan.filter.iter().take_while(is_plain).all(|test| test.eval(row) != Ok(Value::Bool(false)))
    }

    /// Runs the scans of these sources. `hidden` says which of their orders the result does not show.
    pub(super) fn hiding_order<T>(
        &mut self,
        sources: Sources,
        gather: impl FnOnce(&mut Self) -> Outcome<T>,
        hidden: impl FnOnce(&T) -> fn(Order) -> bool,
    ) -> Outcome<T> {
        let (known, acts) = (self.executor.passed_on.len(), self.executor.acts);
        let gathered = gather(self)?;
        let executor = &mut *self.executor;
        if executor.passed_on.len() > known && executor.acts == acts {
            let (is_hidden, own) = (hidden(&gathered), executor.passed_on.split_off(known));
            let shows =
                |passed: &PassedOn| !sources.contains(passed.source) || !is_hidden(passed.order);
            executor.passed_on.extend(
                own.into_iter().filter(shows).unique_by(|passed| (passed.source, passed.order)),
            );
        }
        Ok(gathered)
    }
}

/// What nothing has hidden by the end of the statement shows.
impl Drop for Executor<'_> {
    fn drop(&mut self) {
        for order in self.passed_on.iter().map(|passed| passed.order).unique() {
            self.journal.note(Access::Shows(order));
        }
    }
}

/// Rows come out in the order of their keys, wherever they were stored.
pub fn hidden_by_sorting(has_ties: bool) -> fn(Order) -> bool {
    if has_ties { |_| false } else { |order| matches!(order, Order::NewRows(_)) }
}

pub fn hidden_by_grouping(grouping: &Grouping) -> fn(Order) -> bool {
    let commutes = grouping.calls.iter().all(|call| {
        !matches!(call.function, Aggregate::Text | Aggregate::Array | Aggregate::Jsonb)
            && !matches!(call.ty, Type::Real | Type::Double)
    });
    if commutes && grouping.keys.is_empty() { |_| true } else { hidden_by_sorting(!commutes) }
}

fn only_compares(condition: &Expr) -> bool {
    use Operator::{And, Any, Column, Compare, Const, IsDistinct, IsNull, Not, Or};
    !condition.any(&|part| {
        !matches!(
            part.op,
            Const(_) | Column(..) | Compare(_) | Any(_) | IsDistinct | IsNull | Not | And | Or
        )
    })
}

/// It then matters in which order even the rows are met that it drops.
fn has_effects(condition: &Expr) -> bool {
    let runs_for_each_row = |part: &Expr| {
        matches!(part.op, Operator::Routine(_) | Operator::Subquery(_))
            && !part.sources().is_empty()
    };
    condition.is_volatile() || condition.any(&runs_for_each_row)
}
