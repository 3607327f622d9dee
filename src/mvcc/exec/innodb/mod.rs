//! Running a statement as InnoDB does. [`crate::mvcc::innodb`] has the lesson.

mod effect;
mod foreign_key;
mod read;
mod row;
mod write;

use itertools::Itertools;

use super::{Executor, Halt, Outcome, Query, read_only_error};
use crate::mvcc::innodb::locks::{Place, Request as LockRequest, Verdict};
use crate::mvcc::innodb::record::CLUSTERED;
use crate::mvcc::journal::Journal;
use crate::mvcc::schema::Schema;
use crate::mvcc::state::State;
use crate::mvcc::version::Snapshot;
use crate::mvcc::waiting::{Blocked, Until};
use crate::sql::access::{Access, Lockable, Order, Target};
use crate::sql::catalog::TableId;
use crate::sql::lock::{Mode, Purpose, RecordLock, Span};
use crate::sql::mysql_error::MysqlError;
use crate::sql::plan::{IfLocked, RowLock, TableLock};
use crate::sql::protocol::{Answer, Insight, Request, Resource, SessionId};
use crate::sql::value::Row;
pub use read::{Rows, Visit};
pub(super) use row::RowWrite;

pub fn statement(
    state: &mut State,
    schema: &Schema,
    session: SessionId,
    request: &Request,
    journal: &mut Journal,
) -> Outcome<Answer> {
    let prepared = schema.prepare(&request.sql)?;
    let plan = &prepared.plan;
    let mut executor = Executor::new(state, schema, session, journal);
    executor.pinned = &request.pinned;
    if plan.writes && executor.txn().is.read_only {
        return Err(read_only_error().into());
    }
    let txn = executor.txn_mut();
    txn.has_queried |= !plan.table_locks.is_empty();
    // Only its stamp is used. A snapshot is taken when a plain read first needs one.
    let own = Snapshot { reader: txn.id, command: txn.command, commits: 0, dirty: false };
    let (rows, changed) = Query::new(&mut executor, plan, own).run(usize::MAX)?;
    executor.state.sessions[session].mysql.row_count = changed.map_or(-1, |count| count as i64);
    Ok(Answer {
        columns: prepared.columns.clone(),
        rows: rows.iter().map(|row| schema.print(row)).collect(),
        count: Some(changed.unwrap_or(rows.len() as u64)),
    })
}

/// What came of asking for a lock without having to wait.
#[derive(Clone, Copy, PartialEq)]
enum Locked {
    Newly,
    /// It was held before, or has been waited for.
    Already,
    /// Another has it, and the statement would rather pass on.
    Skipped,
}

impl Executor<'_> {
    /// Before it locks a table's records, a transaction says so with a lock on the table.
    fn intend(&mut self, table: TableId, mode: Mode) {
        let txn = self.txn().id;
        if !self.state.locks.records.intends(txn, table, mode) {
            self.state.record_locks().intend(txn, table, mode);
        }
        self.note(|this| {
            Access::Lock(
                Lockable::Index(this.schema.number_of(table), CLUSTERED),
                TableLock::AccessShare,
            )
        });
    }

    /// Locks a record, the gap before it, or both.
    fn lock(
        &mut self,
        place: &Place,
        lock: RecordLock,
        purpose: Purpose,
        if_locked: IfLocked,
    ) -> Outcome<Locked> {
        self.note_record(place, lock);
        self.state.make_lock_explicit(place);
        let txn = self.txn().id;
        if purpose == Purpose::DuplicateCheck && !self.rules().locks_gaps {
            self.state.record_locks().checking.insert(txn);
        }
        let request = self
            .state
            .locks
            .records
            .still_needed(place, LockRequest { holder: self.holder(), lock, purpose });
        match (self.state.locks.records.judge(place, request), if_locked) {
            (Verdict::AlreadyHeld, _) => Ok(Locked::Already),
            (Verdict::Free | Verdict::Overtakes, _) => {
                self.state.record_locks().grant(place, request);
                Ok(Locked::Newly)
            }
            (Verdict::Blocked(_), IfLocked::Skip) => Ok(Locked::Skipped),
            (Verdict::Blocked(_), IfLocked::Fail) => Err(MysqlError::NOWAIT
                .saying("Statement aborted because lock(s) could not be acquired immediately and NOWAIT is set.")
                .into()),
            (Verdict::Blocked(blocker), IfLocked::Wait) => {
                self.state.record_locks().enqueue(place, request, blocker);
                self.wait_at(place, None, purpose)
            }
        }
    }

    /// Waits until nothing stands in the way of a write. If nothing does, no lock is written down:
    /// the record's own stamp will do.
    fn clear_way(&mut self, place: &Place, lock: RecordLock, new_key: Option<&Row>) -> Outcome<()> {
        let request = LockRequest { holder: self.holder(), lock, purpose: Purpose::Write };
        match self.state.locks.records.judge(place, request) {
            Verdict::AlreadyHeld | Verdict::Free => {}
            Verdict::Overtakes => self.state.record_locks().grant(place, request),
            Verdict::Blocked(blocker) => {
                self.state.record_locks().enqueue(place, request, blocker);
                return self.wait_at(place, new_key, Purpose::Write);
            }
        }
        Ok(())
    }

    fn wait_at<T>(&mut self, place: &Place, new_key: Option<&Row>, purpose: Purpose) -> Outcome<T> {
        // It sleeps on the latest of them, which decides when a deadlock is seen.
        if !self.state.record_blockers(self.session).iter().all_equal() {
            self.note_order(place.table, Order::Holders);
        }
        let record = self
            .state
            .records(place.table, place.index)
            .get(&place.key)
            .filter(|_| new_key.is_none());
        let row = record.map(|record| {
            self.schema.row_ref(place.table, &self.heap(place.table)[record.newest].values)
        });
        let blocked =
            Blocked::new(Until::RecordGranted { new_key: new_key.cloned() }, Resource::Row(row));
        let foreign_key = (purpose == Purpose::ForeignKey)
            .then(|| self.schema.table_name(place.table).to_owned());
        Err(Halt::Wait(Blocked { foreign_key, ..blocked }.into()))
    }

    /// For a search of the orders, a lock on any record of a row is a lock on the row. That is
    /// enough, since a statement that adds or marks a record conflicts with all who lock its table.
    fn note_record(&mut self, place: &Place, lock: RecordLock) {
        let (heap, record) =
            (self.heap(place.table), self.state.records(place.table, place.index).get(&place.key));
        let row = record.as_ref().map(|record| heap[record.newest].first_values.clone());
        let is_unpurged = record.is_some_and(|record| record.is_deleted && record.writer.is_none());
        if is_unpurged && !self.journal.insights.contains(&Insight::Unpurged) {
            self.journal.insights.push(Insight::Unpurged);
        }
        let mode = if lock.mode == Mode::Exclusive && lock.span.has_record() && row.is_some() {
            RowLock::Update
        } else {
            RowLock::Share
        };
        self.note(|this| {
            Access::Lock(
                Lockable::Row(Target { table: this.schema.number_of(place.table), row }),
                TableLock::like(mode),
            )
        });
        if lock.span != Span::Record {
            self.note_key_order(place.table);
        }
    }

    /// Rows come in the order of their keys. Without a key, that is the order in which they were made.
    fn note_key_order(&mut self, table: TableId) {
        self.note_order(table, Order::Rows);
        if self.schema.catalog.table(table).indexes[CLUSTERED].keys.is_empty() {
            self.note_order(table, Order::NewRows);
        }
    }
}
