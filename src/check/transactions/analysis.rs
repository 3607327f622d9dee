//! One pass over a history: each key's edges, the order of transactions, and the cycles.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Facts, Link};
use super::key::{ByKey, Key};
use super::{Basis, KeyOrders, Violation, Witness, lists, registers};
use crate::check::cycles::Cycles;
use crate::check::graph::Graph;
use crate::check::{Anomaly, CycleClass, Edge, EdgeKind, Model, Order};
use crate::history::{OpId, Outcome, Reading, Transactions, Workload};

/// Keys are shared among the cores in runs of this many, whatever the number of cores.
const KEYS_PER_TASK: usize = 512;

pub struct Analysis {
    pub findings: Vec<Violation>,
    pub undecided: Vec<CycleClass>,
    pub implicated: usize,
    pub is_empty: bool,
}

impl Analysis {
    /// `case` is empty, or orders the writes whose order the history hides.
    pub fn of(
        history: &Transactions,
        by_key: &ByKey,
        orders: KeyOrders,
        case: &[Vec<usize>],
        order: Order,
    ) -> Reading<Self> {
        let study = |task: usize| {
            let (mut facts, mut key) = (Facts::new(history), Key::new(history));
            let (mut lists, mut registers) = (lists::Study::default(), registers::Study::default());
            for number in (task * KEYS_PER_TASK..history.keys.len()).take(KEYS_PER_TASK) {
                key.load(by_key.ops(number))?;
                let assumed = case.get(number).map_or(&[][..], Vec::as_slice);
                match history.workload {
                    Workload::ListAppend => lists.key(&key, assumed, &mut facts),
                    Workload::RwRegister => registers.key(&key, orders, assumed, &mut facts),
                }
            }
            Ok(facts)
        };
        let tasks = (0..history.keys.len().div_ceil(KEYS_PER_TASK)).into_par_iter();
        let parts: Vec<Reading<Facts>> = tasks.map(study).collect();
        let mut parts: Vec<Facts> = parts.into_iter().collect::<Reading<_>>()?;
        let mut hubs = 0;
        parts.iter_mut().for_each(|part| hubs += part.number_hubs_from(hubs));

        let (count, links) = (history.all.len(), parts.iter().flat_map(|part| &part.links));
        let edges = links.clone().map(Link::edge).chain(order_edges(history, order, count + hubs));
        let is_empty = links.clone().next().is_none() && !has_order(history, order);
        let barriers = if order == Order::Realtime { count } else { 0 };
        let mut cycles = Cycles::of(Graph::new(count, hubs + barriers, edges), order);

        let mut findings = Facts::findings(&parts);
        let causes = Causes::of(&cycles, count, links);
        findings.extend(cycles.found.iter().map(|(class, cycle)| Violation {
            anomaly: Anomaly::Cycle(*class),
            witness: Witness::Cycle(
                cycle.iter().map(|edge| (*edge, causes.of_edge(edge))).collect(),
            ),
            count: None,
            basis: Basis::Given,
        }));
        findings.sort_by_key(|finding| finding.anomaly);
        parts
            .iter()
            .flat_map(|part| &part.at_fault)
            .for_each(|txn| cycles.members[*txn as usize] = true);
        let implicated = cycles.members.iter().filter(|is_member| **is_member).count();
        Ok(Self { findings, undecided: cycles.undecided, implicated, is_empty })
    }

    pub fn rules_out(&self, model: &Model) -> bool {
        self.findings.iter().any(|finding| finding.rules_out(model))
    }

    /// Adds what a pass with more assumptions has found.
    pub fn extend(&mut self, other: Self, basis: Basis) {
        let given = self.findings.iter().filter(|finding| finding.basis == Basis::Given);
        let known: Vec<Anomaly> = given.map(|finding| finding.anomaly).collect();
        let news = other.findings.into_iter().filter(|new| !known.contains(&new.anomaly));
        self.findings.extend(news.map(|new| Violation { basis, ..new }));
        self.undecided.extend(other.undecided);
        self.implicated = self.implicated.max(other.implicated);
    }
}

/// Session order, and real-time order through a chain of hubs. Transactions are numbered as they
/// ended, so the n-th hub stands for the moment at which the n-th had.
fn order_edges(
    history: &Transactions,
    order: Order,
    first_hub: usize,
) -> impl Iterator<Item = Edge> + Clone {
    let considered = if order == Order::Data { &[] } else { &history.all[..] };
    considered.iter().enumerate().flat_map(move |(id, txn)| {
        let edge = |from, to, kind| Edge { from, to, kind, predicate: false };
        let in_time = |from, to, holds: bool| {
            (holds && order == Order::Realtime).then(|| edge(from, to, EdgeKind::Realtime))
        };
        let may_commit = txn.outcome != Outcome::Failed;
        let earlier = txn.follows.filter(|_| may_commit);
        [
            earlier.map(|earlier| edge(earlier as usize, id, EdgeKind::Process)),
            in_time(id, first_hub + id, txn.outcome == Outcome::Ok),
            in_time(first_hub + id - 1, first_hub + id, id > 0),
            in_time(first_hub + txn.began as usize - 1, id, txn.began > 0 && may_commit),
        ]
        .into_iter()
        .flatten()
    })
}

fn has_order(history: &Transactions, order: Order) -> bool {
    let first_commit = history.all.iter().position(|txn| txn.outcome == Outcome::Ok);
    history.all.iter().filter(|txn| txn.outcome != Outcome::Failed).any(|txn| {
        (order >= Order::Process && txn.follows.is_some())
            || (order == Order::Realtime
                && first_commit.is_some_and(|first| first < txn.began as usize))
    })
}

/// The links that touch a transaction on some cycle that was found.
struct Causes {
    links: FxHashMap<Edge, Link>,
    hubs_after: FxHashMap<usize, Vec<usize>>,
}

impl Causes {
    fn of<'a>(cycles: &Cycles, transactions: usize, links: impl Iterator<Item = &'a Link>) -> Self {
        let edges = cycles.found.iter().flat_map(|(_, cycle)| cycle);
        let shown: FxHashSet<usize> = edges.map(|edge| edge.from).collect();
        let mut is_wanted = vec![false; if shown.is_empty() { 0 } else { transactions }];
        shown.iter().for_each(|txn| is_wanted[*txn] = true);
        let is_wanted = |node: usize| node >= transactions || is_wanted[node];
        let mut causes = Self { links: FxHashMap::default(), hubs_after: FxHashMap::default() };
        for link in links.take_while(|_| !shown.is_empty()) {
            let edge = link.edge();
            if is_wanted(edge.from) && is_wanted(edge.to) {
                causes.links.entry(edge).or_insert(*link);
                if edge.to >= transactions {
                    causes.hubs_after.entry(edge.from).or_default().push(edge.to);
                }
            }
        }
        causes
    }

    fn of_edge(&self, edge: &Edge) -> Option<[OpId; 2]> {
        let ops = |from, to| self.links.get(&Edge { from, to, ..*edge }).map(|link| link.ops);
        let through = |hub: &usize| Some([ops(edge.from, *hub)?[0], ops(*hub, edge.to)?[1]]);
        ops(edge.from, edge.to)
            .or_else(|| self.hubs_after.get(&edge.from)?.iter().find_map(through))
    }
}
