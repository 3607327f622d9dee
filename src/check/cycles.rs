//! Finding the shortest cycle of each class.
//!
//! Strongly connected components settle cheaply whether there is any cycle. Inside them, each
//! class has one edge that it cannot do without, and a breadth-first search looks for a way back
//! from that edge's end to its start which completes the class's pattern.

use std::collections::{BTreeSet, VecDeque};

use itertools::Itertools;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

use super::{CycleClass, Edge, EdgeKind, Order, Shape};

/// Once a cycle is known, how many more steps may go into looking for a shorter one.
const PATIENCE: usize = 1_000_000;

/// Each cycle is a list of indexes into `edges`. A class that needs session or real-time order is
/// left out where a cycle already found implies it.
pub fn find_cycles(edges: &[Edge]) -> Vec<(CycleClass, Vec<usize>)> {
    let mut found: Vec<(CycleClass, Vec<usize>)> = Vec::new();
    for (order, classes) in &CycleClass::all().chunk_by(|class| class.order) {
        let graph = Cyclic::within(edges, order);
        for class in classes {
            if order == Order::Data || !found.iter().any(|(known, _)| known.implies(class)) {
                found.extend(graph.shortest(class).map(|cycle| (class, cycle)));
            }
        }
    }
    found
}

/// An order of `nodes` that respects as many edges as it can, and otherwise keeps the given one.
pub fn serial_order(nodes: &[usize], edges: &[Edge]) -> Vec<usize> {
    let (mut left, mut order) = (nodes.to_vec(), Vec::new());
    while !left.is_empty() {
        let blocked: BTreeSet<usize> = edges
            .iter()
            .filter(|edge| edge.kind != EdgeKind::Realtime && left.contains(&edge.from))
            .map(|edge| edge.to)
            .collect();
        order.push(left.remove(left.iter().position(|node| !blocked.contains(node)).unwrap_or(0)));
    }
    order
}

/// The edges that lie on some cycle, one for each pair of transactions.
struct Cyclic<'a> {
    edges: &'a [Edge],
    /// Indexes into `edges`, sorted by where the edge starts.
    kept: Vec<usize>,
}

/// What a walk has passed so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Walk {
    last_was_rw: bool,
    second_rw: bool,
    predicate: bool,
    ordered: bool,
}

impl<'a> Cyclic<'a> {
    fn within(edges: &'a [Edge], order: Order) -> Self {
        let allowed = (0..edges.len())
            .filter(|at| edges[*at].kind.order() <= order)
            .sorted_by_key(|at| edges[*at]);
        let mut kept: Vec<usize> = allowed
            .dedup_by(|a, b| (edges[*a].from, edges[*a].to) == (edges[*b].from, edges[*b].to))
            .collect();
        let graph = DiGraph::<(), ()>::from_edges(
            kept.iter().map(|at| (edges[*at].from as u32, edges[*at].to as u32)),
        );
        let mut component = vec![0; graph.node_count()];
        for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
            members.into_iter().for_each(|node| component[node.index()] = number);
        }
        kept.retain(|at| component[edges[*at].from] == component[edges[*at].to]);
        Self { edges, kept }
    }

    fn leaving(&self, node: usize) -> impl Iterator<Item = usize> {
        let first = self.kept.partition_point(|at| self.edges[*at].from < node);
        self.kept[first..].iter().copied().take_while(move |at| self.edges[*at].from == node)
    }

    fn shortest(&self, class: CycleClass) -> Option<Vec<usize>> {
        let essential = match class.shape {
            Shape::G0 => EdgeKind::Ww,
            Shape::G1c => EdgeKind::Wr,
            _ => EdgeKind::Rw,
        };
        let (mut best, mut steps): (Option<Vec<usize>>, usize) = (None, 0);
        for &first in self.kept.iter().filter(|at| self.edges[**at].kind == essential) {
            if best.as_ref().is_some_and(|cycle| cycle.len() == 2 || steps > PATIENCE) {
                break;
            }
            if let Some(cycle) = self
                .way_back(first, class, &mut steps)
                .filter(|cycle| best.as_ref().is_none_or(|best| cycle.len() < best.len()))
            {
                best = Some(cycle);
            }
        }
        best
    }

    fn way_back(&self, first: usize, class: CycleClass, steps: &mut usize) -> Option<Vec<usize>> {
        let Edge { from: home, to: start, .. } = self.edges[first];
        let origin = (start, Walk::default().past(self.edges[first], class)?);
        let mut reached_by = FxHashMap::default();
        let mut queue = VecDeque::from([origin]);
        while let Some(here @ (node, walk)) = queue.pop_front() {
            for at in self.leaving(node) {
                *steps += 1;
                let edge = self.edges[at];
                let Some(walk) =
                    walk.after(edge, class, node == start).filter(|_| edge.to != start)
                else {
                    continue;
                };
                if edge.to != home {
                    reached_by.entry((edge.to, walk)).or_insert_with(|| {
                        queue.push_back((edge.to, walk));
                        (at, here)
                    });
                } else if walk.completes(class) {
                    let earlier = std::iter::successors(reached_by.get(&here), |(_, before)| {
                        reached_by.get(before)
                    });
                    let mut cycle: Vec<usize> =
                        [at].into_iter().chain(earlier.map(|(at, _)| *at)).chain([first]).collect();
                    cycle.reverse();
                    // A walk that crosses itself holds a shorter cycle, which is found on its own.
                    if cycle.iter().map(|at| self.edges[*at].from).all_unique() {
                        return Some(cycle);
                    }
                }
            }
        }
        None
    }
}

impl Walk {
    fn past(self, edge: Edge, class: CycleClass) -> Option<Self> {
        let is_rw = edge.kind == EdgeKind::Rw;
        let predicate = self.predicate || (is_rw && edge.predicate);
        (predicate <= class.predicate).then_some(Self {
            last_was_rw: is_rw,
            predicate,
            ordered: self.ordered || edge.kind.order() == class.order,
            ..self
        })
    }

    /// The walk with one more edge, if the class allows that edge here.
    fn after(self, edge: Edge, class: CycleClass, is_second: bool) -> Option<Self> {
        let is_rw = edge.kind == EdgeKind::Rw;
        let allowed = match class.shape {
            Shape::G0 => !is_rw && edge.kind != EdgeKind::Wr,
            Shape::G1c | Shape::Single => !is_rw,
            Shape::Nonadjacent => !(is_rw && self.last_was_rw),
            Shape::G2 => is_rw || !is_second,
        };
        Self { second_rw: self.second_rw || is_rw, ..self }.past(edge, class).filter(|_| allowed)
    }

    fn completes(self, class: CycleClass) -> bool {
        self.ordered
            && self.predicate == class.predicate
            && (class.shape != Shape::Nonadjacent || (self.second_rw && !self.last_was_rw))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(cycle: &[Edge]) -> CycleClass {
        let is_rw = |edge: &Edge| edge.kind == EdgeKind::Rw;
        let shape = match cycle.iter().filter(|edge| is_rw(edge)).count() {
            0 if cycle.iter().any(|edge| edge.kind == EdgeKind::Wr) => Shape::G1c,
            0 => Shape::G0,
            1 => Shape::Single,
            _ if cycle.iter().circular_tuple_windows().any(|(a, b)| is_rw(a) && is_rw(b)) => {
                Shape::G2
            }
            _ => Shape::Nonadjacent,
        };
        CycleClass {
            order: cycle.iter().map(|edge| edge.kind.order()).max().unwrap(),
            shape,
            predicate: cycle.iter().any(|edge| is_rw(edge) && edge.predicate),
        }
    }

    fn every_cycle(edges: &[Edge], path: &mut Vec<Edge>, all: &mut Vec<Vec<Edge>>) {
        for edge in edges {
            if path.last().is_none_or(|last| last.to == edge.from)
                && path.iter().all(|earlier| earlier.to != edge.to)
            {
                path.push(*edge);
                if edge.to == path[0].from {
                    all.push(path.clone())
                } else {
                    every_cycle(edges, path, all)
                }
                path.pop();
            }
        }
    }

    #[test]
    fn the_search_agrees_with_listing_every_cycle() {
        let mut seen = BTreeSet::new();
        for seed in 0..4000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut edge = |_| {
                let kind = rng
                    .choice([
                        EdgeKind::Ww,
                        EdgeKind::Wr,
                        EdgeKind::Rw,
                        EdgeKind::Rw,
                        EdgeKind::Process,
                        EdgeKind::Realtime,
                    ])
                    .unwrap();
                let (from, to) = (rng.usize(..5), rng.usize(..5));
                // Time runs one way, so order edges alone never close a cycle.
                (from != to && (kind.order() == Order::Data || from < to)).then_some(Edge {
                    from,
                    to,
                    kind,
                    predicate: rng.u8(..4) == 0,
                })
            };
            let edges: Vec<Edge> = (0..12).filter_map(&mut edge).collect();
            let (found, mut all) = (find_cycles(&edges), Vec::new());
            every_cycle(&edges, &mut Vec::new(), &mut all);
            for (class, cycle) in &found {
                let cycle: Vec<Edge> = cycle.iter().map(|at| edges[*at]).collect();
                assert!(
                    all.contains(&cycle) && classify(&cycle) == *class,
                    "seed {seed}: {cycle:?} is no {class:?}"
                );
                seen.insert(*class);
            }
            for cycle in &all {
                assert!(
                    found.iter().any(|(class, _)| class.implies(classify(cycle))),
                    "seed {seed}: missed {cycle:?}"
                );
            }
        }
        assert!(
            CycleClass::all()
                .filter(|class| class.order == Order::Data)
                .all(|class| seen.contains(&class))
        );
    }
}
