//! Labels: `alice:`, `alice, bob:`, `carol@replica:`, `invariant:` and `replica:`.

use std::ops::Range;

use index_vec::IndexVec;

use super::{Session, Step};
use crate::engine::SessionId;
use crate::sql::token::{self, Kind, Token};

pub const REPLICA: &str = "replica";

#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    Sessions(Vec<Session>),
    Invariant,
    Replica,
}

/// A label that may well be a slip of the pen. It could be meant, so the file is still played.
#[derive(Clone, Debug)]
pub struct Warning {
    pub message: String,
    pub span: Range<usize>,
    /// If it is a slip, a rule goes unchecked.
    pub hides_rule: bool,
}

/// The label that these tokens start with, and the tokens after it.
pub fn split<'t>(text: &str, tokens: &'t [Token]) -> Option<(Result<Label, String>, &'t [Token])> {
    let colon = tokens.iter().position(|token| token.kind == Kind::Colon)?;
    let names: Vec<&str> =
        text[token::span_of(&tokens[..colon])].split(',').map(str::trim).collect();
    let is_name = |name: &&str| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "_-@".contains(c))
    };
    let takes_variable = ["select", "if", "assert", "values"].iter().any(|word| tokens[0].is(word));
    (names.iter().all(is_name) && !takes_variable).then(|| (read(&names), &tokens[colon + 1..]))
}

fn read(names: &[&str]) -> Result<Label, String> {
    let session = |written: &&str| match written.split_once('@') {
        _ if ["invariant", REPLICA].iter().any(|word| written.eq_ignore_ascii_case(word)) => {
            Err(format!("`{written}` cannot be a session's name"))
        }
        Some((name, place)) if place.eq_ignore_ascii_case(REPLICA) => {
            Ok(Session { name: name.into(), on_replica: true })
        }
        Some((_, place)) => Err(format!("a session can be `@replica`, but not `@{place}`")),
        None => Ok(Session { name: (*written).into(), on_replica: false }),
    };
    match names {
        [only] if only.eq_ignore_ascii_case("invariant") => Ok(Label::Invariant),
        [only] if only.eq_ignore_ascii_case(REPLICA) => Ok(Label::Replica),
        _ => names.iter().map(session).collect::<Result<_, _>>().map(Label::Sessions),
    }
}

/// A label in the middle of a statement, which means that a semicolon is missing before it.
pub fn stray<'t>(text: &str, tokens: &'t [Token]) -> Option<&'t Token> {
    let is_label = |pair: &&[Token]| {
        pair[0].word().is_some()
            && pair[1].kind == Kind::Colon
            && pair[0].span.end == pair[1].span.start
            && text[pair[1].span.end..].starts_with(char::is_whitespace)
    };
    // Routines have labels of their own.
    tokens.windows(2).filter(|_| !tokens[0].is("create")).find(is_label).map(|pair| &pair[0])
}

/// `mentions` has a session and a place for each time that a label names it.
pub fn question(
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
        Some(Warning { message, span: mentions_of(session).next()?.1.clone(), hides_rule })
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
