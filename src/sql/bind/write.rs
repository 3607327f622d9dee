//! Binding INSERT, UPDATE, DELETE and LOCK TABLE.

use itertools::Itertools;
use sqlparser::ast::{self, Expr as Ast};

use super::coerce::null;
use super::from::plain_table;
use super::locking::watching;
use super::scope::Named;
use super::{Binder, fold, object_name, refuse, unsupported};
use crate::sql::catalog::{Column, Exclusion, Generation, Index, Obstacle, Table, TableId};
use crate::sql::expr::{Expr, QueryId, Source, Sources};
use crate::sql::parse::{self, BRIDGE_QUOTE};
use crate::sql::plan::block::{Block, Relation};
use crate::sql::plan::{
    Action, Assignments, Body, ConflictUpdate, Estimate, IfLocked, Node, OnConflict, RowLock,
    TableLock, Write,
};
use crate::sql::routine::Event;
use crate::sql::value::cast::Coercion;
use crate::sql::{SqlError, SqlResult, SqlState};

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub id: TableId,
    pub table: &'a Table,
    pub source: Source,
}

impl<'a> Binder<'a> {
    pub(super) fn write(&mut self, statement: &ast::Statement) -> SqlResult<QueryId> {
        self.writes = true;
        self.in_new_scope(|binder| match statement {
            ast::Statement::Insert(insert) => binder.insert(insert),
            ast::Statement::Update(update) => binder.update(update),
            ast::Statement::Delete(delete) => binder.delete(delete),
            ast::Statement::Merge(merge) => binder.merge_into(merge),
            other => Err(unsupported(other)),
        })
    }

    pub(super) fn target(&mut self, name: &ast::ObjectName) -> SqlResult<Target<'a>> {
        let id = self.catalog.find_table(&object_name(name)?)?;
        self.lock_table(id, TableLock::RowExclusive);
        Ok(Target { id, table: self.catalog.table(id), source: self.new_source(Some(id))? })
    }

    /// The target of an UPDATE or DELETE, joined with the other tables and filtered.
    fn target_rows(
        &mut self,
        table: &ast::TableWithJoins,
        others: &[ast::TableWithJoins],
        selection: Option<&Ast>,
    ) -> SqlResult<(Target<'a>, Block)> {
        refuse(&[(!table.joins.is_empty(), "a join in place of the target table")])?;
        let (name, alias) = plain_table(&table.relation)?;
        let target = self.target(name)?;
        self.scope().add(Named::table(target.table, target.source).aliased(alias.as_ref())?)?;
        let intent = Some((RowLock::NoKeyUpdate, IfLocked::Wait));
        let mut block =
            Block::of(Relation::Table { source: target.source, table: target.id, intent });
        self.add_from(&mut block, others)?;
        self.add_where(&mut block, selection)?;
        Ok((target, block))
    }

    pub(super) fn refuse_obstacles(
        &self,
        table: &Table,
        event: Event,
        assigned: &[usize],
    ) -> SqlResult<()> {
        let is_concerned = |columns: &Vec<String>| {
            event != Event::Update
                || assigned.iter().any(|at| columns.contains(&table.columns[*at].name))
        };
        let stands_in_the_way = |obstacle: &&Obstacle| {
            obstacle.events.contains(&event)
                && obstacle.columns.as_ref().is_none_or(is_concerned)
                && !(obstacle.is_constraint && self.catalog.trusts_rows)
        };
        table.obstacles.iter().find(stands_in_the_way).map_or(Ok(()), |obstacle| {
            Err(SqlError::unsupported(format!(
                "{}, which this {} of {} would reach",
                obstacle.what,
                event.word(),
                table.name
            )))
        })
    }

    pub(super) fn finish_write(
        &mut self,
        target: Target,
        action: Action,
        returning: Option<&[ast::SelectItem]>,
        estimate: Estimate,
    ) -> SqlResult<QueryId> {
        for (event, assigned) in action.events() {
            self.refuse_obstacles(target.table, event, &assigned)?;
        }
        let (mut columns, mut exprs) = (Vec::new(), Vec::new());
        for (name, expr) in self.output(returning.unwrap_or_default(), None)? {
            let expr = self.settled(expr)?;
            columns.push((name, expr.ty.clone()));
            exprs.push(expr);
        }
        let write = Write { table: target.id, target: target.source, action, returning: exprs };
        Ok(self.add_query(Body::Write(write), columns, Sources::default(), estimate))
    }

    fn update(&mut self, update: &ast::Update) -> SqlResult<QueryId> {
        let foreign = update.output.is_some()
            || update.or.is_some()
            || update.settings.is_some()
            || update.on_cluster.is_some();
        refuse(&[
            (
                !update.order_by.is_empty() || update.limit.is_some(),
                "ORDER BY or LIMIT in an UPDATE",
            ),
            (foreign, "this form of UPDATE"),
        ])?;
        let others = match &update.from {
            Some(
                ast::UpdateTableFromKind::AfterSet(others)
                | ast::UpdateTableFromKind::BeforeSet(others),
            ) => &others[..],
            None => &[],
        };
        let (target, block) = self.target_rows(&update.table, others, update.selection.as_ref())?;
        let set = self.assignments(target.table, &update.assignments)?;
        let (from, estimate) = self.plan_target(block)?;
        self.finish_write(
            target,
            Action::Update { from, set },
            update.returning.as_deref(),
            estimate,
        )
    }

    fn delete(&mut self, delete: &ast::Delete) -> SqlResult<QueryId> {
        let foreign = delete.output.is_some()
            || !delete.tables.is_empty()
            || delete.settings.is_some()
            || delete.on_cluster.is_some();
        refuse(&[
            (
                !delete.order_by.is_empty() || delete.limit.is_some(),
                "ORDER BY or LIMIT in a DELETE",
            ),
            (foreign, "this form of DELETE"),
        ])?;
        let ast::FromTable::WithFromKeyword(tables) = &delete.from else {
            return Err(SqlError::syntax("DELETE needs FROM"));
        };
        let [table] = &tables[..] else {
            return Err(SqlError::syntax("DELETE takes one table; name the others after USING"));
        };
        let (target, block) = self.target_rows(
            table,
            delete.using.as_deref().unwrap_or_default(),
            delete.selection.as_ref(),
        )?;
        let (from, estimate) = self.plan_target(block)?;
        self.finish_write(target, Action::Delete { from }, delete.returning.as_deref(), estimate)
    }

    pub(super) fn plan_target(&mut self, mut block: Block) -> SqlResult<(Node, Estimate)> {
        let watched = self.narrow_locks(&mut block, false)?;
        let (node, estimate) = self.planner().plan_target(block);
        Ok((watching(node, watched, false), estimate))
    }

    pub(super) fn assignments(
        &mut self,
        table: &Table,
        assignments: &[ast::Assignment],
    ) -> SqlResult<Assignments> {
        let mut set = Assignments::new();
        for assignment in assignments {
            let pairs: Vec<_> = match (&assignment.target, &assignment.value) {
                (ast::AssignmentTarget::ColumnName(name), value) => vec![(name, value)],
                (ast::AssignmentTarget::Tuple(names), Ast::Tuple(values))
                    if names.len() == values.len() =>
                {
                    names.iter().zip(values).collect()
                }
                _ => return Err(unsupported(assignment)),
            };
            for (name, value) in pairs {
                let at = table.find_column(&super::name_parts(name).join("."))?;
                if set.iter().any(|(earlier, _)| *earlier == at) {
                    return Err(SqlError::syntax(format!(
                        "multiple assignments to same column {name}"
                    )));
                }
                set.push((at, self.column_value(&table.columns[at], value, false)?));
            }
        }
        Ok(set)
    }

    pub(super) fn column_value(
        &mut self,
        column: &Column,
        syntax: &Ast,
        overriding: bool,
    ) -> SqlResult<Expr> {
        if is_default(syntax) {
            return default_of(column);
        }
        let expr = self.expr(syntax)?;
        self.stored_in(column, expr, overriding)
    }

    fn stored_in(&self, column: &Column, expr: Expr, overriding: bool) -> SqlResult<Expr> {
        if column.generation != Generation::Never
            && !(overriding && column.generation == Generation::Identity)
        {
            return Err(SqlError::new(
                SqlState::GENERATED_ALWAYS,
                format!("column \"{}\" can only be set to DEFAULT", column.name),
            ));
        }
        self.cast(expr, &column.declared, Coercion::Assignment).map_err(|error| match error.code {
            SqlState::TYPE_MISMATCH => {
                SqlError::new(error.code, format!("column \"{}\": {error}", column.name))
            }
            _ => error,
        })
    }

    fn insert(&mut self, insert: &ast::Insert) -> SqlResult<QueryId> {
        let target = self.target(insert_table(insert)?)?;
        let columns = &target.table.columns;
        let overriding = insert.overriding == Some(ast::InsertOverriding::System);
        let listed =
            insert.columns.iter().map(|name| target.table.find_column(&object_name(name)?));
        let mut filled: Vec<usize> = listed.collect::<SqlResult<_>>()?;
        check_distinct(&filled)?;
        let mut fit = |width: usize| {
            if insert.columns.is_empty() {
                filled = (0..width.min(columns.len())).collect();
            }
            check_width(width, &filled).map(|()| filled.clone())
        };
        let input = match insert.source.as_deref() {
            None => self.values(vec![Vec::new()])?,
            Some(ast::Query {
                body,
                with: None,
                order_by: None,
                limit_clause: None,
                fetch: None,
                ..
            }) if let ast::SetExpr::Values(values) = &**body => {
                let mut rows = Vec::new();
                for row in &values.rows {
                    let cells = fit(row.content.len())?.into_iter().zip(&row.content);
                    rows.push(
                        cells
                            .map(|(at, cell)| self.column_value(&columns[at], cell, overriding))
                            .collect::<SqlResult<_>>()?,
                    );
                }
                self.values(rows)?
            }
            Some(query) => {
                let mut draft = self.draft(query)?;
                let cells = fit(draft.select.output.len())?.into_iter().zip(draft.select.output);
                draft.select.output = cells
                    .map(|(at, cell)| self.stored_in(&columns[at], cell, overriding))
                    .collect::<SqlResult<_>>()?;
                self.finish(draft)?
            }
        };
        let source = self.new_source(None)?;
        let value =
            |(at, column): (usize, &Column)| match filled.iter().position(|listed| *listed == at) {
                Some(position) => Ok(Expr::column(source, position, column.declared.ty.clone())),
                None => default_of(column),
            };
        let values = columns.iter().enumerate().map(value).collect::<SqlResult<_>>()?;

        let mut named = Named::table(target.table, target.source);
        named.name = insert.table_alias.as_ref().map_or(named.name, |alias| fold(&alias.alias));
        self.scope().add(named)?;
        let on_conflict = match &insert.on {
            None => None,
            Some(ast::OnInsert::OnConflict(clause)) => Some(self.on_conflict(target, clause)?),
            Some(other) => return Err(unsupported(other)),
        };
        let estimate = self.queries[input.0].estimate;
        self.finish_write(
            target,
            Action::Insert { input, source, values, on_conflict },
            insert.returning.as_deref(),
            estimate,
        )
    }

    fn on_conflict(&mut self, target: Target, clause: &ast::OnConflict) -> SqlResult<OnConflict> {
        let in_query = |exprs: &[Expr]| {
            exprs.iter().map(|expr| expr.for_source(target.source)).collect::<Vec<_>>()
        };
        let handles: Box<dyn Fn(&Index) -> bool> = match &clause.conflict_target {
            None => Box::new(|_| true),
            Some(ast::ConflictTarget::OnConstraint(name)) => {
                let name = object_name(name)?;
                Box::new(move |index| index.name == name)
            }
            Some(ast::ConflictTarget::Columns { columns, predicate }) => {
                let key = |name: &ast::Ident| match name.quote_style {
                    Some(BRIDGE_QUOTE) => self.expr(&parse::expression(&name.value)?),
                    _ => self.column(std::slice::from_ref(name)),
                };
                let keys: Vec<Expr> = columns.iter().map(key).collect::<SqlResult<_>>()?;
                let given = self.conjuncts(predicate.as_ref())?;
                Box::new(move |index| {
                    let within =
                        |some: &[Expr], all: &[Expr]| some.iter().all(|expr| all.contains(expr));
                    let own = in_query(&index.keys);
                    within(&own, &keys)
                        && within(&keys, &own)
                        && within(&in_query(&index.condition), &given)
                })
            }
        };
        let arbiters: Vec<usize> =
            target.table.indexes.iter().positions(|index| index.unique && handles(index)).collect();
        let is_arbiter = |exclusion: &Exclusion| {
            exclusion.table == target.id
                && match &clause.conflict_target {
                    Some(ast::ConflictTarget::OnConstraint(name)) => {
                        object_name(name).is_ok_and(|name| name == exclusion.name)
                    }
                    other => other.is_none(),
                }
        };
        let exclusions: Vec<usize> = self.catalog.exclusions.iter().positions(is_arbiter).collect();
        refuse(&[(
            exclusions.iter().any(|at| {
                self.catalog.exclusions[*at].timing.is_deferrable
                    || !matches!(clause.action, ast::OnConflictAction::DoNothing)
            }),
            "this ON CONFLICT beside an exclusion or deferrable constraint",
        )])?;
        if arbiters.is_empty() && exclusions.is_empty() && clause.conflict_target.is_some() {
            return Err(SqlError::new(
                SqlState::BAD_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification",
            ));
        }
        let ast::OnConflictAction::DoUpdate(update) = &clause.action else {
            return Ok(OnConflict { arbiters, exclusions, update: None });
        };
        if clause.conflict_target.is_none() {
            return Err(SqlError::syntax(
                "ON CONFLICT DO UPDATE requires inference specification or constraint name",
            ));
        }
        let excluded = self.new_source(None)?;
        self.scope()
            .add(Named { name: "excluded".into(), ..Named::table(target.table, excluded) })?;
        let (set, condition) = (
            self.assignments(target.table, &update.assignments)?,
            self.conjuncts(update.selection.as_ref())?,
        );
        self.scope().relations.pop();
        self.scope().columns.truncate(target.table.columns.len());
        Ok(OnConflict {
            arbiters,
            exclusions,
            update: Some(ConflictUpdate { excluded, set, condition }),
        })
    }

    /// LOCK TABLE is a plan that takes its table locks and does nothing else.
    pub(super) fn lock_tables(&mut self, lock: &ast::Lock) -> SqlResult<QueryId> {
        use ast::LockTableMode as Mode;
        let mode = match lock.lock_mode {
            Some(Mode::AccessShare) => TableLock::AccessShare,
            Some(Mode::RowShare) => TableLock::RowShare,
            Some(Mode::RowExclusive) => TableLock::RowExclusive,
            Some(Mode::ShareUpdateExclusive) => TableLock::ShareUpdateExclusive,
            Some(Mode::Share) => TableLock::Share,
            Some(Mode::ShareRowExclusive) => TableLock::ShareRowExclusive,
            Some(Mode::Exclusive) => TableLock::Exclusive,
            Some(Mode::AccessExclusive) | None => TableLock::AccessExclusive,
        };
        for table in &lock.tables {
            self.lock_table(self.catalog.find_table(&object_name(&table.name)?)?, mode);
        }
        self.values(Vec::new())
    }
}

/// `filled` are the columns that an INSERT lists.
pub(super) fn check_distinct(filled: &[usize]) -> SqlResult<()> {
    if filled.iter().all_unique() {
        return Ok(());
    }
    Err(SqlError::new(SqlState::DUPLICATE_COLUMN, "a column is specified more than once"))
}

pub(super) fn check_width(width: usize, filled: &[usize]) -> SqlResult<()> {
    match filled.len() {
        columns if columns == width => Ok(()),
        columns => Err(SqlError::syntax(format!(
            "INSERT has {width} expressions for {columns} target columns"
        ))),
    }
}

/// The parser takes the keyword for a name.
pub(super) fn is_default(syntax: &Ast) -> bool {
    matches!(syntax, Ast::Identifier(word) if word.quote_style.is_none() && fold(word) == "default")
}

pub(super) fn default_of(column: &Column) -> SqlResult<Expr> {
    column.lacks_default.clone().map_or_else(
        || Ok(column.default.clone().unwrap_or_else(|| null(column.declared.ty.clone()))),
        Err,
    )
}

fn insert_table(insert: &ast::Insert) -> SqlResult<&ast::ObjectName> {
    refuse(&[
        (insert.overriding == Some(ast::InsertOverriding::User), "OVERRIDING USER VALUE"),
        (
            insert.or.is_some() || insert.ignore || insert.replace_into,
            "INSERT OR, INSERT IGNORE or REPLACE: use ON CONFLICT",
        ),
        (!insert.assignments.is_empty(), "INSERT ... SET"),
        (
            insert.by_name
                || insert.overwrite
                || insert.partitioned.is_some()
                || insert.output.is_some()
                || insert.priority.is_some()
                || insert.insert_alias.is_some()
                || insert.multi_table_insert_type.is_some(),
            "this form of INSERT",
        ),
    ])?;
    match &insert.table {
        ast::TableObject::TableName(name) => Ok(name),
        other => Err(unsupported(other)),
    }
}
