//! Playing a scenario in lock-step, and judging what happened in three independent ways.

mod graph;
pub mod matrix;
mod outcome;
mod player;
mod precheck;
mod recorder;
mod replay;
mod requests;
mod run;
mod survey;
mod tester;
mod trace;
mod volatility;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use crate::cancel::Cancel;
use crate::engine::{
    Dialect, Draw, Engine, Inspect, Level, Loaded, Reply, Runner, SessionId, SessionSpec, Setup,
    SetupFailure, TextRow,
};
use crate::error::{Error, Result};
use crate::scenario::{Invariant, Scenario, Session, Statement, StepId};
use crate::sql::access::Access;
use crate::sql::command::{Command, Isolation};
pub use graph::{Change, Cycle, Dependency, Graph, UnlinkedWrite};
pub use outcome::{Prevention, Verdict};
pub use player::Player;
pub use replay::Replay;
pub use requests::overwrites_in;
pub use run::{Ending, Frame, Run, Serially};
use survey::Survey;
pub use tester::{Line, transcript};
pub use trace::{
    Fate, Moment, Op, Sender, Sent, Skip, StepStatus, Trace, Transaction, TransactionId,
};
use volatility::Volatility;

/// How many orders of whole sessions are tried, to learn what needs no concurrency.
const SERIAL_ORDERS: usize = 24;

/// With more steps than this, a replay is worth sparing the orders that make no difference.
const FEW_STEPS: usize = 24;

/// Why a run has no verdict, though each of its transactions has.
pub const UNLINKED_WRITE: &str = "a session reads a row and overwrites it in a later transaction, and \
    another can change it in between. No variable links the read and the write, so say what must \
    appear to run alone: --unit session, or --unit transaction";

/// Why a run on such a server has no graph, or a search no verdict.
pub const ALTERED_BY_LOG: &str = "an UPDATE changes no value, and on a server that keeps no binary log of whole rows, \
    the write log's triggers would alter what is read after it";

/// The same for a REPLACE.
pub const REPLACE_ALTERED_BY_LOG: &str =
    "the write log's triggers would alter the locks of a REPLACE";

/// A scenario and a level: what stays the same over a run and its replays.
#[derive(Clone)]
pub struct Experiment {
    pub scenario: Arc<Scenario>,
    pub level: &'static Level,
    /// Whether SERIALIZABLE in the script is sent as REPEATABLE READ.
    ssi_off: bool,
    /// Whether a script may end while a session waits, as one does that is still being typed. The
    /// transactions in its way are then rolled back.
    pub may_be_unfinished: bool,
    pub wants_accesses: bool,
    /// The tables to which rows are only added, for a caller that does not compare their keys.
    pub logs: BTreeSet<String>,
    /// For an engine that does not tell what a statement accesses.
    survey: Arc<OnceLock<Survey>>,
    serial_runs: Arc<replay::SerialRuns>,
    pub cancel: Cancel,
    setup: Setup,
    volatility: Volatility,
}

/// Whether even a search, which builds no graph, must know which rows a statement wrote.
fn needs_log(scenario: &Scenario) -> bool {
    let hides_writes = |statement: &Statement| {
        statement.command == Command::Data
            && (statement.facts.is_opaque()
                || (statement.facts.writes && !statement.facts.counts_writes))
    };
    scenario.statements().any(hides_writes)
        || (scenario.rules.unit.is_none() && scenario.may_write_after_reading())
}

impl Experiment {
    pub fn new(scenario: Arc<Scenario>, level: &'static Level, cancel: &Cancel) -> Self {
        let volatility = Volatility::of(&scenario);
        let setup = Setup {
            statements: scenario.setup.iter().map(Statement::request).collect(),
            isolation: Some(level.isolation),
            later: scenario
                .later_statements()
                .map(|statement| statement.request_with(statement.sql.with_each("NULL")))
                .collect(),
            log_writes: needs_log(&scenario),
            needs_replica: scenario.uses_replica(),
            uses_clock: volatility.reads_clock(),
            runner: if scenario.fixture.is_some() {
                Runner::Tester { spec: scenario.name.clone(), transcript: false }
            } else {
                Runner::Lab
            },
        };
        Self {
            wants_accesses: scenario.steps.len() > FEW_STEPS,
            logs: BTreeSet::new(),
            survey: Arc::default(),
            serial_runs: Arc::default(),
            scenario,
            level,
            ssi_off: false,
            may_be_unfinished: false,
            cancel: cancel.clone(),
            setup,
            volatility,
        }
    }

    pub fn reads_clock(&self) -> bool {
        self.volatility.reads_clock()
    }

    /// The same experiment for another permutation of a spec, which shares its setup and its SQL.
    pub fn with_steps_of(&self, scenario: Arc<Scenario>) -> Self {
        Self { scenario, serial_runs: Arc::default(), ..self.clone() }
    }

    /// Plays and judges the scenario, and finds out whether an abort by SSI was needless.
    pub fn run_and_explain(&self, engine: &mut dyn Engine) -> Result<Run> {
        let mut run = self.run(engine)?;
        if run.trace.ops.iter().any(|op| op.aborted_by_ssi()) {
            let level =
                run.engine.profile.level_for(self.level.isolation.min(Isolation::RepeatableRead));
            let weaker = Self {
                ssi_off: true,
                may_be_unfinished: self.may_be_unfinished,
                ..Self::new(self.scenario.clone(), level, &self.cancel)
            };
            // Without the abort the script may not even finish, and then there is nothing to add.
            run.without_ssi = weaker.run(engine).ok().map(Box::new);
            self.cancel.check()?;
        }
        Ok(run)
    }

    pub fn run(&self, engine: &mut dyn Engine) -> Result<Run> {
        let [logged, unlogged] =
            [true, false].map(|log_writes| Setup { log_writes, ..self.setup.clone() });
        let mut loaded = self.load(engine, &logged)?;
        self.check_steps(engine)?;
        let initial = engine.dump()?;
        let mut undisturbed = None;
        if loaded.log_alters_replace && loaded.log_gap.is_none() && self.scenario.has_replace() {
            self.load(engine, &unlogged)?;
            undisturbed = Some(self.watch(engine, false)?.0);
            self.load(engine, &logged)?;
        }
        let (mut trace, mut frames) = self.watch(engine, loaded.log_gap.is_none())?;
        let disturbance = match undisturbed {
            Some(other) if !other.waits_and_fails_like(&trace) => Some(REPLACE_ALTERED_BY_LOG),
            _ => {
                (loaded.log_alters_idle_writes && trace.has_idle_write()).then_some(ALTERED_BY_LOG)
            }
        };
        if let Some(reason) = disturbance {
            self.load(engine, &unlogged)?;
            (trace, frames) = self.watch(engine, false)?;
            loaded.log_gap = Some(reason.into());
        }
        let last_inside = engine.inspectable().map(Inspect::inside);
        let ending = self.conclude(engine)?;
        let evidence = graph::Evidence {
            trace: &trace,
            loaded: &loaded,
            initial: &initial,
            last: &ending.rows,
            volatility: self.volatility.on(engine),
            definitions: &self.scenario.definitions,
            leaves_unit_open: self.scenario.rules.unit.is_none() && self.scenario.fixture.is_none(),
        };
        let mut graph = graph::build(engine, &evidence)?;
        let replay = replay::of_transactions(
            self,
            engine,
            &trace,
            &ending.rows,
            Some(graph.suggested_order(&trace)),
        )?;
        let atomicity = self.atomicity(engine, &trace, &ending)?;
        if replay == Replay::Impossible {
            graph.admit_missed_cycle();
        } else if atomicity == Some(Replay::Impossible) {
            graph.merge_requests(&trace);
        }
        let mut run = Run {
            scenario: self.scenario.clone(),
            engine: engine.identity().clone(),
            level: self.level,
            tables: loaded.tables,
            initial,
            trace,
            frames,
            last_inside,
            ending,
            replay,
            atomicity,
            graph,
            serially: None,
            without_ssi: None,
        };
        if run.breaks_a_rule() && run.replay.serializable() == Some(true) {
            run.serially = Some(self.play_serially(engine, &run)?);
        }
        Ok(run)
    }

    /// What a statement has read, written and locked. Without a reply, it is still waiting.
    pub fn accesses<'a>(&self, sent: &'a Sent, reply: Option<&'a Reply>) -> Cow<'a, [Access]> {
        match self.survey.get() {
            Some(survey) => survey.accesses(sent, reply, &self.logs).into(),
            None => reply.map_or(&sent.accessed, |reply| &reply.accesses).into(),
        }
    }

    /// Takes the tables that a run has used otherwise out of the logs, and says whether there were any.
    pub fn narrow_logs(&mut self, trace: &Trace) -> bool {
        let before = self.logs.len();
        for (survey, op) in self.survey.get().into_iter().cartesian_product(&trace.ops) {
            survey.narrow_logs(&mut self.logs, &op.sent);
        }
        self.logs.len() < before
    }

    /// Refuses a script with a mistake in any step. The engine must hold the first state.
    pub fn check_steps(&self, engine: &mut dyn Engine) -> Result<()> {
        // Every step of a spec is sent, so none can hide one.
        if self.scenario.fixture.is_some() {
            Ok(())
        } else {
            precheck::check(&self.scenario, engine)
        }
    }

    /// Puts the engine in the scenario's first state, with a write log only if judging needs one.
    pub fn reset(&self, engine: &mut dyn Engine) -> Result<Loaded> {
        self.load(engine, &self.setup)
    }

    /// Starts a run from the first state.
    pub fn start(&self, engine: &mut dyn Engine) -> Result<Player> {
        let has_log = self.reset_and_has_log(engine)?;
        self.player(engine, has_log)
    }

    fn reset_and_has_log(&self, engine: &mut dyn Engine) -> Result<bool> {
        Ok(self.reset(engine)?.log_gap.is_none() && self.setup.log_writes)
    }

    /// Opens the sessions on an engine that has just been loaded.
    fn player(&self, engine: &mut dyn Engine, has_log: bool) -> Result<Player> {
        self.open_sessions(engine, |session| session.on_replica)?;
        Ok(Player::new(self, engine.identity().profile.dialect, has_log))
    }

    fn open_sessions(
        &self,
        engine: &mut dyn Engine,
        on_replica: fn(&Session) -> bool,
    ) -> Result<()> {
        let isolation = self.level.isolation;
        for session in &self.scenario.sessions {
            engine.open(&SessionSpec {
                name: &session.name,
                isolation,
                on_replica: on_replica(session),
            })?;
        }
        Ok(())
    }

    /// The first few orders of whole sessions.
    pub fn serial_orders(&self) -> impl Iterator<Item = Vec<SessionId>> + use<> {
        let sessions = self.scenario.sessions.len();
        (0..sessions).map(SessionId::new).permutations(sessions).take(SERIAL_ORDERS)
    }

    /// Plays the sessions one after another. Gives `None` if one of them then waits for ever.
    pub fn play_in_a_row(
        &self,
        engine: &mut dyn Engine,
        order: &[SessionId],
        pinned: BTreeMap<StepId, Vec<Draw>>,
    ) -> Result<Option<Trace>> {
        let mut player = self.start(engine)?.repeating(pinned);
        let mut steps = order.iter().flat_map(|session| self.scenario.program(*session));
        match steps
            .try_for_each(|step| player.feed(engine, step))
            .and_then(|()| player.finish(engine))
        {
            Err(error) if error.is_stuck() => Ok(None),
            played => played.map(Some),
        }
    }

    fn play_serially(&self, engine: &mut dyn Engine, run: &Run) -> Result<Serially> {
        let (mut breaking, mut tried) = (Vec::new(), 0);
        for order in self.serial_orders() {
            let Some(trace) = self.play_in_a_row(engine, &order, BTreeMap::new())? else {
                continue;
            };
            let holds = self.conclude(engine)?.invariants_hold;
            let breaks_it =
                holds.iter().zip(&run.ending.invariants_hold).any(|(now, then)| !now && !then)
                    || trace
                        .failed_assertions()
                        .any(|step| run.trace.failed_assertions().contains(&step));
            breaking.extend(breaks_it.then_some(order));
            tried += 1;
        }
        let all = (1..=self.scenario.sessions.len()).try_fold(1_usize, usize::checked_mul);
        Ok(Serially {
            is_unanimous: breaking.is_empty() || breaking.len() == tried,
            breaks_as: breaking.into_iter().next(),
            tried_all: all == Some(tried),
        })
    }

    fn load(&self, engine: &mut dyn Engine, setup: &Setup) -> Result<Loaded> {
        if setup.needs_replica && engine.replica().is_none() {
            let message = format!(
                "{} is not applicable to {} here: it needs a replica",
                self.scenario.name,
                engine.identity().name
            );
            return Err(Error::new(message).help("mvcc and a throwaway postgres have one"));
        }
        self.volatility.note_load(engine);
        let own = engine.identity().profile.dialect;
        let loaded = engine.load(setup, &self.cancel)?.map_err(|SetupFailure(at, error)| {
            if let Some(theirs) = self
                .scenario
                .dumps()
                .and_then(|dumps| dumps.dialect)
                .filter(|theirs| *theirs != own)
            {
                let message = format!(
                    "the setup is a dump in the SQL of {}, which this engine does not take",
                    theirs.engine()
                );
                let twin = if theirs == Dialect::Mysql { ", mariadb or innodb" } else { "" };
                return Error::new(message)
                    .help(format!("run it with --engine {}{twin}", theirs.engine()));
            }
            let statement =
                self.scenario.setup.iter().chain(self.scenario.later_statements()).nth(at);
            statement.map_or_else(
                || Error::new(&error),
                |statement| self.scenario.mistake(&statement.sql, &error),
            )
        })?;
        if self.wants_accesses && !engine.is_deterministic() && self.survey.get().is_none() {
            let survey = Survey::of(&self.scenario, own, &loaded.tables, &engine.dump()?);
            self.survey.get_or_init(|| survey);
        }
        Ok(loaded)
    }

    /// Plays the steps in the order of the file, on an engine that has just been loaded, and looks
    /// inside it after each.
    fn watch(&self, engine: &mut dyn Engine, has_log: bool) -> Result<(Trace, Vec<Frame>)> {
        let steps = self.scenario.steps.indices();
        if self.scenario.fixture.is_some() {
            let trace = tester::play(self, engine, has_log)?;
            let frames = steps
                .map(|step| Frame { moments: trace.moments_through(step), inside: None })
                .collect();
            return Ok((trace, frames));
        }
        let (mut player, mut frames) =
            (self.player(engine, has_log)?.explaining_waits(), Vec::new());
        for step in steps {
            self.cancel.check()?;
            player.feed(engine, step)?;
            frames.push(Frame {
                moments: player.trace().timeline.len(),
                inside: engine.inspectable().map(Inspect::inside),
            });
        }
        if self.may_be_unfinished {
            player.clear_the_way(engine)?;
        }
        Ok((player.finish(engine)?, frames))
    }

    /// Ends the sessions, and looks at what they have left.
    pub fn conclude(&self, engine: &mut dyn Engine) -> Result<Ending> {
        engine.close_sessions()?;
        let mut rows = engine.dump()?;
        rows.iter_mut().for_each(|table| table.sort());
        Ok(Ending { rows, invariants_hold: self.test_invariants(engine)? })
    }

    pub fn test_invariants(&self, engine: &mut dyn Engine) -> Result<Vec<bool>> {
        self.scenario.invariants.iter().map(|invariant| self.holds(engine, invariant)).collect()
    }

    /// Only the serial replay of a trace, for callers that do without the graph.
    pub fn replay(
        &self,
        engine: &mut dyn Engine,
        trace: &Trace,
        ending: &Ending,
    ) -> Result<Replay> {
        replay::of_transactions(self, engine, trace, &ending.rows, None)
    }

    /// A request that stopped retrying is unfinished, and no serial run would be.
    pub fn atomicity(
        &self,
        engine: &mut dyn Engine,
        trace: &Trace,
        ending: &Ending,
    ) -> Result<Option<Replay>> {
        let is_asked = trace.has_request_in_parts() && !trace.gave_up();
        is_asked.then(|| replay::of_requests(self, engine, trace, &ending.rows)).transpose()
    }

    pub fn holds(&self, engine: &mut dyn Engine, invariant: &Invariant) -> Result<bool> {
        let session = engine.open(&SessionSpec::OWN)?;
        let reply = engine
            .run_alone(session, &invariant.query.request())?
            .ok_or_else(|| Error::new("an invariant waits for a lock"))?;
        engine.close_sessions()?;
        let answer = reply
            .outcome
            .map_err(|failure| self.scenario.mistake(&invariant.query.sql, &failure.error))?;
        let truth = |row: &TextRow| match &row[..] {
            [None] => Ok(false),
            [Some(cell)] if ["t", "1", "f", "0"].contains(&&**cell) => {
                Ok(cell == "t" || cell == "1")
            }
            _ => Err(Error::new("an invariant must give one column, true or false")
                .at(&self.scenario.file, invariant.query.sql.span.clone())),
        };
        let truths: Vec<bool> = answer.rows.iter().map(truth).collect::<Result<_>>()?;
        Ok(!truths.is_empty() && truths.iter().all(|truth| *truth))
    }
}
