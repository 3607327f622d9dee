//! Rows that a dump does not spell as text in an INSERT: COPY's lines, and MySQL's raw bytes.

use itertools::Itertools;

use crate::sql::token::quote_text;

const ROWS_IN_A_STATEMENT: usize = 1000;

pub fn is_insert(sql: &str) -> bool {
    sql.get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("insert"))
}

/// The table and its columns, and what comes after `FROM stdin`.
fn parts_of(copy: &str) -> (&str, &str) {
    const SOURCE: &str = "from stdin";
    let end = copy.to_ascii_lowercase().rfind(SOURCE).unwrap_or(copy.len());
    (copy["COPY".len()..end].trim(), copy.get(end + SOURCE.len()..).unwrap_or_default())
}

/// Whether a COPY asks for more than the text format, which is all that pg_dump writes.
pub fn has_options(copy: &str) -> bool {
    let mut words = parts_of(copy).1.split(|c: char| c.is_whitespace() || "(),'".contains(c));
    let usual = ["", "with", "format", "text", "freeze", "on", "true"];
    !words.all(|word| usual.contains(&&*word.to_ascii_lowercase()))
}

/// Like COPY, these may fill an identity column.
pub fn inserts(copy: &str, rows: &str) -> Vec<String> {
    let (target, _) = parts_of(copy);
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
    let (mut text, mut rest) = (Vec::new(), field.as_bytes());
    while !rest.is_empty() {
        let (byte, length) = match rest {
            [b'\\', b'0'..=b'7', ..] => numbered_byte(rest, 1, 8),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => numbered_byte(rest, 2, 16),
            [b'\\', b'b', ..] => (0x08, 2),
            [b'\\', b'f', ..] => (0x0c, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'v', ..] => (0x0b, 2),
            [b'\\', other, ..] => (*other, 2),
            _ => (rest[0], 1),
        };
        text.push(byte);
        rest = &rest[length..];
    }
    quote_text(&String::from_utf8_lossy(&text))
}

/// The byte that `\101` or `\x41` stands for, and the length of the escape, which is at most four.
fn numbered_byte(escape: &[u8], first_digit: usize, radix: u32) -> (u8, usize) {
    let digits = escape.iter().take(4).skip(first_digit);
    let digits = digits.map_while(|digit| char::from(*digit).to_digit(radix));
    (digits.clone().fold(0, |byte, digit| byte * radix + digit) as u8, first_digit + digits.count())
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
