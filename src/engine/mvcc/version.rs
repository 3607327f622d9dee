//! Row versions, and which of them a snapshot sees.

use crate::engine::SessionId;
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

#[derive(Clone, Debug, Hash)]
pub struct Version {
    pub values: Row,
    /// The row's first version. It names the row, and row locks hang on it.
    pub row: VersionId,
    pub started: Stamp,
    pub ended: Option<Ending>,
    /// The first of the versions that have had these index keys. In PostgreSQL they all share its
    /// index entries (a "HOT" chain), which shows in the order of scans and in what SSI notices.
    pub entry: VersionId,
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
}
