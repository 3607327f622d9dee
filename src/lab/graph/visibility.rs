//! Finding a state of the database that explains what a statement did.
//!
//! The order of the candidates matters. Many states may give the same result, and a wrong pick
//! invents edges, so the engine's own rule comes first and the smallest departures from it next.

use itertools::Itertools;

use super::history::{History, State};
use super::oracle::{ABSENT, Oracle};
use crate::engine::{Insight, Resource, Visibility};
use crate::error::Result;
use crate::lab::trace::{Trace, TransactionId};

/// How many mixtures of old and new rows are tried.
const MIXTURES: usize = 128;

pub struct Viewer<'a> {
    pub trace: &'a Trace,
    pub history: &'a History<'a>,
    pub visibility: Visibility,
    /// Whether a query inside a write may read what is not committed, though the write itself waits.
    pub may_read_dirty: bool,
    /// The op to explain, and its transaction.
    pub at: usize,
    pub txn: TransactionId,
}

/// A transaction's own writes that changed no value.
#[derive(Clone, Copy, PartialEq)]
enum IdleWrites {
    Seen,
    Unseen,
}

impl Viewer<'_> {
    pub fn explain(&self, oracle: &mut Oracle) -> Result<Option<State>> {
        let (history, op) = (self.history, &self.trace.ops[self.at]);
        let visibility = self.visibility;
        let expected = match visibility {
            Visibility::Dirty => self.newest(),
            _ => self.as_of(self.snapshot_time()),
        };

        // After a wait, a statement may have re-read some rows and kept its snapshot of others.
        let mut departures: Vec<(usize, usize)> = [self.at, op.sent.at]
            .into_iter()
            .flat_map(|time| self.as_of(time).into_iter().enumerate())
            .filter(|(row, version)| expected[*row] != *version)
            .unique()
            .collect();
        if visibility == Visibility::Dirty {
            departures.extend(self.written_by_waiting_statements());
        }
        if op.facts().senses_locks() {
            departures.splice(0..0, self.possibly_locked().map(|row| (row, ABSENT)));
        }
        let mixture = |chosen: Vec<(usize, usize)>| {
            let mut state = expected.clone();
            chosen.into_iter().for_each(|(row, version)| state[row] = version);
            state
        };
        let commits = self
            .trace
            .judged()
            .into_iter()
            .map(|txn| self.trace.transactions[txn].ended + 1)
            .filter(|time| *time <= self.at);
        // InnoDB does not make a new version for a write that changes nothing.
        let without_idle_writes = self.with_own_writes(
            |row| history.committed(row, self.snapshot_time()),
            IdleWrites::Unseen,
        );
        let candidates = [expected.clone(), without_idle_writes]
            .into_iter()
            .chain(
                departures
                    .iter()
                    .copied()
                    .powerset()
                    .take(MIXTURES)
                    .chain([departures.clone()])
                    .map(mixture),
            )
            .chain(self.may_read_dirty.then(|| self.newest()))
            .chain(commits.rev().chain([0]).map(|time| self.as_of(time)));
        for candidate in candidates.unique() {
            if oracle.reproduces(&candidate)? {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// For a statement that waited and then re-read some rows: the snapshot that it kept for all
    /// else. It may have used both versions of one row, and then no one state explains it.
    pub fn snapshot_before_wait(&self) -> Option<State> {
        let (history, op) = (self.history, &self.trace.ops[self.at]);
        let version_of = |row: usize| match history.newest(row, op.sent.at) {
            own if history.writer(row, own) == Some(self.txn) => own,
            _ => history.committed(row, op.sent.at),
        };
        (self.visibility == Visibility::Statement
            && op.sent.wait.is_some()
            && !op.facts().senses_locks())
        .then(|| (0..history.rows.len()).map(version_of).collect())
    }

    fn snapshot_time(&self) -> usize {
        let (op, visibility) = (&self.trace.ops[self.at], self.visibility);
        let is_restart = |insight: &Insight| matches!(insight, Insight::Restarted { .. });
        match visibility {
            Visibility::Statement if op.reply.insights.iter().any(is_restart) => self.at,
            Visibility::Statement
                if !op
                    .sent
                    .wait
                    .as_ref()
                    .is_some_and(|wait| matches!(wait.on, Resource::Table(_))) =>
            {
                op.sent.at
            }
            Visibility::Statement | Visibility::Latest | Visibility::Dirty => self.at,
            Visibility::FirstAccess => self
                .trace
                .ops_of(self.txn)
                .find(|(_, op)| op.facts().reads_table)
                .map_or(self.at, |(at, _)| at),
            Visibility::FirstQuery | Visibility::FirstRead => {
                self.trace.ops[self.trace.snapshot_taker(self.txn, visibility).unwrap_or(self.at)]
                    .sent
                    .at
            }
        }
    }

    fn as_of(&self, time: usize) -> State {
        self.with_own_writes(|row| self.history.committed(row, time), IdleWrites::Seen)
    }

    /// With all that has been written, committed or not.
    fn newest(&self) -> State {
        self.with_own_writes(|row| self.history.newest(row, self.at), IdleWrites::Seen)
    }

    /// A transaction sees its own earlier writes. And whatever a statement overwrote, it must have seen.
    fn with_own_writes(&self, others: impl Fn(usize) -> usize, idle: IdleWrites) -> State {
        let history = self.history;
        let version_of = |row: usize| {
            let newest = history.newest(row, self.at);
            let is_idle = || {
                history.op(row, newest).is_some_and(|op| {
                    history.values(row, history.newest(row, op)) == history.values(row, newest)
                })
            };
            let is_own = history.writer(row, newest) == Some(self.txn)
                && (idle == IdleWrites::Seen || !is_idle());
            let overwrites =
                history.rows[row].versions.iter().any(|version| version.op == Some(self.at));
            if is_own || overwrites { newest } else { others(row) }
        };
        (0..history.rows.len()).map(version_of).collect()
    }

    fn versions(&self) -> impl Iterator<Item = (usize, usize)> {
        self.history
            .rows
            .iter()
            .enumerate()
            .flat_map(|(row, about)| (1..about.versions.len()).map(move |version| (row, version)))
    }

    fn written_by_waiting_statements(&self) -> impl Iterator<Item = (usize, usize)> {
        self.versions().filter(|&(row, version)| {
            self.history
                .op(row, version)
                .is_some_and(|op| op > self.at && self.trace.ops[op].sent.at <= self.at)
        })
    }

    /// The rows that transactions open at the time wrote at any point, and so may have had locked.
    /// One that is skipped is not read, and makes no edge.
    fn possibly_locked(&self) -> impl Iterator<Item = usize> {
        let was_open = |txn: TransactionId| {
            txn != self.txn
                && (self.trace.transactions[txn].began..=self.trace.transactions[txn].ended)
                    .contains(&self.at)
        };
        self.versions()
            .filter(move |&(row, version)| self.history.writer(row, version).is_some_and(was_open))
            .map(|(row, _)| row)
            .dedup()
    }
}
