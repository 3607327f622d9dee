//! The search for engines that can fork. Two orders that reach the same state have the same
//! future, so they are merged and go on as one.
//!
//! The state is the engine's, plus everything that each session has been told. Orders advance
//! together, a layer for each number of statements begun and ended, since only those within one layer can meet.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Options;
use super::branch::{Branch, Detours, Forked, Move, Path};
use super::judge::Judge;
use super::tally::Tally;
use crate::digest::digest;
use crate::engine::Engine;
use crate::error::Result;
use crate::scenario::{Cue, Turn};

/// How many states are expanded before their children are merged, which bounds memory.
const BATCH: usize = 2048;
/// After Ctrl-C, this many states are still taken to their end, so that there is something to show.
const WIDTH_WHEN_INTERRUPTED: usize = 256;

struct Node {
    fork: Forked,
    /// How many orders have been merged here, at the least.
    orders: u128,
    /// The fewest detours, and then switches, that reach this state.
    cost: (Detours, usize),
    /// For each thread that can have moved last with so few, the first such schedule. Going on
    /// with the same thread costs no switch, so each may turn out the simplest.
    schedules: BTreeMap<Option<usize>, Vec<Turn>>,
}

#[derive(Default)]
struct Expansion {
    children: Vec<(u128, Node)>,
    tally: Tally,
}

pub fn search(
    judge: &Judge,
    engine: &mut dyn Engine,
    mut width: usize,
    options: Options,
) -> Result<Tally> {
    let fork = Forked::start(judge, engine)?;
    let schedules = BTreeMap::from([(None, fork.branch.path().turns)]);
    let mut layers: BTreeMap<usize, FxHashMap<u128, Node>> = BTreeMap::new();
    layers
        .entry(0)
        .or_default()
        .insert(0, Node { fork, orders: 1, cost: Default::default(), schedules });
    let mut tally = Tally::default();
    while let Some((_, layer)) = layers.pop_first() {
        let mut nodes = narrowed(layer, width.saturating_sub(tally.runs as usize), &mut tally);
        while !nodes.is_empty() {
            let batch = nodes.split_off(nodes.len().saturating_sub(BATCH));
            (options.progress)(batch.len() as u64);
            let expansions: Vec<Result<Expansion>> =
                batch.into_par_iter().map(|(_, node)| expand(judge, node)).collect();
            if options.cancel.acknowledge() {
                (tally.cut_short, tally.interrupted, width) =
                    (true, true, tally.runs as usize + WIDTH_WHEN_INTERRUPTED);
                nodes.truncate(WIDTH_WHEN_INTERRUPTED);
            }
            let mut spent = Vec::new();
            for expansion in expansions {
                let Expansion { children, tally: more } =
                    if tally.interrupted { expansion.unwrap_or_default() } else { expansion? };
                tally = tally.plus(more);
                for (key, child) in children {
                    match layers.entry(depth(&child.fork.branch)).or_default().entry(key) {
                        Entry::Vacant(place) => _ = place.insert(child),
                        Entry::Occupied(mut known) => spent.push(known.get_mut().absorb(child)),
                    }
                }
            }
            spent.into_par_iter().for_each(drop);
            for layer in layers.values_mut().filter(|layer| layer.len() > 2 * width) {
                *layer = narrowed(std::mem::take(layer), width, &mut tally).into_iter().collect();
            }
        }
    }
    Ok(tally)
}

/// At most `width` states. If some must go, half of the places are kept for the fewest switches,
/// where most bugs show, and the other half are spread by the states' hashes.
fn narrowed(layer: FxHashMap<u128, Node>, width: usize, tally: &mut Tally) -> Vec<(u128, Node)> {
    let mut nodes: Vec<(u128, Node)> = layer.into_iter().collect();
    nodes.sort_by_cached_key(|(key, node)| (node.cost, *key));
    if nodes.len() > width {
        tally.cut_short = true;
        nodes[width / 2..].sort_by_cached_key(|(key, _)| *key);
        nodes.truncate(width);
    }
    nodes
}

/// It never falls with a move, and is the same for two ways to one state, whoever waited on the way.
fn depth(branch: &Branch) -> usize {
    let starts = branch
        .player
        .turns()
        .filter(|turn| !matches!(turn, Turn::Cue(_, Cue::Wake | Cue::Timeout)));
    starts.count() + branch.player.trace().ops.len()
}

fn expand(judge: &Judge, node: Node) -> Result<Expansion> {
    let Node { mut fork, orders, cost: (detours, switches), schedules } = node;
    let moves = fork.branch.moves(judge.space, true);
    let simplest = schedules.values().min().cloned().unwrap_or_default();
    fork.branch.detours = detours;
    if moves.is_empty() {
        let tally =
            judge.finish(&mut *fork.engine, fork.branch, Path { detours, turns: simplest })?;
        return Ok(Expansion { children: Vec::new(), tally: Tally { orders, ..tally } });
    }
    let (mut expansion, known) = (Expansion::default(), fork.branch.player.turns().count());
    for (chosen, mut fork) in moves.iter().copied().zip(itertools::repeat_n(fork, moves.len())) {
        fork.branch.stride(judge.space, &mut *fork.engine, chosen)?;
        let Branch { player, progress, detours: new_detours } = &fork.branch;
        // Waits leave no mark on the state, so they are noted before orders merge.
        expansion.tally.waiting_steps.extend(player.waiting_steps());
        let extended = |schedule: &Vec<Turn>| {
            schedule.iter().copied().chain(player.turns().skip(known)).collect()
        };
        let (schedules, switches) = match chosen {
            Move::Step(thread) => {
                let continued = schedules.get(&Some(thread)).or(schedules.get(&None));
                let schedule = extended(continued.unwrap_or(&simplest));
                (
                    BTreeMap::from([(Some(thread), schedule)]),
                    switches + usize::from(continued.is_none()),
                )
            }
            Move::Cue(..) => (
                schedules.iter().map(|(last, schedule)| (*last, extended(schedule))).collect(),
                switches,
            ),
        };
        let key = digest(&(fork.engine.fingerprint(), player.fingerprint(), progress));
        let (orders, cost) =
            (if *new_detours == detours { orders } else { 0 }, (*new_detours, switches));
        expansion.children.push((key, Node { fork, orders, cost, schedules }));
    }
    Ok(expansion)
}

impl Node {
    /// Takes in another way to the same state, and hands back the copy that is not needed.
    fn absorb(&mut self, other: Self) -> Forked {
        self.orders = self.orders.saturating_add(other.orders);
        if other.cost < self.cost {
            (self.cost, self.schedules) = (other.cost, other.schedules);
        } else if other.cost == self.cost {
            for (last, schedule) in other.schedules {
                if self.schedules.get(&last).is_none_or(|known| schedule < *known) {
                    self.schedules.insert(last, schedule);
                }
            }
        }
        other.fork
    }
}
