//! Whether a scenario treats its sessions' names as mere labels.
//!
//! It does if it only stores them, compares them with `:session` for equality, and gives them back.
//! Then it cannot tell `alice` from `bob`. A few spellings are known to be of that kind. With any
//! other, or with any code in the schema, the answer is no.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::engine::{TableInfo, TextRow};
use crate::scenario::{Scenario, Statement, Step};
use crate::sql::command::Command;
use crate::sql::facts::RowOrder;
use crate::sql::object::{self, Name};
use crate::sql::token::{self, Kind, Token};

/// The tables that may come to hold a name.
pub fn tables_that_only_hold_them(
    scenario: &Scenario,
    tables: &[TableInfo],
    rows: &[Vec<TextRow>],
) -> Option<BTreeSet<usize>> {
    let is_name = |text: &str| scenario.sessions.iter().any(|session| session.name == text);
    let lex = |sql: &str| token::lex(sql).unwrap_or_default().tokens;
    let statements = scenario
        .later_statements()
        .unique_by(|sent| &sent.sql.text)
        .map(|sent| (sent, lex(&sent.sql.text)))
        .collect_vec();
    let mut columns: BTreeSet<String> = BTreeSet::new();
    for (table, rows) in tables.iter().zip(rows) {
        let holding = rows
            .iter()
            .flat_map(|row| row.iter().positions(|cell| cell.as_deref().is_some_and(is_name)));
        columns.extend(holding.unique().map(|at| table.columns[at].clone()));
    }
    for (_, tokens) in &statements {
        for at in (0..tokens.len()).filter(|at| is_own_name(&tokens[*at..])) {
            columns.insert(
                compared_column(tokens, at).or_else(|| inserted_column(tokens, at, tables))?,
            );
        }
    }
    let holders: BTreeSet<usize> = tables
        .iter()
        .positions(|table| table.columns.iter().any(|column| columns.contains(column)))
        .collect();
    let labels = Labels {
        columns,
        tables: holders.iter().map(|table| tables[*table].bare_name()).collect(),
    };

    let conditions = scenario.steps.iter().flat_map(Step::conditions);
    let conditions = conditions.map(|condition| lex(&condition.text)).collect_vec();
    let schema = scenario
        .setup
        .iter()
        .filter(|sent| sent.command == Command::Schema)
        .map(|sent| lex(&sent.sql.text))
        .collect_vec();
    let mut all =
        statements.iter().map(|(_, tokens)| tokens).chain(&conditions).chain(&schema).flatten();
    let mut variables = scenario
        .steps
        .iter()
        .flat_map(|step| step.templates())
        .flat_map(|template| &template.variables);
    let longest = scenario.sessions.iter().map(|session| session.name.chars().count()).max()?;
    // A truth is printed as one of these.
    let is_blind = !is_name("t")
        && !is_name("f")
        && !scenario.definitions.has_code()
        && !all.any(|token| {
            token.text().is_some_and(|text| text.split([',', '{', '}']).map(str::trim).any(is_name))
        })
        && !variables.any(|variable| {
            labels.columns.iter().any(|column| column.eq_ignore_ascii_case(&variable.name))
        })
        && conditions.iter().all(|tokens| !tokens.windows(2).any(is_own_name))
        && schema.iter().all(|tokens| labels.are_plainly_declared(tokens, longest, tables))
        && statements.iter().all(|(sent, tokens)| labels.are_only_passed_on(sent, tokens))
        && scenario.invariants.iter().all(|rule| {
            !rule.query.facts.depends_on_layout() && rule.query.facts.row_order == RowOrder::Hidden
        });
    is_blind.then_some(holders)
}

fn is_own_name(tokens: &[Token]) -> bool {
    matches!(tokens, [colon, name, ..] if colon.kind == Kind::Colon && name.name().is_some_and(|name| name.eq_ignore_ascii_case("session")))
}

/// What comes before the column at this place, and before its table's name if it has one.
fn before(tokens: &[Token], column: usize) -> Option<&Token> {
    let is_qualified = tokens.get(column.checked_sub(1)?)?.kind == Kind::Period;
    tokens.get(column.checked_sub(if is_qualified { 3 } else { 1 })?)
}

/// In `column = :session`, as a whole test or an assignment.
fn compared_column(tokens: &[Token], variable: usize) -> Option<String> {
    let column = variable.checked_sub(2)?;
    let parts = |token: &Token| {
        matches!(token.kind, Kind::Comma | Kind::LParen | Kind::RParen)
            || token.is_any("where and or not on set when then for order limit returning")
    };
    let is_whole = parts(before(tokens, column)?) && tokens.get(variable + 2).is_none_or(parts);
    let is_range = tokens[..column].iter().rev().take(5).any(|word| word.is("between"));
    (is_whole && !is_range && matches!(tokens[column + 1].kind, Kind::Eq | Kind::Neq))
        .then(|| tokens[column].name())?
}

/// In `INSERT INTO table VALUES (..., :session, ...)`, with one row.
fn inserted_column(tokens: &[Token], variable: usize, tables: &[TableInfo]) -> Option<String> {
    let (name, rest) = Name::after(tokens, "into").next().filter(|_| tokens[0].is("insert"))?;
    let values = token::find_outermost(tokens, &["values"]).filter(|values| *values < variable)?;
    let (mut depth, mut place) = (0, 0);
    for token in &tokens[values + 1..variable] {
        depth += token.nesting();
        place += usize::from(depth == 1 && token.kind == Kind::Comma);
        (depth > 0).then_some(())?;
    }
    let parts = |token: &Token| matches!(token.kind, Kind::Comma | Kind::LParen | Kind::RParen);
    (depth == 1 && parts(&tokens[variable - 1]) && parts(tokens.get(variable + 2)?))
        .then_some(())?;
    let listed = object::listed_names(rest);
    let columns = if listed.is_empty() {
        &tables.iter().find(|table| table.name == name.shown())?.columns
    } else {
        &listed
    };
    columns.get(place).cloned()
}

/// The columns that hold names, and their tables.
struct Labels {
    columns: BTreeSet<String>,
    tables: BTreeSet<String>,
}

impl Labels {
    fn mentions(&self, tokens: &[Token]) -> impl Iterator<Item = usize> {
        tokens
            .iter()
            .positions(|token| token.name().is_some_and(|name| self.columns.contains(&name)))
    }

    /// As text that any name fits, and as a plain part of a key.
    fn are_plainly_declared(&self, tokens: &[Token], longest: usize, tables: &[TableInfo]) -> bool {
        self.mentions(tokens).all(|at| {
            let rest = &tokens[at + 1..];
            let words = rest
                .iter()
                .take(2)
                .take_while(|word| word.is_any("text varchar character varying"))
                .collect_vec();
            let fits = match &rest[words.len()..] {
                [open, Token { kind: Kind::Number(length, _), .. }, ..]
                    if open.kind == Kind::LParen =>
                {
                    length.parse().is_ok_and(|length: usize| length >= longest)
                }
                after => after.first().is_some_and(|next| next.kind != Kind::LBracket),
            };
            let is_key = || {
                let opener = opener(tokens, at);
                opener.is_some_and(|word| {
                    word.is_any("key unique btree")
                        || tables.iter().any(|table| word.name() == Some(table.bare_name()))
                })
            };
            if words.last().is_some_and(|last| !last.is("character")) {
                fits
            } else {
                is_item(tokens, at) && is_key()
            }
        })
    }

    fn are_only_passed_on(&self, statement: &Statement, tokens: &[Token]) -> bool {
        let facts = &statement.facts;
        if facts.is_opaque() || statement.command == Command::Schema {
            return false;
        }
        if facts.relations.is_disjoint(&self.tables) && facts.targets.is_disjoint(&self.tables) {
            return true;
        }
        // With one scan, no two rows meet without the engine saying that their order has shown.
        let has_one_scan = facts.relations.len() <= 1
            && !tokens[1..].iter().any(|word| word.is_any("select join table"))
            && tokens.iter().filter(|word| word.is("from")).count()
                <= usize::from(!tokens[0].is("update"))
            && !tokens.windows(3).any(|three| {
                three[0].kind == Kind::Comma
                    && three[2].kind != Kind::Period
                    && self.is_table(&three[1])
            });
        // Each of these takes a column by its place, or without naming it.
        let is_unnamed = |at: usize| match tokens[at].kind {
            Kind::Mul => {
                !has_one_scan
                    && (tokens[at - 1].is_any("select distinct returning")
                        || matches!(tokens[at - 1].kind, Kind::Period | Kind::Comma))
            }
            Kind::LParen => {
                at > 2
                    && !tokens[at - 1].is_any("values where on set")
                    && (self.is_table(&tokens[at - 2])
                        || (self.is_table(&tokens[at - 3]) && tokens[at - 2].is("as")))
                    && tokens[at - 1].name().is_some()
            }
            _ => tokens[at].is_any("natural using table"),
        };
        let is_passed_on = |at: usize| {
            let is_result = has_one_scan
                && opener(tokens, at).is_none()
                && before(tokens, at).is_some_and(|word| {
                    word.is_any("select returning by") || word.kind == Kind::Comma
                })
                && tokens
                    .get(at + 1)
                    .is_none_or(|next| next.is_any("from for limit") || next.kind == Kind::Comma);
            let is_listed = is_item(tokens, at)
                && opener(tokens, at)
                    .is_some_and(|word| word.is_any("conflict count") || self.is_table(word));
            let is_counted = at > 3
                && before(tokens, at).is_some_and(|word| word.is("distinct"))
                && opener(tokens, at).is_some_and(|word| word.is("count"))
                && tokens[at + 1].kind == Kind::RParen;
            let is_tested = [&["is", "null"][..], &["is", "not", "null"]]
                .iter()
                .any(|test| token::starts_with(&tokens[at + 1..], test))
                && before(tokens, at)
                    .is_some_and(|word| word.is_any("where and or") || word.kind == Kind::LParen);
            let is_compared = tokens.get(at + 2..).is_some_and(is_own_name)
                && compared_column(tokens, at + 2).is_some();
            let is_cleared = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::Eq)
                && tokens.get(at + 2).is_some_and(|value| value.is("null"));
            is_result || is_listed || is_counted || is_tested || is_compared || is_cleared
        };
        !(1..tokens.len()).any(is_unnamed) && self.mentions(tokens).all(is_passed_on)
    }

    fn is_table(&self, token: &Token) -> bool {
        token.name().is_some_and(|name| self.tables.contains(&name.to_lowercase()))
    }
}

/// Whether the token is a whole item of a list in parentheses.
fn is_item(tokens: &[Token], at: usize) -> bool {
    before(tokens, at).is_some_and(|token| matches!(token.kind, Kind::LParen | Kind::Comma))
        && tokens.get(at + 1).is_some_and(|token| matches!(token.kind, Kind::RParen | Kind::Comma))
}

/// What stands before the innermost parenthesis around this token.
fn opener(tokens: &[Token], at: usize) -> Option<&Token> {
    let mut depth = 0;
    let open = (0..at).rev().find(|before| {
        depth += tokens[*before].nesting();
        depth > 0
    })?;
    tokens.get(open.saturating_sub(1))
}
