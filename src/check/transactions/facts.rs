//! What the study of some keys has shown: edges, and anomalies that need no graph.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Basis, Violation, Witness};
use crate::check::{Anomaly, Edge, EdgeKind};
use crate::history::{Atom, OpId, Transactions, TxnId};

/// An edge with the operations at its ends.
#[derive(Clone, Copy)]
pub struct Link {
    from: u32,
    to: u32,
    kind: EdgeKind,
    pub ops: [OpId; 2],
}

impl Link {
    pub fn edge(&self) -> Edge {
        Edge { from: self.from as usize, to: self.to as usize, kind: self.kind, predicate: false }
    }
}

pub struct Facts<'a> {
    history: &'a Transactions,
    pub links: Vec<Link>,
    hubs: u32,
    /// The first witness of each anomaly, and how many there are.
    anomalies: BTreeMap<Anomaly, (Witness, usize)>,
    pub at_fault: Vec<TxnId>,
}

impl<'a> Facts<'a> {
    pub fn new(history: &'a Transactions) -> Self {
        Self {
            history,
            links: Vec::new(),
            hubs: 0,
            anomalies: BTreeMap::new(),
            at_fault: Vec::new(),
        }
    }

    fn txn(&self, op: OpId) -> TxnId {
        self.history.op(op).txn
    }

    pub fn link(&mut self, kind: EdgeKind, earlier: OpId, later: OpId) {
        let (from, to) = (self.txn(earlier), self.txn(later));
        if from != to {
            self.links.push(Link { from, to, kind, ops: [earlier, later] });
        }
    }

    /// Says that each read missed each write. Both lists are in the history's order.
    pub fn missed(&mut self, reads: &[OpId], writes: &[OpId]) {
        if reads.len().min(writes.len()) <= 8 {
            return self.all_pairs(reads, writes);
        }
        // A hub would lead a transaction that both reads and writes back to itself.
        let history = self.history;
        let among = |ops: &[OpId], op: OpId| {
            let txn = history.op(op).txn;
            ops.binary_search_by_key(&txn, |op| history.op(*op).txn).ok().map(|at| ops[at])
        };
        let (both, only_reads): (Vec<OpId>, Vec<OpId>) =
            reads.iter().partition(|read| among(writes, **read).is_some());
        let only_writes = writes.iter().copied().filter(|write| among(reads, *write).is_none());
        self.hub(&only_reads, writes);
        self.hub(&both, &only_writes.collect_vec());
        // Each of those has lost the others' updates, and a ring of pairs is proof enough.
        for (a, b) in both.iter().circular_tuple_windows() {
            for (read, other) in [(a, b), (b, a)] {
                self.all_pairs(&[*read], among(writes, *other).as_slice());
            }
        }
    }

    fn all_pairs(&mut self, reads: &[OpId], writes: &[OpId]) {
        for read in reads {
            writes.iter().for_each(|write| self.link(EdgeKind::Rw, *read, *write));
        }
    }

    fn hub(&mut self, reads: &[OpId], writes: &[OpId]) {
        let (hub, kind) = (self.history.all.len() as u32 + self.hubs, EdgeKind::Rw);
        self.hubs += 1;
        for &op in reads {
            self.links.push(Link { from: self.txn(op), to: hub, kind, ops: [op; 2] });
        }
        for &op in writes {
            self.links.push(Link { from: hub, to: self.txn(op), kind, ops: [op; 2] });
        }
    }

    /// Makes room for the hubs of other keys, and says how many these have.
    pub fn number_hubs_from(&mut self, first: usize) -> usize {
        if self.hubs > 0 {
            let nodes = self.links.iter_mut().flat_map(|link| [&mut link.from, &mut link.to]);
            let hubs = nodes.filter(|node| **node as usize >= self.history.all.len());
            hubs.for_each(|hub| *hub += first as u32);
        }
        self.hubs as usize
    }

    pub fn bad_read(&mut self, anomaly: Anomaly, read: OpId, value: Atom, other: Option<OpId>) {
        self.at_fault.push(self.txn(read));
        self.report(anomaly, Witness::Read { read, value, other });
    }

    pub fn report(&mut self, anomaly: Anomaly, witness: Witness) {
        self.anomalies.entry(anomaly).or_insert((witness, 0)).1 += 1;
    }

    /// Reports the reads of one version that were each followed by a write, if there are several.
    pub fn lost_updates(&mut self, updates: &mut Vec<(Atom, OpId)>) {
        updates.sort_unstable();
        for pair in updates.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            self.bad_read(Anomaly::LostUpdate, pair[1].1, pair[1].0, Some(pair[0].1));
        }
        updates.clear();
    }

    pub fn findings(parts: &[Self]) -> Vec<Violation> {
        let mut all: BTreeMap<Anomaly, (&Witness, usize)> = BTreeMap::new();
        for (anomaly, (witness, count)) in parts.iter().flat_map(|part| &part.anomalies) {
            all.entry(*anomaly).or_insert((witness, 0)).1 += count;
        }
        let finding = |(anomaly, (witness, count)): (Anomaly, (&Witness, usize))| Violation {
            anomaly,
            witness: witness.clone(),
            count: Some(count),
            basis: Basis::Given,
        };
        all.into_iter().map(finding).collect()
    }
}
