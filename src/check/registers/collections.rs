//! Linearizability of counters and sets: a depth-first search for each key's order.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::budget::{Budget, Spent};
use super::part::Part;
use super::{Evidence, Limitation, Verdict};
use crate::history::{Atom, Call, Object, Time};

/// How many operations before a read are shown with it.
const CONTEXT: usize = 7;
/// The steps that a remembered state is charged, for its memory.
const STATE_COST: usize = 8;

pub fn linearize(part: &Part, budget: &mut Budget) -> Verdict {
    let (mut orders, mut is_spent) = (Vec::new(), false);
    for places in part.by_key() {
        let key = part.select(&places);
        match Search::new(&key).run(budget) {
            Ok(Ok(order)) => orders.push(key.ids(order)),
            Ok(Err(stuck)) => {
                let before = (0..key.ops.len())
                    .filter(|at| *at != stuck && key.ops[*at].start <= key.ops[stuck].end);
                let near = key.ids(before.tail(CONTEXT).chain([stuck]).sorted());
                return Verdict::Broken(Evidence::Unexplained { read: key.ops[stuck].id, near });
            }
            Err(Spent) => is_spent = true,
        }
    }
    if is_spent { Verdict::Unknown(Limitation::BudgetSpent) } else { Verdict::Holds(orders) }
}

/// Sets are compared as the sum of their items' hashes, which one step can change.
fn hash(item: impl std::hash::Hash) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    item.hash(&mut hasher);
    hasher.digest128()
}

struct Search<'a> {
    part: &'a Part<'a>,
    /// For each operation: what a read finds, or what an update adds to `state` or takes from it.
    values: Vec<u128>,
    /// The operations that have no place yet, by start. Those that got an answer, by end.
    left: BTreeSet<usize>,
    due: BTreeSet<(Time, usize)>,
    /// Each with whether it changed the state.
    order: Vec<(usize, bool)>,
    placed: u128,
    /// A counter's value, or a set's hash.
    state: u128,
    members: FxHashSet<Atom>,
}

impl<'a> Search<'a> {
    fn new(part: &'a Part<'a>) -> Self {
        let history = part.history;
        let number = |atom: Atom| atom.as_number().unwrap_or(0) as u128;
        let value = |call: Call| match (history.object, call) {
            (Object::Counter, _) => number(call.value()),
            (_, Call::Read(set)) => history.sets[&set].iter().map(hash).fold(0, u128::wrapping_add),
            _ => hash(call.value()),
        };
        let answered = part.ops.iter().enumerate().filter(|(_, op)| !op.is_optional());
        Self {
            part,
            values: part.ops.iter().map(|op| value(history.all[op.id].call)).collect(),
            left: (0..part.ops.len()).collect(),
            due: answered.map(|(at, op)| (op.end, at)).collect(),
            order: Vec::new(),
            placed: 0,
            state: number(history.initial),
            members: FxHashSet::default(),
        }
    }

    fn call(&self, at: usize) -> Call {
        self.part.history.all[self.part.ops[at].id].call
    }

    /// The order, or else the read that none gets past.
    fn run(mut self, budget: &mut Budget) -> Result<Result<Vec<usize>, usize>, Spent> {
        let (mut tried, mut untried) = (FxHashSet::default(), Vec::<Vec<usize>>::new());
        let mut furthest = None;
        while let Some(&first_due) = self.due.first() {
            furthest = furthest.max(Some(first_due));
            let is_new = tried.insert(hash((self.placed, self.state)));
            untried.push(if is_new { self.choices(first_due.0, budget)? } else { Vec::new() });
            loop {
                if let Some(next) = untried.last_mut().and_then(Vec::pop) {
                    break self.take(next);
                }
                untried.pop();
                if !self.take_back() {
                    return Ok(Err(furthest.unwrap_or(first_due).1));
                }
            }
        }
        Ok(Ok(self.order.into_iter().map(|(at, _)| at).collect()))
    }

    /// What may come next, with the most urgent last.
    fn choices(&self, deadline: Time, budget: &mut Budget) -> Result<Vec<usize>, Spent> {
        let ops = &self.part.ops;
        let begun = self.left.iter().copied().take_while(|at| ops[*at].start <= deadline);
        let ready = begun
            .filter(|at| ops[*at].previous().is_none_or(|before| !self.left.contains(&before)));
        let (reads, updates): (Vec<_>, Vec<_>) = ready.partition(|at| self.call(*at).is_read());
        budget.spend(STATE_COST + reads.len() + updates.len())?;
        // A read changes nothing, so one that fits now loses nothing by going now.
        if let Some(read) = reads.into_iter().find(|at| self.values[*at] == self.state) {
            return Ok(vec![read]);
        }
        // Of equal updates, the one that ends first can stand in for the others.
        let soonest =
            updates.iter().map(|at| (self.call(*at), ops[*at].end)).into_grouping_map().min();
        let urgent = updates.into_iter().filter(|at| soonest[&self.call(*at)] == ops[*at].end);
        let distinct =
            urgent.unique_by(|at| (self.call(*at), (!ops[*at].is_optional()).then_some(*at)));
        Ok(distinct.sorted_by_key(|at| std::cmp::Reverse(ops[*at].end)).collect())
    }

    /// Applies an update, or its inverse, and says whether that changed anything.
    fn apply(&mut self, at: usize, is_inverse: bool) -> bool {
        let call = self.call(at);
        let adds = matches!(call, Call::Add(_)) != is_inverse;
        let changes = match self.part.history.object {
            _ if call.is_read() => false,
            Object::Counter => true,
            _ if adds => self.members.insert(call.value()),
            _ => self.members.remove(&call.value()),
        };
        if changes {
            let value = self.values[at];
            self.state = self.state.wrapping_add(if adds { value } else { value.wrapping_neg() });
        }
        changes
    }

    fn take(&mut self, at: usize) {
        let has_changed = self.apply(at, false);
        self.order.push((at, has_changed));
        self.placed ^= hash(at);
        self.left.remove(&at);
        self.due.remove(&(self.part.ops[at].end, at));
    }

    fn take_back(&mut self) -> bool {
        let Some((at, has_changed)) = self.order.pop() else { return false };
        if has_changed {
            self.apply(at, true);
        }
        self.placed ^= hash(at);
        self.left.insert(at);
        self.due.extend((!self.part.ops[at].is_optional()).then_some((self.part.ops[at].end, at)));
        true
    }
}
