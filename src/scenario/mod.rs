//! Scripts of concurrent transactions. Every spelling of one becomes a [`Scenario`].

pub mod catalogue;
mod hermitage;
mod labels;
mod parse;
mod spec;
mod template;
mod textbook;
mod write;

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::engine::{Request, SessionId};
use crate::error::{Error, Result, SourceFile};
use crate::history::Schedule;
use crate::sql::SqlError;
use crate::sql::command::Command;
use crate::sql::token::{self, Token};
pub use spec::Spec;
pub use template::Template;

pub const MAX_FILE_BYTES: usize = 8 << 20;
pub const MAX_SESSIONS: usize = 64;
pub const MAX_STEPS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub file: Arc<SourceFile>,
    pub heading: Heading,
    pub setup: Arc<[Statement]>,
    pub invariants: Vec<Invariant>,
    pub sessions: Vec<Session>,
    /// In the order of the schedule.
    pub steps: Vec<Step>,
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
    pub session_setups: Vec<Vec<Statement>>,
    pub session_teardowns: Vec<Vec<Statement>>,
    pub teardown: Vec<Statement>,
}

pub enum Script {
    Scenario(Arc<Scenario>),
    Spec(Box<Spec>),
}

impl Script {
    /// Opens a file, a catalogue name, or `-` for standard input.
    pub fn open(argument: &str) -> Result<Self> {
        let path = Path::new(argument);
        if argument == "-" {
            return Self::parse(
                "stdin",
                "<stdin>",
                &read_text(std::io::stdin(), "standard input")?,
            );
        }
        // A bare word that names no file is meant for the catalogue.
        if (!path.exists() || path.is_dir()) && !argument.contains(['/', '.']) {
            return catalogue::find(argument)?.scenario().map(Self::Scenario);
        }
        let file = std::fs::File::open(path)
            .map_err(|error| Error::new(format!("cannot read {argument}: {error}")))?;
        Self::parse(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            argument,
            &read_text(file, argument)?,
        )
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

    pub fn parse(name: &str, path: &str, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let file = Arc::new(SourceFile { name: path.to_owned(), text });
        if path.to_ascii_lowercase().ends_with(".spec") || spec::looks_like_one(&file.text) {
            spec::parse(name, file).map(|spec| Self::Spec(Box::new(spec)))
        } else if Schedule::looks_like_one(&file.text) {
            Self::of_schedule(name, path, &file.text)
        } else {
            parse::scenario(name, file).map(|scenario| Self::Scenario(Arc::new(scenario)))
        }
    }
}

fn read_text(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::new(format!(
            "{name} is larger than the limit of {} MB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Error::new(format!(
            "{name}, line {}: this is not UTF-8 text",
            1 + text[..at].matches('\n').count()
        ))
        .help("save the file as UTF-8")),
        None => Ok(text.into_owned()),
    }
}

impl Statement {
    /// `base` is where the text that `tokens` came from starts in the file.
    fn verbatim(file: &SourceFile, base: usize, tokens: &[Token]) -> Self {
        let span = token::span_of(tokens);
        Self {
            sql: Template::fixed(file, base + span.start..base + span.end),
            command: Command::of(tokens),
        }
    }

    /// The request for it, with `sql` as its text once variables are filled in.
    pub fn request_with(&self, sql: Arc<str>) -> Request {
        Request { sql, command: self.command.clone(), wants_types: false, pinned: Vec::new() }
    }

    pub fn request(&self) -> Request {
        self.request_with(self.sql.text.clone())
    }
}

impl Scenario {
    pub fn session_name(&self, session: Option<SessionId>) -> &str {
        session.map_or(labels::REPLICA, |session| &self.sessions[session].name)
    }

    /// Its heading's title, or else its name.
    pub fn title(&self) -> &str {
        if self.heading.title.is_empty() { &self.name } else { &self.heading.title }
    }

    /// The first write that uses a variable though its own transaction has read nothing yet, where
    /// no invariant or assertion could show that the value was stale.
    pub fn unchecked_carry(&self) -> Option<&Step> {
        if !self.invariants.is_empty()
            || self.steps.iter().any(|step| matches!(step.action, Action::Assert(_)))
        {
            return None;
        }
        // For each session inside a transaction, whether that has had a query.
        let mut has_queried = vec![None; self.sessions.len()];
        self.steps.iter().find(|step| {
            let (Some(session), Action::Send(statement)) = (step.session, &step.action) else {
                return false;
            };
            let own = &mut has_queried[session];
            let mut variables = statement
                .sql
                .variables
                .iter()
                .chain(step.guard.iter().flat_map(|guard| &guard.variables));
            let carries = *own != Some(true)
                && statement.command.traits().is_some_and(|traits| traits.writes)
                && variables.any(|variable| &*variable.name != "session");
            match &statement.command {
                Command::Begin(_) => *own = Some(false),
                Command::Data(_) => *own = own.map(|_| true),
                command if command.ends_transaction() && step.guard.is_none() => *own = None,
                _ => {}
            }
            carries
        })
    }

    pub fn uses_replica(&self) -> bool {
        self.sessions.iter().any(|session| session.on_replica)
            || self.steps.iter().any(|step| step.session.is_none())
    }

    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.steps.iter().flat_map(Step::statements)
    }

    /// An engine's complaint about a piece of the script, pointing at it.
    pub fn mistake(&self, sql: &Template, error: &SqlError) -> Error {
        let located = Error::new(error).at(&self.file, sql.span_of_character(error.position));
        if error.message.starts_with("mvcc does not support")
            || error.message.starts_with("past mvcc")
            || error.message.starts_with("syntax error: ")
        {
            located.help("if this is valid PostgreSQL, run it with --engine postgres")
        } else {
            located
        }
    }
}

impl Step {
    pub fn statements(&self) -> &[Statement] {
        match &self.action {
            Action::Send(statement) => std::slice::from_ref(statement),
            Action::Verbatim { statements, .. } => statements,
            Action::Assert(_) | Action::PauseReplica(_) => &[],
        }
    }

    /// Its guard, and its condition or SQL.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let assertion =
            if let Action::Assert(condition) = &self.action { Some(condition) } else { None };
        self.guard
            .iter()
            .chain(assertion)
            .chain(self.statements().iter().map(|statement| &statement.sql))
    }
}
