//! The two ways to read a table: from a snapshot, or by locking each record and reading the newest version.

use std::sync::Arc;

use super::Locked;
use crate::mvcc::exec::query::{Flow, GO_ON, STOP, feed};
use crate::mvcc::exec::select::Sink;
use crate::mvcc::exec::{Bound, Executor, Outcome, Query};
use crate::mvcc::innodb::locks::Place;
use crate::mvcc::innodb::record::{CLUSTERED, Records, is_supremum};
use crate::mvcc::rules::{ReadLocks, Reads};
use crate::mvcc::session::Block;
use crate::mvcc::version::{Snapshot, VersionId};
use crate::sql::SqlError;
use crate::sql::catalog::TableId;
use crate::sql::expr::{Expr, Source};
use crate::sql::lock::{IndexUse, Mode, OtherPlan, Purpose, RecordLock, Span};
use crate::sql::plan::mysql::ranges::{self, Key, KeyRange};
use crate::sql::plan::mysql::{IndexScan, PlainReads, Rival};
use crate::sql::plan::{IfLocked, RowLock, Scan};
use crate::sql::value::{Row, Value};

pub type Rows = Arc<[(VersionId, Row)]>;

/// What a walk has made of one record.
#[derive(Clone, Hash)]
pub enum Visit {
    /// It is locked, and its row has these values. `is_new` if the lock was not held before.
    Row {
        version: VersionId,
        values: Row,
        is_new: bool,
    },
    /// Another has locked it, and this is its last committed version.
    Busy(Row),
    /// Another has locked it, and the statement says SKIP LOCKED.
    NotLocked,
    Skip,
    End,
}

/// Where a walk goes from a record.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Stop,
    NextUnlessLastKey,
    /// InnoDB notices the range's last key only once it has locked it.
    Next,
}

impl Then {
    fn next_if(goes_on: bool) -> Self {
        if goes_on { Self::NextUnlessLastKey } else { Self::Stop }
    }
}

pub struct Lookup<'k> {
    pub table: TableId,
    pub index: usize,
    /// Its first parts, at least.
    pub key: &'k [Value],
    pub mode: Mode,
    pub purpose: Purpose,
}

/// A locking walk through one range of keys.
struct Walk<'w> {
    table: TableId,
    source: Source,
    index: &'w IndexScan,
    filter: &'w [Expr],
    range: &'w KeyRange,
    mode: Mode,
    if_locked: IfLocked,
    purpose: Purpose,
    /// It names one key of a unique index, so at most one record that is not deleted can match.
    is_unique: bool,
    is_backward: bool,
}

impl Walk<'_> {
    fn place(&self, key: &Row) -> Place {
        Place { table: self.table, index: self.index.index, key: key.clone() }
    }

    fn lock(&self, span: Span) -> RecordLock {
        RecordLock { mode: self.mode, span }
    }

    fn holds(&self, key: &[Value]) -> bool {
        *self.range.start <= *key && *key < *self.range.end
    }

    /// What to lock of a record that the walk comes to, where gaps are locked at all.
    fn span_for(&self, key: &[Value], is_deleted: bool) -> Span {
        let is_clustered = self.index.index == CLUSTERED && !self.is_backward;
        match self.holds(key) {
            // No other row can take this key, or come between the range's start and it.
            true if (self.is_unique && !is_deleted)
                || (is_clustered && self.range.start == key) =>
            {
                Span::Record
            }
            true => Span::NextKey,
            // Only on its way up the primary key does InnoDB know where a range ends.
            false if is_clustered => Span::Gap,
            false => Span::NextKey,
        }
    }
}

impl Query<'_, '_> {
    pub(in crate::mvcc::exec) fn scan_records(
        &mut self,
        scan: &Scan,
        index: &IndexScan,
        sink: Sink<Self>,
    ) -> Flow {
        let mut ranges =
            Key { parts: &index.parts, source: scan.source }.ranges(&index.bounds, self)?;
        self.note_search(scan, None);
        let Some((mode, if_locked)) = self.lock_for(scan) else {
            return self.read_snapshot(scan, index, &ranges, sink);
        };
        self.note_index_use(scan.table, index)?;
        if index.backward {
            ranges.reverse();
        }
        feed(&ranges, |range| {
            let walk = Walk {
                source: scan.source,
                filter: &scan.filter,
                if_locked,
                ..self.walk(scan.table, index, range, mode)
            };
            self.walk_range(&walk, sink)
        })
    }

    /// A locking read of the rows that have a key, which no query has spelt out.
    pub(super) fn look_up(
        &mut self,
        lookup: Lookup,
        each: &mut dyn FnMut(&mut Self, VersionId, Row) -> Flow,
    ) -> Flow {
        let Lookup { table, index, key, mode, purpose } = lookup;
        let (index, range) = (
            &IndexScan { index, is_covering: true, ..IndexScan::default() },
            &ranges::starting_with(key),
        );
        let walk = Walk { purpose, ..self.walk(table, index, range, mode) };
        self.walk_range(&walk, &mut |query| match query.frame[walk.source.0].clone() {
            Bound { row: Some(values), version: Some(version) } => each(query, version, values),
            _ => GO_ON,
        })
    }

    fn walk<'w>(
        &self,
        table: TableId,
        index: &'w IndexScan,
        range: &'w KeyRange,
        mode: Mode,
    ) -> Walk<'w> {
        let definition = &self.executor.schema.catalog.table(table).indexes[index.index];
        let equality = ranges::equality(range);
        let is_whole_key =
            |key: &[Value]| key.len() == definition.keys.len() && !key.contains(&Value::NullFirst);
        let is_unique = definition.unique && equality.is_some_and(is_whole_key);
        let is_backward = index.backward
            && !is_unique
            && !(index.reads_equal_keys_forward
                && equality.is_some_and(|key| key.len() == definition.keys.len()));
        let (source, if_locked, purpose) = (Source::OWN_ROW, IfLocked::Wait, Purpose::Search);
        Walk {
            table,
            source,
            index,
            filter: &[],
            range,
            mode,
            if_locked,
            purpose,
            is_unique,
            is_backward,
        }
    }

    fn lock_for(&self, scan: &Scan) -> Option<(Mode, IfLocked)> {
        let (rules, is_alone) = (
            self.executor.rules(),
            self.executor.state.sessions[self.executor.session].block == Block::None,
        );
        let locks_anyway = match self.plan.plain_reads {
            PlainReads::OfQuery => rules.read_locks == ReadLocks::Records && !is_alone,
            PlainReads::LockWithGaps => rules.locks_gaps,
            PlainReads::AlwaysLock => true,
        };
        match scan.intent {
            Some((RowLock::Update | RowLock::NoKeyUpdate, if_locked)) => {
                Some((Mode::Exclusive, if_locked))
            }
            Some((_, if_locked)) => Some((Mode::Shared, if_locked)),
            None => locks_anyway.then_some((Mode::Shared, IfLocked::Wait)),
        }
    }

    /// A "consistent read".
    fn read_snapshot(
        &mut self,
        scan: &Scan,
        index: &IndexScan,
        ranges: &[KeyRange],
        sink: Sink<Self>,
    ) -> Flow {
        let visible = |executor: &mut Executor| {
            let mut rows = Vec::new();
            for range in ranges {
                let (snapshot, heap) = (executor.read_view(), executor.heap(scan.table));
                let entries = heap
                    .index(index.index)
                    .marked_from(range.start[..].into())
                    .map(|(entry, _)| entry);
                let ids = entries.take_while(|(key, _)| **key < *range.end).map(|(_, id)| *id);
                let seen =
                    ids.filter(|id| Records { heap, index: CLUSTERED }.shows(&snapshot, *id));
                rows.extend(seen.map(|id| (id, heap[id].values.clone())));
            }
            if index.backward {
                rows.reverse();
            }
            Ok(Rows::from(rows))
        };
        let rows = self.executor.once(|journal| &mut journal.rows, visible)?;
        self.executor.spend(rows.len())?;
        if rows.len() > 1 {
            self.executor.note_key_order(scan.table);
        }
        feed(rows.iter(), |(id, values)| {
            self.frame[scan.source.0] = Bound { row: Some(values.clone()), version: Some(*id) };
            if Expr::all_hold(&scan.filter, self)? { sink(self) } else { GO_ON }
        })
    }

    fn walk_range(&mut self, walk: &Walk, sink: Sink<Self>) -> Flow {
        if !walk.is_unique {
            self.executor.note_key_order(walk.table);
        }
        let mut previous: Option<(Row, Then)> = None;
        loop {
            self.executor.spend(1)?;
            let next = self.executor.once(
                |journal| &mut journal.keys,
                |executor| executor.step(walk, previous.as_ref()),
            )?;
            let Some(key) = next else { return GO_ON };
            let (is_match, then) = self.visit_record(walk, &key)?;
            if is_match && sink(self)?.is_break() {
                return STOP;
            }
            if then == Then::Stop {
                return GO_ON;
            }
            previous = Some((key, then));
        }
    }

    /// Says whether the record's row is wanted, and is at hand now, and how the walk goes on.
    fn visit_record(&mut self, walk: &Walk, key: &Row) -> Outcome<(bool, Then)> {
        let (place, locks_gaps, is_within) =
            (walk.place(key), self.executor.rules().locks_gaps, walk.holds(key));
        let peeks = walk.index.is_semi_consistent && !locks_gaps && !walk.is_unique;
        let visit = |this: &mut Self, peeks| {
            this.executor
                .once(|journal| &mut journal.visits, |executor| executor.visit(walk, &place, peeks))
        };
        let mut visited = visit(self, peeks)?;
        if let Visit::Busy(committed) = visited {
            self.bind(walk.source, committed);
            if !is_within || !Expr::all_hold(walk.filter, self)? {
                return Ok((false, Then::next_if(is_within)));
            }
            visited = visit(self, false)?;
        }
        let (mut version, mut values, is_new) = match visited {
            Visit::Row { version, values, is_new } => (version, values, is_new),
            Visit::NotLocked => return Ok((false, Then::Next)),
            other => return Ok((false, Then::next_if(matches!(other, Visit::Skip)))),
        };
        let mut new_locks = Vec::from_iter(is_new.then(|| place.clone()));
        self.bind(walk.source, values.clone());
        let pushed_down = &walk.index.pushed_down;
        let mut is_match =
            pushed_down.is_empty() || (is_within && Expr::all_hold(pushed_down, self)?);
        // A shared lock is taken only on what is read. An exclusive one always reaches the row.
        if is_match
            && place.index != CLUSTERED
            && (walk.mode == Mode::Exclusive || !walk.index.is_covering)
        {
            let row_key = self.executor.record_key(walk.table, CLUSTERED, &values, key.last())?;
            let row = Place { index: CLUSTERED, key: row_key, ..place };
            match self
                .executor
                .once(|journal| &mut journal.visits, |executor| executor.visit_row(walk, &row))?
            {
                Visit::Row { version: newest, values: now, is_new } => {
                    (version, values) = (newest, now);
                    new_locks.extend(is_new.then_some(row));
                }
                _ => return Ok((false, Then::Next)),
            }
        }
        self.frame[walk.source.0] = Bound { row: Some(values), version: Some(version) };
        is_match = is_match && is_within && Expr::all_hold(walk.filter, self)?;
        // The record that ends a walk backwards is never unlocked.
        let stays_locked = walk.index.is_constant || (walk.is_backward && !is_within);
        if !is_match && !locks_gaps && !stays_locked {
            self.executor.do_once(|executor| {
                new_locks.iter().for_each(|place| executor.unlock(place, walk.lock(Span::Record)));
                Ok(())
            })?;
        }
        Ok((is_match, Then::next_if(is_within && !walk.is_unique)))
    }

    fn note_index_use(&mut self, table: TableId, scan: &IndexScan) -> Outcome<()> {
        let schema = self.executor.schema;
        let indexes = &schema.catalog.table(table).indexes;
        let name = |index: usize| schema.catalog.spelled(&indexes[index].name).to_owned();
        if indexes[scan.index].descending.contains(&true) {
            return Err(SqlError::unsupported(format!(
                "locking through the descending index {}",
                name(scan.index)
            ))
            .into());
        }
        let rival = scan.rival.map(|rival| match rival {
            Rival::Index(index) => OtherPlan::Index(name(index)),
            Rival::TableScan => OtherPlan::TableScan,
            Rival::IndexMerge => OtherPlan::IndexMerge,
            Rival::JoinOrder => OtherPlan::JoinOrder,
        });
        let used = IndexUse {
            table: schema.number_of(table),
            index: name(scan.index),
            is_whole: scan.bounds.is_empty(),
            rival,
        };
        let known = &mut self.executor.journal.indexes_used;
        if !known.contains(&used) {
            known.push(used);
        }
        Ok(())
    }
}

impl Executor<'_> {
    /// The first plain read of a table takes the snapshot. BEGIN does not, nor does a write.
    fn read_view(&mut self) -> Snapshot {
        let (now, dirty) = (self.state.commits, self.rules().reads == Reads::Uncommitted);
        let txn = self.txn_mut();
        let commits = if dirty { now } else { *txn.snapshot.get_or_insert(now) };
        Snapshot { reader: txn.id, command: txn.command, commits, dirty }
    }

    /// Moves to the walk's next record, if it has to look at another.
    fn step(&mut self, walk: &Walk, previous: Option<&(Row, Then)>) -> Outcome<Option<Row>> {
        if previous.is_none() {
            self.intend(walk.table, walk.mode);
        }
        let records = self.state.records(walk.table, walk.index.index);
        Ok(match (previous, walk.is_backward) {
            (None, false) => Some(records.first_from(&walk.range.start)),
            (Some((key, then)), false) => {
                // Nothing that is in the range can follow its very last key. InnoDB looks for that
                // only to spare a gap's lock.
                let was_last = *then == Then::NextUnlessLastKey
                    && walk.index.index == CLUSTERED
                    && self.rules().locks_gaps
                    && walk.range.end.split_last().is_some_and(|(_, last)| last == &key[..]);
                Some(records.after(key)).filter(|next| !was_last || is_supremum(next))
            }
            (Some((key, _)), true) => records.before(key),
            (None, true) => {
                let (above, first) =
                    (records.first_from(&walk.range.end), records.before(&walk.range.end));
                if self.rules().locks_gaps {
                    self.lock(
                        &walk.place(&above),
                        walk.lock(Span::Gap),
                        walk.purpose,
                        IfLocked::Wait,
                    )?;
                }
                first
            }
        })
    }

    /// Locks a record, and then looks at it. With `peeks`, it does not wait for one that is locked.
    fn visit(&mut self, walk: &Walk, place: &Place, peeks: bool) -> Outcome<Visit> {
        let (locks_gaps, record) =
            (self.rules().locks_gaps, self.state.records(walk.table, place.index).get(&place.key));
        let span = match &record {
            None if is_supremum(&place.key) => Span::Gap,
            // It has been rolled back during the wait.
            None => return Ok(Visit::Skip),
            Some(_) if !walk.holds(&place.key) && ranges::equality(walk.range).is_some() => {
                Span::Gap
            }
            Some(_) if !locks_gaps => Span::Record,
            Some(record) => walk.span_for(&place.key, record.is_deleted),
        };
        let Some(record) = record.filter(|_| span != Span::Gap) else {
            if locks_gaps {
                self.lock(place, walk.lock(span), walk.purpose, IfLocked::Wait)?;
            }
            return Ok(Visit::End);
        };
        let locked = self.lock(
            place,
            walk.lock(span),
            walk.purpose,
            if peeks { IfLocked::Skip } else { walk.if_locked },
        )?;
        let heap = self.heap(walk.table);
        Ok(match locked {
            Locked::Skipped if peeks => {
                let mut versions = Records { heap, index: CLUSTERED }
                    .versions(&place.key)
                    .map(|(id, _)| &heap[id]);
                let committed = versions.find(|version| version.is_last_committed());
                committed.map_or(Visit::Skip, |version| Visit::Busy(version.values.clone()))
            }
            Locked::Skipped => Visit::NotLocked,
            _ if record.is_deleted => {
                if locked == Locked::Newly && !locks_gaps {
                    self.unlock(place, walk.lock(span));
                }
                if walk.is_unique && place.index == CLUSTERED { Visit::End } else { Visit::Skip }
            }
            _ => Visit::Row {
                version: record.newest,
                values: heap[record.newest].values.clone(),
                is_new: locked == Locked::Newly,
            },
        })
    }

    /// From a secondary index's record on to the row itself.
    fn visit_row(&mut self, walk: &Walk, row: &Place) -> Outcome<Visit> {
        let locked = self.lock(row, walk.lock(Span::Record), walk.purpose, walk.if_locked)?;
        let record = self.state.records(row.table, CLUSTERED).get(&row.key);
        Ok(record.filter(|record| !record.is_deleted && locked != Locked::Skipped).map_or(
            Visit::Skip,
            |record| Visit::Row {
                version: record.newest,
                values: self.heap(row.table)[record.newest].values.clone(),
                is_new: locked == Locked::Newly,
            },
        ))
    }

    fn unlock(&mut self, place: &Place, lock: RecordLock) {
        let txn = self.txn().id;
        self.state.record_locks().unlock(place, txn, lock);
    }
}
