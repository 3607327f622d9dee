//! Judging the runs of a search.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;

use super::branch::Branch;
use super::footprint::{Footprints, Observer};
use super::outcome::{Outcome, Reached, Signature};
use super::schedule::{Detours, Interleaving};
use super::space::Space;
use super::tally::{Failure, Kind, Tally};
use crate::cancel::Cancel;
use crate::digest::digest;
use crate::engine::{Dialect, Engine, Insight, Level, SessionId, Uncertainty};
use crate::error::Result;
use crate::lab::{self, Experiment, Moment, Op, Player, Replay, Run, Trace};
use crate::scenario::{Scenario, Turn};
use crate::sql::Cause;

const HOPELESS_RETRY: &str = "a session's retry goes on failing after all the others have finished, so it can never \
    succeed. It may have to start further back, and read again";
const EARLY_TIMEOUT: &str = "a timeout fired by the server's own clock, so the orders in which that wait goes on were not all played";

/// What is kept of each outcome, beyond its digest.
#[derive(Clone, Copy, Default)]
pub struct Keeps {
    pub signature: bool,
    pub spelling: bool,
    pub example: bool,
}

pub struct Judge<'a> {
    pub space: &'a Space,
    pub level: &'static Level,
    pub experiment: Experiment,
    pub keeps: Keeps,
    pub disregarded: Vec<Kind>,
    dialect: Dialect,
    /// See [`crate::engine::Loaded::log_alters_idle_writes`].
    pub distrusts_idle_writes: bool,
    /// See [`crate::engine::Loaded::log_alters_replace`].
    pub distrusts_log: bool,
    /// Many orders end alike, and each ending needs its serial replays only once.
    replays: Mutex<HashMap<u128, (Replay, Option<Replay>)>>,
    graphs: Mutex<HashMap<u128, bool>>,
    has_unlinked_write: AtomicBool,
}

impl<'a> Judge<'a> {
    pub fn new(
        space: &'a Space,
        level: &'static Level,
        engine: &dyn Engine,
        cancel: &Cancel,
    ) -> Self {
        Self {
            space,
            level,
            experiment: Experiment::new(space.scenario.clone(), level, cancel),
            keeps: Keeps::default(),
            disregarded: Vec::new(),
            dialect: engine.identity().profile.dialect,
            distrusts_idle_writes: false,
            distrusts_log: false,
            replays: Mutex::default(),
            graphs: Mutex::default(),
            has_unlinked_write: AtomicBool::new(false),
        }
    }

    /// What a scenario shows when it is played as it is written.
    pub fn kinds_in(
        scenario: &Arc<Scenario>,
        level: &'static Level,
        engine: &mut dyn Engine,
        cancel: &Cancel,
    ) -> Result<BTreeSet<Kind>> {
        let space = Space::of(scenario.clone());
        let judge = Judge::new(&space, level, engine, cancel);
        let (mut player, steps) = (judge.experiment.start(engine)?, scenario.steps.indices());
        steps.clone().try_for_each(|step| player.feed(engine, step))?;
        let path =
            Interleaving { turns: steps.map(Turn::Step).collect(), ..Interleaving::default() };
        Ok(judge.conclude(engine, player, path)?.simplest.into_keys().collect())
    }

    pub fn observer<'o>(&'o self, known: &'o Footprints, new: &'o mut Footprints) -> Observer<'o> {
        Observer {
            sees_anything: self.space.has_replica,
            experiment: &self.experiment,
            dialect: self.dialect,
            known,
            new,
        }
    }

    /// What happens even when the sessions run one after another.
    pub fn play_serially(&self, engine: &mut dyn Engine) -> Result<Tally> {
        let mut tally = Tally::default();
        for order in self.experiment.serial_orders() {
            let trace = self.experiment.play_in_a_row(engine, &order, Default::default())?;
            trace.iter().for_each(|trace| self.note_events(trace, Detours::default(), &mut tally));
        }
        Ok(tally)
    }

    /// Ends a run in which no session can move, and judges it. `path` is one way to its state.
    pub fn finish(
        &self,
        engine: &mut dyn Engine,
        mut branch: Branch,
        mut path: Interleaving,
    ) -> Result<Tally> {
        let known = branch.player.turns().count();
        branch.feed_the_rest(self.space, engine)?;
        path.turns.extend(branch.player.turns().skip(known));
        self.conclude(engine, branch.player, path)
    }

    fn conclude(
        &self,
        engine: &mut dyn Engine,
        player: Player,
        path: Interleaving,
    ) -> Result<Tally> {
        // Each order of the written steps is counted once: as it is played with no cue.
        let mut tally =
            Tally { runs: 1, orders: u128::from(path.detours.all == 0), ..Tally::default() };
        let kinds = match player.finish(engine) {
            Ok(trace) => self.examine(engine, &trace, &path, &mut tally)?,
            Err(error) if error.is_stuck() && self.disregarded.contains(&Kind::Deadlock) => {
                Vec::new()
            }
            Err(error) if error.is_stuck() => vec![Kind::Deadlock],
            Err(error) => return Err(error),
        };
        for reached in tally.outcomes.values_mut() {
            reached.fault = kinds.first().copied();
            reached.example = reached.fault.filter(|_| self.keeps.example).map(|_| path.clone());
        }
        kinds.into_iter().for_each(|kind| tally.offer(kind, path.clone()));
        Ok(tally)
    }

    /// The graph is too slow to build for every run, but it can decide some that the replay cannot.
    fn ask_graph(
        &self,
        engine: &mut dyn Engine,
        key: u128,
        path: &Interleaving,
        question: fn(&Run) -> bool,
    ) -> Result<bool> {
        remembered(&self.graphs, key, || {
            match Experiment::new(
                self.space.scenario.in_turns(&path.turns)?,
                self.level,
                &self.experiment.cancel,
            )
            .run(engine)
            {
                // A server need not repeat a race between waiters.
                Err(error) if error.is_stuck() => Ok(false),
                run => Ok(question(&run?)),
            }
        })
    }

    fn examine(
        &self,
        engine: &mut dyn Engine,
        trace: &Trace,
        path: &Interleaving,
        tally: &mut Tally,
    ) -> Result<Vec<Kind>> {
        let ending = self.experiment.conclude(engine)?;
        let signature = Signature::of(self.space, trace, &ending);
        let outcome = signature.digest();
        let spelt_out =
            self.keeps.spelling.then(|| Box::new(Outcome::of(self.space, trace, &ending)));
        let signature = self.keeps.signature.then_some(signature);
        tally
            .outcomes
            .insert(outcome, Reached { signature, spelt_out, fault: None, example: None });
        self.note_events(trace, path.detours, tally);
        tally.met.has_race &= !engine.is_deterministic();
        tally.met.has_real_clock = self.experiment.reads_clock() && !engine.is_deterministic();
        let (replay, atomicity) = remembered(&self.replays, outcome, || {
            Ok((
                without_order(self.experiment.replay(engine, trace, &ending)?),
                self.experiment.atomicity(engine, trace, &ending)?.map(without_order),
            ))
        })?;
        tally.met.has_stale_session |=
            matches!(replay, Replay::Serial { keeps_session_order: false, .. });
        let mut is_unserializable = replay == Replay::Impossible;
        if let Replay::Undecided(reason) = replay {
            tally.doubt(Some(reason));
            let commit_order =
                trace.judged().into_iter().map(|txn| trace.transactions[txn].session).collect_vec();
            is_unserializable =
                self.ask_graph(engine, digest(&(outcome, commit_order)), path, |run| {
                    run.graph.has_data_anomaly() && !run.graph.has_requests_as_nodes
                })?;
        }
        if let Some(Replay::Undecided(reason)) = atomicity {
            tally.doubt(Some(reason));
        }
        if self.shows_unlinked_write(engine, trace, outcome, path)? {
            tally.doubt(Some(lab::UNLINKED_WRITE));
        }
        let shown = [
            (Kind::Invariant, ending.breaks_an_invariant(trace)),
            (Kind::Assertion, trace.failed_assertions().next().is_some()),
            (Kind::NotSerializable, is_unserializable),
            (Kind::NotAtomic, atomicity == Some(Replay::Impossible)),
            (
                Kind::Deadlock,
                tally.failures.iter().any(|failure| failure.is_deadlock && !failure.is_retried),
            ),
        ];
        Ok(shown
            .into_iter()
            .filter(|(kind, shown)| *shown && !self.disregarded.contains(kind))
            .map(|(kind, _)| kind)
            .collect())
    }

    /// One run that shows it settles the matter for the whole search.
    fn shows_unlinked_write(
        &self,
        engine: &mut dyn Engine,
        trace: &Trace,
        outcome: u128,
        path: &Interleaving,
    ) -> Result<bool> {
        let is_known = self.has_unlinked_write.load(Ordering::Relaxed);
        if is_known || self.space.scenario.rules.unit.is_some() {
            return Ok(is_known);
        }
        let is_suspect = |op: &&Arc<Op>| {
            trace.has_lasting_write(op) && !trace.requests.contains(&op.sent.session)
        };
        let hints = trace
            .ops
            .iter()
            .filter(is_suspect)
            .map(|op| (op.sent.step, lab::overwrites_in(trace, op)));
        let hints = hints.filter(|(_, rows)| !rows.is_empty()).sorted().collect_vec();
        let shows_it = !hints.is_empty()
            && self.ask_graph(engine, digest(&(outcome, hints)), path, |run| {
                run.graph.unlinked_write.is_some() || run.graph.is_partial()
            })?;
        self.has_unlinked_write.fetch_or(shows_it, Ordering::Relaxed);
        Ok(shows_it)
    }

    fn note_events(&self, trace: &Trace, detours: Detours, tally: &mut Tally) {
        let scenario = &self.space.scenario;
        let gave_up =
            trace.surrenders().filter_map(|(step, _)| scenario.steps[step].session).collect_vec();
        for op in &trace.ops {
            let is_committed = op.sent.txn.is_some_and(|txn| trace.is_committed(txn));
            tally.commits_a_write |=
                is_committed && (op.wrote || (op.facts().writes && op.error().is_none()));
            tally.waiting_steps.extend(op.sent.step.filter(|_| op.sent.wait.is_some()));
            tally.doubt(op.uncertainty().map(Uncertainty::reason));
            tally.met.has_race |= op.reply.insights.contains(&Insight::Racy);
            tally.met.has_unpurged |= op.reply.insights.contains(&Insight::Unpurged);
            tally.met.has_unwound |=
                op.is_stranded() && !self.space.scenario.tests_for_errors(op.sent.session);
            let is_close = op.reply.indexes_used.iter().any(|used| used.rival.is_some());
            tally.met.close_choices.extend(op.sent.step.filter(|_| is_close));
            tally.met.has_timeout |= op.sent.wait.as_ref().is_some_and(|wait| wait.may_time_out);
            tally.failures.extend(op.error().zip(op.sent.step).map(|(error, step)| Failure {
                code: error.code,
                step,
                session: op.sent.session,
                is_conflict: error.cause.is_concurrency(),
                is_deadlock: error.cause == Cause::Deadlock,
                is_retried: trace.is_retried(op) || gave_up.contains(&op.sent.session),
            }));
        }
        tally.doubt(trace.has_hopeless_retry.then_some(HOPELESS_RETRY));
        tally.doubt((self.distrusts_log && trace.has_log).then_some(lab::REPLACE_ALTERED_BY_LOG));
        tally.doubt(trace.timed_out_early.then_some(EARLY_TIMEOUT));
        tally.doubt(
            (self.distrusts_idle_writes && trace.has_idle_write()).then_some(lab::ALTERED_BY_LOG),
        );
        let met = &mut tally.met;
        met.has_retry |=
            trace.timeline.iter().any(|moment| matches!(moment, Moment::Retried { .. }));
        // A session can lose for ever to one that always overtakes it, but that is no news.
        met.gave_up.extend(gave_up.iter().filter(|_| detours.overtakings == 0));
        met.requests.extend(trace.requests.iter().chain(&trace.left_out));
        met.left_out.extend(&trace.left_out);
        let was_told = |session: SessionId| {
            trace.ops.iter().any(|op| {
                op.sent.session == session && (op.error().is_some() || op.was_denied_a_lock())
            })
        };
        met.silent.extend(trace.left_out.iter().filter(|session| !was_told(**session)));
        let lasting = trace.transactions.iter().filter(|txn| txn.is_judged).map(|txn| txn.session);
        met.split.extend(lasting.duplicates().filter(|session| !trace.requests.contains(session)));
    }
}

/// A search has no use for it, and would keep one for each outcome.
fn without_order(replay: Replay) -> Replay {
    match replay {
        Replay::Serial { keeps_session_order, .. } => {
            Replay::Serial { order: Vec::new(), keeps_session_order }
        }
        other => other,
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
