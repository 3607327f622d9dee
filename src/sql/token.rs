//! SQL text as tokens that remember their bytes, and scripts as statements.

use std::ops::Range;

use sqlparser::dialect::{Dialect, PostgreSqlDialect};
pub use sqlparser::tokenizer::Token as Kind;
use sqlparser::tokenizer::{Location, Tokenizer, Whitespace};

use super::SqlError;

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Range<usize>,
}

impl Token {
    /// The text of an unquoted word.
    pub fn word(&self) -> Option<&str> {
        match &self.kind {
            Kind::Word(word) if word.quote_style.is_none() => Some(&word.value),
            _ => None,
        }
    }

    pub fn is(&self, keyword: &str) -> bool {
        self.word().is_some_and(|word| word.eq_ignore_ascii_case(keyword))
    }

    /// `keywords` are separated by spaces.
    pub fn is_any(&self, keywords: &str) -> bool {
        let Some(word) = self.word() else { return false };
        keywords.split_ascii_whitespace().any(|keyword| word.eq_ignore_ascii_case(keyword))
    }

    /// The name that this token stands for: folded to lower case unless it is quoted.
    pub fn name(&self) -> Option<String> {
        match &self.kind {
            Kind::Word(word) if word.quote_style.is_some() => Some(word.value.clone()),
            Kind::Word(word) => Some(word.value.to_ascii_lowercase()),
            _ => None,
        }
    }

    /// What a string literal holds.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::SingleQuotedString(text)
            | Kind::EscapedStringLiteral(text)
            | Kind::UnicodeStringLiteral(text)
            | Kind::NationalStringLiteral(text) => Some(text),
            Kind::DollarQuotedString(quoted) => Some(&quoted.value),
            _ => None,
        }
    }

    /// For where a name may be written as a string.
    pub fn name_or_text(&self) -> Option<String> {
        self.name().or_else(|| self.text().map(str::to_owned))
    }

    /// How this token changes the depth of parentheses.
    pub fn nesting(&self) -> i32 {
        match self.kind {
            Kind::LParen => 1,
            Kind::RParen => -1,
            _ => 0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub text: String,
    pub span: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Lexed {
    pub tokens: Vec<Token>,
    pub comments: Vec<Comment>,
}

#[derive(Debug)]
pub struct LexError {
    pub message: String,
    pub offset: usize,
}

impl From<LexError> for SqlError {
    fn from(error: LexError) -> Self {
        Self::syntax(error.message)
    }
}

pub fn lex(text: &str) -> Result<Lexed, LexError> {
    lex_in(&PostgreSqlDialect {}, text)
}

pub fn lex_in(dialect: &dyn Dialect, text: &str) -> Result<Lexed, LexError> {
    let mut cursor = Cursor::new(text);
    let found = Tokenizer::new(dialect, text).tokenize_with_location().map_err(|error| {
        LexError { offset: cursor.seek(error.location), message: error.message }
    })?;
    let mut lexed = Lexed::default();
    for token in found {
        let span = cursor.seek(token.span.start)..cursor.seek(token.span.end);
        match token.token {
            Kind::Whitespace(
                Whitespace::SingleLineComment { comment: text, .. }
                | Whitespace::MultiLineComment(text),
            ) => lexed.comments.push(Comment { text: text.trim().to_owned(), span }),
            Kind::Whitespace(_) => {}
            kind => lexed.tokens.push(Token { kind, span }),
        }
    }
    Ok(lexed)
}

/// Turns the tokenizer's lines and columns, asked for in rising order, into byte offsets.
struct Cursor<'a> {
    rest: std::str::Chars<'a>,
    at: Location,
    offset: usize,
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Self {
        Self { rest: text.chars(), at: Location::new(1, 1), offset: 0 }
    }

    fn seek(&mut self, target: Location) -> usize {
        while self.at < target {
            let Some(next) = self.rest.next() else { break };
            self.offset += next.len_utf8();
            self.at = match next {
                '\n' => Location::new(self.at.line + 1, 1),
                _ => Location::new(self.at.line, self.at.column + 1),
            };
        }
        self.offset
    }
}

/// Splits at semicolons, except those inside the `BEGIN ... END` body of a trigger or routine, or
/// among the actions of a rule.
pub fn statements(tokens: &[Token]) -> Vec<&[Token]> {
    let mut found = Vec::new();
    let (mut start, mut depth, mut has_body) = (0, 0, false);
    for (at, token) in tokens.iter().enumerate() {
        if token.kind == Kind::SemiColon && depth <= 0 {
            found.push(&tokens[start..at]);
            (start, depth, has_body) = (at + 1, 0, false);
        } else if [&["create", "rule"][..], &["create", "or", "replace", "rule"]]
            .iter()
            .any(|words| starts_with(&tokens[start..], words))
        {
            depth += token.nesting();
        } else if !has_body {
            has_body = at - start <= 3
                && tokens[start].is("create")
                && token.is_any("trigger function procedure");
        } else if token.is("begin") || (token.is("case") && !tokens[at - 1].is("end")) {
            depth += 1;
        } else if token.is("end") {
            let closes_branch = |next: &Token| next.is_any("if loop while repeat");
            depth -= i32::from(!tokens.get(at + 1).is_some_and(closes_branch));
        }
    }
    found.push(&tokens[start..]);
    found.retain(|statement| !statement.is_empty());
    found
}

/// The strings that hold code: that of a `DO`, or the body of the routine that a statement defines.
pub fn bodies(tokens: &[Token]) -> impl Iterator<Item = &str> {
    let is_block = starts_with(tokens, &["do"]);
    let is_routine = starts_with(tokens, &["create"])
        && tokens.iter().take(4).any(|token| token.is_any("function procedure"));
    let is_body = move |pair: &&[Token]| {
        (is_block && !pair[0].is("language"))
            || (is_routine && (pair[0].is("as") || pair[0].text().is_some()))
    };
    tokens.windows(2).filter(is_body).filter_map(|pair| pair[1].text())
}

/// The tokens after any `# comment` lines of MySQL's that they start with. This is for one after a
/// label or inside a statement, which only the caller can tell from PostgreSQL's operator.
pub fn after_hash_comments<'t>(text: &str, mut tokens: &'t [Token]) -> &'t [Token] {
    while let Some(start) = tokens.first().map(|first| first.span.start)
        && text[start..].starts_with('#')
    {
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        tokens = &tokens[tokens.partition_point(|token| token.span.start < line_end)..];
    }
    tokens
}

/// PostgreSQL's rules leave MySQL's quotes as tokens of their own, around a plain word.
pub fn without_backticks(tokens: &[Token]) -> Vec<Token> {
    tokens.iter().filter(|token| token.kind != Kind::Char('`')).cloned().collect()
}

/// The bytes from the first token to the last.
pub fn span_of(tokens: &[Token]) -> Range<usize> {
    match (tokens.first(), tokens.last()) {
        (Some(first), Some(last)) => first.span.start..last.span.end,
        _ => 0..0,
    }
}

pub fn starts_with(tokens: &[Token], words: &[&str]) -> bool {
    tokens.len() >= words.len() && tokens.iter().zip(words).all(|(token, word)| token.is(word))
}

pub fn contains(tokens: &[Token], words: &[&str]) -> bool {
    (0..tokens.len()).any(|at| starts_with(&tokens[at..], words))
}

/// Where `words` first stand outside all parentheses.
pub fn find_outermost(tokens: &[Token], words: &[&str]) -> Option<usize> {
    let mut depth = 0;
    (0..tokens.len()).find(|&at| {
        depth += tokens[at].nesting();
        depth == 0 && starts_with(&tokens[at..], words)
    })
}

/// The first place in the outermost statement that has one of these words.
pub fn first_of(tokens: &[Token], words: &[&str]) -> Option<usize> {
    words.iter().filter_map(|word| find_outermost(tokens, &[word])).min()
}

/// Cuts at each comma that is in no parentheses or brackets.
pub fn listed(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut depth = 0;
    let separates = move |token: &Token| {
        depth += token.nesting() + i32::from(token.kind == Kind::LBracket)
            - i32::from(token.kind == Kind::RBracket);
        depth == 0 && token.kind == Kind::Comma
    };
    tokens.split(separates).filter(|item| !item.is_empty())
}

/// The items between the parentheses that `tokens` start with, and what comes after those.
pub fn bracketed(tokens: &[Token]) -> Option<(Vec<&[Token]>, &[Token])> {
    tokens.first().filter(|open| open.kind == Kind::LParen)?;
    let mut depth = 0;
    let close = tokens.iter().position(|token| {
        depth += token.nesting();
        depth == 0
    })?;
    Some((listed(&tokens[1..close]).collect(), &tokens[close + 1..]))
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whatever_is_quoted_comes_back_as_one_token(text in "[a-c'\"\\\\;\n$é😀 /*-]{1,12}") {
            let sql = format!("{} {}", quote_text(&text), quote_name(&text));
            let tokens = lex(&sql).unwrap().tokens;
            prop_assert_eq!((tokens.len(), tokens[0].text(), tokens[1].name()), (2, Some(&*text), Some(text.clone())));
            prop_assert_eq!(&sql[tokens[1].span.clone()], quote_name(&text));
        }

        #[test]
        fn a_script_splits_into_the_statements_that_it_was_joined_from(
            written in prop::collection::vec(prop::sample::select(&[
                "SELECT ';', \"é;\" /* ; */ FROM t", "DO $x$ BEGIN; $$ END $x$", "BEGIN", "END", "SELECT -- ;\n1",
                "CREATE TRIGGER g AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN 2 END; DELETE FROM t; END",
                "CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)",
                "CREATE PROCEDURE p() BEGIN IF 1 THEN SELECT 1; END IF; END",
            ][..]), 0..6),
        ) {
            let script = written.join(";\r\n;");
            let tokens = lex(&script).unwrap().tokens;
            prop_assert_eq!(statements(&tokens).into_iter().map(|tokens| &script[span_of(tokens)]).collect_vec(), written);
        }
    }
}
