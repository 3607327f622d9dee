//! Writing one row: its constraints, its versions, its index entries, and who must be told.

use std::sync::Arc;

use super::innodb::RowWrite;
use super::{Executor, Halt, Outcome, wait};
use crate::mvcc::lock::predicate::Predicate;
use crate::mvcc::rules::{Family, ReadLocks};
use crate::mvcc::ssi::Extent;
use crate::mvcc::transaction::Stamped;
use crate::mvcc::version::{Ending, Stamp, Version, VersionId};
use crate::mvcc::waiting::{Blocked, Until};
use crate::sql::catalog::{Generation, Table, TableId};
use crate::sql::expr::OneRow;
use crate::sql::lock::KeyLock;
use crate::sql::plan::{IfLocked, RowLock};
use crate::sql::protocol::{Resource, RowChange};
use crate::sql::value::{Locale, Row, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

const MAX_VERSIONS: usize = 1_000_000;

/// Fills in generated columns, and applies NOT NULL and CHECK.
pub(super) fn check_row(
    table: &Table,
    values: &mut [Value],
    locale: &Locale,
    is_old: bool,
) -> SqlResult<()> {
    for (at, column) in table.columns.iter().enumerate() {
        if let Generation::Stored(expr) = &column.generation {
            values[at] = expr.eval(&mut OneRow::new(values, locale))?;
        }
        if column.not_null && values[at].is_null() {
            let message = format!(
                "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
                column.name, table.name
            );
            return Err(SqlError::new(SqlState::NOT_NULL, message));
        }
    }
    for check in table.checks.iter().filter(|check| !(is_old && check.spares_old_rows)) {
        // Unlike WHERE, a CHECK lets NULL pass.
        if check.condition.eval(&mut OneRow::new(values, locale))? == Value::Bool(false) {
            let message = format!(
                "new row for relation \"{}\" violates check constraint \"{}\"",
                table.name, check.name
            );
            return Err(SqlError::new(SqlState::CHECK, message));
        }
    }
    Ok(())
}

impl Executor<'_> {
    pub(super) fn completed(&self, table: TableId, mut values: Vec<Value>) -> SqlResult<Row> {
        check_row(self.schema.catalog.table(table), &mut values, &self.schema.locale, false)?;
        Ok(values.into())
    }

    pub(super) fn lock_for_change(&self, table: TableId, old: &Row, new: Option<&Row>) -> RowLock {
        let table = self.schema.catalog.table(table);
        match new {
            Some(new)
                if (0..old.len())
                    .all(|at| !table.is_key_column(at) || old[at].is_identical(&new[at])) =>
            {
                RowLock::NoKeyUpdate
            }
            _ => RowLock::Update,
        }
    }

    /// Ends the version `old`, which the caller has locked, and starts one with the values `new`.
    pub(super) fn store(
        &mut self,
        table: TableId,
        stamp: Stamp,
        old: Option<VersionId>,
        new: Option<Row>,
    ) -> Outcome<()> {
        // Only the setup comes this way on InnoDB, and it only inserts.
        if let Some(row) = new.as_ref().filter(|_| self.state.family == Family::Innodb) {
            self.pass_number(table, row);
            return self.write_row_or_fail(&RowWrite::new(table, None, Some(row)));
        }
        let old_version = old.map(|id| self.heap(table)[id].clone());
        let id = self.once(
            |journal| &mut journal.versions,
            |executor| executor.write_versions(table, stamp, old, new.as_ref()),
        )?;
        if let Some((id, new)) = id.zip(new.as_ref()) {
            for index in 0..self.schema.catalog.table(table).indexes.len() {
                self.do_once(|executor| executor.write_entry(table, index, id, new))?;
            }
            self.check_exclusions(table, id, new)?;
        }
        self.queue_key_events(table, old_version.as_ref(), id.zip(new));
        Ok(())
    }

    pub(super) fn write_versions(
        &mut self,
        table: TableId,
        stamp: Stamp,
        old: Option<VersionId>,
        new: Option<&Row>,
    ) -> Outcome<Option<VersionId>> {
        if self.heap(table).len() >= MAX_VERSIONS {
            return Err(SqlError::limit(format!("{MAX_VERSIONS} row versions in one table")).into());
        }
        let before = old.map(|id| self.heap(table)[id].clone());
        let old_values = before.as_ref().map(|version| &version.values);
        for row in old_values.into_iter().chain(new) {
            self.note_write(table, row);
            let readers =
                self.state.locks.predicates.readers_of(table, row, stamp.txn, &self.schema.locale);
            if !readers.is_empty() {
                return wait(
                    Until::Released(readers),
                    Resource::Predicate(self.schema.row_ref(table, row)),
                );
            }
        }
        if let (None, Some(row)) = (old, new) {
            self.enter_range(table, None, &Row::default(), row)?;
        }
        match old.map(|id| self.extent_of(table, id)) {
            Some(version @ Extent::Page(page, _)) => {
                if self.txn().savepoints.is_empty() {
                    self.state.ssi.unlock(stamp.txn, table, version);
                }
                self.tell_ssi(table, &[version, Extent::Page(page, None), Extent::Table])?;
            }
            _ => self.tell_ssi(table, &[Extent::Table])?,
        }

        let catalog = &self.schema.catalog;
        let started = new.map(|new| {
            let heap = self.state.heap_mut(table);
            let keeps_keys = old_values.is_some_and(|old| {
                (0..old.len()).all(|at| old[at] == new[at] || !catalog.is_indexed(table, at))
            });
            let row = before.as_ref().map_or(heap.next_id(), |version| version.row);
            let entry = before
                .as_ref()
                .filter(|_| keeps_keys)
                .map_or(heap.next_id(), |version| version.entry);
            let first_values = before.as_ref().map_or(new, |version| &version.first_values).clone();
            heap.append(Version {
                values: new.clone(),
                first_values,
                row,
                started: stamp,
                ended: None,
                entry,
            })
        });
        if let Some((id, before)) = old.zip(before.as_ref()) {
            let revokes_key = self.state.locks.rows.strongest_held((table, before.row), stamp.txn)
                == Some(RowLock::Update);
            if let Some(version) = self.state.heap_mut(table).get_mut(id) {
                version.ended = Some(Ending { stamp, next: started, revokes_key });
            }
        }
        for (version, is_ending) in [(old, true), (started, false)] {
            self.txn_mut().stamps.extend(version.map(|version| Stamped {
                command: stamp.command,
                table,
                version,
                is_ending,
            }));
        }
        if let Some((lineage, new)) = self.state.lineage.as_mut().zip(started.zip(new)) {
            Arc::make_mut(lineage).note(table, old.zip(old_values), new);
        }
        if let (Family::SqlServer, None, Some(id)) = (self.state.family, old, started) {
            self.lock_key(table, id, KeyLock::Exclusive, IfLocked::Wait)?;
        }
        if self.schema.log_writes {
            let [old, new] = [old_values, new].map(|row| row.map(|row| self.schema.print(row)));
            self.journal.writes.push(RowChange { table: self.schema.number_of(table), old, new });
        }
        Ok(started)
    }

    fn write_entry(
        &mut self,
        table: TableId,
        index: usize,
        id: VersionId,
        row: &Row,
    ) -> Outcome<()> {
        let definition = &self.schema.catalog.table(table).indexes[index];
        let Some(key) = definition.key_of(row, &self.schema.locale)? else { return Ok(()) };
        if self.heap(table)[id].entry == id {
            let duplicate = self.duplicate_of(table, index, row, Some(id))?;
            // SSI speaks first, so a transaction that had looked for this key is told to retry.
            self.note_index(table, index, false);
            self.tell_ssi(table, &[Extent::Index(index)])?;
            if duplicate.is_some() {
                let name = &definition.name;
                return Err(SqlError::new(
                    SqlState::UNIQUE,
                    format!("duplicate key value violates unique constraint \"{name}\""),
                )
                .into());
            }
        }
        if !self.state.locks.ranges.all().is_empty() && self.is_new_key(table, index, &key, id) {
            self.enter_range(table, Some(index), &key, row)?;
        }
        self.state.heap_mut(table).add_entry(index, key, id);
        Ok(())
    }

    /// Whether the row had another key in this index until now, or none.
    fn is_new_key(&self, table: TableId, index: usize, key: &Row, id: VersionId) -> bool {
        let heap = self.heap(table);
        !heap
            .index(index)
            .matching(key)
            .any(|(_, other)| heap[*other].ended.is_some_and(|ending| ending.next == Some(id)))
    }

    pub(super) fn tell_ssi(&mut self, table: TableId, extents: &[Extent]) -> SqlResult<()> {
        let writer = self.txn().id;
        let verdict = self.state.ssi.write(writer, table, extents);
        self.unless_dangerous(verdict)
    }

    /// The live row that has the same key in a unique index. Snapshots play no part: whoever is
    /// inserting or deleting that key right now is waited for.
    pub(super) fn duplicate_of(
        &mut self,
        table: TableId,
        index: usize,
        row: &Row,
        own: Option<VersionId>,
    ) -> Outcome<Option<VersionId>> {
        let definition = &self.schema.catalog.table(table).indexes[index];
        let key = definition.key_of(row, &self.schema.locale)?;
        let Some(key) = key.filter(|key| definition.must_be_unique(key)) else {
            return Ok(None);
        };
        self.note_key_search(table, &definition.keys, &key);
        let (writer, heap) = (self.txn().id, &self.state.heaps[table.0]);
        let mut live = None;
        for &(_, id) in heap.index(index).matching(&key).filter(|(_, id)| Some(*id) != own) {
            let version = &heap[id];
            if let Some(pending) = version.pending_for(writer) {
                let on = Resource::Key(self.schema.row_ref(table, &version.values));
                self.state.locks.queues.give_up_turns(self.session, None);
                let blocked = Blocked::new(Until::Released(vec![pending.into()]), on);
                return Err(Halt::Wait(
                    Blocked { index: Some(definition.name.clone()), ..blocked }.into(),
                ));
            }
            if version.ended.is_none() {
                live = Some((id, version.values.clone()));
                break;
            }
        }
        // Learning that the key is taken is a read, and two-phase locking must keep it true.
        if let Some((_, values)) =
            live.as_ref().filter(|_| self.rules().read_locks == ReadLocks::Predicate)
        {
            self.state.locks.predicates.grant(writer, table, Predicate::Exactly(values.clone()));
        }
        if let Some((id, _)) = live.as_ref().filter(|_| self.rules().read_locks.are_kept()) {
            self.lock_key(table, *id, KeyLock::Shared, IfLocked::Wait)?;
        } else if live.is_none() && own.is_some() {
            self.state.locks.queues.leave_line_for_keys(self.session, None);
        }
        Ok(live.map(|(id, _)| id))
    }
}
