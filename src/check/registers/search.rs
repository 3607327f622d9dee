//! Wing and Gong's search (1993), with Lowe's memory of the states already tried (2017).
//!
//! Take an operation that nothing still waiting must precede, apply it, and go on. Where none
//! fits, undo the last and try another. With real time it decides linearizability, and with only
//! each client's own order, sequential consistency.

use rustc_hash::FxHashSet;

use super::budget::{Budget, Spent};
use super::part::{Access, Part, State};
use crate::history::Time;

/// What remembering a state costs, which also bounds the memory.
const STEPS_PER_STATE: usize = 10;

/// Operations are named by their places in the part.
pub enum Outcome {
    Order(Vec<usize>),
    Stuck(DeadEnd),
}

/// The furthest that any order got.
#[derive(Clone, Default)]
pub struct DeadEnd {
    /// The end of that order.
    pub last: Vec<usize>,
    /// The operation that no order gets past.
    pub stuck: usize,
}

/// One move of the plain search.
#[derive(Clone, Copy)]
pub enum Move {
    Take(usize),
    /// The key holds another value: that of this write, or its first.
    Refuse(usize, Option<usize>),
    /// It leads to a state that has failed before.
    Repeat(usize),
    Undo(usize),
}

pub struct Search<'a> {
    ops: &'a [Access],
    in_time: bool,
    /// Where this is kept, the search takes no shortcuts.
    moves: Option<Vec<Move>>,
    /// The operations whose clients have nothing earlier waiting, latest first.
    frontier: Vec<usize>,
    successors: Vec<Vec<usize>>,
    held: Vec<State>,
    /// Each operation taken, with what its key held before.
    path: Vec<(usize, State)>,
    required_left: usize,
    /// For each state, how many waiting operations need it, and how many would leave it.
    needed: Vec<u32>,
    offered: Vec<u32>,
    /// Stands for the set taken and the values held. Two states share one with a chance of 2^-128.
    fingerprint: u128,
    tried: FxHashSet<u128>,
    furthest: (Option<Time>, DeadEnd),
}

/// A random number for each operation and each state, which the fingerprint sums.
fn token(kind: u64, number: usize) -> u128 {
    xxhash_rust::xxh3::xxh3_128_with_seed(&number.to_le_bytes(), kind)
}

impl<'a> Search<'a> {
    pub fn new(part: &'a Part, in_time: bool) -> Self {
        let mut search = Self {
            ops: &part.ops,
            in_time,
            moves: None,
            frontier: (0..part.ops.len())
                .rev()
                .filter(|at| part.ops[*at].follows.is_none())
                .collect(),
            successors: vec![Vec::new(); part.ops.len()],
            held: part.initial.clone(),
            path: Vec::new(),
            required_left: 0,
            needed: vec![0; part.states],
            offered: vec![0; part.states],
            fingerprint: 0,
            tried: FxHashSet::default(),
            furthest: (None, DeadEnd::default()),
        };
        part.own_order().for_each(|(earlier, later)| search.successors[earlier].push(later));
        part.ops.iter().for_each(|op| search.count(op, 1));
        search
    }

    /// The first moves of the search as a textbook has it, and how it ends if it does so soon.
    pub fn walk(mut self, most_moves: usize) -> (Vec<Move>, Option<Outcome>) {
        self.moves = Some(Vec::new());
        let outcome = self.run(&mut Budget((most_moves * STEPS_PER_STATE) as u64)).ok();
        (self.moves.unwrap_or_default(), outcome)
    }

    pub fn run(&mut self, budget: &mut Budget) -> Result<Outcome, Spent> {
        // The choices not yet tried, and where those of each operation on the path begin.
        let (mut choices, mut marks) = (Vec::new(), vec![0]);
        self.list_choices(&mut choices, budget)?;
        while self.required_left > 0 {
            let Some(&mark) = marks.last() else {
                return Ok(Outcome::Stuck(self.furthest.1.clone()));
            };
            if choices.len() == mark {
                marks.pop();
                if let Some(undone) = self.undo() {
                    self.note(Move::Undo(undone));
                }
            } else if let Some(at) = choices.pop() {
                budget.spend(STEPS_PER_STATE)?;
                if self.attempt(at) {
                    marks.push(choices.len());
                    self.list_choices(&mut choices, budget)?;
                }
            }
        }
        Ok(Outcome::Order(self.path.iter().map(|(at, _)| *at).collect()))
    }

    fn note(&mut self, step: Move) {
        self.moves.iter_mut().for_each(|moves| moves.push(step));
    }

    fn fits(&self, op: &Access) -> bool {
        op.needs.is_none_or(|state| self.held[op.key as usize] == state)
    }

    fn attempt(&mut self, at: usize) -> bool {
        let op = &self.ops[at];
        if !self.fits(op) {
            let mut taken = self.path.iter().rev().map(|(at, _)| *at);
            let writer =
                taken.find(|at| self.ops[*at].key == op.key && self.ops[*at].leaves.is_some());
            self.note(Move::Refuse(at, writer));
            return false;
        }
        self.take(at);
        let promise = self.promised().map_or(0, |state| token(2, state as usize));
        let is_new = self.tried.insert(self.fingerprint ^ promise);
        self.note(if is_new { Move::Take(at) } else { Move::Repeat(at) });
        if !is_new {
            self.undo();
        }
        is_new
    }

    /// An operation without an answer is taken only for one that needs its value next. Any order
    /// can be brought into that form, because nothing has to come after such an operation.
    fn promised(&self) -> Option<State> {
        let last = &self.ops[self.path.last()?.0];
        last.leaves.filter(|_| last.is_optional() && self.moves.is_none())
    }

    /// Adds the operations that may come next, the most promising last.
    fn list_choices(&mut self, choices: &mut Vec<usize>, budget: &mut Budget) -> Result<(), Spent> {
        let (ops, first) = (self.ops, choices.len());
        let mut most_urgent = None::<usize>;
        for &at in self.frontier.iter().rev() {
            let deadline = most_urgent.map_or(Time::NEVER, |urgent| ops[urgent].end);
            if self.in_time && ops[at].start > deadline {
                break;
            }
            most_urgent = if ops[at].end < deadline { Some(at) } else { most_urgent };
            choices.push(at);
        }
        if let Some(stuck) = most_urgent.filter(|urgent| Some(ops[*urgent].end) > self.furthest.0) {
            self.furthest.0 = Some(ops[stuck].end);
            self.furthest.1.stuck = stuck;
            self.furthest.1.last.clear();
            self.furthest
                .1
                .last
                .extend(self.path[self.path.len().saturating_sub(4)..].iter().map(|(at, _)| *at));
        }
        if self.moves.is_some() {
            choices[first..].reverse();
            return Ok(());
        }
        budget.spend(choices.len() - first)?;
        let enabled = choices.len();
        for place in first..enabled {
            let op = &ops[choices[place]];
            if !self.fits(op) || self.promised().is_some_and(|state| op.needs != Some(state)) {
                continue;
            }
            // A read that fits changes nothing, so it never hurts to take it at once.
            if op.leaves.is_none() && !op.is_optional() {
                choices.truncate(enabled);
                choices.push(choices[place]);
                break;
            }
            let is_wanted =
                |state| choices[first..enabled].iter().any(|at| ops[*at].needs == Some(state));
            let is_twin = |at: &usize| {
                ops[*at].is_optional() && (ops[*at].needs, ops[*at].leaves) == (op.needs, op.leaves)
            };
            let is_idle = op.is_optional()
                && (op.leaves == Some(self.held[op.key as usize])
                    || !op.leaves.is_some_and(is_wanted)
                    || choices[enabled..].iter().any(is_twin));
            if !is_idle && !self.would_strand_a_read(op) {
                choices.push(choices[place]);
            }
        }
        choices.drain(first..enabled);
        choices[first..].sort_unstable_by_key(|at| std::cmp::Reverse((ops[*at].end, *at)));
        Ok(())
    }

    /// Whether it replaces a value that is still needed and cannot come back. In real time such an
    /// order soon ends of itself, and is followed so that the dead end is the true one.
    fn would_strand_a_read(&self, op: &Access) -> bool {
        let held = self.held[op.key as usize] as usize;
        !self.in_time && op.needs.is_none() && self.needed[held] > 0 && self.offered[held] == 0
    }

    fn count(&mut self, op: &Access, change: i32) {
        if !op.is_optional() {
            self.required_left = self.required_left.wrapping_add_signed(change as isize);
        }
        let needs = op.needs.filter(|_| !op.is_optional());
        for (counts, state) in [(&mut self.needed, needs), (&mut self.offered, op.leaves)] {
            if let Some(count) = state.map(|state| &mut counts[state as usize]) {
                *count = count.wrapping_add_signed(change);
            }
        }
    }

    fn take(&mut self, at: usize) {
        let op = &self.ops[at];
        let before = self.held[op.key as usize];
        self.path.push((at, before));
        self.count(op, -1);
        self.toggle(at, op.leaves.unwrap_or(before));
    }

    fn undo(&mut self) -> Option<usize> {
        let (at, before) = self.path.pop()?;
        self.count(&self.ops[at], 1);
        self.toggle(at, before);
        Some(at)
    }

    /// Swaps an operation for its successors in the frontier, or back.
    fn toggle(&mut self, at: usize, state: State) {
        let before = std::mem::replace(&mut self.held[self.ops[at].key as usize], state);
        self.fingerprint ^= token(0, at) ^ token(1, before as usize) ^ token(1, state as usize);
        for member in self.successors[at].iter().chain([&at]) {
            match self.frontier.binary_search_by(|other| member.cmp(other)) {
                Ok(place) => _ = self.frontier.remove(place),
                Err(place) => self.frontier.insert(place, *member),
            }
        }
    }
}
