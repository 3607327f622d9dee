//! Parsing `CREATE FUNCTION`, `CREATE PROCEDURE`, `DO` and `CREATE TRIGGER`.

use super::body::Reader;
use super::{Block, Event, Parameter, Returns, Routine, Statement, Trigger};
use crate::sql::catalog::Timing;
use crate::sql::object::Name;
use crate::sql::token::{self, Kind, Token};
use crate::sql::value::{Declared, Type};
use crate::sql::{SqlError, SqlResult};

const OPTIONS: &str = "language as immutable stable volatile strict called security external parallel cost rows set leakproof \
    not return returns begin support window";

/// What the catalog says that a type's name stands for: one type, or a table's columns.
pub type Resolve<'a> = &'a dyn Fn(&str) -> SqlResult<Returns>;

/// What is between the parentheses that come next.
fn parenthesized<'a>(reader: &mut Reader<'a>) -> SqlResult<&'a [Token]> {
    if !reader.take_sign(Kind::LParen) {
        return Err(reader.unexpected());
    }
    let inside = reader.until(|token| token.kind == Kind::RParen);
    reader.skip(1);
    Ok(inside)
}

fn parameter(mut reader: Reader, is_column: bool, resolve: Resolve) -> SqlResult<Parameter> {
    let (is_both, is_output) = (reader.take("inout"), reader.take("out") || is_column);
    reader.take("in");
    let written = reader.until(|token| token.is("default") || token.kind == Kind::Eq);
    if written.first().is_none_or(|first| first.is("variadic")) {
        return Err(SqlError::unsupported("such a parameter"));
    }
    let declared = |tokens: &[Token]| match resolve(&reader.spelling(tokens))? {
        Returns::Value(declared) => Ok(Declared::from(declared.ty)),
        _ => Err(SqlError::unsupported("a parameter that is a whole row")),
    };
    // Its name is optional, and a type's may have several words.
    let is_unnamed = written.len() == 1
        || Declared::built_in(&reader.spelling(written)).is_some()
        || written[1].word().is_none() && written[1].name().is_none();
    let (name, declared) = match written {
        [name, type_name @ ..] if !is_unnamed => {
            (name.name().unwrap_or_default(), declared(type_name)?)
        }
        _ => (String::new(), declared(written)?),
    };
    let default = reader.rest.get(1..).map(|value| reader.spelling(value));
    Ok(Parameter { name, declared, is_input: !is_output, is_output: is_output || is_both, default })
}

/// `tokens` are those after the routine's name.
pub fn definition(
    name: String,
    text: &str,
    tokens: &[Token],
    resolve: Resolve,
) -> SqlResult<Routine> {
    let mut reader = Reader::new(text, tokens);
    let mut routine = Routine { name, is_volatile: true, ..Routine::default() };
    let parameters = |list, is_column| {
        let each = |tokens| parameter(Reader::new(text, tokens), is_column, resolve);
        token::listed(list).map(each).collect::<SqlResult<Vec<_>>>()
    };
    routine.parameters = parameters(parenthesized(&mut reader)?, false)?;
    let (mut language, mut body) = (String::from("sql"), None);
    while !reader.rest.is_empty() {
        if reader.take("returns null on null input") || reader.take("strict") {
            routine.is_strict = true;
        } else if reader.take("returns table") {
            routine.parameters.extend(parameters(parenthesized(&mut reader)?, true)?);
            routine.returns_set = true;
        } else if reader.take("returns") {
            routine.returns_set = reader.take("setof");
            let written = reader.until(|token| token.is_any(OPTIONS));
            routine.returns = match written {
                [word] if word.name().is_some_and(|name| name == "trigger") => Returns::Trigger,
                [word]
                    if word.is("record")
                        && routine.parameters.iter().any(|parameter| parameter.is_output) =>
                {
                    Returns::Nothing
                }
                _ => resolve(&reader.spelling(written))?,
            };
        } else if reader.take("language") {
            language = reader
                .skip(1)
                .first()
                .and_then(|word| word.name().or(word.text().map(str::to_lowercase)))
                .unwrap_or_default();
        } else if reader.take("as") {
            body = reader.skip(1).first().and_then(Token::text).map(str::to_owned);
        } else if reader.take("return") {
            let value = reader.skip(usize::MAX);
            body = Some(format!("SELECT {}", reader.spelling(value)));
        } else if reader.take("begin atomic") {
            body =
                reader.skip(usize::MAX).split_last().map(|(_end, inside)| reader.spelling(inside));
        } else if reader.take("immutable") || reader.take("stable") {
            routine.is_volatile = false;
        } else if reader.take("set search_path") {
            // Names are only ever looked up in `public`.
            reader.skip(1);
            while let Some(schemas) = reader.skip(1).first().and_then(Token::name_or_text) {
                let is_usual = |schema: &str| {
                    ["", "public", "pg_catalog", "pg_temp", "$user", "extensions", "current"]
                        .contains(&schema.trim().trim_matches('"'))
                };
                if !schemas.split(',').all(is_usual) {
                    return Err(SqlError::unsupported(format!(
                        "a routine that looks for names in {schemas}"
                    )));
                } else if !reader.take_sign(Kind::Comma) {
                    break;
                }
            }
        } else if reader.take("set") {
            return Err(SqlError::unsupported("a routine that has settings of its own"));
        } else {
            reader.skip(1);
        }
    }
    let outputs = routine.parameters.iter().filter(|parameter| parameter.is_output);
    let outputs: Vec<_> =
        outputs.map(|parameter| (parameter.name.clone(), parameter.declared.clone())).collect();
    if !outputs.is_empty() {
        routine.returns = Returns::Row(outputs);
    }
    with_body(routine, &language, &body.unwrap_or_default())
}

fn with_body(mut routine: Routine, language: &str, text: &str) -> SqlResult<Routine> {
    if !["sql", "plpgsql"].contains(&language) {
        return Err(SqlError::unsupported(format!("the language {language}")));
    }
    let tokens = token::lex(text)
        .map_err(|error| SqlError::unsupported(format!("this body ({})", error.message)))?
        .tokens;
    let mut reader = Reader::new(text, &tokens);
    routine.columns_win = language == "sql"
        || (reader.take_sign(Kind::Sharp) && reader.take("variable_conflict use_column"));
    routine.body = if language == "plpgsql" {
        reader.whole_body()?
    } else {
        let mut all: Vec<String> =
            token::statements(&tokens).into_iter().map(|tokens| reader.spelling(tokens)).collect();
        let has_result = routine.columns().iter().any(|(_, declared)| declared.ty != Type::Void);
        let last = all.pop_if(|_| has_result).map(|sql| Statement::Yield(Some(sql)));
        let plain = all.into_iter().map(|sql| Statement::Sql {
            sql,
            into: Vec::new(),
            is_strict: false,
            sets_found: false,
        });
        Block { statements: plain.chain(last).collect(), ..Block::default() }
    };
    Ok(routine)
}

/// `tokens` are those of a whole `DO`.
pub fn anonymous(tokens: &[Token]) -> SqlResult<Routine> {
    let language = Name::after(tokens, "language")
        .next()
        .map_or("plpgsql".into(), |(language, _)| language.name);
    let routine = Routine { name: "do".into(), is_volatile: true, ..Routine::default() };
    with_body(routine, &language, token::bodies(tokens).next().unwrap_or_default())
}

/// `tokens` are those after the trigger's name.
pub fn trigger(name: String, text: &str, tokens: &[Token]) -> SqlResult<Trigger> {
    let mut reader = Reader::new(text, tokens);
    let when = reader.until(|token| token.is("on"));
    let manner = reader.until(|token| token.is_any("when execute"));
    if when.iter().any(|word| word.is("instead"))
        || manner.iter().any(|word| word.is("referencing"))
    {
        return Err(SqlError::unsupported("a trigger that is INSTEAD OF or has transition tables"));
    }
    let condition = reader
        .take("when")
        .then(|| parenthesized(&mut reader))
        .transpose()?
        .map(|test| reader.spelling(test));
    reader.skip(2);
    let (function, taken) = Name::at(reader.rest).ok_or_else(|| reader.unexpected())?;
    let argument = |token: &Token| match &token.kind {
        Kind::Number(number, _) => Some(number.clone()),
        _ => token.name_or_text(),
    };
    let starts_deferred = token::contains(manner, &["initially", "deferred"]);
    let is_deferrable = token::contains(manner, &["deferrable"])
        && !token::contains(manner, &["not", "deferrable"]);
    Ok(Trigger {
        name,
        events: Event::ALL
            .into_iter()
            .filter(|event| when.iter().any(|word| word.is(event.word())))
            .collect(),
        columns: when
            .iter()
            .skip_while(|word| !word.is("of"))
            .skip(1)
            .take_while(|word| !word.is("or"))
            .filter_map(Token::name)
            .collect(),
        is_before: when.first().is_some_and(|word| word.is("before")),
        is_for_each_row: manner.iter().any(|word| word.is("row")),
        condition,
        function: function.shown(),
        arguments: reader.rest[taken..].iter().filter_map(argument).collect(),
        timing: Timing { is_deferrable: is_deferrable || starts_deferred, starts_deferred },
        is_enabled: true,
    })
}
