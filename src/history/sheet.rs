//! Histories of single operations in CSV, as people type them and as spreadsheets save them.

use csv::ByteRecord;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::atom::{Atom, Spellings};
use super::caveat::Caveat;
use super::operations::{Call, Operation, Operations, Time, decimal};
use super::{Hints, Mistake, Reading, Subject, collections};

const COLUMNS: [&str; 7] = ["client", "op", "key", "value", "start", "end", "seen"];
const OPTIONAL: [&str; 2] = ["key", "seen"];

/// The key may be missing, so under another name it could go unnoticed.
const KEY_NAMES: [&str; 6] = ["keys", "variable", "var", "register", "object", "item"];

/// The row that names the columns. Any rows above it are a title.
pub struct Header {
    delimiter: u8,
    offset: usize,
}

impl Header {
    pub fn find(text: &[u8]) -> Option<Self> {
        let mut offset = 0;
        text.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).find_map(|line| {
            let names_columns = |delimiter: &u8| {
                line.split(|byte| byte == delimiter).filter_map(column_named).count() >= 3
            };
            offset += line.len();
            let delimiter = b",;\t".iter().copied().find(names_columns)?;
            Some(Self { delimiter, offset: offset - line.len() })
        })
    }
}

/// An index into [`COLUMNS`].
fn column_named(cell: &[u8]) -> Option<usize> {
    let cell = tidy(cell);
    let is = |name: &&str| cell.eq_ignore_ascii_case(name.as_bytes());
    COLUMNS.iter().position(|column| is(column) || (*column == "key" && KEY_NAMES.iter().any(is)))
}

/// A cell without the spaces around it, or the quotes that a space before them has kept.
fn tidy(cell: &[u8]) -> &[u8] {
    let cell = str::from_utf8(cell).map_or(cell.trim_ascii(), |text| text.trim().as_bytes());
    if let [b'"', inner @ .., b'"'] = cell { inner.trim_ascii() } else { cell }
}

/// The lines of a text, counted as far as they have been asked for.
struct Lines<'a> {
    text: &'a [u8],
    counted: usize,
    line: u32,
}

impl Lines<'_> {
    /// The line of the first character from this offset on that is no line break.
    fn at(&mut self, offset: usize) -> u32 {
        while let Some(&byte) = self.text.get(self.counted)
            && (self.counted < offset || matches!(byte, b'\n' | b'\r'))
        {
            self.counted += 1;
            self.line += u32::from(
                byte == b'\n' || (byte == b'\r' && self.text.get(self.counted) != Some(&b'\n')),
            );
        }
        self.line
    }
}

struct Sheet {
    /// Where each of [`COLUMNS`] stands.
    places: [Option<usize>; COLUMNS.len()],
    width: usize,
    delimiter: u8,
    spellings: Spellings,
    /// A name in small letters, and the client as it was first spelt.
    clients: FxHashMap<Vec<u8>, Atom>,
    dotted_times: Caveat,
}

/// Also gives its warnings.
pub fn read(text: &[u8], hints: Hints) -> Reading<(Operations, Vec<String>)> {
    let initial = hints.initial();
    if initial.contains('=') {
        return Err(Mistake::new(
            "--initial is one value for all keys; give a key its own by a write before the other rows",
        ));
    }
    // An accented letter is one letter, however a keyboard has composed it.
    let composed = str::from_utf8(text)
        .ok()
        .filter(|text| !text.is_ascii())
        .map(|text| text.nfc().collect::<String>());
    let text = composed.as_ref().map_or(text, String::as_bytes);
    let Header { delimiter, offset } = Header::find(text).ok_or_else(|| {
        Mistake::new(format!(
            "no row names the columns; the first should be {}",
            COLUMNS[..6].join(",")
        ))
    })?;
    let mut format = csv::ReaderBuilder::new();
    let mut rows =
        format.delimiter(delimiter).has_headers(false).flexible(true).from_reader(&text[offset..]);
    let (mut row, mut lines) = (ByteRecord::new(), Lines { text, counted: 0, line: 1 });
    rows.read_byte_record(&mut row).map_err(Mistake::new)?;
    let header_line = lines.at(offset);
    let mut sheet =
        Sheet::new(&row, delimiter).map_err(|message| Mistake::at(header_line, message))?;
    let unknown =
        row.iter().map(tidy).filter(|name| !name.is_empty() && column_named(name).is_none());
    let unknown = unknown.map(String::from_utf8_lossy).join(", ");
    let warning = (!unknown.is_empty()).then(|| format!("these columns are ignored: {unknown}"));
    if format
        .from_reader(&text[..offset])
        .byte_records()
        .flatten()
        .any(|title| sheet.operation(&title, 0).is_ok())
    {
        return Err(Mistake::at(
            header_line,
            "an operation stands above this header; move the header up",
        ));
    }
    let mut all = Vec::new();
    while rows.read_byte_record(&mut row).map_err(Mistake::new)? {
        let line = lines.at(offset + row.position().map_or(0, |position| position.byte() as usize));
        let is_header = |cell| column_named(cell).is_some();
        if row.iter().any(|cell| !tidy(cell).is_empty())
            && !sheet.cells(&row)[3..6].iter().copied().all(is_header)
        {
            all.push(sheet.operation(&row, line).map_err(|message| Mistake::at(line, message))?);
        }
    }
    if let Some(bare) = all.iter().find(|op| op.key == Atom::NIL)
        && all.iter().any(|op| op.key != Atom::NIL)
    {
        return Err(Mistake::at(bare.line, "the key is empty, though other rows have one"));
    }
    if all.is_empty() {
        return Err(Mistake::new("there is nothing to check"));
    }
    let initial = sheet.value(tidy(initial.as_bytes()));
    let dotted = sheet.dotted_times.warning("a time such as 1.200 is read as 1.2; if the dot groups thousands, remove it, or the verdict may be wrong");
    let history = Operations {
        all,
        initial,
        spellings: sheet.spellings,
        has_clock: true,
        ..Operations::default()
    }
    .sorted();
    refuse_overlaps(&history)?;
    Ok((interpret(history, hints)?, warning.into_iter().chain(dotted).collect()))
}

impl Sheet {
    fn new(header: &ByteRecord, delimiter: u8) -> Result<Self, String> {
        let mut places = [None; COLUMNS.len()];
        for (place, column) in header.iter().map(column_named).enumerate() {
            if let Some(column) = column
                && places[column].replace(place).is_some()
            {
                return Err(format!("two columns are named {}", COLUMNS[column]));
            }
        }
        let is_missing =
            |(name, place): &(&str, Option<usize>)| place.is_none() && !OPTIONAL.contains(name);
        if let Some((name, _)) = COLUMNS.into_iter().zip(places).find(is_missing) {
            return Err(format!(
                "there is no column named {name}; the columns are {}",
                COLUMNS[..6].join(", ")
            ));
        }
        Ok(Self {
            places,
            width: header.len(),
            delimiter,
            spellings: Spellings::default(),
            clients: FxHashMap::default(),
            dotted_times: Caveat::default(),
        })
    }

    fn cells<'a>(&self, row: &'a ByteRecord) -> [&'a [u8]; COLUMNS.len()] {
        self.places.map(|place| tidy(place.and_then(|place| row.get(place)).unwrap_or_default()))
    }

    fn operation(&mut self, row: &ByteRecord, line: u32) -> Result<Operation, String> {
        let holds_a_row = |cell: &[u8]| {
            cell.split(|byte| b"\r\n".contains(byte))
                .skip(1)
                .any(|line| line.iter().filter(|byte| **byte == self.delimiter).count() >= 4)
        };
        if row.as_slice().iter().any(|byte| b"\r\n".contains(byte)) && row.iter().any(holds_a_row) {
            return Err("a quote is not closed, and swallows the rows below".into());
        }
        let is_short = self.places[..6].iter().flatten().any(|place| *place >= row.len());
        if is_short || row.iter().skip(self.width).any(|cell| !tidy(cell).is_empty()) {
            return Err(format!(
                "the header has {} cells, and this row has {}",
                self.width,
                row.len()
            ));
        }
        let [client, op, key, value, start, end, seen] = self.cells(row);
        let call = match &op.to_ascii_lowercase()[..] {
            b"read" | b"r" | b"get" => Call::Read,
            b"write" | b"w" | b"put" | b"set" => Call::Write,
            b"add" | b"increment" | b"inc" => Call::Add,
            b"remove" => Call::Remove,
            _ => {
                return Err(format!(
                    "unknown operation `{}`; use read or write, or for a counter or a set, add or remove",
                    String::from_utf8_lossy(op)
                ));
            }
        };
        let (call, has_value) = (call(self.value(value)), !value.is_empty());
        if self.delimiter == b';' && [start, end].into_iter().any(may_group_thousands) {
            self.dotted_times.note(line);
        }
        let start = self.time(start, "start")?;
        let end = if end.is_empty() { Time::NEVER } else { self.time(end, "end")? };
        if end < start {
            return Err(format!("the operation ends at {end}, before its start at {start}"));
        } else if client.is_empty() {
            return Err("the client is empty".into());
        } else if !has_value && (end != Time::NEVER || !call.is_read()) {
            return Err("the value is empty".into());
        } else if has_value && end == Time::NEVER && call.is_read() {
            return Err(
                "this read has a value but no end; leave both empty if no answer came".into()
            );
        }
        let spelt = || self.spellings.atom(client);
        let client = *self.clients.entry(client.to_ascii_lowercase()).or_insert_with(spelt);
        let [key, seen] = [key, seen]
            .map(|cell| if cell.is_empty() { Atom::NIL } else { self.spellings.atom(cell) });
        Ok(Operation { client, key, call, start, end, line, seen })
    }

    /// Spreadsheets that write 1,5 for one and a half put semicolons between cells.
    fn with_point<'a>(&self, cell: &'a [u8]) -> std::borrow::Cow<'a, str> {
        let text = String::from_utf8_lossy(cell);
        if self.delimiter == b';' { text.replace(',', ".").into() } else { text }
    }

    fn time(&self, cell: &[u8], column: &str) -> Result<Time, String> {
        Time::parse(&self.with_point(cell)).ok_or_else(|| {
            format!(
                "the {column} `{}` is not a number such as 12 or 1.5",
                String::from_utf8_lossy(cell)
            )
        })
    }

    fn value(&mut self, cell: &[u8]) -> Atom {
        let text = self.with_point(cell);
        number(&text, &mut self.spellings).unwrap_or_else(|| self.spellings.atom(cell))
    }
}

/// Where cells are parted by semicolons, a spreadsheet may write 1.200 for twelve hundred.
fn may_group_thousands(cell: &[u8]) -> bool {
    matches!(cell, [b'1'..=b'9', .., b'.', _, _, _] if cell.len() <= 7)
}

/// 450 and 450.00 are one value.
fn number(text: &str, spellings: &mut Spellings) -> Option<Atom> {
    let small = |text: &str| text.parse::<i32>().ok().map(|number| Atom::number(number.into()));
    small(text).or_else(|| {
        let number = decimal(text)?.normalized().to_plain_string();
        Some(small(&number).unwrap_or_else(|| spellings.atom(number.as_bytes())))
    })
}

fn parts_members(character: char) -> bool {
    character.is_whitespace() || ",;\"'".contains(character)
}

/// The members of `{a b}` or `[a, b]`.
fn members(value: Atom, spellings: &mut Spellings) -> Option<Vec<Atom>> {
    let cell = spellings.show(value);
    let inner = cell.trim_start_matches('#').strip_prefix(['{', '['])?.strip_suffix(['}', ']'])?;
    let member =
        |name: &str| number(name, spellings).unwrap_or_else(|| spellings.atom(name.as_bytes()));
    Some(inner.split(parts_members).filter(|name| !name.is_empty()).map(member).collect())
}

/// Tells a register from a counter or a set.
fn interpret(history: Operations, hints: Hints) -> Reading<Operations> {
    let write = history.all.iter().find(|op| matches!(op.call, Call::Write(_)));
    let mut updates = history
        .all
        .iter()
        .filter(|op| matches!(op.call, Call::Add(_) | Call::Remove(_)))
        .peekable();
    match (write, updates.peek()) {
        (Some(write), Some(update)) => {
            let message = format!(
                "this updates a counter or a set, and line {} writes a register",
                write.line
            );
            return Err(Mistake::at(update.line, message));
        }
        (write, None) if write.is_some() || !hints.asks_for_collection() => {
            return Subject::settle(Some(Subject::CasRegister), hints.subject).map(|_| history);
        }
        _ => {}
    }
    if let Some(op) =
        updates.find(|op| history.spellings.show(op.call.value()).contains(parts_members))
    {
        return Err(Mistake::at(
            op.line,
            "a member has no space, comma or quote in it, since those part the members of a read",
        ));
    }
    collections::interpret(history, hints, members)
}

/// Every model keeps a client's own order, and two that overlap have none.
fn refuse_overlaps(history: &Operations) -> Reading<()> {
    let mut last: FxHashMap<Atom, &Operation> = FxHashMap::default();
    for op in history.all.iter() {
        if let Some(before) = last.insert(op.client, op)
            && before.end != Time::NEVER
            && op.start < before.end
        {
            let (client, line) = (history.spellings.show(op.client), before.line);
            return Err(Mistake::at(
                op.line,
                format!(
                    "{client} starts this before the operation on line {line} has ended; a client does one thing at a time"
                ),
            ));
        }
    }
    Ok(())
}

/// For a history without keys or compare-and-sets.
pub fn write(history: &Operations) -> csv::Result<String> {
    let width = 5 + usize::from(history.all.iter().any(|op| op.seen != Atom::NIL));
    let mut rows = csv::Writer::from_writer(Vec::new());
    rows.write_record(COLUMNS.iter().filter(|column| **column != "key").take(width))?;
    for op in &history.all {
        let show =
            |atom| if atom == Atom::NIL { String::new() } else { history.spellings.show(atom) };
        let [client, value, seen] = [op.client, op.call.value(), op.seen].map(show);
        let (start, end) = (op.start.to_string(), op.end.to_string());
        rows.write_record(&[client, op.call.verb().into(), value, start, end, seen][..width])?;
    }
    rows.flush()?;
    Ok(String::from_utf8_lossy(rows.get_ref()).into_owned())
}
