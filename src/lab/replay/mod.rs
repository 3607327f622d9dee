//! Serial replay: does any order of the committed transactions, run alone, give the same results
//! and the same final state? The same is asked of whole requests. It uses neither the write log nor the graph's conclusions.

mod attempt;
mod compare;
mod draws;
mod independence;
mod request;

use std::collections::HashSet;

use index_vec::IndexVec;
use itertools::Itertools;

use super::Experiment;
use super::trace::{Op, Trace, TransactionId};
use crate::digest::digest;
use crate::engine::{Engine, Fork, SessionId, TextRow};
use crate::error::Result;
use crate::sql::command::Command;
use crate::sql::facts::Uses;
pub use attempt::SerialRuns;
use compare::{Agreement, Inconclusive, Renaming};
use independence::Independence;

/// How often the search may start over from the setup. A real server takes milliseconds for that.
const RELOADS_IN_MEMORY: usize = 30_000;
const RELOADS_ON_A_SERVER: usize = 300;
/// All orders of so few transactions are tried sooner than any can be ruled out.
const FEW: usize = 4;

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
    /// On an engine that forks: how things stood wherever the present order had a choice.
    checkpoints: Vec<Checkpoint>,
    trace: &'a Trace,
    last: &'a [Vec<TextRow>],
    /// The transactions to put in order, likeliest order first.
    candidates: Vec<TransactionId>,
    /// For each candidate, its place among them.
    places: IndexVec<TransactionId, usize>,
    independence: Option<Independence>,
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
    after: Vec<TransactionId>,
    engine: Box<dyn Fork>,
    renaming: Renaming,
    settings_seen: IndexVec<SessionId, usize>,
}

/// `suggested` is an order to try before any other.
pub fn of_transactions(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    last: &[Vec<TextRow>],
    suggested: Option<Vec<TransactionId>>,
) -> Result<Replay> {
    let is_suggested = suggested.is_some();
    let candidates = suggested.unwrap_or_else(|| trace.judged());
    Search::new(experiment, engine, trace, last, candidates, &[]).judge(is_suggested)
}

pub fn of_requests(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    last: &[Vec<TextRow>],
) -> Result<Replay> {
    let units =
        trace.judged().into_iter().rev().map(|txn| trace.unit_of(txn)).unique().collect_vec();
    Search::new(experiment, engine, trace, last, units.into_iter().rev().collect(), &trace.requests)
        .judge(false)
}

/// Whether a rollback may not undo all that it did.
fn leaves_traces(op: &Op) -> bool {
    op.sent.request.command == Command::Schema
        || op.facts().uses.intersects(Uses::SESSION_LOCK | Uses::USER_VARIABLE | Uses::SET_CONFIG)
}

impl<'a> Search<'a> {
    fn new(
        experiment: &'a Experiment,
        engine: &'a mut dyn Engine,
        trace: &'a Trace,
        last: &'a [Vec<TextRow>],
        candidates: Vec<TransactionId>,
        requests: &'a [SessionId],
    ) -> Self {
        let mut places = index_vec::index_vec![0; trace.transactions.len()];
        candidates.iter().enumerate().for_each(|(at, txn)| places[*txn] = at);
        let is_reduced = experiment.wants_accesses && candidates.len() > FEW;
        Self {
            experiment,
            reloads_left: if engine.is_deterministic() {
                RELOADS_IN_MEMORY
            } else {
                RELOADS_ON_A_SERVER
            },
            renaming: Renaming::new(experiment.volatility.on(engine)),
            engine: Working { lent: engine, fork: None },
            checkpoints: Vec::new(),
            trace,
            last,
            independence: is_reduced
                .then(|| Independence::of(experiment, trace, &candidates, requests)),
            candidates,
            places,
            requests,
            has_log: false,
            keep_session_order: true,
            played: None,
            settings_seen: IndexVec::new(),
            dead_ends: HashSet::new(),
            doubt: None,
        }
    }

    fn judge(mut self, is_suggested: bool) -> Result<Replay> {
        let mut found = None;
        if is_suggested && self.independence.is_some() {
            found = self.as_suggested()?;
        }
        let sessions_repeat = !self.candidates.iter().map(|txn| self.session(*txn)).all_unique();
        for keep_session_order in [true, false].into_iter().take(1 + usize::from(sessions_repeat)) {
            while found.is_none() {
                self.keep_session_order = keep_session_order;
                found = self.any_order()?;
                if found.is_none() && !self.independence.as_mut().is_some_and(Independence::update)
                {
                    break;
                }
            }
        }
        self.engine.lent.close_sessions()?;
        Ok(match (found, self.doubt) {
            (Some(order), _) => {
                Replay::Serial { order, keeps_session_order: self.keep_session_order }
            }
            (None, Some(doubt)) => Replay::Undecided(doubt.reason()),
            (None, None) => Replay::Impossible,
        })
    }

    fn session(&self, txn: TransactionId) -> SessionId {
        self.trace.transactions[txn].session
    }

    fn as_suggested(&mut self) -> Result<Option<Vec<TransactionId>>> {
        let mut order = self.candidates.clone();
        let by_session = order.iter().into_group_map_by(|txn| self.session(**txn));
        let fits = by_session.values().all(|own| own.is_sorted())
            && self.starts_with(&order)?
            && self.extend(&mut order)?;
        Ok(fits.then_some(order))
    }

    /// Whether the transactions fit, in this order, from the setup on.
    fn starts_with(&mut self, start: &[TransactionId]) -> Result<bool> {
        if self.checkpoints.iter().any(|known| known.after.starts_with(start)) {
            return Ok(true);
        }
        let mut fits = self.go_to(&[])?;
        for txn in start {
            fits = fits && self.attempt(*txn)?;
        }
        Ok(fits)
    }

    /// What concerns one session alone is played first, as that session played it.
    fn any_order(&mut self) -> Result<Option<Vec<TransactionId>>> {
        self.dead_ends.clear();
        let is_private = self.independence.as_ref().map(Independence::private).unwrap_or_default();
        let private = self.candidates.iter().zip(is_private).filter(|(_, is_private)| *is_private);
        let mut order = private.map(|(txn, _)| *txn).sorted().collect_vec();
        if !self.starts_with(&order)? {
            order.clear();
        }
        let mut private = order.clone();
        if !private.is_empty() && self.played.as_ref() == Some(&private) {
            self.keep_checkpoint(&private);
        }
        if !self.extend(&mut order)? {
            return Ok(None);
        }
        // They fit anywhere, and so also where their sessions have them.
        let mut merged = Vec::new();
        for txn in order.split_off(private.len()) {
            merged.extend(
                private.extract_if(.., |own| *own < txn && self.session(*own) == self.session(txn)),
            );
            merged.push(txn);
        }
        Ok(Some([merged, private].concat()))
    }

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
        let choices = self.choices(order);
        if choices.len() > 1 && self.candidates.len() > FEW {
            if !self.is_new_ground(order)? {
                return Ok(false);
            }
            self.keep_checkpoint(order);
        }
        for next in choices {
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
        let sessions = order.iter().map(|txn| self.session(*txn)).unique().collect_vec();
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
        let mut is_left = vec![true; self.candidates.len()];
        order.iter().for_each(|txn| is_left[self.places[*txn]] = false);
        let mut choices =
            self.candidates.iter().copied().filter(|txn| is_left[self.places[*txn]]).collect_vec();
        if self.keep_session_order {
            let firsts =
                choices.iter().copied().into_grouping_map_by(|txn| self.session(*txn)).min();
            choices.retain(|txn| firsts[&self.session(*txn)] == *txn);
        }
        // If nothing that could come before it can make a difference to it, it fits now or never.
        let is_unrivalled = |txn: &TransactionId| {
            let could_precede = |other: usize| {
                is_left[other]
                    && !(self.keep_session_order
                        && self.session(self.candidates[other]) == self.session(*txn))
            };
            self.independence
                .as_ref()
                .is_some_and(|known| !known.rivals(self.places[*txn]).any(could_precede))
        };
        choices.iter().copied().find(is_unrivalled).map_or(choices, |only| vec![only])
    }

    fn keep_checkpoint(&mut self, order: &[TransactionId]) {
        self.checkpoints
            .retain(|known| known.after.len() < order.len() && order.starts_with(&known.after));
        self.checkpoints.extend(self.engine.get().forkable().map(|engine| Checkpoint {
            after: order.to_vec(),
            engine: engine.fork(),
            renaming: self.renaming.clone(),
            settings_seen: self.settings_seen.clone(),
        }));
    }

    /// Whether running it can change what those after it get.
    fn may_write(&self, txn: TransactionId) -> bool {
        let session = self.session(txn);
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
        self.checkpoints.retain(|known| order.starts_with(&known.after));
        let shared = self.checkpoints.last().map_or(0, |last| last.after.len());
        self.played = Some(order[..shared].to_vec());
        if let Some(last) = self.checkpoints.last() {
            self.engine.fork = Some(last.engine.fork());
            (self.renaming, self.settings_seen) =
                (last.renaming.clone(), last.settings_seen.clone());
        } else {
            self.has_log = self.experiment.reset_and_has_log(self.engine.get())?;
            self.experiment.open_sessions(self.engine.get(), |_| false)?;
            self.settings_seen = index_vec::index_vec![0; self.experiment.scenario.sessions.len()];
            self.renaming.forget();
        }
        for &txn in &order[shared..] {
            if !self.attempt(txn)? {
                self.doubt = Some(Inconclusive::Unrepeatable);
                return Ok(false);
            }
        }
        if shared < order.len() {
            self.keep_checkpoint(order);
        }
        Ok(true)
    }

    fn accepts(&mut self, agreement: Agreement) -> bool {
        if let Agreement::Unsure(doubt) = agreement {
            self.doubt.get_or_insert(doubt);
        }
        agreement == Agreement::Same
    }
}
