//! Rows that a dump does not spell as text in an INSERT: COPY's lines, and MySQL's raw bytes.

use itertools::Itertools;

use crate::sql::token::quote_text;

const ROWS_IN_A_STATEMENT: usize = 1000;

pub fn is_insert(sql: &str) -> bool {
    sql.get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("insert"))
}

/// `target` is the table and its columns. Like COPY, these may fill an identity column.
pub fn inserts(target: &str, rows: &str) -> Vec<String> {
    let row = |line: &str| format!("({})", line.split('\t').map(literal).join(", "));
    let chunks = rows.lines().chunks(ROWS_IN_A_STATEMENT);
    chunks
        .into_iter()
        .map(|lines| {
            format!(
                "INSERT INTO {target} OVERRIDING SYSTEM VALUE VALUES {}",
                lines.map(row).join(", ")
            )
        })
        .collect()
}

fn literal(field: &str) -> String {
    if field == "\\N" {
        return "NULL".into();
    }
    let (mut text, mut chars) = (String::new(), field.chars());
    while let Some(next) = chars.next() {
        text.push(match (next == '\\').then(|| chars.next()).flatten() {
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0b',
            other => other.unwrap_or(next),
        });
    }
    quote_text(&text)
}

/// mysqldump writes a binary value as a string of raw bytes. Each that is no text becomes `X'..'`.
pub fn with_hexadecimal_blobs(dump: &[u8]) -> Vec<u8> {
    let mut mended = Vec::with_capacity(dump.len());
    // A line break inside a value is always escaped.
    for line in dump.split_inclusive(|byte| *byte == b'\n') {
        if std::str::from_utf8(line).is_ok()
            || !(line.starts_with(b"INSERT") || line.starts_with(b"("))
        {
            mended.extend(line);
            continue;
        }
        let mut at = 0;
        while let Some(length) = memchr::memchr(b'\'', &line[at..]) {
            mended.extend(&line[at..at + length]);
            let (value, end) = unescaped(line, at + length + 1);
            match std::str::from_utf8(&value) {
                Ok(_) => mended.extend(&line[at + length..end]),
                Err(_) => mended.extend(format!("X'{}'", hex::encode(value)).bytes()),
            }
            at = end;
        }
        mended.extend(&line[at..]);
    }
    mended
}

/// The bytes of the string whose inside starts here, and the place after its closing quote.
fn unescaped(line: &[u8], mut at: usize) -> (Vec<u8>, usize) {
    let mut value = Vec::new();
    loop {
        let (byte, length) = match &line[at..] {
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b'Z', ..] => (0x1a, 2),
            [b'\\', other, ..] | [b'\'', other @ b'\'', ..] => (*other, 2),
            [b'\'', ..] => return (value, at + 1),
            [] => return (value, at),
            [other, ..] => (*other, 1),
        };
        value.push(byte);
        at += length;
    }
}
