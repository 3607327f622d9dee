//! What the simulated register did, as JSON.

use itertools::Itertools;
use serde::Serialize;

use super::{costs, log};
use crate::check::Validity;
use crate::check::registers::Consistency;
use crate::history::sheet;
use crate::replicate::{self, Lesson, Setup};
use crate::report::json::{self, Object};
use crate::report::registers::Judged;
use crate::report::registers::json::Models;

#[derive(Serialize)]
struct Body<'a> {
    setups: Vec<Survey<'a>>,
}

#[derive(Serialize)]
struct Survey<'a> {
    lesson: Option<&'a str>,
    setup: Setup,
    schedules: u64,
    violations: Object<&'static str, u64>,
    example: Option<Example>,
    #[serde(flatten)]
    costs: Object<&'static str, f64>,
}

#[derive(Serialize)]
struct Example {
    replayed: bool,
    csv: Option<String>,
    messages: usize,
    log: Vec<LogEntry>,
    valid: Validity,
    models: Models,
}

#[derive(Serialize)]
struct LogEntry {
    tick: i64,
    text: String,
}

pub fn document<'a>(
    surveys: impl Iterator<Item = (Option<&'a Lesson>, &'a replicate::Survey)>,
) -> String {
    let survey = |(lesson, survey): (Option<&'a Lesson>, &replicate::Survey)| Survey {
        lesson: lesson.map(|lesson| &*lesson.name),
        setup: survey.setup,
        schedules: survey.schedules,
        violations: Consistency::ALL
            .iter()
            .map(|model| model.name())
            .zip(survey.totals.broken)
            .collect(),
        example: survey.example.as_ref().map(Example::of),
        costs: costs(survey).into_iter().map(|(_, field, cost)| (field, cost)).collect(),
    };
    json::document(Body { setups: surveys.map(survey).collect() })
}

impl Example {
    fn of(replicate::Example { run, history, answer, is_replay }: &replicate::Example) -> Self {
        let verdict = Judged { history, answer }.json();
        Self {
            replayed: *is_replay,
            csv: sheet::write(history).ok(),
            messages: run.messages(),
            log: log(run)
                .map(|(tick, line)| LogEntry { tick, text: line.split_whitespace().join(" ") })
                .collect(),
            valid: verdict.valid,
            models: verdict.models,
        }
    }
}
