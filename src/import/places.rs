//! Which column each literal of a statement is meant for, told from its tokens.

use std::ops::Range;

use crate::engine::TableInfo;
use crate::sql::object::{self, Name};
use crate::sql::token::{self, Kind, Token};

/// A literal that is stored in a column, or compared with it.
pub struct Place {
    pub table: usize,
    pub column: usize,
    pub value: String,
    pub span: Range<usize>,
    pub is_inserted: bool,
}

/// An INSERT into a known table.
pub struct Insert {
    pub table: usize,
    /// One where a query gives them.
    pub rows: usize,
    pub places: Vec<Place>,
}

fn literal(token: &Token) -> Option<String> {
    match &token.kind {
        Kind::Number(number, _) => Some(number.clone()),
        _ => token.text().map(str::to_owned),
    }
}

pub fn table_named(tables: &[TableInfo], name: &str) -> Option<usize> {
    tables.iter().position(|table| table.bare_name().eq_ignore_ascii_case(name))
}

pub fn column_named(table: &TableInfo, name: &str) -> Option<usize> {
    table.columns.iter().position(|column| column.eq_ignore_ascii_case(name))
}

/// The literal that `tokens` start with, unless it is only the start of an expression.
fn leading_literal(tokens: &[Token]) -> Option<(String, Range<usize>)> {
    let (first, rest) = tokens.split_first()?;
    let ends = |next: &Token| {
        matches!(next.kind, Kind::DoubleColon | Kind::Comma | Kind::RParen | Kind::Word(_))
    };
    Some((literal(first).filter(|_| rest.first().is_none_or(ends))?, first.span.clone()))
}

/// Those of `ARRAY[1, 2]`, or else the one that `tokens` start with, in any parentheses.
fn literals(tokens: &[Token]) -> Vec<(String, Range<usize>)> {
    match &tokens[tokens.iter().take_while(|token| token.kind == Kind::LParen).count()..] {
        [array, open, rest @ ..] if array.is("array") && open.kind == Kind::LBracket => {
            let inside = rest.split(|token| token.kind == Kind::RBracket).take(1);
            inside
                .flat_map(|inside| inside.split(|token| token.kind == Kind::Comma))
                .filter_map(leading_literal)
                .collect()
        }
        other => leading_literal(other).into_iter().collect(),
    }
}

/// Where an INSERT's values are listed in the order of its columns. ORMs insert in bulk by
/// `SELECT * FROM unnest(…)`, or by `SELECT p0, p1 FROM (VALUES …)`.
fn value_lists(tokens: &[Token]) -> &[Token] {
    let Some(select) = token::find_outermost(tokens, &["select"]) else {
        return token::find_outermost(tokens, &["values"]).map_or(&[], |at| &tokens[at + 1..]);
    };
    let is_in_order =
        tokens.get(select + 1).is_some_and(|first| first.kind == Kind::Mul || first.is("p0"));
    let source =
        tokens.iter().position(|word| word.is_any("values unnest")).filter(|_| is_in_order);
    source.map_or(&[], |at| &tokens[at + 1..])
}

pub fn all(tokens: &[Token], tables: &[TableInfo]) -> Vec<Place> {
    Insert::of(tokens, tables)
        .into_iter()
        .flat_map(|insert| insert.places)
        .chain(compared(tokens, tables))
        .collect()
}

impl Insert {
    pub fn of(tokens: &[Token], tables: &[TableInfo]) -> Option<Self> {
        let into = token::find_outermost(tokens, &["into"]).filter(|_| tokens[0].is("insert"))?;
        let (name, taken) = Name::at(&tokens[into + 1..])?;
        let table = table_named(tables, &name.name)?;
        let mut rest = &tokens[into + 1 + taken..];
        if token::starts_with(rest, &["as"]) {
            rest = rest.get(2..)?;
        }
        let names = object::listed_names(rest);
        let column = |at: usize| match &names[..] {
            [] => Some(at).filter(|at| *at < tables[table].columns.len()),
            _ => column_named(&tables[table], names.get(at)?),
        };
        rest = value_lists(rest);
        let (mut rows, mut places) = (0, Vec::new());
        while let Some((items, after)) = token::bracketed(rest) {
            for (column, item) in
                items.iter().enumerate().filter_map(|(at, item)| Some((column(at)?, item)))
            {
                places.extend(literals(item).into_iter().map(|(value, span)| Place {
                    table,
                    column,
                    value,
                    span,
                    is_inserted: true,
                }));
            }
            let is_unnested = tokens.iter().any(|word| word.is("unnest"));
            let length = |(text, _): &(String, Range<usize>)| text.split(',').count();
            let first = items.first().copied().unwrap_or_default();
            rows += if is_unnested { literals(first).iter().map(length).sum() } else { 1 };
            rest = after
                .split_first()
                .filter(|(comma, _)| comma.kind == Kind::Comma)
                .map_or(&[], |(_, more)| more);
        }
        Some(Self { table, rows: rows.max(1), places })
    }
}

/// The literals in `column = literal`, `column <> literal`, `column = ANY(…)` and `column IN (literal, …)`.
pub fn compared(tokens: &[Token], tables: &[TableInfo]) -> Vec<Place> {
    let table_at = |at: usize| table_named(tables, &tokens[at].name()?);
    let is_named =
        |at: usize, name: &str| tokens.get(at).and_then(Token::name).is_some_and(|own| own == name);
    let aliased = |alias: &str| {
        let has_alias = |at: &usize| {
            is_named(at + 1, alias) || (is_named(at + 1, "as") && is_named(at + 2, alias))
        };
        (0..tokens.len())
            .filter(has_alias)
            .find_map(table_at)
            .or_else(|| table_named(tables, alias))
    };
    let column_at = |at: usize| {
        let name = tokens[at].name()?;
        let with_column = |table: usize| Some((table, column_named(&tables[table], &name)?));
        match &tokens[..at] {
            [.., qualifier, dot] if dot.kind == Kind::Period => {
                with_column(aliased(&qualifier.name()?)?)
            }
            _ => (0..at).rev().filter_map(table_at).find_map(with_column),
        }
    };
    let places = |at: usize| {
        let (operator, rest) = (&tokens[at], &tokens[at + 1..]);
        let (column, items) = match operator.kind {
            Kind::Eq if token::starts_with(rest, &["any"]) => {
                (at - 1, token::bracketed(&rest[1..])?.0)
            }
            Kind::Eq | Kind::Neq => (at - 1, vec![rest]),
            _ if operator.is("in") => (
                (at - 1).checked_sub(usize::from(tokens[at - 1].is("not")))?,
                token::bracketed(rest)?.0,
            ),
            _ => return None,
        };
        let (table, column) = column_at(column)?;
        let place = move |(value, span)| Place { table, column, value, span, is_inserted: false };
        Some(items.into_iter().flat_map(literals).map(place))
    };
    (1..tokens.len()).filter_map(places).flatten().collect()
}
