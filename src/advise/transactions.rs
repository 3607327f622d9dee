//! Fixes that change where a transaction begins, how it does, or what follows its failure.

use itertools::Itertools;

use super::edit::Edit;
use super::remedy::{Candidate, Remedy};
use super::suspects::Suspects;
use crate::engine::Dialect;
use crate::explore::Exploration;
use crate::scenario::{Scenario, Step};
use crate::sql::command::Command;

fn commits(step: &Step) -> bool {
    step.commits() && step.guard.is_none()
}

pub(super) fn candidates(suspects: &Suspects) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    if suspects.dialect == Dialect::Sqlite {
        let writes = |program: &Vec<&Step>| {
            program.iter().flat_map(|step| step.statements()).any(|sent| sent.facts.may_write())
        };
        let deferred = suspects.programs().into_iter().filter(writes).flatten().filter_map(|step| match step.statements() {
            [begin] if matches!(&begin.command, Command::Begin(modes) if modes.foreign.as_ref().is_none_or(|word| word.eq_ignore_ascii_case("deferred"))) => {
                Some(Edit::replace(begin.sql.span.clone(), "BEGIN IMMEDIATE"))
            }
            _ => None,
        });
        candidates.push(Candidate::new(
            Remedy::BeginImmediate,
            "Start with BEGIN IMMEDIATE, which waits for the write lock",
            deferred.collect(),
        ));
    }
    if suspects.has_anomaly {
        let edits = suspects
            .programs()
            .iter()
            .filter_map(|program| joined(suspects, program))
            .flatten()
            .collect();
        candidates.push(Candidate::new(
            Remedy::Transaction,
            "Put one transaction around the request",
            edits,
        ));
    }
    candidates
}

/// One transaction from the session's first step on a contested table to its last, if it has several there.
fn joined(suspects: &Suspects, program: &[&Step]) -> Option<Vec<Edit>> {
    let scenario = suspects.scenario;
    let is_involved =
        |step: &&Step| suspects.contested.iter().any(|table| suspects.mentions(step, *table));
    let (first, last) =
        (program.iter().position(is_involved)?, program.iter().rposition(is_involved)?);
    let is_open_at = |at: usize| {
        program[..at]
            .iter()
            .rfind(|step| step.begins() || commits(step))
            .is_some_and(|step| step.begins())
    };
    let inner =
        program[first..=last].iter().filter(|step| step.begins() || commits(step)).collect_vec();
    (first < last && (!inner.is_empty() || !is_open_at(first))).then_some(())?;
    let begin = if suspects.dialect == Dialect::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" };
    let mut edits = inner.into_iter().map(|step| Edit::remove(scenario, step)).collect_vec();
    edits.extend((!is_open_at(first)).then(|| Edit::before(scenario, program[first], begin)));
    edits.extend((!is_open_at(last)).then(|| Edit::after(scenario, program[last], "COMMIT")));
    Some(edits)
}

/// For the errors that only concurrency causes, and that nothing retries yet.
pub(super) fn retry(scenario: &Scenario, exploration: &Exploration) -> Option<Candidate> {
    let codes = exploration.unretried.keys().join(", ");
    let edit = Edit::in_setup(scenario, None, &format!("RETRY ON {codes}"));
    (!codes.is_empty()).then(|| {
        Candidate::new(Remedy::Retry, format!("Retry the transaction on {codes}"), vec![edit])
    })
}
