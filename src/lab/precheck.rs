//! Finding the author's mistakes before the run, so that none hides in a step that gets skipped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use index_vec::IndexVec;
use itertools::Itertools;

use crate::engine::{Engine, SessionId};
use crate::error::{Error, Result};
use crate::scenario::{Scenario, Statement, Template};
use crate::sql::command::Command;
use crate::sql::{Cause, SqlError, SqlState, bind};

/// No one of these fits wherever a variable can stand, so a statement is wrong only if none does.
const STAND_INS: [&str; 3] = ["NULL", "1", "'1'"];

/// The names of a result's columns, where they can be told.
type Columns = Option<Vec<String>>;

/// The engine must hold the scenario's first state.
pub fn check(scenario: &Scenario, engine: &mut dyn Engine) -> Result<()> {
    let may_add_names = |statement: &Statement| {
        let changes_path =
            matches!(&statement.command, Command::Set { name, .. } if name == "search_path");
        statement.command == Command::Schema || statement.facts.is_opaque() || changes_path
    };
    // A statement that is no SQL at all is opaque too, and must not excuse the others.
    let mut described: BTreeMap<Arc<str>, std::result::Result<Columns, SqlError>> = BTreeMap::new();
    for statement in scenario.statements() {
        if !described.contains_key(&statement.sql.text) {
            described.insert(statement.sql.text.clone(), describe(statement, engine)?);
        }
    }
    refuse_what_is_beyond(scenario, &described)?;
    let is_sql = |statement: &&Statement| {
        !described[&statement.sql.text].as_ref().is_err_and(SqlError::is_syntax)
    };
    let names_are_fixed = !scenario.statements().filter(is_sql).any(may_add_names);

    let built_in = ["session", "error", "row_count"].map(String::from);
    let mut bound: IndexVec<SessionId, _> =
        index_vec::index_vec![Some(BTreeSet::from(built_in)); scenario.sessions.len()];
    for step in &scenario.steps {
        let Some(bound) = step.session.map(|session| &mut bound[session]) else { continue };
        for variable in step.templates().flat_map(|template| &template.variables) {
            if let Some(known) =
                bound.as_ref().filter(|known| !known.contains(&variable.name.to_lowercase()))
            {
                return Err(Error::unknown(
                    "variable",
                    &variable.name,
                    known.iter().map(String::as_str),
                )
                .at(&scenario.file, variable.span.clone()));
            }
        }
        step.conditions().try_for_each(|condition| check_condition(condition, scenario))?;
        for statement in step.statements() {
            match &described[&statement.sql.text] {
                Ok(Some(columns)) => bound
                    .iter_mut()
                    .for_each(|known| known.extend(columns.iter().map(|name| name.to_lowercase()))),
                Err(error)
                    if error.is_syntax() || (names_are_fixed && is_certain(statement, error)) =>
                {
                    return Err(scenario.mistake(&statement.sql, error));
                }
                _ if statement.facts.returns_rows
                    || matches!(statement.command, Command::Show(_)) =>
                {
                    *bound = None
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// Names all that the built-in engine lacks at once, so that nobody mends one step to meet the next.
fn refuse_what_is_beyond(
    scenario: &Scenario,
    described: &BTreeMap<Arc<str>, std::result::Result<Columns, SqlError>>,
) -> Result<()> {
    let beyond = scenario.statements().filter_map(|statement| {
        Some((
            statement,
            described[&statement.sql.text].as_ref().err().filter(|error| error.is_beyond_mvcc())?,
        ))
    });
    let mut beyond = beyond.unique_by(|(_, error)| &error.message);
    let Some((first, error)) = beyond.next() else { return Ok(()) };
    let line = |statement: &Statement| {
        1 + scenario.file.text[..statement.sql.span.start].matches('\n').count()
    };
    let others = beyond
        .map(|(statement, error)| format!("\nand at line {}, {error}", line(statement)))
        .join("");
    Err(scenario
        .mistake(&first.sql, &SqlError { message: format!("{error}{others}"), ..error.clone() }))
}

/// The first stand-in's error, unless another gets further.
fn describe(
    statement: &Statement,
    engine: &mut dyn Engine,
) -> Result<std::result::Result<Columns, SqlError>> {
    let tried = if statement.sql.variables.is_empty() { 1 } else { STAND_INS.len() };
    let mut errors = Vec::new();
    for stand_in in &STAND_INS[..tried] {
        match engine.describe(&statement.request_with(statement.sql.with_each(stand_in)))? {
            Err(error) => errors.push(error),
            columns => return Ok(columns),
        }
    }
    errors.sort_by_key(SqlError::is_syntax);
    Ok(Err(errors.remove(0)))
}

/// An error about types may be the stand-in's fault.
fn is_certain(statement: &Statement, error: &SqlError) -> bool {
    error.cause == Cause::Mistake && (statement.sql.variables.is_empty() || error.is_unknown_name())
}

fn check_condition(condition: &Template, scenario: &Scenario) -> Result<()> {
    let is_wrong = |error: &SqlError| error.is_syntax() || error.code == SqlState::UNDEFINED_COLUMN;
    let errors = STAND_INS
        .iter()
        .map(|stand_in| bind::condition(&condition.with_each(stand_in)).err().filter(is_wrong));
    match errors.collect::<Option<Vec<_>>>() {
        Some(errors) => Err(scenario.bad_condition(condition, &condition.text, &errors[0])),
        None => Ok(()),
    }
}
