//! Labels: `alice:`, `alice, bob:`, `carol@replica:`, `invariant:` and `replica:`.

use super::Session;
use crate::sql::token::{self, Kind, Token};

pub const REPLICA: &str = "replica";

#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    Sessions(Vec<Session>),
    Invariant,
    Replica,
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
