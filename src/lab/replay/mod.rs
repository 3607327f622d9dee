//! Serial replay: does any order of the committed transactions, run alone, give the same results
//! and the same final state? It uses neither the write log nor the graph's conclusions.

mod compare;

use std::collections::HashSet;

use itertools::Itertools;

use super::Experiment;
use super::trace::{Op, Trace};
use crate::digest::digest;
use crate::engine::{Engine, Request, SessionId, SessionSpec, TextRow};
use crate::error::Result;
use crate::interrupt;
use crate::sql::command::Command;
use compare::{Agreement, Doubt, Renaming};

/// How often the search may start over from the setup. A real server takes milliseconds for that.
const RELOADS_IN_MEMORY: usize = 30_000;
const RELOADS_ON_A_SERVER: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replay {
    Serial {
        order: Vec<usize>,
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
    engine: &'a mut dyn Engine,
    trace: &'a Trace,
    last: &'a [Vec<TextRow>],
    /// The committed transactions, likeliest order first.
    candidates: Vec<usize>,
    keep_session_order: bool,
    /// The transactions that the engine has committed since it was loaded; `None` if it must be reloaded.
    played: Option<Vec<usize>>,
    /// For each session, how many ops have been looked through for settings to repeat.
    settings_seen: Vec<usize>,
    renaming: Renaming,
    /// Sets of transactions, with the state that they left, from which nothing fits.
    dead_ends: HashSet<(Vec<usize>, u128)>,
    reloads_left: usize,
    doubt: Option<Doubt>,
}

pub fn judge(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    last: &[Vec<TextRow>],
    candidates: Vec<usize>,
) -> Result<Replay> {
    let sessions_repeat =
        !candidates.iter().map(|txn| trace.transactions[*txn].session).all_unique();
    let reloads_left =
        if engine.repeats_exactly() { RELOADS_IN_MEMORY } else { RELOADS_ON_A_SERVER };
    let renaming = Renaming::new(experiment.volatility.on(engine));
    let mut search = Search {
        experiment,
        engine,
        trace,
        last,
        candidates,
        keep_session_order: true,
        played: None,
        settings_seen: Vec::new(),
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
    search.engine.close_sessions()?;
    Ok(match search.doubt {
        _ if found => Replay::Serial { order, keeps_session_order: search.keep_session_order },
        Some(doubt) => Replay::Undecided(doubt.reason()),
        None => Replay::Impossible,
    })
}

impl Search<'_> {
    /// Tries to complete an order whose start is known to fit.
    fn extend(&mut self, order: &mut Vec<usize>) -> Result<bool> {
        interrupt::check()?;
        if !self.go_to(order)? {
            return Ok(false);
        }
        if order.len() == self.candidates.len() {
            let agreement = self.renaming.tables(self.last, &self.engine.dump()?);
            return Ok(self.accepts(agreement));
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

    fn is_new_ground(&mut self, order: &[usize]) -> Result<bool> {
        let mut rows = self.engine.dump()?;
        rows.iter_mut().for_each(|table| table.sort());
        Ok(self.dead_ends.insert((order.iter().copied().sorted().collect(), digest(&rows))))
    }

    fn choices(&self, order: &[usize]) -> Vec<usize> {
        let left: Vec<usize> =
            self.candidates.iter().copied().filter(|txn| !order.contains(txn)).collect();
        let session = |txn: usize| self.trace.transactions[txn].session;
        let is_free = |txn: &usize| {
            !self.keep_session_order
                || !left.iter().any(|other| other < txn && session(*other) == session(*txn))
        };
        left.iter().copied().filter(is_free).collect()
    }

    /// A function or a lock could do anything, so only plain queries count as harmless.
    fn may_write(&self, txn: usize) -> bool {
        let has_routines = self.experiment.scenario.setup.iter().any(|statement| {
            ["function", "procedure"]
                .iter()
                .any(|word| statement.sql.text.to_ascii_lowercase().contains(word))
        });
        let is_query = |op: &Op| {
            let sql = op.sent.request.sql.to_ascii_lowercase();
            ["select", "with", "values", "table", "("].iter().any(|start| sql.starts_with(start))
                && !sql.contains("advisory")
                && !op.traits().writes
        };
        self.trace.ops_of(txn).any(|(_, op)| match op.sent.request.command {
            Command::Data(_) => has_routines || !is_query(op),
            Command::Schema | Command::Set { .. } => true,
            _ => false,
        })
    }

    /// Brings the engine to the state after these transactions, unless the budget is spent.
    fn go_to(&mut self, order: &[usize]) -> Result<bool> {
        if self.played.as_deref() == Some(order) {
            return Ok(true);
        }
        if self.reloads_left == 0 {
            self.doubt = Some(Doubt::TooManyOrders);
            return Ok(false);
        }
        self.reloads_left -= 1;
        self.experiment.reset(self.engine)?;
        let scenario = &self.experiment.scenario;
        for session in &scenario.sessions {
            self.engine.open(&SessionSpec {
                name: &session.name,
                isolation: self.experiment.level.isolation,
                on_replica: false,
            })?;
        }
        (self.played, self.settings_seen) = (Some(Vec::new()), vec![0; scenario.sessions.len()]);
        self.renaming.forget();
        for &txn in order {
            if !self.attempt(txn)? {
                self.doubt = Some(Doubt::Unrepeatable);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn accepts(&mut self, agreement: Agreement) -> bool {
        if let Agreement::Unsure(doubt) = agreement {
            self.doubt.get_or_insert(doubt);
        }
        agreement == Agreement::Same
    }

    /// Runs one transaction, and says whether it gave what it gave in the run.
    fn attempt(&mut self, txn: usize) -> Result<bool> {
        let trace = self.trace;
        let session = trace.transactions[txn].session;
        self.repeat_settings(session, trace.transactions[txn].began)?;
        let before = self.renaming.clone();
        let ops: Vec<&Op> =
            trace.ops_of(txn).map(|(_, op)| op).filter(|op| !op.lost_to_concurrency()).collect();
        for (at, op) in ops.iter().enumerate() {
            let request = Request {
                sql: self.renaming.apply(&op.sent.request.sql),
                pinned: op.reply.draws.clone(),
                wants_types: false,
                command: op.sent.request.command.clone(),
            };
            // Alone, only a lock that outlasts transactions can block. Then this order cannot be.
            let Some(reply) = self.engine.run_alone(session, &request)? else {
                self.played = None;
                return Ok(false);
            };
            let agreement = match self.renaming.replies(op, &reply) {
                Agreement::Different
                    if compare::hangs_on_ties(self.engine, session, op, &request, &reply)? =>
                {
                    Agreement::Unsure(Doubt::Ties)
                }
                agreement => agreement,
            };
            if !self.accepts(agreement) {
                let has_committed = at + 1 == ops.len()
                    && !matches!(ops[0].sent.request.command, Command::Begin(_));
                let leaves_traces = ops[..=at].iter().any(|op| {
                    op.sent.request.command == Command::Schema
                        || op.sent.request.sql.contains("advisory")
                });
                if leaves_traces || (has_committed && self.may_write(txn)) {
                    self.played = None;
                } else if !has_committed {
                    self.engine.run_alone(session, &Request::new("ROLLBACK"))?;
                }
                self.renaming = before;
                return Ok(false);
            }
        }
        // The run may have committed it implicitly, by starting the next.
        if ops.len() > 1 && !ops[ops.len() - 1].sent.request.command.ends_transaction() {
            self.engine.run_alone(session, &Request::new("COMMIT"))?;
        }
        self.played.iter_mut().for_each(|played| played.push(txn));
        Ok(true)
    }

    /// Sends the SETs that the session ran between its transactions, up to this time.
    fn repeat_settings(&mut self, session: SessionId, until: usize) -> Result<()> {
        let from = self.settings_seen[session].min(until);
        for op in self.trace.ops[from..until].iter().filter(|op| {
            op.sent.session == session && op.sent.txn.is_none() && op.error().is_none()
        }) {
            self.engine.run_alone(session, &op.sent.request)?;
        }
        self.settings_seen[session] = self.settings_seen[session].max(until);
        Ok(())
    }
}
