//! The report of runs, in any medium.

use itertools::Itertools;

use super::diagram;
use super::textbook::Theory;
use super::{inside, player, state, timeline, verdicts};
use crate::engine::Identity;
use crate::lab::{Run, Verdict};
use crate::report::layout::page::Tone;
use crate::report::{Medium, Page, words};
use crate::scenario::Scenario;

/// How many of a spec's permutations are told in full.
const PERMUTATIONS_SHOWN: usize = 3;

pub fn heading(scenario: &Scenario, engine: &Identity, page: &mut Page) {
    let heading = &scenario.heading;
    page.headline(scenario.title());
    if !heading.story.is_empty() {
        page.paragraph(&heading.story);
    }
    page.paragraph(&format!("Engine: {} {}", engine.name, engine.version));
    engine.profile.note().into_iter().for_each(|note| page.paragraph(&note));
    words::left_out(scenario).into_iter().for_each(|note| page.paragraph(&note));
    for warning in words::warnings(scenario) {
        page.gap();
        page.styled(Tone::Bad, &format!("Warning: {warning}"));
    }
    page.gap();
}

/// The runs of one scenario, at one level or several.
pub fn runs(runs: &[Run], page: &mut Page) {
    let Some(first) = runs.first() else { return };
    heading(&first.scenario, &first.engine, page);
    if first.scenario.fixture.is_some() {
        return permutations(runs, page);
    }
    if let Some(schedule) = &first.scenario.textbook {
        Theory::of(schedule).write(page);
        page.rule("What each level does with it");
    }
    let detail = page.detail;
    if !page.embed(|| player::of_runs(&runs.iter().collect_vec(), detail)) {
        levels(runs, page);
    }
    if !first.scenario.heading.lesson.is_empty() {
        page.gap();
        page.paragraph(&format!("Lesson: {}", first.scenario.heading.lesson));
    }
}

/// Levels with the same story are told once.
fn levels(runs: &[Run], page: &mut Page) {
    if runs.len() > 1 {
        let header = ["level", "outcome", "invariants", "serializable"].map(String::from);
        page.table(
            &header,
            runs.iter().map(|run| {
                vec![
                    run.level.name.clone(),
                    words::summary(run),
                    rules(run).into(),
                    words::yes_or_no(run.replay.serializable()).into(),
                ]
            }),
        );
    }
    let (width, detail) = (page.width, page.detail);
    let told = |run: &Run| {
        let mut own = Page::new(width).in_detail(detail);
        outcome(run, &mut own);
        own.finish()
    };
    let stories: Vec<String> = runs.iter().map(told).collect();
    for (at, run) in
        runs.iter().enumerate().filter(|(at, _)| !stories[..*at].contains(&stories[*at]))
    {
        page.rule(&words::list(
            runs.iter()
                .zip(&stories)
                .filter(|(_, story)| **story == stories[at])
                .map(|(alike, _)| &alike.level.name),
        ));
        outcome(run, page);
    }
}

fn rules(run: &Run) -> &'static str {
    let has_rules = !run.scenario.invariants.is_empty() || run.scenario.has_assertions();
    if run.breaks_a_rule() {
        "broken"
    } else if run.ending.invariants_hold.contains(&false) {
        "not judged"
    } else if has_rules {
        "hold"
    } else {
        "none"
    }
}

fn permutations(runs: &[Run], page: &mut Page) {
    let order = |run: &Run| run.scenario.steps.iter().filter_map(|step| step.name()).join(" ");
    let kind = |run: &Run| (run.level.name.clone(), words::summary(run));
    let kinds: Vec<&Run> = runs
        .iter()
        .unique_by(|run| kind(run))
        .sorted_by_key(|run| run.verdict() != Verdict::Wrong)
        .collect();
    let header = ["level", "outcome", "permutations", "the first of them"].map(String::from);
    let row = |first: &&Run| {
        vec![
            first.level.name.clone(),
            words::summary(first),
            runs.iter().filter(|run| kind(run) == kind(first)).count().to_string(),
            order(first),
        ]
    };
    page.table(&header, kinds.iter().map(row));
    for run in kinds.into_iter().take(PERMUTATIONS_SHOWN) {
        page.rule(&words::shorten(&order(run), page.width.saturating_sub(8).max(8)));
        outcome(run, page);
    }
}

/// One run: what happened, what it left, and the three verdicts.
pub fn outcome(run: &Run, page: &mut Page) {
    let detail = page.detail;
    if !page.embed(|| player::of_runs(&[run], detail)) {
        timeline::write(run, page);
        conclusion(run, page);
    }
}

fn conclusion(run: &Run, page: &mut Page) {
    page.gap();
    state::write(run, page);
    page.gap();
    verdicts::write(run, page);
    if page.medium == Medium::Markdown && !run.graph.findings.is_empty() {
        page.verbatim("mermaid", |page| page.line(&diagram::mermaid(std::slice::from_ref(run))));
    }
    page.gap();
    let tone = verdicts::tone(run);
    let doubt = if run.verdict() == Verdict::Undecided {
        ". Nothing was found wrong, but not everything could be checked."
    } else {
        ""
    };
    page.styled(tone, &format!("Verdict: {}{doubt}", verdicts::headline(run)));
}

/// What happens once this many steps are due, and what the engine then holds. One more than all
/// steps gives the verdict.
pub fn frame(run: &Run, frame: usize, page: &mut Page) {
    let (scenario, now) = (&run.scenario, run.frames.get(frame - 1));
    page.rule(&format!(
        "{}: {}",
        run.level.name,
        now.map_or("the end".into(), |_| format!("step {frame} of {}", run.frames.len()))
    ));
    let entries = timeline::entries(run, page.detail)
        .into_iter()
        .filter(|entry| entry.frame == frame)
        .collect_vec();
    if let Some(step) =
        scenario.steps.get(frame - 1).filter(|step| entries.is_empty() && step.cue().is_none())
    {
        page.paragraph(&format!(
            "{} is waiting, so this must wait too: {}",
            scenario.session_name(step.session),
            step.text
        ));
    }
    for entry in entries {
        page.title(&format!("{}: {}", scenario.sessions[entry.lane].name, entry.statement));
        entry.results.iter().chain(&entry.why).for_each(|line| page.hanging("  ", "    ", line));
    }
    match now.map(|now| &now.inside) {
        Some(Some(held)) => inside::write(run, held, page),
        Some(None) => {}
        None => conclusion(run, page),
    }
}
