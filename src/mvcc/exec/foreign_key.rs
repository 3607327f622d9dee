//! Foreign keys. As in PostgreSQL, each check is a small query that runs when the statement ends,
//! and it takes row locks that the application never wrote: KEY SHARE on the parent of every new
//! child. Many a surprising deadlock has one of these in it.

use itertools::Itertools;
use sqlparser::ast::ReferentialAction as Action;

use super::{Executor, Halt, Outcome, Query};
use crate::mvcc::check::{Check, KeyEvent, Side};
use crate::mvcc::rules::Reads;
use crate::mvcc::version::{Snapshot, Version, VersionId};
use crate::sql::catalog::{ForeignKey, TableId};
use crate::sql::expr::Source;
use crate::sql::plan::IfLocked;
use crate::sql::routine::Variables;
use crate::sql::token::quote_name;
use crate::sql::value::{Row, Value};
use crate::sql::{SqlError, SqlState};

impl KeyEvent {
    /// Only then can it be deferred.
    pub(super) fn only_checks(&self, key: &ForeignKey) -> bool {
        self.action(key) == Action::NoAction
    }

    fn action(&self, key: &ForeignKey) -> Action {
        match (self.side, &self.new) {
            (Side::Child, _) => Action::NoAction,
            (Side::Parent, Some(_)) => key.on_update,
            (Side::Parent, None) => key.on_delete,
        }
    }
}

impl Executor<'_> {
    pub(super) fn queue_key_events(
        &mut self,
        table: TableId,
        old: Option<&Version>,
        new: Option<(VersionId, Row)>,
    ) {
        let (old_row, new_row) =
            (old.map(|version| &version.values), new.as_ref().map(|(_, row)| row));
        for (foreign_key, key) in self.schema.catalog.foreign_keys.iter().enumerate() {
            let complete = |row: Option<&Row>, columns: &[usize]| {
                row.is_some_and(|row| columns.iter().all(|at| !row[*at].is_null()))
            };
            let kept = |columns: &[usize], same: fn(&Value, &Value) -> bool| {
                old_row
                    .zip(new_row)
                    .is_some_and(|(old, new)| columns.iter().all(|at| same(&old[*at], &new[*at])))
            };
            let event = |side| {
                Check::Key(KeyEvent { foreign_key, side, old: old_row.cloned(), new: new.clone() })
            };
            if key.parent == table
                && complete(old_row, &key.parent_columns)
                && !kept(&key.parent_columns, Value::is_identical)
            {
                self.events.push_back(event(Side::Parent));
            }
            // Replacing a version of one's own cancels its check, so the new one needs its own.
            let was_checked = old.is_some_and(|version| version.started.commit.is_some());
            if key.child == table
                && complete(new_row, &key.child_columns)
                && !(was_checked && kept(&key.child_columns, Value::eq))
            {
                self.events.push_back(event(Side::Child));
            }
        }
    }

    pub(super) fn enforce(&mut self, event: &KeyEvent) -> Outcome<()> {
        let catalog = &self.schema.catalog;
        let key = &catalog.foreign_keys[event.foreign_key];
        let (child, parent) = (catalog.table(key.child), catalog.table(key.parent));
        let names = |table: TableId, columns: &[usize]| {
            columns
                .iter()
                .map(|at| quote_name(&catalog.table(table).columns[*at].name))
                .collect_vec()
        };
        let (child_key, parent_key) =
            (names(key.child, &key.child_columns), names(key.parent, &key.parent_columns));
        let matching = |own: &[String], row: &str, other: &[String]| {
            own.iter()
                .zip(other)
                .map(|(own, other)| format!("x.{own} = {row}.{other}"))
                .join(" AND ")
        };
        let find = |table: &str, condition: String| {
            format!("SELECT 1 FROM {} x WHERE {condition} FOR KEY SHARE", quote_name(table))
        };
        let violation = |message: String| Err(SqlError::new(SqlState::FOREIGN_KEY, message).into());

        if event.side == Side::Child {
            let is_current = self.once(
                |journal| &mut journal.versions,
                |executor| {
                    Ok(event
                        .new
                        .as_ref()
                        .map(|(id, _)| *id)
                        .filter(|id| executor.heap(key.child)[*id].ended.is_none()))
                },
            )?;
            if is_current.is_some()
                && !self.run_check(
                    &find(&parent.name, matching(&parent_key, "new", &child_key)),
                    event,
                    key.parent,
                )?
            {
                return violation(format!(
                    "insert or update on table \"{}\" violates foreign key constraint \"{}\"",
                    child.name, key.name
                ));
            }
            return Ok(());
        }
        let (action, children) = (event.action(key), matching(&child_key, "old", &parent_key));
        let assignment = |(own, other): (&String, &String)| match action {
            Action::Cascade => format!("{own} = new.{other}"),
            Action::SetNull => format!("{own} = NULL"),
            _ => format!("{own} = DEFAULT"),
        };
        if matches!(action, Action::Cascade | Action::SetNull | Action::SetDefault) {
            let sql = match (action, &event.new) {
                (Action::Cascade, None) => {
                    format!("DELETE FROM {} x WHERE {children}", quote_name(&child.name))
                }
                _ => format!(
                    "UPDATE {} x SET {} WHERE {children}",
                    quote_name(&child.name),
                    child_key.iter().zip(&parent_key).map(assignment).join(", ")
                ),
            };
            self.run_check(&sql, event, key.child)?;
        }
        if matches!(action, Action::Cascade | Action::SetNull) {
            return Ok(());
        }
        let replaced = action != Action::Restrict
            && self.run_check(
                &find(&parent.name, matching(&parent_key, "old", &parent_key)),
                event,
                key.parent,
            )?;
        if !replaced && self.run_check(&find(&child.name, children), event, key.child)? {
            return violation(format!(
                "update or delete on table \"{}\" violates foreign key constraint \"{}\" on table \"{}\"",
                parent.name, key.name, child.name
            ));
        }
        Ok(())
    }

    /// Runs a query on `target` about the changed row, and says whether it found anything.
    ///
    /// A parent's check must see children that are newer than the transaction's snapshot, or it
    /// would orphan them. So it reads the latest commits; but a cascade may not change such a row.
    fn run_check(&mut self, sql: &str, event: &KeyEvent, target: TableId) -> Outcome<bool> {
        let key = &self.schema.catalog.foreign_keys[event.foreign_key];
        let changed = if event.side == Side::Parent { key.parent } else { key.child };
        let fields = ["old", "new"]
            .into_iter()
            .cartesian_product(&self.schema.catalog.table(changed).columns);
        let fields = fields
            .map(|(record, column)| {
                (Some(record.to_owned()), column.name.clone(), column.declared.ty.clone())
            })
            .collect();
        let prepared = self.schema.prepare_within(sql, &Variables { fields, columns_win: true })?;
        let new = event.new.as_ref().map(|(_, row)| row);
        let old_and_new: Row = [event.old.as_ref().or(new), new]
            .into_iter()
            .flatten()
            .flat_map(|row| row.iter().cloned())
            .collect();
        let run = |executor: &mut Self| {
            executor.lock_tables(&prepared.plan.table_locks, IfLocked::Wait)?;
            let snapshot = match event.side {
                Side::Parent => executor.latest_snapshot()?,
                Side::Child => executor.next_snapshot()?,
            };
            let own = executor
                .txn()
                .snapshot
                .filter(|_| executor.rules().reads == Reads::TransactionSnapshot);
            let mut query = Query::new(executor, &prepared.plan, snapshot);
            query.crosscheck = own.map(|commits| Snapshot { commits, ..snapshot });
            query.checks_key = true;
            query.bind(Source::OWN_ROW, old_and_new);
            query.run(1)
        };
        match run(self) {
            Ok((rows, _)) => Ok(!rows.is_empty()),
            Err(Halt::Wait(mut blocked)) => {
                blocked.foreign_key = Some(self.schema.catalog.table(target).name.clone());
                Err(Halt::Wait(blocked))
            }
            Err(error) => Err(error),
        }
    }
}
