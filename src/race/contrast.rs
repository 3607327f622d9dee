//! How a run's outcome differs from the serial ones.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::judge::Judge;
use super::outcome::{Exits, Outcome};
use super::testbed::Played;
use crate::engine::{SessionId, TextRow};

#[derive(Default)]
pub struct Contrast {
    /// Each serial order that ends otherwise for the clients than the earlier ones, with their exits.
    pub serial_exits: Vec<(Vec<SessionId>, Exits)>,
    /// The serial order whose rows are nearest.
    pub nearest: Vec<SessionId>,
    /// Those that were there at first come first.
    pub rows: Vec<RowContrast>,
    /// Whether they differ only in which generated key is where.
    pub differs_in_keys: bool,
}

pub struct RowContrast {
    pub table: usize,
    /// `None` where there is no such row.
    pub here: Option<TextRow>,
    pub serially: Option<TextRow>,
    /// Those that differ, if both have it.
    pub columns: Vec<usize>,
}

pub fn of(run: &Played, judge: &Judge) -> Contrast {
    let clients = run.outcome.clients();
    let serial = judge.serial_runs(&clients).unique_by(|(order, _)| *order).collect_vec();
    let exits = |outcome: &Outcome| {
        clients.iter().map(|client| judge.variation.exit_digest(outcome, *client)).collect_vec()
    };
    let distinct = serial.iter().unique_by(|(_, serial)| exits(&serial.outcome));
    let nearest = |keys_count| {
        let contrasts = serial.iter().map(|(order, serial)| {
            (order.to_vec(), rows(&run.outcome, &serial.outcome, judge, keys_count))
        });
        contrasts.min_by_key(|(_, rows)| rows.len()).unwrap_or_default()
    };
    let data = |outcome| judge.variation.digest(outcome, &clients);
    let differs_in_keys = nearest(false).1.is_empty()
        && serial.iter().all(|(_, serial)| data(&serial.outcome) != data(&run.outcome));
    let (nearest, rows) = nearest(differs_in_keys);
    let serial_exits =
        distinct.map(|(order, serial)| (order.to_vec(), serial.outcome.exits.clone())).collect();
    Contrast { serial_exits, nearest, rows, differs_in_keys }
}

fn rows(here: &Outcome, serial: &Outcome, judge: &Judge, keys_count: bool) -> Vec<RowContrast> {
    let key = |table: usize, row: &TextRow| {
        let columns = judge.testbed.first.tables[table].primary_key.as_ref();
        (
            table,
            columns
                .map_or(row.clone(), |columns| columns.iter().map(|at| row[*at].clone()).collect()),
        )
    };
    let digests = |table, row: &TextRow, outcome: &Outcome| {
        judge.variation.cell_digests(table, row, outcome.period, keys_count)
    };
    let old: BTreeMap<_, &TextRow> = here
        .removed
        .iter()
        .chain(&serial.removed)
        .map(|(table, row)| (key(*table, row), row))
        .collect();
    let mut contrasts = Vec::new();
    for (wanted @ (table, _), first) in &old {
        let now = |outcome: &Outcome| {
            let find = |rows: &[(usize, TextRow)]| {
                rows.iter()
                    .find(|(table, row)| key(*table, row) == *wanted)
                    .map(|(_, row)| row.clone())
            };
            find(&outcome.removed).map_or(Some((*first).clone()), |_| find(&outcome.added))
        };
        let (own, theirs) = (now(here), now(serial));
        let columns = own.iter().zip(&theirs).flat_map(|(own, theirs)| {
            digests(*table, own, here)
                .into_iter()
                .zip(digests(*table, theirs, serial))
                .positions(|(a, b)| a != b)
        });
        let columns = columns.collect_vec();
        if !columns.is_empty() || own.is_some() != theirs.is_some() {
            contrasts.push(RowContrast { table: *table, here: own, serially: theirs, columns });
        }
    }
    let new = |outcome: &Outcome| {
        let rows = outcome.added.iter().filter(|(table, row)| !old.contains_key(&key(*table, row)));
        rows.map(|(table, row)| (digests(*table, row, outcome), *table, row.clone())).collect_vec()
    };
    let mut theirs = new(serial);
    for (cells, table, row) in new(here) {
        match theirs.iter().position(|(other, own, _)| (other, *own) == (&cells, table)) {
            Some(at) => _ = theirs.remove(at),
            None => contrasts.push(RowContrast {
                table,
                here: Some(row),
                serially: None,
                columns: Vec::new(),
            }),
        }
    }
    contrasts.extend(theirs.into_iter().map(|(_, table, row)| RowContrast {
        table,
        here: None,
        serially: Some(row),
        columns: Vec::new(),
    }));
    contrasts
}
