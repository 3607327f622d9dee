//! Adding up what finished runs show.

use std::collections::{BTreeMap, BTreeSet};

use super::branch::Detours;
use crate::engine::{SessionId, TextRow};
use crate::scenario::{StepId, Turn};
use crate::sql::SqlState;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Invariant,
    Assertion,
    NotSerializable,
    NotAtomic,
    Deadlock,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Invariant => "invariant",
            Self::Assertion => "assertion",
            Self::NotSerializable => "not-serializable",
            Self::NotAtomic => "not-atomic",
            Self::Deadlock => "deadlock",
        }
    }
}

/// Simpler ones sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interleaving {
    pub detours: Detours,
    pub switches: usize,
    pub turns: Vec<Turn>,
}

/// A statement's error in some run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure {
    pub code: SqlState,
    /// Where the statement stands in the file. Sessions that share it share this.
    pub place: usize,
    pub session: SessionId,
    /// Whether its kind alone shows that it takes another session.
    pub is_conflict: bool,
    pub is_deadlock: bool,
    pub is_retried: bool,
}

type RowsAndCount = (Vec<TextRow>, Option<u64>);

/// All that a run's sessions were told, and what they left.
#[derive(Clone)]
pub struct Outcome {
    /// For each step that was sent, its last answer: rows and their count, or an error.
    pub answers: BTreeMap<StepId, Result<RowsAndCount, SqlState>>,
    pub tables: Vec<Vec<TextRow>>,
}

/// What the runs met with, for saying what a verdict rests on.
#[derive(Clone, Default)]
pub struct Circumstances {
    /// The sessions that were judged as wholes.
    pub requests: BTreeSet<SessionId>,
    /// Those of them that were left out of some run, having tried a write and changed nothing.
    pub left_out: BTreeSet<SessionId>,
    /// Those of them that got no error then.
    pub silent: BTreeSet<SessionId>,
    /// The others that had several transactions.
    pub split: BTreeSet<SessionId>,
    /// The sessions that ran out of retries in some order.
    pub gave_up: BTreeSet<SessionId>,
    pub has_retry: bool,
    pub has_timeout: bool,
    /// Whether waiters were released together, and the engine alone chose their order.
    pub has_race: bool,
}

/// Adding tallies is commutative, so the total does not depend on how the work was shared out.
#[derive(Default)]
pub struct Tally {
    pub runs: u64,
    pub orders: u128,
    pub cut_short: bool,
    pub interrupted: bool,
    pub commits_a_write: bool,
    /// By digest. They are spelt out only if that was asked for.
    pub outcomes: BTreeMap<u128, Option<Box<Outcome>>>,
    pub simplest: BTreeMap<Kind, Interleaving>,
    pub undecided: Option<&'static str>,
    pub failures: BTreeSet<Failure>,
    pub waiting_steps: BTreeSet<StepId>,
    pub met: Circumstances,
}

impl Tally {
    pub fn plus(mut self, other: Self) -> Self {
        self.runs += other.runs;
        self.orders = self.orders.saturating_add(other.orders);
        self.cut_short |= other.cut_short;
        self.interrupted |= other.interrupted;
        self.commits_a_write |= other.commits_a_write;
        self.outcomes.extend(other.outcomes);
        other.simplest.into_iter().for_each(|(kind, schedule)| self.offer(kind, schedule));
        self.doubt(other.undecided);
        self.failures.extend(other.failures);
        self.waiting_steps.extend(other.waiting_steps);
        self.met.requests.extend(other.met.requests);
        self.met.left_out.extend(other.met.left_out);
        self.met.silent.extend(other.met.silent);
        self.met.split.extend(other.met.split);
        self.met.gave_up.extend(other.met.gave_up);
        self.met.has_retry |= other.met.has_retry;
        self.met.has_timeout |= other.met.has_timeout;
        self.met.has_race |= other.met.has_race;
        self
    }

    pub fn doubt(&mut self, reason: Option<&'static str>) {
        self.undecided = self.undecided.max(reason);
    }

    pub fn offer(&mut self, kind: Kind, schedule: Interleaving) {
        if self.simplest.get(&kind).is_none_or(|known| schedule < *known) {
            self.simplest.insert(kind, schedule);
        }
    }
}
