//! A session's `:name` variables.

use std::sync::Arc;

use crate::engine::{Answer, Cell, Column, Dialect};
use crate::error::{Error, Result};
use crate::scenario::{Scenario, Template};
use crate::sql::SqlState;
use crate::sql::value::Declared;

#[derive(Clone, Default)]
pub struct Variables {
    /// Latest last.
    bound: Vec<Arc<Binding>>,
    /// Whether a step was skipped or failed, after which an unbound name is NULL.
    pub missed_a_step: bool,
}

struct Binding {
    column: Column,
    value: Cell,
    /// The earliest of the session's transactions that the value depends on, by its ordinal.
    origin: Option<usize>,
    /// One result has given the name two different values.
    is_ambiguous: bool,
}

impl Variables {
    pub fn new(session: &str) -> Self {
        let mut variables = Self::default();
        variables.set_own("session", "", Some(session.to_owned()), None);
        variables.set_error(None, None);
        variables
    }

    fn set(&mut self, binding: Binding) {
        self.bound.retain(|bound| bound.column.name != binding.column.name);
        self.bound.push(Arc::new(binding));
    }

    fn set_own(&mut self, name: &str, type_name: &str, value: Cell, origin: Option<usize>) {
        let column = Column { name: name.to_owned(), type_name: type_name.to_owned() };
        self.set(Binding { column, value, origin, is_ambiguous: false });
    }

    pub fn set_error(&mut self, code: Option<SqlState>, origin: Option<usize>) {
        self.set_own("error", "", code.map(|code| code.to_string()), origin);
    }

    pub fn bind(&mut self, answer: &Answer, origin: usize) {
        if let Some(count) = answer.count {
            self.set_own("row_count", "integer", Some(count.to_string()), Some(origin));
        }
        let columns = answer.columns.as_deref().unwrap_or_default();
        let cell = |at: usize| answer.rows.first().and_then(|row| row[at].as_ref());
        for (at, column) in columns.iter().enumerate() {
            let is_ambiguous = (0..at)
                .any(|earlier| columns[earlier].name == column.name && cell(earlier) != cell(at));
            self.set(Binding {
                column: column.clone(),
                value: cell(at).cloned(),
                origin: Some(origin),
                is_ambiguous,
            });
        }
    }

    fn named(&self, name: &str) -> Option<&Binding> {
        let named = |same: fn(&str, &str) -> bool| {
            self.bound.iter().rfind(|bound| same(&bound.column.name, name))
        };
        named(|a, b| a == b).or_else(|| named(str::eq_ignore_ascii_case)).map(|bound| &**bound)
    }

    /// The earliest transaction that any of a template's variables depends on.
    pub fn origin(&self, template: &Template) -> Option<usize> {
        template.variables.iter().filter_map(|variable| self.named(&variable.name)?.origin).min()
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
        template.fill(|variable| match self.named(&variable.name) {
            Some(bound) if bound.is_ambiguous => Err(Error::new(format!(
                "two columns of one result are named `{}`, and their values differ",
                bound.column.name
            ))
            .at(&scenario.file, variable.span.clone())
            .help("give one of them another name with AS")),
            Some(bound) => Ok(literal(&bound.column, &bound.value)),
            None if self.missed_a_step => Ok("NULL".to_owned()),
            None => {
                let known = self.bound.iter().map(|bound| bound.column.name.as_str());
                Err(Error::unknown("variable", &variable.name, known)
                    .at(&scenario.file, variable.span.clone()))
            }
        })
    }
}

static UNTYPED: Column = Column { name: String::new(), type_name: String::new() };
