//! Scripts of concurrent transactions. Every spelling of one becomes a [`Scenario`].

pub mod catalogue;
mod comments;
mod dialect;
mod dump;
mod edit;
mod files;
mod hermitage;
mod labels;
mod parse;
mod pasted;
mod rules;
mod spec;
mod template;
pub mod textbook;
mod turn;
mod warnings;
mod write;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use index_vec::IndexVec;

use crate::engine::{Origin, Request, SessionId};
use crate::error::{Error, Result, SourceFile};
use crate::history::Schedule;
use crate::sql::command::{Command, Isolation};
use crate::sql::facts::{Definitions, Facts};
use crate::sql::token::{self, Token};
use crate::sql::{SqlError, SqlState};
pub use dump::{Dumps, ForeignKey, dialect_of, foreign_keys};
pub use files::{
    Includes, included_by, moved_to, path_from, read_bytes, read_bytes_of, read_file, read_text,
};
pub use rules::{Cue, ErrorCode, Rules, Unit};
pub use spec::Spec;
pub use template::Template;
pub use turn::{StepId, Turn};
pub use warnings::Warning;

pub const MAX_SESSIONS: usize = 64;
pub const MAX_STEPS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub file: Arc<SourceFile>,
    pub heading: Heading,
    pub setup: Arc<[Statement]>,
    /// The setup as it is to be written out again: dumps by reference, and its own statements.
    setup_text: Arc<str>,
    pub includes: Includes,
    pub definitions: Arc<Definitions>,
    pub invariants: Vec<Invariant>,
    pub sessions: IndexVec<SessionId, Session>,
    /// In the order of the schedule.
    pub steps: IndexVec<StepId, Step>,
    /// Where the first label stands in the file, or the comments just above it.
    steps_start: usize,
    pub rules: Rules,
    pub warnings: Vec<Warning>,
    /// Whether it is in Hermitage's spelling.
    is_tagged: bool,
    /// Present for one permutation of a `.spec` file.
    pub fixture: Option<Arc<Fixture>>,
    /// The textbook schedule that it was made from.
    pub textbook: Option<Arc<Schedule>>,
}

/// What the opening comment says.
#[derive(Clone, Debug, Default)]
pub struct Heading {
    pub title: String,
    pub story: String,
    pub lesson: String,
    /// The anomaly that it is about, where a run may hold another as well.
    pub anomaly: Option<String>,
    /// The columns at which the classroom opens it, each as `ENGINE:LEVEL` or `LEVEL`.
    pub levels: Vec<String>,
}

impl Heading {
    /// While its story has this word, a scenario is not trusted to be the application.
    pub const DOUBT: &str = "Doubt:";
}

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub name: String,
    pub on_replica: bool,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub sql: Template,
    pub command: Command,
    pub facts: Arc<Facts>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Invariant {
    pub name: String,
    pub query: Statement,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// `None` for the steps that script the replica's lag.
    pub session: Option<SessionId>,
    pub guard: Option<Template>,
    pub action: Action,
    /// All of it as written, without its label.
    pub text: Arc<str>,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Send(Statement),
    Assert(Template),
    /// Starts the transaction again or, outside one, the session.
    Retry,
    /// No part of the session's program: it only says when something happens.
    Cue(Cue),
    PauseReplica(bool),
    /// A spec's step: statements sent as written, whatever has gone before.
    Verbatim {
        name: String,
        statements: Arc<[Statement]>,
        markers: Vec<Marker>,
    },
}

/// What a spec says must happen before a step is reported as complete.
#[derive(Clone, Debug, PartialEq)]
pub enum Marker {
    /// `(*)`: report it as waiting first.
    WaitsOnce,
    /// `(other)`
    After { session: SessionId, step: String },
    /// `(other notices n)`
    AfterNotices { session: SessionId, count: usize },
}

/// What a spec runs around each permutation.
#[derive(Debug, Default)]
pub struct Fixture {
    /// The index of each setup block's last statement, whose rows are printed.
    pub setup_ends: Vec<usize>,
    pub session_setups: IndexVec<SessionId, Vec<Statement>>,
    pub session_teardowns: IndexVec<SessionId, Vec<Statement>>,
    pub teardown: Vec<Statement>,
    /// The statements of every step, in this permutation or not.
    pub steps: Vec<Statement>,
}

#[derive(Clone)]
pub enum Script {
    Scenario(Arc<Scenario>),
    Spec(Box<Spec>),
}

impl Script {
    /// Opens a file, a catalogue name, or `-` for standard input. `setups` come before its own setup.
    pub fn open(argument: &str, setups: &[PathBuf]) -> Result<Self> {
        let path = Path::new(argument);
        let folder = path.parent().map(Path::to_owned);
        let includes = Includes { folder, ..Includes::of_setups(setups)? };
        if argument == "-" {
            return Self::parse_with(
                "stdin",
                "<stdin>",
                &read_text(std::io::stdin(), "standard input")?,
                includes,
            );
        }
        // A bare word that names no file is meant for the catalogue.
        if (!path.exists() || path.is_dir()) && !argument.contains(['/', '.']) {
            let entry = catalogue::find(argument)?;
            return if setups.is_empty() {
                entry.scenario().map(Self::Scenario)
            } else {
                Self::parse_with(entry.name, entry.name, entry.source, includes)
            };
        }
        Self::parse_with(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            argument,
            &read_file(path)?.text,
            includes,
        )
    }

    pub fn built_in_engine(&self) -> &'static str {
        match self {
            Self::Scenario(scenario) => scenario.built_in_engine(),
            Self::Spec(spec) => spec.base.built_in_engine(),
        }
    }

    /// For commands that have no use for a spec's permutations.
    pub fn into_scenario(self, command: &str) -> Result<Arc<Scenario>> {
        match self {
            Self::Scenario(scenario) => Ok(scenario),
            Self::Spec(spec) => Err(Error::new(format!(
                "{command} takes scenario files, and {} is a spec",
                spec.base.file.name
            ))
            .help("`isolab run` plays a spec's permutations")),
        }
    }

    pub fn of_schedule(name: &str, path: &str, text: &str) -> Result<Self> {
        let file = Arc::new(SourceFile { name: path.to_owned(), text: text.to_owned() });
        textbook::scenario(name, &file).map(|scenario| Self::Scenario(Arc::new(scenario)))
    }

    /// For text that may read no file.
    pub fn parse(name: &str, path: &str, text: &str) -> Result<Self> {
        Self::parse_with(name, path, text, Includes::default())
    }

    pub fn parse_with(name: &str, path: &str, text: &str, includes: Includes) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let file = Arc::new(SourceFile { name: path.to_owned(), text });
        let is_spec = path.to_ascii_lowercase().ends_with(".spec");
        if !is_spec
            && (file.text.len() > files::MAX_SCRIPT_BYTES
                || dump::dialect_of(&file.text).is_some()
                || !includes.setups.is_empty())
        {
            parse::scenario(name, file, includes).map(|scenario| Self::Scenario(Arc::new(scenario)))
        } else if file.text.len() > files::MAX_SCRIPT_BYTES {
            Err(parse::too_long(path))
        } else if !includes.setups.is_empty() {
            Err(Error::new("a spec has its own setup, and takes no --setup"))
        } else if is_spec || spec::looks_like_one(&file.text) {
            spec::parse(name, file).map(|spec| Self::Spec(Box::new(spec)))
        } else if Schedule::looks_like_one(&file.text) {
            Self::of_schedule(name, path, &file.text)
        } else {
            parse::scenario(name, file, includes).map(|scenario| Self::Scenario(Arc::new(scenario)))
        }
    }
}

impl Statement {
    /// `tokens` are the statement's own, in `text`.
    fn new(sql: Template, text: &str, tokens: &[Token], definitions: &mut Definitions) -> Self {
        let command = Command::of(text, tokens);
        let facts = match command {
            Command::Data => definitions.complete(Facts::of(text, tokens), tokens),
            Command::Schema => definitions.define(tokens),
            _ => Facts::default(),
        };
        Self { sql, command, facts: Arc::new(facts), origin: Origin::Script }
    }

    /// A setup can be megabytes of rows, and nothing is judged by what its statements do. So they
    /// are not parsed.
    fn of_setup(
        sql: Template,
        text: &str,
        tokens: &[Token],
        definitions: &mut Definitions,
    ) -> Self {
        let command = Command::of(text, tokens);
        let facts = match command {
            Command::Schema => definitions.define(tokens),
            _ => definitions.complete(Facts::of_tokens(tokens), tokens),
        };
        Self { sql, command, facts: Arc::new(facts), origin: Origin::Script }
    }

    /// The request for it, with `sql` as its text once variables are filled in.
    pub fn request_with(&self, sql: Arc<str>) -> Request {
        Request {
            origin: self.origin,
            ..Request::analysed(sql, self.command.clone(), self.facts.clone())
        }
    }

    pub fn request(&self) -> Request {
        self.request_with(self.sql.text.clone())
    }
}

impl Scenario {
    pub fn dumps(&self) -> Option<&Dumps> {
        self.includes
            .known
            .as_ref()
            .map(|(_, dumps)| &**dumps)
            .filter(|dumps| !dumps.files.is_empty())
    }

    /// Every file that it was read from, but its own.
    pub fn included_paths(&self) -> Vec<String> {
        self.dumps().iter().flat_map(|dumps| &dumps.files).map(|file| file.name.clone()).collect()
    }

    pub fn session_name(&self, session: Option<SessionId>) -> &str {
        session.map_or(labels::REPLICA, |session| &self.sessions[session].name)
    }

    /// Its heading's title, or else its name.
    pub fn title(&self) -> &str {
        if self.heading.title.is_empty() { &self.name } else { &self.heading.title }
    }

    /// A session's own steps, without the cues among them.
    pub fn program(&self, session: SessionId) -> impl Iterator<Item = StepId> {
        let is_own = move |step: &Step| step.session == Some(session) && step.cue().is_none();
        self.steps.indices().filter(move |step| is_own(&self.steps[*step]))
    }

    /// Whether some session may read in one transaction and write in a later one.
    pub fn may_write_after_reading(&self) -> bool {
        self.sessions.indices().any(|session| {
            let (mut in_block, mut has_read, mut read_earlier) = (false, false, false);
            let steps = self.program(session).map(|step| &self.steps[step]);
            steps.flat_map(|step| step.statements().iter().map(move |sent| (step, sent))).any(
                |(step, sent)| {
                    let begins = matches!(sent.command, Command::Begin(_));
                    read_earlier |= has_read && (begins || !in_block);
                    in_block = begins
                        || (in_block && !(sent.command.ends_transaction() && step.guard.is_none()));
                    has_read |= sent.facts.reads_table && sent.facts.returns_rows;
                    read_earlier && sent.facts.may_write()
                },
            )
        })
    }

    pub fn tests_for_errors(&self, session: SessionId) -> bool {
        let guards = self.program(session).filter_map(|step| self.steps[step].guard.as_ref());
        guards
            .flat_map(|guard| &guard.variables)
            .any(|variable| variable.name.eq_ignore_ascii_case("error"))
    }

    pub fn may_retry(&self, session: SessionId) -> bool {
        self.rules.retries.iter().any(|(who, _)| who.is_none_or(|who| who == session))
            || self.program(session).any(|step| matches!(self.steps[step].action, Action::Retry))
    }

    /// One attempt to lose to each transaction in which another session writes, one to spare, and
    /// one to win. Past a few, more attempts show nothing new.
    pub fn most_attempts(&self, session: SessionId) -> usize {
        const MOST_RIVALS: usize = 6;
        let writing_transactions = |other: SessionId| {
            let (mut in_block, mut is_counted) = (false, false);
            let statements = self.program(other).flat_map(|step| self.steps[step].statements());
            let starts_writing = |statement: &&Statement| {
                is_counted &= in_block;
                in_block = matches!(statement.command, Command::Begin(_))
                    || (in_block && !matches!(statement.command, Command::Commit { .. }));
                statement.facts.may_write() && !std::mem::replace(&mut is_counted, true)
            };
            statements.filter(starts_writing).count()
        };
        let others = self.sessions.indices().filter(|other| *other != session);
        others
            .map(writing_transactions)
            .sum::<usize>()
            .min(MOST_RIVALS)
            .max(self.sessions.len() - 1)
            + 2
    }

    /// The levels that it spells out, which then win over the run's.
    pub fn own_levels(&self) -> impl Iterator<Item = Isolation> {
        self.later_statements().filter_map(|statement| statement.command.isolation())
    }

    /// MySQL's statement, not the function.
    pub fn has_replace(&self) -> bool {
        let is_replace = |statement: &Statement| {
            token::lex(&statement.sql.text)
                .is_ok_and(|lexed| token::starts_with(&lexed.tokens, &["replace"]))
        };
        self.statements().any(is_replace)
    }

    pub fn has_assertions(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Assert(_)))
    }

    pub fn uses_replica(&self) -> bool {
        self.sessions.iter().any(|session| session.on_replica)
            || self.steps.iter().any(|step| step.session.is_none())
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.steps.iter().flat_map(Step::statements)
    }

    /// All that may be sent after the setup.
    pub fn later_statements(&self) -> impl Iterator<Item = &Statement> {
        let fixture = self.fixture.iter().flat_map(|fixture| {
            let of_sessions = fixture.session_setups.iter().chain(&fixture.session_teardowns);
            of_sessions.flatten().chain(&fixture.teardown).chain(&fixture.steps)
        });
        self.statements()
            .chain(self.invariants.iter().map(|invariant| &invariant.query))
            .chain(fixture)
    }

    /// `sql` is the condition with its variables filled in.
    pub fn bad_condition(&self, condition: &Template, sql: &str, error: &SqlError) -> Error {
        let located = Error::new(format!("cannot evaluate `{sql}`: {error}"))
            .at(&self.file, condition.span.clone());
        match error.code {
            SqlState::UNDEFINED_COLUMN => {
                located.help("a variable starts with a colon, as in :name")
            }
            _ => located,
        }
    }

    /// An engine's complaint about a piece of the script, pointing at it.
    pub fn mistake(&self, sql: &Template, error: &SqlError) -> Error {
        let file = sql.file.as_ref().unwrap_or(&self.file);
        let is_as_written = file.text.get(sql.span.clone()) == Some(&sql.text);
        let located = Error::new(error)
            .at(file, sql.span_of_character(error.position.filter(|_| is_as_written)));
        match error.hint {
            Some(hint) => located.help(hint),
            None if error.is_beyond_innodb() => {
                located.help("if this is valid MySQL, run it with --engine mysql")
            }
            None if error.native_code.is_none() && dialect::is_plainly_mysql(&sql.text, true) => {
                located.help("this is MySQL's SQL: run it with --engine innodb, mysql or mariadb")
            }
            None if error.is_beyond_mvcc() => {
                located.help("if this is valid PostgreSQL, run it with --engine postgres")
            }
            None => located,
        }
    }
}

impl Step {
    pub fn statements(&self) -> &[Statement] {
        match &self.action {
            Action::Send(statement) => std::slice::from_ref(statement),
            Action::Verbatim { statements, .. } => statements,
            Action::Assert(_) | Action::Retry | Action::Cue(_) | Action::PauseReplica(_) => &[],
        }
    }

    pub fn cue(&self) -> Option<Cue> {
        if let Action::Cue(cue) = self.action { Some(cue) } else { None }
    }

    /// That of its first statement.
    pub fn command(&self) -> Option<&Command> {
        self.statements().first().map(|statement| &statement.command)
    }

    pub fn begins(&self) -> bool {
        matches!(self.command(), Some(Command::Begin(_)))
    }

    pub fn commits(&self) -> bool {
        matches!(self.command(), Some(Command::Commit { .. }))
    }

    pub fn ends_transaction(&self) -> bool {
        self.command().is_some_and(Command::ends_transaction)
    }

    pub fn always_begins(&self) -> bool {
        self.guard.is_none() && self.begins()
    }

    pub fn always_ends(&self) -> bool {
        self.guard.is_none() && self.ends_transaction()
    }

    /// Its guard and its assertion.
    pub fn conditions(&self) -> impl Iterator<Item = &Template> {
        let assertion =
            if let Action::Assert(condition) = &self.action { Some(condition) } else { None };
        self.guard.iter().chain(assertion)
    }

    /// Its conditions, and then its SQL.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.conditions().chain(self.statements().iter().map(|statement| &statement.sql))
    }
}
