//! INSERT, UPDATE and DELETE: which rows to change, and into what.

use super::query::GO_ON;
use super::row_lock::RowRequest;
use super::{Bound, Outcome, Query};
use crate::mvcc::rules::OnChangedRow;
use crate::mvcc::version::VersionId;
use crate::sql::catalog::TableId;
use crate::sql::expr::Expr;
use crate::sql::plan::{Action, Assignments, IfLocked, Node, OnConflict, RowLock, Write};
use crate::sql::value::Row;
use crate::sql::{SqlError, SqlState};

impl Query<'_, '_> {
    /// Returns the RETURNING row, empty or not, of each row that was changed.
    pub(super) fn write(&mut self, write: &Write) -> Outcome<Vec<Row>> {
        let mut returned = Vec::new();
        let mut report = |query: &mut Self, changed: Option<Row>| {
            if let Some(row) = changed {
                query.bind(write.target, row);
                returned.push(query.project(&write.returning)?);
            }
            GO_ON
        };
        let (from, set) = match &write.action {
            Action::Update { from, set } => (from, Some(set)),
            Action::Delete { from } => (from, None),
            Action::Insert { input, source, values, on_conflict } => {
                let _ = self.produce(*input, &mut |query, given| {
                    query.bind(*source, given);
                    let values = Expr::eval_all(values, query)?;
                    let row = query.executor.completed(write.table, values)?;
                    let inserted = query.insert(write, row, on_conflict.as_ref())?;
                    report(query, inserted)
                })?;
                return Ok(returned);
            }
        };
        let _ = self.combinations(from, &mut |query| {
            let seen = query.frame.clone();
            let changed = query.change(write, from, set)?;
            let flow = report(query, changed);
            query.frame = seen;
            flow
        })?;
        Ok(returned)
    }

    /// Updates the row at hand, or without `set` deletes it.
    fn change(
        &mut self,
        write: &Write,
        from: &Node,
        set: Option<&Assignments>,
    ) -> Outcome<Option<Row>> {
        let table = write.table;
        while let Bound { row: Some(old), version: Some(version) } =
            self.frame[write.target.0].clone()
        {
            let drawn = self.executor.once(
                |journal| &mut journal.draw_counts,
                |executor| Ok(executor.journal.draws.len()),
            )?;
            let new = set.map(|set| self.updated(table, &old, set)).transpose()?;
            let mode = self.executor.lock_for_change(table, &old, new.as_ref());
            match self.executor.lock_row(RowRequest {
                table,
                version,
                mode,
                if_locked: IfLocked::Wait,
                to_write: true,
            })? {
                Some(locked) if locked == version => {
                    let stored = &self.executor.heap(table)[version];
                    if self.crosscheck.is_some_and(|snapshot| !snapshot.includes(&stored.started)) {
                        return Err(self
                            .executor
                            .first_updater_won(table, version, stored.started.txn.session, "update")
                            .into());
                    }
                    self.executor.store(
                        table,
                        self.snapshot.stamp(),
                        Some(version),
                        new.clone(),
                    )?;
                    return Ok(new.or(Some(old)));
                }
                newer => {
                    let still_fits = newer.map_or(Ok(false), |newer| {
                        self.recheck(&[(write.target, table, newer)], from)
                    })?;
                    // What was drawn for the old version is thrown away, so a replay must not get it.
                    self.executor.once(
                        |journal| &mut journal.steps,
                        |executor| {
                            executor.journal.draws.truncate(drawn);
                            Ok(())
                        },
                    )?;
                    if !still_fits {
                        break;
                    }
                }
            }
        }
        Ok(None)
    }

    fn updated(&mut self, table: TableId, old: &Row, set: &Assignments) -> Outcome<Row> {
        let mut values = old.to_vec();
        for (column, expr) in set {
            values[*column] = expr.eval(self)?;
        }
        Ok(self.executor.completed(table, values)?)
    }

    fn insert(
        &mut self,
        write: &Write,
        row: Row,
        on_conflict: Option<&OnConflict>,
    ) -> Outcome<Option<Row>> {
        let (table, stamp) = (write.table, self.snapshot.stamp());
        let existing = on_conflict
            .map(|clause| self.conflicting_row(table, &row, clause))
            .transpose()?
            .flatten();
        let Some(version) = existing else {
            self.executor.store(table, stamp, None, Some(row.clone()))?;
            return Ok(Some(row));
        };
        let Some(update) = on_conflict.and_then(|clause| clause.update.as_ref()) else {
            return Ok(None);
        };
        let old = self.executor.heap(table)[version].values.clone();
        self.bind(update.excluded, row);
        self.bind(write.target, old.clone());
        if !Expr::all_hold(&update.condition, self)? {
            return Ok(None);
        }
        let new = self.updated(table, &old, &update.set)?;
        self.executor.store(table, stamp, Some(version), Some(new.clone()))?;
        Ok(Some(new))
    }

    /// The row that ON CONFLICT runs into, locked if it is to be updated. An index finds it, so
    /// it may be one that the snapshot cannot see. Only read committed can work with such a row.
    fn conflicting_row(
        &mut self,
        table: TableId,
        row: &Row,
        clause: &OnConflict,
    ) -> Outcome<Option<VersionId>> {
        let snapshot = self.snapshot;
        self.executor.once(
            |journal| &mut journal.versions,
            |executor| {
                let mut duplicates = clause
                    .arbiters
                    .iter()
                    .map(|index| executor.duplicate_of(table, *index, row, None));
                let Some(version) = duplicates.find_map(Result::transpose).transpose()? else {
                    executor.state.locks.queues.give_up_turns(executor.session, None);
                    return Ok(None);
                };
                let started = executor.heap(table)[version].started;
                if let Some(update) = &clause.update {
                    if started == snapshot.stamp() {
                        return Err(SqlError::new(
                            SqlState::CARDINALITY,
                            "ON CONFLICT DO UPDATE command cannot affect row a second time",
                        )
                        .into());
                    }
                    let definition = executor.schema.catalog.table(table);
                    let sets_key =
                        update.set.iter().any(|(column, _)| definition.is_key_column(*column));
                    let mode = if sets_key { RowLock::Update } else { RowLock::NoKeyUpdate };
                    executor.try_lock_row(RowRequest {
                        table,
                        version,
                        mode,
                        if_locked: IfLocked::Wait,
                        to_write: true,
                    })?;
                }
                if executor.rules().on_changed_row == OnChangedRow::Fail
                    && started.commit.is_some()
                    && !snapshot.includes(&started)
                {
                    return Err(executor
                        .first_updater_won(table, version, started.txn.session, "update")
                        .into());
                }
                Ok(Some(version))
            },
        )
    }
}
