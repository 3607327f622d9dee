//! Playing a scenario in lock-step, and judging what happened in three independent ways.

mod graph;
pub mod matrix;
mod outcome;
mod player;
mod recorder;
mod replay;
mod tester;
mod trace;
mod variables;
mod volatility;

use std::sync::Arc;

use crate::engine::{
    Engine, Identity, Inside, Level, Loaded, Manner, SessionSpec, Setup, SetupFailure, TableInfo,
    TextRow,
};
use crate::error::{Error, Result};
use crate::scenario::{Invariant, Scenario, Statement};
use crate::sql::command::Isolation;
pub use graph::{Change, Dependency, Finding, Graph};
pub use outcome::{Prevention, Verdict};
pub use player::Player;
use recorder::Recorder;
pub use replay::Replay;
pub use tester::{Line, transcript};
pub use trace::{Fate, Moment, Op, Skip, StepStatus, Trace};
use volatility::Volatility;

/// One scenario, played on one engine at one level, and judged.
pub struct Run {
    pub scenario: Arc<Scenario>,
    pub engine: Identity,
    pub level: &'static Level,
    pub tables: Vec<TableInfo>,
    pub trace: Trace,
    /// One for each step.
    pub frames: Vec<Frame>,
    pub ending: Ending,
    pub replay: Replay,
    pub graph: Graph,
    /// After an abort by SSI: the same schedule without SSI, which shows whether it was needed.
    pub without_ssi: Option<Box<Run>>,
}

/// How things stood once a step was due and the engine had settled.
pub struct Frame {
    /// How much of the timeline had passed.
    pub moments: usize,
    pub inside: Option<Inside>,
}

/// The final state, and what the invariants say of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ending {
    /// Each table's rows, sorted.
    pub rows: Vec<Vec<TextRow>>,
    pub invariants_hold: Vec<bool>,
}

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
    setup: Setup,
    volatility: Volatility,
}

impl Experiment {
    pub fn new(scenario: Arc<Scenario>, level: &'static Level) -> Self {
        let volatility = Volatility::of(&scenario);
        let setup = Setup {
            statements: scenario.setup.iter().map(Statement::request).collect(),
            isolation: Some(level.isolation),
            log_writes: false,
            needs_replica: scenario.uses_replica(),
            uses_clock: volatility.reads_clock(),
            manner: if scenario.fixture.is_some() {
                Manner::Tester { spec: scenario.name.clone(), transcript: false }
            } else {
                Manner::Lab
            },
        };
        Self { scenario, level, ssi_off: false, may_be_unfinished: false, setup, volatility }
    }

    /// The same experiment for another permutation of a spec, which shares its setup and its SQL.
    pub fn with_steps_of(&self, scenario: Arc<Scenario>) -> Self {
        Self { scenario, ..self.clone() }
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
                ..Self::new(self.scenario.clone(), level)
            };
            // Without the abort the script may not even finish, and then there is nothing to add.
            run.without_ssi = weaker.run(engine).ok().map(Box::new);
            crate::interrupt::check()?;
        }
        Ok(run)
    }

    pub fn run(&self, engine: &mut dyn Engine) -> Result<Run> {
        let loaded = self.load(engine, &Setup { log_writes: true, ..self.setup.clone() })?;
        let initial = engine.dump()?;
        let (trace, frames) = self.watch(engine)?;
        let ending = self.conclude(engine)?;
        let volatility = self.volatility.on(engine);
        let mut graph = graph::build(
            engine,
            &graph::Evidence {
                trace: &trace,
                loaded: &loaded,
                initial: &initial,
                last: &ending.rows,
                volatility,
            },
        )?;
        let replay =
            replay::judge(self, engine, &trace, &ending.rows, graph.suggested_order(&trace))?;
        if replay == Replay::Impossible {
            graph.admit_missed_cycle();
        }
        let (scenario, level, engine) =
            (self.scenario.clone(), self.level, engine.identity().clone());
        Ok(Run {
            scenario,
            engine,
            level,
            tables: loaded.tables,
            trace,
            frames,
            ending,
            replay,
            graph,
            without_ssi: None,
        })
    }

    /// Puts the engine in the scenario's first state, with no write log.
    pub fn reset(&self, engine: &mut dyn Engine) -> Result<Loaded> {
        self.load(engine, &self.setup)
    }

    fn load(&self, engine: &mut dyn Engine, setup: &Setup) -> Result<Loaded> {
        if setup.needs_replica && !engine.offers_replica() {
            let message = format!(
                "{} is not applicable to {} here: it needs a replica",
                self.scenario.name,
                engine.identity().name
            );
            return Err(Error::new(message).help("mvcc and a throwaway postgres have one"));
        }
        engine.load(setup)?.map_err(|SetupFailure(at, error)| {
            self.scenario.mistake(&self.scenario.setup[at].sql, &error)
        })
    }

    /// Plays the steps in the order of the file, on an engine that has just been loaded, and looks
    /// inside it after each.
    fn watch(&self, engine: &mut dyn Engine) -> Result<(Trace, Vec<Frame>)> {
        let steps = 0..self.scenario.steps.len();
        if self.scenario.fixture.is_some() {
            let trace = tester::play(self, engine)?;
            let frames = steps
                .map(|step| Frame { moments: trace.moments_through(step), inside: None })
                .collect();
            return Ok((trace, frames));
        }
        let (mut player, mut frames) = (Player::new(self, engine)?, Vec::new());
        for step in steps {
            crate::interrupt::check()?;
            player.feed(engine, step)?;
            frames.push(Frame { moments: player.moments(), inside: engine.inside() });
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
        let invariants_hold = self
            .scenario
            .invariants
            .iter()
            .map(|invariant| self.holds(engine, invariant))
            .collect::<Result<_>>()?;
        Ok(Ending { rows, invariants_hold })
    }

    /// Only the serial replay of a trace, for callers that do without the graph.
    pub fn replay(
        &self,
        engine: &mut dyn Engine,
        trace: &Trace,
        ending: &Ending,
    ) -> Result<Replay> {
        replay::judge(self, engine, trace, &ending.rows, trace.committed())
    }

    fn holds(&self, engine: &mut dyn Engine, invariant: &Invariant) -> Result<bool> {
        let session = engine.open(&SessionSpec {
            name: "invariant",
            isolation: Isolation::ReadCommitted,
            on_replica: false,
        })?;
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
