//! Serial replay: does any order of the committed transactions, run alone, give the same results
//! and the same final state? The same is asked of whole requests. It uses neither the write log nor the graph's conclusions.

mod compare;
mod draws;
mod request;

use std::collections::HashSet;

use index_vec::IndexVec;
use itertools::Itertools;

use super::trace::{Op, Trace, TransactionId};
use super::{Experiment, Player};
use crate::digest::digest;
use crate::engine::{Engine, Fork, Request, SessionId, Status, TextRow};
use crate::error::Result;
use crate::sql::command::Command;
use crate::sql::facts::Uses;
use compare::{Agreement, Inconclusive, Renaming};

/// How often the search may start over from the setup. A real server takes milliseconds for that.
const RELOADS_IN_MEMORY: usize = 30_000;
const RELOADS_ON_A_SERVER: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replay {
    Serial {
        order: Vec<TransactionId>,
        keeps_session_order: bool,
    },
    /// No order fits.
    Impossible,
    Undecided(&'static str),
}

impl Replay {
    pub fn serializable(&self) -> Option<bool> {
        match self {
            Self::Serial { .. } => Some(true),
            Self::Impossible => Some(false),
            Self::Undecided(_) => None,
        }
    }
}

struct Search<'a> {
    experiment: &'a Experiment,
    engine: Working<'a>,
    /// On an engine that forks: how things stood after each transaction of the last order that was replayed.
    checkpoints: Vec<Checkpoint>,
    trace: &'a Trace,
    last: &'a [Vec<TextRow>],
    /// The transactions to put in order, likeliest order first.
    candidates: Vec<TransactionId>,
    /// The sessions that are run as wholes. One transaction of each is a candidate, and stands for it.
    requests: &'a [SessionId],
    has_log: bool,
    keep_session_order: bool,
    /// The transactions that the engine has committed since it was loaded; `None` if it must be reloaded.
    played: Option<Vec<TransactionId>>,
    /// For each session, how many ops have been looked through for settings to repeat.
    settings_seen: IndexVec<SessionId, usize>,
    renaming: Renaming,
    /// Sets of transactions, with the state that they left, from which nothing fits.
    dead_ends: HashSet<(Vec<TransactionId>, u128)>,
    reloads_left: usize,
    doubt: Option<Inconclusive>,
}

/// The caller's engine, until the search has gone back to a checkpoint.
struct Working<'a> {
    lent: &'a mut dyn Engine,
    fork: Option<Box<dyn Fork>>,
}

impl Working<'_> {
    fn get(&mut self) -> &mut dyn Engine {
        match &mut self.fork {
            Some(fork) => &mut **fork,
            None => self.lent,
        }
    }
}

struct Checkpoint {
    after: TransactionId,
    engine: Box<dyn Fork>,
    renaming: Renaming,
    settings_seen: IndexVec<SessionId, usize>,
}

pub fn of_transactions(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    last: &[Vec<TextRow>],
    candidates: Vec<TransactionId>,
) -> Result<Replay> {
    judge(experiment, engine, trace, last, candidates, &[])
}

pub fn of_requests(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    last: &[Vec<TextRow>],
) -> Result<Replay> {
    let units =
        trace.judged().into_iter().rev().map(|txn| trace.unit_of(txn)).unique().collect_vec();
    judge(experiment, engine, trace, last, units.into_iter().rev().collect(), &trace.requests)
}

fn judge(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    last: &[Vec<TextRow>],
    candidates: Vec<TransactionId>,
    requests: &[SessionId],
) -> Result<Replay> {
    let sessions_repeat =
        !candidates.iter().map(|txn| trace.transactions[*txn].session).all_unique();
    let reloads_left =
        if engine.is_deterministic() { RELOADS_IN_MEMORY } else { RELOADS_ON_A_SERVER };
    let renaming = Renaming::new(experiment.volatility.on(engine));
    let mut search = Search {
        experiment,
        engine: Working { lent: engine, fork: None },
        checkpoints: Vec::new(),
        trace,
        last,
        candidates,
        requests,
        has_log: false,
        keep_session_order: true,
        played: None,
        settings_seen: IndexVec::new(),
        renaming,
        dead_ends: HashSet::new(),
        reloads_left,
        doubt: None,
    };
    let mut order = Vec::new();
    let mut found = search.extend(&mut order)?;
    if !found && sessions_repeat {
        search.keep_session_order = false;
        search.dead_ends.clear();
        found = search.extend(&mut order)?;
    }
    search.engine.lent.close_sessions()?;
    Ok(match search.doubt {
        _ if found => Replay::Serial { order, keeps_session_order: search.keep_session_order },
        Some(doubt) => Replay::Undecided(doubt.reason()),
        None => Replay::Impossible,
    })
}

/// Whether a rollback may not undo all that it did.
fn leaves_traces(op: &Op) -> bool {
    op.sent.request.command == Command::Schema
        || op.facts().uses.intersects(Uses::SESSION_LOCK | Uses::USER_VARIABLE | Uses::SET_CONFIG)
}

impl Search<'_> {
    /// Tries to complete an order whose start is known to fit.
    fn extend(&mut self, order: &mut Vec<TransactionId>) -> Result<bool> {
        self.experiment.cancel.check()?;
        if !self.go_to(order)? {
            return Ok(false);
        }
        if order.len() == self.candidates.len() {
            let agreement = self.renaming.tables(self.last, &self.engine.get().dump()?);
            return Ok(self.accepts(agreement) && self.can_really_draw_so(order)?);
        }
        if self.candidates.len() > 4 && !self.is_new_ground(order)? {
            return Ok(false);
        }
        for next in self.choices(order) {
            if self.go_to(order)? && self.attempt(next)? {
                order.push(next);
                if self.extend(order)? {
                    return Ok(true);
                }
                order.pop();
                // One that fits here and changes nothing would do no better later on.
                if !self.may_write(next) && self.doubt.is_none() {
                    break;
                }
            }
        }
        Ok(false)
    }

    /// A transaction is held to its recorded statements, but a request's program would draw afresh.
    fn can_really_draw_so(&mut self, order: &[TransactionId]) -> Result<bool> {
        if self.requests.is_empty() {
            return Ok(true);
        }
        let sessions =
            order.iter().map(|txn| self.trace.transactions[*txn].session).unique().collect_vec();
        self.played = None;
        let agreement =
            draws::agree_in_real_order(self.experiment, self.engine.get(), self.trace, &sessions)?;
        Ok(self.accepts(agreement))
    }

    fn is_new_ground(&mut self, order: &[TransactionId]) -> Result<bool> {
        let mut rows = self.engine.get().dump()?;
        rows.iter_mut().for_each(|table| table.sort());
        Ok(self.dead_ends.insert((order.iter().copied().sorted().collect(), digest(&rows))))
    }

    fn choices(&self, order: &[TransactionId]) -> Vec<TransactionId> {
        let left: Vec<TransactionId> =
            self.candidates.iter().copied().filter(|txn| !order.contains(txn)).collect();
        let session = |txn: TransactionId| self.trace.transactions[txn].session;
        let is_free = |txn: &TransactionId| {
            !self.keep_session_order
                || !left.iter().any(|other| other < txn && session(*other) == session(*txn))
        };
        left.iter().copied().filter(is_free).collect()
    }

    /// Whether running it can change what those after it get.
    fn may_write(&self, txn: TransactionId) -> bool {
        let session = self.trace.transactions[txn].session;
        let is_part = |op: &Op| match self.requests.contains(&session) {
            true => op.sent.session == session,
            false => op.sent.txn == Some(txn),
        };
        self.trace.ops.iter().filter(|op| is_part(op)).any(|op| {
            op.facts().may_write()
                || leaves_traces(op)
                || matches!(op.sent.request.command, Command::Set { .. })
        })
    }

    /// Brings the engine to the state after these transactions, unless the budget is spent.
    fn go_to(&mut self, order: &[TransactionId]) -> Result<bool> {
        if self.played.as_deref() == Some(order) {
            return Ok(true);
        }
        if self.reloads_left == 0 {
            self.doubt = Some(Inconclusive::TooManyOrders);
            return Ok(false);
        }
        self.reloads_left -= 1;
        let shared = self
            .checkpoints
            .iter()
            .zip(order)
            .take_while(|(known, txn)| known.after == **txn)
            .count();
        self.checkpoints.truncate(shared);
        self.played = Some(order[..shared].to_vec());
        if let Some(last) = self.checkpoints.last() {
            self.engine.fork = Some(last.engine.fork());
            (self.renaming, self.settings_seen) =
                (last.renaming.clone(), last.settings_seen.clone());
        } else {
            self.has_log = self.experiment.reset(self.engine.get())?.log_gap.is_none()
                && self.experiment.setup.log_writes;
            self.experiment.open_sessions(self.engine.get(), false)?;
            self.settings_seen = index_vec::index_vec![0; self.experiment.scenario.sessions.len()];
            self.renaming.forget();
        }
        for &txn in &order[shared..] {
            if !self.attempt(txn)? {
                self.doubt = Some(Inconclusive::Unrepeatable);
                return Ok(false);
            }
            self.checkpoints.extend(self.engine.get().forkable().map(|engine| Checkpoint {
                after: txn,
                engine: engine.fork(),
                renaming: self.renaming.clone(),
                settings_seen: self.settings_seen.clone(),
            }));
        }
        Ok(true)
    }

    fn accepts(&mut self, agreement: Agreement) -> bool {
        if let Agreement::Unsure(doubt) = agreement {
            self.doubt.get_or_insert(doubt);
        }
        agreement == Agreement::Same
    }

    /// Runs one transaction or request, and says whether it gave what it gave in the run.
    fn attempt(&mut self, txn: TransactionId) -> Result<bool> {
        let session = self.trace.transactions[txn].session;
        let fits = if self.requests.contains(&session) {
            let player = Player::new(
                self.experiment,
                self.engine.get().identity().profile.dialect,
                self.has_log,
            );
            let agreement = request::attempt(
                self.experiment,
                self.engine.get(),
                player,
                self.trace,
                session,
                &mut self.renaming,
            )?;
            self.played.take_if(|_| agreement != Agreement::Same);
            self.accepts(agreement)
        } else {
            self.attempt_transaction(txn)?
        };
        self.played.iter_mut().filter(|_| fits).for_each(|played| played.push(txn));
        Ok(fits)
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
                ..op.sent.request.clone()
            };
            // Alone, only a lock that outlasts transactions can block. Then this order cannot be.
            let Some(reply) = self.engine.get().run_alone(session, &request)? else {
                self.played = None;
                return Ok(false);
            };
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
