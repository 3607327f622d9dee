//! Why a model is broken: the few operations that are to blame, and the cycle among them.

use itertools::Itertools;

use super::budget::Budget;
use super::part::Part;
use super::sources::{Source, candidates};
use super::{Consistency, Verdict, decide};
use crate::check::{Edge, EdgeKind, find_cycles};

/// With more operations than this, a cycle is not looked for.
const LARGEST_EXPLAINED: usize = 40;

/// Drops ever smaller stretches of the part for as long as the rest still breaks the model.
///
/// A read keeps every write that it may have returned. An order for the whole then gives one for
/// the rest, so what breaks the rest breaks the whole.
pub fn shrink<'a>(mut part: Part<'a>, model: Consistency, budget: &mut Budget) -> Part<'a> {
    let mut stretch = part.ops.len().div_ceil(2).max(1);
    loop {
        let (before, mut end, mut writers) = (part.ops.len(), part.ops.len(), part.writers());
        while end > 0 {
            let dropped = end.saturating_sub(stretch)..end;
            end = dropped.start;
            if budget.spend(part.ops.len()).is_err() {
                return part;
            }
            let mut is_kept = (0..part.ops.len()).map(|at| !dropped.contains(&at)).collect_vec();
            let mut needed = part
                .ops
                .iter()
                .zip(&is_kept)
                .filter_map(|(op, is_kept)| op.needs.filter(|_| *is_kept))
                .collect_vec();
            let mut is_supplied = vec![false; part.states];
            while let Some(state) = needed.pop().map(|state| state as usize) {
                if !std::mem::replace(&mut is_supplied[state], true) {
                    writers[state].iter().for_each(|write| is_kept[*write] = true);
                    needed.extend(writers[state].iter().filter_map(|write| part.ops[*write].needs));
                }
            }
            let kept = is_kept.iter().positions(|is_kept| *is_kept).collect_vec();
            if kept.len() < part.ops.len() {
                let rest = part.select(&kept);
                if matches!(decide(&rest, model, budget), Verdict::Broken(_)) {
                    (writers, part) = (rest.writers(), rest);
                }
            }
        }
        if stretch == 1 && part.ops.len() == before {
            return part;
        }
        stretch = stretch.min(part.ops.len()).div_ceil(2).max(1);
    }
}

/// A read of a value that nothing in the part can have left.
pub fn unwritten(part: &Part) -> Option<usize> {
    let writers = part.writers();
    let is_unwritten = |state| writers[state as usize].is_empty() && !part.initial.contains(&state);
    part.ops.iter().position(|op| !op.is_optional() && op.needs.is_some_and(is_unwritten))
}

/// Operations of which each must come before the next, and the last before the first. Not every
/// violation has such a cycle: some take a case analysis.
pub fn cycle(part: &Part, model: Consistency) -> Option<Vec<Edge>> {
    if part.ops.len() > LARGEST_EXPLAINED || part.has_swaps() {
        return None;
    }
    let (ops, writers) = (&part.ops, part.writers());
    let source = |read: usize| {
        let own_later = || {
            writers[ops[read].needs? as usize]
                .iter()
                .exactly_one()
                .ok()
                .map(|write| Source::Write(*write))
        };
        Some((read, candidates(part, &writers, read).at_most_one().ok()?.or_else(own_later)?))
    };
    let reads =
        (0..ops.len()).filter(|at| !ops[*at].is_optional()).filter_map(source).collect_vec();
    let has_happened = |at: &usize| {
        !ops[*at].is_optional() || reads.iter().any(|(_, source)| source.write() == Some(*at))
    };
    let happened = (0..ops.len()).filter(has_happened).collect_vec();
    let seen =
        reads.iter().filter_map(|(read, source)| Some(edge(source.write()?, *read, EdgeKind::Wr)));
    let ordered = happened.iter().array_combinations().filter_map(|[&a, &b]| {
        if ops[a].client == ops[b].client && !ops[a].is_optional() {
            Some(edge(a, b, EdgeKind::Process))
        } else {
            (model == Consistency::Linearizable && ops[a].end < ops[b].start)
                .then(|| edge(a, b, EdgeKind::Realtime))
        }
    });
    let given = ordered.chain(seen).collect_vec();
    // Below sequential consistency, each client has an order of its own.
    let has_one_order = model <= Consistency::Sequential;
    let cycles = (0..if has_one_order { 1 } else { part.clients as u32 }).filter_map(|client| {
        let reads =
            reads.iter().copied().filter(|(read, _)| has_one_order || ops[*read].client == client);
        deduce(part, &reads.collect_vec(), &happened, given.clone())
    });
    cycles.min_by_key(Vec::len)
}

fn edge(from: usize, to: usize, kind: EdgeKind) -> Edge {
    Edge { from, to, kind, predicate: false }
}

/// No other write of a key comes between a write and a read of it. This draws the consequences in
/// rounds, and stops at the first cycle, so that each edge rests on orders that are not in doubt.
fn deduce(
    part: &Part,
    reads: &[(usize, Source)],
    happened: &[usize],
    mut edges: Vec<Edge>,
) -> Option<Vec<Edge>> {
    loop {
        if let Some((_, cycle)) =
            find_cycles(&edges).into_iter().min_by_key(|(_, cycle)| cycle.len())
        {
            return Some(cycle.into_iter().map(|at| edges[at]).collect());
        }
        let mut after = vec![0u64; part.ops.len()];
        for _ in 0..part.ops.len() {
            edges.iter().for_each(|edge| after[edge.from] |= after[edge.to] | 1 << edge.to);
        }
        let (precedes, known) = (|a: usize, b: usize| after[a] >> b & 1 == 1, edges.len());
        for (&(read, source), &other) in reads.iter().cartesian_product(happened) {
            let (write, rival) = (source.write(), &part.ops[other]);
            if rival.leaves.is_none() || rival.key != part.ops[read].key || write == Some(other) {
                continue;
            }
            match write.filter(|write| !precedes(*write, other)) {
                None if !precedes(read, other) => edges.push(edge(read, other, EdgeKind::Rw)),
                Some(write) if precedes(other, read) && !precedes(other, write) => {
                    edges.push(edge(other, write, EdgeKind::Ww))
                }
                _ => {}
            }
        }
        if edges.len() == known {
            return None;
        }
    }
}
