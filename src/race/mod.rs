//! Every order of live programs' statements.
//!
//! The programs reach a scratch database through a [`proxy`], whose [`traffic`] a [`scheduler`] lets
//! pass one step at a time. The [`search`] picks the orders. The [`judge`] allows the outcomes that the
//! clients give one after another, less their [`variation`]. A finding becomes a [`script`], and is
//! explained as any scenario's run is.

mod connection;
mod contrast;
mod judge;
mod order;
mod outcome;
mod pace;
mod program;
mod proxy;
mod record;
mod scheduler;
mod script;
mod search;
mod testbed;
mod traffic;
mod variation;
mod waits;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use regex_lite::Regex;

use crate::cancel::Cancel;
use crate::engine::{Engine, Level, SessionId, TableInfo};
use crate::error::{Error, Result};
use crate::explore::{Kind, Stop};
use crate::lab::{Experiment, Run, Verdict};
use crate::scenario::{Includes, Script};
use crate::sql::SqlState;
pub use contrast::{Contrast, RowContrast};
use judge::Judge;
pub use order::read as read_order;
pub use program::Exit;
use search::Search;
use testbed::{Played, Testbed};
pub use variation::{Place, Varying};

/// Their serial orders are all played, twice.
pub const MOST_CLIENTS: usize = 5;

pub struct Options<'a> {
    pub setups: &'a [PathBuf],
    /// Shell commands, as are `app` and `ready`.
    pub clients: &'a [String],
    pub app: Option<&'a str>,
    pub ready: Option<&'a str>,
    pub invariants: &'a [String],
    /// Statements that match one pass freely.
    pub ignored: &'a [Regex],
    /// Each as `table.column`.
    pub ignored_columns: &'a [String],
    /// 0 for any.
    pub port: u16,
    pub max_runs: usize,
    pub timeout: Duration,
    pub prune: bool,
    /// The only order to try.
    pub replay: Option<&'a [SessionId]>,
    pub cancel: &'a Cancel,
    pub progress: &'a dyn Fn(u64),
}

/// What a search at one level has found.
pub struct Race {
    pub level: &'static Level,
    pub tables: Vec<TableInfo>,
    /// `None` if every order was played, or shown to be equivalent to one that was.
    pub stop: Option<Stop>,
    pub is_replay: bool,
    /// How many the search played.
    pub orders: usize,
    /// With those that learn, confirm and shrink.
    pub runs: usize,
    pub outcomes: BTreeSet<u128>,
    pub bad_outcomes: usize,
    pub doubts: BTreeSet<Doubt>,
    /// What is not compared as it stands.
    pub varying: BTreeSet<(Place, Varying)>,
    pub gave_up: BTreeMap<SessionId, GaveUp>,
    /// The errors that come even when the clients run one after another, and those that do not.
    pub serial_errors: BTreeSet<SqlState>,
    pub retry_on: BTreeSet<SqlState>,
    pub met: Met,
    pub findings: Vec<Finding>,
    /// From the first run to the last: the time within the runs, and the time between them.
    pub in_clients: Duration,
    pub in_lab: Duration,
}

/// Why finding nothing would prove nothing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// A serial order ended otherwise when it was repeated.
    OtherOutcome,
    /// The same order had other statements when it was repeated.
    OtherStatements,
    Unexplained(Place),
    /// An outcome was wrong once, and not when its order was played again.
    Unconfirmed,
    /// A statement that came while no client was running.
    Background(Arc<str>),
    Unreached(&'static str),
}

/// What the runs met with, for saying what a verdict rests on.
#[derive(Clone, Copy, Default)]
pub struct Met {
    pub race: bool,
    pub silence: bool,
    pub loops: bool,
    pub literal_keys: bool,
    pub timeout: bool,
    /// Whether a replay's clients could not keep to the saved order.
    pub has_left_the_order: bool,
}

/// A client that was left out of some order.
pub struct GaveUp {
    /// In the first such order.
    pub exit: Exit,
    /// The server's last message to it, in each.
    pub errors: BTreeMap<SqlState, String>,
}

/// One order that goes wrong.
pub struct Finding {
    pub kinds: Vec<Kind>,
    pub order: Vec<SessionId>,
    /// Whether the clients took their steps one after another.
    pub is_serial: bool,
    /// Whether one fell silent, after which it is a guess whose statement is whose.
    pub has_silence: bool,
    pub exits: Vec<(SessionId, Exit)>,
    pub invariants_hold: Vec<bool>,
    pub contrast: Contrast,
    /// Whether it showed again. It is not played again after Ctrl-C.
    pub is_confirmed: bool,
    /// Each statement with its client, as it was sent.
    pub statements: Vec<(SessionId, String)>,
    /// A scenario's text, which also has the order for `--replay`.
    pub script: String,
    /// That scenario's run.
    pub run: Result<Run>,
}

pub fn name(client: SessionId) -> String {
    format!("client{}", client.index() + 1)
}

impl Finding {
    /// There is no engine to explain it on if it has not been confirmed.
    fn of(
        played: &Played,
        kinds: Vec<Kind>,
        contrast: Contrast,
        level: &'static Level,
        engine: Option<&mut (dyn Engine + '_)>,
        options: &Options,
    ) -> Result<Self> {
        let (Played { record, outcome, invariants_hold }, is_confirmed) =
            (played, engine.is_some());
        let (script, run) = explain(played, level, engine, options)?;
        let lines = record.lines.iter().filter(|line| line.transaction.is_some());
        let mut finding = Self {
            kinds,
            order: record.order.clone(),
            is_serial: record.switches().len() < outcome.exits.len() && !record.has_silence,
            has_silence: record.has_silence,
            exits: outcome.exits.clone(),
            invariants_hold: invariants_hold.clone(),
            contrast,
            is_confirmed,
            statements: lines.map(|line| (line.client, line.sql.clone())).collect(),
            script,
            run,
        };
        if !finding.shows_in_script() {
            finding.script = script::with_doubt(&finding.script);
        }
        Ok(finding)
    }

    /// Whether the statements go wrong by themselves, without the programs' code.
    pub fn shows_in_script(&self) -> bool {
        self.run.as_ref().is_ok_and(|run| {
            run.verdict() == Verdict::Wrong
                || (self.kinds == [Kind::Deadlock] && run.refusals().next().is_some())
        })
    }
}

impl Race {
    /// For a replay: whether its one order is.
    pub fn is_safe(&self) -> bool {
        self.findings.is_empty()
            && self.doubts.is_empty()
            && (self.stop.is_none() || (self.is_replay && self.stop == Some(Stop::Bound)))
    }
}

pub fn race(level: &'static Level, engine: &mut dyn Engine, options: &Options) -> Result<Race> {
    let experiment = Experiment::new(script::empty(options)?, level, options.cancel);
    let mut judge = Judge::new(Testbed::new(experiment, engine, options)?, options)?;
    let began = Instant::now();
    judge.begin()?;
    let mut search = Search::new(judge, options);
    let stop = match search.run() {
        Err(_) if options.cancel.acknowledge() => Some(Stop::Interrupted),
        stop => stop?,
    };
    let elapsed = began.elapsed();
    let Search { judge, orders, outcomes, found, is_confirmed, gave_up, errors, met, .. } = search;
    let runs = found.values().unique_by(|run| Rc::as_ptr(run)).map(|run| {
        let kinds = found
            .iter()
            .filter(|(_, other)| Rc::ptr_eq(run, other))
            .map(|(kind, _)| *kind)
            .collect_vec();
        (kinds, contrast::of(run, &judge), run)
    });
    let (runs, seen, varying) =
        (runs.collect_vec(), judge.testbed.seen(), judge.variation.places());
    let serial_ops = judge
        .serial_runs(&judge.everyone())
        .flat_map(|(_, run)| &run.record.trace.ops)
        .collect_vec();
    let serial_errors: BTreeSet<SqlState> =
        serial_ops.iter().filter_map(|op| Some(op.error()?.code)).collect();
    let mut doubts = judge.doubts.clone();
    doubts.extend(
        seen.doubts
            .iter()
            .copied()
            .map(Doubt::Unreached)
            .chain(seen.background.clone().map(Doubt::Background)),
    );
    doubts.extend(
        varying
            .iter()
            .filter(|(_, varying)| *varying == Varying::Unexplained)
            .map(|(place, _)| Doubt::Unexplained(*place)),
    );
    let mut race = Race {
        level,
        tables: judge.testbed.first.tables.clone(),
        stop,
        is_replay: options.replay.is_some(),
        orders,
        runs: judge.testbed.runs,
        bad_outcomes: outcomes.values().filter(|is_bad| **is_bad).count(),
        outcomes: outcomes.into_keys().collect(),
        doubts,
        varying,
        gave_up,
        retry_on: &errors - &serial_errors,
        serial_errors,
        met: Met {
            timeout: seen.has_timeout,
            literal_keys: judge.has_literal_keys,
            loops: !seen.loops.is_empty(),
            ..met
        },
        findings: Vec::new(),
        in_clients: judge.testbed.in_clients,
        in_lab: elapsed.saturating_sub(judge.testbed.in_clients),
    };
    drop(judge);
    for (kinds, contrast, run) in runs {
        let engine = Some(&mut *engine).filter(|_| is_confirmed);
        race.findings.push(Finding::of(run, kinds, contrast, level, engine, options)?);
    }
    Ok(race)
}

fn explain(
    played: &Played,
    level: &'static Level,
    engine: Option<&mut (dyn Engine + '_)>,
    options: &Options,
) -> Result<(String, Result<Run>)> {
    let Some(engine) = engine else {
        return Ok((
            script::text(&played.record, options, None)?,
            Err(Error::new("the search was interrupted")),
        ));
    };
    let text = script::text(&played.record, options, Some(engine))?;
    let includes = Includes::default().beside(PathBuf::new());
    let scenario = Script::parse_with("race", "the statements", &text, includes)
        .and_then(|script| script.into_scenario("race"));
    let run = scenario.and_then(|scenario| {
        Experiment::new(scenario, level, options.cancel).run_and_explain(engine)
    });
    Ok((text, run))
}
