//! Trying a fix on other sessions and values than the scenario's own, which it might merely happen to fit.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::edit::{self, Edit};
use super::syntax::{self, Syntax};
use crate::engine::{SessionId, TableInfo};
use crate::error::Result;
use crate::scenario::{Scenario, StepId};
use crate::sql::command::Command;
use crate::sql::token::{self, Kind, Token};

#[derive(Clone, PartialEq)]
pub enum Variation {
    /// The session of this name runs twice.
    Doubled(String),
    /// Each session's amounts are raised by another number.
    OtherAmounts,
    /// The amounts in the first rows are raised.
    OtherRows,
}

impl Variation {
    /// `None` if the scenario has nothing of the kind.
    pub fn apply(
        &self,
        scenario: &Scenario,
        tables: &[TableInfo],
    ) -> Result<Option<Arc<Scenario>>> {
        // Each step gets a line of its own, so that sessions can differ.
        let apart = scenario.with_steps_apart()?;
        let edits = match self {
            Self::Doubled(name) => apart
                .sessions
                .position(|session| session.name == *name)
                .map(|session| double(&apart, session))
                .into_iter()
                .collect(),
            Self::OtherAmounts => apart
                .sessions
                .indices()
                .flat_map(|session| other_amounts(&apart, tables, session))
                .collect(),
            Self::OtherRows => other_rows(&apart, tables),
        };
        (!edits.is_empty()).then(|| edit::apply(&apart, edits)).transpose()
    }
}

/// The copy has a name of its own. But where the first rows know the session by name, it acts under that.
fn double(scenario: &Scenario, session: SessionId) -> Edit {
    let (name, text) = (&scenario.sessions[session].name, &scenario.file.text);
    let is_taken = |copy: &String| scenario.sessions.iter().any(|session| session.name == *copy);
    let copy = (2..)
        .map(|number| format!("{name}{number}"))
        .find(|copy| !is_taken(copy))
        .unwrap_or_default();
    let literal = token::quote_text(name);
    let is_known = scenario.setup.iter().any(|statement| statement.sql.text.contains(&literal));
    let line = |step: StepId| {
        let step = &scenario.steps[step];
        let mut own = step.text.to_string();
        let uses = step
            .templates()
            .flat_map(|template| &template.variables)
            .filter(|variable| is_known && variable.name.eq_ignore_ascii_case("session"));
        for span in uses
            .map(|variable| {
                variable.span.start - step.span.start..variable.span.end - step.span.start
            })
            .collect_vec()
            .into_iter()
            .rev()
        {
            own.replace_range(span, &literal);
        }
        format!("{copy}: {own};\n")
    };
    let retries = scenario
        .rules
        .retries
        .iter()
        .filter(|(who, _)| *who == Some(session))
        .map(|(_, code)| format!("{copy}: RETRY ON {code};\n"));
    Edit::replace(
        text.len()..text.len(),
        retries.chain(scenario.program(session).map(line)).collect::<String>(),
    )
}

fn number(token: &Token) -> Option<&str> {
    if let Kind::Number(digits, _) = &token.kind { Some(digits) } else { None }
}

fn raised(digits: &str, by: u64) -> Option<String> {
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    Some(format!("{}{fraction}", whole.parse::<u64>().ok()?.checked_add(by)?))
}

/// The columns that say which row is meant: keys, what looks like one, and what any statement finds rows by.
fn identifying(scenario: &Scenario, tables: &[TableInfo]) -> BTreeSet<String> {
    let keys = tables.iter().flat_map(|table| {
        table.primary_key.iter().flatten().map(|at| table.columns[*at].to_lowercase())
    });
    let by_name = tables
        .iter()
        .flat_map(|table| &table.columns)
        .filter(|column| column.ends_with("_id") || column.ends_with("Id"))
        .map(|column| column.to_lowercase());
    let mut columns: BTreeSet<String> = keys.chain(by_name).collect();
    for sql in scenario.statements().map(|sent| Syntax::new(&sent.sql)) {
        // A version check goes by a value that was read, which is no key.
        let tests = sql
            .equalities()
            .into_iter()
            .filter(|(column, value)| syntax::variable(value).as_ref() != Some(column));
        columns.extend(tests.map(|(column, _)| column));
    }
    let schema = scenario
        .setup
        .iter()
        .filter(|sent| sent.command == Command::Schema)
        .map(|sent| syntax::tokens(&sent.sql.text));
    for tokens in schema.filter(|tokens| token::contains(tokens, &["references"])) {
        let items = tokens
            .split(|token| token.kind == Kind::Comma)
            .filter(|item| token::contains(item, &["references"]));
        columns.extend(items.flatten().filter_map(Token::name).map(|name| name.to_lowercase()));
    }
    columns
}

/// The numbers that an INSERT or an UPDATE puts into other columns than those.
fn amounts<'s>(
    sql: &'s Syntax,
    tables: &[TableInfo],
    identifying: &BTreeSet<String>,
) -> Vec<&'s Token> {
    let mut values = sql.assignments();
    if let Some((table, name)) = sql.table(tables).filter(|_| sql.is("insert")) {
        let listed = sql.clause("into").and_then(|into| token::bracketed(&into[name.len()..]));
        let all = || tables[table].columns.iter().map(|column| column.to_lowercase()).collect_vec();
        let columns = listed
            .map_or_else(all, |(items, _)| items.into_iter().filter_map(syntax::column).collect());
        let rows =
            token::listed(sql.clause("values").unwrap_or_default()).filter_map(token::bracketed);
        values.extend(rows.flat_map(|(row, _)| columns.iter().cloned().zip(row)));
    }
    let is_plain = |value: &[Token]| value.iter().all(|token| token.nesting() == 0);
    let kept = values
        .into_iter()
        .filter(|(column, value)| !identifying.contains(column) && is_plain(value));
    kept.flat_map(|(_, value)| value).filter(|token| number(token).is_some()).collect()
}

/// A number changes wherever the session uses it as an amount or as a bound, so that its guards still fit its writes.
fn other_amounts(scenario: &Scenario, tables: &[TableInfo], session: SessionId) -> Vec<Edit> {
    let identifying = identifying(scenario, tables);
    let templates = scenario
        .program(session)
        .flat_map(|step| scenario.steps[step].templates())
        .map(Syntax::new)
        .collect_vec();
    let written: BTreeSet<&str> = templates
        .iter()
        .flat_map(|sql| amounts(sql, tables, &identifying))
        .filter_map(number)
        .filter(|digits| *digits != "0")
        .collect();
    let mut edits = Vec::new();
    for sql in &templates {
        let is_bound =
            |pair: &&[Token]| matches!(pair[0].kind, Kind::Lt | Kind::LtEq | Kind::Gt | Kind::GtEq);
        let bounds = sql.tokens.windows(2).filter(is_bound).map(|pair| &pair[1]);
        for token in amounts(sql, tables, &identifying).into_iter().chain(bounds) {
            let new = number(token)
                .filter(|digits| written.contains(digits))
                .and_then(|digits| raised(digits, session.index() as u64 + 1));
            edits.extend(new.map(|new| Edit::replace(sql.span(std::slice::from_ref(token)), new)));
        }
    }
    edits
}

/// Only columns that a step updates change, and they get room for more than one such step.
fn other_rows(scenario: &Scenario, tables: &[TableInfo]) -> Vec<Edit> {
    let updated: BTreeSet<String> = scenario
        .statements()
        .flat_map(|sent| {
            Syntax::new(&sent.sql).assignments().into_iter().map(|(column, _)| column).collect_vec()
        })
        .collect();
    let mut fixed = identifying(scenario, tables);
    fixed.extend(
        tables
            .iter()
            .flat_map(|table| &table.columns)
            .map(|column| column.to_lowercase())
            .filter(|column| !updated.contains(column)),
    );
    let own = scenario
        .setup
        .iter()
        .filter(|sent| sent.command == Command::Data && sent.sql.file.is_none())
        .map(|sent| Syntax::new(&sent.sql));
    let edits = |sql: Syntax| {
        let edit = |token: &Token| {
            let digits = number(token)?;
            let more = digits.split('.').next()?.parse::<u64>().ok()?.checked_add(3)?;
            Some(Edit::replace(sql.span(std::slice::from_ref(token)), raised(digits, more)?))
        };
        amounts(&sql, tables, &fixed).into_iter().filter_map(edit).collect_vec()
    };
    own.flat_map(edits).collect()
}
