//! Signs that a request did not start from the dump, or that its copy would not send the same.
//!
//! A request that ran after another shows only the path of the one that comes second. Searched as it
//! is, such a scenario can be safe though the application is not.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::places::{self, Insert};
use super::schema::Schema;
use super::session::Session;
use crate::lab::StepStatus;
use crate::sql::SqlState;
use crate::sql::command::Command;
use crate::sql::token::{self, Kind};

const ADVICE: &str = "Log each request on a fresh copy of the dump, or import one with --copies 2";

/// Two requests that begin alike are probably the same code.
pub fn of_paths(sessions: &[Session]) -> Option<String> {
    let opening = |session: &Session| {
        let first =
            session.statements.iter().find(|statement| statement.command == Command::Data)?;
        let words = first.tokens.iter().filter(|token| matches!(token.kind, Kind::Word(_)));
        Some(words.map(|word| word.kind.clone()).collect_vec())
    };
    let stops_short = |[fuller, other]: &[&Session; 2]| {
        opening(fuller) == opening(other)
            && fuller.written_tables().iter().any(|table| !other.written_tables().contains(table))
    };
    let [fuller, other] = sessions
        .iter()
        .array_combinations()
        .flat_map(|[a, b]| [[a, b], [b, a]])
        .find(stops_short)?;
    Some(format!(
        "{} begins as {} does but writes less, perhaps because it came second. {ADVICE}",
        other.name, fuller.name
    ))
}

/// `outcomes` are those of its statements, played alone on the dump.
pub fn of_playing_alone(
    session: &Session,
    outcomes: &[&StepStatus],
    schema: &Schema,
) -> Option<String> {
    let (mut known, mut searched) = (BTreeSet::new(), BTreeSet::new());
    for (logged, outcome) in session.statements.iter().zip(outcomes) {
        let place = format!("{}, line {}: played alone on the dump", session.source, logged.line);
        if let Some(error) = outcome.error.filter(|_| logged.error.is_none()) {
            return Some(format!(
                "{place}, this statement fails: {}. Is the dump from just before the request?",
                error.message
            ));
        }
        let tokens = token::without_backticks(&logged.tokens);
        let compared = places::compared(&tokens, &schema.tables);
        let keys = compared.iter().filter(|key| schema.key_of(key.table) == Some(key.column));
        let is_change = logged.facts.writes && Insert::of(&tokens, &schema.tables).is_none();
        for key in keys.filter(|_| is_change) {
            let table = &schema.tables[key.table].name;
            if searched.contains(&key.table) && !known.contains(&key.value) {
                return Some(format!(
                    "{place}, the request never finds {table}({}), which it changes here. {ADVICE}",
                    key.value
                ));
            }
        }
        // A key is no news if it was sent, or came in any result.
        let sent =
            compared.into_iter().filter(|place| schema.holds_key(place)).map(|place| place.value);
        let got = outcome
            .answer
            .iter()
            .flat_map(|answer| answer.rows.iter().flatten().flatten().cloned());
        known.extend(sent.chain(got));
        let names_key = |table: &usize| {
            let mut columns = outcome
                .answer
                .iter()
                .flat_map(|answer| answer.columns.as_deref().unwrap_or_default());
            schema.key_of(*table).is_some_and(|key| {
                columns.any(|column| column.name.ends_with(&schema.tables[*table].columns[key]))
            })
        };
        searched.extend(
            logged
                .facts
                .relations
                .iter()
                .filter_map(|name| places::table_named(&schema.tables, name))
                .filter(names_key),
        );
    }
    None
}

/// `outcomes` are those of a copy that was played after the first.
pub fn of_a_copy(copy: &Session, outcomes: &[&StepStatus]) -> Option<String> {
    let mut errors = copy
        .statements
        .iter()
        .zip(outcomes)
        .filter_map(|(logged, outcome)| Some((logged, outcome.error?)));
    let (logged, error) = errors.find(|(logged, error)| {
        logged.error.is_none()
            && (error.code == SqlState::UNIQUE || error.native_code == Some(1062))
    })?;
    Some(format!(
        "{}, line {}: a second copy fails here: {}. If each request makes up that value, give the copy another, or the race stays hidden",
        copy.source, logged.line, error.message
    ))
}
