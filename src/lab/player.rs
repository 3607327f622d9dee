//! Playing a scenario's steps as an application would: with variables, guards, and the sense to
//! stop sending statements to a transaction that is over.

use std::sync::Arc;

use super::Experiment;
use super::recorder::Recorder;
use super::trace::{Moment, Op, Skip, Trace};
use super::variables::Variables;
use crate::digest::digest;
use crate::engine::{Dialect, Engine, Fallout, Request, SessionId};
use crate::error::Result;
use crate::scenario::{Action, Step, Template};
use crate::sql::bind;
use crate::sql::command::Command;

/// A run in progress. Cloning it, beside a fork of the engine, branches the run.
#[derive(Clone)]
pub struct Player {
    recorder: Recorder,
    dialect: Dialect,
    applications: Vec<Application>,
    /// Steps that are due but whose session is waiting, earliest first.
    deferred: Vec<usize>,
    shared_steps: usize,
    /// Then even a BEGIN shows in the results, through the time that it fixes.
    reads_clock: bool,
}

#[derive(Clone)]
struct Application {
    variables: Variables,
    uses_variables: bool,
    course: Course,
    /// A digest of every statement that it has sent and every answer that it has had.
    memory: u128,
}

#[derive(Clone, Copy, PartialEq)]
enum Course {
    Normal,
    /// An error has ended or poisoned its transaction.
    Failed,
    /// A guarded COMMIT or ROLLBACK has ended its transaction early.
    Ended,
}

impl Player {
    /// Opens the sessions on an engine that has just been loaded.
    pub fn new(experiment: &Experiment, engine: &mut dyn Engine) -> Result<Self> {
        let scenario = &experiment.scenario;
        let application = |(session, named): (SessionId, &crate::scenario::Session)| {
            let mut templates = scenario
                .steps
                .iter()
                .filter(|step| step.session == Some(session))
                .flat_map(Step::templates);
            Application {
                variables: Variables::new(&named.name),
                uses_variables: templates.any(|template| !template.variables.is_empty()),
                course: Course::Normal,
                memory: 0,
            }
        };
        let applications = scenario.sessions.iter().enumerate().map(application).collect();
        Ok(Self {
            recorder: Recorder::new(experiment, engine)?,
            dialect: engine.identity().profile.dialect,
            applications,
            deferred: Vec::new(),
            shared_steps: 0,
            reads_clock: experiment.setup.uses_clock,
        })
    }

    pub fn is_waiting(&self, session: SessionId) -> bool {
        self.recorder.is_waiting(session)
    }

    pub fn moments(&self) -> usize {
        self.recorder.trace.timeline.len()
    }

    pub fn waiting_steps(&self) -> impl Iterator<Item = usize> {
        self.recorder.sessions.iter().filter_map(|session| session.in_flight.as_ref()?.step)
    }

    /// How many steps so far could have been noticed by another session.
    pub fn shared_steps(&self) -> usize {
        self.shared_steps
    }

    /// Equal for two runs, at the same steps, only if every session has been told the same. Its
    /// variables, guards and assertions follow from that.
    pub fn fingerprint(&self) -> u128 {
        digest(&self.applications.iter().map(|application| application.memory).collect::<Vec<_>>())
    }

    /// Whether a statement concerns nobody but its own session.
    fn is_private(&self, session: SessionId, command: &Command) -> bool {
        let in_block = self.recorder.sessions[session].block.is_some();
        match command {
            Command::Begin(modes) => !in_block && modes.foreign.is_none() && !self.reads_clock,
            Command::Savepoint(_) | Command::Release(_) | Command::SetTransaction(_) => in_block,
            Command::SetSessionModes(_) => !self.reads_clock,
            _ => false,
        }
    }

    /// Makes a step due. The next to run is always the earliest due whose session is not waiting.
    pub fn feed(&mut self, engine: &mut dyn Engine, step: usize) -> Result<()> {
        self.deferred.push(step);
        self.catch_up(engine)
    }

    /// Lets one wait end by its timeout, if any has one.
    fn outwait(&mut self, engine: &mut dyn Engine) -> Result<()> {
        let finished = self.recorder.outwait(engine)?;
        self.take_in(&finished)?;
        self.catch_up(engine)
    }

    /// Rolls back open transactions for as long as someone waits and no timeout ends that.
    pub fn clear_the_way(&mut self, engine: &mut dyn Engine) -> Result<()> {
        while self.waiting_steps().next().is_some() {
            let is_idle = |session: &SessionId| {
                !self.is_waiting(*session) && self.recorder.sessions[*session].block.is_some()
            };
            match ((0..self.applications.len()).find(is_idle), self.outwait(engine)) {
                (Some(idle), Err(error)) if error.is_stuck() => {
                    let finished = self.recorder.roll_back(engine, idle)?;
                    self.take_in(&finished)?;
                    self.catch_up(engine)?;
                }
                (_, outcome) => outcome?,
            }
        }
        Ok(())
    }

    pub fn finish(mut self, engine: &mut dyn Engine) -> Result<Trace> {
        while (0..self.applications.len()).any(|session| self.is_waiting(session)) {
            self.outwait(engine)?;
        }
        self.recorder.roll_back_open_transactions(engine)?;
        Ok(self.recorder.trace)
    }

    fn catch_up(&mut self, engine: &mut dyn Engine) -> Result<()> {
        let scenario = self.recorder.scenario.clone();
        while let Some(at) = self.deferred.iter().position(|step| {
            scenario.steps[*step].session.is_none_or(|session| !self.is_waiting(session))
        }) {
            let step = self.deferred.remove(at);
            self.issue(engine, step, &scenario.steps[step])?;
        }
        Ok(())
    }

    fn issue(&mut self, engine: &mut dyn Engine, step: usize, written: &Step) -> Result<()> {
        let Some(session) = written.session else {
            engine.pause_replica(matches!(written.action, Action::PauseReplica(true)))?;
            self.recorder.trace.timeline.push(Moment::Replica { step });
            self.shared_steps += 1;
            let finished = self.recorder.absorb(engine.settle()?)?;
            return self.take_in(&finished);
        };
        let moment = match (self.reason_to_skip(session, written)?, &written.action) {
            (Some(because), _) => {
                self.applications[session].variables.missed_a_step = true;
                Moment::Skipped { step, because }
            }
            (None, Action::Send(statement)) => {
                self.shared_steps += usize::from(!self.is_private(session, &statement.command));
                let application = &self.applications[session];
                let sql = application.variables.fill(
                    &statement.sql,
                    &self.recorder.scenario,
                    self.dialect,
                )?;
                let request = Request {
                    wants_types: application.uses_variables,
                    ..statement.request_with(sql)
                };
                let finished = self.recorder.send(engine, session, Some(step), request)?;
                return self.take_in(&finished);
            }
            (None, Action::Assert(condition)) => {
                Moment::Asserted { step, held: self.holds(session, condition)? }
            }
            (None, Action::PauseReplica(_) | Action::Verbatim { .. }) => return Ok(()),
        };
        self.recorder.trace.timeline.push(moment);
        Ok(())
    }

    fn reason_to_skip(&mut self, session: SessionId, step: &Step) -> Result<Option<Skip>> {
        let command = step.statements().first().map(|statement| &statement.command);
        let (begins, ends) = (
            matches!(command, Some(Command::Begin(_))),
            command.is_some_and(Command::ends_transaction),
        );
        let course = &mut self.applications[session].course;
        match *course {
            Course::Ended | Course::Failed
                if begins && self.recorder.sessions[session].block.is_none() =>
            {
                *course = Course::Normal
            }
            Course::Ended => {
                if ends && step.guard.is_none() {
                    *course = Course::Normal;
                }
                return Ok(Some(Skip::TransactionEnded));
            }
            Course::Failed if !ends && !matches!(command, Some(Command::RollbackTo(_))) => {
                return Ok(Some(Skip::TransactionFailed));
            }
            Course::Failed | Course::Normal => {}
        }
        let passes = step.guard.as_ref().map_or(Ok(true), |guard| self.holds(session, guard))?;
        Ok((!passes).then_some(Skip::GuardFalse))
    }

    fn holds(&self, session: SessionId, condition: &Template) -> Result<bool> {
        let scenario = &self.recorder.scenario;
        let sql = self.applications[session].variables.fill_condition(condition, scenario)?;
        bind::condition(&sql).map(|value| value.is_true()).map_err(|error| {
            let located = crate::error::Error::new(format!("cannot evaluate `{sql}`: {error}"))
                .at(&scenario.file, condition.span.clone());
            if error.code == crate::sql::SqlState::UNDEFINED_COLUMN {
                located.help("a variable starts with a colon, as in :name")
            } else {
                located
            }
        })
    }

    /// Lets each application see how its statement went.
    fn take_in(&mut self, finished: &[Arc<Op>]) -> Result<()> {
        self.recorder.refuse_mistakes(finished)?;
        for op in finished {
            let Application { variables, uses_variables, course, memory } =
                &mut self.applications[op.sent.session];
            *memory = digest(&(*memory, op.sent.step, &op.reply.outcome, &op.reply.draws));
            let command = &op.sent.request.command;
            match (&op.reply.outcome, command) {
                (Ok(_), Command::Begin(_)) if *uses_variables => variables.set("error", "", None),
                (Ok(_), Command::RollbackTo(_)) => *course = Course::Normal,
                (Ok(answer), _) if *uses_variables => variables.bind(answer),
                (Ok(_), _) => {}
                (Err(failure), _) => {
                    variables.missed_a_step = true;
                    variables.set("error", "", Some(failure.error.code.to_string()));
                    let began_earlier = op
                        .sent
                        .txn
                        .is_some_and(|txn| self.recorder.trace.ops_of(txn).nth(1).is_some());
                    if began_earlier && failure.fallout != Fallout::Statement {
                        *course = Course::Failed;
                    }
                }
            }
            if command.ends_transaction() {
                let guarded = op
                    .sent
                    .step
                    .is_some_and(|step| self.recorder.scenario.steps[step].guard.is_some());
                *course = if guarded { Course::Ended } else { Course::Normal };
            }
        }
        Ok(())
    }
}
