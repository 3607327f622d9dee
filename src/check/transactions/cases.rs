//! Settling a small history by cases.
//!
//! A register hides the order of its writes, and a list that of the appends which nobody read.
//! Where there are few enough orders, each is assumed in turn. If every one of them closes a cycle
//! that a model forbids, the model is broken.

use itertools::Itertools;

use super::analysis::Analysis;
use super::key::{ByKey, Key};
use super::{Basis, Question, Violation};
use crate::check::{Anomaly, Model};
use crate::history::{Action, Outcome, Reading, Transactions, Workload};

const MOST_TRANSACTIONS: usize = 200;
const MOST_CASES: usize = 1_000;

/// For each key, its unordered writes in one possible order, as indexes into [`Key::writes`].
pub type Case = Vec<Vec<usize>>;

/// `None` where there are too many.
pub fn all(history: &Transactions, by_key: &ByKey) -> Reading<Option<Vec<Case>>> {
    if history.all.len() > MOST_TRANSACTIONS {
        return Ok(None);
    }
    // An indeterminate transaction has committed if anything that it wrote was read.
    let mut has_committed = history.all.iter().map(|txn| txn.outcome == Outcome::Ok).collect_vec();
    let (mut key, mut writes) = (Key::new(history), Vec::new());
    for number in 0..history.keys.len() {
        key.load(by_key.ops(number))?;
        let mut is_ordered = vec![false; key.writes.len()];
        for &op in by_key.ops(number) {
            let alone =
                if let Action::Read(value) = history.op(op).action { Some(value) } else { None };
            for at in
                history.list(op).iter().chain(&alone).filter_map(|value| key.writer_of(*value))
            {
                has_committed[key.writes[at].txn as usize] =
                    key.writes[at].outcome != Outcome::Failed;
                is_ordered[at] = history.workload == Workload::ListAppend;
            }
        }
        writes.push(key.writes.iter().copied().zip(is_ordered).collect_vec());
    }
    let versions = writes.iter().map(|writes| {
        writes.iter().positions(|(write, is_ordered)| {
            !is_ordered && write.is_final && has_committed[write.txn as usize]
        })
    });
    let versions = versions.map(Vec::from_iter).collect_vec();
    let mut factors = versions.iter().flat_map(|versions| 1..=versions.len());
    if factors
        .try_fold(1, |count, factor| Some(count * factor).filter(|n| *n <= MOST_CASES))
        .is_none()
    {
        return Ok(None);
    }
    let orders =
        versions.iter().map(|versions| versions.iter().copied().permutations(versions.len()));
    Ok(Some(orders.multi_cartesian_product().collect()))
}

/// The mildest of the cases' anomalies, if each case has one that the model forbids.
pub fn refute(
    model: &'static Model,
    cases: &[Case],
    question: &Question,
    history: &Transactions,
    by_key: &ByKey,
) -> Reading<Option<Violation>> {
    let mut gravest = Vec::new();
    for case in cases {
        let analysis = Analysis::of(history, by_key, question.key_orders, case, question.order())?;
        // Such a case goes against the key orders that the question gave.
        if analysis.findings.iter().any(|finding| finding.anomaly == Anomaly::CyclicVersions) {
            continue;
        }
        match analysis.findings.into_iter().find(|finding| finding.rules_out(model)) {
            Some(finding) => gravest.push(finding),
            None => return Ok(None),
        }
    }
    let mildest = gravest.into_iter().rev().max_by_key(|finding| finding.anomaly);
    Ok(mildest.map(|finding| Violation { basis: Basis::EveryCase(model, cases.len()), ..finding }))
}
