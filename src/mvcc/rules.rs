//! What each database's levels mean, and whom it picks as a deadlock's victim. Where databases
//! differ in more than that, the code asks for the [`Family`].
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
//!
//! | InnoDB's level   | A plain read sees      | A plain read locks      | Gaps are locked |
//! |------------------|------------------------|-------------------------|-----------------|
//! | read uncommitted | the newest versions    | nothing                 | no              |
//! | read committed   | a snapshot a statement | nothing                 | no              |
//! | repeatable read  | one snapshot           | nothing                 | yes             |
//! | serializable     | the newest commits     | the records it passes   | yes             |
//!
//! Its writes lock first and then read the newest version, so they never find a changed row.
//!
//! | Oracle's level | A read sees            | A row has changed since |
//! |----------------|------------------------|-------------------------|
//! | read committed | a snapshot a statement | restart the statement   |
//! | serializable   | one snapshot           | fail with ORA-08177     |
//!
//! | SQL Server's level      | A read sees            | A read locks                       |
//! |-------------------------|------------------------|------------------------------------|
//! | read uncommitted        | the newest versions    | nothing                            |
//! | read committed          | the newest commits     | each row, while it reads it        |
//! | repeatable read         | the newest commits     | each row, to the end               |
//! | serializable            | the newest commits     | each row and its range, to the end |
//! | read committed snapshot | a snapshot a statement | nothing                            |
//! | snapshot                | one snapshot           | nothing                            |
//!
//! Its writes lock first too, except at snapshot, where a changed row is error 3960.

use crate::sql::Dialect;
use crate::sql::command::Isolation;

#[derive(Clone, Copy)]
pub struct Vendor {
    pub family: Family,
    pub rules_at: fn(Isolation) -> Rules,
    /// Picks from a cycle of waits, which starts with the session that has closed it.
    pub deadlock_victim: fn(&[Waiter]) -> usize,
}

/// Whose SQL it speaks, and what its locks hang on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Family {
    /// Rows.
    #[default]
    Postgres,
    /// The records of indexes: see [`super::innodb`].
    Innodb,
    /// Rows, with PostgreSQL's SQL: see [`super::oracle`].
    Oracle,
    /// Rows and ranges of keys, with PostgreSQL's SQL: see [`super::sqlserver`].
    SqlServer,
}

impl Family {
    pub fn dialect(self) -> Dialect {
        match self {
            Self::Postgres | Self::Oracle | Self::SqlServer => Dialect::Postgres,
            Self::Innodb => Dialect::Mysql,
        }
    }

    /// The models have no optimizer to follow. They take any index that fits, and read in key order.
    pub fn is_model(self) -> bool {
        matches!(self, Self::Oracle | Self::SqlServer)
    }
}

pub struct Waiter {
    /// How much it has written and locked, where that is counted.
    pub weight: usize,
    /// How many began to wait before it.
    pub seniors: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    pub reads: Reads,
    pub read_locks: ReadLocks,
    pub on_changed_row: OnChangedRow,
    pub locks_gaps: bool,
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
    /// Shared locks on an index's records and gaps. A statement that is its own transaction takes none.
    Records,
    /// A shared lock on each row, given back once the row is read: see [`super::exec::walk`].
    Brief,
    /// The same, kept until the transaction ends.
    Rows,
    /// With those, the ranges of keys that it searched: see [`super::lock::range`].
    Ranges,
}

impl ReadLocks {
    /// Whether the shared locks on rows last as long as the transaction.
    pub fn are_kept(self) -> bool {
        matches!(self, Self::Rows | Self::Ranges)
    }
}

/// What a write does on finding, often after a wait, that a commit has replaced the version it saw.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnChangedRow {
    /// It goes on to the newest version, and tests its conditions again.
    Recheck,
    /// The statement starts over, if its conditions read what has changed: see [`super::exec::restart`].
    Restart,
    /// The first updater has won. One snapshot cannot hold both the old row and a write on the new.
    Fail,
}

pub const POSTGRES: Vendor = Vendor {
    family: Family::Postgres,
    rules_at: |isolation| {
        let (reads, read_locks, on_changed_row) = match isolation {
            Isolation::ReadUncommitted => {
                (Reads::Uncommitted, ReadLocks::None, OnChangedRow::Recheck)
            }
            Isolation::ReadCommitted | Isolation::ReadCommittedSnapshot => {
                (Reads::StatementSnapshot, ReadLocks::None, OnChangedRow::Recheck)
            }
            Isolation::RepeatableRead | Isolation::Snapshot => {
                (Reads::TransactionSnapshot, ReadLocks::None, OnChangedRow::Fail)
            }
            Isolation::Serializable => {
                (Reads::TransactionSnapshot, ReadLocks::Siread, OnChangedRow::Fail)
            }
            Isolation::Strict => {
                (Reads::LatestCommitted, ReadLocks::Predicate, OnChangedRow::Recheck)
            }
        };
        Rules { reads, read_locks, on_changed_row, locks_gaps: false }
    },
    // Each waiter looks for a deadlock once, and the earlier ones found none.
    deadlock_victim: |_| 0,
};

pub const INNODB: Vendor = Vendor {
    family: Family::Innodb,
    rules_at: |isolation| {
        let (reads, read_locks, locks_gaps) = match isolation {
            Isolation::ReadUncommitted => (Reads::Uncommitted, ReadLocks::None, false),
            Isolation::ReadCommitted | Isolation::ReadCommittedSnapshot => {
                (Reads::StatementSnapshot, ReadLocks::None, false)
            }
            Isolation::RepeatableRead | Isolation::Snapshot => {
                (Reads::TransactionSnapshot, ReadLocks::None, true)
            }
            Isolation::Serializable | Isolation::Strict => {
                (Reads::LatestCommitted, ReadLocks::Records, true)
            }
        };
        Rules { reads, read_locks, on_changed_row: OnChangedRow::Recheck, locks_gaps }
    },
    // The lightest, which has the least to undo. On a tie, the one that closed the cycle, or else
    // the nearest of those that wait for it.
    deadlock_victim: |cycle| {
        let backward = [0].into_iter().chain((1..cycle.len()).rev());
        backward.min_by_key(|at| cycle[*at].weight).unwrap_or(0)
    },
};

pub const ORACLE: Vendor = Vendor {
    family: Family::Oracle,
    rules_at: |isolation| {
        let (reads, on_changed_row) = match isolation {
            Isolation::Serializable => (Reads::TransactionSnapshot, OnChangedRow::Fail),
            _ => (Reads::StatementSnapshot, OnChangedRow::Restart),
        };
        Rules { reads, read_locks: ReadLocks::None, on_changed_row, locks_gaps: false }
    },
    // Each waiter looks for a deadlock every few seconds, so as a rule the earliest finds it.
    deadlock_victim: |cycle| (0..cycle.len()).min_by_key(|at| cycle[*at].seniors).unwrap_or(0),
};

pub const SQL_SERVER: Vendor = Vendor {
    family: Family::SqlServer,
    rules_at: |isolation| {
        let (reads, read_locks) = match isolation {
            Isolation::ReadUncommitted => (Reads::Uncommitted, ReadLocks::None),
            Isolation::ReadCommitted => (Reads::LatestCommitted, ReadLocks::Brief),
            Isolation::ReadCommittedSnapshot => (Reads::StatementSnapshot, ReadLocks::None),
            Isolation::RepeatableRead => (Reads::LatestCommitted, ReadLocks::Rows),
            Isolation::Snapshot => (Reads::TransactionSnapshot, ReadLocks::None),
            Isolation::Serializable | Isolation::Strict => {
                (Reads::LatestCommitted, ReadLocks::Ranges)
            }
        };
        let on_changed_row = if isolation == Isolation::Snapshot {
            OnChangedRow::Fail
        } else {
            OnChangedRow::Recheck
        };
        Rules { reads, read_locks, on_changed_row, locks_gaps: false }
    },
    // The one with the least to undo. On a tie, the one that closed the cycle.
    deadlock_victim: |cycle| (0..cycle.len()).min_by_key(|at| cycle[*at].weight).unwrap_or(0),
};
