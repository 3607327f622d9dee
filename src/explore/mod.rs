//! Every order of a scenario's steps, and the fixes that hold in all of them.

mod branch;
mod enumerate;
mod judge;
mod merge;
mod retrace;
mod simplify;
mod space;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bigdecimal::num_bigint::BigUint;

use crate::cancel::Cancel;
use crate::engine::{Engine, Level, SessionId, TableInfo};
use crate::error::Result;
use crate::lab::{Experiment, Run};
use crate::scenario::{Cue, Heading, Scenario, StepId, Turn};
use crate::sql::SqlState;
use judge::Judge;
pub use space::Space;
pub use tally::{Circumstances, Kind, Outcome};
use tally::{Failure, Interleaving, Tally};

/// The bounds that apply unless one is given. A run on a server takes a thousand times longer.
const RUNS_IN_MEMORY: usize = 50_000;
const RUNS_ON_A_SERVER: usize = 2000;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub prune: bool,
    pub max_runs: Option<usize>,
    pub lists_outcomes: bool,
    pub cancel: &'a Cancel,
    /// Called with the number of steps or runs just done.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl<'a> Options<'a> {
    pub fn new(cancel: &'a Cancel) -> Self {
        Self { prune: true, max_runs: None, lists_outcomes: false, cancel, progress: &|_| {} }
    }

    fn bound(&self, engine: &dyn Engine) -> usize {
        self.max_runs.unwrap_or(if engine.is_deterministic() {
            RUNS_IN_MEMORY
        } else {
            RUNS_ON_A_SERVER
        })
    }
}

/// What a search at one level has found.
pub struct Exploration {
    pub scenario: Arc<Scenario>,
    pub tables: Vec<TableInfo>,
    pub level: &'static Level,
    /// Whether every order was played, or shown to be equivalent to one that was.
    pub complete: bool,
    pub interrupted: bool,
    pub interleavings: BigUint,
    /// How many runs were played to their end.
    pub executed: u64,
    /// How many orders these stand for, at the least.
    pub covered: u128,
    /// Each distinct outcome by its digest, spelt out if that was asked for.
    pub outcomes: BTreeMap<u128, Option<Box<Outcome>>>,
    /// Why some runs could not be judged, if any could not.
    pub undecided: Option<&'static str>,
    /// Whether any order does.
    pub commits_a_write: bool,
    /// The errors that come only from running at the same time.
    pub retry_on: BTreeSet<SqlState>,
    /// Those of them that nothing retries, with the sessions that can get each.
    pub unretried: BTreeMap<SqlState, BTreeSet<SessionId>>,
    /// The errors that the script retries, each with whether it is a deadlock's.
    pub retried: BTreeMap<SqlState, bool>,
    /// The requests that can change nothing and get no error, though never when run one after another.
    pub silently_left_out: BTreeSet<SessionId>,
    pub met: Circumstances,
    /// The errors that come even when the sessions run one after another.
    pub serial_errors: BTreeSet<SqlState>,
    /// The steps that wait in some order.
    pub waiting_steps: BTreeSet<StepId>,
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub kind: Kind,
    /// The simplest schedule that shows it, in terms of the explored scenario.
    pub turns: Vec<Turn>,
    /// That schedule as a scenario of its own.
    pub scenario: Arc<Scenario>,
    /// Its run, or the error of a run that ends with a session waiting for ever.
    pub run: Result<Run>,
    /// Whether a second engine showed it too, if one was asked and has the level.
    pub confirmed: Option<bool>,
}

impl Finding {
    /// Whether it needs a released waiter to be overtaken, which only the built-in engine can arrange.
    pub fn needs_overtaking(&self) -> bool {
        self.turns.iter().any(|turn| matches!(turn, Turn::Cue(_, Cue::Wake)))
    }
}

impl Exploration {
    pub fn is_safe(&self) -> bool {
        self.findings.is_empty() && self.complete && self.undecided.is_none()
    }

    /// Replays each finding on another engine, at its level of the same isolation.
    pub fn confirm(&mut self, engine: &mut dyn Engine, cancel: &Cancel) -> Result<()> {
        let level = engine.identity().profile.level_for(self.level.isolation);
        for finding in self.findings.iter_mut().filter(|_| level.isolation == self.level.isolation)
        {
            finding.confirmed = Some(
                Judge::kinds_in(&finding.scenario, level, engine, cancel)?.contains(&finding.kind),
            );
        }
        Ok(())
    }
}

pub fn explore(
    space: &Space,
    level: &'static Level,
    engine: &mut dyn Engine,
    options: Options,
) -> Result<Exploration> {
    let mut judge = Judge::new(space, level, options.cancel);
    let loaded = judge.experiment.reset(engine)?;
    judge.experiment.check_steps(engine)?;
    (judge.lists_outcomes, judge.distrusts_idle_writes) =
        (options.lists_outcomes, loaded.log_alters_idle_writes);
    let mut tally = search(&judge, engine, options)?;
    // What has been found so far is still explained. A second Ctrl-C stops that too.
    let interrupted = options.cancel.acknowledge() || tally.interrupted;
    let is_worth_comparing = tally.failures.iter().any(|failure| !failure.is_conflict)
        || !tally.met.gave_up.is_empty()
        || !tally.met.silent.is_empty();
    let serial = if is_worth_comparing { judge.play_serially(engine)? } else { Tally::default() };
    tally.undecided = tally.undecided.or(reason_to_doubt(&space.scenario, &tally, &serial));
    let mut simplest = std::mem::take(&mut tally.simplest);
    if !interrupted {
        simplest = simplify::with_fewest_sessions(&judge, engine, options, simplest)?;
    }
    let mut finding = |(kind, Interleaving { turns, .. })| {
        let turns = simplify::with_fewest_cues(&judge, engine, kind, turns)?;
        let scenario = space.scenario.in_turns(&turns)?;
        match Experiment::new(scenario.clone(), level, options.cancel).run_and_explain(engine) {
            Err(error) if !error.is_stuck() => Err(error),
            run => Ok(Finding { kind, turns, scenario, run, confirmed: None }),
        }
    };
    let needs_concurrency = |failure: &&Failure| {
        failure.is_conflict
            || !serial
                .failures
                .iter()
                .any(|alone| (alone.place, alone.code) == (failure.place, failure.code))
    };
    let concurrent = || tally.failures.iter().filter(needs_concurrency);
    let mut unretried: BTreeMap<SqlState, BTreeSet<SessionId>> = BTreeMap::new();
    for failure in concurrent().filter(|failure| !failure.is_retried) {
        unretried.entry(failure.code).or_default().insert(failure.session);
    }
    Ok(Exploration {
        scenario: space.scenario.clone(),
        tables: loaded.tables,
        level,
        complete: !tally.cut_short,
        interrupted,
        interleavings: space.interleavings(),
        executed: tally.runs,
        covered: tally.orders,
        undecided: tally.undecided,
        commits_a_write: tally.commits_a_write,
        retry_on: concurrent().map(|failure| failure.code).collect(),
        unretried,
        retried: concurrent()
            .filter(|failure| failure.is_retried)
            .map(|failure| (failure.code, failure.is_deadlock))
            .collect(),
        serial_errors: serial
            .failures
            .iter()
            .filter(|failure| !failure.is_conflict)
            .map(|failure| failure.code)
            .collect(),
        findings: simplest.into_iter().map(&mut finding).collect::<Result<_>>()?,
        silently_left_out: &tally.met.silent - &serial.met.silent,
        met: tally.met,
        outcomes: tally.outcomes,
        waiting_steps: tally.waiting_steps,
    })
}

/// Why finding nothing would prove nothing.
fn reason_to_doubt(scenario: &Scenario, all: &Tally, serial: &Tally) -> Option<&'static str> {
    let always_fails = serial.failures.iter().any(|failure| !failure.is_conflict);
    let reasons = [
        (
            !serial.met.gave_up.is_empty(),
            "a session runs out of retries even when the sessions run one after another",
        ),
        (
            always_fails && !all.commits_a_write && !all.cut_short,
            "no write commits in any order, because a statement always fails",
        ),
        (
            scenario.heading.story.contains(Heading::DOUBT),
            "the scenario's opening comment has a doubt. Settle that, and remove it",
        ),
        (
            scenario.warnings.iter().any(|warning| warning.hides_rule),
            "a label looks meant as `invariant:`, and its rule was not checked",
        ),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason)
}

fn search(judge: &Judge, engine: &mut dyn Engine, options: Options) -> Result<Tally> {
    let bound = options.bound(engine);
    match (engine.is_deterministic(), options.prune) {
        (true, true) => merge::search(judge, engine, bound, options),
        (true, false) if options.max_runs.is_none() => enumerate::search(judge, engine, options),
        (_, true) => retrace::search(judge, engine, bound, options),
        (_, false) => {
            retrace::search(judge, engine, options.max_runs.unwrap_or(usize::MAX), options)
        }
    }
}
