//! A session's `:name` variables.

use std::sync::Arc;

use crate::engine::{Answer, Cell, Column, Dialect};
use crate::error::{Error, Result};
use crate::scenario::{Scenario, Template};
use crate::sql::value::Declared;

#[derive(Clone, Default)]
pub struct Variables {
    /// Latest last.
    bound: Vec<Arc<(Column, Cell)>>,
    /// Names that one result has given two different values.
    ambiguous: Vec<String>,
    /// Whether a step was skipped or failed, after which an unbound name is NULL.
    pub missed_a_step: bool,
}

impl Variables {
    pub fn new(session: &str) -> Self {
        let mut variables = Self::default();
        variables.set("session", "", Some(session.to_owned()));
        variables.set("error", "", None);
        variables
    }

    pub fn set(&mut self, name: &str, type_name: &str, cell: Cell) {
        self.bound.retain(|bound| bound.0.name != name);
        self.ambiguous.retain(|other| other != name);
        self.bound.push(Arc::new((
            Column { name: name.to_owned(), type_name: type_name.to_owned() },
            cell,
        )));
    }

    pub fn bind(&mut self, answer: &Answer) {
        if let Some(count) = answer.count {
            self.set("row_count", "integer", Some(count.to_string()));
        }
        let columns = answer.columns.as_deref().unwrap_or_default();
        let cell = |at: usize| answer.rows.first().and_then(|row| row[at].as_ref());
        for (at, column) in columns.iter().enumerate() {
            self.set(&column.name, &column.type_name, cell(at).cloned());
            if (0..at)
                .any(|earlier| columns[earlier].name == column.name && cell(earlier) != cell(at))
            {
                self.ambiguous.push(column.name.clone());
            }
        }
    }

    /// The SQL to send, with each variable as a literal in the engine's dialect.
    pub fn fill(
        &self,
        template: &Template,
        scenario: &Scenario,
        dialect: Dialect,
    ) -> Result<Arc<str>> {
        self.fill_with(template, scenario, |column, cell| dialect.literal(cell.as_deref(), column))
    }

    /// A condition for the lab to evaluate. A type that only the server knows counts as text.
    pub fn fill_condition(&self, template: &Template, scenario: &Scenario) -> Result<Arc<str>> {
        self.fill_with(template, scenario, |column, cell| {
            let is_known = Declared::built_in(column.type_name.trim_end_matches("[]")).is_some();
            Dialect::Postgres.literal(cell.as_deref(), if is_known { column } else { &UNTYPED })
        })
    }

    fn fill_with(
        &self,
        template: &Template,
        scenario: &Scenario,
        literal: impl Fn(&Column, &Cell) -> String,
    ) -> Result<Arc<str>> {
        template.fill(|variable| {
            let named = |same: fn(&str, &str) -> bool| {
                self.bound.iter().rfind(|bound| same(&bound.0.name, &variable.name))
            };
            match named(|a, b| a == b).or_else(|| named(str::eq_ignore_ascii_case)) {
                Some(bound) if self.ambiguous.contains(&bound.0.name) => Err(Error::new(format!(
                    "two columns of one result are named `{}`, and their values differ",
                    bound.0.name
                ))
                .at(&scenario.file, variable.span.clone())
                .help("give one of them another name with AS")),
                Some(bound) => Ok(literal(&bound.0, &bound.1)),
                None if self.missed_a_step => Ok("NULL".to_owned()),
                None => {
                    let known = self.bound.iter().map(|bound| bound.0.name.as_str());
                    Err(Error::unknown("variable", &variable.name, known)
                        .at(&scenario.file, variable.span.clone()))
                }
            }
        })
    }
}

static UNTYPED: Column = Column { name: String::new(), type_name: String::new() };
