//! One step of the search: playing a transaction or a request alone, and comparing what it gets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;

use super::compare::{self, Agreement, Inconclusive};
use super::{Search, leaves_traces, request};
use crate::digest::digest;
use crate::engine::{Fork, Request, SessionId, Status};
use crate::error::Result;
use crate::lab::Player;
use crate::lab::trace::{Op, Trace, TransactionId};
use crate::sql::command::Command;
use crate::sql::facts::Uses;

/// Requests that run one after another do the same whichever run they are compared with. So on an
/// engine that forks, each order is kept, with what its last request did and left.
#[derive(Default)]
pub struct SerialRuns(Mutex<HashMap<u128, SerialRun>>);

type SerialRun = (Arc<Trace>, Box<dyn Fork>);

const SERIAL_RUNS_KEPT: usize = 400;

impl Search<'_> {
    /// Runs one transaction or request, and says whether it gave what it gave in the run.
    pub(super) fn attempt(&mut self, txn: TransactionId) -> Result<bool> {
        let session = self.session(txn);
        let fits = if self.requests.contains(&session) {
            let agreement = match self.run_request(session)? {
                Some(repeated) => request::compare(
                    &self.experiment.scenario,
                    self.trace,
                    &repeated,
                    session,
                    &mut self.renaming,
                ),
                None => Agreement::Different,
            };
            self.played.take_if(|_| agreement != Agreement::Same);
            self.accepts(agreement)
        } else {
            self.attempt_transaction(txn)?
        };
        self.played.iter_mut().filter(|_| fits).for_each(|played| played.push(txn));
        Ok(fits)
    }

    fn run_request(&mut self, session: SessionId) -> Result<Option<Arc<Trace>>> {
        let (experiment, trace) = (self.experiment, self.trace);
        let earlier = self.played.iter().flatten().map(|txn| self.session(*txn));
        let sessions = earlier.chain([session]).collect_vec();
        let key = (self.played.is_some()
            && sessions.iter().all(|session| self.requests.contains(session)))
        .then(|| {
            digest(
                &sessions
                    .iter()
                    .map(|session| (session, request::draws(trace, *session)))
                    .collect_vec(),
            )
        });
        let memory = || experiment.serial_runs.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = key.and_then(|key| {
            memory().get(&key).map(|(repeated, after)| (repeated.clone(), after.fork()))
        });
        if let Some((repeated, after)) = known
            && request::recall(trace, &repeated, session, &mut self.renaming)
        {
            self.engine.fork = Some(after);
            return Ok(Some(repeated));
        }
        let engine = self.engine.get();
        let player = Player::new(experiment, engine.identity().profile.dialect, self.has_log);
        let repeated =
            request::play(experiment, engine, player, trace, session, &mut self.renaming)?
                .map(Arc::new);
        if let (Some(key), Some(repeated), Some(after)) = (key, &repeated, engine.forkable())
            && memory().len() < SERIAL_RUNS_KEPT
        {
            memory().insert(key, (repeated.clone(), after.fork()));
        }
        Ok(repeated)
    }

    fn attempt_transaction(&mut self, txn: TransactionId) -> Result<bool> {
        let trace = self.trace;
        let session = trace.transactions[txn].session;
        self.repeat_settings(session, trace.transactions[txn].began)?;
        let before = self.renaming.clone();
        // Alone, a table lock changes no result, and one of MySQL's would outlast the transaction.
        let is_needed = |op: &&Op| {
            let only_sleeps =
                op.facts().uses == Uses::SLEEP && !op.facts().reads_table && op.error().is_none();
            !op.lost_to_concurrency()
                && (!only_sleeps || self.experiment.setup.uses_clock)
                && (op.sent.request.command != Command::LockTable || op.error().is_some())
        };
        let ops: Vec<&Op> = trace.ops_of(txn).map(|(_, op)| op).filter(is_needed).collect();
        let mut status = Status::Idle;
        for (at, op) in ops.iter().enumerate() {
            let request = Request {
                sql: self.renaming.apply(&op.sent.request.sql),
                pinned: op.reply.draws.clone(),
                wants_types: false,
                wants_accesses: self.independence.is_some(),
                ..op.sent.request.clone()
            };
            // Alone, only a lock that outlasts transactions can block. Then this order cannot be.
            let Some(reply) = self.engine.get().run_alone(session, &request)? else {
                self.played = None;
                return Ok(false);
            };
            if let Some(independence) = &mut self.independence {
                independence.note(self.places[txn], &reply.accesses);
            }
            let agreement = match self.renaming.replies(op, &reply) {
                Agreement::Different
                    if compare::hangs_on_ties(
                        self.engine.get(),
                        session,
                        op,
                        &request,
                        &reply,
                    )? =>
                {
                    Agreement::Unsure(Inconclusive::Ties)
                }
                agreement => agreement,
            };
            status = reply.status;
            if !self.accepts(agreement) {
                let is_undone = match status {
                    Status::Idle => !self.may_write(txn),
                    _ => self
                        .engine
                        .get()
                        .run_alone(session, &Request::new("ROLLBACK"))?
                        .is_some_and(|reply| reply.status == Status::Idle),
                };
                self.played
                    .take_if(|_| !is_undone || ops[..=at].iter().any(|op| leaves_traces(op)));
                self.renaming = before;
                return Ok(false);
            }
        }
        // The run may have committed it implicitly, by starting the next.
        if status != Status::Idle {
            self.engine.get().run_alone(session, &Request::new("COMMIT"))?;
        }
        Ok(true)
    }

    /// Sends the SETs that the session ran between its transactions, up to this time.
    fn repeat_settings(&mut self, session: SessionId, until: usize) -> Result<()> {
        let from = self.settings_seen[session].min(until);
        for op in self.trace.ops[from..until].iter().filter(|op| {
            op.sent.session == session && op.sent.txn.is_none() && op.error().is_none()
        }) {
            self.engine.get().run_alone(session, &op.sent.request)?;
        }
        self.settings_seen[session] = self.settings_seen[session].max(until);
        Ok(())
    }
}
