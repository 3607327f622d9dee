//! Operations that clients observed, and the files that hold them.

mod atom;
mod event;
mod pairing;
mod scanner;
mod stream;
mod transactions;

use std::fmt::Display;
use std::io::Read;

use itertools::Itertools;

use crate::error::{Error, Result};
pub use atom::{Atom, Spellings};
use event::{Actor, Batch, Event, Function, Payload};
use pairing::Pairing;
pub use transactions::{Action, OpId, Transactions, TxnId, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Failed,
    /// Jepsen's `:info`: it may take effect at any later time, or never.
    Unknown,
}

pub struct History {
    pub transactions: Transactions,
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

impl History {
    /// Reads a file, or standard input for `-`. A workload that is given must fit the file.
    pub fn open(name: &str, workload: Option<Workload>) -> Result<Self> {
        let source: Box<dyn Read + Send> = match name {
            "-" => Box::new(std::io::stdin()),
            path => Box::new(
                std::fs::File::open(path)
                    .map_err(|error| Error::new(format!("cannot read {path}: {error}")))?,
            ),
        };
        Self::read(source, workload).map_err(|mistake| mistake.in_file(name))
    }

    pub fn read(source: impl Read + Send, workload: Option<Workload>) -> Reading<Self> {
        let mut decoding = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let text = decoding.utf8_passthru(true).strip_bom(true).build(source);
        let mut sorter = Sorter::default();
        let cut_at = stream::read(text, |batch, line| sorter.accept(batch, line))?;
        let mut history = sorter.finish(workload)?;
        history.warnings.extend(cut_at.map(|line| {
            format!("the file is cut off at line {line}; operations still open count as :info")
        }));
        Ok(history)
    }
}

/// Sends each event where it belongs, and counts those that belong nowhere.
#[derive(Default)]
struct Sorter {
    pairing: Pairing,
    spellings: Spellings,
    events: i64,
    last_index: Option<i64>,
    /// By `:f`, with `None` for the nemesis.
    set_aside: Vec<(Option<Function>, usize)>,
}

impl Sorter {
    fn accept(&mut self, batch: &mut Batch, first_line: u32) -> Reading<()> {
        self.spellings.absorb(std::mem::take(&mut batch.spellings)).map_err(Mistake::new)?;
        batch.events.iter_mut().for_each(|event| event.line += first_line);
        batch.events.iter().try_for_each(|event| self.sort(event, batch))
    }

    fn sort(&mut self, event: &Event, batch: &Batch) -> Reading<()> {
        let index = event.index.unwrap_or(self.events);
        self.events += 1;
        let Actor::Client(process) = event.process else {
            self.set_aside(None);
            return Ok(());
        };
        if let Some((now, before)) = event.index.zip(self.last_index).filter(|(a, b)| a < b) {
            let message = format!(
                ":index {now} comes after :index {before}; a history must be in the order in which it happened"
            );
            return Err(Mistake::at(event.line, message));
        }
        self.last_index = event.index.or(self.last_index);
        let is_named_txn = event.function == Function::Transaction;
        let is_transaction = match &event.payload {
            Payload::Steps(steps) => is_named_txn || !steps.is_empty(),
            Payload::One(Atom::NIL) if is_named_txn => true,
            _ if is_named_txn && matches!(event.outcome, None | Some(Outcome::Ok)) => {
                let message = "the :value is not a list of [:append k v], [:w k v] and [:r k v]";
                return Err(Mistake::at(event.line, message));
            }
            _ => event.outcome.is_some() && self.pairing.awaits(process),
        };
        if is_transaction {
            self.pairing.accept(event, process, index, batch);
        } else {
            self.set_aside(Some(event.function));
        }
        Ok(())
    }

    fn set_aside(&mut self, kind: Option<Function>) {
        const KINDS_NAMED: usize = 12;
        let kind = kind.map(|function| match self.set_aside.len() {
            ..KINDS_NAMED => function,
            _ => Function::Other(Atom::NIL),
        });
        match self.set_aside.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => self.set_aside.push((kind, 1)),
        }
    }

    fn finish(self, asked: Option<Workload>) -> Reading<History> {
        let (transactions, found) = self.pairing.finish()?;
        let kinds = self.set_aside.iter().map(|(kind, count)| match kind {
            None => format!("{count} of the nemesis"),
            Some(Function::Other(Atom::NIL)) => format!("{count} others"),
            Some(function) => format!("{count} with :f :{}", function.name(&self.spellings)),
        });
        let set_aside = Some(kinds.format(", ").to_string())
            .filter(|kinds| !kinds.is_empty())
            .map(|kinds| format!("entries set aside: {kinds}"));
        if transactions.all.is_empty() {
            let hint = set_aside.map_or(String::new(), |kinds| format!(" ({kinds})"));
            return Err(Mistake::new(format!("there is nothing to check{hint}")));
        }
        if let Some((asked, found)) = asked.zip(found).filter(|(asked, found)| asked != found) {
            let (asked, found) = (asked.name(), found.name());
            return Err(Mistake::new(format!("--model says {asked}, but the history is {found}")));
        }
        let workload = found.or(asked).unwrap_or_default();
        Ok(History {
            transactions: Transactions { workload, spellings: self.spellings, ..transactions },
            warnings: set_aside.into_iter().collect(),
        })
    }
}
