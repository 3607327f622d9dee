//! Storing rows that no statement has written: for the setup, a what-if or a merge.

use std::sync::Arc;

use super::store::check_row;
use super::{Executor, Halt, Outcome};
use crate::mvcc::heap::Heap;
use crate::mvcc::journal::Journal;
use crate::mvcc::schema::Schema;
use crate::mvcc::state::State;
use crate::mvcc::version::Stamp;
use crate::sql::SqlResult;
use crate::sql::catalog::TableId;
use crate::sql::protocol::SessionId;
use crate::sql::value::Row;

/// Runs `work` as a transaction of session zero, which has the database to itself.
fn alone(
    state: &mut State,
    schema: &Schema,
    work: impl FnOnce(&mut Executor, Stamp) -> Outcome<()>,
) -> SqlResult<()> {
    state.begin(SessionId::FIRST);
    let mut journal = Journal::default();
    let done = {
        let executor = &mut Executor::new(state, schema, SessionId::FIRST, &mut journal);
        executor.latest_snapshot().and_then(|snapshot| work(executor, snapshot.stamp()))
    };
    state.commit(SessionId::FIRST);
    match done {
        Err(Halt::Error(error)) => Err(error),
        _ => Ok(()),
    }
}

/// Stores a table's rows anew after its definition has changed, which checks them against it.
pub fn refill(
    state: &mut State,
    schema: &Schema,
    table: TableId,
    rows: Vec<Row>,
    trusts_keys: bool,
) -> SqlResult<()> {
    let definition = schema.catalog.table(table);
    state.heaps[table.0] = Arc::new(Heap::with_indexes(definition.indexes.len()));
    state.unpurged.retain(|(own, _)| *own != table);
    alone(state, schema, |executor, stamp| {
        for row in rows {
            let mut values = row.to_vec();
            for added in &definition.columns[row.len()..] {
                values.push(executor.default_value(added.default.as_ref())?);
            }
            check_row(definition, &mut values, &schema.locale, true)?;
            executor.store(table, stamp, None, Some(values.into()))?;
        }
        executor.events.retain(|_| !trusts_keys);
        executor.handle_events()?;
        executor.prepare_commit()
    })
}

/// Adds rows without looking at their foreign keys.
pub fn insert_rows(state: &mut State, schema: &Schema, rows: Vec<(TableId, Row)>) -> SqlResult<()> {
    alone(state, schema, |executor, stamp| {
        rows.into_iter().try_for_each(|(table, row)| executor.store(table, stamp, None, Some(row)))
    })
}
