//! A merge fires no trigger. That loses nothing of what triggers have written on the copies, but a
//! trigger that refuses writes is a rule, and nothing says which states it means to keep out.

use crate::sql::catalog::Catalog;
use crate::sql::routine::{Block, Event, Iteration, Statement, Trigger};
use crate::sql::token;

/// Whether it can raise an error or call a write off, by itself or through another routine.
pub fn may_refuse(catalog: &Catalog, trigger: &Trigger) -> bool {
    let Ok(function) = catalog.trigger_function(&trigger.function) else { return true };
    let search = Search { catalog, trigger, events: trigger.events.clone() };
    search.in_block(&function.body) || trigger.condition.iter().any(|sql| search.calls(sql))
}

struct Search<'a> {
    catalog: &'a Catalog,
    trigger: &'a Trigger,
    /// Those that can get to these statements.
    events: Vec<Event>,
}

impl Search<'_> {
    fn in_block(&self, block: &Block) -> bool {
        block.declarations.iter().flat_map(|own| &own.initial).any(|sql| self.calls(sql))
            || self.in_any(&block.statements)
            || block.handlers.iter().any(|(_, statements)| self.in_any(statements))
    }

    fn in_any(&self, statements: &[Statement]) -> bool {
        statements.iter().any(|statement| match statement {
            Statement::Raise { .. } => true,
            Statement::Block(block) => self.in_block(block),
            Statement::Sql { sql, is_strict, .. } => *is_strict || self.calls(sql),
            Statement::If(branches) => {
                let mut left = self.events.clone();
                branches.iter().any(|(test, body)| {
                    let named = test.as_deref().and_then(event_tested);
                    let events = named.map_or_else(|| left.clone(), |event| vec![event]);
                    left.retain(|event| Some(*event) != named);
                    test.iter().any(|sql| self.calls(sql)) || Self { events, ..*self }.in_any(body)
                })
            }
            Statement::Loop { over, body, .. } => {
                matches!(over, Iteration::Rows { sql, .. } if self.calls(sql)) || self.in_any(body)
            }
            Statement::Return(value) => {
                self.calls_off(value.as_deref()) || value.iter().any(|sql| self.calls(sql))
            }
            Statement::Exit { .. } | Statement::Yield(_) | Statement::RowCount(_) => false,
        })
    }

    /// Only a DELETE goes ahead on OLD, and it has no NEW.
    fn calls_off(&self, returned: Option<&str>) -> bool {
        let is_delete = self.events.iter().all(|event| *event == Event::Delete);
        let passing = if is_delete { "old" } else { "new" };
        let goes_ahead = returned.is_some_and(|row| row.trim().eq_ignore_ascii_case(passing));
        self.trigger.is_before && self.trigger.is_for_each_row && !goes_ahead
    }

    fn calls(&self, sql: &str) -> bool {
        let tokens = token::lex(sql).unwrap_or_default().tokens;
        let is_routine = |name: String| {
            self.catalog.routines.keys().any(|own| own.rsplit('.').next() == Some(&name))
        };
        tokens.iter().filter_map(token::Token::name).any(is_routine)
    }
}

/// For a test such as `TG_OP = 'DELETE'`.
fn event_tested(test: &str) -> Option<Event> {
    match test.replace([' ', '(', ')'], "").to_lowercase().strip_prefix("tg_op=")? {
        "'insert'" => Some(Event::Insert),
        "'update'" => Some(Event::Update),
        "'delete'" => Some(Event::Delete),
        _ => None,
    }
}
