//! The sentences that the text and the JSON share.

use std::collections::BTreeSet;

use crate::confluence::{
    Breach, Conflict, Confluence, Constraint, ConstraintKind, Diamond, Doubt, Edit, Failure, Flaw,
    Remark, Stake, Verdict,
};
use crate::engine::SessionId;
use crate::report::Detail;
use crate::report::words::{self, count, list};
use crate::scenario::StepId;

pub const MERGE_RULES: [&str; 6] = [
    "Rows are united by primary key. Inserts of one key are one row if they are equal or are upserts, and otherwise break the key.",
    "On numbers, `n = n + k` and `n = n - k` merge as a counter: the amounts add up.",
    "Other writes to one cell are tried with each as the winner, and so is a delete against an update.",
    "Each copy draws its own generated ids.",
    "Locks and isolation levels do not reach from one copy to another.",
    "What triggers and cascades wrote on a copy is merged. They do not run again on the merge.",
];

pub struct Sentences<'a> {
    pub result: &'a Confluence,
    pub detail: Detail,
}

impl Sentences<'_> {
    pub fn name(&self, session: SessionId) -> &str {
        &self.result.scenario.sessions[session].name
    }

    fn names(&self, sessions: &[SessionId]) -> String {
        list(sessions.iter().map(|session| self.name(*session)))
    }

    fn table(&self, table: usize) -> &str {
        &self.result.tables[table].name
    }

    fn column(&self, table: usize, at: usize) -> String {
        format!("{}.{}", self.table(table), self.result.tables[table].columns[at])
    }

    fn tables(&self, tables: &BTreeSet<usize>) -> String {
        list(tables.iter().map(|table| self.table(*table)))
    }

    fn line(&self, step: StepId) -> String {
        let scenario = &self.result.scenario;
        words::line_at(scenario, scenario.steps[step].span.start)
    }

    pub fn summary(&self) -> String {
        let Confluence { merges, ancestors, .. } = *self.result;
        let checked = format!(
            "{} from {} {} valid",
            count(merges, "merge"),
            count(ancestors, "common ancestor"),
            if merges == 1 { "is" } else { "are" }
        );
        match self.result.verdict() {
            Verdict::NeedsCoordination => {
                "NEEDS COORDINATION: each copy is valid, and their merge is not.".into()
            }
            Verdict::NoCounterexample => format!(
                "No counterexample: {checked}. That is about this scenario only, under these merge rules. \
                Other rows, values or sessions may still need coordination."
            ),
            Verdict::Undecided if merges == 0 => "UNDECIDED: no merge was checked.".into(),
            Verdict::Undecided => format!("UNDECIDED: {checked}, but that does not settle it."),
        }
    }

    pub fn breach(&self, breach: &Breach) -> String {
        let Constraint { kind, name, table, rows } = match breach {
            Breach::Constraint(constraint) => constraint,
            Breach::Invariant { invariant, error } => {
                let name = self.result.scenario.invariants[*invariant].name.trim_end_matches('.');
                return match error {
                    None => format!("The invariant \"{name}\" is not true."),
                    Some(error) => format!("The invariant \"{name}\" fails: {error}."),
                };
            }
        };
        let (table, rows) =
            (self.table(*table), list(rows.iter().map(|row| self.detail.tuple(row))));
        match kind {
            ConstraintKind::PrimaryKey => {
                format!("The primary key of {table} is the same in {rows}.")
            }
            ConstraintKind::Unique => {
                format!("The unique key {name} of {table} is the same in {rows}.")
            }
            ConstraintKind::Exclusion => {
                format!("The exclusion constraint {name} of {table} forbids having both {rows}.")
            }
            ConstraintKind::ForeignKey { parent, .. } => {
                format!(
                    "The foreign key {name} finds no row of {} for {table} {rows}.",
                    self.table(*parent)
                )
            }
            ConstraintKind::Check => format!("The check {name} refuses {table} {rows}."),
            ConstraintKind::NotNull => {
                format!("{table}.{name} is NOT NULL, and is NULL in {rows}.")
            }
            ConstraintKind::Range => {
                format!("{table}.{name} cannot hold what it comes to in {rows}.")
            }
        }
    }

    pub fn conflict(&self, diamond: &Diamond, conflict: &Conflict) -> String {
        let row = &diamond.rows[conflict.row];
        let table = &self.result.tables[row.table];
        let written = row.edits.iter().find_map(|edit| match edit {
            Edit::Written { row, .. } => Some(row),
            _ => None,
        });
        let values = row.ancestor.as_ref().or(written).cloned().unwrap_or_default();
        let name = format!("{} {}", table.name, self.detail.tuple(&words::key_of(table, &values)));
        let (winners, losers) = (self.names(&conflict.winners), self.names(&conflict.losers));
        let wins = if conflict.winners.len() == 1 { "wins" } else { "win" };
        match conflict.stake {
            Stake::Cell(at) => {
                format!("{winners} {wins} over {losers} on {} of {name}.", table.columns[at])
            }
            Stake::Row if row.merged.is_empty() => {
                format!("{winners} {wins} over {losers} on {name}, which is deleted.")
            }
            Stake::Row => format!("{winners} {wins} over {losers} on {name}."),
        }
    }

    fn flaw(&self, flaw: &Flaw) -> String {
        match flaw {
            Flaw::Breaks(breach) => self.breach(breach),
            Flaw::Assertion(step) => format!("The assertion on {} is not true.", self.line(*step)),
            Flaw::GaveUp => "It runs out of retries.".into(),
        }
    }

    fn failure(&self, Failure { step, error }: &Failure) -> String {
        format!("{} fails with {}: {}", self.line(*step), error.code, error.message)
    }

    pub fn doubts(&self) -> Vec<String> {
        let doubt = |doubt: &Doubt| {
            match doubt {
            Doubt::ChangesSchema(step) => format!(
                "The step on {} may change the schema or truncate a table, and there is no rule for merging that.",
                self.line(*step)
            ),
            Doubt::NothingMerged => {
                "A merge takes two sessions that each commit a change to a valid copy of the same state, and there are no such two.".into()
            }
            Doubt::NoRule => "There is nothing to break: no invariant, and no constraint on a changed table. State the rule with `invariant:`.".into(),
            Doubt::NeverValid(session, flaw) => format!(
                "{} never ends with a valid copy of its changes, so there is no judging their merge. {}",
                self.name(*session),
                self.flaw(flaw)
            ),
            Doubt::NeverWrites(session, failure) => format!(
                "{} commits no change on any copy, and on at least one of them, {}.",
                self.name(*session),
                self.failure(failure)
            ),
            Doubt::LeftOpen(session) => format!(
                "{} leaves a transaction open after writing, so those writes are in no merge. End it with COMMIT.",
                self.name(*session)
            ),
            Doubt::RefusingTrigger { table, name } => format!(
                "The trigger {name} on {} may refuse writes, and a merge does not fire it. An `invariant:` can show that its rule breaks.",
                self.table(*table)
            ),
            Doubt::TooManyConflicts(most) => {
                format!("Some copies have over {most} ways to pick the winners of their conflicts, and not all were tried.")
            }
            Doubt::Bound => "The search reached its bound (see --max-merges).".into(),
            Doubt::Interrupted => "The search was interrupted.".into(),
            Doubt::InHeading => "The scenario's opening comment has a doubt. Settle that, and remove it.".into(),
            Doubt::Slip(reason) => format!("Not all was checked: {reason}."),
        }
        };
        self.result.doubts.iter().map(doubt).collect()
    }

    pub fn remarks(&self) -> Vec<String> {
        let Confluence { scenario, diamond, remarks, merges, .. } = self.result;
        let mut all = diamond.as_ref().map_or_else(Vec::new, |diamond| self.remarks_on(diamond));
        if diamond.is_none() && *merges > 0 && scenario.invariants.is_empty() {
            all.push("The scenario has no invariant, so only constraints were checked.".into());
        }
        all.extend(remarks.iter().map(|remark| self.remark(remark)));
        all.extend(words::left_out(scenario));
        all
    }

    fn remark(&self, remark: &Remark) -> String {
        match remark {
            Remark::Discarded(places) => {
                let place = |(table, column): &(usize, Option<usize>)| match column {
                    Some(at) => self.column(*table, *at),
                    None => format!("a row of {}", self.table(*table)),
                };
                format!(
                    "Writes are lost, though no rule notices: some merges drop one copy's write to {}.",
                    list(places.iter().map(place))
                )
            }
            Remark::Echoes(columns) => format!(
                "Several copies changed a cell of {} to the same value, which merges as one write. Only `n = n + k` adds up.",
                list(columns.iter().map(|(table, at)| self.column(*table, *at)))
            ),
            Remark::UnitedInserts(tables) => format!(
                "Equal rows that several copies put into {} became one row. If they stand for different things, add a column that tells them apart.",
                self.tables(tables)
            ),
            Remark::NoPrimaryKey(tables) => format!(
                "There is no primary key on {}. Each inserted row there is a row of its own, unless upserts meet on a unique key.",
                self.tables(tables)
            ),
            Remark::Triggers(tables) => {
                format!("The triggers on {} did not fire on the merged rows.", self.tables(tables))
            }
            Remark::InvalidCopy(session, flaw) => format!(
                "At least one of {}'s copies is invalid without any merge, and was left out. {}",
                self.name(*session),
                self.flaw(flaw)
            ),
            Remark::Failed(session, failure) => {
                format!(
                    "On at least one of {}'s copies, {}.",
                    self.name(*session),
                    self.failure(failure)
                )
            }
            Remark::Unmerged(sessions) => {
                format!("No merge has a change by {}.", self.names(sessions))
            }
            Remark::Assertions => {
                "Assertions are tested on the copies, and say nothing of a merge.".into()
            }
        }
    }

    fn remarks_on(&self, diamond: &Diamond) -> Vec<String> {
        let mut remarks = Vec::new();
        for breach in &diamond.breaches {
            match breach {
                Breach::Constraint(Constraint {
                    kind: ConstraintKind::ForeignKey { has_action: true, .. }, name, ..
                }) => remarks.push(format!(
                    "{name} has an ON DELETE or ON UPDATE action, which reaches only the rows of its own copy."
                )),
                Breach::Invariant { invariant, .. } if diamond.broken_before.contains(invariant) => {
                    let name = self.result.scenario.invariants[*invariant].name.trim_end_matches('.');
                    remarks.push(format!("\"{name}\" is not true of the common ancestor either."));
                }
                _ => {}
            }
        }
        if let Some([a, b]) = diamond.mixed_winners() {
            remarks.push(format!(
                "This merge lets {} win one conflict and {} another, as a store can that settles each cell or row by itself.",
                self.name(a),
                self.name(b)
            ));
        }
        if !self.result.scenario.invariants.is_empty()
            && !diamond.breaches.iter().all(Breach::can_be_stored)
        {
            remarks.push(
                "The invariants were not tested on this merge, since its tables cannot hold it."
                    .into(),
            );
        }
        remarks
    }
}
