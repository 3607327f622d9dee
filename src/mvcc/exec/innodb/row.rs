//! Writing one row: first its clustered record, and then each other index in turn.
//!
//! A key is never changed in place. Its old record is marked as deleted, and a new one is inserted.
//! Either can have to wait, and the row is then half written for as long as that takes.

use itertools::Itertools;

use super::foreign_key::Cascaded;
use crate::mvcc::exec::{Executor, Outcome};
use crate::mvcc::index::Mark;
use crate::mvcc::innodb::locks::Place;
use crate::mvcc::innodb::record::{CLUSTERED, is_supremum};
use crate::mvcc::key::is_same;
use crate::mvcc::version::{Stamp, VersionId};
use crate::sql::access::{Access, Lockable};
use crate::sql::catalog::TableId;
use crate::sql::expr::{Expr, OneRow};
use crate::sql::lock::{Mode, Purpose, RecordLock, Span};
use crate::sql::mysql_error::MysqlError;
use crate::sql::plan::{IfLocked, TableLock};
use crate::sql::value::{Row, Value};
use crate::sql::{SqlError, SqlResult};

/// An insert, an update or a delete. The transaction has locked the old version.
pub struct RowWrite<'w> {
    pub table: TableId,
    pub old: Option<(VersionId, &'w Row)>,
    pub new: Option<&'w Row>,
    /// How a duplicate is locked: exclusively if the statement will go on to change it.
    pub duplicates: Mode,
    /// For REPLACE's delete: the row that will follow. Children whose key that keeps are left alone.
    pub replaced_by: Option<&'w Row>,
    pub cascade: &'w [Cascaded],
}

impl<'w> RowWrite<'w> {
    pub fn new(table: TableId, old: Option<(VersionId, &'w Row)>, new: Option<&'w Row>) -> Self {
        Self { table, old, new, duplicates: Mode::Shared, replaced_by: None, cascade: &[] }
    }
}

/// A unique index has the key already.
pub struct Duplicate {
    pub index: usize,
    pub key: Row,
}

impl Executor<'_> {
    /// In a table without a key, each record ends with `row_number`.
    pub(super) fn record_key(
        &self,
        table: TableId,
        index: usize,
        row: &[Value],
        row_number: Option<&Value>,
    ) -> SqlResult<Row> {
        let table = self.schema.catalog.table(table);
        let part = |part: Expr| {
            let value = part.eval(&mut OneRow::new(row, &self.schema.locale))?;
            Ok(if value.is_null() { Value::NullFirst } else { value })
        };
        let hidden = row_number.filter(|_| table.indexes[CLUSTERED].keys.is_empty());
        table.record_key(index).map(part).chain(hidden.cloned().map(Ok)).collect()
    }

    pub(in crate::mvcc::exec) fn write_row_or_fail(&mut self, write: &RowWrite) -> Outcome<()> {
        self.write_row(write)?
            .map_or(Ok(()), |duplicate| Err(self.duplicate_error(write.table, &duplicate).into()))
    }

    pub(super) fn duplicate_error(&self, table: TableId, duplicate: &Duplicate) -> SqlError {
        let index = self
            .schema
            .catalog
            .spelled(&self.schema.catalog.table(table).indexes[duplicate.index].name);
        let key = self.schema.print(&duplicate.key).into_iter().flatten().join("-");
        MysqlError::DUPLICATE_KEY.saying(format!(
            "Duplicate entry '{key}' for key '{}.{index}'",
            self.schema.table_name(table)
        ))
    }

    /// After a duplicate, it is for the caller to undo what has been written.
    pub(super) fn write_row(&mut self, write: &RowWrite) -> Outcome<Option<Duplicate>> {
        let RowWrite { table, old, new, .. } = *write;
        let count = self.schema.catalog.table(table).indexes.len();
        let number = self.once(
            |journal| &mut journal.values,
            |executor| {
                let heap = executor.heap(table);
                Ok(Value::Int(old.map_or(heap.next_id(), |(id, _)| heap[id].row).0 as i64))
            },
        )?;
        let keys = |row: Option<&Row>| -> SqlResult<Vec<Option<Row>>> {
            (0..count)
                .map(|index| {
                    row.map(|row| self.record_key(table, index, row, Some(&number))).transpose()
                })
                .collect()
        };
        let (old_keys, new_keys) = (keys(old.map(|(_, row)| row))?, keys(new)?);
        let (kept, moved): (Vec<usize>, Vec<usize>) = (0..count).partition(|index| {
            old_keys[*index]
                .as_ref()
                .zip(new_keys[*index].as_ref())
                .is_some_and(|(a, b)| is_same(a, b))
        });

        let started = self.once(
            |journal| &mut journal.versions,
            |executor| {
                executor.intend(table, Mode::Exclusive);
                let holder = executor.holder();
                let stamp = Stamp { txn: holder.txn, command: holder.command, commit: None };
                let started = executor.write_versions(table, stamp, old.map(|(id, _)| id), new)?;
                for (index, ((ended, _), started)) in
                    kept.iter().cartesian_product(old.zip(started))
                {
                    let heap = executor.state.heap_mut(table);
                    heap.mark_entry(*index, ended, Mark::Deleted);
                    new_keys[*index]
                        .iter()
                        .for_each(|key| heap.add_entry(*index, key.clone(), started));
                }
                Ok(started)
            },
        )?;
        if !moved.is_empty() {
            self.note(|this| {
                Access::Lock(
                    Lockable::Index(this.schema.number_of(table), CLUSTERED),
                    TableLock::AccessExclusive,
                )
            });
        }
        for index in moved {
            if let Some(((ended, _), key)) = old.zip(old_keys[index].clone()) {
                self.do_once(|executor| {
                    executor.clear_way(
                        &Place { table, index, key },
                        RecordLock::OF_WRITER,
                        None,
                    )?;
                    executor.state.heap_mut(table).mark_entry(index, ended, Mark::Deleted);
                    Ok(())
                })?;
            }
            if let Some((started, key)) = started.zip(new_keys[index].clone()) {
                let place = Place { table, index, key };
                if let Some(key) = self.once(
                    |journal| &mut journal.keys,
                    |executor| executor.insert_record(&place, started, write.duplicates),
                )? {
                    return Ok(Some(Duplicate { index, key }));
                }
            }
        }
        Ok(None)
    }

    /// Gives the key of a duplicate, if there is one. After a wait it starts over.
    fn insert_record(
        &mut self,
        place: &Place,
        version: VersionId,
        duplicates: Mode,
    ) -> Outcome<Option<Row>> {
        let Place { table, index, key } = place;
        let definition = &self.schema.catalog.table(*table).indexes[*index];
        let own = &key[..definition.keys.len()];
        if definition.unique
            && !own.contains(&Value::NullFirst)
            && self.is_duplicate(place, own, duplicates)?
        {
            return Ok(Some(own.into()));
        }
        let records = self.state.records(*table, *index);
        if records.get(key).is_some() {
            // A deleted record with this very key comes back to life, and no gap is entered.
            self.clear_way(place, RecordLock::OF_WRITER, None)?;
        } else {
            let next = Place { key: records.after(key), ..*place };
            self.clear_way(&next, RecordLock::INSERT_INTENTION, Some(key))?;
            if self.state.locks.records.queue(&next).is_some() {
                self.state.record_locks().split_gap(place, &next);
            }
        }
        self.state.heap_mut(*table).add_entry(*index, key.clone(), version);
        Ok(None)
    }

    /// Locks each record that has the key, since one that is deleted or uncommitted may yet change.
    /// In a secondary index that takes the gaps too, at every level: a rival could insert the same
    /// key with another primary key.
    fn is_duplicate(&mut self, place: &Place, unique: &[Value], mode: Mode) -> Outcome<bool> {
        let mut at = Place {
            key: self.state.records(place.table, place.index).first_from(unique),
            ..*place
        };
        if !at.key.starts_with(unique) {
            return Ok(false);
        }
        loop {
            let is_equal = at.key.starts_with(unique);
            let span = match at.index {
                CLUSTERED => Span::Record,
                _ if is_equal || mode == Mode::Exclusive || is_supremum(&at.key) => Span::NextKey,
                _ => Span::Gap,
            };
            self.lock(&at, RecordLock { mode, span }, Purpose::DuplicateCheck, IfLocked::Wait)?;
            let records = self.state.records(at.table, at.index);
            let is_live = is_equal && records.get(&at.key).is_some_and(|record| !record.is_deleted);
            if is_live || !is_equal || at.index == CLUSTERED {
                return Ok(is_live);
            }
            at.key = records.after(&at.key);
        }
    }
}
