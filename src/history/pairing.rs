//! From events to transactions: pairing each completion with its invocation.

use rustc_hash::FxHashMap;

use super::atom::{Atom, Numbering};
use super::caveat::Caveat;
use super::event::{Batch, Event, Payload, Step};
use super::transactions::{Action, MicroOp, Transaction, Transactions, TxnId, Workload};
use super::{Mistake, Outcome, Reading};

/// How many of a key's lists a read is compared with before it gets its own.
const LISTS_TRIED: usize = 4;

#[derive(Default)]
pub struct Pairing {
    history: Transactions,
    keys: Numbering,
    processes: Numbering,
    clients: Vec<Client>,
    /// For each key its newest list, and for each list the one before it.
    newest_list: Vec<Option<u32>>,
    older_list: FxHashMap<u32, u32>,
    /// The first line that only a list history could have, and the first for registers.
    first_lines: [Option<u32>; 2],
    spare: Vec<Vec<(Atom, Step)>>,
    uninvoked: Caveat,
    unanswered: Caveat,
}

#[derive(Default)]
struct Client {
    /// Jepsen has one at most. Typed files, and those that name no process, may have more.
    open: Vec<Invocation>,
    last_commit: Option<TxnId>,
}

struct Invocation {
    steps: Vec<(Atom, Step)>,
    follows: Option<TxnId>,
    began: TxnId,
    line: u32,
    index: i64,
}

impl Invocation {
    fn asks_for(&self, steps: &[(Atom, Step)]) -> bool {
        self.steps.len() == steps.len()
            && self.steps.iter().zip(steps).all(|(asked, done)| {
                asked == done || (asked.0 == done.0 && asked.1.is_read() && done.1.is_read())
            })
    }
}

impl Pairing {
    pub fn is_empty(&self) -> bool {
        self.history.all.is_empty() && self.clients.iter().all(|client| client.open.is_empty())
    }

    pub fn awaits(&mut self, process: Atom) -> bool {
        let number = self.client(process);
        !self.clients[number].open.is_empty()
    }

    fn client(&mut self, process: Atom) -> usize {
        let number = self.processes.of(process) as usize;
        if number == self.clients.len() {
            self.clients.push(Client::default());
        }
        number
    }

    pub fn accept(&mut self, event: &Event, process: Atom, index: i64, batch: &Batch) {
        let steps = match &event.payload {
            Payload::Steps(steps) => &batch.steps[steps.start as usize..steps.end as usize],
            _ => &[],
        };
        let number = self.client(process);
        let client = &mut self.clients[number];
        let mut invocation = Invocation {
            steps: Vec::new(),
            follows: client.last_commit,
            began: 0,
            line: event.line,
            index,
        };
        let Some(outcome) = event.outcome else {
            invocation.began = self.history.all.len() as TxnId;
            invocation.steps = self.spare.pop().unwrap_or_default();
            invocation.steps.extend(steps);
            return client.open.push(invocation);
        };
        if let Some(open) = client.answered_by(steps) {
            invocation = Invocation { line: event.line, index, ..open };
        } else if outcome == Outcome::Ok {
            self.uninvoked.note(event.line);
        }
        if outcome == Outcome::Ok
            && steps.is_empty()
            && invocation.steps.iter().any(|(_, step)| step.is_read())
        {
            self.unanswered.note(event.line);
        }
        if outcome == Outcome::Ok && process != Atom::NIL {
            client.last_commit = Some(self.history.all.len() as TxnId);
        }
        // A completion that repeats nothing did what was asked, but does not say what it read.
        let answers = (outcome == Outcome::Ok && !steps.is_empty()).then_some(&batch.elements[..]);
        let steps = if steps.is_empty() { &invocation.steps } else { steps };
        self.end(number, outcome, &invocation, steps, answers);
        if invocation.steps.capacity() > 0 {
            invocation.steps.clear();
            self.spare.push(invocation.steps);
        }
    }

    fn end(
        &mut self,
        process: usize,
        outcome: Outcome,
        invocation: &Invocation,
        steps: &[(Atom, Step)],
        elements: Option<&[Atom]>,
    ) {
        let Invocation { follows, began, line, index, .. } = *invocation;
        let (txn, first) = (self.history.all.len() as TxnId, self.history.ops.len() as u32);
        for &(key, step) in steps {
            let key = self.keys.of(key);
            let (workload, action) = match (step, elements) {
                (Step::Append(value), _) => (Some(Workload::ListAppend), Action::Write(value)),
                (Step::Write(value), _) => (Some(Workload::RwRegister), Action::Write(value)),
                (_, None) => (None, Action::Unanswered),
                (Step::Read(Atom::NIL), _) => (None, Action::Read(Atom::NIL)),
                (Step::Read(value), _) => (Some(Workload::RwRegister), Action::Read(value)),
                (Step::ReadList(start, end), Some(elements)) => {
                    let read = &elements[start as usize..end as usize];
                    (Some(Workload::ListAppend), self.read_list(key as usize, read))
                }
            };
            if let Some(workload) = workload {
                self.first_lines[workload as usize].get_or_insert(line);
            }
            self.history.ops.push(MicroOp { txn, key, action });
        }
        let (process, ops) = (process as u32, first..self.history.ops.len() as u32);
        self.history.all.push(Transaction { outcome, process, follows, began, ops, line, index });
    }

    fn read_list(&mut self, key: usize, read: &[Atom]) -> Action {
        if read.is_empty() {
            return Action::Read(Atom::NIL);
        }
        if self.newest_list.len() <= key {
            self.newest_list.resize(key + 1, None);
        }
        let lists = &mut self.history.lists;
        let agrees = |list: &u32| {
            let known = &lists[*list as usize];
            known.starts_with(read) || read.starts_with(known)
        };
        let newest = self.newest_list[key];
        let (mut candidate, mut tried) = (newest, 0);
        while let Some(list) = candidate.filter(|list| !agrees(list)) {
            tried += 1;
            candidate = self.older_list.get(&list).copied().filter(|_| tried < LISTS_TRIED);
        }
        let list = candidate.unwrap_or_else(|| {
            let list = lists.len() as u32;
            lists.push(Vec::new());
            self.older_list.extend(newest.map(|older| (list, older)));
            self.newest_list[key] = Some(list);
            list
        });
        let known = &mut lists[list as usize];
        known.extend(read.get(known.len()..).unwrap_or_default());
        Action::ReadList { list, length: read.len() as u32 }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        [
            self.uninvoked.warning(
                "an :ok has no :invoke, so it may have begun at any time and stale reads go unseen",
            ),
            self.unanswered
                .warning("an :ok does not say what was read, so those reads are not checked"),
        ]
        .into_iter()
        .flatten()
    }

    /// An invocation that is still open may or may not have committed. Also gives the workload,
    /// if anything in the history shows it.
    pub fn finish(mut self) -> Reading<(Transactions, Option<Workload>)> {
        let clients = std::mem::take(&mut self.clients).into_iter().enumerate();
        let mut open: Vec<(usize, Invocation)> = clients
            .flat_map(|(process, client)| client.open.into_iter().map(move |open| (process, open)))
            .collect();
        open.sort_by_key(|(_, invocation)| invocation.line);
        for (process, invocation) in &open {
            self.end(*process, Outcome::Unknown, invocation, &invocation.steps, None);
        }
        let workload = match self.first_lines {
            [Some(lists), Some(registers)] => {
                return Err(Mistake::new(format!(
                    "line {lists} treats keys as lists, and line {registers} as registers"
                )));
            }
            [Some(_), None] => Some(Workload::ListAppend),
            [None, registers] => registers.map(|_| Workload::RwRegister),
        };
        let (keys, processes) = (self.keys.atoms, self.processes.atoms);
        Ok((Transactions { keys, processes, ..self.history }, workload))
    }
}

impl Client {
    fn answered_by(&mut self, steps: &[(Atom, Step)]) -> Option<Invocation> {
        let fits = |open: &Invocation| steps.is_empty() || open.asks_for(steps);
        let answered = self.open.remove(self.open.iter().position(fits).or_else(|| {
            // With just one open there is no doubt, unless that one has plainly done other things.
            let keys = |steps: &[(Atom, Step)]| steps.iter().map(|step| step.0).collect::<Vec<_>>();
            let [only] = &self.open[..] else { return None };
            (only.steps.is_empty() || keys(&only.steps) == keys(steps)).then_some(0)
        })?);
        // It may really have been a later one that ended, so none of them is known to begin later.
        for other in self.open.iter_mut().filter(|other| fits(other)) {
            (other.began, other.follows) = (answered.began, answered.follows);
        }
        Some(answered)
    }
}
