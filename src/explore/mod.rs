//! Every order of a scenario's steps, and the fixes that hold in all of them.

pub mod advise;
mod branch;
mod enumerate;
mod merge;
mod retrace;
mod space;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bigdecimal::num_bigint::BigUint;
use itertools::Itertools;

use crate::engine::{Engine, Level};
use crate::error::Result;
use crate::interrupt;
use crate::lab::{Experiment, Run};
use crate::scenario::Scenario;
use crate::sql::SqlState;
pub use space::Space;
pub use tally::Kind;
use tally::{Judge, Schedule, Tally};

/// The bounds that apply unless one is given. A run on a server takes a thousand times longer.
const RUNS_IN_MEMORY: usize = 50_000;
const RUNS_ON_A_SERVER: usize = 2000;
/// The search for fewer sessions gets this share of the bound, and tries this many sets of them.
const SHRINKING_SHARE: usize = 20;
const SESSION_SETS: usize = 64;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub prune: bool,
    pub max_runs: Option<usize>,
    /// Called with the number of steps or runs just done.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { prune: true, max_runs: None, progress: &|_| {} }
    }
}

/// What a search at one level has found.
pub struct Exploration {
    pub level: &'static Level,
    /// Whether every order was played, or shown to be equivalent to one that was.
    pub complete: bool,
    pub interrupted: bool,
    pub interleavings: BigUint,
    /// How many runs were played to their end.
    pub executed: u64,
    /// How many orders these stand for, at the least.
    pub covered: u128,
    /// A digest of each distinct outcome: every step's result, and the final state.
    pub outcomes: BTreeSet<u128>,
    /// Why some runs could not be judged, if any could not.
    pub undecided: Option<&'static str>,
    /// Whether any order does.
    pub commits_a_write: bool,
    /// The errors that come only from running at the same time.
    pub retry_on: BTreeSet<SqlState>,
    /// The errors that come even when the sessions run one after another.
    pub serial_errors: BTreeSet<SqlState>,
    /// The steps that wait in some order.
    pub waiting_steps: BTreeSet<usize>,
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub kind: Kind,
    /// The simplest schedule that shows it, as indexes of the explored scenario's steps.
    pub schedule: Vec<usize>,
    /// That schedule as a scenario of its own.
    pub scenario: Arc<Scenario>,
    /// Its run, or the error of a run that ends with a session waiting for ever.
    pub run: Result<Run>,
    /// Whether a second engine showed it too, if one was asked and has the level.
    pub confirmed: Option<bool>,
}

impl Exploration {
    pub fn is_safe(&self) -> bool {
        self.findings.is_empty() && self.complete && self.undecided.is_none()
    }

    /// Replays each finding on another engine, at its level of the same isolation.
    pub fn confirm(&mut self, engine: &mut dyn Engine) -> Result<()> {
        let level = engine.identity().profile.level_for(self.level.isolation);
        for finding in self.findings.iter_mut().filter(|_| level.isolation == self.level.isolation)
        {
            let space = Space::of(finding.scenario.clone());
            let replayed = Judge::new(&space, level)
                .play(engine, &Vec::from_iter(0..finding.schedule.len()))?;
            finding.confirmed = Some(replayed.simplest.contains_key(&finding.kind));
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
    let judge = Judge::new(space, level);
    let mut tally = search(&judge, engine, options)?;
    // What has been found so far is still explained. A second Ctrl-C stops that too.
    let interrupted = interrupt::take() || tally.interrupted;
    let serial = if tally.data_errors.is_empty() {
        Tally::default()
    } else {
        judge.play_serially(engine)?
    };
    let proves_nothing =
        !tally.commits_a_write && !serial.data_errors.is_empty() && !tally.cut_short;
    let simplest = std::mem::take(&mut tally.simplest);
    let simplest = if interrupted {
        simplest
    } else {
        with_fewest_sessions(&judge, engine, options, simplest)?
    };
    let mut finding = |(kind, Schedule { steps, .. })| {
        let scenario = space.scenario.rescheduled(&steps)?;
        match Experiment::new(scenario.clone(), level).run_and_explain(engine) {
            Err(error) if !error.is_stuck() => Err(error),
            run => Ok(Finding { kind, schedule: steps, scenario, run, confirmed: None }),
        }
    };
    Ok(Exploration {
        level,
        complete: !tally.cut_short,
        interrupted,
        interleavings: space.interleavings(),
        executed: tally.runs,
        covered: tally.orders,
        undecided: tally.undecided.or(proves_nothing
            .then_some("no write commits in any order, because a statement always fails")),
        commits_a_write: tally.commits_a_write,
        retry_on: &tally.conflicts | &(&tally.data_errors - &serial.data_errors),
        serial_errors: serial.data_errors,
        findings: simplest.into_iter().map(&mut finding).collect::<Result<_>>()?,
        outcomes: tally.outcomes,
        waiting_steps: tally.waiting_steps,
    })
}

fn search(judge: &Judge, engine: &mut dyn Engine, options: Options) -> Result<Tally> {
    let can_fork = engine.fork().is_some();
    let fits = options.max_runs.is_none_or(|most| judge.space.interleavings() <= most.into());
    match (can_fork, options.prune) {
        (true, true) => {
            merge::search(judge, engine, options.max_runs.unwrap_or(RUNS_IN_MEMORY), options)
        }
        (true, false) if fits => enumerate::search(judge, engine, options),
        (_, true) => {
            retrace::search(judge, engine, options.max_runs.unwrap_or(RUNS_ON_A_SERVER), options)
        }
        (_, false) => {
            retrace::search(judge, engine, options.max_runs.unwrap_or(usize::MAX), options)
        }
    }
}

/// Looks for each kind of finding again among fewer sessions, the smallest sets first.
fn with_fewest_sessions(
    judge: &Judge,
    engine: &mut dyn Engine,
    options: Options,
    mut found: BTreeMap<Kind, Schedule>,
) -> Result<BTreeMap<Kind, Schedule>> {
    let sessions = judge.space.scenario.sessions.len();
    let bound = options.max_runs.unwrap_or(if engine.fork().is_some() {
        RUNS_IN_MEMORY
    } else {
        RUNS_ON_A_SERVER
    });
    let options =
        Options { prune: true, max_runs: Some((bound / SHRINKING_SHARE).max(20)), ..options };
    let mut open: BTreeSet<Kind> = found.keys().copied().collect();
    // One session alone can only break a rule, and then the sessions in a row do so too.
    for size in 2..sessions {
        let mut best: BTreeMap<Kind, Schedule> = BTreeMap::new();
        for kept in
            (0..sessions).combinations(size).take(SESSION_SETS).take_while(|_| !open.is_empty())
        {
            let part = judge.space.with_only(&kept)?;
            let part_judge = Judge::new(&part.space, judge.level);
            // Without the others, a script may fail for reasons of its own. That is no simpler form of the finding.
            let Ok(tally) = search(&part_judge, engine, options) else { continue };
            let alone = part_judge
                .play(
                    engine,
                    &part.space.serial_order(&Vec::from_iter(0..part.space.threads.len())),
                )
                .map(|tally| tally.simplest)
                .unwrap_or_default();
            for (kind, schedule) in tally
                .simplest
                .into_iter()
                .filter(|(kind, _)| open.contains(kind) && !alone.contains_key(kind))
            {
                let schedule = Schedule {
                    steps: schedule.steps.iter().map(|step| part.origins[*step]).collect(),
                    ..schedule
                };
                best.entry(kind)
                    .and_modify(|known| *known = schedule.clone().min(known.clone()))
                    .or_insert(schedule);
            }
        }
        interrupt::check()?;
        open.retain(|kind| !best.contains_key(kind));
        found.extend(best);
    }
    Ok(found)
}
