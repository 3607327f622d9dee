//! The kinds of lock that make a statement wait. InnoDB's are in [`super::innodb::locks`].

pub mod predicate;
pub mod queue;
pub mod range;
pub mod row;

use std::sync::Arc;

use super::innodb::locks::RecordLocks;
use super::version::{CommandNumber, Stamp, TxnId};

/// The statement that took a lock. `ROLLBACK TO` frees the locks of the statements that it undoes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    pub txn: TxnId,
    pub command: CommandNumber,
}

impl Holder {
    fn is_since(self, first: Holder) -> bool {
        self.txn == first.txn && self.command >= first.command
    }
}

impl From<Stamp> for Holder {
    fn from(stamp: Stamp) -> Self {
        Self { txn: stamp.txn, command: stamp.command }
    }
}

#[derive(Clone, Default)]
pub struct Locks {
    pub rows: row::RowLocks,
    pub queues: queue::LockQueues,
    pub predicates: predicate::PredicateLocks,
    pub ranges: range::RangeLocks,
    /// InnoDB's, which can be as many as a table has rows. A fork shares them until they change.
    pub records: Arc<RecordLocks>,
}

impl Locks {
    pub fn release_since(&mut self, first: Holder) {
        self.rows.release_since(first);
        self.queues.release_since(first);
    }

    pub fn release_transaction(&mut self, txn: TxnId) {
        self.release_since(Holder { txn, command: 0 });
        self.predicates.release(txn);
        self.ranges.release(txn);
        if self.records.structure_count(txn) > 0 {
            Arc::make_mut(&mut self.records).release_transaction(txn);
        }
    }
}
