//! One statement of a log, spelled as a step.

use std::ops::Range;

use crate::engine::Dialect;
use crate::sql::command::Command;
use crate::sql::facts::Facts;
use crate::sql::token::{self, Kind, Token};

#[derive(Clone)]
pub struct Logged {
    pub sql: String,
    /// As a scenario's reader makes them.
    pub tokens: Vec<Token>,
    pub command: Command,
    pub facts: Facts,
    /// Where it stands in its log.
    pub line: usize,
    pub error: Option<String>,
    /// Comments to go above it.
    pub remarks: Vec<String>,
}

impl Logged {
    pub fn new(sql: &str, line: usize) -> Self {
        let tokens = token::lex(sql).unwrap_or_default().tokens;
        let command = Command::of(sql, &tokens);
        let facts =
            if command == Command::Data { Facts::of(sql, &tokens) } else { Facts::default() };
        Self { sql: sql.to_owned(), tokens, command, facts, line, error: None, remarks: Vec::new() }
    }

    /// One that the log lacks, with the reason for it.
    pub fn added(sql: &str, line: usize, remark: &str) -> Self {
        Self { remarks: vec![remark.to_owned()], ..Self::new(sql, line) }
    }

    /// The places must not overlap.
    pub fn edited(&self, mut edits: Vec<(Range<usize>, String)>) -> Self {
        let mut sql = self.sql.clone();
        edits.sort_by_key(|(place, _)| place.start);
        edits.into_iter().rev().for_each(|(place, text)| sql.replace_range(place, &text));
        Self {
            error: self.error.clone(),
            remarks: self.remarks.clone(),
            ..Self::new(&sql, self.line)
        }
    }

    pub fn begins(&self) -> bool {
        matches!(self.command, Command::Begin(_))
    }

    /// Whether a transaction is open after it.
    pub fn leaves_open(&self, was_open: bool) -> bool {
        self.begins() || (was_open && !self.command.ends_transaction())
    }
}

/// Each statement in the text, on one line and without its comments.
pub fn flattened(sql: &str, dialect: Dialect) -> Vec<String> {
    // MySQL runs what is in these. The words inside have no places of their own.
    let sql = match sql.trim().strip_prefix("/*!").and_then(|inside| inside.strip_suffix("*/")) {
        Some(inside) if dialect == Dialect::Mysql => {
            inside.trim_start_matches(|c: char| c.is_ascii_digit()).to_owned()
        }
        _ => sql.to_owned(),
    };
    let tokens = dialect.lex(&sql).unwrap_or_default().tokens;
    let flat = |tokens: &[Token]| {
        let (mut line, mut end) = (String::new(), tokens[0].span.start);
        for token in tokens {
            let gap = sql.get(end..token.span.start).unwrap_or_default();
            let is_hint = gap.contains("/*+");
            line += if is_hint || gap.is_empty() { gap } else { " " };
            line += &spelling(token, &sql[token.span.clone()], dialect);
            end = token.span.end;
        }
        line
    };
    token::statements(&tokens).into_iter().map(flat).collect()
}

/// A scenario is cut into statements by PostgreSQL's rules, in which a backslash escapes no quote.
fn spelling(token: &Token, written: &str, dialect: Dialect) -> String {
    let breaks = |text: &str| text.replace('\n', "\\n").replace('\r', "\\r");
    match (dialect, &token.kind) {
        (Dialect::Postgres, Kind::SingleQuotedString(_)) if written.contains(['\n', '\r']) => {
            format!("E{}", breaks(&written.replace('\\', "\\\\")))
        }
        (Dialect::Postgres, Kind::EscapedStringLiteral(_)) => breaks(written),
        (
            Dialect::Mysql,
            Kind::SingleQuotedString(_)
            | Kind::DoubleQuotedString(_)
            | Kind::NationalStringLiteral(_),
        ) => {
            let quote = &written[written.len() - 1..];
            let parts = written
                .split("\\\\")
                .map(|part| part.replace(&format!("\\{quote}"), &quote.repeat(2)));
            breaks(&itertools::join(parts, "\\\\"))
        }
        _ => written.to_owned(),
    }
}
