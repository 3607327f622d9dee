//! From the verdicts on several models to as few explanations as will serve them all.

use itertools::Itertools;

use super::budget::Budget;
use super::part::Part;
use super::search::DeadEnd;
use super::{Consistency, Divergence, Evidence, Verdict, witness};
use crate::check::Edge;
use crate::history::{Operations, Time};

/// Where each check is a search, only a history this short is shrunk.
const LONGEST_SHRUNK_BY_SEARCH: usize = 24;

/// Operations are named by their indexes in the history.
pub struct Refutation {
    /// Strongest first.
    pub models: Vec<Consistency>,
    pub operations: Vec<usize>,
    pub reason: Reason,
}

pub enum Reason {
    Unwritten(usize),
    Cycle(Vec<Edge>),
    /// The end of the order that gets furthest, and the operation that none gets past.
    DeadEnd(Vec<usize>, usize),
    /// Every order was tried.
    Exhausted,
    /// For a counter or a set: the read that no order gets past.
    Unexplained(usize),
    Diverges(Divergence),
}

/// What breaks a weaker model also serves for the stronger ones.
pub fn all(
    history: &Operations,
    verdicts: &[(Consistency, Verdict)],
    budget: u64,
) -> Vec<Refutation> {
    let mut refutations: Vec<Refutation> = Vec::new();
    for (model, verdict) in verdicts.iter().rev() {
        let Verdict::Broken(evidence) = verdict else { continue };
        if let Some(known) =
            refutations.iter_mut().find(|known| known.serves(history, *model, evidence))
        {
            known.models.insert(0, *model);
            continue;
        }
        let (operations, reason) = match evidence {
            Evidence::Unordered(ids, end) => of_order(history, *model, ids, end.clone(), budget),
            Evidence::Unexplained { read, near } => (near.clone(), Reason::Unexplained(*read)),
            Evidence::Diverges(divergence) => {
                (divergence.operations(), Reason::Diverges(*divergence))
            }
        };
        let is_about_order = !matches!(reason, Reason::Diverges(_));
        match refutations.iter_mut().find(|known| is_about_order && known.operations == operations)
        {
            Some(known) => known.models.insert(0, *model),
            None => refutations.push(Refutation { models: vec![*model], operations, reason }),
        }
    }
    refutations.reverse();
    refutations
}

impl Refutation {
    /// Whether it also explains why this stronger model is broken.
    fn serves(&self, history: &Operations, model: Consistency, evidence: &Evidence) -> bool {
        let is_weaker = self.models.iter().any(|other| model.implies(*other));
        match (&self.reason, evidence) {
            (Reason::Diverges(known), Evidence::Diverges(new)) => known == new,
            (_, Evidence::Diverges(_)) => false,
            // For a register, a cycle says more than how the history ends.
            (Reason::Diverges(known), _) => {
                is_weaker && history.object.accumulates() && known.is_in_the_values()
            }
            _ => is_weaker,
        }
    }
}

/// The few operations to blame where these have no order, and why they have none.
fn of_order(
    history: &Operations,
    model: Consistency,
    ids: &[usize],
    end: Option<DeadEnd>,
    budget: u64,
) -> (Vec<usize>, Reason) {
    let mut part = Part::new(history, ids.iter().copied());
    if let Some(read) = witness::unwritten(&part).map(|read| part.ops[read].id) {
        return (vec![read], Reason::Unwritten(read));
    }
    if end.is_none() || part.ops.len() <= LONGEST_SHRUNK_BY_SEARCH {
        part = witness::shrink(part, model, &mut Budget(budget / 2));
    }
    let in_history =
        |edge: Edge| Edge { from: part.ops[edge.from].id, to: part.ops[edge.to].id, ..edge };
    match (witness::cycle(&part, model), end) {
        (Some(cycle), _) => (
            part.ids(0..part.ops.len()),
            Reason::Cycle(cycle.into_iter().map(in_history).collect()),
        ),
        (None, Some(DeadEnd { last, stuck })) => {
            let (start, end) = (history.all[stuck].start, history.all[stuck].end);
            let overlaps = |id: &usize| {
                let op = &history.all[*id];
                op.start <= end && start <= op.end && op.end != Time::NEVER
            };
            let near = ids.iter().copied().filter(overlaps).chain(last.iter().copied());
            (near.sorted().dedup().collect(), Reason::DeadEnd(last, stuck))
        }
        (None, None) => (part.ids(0..part.ops.len()), Reason::Exhausted),
    }
}
