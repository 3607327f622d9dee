//! SQL with `:name` variables in it.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use crate::error::SourceFile;
use crate::sql::token::{self, Kind, Token};

#[derive(Clone, Debug)]
pub struct Template {
    pub text: Arc<str>,
    /// Where it stands in its file.
    pub span: Range<usize>,
    pub variables: Vec<Variable>,
    /// Where that is not the scenario's own.
    pub file: Option<Arc<SourceFile>>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: Arc<str>,
    /// In the file, colon included.
    pub span: Range<usize>,
}

impl Template {
    pub(super) fn fixed(file: &SourceFile, span: Range<usize>) -> Self {
        Self { text: file.text[span.clone()].into(), span, variables: Vec::new(), file: None }
    }

    /// Strings, comments and `::` are other tokens, so they are left alone.
    pub(super) fn of(file: &SourceFile, tokens: &[Token]) -> Self {
        let variable = |at: usize| {
            let (colon, name) = (&tokens[at], tokens.get(at + 1)?);
            // In `list[1:n]`, the colon is a slice's.
            let is_slice = at >= 2
                && tokens[at - 2].kind == Kind::LBracket
                && matches!(tokens[at - 1].kind, Kind::Number(..) | Kind::Word(_));
            match &name.kind {
                Kind::Word(word)
                    if colon.kind == Kind::Colon
                        && colon.span.end == name.span.start
                        && !is_slice =>
                {
                    Some(Variable {
                        name: word.value.as_str().into(),
                        span: colon.span.start..name.span.end,
                    })
                }
                _ => None,
            }
        };
        Self {
            variables: (0..tokens.len()).filter_map(variable).collect(),
            ..Self::fixed(file, token::span_of(tokens))
        }
    }

    pub fn fill<E>(
        &self,
        mut value_of: impl FnMut(&Variable) -> Result<String, E>,
    ) -> Result<Arc<str>, E> {
        if self.variables.is_empty() {
            return Ok(self.text.clone());
        }
        let (mut filled, mut copied) = (String::new(), 0);
        for variable in &self.variables {
            filled += &self.text[copied..variable.span.start - self.span.start];
            // `LIMIT:n` must not become one word.
            if filled.ends_with(char::is_alphanumeric) {
                filled.push(' ');
            }
            filled += &value_of(variable)?;
            copied = variable.span.end - self.span.start;
        }
        Ok((filled + &self.text[copied..]).into())
    }

    /// The text with one stand-in for every variable.
    pub fn with_each(&self, stand_in: &str) -> Arc<str> {
        let Ok(sql) = self.fill(|_| Ok::<_, Infallible>(stand_in.to_owned()));
        sql
    }

    /// The word at a position that an engine reported, or all of it where that cannot be told.
    pub fn span_of_character(&self, position: Option<usize>) -> Range<usize> {
        let start =
            position.and_then(|position| self.text.char_indices().nth(position)).map(|(at, _)| at);
        let before_variables = |at: &usize| {
            self.variables.first().is_none_or(|first| self.span.start + at < first.span.start)
        };
        start.filter(before_variables).map_or(self.span.clone(), |at| {
            let length = self.text[at..].find(char::is_whitespace).unwrap_or(self.text.len() - at);
            self.span.start + at..self.span.start + at + length
        })
    }
}
