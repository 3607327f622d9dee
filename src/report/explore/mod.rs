//! What `explore` found, as text.

pub mod caveats;
pub mod json;
pub mod junit;

use std::sync::Arc;

use itertools::Itertools;

use super::layout::page::Tone;
use super::run::text;
use super::{Medium, Page, words};
use crate::engine::{Identity, TextRow};
use crate::error::Error;
use crate::explore::{Exploration, Finding, Kind, Outcome};
use crate::scenario::Scenario;

/// All that was found of one scenario.
pub struct Explored {
    pub scenario: Arc<Scenario>,
    pub engine: Identity,
    /// The engine that was asked to confirm the findings.
    pub second: Option<Identity>,
    pub explorations: Vec<Exploration>,
}

/// `11,732,745,024`, or `3.9e29`.
fn grouped(number: &impl ToString) -> String {
    const MOST_DIGITS: usize = 15;
    let digits = number.to_string();
    if digits.len() > MOST_DIGITS {
        return format!("{}.{}e{}", &digits[..1], &digits[1..2], digits.len() - 1);
    }
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

pub(super) fn coverage(exploration: &Exploration) -> String {
    let all = grouped(&exploration.interleavings);
    if exploration.is_complete() && all == "1" {
        "the only order".into()
    } else if exploration.is_complete() {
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
        (Kind::NotAtomic, Some(anomaly)) => format!("a request is not atomic ({})", anomaly.name),
        (Kind::NotAtomic, None) => "a request is not atomic".into(),
        (Kind::Deadlock, _) if finding.run.is_err() => "a session waits for ever".into(),
        (Kind::Deadlock, _) => "deadlock".into(),
    }
}

pub(super) fn result(exploration: &Exploration) -> String {
    match (&exploration.findings[..], exploration.undecided) {
        ([], Some(_)) => "undecided".into(),
        ([], None)
            if exploration.is_complete()
                && exploration.unretried.is_empty()
                && exploration.met.gave_up.is_empty() =>
        {
            "safe".into()
        }
        ([], None) if exploration.is_complete() => "safe, but can fail".into(),
        ([], None) => "nothing found so far".into(),
        (findings, _) => findings.iter().map(what_happens).join("; "),
    }
}

pub(super) fn searched(exploration: &Exploration) -> String {
    format!("{}, in {}", coverage(exploration), words::count(exploration.executed as usize, "run"))
}

pub(super) fn tone(exploration: &Exploration) -> Tone {
    match exploration.is_safe() {
        true if caveats::of(exploration).iter().all(|caveat| caveat.tone.is_none()) => Tone::Good,
        _ if exploration.findings.is_empty() => Tone::Unsure,
        _ => Tone::Bad,
    }
}

fn bad_outcomes(exploration: &Exploration) -> String {
    let (bad, all) = (exploration.bad_outcomes, exploration.outcomes.len());
    let which = if exploration.is_complete() && exploration.has_all_outcomes {
        ""
    } else {
        " that were counted"
    };
    match (bad, all) {
        (_, 1) => format!("the only outcome{} is bad", which.replace("were", "was")),
        _ => format!(
            "{} of the {} distinct outcomes{which} {} bad",
            grouped(&bad),
            grouped(&all),
            if bad == 1 { "is" } else { "are" }
        ),
    }
}

/// Each argument's report and then, for several, a table of them all.
pub fn all(results: &[(&str, Result<Explored, Error>)], page: &mut Page) {
    for explored in results.iter().filter_map(|(_, result)| result.as_ref().ok()) {
        text(explored, &explored.explorations, page);
        page.gap();
    }
    if results.len() > 1 {
        let rows = results.iter().flat_map(|(file, outcome)| match outcome {
            Ok(explored) => explored
                .explorations
                .iter()
                .map(|level| vec![file.to_string(), level.level.name.clone(), result(level)])
                .collect(),
            Err(error) => {
                vec![vec![file.to_string(), String::new(), format!("error: {}", error.message())]]
            }
        });
        page.rule("In all");
        page.table(&["scenario", "level", "result"].map(String::from), rows);
    }
}

/// All that must be said beside the results.
pub(super) fn notes(explorations: &[Exploration], page: &mut Page) {
    // A browser's columns go by the spoken name, and a command's flags by the other.
    let is_spoken = page.medium == Medium::Html;
    let name = |exploration: &Exploration| {
        if is_spoken { exploration.level.spoken() } else { exploration.level.name.clone() }
    };
    for exploration in explorations.iter().filter(|exploration| exploration.bad_outcomes > 0) {
        page.bullet(&format!("At {}, {}.", name(exploration), bad_outcomes(exploration)));
    }
    // Levels of which the same is to be said share a line.
    let notes = explorations.iter().flat_map(|exploration| {
        caveats::of(exploration).into_iter().map(|caveat| (caveat, name(exploration)))
    });
    let notes = notes.sorted_by_key(|(caveat, _)| caveat.tone.is_none()).collect_vec();
    for (caveat, _) in notes.iter().unique_by(|(caveat, _)| &caveat.text) {
        let levels =
            notes.iter().filter(|(other, _)| other.text == caveat.text).map(|(_, level)| level);
        let sentence = format!("At {}, {}", words::list(levels), caveat.text);
        match caveat.tone {
            Some(tone) => page.styled(tone, &sentence),
            None => page.bullet(&sentence),
        }
    }
    caveats::meaning_of_safe(explorations).into_iter().for_each(|meaning| page.paragraph(&meaning));
    caveats::serial_errors(explorations).into_iter().for_each(|warning| page.bullet(&warning));
}

/// `explorations` are those of its levels that are to be told.
pub fn text(explored: &Explored, explorations: &[Exploration], page: &mut Page) {
    text::heading(&explored.scenario, &explored.engine, page);
    let row = |exploration: &Exploration| {
        vec![
            exploration.level.name.clone(),
            result(exploration),
            searched(exploration),
            exploration.retry_on.iter().join(" "),
        ]
    };
    page.table(
        &["level", "result", "searched", "retry on"].map(String::from),
        explorations.iter().map(row),
    );
    notes(explorations, page);
    explorations.iter().for_each(|exploration| list_outcomes(exploration, page));
    findings(explorations, explored.second.as_ref(), page);
}

/// One schedule often shows several kinds of finding, at several levels. It is told once.
fn findings(explorations: &[Exploration], second: Option<&Identity>, page: &mut Page) {
    let all = explorations
        .iter()
        .flat_map(|exploration| {
            exploration.findings.iter().map(move |finding| (exploration.level, finding))
        })
        .collect_vec();
    let story = |finding: &Finding| {
        (finding.turns.clone(), finding.run.as_ref().ok().map(words::summary), finding.confirmed)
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
        if let Some(second) = second {
            let (tone, sentence) = confirmation(finding, second);
            page.styled(tone, &sentence);
        }
    }
    if !all.is_empty() {
        page.gap();
        page.paragraph("--save DIR writes these orders and each bad outcome as scenario files, and `isolab advise` looks for a fix.");
    }
}

fn confirmation(finding: &Finding, second: &Identity) -> (Tone, String) {
    let (name, in_full) = (&second.name, words::engine(second));
    match finding.confirmed {
        Some(true) => (Tone::Good, format!("Confirmed on {in_full}.")),
        Some(false) if finding.needs_overtaking() => (
            Tone::Unsure,
            format!(
                "Not confirmed: it needs a released waiter to be overtaken, which {name} cannot be made to do."
            ),
        ),
        Some(false) => {
            (Tone::Bad, format!("NOT confirmed: this order does not show it on {in_full}."))
        }
        None => (Tone::Unsure, format!("Not replayed: {name} has no such level.")),
    }
}

fn listed(exploration: &Exploration) -> impl Iterator<Item = &Outcome> {
    exploration.outcomes.values().flatten().map(|outcome| &**outcome)
}

fn list_outcomes(exploration: &Exploration, page: &mut Page) {
    let scenario = &exploration.scenario;
    let rows = |rows: &[TextRow]| {
        if rows.is_empty() { "no rows".into() } else { rows.iter().map(words::tuple).join(" ") }
    };
    let row = |outcome: &Outcome| {
        let told = outcome.answers.iter().filter_map(|(step, answer)| {
            let returns_rows =
                scenario.steps[*step].statements().iter().any(|sent| sent.facts.returns_rows);
            let told = match answer {
                Ok((found, _)) if returns_rows => rows(found),
                Ok((_, count)) => words::count((*count)? as usize, "row"),
                Err(code) => format!("error {code}"),
            };
            Some(format!(
                "{}, step {}: {told}",
                scenario.session_name(scenario.steps[*step].session),
                step.number()
            ))
        });
        let left = exploration
            .tables
            .iter()
            .zip(&outcome.tables)
            .map(|(table, left)| format!("{}: {}", table.name, rows(left)));
        vec![{ told }.join("\n"), { left }.join("\n")]
    };
    if listed(exploration).next().is_some() {
        page.rule(&format!(
            "{} at {}",
            words::count(exploration.outcomes.len(), "outcome"),
            exploration.level.name
        ));
        page.table(
            &["results", "final state"].map(String::from),
            listed(exploration).map(row).sorted(),
        );
    }
}
