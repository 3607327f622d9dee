//! Checking a merge against the schema. Only changed rows are suspects: the ancestor may have rows
//! that a `NOT VALID` constraint spares.

use std::collections::BTreeSet;

use itertools::Itertools;
use sqlparser::ast::ReferentialAction;

use super::changes::unique_key;
use super::merge::Merged;
use super::outcome::{Breach, Constraint, ConstraintKind};
use crate::mvcc::{Database, VersionId};
use crate::sql::catalog::{Exclusion, ForeignKey, Generation, Index, TableId};
use crate::sql::expr::{Expr, OneRow};
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Row, Value};

/// The ancestor with a merge laid over it.
pub struct State<'a> {
    pub ancestor: &'a Database,
    pub merged: &'a Merged,
}

/// `None` for a reference with a NULL in it, which points at nothing.
fn reference(row: &Row, columns: &[usize]) -> Option<Vec<Value>> {
    columns.iter().map(|at| Some(row[*at].clone()).filter(|value| !value.is_null())).collect()
}

/// Whether any constraint concerns this table.
pub fn is_constrained(database: &Database, id: TableId) -> bool {
    let (catalog, table) = (database.catalog(), database.catalog().table(id));
    !table.checks.is_empty()
        || table.columns.iter().any(|column| column.not_null)
        || table.indexes.iter().any(|index| index.unique && !index.keys.is_empty())
        || catalog.foreign_keys.iter().any(|key| key.child == id)
        || catalog.exclusions.iter().any(|exclusion| exclusion.table == id)
}

impl<'a> State<'a> {
    fn removed(&self, table: TableId) -> impl Iterator<Item = &'a (VersionId, Row)> {
        self.merged.iter().filter(move |(row, _)| row.0 == table).flat_map(|(_, row)| &row.old)
    }

    fn added(&self, table: TableId) -> impl Iterator<Item = &'a Row> {
        self.merged.iter().filter(move |(row, _)| row.0 == table).flat_map(|(_, row)| &row.new)
    }

    /// The added rows come first.
    pub fn rows(&self, table: TableId) -> impl Iterator<Item = &'a Row> {
        let removed: BTreeSet<VersionId> = self.removed(table).map(|(id, _)| *id).collect();
        let kept = self.ancestor.rows(table).filter(move |(id, _)| !removed.contains(id));
        self.added(table).chain(kept.map(|(_, row)| row))
    }

    /// At most one for each constraint.
    pub fn breaches(&self) -> Vec<Breach> {
        let catalog = self.ancestor.catalog();
        let mut breaches = Vec::new();
        for table in self.merged.keys().map(|(table, _)| *table).dedup() {
            breaches.extend(self.of_single_rows(table));
            let indexes = catalog.table(table).indexes.iter().filter(|index| index.unique);
            breaches.extend(indexes.filter_map(|index| self.duplicate(table, index)));
        }
        breaches.extend(catalog.exclusions.iter().filter_map(|own| self.overlap(own)));
        breaches.extend(catalog.foreign_keys.iter().filter_map(|key| self.orphan(key)));
        breaches
    }

    fn breach(&self, kind: ConstraintKind, name: &str, table: TableId, rows: &[&Row]) -> Breach {
        Breach::Constraint(Constraint {
            kind,
            name: self.ancestor.catalog().spelled(name).to_owned(),
            table: self.ancestor.number_of(table),
            rows: rows.iter().map(|row| self.ancestor.print(row)).collect(),
        })
    }

    fn of_single_rows(&self, id: TableId) -> Vec<Breach> {
        let (table, locale) = (self.ancestor.catalog().table(id), self.ancestor.locale());
        let mut breaches = Vec::new();
        let mut test = |kind, name: &str, is_broken: &dyn Fn(&Row) -> bool| {
            let culprit = self.added(id).find(|row| is_broken(row));
            breaches.extend(culprit.map(|row| self.breach(kind, name, id, &[row])));
        };
        let eval = |expr: &Expr, row: &Row| expr.eval(&mut OneRow::new(row, locale));
        for (at, column) in table.columns.iter().enumerate() {
            test(ConstraintKind::NotNull, &column.name, &|row| {
                column.not_null && row[at].is_null()
            });
            test(ConstraintKind::Range, &column.name, &|row| match &column.generation {
                Generation::Stored(expr) => eval(expr, row).is_err(),
                _ => {
                    column.declared.ty.is_number()
                        && cast::cast(
                            row[at].clone(),
                            &column.declared,
                            Coercion::Assignment,
                            locale,
                        )
                        .is_err()
                }
            });
        }
        for check in &table.checks {
            // NULL passes a CHECK, and an error does not.
            test(ConstraintKind::Check, &check.name, &|row| {
                !eval(&check.condition, row).is_ok_and(|truth| truth != Value::Bool(false))
            });
        }
        breaches
    }

    fn duplicate(&self, table: TableId, index: &Index) -> Option<Breach> {
        let key = |row: &Row| unique_key(self.ancestor, index, row);
        let suspects: BTreeSet<_> = self.added(table).filter_map(key).collect();
        suspects.first()?;
        let keyed = self.rows(table).filter_map(|row| Some((key(row)?, row)));
        let sorted = keyed.filter(|(key, _)| suspects.contains(key)).sorted().collect_vec();
        let twins = sorted.chunk_by(|a, b| a.0 == b.0).find(|twins| twins.len() > 1)?;
        let kind = if index.primary { ConstraintKind::PrimaryKey } else { ConstraintKind::Unique };
        Some(self.breach(
            kind,
            &index.name,
            table,
            &twins.iter().map(|(_, row)| *row).collect_vec(),
        ))
    }

    fn overlap(&self, exclusion: &Exclusion) -> Option<Breach> {
        let (table, locale) = (exclusion.table, self.ancestor.locale());
        self.added(table).next()?;
        let key = |row: &Row| exclusion.key_of(row, locale).ok()?;
        let keyed = self.rows(table).map(|row| (row, key(row))).collect_vec();
        let rivals = (0..self.added(table).count()).find_map(|at| {
            let (row, ours) = (keyed[at].0, keyed[at].1.as_ref()?);
            let is_rival = |theirs: &Row| exclusion.conflict(ours, theirs, locale).unwrap_or(true);
            keyed[at + 1..]
                .iter()
                .find(|(_, key)| key.as_ref().is_some_and(is_rival))
                .map(|(rival, _)| [row, *rival])
        })?;
        let kind =
            if exclusion.is_unique { ConstraintKind::Unique } else { ConstraintKind::Exclusion };
        Some(self.breach(kind, &exclusion.name, table, &rivals))
    }

    fn orphan(&self, key: &ForeignKey) -> Option<Breach> {
        let of_child = |row: &Row| reference(row, &key.child_columns);
        let of_parent = |row: &Row| reference(row, &key.parent_columns);
        let withdrawn: BTreeSet<_> =
            self.removed(key.parent).filter_map(|(_, row)| of_parent(row)).collect();
        let inherited: BTreeSet<_> =
            self.removed(key.child).filter_map(|(_, row)| of_child(row)).collect();
        let made =
            self.added(key.child).filter_map(of_child).filter(|own| !inherited.contains(own));
        let mut missing: BTreeSet<_> = made.chain(withdrawn).collect();
        missing.first()?;
        self.rows(key.parent)
            .filter_map(of_parent)
            .for_each(|present| _ = missing.remove(&present));
        missing.first()?;
        let is_orphan = |row: &&Row| of_child(row).is_some_and(|own| missing.contains(&own));
        let orphan = self.rows(key.child).find(is_orphan)?;
        let acts =
            |action| !matches!(action, ReferentialAction::NoAction | ReferentialAction::Restrict);
        let kind = ConstraintKind::ForeignKey {
            parent: self.ancestor.number_of(key.parent),
            has_action: acts(key.on_delete) || acts(key.on_update),
        };
        Some(self.breach(kind, &key.name, key.child, &[orphan]))
    }
}
