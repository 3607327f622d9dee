//! The SQL among the other lines of Django's and Rails's logs.

use super::{Entry, Warnings, pattern};
use crate::sql::token::{self, Token, quote_text};

/// `(0.002) SELECT …; args=(1,); alias=default`, after whatever the formatter puts first. The values
/// are in the SQL already.
pub fn django(text: &str, warnings: &mut Warnings) -> Vec<Entry> {
    let (start, process) = (pattern(r"\(\d+\.\d{3}\) "), pattern(r"\[(?:pid[:= ]*)?(\d+)\]"));
    let mut entries = Vec::new();
    let mut lines = text.lines().zip(1..).filter(|_| text.contains("; args=")).peekable();
    while let Some((line, number)) = lines.next() {
        let Some(found) = start.find(line) else { continue };
        let mut whole = line[found.end()..].to_owned();
        let end_of = |whole: &str| {
            let mut ends = whole.match_indices("; args=").map(|(at, _)| at);
            ends.find(|at| token::lex(&whole[..*at].replace("\\'", "")).is_ok())
        };
        while end_of(&whole).is_none()
            && let Some((more, _)) =
                lines.next_if(|(more, _)| !(start.is_match(more) && more.contains("; args=")))
        {
            whole = whole + "\n" + more;
        }
        match end_of(&whole).map(|end| &whole[..end]) {
            Some(sql) if sql == "None" || sql.split(' ').nth(1) == Some("times:") => warnings
                .doubt(format!(
                    "Django logged line {number} without its SQL or its values, so it is left out"
                )),
            Some(sql) => {
                let connection =
                    process.captures(&line[..found.start()]).map(|found| found[1].to_owned());
                entries.push(Entry::new(&connection.unwrap_or_default(), number, sql));
            }
            None if lines.peek().is_none() => {
                warnings.doubt(format!("it is cut off in line {number}, which is left out"))
            }
            None => {}
        }
    }
    if !entries.iter().any(|entry| entry.sql.eq_ignore_ascii_case("begin")) {
        warnings.push("it has no BEGIN, so each statement commits by itself. Before 4.2, Django does not log transactions".into());
    }
    entries
}

/// `User Load (0.3ms)  SELECT … $1  [["id", 1]]`, perhaps in colours, after a process or a request's id.
pub fn rails(text: &str, warnings: &mut Warnings) -> Vec<Entry> {
    let start = pattern(r"\(\d+(?:\.\d+)?ms\)(?: \(db time [\d.]+ms\))?  ");
    let source = pattern(r"\[([0-9a-f]{8})[0-9a-f-]{24,28}\]|#(\d+)\]");
    let (mut entries, mut lines) = (Vec::new(), text.lines().zip(1..).peekable());
    let plain = |text: &str| anstream::adapter::strip_str(text).to_string();
    let connection = |prefix: &str| {
        let found = source.captures_iter(prefix).last();
        found
            .and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned()))
            .unwrap_or_default()
    };
    while let Some((raw, number)) = lines.next() {
        let line = plain(raw);
        if let Some((prefix, _)) =
            line.split_once("Started ").filter(|(_, rest)| rest.contains("\" for "))
        {
            entries.push(Entry::reset(&connection(prefix), number));
        }
        let Some(found) = line.contains("ms)").then(|| start.find(&line)).flatten() else {
            continue;
        };
        let (prefix, mut whole) = (&line[..found.start()], line[found.end()..].to_owned());
        // The colours end once after the label, and once after the SQL.
        let mut is_coloured =
            raw.matches("\x1b[0m").count() == 1 && raw.matches("\x1b[1m").count() > 1;
        while let Some((more, _)) = lines.next_if(|(more, _)| {
            is_coloured || (!start.is_match(&plain(more)) && goes_on(&whole, more))
        }) {
            is_coloured &= !more.contains("\x1b[0m");
            whole = whole + "\n" + &plain(more);
        }
        let (sql, binds) = whole
            .rsplit_once("  [[")
            .filter(|(_, binds)| binds.trim_end().ends_with("]]"))
            .unwrap_or((&whole, ""));
        if binds.contains("[FILTERED]") {
            warnings.push(format!(
                "Rails has filtered a value out of line {number}. Put the real one in its place"
            ));
        }
        // A cached query never reached the database.
        if !prefix.contains("CACHE") {
            entries.push(Entry {
                parameters: literals(binds),
                ..Entry::new(&connection(prefix), number, sql)
            });
        }
    }
    entries
}

/// Whether a line continues hand-written SQL. Rails's own lines start with no keyword of SQL's.
fn goes_on(sql: &str, line: &str) -> bool {
    const KEYWORDS: &str = "select insert update delete with from where and or not set values join left right \
        inner cross full on using group having order limit offset for returning union do case when then else end";
    let is_unfinished = |tokens: Vec<Token>| {
        tokens.iter().map(Token::nesting).sum::<i32>() > 0
            || tokens.last().is_none_or(|last| {
                last.kind == token::Kind::Comma
                    || (last.is_any(KEYWORDS) && !last.is_any("update end"))
            })
    };
    let first = line.split_whitespace().next().unwrap_or_default();
    !sql.trim_end().ends_with("]]")
        && (first.starts_with("[[")
            || KEYWORDS
                .split(' ')
                .any(|keyword| first == keyword || first == keyword.to_ascii_uppercase())
            || token::lex(&sql.replace("\\'", ""))
                .ok()
                .map(|lexed| lexed.tokens)
                .is_none_or(is_unfinished))
}

/// `"id", 1], ["name", "Ann"]]`, as Ruby shows it.
fn literals(binds: &str) -> Vec<String> {
    let bind = pattern(r#"(?s)(?:^|\[)(?:"[^"]*"|nil|:\w+), (?:"((?:[^"\\]|\\.)*)"|([^\]]*))\]"#);
    let literal = |found: regex_lite::Captures| match (
        found.get(1),
        found.get(2).map_or("", |bare| bare.as_str()),
    ) {
        (Some(quoted), _) => {
            let json = format!("\"{}\"", quoted.as_str().replace("\\#", "#"));
            quote_text(&serde_json::from_str(&json).unwrap_or_else(|_| quoted.as_str().to_owned()))
        }
        (None, "nil") => "NULL".to_owned(),
        (None, bare) if bare.starts_with('-') && bare.parse::<f64>().is_ok() => format!("({bare})"),
        (None, bare)
            if bare.parse::<f64>().is_ok_and(f64::is_finite) || bare.parse::<bool>().is_ok() =>
        {
            bare.to_owned()
        }
        (None, bare) => quote_text(bare),
    };
    bind.captures_iter(binds).map(literal).collect()
}
