//! What `advise` recommends, as text.

pub mod json;

use itertools::Itertools;
use similar::{ChangeTag, TextDiff};

use super::explore::caveats;
use super::layout::page::Tone;
use super::run::{remarks, text};
use super::{Medium, Page, explore, words};
use crate::advise::{Advice, Remedy, Trial};
use crate::engine::Identity;
use crate::explore::Finding;
use crate::scenario::Cue;

fn diff<'a>(advice: &'a Advice, trial: &'a Trial) -> TextDiff<'a, 'a, 'a, str> {
    TextDiff::from_lines(&advice.original.file.text, &trial.scenario.file.text)
}

pub(super) fn show_diff(advice: &Advice, trial: &Trial, page: &mut Page) {
    let diff = diff(advice, trial);
    let changes =
        diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal).collect_vec();
    let indent = if page.medium == Medium::Terminal { "     " } else { "" };
    if !changes.is_empty() {
        page.verbatim("diff", |page| {
            for change in changes {
                page.hanging(
                    &format!("{indent}{} ", change.tag()),
                    &format!("{indent}    "),
                    change.value().trim_end(),
                );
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

pub(super) fn cost(trial: &Trial) -> String {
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

pub(super) fn why_not(trial: &Trial) -> String {
    let exploration = &trial.exploration;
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
    let locked_nothing = finding.run.iter().flat_map(|run| &run.trace.ops).any(|op| {
        op.facts().locks_rows
            && op.reply.outcome.as_ref().is_ok_and(|answer| answer.count == Some(0))
    });
    let is_row_lock = matches!(trial.remedy, Remedy::LockForUpdate | Remedy::LockForShare);
    let reason = if locked_nothing && is_row_lock {
        " The result is empty, so there is no row to lock."
    } else {
        ""
    };
    format!("Still wrong: {}.{reason}", explore::result(exploration))
}

/// Why there is no fix, if there is none.
pub(super) fn dead_end(advice: &Advice) -> Option<String> {
    let is_unproved = advice.trials.iter().any(|trial| trial.exploration.findings.is_empty());
    let strongest = advice
        .trials
        .iter()
        .filter(|trial| matches!(trial.remedy, Remedy::Nothing | Remedy::Level))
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
    caveats::serial_errors(advice.trials.first().map(|trial| &trial.exploration))
        .into_iter()
        .for_each(|warning| page.bullet(&warning));
    let show_diff = |trial: &Trial, page: &mut Page| show_diff(advice, trial, page);
    match dead_end(advice) {
        Some(reason) => page.styled(Tone::Bad, reason.trim_end()),
        None => page.styled(Tone::Good, "What holds, least intrusive first"),
    }
    for (at, trial) in advice.fixes().enumerate() {
        page.gap();
        let stays = if matches!(trial.remedy, Remedy::Nothing | Remedy::Level) {
            String::new()
        } else {
            format!(", at {}", trial.exploration.level.spoken())
        };
        page.hanging(&format!("{:>2}.  ", at + 1), "     ", &format!("{}{stays}", trial.summary));
        show_diff(trial, page);
        let confirmed = match (second, trial.confirmed) {
            (Some(second), Some(_)) => {
                format!(", and confirmed on {} {}", second.name, second.version)
            }
            (Some(second), None) => {
                format!(", but could not be checked in full on {}", second.name)
            }
            (None, _) => String::new(),
        };
        page.hanging(
            "     ",
            "     ",
            &format!(
                "Holds in {}{confirmed}. Cost: {}.",
                explore::coverage(&trial.exploration),
                cost(trial)
            ),
        );
    }
    if let Some(meaning) = caveats::meaning_of_safe(advice.fixes().map(|trial| &trial.exploration))
    {
        let has_index = advice.fixes().any(|trial| trial.remedy == Remedy::UniqueIndex);
        let on_indexes = if has_index {
            " Before adding an index, check that its columns really are a key of your data."
        } else {
            ""
        };
        page.gap();
        page.paragraph(&format!("{meaning}{on_indexes}"));
    }
    for (at, trial) in advice.failures().enumerate() {
        page.gap();
        if at == 0 {
            page.title("What does not");
            page.gap();
        }
        page.hanging("  ✗  ", "     ", &trial.summary);
        show_diff(trial, page);
        page.hanging("     ", "     ", &why_not(trial));
        trial.exploration.findings.first().into_iter().for_each(|finding| {
            page.hanging("     ", "       ", &format!("In this order: {}", counterexample(finding)))
        });
    }
}
