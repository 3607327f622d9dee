//! Each written row's chain of versions, put together from the write log.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Change, Dependency, Evidence};
use crate::check::{Edge, EdgeKind};
use crate::engine::{Fallout, RowChange, TextRow};
use crate::lab::TransactionId;
use crate::lab::trace::Trace;
use crate::sql::command::Command;

/// Up to this size, rows that nobody wrote are tracked too, so that their order can be kept.
const SMALL_DATABASE: usize = 200;

pub struct History<'a> {
    trace: &'a Trace,
    pub rows: Vec<Row>,
    /// For each op whose writes were taken back, the op at which that happened.
    undone_at: Vec<Option<usize>>,
    /// Rows by primary key, or without one by each of their versions' values.
    by_key: BTreeMap<(usize, TextRow), Vec<usize>>,
}

pub struct Row {
    pub table: usize,
    /// The first is what the setup left.
    pub versions: Vec<Version>,
}

pub struct Version {
    /// `None` before an insert and after a delete.
    pub values: Option<TextRow>,
    pub op: Option<usize>,
}

/// For each row, the index of one of its versions.
pub type State = Vec<usize>;

impl<'a> History<'a> {
    pub fn from_log(evidence: &Evidence<'a>) -> Self {
        let trace = evidence.trace;
        let mut history =
            Self { trace, rows: Vec::new(), undone_at: undone_at(trace), by_key: BTreeMap::new() };
        let key_of = |table: usize, values: &TextRow| match &evidence.loaded.tables[table]
            .primary_key
        {
            Some(key) => (table, key.iter().map(|at| values.get(*at).cloned().flatten()).collect()),
            None => (table, values.clone()),
        };
        if trace.ops.iter().any(|op| op.facts().depends_on_layout())
            && evidence.initial.iter().map(Vec::len).sum::<usize>() <= SMALL_DATABASE
        {
            for (table, values) in evidence
                .initial
                .iter()
                .enumerate()
                .flat_map(|(table, rows)| rows.iter().map(move |row| (table, row)))
            {
                history.track(key_of(table, values), Some(values.clone()));
            }
        }
        for (at, op) in trace.ops.iter().enumerate() {
            // `SET id = id + 1` passes keys from row to row, so all old rows are found before any new one is placed.
            let writes = &op.reply.writes;
            let mut placed = Vec::new();
            for RowChange { table, old, new } in writes {
                let is_keyed = evidence.loaded.tables[*table].primary_key.is_some();
                if let Some(earlier) = placed
                    .iter()
                    .position(|(_, other, values)| other == table && Some(values) == old.as_ref())
                    .filter(|_| writes.len() < 1000)
                {
                    let (row, ..) = placed.remove(earlier);
                    placed.extend(new.clone().map(|new| (row, *table, new)));
                    continue;
                }
                let row = old.as_ref().map(|old| {
                    let row = history.find(key_of(*table, old), Some(old), at, is_keyed);
                    history.write(row, None, at);
                    row
                });
                placed.extend(new.clone().map(|new| (row.filter(|_| !is_keyed), *table, new)));
            }
            for (row, table, values) in placed {
                let (key, is_keyed) =
                    (key_of(table, &values), evidence.loaded.tables[table].primary_key.is_some());
                let row = row
                    .inspect(|row| history.by_key.entry(key.clone()).or_default().push(*row))
                    .unwrap_or_else(|| history.find(key, None, at, is_keyed));
                history.write(row, Some(values), at);
            }
        }
        history
    }

    fn track(&mut self, key: (usize, TextRow), initial: Option<TextRow>) -> usize {
        self.rows.push(Row { table: key.0, versions: vec![Version { values: initial, op: None }] });
        self.by_key.entry(key).or_default().push(self.rows.len() - 1);
        self.rows.len() - 1
    }

    /// The row that an op replaced. Without a key, any that has these values will do.
    fn find(
        &mut self,
        key: (usize, TextRow),
        old: Option<&TextRow>,
        at: usize,
        is_keyed: bool,
    ) -> usize {
        let has_values =
            |row: &usize| old.is_some() && self.values(*row, self.newest(*row, at + 1)) == old;
        let known = self
            .by_key
            .get(&key)
            .and_then(|rows| rows.iter().copied().find(|row| is_keyed || has_values(row)));
        known.unwrap_or_else(|| self.track(key, old.cloned()))
    }

    /// An op leaves one version of a row, however often it wrote it.
    fn write(&mut self, row: usize, values: Option<TextRow>, at: usize) {
        let versions = &mut self.rows[row].versions;
        versions.pop_if(|last| last.op == Some(at));
        versions.push(Version { values, op: Some(at) });
    }

    pub fn values(&self, row: usize, version: usize) -> Option<&TextRow> {
        self.rows[row].versions[version].values.as_ref()
    }

    pub fn op(&self, row: usize, version: usize) -> Option<usize> {
        self.rows[row].versions[version].op
    }

    pub fn writer(&self, row: usize, version: usize) -> Option<TransactionId> {
        self.trace.ops[self.op(row, version)?].sent.txn
    }

    /// Whether a version had not been taken back by this time.
    pub fn stands(&self, row: usize, version: usize, time: usize) -> bool {
        self.op(row, version)
            .is_none_or(|op| self.undone_at[op].is_none_or(|undone| undone >= time))
    }

    fn last_where(&self, row: usize, test: impl Fn(usize) -> bool) -> usize {
        (1..self.rows[row].versions.len()).rfind(|version| test(*version)).unwrap_or(0)
    }

    /// The newest version written before this time, committed or not.
    pub fn newest(&self, row: usize, time: usize) -> usize {
        self.last_where(row, |version| {
            self.op(row, version) < Some(time) && self.stands(row, version, time)
        })
    }

    /// The newest version committed before this time.
    pub fn committed(&self, row: usize, time: usize) -> usize {
        self.last_where(row, |version| {
            self.stands(row, version, usize::MAX)
                && self
                    .writer(row, version)
                    .is_some_and(|txn| self.trace.transactions[txn].ended < time)
        })
    }

    /// The versions that transactions left behind on committing, after the setup's.
    pub fn installed(&self, row: usize) -> Vec<usize> {
        let lasting = (0..self.rows[row].versions.len())
            .filter(|version| self.stands(row, *version, usize::MAX));
        lasting
            .coalesce(
                |a, b| if self.writer(row, a) == self.writer(row, b) { Ok(b) } else { Err((a, b)) },
            )
            .collect()
    }

    pub fn change(&self, row: usize, before: usize, after: usize) -> Option<Change> {
        Some(Change {
            table: self.rows[row].table,
            row,
            before: self.values(row, before).cloned(),
            after: self.values(row, after).cloned(),
        })
    }

    pub fn overwrites(&self, row: usize) -> impl Iterator<Item = Dependency> {
        self.installed(row).into_iter().tuple_windows().filter_map(move |(a, b)| {
            let edge = Edge {
                from: self.writer(row, a)?,
                to: self.writer(row, b)?,
                kind: EdgeKind::Ww,
                predicate: false,
            };
            Some(Dependency {
                edge,
                from_op: self.op(row, a)?,
                to_op: self.op(row, b)?,
                change: self.change(row, a, b),
            })
        })
    }

    /// The cycle in which a reader goes on to overwrite the very change that it missed.
    pub fn lost_update(&self, read: &Dependency) -> Option<Vec<Dependency>> {
        let row = read.row().filter(|_| read.edge.kind == EdgeKind::Rw && !read.edge.predicate)?;
        let back = self
            .overwrites(row)
            .skip_while(|write| write.edge.from != read.edge.to)
            .take_while_inclusive(|write| write.edge.to != read.edge.from);
        let cycle: Vec<Dependency> = [read.clone()].into_iter().chain(back).collect();
        (cycle.len() > 1 && cycle.last()?.edge.to == read.edge.from).then_some(cycle)
    }

    /// Checks the log against the tables: the first state with the log applied must be the last.
    pub fn gap(&self, evidence: &Evidence) -> Option<String> {
        let mut surplus: BTreeMap<(usize, &TextRow), i64> = BTreeMap::new();
        for (tables, sign) in [(evidence.initial, 1), (evidence.last, -1)] {
            tables.iter().enumerate().for_each(|(table, rows)| {
                rows.iter().for_each(|row| *surplus.entry((table, row)).or_default() += sign)
            });
        }
        for (row, Row { table, .. }) in self.rows.iter().enumerate() {
            for (version, sign) in [(0, -1), (self.committed(row, usize::MAX), 1)] {
                self.values(row, version)
                    .into_iter()
                    .for_each(|values| *surplus.entry((*table, values)).or_default() += sign);
            }
        }
        let ((table, _), _) = surplus.into_iter().find(|(_, count)| *count != 0)?;
        Some(format!(
            "{} changed in a way that the write log does not see, such as by TRUNCATE, MySQL's cascades or SQLite's REPLACE",
            evidence.loaded.tables[table].name
        ))
    }
}

fn undone_at(trace: &Trace) -> Vec<Option<usize>> {
    let mut undone = vec![None; trace.ops.len()];
    for (txn, about) in trace.transactions.iter_enumerated() {
        let mut undo = |from: usize, at: usize| {
            trace
                .ops_of(txn)
                .filter(|(op, _)| (from..=at).contains(op))
                .for_each(|(op, _)| _ = undone[op].get_or_insert(at))
        };
        let mut savepoints: Vec<(&str, usize)> = Vec::new();
        for (at, op) in trace.ops_of(txn) {
            match (&op.reply.outcome, &op.sent.request.command) {
                (Err(failure), _) if failure.fallout == Fallout::Poisoned => {
                    undo(savepoints.last().map_or(0, |(_, since)| *since), at)
                }
                (Ok(_), Command::Savepoint(name)) => savepoints.push((name, at)),
                (Ok(_), command @ (Command::RollbackTo(name) | Command::Release(name))) => {
                    let Some(place) = savepoints.iter().rposition(|(known, _)| known == name)
                    else {
                        continue;
                    };
                    let rolls_back = matches!(command, Command::RollbackTo(_));
                    if rolls_back {
                        undo(savepoints[place].1, at);
                    }
                    savepoints.truncate(place + usize::from(rolls_back));
                }
                _ => {}
            }
        }
        if !trace.is_committed(txn) {
            undo(0, about.ended);
        }
    }
    undone
}
