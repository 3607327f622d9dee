//! From a syntax tree to a plan: names are resolved, types settled and casts put in.
//!
//! The parser accepts many dialects. Whatever it hands over that is not handled here is refused
//! by name, so that no clause is ever ignored.

mod call;
mod coerce;
mod constraint;
mod ddl;
mod definitions;
mod domain;
mod expr;
mod from;
mod locking;
mod merge;
mod mysql;
mod predicate;
mod query;
mod routine;
mod scope;
mod select;
mod sequence;
mod set_aside;
mod varchar;
mod window;
mod write;

use std::collections::BTreeMap;

use sqlparser::ast;

use super::catalog::{Catalog, TableId};
use super::expr::{Expr, OneRow, QueryId, Source, Sources};
use super::plan::mysql::Reader;
use super::plan::{Body, Estimate, IfLocked, Plan, Planner, Query, TableLock};
use super::routine::{RoutineRef, Variables};
use super::value::{Locale, Type, Value};
use super::{SqlError, SqlResult, parse, token};
pub use ddl::{Migration, apply_ddl};
use query::{Cte, Draft};
pub use routine::type_named;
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
    /// Whether a name that is both a variable's and a column's is an error.
    variables_conflict: bool,
    mysql: mysql::Statement,
}

/// Plans a statement. The caller supplies the values of `variables` as [`Source::OWN_ROW`].
pub fn plan(
    sql: &str,
    catalog: &Catalog,
    locale: &Locale,
    variables: &Variables,
) -> SqlResult<(Plan, IfLocked)> {
    let mut binder = Binder::new(catalog, locale);
    binder.declare(variables);
    let mut if_locked = IfLocked::Wait;
    if binder.is_mysql() {
        let root = binder.mysql_statement(sql)?;
        return Ok((binder.into_plan(root), if_locked));
    }
    let root = match parse::statement(sql) {
        _ if sql.get(..2).is_some_and(|verb| verb.eq_ignore_ascii_case("do")) => {
            let block = super::routine::anonymous(&token::lex(sql).unwrap_or_default().tokens)?;
            binder.routine_rows(RoutineRef(block.into()), Vec::new())
        }
        Ok(ast::Statement::Query(query)) => binder.query(&query)?,
        Ok(ast::Statement::Lock(lock)) => {
            if_locked = if lock.nowait { IfLocked::Fail } else { IfLocked::Wait };
            binder.lock_tables(&lock)?
        }
        Ok(ast::Statement::Call(call)) => {
            let ast::FunctionArguments::List(list) = &call.args else {
                return Err(unsupported(&call));
            };
            let (procedure, args) = binder
                .resolve(&object_name(&call.name)?, &list.args)?
                .ok_or_else(|| unsupported(&call))?;
            binder.routine_rows(procedure, args)
        }
        other => binder.write(&other?)?,
    };
    Ok((binder.into_plan(root), if_locked))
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
            variables_conflict: false,
            mysql: mysql::Statement::default(),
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

    fn into_plan(self, root: QueryId) -> Plan {
        let Binder { queries, side_effects, tables, table_locks, writes, mysql, .. } = self;
        let (source_count, plain_reads) = (tables.len(), mysql.plain_reads);
        Plan { queries, root, side_effects, source_count, table_locks, writes, plain_reads }
    }

    fn planner(&self) -> Planner<'_> {
        Planner { catalog: self.catalog, tables: &self.tables, queries: &self.queries, mysql: None }
    }

    /// The arguments are those of [`Reader`].
    fn planner_for(
        &self,
        wanted: Vec<Expr>,
        targets: Vec<Source>,
        is_lone_write: bool,
    ) -> Planner<'_> {
        let reader = Reader {
            hints: &self.mysql.hints,
            locale: self.locale,
            wanted,
            targets,
            is_lone_write,
        };
        Planner { mysql: Some(reader), ..self.planner() }
    }

    fn lock_table(&mut self, table: TableId, mode: TableLock) {
        if !self.table_locks.contains(&(table, mode)) {
            self.table_locks.push((table, mode));
        }
    }

    /// Runs one level deeper. A chain such as `1 + 1 + ...` nests without the parser noticing.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> SqlResult<T>) -> SqlResult<T> {
        if self.depth > parse::MAX_NESTING {
            return Err(parse::too_deep());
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

/// A name as PostgreSQL shows it: with its schema, unless that is on the usual search path.
fn object_name(name: &ast::ObjectName) -> SqlResult<String> {
    match &name_parts(name)[..] {
        [name] => Ok(name.clone()),
        [schema, name] if schema == "public" || schema == "pg_catalog" => Ok(name.clone()),
        [schema, name] if schema != "information_schema" => Ok(format!("{schema}.{name}")),
        _ => Err(SqlError::unsupported(name)),
    }
}
