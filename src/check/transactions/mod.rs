//! Checking a history of transactions, in the manner of Elle (Kingsbury and Alvaro, 2020).
//!
//! No value is written to a key twice, so a read names its writer. A read of a list also shows
//! the order of all earlier writes, and so every edge. A register shows less: see [`registers`].

mod analysis;
mod cases;
mod facts;
mod key;
mod lists;
mod registers;

use itertools::Itertools;

use super::{Anomaly, CycleClass, Edge, Model, Order, Shape, Validity};
use crate::history::{Atom, OpId, Reading, Transactions, Workload};
use analysis::Analysis;

/// What a history is to be held to.
#[derive(Clone, Default)]
pub struct Question {
    pub models: Vec<&'static Model>,
    pub anomalies: Vec<Anomaly>,
    pub key_orders: KeyOrders,
}

/// What may be assumed of the order in which a register takes its values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyOrders {
    /// A transaction's write comes after what it read from that key.
    pub writes_follow_reads: bool,
    /// Each process meets a key's values in their order.
    pub sequential: bool,
    /// So do any two transactions of which one ended before the other began.
    pub linearizable: bool,
}

pub struct Answer {
    pub validity: Validity,
    /// All that was found, also what the question allows.
    pub findings: Vec<Violation>,
    /// Why the validity is unknown.
    pub doubts: Vec<Doubt>,
    /// How many transactions lie on a cycle, or made a read that no order explains.
    pub implicated: usize,
    /// False where registers' writes may have had orders that were not looked at.
    pub is_thorough: bool,
    undecided: Vec<CycleClass>,
    /// The strongest order that was looked at.
    order: Order,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// No transaction depends on another, so the history tests nothing.
    EmptyGraph,
    Undecidable(&'static Model),
    SearchGaveUp(CycleClass),
}

pub struct Violation {
    pub anomaly: Anomaly,
    pub witness: Witness,
    /// How often it occurs. Cycles are not counted.
    pub count: Option<usize>,
    pub basis: Basis,
}

/// What a finding rests on, which limits the models that it counts against.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// The history, and any key orders that the question gave.
    Given,
    /// Key orders that follow from a model.
    Implied(KeyOrders),
    /// This many orders of the writes are possible, and each breaks the model.
    EveryCase(&'static Model, usize),
}

#[derive(Clone)]
pub enum Witness {
    /// Each edge with the operations at its ends, if it is a data dependency.
    Cycle(Vec<(Edge, Option<[OpId; 2]>)>),
    /// A read, the value in it that is at fault, and an operation that it clashes with.
    Read { read: OpId, value: Atom, other: Option<OpId> },
    /// Each value must come before the next, and the last before the first.
    Versions(Vec<Succession>),
}

/// Why a register held one value before another.
#[derive(Clone, Copy)]
pub struct Succession {
    /// `None` for the first state, which comes before all others.
    pub earlier: Option<OpId>,
    pub later: OpId,
    /// `Data` within one transaction.
    pub order: Order,
}

impl KeyOrders {
    /// Each order holds wherever breaking it would close a cycle that the model forbids.
    fn implied_by(model: &Model) -> Self {
        let order = model.order_for(Shape::Single);
        Self {
            writes_follow_reads: model.order_for(Shape::G1c).is_some(),
            sequential: order >= Some(Order::Process),
            linearizable: order >= Some(Order::Realtime),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            writes_follow_reads: self.writes_follow_reads || other.writes_follow_reads,
            sequential: self.sequential || other.sequential,
            linearizable: self.linearizable || other.linearizable,
        }
    }
}

impl Violation {
    pub fn rules_out(&self, model: &Model) -> bool {
        model.forbids(self.anomaly)
            && match self.basis {
                Basis::Given => true,
                Basis::Implied(orders) => {
                    let implied = KeyOrders::implied_by(model);
                    implied.and(orders) == implied
                }
                Basis::EveryCase(broken, _) => model.implies(broken),
            }
    }
}

impl Question {
    pub fn objects_to(&self, finding: &Violation) -> bool {
        self.models.iter().any(|model| finding.rules_out(model))
            || (self.anomalies.contains(&finding.anomaly) && finding.basis == Basis::Given)
    }

    fn order(&self) -> Order {
        let of_models = self.models.iter().filter_map(|model| model.order_for(Shape::G0));
        let of_anomalies = self.anomalies.iter().filter_map(|anomaly| match anomaly {
            Anomaly::Cycle(class) => Some(class.order),
            _ => None,
        });
        of_models.chain(of_anomalies).max().unwrap_or(Order::Data)
    }

    /// Also says whether every order of the writes was looked at.
    fn analyse(&self, history: &Transactions) -> Reading<(Analysis, bool)> {
        let by_key = key::ByKey::new(history);
        let analyse = |orders| Analysis::of(history, &by_key, orders, &[], self.order());
        let mut whole = analyse(self.key_orders)?;
        let is_lists = history.workload == Workload::ListAppend;
        // A model that still stands may yet fall to the key orders that it implies, or by cases.
        let (mut tried, cases) = (vec![self.key_orders], cases::all(history, &by_key)?);
        for model in &self.models {
            let implied = KeyOrders::implied_by(model);
            if !is_lists
                && !whole.rules_out(model)
                && !tried.contains(&self.key_orders.and(implied))
            {
                tried.push(self.key_orders.and(implied));
                whole.extend(analyse(self.key_orders.and(implied))?, Basis::Implied(implied));
            }
            if let Some(cases) = cases.as_ref().filter(|_| !whole.rules_out(model)) {
                whole.findings.extend(cases::refute(model, cases, self, history, &by_key)?);
            }
        }
        Ok((whole, is_lists || cases.is_some()))
    }

    /// Fails where a value is written to a key twice, since a read of it then names no writer.
    pub fn ask(&self, history: &Transactions) -> Reading<Answer> {
        let (Analysis { findings, undecided, implicated, is_empty }, is_thorough) =
            self.analyse(history)?;
        let (doubts, order) = (Vec::from_iter(is_empty.then_some(Doubt::EmptyGraph)), self.order());
        let mut answer = Answer {
            validity: Validity::Valid,
            findings,
            doubts,
            implicated,
            is_thorough,
            undecided,
            order,
        };
        let listed = answer
            .undecided
            .iter()
            .filter(|class| self.anomalies.contains(&Anomaly::Cycle(**class)));
        let doubts = self.models.iter().filter_map(|model| answer.doubt_about(model));
        answer
            .doubts
            .extend(doubts.chain(listed.map(|class| Doubt::SearchGaveUp(*class))).collect_vec());
        if answer.findings.iter().any(|finding| self.objects_to(finding)) {
            answer.validity = Validity::Invalid;
        } else if !answer.doubts.is_empty() {
            answer.validity = Validity::Unknown;
        }
        Ok(answer)
    }
}

impl Answer {
    pub fn rules_out(&self, model: &Model) -> bool {
        self.findings.iter().any(|finding| finding.rules_out(model))
    }

    pub fn weakest_ruled_out(&self) -> Vec<&'static Model> {
        let fallen = Model::all().filter(|model| self.rules_out(model)).collect_vec();
        let is_weakest =
            |model: &&Model| fallen.iter().filter(|other| model.implies(other)).count() == 1;
        fallen.iter().copied().filter(is_weakest).sorted_by_key(|model| model.name).collect()
    }

    /// For a model that the question named.
    pub fn validity_of(&self, model: &'static Model) -> Validity {
        if self.rules_out(model) {
            Validity::Invalid
        } else if self.doubts.contains(&Doubt::EmptyGraph) || self.doubt_about(model).is_some() {
            Validity::Unknown
        } else {
            Validity::Valid
        }
    }

    fn doubt_about(&self, model: &'static Model) -> Option<Doubt> {
        let vouches = |stronger: &'static Model| {
            stronger.is_decidable
                && stronger.implies(model)
                && stronger.order_for(Shape::G0) <= Some(self.order)
                && !self.rules_out(stronger)
                && self.doubt_about(stronger).is_none()
        };
        if self.rules_out(model) {
            None
        } else if model.is_decidable {
            let open = self.undecided.iter().find(|class| model.forbids(Anomaly::Cycle(**class)));
            open.map(|class| Doubt::SearchGaveUp(*class))
        } else {
            (!Model::all().any(vouches)).then_some(Doubt::Undecidable(model))
        }
    }
}
