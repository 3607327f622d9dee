//! What `explore` found, as text and JSON.

use itertools::Itertools;
use serde_json::{Value, json};

use super::page::Tone;
use super::{Page, json, text, words};
use crate::engine::Identity;
use crate::explore::{Exploration, Finding, Kind};
use crate::scenario::Scenario;

/// `11,732,745,024`
fn grouped(number: &impl ToString) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

pub(super) fn coverage(exploration: &Exploration) -> String {
    let all = grouped(&exploration.interleavings);
    if exploration.complete {
        format!("all {all} orders")
    } else {
        format!("at least {} of {all} orders", grouped(&exploration.covered))
    }
}

pub(super) fn what_happens(finding: &Finding) -> String {
    let anomaly = finding.run.as_ref().ok().and_then(|run| run.graph.findings.first());
    match (finding.kind, anomaly) {
        (Kind::Invariant, _) => "an invariant breaks".into(),
        (Kind::Assertion, _) => "an assertion fails".into(),
        (Kind::NotSerializable, Some(anomaly)) => format!("not serializable ({})", anomaly.name),
        (Kind::NotSerializable, None) => "not serializable".into(),
        (Kind::Deadlock, _) if finding.run.is_err() => "a session waits for ever".into(),
        (Kind::Deadlock, _) => "deadlock".into(),
    }
}

pub(super) fn result(exploration: &Exploration) -> String {
    match (&exploration.findings[..], exploration.undecided) {
        ([], Some(_)) => "undecided".into(),
        ([], None) if exploration.complete => "safe".into(),
        ([], None) => "nothing found so far".into(),
        (findings, _) => findings.iter().map(what_happens).join("; "),
    }
}

/// A search says little about a transaction that never gets through.
pub(super) fn warn_of_serial_errors<'a>(
    explorations: impl IntoIterator<Item = &'a Exploration>,
    page: &mut Page,
) {
    let codes = explorations
        .into_iter()
        .flat_map(|exploration| &exploration.serial_errors)
        .unique()
        .collect_vec();
    if !codes.is_empty() {
        page.bullet(&format!("A statement fails with {} even when the sessions run one after another. If that is not meant, see `isolab run`.", words::list(codes)));
    }
}

/// `second` is the engine that was asked to confirm the findings.
pub fn text(
    scenario: &Scenario,
    engine: &Identity,
    second: Option<&Identity>,
    explorations: &[Exploration],
    page: &mut Page,
) {
    text::heading(scenario, engine, page);
    let row = |exploration: &Exploration| {
        let searched = format!(
            "{}, in {}",
            coverage(exploration),
            words::count(exploration.executed as usize, "run")
        );
        vec![
            exploration.level.name.clone(),
            result(exploration),
            searched,
            exploration.retry_on.iter().join(" "),
        ]
    };
    page.table(
        &["level", "result", "searched", "retry on"].map(String::from),
        explorations.iter().map(row),
    );
    for exploration in explorations {
        let level = &exploration.level.name;
        exploration.undecided.into_iter().for_each(|reason| {
            page.bullet(&format!("At {level}, some runs could not be judged: {reason}."))
        });
        if !exploration.complete {
            let why = if exploration.interrupted {
                "was interrupted"
            } else {
                "reached its bound (see --max-runs)"
            };
            page.bullet(&format!(
                "At {level}, the search {why}, so it proves nothing about the other orders."
            ));
        }
    }
    warn_of_serial_errors(explorations, page);
    // One schedule often shows several kinds of finding, at several levels. It is told once.
    let all = explorations
        .iter()
        .flat_map(|exploration| {
            exploration.findings.iter().map(move |finding| (exploration.level, finding))
        })
        .collect_vec();
    let story = |finding: &Finding| {
        (finding.schedule.clone(), finding.run.as_ref().ok().map(words::summary), finding.confirmed)
    };
    for (_, finding) in all.iter().unique_by(|(_, finding)| story(finding)) {
        let alike = || all.iter().filter(|(_, other)| story(other) == story(finding));
        page.rule(&words::list(alike().map(|(level, _)| &level.name).unique()));
        page.paragraph(&format!(
            "Found: {}. This is the simplest order that shows it.",
            alike().map(|(_, finding)| what_happens(finding)).unique().join("; ")
        ));
        match &finding.run {
            Ok(run) => text::outcome(run, page),
            Err(stuck) => {
                page.verbatim("", |page| stuck.to_string().lines().for_each(|line| page.line(line)))
            }
        }
        match (second, finding.confirmed) {
            (Some(second), Some(true)) => page
                .styled(Tone::Good, &format!("Confirmed on {} {}.", second.name, second.version)),
            (Some(second), Some(false)) => page.styled(
                Tone::Bad,
                &format!(
                    "NOT confirmed: this order does not show it on {} {}.",
                    second.name, second.version
                ),
            ),
            (Some(second), None) => page
                .styled(Tone::Unsure, &format!("Not replayed: {} has no such level.", second.name)),
            (None, _) => {}
        }
    }
    if !all.is_empty() {
        page.gap();
        page.paragraph("--save DIR writes each of these orders as a scenario file, and `isolab advise` looks for a fix.");
    }
}

pub(super) fn finding(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind.name(),
        "summary": what_happens(finding),
        "scenario": finding.scenario.file.text,
        "schedule": finding.schedule,
        "confirmed": finding.confirmed,
        "run": finding.run.as_ref().ok().map(json::run),
    })
}

pub fn json(scenario: &Scenario, engine: &Identity, explorations: &[Exploration]) -> String {
    let level = |exploration: &Exploration| {
        json!({
            "level": exploration.level.name,
            "complete": exploration.complete,
            "interleavings": exploration.interleavings.to_string().parse::<serde_json::Number>().ok(),
            "executed": exploration.executed,
            "covered": if exploration.complete { exploration.interleavings.to_string() } else { exploration.covered.to_string() }.parse::<serde_json::Number>().ok(),
            "outcomes": exploration.outcomes.len(),
            "outcomes_digest": format!("{:032x}", exploration.outcomes.iter().fold(0, |all, one| all ^ one)),
            "undecided_because": exploration.undecided,
            "serial_errors": exploration.serial_errors.iter().map(|code| code.as_str()).collect_vec(),
            "retry_on": exploration.retry_on.iter().map(|code| code.as_str()).collect_vec(),
            "findings": exploration.findings.iter().map(finding).collect_vec(),
        })
    };
    json::document(
        json!({"scenario": scenario.name, "engine": engine.name, "levels": explorations.iter().map(level).collect_vec()}),
    )
}
