//! Sends each event of a Jepsen history where it belongs, and counts those that belong nowhere.

use std::io::Read;

use itertools::Itertools;

use super::calls::Calls;
use super::event::{Actor, Batch, Event, Function, Payload};
use super::pairing::Pairing;
use super::scanner::Scanner;
use super::{
    Atom, Content, Hints, History, Mistake, Operations, Outcome, Reading, Spellings, Subject,
    Transactions, Workload, collections, knossos, stream,
};

#[derive(Default)]
pub struct Sorter {
    pairing: Pairing,
    calls: Calls,
    /// The same reads, with the updates of a counter or a set. They count if nothing is written.
    collection: Calls,
    has_writes: bool,
    spellings: Spellings,
    events: i64,
    last_index: Option<i64>,
    /// By `:f`, with `None` for the nemesis.
    set_aside: Vec<(Option<Function>, usize)>,
}

fn is_update(kind: Option<Function>) -> bool {
    matches!(kind, Some(Function::Add | Function::Remove))
}

impl Sorter {
    /// Also gives a warning if the file is cut off.
    pub fn read(text: impl Read + Send) -> Reading<(Self, Option<String>)> {
        let mut sorter = Self::default();
        let cut_at = stream::read(text, |batch, line| sorter.accept(batch, line))?;
        let warning = |line| {
            format!("the file is cut off at line {line}; operations still open count as :info")
        };
        Ok((sorter, cut_at.map(warning)))
    }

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
            // Which of the two it is depends on whether the file has any transactions.
            self.set_aside(Some(event.function));
            match event.function {
                Function::Transaction | Function::Other(_) => {}
                Function::Add | Function::Remove => self.collection.accept(event, process),
                function => {
                    self.has_writes |= function != Function::Read;
                    self.calls.accept(event, process);
                    if !self.has_writes {
                        self.collection.accept(event, process);
                    }
                }
            }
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

    /// Decides what kind of history the file is, now that all of it has been seen.
    pub fn finish(self, hints: Hints) -> Reading<History> {
        let accumulates =
            self.set_aside.iter().any(|(kind, _)| is_update(*kind)) || hints.asks_for_collection();
        // Where only the nemesis acted, the clients' history is empty, and Knossos calls that valid.
        let is_idle = matches!(hints.subject, Some(Subject::CasRegister | Subject::Mutex))
            && matches!(self.set_aside[..], [(None, _)]);
        if !self.pairing.is_empty() {
            self.finish_transactions(hints)
        } else if accumulates && !self.has_writes && !self.collection.is_empty() {
            self.finish_collection(hints)
        } else if !self.calls.is_empty() || is_idle {
            self.finish_registers(hints)
        } else {
            Err(self.nothing_to_check())
        }
    }

    fn finish_transactions(self, hints: Hints) -> Reading<History> {
        if hints.has_initial() {
            return Err(Mistake::new(
                "--initial is for single operations; in a history of transactions each key starts as nil",
            ));
        }
        let warnings =
            self.note_of_set_aside().into_iter().chain(self.pairing.warnings()).collect();
        Ok(History { content: Content::Transactions(self.transactions(hints.subject)?), warnings })
    }

    fn finish_collection(mut self, hints: Hints) -> Reading<History> {
        self.set_aside.retain(|(kind, _)| !is_update(*kind) && *kind != Some(Function::Read));
        let mut warnings = Vec::from_iter(self.note_of_set_aside());
        let history = collections::read(self.collection, self.spellings, hints, &mut warnings)?;
        Ok(History { content: Content::Operations(history), warnings })
    }

    fn finish_registers(mut self, hints: Hints) -> Reading<History> {
        self.set_aside.retain(|(kind, _)| {
            is_update(*kind)
                || matches!(kind, None | Some(Function::Other(_) | Function::Transaction))
        });
        let initial =
            Scanner::new(format!("{} ", hints.initial()).as_bytes()).atom(&mut self.spellings);
        let initial =
            initial.map_err(|_| Mistake::new("--initial is not a value in EDN or JSON"))?;
        let mut warnings = Vec::from_iter(self.note_of_set_aside());
        let (operations, found) = knossos::read(self.calls, initial, &mut warnings)?;
        Subject::settle(found.map(Subject::from), hints.subject)?;
        warnings.extend(
            operations
                .all
                .is_empty()
                .then(|| "no operation took effect, so the history tests nothing".into()),
        );
        Ok(History {
            content: Content::Operations(Operations { spellings: self.spellings, ..operations }),
            warnings,
        })
    }

    fn note_of_set_aside(&self) -> Option<String> {
        let mut kinds = self.set_aside.iter().map(|(kind, count)| match kind {
            None => format!("{count} of the nemesis"),
            Some(Function::Other(Atom::NIL)) => format!("{count} others"),
            Some(function) => format!("{count} with :f :{}", function.name(&self.spellings)),
        });
        (!self.set_aside.is_empty()).then(|| format!("entries set aside: {}", kinds.join(", ")))
    }

    fn nothing_to_check(&self) -> Mistake {
        let hint = self.note_of_set_aside().map_or(String::new(), |kinds| format!(" ({kinds})"));
        Mistake::new(format!("there is nothing to check{hint}"))
    }

    pub fn transactions(self, asked: Option<Subject>) -> Reading<Transactions> {
        if self.pairing.is_empty() {
            return Err(self.nothing_to_check());
        }
        let (transactions, found) = self.pairing.finish()?;
        let workload = match Subject::settle(found.map(Subject::from), asked)? {
            Some(Subject::RwRegister) => Workload::RwRegister,
            Some(Subject::ListAppend) | None => Workload::ListAppend,
            Some(other) => {
                return Err(Mistake::new(format!(
                    "--model says {}, but the history has transactions",
                    other.name()
                )));
            }
        };
        Ok(Transactions { workload, spellings: self.spellings, ..transactions })
    }
}
