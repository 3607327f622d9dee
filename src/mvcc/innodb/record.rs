//! An index as InnoDB sees it: one record for each key, however many versions have had that key.
//!
//! A secondary index's keys end with the primary key, so no two rows share a record. A DELETE only
//! marks a record. It stays, and can be locked, until it is purged.

use crate::mvcc::heap::Heap;
use crate::mvcc::index::Mark;
use crate::mvcc::lock::Holder;
use crate::mvcc::version::{Snapshot, Stamp, VersionId};
use crate::sql::plan::mysql::ranges::AFTER;
use crate::sql::value::{Row, Value};

/// The index whose records are the rows themselves.
pub const CLUSTERED: usize = 0;

/// A record that stands after all others, so that the last gap has one to hang its locks on.
pub fn supremum() -> Row {
    Row::from([AFTER])
}

pub fn is_supremum(key: &[Value]) -> bool {
    key == [AFTER]
}

pub struct Record {
    /// The last version to have had its key.
    pub newest: VersionId,
    pub is_deleted: bool,
    /// The open transaction that has inserted or deleted it, or changed the row that it is. That
    /// counts as an exclusive lock, which is written down only when someone else comes: an *implicit* lock.
    pub writer: Option<Holder>,
}

#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub heap: &'a Heap,
    pub index: usize,
}

impl<'a> Records<'a> {
    /// The first record that does not come before this key, or before all keys that start so.
    pub fn first_from(self, key: &[Value]) -> Row {
        let first = self.heap.index(self.index).marked_from(key.into()).next();
        first.map_or_else(supremum, |((key, _), _)| key.clone())
    }

    pub fn after(self, key: &[Value]) -> Row {
        self.first_from(&[key, &[AFTER]].concat())
    }

    pub fn before(self, key: &[Value]) -> Option<Row> {
        self.heap.index(self.index).last_before(key.into()).map(|(key, _)| key.clone())
    }

    /// The versions that have had this key, oldest first.
    pub fn versions(self, key: &'a Row) -> impl Iterator<Item = (VersionId, Mark)> {
        let entries = self.heap.index(self.index).marked_from(key.clone());
        entries.take_while(move |((own, _), _)| own == key).map(|((_, id), mark)| (*id, *mark))
    }

    /// For the clustered index. A transaction sees its own change to a row, even one made on top of
    /// a commit that its snapshot lacks. The version from before that commit must then give way.
    pub fn shows(self, snapshot: &Snapshot, id: VersionId) -> bool {
        let (heap, version) = (self.heap, &self.heap[id]);
        let is_own = |(other, _): (VersionId, _)| {
            heap[other]
                .stamps()
                .any(|stamp| stamp.txn == snapshot.reader && snapshot.includes(&stamp))
        };
        let is_overtaken = |key| self.versions(key).filter(|(other, _)| *other > id).any(is_own);
        snapshot.sees(version)
            && !(version.ended.is_some() && heap.key_in(CLUSTERED, id).is_some_and(is_overtaken))
    }

    pub fn get(self, key: &Row) -> Option<Record> {
        let versions: Vec<(VersionId, Mark)> = self.versions(key).collect();
        let live = versions.iter().find(|(_, mark)| *mark == Mark::None);
        let is_open = |stamp: &Stamp| stamp.commit.is_none();
        let successor = |id: VersionId| self.heap[id].ended.and_then(|ending| ending.next);
        // An UPDATE of other columns does not touch a secondary index's record.
        let passes_on =
            |old: VersionId, new: VersionId| self.index != CLUSTERED && successor(old) == Some(new);
        let writer = versions.iter().find_map(|&(id, mark)| {
            let has_inserted = !versions.iter().any(|(old, _)| passes_on(*old, id));
            let has_deleted =
                mark == Mark::Deleted && !versions.iter().any(|(new, _)| passes_on(id, *new));
            let ended = self.heap[id].ended.map(|ending| ending.stamp).filter(|_| has_deleted);
            Some(self.heap[id].started)
                .filter(|_| has_inserted)
                .into_iter()
                .chain(ended)
                .find(is_open)
        });
        Some(Record {
            newest: live.or(versions.last())?.0,
            is_deleted: live.is_none(),
            writer: writer.map(Holder::from),
        })
    }
}
