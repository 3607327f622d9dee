//! What may well be a slip of the pen. It could be meant, so the file is still played.

use std::ops::Range;

use index_vec::IndexVec;
use itertools::Itertools;

use super::{Session, Step};
use crate::engine::SessionId;

#[derive(Clone, Debug)]
pub struct Warning {
    pub message: String,
    pub span: Range<usize>,
    /// Why a search cannot say safe, where a slip would leave something unchecked.
    pub doubt: Option<&'static str>,
}

/// A guarded COMMIT skips what is left of its transaction. Where no plain COMMIT or ROLLBACK marks
/// the end of that, the statements that follow were probably meant to come after it.
pub fn of_guarded_commits(sessions: &IndexVec<SessionId, Session>, steps: &[Step]) -> Vec<Warning> {
    let first_skipped = |stretch: &[&Step]| {
        let last_end = stretch.iter().rposition(|step| step.ends_transaction())?;
        let is_open = !stretch[last_end].always_ends() && stretch.iter().any(|step| step.commits());
        let mut after = stretch[last_end + 1..].iter();
        let skipped = after.find(|step| step.command().is_some() && !step.begins())?;
        is_open.then(|| skipped.span.clone())
    };
    let of_session = |session| {
        let program = steps.iter().filter(|step| step.session == Some(session)).collect_vec();
        program.split_inclusive(|step| step.begins() || step.always_ends()).find_map(first_skipped)
    };
    let warning = |span| {
        Warning {
        message: "this is skipped once a guarded COMMIT or ROLLBACK above it has run. If it comes after the transaction, end that with a plain COMMIT".into(),
        span,
        doubt: Some("a guarded COMMIT skips statements that look meant to come after it"),
    }
    };
    sessions.indices().filter_map(of_session).unique().map(warning).collect()
}

/// `mentions` has a session and a place for each time that a label names it.
pub fn of_labels(
    sessions: &IndexVec<SessionId, Session>,
    steps: &[Step],
    mentions: &[(SessionId, Range<usize>)],
) -> Vec<Warning> {
    const RULE_WORDS: &str = "inv check checks assert assertion rule rules constraint ensure expect verify require postcondition";
    let mentions_of =
        |session: SessionId| mentions.iter().filter(move |(named, _)| *named == session);
    let warning = |(session, Session { name, .. }): (SessionId, &Session)| {
        let lower = name.to_lowercase();
        let mut own = steps.iter().filter(|step| step.session == Some(session));
        let is_condition =
            |step: &Step| step.statements().iter().any(|query| query.facts.is_condition);
        let hides_rule = (lower.len() > 7 && strsim::damerau_levenshtein(&lower, "invariant") <= 2)
            || (RULE_WORDS.split(' ').any(|word| word == lower) && own.all(is_condition));
        let is_meant = |(other, known): &(SessionId, &Session)| {
            mentions_of(session).count() == 1
                && mentions_of(*other).count() > 1
                && is_slip(&lower, &known.name.to_lowercase())
        };
        let message = if hides_rule {
            format!(
                "`{name}:` is a session, so its query is not checked as a rule. Did you mean `invariant:`?"
            )
        } else {
            let (_, meant) = sessions.iter_enumerated().find(is_meant)?;
            format!(
                "`{name}:` is used once, and is a session of its own. Did you mean `{}:`?",
                meant.name
            )
        };
        let doubt = hides_rule
            .then_some("a label looks meant as `invariant:`, and its rule was not checked");
        Some(Warning { message, span: mentions_of(session).next()?.1.clone(), doubt })
    };
    sessions.iter_enumerated().filter_map(warning).collect()
}

/// One letter added, lost, changed or swapped. People number their sessions on purpose, as in
/// `buyer1` and `buyer2`, or `worker_a` and `worker_b`.
fn is_slip(written: &str, meant: &str) -> bool {
    let stem = |name: &str| {
        let name = name.replace(|c: char| c.is_ascii_digit(), "");
        name.rsplit_once(['_', '-'])
            .filter(|(_, last)| last.len() <= 1)
            .map_or(name.clone(), |(stem, _)| stem.to_owned())
    };
    meant.chars().count() >= 3
        && stem(written) != stem(meant)
        && strsim::damerau_levenshtein(written, meant) == 1
}
