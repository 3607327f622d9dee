//! A counterexample as plain data, with its rows as the database prints them.

use itertools::Itertools;

use super::constraints::State;
use super::merge::Merged;
use super::outcome::{Breach, ChangedRow, Conflict, Diamond, Edit};
use super::resolver::Resolver;
use super::search::{Ancestor, Branch};
use crate::mvcc::lineage::CellWrite;
use crate::sql::catalog::TableId;

pub fn draw(
    ancestor: &Ancestor,
    branches: &[&Branch],
    merged: &Merged,
    resolver: &Resolver,
    breaches: Vec<Breach>,
) -> Diamond {
    let database = ancestor.site.database();
    let tables = |merged: &Merged| {
        let state = State { ancestor: database, merged };
        let rows =
            |table: &TableId| state.rows(*table).sorted().map(|row| database.print(row)).collect();
        database.table_ids().iter().map(rows).collect()
    };
    let rows = merged.iter().map(|(key, row)| {
        let edit = |branch: &&Branch| match branch.changes.get(key).map(|change| &change.new) {
            None => Edit::Untouched,
            Some(None) => Edit::Deleted,
            Some(Some(written)) => {
                let upsert = written.birth.iter().flat_map(|birth| &birth.upsert);
                let counted = upsert.flat_map(|own| &own.counted).map(|(at, _)| *at).collect_vec();
                let is_counter = |at: &usize| match written.cell_writes[*at] {
                    CellWrite::Kept => counted.contains(at),
                    write => write == CellWrite::Added,
                };
                let counters = (0..written.row.len()).filter(is_counter).collect();
                Edit::Written { row: database.print(&written.row), counters }
            }
        };
        ChangedRow {
            table: database.number_of(key.0),
            ancestor: row.old.as_ref().map(|(_, old)| database.print(old)),
            edits: branches.iter().map(edit).collect(),
            merged: row.new.iter().map(|new| database.print(new)).collect(),
        }
    });
    let conflicts = resolver.resolutions.iter().map(|resolution| Conflict {
        row: merged.range(..&resolution.row).count(),
        stake: resolution.stake,
        winners: resolution.winners().to_vec(),
        losers: resolution.losers().collect(),
    });
    Diamond {
        prefix: ancestor.prefix.clone(),
        ancestor: tables(&Merged::new()),
        broken_before: ancestor.broken.clone(),
        copies: branches.iter().map(|branch| branch.stretch.clone()).collect(),
        rows: rows.collect(),
        conflicts: conflicts.collect(),
        merged: tables(merged),
        breaches,
    }
}
