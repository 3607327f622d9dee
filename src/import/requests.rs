//! Which of a log's entries make one request.

use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;

use super::log::{Entry, Log};
use super::session::{self, Session};
use super::{Options, Warnings};
use crate::error::{Error, Result};

/// The entries of each connection, or of each request on it, in the order in which they began.
pub fn connections(log: &Log, splits: bool) -> IndexMap<String, Vec<&Entry>> {
    let mut requests: IndexMap<&str, Vec<Vec<&Entry>>> = IndexMap::new();
    for entry in &log.entries {
        let own = requests.entry(&entry.connection).or_insert_with(|| vec![Vec::new()]);
        let is_reset = splits && session::is_reset(log, entry);
        if let Some(last) = own.last_mut().filter(|last| !(is_reset && last.is_empty())) {
            last.push(entry);
            own.extend(is_reset.then(Vec::new));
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
pub fn sessions<'l>(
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
    for (log, mut requests) in logs.iter().zip(all) {
        requests.retain(|name, _| {
            options.connections.is_empty()
                || options.connections.iter().any(|asked| is_meant(name, asked))
        });
        let stem =
            Path::new(&log.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let spans = requests
            .values()
            .map(|entries| span(entries.iter().map(|entry| entry.line)))
            .collect_vec();
        let is_copied_whole =
            options.copies > 1 && options.connections.is_empty() && are_in_a_row(&spans);
        if requests.len() == 1 || ((logs.len() > 1 || is_copied_whole) && !options.splits) {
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
            .help(match warnings.iter().last() {
                Some(warning) => warning,
                None if options.connections.is_empty() => {
                    "it has only what drivers send for their own sake"
                }
                None => "--list shows the connections that have any",
            }));
        }
    }
    if logs.len() == 1 && options.connections.is_empty() {
        drop_bystanders(&mut sessions, warnings);
        let spans = sessions.iter().map(|(session, _)| lines(session)).collect_vec();
        if spans.len() > 1 && !options.splits && are_in_a_row(&spans) {
            warnings.push("the connections ran one after another, and each is taken for a request. If they are parts of one, use --copies 2".into());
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

fn span(lines: impl Iterator<Item = usize>) -> Range<usize> {
    lines.minmax().into_option().map_or(0..0, |(first, last)| first..last)
}

fn lines(session: &Session) -> Range<usize> {
    span(session.statements.iter().map(|statement| statement.line))
}

fn are_in_a_row(spans: &[Range<usize>]) -> bool {
    spans.iter().array_combinations().all(|[a, b]| a.end <= b.start || b.end <= a.start)
}

/// Where a log has caught writers at once, a reader that ran alone is a warm-up or a health check.
/// It would multiply the orders to search, and its own findings would hide theirs.
fn drop_bystanders(sessions: &mut Vec<(Session, &Log)>, warnings: &mut Warnings) {
    let writes = |session: &Session| {
        session.statements.iter().any(|statement| statement.facts.holds_until_commit())
    };
    let meet = |a: &Session, b: &Session| {
        let during = lines(b);
        a.name != b.name && a.statements.iter().any(|statement| during.contains(&statement.line))
    };
    let all = sessions.iter().map(|(session, _)| session).collect_vec();
    let has_race = all
        .iter()
        .array_combinations()
        .any(|[a, b]| writes(a) && writes(b) && (meet(a, b) || meet(b, a)));
    let is_bystander = |session: &&&Session| {
        has_race && !writes(session) && !all.iter().any(|other| meet(session, other))
    };
    let names = all.iter().filter(is_bystander).map(|session| session.name.clone()).collect_vec();
    sessions.retain(|(session, _)| !names.contains(&session.name));
    if !names.is_empty() {
        warnings.push(format!(
            "left out, having only read while no other request ran: {}",
            names.join(", ")
        ));
    }
}
