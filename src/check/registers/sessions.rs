//! The four session guarantees.
//!
//! Each says which writes a read must *reflect*: it returns such a write of its key, or a later
//! one. A guarantee holds if, for each reader, the writes of each key have an order in which all
//! its reads do so, and which keeps each writer's own order.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::budget::{Budget, Spent};
use super::model::Guarantee::{
    self, MonotonicReads, MonotonicWrites, ReadYourWrites, WritesFollowReads,
};
use super::part::Part;
use super::sources::{Source, Sources};
use crate::check::graph::Graph;

pub fn holds(
    guarantee: Guarantee,
    part: &Part,
    sources: &Sources,
    budget: &mut Budget,
) -> Result<bool, Spent> {
    let (common, replaces) = order_of_writes(guarantee, part, sources);
    for own in part.by_client().iter().filter(|own| own.iter().any(|at| sources[*at].is_some())) {
        budget.spend(part.ops.len() + common.len())?;
        let mut reader = Reader {
            part,
            edges: Vec::new(),
            hubs: 0,
            owed: vec![Vec::new(); part.initial.len()],
            is_met: vec![false; part.ops.len()],
        };
        for &at in own {
            let Some(source) = sources[at] else {
                let op = &part.ops[at];
                reader.owe(Some(at).filter(|_| {
                    guarantee == ReadYourWrites && op.leaves.is_some() && !op.is_optional()
                }));
                continue;
            };
            if let (Source::Write(seen), MonotonicWrites | WritesFollowReads) = (source, guarantee)
            {
                reader.meet_all_before(seen, |at| owed_for(guarantee, part, sources, at));
            }
            if !reader.read(at, source) {
                return Ok(false);
            }
            // Once a write has been seen to replace another, the other may not come back.
            reader
                .owe(source.write().filter(|seen| guarantee == MonotonicReads || replaces[*seen]));
        }
        let pairs = common.iter().chain(&reader.edges).copied();
        let (_, components) = Graph::of_pairs(part.ops.len(), reader.hubs, pairs);
        // A read may return the very write that it must reflect, so one write alone is no cycle.
        if !(0..part.ops.len())
            .filter(|at| components.cyclic[*at])
            .map(|at| components.of(at))
            .all_unique()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The write that anyone must reflect who sees a write which came after this operation.
fn owed_for(guarantee: Guarantee, part: &Part, sources: &Sources, at: usize) -> Option<usize> {
    match guarantee {
        MonotonicWrites => part.ops[at].leaves.map(|_| at),
        WritesFollowReads => sources[at]?.write(),
        ReadYourWrites | MonotonicReads => None,
    }
}

/// The pairs of writes that every reader must order alike, and for each write whether the
/// guarantee itself puts it after another of its key.
fn order_of_writes(
    guarantee: Guarantee,
    part: &Part,
    sources: &Sources,
) -> (Vec<(usize, usize)>, Vec<bool>) {
    let (mut pairs, mut replaces) = (Vec::new(), vec![false; part.ops.len()]);
    let mut earlier: FxHashMap<(u32, u32), (Vec<usize>, bool)> = FxHashMap::default();
    for (at, op) in part.ops.iter().enumerate() {
        let (writes, any_owed) = earlier.entry((op.client, op.key)).or_default();
        if op.leaves.is_some() {
            pairs.extend(writes.iter().map(|write| (*write, at)));
            replaces[at] = *any_owed;
        }
        if !op.is_optional() {
            let owed = owed_for(guarantee, part, sources, at);
            *any_owed |= owed.is_some();
            if op.leaves.is_some() { *writes = vec![at] } else { writes.extend(owed) }
        }
    }
    (pairs, replaces)
}

struct Reader<'a> {
    part: &'a Part<'a>,
    edges: Vec<(usize, usize)>,
    hubs: usize,
    /// For each key, what its next read must reflect: writes, and a hub for all the earlier ones.
    owed: Vec<Vec<usize>>,
    is_met: Vec<bool>,
}

impl Reader<'_> {
    fn owe(&mut self, write: Option<usize>) {
        write
            .into_iter()
            .for_each(|write| self.owed[self.part.ops[write].key as usize].push(write));
    }

    /// Goes back through what a write's client did before it.
    fn meet_all_before(&mut self, write: usize, owed_for: impl Fn(usize) -> Option<usize>) {
        let mut next = self.part.ops[write].previous();
        while let Some(at) = next.filter(|at| !self.is_met[*at]) {
            self.is_met[at] = true;
            self.owe(owed_for(at));
            next = self.part.ops[at].previous();
        }
    }

    /// False if it returns the first value although it must reflect a write.
    fn read(&mut self, read: usize, source: Source) -> bool {
        let owed = &mut self.owed[self.part.ops[read].key as usize];
        if let Some(write) = source.write().filter(|_| !owed.is_empty()) {
            let hub = self.part.ops.len() + self.hubs;
            self.hubs += 1;
            self.edges.extend(owed.drain(..).map(|earlier| (earlier, hub)).chain([(hub, write)]));
            owed.push(hub);
        }
        owed.is_empty() || source != Source::Initial
    }
}
