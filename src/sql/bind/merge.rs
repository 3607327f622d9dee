//! Binding MERGE: a join of its source with its target, and what to do with each combination.

use sqlparser::ast::{self, MergeAction, MergeClauseKind as When};

use super::from::plain_table;
use super::scope::Named;
use super::write::{check_width, default_of};
use super::{Binder, object_name, unsupported};
use crate::sql::SqlResult;
use crate::sql::catalog::Table;
use crate::sql::expr::{Expr, QueryId};
use crate::sql::plan::block::{Block, Relation};
use crate::sql::plan::{Action, IfLocked, JoinKind, MergeClause, MergeStep, RowLock};

impl Binder<'_> {
    pub(super) fn merge_into(&mut self, merge: &ast::Merge) -> SqlResult<QueryId> {
        let (name, alias) = plain_table(&merge.table)?;
        let target = self.target(name)?;
        let mut block = self.factor(&merge.source, false)?;
        // Where nothing matched, only the source's columns can be named.
        let mut unmatched = Vec::new();
        for clause in merge.clauses.iter().filter(|clause| clause.clause_kind != When::Matched) {
            unmatched.push(self.merge_clause(target.table, clause)?);
        }
        self.scope().add(Named::table(target.table, target.source).aliased(alias.as_ref())?)?;
        let mut matched = Vec::new();
        for clause in merge.clauses.iter().filter(|clause| clause.clause_kind == When::Matched) {
            matched.push(self.merge_clause(target.table, clause)?);
        }
        let intent = Some((RowLock::NoKeyUpdate, IfLocked::Wait));
        let rows = Block::of(Relation::Table { source: target.source, table: target.id, intent });
        block.join(
            if unmatched.is_empty() { JoinKind::Inner } else { JoinKind::Left },
            rows,
            self.conjuncts(Some(&merge.on))?,
        );
        let (from, estimate) = self.plan_target(block)?;
        let returning = match &merge.output {
            None => None,
            Some(ast::OutputClause::Returning { select_items, .. }) => Some(&select_items[..]),
            Some(other) => return Err(unsupported(other)),
        };
        self.finish_write(target, Action::Merge { from, matched, unmatched }, returning, estimate)
    }

    fn merge_clause(&mut self, table: &Table, clause: &ast::MergeClause) -> SqlResult<MergeClause> {
        let step = match (&clause.action, clause.clause_kind) {
            (_, When::NotMatchedBySource) => return Err(unsupported(clause)),
            (MergeAction::DoNothing { .. }, _) => MergeStep::Nothing,
            (MergeAction::Delete { .. }, When::Matched) => MergeStep::Delete,
            (
                MergeAction::Update(ast::MergeUpdateExpr {
                    kind: ast::MergeUpdateKind::Set(set),
                    update_predicate: None,
                    delete_predicate: None,
                    ..
                }),
                When::Matched,
            ) => MergeStep::Update(self.assignments(table, set)?),
            (
                MergeAction::Insert(ast::MergeInsertExpr {
                    columns,
                    kind: ast::MergeInsertKind::Values(values),
                    insert_predicate: None,
                    ..
                }),
                _,
            ) if values.rows.len() == 1 => {
                MergeStep::Insert(self.merged_row(table, columns, &values.rows[0].content)?)
            }
            _ => return Err(unsupported(clause)),
        };
        Ok(MergeClause { condition: self.conjuncts(clause.predicate.as_ref())?, step })
    }

    fn merged_row(
        &mut self,
        table: &Table,
        names: &[ast::ObjectName],
        values: &[ast::Expr],
    ) -> SqlResult<Vec<Expr>> {
        let mut filled: Vec<usize> = names
            .iter()
            .map(|name| table.find_column(&object_name(name)?))
            .collect::<SqlResult<_>>()?;
        filled.extend((0..values.len().min(table.columns.len())).filter(|_| names.is_empty()));
        check_width(values.len(), &filled)?;
        let cell = |(at, column)| match filled.iter().position(|listed| *listed == at) {
            Some(place) => self.column_value(column, &values[place], false),
            None => default_of(column),
        };
        table.columns.iter().enumerate().map(cell).collect()
    }
}
