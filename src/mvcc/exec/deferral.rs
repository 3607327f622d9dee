//! When a constraint is checked: at the end of its statement, or of its transaction.

use super::{Executor, Outcome};
use crate::mvcc::check::{Check, Side};
use crate::sql::catalog::{TableId, Timing};
use crate::sql::{SqlError, SqlResult, SqlState};

impl<'a> Executor<'a> {
    /// The constraint's name, and its timing unless this check cannot wait.
    fn constraint_of(&self, check: &Check) -> (&'a str, Timing) {
        let catalog = &self.schema.catalog;
        match check {
            Check::Key(event) => {
                let key = &catalog.foreign_keys[event.foreign_key];
                (&key.name, if event.only_checks(key) { key.timing } else { Timing::default() })
            }
            Check::Exclusion(at, _) => {
                (&catalog.exclusions[*at].name, catalog.exclusions[*at].timing)
            }
            Check::Trigger(at, change) => {
                let trigger = &catalog.table(change.table).triggers[*at];
                (&trigger.name, trigger.timing)
            }
        }
    }

    fn is_deferred(&self, check: &Check) -> bool {
        let (name, timing) = self.constraint_of(check);
        let asked = self
            .txn()
            .deferrals
            .iter()
            .rfind(|(which, _)| which.as_ref().is_none_or(|which| which == name));
        timing.is_deferrable && asked.map_or(timing.starts_deferred, |(_, deferred)| *deferred)
    }

    pub(super) fn check_or_defer(&mut self, check: Check) -> Outcome<()> {
        if !self.is_deferred(&check) {
            return self.check(&check);
        }
        let defer = |executor: &mut Self| {
            let txn = executor.txn_mut();
            txn.deferred_checks.push((txn.command, check));
            Ok(())
        };
        self.do_once(defer)
    }

    fn check(&mut self, check: &Check) -> Outcome<()> {
        match check {
            Check::Key(event) => self.enforce(event),
            Check::Exclusion(at, id) => self.enforce_exclusion(*at, *id),
            Check::Trigger(at, change) => {
                self.fire(&self.schema.catalog.table(change.table).triggers[*at], change).map(drop)
            }
        }
    }

    /// A table cannot change under a check that has yet to look at its rows.
    pub(super) fn refuse_pending_checks(&self, table: TableId) -> SqlResult<()> {
        let catalog = &self.schema.catalog;
        let table_of = |check: &Check| match check {
            Check::Key(event) if matches!(event.side, Side::Child) => {
                catalog.foreign_keys[event.foreign_key].child
            }
            Check::Key(event) => catalog.foreign_keys[event.foreign_key].parent,
            Check::Exclusion(at, _) => catalog.exclusions[*at].table,
            Check::Trigger(_, change) => change.table,
        };
        if self.txn().deferred_checks.iter().all(|(_, check)| table_of(check) != table) {
            return Ok(());
        }
        let message = format!(
            "cannot change \"{}\" because it has pending trigger events",
            catalog.table(table).name
        );
        Err(SqlError::new(SqlState::IN_USE, message))
    }

    /// With no names, it is about all.
    pub fn set_constraints(&mut self, names: &[String], deferred: bool) -> Outcome<()> {
        let catalog = &self.schema.catalog;
        let keys = catalog.foreign_keys.iter().map(|key| (&key.name, key.timing));
        let triggers = catalog.tables.iter().flat_map(|table| &table.triggers);
        let all = keys
            .chain(triggers.map(|trigger| (&trigger.name, trigger.timing)))
            .chain(catalog.exclusions.iter().map(|exclusion| (&exclusion.name, exclusion.timing)));
        if let Some(name) = names.iter().find(|name| {
            !all.clone()
                .any(|(known, timing)| known == *name && (timing.is_deferrable || !deferred))
        }) {
            return Err(SqlError::new(
                SqlState::UNDEFINED_OBJECT,
                format!("there is no deferrable constraint \"{name}\""),
            )
            .into());
        }
        self.txn_mut().remember_deferred_checks();
        self.run_deferred_checks(|name| {
            !deferred && (names.is_empty() || names.iter().any(|chosen| chosen == name))
        })?;
        let chosen = names.iter().cloned().map(Some).chain(names.is_empty().then_some(None));
        self.txn_mut().deferrals.extend(chosen.map(|name| (name, deferred)));
        Ok(())
    }

    pub(super) fn run_deferred_checks(&mut self, is_due: impl Fn(&str) -> bool) -> Outcome<()> {
        // A deferred trigger may write, and so add to the list.
        let (mut later, mut done) = (Vec::new(), 0);
        while let Some((command, check)) = self.txn().deferred_checks.get(done).cloned() {
            match is_due(self.constraint_of(&check).0) {
                true => self.check(&check)?,
                false => later.push((command, check)),
            }
            done += 1;
        }
        self.txn_mut().deferred_checks = later;
        Ok(())
    }
}
