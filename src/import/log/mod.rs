//! Statement logs of every kind, read into one form.

mod framework;
mod mysql;
mod parameters;
mod postgres;

use std::path::Path;

use super::Warnings;
use crate::engine::Dialect;
use crate::error::{Error, Result};
use crate::scenario;
pub use parameters::fill as fill_parameters;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Stderr,
    Csvlog,
    Jsonlog,
    GeneralLog,
    Django,
    Rails,
}

pub struct Log {
    pub name: String,
    pub format: Format,
    pub dialect: Dialect,
    pub entries: Vec<Entry>,
}

/// What a client sent at one time. That may be several statements.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// Empty where the log does not tell connections apart.
    pub connection: String,
    pub line: usize,
    pub sql: String,
    /// As literals, for its placeholders.
    pub parameters: Vec<String>,
    /// The server's message, if it failed.
    pub error: Option<String>,
    /// It is a COMMIT, and the server said that no transaction was open.
    pub is_needless: bool,
    /// One request ends here, as when a pool takes its connection back.
    pub is_reset: bool,
}

impl Entry {
    fn new(connection: &str, line: usize, sql: &str) -> Self {
        Self { connection: connection.to_owned(), line, sql: sql.to_owned(), ..Self::default() }
    }

    fn reset(connection: &str, line: usize) -> Self {
        Self { is_reset: true, ..Self::new(connection, line, "") }
    }
}

impl Format {
    const ALL: [Self; 6] =
        [Self::Jsonlog, Self::Csvlog, Self::Stderr, Self::GeneralLog, Self::Django, Self::Rails];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stderr => "stderr",
            Self::Csvlog => "csvlog",
            Self::Jsonlog => "jsonlog",
            Self::GeneralLog => "general-log",
            Self::Django => "django",
            Self::Rails => "rails",
        }
    }

    fn read(self, text: &str, warnings: &mut Warnings) -> Vec<Entry> {
        match self {
            Self::Stderr => postgres::entries(postgres::stderr(text), warnings),
            Self::Csvlog => postgres::entries(postgres::csvlog(text), warnings),
            Self::Jsonlog => postgres::entries(postgres::jsonlog(text), warnings),
            Self::GeneralLog => mysql::entries(text, warnings),
            Self::Django => framework::django(text, warnings),
            Self::Rails => framework::rails(text, warnings),
        }
    }

    /// A framework may speak to any database.
    fn dialect(self, entries: &[Entry], of_dump: Option<Dialect>) -> Dialect {
        let has = |part: &str| entries.iter().any(|entry| entry.sql.contains(part));
        match (self, of_dump) {
            (Self::Stderr | Self::Csvlog | Self::Jsonlog, _) => Dialect::Postgres,
            (Self::GeneralLog, _) => Dialect::Mysql,
            (_, Some(dialect)) => dialect,
            _ if has(" FROM `") || has(" INTO `") || has("UPDATE `") => Dialect::Mysql,
            _ if has("\" = ?") || has("(?, ") => Dialect::Sqlite,
            _ => Dialect::Postgres,
        }
    }

    fn how_to_log_parameters(self) -> &'static str {
        match self {
            Self::Stderr | Self::Csvlog | Self::Jsonlog => {
                "keep the DETAIL lines, and log with log_parameter_max_length = -1 and an \
                log_error_verbosity other than terse"
            }
            _ => "use the database's own log, which has every value",
        }
    }
}

impl Log {
    /// `-` is standard input.
    pub fn open(path: &Path, of_dump: Option<Dialect>, warnings: &mut Warnings) -> Result<Self> {
        let (name, bytes) = match path.to_str() {
            Some("-") => ("stdin".into(), scenario::read_bytes(std::io::stdin(), "stdin")?),
            _ => (path.display().to_string(), scenario::read_bytes_of(path)?),
        };
        // A log holds what other clients sent too, in whatever encoding they chose.
        Self::parse(name, &encoding_rs::UTF_8.decode(&bytes).0, of_dump, warnings)
    }

    pub fn parse(
        name: String,
        text: &str,
        of_dump: Option<Dialect>,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let text = &as_written(text);
        let read = |format: Format| {
            let mut said = Warnings::default();
            let entries = format.read(text, &mut said);
            entries.iter().any(|entry| !entry.is_reset).then_some((format, entries, said))
        };
        let (format, entries, said) =
            Format::ALL.into_iter().find_map(read).ok_or_else(|| no_statements(&name, text))?;
        warnings.0.extend(
            said.0.into_iter().map(|(warning, is_doubt)| (format!("{name}: {warning}"), is_doubt)),
        );
        let dialect = format.dialect(&entries, of_dump);
        let mut log = Self { name, format, dialect, entries };
        log.check_last_line(text, warnings);
        Ok(log)
    }

    /// The entry's SQL with its parameters in place.
    pub fn sql_of(&self, entry: &Entry) -> Result<String> {
        let place = format!("{}, line {}", self.name, entry.line);
        parameters::fill(&entry.sql, &entry.parameters, self.dialect).map_err(|flaw| match flaw {
            parameters::Flaw::Unreadable(cause) => {
                Error::new(format!("{place}: this statement is not whole: {cause}"))
                    .help("copy the log with every line, also those that start with a tab")
            }
            parameters::Flaw::NoValue(placeholder) => {
                Error::new(format!("{place}: the log has no value for {placeholder}"))
                    .help(self.format.how_to_log_parameters())
            }
        })
    }

    /// A log that is copied while it grows may end anywhere, even between two lines of an entry.
    fn check_last_line(&mut self, text: &str, warnings: &mut Warnings) {
        let Some(last) = self.entries.last() else { return };
        let (name, line) = (&self.name, last.line);
        let last_line = text.lines().next_back().unwrap_or_default().trim();
        if self.sql_of(last).is_err() && self.entries.len() > 1 {
            warnings.doubt(format!(
                "{name} is cut off in the statement of line {line}, which is left out"
            ));
            self.entries.pop();
        } else if !text.ends_with('\n') {
            let ends_with_sql =
                last.sql.lines().next_back().is_some_and(|end| last_line.ends_with(end.trim()));
            let is_ending =
                ["commit", "rollback"].contains(&&*last.sql.trim_end_matches(';').to_lowercase());
            let is_closed = matches!(self.format, Format::Csvlog | Format::Jsonlog)
                && last_line.ends_with(['}', ',', '0']);
            if !is_ending && !is_closed {
                let what = if ends_with_sql { "in" } else { "in or after" };
                warnings.push(format!(
                    "{name} ends without a line break, so it may be cut off {what} the statement of line {line}"
                ));
            }
        }
    }
}

/// A log that has passed through a web page has no-break spaces. In a value, they may be its own.
fn as_written(text: &str) -> String {
    let line = |line: &str| {
        let (start, rest) = line.split_at(line.find('\'').unwrap_or(line.len()));
        start.replace('\u{a0}', " ") + rest
    };
    if text.contains('\n') {
        text.split_inclusive('\n').map(line).collect()
    } else {
        line(text).replace('\r', "\n")
    }
}

fn no_statements(name: &str, text: &str) -> Error {
    let is_of_postgres = [postgres::stderr, postgres::csvlog, postgres::jsonlog]
        .iter()
        .any(|messages| !messages(text).is_empty());
    if text.trim().is_empty() {
        Error::new(format!("{name} is empty"))
    } else if is_of_postgres {
        Error::new(format!("{name} is a log of PostgreSQL's, and has no statements"))
            .help("set log_statement = 'all', reload the server, and make the request again")
    } else if scenario::dialect_of(text).is_some() {
        Error::new(format!("{name} looks like a dump, and not a log")).help("give it to --setup")
    } else if text.contains("# Query_time:") {
        Error::new(format!("{name} is a slow query log, which leaves statements out"))
            .help("use the general log: SET GLOBAL general_log = ON")
    } else {
        Error::new(format!("{name} has no statements in any form that is known")).help(
            "import reads PostgreSQL's log in English (log_statement = 'all'), MySQL's general \
            log, and the SQL that Django and Rails log at the debug level",
        )
    }
}

fn pattern(source: &str) -> regex_lite::Regex {
    regex_lite::Regex::new(source).expect("the pattern is valid")
}
