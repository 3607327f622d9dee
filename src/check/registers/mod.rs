//! Checking a history of single operations on registers, counters or sets against the consistency models.

mod budget;
mod causal;
mod clusters;
mod collections;
mod eventual;
mod linear;
mod model;
mod part;
mod refutation;
mod search;
mod sessions;
mod sources;
mod sums;
mod witness;

use itertools::Itertools;

use super::Validity;
use crate::history::{Atom, Operations};
use budget::{Budget, Spent};
pub use eventual::Divergence;
use linear::Linear;
pub use linear::points;
pub use model::Consistency;
use part::Part;
pub use refutation::{Reason, Refutation};
pub use search::Move;
use search::{DeadEnd, Outcome, Search};

pub const DEFAULT_BUDGET: u64 = 100_000_000;
/// A model that is shown, but does not decide the exit status, gets this much less.
const SIDE_SHARE: u64 = 10;

pub struct Question {
    /// Those that decide the validity.
    pub deciding: Vec<Consistency>,
    /// Strongest first. It includes those that decide.
    pub shown: Vec<Consistency>,
    pub budget: u64,
}

/// Operations are named by their indexes in the history.
pub struct Answer {
    pub validity: Validity,
    pub verdicts: Vec<(Consistency, Verdict)>,
    pub refutations: Vec<Refutation>,
    /// With several keys, each one's own validity under the models that have one order for all.
    pub keys: Vec<(Atom, Vec<(Consistency, Validity)>)>,
    pub converges: Option<bool>,
}

pub enum Verdict {
    /// One order for all, or one for each client that reads, or none to show.
    Holds(Vec<Vec<usize>>),
    /// A stronger model holds.
    Implied,
    Broken(Evidence),
    Unknown(Limitation),
}

/// What a check leaves behind when it fails. A [`Refutation`] is worked out from it on demand.
#[derive(Clone)]
pub enum Evidence {
    /// These operations alone have no order. A search also says how far it got.
    Unordered(Vec<usize>, Option<DeadEnd>),
    /// For a counter or a set: the read that no order gets past, among its neighbours.
    Unexplained {
        read: usize,
        near: Vec<usize>,
    },
    Diverges(Divergence),
}

impl Evidence {
    fn breaks_stronger_models(&self) -> bool {
        !matches!(self, Self::Diverges(divergence) if !divergence.is_in_the_values())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Limitation {
    BudgetSpent,
    /// The model speaks of reads and writes only.
    Swaps,
    /// This update's key is not read after its last update.
    NoFinalRead(usize),
    /// Two final reads differ, and an update that got no answer may have come between.
    Unsettled(usize, usize),
}

impl Verdict {
    pub fn validity(&self) -> Validity {
        match self {
            Self::Holds(_) | Self::Implied => Validity::Valid,
            Self::Broken(_) => Validity::Invalid,
            Self::Unknown(_) => Validity::Unknown,
        }
    }
}

fn decide(part: &Part, model: Consistency, budget: &mut Budget) -> Verdict {
    let holds = |orders: Vec<Vec<usize>>| {
        Verdict::Holds(orders.into_iter().map(|order| part.ids(order)).collect())
    };
    let orders = match model {
        Consistency::Linearizable if part.history.object.accumulates() => {
            return collections::linearize(part, budget);
        }
        Consistency::Linearizable => match linear::check(part, budget) {
            Ok(Linear::Order(order)) => Ok(Some(vec![order])),
            Ok(Linear::Broken(places, end)) => {
                let end = end
                    .map(|end| DeadEnd { last: part.ids(end.last), stuck: part.ops[end.stuck].id });
                return Verdict::Broken(Evidence::Unordered(part.ids(places), end));
            }
            Err(spent) => Err(spent),
        },
        Consistency::Sequential => {
            Search::new(part, false).run(budget).map(|outcome| match outcome {
                Outcome::Order(order) => Some(vec![order]),
                Outcome::Stuck(_) => None,
            })
        }
        Consistency::StrongEventual | Consistency::Eventual => {
            return match eventual::judge(part, model, budget) {
                Ok(None) => Verdict::Holds(Vec::new()),
                Ok(Some(divergence)) => Verdict::Broken(Evidence::Diverges(divergence)),
                Err(limitation) => Verdict::Unknown(limitation),
            };
        }
        _ if part.has_swaps() => return Verdict::Unknown(Limitation::Swaps),
        Consistency::Causal => {
            sources::find(part, budget, |sources, budget| causal::views(part, sources, budget))
        }
        Consistency::Session(guarantee) => sources::find(part, budget, |sources, budget| {
            Ok(sessions::holds(guarantee, part, sources, budget)?.then(Vec::new))
        }),
    };
    match orders {
        Ok(Some(orders)) => holds(orders),
        Ok(None) => Verdict::Broken(Evidence::Unordered(part.ids(0..part.ops.len()), None)),
        Err(Spent) => Verdict::Unknown(Limitation::BudgetSpent),
    }
}

impl Question {
    pub fn of_all() -> Self {
        Self {
            deciding: vec![Consistency::Linearizable],
            shown: Consistency::ORDERING.into(),
            budget: DEFAULT_BUDGET,
        }
    }

    /// The verdicts alone, without the work of explaining them.
    pub fn verdicts(&self, history: &Operations) -> Vec<(Consistency, Verdict)> {
        self.judge(&Part::whole(history), &self.shown)
    }

    fn budget_for(&self, model: Consistency) -> Budget {
        Budget(self.budget / if self.deciding.contains(&model) { 1 } else { SIDE_SHARE })
    }

    /// Linearizability comes first, since it is cheap and implies the rest. Then it goes up from
    /// the weakest, because what breaks one breaks all above it and spares their search.
    fn judge(&self, part: &Part, models: &[Consistency]) -> Vec<(Consistency, Verdict)> {
        let (first, rest) =
            models.split_at(usize::from(models.first() == Some(&Consistency::Linearizable)));
        let mut verdicts: Vec<(Consistency, Verdict)> = Vec::new();
        for &model in first.iter().chain(rest.iter().rev()) {
            // What replicas say that they have seen is no part of any stronger model.
            let known = follows_from(&verdicts, model).filter(|_| !model.is_eventual());
            let verdict = known.unwrap_or_else(|| decide(part, model, &mut self.budget_for(model)));
            verdicts.push((model, verdict));
        }
        for at in 0..verdicts.len() {
            // With no final read, nothing shows that the updates have lasted.
            if let (model, Verdict::Unknown(limitation)) = verdicts[at]
                && !matches!(limitation, Limitation::NoFinalRead(_))
                && let Some(verdict) = follows_from(&verdicts, model)
            {
                verdicts[at].1 = verdict;
            }
        }
        verdicts.sort_by_key(|(model, _)| *model);
        verdicts
    }

    pub fn ask(&self, history: &Operations) -> Answer {
        let part = Part::whole(history);
        let verdicts = self.judge(&part, &self.shown);
        let deciding = verdicts.iter().filter(|(model, _)| self.deciding.contains(model));
        Answer {
            validity: deciding
                .map(|(_, verdict)| verdict.validity())
                .min()
                .unwrap_or(Validity::Valid),
            refutations: refutation::all(history, &verdicts, self.budget),
            keys: self.by_key(&part, &verdicts),
            converges: match verdicts.last().filter(|_| history.object.accumulates()) {
                Some((Consistency::Eventual, Verdict::Holds(_))) => Some(true),
                Some((Consistency::Eventual, Verdict::Broken(Evidence::Diverges(_)))) => {
                    Some(false)
                }
                _ => part.converges(),
            },
            verdicts,
        }
    }

    fn by_key(
        &self,
        part: &Part,
        whole: &[(Consistency, Verdict)],
    ) -> Vec<(Atom, Vec<(Consistency, Validity)>)> {
        let models = self
            .shown
            .iter()
            .copied()
            .filter(|model| *model <= Consistency::Sequential)
            .collect_vec();
        let all_hold = whole.iter().all(|(_, verdict)| verdict.validity() == Validity::Valid);
        let keys =
            part.by_key().into_iter().filter(|_| part.initial.len() > 1 && !models.is_empty());
        let judge = |places: Vec<usize>| {
            let validities = if all_hold {
                models.iter().map(|model| (*model, Validity::Valid)).collect()
            } else {
                let verdicts = self.judge(&part.select(&places), &models);
                verdicts.iter().map(|(model, verdict)| (*model, verdict.validity())).collect()
            };
            (part.history.all[part.ops[places[0]].id].key, validities)
        };
        keys.map(judge).collect()
    }
}

fn follows_from(known: &[(Consistency, Verdict)], model: Consistency) -> Option<Verdict> {
    known.iter().find_map(|(other, verdict)| match verdict {
        Verdict::Holds(_) if other.implies(model) => Some(Verdict::Implied),
        Verdict::Broken(evidence) if model.implies(*other) && evidence.breaks_stronger_models() => {
            Some(Verdict::Broken(evidence.clone()))
        }
        _ => None,
    })
}

/// The moves of the plain search for one order, and whether it found one, if it got that far.
pub fn walk(
    history: &Operations,
    model: Consistency,
    most_moves: usize,
) -> (Vec<Move>, Option<bool>) {
    let (moves, outcome) =
        Search::new(&Part::whole(history), model == Consistency::Linearizable).walk(most_moves);
    (moves, outcome.map(|outcome| matches!(outcome, Outcome::Order(_))))
}
