//! Sending statements to an engine, and keeping track of which transaction each belongs to.

use std::sync::Arc;

use itertools::Itertools;

use super::Experiment;
use super::trace::{Fate, Moment, Op, Sent, Trace, Transaction};
use crate::engine::{
    Engine, Event, Fallout, Reply, Request, Resource, SessionId, SessionSpec, Wait,
};
use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::sql::command::{Command, Isolation};
use crate::sql::{Cause, SqlError, SqlState};

#[derive(Clone)]
pub struct Recorder {
    pub scenario: Arc<Scenario>,
    pub trace: Trace,
    pub sessions: Vec<Connection>,
    ssi_off: bool,
    commits_implicitly: bool,
}

/// What the lab knows of one session's side of the connection.
#[derive(Clone)]
pub struct Connection {
    pub in_flight: Option<Sent>,
    pub waits_for: Option<Wait>,
    /// The transaction that a BEGIN has opened.
    pub block: Option<usize>,
    pub poisoned: bool,
    pub notices: Vec<String>,
    transactions: usize,
    autocommit: bool,
    default_isolation: Isolation,
    /// The level that the script chose for the present or the next transaction.
    chosen_isolation: Option<Isolation>,
}

impl Recorder {
    pub fn new(experiment: &Experiment, engine: &mut dyn Engine) -> Result<Self> {
        let (scenario, isolation) = (experiment.scenario.clone(), experiment.level.isolation);
        for session in &scenario.sessions {
            engine.open(&SessionSpec {
                name: &session.name,
                isolation,
                on_replica: session.on_replica,
            })?;
        }
        let connection = Connection {
            in_flight: None,
            waits_for: None,
            block: None,
            poisoned: false,
            notices: Vec::new(),
            transactions: 0,
            autocommit: true,
            default_isolation: isolation,
            chosen_isolation: None,
        };
        let (sessions, commits_implicitly) = (
            vec![connection; scenario.sessions.len()],
            engine.identity().profile.commits_implicitly,
        );
        Ok(Self {
            scenario,
            trace: Trace::default(),
            sessions,
            ssi_off: experiment.ssi_off,
            commits_implicitly,
        })
    }

    pub fn is_waiting(&self, session: SessionId) -> bool {
        self.sessions[session].in_flight.is_some()
    }

    /// Sends a statement and lets the engine settle. Returns the ops that finished meanwhile.
    pub fn send(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
        step: Option<usize>,
        mut request: Request,
    ) -> Result<Vec<Arc<Op>>> {
        if self.ssi_off && request.command.traits().is_none() {
            request = Request::new(
                &request.sql.to_ascii_lowercase().replace("serializable", "repeatable read"),
            );
        }
        if self.commits_implicitly && matches!(request.command, Command::Begin(_) | Command::Schema)
        {
            self.end_block(session, Fate::Committed);
        }
        let owner = &self.sessions[session];
        let starts_one = matches!(
            request.command,
            Command::Begin(_) | Command::Data(_) | Command::Schema | Command::LockTable
        );
        let (isolation, block) =
            (owner.chosen_isolation.unwrap_or(owner.default_isolation), owner.block);
        let txn = block.or_else(|| starts_one.then(|| self.begin(session)));
        engine.start(session, &request)?;
        self.sessions[session].in_flight = Some(Sent {
            step,
            session,
            txn,
            request,
            isolation,
            at: self.trace.ops.len(),
            wait: None,
        });
        self.absorb(engine.settle()?)
    }

    /// Lets a timeout fire. With none due, the sessions that wait will wait for ever.
    pub fn outwait(&mut self, engine: &mut dyn Engine) -> Result<Vec<Arc<Op>>> {
        let finished = self.absorb(engine.outwait()?)?;
        if finished.is_empty() { Err(self.stuck()) } else { Ok(finished) }
    }

    pub fn roll_back_open_transactions(&mut self, engine: &mut dyn Engine) -> Result<()> {
        (0..self.sessions.len()).try_for_each(|session| self.roll_back(engine, session).map(drop))
    }

    /// Ends a transaction that the script has left open, if the session has one.
    pub fn roll_back(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
    ) -> Result<Vec<Arc<Op>>> {
        let Some(txn) = self.sessions[session].block else { return Ok(Vec::new()) };
        let fate = if self.sessions[session].poisoned { Fate::Aborted } else { Fate::LeftOpen };
        let finished = self.send(engine, session, None, Request::new("ROLLBACK"))?;
        self.trace.transactions[txn].fate = fate;
        Ok(finished)
    }

    fn begin(&mut self, session: SessionId) -> usize {
        self.sessions[session].transactions += 1;
        let (ordinal, now) = (self.sessions[session].transactions, self.trace.ops.len());
        self.trace.transactions.push(Transaction {
            session,
            ordinal,
            fate: Fate::LeftOpen,
            began: now,
            ended: usize::MAX,
        });
        self.trace.transactions.len() - 1
    }

    fn end(&mut self, txn: usize, fate: Fate) {
        let transaction = &mut self.trace.transactions[txn];
        (transaction.fate, transaction.ended) = (fate, self.trace.ops.len() - 1);
        let owner = &mut self.sessions[transaction.session];
        (owner.block, owner.poisoned, owner.chosen_isolation) = (None, false, None);
    }

    fn end_block(&mut self, session: SessionId, fate: Fate) {
        if let Some(txn) = self.sessions[session].block {
            self.end(txn, fate);
        }
    }

    pub fn absorb(&mut self, events: Vec<Event>) -> Result<Vec<Arc<Op>>> {
        let mut finished = Vec::new();
        for event in events {
            match event {
                Event::Notice(session, notice) => self.sessions[session].notices.push(notice),
                Event::Done(session, reply) => finished.extend(self.finish(session, reply)),
                Event::Waiting(session, wait) => {
                    let owner = &mut self.sessions[session];
                    if let Some(sent) = owner.in_flight.as_mut().filter(|sent| sent.wait.is_none())
                    {
                        sent.wait = Some(wait.clone());
                        self.trace.timeline.extend(sent.step.map(|step| Moment::Waits {
                            step,
                            sql: sent.request.sql.clone(),
                            wait: wait.clone(),
                        }));
                    }
                    owner.waits_for = Some(wait);
                }
            }
        }
        Ok(finished)
    }

    fn finish(&mut self, session: SessionId, reply: Reply) -> Option<Arc<Op>> {
        self.sessions[session].waits_for = None;
        let op = Arc::new(Op { sent: self.sessions[session].in_flight.take()?, reply });
        self.trace.timeline.push(Moment::Finished(self.trace.ops.len()));
        self.trace.ops.push(op.clone());
        let owner = &mut self.sessions[session];
        match (&op.reply.outcome, &op.sent.request.command) {
            (Err(failure), _)
                if owner.block.is_some() && failure.fallout != Fallout::RolledBack =>
            {
                owner.poisoned |= failure.fallout == Fallout::Poisoned
            }
            (Err(_), _) => op.sent.txn.into_iter().for_each(|txn| self.end(txn, Fate::Aborted)),
            (Ok(_), Command::Begin(modes)) => {
                (owner.block, owner.chosen_isolation) =
                    (op.sent.txn, modes.isolation.or(owner.chosen_isolation))
            }
            (Ok(_), Command::SetTransaction(modes))
                if owner.block.is_some() || self.commits_implicitly =>
            {
                owner.chosen_isolation = modes.isolation.or(owner.chosen_isolation);
            }
            (Ok(_), Command::SetSessionModes(modes)) => {
                owner.chosen_isolation =
                    owner.chosen_isolation.or(owner.block.map(|_| owner.default_isolation));
                owner.default_isolation = modes.isolation.unwrap_or(owner.default_isolation);
            }
            (Ok(_), Command::Set { name, value, .. }) if name.ends_with("autocommit") => {
                owner.autocommit = ["1", "on", "true"].contains(&&*value.to_ascii_lowercase());
                if owner.autocommit {
                    self.end_block(session, Fate::Committed);
                }
            }
            (Ok(_), Command::RollbackTo(_)) => owner.poisoned = false,
            (Ok(_), command @ (Command::Commit { chain } | Command::Rollback { chain })) => {
                // PostgreSQL answers a poisoned transaction's COMMIT by rolling back, without an error.
                let commits = matches!(command, Command::Commit { .. }) && !owner.poisoned;
                let isolation = owner.chosen_isolation;
                self.end_block(session, if commits { Fate::Committed } else { Fate::Aborted });
                if *chain {
                    (self.sessions[session].block, self.sessions[session].chosen_isolation) =
                        (Some(self.begin(session)), isolation);
                }
            }
            (Ok(_), _) if owner.block.is_some() => {}
            (Ok(_), Command::Data(_)) if !owner.autocommit => owner.block = op.sent.txn,
            (Ok(_), _) => op.sent.txn.into_iter().for_each(|txn| self.end(txn, Fate::Committed)),
        }
        Some(op)
    }

    /// Fails on the first op whose error is the author's mistake, since that is never a verdict.
    pub fn refuse_mistakes(&self, ops: &[Arc<Op>]) -> Result<()> {
        // Where steps change the schema, a missing table can be a result of the race itself.
        let may_be_a_race = |error: &SqlError| {
            [SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_COLUMN, SqlState::DUPLICATE_TABLE]
                .contains(&error.code)
                && self.scenario.statements().any(|statement| {
                    statement.command == Command::Schema
                        && !statement.sql.text.to_lowercase().contains("trigger")
                })
        };
        for op in ops {
            if let Some(error) =
                op.error().filter(|error| error.cause == Cause::Mistake && !may_be_a_race(error))
            {
                let written =
                    op.sent.step.map_or(&[][..], |step| self.scenario.steps[step].statements());
                let statement = written
                    .iter()
                    .find(|statement| statement.sql.text == op.sent.request.sql)
                    .or(written.first());
                return Err(statement.map_or_else(
                    || Error::new(error),
                    |statement| self.scenario.mistake(&statement.sql, error),
                ));
            }
        }
        Ok(())
    }

    fn stuck(&self) -> Error {
        let scenario = &self.scenario;
        let first = self
            .sessions
            .iter()
            .filter_map(|owner| Some((owner.in_flight.as_ref()?, owner.waits_for.as_ref()?)))
            .min_by_key(|(sent, _)| sent.at);
        let Some((sent, wait)) = first else {
            return Error::stuck("the steps' markers wait for each other");
        };
        let name = &scenario.sessions[sent.session].name;
        let (whom, help) = match (
            &wait.on,
            wait.blockers.iter().map(|blocker| &scenario.sessions[*blocker].name).join(" and "),
        ) {
            (Resource::Replica, _) => {
                ("the replica".to_owned(), "add `replica: RESUME;`".to_owned())
            }
            (_, blockers) if blockers.is_empty() => (
                "a lock".to_owned(),
                "end the other transactions with COMMIT or ROLLBACK".to_owned(),
            ),
            (Resource::Advisory, blockers) => {
                (blockers.clone(), format!("have {blockers} release the advisory lock"))
            }
            (_, blockers) => {
                (blockers.clone(), format!("have {blockers} COMMIT or ROLLBACK in time"))
            }
        };
        let error =
            Error::stuck(format!("the script cannot go on: {name} is still waiting for {whom}"))
                .help(help);
        sent.step
            .into_iter()
            .fold(error, |error, step| error.at(&scenario.file, scenario.steps[step].span.clone()))
    }
}
