//! Adding up what finished runs show.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::outcome::Reached;
use super::schedule::Interleaving;
use super::space::Space;
use super::symmetry::Permutation;
use crate::engine::SessionId;
use crate::scenario::StepId;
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

/// Why a search has not covered every order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    Bound,
    /// It was asked for no more than one finding.
    Finding,
    Memory,
    Interrupted,
}

/// A statement's error in some run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure {
    pub code: SqlState,
    pub step: StepId,
    pub session: SessionId,
    /// Whether its kind alone shows that it takes another session.
    pub is_conflict: bool,
    pub is_deadlock: bool,
    pub is_retried: bool,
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
    /// The steps for which MySQL might well pick another index than `innodb` has.
    pub close_choices: BTreeSet<StepId>,
    pub has_unpurged: bool,
    /// Whether the lab rolled back for a session that the engine would have let commit after an error.
    pub has_unwound: bool,
    /// Whether some run was serializable only with a session's transactions out of their order.
    pub has_stale_session: bool,
    /// Whether a real clock was read, whose times a replay cannot repeat.
    pub has_real_clock: bool,
}

/// Adding tallies is commutative, so the total does not depend on how the work was shared out.
#[derive(Default)]
pub struct Tally {
    pub runs: u64,
    pub orders: u128,
    pub stop: Option<Stop>,
    pub has_dropped_states: bool,
    pub commits_a_write: bool,
    /// By digest.
    pub outcomes: BTreeMap<u128, Reached>,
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
        self.stop = self.stop.max(other.stop);
        self.has_dropped_states |= other.has_dropped_states;
        self.commits_a_write |= other.commits_a_write;
        for (digest, reached) in other.outcomes {
            match self.outcomes.entry(digest) {
                Entry::Vacant(place) => _ = place.insert(reached),
                Entry::Occupied(mut known) => known.get_mut().absorb(reached),
            }
        }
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
        self.met.close_choices.extend(other.met.close_choices);
        self.met.has_unpurged |= other.met.has_unpurged;
        self.met.has_real_clock |= other.met.has_real_clock;
        self.met.has_unwound |= other.met.has_unwound;
        self.met.has_stale_session |= other.met.has_stale_session;
        self
    }

    /// With what another pass of the same search has found. Its runs were real, but it judged what is
    /// simple by other conflicts. A pass that has covered every order needs none of it.
    pub fn with_findings_of(self, mut other: Self) -> Self {
        if self.stop.is_none() {
            return self;
        }
        other.simplest.retain(|kind, _| !self.simplest.contains_key(kind));
        self.plus(Self { runs: 0, orders: 0, stop: None, has_dropped_states: false, ..other })
    }

    /// Adds what would have befallen each twin in the part of another.
    pub fn add_images(&mut self, space: &Space, swaps: &[Permutation]) {
        fn close<T: Ord>(
            set: &mut BTreeSet<T>,
            swaps: &[Permutation],
            image: impl Fn(&T, &Permutation) -> T,
        ) {
            let mut known = 0;
            while std::mem::replace(&mut known, set.len()) < set.len() {
                let images: Vec<T> = set
                    .iter()
                    .flat_map(|item| swaps.iter().map(|swap| image(item, swap)))
                    .collect();
                set.extend(images);
            }
        }
        close(&mut self.waiting_steps, swaps, |step, swap| swap.step(space, *step));
        close(&mut self.failures, swaps, |failure, swap| Failure {
            step: swap.step(space, failure.step),
            session: swap.session(failure.session),
            ..*failure
        });
        let Circumstances { requests, left_out, silent, split, gave_up, .. } = &mut self.met;
        for sessions in [requests, left_out, silent, split, gave_up] {
            close(sessions, swaps, |session, swap| swap.session(*session));
        }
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
