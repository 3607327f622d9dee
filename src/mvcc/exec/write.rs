//! INSERT, UPDATE, DELETE and MERGE: which rows to change, and into what.

use std::collections::BTreeSet;

use super::query::GO_ON;
use super::row_lock::RowRequest;
use super::{Bound, Outcome, Query};
use crate::mvcc::check::Change;
use crate::mvcc::rules::OnChangedRow;
use crate::mvcc::version::VersionId;
use crate::sql::catalog::TableId;
use crate::sql::expr::Expr;
use crate::sql::plan::{
    Action, Assignments, IfLocked, MergeClause, MergeStep, Node, OnConflict, RowLock, Write,
};
use crate::sql::routine::Event;
use crate::sql::value::Row;
use crate::sql::{SqlError, SqlState};

/// What came of trying to change the row at hand.
enum Tried {
    Done(Option<Row>),
    /// A commit had replaced it. The newer version still fits, and is at hand now.
    Newer,
    Gone,
}

impl Query<'_, '_> {
    /// Returns the RETURNING row, empty or not, of each row that was changed.
    pub(super) fn write(&mut self, write: &Write) -> Outcome<Vec<Row>> {
        let has_triggers = !self.executor.schema.catalog.table(write.table).triggers.is_empty();
        let events = if has_triggers { write.action.events() } else { Vec::new() };
        let whole = |(event, assigned)| Change {
            table: write.table,
            event,
            assigned,
            old: None,
            new: None,
            snapshot: self.snapshot,
        };
        let wholes: Vec<Change> = events.into_iter().map(whole).collect();
        wholes.iter().try_for_each(|whole| self.executor.before(whole.clone()).map(drop))?;
        let returned = self.write_rows(write)?;
        wholes.iter().rev().for_each(|whole| self.executor.queue_after(whole));
        Ok(returned)
    }

    fn write_rows(&mut self, write: &Write) -> Outcome<Vec<Row>> {
        let (mut returned, mut merged) = (Vec::new(), BTreeSet::new());
        let mut report = |query: &mut Self, changed: Option<Row>| {
            if let Some(row) = changed {
                query.bind(write.target, row);
                returned.push(query.project(&write.returning)?);
            }
            GO_ON
        };
        let _ = match &write.action {
            Action::Insert { input, source, values, on_conflict } => {
                self.produce(*input, &mut |query, given| {
                    query.bind(*source, given);
                    let inserted = query.insert(write, values, on_conflict.as_ref())?;
                    report(query, inserted)
                })?
            }
            Action::Update { from, .. } | Action::Delete { from } | Action::Merge { from, .. } => {
                self.combinations(from, &mut |query| {
                    let seen = query.frame.clone();
                    let changed = match &write.action {
                        Action::Merge { matched, unmatched, .. } => {
                            query.merge(write, from, [matched, unmatched], &mut merged)?
                        }
                        Action::Update { set, .. } => query.change(write, from, Some(set))?,
                        _ => query.change(write, from, None)?,
                    };
                    let flow = report(query, changed);
                    query.frame = seen;
                    flow
                })?
            }
        };
        Ok(returned)
    }

    /// Unlike ON CONFLICT, MERGE finds its row by the snapshot. So two that see no match both insert.
    fn merge(
        &mut self,
        write: &Write,
        from: &Node,
        [matched, unmatched]: [&[MergeClause]; 2],
        merged: &mut BTreeSet<VersionId>,
    ) -> Outcome<Option<Row>> {
        while let Some(version) = self.frame[write.target.0].version {
            let set = match self.first_that_holds(matched)? {
                Some(MergeStep::Update(set)) => Some(set),
                Some(MergeStep::Delete) => None,
                _ => return Ok(None),
            };
            if !merged.insert(version) {
                return Err(SqlError::new(
                    SqlState::CARDINALITY,
                    "MERGE command cannot affect row a second time",
                )
                .into());
            }
            match self.try_change(write, from, set)? {
                Tried::Done(row) => return Ok(row),
                Tried::Newer => {}
                Tried::Gone => break,
            }
        }
        match self.first_that_holds(unmatched)? {
            Some(MergeStep::Insert(values)) => self.insert(write, values, None),
            _ => Ok(None),
        }
    }

    fn first_that_holds<'c>(
        &mut self,
        clauses: &'c [MergeClause],
    ) -> Outcome<Option<&'c MergeStep>> {
        for clause in clauses {
            if Expr::all_hold(&clause.condition, self)? {
                return Ok(Some(&clause.step));
            }
        }
        Ok(None)
    }

    /// Updates the row at hand, or without `set` deletes it.
    fn change(
        &mut self,
        write: &Write,
        from: &Node,
        set: Option<&Assignments>,
    ) -> Outcome<Option<Row>> {
        loop {
            match self.try_change(write, from, set)? {
                Tried::Done(row) => return Ok(row),
                Tried::Newer => {}
                Tried::Gone => return Ok(None),
            }
        }
    }

    fn try_change(
        &mut self,
        write: &Write,
        from: &Node,
        set: Option<&Assignments>,
    ) -> Outcome<Tried> {
        let table = write.table;
        let Bound { row: Some(old), version: Some(version) } = self.frame[write.target.0].clone()
        else {
            return Ok(Tried::Gone);
        };
        let drawn = self
            .executor
            .once(|journal| &mut journal.lengths, |executor| Ok(executor.journal.draws.len()))?;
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
                self.announce_update((table, version), write.target, set);
                self.replace(table, version, old, new.zip(set)).map(Tried::Done)
            }
            newer => {
                self.restart_if_changed(write.target, table, newer, from)?;
                let still_fits = newer.map_or(Ok(false), |newer| {
                    self.recheck(&[(write.target, table, newer)], from)
                })?;
                // What was drawn for the old version is thrown away, so a replay must not get it.
                self.executor.do_once(|executor| {
                    executor.journal.draws.truncate(drawn);
                    Ok(())
                })?;
                Ok(if still_fits { Tried::Newer } else { Tried::Gone })
            }
        }
    }

    /// Ends a version that the transaction has locked, unless a trigger objects. Gives the row to report.
    fn replace(
        &mut self,
        table: TableId,
        version: VersionId,
        old: Row,
        new: Option<(Row, &Assignments)>,
    ) -> Outcome<Option<Row>> {
        let event = if new.is_some() { Event::Update } else { Event::Delete };
        let assigned = new.iter().flat_map(|(_, set)| *set).map(|(column, _)| *column).collect();
        let change = Change {
            table,
            event,
            assigned,
            old: Some(old),
            new: new.map(|(row, _)| row),
            snapshot: self.snapshot,
        };
        let Some(change) = self.after_triggers(change)? else { return Ok(None) };
        self.store(&change, Some(version))?;
        Ok(change.new.or(change.old))
    }

    /// The constraints are for the row that the BEFORE triggers leave.
    fn after_triggers(&mut self, change: Change) -> Outcome<Option<Change>> {
        let is_checked = change.old.is_some()
            && self.executor.schema.catalog.table(change.table).triggers.is_empty();
        let Some(mut change) = self.executor.before(change)? else { return Ok(None) };
        if let Some(row) = change.new.as_mut().filter(|_| !is_checked) {
            *row = self.executor.completed(change.table, row.to_vec())?;
        }
        Ok(Some(change))
    }

    fn store(&mut self, change: &Change, old: Option<VersionId>) -> Outcome<()> {
        self.executor.store(change.table, self.snapshot.stamp(), old, change.new.clone())?;
        self.executor.queue_after(change);
        Ok(())
    }

    fn updated(&mut self, table: TableId, old: &Row, set: &Assignments) -> Outcome<Row> {
        let mut values = old.to_vec();
        for (column, expr) in set {
            values[*column] = expr.eval(self)?;
        }
        // With no trigger to change it first, a row that breaks a constraint fails before it waits.
        let has_triggers = !self.executor.schema.catalog.table(table).triggers.is_empty();
        Ok(if has_triggers { values.into() } else { self.executor.completed(table, values)? })
    }

    fn insert(
        &mut self,
        write: &Write,
        values: &[Expr],
        on_conflict: Option<&OnConflict>,
    ) -> Outcome<Option<Row>> {
        let table = write.table;
        let change = Change {
            table,
            event: Event::Insert,
            assigned: Vec::new(),
            old: None,
            new: Some(self.project(values)?),
            snapshot: self.snapshot,
        };
        let Some(change) = self.after_triggers(change)? else { return Ok(None) };
        let row = change.new.clone().unwrap_or_default();
        let existing = on_conflict
            .map(|clause| self.conflicting_row(table, &row, clause))
            .transpose()?
            .flatten();
        let Some(version) = existing else {
            self.announce_insert(write, &row);
            self.store(&change, None)?;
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
        self.announce_update((table, version), write.target, Some(&update.set));
        self.replace(table, version, old, Some((new, &update.set)))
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
                let duplicate = duplicates.find_map(Result::transpose);
                let rival = |at: &usize| {
                    executor
                        .excluded_by(&executor.schema.catalog.exclusions[*at], row, None)
                        .transpose()
                };
                let found =
                    duplicate.or_else(|| clause.exclusions.iter().find_map(rival)).transpose()?;
                let Some(version) = found else {
                    executor.state.locks.queues.give_up_turns(executor.session, None);
                    executor.enter_ranges(table, row)?;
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
