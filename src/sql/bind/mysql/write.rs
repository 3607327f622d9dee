//! Binding MySQL's INSERT, REPLACE, UPDATE and DELETE.

use itertools::Itertools;
use sqlparser::ast::{self, Expr as Ast};

use super::coerce::plain_text;
use super::lock_as_read;
use crate::sql::bind::coerce::null;
use crate::sql::bind::from::plain_table;
use crate::sql::bind::scope::{Named, rename};
use crate::sql::bind::write::{check_distinct, default_of, is_default};
use crate::sql::bind::{Binder, fold, name_parts, object_name, refuse, sources_of, unsupported};
use crate::sql::catalog::{Generation, TableId};
use crate::sql::expr::{Expr, Operator, QueryId, Source, Sources};
use crate::sql::mysql_error::MysqlError;
use crate::sql::plan::block::Block;
use crate::sql::plan::mysql::{Change, Insert, OnDuplicate, PlainReads, Target};
use crate::sql::plan::{
    Access, Assignments, Body, Estimate, IfLocked, Node, RowLock, Scan, Select,
};
use crate::sql::routine::Event;
use crate::sql::value::Type;
use crate::sql::{SqlError, SqlResult};

/// What an UPDATE and a DELETE have in common.
struct Search<'s> {
    tables: &'s [ast::TableWithJoins],
    selection: Option<&'s Ast>,
    order_by: &'s [ast::OrderByExpr],
    limit: Option<&'s Ast>,
}

impl Binder<'_> {
    pub(super) fn mysql_write(&mut self, statement: &ast::Statement) -> SqlResult<QueryId> {
        (self.writes, self.mysql.is_strict, self.mysql.plain_reads) =
            (true, true, PlainReads::AlwaysLock);
        let body = match statement {
            ast::Statement::Insert(insert) => Body::MysqlInsert(self.mysql_insert(insert)?),
            ast::Statement::Update(update) => Body::MysqlChange(self.mysql_update(update)?.into()),
            ast::Statement::Delete(delete) => Body::MysqlChange(self.mysql_delete(delete)?.into()),
            other => return Err(unsupported(other)),
        };
        Ok(self.add_query(body, Vec::new(), Sources::default(), Estimate::of_rows(1.0)))
    }

    fn mysql_update(&mut self, update: &ast::Update) -> SqlResult<Change> {
        refuse(&[
            (update.returning.is_some(), "RETURNING, which MySQL lacks"),
            (
                update.from.is_some() || update.or.is_some() || update.output.is_some(),
                "this form of UPDATE",
            ),
        ])?;
        if update.table.joins.is_empty() {
            self.mysql.plain_reads = PlainReads::LockWithGaps;
        }
        let search = Search {
            tables: std::slice::from_ref(&update.table),
            selection: update.selection.as_ref(),
            order_by: &update.order_by,
            limit: update.limit.as_ref(),
        };
        let rows = self.search(&search)?;
        let mut sets: Vec<(Source, Option<Assignments>)> = Vec::new();
        for assignment in &update.assignments {
            let (source, assigned) =
                self.mysql_assignment(assignment, |binder, path| binder.column(path))?;
            match sets.iter_mut().find(|(own, _)| *own == source) {
                Some((_, set)) => set.get_or_insert_default().push(assigned),
                None => sets.push((source, Some(vec![assigned]))),
            }
        }
        let mut change = self.change(rows, sets)?;
        if let Node::Scan(Scan { access: Access::Records(walk), .. }) = &mut change.rows.from {
            walk.is_semi_consistent = walk.index == 0 && change.rows.order.is_empty();
        }
        Ok(change)
    }

    fn mysql_delete(&mut self, delete: &ast::Delete) -> SqlResult<Change> {
        refuse(&[(
            delete.returning.is_some() || delete.output.is_some(),
            "RETURNING, which MySQL lacks",
        )])?;
        let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
            &delete.from;
        let search = Search {
            tables: delete.using.as_ref().unwrap_or(from),
            selection: delete.selection.as_ref(),
            order_by: &delete.order_by,
            limit: delete.limit.as_ref(),
        };
        let rows = self.search(&search)?;
        let names: Vec<Vec<String>> = match &delete.using {
            Some(_) => from
                .iter()
                .map(|own| Ok(name_parts(plain_table(&own.relation)?.0)))
                .collect::<SqlResult<_>>()?,
            None if delete.tables.is_empty() => {
                self.scope().relations.iter().map(|own| vec![own.name.clone()]).collect()
            }
            None => delete.tables.iter().map(name_parts).collect(),
        };
        let target = |name: &Vec<String>| {
            let source = self.relation(name)?.lockable.iter().exactly_one();
            Ok((
                source
                    .map_err(|_| SqlError::unsupported("deleting through a view or a subquery"))?,
                None,
            ))
        };
        let targets = names.iter().map(target).collect::<SqlResult<_>>()?;
        self.change(rows, targets)
    }

    fn search(&mut self, search: &Search) -> SqlResult<Select<Block>> {
        let mut select = Select::<Block>::default();
        self.add_from(&mut select.from, search.tables)?;
        match search.selection {
            // These rule out the rewriting of a subquery as a join.
            Some(condition) if search.limit.is_some() || !search.order_by.is_empty() => {
                select.from.conditions.extend(self.condition(condition)?.conjuncts())
            }
            selection => self.add_where(&mut select.from, selection)?,
        }
        select.order = self.sort_keys(search.order_by, &[])?;
        select.limit = search.limit.map(|count| self.expr(count)).transpose()?;
        Ok(select)
    }

    fn mysql_assignment(
        &mut self,
        assignment: &ast::Assignment,
        find: impl Fn(&Self, &[ast::Ident]) -> SqlResult<Expr>,
    ) -> SqlResult<(Source, (usize, Expr))> {
        let ast::AssignmentTarget::ColumnName(name) = &assignment.target else {
            return Err(unsupported(assignment));
        };
        let path = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect_vec();
        match find(self, &path)?.op {
            Operator::Column(source, at) if let Some(table) = self.tables[source.0] => {
                Ok((source, (at, self.mysql_cell(table, at, &assignment.value)?)))
            }
            _ => {
                Err(SqlError::unsupported(format!("setting {name}, which is no column of a table")))
            }
        }
    }

    fn mysql_cell(&mut self, table: TableId, at: usize, syntax: &Ast) -> SqlResult<Expr> {
        if is_default(syntax) {
            return self.mysql_default(table, at);
        }
        let expr = self.expr(syntax)?;
        self.storable(&self.catalog.table(table).columns[at], expr)
    }

    fn mysql_default(&self, table: TableId, at: usize) -> SqlResult<Expr> {
        let column = &self.catalog.table(table).columns[at];
        let is_numbered = self.catalog.auto_increment(table).is_some_and(|(_, own)| own == at);
        let is_generated = column.generation != Generation::Never;
        match &column.declared.ty {
            _ if is_numbered || is_generated => Ok(null(Type::Unknown)),
            _ if !column.not_null || column.default.is_some() || column.lacks_default.is_some() => {
                default_of(column)
            }
            Type::Enum(definition) if let Some(first) = definition.labels.first() => {
                Ok(plain_text(first))
            }
            _ if !self.mysql.is_strict => Err(SqlError::unsupported(format!(
                "INSERT IGNORE without a value for {}",
                column.name
            ))),
            _ => Err(MysqlError::NO_DEFAULT.saying(format!(
                "Field '{}' doesn't have a default value",
                self.catalog.spelled(&column.name)
            ))),
        }
    }

    fn change(
        &mut self,
        mut rows: Select<Block>,
        sets: Vec<(Source, Option<Assignments>)>,
    ) -> SqlResult<Change> {
        let sources = sets.iter().map(|(source, _)| *source).collect_vec();
        lock_as_read(
            &mut rows.from,
            sources.iter().map(|own| Sources::from(*own)).collect(),
            (RowLock::Update, IfLocked::Wait),
        );
        let is_lone = rows.from.items.len() == 1;
        let named: Sources = self.scope().relations.iter().map(|own| own.lockable).collect();
        rows.sources = rows.from.sources();
        let mut wanted = rows.from.all_conditions();
        wanted.extend(sets.iter().flat_map(|(_, set)| set).flatten().map(|(_, expr)| expr.clone()));
        let (rows, _) = self.planner_for(wanted, sources, is_lone).plan_select(rows);

        let mut targets = Vec::new();
        for (source, set) in sets {
            let table = self.tables[source.0]
                .ok_or_else(|| SqlError::unsupported("changing a subquery's rows"))?;
            let assigned = set.iter().flatten().map(|(at, _)| *at).collect_vec();
            self.check_writable(
                table,
                if set.is_some() { Event::Update } else { Event::Delete },
                &assigned,
            )?;
            let others = self
                .tables
                .iter()
                .positions(|own| *own == Some(table))
                .map(Source)
                .filter(|own| *own != source)
                .collect_vec();
            if others
                .iter()
                .any(|other| !named.contains(*other) && !self.mysql.derived.contains(*other))
            {
                let name = self.catalog.spelled(&self.catalog.table(table).name);
                return Err(MysqlError::READS_ITS_TARGET.saying(format!(
                    "You can't specify target table '{name}' for update in FROM clause"
                )));
            }
            let moves_in = |index: usize| {
                let mut key = self.catalog.table(table).record_key(index);
                key.any(|part| assigned.iter().any(|at| part.reads_column(*at)))
            };
            let is_buffered =
                leading_index(&rows.from, source).is_none_or(moves_in) || !others.is_empty();
            targets.push(Target { table, source, set, is_buffered });
        }
        Ok(Change { rows, targets })
    }

    fn check_writable(&self, table: TableId, event: Event, assigned: &[usize]) -> SqlResult<()> {
        let orphan = self.catalog.awaiting_parent.iter().find(|(child, _)| *child == table);
        match orphan.filter(|_| !self.catalog.trusts_rows && event != Event::Delete) {
            Some((_, key)) => {
                self.catalog.find_table(&object_name(&key.foreign_table)?)?;
                Err(unsupported(key))
            }
            None => self.refuse_obstacles(self.catalog.table(table), event, assigned),
        }
    }

    fn mysql_insert(&mut self, insert: &ast::Insert) -> SqlResult<Insert> {
        let ast::TableObject::TableName(name) = &insert.table else {
            return Err(unsupported(insert));
        };
        refuse(&[
            (insert.returning.is_some(), "RETURNING, which MySQL lacks"),
            (
                insert.or.is_some() || insert.partitioned.is_some() || insert.overriding.is_some(),
                "this form of INSERT",
            ),
        ])?;
        self.mysql.is_strict = !insert.ignore;
        let target = self.target(name)?;
        let columns = &target.table.columns;
        let assigned = insert.assignments.iter().map(|own| match &own.target {
            ast::AssignmentTarget::ColumnName(name) => Ok(name),
            _ => Err(unsupported(own)),
        });
        let find = |name: SqlResult<&ast::ObjectName>| {
            target.table.find_column(&name_parts(name?).pop().unwrap_or_default())
        };
        let mut filled: Vec<usize> =
            insert.columns.iter().map(Ok).chain(assigned).map(find).try_collect()?;
        check_distinct(&filled)?;
        let rows: Option<Vec<Vec<&Ast>>> = match insert.source.as_deref().map(|query| &*query.body)
        {
            None => Some(vec![insert.assignments.iter().map(|own| &own.value).collect()]),
            Some(ast::SetExpr::Values(values)) => {
                Some(values.rows.iter().map(|row| row.content.iter().collect()).collect())
            }
            Some(_) => None,
        };
        if filled.is_empty()
            && rows.as_ref().is_none_or(|rows| rows.iter().any(|row| !row.is_empty()))
        {
            filled = (0..columns.len()).collect();
        }
        let check_width = |width: usize| match width == filled.len() {
            true => Ok(()),
            false => Err(MysqlError::VALUE_COUNT.saying("Column count doesn't match value count")),
        };
        let known = self.tables.len();
        let input = match (rows, insert.source.as_deref()) {
            (None, Some(query)) => {
                self.mysql.plain_reads = PlainReads::LockWithGaps;
                let mut draft = self.draft(query)?;
                check_width(draft.select.output.len())?;
                let cells = filled.iter().zip(draft.select.output);
                draft.select.output =
                    cells.map(|(at, cell)| self.storable(&columns[*at], cell)).try_collect()?;
                self.finish(draft)?
            }
            (rows, _) => {
                let mut bound: Vec<Vec<Expr>> = Vec::new();
                for row in rows.unwrap_or_default() {
                    check_width(row.len())?;
                    bound.push(
                        filled
                            .iter()
                            .zip(row)
                            .map(|(at, cell)| self.mysql_cell(target.id, *at, cell))
                            .try_collect()?,
                    );
                }
                let (outer, estimate) =
                    (sources_of(bound.iter().flatten()), Estimate::of_rows(bound.len() as f64));
                self.add_query(Body::Values(bound), Vec::new(), outer, estimate)
            }
        };
        let is_buffered = self.tables[known..].contains(&Some(target.id));
        let source = self.new_source(None)?;
        let value = |at: usize| match filled.iter().position(|listed| *listed == at) {
            Some(position) => Ok(Expr::column(source, position, columns[at].declared.ty.clone())),
            None => self.mysql_default(target.id, at),
        };
        let values = (0..columns.len()).map(value).try_collect()?;
        self.check_writable(target.id, Event::Insert, &[])?;
        let on_duplicate = match &insert.on {
            None if insert.replace_into => {
                self.check_writable(target.id, Event::Delete, &[]).map(|()| OnDuplicate::Replace)?
            }
            None => OnDuplicate::Fail,
            Some(ast::OnInsert::DuplicateKeyUpdate(assignments)) => self.on_duplicate_key(
                target.id,
                target.source,
                insert.insert_alias.as_ref(),
                &filled,
                assignments,
            )?,
            Some(_) => {
                return Err(SqlError::unsupported(
                    "ON CONFLICT, which MySQL lacks: use ON DUPLICATE KEY UPDATE",
                ));
            }
        };
        Ok(Insert {
            table: target.id,
            target: target.source,
            input,
            source,
            values,
            on_duplicate,
            ignores: insert.ignore,
            is_buffered,
        })
    }

    fn on_duplicate_key(
        &mut self,
        id: TableId,
        target: Source,
        alias: Option<&ast::InsertAliases>,
        filled: &[usize],
        assignments: &[ast::Assignment],
    ) -> SqlResult<OnDuplicate> {
        let (table, refused) = (self.catalog.table(id), self.new_source(None)?);
        self.scope().add(Named::table(table, target))?;
        if let Some(alias) = alias {
            let all = Named::table(table, refused);
            let mut columns = filled.iter().map(|at| all.columns[*at].clone()).collect_vec();
            let names = alias.col_aliases.as_deref().unwrap_or_default();
            rename(&mut columns, names.iter().map(fold))?;
            self.scope().columns.extend(columns.iter().take(names.len()).cloned());
            self.scope().relations.push(Named {
                name: object_name(&alias.row_alias)?,
                columns,
                ..all
            });
        }
        self.mysql.refused_row = Some((id, refused));
        let own_column = |_: &Self, path: &[ast::Ident]| {
            let at = table.find_column(&path.last().map(fold).unwrap_or_default())?;
            Ok(Expr::column(target, at, table.columns[at].declared.ty.clone()))
        };
        let set: Assignments = assignments
            .iter()
            .map(|own| self.mysql_assignment(own, own_column).map(|(_, assigned)| assigned))
            .try_collect()?;
        self.check_writable(id, Event::Update, &set.iter().map(|(at, _)| *at).collect_vec())?;
        Ok(OnDuplicate::Update { refused, set })
    }
}

/// The index through which the plan reads this source, if it reads that first.
fn leading_index(node: &Node, source: Source) -> Option<usize> {
    match node {
        Node::Scan(scan)
            if scan.source == source
                && let Access::Records(walk) = &scan.access =>
        {
            Some(walk.index)
        }
        Node::Filter(below, _) => leading_index(below, source),
        Node::Join(join) => leading_index(&join.outer, source),
        _ => None,
    }
}
