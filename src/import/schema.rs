//! The dump's tables, and whose key each column holds.

use heck::ToSnakeCase;
use itertools::Itertools;

use super::places::{self, Place};
use crate::engine::{Dialect, TableInfo, TextRow};
use crate::scenario::ForeignKey;

/// The dump, as an engine has loaded it.
pub struct Schema {
    pub dialect: Dialect,
    pub tables: Vec<TableInfo>,
    pub rows: Vec<Vec<TextRow>>,
    pub foreign_keys: Vec<ForeignKey>,
}

impl Schema {
    pub fn key_of(&self, table: usize) -> Option<usize> {
        self.tables[table].primary_key.as_ref()?.iter().copied().exactly_one().ok()
    }

    /// The table whose key this column holds. Rails's `order_id` often has no constraint to say so.
    fn parent(&self, table: usize, column: usize) -> Option<usize> {
        let name = &self.tables[table].columns[column];
        let named = |name: &str| places::table_named(&self.tables, name);
        let is_own = |key: &&ForeignKey| {
            named(&key.child) == Some(table) && key.column.eq_ignore_ascii_case(name)
        };
        if let Some(key) = self.foreign_keys.iter().find(is_own) {
            let parent = named(&key.parent)?;
            let is_to_key =
                |to: &String| places::column_named(&self.tables[parent], to) == self.key_of(parent);
            return key.parent_column.as_ref().is_none_or(is_to_key).then_some(parent);
        }
        self.table_for(name.strip_suffix("_id").filter(|_| self.key_of(table) != Some(column))?)
    }

    /// The table that generates what this column holds. A key may itself be a foreign key.
    pub fn origin(&self, table: usize, column: usize) -> Option<usize> {
        let first =
            self.parent(table, column).or((self.key_of(table) == Some(column)).then_some(table));
        let next = |table: &usize| self.parent(*table, self.key_of(*table)?);
        std::iter::successors(first, next).take(self.tables.len()).last()
    }

    pub fn holds_key(&self, place: &Place) -> bool {
        self.origin(place.table, place.column).is_some()
    }

    /// A column such as Django's `object_id` or Rails's `commentable_id` may hold any table's key.
    pub fn is_polymorphic(&self, place: &Place) -> bool {
        let table = &self.tables[place.table];
        let stem = table.columns[place.column].strip_suffix("_id");
        stem.is_some_and(|stem| {
            stem == "object" || places::column_named(table, &format!("{stem}_type")).is_some()
        })
    }

    /// The table that `order` or `LineItem` stands for.
    pub fn table_for(&self, stem: &str) -> Option<usize> {
        let stem = stem.to_snake_case();
        let names = [
            format!("{stem}s"),
            format!("{stem}es"),
            format!("{}ies", stem.trim_end_matches('y')),
            stem,
        ];
        names.iter().find_map(|name| places::table_named(&self.tables, name))
    }

    pub fn has_key(&self, table: usize, value: &str) -> bool {
        self.key_of(table)
            .is_none_or(|key| self.rows[table].iter().any(|row| row[key].as_deref() == Some(value)))
    }
}
