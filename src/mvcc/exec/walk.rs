//! Reading a table in key order, one row at a time. The models of Oracle and SQL Server read so.
//!
//! Where the level locks, each row is locked *before* it is read and tested. So a scan waits for
//! rows that turn out not to match, and what it then reads is the newest version, with no snapshot.
//! After a wait it goes on where it stood. Unless it has kept its locks, the rows behind it may
//! have changed meanwhile, and one statement can see half of another's transaction.

use std::ops::Bound::{Excluded, Included, Unbounded};

use itertools::Itertools;

use super::key_lock::Asked;
use super::query::{Flow, GO_ON, STOP, feed};
use super::select::Sink;
use super::stretch::{Entries, Place, Stretch};
use super::{Bound, Executor, Outcome, Query};
use crate::mvcc::lock::range::KeyRange;
use crate::mvcc::rules::{Family, ReadLocks, Reads};
use crate::mvcc::version::{Snapshot, Version, VersionId};
use crate::sql::access::{self, ColumnTest, Order};
use crate::sql::catalog::TableId;
use crate::sql::expr::{Comparison, Expr, Operator};
use crate::sql::lock::KeyLock;
use crate::sql::plan::{Access, IfLocked, Scan};
use crate::sql::value::{Row, Value};

/// One step of a walk, as the journal notes it. A second run would not find the same again.
#[derive(Clone, Hash)]
pub struct Stop {
    place: Place,
    seen: Option<(VersionId, Row)>,
    /// Whether it has a lock here that the transaction did not have before.
    has_locked: bool,
}

struct Walk {
    table: TableId,
    index: Option<usize>,
    backward: bool,
    snapshot: Snapshot,
    lock: Option<KeyLock>,
    if_locked: IfLocked,
    read_locks: ReadLocks,
}

impl Query<'_, '_> {
    pub(super) fn scan_in_key_order(&mut self, scan: &Scan, sink: Sink<Self>) -> Flow {
        let walk = self.plan_walk(scan);
        let stretches = match &scan.access {
            Access::Index { probe, .. } => {
                let operands = probe.tests.iter().map(|test| test.operand.eval(self));
                Stretch::all_of(&probe.tests, &operands.collect::<Outcome<Vec<Value>>>()?)
            }
            _ => vec![Stretch::default()],
        };
        if walk.lock.is_none() {
            self.note_search(scan, None);
        }
        if stretches.len() > 1 {
            self.executor.note_order(scan.table, Order::Rows);
        }
        let order = if walk.backward {
            stretches.iter().rev().collect_vec()
        } else {
            stretches.iter().collect()
        };
        feed(order, |stretch| self.walk_stretch(scan, &walk, stretch, sink))
    }

    fn plan_walk(&self, scan: &Scan) -> Walk {
        let (rules, family) = (self.executor.rules(), self.executor.state.family);
        let indexes = &self.executor.schema.catalog.table(scan.table).indexes;
        let (index, backward) = match &scan.access {
            Access::Index { probe, backward } => (Some(probe.index), *backward),
            _ => (indexes.iter().position(|index| index.primary), false),
        };
        // A foreign key must see the newest rows at any level. Otherwise, a write with one
        // snapshot finds its rows by that, and locks only those that it changes.
        let locks_first = family == Family::SqlServer
            && (self.checks_key || rules.reads != Reads::TransactionSnapshot);
        let (lock, if_locked) = match scan.intent.filter(|_| locks_first) {
            Some((mode, if_locked)) => (Some(KeyLock::to_read(mode)), if_locked),
            None => {
                ((rules.read_locks != ReadLocks::None).then_some(KeyLock::Shared), IfLocked::Wait)
            }
        };
        // A row that was skipped would be a hole in the range.
        let skips_in_range = if_locked == IfLocked::Skip && rules.read_locks == ReadLocks::Ranges;
        let dirty = lock.is_none() && rules.reads == Reads::Uncommitted;
        let commits = if lock.is_some() || dirty { u64::MAX } else { self.snapshot.commits };
        Walk {
            table: scan.table,
            index,
            backward,
            snapshot: Snapshot { commits, dirty, ..self.snapshot },
            lock,
            if_locked: if skips_in_range { IfLocked::Wait } else { if_locked },
            read_locks: rules.read_locks,
        }
    }

    fn walk_stretch(
        &mut self,
        scan: &Scan,
        walk: &Walk,
        stretch: &Stretch,
        sink: Sink<Self>,
    ) -> Flow {
        let is_present =
            |version: &Version| version.ended_by().is_none() || walk.snapshot.sees(version);
        let entries = stretch.entries(self.executor.heap(walk.table), walk.index, is_present);
        self.executor.spend(entries.within.len())?;
        self.executor.note_walk(walk, stretch, &entries);
        let mut passed = None;
        while let Some(Stop { place, seen, has_locked }) =
            self.executor.next_stop(walk, stretch, &entries, passed.as_ref())?
        {
            let is_wanted = match seen {
                Some((version, row)) => {
                    self.frame[scan.source.0] = Bound { row: Some(row), version: Some(version) };
                    Expr::all_hold(&scan.filter, self)?
                }
                None => false,
            };
            if has_locked && !is_wanted && walk.lock == Some(KeyLock::Update) {
                self.executor.let_go(walk, place.1)?;
            }
            if is_wanted && self.pass_on(scan, walk, sink)?.is_break() {
                return STOP;
            }
            passed = Some(place);
        }
        GO_ON
    }

    fn pass_on(&mut self, scan: &Scan, walk: &Walk, sink: Sink<Self>) -> Flow {
        let checked = self.crosscheck.filter(|_| walk.lock.is_some());
        if let Some((snapshot, version)) = checked.zip(self.frame[scan.source.0].version) {
            let started = self.executor.heap(walk.table)[version].started;
            if !snapshot.includes(&started) {
                let winner = started.txn.session;
                return Err(self
                    .executor
                    .first_updater_won(walk.table, version, winner, "update")
                    .into());
            }
        }
        sink(self)
    }
}

impl Walk {
    fn next_place(&self, entries: &Entries, passed: Option<&Place>) -> Option<Place> {
        let within = &entries.within;
        let at = match self.backward {
            true => within
                .partition_point(|(own, _)| passed.is_none_or(|passed| own < passed))
                .checked_sub(1)?,
            false => within.partition_point(|(own, _)| passed.is_some_and(|passed| own <= passed)),
        };
        within.get(at).map(|(place, _)| place.clone())
    }

    /// From the neighbour at which it set out, up to and including `reached` or else to the other neighbour.
    fn range(&self, entries: &Entries, reached: Option<&Row>) -> KeyRange {
        let [low, high] = [&entries.before, &entries.after].map(|neighbour| {
            neighbour.as_ref().map_or(Unbounded, |((key, _), _)| Excluded(key.clone()))
        });
        let keys = match reached.filter(|_| self.index.is_some()).cloned() {
            Some(key) if self.backward => (Included(key), high),
            Some(key) => (low, Included(key)),
            None => (low, high),
        };
        KeyRange { table: self.table, index: self.index, keys }
    }
}

impl Executor<'_> {
    /// Locks and reads the row after the one that it has passed.
    fn next_stop(
        &mut self,
        walk: &Walk,
        stretch: &Stretch,
        entries: &Entries,
        passed: Option<&Place>,
    ) -> Outcome<Option<Stop>> {
        let next = || walk.next_place(entries, passed);
        // A wait ends at the row where it began, and so misses one inserted just before that.
        // Only a walk that locks ranges looks again.
        let Some(mode) = walk.lock.filter(|_| walk.read_locks == ReadLocks::Ranges) else {
            let place = self.once(|journal| &mut journal.places, |_| Ok(next()))?;
            let visit =
                |this: &mut Self| place.map(|place| this.stop_at(walk, entries, place)).transpose();
            return self.once(|journal| &mut journal.stops, visit);
        };
        let visit = |this: &mut Self| {
            let stop = next().map(|place| this.stop_at(walk, entries, place)).transpose()?;
            if this.has_found_unique_key(walk, stretch, entries) {
                this.state.locks.queues.leave_line(this.session);
                return Ok(stop);
            }
            match (&stop, if walk.backward { &entries.before } else { &entries.after }) {
                (Some(_), _) => {}
                (None, Some((_, id))) => {
                    _ = this.lock_key(walk.table, *id, mode, walk.if_locked)?
                }
                (None, None) => _ = this.lock_end(walk.table, walk.index, mode, walk.if_locked)?,
            }
            let range = walk.range(entries, stop.as_ref().map(|stop| &stop.place.0));
            let holder = this.holder();
            this.state.locks.ranges.grant(holder, range);
            Ok(stop)
        };
        self.once(|journal| &mut journal.stops, visit)
    }

    fn stop_at(&mut self, walk: &Walk, entries: &Entries, place: Place) -> Outcome<Stop> {
        let first = entries.within.partition_point(|(own, _)| *own < place);
        let here = entries.within[first..].iter().take_while(|(own, _)| *own == place);
        let heap = self.heap(walk.table);
        let versions = here.filter_map(|(_, id)| Some((*id, heap.get(*id)?)));
        let oldest = versions.clone().next().map(|(id, _)| id);
        let seen = { versions }
            .find(|(_, version)| walk.snapshot.sees(version))
            .map(|(id, version)| (id, version.values.clone()));
        let Some((mode, version)) = walk.lock.zip(oldest) else {
            self.state.locks.queues.leave_line(self.session);
            return Ok(Stop { place, seen, has_locked: false });
        };
        let asked = self.lock_key(walk.table, version, mode, walk.if_locked)?;
        let has_locked = asked == Asked::Granted;
        if has_locked && mode == KeyLock::Shared && !walk.read_locks.are_kept() {
            self.unlock_key(walk.table, place.1, mode);
        }
        Ok(Stop { place, seen: seen.filter(|_| asked != Asked::Skipped), has_locked })
    }

    /// Gives back the update lock on a row that does not match, unless the level keeps what it reads.
    fn let_go(&mut self, walk: &Walk, row: VersionId) -> Outcome<()> {
        let unlock = |this: &mut Self| {
            if !walk.read_locks.are_kept() {
                this.unlock_key(walk.table, row, KeyLock::Update);
            }
            Ok(())
        };
        self.do_once(unlock)
    }

    /// No second row can have that key, so the lock on the first is enough.
    fn has_found_unique_key(&self, walk: &Walk, stretch: &Stretch, entries: &Entries) -> bool {
        let indexes = &self.schema.catalog.table(walk.table).indexes;
        walk.index
            .is_some_and(|at| indexes[at].unique && indexes[at].keys.len() == stretch.prefix.len())
            && !stretch.prefix.iter().any(Value::is_null)
            && !entries.within.is_empty()
    }

    /// For a search that skips orders: see [`super::access`].
    fn note_walk(&mut self, walk: &Walk, stretch: &Stretch, entries: &Entries) {
        if !self.notes_accesses() {
            return;
        }
        // Any other key may be the neighbour at which a range ends.
        let has_range = walk.read_locks == ReadLocks::Ranges
            && !self.has_found_unique_key(walk, stretch, entries);
        let places = || entries.within.iter().map(|(place, _)| place).dedup();
        if has_range || places().nth(1).is_some() {
            self.note_order(walk.table, Order::Rows);
        }
        // Rows with one key stand in the order in which they were inserted. So do a neighbour's versions.
        let first_new = self.heap(walk.table).first_new();
        let are_tied = |(one, next): (&Place, &Place)| one.0 == next.0 && one.1 >= first_new;
        let indexes = &self.schema.catalog.table(walk.table).indexes;
        let may_tie = walk.index.is_some_and(|at| !indexes[at].primary);
        if places().tuple_windows().any(are_tied) || (has_range && may_tie) {
            self.note_order(walk.table, Order::NewRows);
        }
        if walk.lock.is_none() {
            return;
        }
        let equalities = stretch.prefix.iter().map(|value| (Comparison::Equal, value)).enumerate();
        let bounds =
            stretch.bounds.iter().map(|(test, bound)| (stretch.prefix.len(), (*test, bound)));
        let tests = equalities.chain(bounds).filter(|_| !has_range).filter_map(
            |(key, (comparison, value))| {
                let Operator::Column(_, column) = indexes[walk.index?].keys[key].op else {
                    return None;
                };
                Some(ColumnTest { column, comparison, values: [value.clone()].into() })
            },
        );
        let table = self.schema.number_of(walk.table);
        self.journal.note(access::Access::Search {
            table,
            tests: tests.collect(),
            sees_pending: true,
        });
    }
}
