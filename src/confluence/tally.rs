//! What a search meets on its way, from which its doubts and remarks follow.

use std::collections::{BTreeMap, BTreeSet};

use super::constraints;
use super::merge::Merged;
use super::outcome::{Doubt, Failure, Flaw, Remark};
use super::resolver::{Resolver, Stake};
use super::triggers;
use crate::engine::SessionId;
use crate::mvcc::Database;
use crate::scenario::{Heading, Scenario};
use crate::sql::catalog::{Generation, TableId};

#[derive(Default)]
pub struct Tally {
    pub merges: usize,
    pub ancestors: usize,
    pub sessions: BTreeMap<SessionId, Record>,
    /// Why the search, or a part of it, was cut short.
    pub stop: Option<Doubt>,
    changed: BTreeSet<TableId>,
    discarded: BTreeSet<(TableId, Option<usize>)>,
    echoes: BTreeSet<(TableId, usize)>,
    united: BTreeSet<TableId>,
}

/// How a session has fared, over all its copies.
#[derive(Default)]
pub struct Record {
    pub has_changed: bool,
    pub has_ended_valid: bool,
    pub was_merged: bool,
    pub left_a_write_open: bool,
    pub flaw: Option<Flaw>,
    pub failure: Option<Failure>,
}

impl Tally {
    pub fn note_merge(&mut self, merged: &Merged, resolver: &Resolver) {
        self.merges += 1;
        for ((table, _), row) in merged {
            self.changed.insert(*table);
            self.echoes.extend(row.echoes.iter().map(|column| (*table, *column)));
            self.united.extend(row.unites_inserts.then_some(*table));
        }
        self.discarded.extend(resolver.resolutions.iter().map(
            |resolution| match resolution.stake {
                Stake::Row => (resolution.row.0, None),
                Stake::Cell(column) => (resolution.row.0, Some(column)),
            },
        ));
    }

    /// For a search that has found no diamond.
    pub fn conclude(self, scenario: &Scenario, database: &Database) -> (Vec<Doubt>, Vec<Remark>) {
        let (mut doubts, mut remarks, mut unmerged) = (Vec::new(), Vec::new(), Vec::new());
        // What holds of "every copy" is known only once all have been played.
        let is_whole = !matches!(self.stop, Some(Doubt::Bound | Doubt::Interrupted));
        for (&session, record) in &self.sessions {
            let before = doubts.len();
            match record.flaw.clone() {
                Some(flaw) if is_whole && record.has_changed && !record.has_ended_valid => {
                    doubts.push(Doubt::NeverValid(session, flaw))
                }
                flaw => remarks.extend(flaw.map(|flaw| Remark::InvalidCopy(session, flaw))),
            }
            let steps = scenario.program(session).map(|step| &scenario.steps[step]);
            let may_write =
                steps.flat_map(|step| step.statements()).any(|own| own.facts.may_write());
            match record.failure.clone() {
                Some(failure) if is_whole && may_write && !record.has_changed => {
                    doubts.push(Doubt::NeverWrites(session, failure))
                }
                failure => remarks.extend(failure.map(|own| Remark::Failed(session, own))),
            }
            doubts.extend(record.left_a_write_open.then_some(Doubt::LeftOpen(session)));
            if may_write && !record.was_merged && doubts.len() == before && self.merges > 0 {
                unmerged.push(session);
            }
        }
        remarks.extend((!unmerged.is_empty()).then_some(Remark::Unmerged(unmerged)));
        self.judge_tables(scenario, database, &mut doubts, &mut remarks);
        if self.merges == 0 && is_whole {
            doubts.insert(0, Doubt::NothingMerged);
        }
        doubts.extend(self.stop);
        if scenario.heading.story.contains(Heading::DOUBT) {
            doubts.push(Doubt::InHeading);
        }
        doubts.extend(scenario.warnings.iter().find_map(|warning| warning.doubt).map(Doubt::Slip));
        remarks.extend(scenario.has_assertions().then_some(Remark::Assertions));
        (doubts, remarks)
    }

    fn judge_tables(
        &self,
        scenario: &Scenario,
        database: &Database,
        doubts: &mut Vec<Doubt>,
        remarks: &mut Vec<Remark>,
    ) {
        let (catalog, number) = (database.catalog(), |table: &TableId| database.number_of(*table));
        let is_constrained = |table: &TableId| constraints::is_constrained(database, *table);
        if self.merges > 0
            && scenario.invariants.is_empty()
            && !self.changed.iter().any(is_constrained)
        {
            doubts.push(Doubt::NoRule);
        }
        let (mut keyless, mut triggered) = (BTreeSet::new(), BTreeSet::new());
        for id in &self.changed {
            let table = catalog.table(*id);
            if !table.indexes.iter().any(|index| index.primary) {
                keyless.insert(number(id));
            }
            for trigger in table.triggers.iter().filter(|trigger| trigger.is_enabled) {
                if triggers::may_refuse(catalog, trigger) {
                    doubts.push(Doubt::RefusingTrigger {
                        table: number(id),
                        name: trigger.name.clone(),
                    });
                } else {
                    triggered.insert(number(id));
                }
            }
        }
        let discarded = self.discarded.iter().map(|(table, column)| (number(table), *column));
        // A generated column only follows the others.
        let is_written = |(table, column): &&(TableId, usize)| {
            !matches!(catalog.table(*table).columns[*column].generation, Generation::Stored(_))
        };
        let echoes = self.echoes.iter().filter(is_written);
        let echoes: BTreeSet<_> = echoes.map(|(table, column)| (number(table), *column)).collect();
        let all = [
            (self.discarded.is_empty(), Remark::Discarded(discarded.collect())),
            (echoes.is_empty(), Remark::Echoes(echoes)),
            (
                self.united.is_empty(),
                Remark::UnitedInserts(self.united.iter().map(number).collect()),
            ),
            (keyless.is_empty(), Remark::NoPrimaryKey(keyless)),
            (triggered.is_empty(), Remark::Triggers(triggered)),
        ];
        remarks.extend(all.into_iter().filter(|(is_empty, _)| !is_empty).map(|(_, own)| own));
    }
}
