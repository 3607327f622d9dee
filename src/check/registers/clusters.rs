//! Linearizability of one key whose writes are unique, without any search.
//!
//! A write and the reads of its value form a *cluster*, which any legal order keeps together. One
//! cluster must precede another if any of its operations must precede any of the other's. So the
//! history is linearizable exactly when the clusters can be sorted (Gibbons and Korach, 1997).

use std::collections::BTreeSet;

use super::part::Part;
use crate::history::Time;

#[derive(Clone, Default)]
struct Cluster {
    write: Option<usize>,
    reads: Vec<usize>,
    /// The clusters that some client went on to, and how many such come before this one.
    followers: Vec<u32>,
    awaited: u32,
}

impl Cluster {
    fn members(&self) -> impl Iterator<Item = usize> {
        self.write.iter().chain(&self.reads).copied()
    }
}

/// An order of the part's operations, by their places.
pub fn linearize(part: &Part) -> Option<Vec<usize>> {
    let ops = &part.ops;
    let cluster_of = |at: usize| ops[at].leaves.or(ops[at].needs).unwrap_or_default() as usize;
    let mut clusters = vec![Cluster::default(); part.states];
    for (at, op) in ops.iter().enumerate() {
        let cluster = &mut clusters[cluster_of(at)];
        match op.leaves {
            Some(_) => cluster.write = Some(at),
            None => cluster.reads.extend((!op.is_optional()).then_some(at)),
        }
    }
    // Where times differ they say it all. Only a client's own order can part two equal times.
    for (earlier, later) in part.own_order().filter(|(a, b)| ops[*a].end == ops[*b].start) {
        let (from, to) = (cluster_of(earlier), cluster_of(later));
        if from != to && (ops[later].leaves.is_some() || !ops[later].is_optional()) {
            clusters[from].followers.push(to as u32);
            clusters[to].awaited += 1;
        } else if ops[later].leaves.is_some() {
            return None;
        }
    }
    let first = part.initial[0] as usize;
    let mut spans = Vec::with_capacity(clusters.len());
    for (number, cluster) in clusters.iter().enumerate() {
        let first_end = cluster.members().map(|at| ops[at].end).min().unwrap_or(Time::NEVER);
        let is_written = cluster.write.is_some_and(|write| ops[write].start <= first_end);
        if !is_written && number != first && !cluster.reads.is_empty() {
            return None;
        }
        spans.push((first_end, cluster.members().map(|at| ops[at].start).max()));
    }

    let mut by_first_end: BTreeSet<_> =
        spans.iter().map(|(first_end, _)| *first_end).zip(0..).collect();
    let free = (0..clusters.len()).filter(|number| clusters[*number].awaited == 0);
    let mut by_last_start: BTreeSet<_> = free.map(|number| (spans[number].1, number)).collect();
    let (mut order, mut forced) = (Vec::with_capacity(ops.len()), Some(first));
    while let Some(&(_, most_urgent)) = by_first_end.first() {
        let may_come_next = |number: &usize| {
            let other = by_first_end.iter().find(|(_, other)| other != number);
            clusters[*number].awaited == 0
                && other.is_none_or(|(end, _)| spans[*number].1 <= Some(*end))
        };
        // If neither of these two may come next, none may.
        let next = match forced.take() {
            Some(first) => Some(first).filter(may_come_next),
            None => [by_last_start.first()?.1, most_urgent].into_iter().find(may_come_next),
        }?;
        by_first_end.remove(&(spans[next].0, next));
        by_last_start.remove(&(spans[next].1, next));
        let cluster = std::mem::take(&mut clusters[next]);
        let is_idle = cluster.reads.is_empty() && spans[next].0 == Time::NEVER;
        order.extend(cluster.members().filter(|_| !is_idle));
        for follower in cluster.followers.into_iter().map(|number| number as usize) {
            clusters[follower].awaited -= 1;
            by_last_start
                .extend((clusters[follower].awaited == 0).then_some((spans[follower].1, follower)));
        }
    }
    Some(order)
}
