//! The shortest cycle of one class.
//!
//! Each class has one kind of edge that it cannot do without. From each such edge, a
//! breadth-first search looks for a way back to its start which completes the class's pattern.

use std::collections::VecDeque;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::graph::{Components, Graph, Hop};
use super::{CycleClass, Edge, EdgeKind, Shape};

/// Once a cycle is known, how many more steps may go into looking for a shorter one.
const POLISH: usize = 200_000;

pub struct Search<'a> {
    pub graph: &'a Graph,
    /// The components of the graph without its rw edges.
    pub flow: &'a Components,
    pub class: CycleClass,
    /// How many more edges it may look at.
    pub patience: usize,
}

/// The search has run out of patience.
pub struct Spent;

/// A walk's edges in their order, from its hops in reverse. Each passage through hubs is one edge.
pub fn without_hubs(graph: &Graph, backward: impl Iterator<Item = (usize, Hop)>) -> Vec<Edge> {
    let mut edges: Vec<Edge> = Vec::new();
    for (from, Hop { to, kind, predicate }) in backward {
        match edges.last_mut() {
            Some(later) if graph.is_hub(later.from) => *later = Edge { from, kind, ..*later },
            _ => edges.push(Edge { from, to: to as usize, kind, predicate }),
        }
    }
    edges.reverse();
    edges
}

impl<'a> Search<'a> {
    /// Passes only through the nodes that are open.
    pub fn shortest(mut self, is_open: impl Fn(usize) -> bool) -> Result<Option<Vec<Edge>>, Spent> {
        let essential = match self.class.shape {
            Shape::G0 => EdgeKind::Ww,
            Shape::G1c => EdgeKind::Wr,
            _ => EdgeKind::Rw,
        };
        let (mut best, mut reached_by) = (None::<Vec<Edge>>, Trail::default());
        for home in (0..self.graph.transactions).filter(|home| is_open(*home)) {
            for first in self.leaving(home).filter(|hop| hop.kind == essential) {
                let longest = best.as_ref().map_or(usize::MAX, |best| best.len() - 1);
                match self.way_back(home, first, longest, &is_open, &mut reached_by) {
                    Ok(Some(cycle)) if cycle.len() == 2 => return Ok(Some(cycle)),
                    Ok(Some(cycle)) => {
                        (best, self.patience) = (Some(cycle), self.patience.min(POLISH))
                    }
                    Ok(None) => {}
                    Err(Spent) => return best.map(Some).ok_or(Spent),
                }
            }
        }
        Ok(best)
    }

    /// Of several edges between two transactions, only the one that names the cycle.
    fn leaving(&self, node: usize) -> impl Iterator<Item = Hop> + use<'a> {
        let order = self.class.order;
        let allowed = self.graph.leaving(node).iter().filter(move |hop| hop.kind.order() <= order);
        allowed.copied().dedup_by(|a, b| a.to == b.to)
    }

    fn way_back(
        &mut self,
        home: usize,
        first: Hop,
        longest: usize,
        is_open: impl Fn(usize) -> bool,
        reached_by: &mut Trail,
    ) -> Result<Option<Vec<Edge>>, Spent> {
        let (class, graph, flow) = (self.class, self.graph, self.flow);
        // Without an rw edge a walk can only fall through the components, so it must stay above home's.
        let may_return = |node: usize| {
            is_open(node) && (class.shape > Shape::Single || flow.of(node) >= flow.of(home))
        };
        let start = first.to as usize;
        let Some(walk) = Walk::default().past(first, class).filter(|_| may_return(start)) else {
            return Ok(None);
        };
        reached_by.clear();
        reached_by.shrink_to(1024);
        let mut queue = VecDeque::from([((start, walk), 1)]);
        while let Some((here @ (node, walk), length)) = queue.pop_front() {
            let is_hub = graph.is_hub(node);
            if !is_hub && length >= longest {
                continue;
            }
            for hop in self.leaving(node) {
                self.patience = self.patience.checked_sub(1).ok_or(Spent)?;
                let next = hop.to as usize;
                let walk = if is_hub { Some(walk) } else { walk.after(hop, class, length == 1) };
                let Some(walk) = walk.filter(|_| next != start && may_return(next)) else {
                    continue;
                };
                if next != home {
                    reached_by.entry((next, walk)).or_insert_with(|| {
                        // Leaving a hub adds nothing to the length.
                        if is_hub {
                            queue.push_front(((next, walk), length));
                        } else {
                            queue.push_back(((next, walk), length + 1));
                        }
                        (here, hop)
                    });
                } else if walk.completes(class) {
                    let before = |(earlier, _): &(Place, Hop)| reached_by.get(earlier).copied();
                    let backward = std::iter::successors(Some((here, hop)), before);
                    let hops = backward.map(|((node, _), hop)| (node, hop)).chain([(home, first)]);
                    let cycle = without_hubs(graph, hops);
                    // A walk that crosses itself holds a shorter cycle, which is found on its own.
                    if cycle.iter().map(|edge| edge.from).all_unique() {
                        return Ok(Some(cycle));
                    }
                    self.patience = self.patience.checked_sub(cycle.len()).ok_or(Spent)?;
                }
            }
        }
        Ok(None)
    }
}

type Place = (usize, Walk);
/// How each place was first reached.
type Trail = FxHashMap<Place, (Place, Hop)>;

/// What a walk has passed so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Walk {
    last_was_rw: bool,
    second_rw: bool,
    predicate: bool,
    ordered: bool,
}

impl Walk {
    fn past(self, edge: Hop, class: CycleClass) -> Option<Self> {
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
    fn after(self, edge: Hop, class: CycleClass, is_second: bool) -> Option<Self> {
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
