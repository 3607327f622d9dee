//! Putting the first state back without running the setup again: only the tables that a step can
//! write are emptied and filled anew.

use itertools::Itertools;

use super::connection::Connection;
use super::scratch::Scratch;
use super::survey::Survey;
use crate::engine::staging::Staging;
use crate::engine::{RowChange, Runner, Setup};
use crate::error::Result;
use crate::sql::command::Command;
use crate::sql::facts::Uses;
use crate::sql::object::{Object, ObjectKind};
use crate::sql::token;

/// The SQL that does it. There is none where a step may change more than rows and sequences, or
/// where the role cannot switch triggers off.
pub async fn script(
    monitor: &Connection,
    scratch: &Scratch,
    survey: &Survey,
    setup: &Setup,
) -> Result<Option<String>> {
    let changes_schema = setup.later.iter().any(|request| {
        request.command == Command::Schema || request.facts.uses.contains(Uses::DEFINES)
    });
    if changes_schema
        || setup.runner != Runner::Lab
        || setup.needs_replica
        || !survey.can_silence_triggers
    {
        return Ok(None);
    }
    let is_table =
        |name: &str| survey.tables.iter().any(|table| table.info.name.to_lowercase() == name);
    let writes =
        || setup.later.iter().map(|request| &request.facts).filter(|facts| facts.may_write());
    // A target is known by the last part of its name, which another schema may have too.
    let has_schemas =
        setup.statements.iter().filter(|request| request.command == Command::Schema).any(
            |request| {
                let tokens = token::lex(&request.sql).unwrap_or_default().tokens;
                Object::of(&tokens).is_some_and(|object| object.kind == ObjectKind::Schema)
            },
        );
    let is_known = !has_schemas
        && writes()
            .all(|facts| !facts.is_opaque() && facts.targets.iter().all(|name| is_table(name)));
    let mut written = survey.tables.iter().filter(|table| {
        !is_known || writes().any(|facts| facts.targets.contains(&table.info.name.to_lowercase()))
    });
    let named = written.by_ref().map(|table| token::quote_text(&table.sql_name)).join(", ");
    let sql =
        scratch.fill(include_str!("../../../sql/postgres/written.sql")).replace("{tables}", &named);
    let (mut emptied, mut rows, mut measured) = (Vec::new(), Vec::new(), String::new());
    for row in monitor.rows(&sql).await? {
        let [Some(name), Some(is_measured), Some(is_plain)] = &row[..] else { continue };
        let Some(table) = survey
            .tables
            .iter()
            .position(|table| table.sql_name == *name)
            .filter(|_| is_plain == "t")
        else {
            return Ok(None);
        };
        let first = monitor.rows(&format!("SELECT * FROM ONLY {name}")).await?;
        rows.extend(first.into_iter().map(|row| RowChange { table, old: None, new: Some(row) }));
        // Emptying a table makes the planner forget its size, and building an index tells it again.
        measured.extend((is_measured == "t").then(|| format!("REINDEX TABLE {name};")));
        emptied.push(format!("ONLY {name}"));
    }
    let truncation = (!emptied.is_empty()).then(|| format!("TRUNCATE {}", emptied.join(", ")));
    let refill = truncation
        .into_iter()
        .chain(survey.statements(&survey.tables, &rows))
        .chain(survey.sequences_as_now(monitor).await?)
        .join(";\n");
    Ok(Some(format!("SET LOCAL session_replication_role = replica; {refill}; {measured}")))
}
