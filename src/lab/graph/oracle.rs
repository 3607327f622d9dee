//! Asking the engine what one statement would do in a given state.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::Evidence;
use super::history::{History, State};
use crate::engine::{Cell, Engine, Holds, Reply, Request, RowChange, TextRow};
use crate::error::Result;
use crate::lab::trace::Op;
use crate::sql::token::{self, Kind};
use crate::sql::{SqlState, facts};

/// In a [`State`], stands for a row that is taken out.
pub const ABSENT: usize = usize::MAX;

/// All that can be observed of a statement, in a form that compares.
#[derive(Clone, PartialEq)]
pub enum Effect {
    Failed(SqlState),
    Done { count: Option<u64>, rows: Vec<TextRow>, writes: Vec<RowChange> },
}

pub struct Oracle<'a> {
    engine: &'a mut dyn Engine,
    evidence: &'a Evidence<'a>,
    history: &'a History<'a>,
    op: &'a Op,
    request: Request,
    /// For a statement that draws on the clock or on chance: the like values that rows really had.
    stored: Option<BTreeSet<&'a str>>,
    /// The state that gives the rows their order in the table, for a statement with a LIMIT.
    layout: Option<State>,
    /// For each table, whether the statement can depend on it. The rows of others are never staged.
    is_in_sight: Vec<bool>,
    known: HashMap<State, Option<Effect>>,
    /// How often the engine has been asked, about any statement of the run.
    trials: &'a std::cell::Cell<usize>,
}

fn tables_in_sight(evidence: &Evidence, op: &Op) -> Vec<bool> {
    let names = evidence.loaded.tables.iter().map(|table| table.name.to_lowercase()).collect_vec();
    let is_named = |table: &String, name: &String| {
        table.strip_suffix(name).is_some_and(|schema| schema.is_empty() || schema.ends_with('.'))
    };
    // What is no known table may be made of any.
    let read = evidence
        .definitions
        .tables_read_by(op.facts())
        .filter(|read| read.iter().all(|name| names.iter().any(|table| is_named(table, name))));
    names
        .iter()
        .map(|table| read.is_none_or(|read| read.iter().any(|name| is_named(table, name))))
        .collect()
}

impl<'a> Oracle<'a> {
    pub fn new(
        engine: &'a mut dyn Engine,
        evidence: &'a Evidence<'a>,
        history: &'a History<'a>,
        op: &'a Op,
        trials: &'a std::cell::Cell<usize>,
    ) -> Self {
        let request = Request {
            pinned: op.reply.draws.clone(),
            wants_types: false,
            holds: Holds::default(),
            ..op.sent.request.clone()
        };
        let stored = evidence.volatility.touches(op.facts()).then(|| {
            let versions = history
                .rows
                .iter()
                .flat_map(|row| &row.versions)
                .filter_map(|version| version.values.as_ref());
            evidence
                .initial
                .iter()
                .flatten()
                .chain(versions)
                .flatten()
                .flatten()
                .map(String::as_str)
                .collect()
        });
        Self {
            engine,
            evidence,
            history,
            op,
            request,
            stored,
            layout: None,
            is_in_sight: tables_in_sight(evidence, op),
            known: HashMap::new(),
            trials,
        }
    }

    fn sees(&self, row: usize) -> bool {
        self.is_in_sight[self.history.rows[row].table]
    }

    fn try_in(&mut self, state: &State) -> Result<Option<Reply>> {
        self.trials.update(|count| count + 1);
        self.engine.evaluate(&self.changes(state), &self.request)
    }

    /// `None` where the schema does not admit the state.
    pub fn effect(&mut self, state: &State) -> Result<Option<Effect>> {
        let in_sight =
            |(row, version): (usize, &usize)| if self.sees(row) { *version } else { ABSENT };
        let key: State = state.iter().enumerate().map(in_sight).collect();
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let reply = self.try_in(state)?;
        let effect = reply.map(|reply| {
            self.effect_of(&reply, |cell| {
                self.stored.as_ref().is_some_and(|stored| !stored.contains(cell))
            })
        });
        self.known.insert(key, effect.clone());
        Ok(effect)
    }

    /// Whether the statement does in this state what it did in the run.
    pub fn reproduces(&mut self, state: &State) -> Result<bool> {
        let varies = self.stored.is_some();
        self.layout = self.op.facts().depends_on_layout().then(|| state.clone());
        let reply = self.try_in(state)?;
        Ok(reply.is_some_and(|reply| {
            self.effect_of(&reply, |_| varies) == self.effect_of(&self.op.reply, |_| varies)
        }))
    }

    /// Whether an aggregate takes in more rows in one state than in the other. A row can count
    /// towards a sum or a maximum and leave it as it is.
    pub fn aggregates_differ(&mut self, states: [&State; 2]) -> Result<bool> {
        let Some(sql) = counting_instead(&self.request.sql) else { return Ok(false) };
        let request = Request { sql: sql.into(), ..self.request.clone() };
        let mut effects = Vec::new();
        for state in states {
            self.trials.update(|count| count + 1);
            let reply = self.engine.evaluate(&self.changes(state), &request)?;
            effects.push(reply.map(|reply| self.effect_of(&reply, |_| true)));
        }
        Ok(effects[0] != effects[1])
    }

    /// What takes the final state to this one.
    fn changes(&self, state: &State) -> Vec<RowChange> {
        let history = self.history;
        let change = |row: usize| {
            let (old, new) = (
                history.values(row, history.committed(row, usize::MAX)),
                (state[row] != ABSENT).then(|| history.values(row, state[row])).flatten(),
            );
            (old != new || (self.layout.is_some() && new.is_some())).then(|| RowChange {
                table: history.rows[row].table,
                old: old.cloned(),
                new: new.cloned(),
            })
        };
        let written_at = |row: &usize| {
            self.layout
                .as_ref()
                .filter(|layout| layout[*row] != ABSENT)
                .and_then(|layout| history.op(*row, layout[*row]))
        };
        (0..state.len())
            .filter(|row| self.sees(*row))
            .sorted_by_key(written_at)
            .filter_map(change)
            .collect()
    }

    /// `is_fresh` picks which of the cells that may vary are blanked.
    fn effect_of(&self, reply: &Reply, is_fresh: impl Fn(&str) -> bool) -> Effect {
        let steady = |cell: &Cell| {
            cell.clone().map(|text| {
                if is_fresh(&text) && self.evidence.volatility.may_vary(&text) {
                    String::new()
                } else {
                    text
                }
            })
        };
        let row = |row: &TextRow| row.iter().map(steady).collect::<TextRow>();
        let order = &self.op.facts().row_order;
        let unlisted = |row: TextRow| {
            row.iter()
                .map(|cell| cell.as_ref().map(|text| order.canonical(text)))
                .collect::<TextRow>()
        };
        // What a row was before it was overwritten is not something that the statement saw.
        let write = |write: &RowChange| {
            let key = self.evidence.loaded.tables[write.table].primary_key.as_ref();
            let identity = |old: &TextRow| {
                key.map_or(Vec::new(), |key| key.iter().map(|at| old[*at].clone()).collect())
            };
            let old = if key.is_none() && write.new.is_none() {
                write.old.clone()
            } else {
                write.old.as_ref().map(identity)
            };
            RowChange { table: write.table, old, new: write.new.as_ref().map(row) }
        };
        match &reply.outcome {
            Err(failure) => Effect::Failed(failure.error.code),
            Ok(answer) => Effect::Done {
                count: answer.count,
                rows: answer.rows.iter().map(row).map(unlisted).sorted().collect(),
                writes: reply.writes.iter().map(write).sorted().collect(),
            },
        }
    }
}

/// The statement with `count(*)` in the place of each aggregate, if it has any.
fn counting_instead(sql: &str) -> Option<String> {
    let tokens = token::lex(sql).ok()?.tokens;
    let (mut counting, mut copied) = (String::new(), 0);
    for (at, name) in tokens.iter().enumerate() {
        let is_called = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::LParen);
        if is_called && name.span.start >= copied && name.word().is_some_and(facts::is_aggregate) {
            let mut depth = 0;
            let close = tokens[at + 1..].iter().find(|token| {
                depth += token.nesting();
                depth == 0
            })?;
            counting += &sql[copied..name.span.start];
            counting += "count(*)";
            copied = close.span.end;
        }
    }
    (copied > 0).then(|| counting + &sql[copied..])
}
