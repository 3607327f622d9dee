//! When a transaction takes its snapshot, and which one each statement reads from.
//!
//! `BEGIN` takes none. Where one snapshot serves the whole transaction, its first query takes it.
//! At read committed, each statement takes its own.

use super::{Executor, Outcome, wait};
use crate::mvcc::rules::{ReadLocks, Reads};
use crate::mvcc::version::{CommitNumber, Snapshot};
use crate::mvcc::waiting::Until;
use crate::sql::access::Access;
use crate::sql::protocol::Resource;

impl Executor<'_> {
    /// Starts the next statement, and on the first query takes the snapshot that will serve all.
    pub(super) fn fix_transaction_snapshot(&mut self) -> Outcome<()> {
        let (id, is, rules) = (self.txn().id, self.txn().is, self.rules());
        let tracks_conflicts = rules.read_locks == ReadLocks::Siread;
        let commits = self.state.commits_visible_to(self.session);
        if !self.txn().has_queried && rules.reads == Reads::TransactionSnapshot {
            if self.schema.rules(is.isolation).reads == Reads::LatestCommitted
                && commits < self.state.commits
            {
                return wait(Until::ReplicaResumed, Resource::Replica);
            }
            let defers = tracks_conflicts && is.read_only && is.deferrable;
            // A deferrable transaction that is still tracked after its wait had an unsafe snapshot.
            if self.txn().snapshot.is_none() || self.state.ssi.tracks(id) {
                self.txn_mut().snapshot = Some(commits);
                if tracks_conflicts {
                    self.state.ssi.finish(id, None);
                    self.state.ssi.begin(id, commits, is.read_only);
                }
            }
            if defers {
                self.note(|_| Access::Anything);
            }
            if defers && self.state.ssi.tracks(id) {
                return wait(Until::SnapshotJudged, Resource::SafeSnapshot);
            }
        }
        self.txn_mut().has_queried = true;
        self.txn_mut().command += 1;
        Ok(())
    }

    /// What the level lets a statement see, with all of the transaction's own work so far.
    pub(super) fn next_snapshot(&mut self) -> Outcome<Snapshot> {
        self.snapshot_for(self.rules().reads)
    }

    /// The same with every commit so far, whatever the level.
    pub(super) fn latest_snapshot(&mut self) -> Outcome<Snapshot> {
        self.snapshot_for(match self.rules().reads {
            Reads::TransactionSnapshot => Reads::StatementSnapshot,
            newer => newer,
        })
    }

    fn snapshot_for(&mut self, reads: Reads) -> Outcome<Snapshot> {
        let take = |executor: &mut Self| {
            let now = executor.state.commits_visible_to(executor.session);
            let txn = executor.txn_mut();
            let oldest = *txn.snapshot.get_or_insert(now);
            let commits = match reads {
                Reads::TransactionSnapshot => oldest,
                Reads::StatementSnapshot | Reads::Uncommitted => now,
                // Its locks keep what it has read from changing, so it can always read the newest.
                Reads::LatestCommitted => CommitNumber::MAX,
            };
            txn.command += 1;
            Ok(Snapshot { reader: txn.id, command: txn.command, commits, dirty: false })
        };
        self.once(|journal| &mut journal.snapshots, take)
    }
}
