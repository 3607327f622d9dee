//! The classes of schedules that textbooks define (Bernstein, Hadzilacos and Goodman, 1987).
//!
//! They assume one version of each item: a read sees the last write before it. Operations are
//! named by their places in the schedule.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::{Edge, EdgeKind, find_cycles, serial_order};
use crate::history::{Schedule, Verb};

/// Deciding view serializability is NP-complete, so the search stops after this many states.
const MOST_STATES: usize = 100_000;

pub struct Classes {
    /// The precedence graph: each edge, with the first pair of operations that causes it.
    pub conflicts: Vec<(Edge, [usize; 2])>,
    /// The transactions that do not abort.
    pub survivors: Vec<usize>,
    /// A serial order, or a cycle as indexes into `conflicts`.
    pub by_conflict: Result<Vec<usize>, Vec<usize>>,
    pub by_view: Search,
    /// Each is the first write and later operation that put the schedule outside the class.
    pub unrecoverable: Option<[usize; 2]>,
    pub cascading: Option<[usize; 2]>,
    pub unstrict: Option<[usize; 2]>,
}

#[derive(Clone, PartialEq)]
pub enum Search {
    Found(Vec<usize>),
    None,
    GaveUp,
}

impl Classes {
    pub fn of(schedule: &Schedule) -> Self {
        let acts = &schedule.acts;
        let before =
            |verb, txn, at: usize| schedule.place_of(verb, txn).is_some_and(|place| place < at);
        let survivors = (0..schedule.txns.len())
            .filter(|txn| !before(Verb::Abort, *txn, acts.len()))
            .collect_vec();
        let kept = acts
            .iter()
            .positions(|act| !act.item.is_empty() && survivors.contains(&act.txn))
            .collect_vec();
        let conflict = |[&a, &b]: [&usize; 2]| {
            let kind = match (acts[a].verb, acts[b].verb) {
                (Verb::Write, Verb::Write) => EdgeKind::Ww,
                (Verb::Write, _) => EdgeKind::Wr,
                (_, Verb::Write) => EdgeKind::Rw,
                _ => return None,
            };
            let edge = Edge { from: acts[a].txn, to: acts[b].txn, kind, predicate: false };
            (edge.from != edge.to && acts[a].item == acts[b].item).then_some((edge, [a, b]))
        };
        let conflicts = kept
            .iter()
            .array_combinations()
            .filter_map(conflict)
            .unique_by(|(edge, _)| *edge)
            .collect_vec();
        let edges = conflicts.iter().map(|(edge, _)| *edge).collect_vec();
        let cycle = find_cycles(&edges).into_iter().map(|(_, cycle)| cycle).min_by_key(Vec::len);
        let by_conflict = cycle.map_or_else(|| Ok(serial_order(&survivors, &edges)), Err);

        // Each operation with the write whose value it meets, where that is another's.
        let meetings = (0..acts.len()).filter_map(|at| {
            let stands = |write: &usize| {
                acts[*write].verb == Verb::Write
                    && acts[*write].item == acts[at].item
                    && !before(Verb::Abort, acts[*write].txn, at)
            };
            (0..at)
                .rfind(stands)
                .filter(|write| acts[*write].txn != acts[at].txn)
                .map(|write| [write, at])
        });
        let dirty = meetings
            .filter(|[write, at]| !before(Verb::Commit, acts[*write].txn, *at))
            .collect_vec();
        let mut dirty_reads = dirty.iter().copied().filter(|[_, at]| acts[*at].verb == Verb::Read);
        let commits_first = |[write, read]: &[usize; 2]| {
            schedule
                .place_of(Verb::Commit, acts[*read].txn)
                .is_some_and(|commit| !before(Verb::Commit, acts[*write].txn, commit))
        };
        Self {
            by_view: by_conflict
                .clone()
                .map_or_else(|_| View::of(schedule, &kept).order(&survivors), Search::Found),
            unrecoverable: dirty_reads.clone().find(commits_first),
            cascading: dirty_reads.next(),
            unstrict: dirty.first().copied(),
            conflicts,
            survivors,
            by_conflict,
        }
    }
}

/// Each item's last write so far.
type Writes<'a> = BTreeMap<&'a str, usize>;

/// What a serial order must repeat: the write that each read sees, and the last write of each item.
struct View<'a> {
    schedule: &'a Schedule,
    kept: &'a [usize],
    sources: BTreeMap<usize, Option<usize>>,
    last: Writes<'a>,
    tried: HashSet<u128>,
}

impl<'a> View<'a> {
    fn of(schedule: &'a Schedule, kept: &'a [usize]) -> Self {
        let (mut sources, mut last) = (BTreeMap::new(), Writes::new());
        for &at in kept {
            let act = &schedule.acts[at];
            match act.verb {
                Verb::Write => _ = last.insert(&act.item, at),
                _ => _ = sources.insert(at, last.get(&*act.item).copied()),
            }
        }
        Self { schedule, kept, sources, last, tried: HashSet::new() }
    }

    fn order(mut self, txns: &[usize]) -> Search {
        match self.complete(txns, &Writes::new()) {
            Some(reversed) => Search::Found(reversed.into_iter().rev().collect()),
            None if self.tried.len() >= MOST_STATES => Search::GaveUp,
            None => Search::None,
        }
    }

    fn complete(&mut self, left: &[usize], writes: &Writes<'a>) -> Option<Vec<usize>> {
        if left.is_empty() {
            return Some(Vec::new());
        } else if self.tried.len() >= MOST_STATES
            || !self.tried.insert(crate::digest::digest(&(left, writes)))
        {
            return None;
        }
        left.iter().find_map(|&next| {
            let after = self.run(next, writes)?;
            let mut order = self
                .complete(&left.iter().copied().filter(|txn| *txn != next).collect_vec(), &after)?;
            order.push(next);
            Some(order)
        })
    }

    /// `None` if a read sees another write than it should, or a last write is overwritten.
    fn run(&self, txn: usize, writes: &Writes<'a>) -> Option<Writes<'a>> {
        let mut writes = std::borrow::Cow::Borrowed(writes);
        for &at in self.kept.iter().filter(|at| self.schedule.acts[**at].txn == txn) {
            let item = &*self.schedule.acts[at].item;
            let held = writes.get(item).copied();
            match self.sources.get(&at) {
                Some(source) if *source == held => {}
                None if held != self.last.get(item).copied() => {
                    _ = writes.to_mut().insert(item, at)
                }
                _ => return None,
            }
        }
        Some(writes.into_owned())
    }
}
