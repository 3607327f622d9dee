//! Parsing with `sqlparser`, and the few forms that it must be helped over.

use sqlparser::ast;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, TokenWithSpan, Word};

use super::token::{self, Kind, Token};
use super::{SqlError, SqlResult};

pub const MAX_NESTING: usize = 200;

/// The quote that marks a name made up by a bridge. No PostgreSQL name can carry it.
pub const BRIDGE_QUOTE: char = '[';

/// Every statement of PostgreSQL's starts with one of these.
const VERBS: &str = "abort alter analyse analyze begin call checkpoint close cluster comment commit copy create \
    deallocate declare delete discard do drop end execute explain fetch grant import insert listen load lock merge \
    move notify prepare reassign refresh reindex release reset revoke rollback savepoint security select set show \
    start table truncate unlisten update vacuum values with";

pub fn too_deep() -> SqlError {
    SqlError::limit(format!("{MAX_NESTING} levels of nesting"))
}

/// The parser lacks some of PostgreSQL's forms, so only what cannot be one is called a syntax error.
pub fn statement(sql: &str) -> SqlResult<ast::Statement> {
    parse(sql, |parser| parser.parse_statement()).map_err(|error| {
        let tokens = token::lex(sql).unwrap_or_default().tokens;
        match tokens.first().filter(|first| !first.is_any(VERBS)).and_then(Token::word) {
            Some(word) => {
                SqlError { message: format!("syntax error at or near \"{word}\""), ..error }
            }
            None => error,
        }
    })
}

/// For learning what a statement does, whichever engine it is meant for.
pub fn in_any_dialect(sql: &str) -> Option<ast::Statement> {
    statement(sql)
        .ok()
        .or_else(|| in_dialect(&MySqlDialect {}, sql))
        .or_else(|| in_dialect(&SQLiteDialect {}, sql))
}

pub fn in_dialect(dialect: &dyn Dialect, sql: &str) -> Option<ast::Statement> {
    let tokens = bridge_share_mode(token::lex_in(dialect, sql).ok()?.tokens);
    let kinds = tokens.into_iter().map(|token| token.kind).collect();
    let mut parser = Parser::new(dialect).with_recursion_limit(MAX_NESTING).with_tokens(kinds);
    parser.parse_statement().ok().filter(|_| parser.peek_token().token == Kind::EOF)
}

/// For the binder, with every name in lower case.
pub fn mysql_statement(sql: &str) -> SqlResult<ast::Statement> {
    let dialect = &MySqlDialect {};
    let mut tokens = bridge_share_mode(token::lex_in(dialect, sql)?.tokens);
    for token in &mut tokens {
        match &mut token.kind {
            Kind::Word(word) if word.quote_style.is_some() || !word.value.is_ascii() => {
                word.value = word.value.to_lowercase()
            }
            Kind::DoubleQuotedString(text) => token.kind = Kind::SingleQuotedString(text.clone()),
            Kind::StringConcat => token.kind = Kind::make_keyword("OR"),
            Kind::Overlap => token.kind = Kind::make_keyword("AND"),
            _ => {}
        }
    }
    let tokens = bridge_lock_clauses(bridge_update_list(bridge_infix_mod(tokens)));
    parse_tokens(dialect, sql, tokens, |parser| parser.parse_statement())
}

/// The parser knows MySQL's `MOD` only as a function. The word is reserved, so it is nothing else.
fn bridge_infix_mod(mut tokens: Vec<Token>) -> Vec<Token> {
    for at in 1..tokens.len() {
        let is_called = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::LParen)
            && !matches!(tokens[at - 1].kind, Kind::Number(..) | Kind::RParen);
        if tokens[at].is("mod") && !is_called && tokens[at - 1].kind != Kind::Period {
            tokens[at].kind = Kind::Mod;
        }
    }
    tokens
}

/// The parser takes MySQL's `UPDATE a, b SET` only as a join.
fn bridge_update_list(mut tokens: Vec<Token>) -> Vec<Token> {
    let is_update = token::starts_with(&tokens, &["update"]);
    let set = token::find_outermost(&tokens, &["set"]).filter(|_| is_update).unwrap_or(0);
    let mut depth = 0;
    for at in (0..set).rev() {
        depth += tokens[at].nesting();
        if depth == 0 && tokens[at].kind == Kind::Comma {
            let join = keywords(["CROSS", "JOIN"], &tokens[at]);
            tokens.splice(at..=at, join);
        }
    }
    tokens
}

/// The parser knows MySQL's `LOCK IN SHARE MODE` only by its newer name.
fn bridge_share_mode(mut tokens: Vec<Token>) -> Vec<Token> {
    while let Some(at) = (0..tokens.len())
        .find(|at| token::starts_with(&tokens[*at..], &["lock", "in", "share", "mode"]))
    {
        let newer = keywords(["FOR", "SHARE"], &tokens[at]);
        tokens.splice(at..at + 4, newer);
    }
    tokens
}

pub fn expression(sql: &str) -> SqlResult<ast::Expr> {
    parse(sql, |parser| parser.parse_expr())
}

pub fn data_type(sql: &str) -> SqlResult<ast::DataType> {
    parse(sql, |parser| parser.parse_data_type())
}

fn parse<T>(sql: &str, rule: fn(&mut Parser) -> Result<T, ParserError>) -> SqlResult<T> {
    let lexed = token::lex(sql)?;
    if token::starts_with(&lexed.tokens, &["alter", "sequence"]) {
        return Err(SqlError::unsupported("ALTER SEQUENCE"));
    }
    let tokens = bridge_lock_clauses(bridge_conflict_target(lexed.tokens, sql));
    parse_tokens(&PostgreSqlDialect {}, sql, tokens, rule)
}

fn parse_tokens<T>(
    dialect: &dyn Dialect,
    sql: &str,
    tokens: Vec<Token>,
    rule: fn(&mut Parser) -> Result<T, ParserError>,
) -> SqlResult<T> {
    // The parser hands a location back only inside its message; the column carries our offset.
    let located = tokens.into_iter().map(|Token { kind, span }| {
        let at = Location::new(1, span.start as u64 + 1);
        TokenWithSpan::new(kind, Span::new(at, at))
    });
    let mut parser = Parser::new(dialect)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(located.collect());
    let parsed = rule(&mut parser).and_then(|parsed| match parser.peek_token() {
        end if end.token == Kind::EOF => Ok(parsed),
        extra => parser.expected("the end of the statement", extra),
    });
    parsed.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
            let (message, column) =
                message.split_once(" at Line: 1, Column: ").unwrap_or((&message, ""));
            let before =
                column.parse::<usize>().ok().and_then(|column| sql.get(..column.checked_sub(1)?));
            SqlError {
                position: before.map(|before| before.chars().count()),
                ..SqlError::syntax(format!(
                    "mvcc cannot parse this: {}",
                    message.replacen("Expected:", "expected", 1).replacen("found:", "found", 1)
                ))
            }
        }
    })
}

fn keywords<const N: usize>(words: [&str; N], like: &Token) -> [Token; N] {
    words.map(|word| Token { kind: Kind::make_keyword(word), span: like.span.clone() })
}

fn made_up(value: String, like: &Token) -> Token {
    let keyword = sqlparser::keywords::Keyword::NoKeyword;
    Token {
        kind: Kind::Word(Word { value, quote_style: Some(BRIDGE_QUOTE), keyword }),
        span: like.span.clone(),
    }
}

/// The parser takes only column names in `ON CONFLICT (...)`, so each expression there travels
/// as a made-up name that holds its text.
fn bridge_conflict_target(mut tokens: Vec<Token>, sql: &str) -> Vec<Token> {
    let mut at = 0;
    while at + 3 < tokens.len() {
        let opens = token::starts_with(&tokens[at..], &["on", "conflict"])
            && tokens[at + 2].kind == Kind::LParen;
        at += if opens { 3 } else { 1 };
        while opens && at < tokens.len() {
            let end = at + level_until(&tokens[at..], |rest| rest[0].kind == Kind::Comma);
            if end > at + 1 {
                let name = made_up(sql[token::span_of(&tokens[at..end])].to_owned(), &tokens[at]);
                tokens.splice(at..end, [name]);
            }
            at += 2;
            if tokens.get(at - 1).is_none_or(|next| next.kind != Kind::Comma) {
                break;
            }
        }
    }
    tokens
}

/// The parser knows two of the four lock modes, one table after `OF`, and no `LIMIT` after the
/// clause. So each clause becomes `FOR UPDATE OF [mode].table`, once per table, at its query's end.
fn bridge_lock_clauses(mut tokens: Vec<Token>) -> Vec<Token> {
    const MODES: [&[&str]; 4] =
        [&["update"], &["share"], &["no", "key", "update"], &["key", "share"]];
    for start in (0..tokens.len()).rev() {
        if !tokens[start].is("for") {
            continue;
        }
        let Some(mode) = MODES.iter().find(|mode| token::starts_with(&tokens[start + 1..], mode))
        else {
            continue;
        };
        let mut end = start + 1 + mode.len();
        let mut tables = Vec::new();
        while end + 1 < tokens.len()
            && if tables.is_empty() {
                tokens[end].is("of")
            } else {
                tokens[end].kind == Kind::Comma
            }
        {
            tables.push(Some(tokens[end + 1].clone()));
            end += 2;
        }
        if tables.is_empty() {
            tables.push(None);
        }
        let policies: [&[&str]; 2] = [&["nowait"], &["skip", "locked"]];
        let policy_words = policies
            .iter()
            .find(|words| token::starts_with(&tokens[end..], words))
            .map_or(0, |words| words.len());
        let policy = tokens[end..end + policy_words].to_vec();
        let first = tokens[start].clone();
        let dot = Token { kind: Kind::Period, span: first.span.clone() };
        let mut clauses = Vec::new();
        for table in tables {
            clauses.extend(keywords(["FOR", "UPDATE", "OF"], &first));
            clauses.push(made_up(mode.join(" "), &first));
            clauses.extend(table.into_iter().flat_map(|table| [dot.clone(), table]));
            clauses.extend(policy.iter().cloned());
        }
        tokens.drain(start..end + policy_words);
        let has_limit = tokens.get(start).is_some_and(|next| next.is_any("limit offset fetch"));
        let ends_query = |rest: &[Token]| rest[0].is_any("on returning for");
        let place = start + if has_limit { level_until(&tokens[start..], ends_query) } else { 0 };
        tokens.splice(place..place, clauses);
    }
    tokens
}

/// How many tokens come before `stop` holds at this depth, or the enclosing parenthesis closes.
fn level_until(tokens: &[Token], stop: impl Fn(&[Token]) -> bool) -> usize {
    let mut depth = 0;
    let ends = |&at: &usize| {
        depth += tokens[at].nesting();
        depth < 0 || (depth == 0 && stop(&tokens[at..]))
    };
    (0..tokens.len()).find(ends).unwrap_or(tokens.len())
}
