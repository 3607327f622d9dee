//! A transaction's life: its begin, its commit or abort, and the pruning that its end allows.

use std::ops::Range;

use super::check::Check;
use super::lock::Holder;
use super::rules::Family;
use super::savepoint::Savepoint;
use super::state::State;
use super::version::{CommandNumber, CommitNumber, TxnId, VersionId};
use crate::sql::catalog::TableId;
use crate::sql::command::Isolation;
use crate::sql::protocol::{Label, SessionId};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Characteristics {
    pub isolation: Isolation,
    pub read_only: bool,
    pub deferrable: bool,
}

#[derive(Clone)]
pub struct Transaction {
    pub id: TxnId,
    pub is: Characteristics,
    pub started_at: i64,
    /// The number of its latest statement; zero until one has needed a snapshot or a lock.
    pub command: CommandNumber,
    pub has_queried: bool,
    /// The oldest snapshot that it may still read from. Nothing that this sees is pruned.
    pub snapshot: Option<CommitNumber>,
    /// Every stamp that it has left, oldest first: what a commit confirms and an abort erases.
    pub stamps: Vec<Stamped>,
    pub savepoints: Vec<Savepoint>,
    /// Statements that a `ROLLBACK TO` has undone. Whoever waits for their locks may go on.
    pub undone: Vec<Range<CommandNumber>>,
    pub deferred_checks: Vec<(CommandNumber, Check)>,
    /// What `SET CONSTRAINTS` said of a constraint, or with no name of all, latest last.
    pub deferrals: Vec<(Option<String>, bool)>,
    /// What the client calls each of its requests, by the first statement that it led to.
    pub labels: Vec<(CommandNumber, Label)>,
}

impl Transaction {
    pub fn label_next(&mut self, label: Option<Label>) {
        self.labels.extend(label.map(|label| (self.command + 1, label)));
    }
}

#[derive(Clone, Copy, Hash)]
pub struct Stamped {
    pub command: CommandNumber,
    pub table: TableId,
    pub version: VersionId,
    pub is_ending: bool,
}

impl State {
    pub fn txn(&self, session: SessionId) -> Option<&Transaction> {
        self.sessions[session].txn.as_ref()
    }

    /// Note that this takes no snapshot. The first query does.
    pub fn begin(&mut self, session: SessionId) -> &mut Transaction {
        let started_at = self.advance_clock(1000);
        let owner = &mut self.sessions[session];
        owner.transactions += 1;
        owner.txn.insert(Transaction {
            id: TxnId { session, serial: owner.transactions },
            is: owner.defaults,
            started_at,
            command: 0,
            has_queried: false,
            snapshot: None,
            stamps: Vec::new(),
            savepoints: Vec::new(),
            undone: Vec::new(),
            deferred_checks: Vec::new(),
            deferrals: Vec::new(),
            labels: Vec::new(),
        })
    }

    /// The commits that have reached the server that this session is connected to.
    pub fn commits_visible_to(&self, session: SessionId) -> CommitNumber {
        self.replica_paused_at.filter(|_| self.sessions[session].on_replica).unwrap_or(self.commits)
    }

    pub fn commit(&mut self, session: SessionId) {
        let Some(txn) = self.sessions[session].txn.take() else { return };
        // A commit that no snapshot and no SSI check can tell from an abort needs no number.
        if !txn.stamps.is_empty() || self.ssi.tracks(txn.id) {
            self.commits += 1;
        }
        let commit = self.commits;
        for &Stamped { table, version: id, is_ending, .. } in &txn.stamps {
            let Some(version) = self.heap_mut(table).get_mut(id) else { continue };
            match &mut version.ended {
                Some(ending) if is_ending => {
                    ending.stamp.commit = Some(commit);
                    self.dying.push_back((commit, table, id));
                }
                _ => version.started.commit = Some(commit),
            }
        }
        self.ssi.finish(txn.id, Some(commit));
        self.locks.release_transaction(txn.id);
        self.prune();
    }

    pub fn abort(&mut self, session: SessionId) {
        match self.family {
            Family::Innodb => self.undo_records(session, 0, false),
            _ => self.undo_from(session, 0),
        }
        if let Some(txn) = self.sessions[session].txn.take() {
            self.ssi.finish(txn.id, None);
            self.locks.release_transaction(txn.id);
            self.prune();
        }
    }

    /// Erases the work of this statement and all later ones, and frees the locks that they took.
    /// What they read is not forgotten: the application has seen it.
    pub fn undo_from(&mut self, session: SessionId, command: CommandNumber) {
        let Some(txn) = &mut self.sessions[session].txn else { return };
        let (id, kept) = (txn.id, txn.stamps.partition_point(|stamped| stamped.command < command));
        txn.undone.push(command..txn.command + 1);
        txn.deferred_checks.retain(|(queued_by, _)| *queued_by < command);
        for stamped in txn.stamps.split_off(kept).into_iter().rev() {
            let heap = self.heap_mut(stamped.table);
            match heap.get_mut(stamped.version) {
                Some(version) if stamped.is_ending => version.ended = None,
                _ => heap.remove(stamped.version),
            }
        }
        self.locks.release_since(Holder { txn: id, command });
    }

    pub fn is_open(&self, txn: TxnId) -> bool {
        self.txn(txn.session).is_some_and(|own| own.id == txn)
    }

    /// Whether the statement that took a lock, or left a stamp, still stands in an open transaction.
    pub fn still_holds(&self, holder: Holder) -> bool {
        self.txn(holder.txn.session).is_some_and(|txn| {
            txn.id == holder.txn && !txn.undone.iter().any(|range| range.contains(&holder.command))
        })
    }

    pub fn label_of(&self, holder: Holder) -> Option<Label> {
        let labels = &self.txn(holder.txn.session)?.labels;
        labels.iter().rfind(|(first, _)| *first <= holder.command).map(|(_, label)| *label)
    }

    /// Removes the versions that ended before the oldest snapshot in use. PostgreSQL's VACUUM.
    pub fn prune(&mut self) {
        let in_use = self.sessions.iter().filter_map(|session| session.txn.as_ref()?.snapshot);
        let horizon = in_use.chain(self.replica_paused_at).min().unwrap_or(self.commits);
        while let Some((_, table, version)) =
            self.dying.pop_front_if(|(ended_by, ..)| *ended_by <= horizon)
        {
            match self.family {
                Family::Innodb => self.retire(table, version),
                _ => self.heap_mut(table).remove(version),
            }
        }
    }
}
