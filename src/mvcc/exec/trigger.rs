//! Triggers, and all else that a write leaves to be done when its statement ends.
//!
//! A BEFORE trigger runs at once, with the row locked. An AFTER trigger waits in the same queue as
//! the foreign keys, so it sees every row that the statement has changed.

use super::routine::Call;
use super::variables::{Frame, Variable};
use super::{Executor, Outcome};
use crate::mvcc::check::{Change, Check};
use crate::sql::routine::{Event, Trigger};
use crate::sql::value::{Row, Type, Value};

impl<'a> Executor<'a> {
    /// They are kept in the order of their names, in which they fire.
    fn triggers(&self, change: &Change, is_before: bool) -> Vec<(usize, &'a Trigger)> {
        let table = self.schema.catalog.table(change.table);
        let is_watched = |trigger: &Trigger| {
            change.event != Event::Update
                || trigger.columns.is_empty()
                || change
                    .assigned
                    .iter()
                    .any(|at| trigger.columns.contains(&table.columns[*at].name))
        };
        let fires = |(_, trigger): &(usize, &Trigger)| {
            (trigger.is_enabled, trigger.is_before, trigger.is_for_each_row)
                == (true, is_before, change.old.is_some() || change.new.is_some())
                && trigger.events.contains(&change.event)
                && is_watched(trigger)
        };
        table.triggers.iter().enumerate().filter(fires).collect()
    }

    /// The change as the BEFORE triggers leave it, or `None` if one of them calls it off.
    pub(super) fn before(&mut self, mut change: Change) -> Outcome<Option<Change>> {
        for (_, trigger) in self.triggers(&change, true) {
            match self.fire(trigger, &change)? {
                None if trigger.is_for_each_row => return Ok(None),
                row => change.new = change.new.and(row),
            }
        }
        Ok(Some(change))
    }

    pub(super) fn queue_after(&mut self, change: &Change) {
        let triggers = self.triggers(change, false);
        self.events.extend(triggers.into_iter().map(|(at, _)| Check::Trigger(at, change.clone())));
    }

    /// A cascade queues further events, which are handled in their turn.
    pub(super) fn handle_events(&mut self) -> Outcome<()> {
        while let Some(event) = self.events.pop_front() {
            self.check_or_defer(event)?;
        }
        Ok(())
    }

    /// Gives the row that the trigger returns.
    pub(super) fn fire(&mut self, trigger: &Trigger, change: &Change) -> Outcome<Option<Row>> {
        let catalog = &self.schema.catalog;
        let (table, routine) =
            (catalog.table(change.table), catalog.trigger_function(&trigger.function)?);
        let record = |name, row: &Option<Row>| {
            Variable::record(
                name,
                table.columns.iter().map(|column| (column.name.clone(), column.declared.clone())),
                row.as_deref(),
            )
        };
        let mut frame = Frame(vec![record("old", &change.old), record("new", &change.new)]);
        let arguments = trigger.arguments.iter().map(|argument| Value::text(&**argument));
        frame.declare("tg_argv", Type::Array(Type::Text.into()), Value::Array(arguments.collect()));
        frame.declare("tg_nargs", Type::Int, Value::Int(trigger.arguments.len() as i64));
        let (schema, name) = table.name.split_once('.').unwrap_or(("public", &table.name));
        for (name, text) in [
            ("tg_op", change.event.word()),
            ("tg_name", &trigger.name),
            ("tg_table_schema", schema),
            ("tg_table_name", name),
            ("tg_relname", name),
            ("tg_when", if trigger.is_before { "BEFORE" } else { "AFTER" }),
            ("tg_level", if trigger.is_for_each_row { "ROW" } else { "STATEMENT" }),
        ] {
            frame.declare(name, Type::Text, Value::text(text));
        }
        let mut call = Call::new(self, routine, frame, change.snapshot);
        if !trigger.condition.as_ref().map_or(Ok(true), |condition| call.holds(condition))? {
            return Ok(change.new.clone().or(change.old.clone()));
        }
        // The NEW of a DELETE is NULL, and returning it calls the DELETE off.
        let is_absent = |row: &Row| {
            row.iter().all(Value::is_null)
                && (change.old.is_none() || change.new.is_none())
                && Some(row) != change.new.as_ref().or(change.old.as_ref())
        };
        Ok(call.run()?.pop().filter(|row| row.len() == table.columns.len() && !is_absent(row)))
    }
}
