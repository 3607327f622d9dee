//! Which rows a subquery, view or CTE with `FOR UPDATE` locks.
//!
//! It locks the rows that it produces, and PostgreSQL has it produce as few as it can. Conditions
//! of the query around it move inside, unless it is a CTE or has a LIMIT, and it runs only as far
//! as it is read. In a join, how far that is depends on the plan. There the rows are watched: if
//! all that were locked go into the result, every plan locks the same.

use std::collections::BTreeSet;

use sqlparser::ast;

use super::query::Draft;
use super::{Binder, name_parts};
use crate::sql::catalog::Catalog;
use crate::sql::expr::{Expr, Operator, Source, Sources};
use crate::sql::plan::block::{Block, Item, Relation};
use crate::sql::plan::{JoinKind, Node};
use crate::sql::{SqlResult, walk};

impl Binder<'_> {
    pub(super) fn locks_within(&self, block: &Block) -> bool {
        block.items.iter().any(|item| match &item.relation {
            Relation::Table { .. } => false,
            Relation::Derived { query, .. } => self.queries[query.0].locks,
            Relation::Nested(inner) => self.locks_within(inner),
        })
    }

    /// Moves conditions into the block's locking subqueries. Gives those that must be watched.
    pub(super) fn narrow_locks(
        &mut self,
        block: &mut Block,
        is_joined: bool,
    ) -> SqlResult<Sources> {
        let mut watched = Sources::default();
        if !self.locks_within(block) {
            return Ok(watched);
        }
        block.spread_constants();
        let (local, is_joined) = (block.sources(), is_joined || block.items.len() > 1);
        for Item { relation, kind, on } in &mut block.items {
            let (source, query, outer, is_cte) = match relation {
                Relation::Nested(inner) => {
                    watched |= self.narrow_locks(inner, true)?;
                    continue;
                }
                Relation::Derived { source, query, outer, shared }
                    if self.queries[query.0].locks =>
                {
                    (*source, query, outer, *shared)
                }
                _ => continue,
            };
            let conditions = if *kind == JoinKind::Inner { &mut block.conditions } else { on };
            let is_own = |condition: &Expr| {
                condition.sources() & local == source.into()
                    && !condition.any(&|part| matches!(part.op, Operator::Subquery(inner) if inner.outer.contains(source)))
            };
            let has_own = conditions.iter().any(is_own);
            let is_unsure = match self.locking_drafts.remove(&source) {
                _ if !has_own || is_cte => false,
                Some(draft) if draft.select.limit.is_some() || draft.select.offset.is_some() => {
                    false
                }
                Some(mut draft) if takes_conditions(&draft) => {
                    let moved = conditions.extract_if(.., |condition| is_own(condition));
                    let output = &draft.select.output;
                    draft
                        .select
                        .from
                        .conditions
                        .extend(moved.map(|condition| inside(condition, source, output)));
                    *query = self.finish(draft)?;
                    *outer = self.queries[query.0].outer;
                    false
                }
                _ => true,
            };
            if is_unsure || is_joined {
                watched |= source.into();
            }
        }
        Ok(watched)
    }
}

pub(super) fn watching(node: Node, sources: Sources, may_skip_sort: bool) -> Node {
    if sources.is_empty() {
        node
    } else {
        Node::Watch { below: Box::new(node), sources, may_skip_sort }
    }
}

fn takes_conditions(draft: &Draft) -> bool {
    let select = &draft.select;
    select.grouping.is_none()
        && select.distinct.is_none()
        && !select.output.iter().any(Expr::is_volatile)
}

/// A condition on a subquery's columns, as it reads inside that subquery.
fn inside(condition: Expr, source: Source, output: &[Expr]) -> Expr {
    match condition.op {
        Operator::Column(own, index) if own == source => output[index].clone(),
        _ => Expr {
            args: condition.args.into_iter().map(|arg| inside(arg, source, output)).collect(),
            ..condition
        },
    }
}

/// Whether a query has a locking clause anywhere, or names a view that has.
pub(super) fn has_locking_clause(query: &ast::Query, catalog: &Catalog) -> bool {
    // A view may have a CTE of its own name, so each is entered only once.
    let (mut entered, mut waiting) = (BTreeSet::new(), vec![query]);
    while let Some(query) = waiting.pop() {
        let locks = |node: walk::Node| match node {
            walk::Node::Query(inner) => !inner.locks.is_empty(),
            walk::Node::Relation(name) => {
                let name = name_parts(name).pop().unwrap_or_default();
                let view = catalog.views.get(&name).filter(|_| entered.insert(name.clone()));
                waiting.extend(view.map(|view| -> &ast::Query { &view.query }));
                false
            }
            walk::Node::Expr(_) => false,
        };
        if walk::any(query, locks) {
            return true;
        }
    }
    false
}
