//! The edges and anomalies of one list.
//!
//! The longest read is the *spine*: the order in which the appends took effect. Every other read
//! must be a prefix of it, and an append that it lacks must come after it.

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::key::{Key, Write};
use crate::check::{Anomaly, EdgeKind};
use crate::history::{Action, Atom, OpId, Outcome, TxnId};

/// Holds only scratch space, which serves one key after another.
#[derive(Default)]
pub struct Study {
    /// Indexes into the key's writes, without the aborted ones.
    spine: Vec<usize>,
    /// For each write that the spine shows, how many of the spine's writes it takes to include it.
    places: Vec<Option<usize>>,
    /// For each write, the last list in which it was met.
    met_in: Vec<Option<u32>>,
    longest_reads: Vec<(u32, OpId)>,
    flaws: FxHashMap<u32, Vec<Flaw>>,
    reads_of_all: Vec<OpId>,
    unseen: Vec<OpId>,
    updates: Vec<(Atom, OpId)>,
    own: Vec<Atom>,
}

/// The first fault of its kind in a list. Any read that gets as far as `at` has it.
struct Flaw {
    anomaly: Anomaly,
    at: usize,
    value: Atom,
    other: Option<OpId>,
}

impl Study {
    /// `assumed` lists unread appends in an order that is to be taken for granted.
    pub fn key(&mut self, key: &Key, assumed: &[usize], facts: &mut Facts) {
        self.trace_lists(key);
        for pair in self.spine.windows(2).chain(assumed.windows(2)) {
            facts.link(EdgeKind::Ww, key.writes[pair[0]].op, key.writes[pair[1]].op);
        }
        for (txn, ops) in
            key.visits().filter(|(txn, _)| key.history.txn(*txn).outcome == Outcome::Ok)
        {
            self.visit(key, txn, ops, facts);
        }
        let is_unseen = |(write, place): &(&Write, &Option<usize>)| {
            place.is_none() && write.outcome != Outcome::Failed
        };
        self.unseen.clear();
        self.unseen.extend(
            key.writes.iter().zip(&self.places).filter(is_unseen).map(|(write, _)| write.op),
        );
        if let Some(last) = self.spine.last() {
            self.unseen.iter().for_each(|op| facts.link(EdgeKind::Ww, key.writes[*last].op, *op));
        }
        facts.missed(&self.reads_of_all, &self.unseen);
        facts.lost_updates(&mut self.updates);
        self.reads_of_all.clear();
    }

    /// Finds the spine, and the flaws of each distinct list that was read.
    fn trace_lists(&mut self, key: &Key) {
        let history = key.history;
        self.longest_reads.clear();
        for op in key.visits().flat_map(|(_, ops)| ops.iter().copied()) {
            if let Action::ReadList { list, length } = history.op(op).action
                && length as usize == history.lists[list as usize].len()
            {
                self.longest_reads.push((list, op));
            }
        }
        self.longest_reads
            .sort_by_key(|(list, op)| (std::cmp::Reverse(history.list(*op).len()), *list));
        self.longest_reads.dedup_by_key(|(list, _)| *list);
        self.spine.clear();
        self.places.clear();
        self.places.resize(key.writes.len(), None);
        self.met_in.clear();
        self.met_in.resize(key.writes.len(), None);
        if !self.flaws.is_empty() {
            self.flaws = FxHashMap::default();
        }
        for at in 0..self.longest_reads.len() {
            self.trace(key, self.longest_reads[at], self.longest_reads[0].1);
        }
    }

    fn trace(&mut self, key: &Key, (list, read): (u32, OpId), longest: OpId) {
        let (mut flaws, mut aborted) = (Vec::<Flaw>::new(), None::<Write>);
        let spine = key.history.list(longest);
        for (at, &value) in key.history.list(read).iter().enumerate() {
            let mut flaw = |anomaly, value, other| {
                if flaws.iter().all(|known| known.anomaly != anomaly) {
                    flaws.push(Flaw { anomaly, at, value, other });
                }
            };
            if spine[at] != value {
                flaw(Anomaly::IncompatibleOrder, value, Some(longest));
            }
            let Some(number) = key.writer_of(value) else {
                flaw(Anomaly::GarbageRead, value, None);
                continue;
            };
            let write = key.writes[number];
            if self.met_in[number].replace(list) == Some(list) {
                flaw(Anomaly::DuplicateElements, value, Some(write.op));
                continue;
            }
            // A transaction's own appends have an order too.
            if let Some(before) =
                number.checked_sub(1).filter(|before| !key.writes[*before].is_final)
                && self.met_in[before] != Some(list)
            {
                flaw(Anomaly::IncompatibleOrder, value, Some(key.writes[before].op));
            }
            match (write.outcome, aborted) {
                (Outcome::Failed, _) => {
                    aborted = Some(write);
                    flaw(Anomaly::AbortedRead, value, Some(write.op));
                }
                (Outcome::Ok, Some(aborted)) => flaw(Anomaly::DirtyUpdate, value, Some(aborted.op)),
                _ => {}
            }
            if read == longest {
                self.spine.extend((write.outcome != Outcome::Failed).then_some(number));
                self.places[number] = Some(self.spine.len());
            }
        }
        if !flaws.is_empty() {
            self.flaws.insert(list, flaws);
        }
    }

    /// Follows one committed transaction through its operations on the key.
    fn visit(&mut self, key: &Key, txn: TxnId, ops: &[OpId], facts: &mut Facts) {
        let history = key.history;
        // Its last read, with its appends since then in `own`.
        let (mut last_read, mut last_write, mut first_read) = (None::<OpId>, None, None);
        self.own.clear();
        for (done, &op) in ops.iter().enumerate() {
            match history.op(op).action {
                Action::Unanswered => continue,
                Action::Write(value) => {
                    self.own.push(value);
                    last_write = Some(op);
                    self.updates.extend(first_read.take());
                    continue;
                }
                Action::ReadList { list, length } => {
                    let flaws = self.flaws.get(&list).into_iter().flatten();
                    for flaw in flaws.filter(|flaw| flaw.at < length as usize) {
                        facts.bad_read(flaw.anomaly, op, flaw.value, flaw.other);
                    }
                }
                Action::Read(_) => {}
            }
            let list = history.list(op);
            let last = list.last().copied().unwrap_or(Atom::NIL);
            let before_own = list.strip_suffix(&self.own[..]);
            if before_own.is_none() {
                facts.bad_read(Anomaly::Internal, op, last, last_write);
            } else if last_read.is_some_and(|earlier| Some(history.list(earlier)) != before_own) {
                facts.bad_read(Anomaly::Internal, op, last, last_read);
            }
            let next_write = ops[done..].iter().find_map(|later| match history.op(*later).action {
                Action::Write(value) => Some((value, *later)),
                _ => None,
            });
            if let Some((value, write)) = next_write.filter(|(value, _)| list.contains(value)) {
                facts.bad_read(Anomaly::FutureRead, op, value, Some(write));
            }
            if last_read.is_none() && last_write.is_none() {
                first_read = Some((last, op));
            }
            self.own.clear();
            last_read = Some(op);
            self.depend(key, txn, op, facts);
        }
    }

    /// A read depends on the last append in it by another, and comes before the next.
    fn depend(&mut self, key: &Key, txn: TxnId, read: OpId, facts: &mut Facts) {
        let writers = key.history.list(read).iter().rev().filter_map(|value| key.writer_of(*value));
        let mut by_others = writers.filter(|number| key.writes[*number].txn != txn);
        let place = match by_others.next() {
            None => Some(0),
            Some(number) => {
                let write = key.writes[number];
                if write.outcome == Outcome::Failed {
                    return;
                }
                facts.link(EdgeKind::Wr, write.op, read);
                if !write.is_final {
                    facts.bad_read(Anomaly::IntermediateRead, read, write.value, Some(write.op));
                }
                self.places[number]
            }
        };
        match place.map(|place| self.spine.get(place)) {
            Some(Some(next)) => facts.link(EdgeKind::Rw, read, key.writes[*next].op),
            Some(None) => self.reads_of_all.push(read),
            None => {}
        }
    }
}
