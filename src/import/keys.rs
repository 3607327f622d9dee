//! Turning generated keys into variables.
//!
//! A log has no results. The key that an INSERT generated shows only as a literal in later
//! statements, and in another order of the requests it would be another. A literal is taken for such
//! a key if it is meant for the table's key or for a foreign key to it, and no row of the dump has it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;

use super::places::{self, Insert, Place};
use super::statement::Logged;
use crate::engine::{Dialect, TableInfo, TextRow};
use crate::scenario::ForeignKey;
use crate::sql::token::{self, Kind, Token};

/// The dump, as an engine has loaded it.
pub struct Schema {
    pub dialect: Dialect,
    pub tables: Vec<TableInfo>,
    pub rows: Vec<Vec<TextRow>>,
    pub foreign_keys: Vec<ForeignKey>,
}

/// A statement that generates keys: an INSERT, or a query of `nextval`.
struct Source {
    statement: usize,
    table: usize,
    rows: usize,
    variable: String,
}

/// One of a source's rows.
type Slot = (usize, usize);

/// A literal that no row had when the request began.
struct Unknown {
    table: usize,
    value: String,
    /// Each statement and place that has it.
    uses: Vec<(usize, Range<usize>)>,
}

pub struct Keys<'a> {
    schema: &'a Schema,
    statements: &'a [Logged],
    sources: Vec<Source>,
    unknowns: Vec<Unknown>,
}

/// The keys that each variable's source gave when its session was played alone.
pub type Played = BTreeMap<String, Vec<String>>;

impl Schema {
    fn key_of(&self, table: usize) -> Option<usize> {
        self.tables[table].primary_key.as_ref()?.iter().copied().exactly_one().ok()
    }

    /// The table whose key this column holds. Rails's `order_id` often has no constraint to say so.
    fn parent(&self, table: usize, column: usize) -> Option<usize> {
        let name = &self.tables[table].columns[column];
        let named = |name: &str| places::table_named(&self.tables, name);
        let is_own = |key: &&ForeignKey| {
            named(&key.child) == Some(table) && key.column.eq_ignore_ascii_case(name)
        };
        if let Some(key) = self.foreign_keys.iter().find(is_own) {
            let parent = named(&key.parent)?;
            let is_to_key =
                |to: &String| places::column_named(&self.tables[parent], to) == self.key_of(parent);
            return key.parent_column.as_ref().is_none_or(is_to_key).then_some(parent);
        }
        let stem = name.strip_suffix("_id").filter(|_| self.key_of(table) != Some(column))?;
        let plurals = [
            format!("{stem}s"),
            format!("{stem}es"),
            format!("{}ies", stem.trim_end_matches('y')),
            stem.to_owned(),
        ];
        plurals.iter().find_map(|plural| named(plural))
    }

    /// The table that generates what this column holds. A key may itself be a foreign key.
    fn origin(&self, table: usize, column: usize) -> Option<usize> {
        let first =
            self.parent(table, column).or((self.key_of(table) == Some(column)).then_some(table));
        let next = |table: &usize| self.parent(*table, self.key_of(*table)?);
        std::iter::successors(first, next).take(self.tables.len()).last()
    }

    fn has_key(&self, table: usize, value: &str) -> bool {
        self.key_of(table)
            .is_none_or(|key| self.rows[table].iter().any(|row| row[key].as_deref() == Some(value)))
    }
}

fn is_nextval(statement: &Logged) -> bool {
    match &statement.tokens[..] {
        [select, call, rest @ ..] if select.is("select") && call.is("nextval") => {
            places::listed(rest).is_some_and(|(_, after)| after.is_empty() || after[0].is("as"))
        }
        _ => false,
    }
}

impl<'a> Keys<'a> {
    pub fn of(statements: &'a [Logged], schema: &'a Schema) -> Self {
        let mut keys = Self { schema, statements, sources: Vec::new(), unknowns: Vec::new() };
        let (mut settled, mut drawn) = (BTreeSet::new(), Vec::new());
        for (at, statement) in statements.iter().enumerate() {
            let tokens = token::without_backticks(&statement.tokens);
            let insert = Insert::of(&tokens, &schema.tables);
            let inserted = insert.iter().flat_map(|insert| &insert.places);
            let compared = places::compared(&tokens, &schema.tables);
            for Place { table, column, value, span, is_inserted } in inserted.chain(&compared) {
                let Some(origin) = schema.origin(*table, *column) else { continue };
                let is_new =
                    !settled.contains(&(origin, value.clone())) && !schema.has_key(origin, value);
                let is_chosen =
                    *is_inserted && origin == *table && schema.key_of(origin) == Some(*column);
                let is_drawn =
                    is_new && is_chosen && !drawn.is_empty() && value.parse::<i64>().is_ok();
                if is_drawn {
                    keys.add_source(drawn.remove(0), origin, 1);
                }
                // What the request knew before it inserted anything, or chose itself, is not generated.
                if is_new
                    && (is_drawn || !is_chosen)
                    && keys.sources.iter().any(|source| source.table == origin)
                {
                    keys.add_use(origin, value, (at, span.clone()));
                } else {
                    settled.insert((origin, value.clone()));
                }
            }
            drawn.extend(is_nextval(statement).then_some(at));
            if let Some(Insert { table, rows, places }) =
                insert.filter(|_| statement.error.is_none())
                && let Some(key) = schema.key_of(table)
                && places.iter().all(|place| place.column != key)
            {
                keys.add_source(at, table, rows);
            }
        }
        keys
    }

    fn add_source(&mut self, statement: usize, table: usize, rows: usize) {
        let about = &self.schema.tables[table];
        let key = self.schema.key_of(table).map_or("id", |key| &about.columns[key]);
        let stem = if key.to_lowercase().starts_with(&about.name.to_lowercase()) {
            key.to_owned()
        } else {
            format!("{}_{key}", about.name)
        };
        // PostgreSQL cuts a name at 63 bytes.
        let stem: String = stem
            .to_lowercase()
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
            .take(50)
            .collect();
        let names = (1..).map(|number| {
            if number == 1 { format!("new_{stem}") } else { format!("new_{stem}_{number}") }
        });
        let variable =
            { names }.find(|name| self.sources.iter().all(|source| source.variable != *name));
        self.sources.push(Source {
            statement,
            table,
            rows,
            variable: variable.unwrap_or_default(),
        });
    }

    fn add_use(&mut self, table: usize, value: &str, place: (usize, Range<usize>)) {
        match self.unknowns.iter_mut().find(|known| known.table == table && known.value == value) {
            Some(known) => known.uses.push(place),
            None => {
                self.unknowns.push(Unknown { table, value: value.to_owned(), uses: vec![place] })
            }
        }
    }

    /// Which row each of a table's unknown literals is the key of.
    fn matches(&self, table: usize, played: &Played) -> Vec<(&Unknown, Slot)> {
        let sources = self.sources.iter().positions(|source| source.table == table);
        let slots = sources
            .flat_map(|at| (0..self.sources[at].rows).map(move |row| (at, row)))
            .collect_vec();
        let unknowns = self.unknowns.iter().filter(|unknown| unknown.table == table).collect_vec();
        let is_in_time =
            |unknown: &Unknown, slot: &Slot| self.sources[slot.0].statement < unknown.uses[0].0;
        // A log that starts from the dump has the very keys that playing it gives.
        let gave = |unknown: &'_ Unknown, slot: &Slot| {
            played.get(&self.sources[slot.0].variable).and_then(|keys| keys.get(slot.1))
                == Some(&unknown.value)
        };
        let exact = unknowns.iter().map(|unknown| {
            slots
                .iter()
                .find(|slot| is_in_time(unknown, slot) && gave(unknown, slot))
                .map(|slot| (*unknown, *slot))
        });
        // Otherwise they still rise, and are the highest.
        let rising = || {
            let numbered: Vec<(i64, &Unknown)> = unknowns
                .iter()
                .map(|unknown| Some((unknown.value.parse().ok()?, *unknown)))
                .collect::<Option<_>>()?;
            let highest = numbered
                .into_iter()
                .sorted_by_key(|(number, _)| *number)
                .skip(unknowns.len().checked_sub(slots.len())?);
            highest
                .zip(&slots)
                .map(|((_, unknown), slot)| is_in_time(unknown, slot).then_some((unknown, *slot)))
                .collect()
        };
        // Failing that, a key is used soon after it is made.
        let nearest = || {
            let mut free = slots.clone();
            let take = |unknown: &&'_ Unknown| {
                let latest = free.iter().rfind(|slot| is_in_time(unknown, slot))?.0;
                Some(free.remove(free.iter().position(|slot| slot.0 == latest)?))
            };
            let taken = unknowns.iter().map(take).collect_vec();
            unknowns
                .iter()
                .zip(taken)
                .filter_map(|(unknown, slot)| Some((*unknown, slot?)))
                .collect()
        };
        exact.collect::<Option<_>>().or_else(rising).unwrap_or_else(nearest)
    }

    /// The statements with variables for keys. With no `played` yet, every source gets its variable,
    /// so that playing them tells what each gives.
    pub fn rewritten(&self, played: Option<&Played>) -> Vec<Logged> {
        let mut edits = vec![Vec::new(); self.statements.len()];
        let mut used = BTreeSet::from_iter((0..self.sources.len()).filter(|_| played.is_none()));
        for table in self.sources.iter().map(|source| source.table).unique() {
            for (unknown, (source, row)) in self.matches(table, played.unwrap_or(&Played::new())) {
                let variable = &self.sources[source].variable;
                // A variable holds a result's first row, and a counter gives the next numbers to the others.
                let text = match row {
                    0 => format!(":{variable}"),
                    _ if unknown.value.parse::<i64>().is_ok() => format!("(:{variable} + {row})"),
                    _ => continue,
                };
                used.insert(source);
                unknown
                    .uses
                    .iter()
                    .for_each(|(at, span)| edits[*at].push((span.clone(), text.clone())));
            }
        }
        let mut rewritten = Vec::new();
        for (at, (statement, mut edits)) in self.statements.iter().zip(edits).enumerate() {
            let source =
                used.iter().map(|at| &self.sources[*at]).find(|source| source.statement == at);
            let is_asked = self.schema.dialect == Dialect::Mysql && !is_nextval(statement);
            edits.extend(source.filter(|_| !is_asked).map(|source| self.naming(source)));
            rewritten.push(statement.edited(edits));
            rewritten.extend(source.filter(|_| is_asked).map(|source| {
                Logged::new(
                    &format!("SELECT LAST_INSERT_ID() AS {}", source.variable),
                    statement.line,
                )
            }));
        }
        rewritten
    }

    /// The edit that gives a source's key its variable's name.
    fn naming(&self, Source { statement, table, variable, .. }: &Source) -> (Range<usize>, String) {
        let statement = &self.statements[*statement];
        let (tokens, end) = (&statement.tokens, statement.sql.len());
        if is_nextval(statement) {
            let alias =
                token::find_outermost(tokens, &["as"]).map_or(end, |at| tokens[at - 1].span.end);
            return (alias..end, format!(" AS {variable}"));
        }
        let key =
            self.schema.key_of(*table).map_or("", |key| &self.schema.tables[*table].columns[key]);
        let Some(list) = token::find_outermost(tokens, &["returning"]).map(|at| &tokens[at + 1..])
        else {
            return (end..end, format!(" RETURNING {} AS {variable}", token::quote_name(key)));
        };
        let is_bare_key = |item: &&[Token]| match item {
            [name] => name.name().is_some_and(|name| name == key),
            [_, dot, name] => {
                dot.kind == Kind::Period && name.name().is_some_and(|name| name == key)
            }
            _ => false,
        };
        match list
            .split(|token| token.kind == Kind::Comma)
            .find(is_bare_key)
            .map(|item| token::span_of(item).end)
        {
            Some(end) => (end..end, format!(" AS {variable}")),
            None => (end..end, format!(", {} AS {variable}", token::quote_name(key))),
        }
    }
}
