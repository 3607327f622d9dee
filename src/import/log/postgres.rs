//! PostgreSQL's log. Each of its three formats is cut into messages, and those become entries.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Deserialize;

use super::{Entry, Warnings, pattern};

const SEVERITIES: [&str; 13] = [
    "LOG",
    "DETAIL",
    "STATEMENT",
    "ERROR",
    "WARNING",
    "FATAL",
    "PANIC",
    "HINT",
    "CONTEXT",
    "QUERY",
    "LOCATION",
    "NOTICE",
    "INFO",
];
/// `csvlog` has had at least this many columns since version 9.
const CSV_COLUMNS: usize = 22;
/// A log in which nothing took less has surely left out what did.
const SLOW_MILLISECONDS: f64 = 20.0;

#[derive(Default)]
pub struct Message {
    line: usize,
    connection: String,
    severity: String,
    text: String,
    detail: String,
    /// The statement that an error is about.
    statement: String,
}

/// One line of `stderr` with those that continue it.
struct Part<'a> {
    line: usize,
    prefix: &'a str,
    severity: &'a str,
    text: String,
}

/// Whatever `log_line_prefix` is, a severity, a colon and two spaces come after it.
fn part_of(line: &str, number: usize) -> Option<Part<'_>> {
    line.match_indices(":  ").find_map(|(at, colon)| {
        let severity = SEVERITIES.into_iter().find(|severity| line[..at].ends_with(severity))?;
        let text = &line[at + colon.len()..];
        // With `log_error_verbosity = verbose`, the SQLSTATE comes first.
        let is_code = |code: &str| {
            code.len() == 5
                && code.contains(|c: char| c.is_ascii_digit())
                && code.chars().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase())
        };
        let text =
            text.split_once(": ").filter(|(code, _)| is_code(code)).map_or(text, |(_, rest)| rest);
        let prefix = &line[..at - severity.len()];
        Some(Part { line: number, prefix, severity, text: text.replace("#012#011", "\n") })
    })
}

/// A message goes on in lines that start with a tab, after whatever Docker or syslog has put first.
fn continuation<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    ["\t", "#011"].into_iter().find_map(|tab| {
        let (before, after) = line.split_once(tab)?;
        let is_own = shape(prefix).starts_with(&shape(before)) && !before.contains(":  ");
        (is_own && (tab == "\t" || !before.is_empty())).then_some(after)
    })
}

fn parts(text: &str) -> Vec<Part<'_>> {
    let (mut parts, mut is_open, mut blanks) = (Vec::<Part>::new(), false, 0);
    for (line, number) in text.lines().zip(1..) {
        let open = parts.last_mut().filter(|_| is_open);
        let more = open.as_ref().and_then(|open| continuation(line, open.prefix));
        match (open, more.is_none().then(|| part_of(line, number)).flatten()) {
            (_, Some(part)) => {
                parts.push(part);
                (is_open, blanks) = (true, 0);
            }
            // An editor may have taken the tab from an empty line, or made spaces of it.
            (Some(_), None) if line.is_empty() => blanks += 1,
            (Some(open), None) if more.is_some() || line.starts_with(' ') => {
                open.text += &"\n".repeat(1 + std::mem::take(&mut blanks));
                open.text += more.unwrap_or(line.trim_start());
            }
            _ => is_open = false,
        }
    }
    parts
}

/// For each part, the process or the session that its prefix names.
fn connections(parts: &[Part]) -> Vec<String> {
    let marked = [r"(?i)\bp(?:id|roc|rocess)[=: ]+(\d+)", r"\b([0-9a-f]{8}\.[0-9a-f]{1,8})\b"];
    let found_by = |source: &str, last: bool| {
        let marker = pattern(source);
        let found = |part: &Part| {
            let mut all = marker.captures_iter(part.prefix);
            if last { all.last() } else { all.next() }.map(|found| found[1].to_owned())
        };
        let found = parts.iter().map(found).collect_vec();
        (found.iter().flatten().count() * 2 > parts.len()).then_some(found)
    };
    // A container's journal puts its own process first, which is the same in every line.
    let bracketed = || {
        let both = [found_by(r"\[(\d+)\]", false)?, found_by(r"\[(\d+)\]", true)?];
        let varies = |found: &Vec<Option<String>>| !found.iter().flatten().all_equal();
        let is_count = both[1].iter().all_unique() || both[1].iter().flatten().any(|id| id == "0");
        let [first, last] = both;
        Some(if varies(&first) || is_count { first } else { last })
    };
    let session = || found_by(marked[1], false).filter(|found| !found.iter().all_unique());
    let found = found_by(marked[0], false).or_else(bracketed).or_else(session);
    let found =
        found.or_else(|| found_by(r"\[(\d+)-\d+\]", false)).unwrap_or_else(|| bare_numbers(parts));
    found.into_iter().map(Option::unwrap_or_default).collect()
}

/// The first number that stands alone in each prefix, and is no count of lines or transaction's id.
fn bare_numbers(parts: &[Part]) -> Vec<Option<String>> {
    let others = pattern(
        r"\d{4}-\d\d-\d\d[ T][\d:.]*\d( ?[+-]\d[\d:]*)?|\d+(\.\d+)+|\(\d+\)|\d+/\d+|\w*[A-Za-z_]\w*",
    );
    let numbers = |part: &Part| {
        let rest = others.replace_all(part.prefix, " ");
        rest.split(|c: char| !c.is_ascii_digit())
            .filter(|number| !number.is_empty())
            .map(str::to_owned)
            .collect_vec()
    };
    let numbers = parts.iter().map(numbers).collect_vec();
    let column = |at: usize| numbers.iter().map(|all| all.get(at).cloned()).collect_vec();
    let is_process = |column: &Vec<Option<String>>| {
        !column.iter().all_unique()
            && !column.iter().flatten().any(|number| number == "0" || number == "1")
    };
    (0..4).map(column).find(is_process).unwrap_or_else(|| vec![None; parts.len()])
}

pub fn stderr(text: &str) -> Vec<Message> {
    let (parts, mut messages) = (parts(text), Vec::<Message>::new());
    let connections = connections(&parts);
    for (Part { line, severity, text, .. }, connection) in parts.into_iter().zip(connections) {
        let own = messages.last_mut().filter(|message| message.connection == connection);
        match (severity, own) {
            ("DETAIL", Some(message)) => message.detail = text,
            ("STATEMENT", Some(message)) => message.statement = text,
            ("DETAIL" | "STATEMENT" | "HINT" | "CONTEXT" | "QUERY" | "LOCATION", _) => {}
            _ => messages.push(Message {
                line,
                connection,
                severity: severity.into(),
                text,
                ..Message::default()
            }),
        }
    }
    messages
}

/// Each record is read on its own, so that a foreign line or half a record spoils no other.
pub fn csvlog(text: &str) -> Vec<Message> {
    let start = pattern(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} [^, ]+,");
    let (mut messages, mut offset, mut read_to) = (Vec::new(), 0, 0);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if offset >= read_to
            && line.starts_with(|c: char| c.is_ascii_digit())
            && start.is_match(line)
        {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .from_reader(&text.as_bytes()[offset..]);
            let mut record = csv::StringRecord::new();
            if reader.read_record(&mut record).is_ok() && record.len() >= CSV_COLUMNS {
                read_to = offset + reader.position().byte() as usize;
                let [connection, severity, text, detail, statement] =
                    [3, 11, 13, 14, 19].map(|at| record[at].to_owned());
                messages.push(Message {
                    line: number,
                    connection,
                    severity,
                    text,
                    detail,
                    statement,
                });
            }
        }
        offset += line.len();
    }
    messages
}

pub fn jsonlog(text: &str) -> Vec<Message> {
    #[derive(Deserialize)]
    struct Record {
        pid: u32,
        error_severity: String,
        message: String,
        #[serde(default)]
        detail: String,
        #[serde(default)]
        statement: String,
    }
    let message = |(line, number): (&str, usize)| {
        let Record { pid, error_severity, message, detail, statement } =
            serde_json::from_str(&line[line.find("{\"")?..]).ok()?;
        let connection = pid.to_string();
        Some(Message {
            line: number,
            connection,
            severity: error_severity,
            text: message,
            detail,
            statement,
        })
    };
    text.lines().zip(1..).filter_map(message).collect()
}

/// `$1 = 'it''s', $2 = NULL`. A value may hold anything, even the likes of `, $3 = `.
fn parameters(detail: &str) -> Vec<String> {
    let list = detail.strip_prefix("parameters: ").or(detail.strip_prefix("Parameters: "));
    let (mut rest, mut values) = (list.unwrap_or_default(), Vec::new());
    while let Some(value) = rest.strip_prefix(&format!("${} = ", values.len() + 1)) {
        let mut is_quoted = false;
        let ends_value = |c: char| {
            is_quoted ^= c == '\'';
            c == ',' && !is_quoted
        };
        let end = value.find(ends_value).unwrap_or(value.len());
        let literal = value[..end].trim_end();
        if is_quoted || !(literal.starts_with('\'') || literal == "NULL") {
            break;
        }
        values.push(literal.to_owned());
        rest = value[end..].trim_start_matches([',', ' ']);
    }
    values
}

/// The SQL in a message, and how many milliseconds it took if that is why it was logged.
fn statement_in(text: &str) -> Option<(&str, Option<f64>)> {
    let timed = text.strip_prefix("duration: ").and_then(|rest| rest.split_once(" ms  "));
    let text = timed.map_or(text, |(_, rest)| rest);
    // `parse`, `bind` and `execute fetch from` are other parts of the same statement.
    let executed = || {
        let named =
            text.strip_prefix("execute ").filter(|rest| !rest.starts_with("fetch from "))?;
        named.split_once(": ").map(|(_, sql)| sql)
    };
    Some((
        text.strip_prefix("statement: ").or_else(executed)?,
        timed.and_then(|(time, _)| time.parse().ok()),
    ))
}

pub fn entries(messages: Vec<Message>, warnings: &mut Warnings) -> Vec<Entry> {
    let (mut entries, mut times) = (Vec::<Entry>::new(), Vec::new());
    let mut latest: HashMap<&str, usize> = HashMap::new();
    // A statement that fails has no duration, so only its `bind` may have the values.
    let mut bound: HashMap<&str, &str> = HashMap::new();
    let mut needless: Option<&str> = None;
    let is_timed = messages
        .iter()
        .all(|message| statement_in(&message.text).is_none_or(|(_, time)| time.is_some()));
    for Message { line, connection, severity, text, detail, statement } in &messages {
        let last = latest.get(&**connection).map(|at| &mut entries[*at]);
        let entry = match (&**severity, statement_in(text)) {
            ("LOG", Some((sql, time))) => {
                times.push(time.unwrap_or(0.0));
                let is_needless = needless.take_if(|whose| whose == connection).is_some();
                Entry {
                    parameters: parameters(detail),
                    is_needless,
                    ..Entry::new(connection, *line, sql)
                }
            }
            ("LOG", None) if text.contains(" ms  bind ") => {
                bound.insert(connection, detail);
                continue;
            }
            ("WARNING", _) if text == "there is no transaction in progress" => {
                match last.filter(|_| !is_timed) {
                    Some(last) => last.is_needless = true,
                    None => needless = Some(connection),
                }
                continue;
            }
            ("ERROR", _) => match last.filter(|last| {
                !is_timed
                    && last.error.is_none()
                    && (last.sql == *statement || statement.is_empty())
            }) {
                Some(last) => {
                    last.error = Some(text.clone());
                    continue;
                }
                None if statement.is_empty() => continue,
                None => {
                    let parameters = parameters(bound.remove(&**connection).unwrap_or_default());
                    if parameters.is_empty() && statement.contains("$1") {
                        warnings.doubt(format!(
                            "the statement of line {line} failed before its values were logged, and is left out"
                        ));
                        continue;
                    }
                    Entry {
                        parameters,
                        error: Some(text.clone()),
                        ..Entry::new(connection, *line, statement)
                    }
                }
            },
            _ => continue,
        };
        latest.insert(connection, entries.len());
        entries.push(entry);
    }
    match times.into_iter().reduce(f64::min) {
        // Errors are logged with their statements even where nothing else is.
        None => entries.clear(),
        Some(least) if least >= SLOW_MILLISECONDS => warnings.doubt(format!(
            "no statement took less than {least} ms, so quicker ones may be missing. Set log_min_duration_statement = 0"
        )),
        Some(_) => {}
    }
    entries
}
