//! Linearizability, key by key.
//!
//! It composes: a history is linearizable if each key's part is (Herlihy and Wing, 1990). The
//! proof needs real time to imply each client's own order, which fails where two clients each end
//! one operation and start the next at the same instant. So the keys' orders are merged, and if
//! they will not merge the whole is searched.

use itertools::Itertools;
use rayon::prelude::*;

use super::budget::{Budget, Spent};
use super::clusters;
use super::part::Part;
use super::search::{DeadEnd, Outcome, Search};
use crate::check::graph::Graph;
use crate::history::Time;

/// Operations are named by their places in the part.
pub enum Linear {
    Order(Vec<usize>),
    /// These alone have no order. A search also says how far it got.
    Broken(Vec<usize>, Option<DeadEnd>),
}

pub fn check(part: &Part, budget: &mut Budget) -> Result<Linear, Spent> {
    if part.initial.len() <= 1 {
        return one_piece(part, budget);
    }
    let (keys, allowance) = (part.by_key(), budget.0);
    let each = keys.par_iter().map(|places| {
        let mut own = Budget(allowance);
        (one_piece(&part.select(places), &mut own), allowance - own.0)
    });
    let (results, costs): (Vec<_>, Vec<u64>) = each.unzip();
    budget.0 -= costs.into_iter().max().unwrap_or(0);
    let mut orders = Vec::new();
    for (result, places) in results.into_iter().zip(&keys) {
        let in_whole = |own: Vec<usize>| own.into_iter().map(|at| places[at]).collect_vec();
        match result {
            Ok(Linear::Order(order)) => orders.push(in_whole(order)),
            Ok(Linear::Broken(_, end)) => {
                let end =
                    end.map(|end| DeadEnd { last: in_whole(end.last), stuck: places[end.stuck] });
                return Ok(Linear::Broken(places.clone(), end));
            }
            Err(Spent) => {}
        }
    }
    if orders.len() < keys.len() {
        return Err(Spent);
    }
    merge(part, &orders).map_or_else(|| one_piece(part, budget), |order| Ok(Linear::Order(order)))
}

fn one_piece(part: &Part, budget: &mut Budget) -> Result<Linear, Spent> {
    let broken = |end| Linear::Broken((0..part.ops.len()).collect(), end);
    if part.initial.len() == 1 && part.is_unambiguous() {
        return Ok(clusters::linearize(part).map_or_else(|| broken(None), Linear::Order));
    }
    Ok(match Search::new(part, true).run(budget)? {
        Outcome::Order(order) => Linear::Order(order),
        Outcome::Stuck(end) => broken(Some(end)),
    })
}

/// The earliest moment at which each operation of a linearization can take effect.
pub fn points(starts: impl Iterator<Item = Time>) -> impl Iterator<Item = Time> {
    starts.scan(None, |latest, start| {
        *latest = Some(start).max(*latest);
        *latest
    })
}

fn merge(part: &Part, orders: &[Vec<usize>]) -> Option<Vec<usize>> {
    let within_keys = orders.iter().flat_map(|order| order.iter().copied().tuple_windows());
    let (_, components) = Graph::of_pairs(part.ops.len(), 0, within_keys.chain(part.own_order()));
    let timed = orders
        .iter()
        .flat_map(|order| points(order.iter().map(|at| part.ops[*at].start)).zip(order));
    let sorted = timed
        .sorted_unstable_by_key(|(point, at)| (*point, std::cmp::Reverse(components.of(**at))));
    (!components.has_cycle).then(|| sorted.map(|(_, at)| *at).collect())
}
