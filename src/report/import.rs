//! What `import` made, and the connections that it found.

use itertools::Itertools;
use serde::Serialize;

use super::{Page, words};
use crate::import::{Import, Request, Warnings};

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    log: &'a str,
    log_format: &'a str,
    first_line: usize,
    statements: usize,
    transactions: usize,
    writes: &'a [String],
    error: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Listing<'a> {
    connections: Vec<Summary<'a>>,
    warnings: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct Imported<'a> {
    scenario: &'a str,
    sessions: Vec<Summary<'a>>,
    played_on: Option<&'a str>,
    guards_may_be_missing: &'a [String],
    warnings: Vec<&'a str>,
}

impl<'a> Summary<'a> {
    fn of(request: &'a Request) -> Self {
        Self {
            name: &request.name,
            log: &request.log,
            log_format: request.format,
            first_line: request.first_line,
            statements: request.statements,
            transactions: request.transactions,
            writes: &request.writes,
            error: request.flaw.as_deref(),
        }
    }
}

impl<'a> Listing<'a> {
    pub fn of(connections: &'a [Request], warnings: &'a Warnings) -> Self {
        Self {
            connections: connections.iter().map(Summary::of).collect(),
            warnings: warnings.iter().collect(),
        }
    }

    pub fn text(&self, page: &mut Page) {
        if self.connections.is_empty() {
            return page.paragraph("No connection reads or writes a table.");
        }
        for (log, connections) in &self.connections.iter().chunk_by(|connection| connection.log) {
            let row = |connection: &Summary| {
                vec![
                    if connection.name.is_empty() {
                        "(all)".into()
                    } else {
                        connection.name.to_owned()
                    },
                    connection.first_line.to_string(),
                    connection.statements.to_string(),
                    connection.transactions.to_string(),
                    connection
                        .error
                        .map_or_else(|| connection.writes.join(" "), |error| format!("✗ {error}")),
                ]
            };
            page.title(log);
            page.table(
                &["connection", "line", "statements", "transactions", "writes"].map(String::from),
                connections.map(row),
            );
            page.gap();
        }
    }
}

impl<'a> Imported<'a> {
    pub fn of(import: &'a Import) -> Self {
        Self {
            scenario: &import.text,
            sessions: import.sessions.iter().map(Summary::of).collect(),
            played_on: import.played_on.as_deref(),
            guards_may_be_missing: &import.unguarded,
            warnings: import.warnings.iter().collect(),
        }
    }

    /// What is said beside the scenario itself. `path` is where that has gone.
    pub fn text(&self, path: Option<&str>, page: &mut Page) {
        for Summary { name, statements, transactions, .. } in &self.sessions {
            page.paragraph(&format!(
                "{name}: {} in {}",
                words::count(*statements, "statement"),
                words::count(*transactions, "transaction")
            ));
        }
        let places = match self.guards_may_be_missing {
            [] => String::new(),
            tables => format!(
                " Comments mark where a guard may be missing: before writes to {}.",
                words::list(tables)
            ),
        };
        page.paragraph(&format!(
            "A log has no ifs, so each session goes the same way whatever it reads.{places}"
        ));
        if let (Some(path), Some(engine)) = (path, self.played_on) {
            let flag = if engine == "mvcc" { String::new() } else { format!(" --engine {engine}") };
            page.line(&format!("Next: isolab explore {path}{flag}"));
        }
    }
}
