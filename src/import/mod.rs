//! Statement logs made into a scenario.
//!
//! A [`log`] is read into entries. Each request's entries become a [`session`], without the drivers'
//! [`chatter`]. A [`rehearsal`] on the dump shows which literals are generated [`keys`].

mod chatter;
mod keys;
mod log;
mod places;
mod rehearsal;
mod session;
mod statement;
mod write;

use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::cancel::Cancel;
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::scenario::{self, MAX_SESSIONS, MAX_STEPS};
use log::{Entry, Log};
use session::Session;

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

#[derive(Default)]
pub struct Warnings(IndexSet<String>);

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
        self.0.insert(warning);
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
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

/// The entries of each connection, or of each request on it, in the order in which they began.
fn connections(log: &Log, splits: bool) -> IndexMap<String, Vec<&Entry>> {
    let mut requests: IndexMap<&str, Vec<Vec<&Entry>>> = IndexMap::new();
    for entry in &log.entries {
        let own = requests.entry(&entry.connection).or_insert_with(|| vec![Vec::new()]);
        let is_reset = splits && session::is_reset(log, entry);
        match own.last_mut() {
            Some(last) if is_reset && last.is_empty() => {}
            Some(last) => {
                last.push(entry);
                own.extend(is_reset.then(Vec::new));
            }
            None => {}
        }
    }
    let named = requests.into_iter().flat_map(|(connection, mut requests)| {
        requests.retain(|request| !request.is_empty());
        let is_split = requests.len() > 1;
        requests.into_iter().zip(1..).map(move |(entries, number)| {
            let parts =
                [connection.to_owned(), if is_split { format!("{number}") } else { String::new() }];
            (parts.into_iter().filter(|part| !part.is_empty()).join("-"), entries)
        })
    });
    named.sorted_by_key(|(_, entries)| entries[0].line).collect()
}

/// Each connection that sent anything but chatter.
pub fn list(options: &Options) -> Result<(Vec<Request>, Warnings)> {
    let (mut found, mut warnings) = (Vec::new(), Warnings::default());
    for log in open(options, &mut warnings)? {
        for (name, entries) in connections(&log, options.splits) {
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

/// A label made of a file's name or a connection's number, unlike those that are taken.
fn label(wanted: &str, taken: &[(Session, &Log)]) -> String {
    let mut name = wanted
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
        .trim_matches(['_', '-'])
        .to_owned();
    if !name.starts_with(char::is_alphabetic) || name.starts_with("invar") || name == "replica" {
        name.insert(0, 'c');
    }
    let mut candidates =
        [name.clone()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
    candidates
        .find(|name| taken.iter().all(|(session, _)| session.name != *name))
        .unwrap_or_default()
}

/// A session for each log, or for each connection of a single one.
fn sessions<'l>(
    logs: &'l [Log],
    options: &Options,
    warnings: &mut Warnings,
) -> Result<Vec<(Session, &'l Log)>> {
    let all = logs.iter().map(|log| connections(log, options.splits)).collect_vec();
    let is_meant = |name: &str, asked: &String| {
        name == asked || name.strip_prefix(asked).is_some_and(|rest| rest.starts_with('-'))
    };
    let known = || all.iter().flat_map(IndexMap::keys).map(String::as_str);
    if let Some(unknown) =
        options.connections.iter().find(|asked| !known().any(|name| is_meant(name, asked)))
    {
        return Err(
            Error::new(format!("no connection is called {unknown}")).help("--list shows them")
        );
    }
    let mut sessions = Vec::new();
    for (log, mut requests) in logs.iter().zip(all.clone()) {
        requests.retain(|name, _| {
            options.connections.is_empty()
                || options.connections.iter().any(|asked| is_meant(name, asked))
        });
        let stem =
            Path::new(&log.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if requests.len() == 1 || (logs.len() > 1 && !options.splits) {
            let merged =
                requests.into_values().flatten().sorted_by_key(|entry| entry.line).collect();
            requests = IndexMap::from([(stem, merged)]);
        }
        let before = sessions.len();
        for (name, entries) in requests {
            let session = Session::of(label(&name, &sessions), log, &entries, warnings)?;
            warn_of_gaps(&session, log, &entries, warnings);
            if session.transactions() > 0 {
                sessions.push((session, log));
            }
        }
        if sessions.len() == before {
            return Err(Error::new(format!(
                "{} has no statement that reads or writes a table",
                log.name
            ))
            .help(if options.connections.is_empty() {
                "it has only what drivers send for their own sake"
            } else {
                "--list shows the connections that have any"
            }));
        }
    }
    Ok(sessions)
}

fn warn_of_gaps(session: &Session, log: &Log, entries: &[&Entry], warnings: &mut Warnings) {
    let (Some(first), Some(last)) = (session.statements.first(), session.statements.last()) else {
        return;
    };
    if entries
        .iter()
        .any(|entry| (first.line..last.line).contains(&entry.line) && session::is_reset(log, entry))
    {
        warnings.push(format!(
            "{} has several requests, which will be judged as one. --split makes a session of each",
            session.name
        ));
    }
    if session.statements.len() > 1
        && session.statements.iter().all(|statement| statement.facts.writes)
    {
        warnings.push(format!(
            "{} has only writes. If the server logs with log_statement = 'mod', its reads and transactions are missing",
            session.name
        ));
    }
}

/// Where a log has caught writers at once, a reader that ran alone is a warm-up or a health check.
/// It would multiply the orders to search, and its own findings would hide theirs.
fn drop_bystanders(sessions: &mut Vec<(Session, &Log)>) -> Option<String> {
    let lines = |session: &Session| {
        session.statements.iter().map(|statement| statement.line).minmax().into_option()
    };
    let overlap = |a: &Session, b: &Session| {
        lines(a).zip(lines(b)).is_some_and(|(a, b)| a.0 < b.1 && b.0 < a.1)
    };
    let writes = |session: &Session| {
        session.statements.iter().any(|statement| statement.facts.holds_until_commit())
    };
    let all = sessions.iter().map(|(session, _)| session).collect_vec();
    let has_race =
        all.iter().array_combinations().any(|[a, b]| writes(a) && writes(b) && overlap(a, b));
    let is_alone = |session: &Session| {
        all.iter().all(|other| other.name == session.name || !overlap(session, other))
    };
    let names = all
        .iter()
        .filter(|session| has_race && !writes(session) && is_alone(session))
        .map(|session| session.name.clone())
        .collect_vec();
    sessions.retain(|(session, _)| !names.contains(&session.name));
    (!names.is_empty()).then(|| {
        format!("left out, having only read while no other request ran: {}", names.join(", "))
    })
}

pub fn import(options: &Options) -> Result<Import> {
    let mut warnings = Warnings::default();
    let logs = open(options, &mut warnings)?;
    let mut found = sessions(&logs, options, &mut warnings)?;
    let is_whole_log = logs.len() == 1 && options.connections.is_empty();
    let omission = is_whole_log.then(|| drop_bystanders(&mut found)).flatten();
    omission.iter().for_each(|note| warnings.push(format!("{note}. --connection picks others")));
    let (mut sessions, sources): (Vec<Session>, Vec<&Log>) = found.into_iter().unzip();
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
    let played_on = if options.setups.is_empty() {
        warnings.push("with no --setup, the scenario has no tables, and any generated keys are still literals".into());
        None
    } else {
        rehearsal::rehearse(&mut sessions, logs[0].dialect, options, &mut warnings)?
    };
    let unguarded = sessions.iter_mut().flat_map(write::mark_missing_guards).unique().collect();
    let setups: Vec<String> =
        options.setups.iter().map(|path| path_from(options.folder, path)).try_collect()?;
    let requests = sessions.iter().zip(sources).flat_map(|(session, log)| {
        write::labels(session, options.copies)
            .into_iter()
            .map(move |name| Request { name, ..Request::of(session, log) })
    });
    Ok(Import {
        text: write::scenario(&sessions, options.copies, &setups, omission.as_deref()),
        sessions: requests.collect(),
        unguarded,
        played_on,
        warnings,
    })
}

/// Relative where the two are near each other, so that they can be moved together.
fn path_from(folder: Option<&Path>, file: &Path) -> Result<String> {
    let file = scenario::absolute(file)?;
    let relative =
        folder.and_then(|folder| pathdiff::diff_paths(&file, folder.canonicalize().ok()?));
    Ok(relative.filter(|path| !path.starts_with("../..")).unwrap_or(file).display().to_string())
}
