//! What comes along when SQL is pasted from a web page, a terminal or a log.

use std::ops::Range;

use crate::sql::token::{self, Kind, Token};

/// Word processors and web pages add these. Outside quotes, they can only be meant as space or as nothing.
fn stand_in(character: char) -> Option<&'static str> {
    match character {
        '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{ad}' | '\u{200e}' | '\u{200f}' => Some(""),
        _ if character.is_whitespace() && !character.is_ascii() => Some(" "),
        _ => None,
    }
}

/// The text without them, if it has any outside its strings and quoted names.
pub fn without_invisibles(text: &str) -> Option<String> {
    text.chars().find_map(stand_in)?;
    let tokens = token::lex(&without_hash_comments(text)).ok()?.tokens;
    let is_quoted = |token: &&Token| {
        token.text().is_some() || (token.name().is_some() && token.word().is_none())
    };
    let mut quoted = tokens.iter().filter(is_quoted).map(|token| &token.span).peekable();
    let mut clean = String::new();
    for (at, character) in text.char_indices() {
        while quoted.next_if(|span| span.end <= at).is_some() {}
        match stand_in(character).filter(|_| quoted.peek().is_none_or(|span| at < span.start)) {
            Some(stand_in) => clean += stand_in,
            None => clean.push(character),
        }
    }
    (clean != text).then_some(clean)
}

/// Blanks MySQL's `# comments` between statements. It comes before lexing, since a quote in one would
/// start a string. No statement of PostgreSQL's starts with that sign, so these are the only ones
/// that are comments in any dialect. For the others there is [`token::after_hash_comments`].
pub fn without_hash_comments(text: &str) -> String {
    let (mut own, mut from) = (text.to_owned(), 0);
    for (at, _) in text.match_indices('#') {
        let before = text[..at].trim_end_matches([' ', '\t']);
        if at < from || !(before.is_empty() || before.ends_with(['\n', ';'])) {
            continue;
        }
        // Where this ends in the sign, that is in no string and no other comment.
        let Ok(lexed) = token::lex(&own[from..=at]) else { continue };
        if let [.., last] = &lexed.tokens[..]
            && last.span.start == at - from
            && lexed.tokens.iter().rev().nth(1).is_none_or(|token| token.kind == Kind::SemiColon)
        {
            from = text[at..].find('\n').map_or(text.len(), |length| at + length);
            own.replace_range(at..from, &" ".repeat(from - at));
        }
    }
    own
}

/// Something in a statement that is no SQL.
pub struct Litter {
    pub span: Range<usize>,
    pub message: &'static str,
    pub help: &'static str,
}

pub fn typographic_quote(text: &str, tokens: &[Token]) -> Option<Litter> {
    let starts = |token: &Token, signs: &[char]| text[token.span.clone()].starts_with(signs);
    let quote = tokens.iter().find(|token| starts(token, &['‘', '’', '“', '”', '„']))?;
    // In MySQL's names and comments, it may be meant.
    tokens.iter().all(|token| !starts(token, &['`', '#'])).then(|| Litter {
        span: quote.span.clone(),
        message: "this is a typographic quote",
        help: "SQL has ' around a string, and \" around a name",
    })
}

/// Why these tokens have no semicolon after them, where it has not just been forgotten.
pub fn instead_of_semicolon(text: &str, tokens: &[Token], has_label: bool) -> Option<Litter> {
    let (first, last) = (tokens.first()?, tokens.last()?);
    let litter =
        |token: &Token, message, help| Some(Litter { span: token.span.clone(), message, help });
    let line = text[..last.span.end].rsplit('\n').next().unwrap_or_default().trim();
    let is_tag = |token: &Token| {
        token.word().is_some_and(|word| word.chars().all(|c| c.is_ascii_uppercase()))
    };
    let is_answer = (is_tag(first)
        && tokens[1..].iter().all(|token| matches!(token.kind, Kind::Number(..))))
        || [" row)", " rows)", " sec)"].iter().any(|ending| line.ends_with(ending));
    if let Some(backslash) = tokens.iter().find(|token| token.kind == Kind::Backslash) {
        litter(
            backslash,
            "this is a command for psql or mysql, and not SQL",
            "end the statement with a semicolon. Each column that it returns becomes a variable, as with \\gset",
        )
    } else if line.eq_ignore_ascii_case("go") {
        litter(
            last,
            "GO is a command for sqlcmd, and not SQL",
            "end each statement with a semicolon",
        )
    } else if first.is_any("alias args") && tokens.get(1).is_some_and(|next| next.kind == Kind::Eq)
    {
        litter(
            first,
            "this is a part of Django's log, and not SQL",
            "isolab import makes a scenario of the log as it is",
        )
    } else if is_answer && !has_label {
        litter(
            first,
            "this has no semicolon, and looks like what a client printed in answer",
            "keep only the statements, each with its semicolon",
        )
    } else {
        None
    }
}
