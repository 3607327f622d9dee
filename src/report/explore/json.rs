//! What `explore` found, as JSON.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Number;

use super::{Explored, caveats, listed, what_happens};
use crate::engine::TextRow;
use crate::error::Error;
use crate::explore::{self, Exploration};
use crate::report::json::{self, Object};
use crate::report::run::json::Run;
use crate::report::words;
use crate::scenario::StepId;
use crate::sql::SqlState;

#[derive(Serialize)]
struct Body<'a> {
    scenario: &'a str,
    engine: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine_note: Option<String>,
    levels: Vec<Level<'a>>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
}

impl<'a> Body<'a> {
    fn of(Explored { scenario, engine, explorations, .. }: &'a Explored) -> Self {
        Self {
            scenario: &scenario.name,
            engine: &engine.name,
            engine_note: engine.profile.note(),
            levels: explorations.iter().map(Level::of).collect(),
            warnings: words::warnings(scenario),
            left_out: words::left_out(scenario),
        }
    }
}

pub fn document(explored: &Explored) -> String {
    json::document(Body::of(explored))
}

/// For several arguments: each with its own document's fields, or with its error.
pub fn of_several(results: &[(&str, Result<Explored, Error>)]) -> String {
    #[derive(Serialize)]
    struct File<'a> {
        file: &'a str,
        error: Option<&'a str>,
        #[serde(flatten)]
        body: Option<Body<'a>>,
    }
    let files = results.iter().map(|(file, result)| File {
        file,
        error: result.as_ref().err().map(Error::message),
        body: result.as_ref().ok().map(Body::of),
    });
    json::document(Object::from([("scenarios", Vec::from_iter(files))]))
}

#[derive(Serialize)]
pub struct Level<'a> {
    level: &'a str,
    complete: bool,
    interleavings: Option<Number>,
    executed: u64,
    covered: Option<Number>,
    outcomes: usize,
    bad_outcomes: usize,
    all_outcomes_counted: bool,
    outcomes_digest: String,
    undecided_because: Option<&'static str>,
    serial_errors: &'a BTreeSet<SqlState>,
    retry_on: &'a BTreeSet<SqlState>,
    findings: Vec<Finding<'a>>,
    unretried: Vec<SqlState>,
    retried: Vec<SqlState>,
    gave_up: Vec<&'a str>,
    assumptions: Vec<String>,
    caveats: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outcome_list: Vec<Outcome<'a>>,
}

#[derive(Serialize)]
pub struct Finding<'a> {
    kind: &'static str,
    summary: String,
    scenario: &'a str,
    schedule: Vec<StepId>,
    confirmed: Option<bool>,
    run: Option<Run<'a>>,
}

#[derive(Serialize)]
struct Outcome<'a> {
    steps: Vec<Option<Answer<'a>>>,
    r#final: Object<&'a str, &'a [TextRow]>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer<'a> {
    Rows { rows: &'a [TextRow], row_count: Option<u64> },
    Error { code: SqlState },
}

impl<'a> Level<'a> {
    pub fn of(exploration: &'a Exploration) -> Self {
        let interleavings = exploration.interleavings.to_string().parse::<Number>().ok();
        let sessions = &exploration.scenario.sessions;
        Self {
            level: &exploration.level.name,
            complete: exploration.is_complete(),
            covered: if exploration.is_complete() {
                interleavings.clone()
            } else {
                Number::from_u128(exploration.covered)
            },
            interleavings,
            executed: exploration.executed,
            outcomes: exploration.outcomes.len(),
            bad_outcomes: exploration.bad_outcomes,
            all_outcomes_counted: exploration.is_complete() && exploration.has_all_outcomes,
            outcomes_digest: format!(
                "{:032x}",
                exploration.outcomes.keys().fold(0, |all, one| all ^ one)
            ),
            undecided_because: exploration.undecided,
            serial_errors: &exploration.serial_errors,
            retry_on: &exploration.retry_on,
            findings: exploration.findings.iter().map(Finding::of).collect(),
            unretried: exploration.unretried.keys().copied().collect(),
            retried: exploration.retried.keys().copied().collect(),
            gave_up: exploration
                .met
                .gave_up
                .iter()
                .map(|session| &*sessions[*session].name)
                .collect(),
            assumptions: caveats::assumptions(exploration),
            caveats: caveats::of(exploration).into_iter().map(|caveat| caveat.text).collect(),
            outcome_list: listed(exploration)
                .map(|outcome| Outcome::of(exploration, outcome))
                .collect(),
        }
    }
}

impl<'a> Finding<'a> {
    pub fn of(finding: &'a explore::Finding) -> Self {
        Self {
            kind: finding.kind.name(),
            summary: what_happens(finding),
            scenario: &finding.scenario.file.text,
            schedule: finding.turns.iter().filter_map(|turn| turn.step()).collect(),
            confirmed: finding.confirmed,
            run: finding.run.as_ref().ok().map(Run::of),
        }
    }
}

impl<'a> Outcome<'a> {
    fn of(exploration: &'a Exploration, outcome: &'a explore::Outcome) -> Self {
        let answer = |step: StepId| {
            outcome.answers.get(&step).map(|answer| match answer {
                Ok((rows, count)) => Answer::Rows { rows, row_count: *count },
                Err(code) => Answer::Error { code: *code },
            })
        };
        Self {
            steps: exploration.scenario.steps.indices().map(answer).collect(),
            r#final: json::tables(&exploration.tables, &outcome.tables),
        }
    }
}
