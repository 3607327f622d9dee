//! Operations that clients observed, and the files that hold them.

mod atom;
mod calls;
mod caveat;
mod collections;
mod event;
mod knossos;
mod operations;
mod pairing;
mod scanner;
mod schedule;
pub mod sheet;
mod sorter;
mod stream;
mod transactions;

use std::fmt::Display;
use std::io::Read;

use crate::error::{Error, Result};
pub use atom::{Atom, Spellings};
pub use operations::{Call, Object, Operation, Operations, Time};
pub use schedule::{Schedule, Verb};
use sorter::Sorter;
pub use transactions::{Action, OpId, Transactions, TxnId, Workload};

/// How far into a file a CSV header is looked for, where the file's name does not say what it is.
const HEADER_BYTES: u64 = 8 << 10;
const LARGEST_SHEET: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Failed,
    /// Jepsen's `:info`: it may take effect at any later time, or never.
    Unknown,
}

/// What a history's operations work on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Subject {
    /// Transactions that read lists and append to them
    #[cfg_attr(feature = "cli", value(alias = "elle-list-append"))]
    ListAppend,
    /// Transactions that read and write registers
    #[cfg_attr(feature = "cli", value(alias = "elle-rw-register"))]
    RwRegister,
    /// Single reads, writes and compare-and-sets
    #[cfg_attr(feature = "cli", value(aliases = ["knossos-cas-register", "register", "knossos-register"]))]
    CasRegister,
    /// Acquiring and releasing a lock
    #[cfg_attr(feature = "cli", value(alias = "knossos-mutex"))]
    Mutex,
    /// Adding amounts to a number, and reading it
    #[cfg_attr(feature = "cli", value(alias = "jepsen-counter"))]
    Counter,
    /// Adding and removing members, and reading them all
    #[cfg_attr(feature = "cli", value(aliases = ["jepsen-set", "jepsen-set-full"]))]
    Set,
}

/// What the user has said about a file.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    /// It must fit the file.
    pub subject: Option<Subject>,
    /// A register's first value, spelt as the file would spell it.
    pub initial: Option<&'a str>,
}

impl Hints<'_> {
    fn initial(&self) -> &str {
        self.initial.unwrap_or("0")
    }

    /// Whether a first value other than nil is given.
    fn has_initial(&self) -> bool {
        self.initial.is_some_and(|initial| !["nil", "null"].contains(&initial))
    }

    fn asks_for_collection(&self) -> bool {
        matches!(self.subject, Some(Subject::Counter | Subject::Set))
    }
}

pub enum Content {
    Transactions(Transactions),
    Operations(Operations),
}

pub struct History {
    pub content: Content,
    /// What was passed over or repaired.
    pub warnings: Vec<String>,
}

/// What is wrong with a file, before it is known which file that is.
pub struct Mistake {
    line: Option<u32>,
    message: String,
}

pub type Reading<T> = std::result::Result<T, Mistake>;

impl Mistake {
    pub fn new(message: impl Display) -> Self {
        Self { line: None, message: message.to_string() }
    }

    pub fn at(line: u32, message: impl Display) -> Self {
        Self { line: Some(line), ..Self::new(message) }
    }

    pub fn in_file(self, name: &str) -> Error {
        let line = self.line.map_or(String::new(), |line| format!(", line {line}"));
        Error::new(format!("{name}{line}: {}", self.message))
    }
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::ListAppend => Workload::ListAppend.name(),
            Self::RwRegister => Workload::RwRegister.name(),
            Self::CasRegister => "cas-register",
            Self::Mutex => "mutex",
            Self::Counter => "counter",
            Self::Set => "set",
        }
    }

    /// What the file shows, or else what the user said.
    fn settle(found: Option<Self>, asked: Option<Self>) -> Reading<Option<Self>> {
        match asked.zip(found).filter(|(asked, found)| asked != found) {
            Some((asked, found)) => Err(Mistake::new(format!(
                "--model says {}, but the history is {}",
                asked.name(),
                found.name()
            ))),
            None => Ok(found.or(asked)),
        }
    }
}

impl From<Workload> for Subject {
    fn from(workload: Workload) -> Self {
        if workload == Workload::ListAppend { Self::ListAppend } else { Self::RwRegister }
    }
}

impl From<Object> for Subject {
    fn from(object: Object) -> Self {
        match object {
            Object::Register => Self::CasRegister,
            Object::Mutex => Self::Mutex,
            Object::Counter => Self::Counter,
            Object::Set => Self::Set,
        }
    }
}

impl History {
    /// Reads a file, or standard input for `-`.
    pub fn open(name: &str, hints: Hints) -> Result<Self> {
        let unreadable = |error| Error::new(format!("cannot read {name}: {error}"));
        let (source, size): (Box<dyn Read + Send>, _) = match name {
            "-" => (Box::new(std::io::stdin()), std::fs::metadata("/dev/stdin")),
            path => {
                (Box::new(std::fs::File::open(path).map_err(unreadable)?), std::fs::metadata(path))
            }
        };
        let is_sheet = [".csv", ".tsv"].iter().any(|ending| name.to_lowercase().ends_with(ending));
        Self::read(source, size.map_or(0, |file| file.len()), is_sheet, hints)
            .map_err(|mistake| mistake.in_file(name))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let hints = Hints { subject: None, initial: None };
        Self::read(text.as_bytes(), text.len() as u64, false, hints)
            .map_err(|mistake| mistake.in_file("the history"))
    }

    /// `size` is 0 for a pipe.
    fn read(source: impl Read + Send, size: u64, is_sheet: bool, hints: Hints) -> Reading<Self> {
        let mut decoding = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let mut text = decoding.utf8_passthru(true).strip_bom(true).build(source);
        let mut head = Vec::new();
        text.by_ref().take(HEADER_BYTES).read_to_end(&mut head).map_err(Mistake::new)?;
        if !is_sheet && sheet::Header::find(&head).is_none() {
            let (sorter, cut) = Sorter::read(head.chain(text))?;
            let mut history = sorter.finish(hints)?;
            history.warnings.extend(cut);
            return Ok(history);
        }
        if size > LARGEST_SHEET
            || text.take(LARGEST_SHEET).read_to_end(&mut head).map_err(Mistake::new)? as u64
                == LARGEST_SHEET
        {
            return Err(Mistake::new(format!(
                "a CSV history may have at most {} GB",
                LARGEST_SHEET >> 30
            )));
        }
        let (operations, warnings) = sheet::read(&head, hints)?;
        Ok(Self {
            warnings: warnings.into_iter().chain(operations.names_alike()).collect(),
            content: Content::Operations(operations),
        })
    }
}

impl Transactions {
    /// For a history that this program wrote.
    pub fn read(source: impl Read + Send, workload: Workload) -> Reading<Self> {
        Sorter::read(source)?.0.transactions(Some(workload.into()))
    }
}
