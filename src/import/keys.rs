//! Turning generated keys into variables.
//!
//! A log has no results. The key that an INSERT generated shows only as a literal in later
//! statements, and in another order of the requests it would be another. A literal is taken for such
//! a key if it is meant for the table's key or for a foreign key to it, and no row of the dump has it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;

use super::places::{self, Insert, Place};
use super::schema::Schema;
use super::statement::Logged;
use crate::engine::Dialect;
use crate::sql::token::{self, Kind, Token};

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
    statements: Vec<Logged>,
    sources: Vec<Source>,
    unknowns: Vec<Unknown>,
}

/// The keys that each variable's source gave when its session was played alone.
pub type Played = BTreeMap<String, Vec<String>>;

fn is_nextval(statement: &Logged) -> bool {
    match &statement.tokens[..] {
        [select, call, rest @ ..] if select.is("select") && call.is("nextval") => {
            token::bracketed(rest).is_some_and(|(_, after)| after.is_empty() || after[0].is("as"))
        }
        _ => false,
    }
}

impl<'a> Keys<'a> {
    pub fn of(statements: &[Logged], schema: &'a Schema) -> Self {
        let mut keys =
            Self { schema, statements: Vec::new(), sources: Vec::new(), unknowns: Vec::new() };
        let (mut settled, mut drawn) = (BTreeSet::new(), Vec::new());
        for (at, statement) in statements.iter().enumerate() {
            let statement = keys.with_arrays_spelt_out(statement);
            let tokens = token::without_backticks(&statement.tokens);
            let insert = Insert::of(&tokens, &schema.tables);
            for place in places::all(&tokens, &schema.tables) {
                let Some(origin) = keys.origin(&place, &tokens) else { continue };
                let Place { table, column, value, span, is_inserted } = &place;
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
            drawn.extend(is_nextval(&statement).then_some(at));
            if let Some(Insert { table, rows, places }) =
                insert.filter(|_| statement.error.is_none())
                && let Some(key) = schema.key_of(table)
                && places.iter().all(|place| place.column != key)
            {
                keys.add_source(at, table, rows);
            }
            keys.statements.push(statement);
        }
        keys
    }

    /// For a polymorphic column: the table that the statement names in a string, or that this value
    /// was taken for before, or else that was last inserted into.
    fn origin(&self, place: &Place, tokens: &[Token]) -> Option<usize> {
        if !self.schema.is_polymorphic(place) {
            return self.schema.origin(place.table, place.column);
        }
        let named = tokens.iter().find_map(|token| self.schema.table_for(token.text()?));
        let known =
            self.unknowns.iter().rfind(|known| known.value == place.value).map(|known| known.table);
        named.or(known).or(self
            .sources
            .iter()
            .map(|source| source.table)
            .rfind(|table| *table != place.table))
    }

    /// `'{7,8}'` as `ARRAY[7, 8]`, where it may hold new keys: a variable cannot stand inside a string.
    fn with_arrays_spelt_out(&self, statement: &Logged) -> Logged {
        let spelt_out = |place: Place| {
            let origin = self.schema.origin(place.table, place.column)?;
            let items = place.value.strip_prefix('{')?.strip_suffix('}')?.split(',');
            let numbers: Vec<i64> = items.map(|item| item.parse().ok()).collect::<Option<_>>()?;
            // A driver picks the smallest type that holds these very numbers.
            let cast = ["::int2[]", "::int4[]", ""]
                .into_iter()
                .find(|cast| statement.sql[place.span.end..].starts_with(cast))?;
            self.sources.iter().any(|source| source.table == origin).then(|| {
                (
                    place.span.start..place.span.end + cast.len(),
                    format!("ARRAY[{}]", numbers.iter().join(", ")),
                )
            })
        };
        statement.edited(
            places::all(&statement.tokens, &self.schema.tables)
                .into_iter()
                .filter_map(spelt_out)
                .collect(),
        )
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
            let is_asked = self.schema.dialect == Dialect::Mysql && !statement.facts.returns_rows;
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
        let quoted = if self.schema.dialect == Dialect::Mysql {
            format!("`{key}`")
        } else {
            token::quote_name(key)
        };
        let Some(list) = token::find_outermost(tokens, &["returning"]).map(|at| &tokens[at + 1..])
        else {
            return (end..end, format!(" RETURNING {quoted} AS {variable}"));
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
            None => (end..end, format!(", {quoted} AS {variable}")),
        }
    }
}
