//! Putting a statement's parameters in the places of `$1` or `?`.

use crate::engine::Dialect;
use crate::sql::token::{Kind, Token};

pub enum Flaw {
    Unreadable(String),
    NoValue(String),
}

/// A `$1` in a string or a comment is no token of its own, and so stays.
pub fn fill(sql: &str, values: &[String], dialect: Dialect) -> Result<String, Flaw> {
    let lexed = dialect.lex(sql).map_err(|error| Flaw::Unreadable(error.message.to_lowercase()))?;
    let tokens = lexed.tokens;
    if tokens.iter().map(Token::nesting).sum::<i32>() != 0 {
        return Err(Flaw::Unreadable("its parentheses do not match".into()));
    }
    // These keep their placeholders for later.
    if tokens.first().is_some_and(|verb| verb.is_any("prepare create")) {
        return Ok(sql.to_owned());
    }
    let (mut filled, mut copied, mut unnumbered) = (String::new(), 0, 0..);
    for token in &tokens {
        let Kind::Placeholder(placeholder) = &token.kind else { continue };
        let at = match placeholder.strip_prefix('$').map(str::parse::<usize>) {
            Some(Ok(number)) => number.checked_sub(1),
            None if placeholder == "?" && dialect != Dialect::Postgres => unnumbered.next(),
            _ => continue,
        };
        let value = at.and_then(|at| values.get(at));
        filled += &sql[copied..token.span.start];
        // `LIMIT$1` and `$1AND` must not become one word.
        if filled.ends_with(char::is_alphanumeric) {
            filled.push(' ');
        }
        filled += value.ok_or_else(|| Flaw::NoValue(placeholder.clone()))?;
        copied = token.span.end;
        if sql[copied..].starts_with(char::is_alphanumeric) {
            filled.push(' ');
        }
    }
    Ok(filled + &sql[copied..])
}
