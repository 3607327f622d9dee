//! Foreign keys, which MySQL checks at once, with a locking read before it writes each row.
//!
//! A child's insert leaves a shared lock on its parent's record. That is the whole row if the key
//! is the primary one, so two who insert a child and then update the parent will deadlock.

use itertools::Itertools;
use sqlparser::ast::ReferentialAction;

use super::read::Lookup;
use super::row::RowWrite;
use crate::mvcc::exec::query::{GO_ON, STOP};
use crate::mvcc::exec::{Halt, Outcome, Query};
use crate::mvcc::innodb::record::CLUSTERED;
use crate::mvcc::key::is_same;
use crate::mvcc::version::VersionId;
use crate::sql::catalog::{ForeignKey, TableId};
use crate::sql::lock::{Mode, Purpose};
use crate::sql::mysql_error::MysqlError;
use crate::sql::value::{Row, Value};

const DEEPEST_CASCADE: usize = 15;

/// A step of a cascade: the foreign key that it followed, and the parent that it came from.
pub type Cascaded = (usize, TableId, VersionId);

fn values_at(row: &[Value], columns: &[usize]) -> Vec<Value> {
    columns.iter().map(|at| row[*at].clone()).collect()
}

impl Query<'_, '_> {
    pub(super) fn keep_foreign_keys(&mut self, write: &RowWrite) -> Outcome<()> {
        if !self.executor.state.sessions[self.executor.session].mysql.checks_foreign_keys() {
            return Ok(());
        }
        let keys = self.executor.schema.catalog.foreign_keys.iter().enumerate();
        for (at, key) in keys.clone().filter(|(_, key)| key.parent == write.table) {
            self.see_to_children(write, at, key)?;
        }
        // The parent that cascades to here has yet to be written.
        let is_due = |(at, key): &(usize, &ForeignKey)| {
            key.child == write.table && write.cascade.last().is_none_or(|last| last.0 != *at)
        };
        keys.filter(is_due).try_for_each(|(_, key)| self.check_parent(write, key))
    }

    fn check_parent(&mut self, write: &RowWrite, key: &ForeignKey) -> Outcome<()> {
        let Some(new) = write.new else { return Ok(()) };
        let wanted = values_at(new, &key.child_columns);
        let is_kept =
            write.old.is_some_and(|(_, old)| is_same(&values_at(old, &key.child_columns), &wanted));
        let is_own_parent =
            key.parent == key.child && values_at(new, &key.parent_columns) == wanted;
        if is_kept || is_own_parent || wanted.contains(&Value::Null) {
            return Ok(());
        }
        let lookup = self.relatives(key.parent, &key.parent_columns, &wanted, Mode::Shared);
        match self.look_up(lookup, &mut |_, _, _| STOP)?.is_break() {
            true => Ok(()),
            false => {
                Err(self.violation(key, MysqlError::LACKS_PARENT, "add or update a child row"))
            }
        }
    }

    fn see_to_children(&mut self, write: &RowWrite, at: usize, key: &ForeignKey) -> Outcome<()> {
        let Some((parent, old)) = write.old else { return Ok(()) };
        let (old, new) = (
            values_at(old, &key.parent_columns),
            write.new.map(|row| values_at(row, &key.parent_columns)),
        );
        let is_kept = write
            .new
            .or(write.replaced_by)
            .is_some_and(|row| is_same(&values_at(row, &key.parent_columns), &old));
        if is_kept || old.contains(&Value::Null) {
            return Ok(());
        }
        // What becomes of a child's key: `Some(None)` deletes the child.
        let fate = match if new.is_some() { key.on_update } else { key.on_delete } {
            ReferentialAction::Cascade => Some(new),
            ReferentialAction::SetNull => Some(Some(vec![Value::Null; old.len()])),
            _ => None,
        };
        let path = [write.cascade, &[(at, write.table, parent)]].concat();
        let lookup = self.relatives(
            key.child,
            &key.child_columns,
            &old,
            if fate.is_some() { Mode::Exclusive } else { Mode::Shared },
        );
        let _ = self.look_up(lookup, &mut |query, child, values| {
            // An update may not come back to a table that it has passed through.
            let comes_back =
                write.new.is_some() && path.iter().any(|(_, table, _)| *table == key.child);
            let Some(fate) = fate.as_ref().filter(|_| !comes_back) else {
                return Err(query.violation(
                    key,
                    MysqlError::HAS_CHILD,
                    "delete or update a parent row",
                ));
            };
            if path.len() >= DEEPEST_CASCADE {
                let message = format!(
                    "Foreign key cascade delete/update exceeds max depth of {DEEPEST_CASCADE}."
                );
                return Err(MysqlError::CASCADE_DEPTH.saying(message).into());
            }
            if path.iter().any(|(_, table, row)| (*table, *row) == (key.child, child)) {
                return GO_ON;
            }
            let new = fate.as_ref().map(|replacement| {
                let mut new = values.to_vec();
                key.child_columns
                    .iter()
                    .zip(replacement)
                    .for_each(|(at, value)| new[*at] = value.clone());
                Row::from(new)
            });
            query.write_or_fail(&RowWrite {
                cascade: &path,
                ..RowWrite::new(key.child, Some((child, &values)), new.as_ref())
            })?;
            GO_ON
        })?;
        Ok(())
    }

    fn relatives<'k>(
        &self,
        table: TableId,
        columns: &[usize],
        key: &'k [Value],
        mode: Mode,
    ) -> Lookup<'k> {
        let index = self
            .executor
            .schema
            .catalog
            .table(table)
            .index_starting_with(columns)
            .unwrap_or(CLUSTERED);
        Lookup { table, index, key, mode, purpose: Purpose::ForeignKey }
    }

    fn violation(&self, key: &ForeignKey, error: MysqlError, action: &str) -> Halt {
        let (schema, catalog) = (self.executor.schema, &self.executor.schema.catalog);
        let named = |table: TableId, columns: &[usize]| {
            let columns = columns
                .iter()
                .map(|at| catalog.spelled(&catalog.table(table).columns[*at].name))
                .join(", ");
            format!("{} ({columns})", schema.table_name(table))
        };
        let (child, parent) =
            (named(key.child, &key.child_columns), named(key.parent, &key.parent_columns));
        error
            .saying(format!(
                "Cannot {action}: a foreign key constraint fails ({}: {child} REFERENCES {parent})",
                key.name
            ))
            .into()
    }
}
