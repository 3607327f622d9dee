//! From a syntax tree to a plan: names are resolved, types settled and casts put in.
//!
//! The parser accepts many dialects. Whatever it hands over that is not handled here is refused
//! by name, so that no clause is ever ignored.

mod call;
mod coerce;
mod constraint;
mod ddl;
mod expr;
mod from;
mod locking;
mod predicate;
mod query;
mod scope;
mod select;
mod write;

use std::collections::BTreeMap;

use sqlparser::ast;

use super::catalog::{Catalog, TableId};
use super::expr::{Expr, OneRow, QueryId, Source, Sources};
use super::plan::{Body, Estimate, Plan, Planner, Query, TableLock};
use super::value::{Locale, Type, Value};
use super::{SqlError, SqlResult, parse};
pub use ddl::{Migration, apply_ddl};
use query::{Cte, Draft};
use scope::Scope;

/// `BETWEEN` and its kin copy their operands, so a short statement can ask for a vast expression.
const MOST_OPERATORS: usize = 500_000;

struct Binder<'a> {
    catalog: &'a Catalog,
    locale: &'a Locale,
    queries: Vec<Query>,
    /// The table behind each source, where there is one.
    tables: Vec<Option<TableId>>,
    /// One for each enclosing query, innermost last.
    scopes: Vec<Scope>,
    ctes: Vec<Cte>,
    /// Subqueries in FROM that lock rows, kept so that they can be planned again: see [`locking`].
    locking_drafts: BTreeMap<Source, Draft>,
    side_effects: Vec<QueryId>,
    table_locks: Vec<(TableId, TableLock)>,
    writes: bool,
    depth: usize,
    /// How many operators the expressions bound so far hold.
    operators: usize,
    /// Whether an integer may stand for a boolean, as it must for engines that have none.
    integer_truth: bool,
}

/// Plans a statement. With `changed`, it may read a changed row of that table as `old` and `new`,
/// which the caller supplies side by side as [`Source::OWN_ROW`]; foreign keys work that way.
pub fn plan(
    statement: &ast::Statement,
    catalog: &Catalog,
    locale: &Locale,
    changed: Option<TableId>,
) -> SqlResult<Plan> {
    let mut binder = Binder::new(catalog, locale);
    if let Some(table) = changed.map(|table| catalog.table(table)) {
        let twice = table
            .columns
            .iter()
            .chain(&table.columns)
            .map(|column| (column.name.clone(), column.declared.ty.clone()));
        let mut old = scope::columns_of(Source::OWN_ROW, twice);
        let new = old.split_off(table.columns.len());
        for (name, columns) in [("old", old), ("new", new)] {
            binder.scope().add(scope::Named {
                name: name.into(),
                columns,
                lockable: Sources::default(),
            })?;
        }
    }
    let root = match statement {
        ast::Statement::Query(query) => binder.query(query)?,
        ast::Statement::Lock(lock) => binder.lock_tables(lock)?,
        other => binder.write(other)?,
    };
    let Binder { queries, side_effects, tables, table_locks, writes, .. } = binder;
    Ok(Plan { queries, root, side_effects, source_count: tables.len(), table_locks, writes })
}

/// Evaluates a condition over literals alone, as a scenario's guards and assertions are.
pub fn condition(sql: &str) -> SqlResult<Value> {
    let (catalog, locale) = (Catalog::default(), Locale::UTC);
    let mut binder = Binder { integer_truth: true, ..Binder::new(&catalog, &locale) };
    binder.condition(&parse::expression(sql)?)?.eval(&mut OneRow::new(&[], &locale))
}

impl<'a> Binder<'a> {
    fn new(catalog: &'a Catalog, locale: &'a Locale) -> Self {
        Self {
            catalog,
            locale,
            queries: Vec::new(),
            tables: vec![None],
            scopes: vec![Scope::default()],
            ctes: Vec::new(),
            locking_drafts: BTreeMap::new(),
            side_effects: Vec::new(),
            table_locks: Vec::new(),
            writes: false,
            depth: 0,
            operators: 0,
            integer_truth: false,
        }
    }

    fn new_source(&mut self, table: Option<TableId>) -> SqlResult<Source> {
        if self.tables.len() == Source::LIMIT {
            return Err(SqlError::limit(format!(
                "{} tables and subqueries in one statement",
                Source::LIMIT
            )));
        }
        self.tables.push(table);
        Ok(Source(self.tables.len() - 1))
    }

    fn add_query(
        &mut self,
        body: Body,
        columns: Vec<(String, Type)>,
        outer: Sources,
        estimate: Estimate,
    ) -> QueryId {
        self.queries.push(Query {
            body,
            columns,
            outer,
            estimate,
            locks: false,
            has_one_reader: false,
        });
        QueryId(self.queries.len() - 1)
    }

    fn planner(&self) -> Planner<'_> {
        Planner { catalog: self.catalog, tables: &self.tables, queries: &self.queries }
    }

    fn lock_table(&mut self, table: TableId, mode: TableLock) {
        if !self.table_locks.contains(&(table, mode)) {
            self.table_locks.push((table, mode));
        }
    }

    /// Runs one level deeper. A chain such as `1 + 1 + ...` nests without the parser noticing.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> SqlResult<T>) -> SqlResult<T> {
        if self.depth > parse::MAX_NESTING {
            return Err(SqlError::limit(format!("{} levels of nesting", parse::MAX_NESTING)));
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    fn count_operators(&mut self, more: usize) -> SqlResult<()> {
        self.operators += more;
        if self.operators > MOST_OPERATORS {
            return Err(SqlError::limit(format!("{MOST_OPERATORS} operators in one statement")));
        }
        Ok(())
    }
}

fn sources_of<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Sources {
    exprs.into_iter().map(Expr::sources).collect()
}

/// Fails with the name of the first clause that is present.
fn refuse(clauses: &[(bool, &str)]) -> SqlResult<()> {
    clauses
        .iter()
        .find(|(present, _)| *present)
        .map_or(Ok(()), |(_, name)| Err(SqlError::unsupported(name)))
}

/// Refuses a piece of syntax by quoting its beginning.
fn unsupported(syntax: &impl std::fmt::Display) -> SqlError {
    let text = syntax.to_string();
    let shown: String = text.trim().chars().take(60).collect();
    SqlError::unsupported(format!(
        "`{shown}{}`",
        if shown.len() < text.trim().len() { "..." } else { "" }
    ))
}

fn fold(ident: &ast::Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

fn name_parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), fold)).collect()
}

/// A name without its schema. There is only the one.
fn object_name(name: &ast::ObjectName) -> SqlResult<String> {
    match &name_parts(name)[..] {
        [name] => Ok(name.clone()),
        [schema, name] if schema == "public" || schema == "pg_catalog" => Ok(name.clone()),
        _ => Err(SqlError::unsupported(format!("schemas other than public, as in {name}"))),
    }
}
