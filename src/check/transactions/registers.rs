//! The edges and anomalies of one register.
//!
//! A read names its writer, but not who wrote next. All that is sure is that the first state
//! came first. The [`KeyOrders`] add more, and each pair of values that they order gives a ww edge
//! between the writers and an rw edge from each reader of the earlier one.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::key::Key;
use super::{KeyOrders, Succession, Witness};
use crate::check::{Anomaly, EdgeKind, Order};
use crate::history::{Action, Atom, OpId, Outcome, TxnId};

/// How many values real time may put just before another. More would need as many concurrent
/// writes to one key, and leaving edges out can hide a cycle but never make one.
const WIDEST_FAN: usize = 32;
const FIRST_STATE: usize = 0;

/// Holds only scratch space, which serves one key after another.
#[derive(Default)]
pub struct Study {
    /// The first state, then one for each of the key's writes, then any that nobody wrote.
    versions: Vec<Version>,
    unwritten: FxHashMap<Atom, usize>,
    /// Each with its version.
    reads: Vec<(usize, OpId)>,
    successions: Vec<(usize, usize, Succession)>,
    /// For each process, the version that its last transaction left with.
    left_with: FxHashMap<u32, (usize, OpId)>,
    touched: Vec<(usize, OpId)>,
    updates: Vec<(Atom, OpId)>,
    by_end: Vec<(TxnId, OpId, usize)>,
    ops: [Vec<OpId>; 2],
}

#[derive(Clone, Copy, Default)]
struct Version {
    write: Option<OpId>,
    /// Of the transactions that touched it: the first to end, and the last to begin.
    first_ended: Option<(TxnId, OpId)>,
    last_began: Option<(TxnId, OpId)>,
    predecessors: u32,
}

impl Study {
    /// `assumed` lists writes in an order that is to be taken for granted.
    pub fn key(&mut self, key: &Key, orders: KeyOrders, assumed: &[usize], facts: &mut Facts) {
        self.versions.clear();
        self.versions.push(Version::default());
        self.versions.extend(key.writes.iter().map(|write| Version {
            write: (write.is_final && write.outcome != Outcome::Failed).then_some(write.op),
            ..Version::default()
        }));
        self.unwritten.clear();
        self.left_with.clear();
        self.left_with.shrink_to(256);
        self.reads.clear();
        self.successions.clear();
        for (txn, ops) in
            key.visits().filter(|(txn, _)| key.history.txn(*txn).outcome != Outcome::Failed)
        {
            self.visit(key, txn, ops, facts);
            self.order_by_visit(key, txn, orders);
        }
        facts.lost_updates(&mut self.updates);
        for pair in assumed.windows(2) {
            let (earlier, later) = (Some(key.writes[pair[0]].op), key.writes[pair[1]].op);
            let why = Succession { earlier, later, order: Order::Data };
            self.successions.push((pair[0] + 1, pair[1] + 1, why));
        }
        if orders.linearizable {
            self.order_by_time();
        }
        self.successions.sort_unstable_by_key(|(from, to, why)| (*from, *to, why.order, why.later));
        self.successions.dedup_by_key(|(from, to, _)| (*from, *to));
        if let Some(cycle) = self.contradiction() {
            facts.report(Anomaly::CyclicVersions, Witness::Versions(cycle));
            // Edges from a contradiction would prove anything, so the weaker orders must do.
            for order in [Order::Process, Order::Data] {
                self.successions.retain(|(_, _, why)| why.order <= order);
                if self.contradiction().is_none() {
                    return self.link(facts);
                }
            }
            self.successions.clear();
        }
        self.link(facts);
    }

    /// Follows one transaction through its operations on the key, and notes in `touched` the
    /// versions that it read from others and the one that it left.
    fn visit(&mut self, key: &Key, txn: TxnId, ops: &[OpId], facts: &mut Facts) {
        let (mut known, mut first_read) = (None::<(Atom, OpId)>, None);
        self.touched.clear();
        for &op in ops {
            match key.history.op(op).action {
                Action::Write(value) => {
                    known = Some((value, op));
                    self.updates.extend(first_read.take());
                    let last = key.writer_of(value).filter(|number| key.writes[*number].is_final);
                    self.touched.extend(last.map(|number| (number + 1, op)));
                }
                Action::Read(value) => match known.replace((value, op)) {
                    Some((expected, _)) if expected == value => {}
                    earlier => {
                        match earlier {
                            Some((_, other)) => {
                                facts.bad_read(Anomaly::Internal, op, value, Some(other))
                            }
                            None => first_read = Some((value, op)),
                        }
                        if let Some(version) = self.version_read(key, txn, op, value, facts) {
                            self.reads.push((version, op));
                            self.touched.push((version, op));
                        }
                    }
                },
                _ => {}
            }
        }
    }

    /// `None` for a value that is no committed version, or is the reader's own.
    fn version_read(
        &mut self,
        key: &Key,
        txn: TxnId,
        read: OpId,
        value: Atom,
        facts: &mut Facts,
    ) -> Option<usize> {
        if value == Atom::NIL {
            return Some(FIRST_STATE);
        }
        let Some(number) = key.writer_of(value) else {
            facts.bad_read(Anomaly::GarbageRead, read, value, None);
            return Some(*self.unwritten.entry(value).or_insert_with(|| {
                self.versions.push(Version::default());
                self.versions.len() - 1
            }));
        };
        let write = key.writes[number];
        let anomaly = match write.outcome {
            _ if write.txn == txn && write.op < read => return None,
            _ if write.txn == txn => Anomaly::FutureRead,
            Outcome::Failed => Anomaly::AbortedRead,
            _ if !write.is_final => Anomaly::IntermediateRead,
            _ => {
                facts.link(EdgeKind::Wr, write.op, read);
                return Some(number + 1);
            }
        };
        facts.bad_read(anomaly, read, value, Some(write.op));
        None
    }

    fn order_by_visit(&mut self, key: &Key, txn: TxnId, orders: KeyOrders) {
        let (history, about) = (key.history, key.history.txn(txn));
        let (Some(&first), Some(&last)) = (self.touched.first(), self.touched.last()) else {
            return;
        };
        let mut precedes = |(from, earlier): (usize, OpId), (to, later): (usize, OpId), order| {
            if from != to {
                self.successions.push((
                    from,
                    to,
                    Succession { earlier: Some(earlier), later, order },
                ));
            }
        };
        let is_write = |(_, op): &(usize, OpId)| matches!(history.op(*op).action, Action::Write(_));
        if let Some(at) =
            self.touched.iter().position(is_write).filter(|_| orders.writes_follow_reads)
        {
            self.touched[..at]
                .iter()
                .for_each(|read| precedes(*read, self.touched[at], Order::Data));
        }
        if orders.sequential {
            let entry = self.left_with.entry(about.process);
            if let Entry::Occupied(left) = &entry
                && about.follows.is_some_and(|follows| history.op(left.get().1).txn <= follows)
            {
                precedes(*left.get(), first, Order::Process);
            }
            if about.outcome == Outcome::Ok {
                entry.insert_entry(last);
            }
        }
        for &(version, op) in &self.touched {
            let version = &mut self.versions[version];
            version.first_ended =
                version.first_ended.or((about.outcome == Outcome::Ok).then_some((txn, op)));
            version.last_began = version.last_began.max(Some((about.began, op)));
        }
    }

    /// One value precedes another if a transaction that touched it ended before one that touched
    /// the other began. Pairs that follow from two others are left out.
    fn order_by_time(&mut self) {
        let versions = &self.versions;
        let ends = versions
            .iter()
            .enumerate()
            .filter_map(|(at, version)| version.first_ended.map(|(ended, op)| (ended, op, at)));
        self.by_end.clear();
        self.by_end.extend(ends);
        self.by_end.sort_unstable();
        let began = |place: &usize| versions[self.by_end[*place].2].last_began;
        // For each prefix, its two places whose versions were touched by the latest beginners.
        let mut leaders = vec![[None::<usize>; 2]];
        for place in 0..self.by_end.len() {
            let [first, second] = leaders[place];
            let leads =
                |other: Option<usize>| other.is_none_or(|other| began(&other) < began(&place));
            leaders.push(match (leads(first), leads(second)) {
                (true, _) => [Some(place), first],
                (_, true) => [first, Some(place)],
                _ => [first, second],
            });
        }
        for (to, version) in versions.iter().enumerate() {
            let Some((start, later)) = version.last_began else { continue };
            let before = self.by_end.partition_point(|(ended, ..)| *ended < start);
            let is_other = |place: &usize| self.by_end[*place].2 != to;
            let Some(leader) = leaders[before].into_iter().flatten().find(is_other) else {
                continue;
            };
            let horizon = began(&leader).map_or(0, |(began, _)| began);
            let recent = (0..before).rev().take_while(|place| self.by_end[*place].0 >= horizon);
            for place in recent.filter(is_other).take(WIDEST_FAN).chain([leader]) {
                let (_, earlier, from) = self.by_end[place];
                let why = Succession { earlier: Some(earlier), later, order: Order::Realtime };
                self.successions.push((from, to, why));
            }
        }
    }

    fn after(&self, version: usize) -> &[(usize, usize, Succession)] {
        let rest =
            &self.successions[self.successions.partition_point(|(from, ..)| *from < version)..];
        &rest[..rest.partition_point(|(from, ..)| *from == version)]
    }

    /// A cycle among the successions, if there is one.
    fn contradiction(&mut self) -> Option<Vec<Succession>> {
        if let Some((.., back)) = self.successions.iter().find(|(_, to, _)| *to == FIRST_STATE) {
            let onward =
                back.earlier.map(|later| Succession { earlier: None, later, order: Order::Data });
            return Some(onward.into_iter().chain([*back]).collect());
        }
        let mut versions = std::mem::take(&mut self.versions);
        versions.iter_mut().for_each(|version| version.predecessors = 0);
        self.successions.iter().for_each(|(_, to, _)| versions[*to].predecessors += 1);
        let mut free: Vec<usize> =
            (0..versions.len()).filter(|at| versions[*at].predecessors == 0).collect();
        while let Some(version) = free.pop() {
            for (_, to, _) in self.after(version) {
                versions[*to].predecessors -= 1;
                free.extend((versions[*to].predecessors == 0).then_some(*to));
            }
        }
        self.versions = versions;
        // Each version that is left has a predecessor that is left, so walking back must loop.
        let is_left = |version: usize| self.versions[version].predecessors > 0;
        let mut here = (0..self.versions.len()).find(|version| is_left(*version))?;
        let stuck = self.successions.iter().filter(|(from, ..)| is_left(*from));
        let back: FxHashMap<usize, (usize, Succession)> =
            stuck.map(|(from, to, why)| (*to, (*from, *why))).collect();
        let (mut path, mut met) = (Vec::new(), FxHashMap::default());
        while !met.contains_key(&here) {
            met.insert(here, path.len());
            path.push(back[&here].1);
            here = back[&here].0;
        }
        Some(path.drain(met[&here]..).rev().collect())
    }

    fn link(&mut self, facts: &mut Facts) {
        for (from, to, _) in &self.successions {
            if let (Some(earlier), Some(later)) =
                (self.versions[*from].write, self.versions[*to].write)
            {
                facts.link(EdgeKind::Ww, earlier, later);
            }
        }
        self.reads.sort_unstable();
        let [mut reads, mut writes] = std::mem::take(&mut self.ops);
        for group in self.reads.chunk_by(|a, b| a.0 == b.0) {
            reads.clear();
            reads.extend(group.iter().map(|(_, op)| *op));
            writes.clear();
            match group[0].0 {
                FIRST_STATE => {
                    writes.extend(self.versions.iter().filter_map(|version| version.write))
                }
                read => writes.extend(
                    self.after(read).iter().filter_map(|(_, to, _)| self.versions[*to].write),
                ),
            }
            facts.missed(&reads, &writes);
        }
        self.ops = [reads, writes];
    }
}
