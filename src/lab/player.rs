//! Playing a scenario's steps as an application would: with variables, guards, and the sense to
//! stop sending statements to a transaction that is over.

use std::sync::Arc;

use super::Experiment;
use super::recorder::Recorder;
use super::trace::{Moment, Op, Skip, Trace};
use super::variables::Variables;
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
}

#[derive(Clone, Hash)]
struct Application {
    variables: Variables,
    uses_variables: bool,
    course: Course,
}

#[derive(Clone, Copy, PartialEq, Hash)]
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
            }
        };
        let applications = scenario.sessions.iter().enumerate().map(application).collect();
        Ok(Self {
            recorder: Recorder::new(experiment, engine)?,
            dialect: engine.identity().profile.dialect,
            applications,
            deferred: Vec::new(),
        })
    }

    pub fn is_waiting(&self, session: SessionId) -> bool {
        self.recorder.is_waiting(session)
    }

    /// Makes a step due. The next to run is always the earliest due whose session is not waiting.
    pub fn feed(&mut self, engine: &mut dyn Engine, step: usize) -> Result<()> {
        self.deferred.push(step);
        self.catch_up(engine)
    }

    /// Lets one wait end by its timeout, if any has one.
    pub fn outwait(&mut self, engine: &mut dyn Engine) -> Result<()> {
        let finished = self.recorder.outwait(engine)?;
        self.digest(&finished)?;
        self.catch_up(engine)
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
            let finished = self.recorder.absorb(engine.settle()?)?;
            return self.digest(&finished);
        };
        let moment = match (self.reason_to_skip(session, written)?, &written.action) {
            (Some(because), _) => {
                self.applications[session].variables.missed_a_step = true;
                Moment::Skipped { step, because }
            }
            (None, Action::Send(statement)) => {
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
                return self.digest(&finished);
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
    fn digest(&mut self, finished: &[Arc<Op>]) -> Result<()> {
        self.recorder.refuse_mistakes(finished)?;
        for op in finished {
            let Application { variables, uses_variables, course } =
                &mut self.applications[op.sent.session];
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
