//! INSERT, REPLACE, UPDATE and DELETE: which rows to change, and into what.

use std::collections::BTreeSet;
use std::ops::Range;

use super::read::Lookup;
use super::row::{Duplicate, RowWrite};
use crate::mvcc::exec::query::{GO_ON, STOP, feed};
use crate::mvcc::exec::{Bound, Halt, Outcome, Query};
use crate::mvcc::key::is_same;
use crate::mvcc::version::VersionId;
use crate::sql::catalog::{Generation, TableId};
use crate::sql::expr::{self, Source};
use crate::sql::lock::{Mode, Purpose};
use crate::sql::mysql_error::MysqlError;
use crate::sql::plan::mysql::{Change, Insert, OnDuplicate, Target};
use crate::sql::plan::{Assignments, Body};
use crate::sql::protocol::RowChange;
use crate::sql::value::{Row, Value};
use crate::sql::{Cause, SqlError, SqlResult, SqlState};

/// The `AUTO_INCREMENT` values that one statement has set aside. Those that it does not use are lost.
#[derive(Default)]
struct Numbers {
    reserved: Range<i64>,
    reservations: u32,
    /// How many of a VALUES list's rows are yet to come, once it has made a reservation.
    rows_left: Option<usize>,
    first_used: Option<i64>,
}

impl Query<'_, '_> {
    /// Gives the count of rows, in which one that was replaced or updated counts twice.
    pub(in crate::mvcc::exec) fn mysql_insert(&mut self, insert: &Insert) -> Outcome<u64> {
        let (mut count, mut numbers) = (0, Numbers::default());
        let mut each = |query: &mut Self, given: Row| {
            query.bind(insert.source, given);
            count += query.insert_row(insert, &mut numbers)?;
            numbers.rows_left = numbers.rows_left.map(|left| left.saturating_sub(1));
            GO_ON
        };
        let _ = match insert.is_buffered {
            true => feed(self.all_rows(insert.input)?.iter(), |row| each(self, row.clone()))?,
            false => self.produce(insert.input, &mut each)?,
        };
        let settings = &mut self.executor.state.sessions[self.executor.session].mysql;
        settings.last_insert_id = numbers.first_used.unwrap_or(settings.last_insert_id);
        Ok(count)
    }

    fn insert_row(&mut self, insert: &Insert, numbers: &mut Numbers) -> Outcome<u64> {
        let (table, counter) =
            (insert.table, self.executor.schema.catalog.auto_increment(insert.table));
        let mut values = self.project(&insert.values)?.to_vec();
        let checked =
            (0..values.len()).try_for_each(|at| self.fit(table, at, &mut values)).and_then(|()| {
                // A row that is refused here takes no number.
                let mut trial = values.clone();
                counter
                    .iter()
                    .filter(|(_, at)| values[*at].is_null())
                    .for_each(|(_, at)| trial[*at] = Value::Int(0));
                self.executor.completed(table, trial)
            });
        match checked {
            Err(error) if insert.ignores && error.code == SqlState::CHECK => return Ok(0),
            Err(error) if insert.ignores && error.cause == Cause::Data => {
                return Err(SqlError::unsupported(format!(
                    "INSERT IGNORE of a value that MySQL would alter ({error})"
                ))
                .into());
            }
            other => other?,
        };
        let keeps_zero = self.executor.state.sessions[self.executor.session].mysql.keeps_zero_key();
        let mut number = None;
        if let Some((sequence, at)) = counter {
            match values[at] {
                Value::Int(given) if given != 0 || keeps_zero => {
                    numbers.reserved.start = numbers.reserved.start.max(given.saturating_add(1))
                }
                // Nor does one that lacks its parent, and one that waits for it has none yet.
                _ if !self.has_parents(insert, &values)? => return Ok(0),
                _ => {
                    values[at] =
                        Value::Int(*number.insert(self.next_number(insert, sequence, numbers)?))
                }
            }
        }
        let row = self.executor.completed(table, values)?;
        let (count, is_stored) = self.insert_or_else(insert, &row)?;
        match number {
            Some(number) if is_stored => numbers.first_used = numbers.first_used.or(Some(number)),
            // The statement's next row can have it.
            Some(_) => numbers.reserved.start -= 1,
            None => {}
        }
        Ok(count)
    }

    /// Without `IGNORE`, a missing parent is an error.
    fn has_parents(&mut self, insert: &Insert, values: &[Value]) -> Outcome<bool> {
        match self.keep_foreign_keys(&RowWrite::new(insert.table, None, Some(&values.into()))) {
            Err(Halt::Error(error)) if insert.ignores && MysqlError::LACKS_PARENT.is(&error) => {
                Ok(false)
            }
            checked => checked.map(|()| true),
        }
    }

    fn next_number(
        &mut self,
        insert: &Insert,
        sequence: usize,
        numbers: &mut Numbers,
    ) -> Outcome<i64> {
        if numbers.reserved.is_empty() {
            let wanted = match &self.plan.queries[insert.input.0].body {
                Body::Values(rows) => *numbers.rows_left.get_or_insert(rows.len()),
                _ => 1 << numbers.reservations.min(16),
            };
            let wanted = wanted.max(1) as i64;
            let first = self.executor.once(
                |journal| &mut journal.values,
                |executor| Ok(executor.reserve_numbers(sequence, wanted)),
            )?;
            (numbers.reserved, numbers.reservations) =
                (first.as_int()..first.as_int().saturating_add(wanted), numbers.reservations + 1);
        }
        // At the end of its type, the last number is given again, and is then a duplicate.
        let fresh = numbers
            .reserved
            .next()
            .unwrap_or(i64::MAX)
            .min(*self.executor.schema.catalog.sequences[sequence].range.end());
        let drawn = self.executor.once(
            |journal| &mut journal.values,
            |executor| Ok(Value::Int(executor.draw(sequence, fresh))),
        )?;
        Ok(drawn.as_int())
    }

    /// Gives the count, and whether the row was stored as it is.
    fn insert_or_else(&mut self, insert: &Insert, row: &Row) -> Outcome<(u64, bool)> {
        let (table, catalog) = (insert.table, &self.executor.schema.catalog);
        let duplicates = if matches!(insert.on_duplicate, OnDuplicate::Fail) {
            Mode::Shared
        } else {
            Mode::Exclusive
        };
        let mut deleted = 0;
        loop {
            self.announce_mysql_insert(insert, row);
            let duplicate = match self.attempt(
                &RowWrite { duplicates, ..RowWrite::new(table, None, Some(row)) },
                insert.ignores,
            )? {
                Tried::Written => return Ok((deleted + 1, true)),
                Tried::Refused => return Ok((0, false)),
                Tried::Duplicate(duplicate) => duplicate,
            };
            let mut existing = None;
            if !matches!(insert.on_duplicate, OnDuplicate::Fail) {
                let lookup = Lookup {
                    table,
                    index: duplicate.index,
                    key: &duplicate.key,
                    mode: Mode::Exclusive,
                    purpose: Purpose::DuplicateCheck,
                };
                let _ = self.look_up(lookup, &mut |_, version, values| {
                    existing = Some((version, values));
                    STOP
                })?;
            }
            let (version, old) = match existing {
                Some(found) => found,
                None if insert.ignores => return Ok((0, false)),
                None => return Err(self.executor.duplicate_error(table, &duplicate).into()),
            };
            let is_last_unique = !catalog.table(table).indexes[duplicate.index + 1..]
                .iter()
                .any(|index| index.unique);
            let (new, is_stored) = match &insert.on_duplicate {
                OnDuplicate::Update { refused, set } => {
                    self.announce_update((table, version), insert.target, Some(set));
                    self.bind(*refused, row.clone());
                    self.bind(insert.target, old.clone());
                    (self.assigned(table, insert.target, &old, set)?, false)
                }
                // No other key can clash, and no child would notice, so REPLACE makes do with an update.
                _ if is_last_unique
                    && !catalog.foreign_keys.iter().any(|key| key.parent == table) =>
                {
                    self.announce_replacement((table, version), row.len());
                    (row.clone(), true)
                }
                _ => {
                    self.write_or_fail(&RowWrite {
                        replaced_by: Some(row),
                        ..RowWrite::new(table, Some((version, &old)), None)
                    })?;
                    deleted += 1;
                    continue;
                }
            };
            let write =
                RowWrite { duplicates, ..RowWrite::new(table, Some((version, &old)), Some(&new)) };
            return match self.attempt(&write, insert.ignores)? {
                Tried::Written => Ok((deleted + 1 + u64::from(!is_same(&old, &new)), is_stored)),
                Tried::Duplicate(other) if !insert.ignores => {
                    Err(self.executor.duplicate_error(table, &other).into())
                }
                _ => Ok((0, false)),
            };
        }
    }

    /// Writes a row, or else leaves nothing of it but its locks.
    fn attempt(&mut self, write: &RowWrite, ignores: bool) -> Outcome<Tried> {
        let executor = &mut *self.executor;
        if let Some(((_, old), new)) =
            write.old.zip(write.new).filter(|((_, old), new)| is_same(old, new))
        {
            // MySQL does not write a row that would stay the same. So the snapshot still shows its older self.
            executor.do_once(|executor| {
                let [old, new] = [old, new].map(|row| Some(executor.schema.print(row)));
                let change = RowChange { table: executor.schema.number_of(write.table), old, new };
                executor.journal.writes.extend(executor.schema.log_writes.then_some(change));
                Ok(())
            })?;
            return Ok(Tried::Written);
        }
        let stamps = executor
            .once(|journal| &mut journal.lengths, |executor| Ok(executor.txn().stamps.len()))?;
        let logged = executor
            .once(|journal| &mut journal.lengths, |executor| Ok(executor.journal.writes.len()))?;
        let tried =
            match self.keep_foreign_keys(write).and_then(|()| self.executor.write_row(write)) {
                Ok(None) => Tried::Written,
                Ok(Some(duplicate)) => Tried::Duplicate(duplicate),
                Err(Halt::Error(error))
                    if ignores
                        && (MysqlError::LACKS_PARENT.is(&error)
                            || MysqlError::HAS_CHILD.is(&error)) =>
                {
                    Tried::Refused
                }
                Err(halt) => return Err(halt),
            };
        self.executor.do_once(|executor| {
            match (&tried, write.new) {
                (Tried::Written, Some(row)) => executor.pass_number(write.table, row),
                (Tried::Written, None) => {}
                _ => {
                    executor.state.undo_records(executor.session, stamps, true);
                    executor.journal.writes.truncate(logged);
                }
            }
            Ok(())
        })?;
        Ok(tried)
    }

    /// Gives the count of rows that matched, changed or not.
    pub(in crate::mvcc::exec) fn mysql_change(&mut self, change: &Change) -> Outcome<u64> {
        let (mut met, mut later) = (BTreeSet::new(), Vec::new());
        let _ = self.select(&change.rows, &mut |query, _| {
            for target in &change.targets {
                let Bound { row: Some(old), version: Some(version) } =
                    query.frame[target.source.0].clone()
                else {
                    continue;
                };
                if !met.insert((target.table, version)) {
                    continue;
                }
                match target.is_buffered {
                    true => later.push((target, version, old, query.frame.clone())),
                    false => query.change_row(target, version, &old)?,
                }
            }
            GO_ON
        })?;
        let mut count = met.len() as u64;
        for (target, version, old, frame) in later {
            self.frame = frame;
            // A cascade from an earlier row may have deleted it.
            let is_there = self.executor.once(
                |journal| &mut journal.values,
                |executor| {
                    Ok(Value::Bool(
                        executor
                            .heap(target.table)
                            .get(version)
                            .is_some_and(|own| own.ended.is_none()),
                    ))
                },
            )?;
            match is_there.is_true() {
                true => self.change_row(target, version, &old)?,
                false => count -= 1,
            }
        }
        Ok(count)
    }

    fn change_row(&mut self, target: &Target, version: VersionId, old: &Row) -> Outcome<()> {
        self.announce_update((target.table, version), target.source, target.set.as_ref());
        let new = target
            .set
            .as_ref()
            .map(|set| self.assigned(target.table, target.source, old, set))
            .transpose()?;
        self.write_or_fail(&RowWrite::new(target.table, Some((version, old)), new.as_ref()))
    }

    pub(super) fn write_or_fail(&mut self, write: &RowWrite) -> Outcome<()> {
        match self.attempt(write, false)? {
            Tried::Duplicate(duplicate) => {
                Err(self.executor.duplicate_error(write.table, &duplicate).into())
            }
            _ => Ok(()),
        }
    }

    /// Each assignment sees those before it, unlike in standard SQL.
    fn assigned(
        &mut self,
        table: TableId,
        source: Source,
        old: &Row,
        set: &Assignments,
    ) -> Outcome<Row> {
        let (found, mut values) = (self.frame[source.0].clone(), old.to_vec());
        for (at, expr) in set {
            values[*at] = expr.eval(self)?;
            self.fit(table, *at, &mut values)?;
            self.bind(source, values[..].into());
        }
        self.frame[source.0] = found;
        if !is_same(&old[..], &values[..]) {
            for (at, column) in self.executor.schema.catalog.table(table).columns.iter().enumerate()
            {
                if let Some(now) =
                    column.on_update.as_ref().filter(|_| set.iter().all(|(own, _)| *own != at))
                {
                    values[at] = now.eval(self)?;
                }
            }
        }
        Ok(self.executor.completed(table, values)?)
    }

    fn fit(&self, table: TableId, at: usize, values: &mut [Value]) -> SqlResult<()> {
        let schema = self.executor.schema;
        let column = &schema.catalog.table(table).columns[at];
        if column.generation != Generation::Never && !values[at].is_null() {
            return Err(SqlError::new(
                SqlState::GENERATED_ALWAYS,
                format!(
                    "The value specified for generated column '{}' is not allowed.",
                    column.name
                ),
            ));
        }
        values[at] = expr::store(std::mem::take(&mut values[at]), column, &schema.locale)?;
        Ok(())
    }
}

enum Tried {
    Written,
    Duplicate(Duplicate),
    /// By a foreign key, under `IGNORE`.
    Refused,
}
