//! Statement logs made into a scenario.
//!
//! A [`log`] is read into entries. Each request's entries become a [`session`], without the drivers'
//! [`chatter`]. A [`rehearsal`] on the dump shows which literals are generated [`keys`].

mod chatter;
mod copies;
mod doubts;
mod guards;
mod keys;
mod log;
mod places;
mod rehearsal;
mod requests;
mod schema;
mod session;
mod statement;
mod write;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::cancel::Cancel;
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::scenario::{self, MAX_SESSIONS, MAX_STEPS};
pub use chatter::is_chatter;
use log::Log;
pub use log::fill_parameters;
pub use rehearsal::with_variables_for_keys;
use session::Session;
pub use statement::{Logged, flattened};

pub struct Options<'a> {
    pub logs: &'a [PathBuf],
    pub setups: &'a [PathBuf],
    /// Empty for all of them.
    pub connections: &'a [String],
    /// Whether a pool's reset starts another request on the same connection.
    pub splits: bool,
    pub copies: usize,
    /// Where the scenario will be kept, which its `\i` lines start from.
    pub folder: Option<&'a Path>,
    /// For the rehearsal.
    pub engine: Option<&'a EngineChoice>,
    pub cancel: &'a Cancel,
}

/// Each with whether it is a doubt: a sign that the scenario is not what the application does.
#[derive(Default)]
pub struct Warnings(IndexMap<String, bool>);

pub struct Import {
    pub text: String,
    pub sessions: Vec<Request>,
    /// The tables before whose writes a guard may be missing.
    pub unguarded: Vec<String>,
    /// The engine on which each request was played alone.
    pub played_on: Option<String>,
    pub warnings: Warnings,
}

/// What one connection sent, or one session will.
pub struct Request {
    pub name: String,
    pub log: String,
    pub format: &'static str,
    pub first_line: usize,
    pub statements: usize,
    pub transactions: usize,
    pub writes: Vec<String>,
    /// Why it cannot be imported.
    pub flaw: Option<String>,
}

impl Warnings {
    fn push(&mut self, warning: String) {
        self.0.insert(warning, false);
    }

    fn doubt(&mut self, warning: String) {
        self.0.insert(warning, true);
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Request {
    fn of(session: &Session, log: &Log) -> Self {
        Self {
            name: session.name.clone(),
            log: log.name.clone(),
            format: log.format.name(),
            first_line: session.statements.first().map_or(0, |first| first.line),
            statements: session.statements.len(),
            transactions: session.transactions(),
            writes: session.written_tables().into_iter().map(str::to_owned).collect(),
            flaw: None,
        }
    }
}

fn open(options: &Options, warnings: &mut Warnings) -> Result<Vec<Log>> {
    let dumps = options
        .setups
        .iter()
        .map(|path| Ok(scenario::dialect_of(&scenario::read_file(path)?.text)));
    let of_dump = dumps.collect::<Result<Vec<_>>>()?.into_iter().flatten().next();
    let logs: Vec<Log> =
        options.logs.iter().map(|path| Log::open(path, of_dump, warnings)).try_collect()?;
    let expected = of_dump.or(logs.first().map(|first| first.dialect));
    match logs.iter().find(|log| Some(log.dialect) != expected).zip(expected) {
        Some((log, expected)) => Err(Error::new(format!(
            "{} has the SQL of {}, and {} that of {}",
            log.name,
            log.dialect.engine(),
            if of_dump.is_some() { "the dump" } else { &logs[0].name },
            expected.engine()
        ))),
        None => Ok(logs),
    }
}

/// Each connection that sent anything but chatter.
pub fn list(options: &Options) -> Result<(Vec<Request>, Warnings)> {
    let (mut found, mut warnings) = (Vec::new(), Warnings::default());
    for log in open(options, &mut warnings)? {
        for (name, entries) in requests::connections(&log, options.splits) {
            let (first_line, mut unsaid) = (entries[0].line, Warnings::default());
            found.push(match Session::of(name.clone(), &log, &entries, &mut unsaid) {
                Ok(session) if session.transactions() == 0 => continue,
                Ok(session) => Request::of(&session, &log),
                Err(error) => Request {
                    first_line,
                    flaw: Some(error.message().to_owned()),
                    ..Request::of(&Session { name, ..Session::default() }, &log)
                },
            });
        }
    }
    Ok((found, warnings))
}

pub fn import(options: &Options) -> Result<Import> {
    let mut warnings = Warnings::default();
    let logs = open(options, &mut warnings)?;
    let (mut sessions, sources): (Vec<Session>, Vec<&Log>) =
        requests::sessions(&logs, options, &mut warnings)?.into_iter().unzip();
    let steps = sessions.iter().map(|session| session.statements.len()).sum::<usize>();
    for (count, most, what) in
        [(sessions.len(), MAX_SESSIONS, "sessions"), (steps, MAX_STEPS, "steps")]
    {
        if count * options.copies > most {
            return Err(Error::new(format!(
                "that makes {} {what}, and a scenario may have {most}",
                count * options.copies
            ))
            .help("pick some connections with --connection; --list shows them"));
        }
    }
    if sessions.len() * options.copies == 1 {
        warnings
            .push("one session has nothing to race with. Add another log, or --copies 2".into());
    }
    doubts::of_paths(&sessions).into_iter().for_each(|doubt| warnings.doubt(doubt));
    if sessions
        .iter()
        .flat_map(|session| &session.statements)
        .any(|statement| statement.command.isolation().is_some())
    {
        warnings.push("the log sets its own isolation level, which wins over --level".into());
    }
    let unguarded = sessions.iter_mut().flat_map(guards::mark).unique().collect();
    let rehearsed = if options.setups.is_empty() {
        warnings.push("with no --setup, the scenario has no tables, and any generated keys are still literals".into());
        None
    } else {
        rehearsal::rehearse(&sessions, logs[0].dialect, options, &mut warnings)?
    };
    let (played_on, rehearsed) = rehearsed.unzip();
    let sessions = rehearsed.unwrap_or_else(|| copies::of(&sessions, options.copies, &|_| false));
    let setups: Vec<String> = options
        .setups
        .iter()
        .map(|path| scenario::path_from(options.folder, path))
        .try_collect()?;
    let sources = sources.into_iter().flat_map(|log| std::iter::repeat_n(log, options.copies));
    Ok(Import {
        text: write::scenario(&sessions, &setups, &warnings),
        sessions: sessions
            .iter()
            .zip(sources)
            .map(|(session, log)| Request::of(session, log))
            .collect(),
        unguarded,
        played_on,
        warnings,
    })
}
