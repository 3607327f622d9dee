//! Row versions, and which of them a snapshot sees.

use crate::sql::protocol::SessionId;
use crate::sql::value::Row;

/// A session's n-th transaction. Naming it so, rather than by a global counter, lets two orders
/// of the same steps reach equal states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxnId {
    pub session: SessionId,
    pub serial: u32,
}

/// Commits are numbered from one, in the order in which they happen.
pub type CommitNumber = u64;

/// Statements are numbered from one within their transaction.
pub type CommandNumber = u32;

/// A version's place in its table. New versions go to the end, so this is also scan order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionId(pub usize);

/// Who started or ended a version. An abort erases its stamps, so one without a commit number
/// belongs to a transaction that is still open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub txn: TxnId,
    pub command: CommandNumber,
    pub commit: Option<CommitNumber>,
}

impl Stamp {
    pub fn is_pending_for(&self, other: TxnId) -> bool {
        self.commit.is_none() && self.txn != other
    }
}

#[derive(Clone, Debug)]
pub struct Version {
    pub values: Row,
    /// The row's first version. It names the row, and row locks hang on it.
    pub row: VersionId,
    /// What the row held then. Unlike a place in the table, that is the same in every order of steps.
    pub first_values: Row,
    pub started: Stamp,
    pub ended: Option<Ending>,
    /// The first of the versions that have had these index keys. In PostgreSQL they all share its
    /// index entries (a "HOT" chain), which shows in the order of scans and in what SSI notices.
    pub entry: VersionId,
}

impl Version {
    /// Its start, and its end if it has one.
    pub fn stamps(&self) -> impl Iterator<Item = Stamp> + use<> {
        std::iter::once(self.started).chain(self.ended.map(|ending| ending.stamp))
    }

    /// The stamp of another transaction that is still open, and so may yet be erased.
    pub fn pending_for(&self, txn: TxnId) -> Option<Stamp> {
        self.stamps().find(|stamp| stamp.is_pending_for(txn))
    }

    /// The commit that has replaced or deleted it.
    pub fn ended_by(&self) -> Option<CommitNumber> {
        self.ended?.stamp.commit
    }

    /// Whether it is its row's version as of the last commit.
    pub fn is_last_committed(&self) -> bool {
        self.started.commit.is_some() && self.ended_by().is_none()
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Ending {
    pub stamp: Stamp,
    /// The version that replaced this one; `None` after a DELETE.
    pub next: Option<VersionId>,
    /// Whether a foreign key that points at the row has reason to care.
    pub revokes_key: bool,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Snapshot {
    pub reader: TxnId,
    pub command: CommandNumber,
    /// It includes the commits up to this one.
    pub commits: CommitNumber,
    /// Read uncommitted: it includes open transactions too.
    pub dirty: bool,
}

impl Snapshot {
    /// A statement includes its transaction's earlier statements, but not itself: otherwise
    /// `UPDATE t SET n = n + 1` would meet its own new versions and never end.
    pub fn includes(&self, stamp: &Stamp) -> bool {
        match stamp.commit {
            Some(commit) => commit <= self.commits,
            None if stamp.txn == self.reader => stamp.command < self.command,
            None => self.dirty,
        }
    }

    pub fn sees(&self, version: &Version) -> bool {
        self.includes(&version.started)
            && !version.ended.is_some_and(|ending| self.includes(&ending.stamp))
    }

    /// The stamp that this statement leaves on what it writes.
    pub fn stamp(&self) -> Stamp {
        Stamp { txn: self.reader, command: self.command, commit: None }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const READER: TxnId = TxnId { session: SessionId::FIRST, serial: 1 };
    const OTHER: TxnId = TxnId { session: SessionId::from_raw_unchecked(1), serial: 1 };

    /// One row's versions: the first from commit 1, and one more for each stamp.
    fn chain(updates: &[Stamp]) -> Vec<Version> {
        let first = Stamp { txn: OTHER, command: 1, commit: Some(1) };
        let starts = std::iter::once(&first).chain(updates);
        let version = |(at, started): (usize, &Stamp)| Version {
            values: Row::from([]),
            row: VersionId(0),
            first_values: Row::from([]),
            started: *started,
            ended: updates.get(at).map(|stamp| Ending {
                stamp: *stamp,
                next: Some(VersionId(at + 1)),
                revokes_key: false,
            }),
            entry: VersionId(0),
        };
        starts.enumerate().map(version).collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        /// The row has some committed updates, and then some of one open transaction's.
        #[test]
        fn a_snapshot_sees_just_the_newest_version_that_it_may(
            committed in 0..4_u64, open in 0..3_u32, is_own: bool, dirty: bool, commits in 1..6_u64, command in 1..4_u32,
        ) {
            // A transaction can only have written on top of what its snapshot includes.
            let commits = if (is_own || dirty) && open > 0 { commits.max(committed + 1) } else { commits };
            let updates: Vec<Stamp> = (2..committed + 2)
                .map(|commit| Stamp { txn: OTHER, command: 1, commit: Some(commit) })
                .chain((1..=open).map(|command| Stamp { txn: if is_own { READER } else { OTHER }, command, commit: None }))
                .collect();
            let snapshot = Snapshot { reader: READER, command, commits, dirty };
            let seen: Vec<usize> = chain(&updates).iter().enumerate().filter(|(_, version)| snapshot.sees(version)).map(|(at, _)| at).collect();
            let of_the_open = if is_own { open.min(command - 1) } else if dirty { open } else { 0 };
            prop_assert_eq!(seen, [committed.min(commits - 1) as usize + of_the_open as usize]);
        }
    }
}
