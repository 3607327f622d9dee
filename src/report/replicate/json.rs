//! What the simulated replicas did, as JSON.

use serde::Serialize;

use super::words::{metrics, sentence};
use crate::check::Validity;
use crate::history::sheet;
use crate::replicate::{self, Lesson, Origin, Scheme};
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
    setup: Scheme,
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
        setup: survey.scheme,
        schedules: survey.schedules,
        violations: (survey.totals.broken.iter())
            .map(|(model, count)| (model.name(), *count))
            .chain(survey.totals.broken_by_writes.map(|count| ("linearizable-writes", count)))
            .collect(),
        example: survey
            .example
            .as_ref()
            .filter(|example| example.origin != Origin::Sample)
            .map(Example::of),
        costs: metrics(survey).map(|figure| (figure.field, figure.value)).collect(),
    };
    json::document(Body { setups: surveys.map(survey).collect() })
}

impl Example {
    fn of(replicate::Example { run, answer, origin }: &replicate::Example) -> Self {
        let history = &run.history;
        let verdict = Judged { history, answer }.json();
        Self {
            replayed: *origin == Origin::Replay,
            csv: sheet::write(history).ok(),
            messages: run.messages,
            log: (run.log.iter())
                .map(|entry| LogEntry { tick: entry.tick, text: sentence(entry) })
                .collect(),
            valid: verdict.valid,
            models: verdict.models,
        }
    }
}
