//! A connection's entries made into a session's program, with whole transactions.

use itertools::Itertools;

use super::log::{Entry, Log};
use super::statement::{Logged, flattened};
use super::{Warnings, chatter};
use crate::engine::Dialect;
use crate::error::{Error, Result};
use crate::sql::command::Command;
use crate::sql::token::Kind;

#[derive(Clone, Default)]
pub struct Session {
    pub name: String,
    /// The log that it comes from.
    pub source: String,
    pub statements: Vec<Logged>,
    /// The log shows a transaction that lost to another, and was run again.
    pub retries: bool,
}

/// The program so far.
struct Builder<'a> {
    log: &'a Log,
    kept: Vec<Logged>,
    /// Where the open transaction's BEGIN is in `kept`, and on which connection.
    open: Option<(usize, &'a str)>,
    /// How much had been kept when the last transaction ended.
    ended: Option<usize>,
    /// MySQL's `autocommit`, once the log has shown it.
    autocommit: Option<bool>,
    warnings: &'a mut Warnings,
}

impl Session {
    pub fn of(
        name: String,
        log: &Log,
        entries: &[&Entry],
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let mut builder =
            Builder { log, kept: Vec::new(), open: None, ended: None, autocommit: None, warnings };
        entries.iter().try_for_each(|entry| builder.entry(entry))?;
        if let Some((begin, _)) = builder.open {
            let line = builder.kept[begin].line;
            let remark = "Not in the log, which ends before this transaction does.";
            builder.end(Logged::added("COMMIT", line, remark));
            if builder.kept.len() > begin {
                builder.warn(line, "the log ends inside this transaction. A COMMIT is added, and steps may be missing before it");
            }
        }
        let mut session =
            Self { name, source: log.name.clone(), statements: builder.kept, retries: false };
        session.drop_lost_attempts();
        for statement in &mut session.statements {
            let Some(error) = &statement.error else { continue };
            statement.remarks.push(format!("In the log, this failed: {error}"));
            if is_lost_race(error) {
                warnings.doubt(format!(
                    "{}, line {}: this statement lost a race, so the log lacks what would have followed it. Add that, and end with COMMIT",
                    log.name, statement.line
                ));
            }
        }
        Ok(session)
    }

    /// Played alone, an attempt that lost a race would succeed, and its work be done twice.
    fn drop_lost_attempts(&mut self) {
        let mut is_open = false;
        let mut transactions: Vec<Vec<Logged>> = Vec::new();
        for statement in self.statements.drain(..) {
            let stays_open = statement.leaves_open(is_open);
            match transactions.last_mut().filter(|_| is_open) {
                Some(open) => open.push(statement),
                None => transactions.push(vec![statement]),
            }
            is_open = stays_open;
        }
        let start = |transaction: &[Logged]| {
            transaction
                .iter()
                .find(|statement| statement.command == Command::Data)
                .map(|first| first.sql.clone())
        };
        for (at, transaction) in transactions.iter().enumerate() {
            let is_retried = transaction
                .iter()
                .any(|statement| statement.error.as_deref().is_some_and(is_lost_race))
                && transactions.get(at + 1).is_some_and(|next| start(next) == start(transaction));
            self.retries |= is_retried;
            self.statements.extend(transaction.iter().filter(|_| !is_retried).cloned());
        }
    }

    pub fn transactions(&self) -> usize {
        let mut is_open = false;
        let starts_one = |statement: &&Logged| {
            let starts = !is_open && (statement.begins() || statement.command == Command::Data);
            is_open = statement.leaves_open(is_open);
            starts
        };
        self.statements.iter().filter(starts_one).count()
    }

    pub fn written_tables(&self) -> Vec<&str> {
        self.statements
            .iter()
            .flat_map(|statement| &statement.facts.targets)
            .map(String::as_str)
            .unique()
            .collect()
    }
}

fn is_lost_race(error: &str) -> bool {
    error.starts_with("could not serialize access") || error.starts_with("deadlock detected")
}

/// Whether the entry ends a request.
pub fn is_reset(log: &Log, entry: &Entry) -> bool {
    let is_short = entry.sql.len() < 400;
    entry.is_reset
        || (is_short
            && flattened(&entry.sql, log.dialect)
                .iter()
                .any(|sql| chatter::is_reset(&Logged::new(sql, 0))))
}

impl<'a> Builder<'a> {
    fn warn(&mut self, line: usize, warning: &str) {
        self.warnings.doubt(format!("{}, line {line}: {warning}", self.log.name));
    }

    fn entry(&mut self, entry: &'a Entry) -> Result<()> {
        let sql = self.log.sql_of(entry)?;
        if sql.contains(char::REPLACEMENT_CHARACTER) {
            self.warn(
                entry.line,
                "some of this statement is not UTF-8 text, and is replaced by \u{fffd}",
            );
        }
        let logged =
            |sql: String| Logged { error: entry.error.clone(), ..Logged::new(&sql, entry.line) };
        let mut statements =
            flattened(&sql, self.log.dialect).into_iter().map(logged).collect_vec();
        if statements.iter().any(|statement| statement.tokens.is_empty()) {
            return Err(self.error(entry, "this statement has a quote that a scenario cannot hold"));
        }
        statements.retain(|statement| !chatter::is_chatter(statement, &self.kept));
        // PostgreSQL runs the statements of one query as one transaction.
        let is_block = self.log.dialect == Dialect::Postgres
            && self.open.is_none()
            && statements.iter().filter(|statement| statement.command == Command::Data).count() > 1
            && !statements
                .iter()
                .any(|statement| statement.begins() || statement.command.ends_transaction());
        if is_block {
            let remark = "These were sent as one query, and so are one transaction.";
            statements.insert(0, Logged::added("BEGIN", entry.line, remark));
            statements.push(Logged::new("COMMIT", entry.line));
        }
        statements.into_iter().try_for_each(|statement| self.statement(statement, entry))
    }

    fn error(&self, entry: &Entry, message: &str) -> Error {
        Error::new(format!("{}, line {}: {message}", self.log.name, entry.line))
    }

    fn statement(&mut self, statement: Logged, entry: &'a Entry) -> Result<()> {
        let tokens = &statement.tokens;
        if tokens[0].is("copy") && tokens.iter().any(|token| token.is("stdin")) {
            return Err(self
                .error(entry, "the log does not have the rows of this COPY")
                .help("put an INSERT in its place"));
        }
        if self.open.is_some_and(|(_, connection)| connection != entry.connection) {
            return Err(self
                .error(entry, "this comes from one connection while another has a transaction open")
                .help("a session has one connection at a time. Import this log alone, so that each connection is a session, or pick one with --connection"));
        }
        if let Some(is_on) = autocommit_setting(&statement) {
            if is_on && self.autocommit == Some(false) && self.open.is_some() {
                self.end(Logged::new("COMMIT", entry.line));
            }
            self.autocommit = Some(is_on);
            return Ok(());
        }
        match (&statement.command, self.open) {
            (Command::Begin(_), Some(_)) if entry.connection.is_empty() => {
                return Err(self
                    .error(entry, "a transaction begins inside another, and the log does not tell connections apart")
                    .help("put %p in log_line_prefix, or log one request at a time"));
            }
            // MySQL commits the open transaction, and PostgreSQL goes on with it.
            (Command::Begin(_), Some(_)) if self.log.dialect == Dialect::Mysql => {
                self.end(Logged::new("COMMIT", entry.line));
                self.begin(statement, entry);
            }
            (Command::Begin(_), Some(_)) => {}
            (Command::Begin(_), None) => self.begin(statement, entry),
            (Command::Commit { chain: false } | Command::Rollback { chain: false }, Some(_)) => {
                self.end(statement)
            }
            (Command::Commit { chain: false }, None) => self.commit_alone(statement, entry),
            (Command::Rollback { chain: false }, None) => {}
            (Command::Data | Command::Savepoint(_), None) if self.autocommit == Some(false) => {
                self.begin(Logged::new("BEGIN", entry.line), entry);
                self.kept.push(statement);
            }
            _ => self.kept.push(statement),
        }
        Ok(())
    }

    fn begin(&mut self, statement: Logged, entry: &'a Entry) {
        self.open = Some((self.kept.len(), &entry.connection));
        self.kept.push(statement);
    }

    /// A transaction with nothing in it is chatter.
    fn end(&mut self, statement: Logged) {
        match self.open.take() {
            Some((begin, _)) if begin + 1 == self.kept.len() => _ = self.kept.pop(),
            _ => self.kept.push(statement),
        }
        self.ended = Some(self.kept.len());
    }

    /// The BEGIN came before the log starts or, on MySQL, `SET autocommit = 0` did.
    fn commit_alone(&mut self, statement: Logged, entry: &'a Entry) {
        let start = self.ended.unwrap_or(0);
        let may_be_open = self.autocommit.is_none()
            && (self.ended.is_none() || self.log.dialect == Dialect::Mysql);
        if may_be_open
            && !entry.is_needless
            && self.kept[start..].iter().any(|kept| kept.command == Command::Data)
        {
            let remark = "Not in the log, which has only this transaction's COMMIT.";
            self.kept.insert(start, Logged::added("BEGIN", self.kept[start].line, remark));
            self.warn(entry.line, "this COMMIT has no BEGIN, so the log may start too late. One is added, and steps may be missing after it");
            self.end(statement);
        }
    }
}

/// What `SET autocommit` says, in any of MySQL's spellings.
fn autocommit_setting(statement: &Logged) -> Option<bool> {
    let tokens = Some(&statement.tokens).filter(|tokens| tokens[0].is("set"))?;
    let name = tokens.iter().position(|token| token.is("autocommit"))?;
    let value = tokens.get(name + 2)?;
    Some(
        !(value.is_any("off false")
            || matches!(&value.kind, Kind::Number(number, _) if number == "0")),
    )
}
