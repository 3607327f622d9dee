//! Binding whole queries: WITH, set operations and VALUES.

use sqlparser::ast::{self, SetExpr};

use super::locking::{has_locking_clause, watching};
use super::scope::{self, Columns, Named};
use super::{Binder, fold, name_parts, refuse, sources_of, unsupported};
use crate::sql::expr::{Expr, QueryId, Source, Sources};
use crate::sql::plan::block::{Block, Relation};
use crate::sql::plan::{Body, Combination, Estimate, Select};
use crate::sql::value::Type;
use crate::sql::{SqlError, SqlResult, walk};

/// A SELECT that has not been planned yet, and so can still be merged into the query around it.
#[derive(Clone)]
pub struct Draft {
    pub select: Select<Block>,
    pub names: Vec<String>,
}

pub struct Cte {
    name: String,
    columns: Vec<String>,
    definition: Definition,
}

enum Definition {
    /// Run once; every reference reads the same rows.
    Shared(QueryId),
    /// A recursive query with one reader, whose LIMIT may be all that ends it.
    Streamed(QueryId),
    /// Read once and free of effects, so it is bound where it is used, like a view.
    Inline { query: Box<ast::Query>, scopes: usize },
}

impl Draft {
    /// Whether it only filters and projects.
    pub fn is_plain(&self) -> bool {
        let select = &self.select;
        select.grouping.is_none()
            && select.windows.is_none()
            && select.order.is_empty()
            && select.distinct.is_none()
            && select.locks.is_empty()
            && select.offset.is_none()
            && select.limit.is_none()
            && !select.output.iter().any(Expr::is_volatile)
    }
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> SqlResult<QueryId> {
        if let Some(write) = walk::write_of(query) {
            return self.with_ctes(query, |binder| binder.write(write));
        }
        let draft = self.draft(query)?;
        self.finish(draft)
    }

    pub(super) fn finish(&mut self, Draft { mut select, names }: Draft) -> SqlResult<QueryId> {
        select.output =
            select.output.into_iter().map(|expr| self.settled(expr)).collect::<SqlResult<_>>()?;
        let locks_below = self.locks_within(&select.from);
        let is_sorted_below = select.from.sources().iter().any(|source| {
            // A CTE's order is not known here.
            self.locking_drafts.get(&source).is_none_or(|inner| !inner.select.order.is_empty())
        });
        let may_skip_sort =
            locks_below && is_sorted_below && select.limit.is_some() && !select.order.is_empty();
        let mut watched = self.narrow_locks(&mut select.from, false)?;
        if may_skip_sort {
            watched |= select.from.sources();
        }
        let locks = locks_below || !select.locks.is_empty();
        select.sources |= select.from.sources();
        let outer = (select.from.outer() | sources_of(select.expressions())) - select.sources;
        let columns =
            names.into_iter().zip(select.output.iter().map(|expr| expr.ty.clone())).collect();
        // Windows sort the rows anew and need them all, so no index can serve the order or the limit.
        let after_windows = select
            .windows
            .is_some()
            .then(|| (std::mem::take(&mut select.order), select.limit.take()));
        let planner = if self.is_mysql() {
            let wanted =
                select.expressions().cloned().chain(select.from.all_conditions()).collect();
            self.planner_for(wanted, Vec::new(), false)
        } else {
            self.planner()
        };
        let (mut select, estimate) = planner.plan_select(select);
        if let Some(kept) = after_windows {
            (select.order, select.limit) = kept;
        }
        select.from = watching(select.from, watched, may_skip_sort);
        let query = self.add_query(Body::Select(Box::new(select)), columns, outer, estimate);
        self.queries[query.0].locks = locks;
        Ok(query)
    }

    fn with_ctes<T>(
        &mut self,
        query: &ast::Query,
        bind: impl FnOnce(&mut Self) -> SqlResult<T>,
    ) -> SqlResult<T> {
        let ast::Query { with, for_clause, settings, format_clause, pipe_operators, .. } = query;
        if for_clause.is_some()
            || settings.is_some()
            || format_clause.is_some()
            || !pipe_operators.is_empty()
        {
            return Err(unsupported(query));
        }
        let visible = self.ctes.len();
        for cte in with.iter().flat_map(|with| &with.cte_tables) {
            self.define(cte, with.as_ref().is_some_and(|with| with.recursive), query)?;
        }
        let bound = bind(self);
        self.ctes.truncate(visible);
        bound
    }

    pub(super) fn draft(&mut self, query: &ast::Query) -> SqlResult<Draft> {
        self.with_ctes(query, |binder| binder.body(query))
    }

    fn body(&mut self, query: &ast::Query) -> SqlResult<Draft> {
        self.in_new_scope(|binder| match &*query.body {
            SetExpr::Select(select) => binder.select(select, Some(query)),
            other => {
                let inner = binder.set_expr(other)?;
                let id = binder.finish(inner)?;
                let mut draft = binder.select_all(id)?;
                let columns: Columns =
                    draft.names.iter().cloned().zip(draft.select.output.clone()).collect();
                binder.scope().columns = columns.clone();
                binder.order_and_limit(&mut draft.select, query, &columns)?;
                refuse(&[(
                    !query.locks.is_empty(),
                    "a locking clause on anything but a plain SELECT",
                )])?;
                Ok(draft)
            }
        })
    }

    fn set_expr(&mut self, body: &SetExpr) -> SqlResult<Draft> {
        let id = match body {
            SetExpr::Select(select) => {
                return self.in_new_scope(|binder| binder.select(select, None));
            }
            SetExpr::Query(query) => return self.draft(query),
            SetExpr::Values(values) => {
                let rows = values
                    .rows
                    .iter()
                    .map(|row| self.exprs(&row.content))
                    .collect::<SqlResult<_>>()?;
                self.values(rows)?
            }
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let how = match op {
                    ast::SetOperator::Union => Combination::Union,
                    ast::SetOperator::Intersect => Combination::Intersect,
                    ast::SetOperator::Except => Combination::Except,
                    ast::SetOperator::Minus => return Err(unsupported(op)),
                };
                let (left, right) =
                    self.nested(|binder| Ok((binder.set_expr(left)?, binder.set_expr(right)?)))?;
                let pairs = left.select.output.iter().zip(&right.select.output);
                let types: Vec<Type> = pairs
                    .map(|(a, b)| self.common_type([&a.ty, &b.ty]))
                    .collect::<SqlResult<_>>()?;
                let (left, right) = (self.finish_as(left, &types)?, self.finish_as(right, &types)?);
                self.combined(
                    Body::Combine { how, all: keeps_duplicates(*set_quantifier)?, left, right },
                    [left, right],
                    Sources::default(),
                )
            }
            other => return Err(unsupported(other)),
        };
        self.select_all(id)
    }

    fn finish_as(&mut self, mut draft: Draft, types: &[Type]) -> SqlResult<QueryId> {
        if draft.select.output.len() != types.len() {
            return Err(SqlError::syntax(
                "each query of a set operation must have the same number of columns",
            ));
        }
        let output = draft.select.output.into_iter().zip(types);
        draft.select.output =
            output.map(|(expr, ty)| self.implicit(expr, ty)).collect::<SqlResult<_>>()?;
        self.finish(draft)
    }

    fn combined(&mut self, body: Body, parts: [QueryId; 2], own: Sources) -> QueryId {
        let [first, second] = parts.map(|part| &self.queries[part.0]);
        let (rows, cost) = (
            first.estimate.rows + second.estimate.rows,
            first.estimate.cost + second.estimate.cost,
        );
        let locks = first.locks || second.locks;
        let query = self.add_query(
            body,
            first.columns.clone(),
            (first.outer | second.outer) - own,
            Estimate { rows, cost, startup: 0.0 },
        );
        self.queries[query.0].locks = locks;
        query
    }

    pub(super) fn values(&mut self, mut rows: Vec<Vec<Expr>>) -> SqlResult<QueryId> {
        let width = rows.first().map_or(0, Vec::len);
        if rows.iter().any(|row| row.len() != width) {
            return Err(SqlError::syntax("VALUES lists must all be the same length"));
        }
        let types: Vec<Type> = (0..width)
            .map(|at| self.common_type(rows.iter().map(|row| &row[at].ty)))
            .collect::<SqlResult<_>>()?;
        for row in &mut rows {
            *row = row
                .drain(..)
                .zip(&types)
                .map(|(expr, ty)| self.implicit(expr, ty))
                .collect::<SqlResult<_>>()?;
        }
        let columns = types
            .into_iter()
            .enumerate()
            .map(|(at, ty)| (format!("column{}", at + 1), ty))
            .collect();
        let (outer, estimate) =
            (sources_of(rows.iter().flatten()), Estimate::of_rows(rows.len() as f64));
        Ok(self.add_query(Body::Values(rows), columns, outer, estimate))
    }

    pub(super) fn derived(&mut self, query: QueryId, shared: bool) -> SqlResult<(Block, Columns)> {
        let source = self.new_source(None)?;
        let planned = &self.queries[query.0];
        let relation = Relation::Derived { source, query, shared, outer: planned.outer };
        Ok((Block::of(relation), scope::columns_of(source, planned.columns.clone())))
    }

    fn select_all(&mut self, query: QueryId) -> SqlResult<Draft> {
        let (from, columns) = self.derived(query, false)?;
        let (names, output) = columns.into_iter().unzip();
        Ok(Draft { select: Select { from, output, ..Select::default() }, names })
    }

    fn define(&mut self, cte: &ast::Cte, recursive: bool, user: &ast::Query) -> SqlResult<()> {
        let name = fold(&cte.alias.name);
        let columns: Vec<String> =
            cte.alias.columns.iter().map(|column| fold(&column.name)).collect();
        let writes = walk::write_of(&cte.query).is_some();
        let has_one_reader = references(user, &name) == 1 + references(&cte.query, &name);
        let definition = if recursive && references(&cte.query, &name) > 0 {
            let query = self.recursive(&cte.query, &name, &columns)?;
            if has_one_reader { Definition::Streamed(query) } else { Definition::Shared(query) }
        } else if !writes
            && is_inlinable(cte)
            && has_one_reader
            && !has_locking_clause(&cte.query, self.catalog)
        {
            Definition::Inline { query: cte.query.clone(), scopes: self.scopes.len() }
        } else {
            refuse(&[(
                writes && self.scopes.len() > 1,
                "a data-modifying CTE below the top level",
            )])?;
            let query = self.query(&cte.query)?;
            self.queries[query.0].has_one_reader = has_one_reader;
            self.side_effects.extend(writes.then_some(query));
            Definition::Shared(query)
        };
        self.ctes.push(Cte { name, columns, definition });
        Ok(())
    }

    fn recursive(
        &mut self,
        query: &ast::Query,
        name: &str,
        columns: &[String],
    ) -> SqlResult<QueryId> {
        let SetExpr::SetOperation { left, op: ast::SetOperator::Union, set_quantifier, right } =
            &*query.body
        else {
            return Err(SqlError::syntax(format!(
                "recursive query \"{name}\" must have the form: seed UNION [ALL] step"
            )));
        };
        let has_tail = query.order_by.is_some()
            || query.limit_clause.is_some()
            || query.fetch.is_some()
            || !query.locks.is_empty();
        refuse(&[(
            has_tail || query.with.is_some(),
            "WITH, ORDER BY, LIMIT or a lock on a recursive query",
        )])?;
        let seed = self.set_expr(left)?;
        let seed = self.finish(seed)?;
        let working: Source = self.new_source(None)?;
        let (seed_columns, rows) =
            (self.queries[seed.0].columns.clone(), self.queries[seed.0].estimate.rows);
        let types: Vec<Type> = seed_columns.iter().map(|(_, ty)| ty.clone()).collect();
        let newest = self.add_query(
            Body::Working(working),
            seed_columns,
            working.into(),
            Estimate::of_rows(10.0 * rows),
        );
        self.ctes.push(Cte {
            name: name.to_owned(),
            columns: columns.to_vec(),
            definition: Definition::Shared(newest),
        });
        let step = self.set_expr(right);
        self.ctes.pop();
        let step = self.finish_as(step?, &types)?;
        Ok(self.combined(
            Body::Recursive { seed, step, all: keeps_duplicates(*set_quantifier)?, working },
            [seed, step],
            working.into(),
        ))
    }

    pub(super) fn cte_reference(
        &mut self,
        name: &str,
        nullable: bool,
    ) -> SqlResult<Option<(Block, Named)>> {
        let Some(at) = self.ctes.iter().rposition(|cte| cte.name == name) else { return Ok(None) };
        let (block, mut columns) = match &self.ctes[at].definition {
            Definition::Shared(query) => self.derived(*query, true)?,
            Definition::Streamed(query) => self.derived(*query, false)?,
            Definition::Inline { query, scopes } => {
                let (query, scopes) = (query.clone(), *scopes);
                let draft = self.as_seen_from(scopes, at, &query)?;
                self.merge(draft, nullable)?
            }
        };
        scope::rename(&mut columns, self.ctes[at].columns.clone())?;
        Ok(Some((block, Named { name: name.to_owned(), columns, lockable: Sources::default() })))
    }

    /// Binds a query with only the outermost scopes and CTEs in sight.
    pub(super) fn as_seen_from(
        &mut self,
        scopes: usize,
        ctes: usize,
        query: &ast::Query,
    ) -> SqlResult<Draft> {
        let (hidden_scopes, hidden_ctes) =
            (self.scopes.split_off(scopes), self.ctes.split_off(ctes));
        let draft = self.draft(query);
        self.scopes.extend(hidden_scopes);
        self.ctes.extend(hidden_ctes);
        draft
    }
}

fn keeps_duplicates(quantifier: ast::SetQuantifier) -> SqlResult<bool> {
    match quantifier {
        ast::SetQuantifier::All => Ok(true),
        ast::SetQuantifier::Distinct | ast::SetQuantifier::None => Ok(false),
        other => Err(unsupported(&other)),
    }
}

fn references(query: &ast::Query, name: &str) -> usize {
    let mut count = 0;
    walk::relations(query, |relation| count += usize::from(name_parts(relation) == [name]));
    count
}

/// Any call might be volatile, and a CTE with one must run exactly once.
fn is_inlinable(cte: &ast::Cte) -> bool {
    cte.materialized != Some(ast::CteAsMaterialized::Materialized)
        && !walk::any(&cte.query, |node| matches!(node, walk::Node::Expr(ast::Expr::Function(_))))
}
