//! Causal memory: for each client, all writes and its own reads have an order that keeps cause
//! before effect.
//!
//! If a read has another write of its key in its past, that write must come before the one that
//! the read returned. Adding such edges until nothing changes either closes a cycle or leaves an
//! order (Bouajjani, Enea, Guerraoui and Hamza, 2017).

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::budget::{Budget, Spent};
use super::part::Part;
use super::sources::{Source, Sources};
use crate::check::graph::Graph;

/// Each client has its own order, so a history longer than this does not keep them.
const LONGEST_WITH_VIEWS: usize = 1_000;

/// A client's answered operations are one lane, and each unanswered one is a lane of its own. An
/// operation's past is a prefix of every lane, which a vector clock records.
struct Lanes {
    count: usize,
    of: Vec<usize>,
    /// For each key, its writes in each lane that has any.
    writes: Vec<FxHashMap<usize, Vec<usize>>>,
}

/// For each operation and lane, one more than the place of the last operation in its past.
struct Clocks(Vec<u32>, usize);

impl Clocks {
    fn has(&self, op: usize, lane: usize, other: usize) -> bool {
        other < self.0[op * self.1 + lane] as usize
    }
}

/// Each client's order, if every client has one.
pub fn views(
    part: &Part,
    sources: &Sources,
    budget: &mut Budget,
) -> Result<Option<Vec<Vec<usize>>>, Spent> {
    let mut lanes = Lanes {
        count: part.clients,
        of: Vec::new(),
        writes: vec![FxHashMap::default(); part.initial.len()],
    };
    for (at, op) in part.ops.iter().enumerate() {
        let lane = if op.is_optional() { lanes.count } else { op.client as usize };
        lanes.count += usize::from(op.is_optional());
        lanes.of.push(lane);
        if op.leaves.is_some() {
            lanes.writes[op.key as usize].entry(lane).or_default().push(at);
        }
    }
    let seen =
        sources.iter().enumerate().filter_map(|(read, source)| Some(((*source)?.write()?, read)));
    let causes = part.own_order().chain(seen).collect_vec();
    let mut views = Vec::new();
    for own in part.by_client().iter().filter(|own| own.iter().any(|at| sources[*at].is_some())) {
        let Some(view) = view(part, &lanes, sources, own, causes.clone(), budget)? else {
            return Ok(None);
        };
        views.extend((part.ops.len() <= LONGEST_WITH_VIEWS).then_some(view));
    }
    Ok(Some(views))
}

fn view(
    part: &Part,
    lanes: &Lanes,
    sources: &Sources,
    own: &[usize],
    mut edges: Vec<(usize, usize)>,
    budget: &mut Budget,
) -> Result<Option<Vec<usize>>, Spent> {
    let (length, width) = (part.ops.len(), lanes.count);
    loop {
        budget.spend(length * width + edges.len())?;
        let (graph, components) = Graph::of_pairs(length, 0, edges.iter().copied());
        if components.has_cycle {
            return Ok(None);
        }
        let (order, mut clocks) = (components.in_order(), Clocks(vec![0; length * width], width));
        for &at in &order {
            clocks.0[at * width + lanes.of[at]] = at as u32 + 1;
            for (hop, lane) in graph.leaving(at).iter().cartesian_product(0..width) {
                let later = hop.to as usize * width + lane;
                clocks.0[later] = clocks.0[later].max(clocks.0[at * width + lane]);
            }
        }
        let known = edges.len();
        for (read, source) in own.iter().filter_map(|read| Some((*read, sources[*read]?))) {
            for (&lane, writes) in &lanes.writes[part.ops[read].key as usize] {
                let past =
                    &writes[..writes.partition_point(|write| clocks.has(read, lane, *write))];
                match (past.last(), source) {
                    (Some(_), Source::Initial) => return Ok(None),
                    (Some(&other), Source::Write(write)) if !clocks.has(write, lane, other) => {
                        edges.push((other, write))
                    }
                    _ => {}
                }
            }
        }
        if edges.len() == known {
            // Each write is put off until one of the client's reads has it in its past.
            let reads = own.iter().copied().filter(|at| sources[*at].is_some()).collect_vec();
            let due =
                |at: &usize| reads.partition_point(|read| !clocks.has(*read, lanes.of[*at], *at));
            let is_shown =
                |at: &usize| part.ops[*at].leaves.is_some() || reads.binary_search(at).is_ok();
            return Ok(Some(
                order.into_iter().filter(is_shown).sorted_by_cached_key(due).collect(),
            ));
        }
    }
}
