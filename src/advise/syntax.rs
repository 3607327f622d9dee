//! The clauses of a statement as they are written, so that a fix can keep the author's spelling.

use std::ops::Range;

use itertools::Itertools;

use crate::engine::TableInfo;
use crate::scenario::{Step, Template};
use crate::sql::command::Command;
use crate::sql::token::{self, Kind, Token};

/// The words that end one clause by starting another.
const CLAUSES: &str =
    "from set where group having order limit offset for lock returning values union";

pub struct Syntax<'a> {
    template: &'a Template,
    pub tokens: Vec<Token>,
}

/// A column of a result, which becomes a variable.
pub struct Selected<'t> {
    pub name: String,
    pub expr: &'t [Token],
}

/// With each name in backticks as one token.
pub fn tokens(sql: &str) -> Vec<Token> {
    let mut tokens = token::lex(sql).unwrap_or_default().tokens;
    while let Some([open, close]) =
        tokens.iter().positions(|token| token.kind == Kind::Char('`')).next_array()
    {
        let span = tokens[open].span.start..tokens[close].span.end;
        let kind = Kind::make_word(&sql[span.start + 1..span.end - 1], Some('`'));
        tokens.splice(open..=close, [Token { kind, span }]);
    }
    tokens
}

pub fn is_named(token: &Token, name: &str) -> bool {
    token.name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// In lower case, if the tokens are just a column, with or without its table.
pub fn column(tokens: &[Token]) -> Option<String> {
    match tokens {
        [name] | [_, Token { kind: Kind::Period, .. }, name] => {
            name.name().map(|name| name.to_lowercase())
        }
        _ => None,
    }
}

/// The variable that the tokens start with, in lower case.
pub fn variable(tokens: &[Token]) -> Option<String> {
    match tokens {
        [colon, name, ..] if colon.kind == Kind::Colon && colon.span.end == name.span.start => {
            name.name().map(|name| name.to_lowercase())
        }
        _ => None,
    }
}

pub fn variables(tokens: &[Token]) -> impl Iterator<Item = String> {
    (0..tokens.len()).filter_map(|at| variable(&tokens[at..]))
}

/// The tests that are joined by AND, or the whole condition if it has an OR.
pub fn conjuncts(condition: &[Token]) -> Vec<&[Token]> {
    if let Some((inner, [])) =
        token::bracketed(condition).as_ref().map(|(items, rest)| (items, *rest))
        && let [only] = inner[..]
        && !only[0].is("select")
    {
        return conjuncts(only);
    }
    let (mut depth, mut in_range) = (0, false);
    let has_or = token::find_outermost(condition, &["or"]).is_some();
    let parts = condition.split(|word| {
        depth += word.nesting();
        in_range |= depth == 0 && word.is("between");
        !has_or && depth == 0 && word.is("and") && !std::mem::take(&mut in_range)
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// The two sides of a test or an assignment, and the operator between them.
pub fn sides(test: &[Token]) -> Option<(&[Token], &Kind, &[Token])> {
    let mut depth = 0;
    let at = test.iter().position(|token| {
        depth += token.nesting();
        depth == 0
            && matches!(
                token.kind,
                Kind::Eq
                    | Kind::Neq
                    | Kind::Lt
                    | Kind::LtEq
                    | Kind::Gt
                    | Kind::GtEq
                    | Kind::Overlap
            )
    })?;
    Some((&test[..at], &test[at].kind, &test[at + 1..]))
}

impl<'a> Syntax<'a> {
    pub fn new(template: &'a Template) -> Self {
        Self { template, tokens: tokens(&template.text) }
    }

    /// Of a step that is one query or write.
    pub fn of(step: &'a Step) -> Option<Self> {
        let [statement] = step.statements() else { return None };
        (statement.command == Command::Data).then(|| Self::new(&statement.sql))
    }

    pub fn is(&self, verb: &str) -> bool {
        token::starts_with(&self.tokens, &[verb])
    }

    pub fn text(&self, tokens: &[Token]) -> &'a str {
        &self.template.text[token::span_of(tokens)]
    }

    /// In the scenario's file.
    pub fn span(&self, tokens: &[Token]) -> Range<usize> {
        let (own, base) = (token::span_of(tokens), self.template.span.start);
        base + own.start..base + own.end
    }

    pub fn end_of(&self, tokens: &[Token]) -> Range<usize> {
        self.span(tokens).end..self.span(tokens).end
    }

    /// What follows this word of the outermost statement, up to the next clause.
    pub fn clause(&self, word: &str) -> Option<&[Token]> {
        let rest = &self.tokens[token::find_outermost(&self.tokens, &[word])? + 1..];
        let ends = CLAUSES.split(' ').filter_map(|next| token::find_outermost(rest, &[next]));
        // In `IS DISTINCT FROM`, the word starts nothing.
        let end = ends.filter(|end| *end == 0 || !rest[end - 1].is("distinct")).min();
        Some(&rest[..end.unwrap_or(rest.len())])
    }

    /// The only table that a SELECT reads, or the one that an UPDATE or an INSERT writes: its number and its name.
    pub fn table(&self, tables: &[TableInfo]) -> Option<(usize, &[Token])> {
        let source = self.clause(if self.is("update") {
            "update"
        } else if self.is("insert") {
            "into"
        } else {
            "from"
        })?;
        let length = if source.get(1).is_some_and(|dot| dot.kind == Kind::Period) { 3 } else { 1 };
        let (name, rest) = source.split_at_checked(length)?;
        let is_alone = self.is("insert")
            || (rest.is_empty() && (!self.is("update") || self.clause("from").is_none()));
        let number =
            tables.iter().position(|table| is_named(&name[length - 1], &table.bare_name()))?;
        is_alone.then_some((number, name))
    }

    pub fn selected(&self) -> Vec<Selected<'_>> {
        let item = |whole| {
            let whole: &[Token] = whole;
            let (name, expr) = match whole {
                [expr @ .., keyword, alias] if keyword.is("as") => (alias.name(), expr),
                [call, open, ..] if open.kind == Kind::LParen => (call.name(), whole),
                _ => (column(whole), whole),
            };
            Selected { name: name.unwrap_or_default().to_lowercase(), expr }
        };
        token::listed(self.clause("select").filter(|_| self.is("select")).unwrap_or_default())
            .map(item)
            .collect()
    }

    /// Each column that SET assigns, with its value.
    pub fn assignments(&self) -> Vec<(String, &[Token])> {
        let items = token::listed(self.clause("set").unwrap_or_default()).filter_map(sides);
        items.filter_map(|(target, _, value)| Some((column(target)?, value))).collect()
    }

    /// Each column that WHERE equates with something, with that.
    pub fn equalities(&self) -> Vec<(String, &[Token])> {
        let tests =
            conjuncts(self.clause("where").unwrap_or_default()).into_iter().filter_map(sides);
        tests
            .filter(|(_, operator, _)| **operator == Kind::Eq)
            .filter_map(|(left, _, right)| Some((column(left)?, right)))
            .collect()
    }

    /// The text of the tokens, where `change` may replace some. It gives how many, and with what.
    pub fn rewritten(
        &self,
        tokens: &[Token],
        change: impl Fn(&[Token], usize) -> Option<(usize, String)>,
    ) -> String {
        let (mut text, mut copied, mut at) = (String::new(), token::span_of(tokens).start, 0);
        while at < tokens.len() {
            let (length, new) =
                change(tokens, at).map_or((1, None), |(length, new)| (length, Some(new)));
            if let Some(new) = new {
                text += &self.template.text[copied..tokens[at].span.start];
                text += &new;
                copied = tokens[at + length - 1].span.end;
            }
            at += length;
        }
        text + &self.template.text[copied..token::span_of(tokens).end]
    }

    /// With these in place of variables.
    pub fn substituted(&self, tokens: &[Token], value: impl Fn(&str) -> Option<String>) -> String {
        self.rewritten(tokens, |tokens, at| Some((2, value(&variable(&tokens[at..])?)?)))
    }
}

/// A condition in a form that AND can follow.
pub fn as_conjunct(condition: &str) -> String {
    match token::find_outermost(&tokens(condition), &["or"]) {
        Some(_) => format!("({condition})"),
        None => condition.to_owned(),
    }
}
