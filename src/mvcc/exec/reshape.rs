//! The executor's part in changing a table while sessions run. See [`crate::mvcc::migration`].

use super::store::check_row;
use super::{Executor, Outcome};
use crate::mvcc::journal::Journal;
use crate::mvcc::lock::Holder;
use crate::mvcc::schema::Schema;
use crate::mvcc::state::State;
use crate::sql::catalog::TableId;
use crate::sql::expr::OneRow;
use crate::sql::object::{Object, ObjectKind};
use crate::sql::plan::{IfLocked, TableLock};
use crate::sql::protocol::{Request, SessionId};
use crate::sql::value::Value;
use crate::sql::{SqlError, SqlResult, SqlState, token};

pub fn lock_for_alteration(
    state: &mut State,
    schema: &Schema,
    session: SessionId,
    request: &Request,
    journal: &mut Journal,
) -> Outcome<(TableId, Holder)> {
    let tokens = token::lex(&request.sql).unwrap_or_default().tokens;
    let is_plain =
        !tokens.iter().any(|word| word.is_any("concurrently trigger validate statistics cluster"));
    let (name, mode) = match Object::of(&tokens).filter(|_| is_plain) {
        Some(Object { kind: ObjectKind::Table, name, .. }) if tokens[0].is("alter") => {
            (name, TableLock::AccessExclusive)
        }
        Some(Object { kind: ObjectKind::Index, table: Some(name), .. })
            if tokens[0].is("create") =>
        {
            (name, TableLock::Share)
        }
        _ => {
            return Err(SqlError::unsupported(
                "this change of the schema in a step: move it into the setup",
            )
            .into());
        }
    };
    let table = schema.catalog.find_table(&name.shown())?;
    let mut executor = Executor::new(state, schema, session, journal);
    executor.do_once(Executor::fix_transaction_snapshot)?;
    executor.lock_tables(&[(table, mode)], IfLocked::Wait)?;
    executor.refuse_pending_checks(table)?;
    // A new CHECK reads the rows, and a transaction that SSI has doomed may read no more.
    if tokens.iter().any(|word| word.is("check")) {
        let verdict = executor.state.ssi.check_not_doomed(executor.txn().id);
        executor.unless_dangerous(verdict)?;
    }
    Ok((table, executor.holder()))
}

/// Gives every version the table's present columns and index entries, and checks the live ones.
pub fn reshape(state: &mut State, schema: &Schema, id: TableId) -> SqlResult<()> {
    let (table, locale, heap) = (schema.catalog.table(id), &schema.locale, state.heap_mut(id));
    heap.clear_indexes(table.indexes.len());
    let mut live = std::collections::BTreeSet::new();
    for (version, stored) in
        heap.iter().map(|(version, stored)| (version, stored.clone())).collect::<Vec<_>>()
    {
        let mut values: Vec<Value> =
            stored.values.iter().take(table.columns.len()).cloned().collect();
        for added in &table.columns[values.len()..] {
            if added.default.as_ref().is_some_and(|default| !default.is_pure()) {
                return Err(SqlError::unsupported(
                    "adding a column whose default is no constant, in a step",
                ));
            }
            values.push(
                added.default.as_ref().map_or(Ok(Value::Null), |default| {
                    default.eval(&mut OneRow::new(&[], locale))
                })?,
            );
        }
        if stored.ended.is_none() {
            check_row(table, &mut values, locale, true)?;
        }
        for (at, index) in table.indexes.iter().enumerate() {
            let Some(key) = index.key_of(&values, locale)? else { continue };
            if stored.ended.is_none()
                && index.must_be_unique(&key)
                && !live.insert((at, key.clone()))
            {
                return Err(SqlError::new(
                    SqlState::UNIQUE,
                    format!("could not create unique index \"{}\"", index.name),
                ));
            }
            heap.add_entry(at, key, version);
        }
        heap.get_mut(version).into_iter().for_each(|stored| stored.values = values.clone().into());
    }
    Ok(())
}
