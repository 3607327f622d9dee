//! Every order of a scenario's steps.
//!
//! Few of them are played. [`dependence`] skips those that differ only in moves that do not conflict,
//! [`symmetry`] those that differ only in who has which part, and [`merge`] joins those that reach one
//! state. Each of these says why it loses no outcome, and [`enumerate`] is there to test them against.

mod branch;
mod dependence;
mod enumerate;
mod footprint;
mod judge;
mod memory;
mod merge;
mod names;
mod outcome;
mod reduction;
mod retrace;
mod schedule;
mod search;
mod simplify;
mod space;
mod symmetry;
mod tally;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bigdecimal::num_bigint::BigUint;
use bytesize::ByteSize;
use itertools::Itertools;

use crate::cancel::Cancel;
use crate::engine::{Engine, Level, SessionId, TableInfo};
use crate::error::Result;
use crate::lab::{Experiment, Run};
use crate::scenario::{Cue, Heading, Scenario, StepId, Turn};
use crate::sql::SqlState;
pub use branch::Position;
pub use dependence::{Dependence, Stance};
pub use footprint::{Footprints, Observer, Point, Standing};
use judge::Judge;
pub use memory::USUAL_BOUND;
use outcome::Image;
pub use outcome::Outcome;
use reduction::Reduction;
use schedule::Interleaving;
use search::Searched;
pub use space::{Move, Space, Threads};
pub use tally::{Circumstances, Kind, Stop};
use tally::{Failure, Tally};
pub use tree::{Guide, Pick, Tree};

/// The bounds that apply unless one is given. A run on a server takes a thousand times longer.
const RUNS_IN_MEMORY: usize = 50_000;
const RUNS_ON_A_SERVER: usize = 2000;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub prune: bool,
    pub max_runs: Option<usize>,
    pub max_memory: ByteSize,
    pub lists_outcomes: bool,
    /// For how many bad outcomes a schedule is wanted.
    pub saves_outcomes: usize,
    /// For a caller that only asks whether there is one.
    pub stops_at_a_finding: bool,
    /// Whether a finding leaves out the sessions that it does not need.
    pub drops_sessions: bool,
    pub disregarded: &'a [Kind],
    pub cancel: &'a Cancel,
    /// Called with the number of steps or runs just done.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl<'a> Options<'a> {
    pub fn new(cancel: &'a Cancel) -> Self {
        Self {
            prune: true,
            max_runs: None,
            max_memory: USUAL_BOUND,
            lists_outcomes: false,
            saves_outcomes: 0,
            stops_at_a_finding: false,
            drops_sessions: true,
            disregarded: &[],
            cancel,
            progress: &|_| {},
        }
    }

    fn is_satisfied(&self, tally: &Tally) -> bool {
        self.stops_at_a_finding && !tally.simplest.is_empty()
    }

    pub fn bound(&self, engine: &dyn Engine) -> usize {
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
    /// `None` if every order was played, or shown to be equivalent to one that was.
    pub stop: Option<Stop>,
    pub interleavings: BigUint,
    /// How many runs were played to their end.
    pub executed: u64,
    /// How many orders these stand for, at the least.
    pub covered: u128,
    /// Each distinct outcome by its digest, spelt out if that was asked for.
    pub outcomes: BTreeMap<u128, Option<Box<Outcome>>>,
    /// How many of them show a finding.
    pub bad_outcomes: usize,
    /// Whether those are all that the orders covered have. Twins can have too many to count.
    pub has_all_outcomes: bool,
    /// A schedule for each bad outcome, as far as that was asked for, with what it shows.
    pub examples: Vec<(Kind, Vec<Turn>)>,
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
    pub fn is_complete(&self) -> bool {
        self.stop.is_none()
    }

    pub fn was_interrupted(&self) -> bool {
        self.stop == Some(Stop::Interrupted)
    }

    pub fn is_safe(&self) -> bool {
        self.findings.is_empty() && self.is_complete() && self.undecided.is_none()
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
    let Searched { judge, tables, reduction, mut tally } =
        search::run(space, level, engine, options)?;
    // What has been found so far is still explained. A second Ctrl-C stops that too.
    tally.stop = tally.stop.max(options.cancel.acknowledge().then_some(Stop::Interrupted));
    let is_worth_comparing = tally.failures.iter().any(|failure| !failure.is_conflict)
        || !tally.met.gave_up.is_empty()
        || !tally.met.silent.is_empty();
    let serial = if is_worth_comparing { judge.play_serially(engine)? } else { Tally::default() };
    tally.undecided = tally.undecided.or(reason_to_doubt(&space.scenario, &tally, &serial));
    let mut simplest = std::mem::take(&mut tally.simplest);
    if tally.stop != Some(Stop::Interrupted)
        && !options.stops_at_a_finding
        && options.drops_sessions
    {
        simplest =
            simplify::with_fewest_sessions(&judge, &reduction.symmetry, engine, options, simplest)?;
    }
    let mut finding = |(kind, Interleaving { turns, .. })| {
        let turns = simplify::with_fewest_cues(&judge, engine, kind, turns)?;
        let scenario = space.scenario.in_turns(&turns)?;
        match Experiment::new(scenario.clone(), level, options.cancel).run_and_explain(engine) {
            Err(error) if !error.is_stuck() => Err(error),
            run => Ok(Finding { kind, turns, scenario, run, confirmed: None }),
        }
    };
    // Sessions that share a statement share its place in the file.
    let place = |failure: &Failure| (space.scenario.steps[failure.step].span.start, failure.code);
    let needs_concurrency = |failure: &&Failure| {
        failure.is_conflict || !serial.failures.iter().any(|alone| place(alone) == place(failure))
    };
    let concurrent = || tally.failures.iter().filter(needs_concurrency);
    let mut unretried: BTreeMap<SqlState, BTreeSet<SessionId>> = BTreeMap::new();
    for failure in concurrent().filter(|failure| !failure.is_retried) {
        unretried.entry(failure.code).or_default().insert(failure.session);
    }
    let (images, has_all_outcomes) =
        outcome::with_images(space, &reduction.symmetry, &tally.outcomes);
    let spelt_out = |Image { of, swap }: &Image| {
        of.spelt_out
            .as_ref()
            .map(|outcome| Box::new(outcome.swapped(space, swap, &reduction.symmetry)))
    };
    Ok(Exploration {
        scenario: space.scenario.clone(),
        tables,
        level,
        stop: tally.stop,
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
        outcomes: images.iter().map(|(digest, image)| (*digest, spelt_out(image))).collect(),
        bad_outcomes: images.values().filter(|image| image.of.fault.is_some()).count(),
        has_all_outcomes,
        examples: examples(space, &reduction, images.values(), options.saves_outcomes),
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
            always_fails && !all.commits_a_write && all.stop.is_none(),
            "no write commits in any order, because a statement always fails",
        ),
        (
            scenario.heading.story.contains(Heading::DOUBT),
            "the scenario's opening comment has a doubt. Settle that, and remove it",
        ),
    ];
    let first = reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason);
    first.or_else(|| scenario.warnings.iter().find_map(|warning| warning.doubt))
}

/// The simplest first.
fn examples<'a>(
    space: &Space,
    reduction: &Reduction,
    images: impl Iterator<Item = &'a Image<'a>>,
    most: usize,
) -> Vec<(Kind, Vec<Turn>)> {
    let bad =
        images.filter_map(|image| Some((image.of.example.as_ref()?, image.of.fault?, &image.swap)));
    let example = |(order, kind, swap): (&Interleaving, Kind, &symmetry::Permutation)| {
        (
            kind,
            order
                .regrouped(space, &reduction.dependence)
                .turns
                .into_iter()
                .map(|turn| swap.turn(space, turn))
                .collect(),
        )
    };
    bad.sorted_by_key(|(order, ..)| *order).take(most).map(example).collect()
}
