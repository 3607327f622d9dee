//! The verdict on a history of transactions, as JSON.

use serde::Serialize;

use super::Checked;
use super::sentences::Narrator;
use crate::check::transactions::{Doubt, Violation, Witness};
use crate::check::{Model, Validity};
use crate::history::Outcome;

#[derive(Serialize)]
pub struct Verdict {
    valid: Validity,
    workload: &'static str,
    transactions: Counts,
    consistency_models: Vec<&'static str>,
    anomaly_types: Vec<String>,
    allowed_types: Vec<String>,
    not: Vec<&'static str>,
    unknown_because: Vec<String>,
    anomalies: Vec<Anomaly>,
}

#[derive(Serialize)]
struct Counts {
    committed: usize,
    aborted: usize,
    indeterminate: usize,
}

#[derive(Serialize)]
struct Anomaly {
    r#type: String,
    name: &'static str,
    count: Option<usize>,
    explanation: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cycle: Vec<Edge>,
}

#[derive(Serialize)]
struct Edge {
    from: String,
    to: String,
    kind: &'static str,
    key: Option<String>,
    from_line: u32,
    to_line: u32,
    explanation: String,
}

impl Checked<'_> {
    pub fn json(self) -> Verdict {
        let Self { history, question, answer } = self;
        let is_empty = answer.doubts.contains(&Doubt::EmptyGraph);
        let types = self.objections().map(|violation| violation.anomaly.to_string());
        let names = |models: &[&'static Model]| models.iter().map(|model| model.name).collect();
        Verdict {
            valid: answer.validity,
            workload: history.workload.name(),
            transactions: Counts {
                committed: history.count(Outcome::Ok),
                aborted: history.count(Outcome::Failed),
                indeterminate: history.count(Outcome::Unknown),
            },
            consistency_models: names(&question.models),
            anomaly_types: types
                .chain(is_empty.then(|| "empty-transaction-graph".into()))
                .collect(),
            allowed_types: self.allowed(),
            not: names(&answer.weakest_ruled_out()),
            unknown_because: self.doubts(),
            anomalies: self.objections().map(|violation| self.anomaly(violation)).collect(),
        }
    }

    fn anomaly(self, violation: &Violation) -> Anomaly {
        let (narrator, proof) = (Narrator(self.history), self.proof(violation));
        let edges = if let Witness::Cycle(cycle) = &violation.witness { &cycle[..] } else { &[] };
        let cycle = edges.iter().zip(proof.arrows).map(|((edge, ops), arrow)| Edge {
            from: narrator.name(edge.from as u32),
            to: narrator.name(edge.to as u32),
            kind: edge.kind.name(),
            key: ops.map(|[op, _]| narrator.key(op)),
            from_line: self.history.all[edge.from].line,
            to_line: self.history.all[edge.to].line,
            explanation: arrow.sentence,
        });
        Anomaly {
            r#type: violation.anomaly.to_string(),
            name: violation.anomaly.plain_name(),
            count: violation.count,
            explanation: proof.remarks.join(" "),
            cycle: cycle.collect(),
        }
    }
}
