//! Sending statements to an engine, and keeping track of which transaction each belongs to.

use std::sync::{Arc, LazyLock};

use index_vec::IndexVec;
use itertools::Itertools;

use super::Experiment;
use super::trace::{Fate, Moment, Notice, Op, Sender, Sent, Trace, Transaction, TransactionId};
use crate::engine::{
    Dialect, Engine, Event, Fallout, Holds, Label, Level, Reply, Request, Resource, SessionId,
    Status, Unblock, Wait,
};
use crate::error::{Error, Result};
use crate::scenario::{Scenario, StepId};
use crate::sql::command::{Command, Isolation};
use crate::sql::facts::Uses;
use crate::sql::{Cause, SqlError, SqlState, token};

static COMMIT: LazyLock<Request> = LazyLock::new(|| Request::new("COMMIT"));

#[derive(Clone)]
pub struct Recorder {
    pub scenario: Arc<Scenario>,
    pub trace: Trace,
    pub sessions: IndexVec<SessionId, Connection>,
    /// The sessions whose waits are over and that have yet to be woken, earliest first.
    pub released: Vec<SessionId>,
    /// It costs a server several queries for each step.
    pub explains_waits: bool,
    level: &'static Level,
    ssi_off: bool,
    wants_accesses: bool,
    /// Whether SET TRANSACTION outside a transaction holds for the next one, as on MySQL.
    chooses_level_ahead: bool,
}

/// What the lab knows of one session's side of the connection.
#[derive(Clone)]
pub struct Connection {
    /// Boxed, because a search holds many copies of this, mostly with neither.
    pub in_flight: Option<Box<Sent>>,
    pub waits_for: Option<Box<Wait>>,
    /// The transaction that is open between statements.
    pub block: Option<TransactionId>,
    poisoned: bool,
    transactions: usize,
    default_isolation: Isolation,
    /// The level that the script chose for the present or the next transaction.
    chosen_isolation: Option<Isolation>,
}

impl Connection {
    /// That of the transaction which its next statement will be part of.
    pub fn ordinal(&self) -> usize {
        self.transactions + usize::from(self.block.is_none())
    }
}

/// Whether a statement is a transaction of its own where none is open.
fn needs_transaction(command: &Command) -> bool {
    matches!(command, Command::Begin(_) | Command::Data | Command::Schema | Command::LockTable)
}

impl Recorder {
    /// For sessions that have just been opened.
    pub fn new(experiment: &Experiment, dialect: Dialect, has_log: bool) -> Self {
        let connection = Connection {
            in_flight: None,
            waits_for: None,
            block: None,
            poisoned: false,
            transactions: 0,
            default_isolation: experiment.level.isolation,
            chosen_isolation: None,
        };
        Self {
            scenario: experiment.scenario.clone(),
            trace: Trace { has_log, ..Trace::default() },
            sessions: index_vec::index_vec![connection; experiment.scenario.sessions.len()],
            released: Vec::new(),
            explains_waits: false,
            level: experiment.level,
            ssi_off: experiment.ssi_off,
            wants_accesses: experiment.wants_accesses,
            chooses_level_ahead: dialect == Dialect::Mysql,
        }
    }

    pub fn is_waiting(&self, session: SessionId) -> bool {
        self.sessions[session].in_flight.is_some()
    }

    /// Sends a statement and lets the engine settle. Returns the ops that finished meanwhile.
    pub fn send(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
        step: Option<StepId>,
        request: Request,
        sender: Sender,
    ) -> Result<Vec<Arc<Op>>> {
        self.start(engine, session, step, request, sender)?;
        self.settle(engine)
    }

    /// Commits the statement that the session ran last, which was held back from that.
    pub fn autocommit(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
        holds: Holds,
    ) -> Result<Vec<Arc<Op>>> {
        let step = self
            .trace
            .ops
            .iter()
            .rfind(|op| op.sent.session == session)
            .and_then(|op| op.sent.step);
        self.send(engine, session, step, Request { holds, ..COMMIT.clone() }, Sender::Autocommit)
    }

    fn start(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
        step: Option<StepId>,
        mut request: Request,
        sender: Sender,
    ) -> Result<()> {
        if self.ssi_off && request.command.isolation() == Some(Isolation::Serializable) {
            request = Request::new(
                &request.sql.to_ascii_lowercase().replace("serializable", "repeatable read"),
            );
        }
        let (owner, at) = (&self.sessions[session], self.trace.ops.len());
        let isolation = owner.chosen_isolation.unwrap_or(owner.default_isolation);
        let txn = owner
            .block
            .or_else(|| needs_transaction(&request.command).then(|| self.begin(session, step, at)));
        let had_company = request.facts.senses_locks()
            && self.sessions.indices().any(|other| other != session && self.may_hold_locks(other));
        request.wants_accesses = self.wants_accesses;
        request.label = step.filter(|_| self.explains_waits).map(|step| Label(step.index()));
        engine.start(session, &request)?;
        request.label = None;
        self.sessions[session].in_flight = Some(Box::new(Sent {
            step,
            session,
            txn,
            request,
            sender,
            isolation,
            had_company,
            at,
            wait: None,
            accessed: Vec::new(),
        }));
        Ok(())
    }

    pub fn may_hold_locks(&self, session: SessionId) -> bool {
        let Connection { block, poisoned, .. } = self.sessions[session];
        let has_sent = |is_it: fn(&Command) -> bool| {
            block.is_some_and(|txn| {
                self.trace.ops_of(txn).any(|(_, op)| is_it(&op.sent.request.command))
            })
        };
        // An error frees all that was locked since the last savepoint.
        self.is_waiting(session)
            || (has_sent(|command| {
                matches!(command, Command::Data | Command::Schema | Command::LockTable)
            }) && (!poisoned || has_sent(|command| matches!(command, Command::Savepoint(_)))))
    }

    fn settle(&mut self, engine: &mut dyn Engine) -> Result<Vec<Arc<Op>>> {
        let finished = self.absorb(engine.settle()?);
        self.trace.timed_out_early |= finished.iter().any(|op| {
            let could = op.sent.wait.as_ref().is_some_and(|wait| wait.may_time_out);
            let is_slow = op.facts().uses.contains(Uses::SLEEP);
            op.error().is_some_and(|error| {
                (error.is_timeout() && !is_slow) || (could && error.cause == Cause::LockRefused)
            })
        });
        Ok(finished)
    }

    pub fn time_out(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
    ) -> Result<Vec<Arc<Op>>> {
        Ok(self.absorb(engine.unblock(Unblock::TimeOut(session))?))
    }

    /// Lets a timeout fire. With none due, the sessions that wait will wait for ever.
    pub fn outwait(&mut self, engine: &mut dyn Engine) -> Result<Vec<Arc<Op>>> {
        let finished = self.absorb(engine.unblock(Unblock::LetTimePass)?);
        if finished.is_empty() { Err(self.stuck()) } else { Ok(finished) }
    }

    pub fn roll_back_open_transactions(&mut self, engine: &mut dyn Engine) -> Result<()> {
        self.sessions
            .indices()
            .try_for_each(|session| self.roll_back_left_open(engine, session).map(drop))
    }

    /// Ends a transaction that the script has left open, if the session has one.
    pub fn roll_back_left_open(
        &mut self,
        engine: &mut dyn Engine,
        session: SessionId,
    ) -> Result<Vec<Arc<Op>>> {
        let Connection { block: Some(txn), poisoned, .. } = self.sessions[session] else {
            return Ok(Vec::new());
        };
        let finished = self.abandon(engine, session)?;
        if !poisoned {
            let is_judged = self.only_read(txn);
            self.trace.transactions[txn] =
                Transaction { fate: Fate::LeftOpen, is_judged, ..self.trace.transactions[txn] };
        }
        Ok(finished)
    }

    /// Rolls back the session's transaction, of which the application then uses nothing.
    pub fn abandon(&mut self, engine: &mut dyn Engine, session: SessionId) -> Result<Vec<Arc<Op>>> {
        self.send(engine, session, None, Request::new("ROLLBACK"), Sender::Script)
    }

    /// Without a write log, a routine may have written too. The replay rolls that back just the same.
    fn only_read(&self, txn: TransactionId) -> bool {
        let ops = || self.trace.ops_of(txn).map(|(_, op)| op);
        ops().any(|op| op.facts().reads_table && op.error().is_none())
            && !ops().any(|op| {
                op.facts().writes
                    || op.lost_to_concurrency()
                    || (op.wrote && (self.trace.has_log || !op.facts().is_opaque()))
            })
    }

    fn begin(
        &mut self,
        session: SessionId,
        first_step: Option<StepId>,
        began: usize,
    ) -> TransactionId {
        self.sessions[session].transactions += 1;
        self.trace.transactions.push(Transaction {
            session,
            ordinal: self.sessions[session].transactions,
            first_step,
            fate: Fate::LeftOpen,
            is_judged: false,
            is_retried: false,
            began,
            ended: usize::MAX,
        })
    }

    fn end(&mut self, txn: TransactionId, fate: Fate, ended: usize) {
        let transaction = &mut self.trace.transactions[txn];
        *transaction =
            Transaction { fate, ended, is_judged: fate == Fate::Committed, ..*transaction };
        let owner = &mut self.sessions[transaction.session];
        (owner.block, owner.poisoned, owner.chosen_isolation) = (None, false, None);
    }

    pub fn absorb(&mut self, events: Vec<Event>) -> Vec<Arc<Op>> {
        let mut finished = Vec::new();
        self.released.clear();
        for event in events {
            match event {
                Event::Notice(session, text) => {
                    self.trace.notices.push(Notice { session, text, at: self.trace.ops.len() })
                }
                Event::Done(session, reply) => finished.extend(self.finish(session, reply)),
                Event::Accessed(session, accesses) => {
                    if let Some(sent) = &mut self.sessions[session].in_flight {
                        sent.accessed = accesses;
                    }
                }
                Event::Released(session) => {
                    self.sessions[session].waits_for = None;
                    self.released.push(session);
                }
                Event::Waiting(session, wait) => {
                    let owner = &mut self.sessions[session];
                    if let Some(sent) = owner.in_flight.as_mut().filter(|sent| sent.wait.is_none())
                    {
                        sent.wait = Some(wait.clone());
                        self.trace.timeline.extend(sent.step.map(|step| Moment::Waits {
                            step,
                            sql: sent.request.sql.clone(),
                            wait: wait.clone().into(),
                        }));
                    }
                    owner.waits_for = Some(wait.into());
                }
            }
        }
        finished
    }

    fn wrote(&self, request: &Request, reply: &Reply) -> bool {
        let facts = &request.facts;
        match &reply.outcome {
            Err(failure) => failure.fallout == Fallout::Nothing,
            Ok(_) if request.command == Command::Schema || !reply.writes.is_empty() => true,
            // The log does not cover temporary tables.
            Ok(answer) if facts.counts_writes && answer.count > Some(0) => true,
            Ok(_) => {
                !self.trace.has_log && (facts.is_opaque() || (facts.writes && !facts.counts_writes))
            }
        }
    }

    /// Transactions begin and end where the engine says that they do.
    fn finish(&mut self, session: SessionId, reply: Reply) -> Option<Arc<Op>> {
        self.sessions[session].waits_for = None;
        let (mut sent, now) = (*self.sessions[session].in_flight.take()?, self.trace.ops.len());
        if let Some(txn) = self.sessions[session].block.filter(|_| reply.committed_first) {
            self.end(txn, Fate::Committed, sent.at.saturating_sub(1));
            sent.txn = None;
        }
        if sent.txn.is_none()
            && (reply.status != Status::Idle || needs_transaction(&sent.request.command))
        {
            sent.txn = Some(self.begin(session, sent.step, sent.at));
        }
        let op = Arc::new(Op { wrote: self.wrote(&sent.request, &reply), sent, reply });
        self.trace.timeline.push(Moment::Finished(now));
        self.trace.ops.push(op.clone());
        self.note_isolation(&op);
        let Some(txn) = op.sent.txn else { return Some(op) };
        let (command, owner) = (&op.sent.request.command, &mut self.sessions[session]);
        if op.reply.status != Status::Idle && !(command.ends_transaction() && op.error().is_none())
        {
            (owner.block, owner.poisoned) = (Some(txn), op.reply.status == Status::Poisoned);
            return Some(op);
        }
        let (isolation, rolls_back) =
            (owner.chosen_isolation, matches!(command, Command::Rollback { .. }));
        let (fate, is_deliberate) = match &op.reply.outcome {
            Err(failure) if failure.fallout == Fallout::Nothing => (Fate::Committed, false),
            // PostgreSQL answers a poisoned transaction's COMMIT by rolling back, without an error.
            outcome if outcome.is_err() || owner.poisoned => (Fate::Aborted, false),
            _ => (if rolls_back { Fate::Aborted } else { Fate::Committed }, rolls_back),
        };
        self.end(txn, fate, now);
        // A guard that rolls back has found the values unfit for use.
        if is_deliberate
            && op.sent.step.is_some_and(|step| self.scenario.steps[step].guard.is_none())
        {
            self.trace.transactions[txn].is_judged = self.only_read(txn);
        }
        if op.reply.status != Status::Idle {
            // AND CHAIN.
            let next = self.begin(session, op.sent.step, now + 1);
            (self.sessions[session].block, self.sessions[session].chosen_isolation) =
                (Some(next), isolation);
        }
        Some(op)
    }

    fn note_isolation(&mut self, op: &Op) {
        let owner = &mut self.sessions[op.sent.session];
        match &op.sent.request.command {
            _ if op.error().is_some() => {}
            Command::SetTransaction(_) if owner.block.is_none() && !self.chooses_level_ahead => {}
            Command::Begin(modes) | Command::SetTransaction(modes) => {
                owner.chosen_isolation = self.level.chosen_by(modes).or(owner.chosen_isolation)
            }
            Command::SetSessionModes(modes) => {
                owner.chosen_isolation =
                    owner.chosen_isolation.or(owner.block.map(|_| owner.default_isolation));
                owner.default_isolation =
                    self.level.chosen_by(modes).unwrap_or(owner.default_isolation);
            }
            _ => {}
        }
    }

    /// Fails on the first op whose error is the author's mistake, since that is never a verdict.
    pub fn refuse_mistakes<'a>(&self, ops: impl Iterator<Item = &'a Arc<Op>>) -> Result<()> {
        // Where steps change the schema, a missing table can be a result of the race itself.
        let may_be_a_race = |error: &SqlError| {
            [SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_COLUMN, SqlState::DUPLICATE_TABLE]
                .contains(&error.code)
                && self.scenario.statements().any(|statement| {
                    let tokens = || token::lex(&statement.sql.text).unwrap_or_default().tokens;
                    statement.command == Command::Schema
                        && !token::contains(&tokens(), &["trigger"])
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
