//! The merge rules: one state from what several copies have changed.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::changes::{Change, Changes, Identity, Written, unique_key};
use super::counter;
use super::resolver::{Resolver, Stake};
use crate::engine::SessionId;
use crate::mvcc::lineage::{Birth, CellWrite, Upsert};
use crate::mvcc::{Database, VersionId, is_same};
use crate::sql::SqlResult;
use crate::sql::catalog::{Generation, TableId};
use crate::sql::expr::OneRow;
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Row, Value};

/// Every row that some copy has changed. The ancestor has the others.
pub type Merged = BTreeMap<(TableId, Identity), MergedRow>;

pub struct MergedRow {
    pub old: Option<(VersionId, Row)>,
    /// Several are inserts of one key that cannot be united.
    pub new: Vec<Row>,
    /// Plain inserts of equal rows, by several copies, have become this one.
    pub unites_inserts: bool,
    /// The columns that several copies have changed to one value, which may hide a lost update.
    pub echoes: Vec<usize>,
}

/// A row as one copy has left it.
type Version<'a> = (SessionId, &'a Written);

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Updated,
    Deleted,
    Inserted,
}

fn fate(change: &Change) -> Fate {
    match &change.new {
        None => Fate::Deleted,
        Some(Written { birth: None, .. }) => Fate::Updated,
        Some(_) => Fate::Inserted,
    }
}

fn echoes(old: &[Value], versions: &[Version]) -> Vec<usize> {
    let has_echo = |at: &usize| {
        let assigned =
            versions.iter().filter(|(_, own)| own.cell_writes[*at] == CellWrite::Assigned);
        let values = assigned.map(|(_, own)| &own.row[*at]).filter(|value| **value != old[*at]);
        values.sorted().tuple_windows().any(|(a, b)| a == b)
    };
    (0..old.len()).filter(has_echo).collect()
}

pub fn merge(
    ancestor: &Database,
    copies: &[(SessionId, &Changes)],
    resolver: &mut Resolver,
) -> SqlResult<Merged> {
    let mut by_row: BTreeMap<_, Vec<(SessionId, &Change)>> = BTreeMap::new();
    for (session, changes) in copies {
        for (row, change) in *changes {
            by_row.entry(row).or_default().push((*session, change));
        }
    }
    let merge_row = |(row, changes): (&(TableId, Identity), Vec<_>)| {
        Ok((row.clone(), RowMerge { ancestor, row, resolver }.of(&changes)?))
    };
    by_row.into_iter().map(merge_row).collect()
}

struct RowMerge<'a> {
    ancestor: &'a Database,
    row: &'a (TableId, Identity),
    resolver: &'a mut Resolver,
}

impl RowMerge<'_> {
    fn of(mut self, changes: &[(SessionId, &Change)]) -> SqlResult<MergedRow> {
        let old = changes.iter().find_map(|(_, change)| change.old.clone());
        let wishes = changes.iter().map(|(session, change)| (vec![*session], fate(change)));
        let winner = self.resolver.pick(self.row, Stake::Row, wishes, Fate::eq);
        let versions: Vec<Version> = changes
            .iter()
            .filter(|(_, change)| fate(change) == winner)
            .filter_map(|(session, change)| Some((*session, change.new.as_ref()?)))
            .collect();
        let births = versions.iter().filter_map(|(_, own)| own.birth.as_ref()).collect_vec();
        let new = match (&old, winner) {
            _ if versions.len() < 2 || self.clash(&births) => {
                versions.iter().map(|(_, own)| own.row.clone()).collect()
            }
            (Some((_, old)), Fate::Updated) => vec![self.cells(old, &versions, &[])?],
            _ => vec![self.inserted(&versions, &births)?],
        };
        let plain = births.iter().filter(|birth| birth.upsert.is_none()).count();
        let echoes = old.as_ref().map_or_else(Vec::new, |(_, old)| echoes(old, &versions));
        Ok(MergedRow { old, unites_inserts: plain > 1 && new.len() == 1, new, echoes })
    }

    /// Whether one database would have refused one of these inserts, and they are not equal.
    fn clash(&self, births: &[&Birth]) -> bool {
        let indexes = &self.ancestor.catalog().table(self.row.0).indexes;
        let all_share = |index: &usize| {
            let key = |birth: &&Birth| unique_key(self.ancestor, &indexes[*index], &birth.row);
            births.iter().map(key).all_equal_value().is_ok_and(|key| key.is_some())
        };
        let gives_way =
            |upsert: &Upsert| upsert.arbiters.as_ref().is_none_or(|own| own.iter().any(all_share));
        let insistent = births.iter().filter(|birth| !birth.upsert.as_ref().is_some_and(gives_way));
        !insistent.map(|birth| &birth.row).all_equal()
    }

    /// One insert counts as the first, and each other does what its conflict clause says.
    fn inserted(&mut self, versions: &[Version], births: &[&Birth]) -> SqlResult<Row> {
        let upserts = || births.iter().map(|birth| birth.upsert.as_ref());
        let assigned =
            upserts().flatten().flat_map(|own| own.assigned.iter().copied()).collect_vec();
        let mut starts = Vec::new();
        for (first, (session, _)) in versions.iter().enumerate() {
            let mut start = births[first].row.to_vec();
            for (later, upsert) in upserts().enumerate().filter(|(later, _)| *later != first) {
                for (at, counted) in upsert.iter().flat_map(|upsert| &upsert.counted) {
                    start[*at] = counter::advance(&start[*at], &births[later].row[*at], counted)?;
                }
            }
            starts.push((vec![*session], start));
        }
        let columns = &self.ancestor.catalog().table(self.row.0).columns;
        let is_settled_later = |at: usize| {
            assigned.contains(&at) || matches!(columns[at].generation, Generation::Stored(_))
        };
        let agree = |a: &Vec<Value>, b: &Vec<Value>| {
            (0..a.len()).all(|at| is_settled_later(at) || a[at] == b[at])
        };
        let start = self.resolver.pick(self.row, Stake::Row, starts, agree);
        self.cells(&start, versions, &assigned)
    }

    /// Every version counts as having assigned the columns `assigned`.
    fn cells(
        &mut self,
        start: &[Value],
        versions: &[Version],
        assigned: &[usize],
    ) -> SqlResult<Row> {
        let (locale, mut row) = (self.ancestor.locale(), start.to_vec());
        let columns = &self.ancestor.catalog().table(self.row.0).columns;
        for (at, column) in columns.iter().enumerate() {
            if matches!(column.generation, Generation::Stored(_)) {
                continue;
            }
            let (mut wishes, mut adders, mut total) = (Vec::new(), Vec::new(), start[at].clone());
            for (session, own) in versions {
                match if assigned.contains(&at) { CellWrite::Assigned } else { own.cell_writes[at] }
                {
                    CellWrite::Kept => {}
                    CellWrite::Assigned => wishes.push((vec![*session], own.row[at].clone())),
                    CellWrite::Added => {
                        let before = own.birth.as_ref().map_or(&start[at], |birth| &birth.row[at]);
                        total = counter::advance(&total, before, &own.row[at])?;
                        adders.push(*session);
                    }
                }
            }
            if !adders.is_empty() || wishes.is_empty() {
                // A sum that does not fit stays as it is, for the check of constraints to find.
                if column.declared.ty.is_number() {
                    let fitted =
                        cast::cast(total.clone(), &column.declared, Coercion::Assignment, locale);
                    total = fitted.unwrap_or(total);
                }
                wishes.push((adders, total));
            }
            row[at] = self.resolver.pick(self.row, Stake::Cell(at), wishes, is_same);
        }
        for (at, column) in columns.iter().enumerate() {
            if let Generation::Stored(expr) = &column.generation
                && let Ok(value) = expr.eval(&mut OneRow::new(&row, locale))
            {
                row[at] = value;
            }
        }
        Ok(row.into())
    }
}
