//! What `advise` recommends, as JSON.

use std::collections::BTreeSet;

use serde::Serialize;

use super::spellings::{self, Spelling};
use super::{dead_end, diff, failed_search, variation, waiters, why_not};
use crate::advise::{self, Advice};
use crate::engine::Identity;
use crate::report::explore::json::Finding;
use crate::report::explore::{self, caveats};
use crate::report::json;
use crate::sql::SqlState;

#[derive(Serialize)]
struct Body<'a> {
    scenario: &'a str,
    engine: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine_note: Option<String>,
    fixes: Vec<Trial<'a>>,
    rejected: Vec<Trial<'a>>,
    reason: Option<String>,
}

#[derive(Serialize)]
struct Trial<'a> {
    summary: &'a str,
    kinds: Vec<String>,
    level: &'a str,
    retry_on: &'a BTreeSet<SqlState>,
    waits: Vec<&'a str>,
    scenario: &'a str,
    diff: String,
    confirmed: Option<bool>,
    assumptions: Vec<String>,
    caveats: Vec<String>,
    variations: Vec<Variation>,
    spellings: Vec<&'static Spelling>,
    #[serde(flatten)]
    rejection: Option<Rejection<'a>>,
}

#[derive(Serialize)]
struct Variation {
    with: String,
    result: String,
    complete: bool,
    left_out: Vec<&'static str>,
}

#[derive(Serialize)]
struct Rejection<'a> {
    reason: String,
    findings: Vec<Finding<'a>>,
}

pub fn document<'a>(advice: &'a Advice, engine: &'a Identity) -> String {
    let trial = |trial: &'a advise::Trial| {
        let exploration = &trial.exploration;
        Trial {
            summary: &trial.summary,
            kinds: trial.remedies.iter().copied().map(spellings::name).collect(),
            level: &exploration.level.name,
            retry_on: &exploration.retry_on,
            waits: waiters(trial),
            scenario: &trial.scenario.file.text,
            diff: diff(advice, trial).unified_diff().to_string(),
            confirmed: trial.confirmed,
            assumptions: caveats::assumptions(exploration),
            caveats: caveats::of(exploration).into_iter().map(|caveat| caveat.text).collect(),
            variations: trial
                .variations
                .iter()
                .map(|varied| Variation {
                    with: variation(varied),
                    result: explore::result(&varied.exploration),
                    complete: varied.exploration.is_complete(),
                    left_out: varied.disregarded.iter().map(|kind| kind.name()).collect(),
                })
                .collect(),
            spellings: spellings::of(trial, advice.profile),
            rejection: (!trial.holds()).then(|| Rejection {
                reason: why_not(trial),
                findings: failed_search(trial).findings.iter().map(Finding::of).collect(),
            }),
        }
    };
    json::document(Body {
        scenario: &advice.original.name,
        engine: &engine.name,
        engine_note: engine.profile.note(),
        fixes: advice.fixes().map(trial).collect(),
        rejected: advice.failures().map(trial).collect(),
        reason: dead_end(advice),
    })
}
