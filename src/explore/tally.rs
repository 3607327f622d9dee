//! Judging finished runs, and adding up what they show.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;

use super::branch::Branch;
use super::space::Space;
use crate::digest::digest;
use crate::engine::{Engine, Level};
use crate::error::Result;
use crate::lab::{Ending, Experiment, Op, Replay, Trace};
use crate::sql::{Cause, SqlState};

/// How many orders of whole sessions are tried to learn which errors need no concurrency.
const SERIAL_ORDERS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Invariant,
    Assertion,
    NotSerializable,
    Deadlock,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Invariant => "invariant",
            Self::Assertion => "assertion",
            Self::NotSerializable => "not-serializable",
            Self::Deadlock => "deadlock",
        }
    }
}

/// Simpler ones sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Schedule {
    pub switches: usize,
    pub steps: Vec<usize>,
}

/// Adding tallies is commutative, so the total does not depend on how the work was shared out.
#[derive(Default)]
pub struct Tally {
    pub runs: u64,
    pub orders: u128,
    pub cut_short: bool,
    pub interrupted: bool,
    pub commits_a_write: bool,
    pub outcomes: BTreeSet<u128>,
    pub simplest: BTreeMap<Kind, Schedule>,
    pub undecided: Option<&'static str>,
    pub conflicts: BTreeSet<SqlState>,
    pub data_errors: BTreeSet<SqlState>,
    pub waiting_steps: BTreeSet<usize>,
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
        self.undecided = self.undecided.max(other.undecided);
        self.conflicts.extend(other.conflicts);
        self.data_errors.extend(other.data_errors);
        self.waiting_steps.extend(other.waiting_steps);
        self
    }

    fn offer(&mut self, kind: Kind, schedule: Schedule) {
        if self.simplest.get(&kind).is_none_or(|known| schedule < *known) {
            self.simplest.insert(kind, schedule);
        }
    }
}

pub struct Judge<'a> {
    pub space: &'a Space,
    pub level: &'static Level,
    pub experiment: Experiment,
    /// Many orders end alike, and each ending needs its serial replay only once.
    replays: Mutex<HashMap<u128, Replay>>,
    cycles: Mutex<HashMap<u128, bool>>,
}

impl<'a> Judge<'a> {
    pub fn new(space: &'a Space, level: &'static Level) -> Self {
        Self {
            space,
            level,
            experiment: Experiment::new(space.scenario.clone(), level),
            replays: Mutex::default(),
            cycles: Mutex::default(),
        }
    }

    /// Plays and judges one given order.
    pub fn play(&self, engine: &mut dyn Engine, steps: &[usize]) -> Result<Tally> {
        let mut branch = Branch::start(self, engine)?;
        for step in &steps[self.space.prelude.len()..] {
            let thread = self
                .space
                .threads
                .iter()
                .position(|thread| thread.contains(step))
                .unwrap_or_default();
            branch.step(self.space, engine, thread)?;
        }
        self.finish(engine, branch)
    }

    pub fn play_serially(&self, engine: &mut dyn Engine) -> Result<Tally> {
        let threads = self.space.threads.len();
        let mut orders = (0..threads).permutations(threads).take(SERIAL_ORDERS);
        orders.try_fold(Tally::default(), |tally, order| {
            Ok(tally.plus(self.play(engine, &self.space.serial_order(&order))?))
        })
    }

    /// Ends a run in which no session can take another step, and judges it.
    pub fn finish(&self, engine: &mut dyn Engine, mut branch: Branch) -> Result<Tally> {
        for thread in branch.unfinished(self.space) {
            (branch.progress[thread]..self.space.threads[thread].len())
                .try_for_each(|_| branch.step(self.space, engine, thread))?;
        }
        let mut tally = Tally { runs: 1, orders: 1, ..Tally::default() };
        let kinds = match branch.player.finish(engine) {
            Ok(trace) => self.examine(engine, &trace, &branch.schedule, &mut tally)?,
            Err(error) if error.is_stuck() => vec![Kind::Deadlock],
            Err(error) => return Err(error),
        };
        for kind in kinds {
            tally.offer(
                kind,
                Schedule {
                    switches: self.space.switches(&branch.schedule),
                    steps: branch.schedule.clone(),
                },
            );
        }
        Ok(tally)
    }

    /// The graph is too slow to build for every run, but it can decide some that the replay cannot.
    fn has_cycle(&self, engine: &mut dyn Engine, key: u128, schedule: &[usize]) -> Result<bool> {
        remembered(&self.cycles, key, || {
            let run = Experiment::new(self.space.scenario.rescheduled(schedule)?, self.level)
                .run(engine)?;
            Ok(run.graph.has_data_anomaly())
        })
    }

    fn examine(
        &self,
        engine: &mut dyn Engine,
        trace: &Trace,
        schedule: &[usize],
        tally: &mut Tally,
    ) -> Result<Vec<Kind>> {
        let ending = self.experiment.conclude(engine)?;
        let outcome = outcome(trace, &ending);
        tally.outcomes.insert(outcome);
        let replay =
            remembered(&self.replays, outcome, || self.experiment.replay(engine, trace, &ending))?;
        let mut is_unserializable = replay == Replay::Impossible;
        if let Replay::Undecided(reason) = replay {
            tally.undecided = Some(reason);
            is_unserializable =
                self.has_cycle(engine, digest(&(outcome, commit_order(trace))), schedule)?;
        }
        for op in &trace.ops {
            tally.commits_a_write |= op.traits().writes
                && op.error().is_none()
                && op.sent.txn.is_some_and(|txn| trace.is_committed(txn));
            tally.waiting_steps.extend(op.sent.step.filter(|_| op.sent.wait.is_some()));
            let errors = if op.lost_to_concurrency() {
                &mut tally.conflicts
            } else {
                &mut tally.data_errors
            };
            errors.extend(op.error().map(|error| error.code));
        }
        let shown = [
            (Kind::Invariant, ending.invariants_hold.contains(&false)),
            (Kind::Assertion, trace.failed_assertions().next().is_some()),
            (Kind::NotSerializable, is_unserializable),
            (
                Kind::Deadlock,
                trace
                    .ops
                    .iter()
                    .any(|op| op.error().is_some_and(|error| error.cause == Cause::Deadlock)),
            ),
        ];
        Ok(shown.into_iter().filter(|(_, shown)| *shown).map(|(kind, _)| kind).collect())
    }
}

/// The lock is not held during the work, so two cores may now and then both do it.
fn remembered<T: Clone>(
    memory: &Mutex<HashMap<u128, T>>,
    key: u128,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let open = || memory.lock().unwrap_or_else(PoisonError::into_inner);
    let known = open().get(&key).cloned();
    known.map_or_else(|| work().inspect(|value| _ = open().insert(key, value.clone())), Ok)
}

fn commit_order(trace: &Trace) -> Vec<usize> {
    let committed = trace.committed().into_iter().map(|txn| trace.transactions[txn]);
    committed.sorted_by_key(|txn| txn.ended).map(|txn| txn.session).collect()
}

/// All that the sessions saw and left, whatever the order in which they did so.
fn outcome(trace: &Trace, ending: &Ending) -> u128 {
    let seen = |op: &Op| {
        let result = op
            .reply
            .outcome
            .as_ref()
            .map(|answer| (&answer.rows, answer.count))
            .map_err(|failure| failure.error.code);
        digest(&(op.sent.session, op.sent.step, &op.sent.request.sql, result))
    };
    digest(&(trace.ops.iter().fold(0_u128, |sum, op| sum.wrapping_add(seen(op))), ending))
}
