//! When a constraint is checked: at the end of its statement, or of its transaction.

use super::{Executor, Outcome};
use crate::mvcc::transaction::Check;
use crate::sql::catalog::Timing;
use crate::sql::{SqlError, SqlState};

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
        self.once(|journal| &mut journal.steps, defer)
    }

    fn check(&mut self, check: &Check) -> Outcome<()> {
        match check {
            Check::Key(event) => self.enforce(event),
            Check::Exclusion(at, id) => self.enforce_exclusion(*at, *id),
        }
    }

    /// With no names, it is about all.
    pub fn set_constraints(&mut self, names: &[String], deferred: bool) -> Outcome<()> {
        let catalog = &self.schema.catalog;
        let keys = catalog.foreign_keys.iter().map(|key| (&key.name, key.timing));
        let all = keys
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
        self.run_deferred_checks(|name| {
            !deferred && (names.is_empty() || names.iter().any(|chosen| chosen == name))
        })?;
        let chosen = names.iter().cloned().map(Some).chain(names.is_empty().then_some(None));
        self.txn_mut().deferrals.extend(chosen.map(|name| (name, deferred)));
        Ok(())
    }

    pub(super) fn run_deferred_checks(&mut self, is_due: impl Fn(&str) -> bool) -> Outcome<()> {
        let (due, later): (Vec<_>, _) = self
            .txn()
            .deferred_checks
            .iter()
            .cloned()
            .partition(|(_, check)| is_due(self.constraint_of(check).0));
        due.iter().try_for_each(|(_, check)| self.check(check))?;
        self.txn_mut().deferred_checks = later;
        Ok(())
    }
}
