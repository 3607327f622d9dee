//! All that one database decides otherwise than another. The rest of the engine is common to all.
//!
//! | PostgreSQL's level | A read sees            | A read locks    | A row has changed since |
//! |--------------------|------------------------|-----------------|-------------------------|
//! | read uncommitted   | the newest versions    | nothing         | follow and retest       |
//! | read committed     | a snapshot a statement | nothing         | follow and retest       |
//! | snapshot           | one snapshot           | nothing         | fail with 40001         |
//! | SSI                | one snapshot           | SIREAD, no wait | fail with 40001         |
//! | strict             | the newest commits     | its predicate   | cannot happen           |
//!
//! A real PostgreSQL has the middle three. The other two are here to be compared with them.

use crate::sql::command::Isolation;
use crate::sql::protocol::SessionId;

#[derive(Clone, Copy)]
pub struct Vendor {
    pub rules_at: fn(Isolation) -> Rules,
    /// Picks from a cycle of waits, which starts with the session that has just closed it.
    pub deadlock_victim: fn(&[SessionId]) -> SessionId,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub reads: Reads,
    pub read_locks: ReadLocks,
    pub on_changed_row: OnChangedRow,
}

/// Which version of a row a read sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reads {
    Uncommitted,
    StatementSnapshot,
    TransactionSnapshot,
    LatestCommitted,
}

/// What a read leaves behind, so that a later write can be noticed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadLocks {
    None,
    /// Marks that block nobody, and may get someone aborted: see [`super::ssi`].
    Siread,
    /// Locks that writers wait for: see [`super::lock::predicate`].
    Predicate,
}

/// What a write does on finding, often after a wait, that a commit has replaced the version it saw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnChangedRow {
    /// It goes on to the newest version, and tests its conditions again.
    Recheck,
    /// The first updater has won. One snapshot cannot hold both the old row and a write on the new.
    Fail,
}

pub const POSTGRES: Vendor = Vendor {
    rules_at: |isolation| {
        let (reads, read_locks, on_changed_row) = match isolation {
            Isolation::ReadUncommitted => {
                (Reads::Uncommitted, ReadLocks::None, OnChangedRow::Recheck)
            }
            Isolation::ReadCommitted => {
                (Reads::StatementSnapshot, ReadLocks::None, OnChangedRow::Recheck)
            }
            Isolation::RepeatableRead => {
                (Reads::TransactionSnapshot, ReadLocks::None, OnChangedRow::Fail)
            }
            Isolation::Serializable => {
                (Reads::TransactionSnapshot, ReadLocks::Siread, OnChangedRow::Fail)
            }
            Isolation::Strict => {
                (Reads::LatestCommitted, ReadLocks::Predicate, OnChangedRow::Recheck)
            }
        };
        Rules { reads, read_locks, on_changed_row }
    },
    // Each waiter looks for a deadlock once, and the earlier ones found none.
    deadlock_victim: |cycle| cycle[0],
};
