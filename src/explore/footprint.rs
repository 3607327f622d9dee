//! What each move of each session has been seen to do, in any order.
//!
//! The engine says what a statement accesses. But a move does more than run statements: a commit
//! publishes all that its transaction wrote, and a snapshot decides all that its transaction will read.
//! Those are noted here as *roles*, and [`super::dependence`] works out what they come to.

use rustc_hash::FxHashSet;

use super::space::{Space, Threads};
use crate::engine::{Dialect, Reply, SessionId};
use crate::lab::{Experiment, Player, Sent, Trace, TransactionId};
use crate::scenario::StepId;
use crate::sql::access::{Access, Lockable};
use crate::sql::command::{Command, Isolation};
use crate::sql::plan::TableLock;

/// A point in a thread's program, which names the move that is made from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub thread: usize,
    /// Twice the steps that it has taken, less one while the last of them needs a cue. It never falls.
    pub rank: usize,
    /// The place of its next step, which a retry takes back, and whether it is skipping steps.
    pub place: (usize, bool),
}

/// A transaction, by its session and its first step.
pub type Begun = Option<(SessionId, StepId)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It fixes the time at which the transaction began.
    Begins,
    /// It takes a snapshot that later moves read from.
    TakesSnapshot,
    /// It may let go of some of the transaction's locks, or has a part in a wait of the transaction's.
    Holds,
    Ends,
    /// It is a part of a transaction that SSI may abort.
    IsSerializable,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Deed {
    /// A move with no other deed is known to be private.
    Moves,
    Accesses(Access),
    Plays(Role),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Observation {
    pub by: Point,
    pub txn: Begun,
    pub deed: Deed,
}

pub type Footprints = FxHashSet<Observation>;

/// How things stand for the mover, and for all who wait.
#[derive(PartialEq)]
pub struct Standing {
    /// For each statement in flight: those whom it waits for, unless it has been released.
    pub waiters: Vec<(SessionId, Option<TransactionId>, Option<Vec<SessionId>>)>,
    pub may_hold_locks: bool,
    pub has_finished: bool,
    pub is_about_to_retry: bool,
    pub ops: usize,
}

impl Standing {
    pub fn of(space: &Space, player: &Player, mover: Option<SessionId>) -> Self {
        let waiters = player
            .waiters()
            .map(|(sent, wait)| (sent.session, sent.txn, wait.map(|wait| wait.blockers.clone())));
        let retrier = mover.filter(|_| space.may_retry);
        Self {
            waiters: waiters.collect(),
            may_hold_locks: mover.is_some_and(|mover| player.may_hold_locks(mover)),
            has_finished: retrier.is_some_and(|mover| player.has_finished(mover)),
            is_about_to_retry: retrier.is_some_and(|mover| player.is_about_to_retry(mover)),
            ops: player.trace().ops.len(),
        }
    }

    /// The threads that wait otherwise in the one than in the other.
    pub fn changed_waits(&self, after: &Self, space: &Space) -> Threads {
        let waiters = self.waiters.iter().chain(&after.waiters);
        let changed = waiters
            .filter(|waiter| !self.waiters.contains(waiter) || !after.waiters.contains(waiter));
        changed.map(|(session, ..)| space.thread_of(*session)).collect()
    }
}

/// Takes note of one move.
pub struct Observer<'a> {
    /// Whether every move may concern every other, as with a replica.
    pub sees_anything: bool,
    pub experiment: &'a Experiment,
    pub dialect: Dialect,
    pub known: &'a Footprints,
    pub new: &'a mut Footprints,
}

impl Observer<'_> {
    /// `unfinished` is the mover's statement, if that is still in flight.
    pub fn observe(
        &mut self,
        by: Point,
        [before, after]: [&Standing; 2],
        trace: &Trace,
        unfinished: Option<&Sent>,
    ) {
        let mut note = |txn: Option<TransactionId>, deed| {
            let observation = Observation {
                by,
                txn: txn
                    .map(|txn| &trace.transactions[txn])
                    .and_then(|txn| Some((txn.session, txn.first_step?))),
                deed,
            };
            if !self.known.contains(&observation) {
                self.new.insert(observation);
            }
        };
        note(None, if self.sees_anything { Deed::Accesses(Access::Anything) } else { Deed::Moves });
        let finished = trace.ops[before.ops..].iter().map(|op| (&op.sent, Some(&op.reply)));
        let waiting = unfinished.map(|sent| (sent, None));
        // A transaction that has failed, or has only just begun, has nothing to end.
        let mut is_under_way = before.may_hold_locks || !before.waiters.is_empty();
        let mut senses_others = false;
        for (sent, reply) in finished.chain(waiting) {
            let accesses = self.experiment.accesses(sent, reply);
            accesses.iter().for_each(|access| note(sent.txn, Deed::Accesses(access.clone())));
            is_under_way |= !accesses.is_empty() || sent.request.command == Command::Data;
            senses_others |= sent.request.facts.senses_locks();
            for role in roles(trace, sent, reply, self.dialect).filter(|_| sent.txn.is_some()) {
                if is_under_way || matches!(role, Role::Begins | Role::TakesSnapshot) {
                    note(sent.txn, Deed::Plays(role));
                }
            }
        }
        // Who closes a cycle of waits, and so is its victim, depends on all who wait.
        let waits_change = before.waiters != after.waiters;
        let waiters = || before.waiters.iter().chain(&after.waiters);
        waiters()
            .filter(|_| waits_change)
            .for_each(|(_, txn, _)| note(*txn, Deed::Plays(Role::Holds)));
        // The lab itself notes two things about the other sessions. Like a search and a write, asking
        // conflicts with changing the answer, and neither with its own kind.
        let questions = [
            (
                Lockable::OthersUnderWay,
                senses_others,
                before.may_hold_locks != after.may_hold_locks,
            ),
            (
                Lockable::OthersFinished,
                before.is_about_to_retry,
                before.has_finished != after.has_finished,
            ),
        ];
        for (subject, asks, changes) in questions {
            let modes =
                [(asks, TableLock::Share), (changes || waits_change, TableLock::RowExclusive)];
            for (_, mode) in modes.into_iter().filter(|(is_so, _)| *is_so) {
                note(None, Deed::Accesses(Access::Lock(subject.clone(), mode)));
            }
        }
    }
}

fn roles(
    trace: &Trace,
    sent: &Sent,
    reply: Option<&Reply>,
    dialect: Dialect,
) -> impl Iterator<Item = Role> {
    let command = &sent.request.command;
    let earlier = || {
        let own = sent.txn.into_iter().flat_map(|txn| trace.ops_of(txn));
        own.map(|(_, op)| op).take_while(|op| !std::ptr::eq(&op.sent, sent))
    };
    // InnoDB takes its snapshot at the first plain read, which may come after others.
    let has_snapshot = || {
        earlier().filter(|op| op.sent.request.command == Command::Data && op.error().is_none()).any(
            |op| {
                let facts = op.facts();
                dialect == Dialect::Postgres
                    || (op
                        .reply
                        .outcome
                        .iter()
                        .any(|answer| !answer.rows.is_empty() || answer.count > Some(0))
                        && facts.reads_table
                        && !facts.may_write()
                        && !facts.locks_rows)
            },
        )
    };
    let takes_snapshot = match command {
        Command::Begin(modes) => modes.snapshot_now,
        Command::Data | Command::Schema => {
            sent.isolation >= Isolation::RepeatableRead && !has_snapshot()
        }
        _ => false,
    };
    let has_failed = reply.is_some_and(|reply| reply.outcome.is_err());
    let ends = |txn: TransactionId| trace.transactions[txn].ended != usize::MAX;
    let roles = [
        (Role::Begins, earlier().next().is_none()),
        (Role::TakesSnapshot, takes_snapshot || reply.is_none()),
        (Role::Holds, has_failed || matches!(command, Command::RollbackTo(_))),
        (Role::Ends, sent.txn.is_some_and(ends)),
        (
            Role::IsSerializable,
            dialect == Dialect::Postgres && sent.isolation == Isolation::Serializable,
        ),
    ];
    roles.into_iter().filter_map(|(role, is_so)| is_so.then_some(role))
}
