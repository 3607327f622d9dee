//! SQL Server's locks on rows and ranges, as a statement takes them.
//!
//! | Wanted \ held | Shared | Update | Exclusive |
//! |---------------|--------|--------|-----------|
//! | Shared        | yes    | yes    | waits     |
//! | Update        | yes    | waits  | waits     |
//! | Exclusive     | waits  | waits  | waits     |
//!
//! A write searches under update locks. Were they shared ones, two writers of one row would both
//! get theirs, and then each would wait for the other to let go.

use super::row_lock::RowRequest;
use super::{Executor, Halt, Outcome};
use crate::mvcc::lock::queue::{Claim, Tag};
use crate::mvcc::version::VersionId;
use crate::mvcc::waiting::{Blocked, Until};
use crate::sql::access::{Access, Lockable};
use crate::sql::catalog::TableId;
use crate::sql::lock::{KeyLock, Lock};
use crate::sql::plan::IfLocked;
use crate::sql::protocol::Resource;
use crate::sql::value::Row;

/// What came of asking for a lock, other than a wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asked {
    Granted,
    AlreadyHeld,
    Skipped,
}

impl Executor<'_> {
    fn key_claim(&self, tag: Tag, mode: KeyLock) -> Claim {
        Claim { tag, session: self.session, mode: mode.queued_as(), holder: Some(self.holder()) }
    }

    /// Locks the row that this is a version of.
    pub(super) fn lock_key(
        &mut self,
        table: TableId,
        version: VersionId,
        mode: KeyLock,
        if_locked: IfLocked,
    ) -> Outcome<Asked> {
        self.note_row_lock(table, version, mode.conflicting_as());
        let tag = Tag::Row(table, self.heap(table)[version].row);
        self.claim_key(tag, mode, if_locked, |this| {
            Resource::Row(Some(this.schema.row_ref(table, &this.heap(table)[version].values)))
        })
    }

    /// A search that runs off an index has no next row to lock, and locks its end instead.
    pub(super) fn lock_end(
        &mut self,
        table: TableId,
        index: Option<usize>,
        mode: KeyLock,
        if_locked: IfLocked,
    ) -> Outcome<Asked> {
        let number = self.schema.number_of(table);
        self.note(|_| Access::Lock(Lockable::Index(number, index.unwrap_or(0)), mode.queued_as()));
        self.claim_key(Tag::End(table, index), mode, if_locked, |_| Resource::Range(number, None))
    }

    fn claim_key(
        &mut self,
        tag: Tag,
        mode: KeyLock,
        if_locked: IfLocked,
        resource: impl FnOnce(&Self) -> Resource,
    ) -> Outcome<Asked> {
        let (claim, queues) = (self.key_claim(tag, mode), &mut self.state.locks.queues);
        // After a wait, the row that it stood in line for may be gone.
        queues.leave_line_for_keys(self.session, Some(tag));
        if queues.holds(claim) {
            return Ok(Asked::AlreadyHeld);
        } else if queues.acquire(claim) {
            return Ok(Asked::Granted);
        } else if if_locked != IfLocked::Wait {
            queues.leave_line(self.session);
        }
        match (if_locked, tag) {
            (IfLocked::Skip, _) => Ok(Asked::Skipped),
            (IfLocked::Fail, Tag::Row(table, _) | Tag::End(table, _)) => {
                Err(self.row_not_available(table).into())
            }
            _ => {
                let blocked = Blocked::new(Until::Granted, resource(self));
                Err(Halt::Wait(Blocked { wanted: Lock::Key(mode), ..blocked }.into()))
            }
        }
    }

    /// Gives back a lock that the statement has just taken.
    pub(super) fn unlock_key(&mut self, table: TableId, row: VersionId, mode: KeyLock) {
        self.state.locks.queues.release_own(self.key_claim(Tag::Row(table, row), mode));
    }

    /// The lock comes first, and only then the question of whether the row has changed.
    pub(super) fn lock_key_then_row(&mut self, request: RowRequest) -> Outcome<Option<VersionId>> {
        let RowRequest { table, version, mode, if_locked, to_write } = request;
        let mode = if to_write { KeyLock::Exclusive } else { KeyLock::to_read(mode) };
        match self.lock_key(table, version, mode, if_locked)? {
            Asked::Skipped => Ok(None),
            Asked::Granted | Asked::AlreadyHeld => self.newest_usable(request),
        }
    }

    /// ON CONFLICT must wait here, while it can still look again. The range's holder may insert the key.
    pub(super) fn enter_ranges(&mut self, table: TableId, row: &Row) -> Outcome<()> {
        if self.state.locks.ranges.all().is_empty() {
            return Ok(());
        }
        for (at, index) in self.schema.catalog.table(table).indexes.iter().enumerate() {
            if let Some(key) = index.key_of(row, &self.schema.locale)? {
                self.enter_range(table, Some(at), &key, row)?;
            }
        }
        self.enter_range(table, None, &Row::default(), row)
    }

    /// Waits until nobody else holds a range that this key of a row's would be new in.
    pub(super) fn enter_range(
        &mut self,
        table: TableId,
        index: Option<usize>,
        key: &Row,
        row: &Row,
    ) -> Outcome<()> {
        let around = self.state.locks.ranges.around(table, index, key, self.txn().id);
        let readers = Vec::from_iter(around.map(|(by, _)| *by));
        if readers.is_empty() {
            return Ok(());
        }
        self.state.locks.queues.leave_line_for_keys(self.session, None);
        let new = self.schema.row_ref(table, row);
        let blocked =
            Blocked::new(Until::RangesReleased(readers), Resource::Range(new.table, Some(new)));
        let name = index.map(|at| self.schema.catalog.table(table).indexes[at].name.clone());
        Err(Halt::Wait(Blocked { wanted: Lock::Range, index: name, ..blocked }.into()))
    }
}
