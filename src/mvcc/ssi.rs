//! Serializable snapshot isolation (Cahill, Röhm and Fekete, 2008), as PostgreSQL has it.
//!
//! Write `R -rw-> W` when R read something that a concurrent W changed: R saw the older state,
//! so in any serial order R must come first. Every cycle that snapshot isolation allows has two
//! such conflicts in a row, whose last transaction commits before the other two:
//!
//! ```text
//!     reader -rw-> pivot -rw-> writer        (reader and writer may be the same)
//! ```
//!
//! SSI aborts a transaction whenever this *dangerous structure* forms, without looking for the
//! rest of the cycle. That is cheap and safe, and sometimes needless.
//!
//! A conflict is noticed by whichever side comes second. A reader notices the writer's stamp on
//! a version that it examines. A writer notices the reader's *SIREAD lock*, which blocks nobody.

use std::collections::{BTreeMap, BTreeSet};

use super::version::{CommitNumber, TxnId, VersionId};
use crate::sql::catalog::TableId;

/// More locks than these are merged into one on the whole page or table. That saves memory, and
/// is a source of needless aborts.
const LOCKS_PER_PAGE: usize = 2;
const LOCKS_PER_TABLE: usize = 31;

/// What a SIREAD lock covers within a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Extent {
    /// A sequential scan would have seen any row, present or future.
    Table,
    /// A page, or with a version just that one on it.
    Page(usize, Option<VersionId>),
    /// An index scan would have seen any new entry on the leaf pages that it read. Each index
    /// counts as one leaf page here, as a small one is.
    Index(usize),
    /// The index behind an exclusion constraint.
    Exclusion(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Danger {
    pub reader: TxnId,
    pub pivot: TxnId,
    pub writer: TxnId,
}

#[derive(Clone, Default)]
pub struct Ssi {
    /// Open serializable transactions, and committed ones for as long as an open one overlaps them.
    txns: BTreeMap<TxnId, Tracked>,
    /// `(reader, writer)`
    conflicts: BTreeSet<(TxnId, TxnId)>,
}

#[derive(Clone, Default)]
pub struct Tracked {
    pub snapshot: CommitNumber,
    pub commit: Option<CommitNumber>,
    /// Declared so, or committed without writing. An open transaction might still write.
    pub read_only: bool,
    pub wrote: bool,
    /// Set by another transaction, which cannot fail on this one's behalf.
    pub doomed: Option<Danger>,
    pub sireads: BTreeSet<(TableId, Extent)>,
    /// Once committed: the first to commit of the writers that it had conflicts out to.
    pub first_writer: Option<(CommitNumber, TxnId)>,
    /// For a read-only transaction: the writers that could yet make its snapshot unsafe.
    pub threats: BTreeSet<TxnId>,
    pub snapshot_unsafe: bool,
}

impl Tracked {
    fn may_yet_commit(&self) -> bool {
        self.commit.is_none() && self.doomed.is_none()
    }
}

impl Ssi {
    /// A read-only transaction can only be a structure's `reader`, and its pivot must have been
    /// open when it took its snapshot. With no such writer about, it needs no tracking at all.
    pub fn begin(&mut self, txn: TxnId, snapshot: CommitNumber, read_only: bool) {
        let may_write = |other: &Tracked| other.may_yet_commit() && !other.read_only;
        let threats: BTreeSet<TxnId> = self
            .txns
            .iter()
            .filter(|(_, other)| read_only && may_write(other))
            .map(|(id, _)| *id)
            .collect();
        if !read_only || !threats.is_empty() {
            self.txns.insert(txn, Tracked { snapshot, read_only, threats, ..Tracked::default() });
        }
    }

    pub fn tracked(&self) -> impl Iterator<Item = (&TxnId, &Tracked)> {
        self.txns.iter()
    }

    pub fn is_in_use(&self) -> bool {
        !self.txns.is_empty()
    }

    /// Whether it has a lock on more of the table than single rows and indexes.
    pub fn has_promoted(&self, txn: TxnId, table: TableId) -> bool {
        let mut own = self.txns.get(&txn).into_iter().flat_map(|tracked| &tracked.sireads);
        own.any(|lock| matches!(lock, (on, Extent::Table | Extent::Page(_, None)) if *on == table))
    }

    pub fn lock_count(&self) -> usize {
        self.txns.values().map(|tracked| tracked.sireads.len()).sum()
    }

    pub fn sireads(&self) -> impl Iterator<Item = (TxnId, TableId, Extent)> {
        self.txns.iter().flat_map(|(txn, tracked)| {
            tracked.sireads.iter().map(|(table, extent)| (*txn, *table, *extent))
        })
    }

    pub fn conflicts(&self) -> impl Iterator<Item = (TxnId, TxnId)> {
        self.conflicts.iter().copied()
    }

    pub fn commit_of(&self, txn: TxnId) -> Option<CommitNumber> {
        self.txns.get(&txn)?.commit
    }

    pub fn tracks(&self, txn: TxnId) -> bool {
        self.txns.contains_key(&txn)
    }

    /// The writers whose end a DEFERRABLE transaction must await to know if its snapshot is safe.
    pub fn threats(&self, txn: TxnId) -> impl Iterator<Item = TxnId> {
        self.txns.get(&txn).into_iter().flat_map(|tracked| tracked.threats.iter().copied())
    }

    pub fn check_not_doomed(&self, txn: TxnId) -> Result<(), Danger> {
        self.txns.get(&txn).and_then(|tracked| tracked.doomed).map_or(Ok(()), Err)
    }

    pub fn lock(&mut self, txn: TxnId, table: TableId, extent: Extent) {
        let Some(Tracked { sireads, .. }) = self.txns.get_mut(&txn) else { return };
        let Extent::Page(page, _) = extent else {
            sireads.insert((table, extent));
            return;
        };
        if sireads.contains(&(table, Extent::Table))
            || sireads.contains(&(table, Extent::Page(page, None)))
        {
            return;
        }
        sireads.insert((table, extent));
        let pages = |range: std::ops::Range<usize>| {
            (table, Extent::Page(range.start, None))..(table, Extent::Page(range.end, None))
        };
        for (finer, most, coarser) in [
            (0..usize::MAX, LOCKS_PER_TABLE, Extent::Table),
            (page..page + 1, LOCKS_PER_PAGE, Extent::Page(page, None)),
        ] {
            if sireads.range(pages(finer.clone())).count() > most {
                sireads.retain(|lock| !pages(finer.clone()).contains(lock));
                sireads.insert((table, coarser));
            }
        }
    }

    /// A lock on a version that one has replaced adds nothing: a second writer fails anyway.
    pub fn unlock(&mut self, txn: TxnId, table: TableId, extent: Extent) {
        if let Some(tracked) = self.txns.get_mut(&txn) {
            tracked.sireads.remove(&(table, extent));
        }
    }

    /// `reader` has met a change by `writer` that its snapshot does not include.
    pub fn read_past(&mut self, reader: TxnId, writer: TxnId) -> Result<(), Danger> {
        let (Some(ours), Some(theirs)) = (self.txns.get(&reader), self.txns.get(&writer)) else {
            return Ok(());
        };
        // A cycle returns to a read-only transaction only through a commit that it saw.
        let harmless = ours.read_only
            && theirs.commit.is_some()
            && theirs.first_writer.is_none_or(|(commit, _)| commit > ours.snapshot);
        let overlaps = theirs.commit.is_none_or(|commit| commit > ours.snapshot);
        if reader == writer || theirs.doomed.is_some() || harmless || !overlaps {
            return Ok(());
        }
        self.add_conflict(reader, writer, reader)
    }

    /// `writer` is changing something that lies within each of these extents.
    pub fn write(
        &mut self,
        writer: TxnId,
        table: TableId,
        extents: &[Extent],
    ) -> Result<(), Danger> {
        self.check_not_doomed(writer)?;
        let Some(ours) = self.txns.get_mut(&writer) else { return Ok(()) };
        ours.wrote = true;
        let snapshot = ours.snapshot;
        let has_read = |(id, other): &(&TxnId, &Tracked)| {
            **id != writer
                && other.doomed.is_none()
                && other.commit.is_none_or(|commit| commit > snapshot)
                && extents.iter().any(|extent| other.sireads.contains(&(table, *extent)))
        };
        let readers: Vec<TxnId> = self.txns.iter().filter(has_read).map(|(id, _)| *id).collect();
        readers.into_iter().try_for_each(|reader| self.add_conflict(reader, writer, writer))
    }

    fn add_conflict(&mut self, reader: TxnId, writer: TxnId, running: TxnId) -> Result<(), Danger> {
        if self.conflicts.contains(&(reader, writer)) {
            return Ok(());
        }
        if let Some(danger) = self.danger_from(reader, writer) {
            // The writer is the better victim, since its retry will see the commit that it missed.
            match self.txns.get_mut(&writer) {
                Some(other) if writer != running && other.commit.is_none() => {
                    other.doomed = Some(danger)
                }
                _ => return Err(danger),
            }
        }
        self.conflicts.insert((reader, writer));
        Ok(())
    }

    /// The dangerous structure that a new conflict would complete, as its first or second half.
    fn danger_from(&self, from: TxnId, to: TxnId) -> Option<Danger> {
        if let Some((_, writer)) = self.txns[&to].first_writer {
            return Some(Danger { reader: from, pivot: to, writer });
        }
        let as_first = self.writers_of(to).map(|writer| Danger { reader: from, pivot: to, writer });
        // No structure is dangerous before its writer has committed.
        let readers = self.commit_of(to).into_iter().flat_map(|_| self.readers_of(from));
        let as_second = readers.map(|reader| Danger { reader, pivot: from, writer: to });
        as_first.chain(as_second).find(|danger| self.is_dangerous(danger))
    }

    fn writers_of(&self, reader: TxnId) -> impl Iterator<Item = TxnId> {
        let from = self.txns.keys().next().map_or(reader, |oldest| *oldest);
        self.conflicts
            .range((reader, from)..)
            .take_while(move |(own, _)| *own == reader)
            .map(|(_, writer)| *writer)
    }

    fn readers_of(&self, writer: TxnId) -> impl Iterator<Item = TxnId> {
        self.txns.keys().copied().filter(move |reader| self.conflicts.contains(&(*reader, writer)))
    }

    fn is_dangerous(&self, danger: &Danger) -> bool {
        let [reader, pivot, writer] =
            [danger.reader, danger.pivot, danger.writer].map(|id| &self.txns[&id]);
        let Some(first_commit) = writer.commit else { return false };
        let commits_later =
            |other: &Tracked| other.commit.is_none_or(|commit| commit >= first_commit);
        // Nothing conflicts *into* a read-only reader, so the cycle must reach it through a
        // commit in its snapshot. The read-only anomaly is the case where that happens.
        let can_close = !reader.read_only || first_commit <= reader.snapshot;
        commits_later(reader) && commits_later(pivot) && can_close && reader.doomed.is_none()
    }

    /// The first committer wins: it dooms each pivot for which it is about to become the writer.
    pub fn prepare_commit(&mut self, writer: TxnId) -> Result<(), Danger> {
        self.check_not_doomed(writer)?;
        for pivot in Vec::from_iter(self.readers_of(writer)) {
            let is_open = |id: &TxnId| self.txns[id].may_yet_commit();
            if !is_open(&pivot) {
                continue;
            }
            let reader = self.readers_of(pivot).find(|reader| {
                *reader == writer || (is_open(reader) && !self.txns[reader].read_only)
            });
            if let (Some(reader), Some(doomed)) = (reader, self.txns.get_mut(&pivot)) {
                doomed.doomed = Some(Danger { reader, pivot, writer });
            }
        }
        Ok(())
    }

    /// Whether dooming one pivot could spare another. They are taken in the order of their sessions.
    pub fn dooms_by_number(&self, writer: TxnId) -> bool {
        let is_open = |id: &TxnId| self.txns[id].may_yet_commit();
        let is_pivot = |id: &TxnId| self.conflicts.contains(&(*id, writer)) && is_open(id);
        self.conflicts.iter().any(|(reader, pivot)| {
            is_pivot(reader) && is_pivot(pivot) && !self.conflicts.contains(&(writer, *pivot))
        })
    }

    /// Ends a transaction with its commit number, or with `None` for an abort.
    pub fn finish(&mut self, txn: TxnId, commit: Option<CommitNumber>) {
        let Some(mut ended) = self.txns.remove(&txn) else { return };
        ended.commit = commit;
        ended.read_only |= !ended.wrote;
        ended.threats.clear();
        if commit.is_some() && ended.wrote {
            let writers = self.conflicts.iter().filter(|(reader, _)| *reader == txn);
            ended.first_writer =
                writers.filter_map(|(_, writer)| Some((self.txns[writer].commit?, *writer))).min();
        }
        self.txns.retain(|_, other| {
            if !other.threats.remove(&txn) {
                return true;
            }
            if ended.first_writer.is_some_and(|(commit, _)| commit <= other.snapshot) {
                other.snapshot_unsafe = true;
                other.threats.clear();
            }
            other.snapshot_unsafe || !other.threats.is_empty()
        });
        if commit.is_some() {
            self.txns.insert(txn, ended);
        }
        let oldest_open = self
            .txns
            .values()
            .filter(|other| other.commit.is_none())
            .map(|other| other.snapshot)
            .min();
        self.txns.retain(|_, other| {
            other.commit.is_none_or(|commit| oldest_open.is_some_and(|snapshot| commit > snapshot))
        });
        let txns = &self.txns;
        self.conflicts.retain(|(reader, writer)| match (txns.get(reader), txns.get(writer)) {
            (Some(reader), Some(writer)) => reader.commit.is_none() || writer.commit.is_none(),
            _ => false,
        });
    }
}
