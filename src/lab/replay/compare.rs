//! Whether a replay gave what the run gave, allowing for what cannot be repeated.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::engine::{Cell, Engine, Reply, Request, SessionId, TextRow};
use crate::error::Result;
use crate::lab::trace::Op;
use crate::lab::volatility::{Volatility, could_be_one_value};
use crate::sql::facts::{Facts, RowOrder};
use crate::sql::token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    Same,
    Different,
    /// Different, but perhaps for a reason that has nothing to do with isolation.
    Unsure(Inconclusive),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inconclusive {
    Locks,
    Volatile,
    Sequence,
    Ties,
    Unlinked,
    Unrepeatable,
    TooManyOrders,
}

impl Inconclusive {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Locks => {
                "a result depends on who else holds a lock (as with SKIP LOCKED), and no serial run has anyone else"
            }
            Self::Volatile => {
                "results depend on the clock or on chance, which a replay cannot repeat"
            }
            Self::Sequence => "keys were generated in an order that a replay cannot repeat",
            Self::Ties => "a query leaves the order or the choice of its rows to the engine",
            Self::Unlinked => crate::lab::UNLINKED_WRITE,
            Self::Unrepeatable => "the same serial order gave different results twice",
            Self::TooManyOrders => "there are too many orders to try them all",
        }
    }
}

/// The replay's times and random identifiers differ from the run's. They agree if one can be
/// renamed to the other, one to one, throughout.
#[derive(Clone)]
pub struct Renaming {
    volatility: Volatility,
    to_replay: BTreeMap<String, String>,
    /// Why a later difference might be innocent.
    taint: Option<Inconclusive>,
    /// Why the order might not do, even if all that follows fits.
    reservation: Option<Inconclusive>,
}

impl Renaming {
    pub fn new(volatility: Volatility) -> Self {
        Self {
            taint: volatility.is_shapeless().then_some(Inconclusive::Volatile),
            volatility,
            to_replay: BTreeMap::new(),
            reservation: None,
        }
    }

    pub fn forget(&mut self) {
        *self = Self::new(self.volatility.clone());
    }

    /// Recorded SQL holds the run's values where the script had variables.
    pub fn apply(&self, sql: &Arc<str>) -> Arc<str> {
        self.to_replay.iter().fold(sql.clone(), |sql, (run, replay)| {
            sql.replace(&format!("'{run}'"), &format!("'{replay}'")).into()
        })
    }

    /// From here on, a difference may be innocent.
    pub fn taint(&mut self, doubt: Inconclusive) {
        self.taint.get_or_insert(doubt);
    }

    pub fn reserve(&mut self, doubt: Inconclusive) {
        self.reservation = Some(doubt);
    }

    /// Whether the two are equal as they stand, and hold nothing to rename.
    pub fn is_plainly_same(&self, op: &Op, replayed: &Reply) -> bool {
        !self.volatility.has_shaped_values() && op.reply.outcome == replayed.outcome
    }

    /// Takes note of what may make a later difference innocent.
    pub fn note_hazards(&mut self, op: &Op) {
        let facts = op.facts();
        if op.reply.draws_uncertain {
            self.taint(Inconclusive::Sequence);
        }
        // Such a write may have picked other rows or stored other values, and yet report the same count.
        if op.wrote && op.may_have_met_locks() && !facts.returns_rows {
            self.taint(Inconclusive::Locks);
        } else if op.wrote && (facts.writes_blindly || facts.row_order == RowOrder::Buried) {
            self.taint(Inconclusive::Ties);
        }
    }

    pub fn replies(&mut self, op: &Op, replayed: &Reply) -> Agreement {
        let facts = op.facts();
        self.note_hazards(op);
        if self.is_plainly_same(op, replayed) {
            return Agreement::Same;
        }
        let agreement = match (&op.reply.outcome, &replayed.outcome) {
            (Ok(run), Ok(replay)) if run.count == replay.count => {
                self.rows(&run.rows, &replay.rows, facts)
            }
            (Err(run), Err(replay)) if run.error.code == replay.error.code => Agreement::Same,
            _ => Agreement::Different,
        };
        match agreement {
            Agreement::Different if op.may_have_met_locks() => {
                Agreement::Unsure(Inconclusive::Locks)
            }
            Agreement::Different if facts.row_order == RowOrder::Buried => {
                Agreement::Unsure(Inconclusive::Ties)
            }
            Agreement::Different if self.volatility.races_the_clock(facts) => {
                Agreement::Unsure(Inconclusive::Volatile)
            }
            other => self.unless_tainted(other),
        }
    }

    pub fn tables(&mut self, run: &[Vec<TextRow>], replay: &[Vec<TextRow>]) -> Agreement {
        let mut scratch = self.clone();
        let agreements: Vec<Agreement> = run
            .iter()
            .zip(replay)
            .map(|(run, replay)| scratch.rows(run, replay, &Facts::default()))
            .collect();
        let worst = agreements
            .iter()
            .find(|agreement| **agreement == Agreement::Different)
            .or(agreements.iter().find(|agreement| **agreement != Agreement::Same));
        self.unless_tainted(
            worst.copied().or(self.reservation.map(Agreement::Unsure)).unwrap_or(Agreement::Same),
        )
    }

    pub fn unless_tainted(&self, agreement: Agreement) -> Agreement {
        self.taint
            .filter(|_| agreement == Agreement::Different)
            .map_or(agreement, Agreement::Unsure)
    }

    fn rows(&mut self, run: &[TextRow], replay: &[TextRow], facts: &Facts) -> Agreement {
        if !self.volatility.has_shaped_values() && run == replay {
            return Agreement::Same;
        }
        let steady = |cell: &Cell| {
            let steady = |text: &String| {
                if self.volatility.may_vary(text) {
                    "\0".to_owned()
                } else {
                    facts.row_order.canonical(text)
                }
            };
            cell.as_ref().map(steady)
        };
        let arranged = |rows: &[TextRow]| {
            let mut rows: Vec<(TextRow, TextRow)> =
                rows.iter().map(|row| (row.iter().map(steady).collect(), row.clone())).collect();
            if !facts.ordered {
                rows.sort();
            }
            rows
        };
        let (run, replay) = (arranged(run), arranged(replay));
        if !run.iter().map(|(steady, _)| steady).eq(replay.iter().map(|(steady, _)| steady)) {
            return Agreement::Different;
        }
        let pairs = run.into_iter().zip(replay).flat_map(|((_, run), (_, replay))| {
            run.into_iter().flatten().zip(replay.into_iter().flatten())
        });
        for (run, replay) in pairs.filter(|(run, _)| self.volatility.may_vary(run)) {
            let taken = self
                .to_replay
                .iter()
                .any(|(other, image)| *image == replay && !is_same_reading(other, &run));
            if taken
                || !could_be_one_value(&run, &replay, self.volatility.longest_shift())
                || !is_same_reading(
                    self.to_replay.entry(run).or_insert_with(|| replay.clone()),
                    &replay,
                )
            {
                return Agreement::Unsure(Inconclusive::Volatile);
            }
        }
        Agreement::Same
    }
}

/// A clock that shows whole seconds may tick between two statements in one run and not in another.
fn is_same_reading(a: &str, b: &str) -> bool {
    let whole =
        |text: &str| text.parse::<jiff::civil::DateTime>().ok().filter(|_| !text.contains('.'));
    a == b || whole(a).zip(whole(b)).is_some_and(|(a, b)| a.duration_until(b).as_secs().abs() <= 1)
}

/// Whether the engine was free to answer this query otherwise, because its ORDER BY has ties or
/// its LIMIT has no order. It was if breaking the ties one way and the other changes the answer.
pub fn hangs_on_ties(
    engine: &mut dyn Engine,
    session: SessionId,
    op: &Op,
    request: &Request,
    replayed: &Reply,
) -> Result<bool> {
    let (facts, sql) = (op.facts(), &*request.sql);
    let (Ok(run), Ok(replay)) = (&op.reply.outcome, &replayed.outcome) else { return Ok(false) };
    if !(facts.ordered || facts.limited) || run.count != replay.count {
        return Ok(false);
    }
    let tokens = token::lex(sql).unwrap_or_default().tokens;
    let tail = token::first_of(&tokens, &["limit", "offset", "fetch", "for"]);
    let is_limited_at_top = token::first_of(&tokens, &["limit", "fetch"]).is_some();
    if facts.writes || !(facts.ordered || is_limited_at_top) {
        return Ok(facts.limited_blindly);
    }
    if !facts.limited && !run.rows.iter().sorted().eq(replay.rows.iter().sorted()) {
        return Ok(false);
    }
    let (head, rest) = sql.split_at(tail.map_or(sql.len(), |at| tokens[at].span.start));
    let width = replay.columns.as_ref().map_or(0, |columns| columns.len());
    let mut answers = Vec::new();
    for direction in ["ASC", "DESC"] {
        let breakers = (1..=width).map(|column| format!("{column} {direction}")).join(", ");
        let probe =
            format!("{head} {} {breakers} {rest}", if facts.ordered { "," } else { "ORDER BY" });
        answers.push(
            engine.run_alone(session, &Request::new(&probe))?.and_then(|reply| reply.outcome.ok()),
        );
    }
    Ok(answers[0].is_none() || answers[0] != answers[1])
}
