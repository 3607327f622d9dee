//! A dependency graph in flat arrays, and its strongly connected components.
//!
//! Nodes past the transactions are *hubs*. Each edge into a hub continues along every edge out of
//! it, so "all of these before all of those" costs their sum and not their product.

use std::ops::Range;

use super::{Edge, EdgeKind};

/// An edge as its first node holds it. Those of one node sort as [`Edge`]s do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hop {
    pub to: u32,
    pub kind: EdgeKind,
    pub predicate: bool,
}

pub struct Graph {
    pub transactions: usize,
    /// Where each node's hops start, and where the last one's end.
    starts: Vec<u32>,
    hops: Vec<Hop>,
}

/// Each vertex's component. An edge between two components leads to the lower number.
pub struct Components {
    numbers: Vec<u32>,
    /// The vertices that lie on a cycle.
    pub cyclic: Vec<bool>,
    pub has_cycle: bool,
}

impl Components {
    pub fn of(&self, vertex: usize) -> u32 {
        self.numbers[vertex]
    }

    /// The vertices in an order in which every edge between components leads forward.
    pub fn in_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.numbers.len()).collect();
        order.sort_unstable_by_key(|vertex| std::cmp::Reverse(self.numbers[*vertex]));
        order
    }
}

impl Graph {
    pub fn new(
        transactions: usize,
        hubs: usize,
        edges: impl Iterator<Item = Edge> + Clone,
    ) -> Self {
        let mut starts = vec![0u32; transactions + hubs + 2];
        edges.clone().for_each(|edge| starts[edge.from + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let blank = Hop { to: 0, kind: EdgeKind::Ww, predicate: false };
        let mut hops = vec![blank; starts.pop().unwrap_or(0) as usize];
        edges.for_each(|Edge { from, to, kind, predicate }| {
            let next = &mut starts[from + 1];
            hops[*next as usize] = Hop { to: to as u32, kind, predicate };
            *next += 1;
        });
        Self { transactions, starts, hops }
    }

    /// For a graph whose edges have no kinds. Gives its components too.
    pub fn of_pairs(
        nodes: usize,
        hubs: usize,
        pairs: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> (Self, Components) {
        let edges = pairs.map(|(from, to)| Edge { from, to, kind: EdgeKind::Ww, predicate: false });
        let graph = Self::new(nodes, hubs, edges);
        let components = graph.components::<1>(|_, _| Some(0));
        (graph, components)
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn is_hub(&self, node: usize) -> bool {
        node >= self.transactions
    }

    fn span(&self, node: usize) -> Range<usize> {
        self.starts[node] as usize..self.starts[node + 1] as usize
    }

    pub fn leaving(&self, node: usize) -> &[Hop] {
        &self.hops[self.span(node)]
    }

    /// Drops the edges that lie on no cycle, and sorts the rest.
    pub fn keep_cycles(&mut self, components: &Components) {
        let mut kept = 0;
        for node in 0..self.nodes() {
            let (span, first) = (self.span(node), kept);
            self.starts[node] = first as u32;
            for at in span {
                let hop = self.hops[at];
                self.hops[kept] = hop;
                kept += usize::from(components.of(hop.to as usize) == components.of(node));
            }
            self.hops[first..kept].sort_unstable();
        }
        let end = self.nodes();
        self.starts[end] = kept as u32;
        self.hops.truncate(kept);
    }

    pub fn has_predicates(&self) -> bool {
        self.hops.iter().any(|hop| hop.predicate)
    }

    /// The components of a graph that has `COPIES` vertices for each node, numbered
    /// `node * COPIES + copy`. `follow` says which copy a hop leads to from a vertex, if any.
    ///
    /// This is Tarjan's algorithm with Pearce's single array. It keeps its own stack, because one
    /// path may run through a million transactions.
    pub fn components<const COPIES: usize>(
        &self,
        follow: impl Fn(usize, Hop) -> Option<usize>,
    ) -> Components {
        struct Frame {
            vertex: u32,
            next: u32,
            is_root: bool,
        }
        // A mark is zero before the visit, then the lowest visit number in reach, and at last
        // a component counted down from the top, which is above every visit number.
        let mut marks = vec![0u32; self.nodes() * COPIES];
        let mut cyclic = vec![false; marks.len()];
        let (mut path, mut unfinished) = (Vec::<Frame>::new(), Vec::<u32>::new());
        let (mut visits, mut component, mut has_cycle) = (0, u32::MAX, false);
        // Starting from the latest transaction makes the components' order follow time.
        let roots =
            (0..self.transactions * COPIES).rev().chain(self.transactions * COPIES..marks.len());
        for root in roots {
            let mut entering = (marks[root] == 0).then_some(root);
            loop {
                if let Some(vertex) = entering.take() {
                    visits += 1;
                    marks[vertex] = visits;
                    let next = self.starts[vertex / COPIES];
                    path.push(Frame { vertex: vertex as u32, next, is_root: true });
                }
                let Some(frame) = path.last_mut() else { break };
                let vertex = frame.vertex as usize;
                for &hop in &self.hops[frame.next as usize..self.span(vertex / COPIES).end] {
                    if let Some(copy) = follow(vertex, hop) {
                        let target = hop.to as usize * COPIES + copy;
                        if marks[target] == 0 {
                            entering = Some(target);
                            break;
                        } else if marks[target] < marks[vertex] {
                            (marks[vertex], frame.is_root) = (marks[target], false);
                        }
                    }
                    frame.next += 1;
                }
                if entering.is_some() {
                    continue;
                }
                if path.pop().is_some_and(|frame| !frame.is_root) {
                    unfinished.push(vertex as u32);
                    continue;
                }
                while let Some(member) =
                    unfinished.pop_if(|top| marks[*top as usize] >= marks[vertex])
                {
                    marks[member as usize] = component;
                    (cyclic[member as usize], cyclic[vertex], has_cycle) = (true, true, true);
                }
                marks[vertex] = component;
                component -= 1;
            }
        }
        marks.iter_mut().for_each(|mark| *mark = u32::MAX - *mark);
        Components { numbers: marks, cyclic, has_cycle }
    }
}
