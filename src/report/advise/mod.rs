//! What `advise` recommends, as text.

pub mod json;
mod spellings;

use itertools::Itertools;
use similar::{Change, ChangeTag, TextDiff};

use super::explore::caveats;
use super::layout::page::{Detail, Tone};
use super::run::{remarks, text};
use super::{Medium, Page, explore, words};
use crate::advise::{Advice, Remedy, Trial, Variation, Varied};
use crate::check::EdgeKind;
use crate::engine::Identity;
use crate::explore::{Exploration, Finding, Kind};
use crate::scenario::Cue;

/// How many fixes, and how many failures, a brief report shows.
const SHOWN: usize = 3;
/// A brief report leaves out a longer counterexample.
const TURNS_SHOWN: usize = 16;
/// For what stands under a fix's number.
const INDENT: &str = "     ";
/// How many unchanged lines a diff shows between two changes.
const LINES_BETWEEN: usize = 3;

fn diff<'a>(advice: &'a Advice, trial: &'a Trial) -> TextDiff<'a, 'a, 'a, str> {
    TextDiff::from_lines(&advice.original.file.text, &trial.scenario.file.text)
}

fn show_diff(advice: &Advice, trial: &Trial, page: &mut Page) {
    let diff = diff(advice, trial);
    let is_same = |change: &Change<&str>| change.tag() == ChangeTag::Equal;
    let (all, mut changes) = (diff.iter_all_changes().collect_vec(), Vec::new());
    let stretches = all.chunk_by(|a, b| is_same(a) == is_same(b)).collect_vec();
    for (at, stretch) in stretches.iter().enumerate() {
        let lines = stretch.iter().map(|change| (change.tag(), change.value().trim_end()));
        match is_same(&stretch[0]) {
            true if at == 0 || at + 1 == stretches.len() => {}
            true if stretch.len() > LINES_BETWEEN => changes.push((ChangeTag::Equal, "…")),
            _ => changes.extend(lines),
        }
    }
    let indent = if page.medium == Medium::Terminal { INDENT } else { "" };
    if !changes.is_empty() {
        page.verbatim("diff", |page| {
            for (tag, line) in changes {
                page.hanging(&format!("{indent}{tag} "), &format!("{indent}    "), line);
            }
        });
    }
}

fn waiters(trial: &Trial) -> Vec<&str> {
    trial
        .exploration
        .waiting_steps
        .iter()
        .map(|step| trial.scenario.session_name(trial.scenario.steps[*step].session))
        .unique()
        .collect()
}

fn cost(trial: &Trial) -> String {
    let (waiters, retry_on) = (waiters(trial), &trial.exploration.retry_on);
    let waits = if waiters.is_empty() {
        "nobody waits".into()
    } else {
        format!("{} may wait", words::list(waiters))
    };
    let retries = if retry_on.is_empty() && trial.exploration.met.has_retry {
        "the script's own retry may run".into()
    } else if retry_on.is_empty() {
        "nothing needs a retry".into()
    } else {
        format!("retry on {}", words::list(retry_on))
    };
    let may_give_up =
        if trial.exploration.met.gave_up.is_empty() { "" } else { "; retries can run out" };
    format!("{waits}; {retries}{may_give_up}")
}

/// A finding's schedule in a line: who does what, in turn.
fn counterexample(finding: &Finding) -> String {
    let scenario = &finding.scenario;
    let verb = |step: &crate::scenario::Step| {
        let sql = step.statements().first().map(|statement| &*statement.sql.text);
        sql.or(step.cue().map(Cue::word))?.split_whitespace().next().map(str::to_uppercase)
    };
    let sent = finding.run.as_ref().ok().map(|run| run.trace.statuses(scenario));
    let steps = scenario
        .steps
        .iter_enumerated()
        .filter(|(at, _)| sent.as_ref().is_none_or(|statuses| !statuses[*at].skipped))
        .map(|(_, step)| step);
    let turns = steps
        .filter_map(|step| Some((step.session, verb(step)?)))
        .chunk_by(|(session, _)| *session);
    turns
        .into_iter()
        .map(|(session, mut verbs)| {
            format!(
                "{}: {}",
                scenario.session_name(session),
                verbs.by_ref().map(|(_, verb)| verb).join(", ")
            )
        })
        .join(" → ")
}

fn variation(varied: &Varied) -> String {
    match &varied.variation {
        Variation::Doubled(name) => format!("session {name} doubled"),
        Variation::OtherAmounts => "other amounts in the steps".into(),
        Variation::OtherRows => "other amounts in the first rows".into(),
    }
}

/// What else a fix was tried on, and what came of that.
fn also_tried(trial: &Trial) -> Option<String> {
    let named = |varied: &Varied| {
        let rule = |kind: &Kind| if *kind == Kind::Invariant { "invariants" } else { "assertions" };
        match &varied.disregarded[..] {
            [] => variation(varied),
            kinds => format!(
                "{} (leaving out the {}, which then break even one after another)",
                variation(varied),
                words::list(kinds.iter().map(rule))
            ),
        }
    };
    let (held, others): (Vec<_>, Vec<_>) =
        trial.variations.iter().partition(|varied| varied.exploration.is_safe());
    let held = (!held.is_empty()).then(|| {
        format!("It also holds with {}.", held.into_iter().map(named).join(", and with "))
    });
    let other = |varied: &Varied| match &varied.exploration {
        found if !found.findings.is_empty() => format!(
            "With {} there is another race, over other tables: {}.",
            named(varied),
            explore::result(found)
        ),
        found if found.undecided.is_some() => format!("With {} it is undecided.", named(varied)),
        found => format!(
            "With {}, nothing was found in {}, but not every order was tried.",
            named(varied),
            words::count(found.executed as usize, "run")
        ),
    };
    let has_no_amounts =
        trial.variations.iter().all(|varied| matches!(varied.variation, Variation::Doubled(_)));
    let untried = has_no_amounts.then(|| "No other amounts were tried.".to_owned());
    (trial.remedies != [Remedy::Nothing])
        .then(|| held.into_iter().chain(others.into_iter().map(other)).chain(untried).join(" "))
}

/// The search that speaks against a trial: a variation's, if one refutes it.
fn failed_search(trial: &Trial) -> &Exploration {
    trial.refutation().map_or(&trial.exploration, |varied| &varied.exploration)
}

fn why_not(trial: &Trial) -> String {
    let exploration = &trial.exploration;
    if let Some(varied) = trial.refutation() {
        return format!(
            "It fits only these sessions and values. With {}: {}.",
            variation(varied),
            explore::result(&varied.exploration)
        );
    }
    let Some(finding) = exploration.findings.first() else {
        return match exploration.undecided {
            _ if trial.confirmed == Some(false) => {
                "It held here, but not on the engine that was asked to confirm it.".into()
            }
            Some(reason) => format!("Not proved: {reason}."),
            None => format!(
                "Not proved: nothing was found in {}, but the search reached its bound.",
                explore::coverage(exploration)
            ),
        };
    };
    let stale_reads = finding.run.iter().flat_map(|run| {
        let edges = run.graph.findings.iter().flat_map(|cycle| &cycle.edges);
        edges.filter(|read| read.edge.kind == EdgeKind::Rw).map(|read| &run.trace.ops[read.from_op])
    });
    let locked_nothing = { stale_reads }.any(|op| {
        op.facts().locks_rows
            && op.reply.outcome.as_ref().is_ok_and(|answer| answer.count == Some(0))
    });
    let is_row_lock = matches!(trial.remedies[..], [Remedy::LockForUpdate | Remedy::LockForShare]);
    let reason = if locked_nothing && is_row_lock {
        " The result is empty, so there is no row to lock."
    } else {
        ""
    };
    format!("Still wrong: {}.{reason}", explore::result(exploration))
}

/// Why there is no fix, if there is none.
fn dead_end(advice: &Advice) -> Option<String> {
    let is_unproved = advice.trials.iter().any(|trial| trial.exploration.findings.is_empty());
    let strongest = advice
        .trials
        .iter()
        .filter(|trial| matches!(trial.remedies[0], Remedy::Nothing | Remedy::Level(_)))
        .max_by_key(|trial| trial.exploration.level.isolation)?;
    let remarks = strongest
        .exploration
        .findings
        .iter()
        .flat_map(|finding| &finding.run)
        .filter(|run| run.without_ssi.is_none())
        .flat_map(remarks::of)
        .unique()
        .join(" ");
    advice.fixes().next().is_none().then(|| match is_unproved {
        true => "No fix could be proved.".to_owned(),
        false => format!(
            "Nothing that was tried helps. Even at {}: {}. {remarks}",
            strongest.exploration.level.spoken(),
            explore::result(&strongest.exploration)
        ),
    })
}

pub fn text(advice: &Advice, engine: &Identity, second: Option<&Identity>, page: &mut Page) {
    text::heading(&advice.original, engine, page);
    trials(advice, second, page, |_, _| {});
}

fn show_fix(
    number: usize,
    advice: &Advice,
    trial: &Trial,
    second: Option<&Identity>,
    page: &mut Page,
) {
    let level = trial.exploration.level;
    let is_about_level = |remedy: &Remedy| matches!(remedy, Remedy::Nothing | Remedy::Level(_));
    let stays = if trial.remedies.iter().any(is_about_level) {
        String::new()
    } else if words::own_level(&trial.scenario, level).is_some() {
        ", at the levels that the script sets".into()
    } else {
        format!(", at {}", level.spoken())
    };
    page.hanging(&format!("{number:>2}.  "), INDENT, &format!("{}{stays}", trial.summary));
    show_diff(advice, trial, page);
    let confirmed = match (second, trial.confirmed) {
        (Some(second), Some(_)) => format!(", and confirmed on {}", words::engine(second)),
        (Some(second), None) => format!(", but could not be checked in full on {}", second.name),
        (None, _) => String::new(),
    };
    let (coverage, cost) = (explore::coverage(&trial.exploration), cost(trial));
    page.hanging(INDENT, INDENT, &format!("Holds in {coverage}{confirmed}. Cost: {cost}."));
    also_tried(trial).into_iter().for_each(|tried| page.hanging(INDENT, INDENT, &tried));
}

fn show_failure(advice: &Advice, trial: &Trial, page: &mut Page) {
    page.hanging("  ✗  ", INDENT, &trial.summary);
    if page.detail == Detail::Full {
        show_diff(advice, trial, page);
    }
    page.hanging(INDENT, INDENT, &why_not(trial));
    let finding = failed_search(trial).findings.first();
    if let Some(finding) = finding.filter(|own| own.turns.len() <= page.detail.most(TURNS_SHOWN)) {
        page.hanging(INDENT, "       ", &format!("In this order: {}", counterexample(finding)));
    }
}

/// `after` may add to what is said of each trial.
pub(super) fn trials(
    advice: &Advice,
    second: Option<&Identity>,
    page: &mut Page,
    after: impl Fn(&Trial, &mut Page),
) {
    caveats::serial_errors(advice.as_it_stands().map(|trial| &trial.exploration))
        .into_iter()
        .for_each(|warning| page.bullet(&warning));
    if let Some(caveat) = advice.fixes().find_map(|trial| caveats::stale_reads(&trial.exploration))
    {
        page.styled(Tone::Unsure, &format!("In all that follows, {caveat}"));
    }
    match dead_end(advice) {
        Some(reason) => page.styled(Tone::Bad, reason.trim_end()),
        None => page.styled(Tone::Good, "What holds, least intrusive first"),
    }
    let most = page.detail.most(SHOWN);
    for (at, trial) in advice.fixes().take(most).enumerate() {
        page.gap();
        show_fix(at + 1, advice, trial, second, page);
        after(trial, page);
        spellings::show(trial, advice.profile, page);
    }
    if let Some(meaning) = caveats::meaning_of_safe(advice.fixes().map(|trial| &trial.exploration))
    {
        let has_constraint = advice
            .fixes()
            .take(most)
            .flat_map(|trial| &trial.remedies)
            .any(|remedy| remedy.is_constraint());
        let on_indexes = if has_constraint {
            " Before adding an index or a constraint, check that it is true of all your data."
        } else {
            ""
        };
        page.gap();
        page.paragraph(&format!("{meaning}{on_indexes}"));
    }
    for (at, trial) in advice.failures().take(most).enumerate() {
        page.gap();
        if at == 0 {
            page.title("What does not");
            page.gap();
        }
        show_failure(advice, trial, page);
        after(trial, page);
    }
    let [hold, fail] =
        [advice.fixes().count(), advice.failures().count()].map(|all| all.saturating_sub(most));
    if hold + fail > 0 {
        page.gap();
        page.paragraph(&format!("--verbose has the rest of what was tried: {hold} more that held, and {fail} more that did not."));
    }
}
