//! Applying CREATE, ALTER and DROP to the catalog.

use std::sync::Arc;

use sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use sqlparser::ast::{
    self, AlterColumnOperation, AlterTableOperation, ColumnOption, ObjectType, Statement,
};

use super::coerce::null;
use super::scope::{self, Named};
use super::{Binder, fold, object_name, refuse, unsupported};
use crate::sql::catalog::{self, Catalog, Column, Generation, Obstacle, Table, TableId, View};
use crate::sql::expr::{Expr, Source};
use crate::sql::routine::Event;
use crate::sql::value::cast::Coercion;
use crate::sql::value::{EnumType, Locale, Type};
use crate::sql::{Dialect, SqlError, SqlResult, SqlState, parse, token};

/// What the stored rows need after the catalog has changed.
pub enum Migration {
    /// Fill new columns, build new indexes and check new constraints.
    Rebuild(TableId),
    Empty(TableId),
}

pub(super) struct Schema<'a> {
    pub catalog: &'a mut Catalog,
    pub locale: &'a Locale,
    pub migrations: Vec<Migration>,
}

pub fn apply_ddl(sql: &str, catalog: &mut Catalog, locale: &Locale) -> SqlResult<Vec<Migration>> {
    let mut schema = Schema { catalog, locale, migrations: Vec::new() };
    if schema.catalog.dialect == Dialect::Mysql {
        return schema.apply_mysql(sql).map(|()| schema.migrations);
    }
    let tokens = token::lex(sql)?.tokens;
    // The parser does not know a domain's NOT NULL.
    let not_null = token::find_outermost(&tokens, &["not", "null"])
        .filter(|_| token::starts_with(&tokens, &["create", "domain"]));
    if let Some(span) = not_null.map(|at| token::span_of(&tokens[at..at + 2])) {
        schema.create_domain(
            &parse::statement(&[&sql[..span.start], &sql[span.end..]].concat())?,
            true,
        )?;
    } else if !schema.define(sql, &tokens)? {
        schema.apply(&parse::statement(sql)?)?;
    }
    Ok(schema.migrations)
}

impl Schema<'_> {
    pub(super) fn apply(&mut self, statement: &Statement) -> SqlResult<()> {
        match statement {
            Statement::CreateTable(create) => self.create_table(create),
            Statement::CreateIndex(create) => self.create_index(create),
            Statement::CreateView(create) => self.create_view(create),
            Statement::CreateDomain(_) => self.create_domain(statement, false),
            Statement::AlterTable(alter) => {
                let table = self.catalog.find_table(&object_name(&alter.name)?)?;
                self.migrations.push(Migration::Rebuild(table));
                alter.operations.iter().try_for_each(|operation| self.alter(table, operation))
            }
            Statement::CreateSequence {
                temporary: false,
                if_not_exists,
                name,
                sequence_options,
            } => {
                if let Some(name) = self.claim(name, *if_not_exists)? {
                    self.add_sequence(name, sequence_options, &Type::BigInt, None)?;
                }
                Ok(())
            }
            Statement::CreateType {
                name,
                representation: Some(ast::UserDefinedTypeRepresentation::Enum { labels }),
            } => {
                let (name, labels) = (
                    object_name(name)?,
                    labels.iter().map(|label| label.value.as_str().into()).collect(),
                );
                self.catalog.enums.insert(name.clone(), Arc::new(EnumType { name, labels }));
                Ok(())
            }
            Statement::Drop {
                object_type,
                if_exists,
                names,
                cascade,
                purge: false,
                temporary: false,
                table: None,
                ..
            } => {
                let names = names.iter().map(object_name).collect::<SqlResult<Vec<_>>>()?;
                names.iter().try_for_each(|name| {
                    match self.drop(*object_type, name, *cascade, &names)? {
                        false if !if_exists => Err(catalog::undefined_relation(name)),
                        _ => Ok(()),
                    }
                })
            }
            Statement::Truncate(ast::Truncate {
                table_names,
                partitions: None,
                identity: None,
                cascade: None,
                ..
            }) => {
                for table in table_names {
                    self.migrations.push(Migration::Empty(
                        self.catalog.find_table(&object_name(&table.name)?)?,
                    ));
                }
                Ok(())
            }
            Statement::Analyze(analyze) => {
                let only = analyze
                    .table_name
                    .as_ref()
                    .map(|name| self.catalog.find_table(&object_name(name)?))
                    .transpose()?;
                for table in (0..self.catalog.tables.len())
                    .map(TableId)
                    .filter(|table| only.is_none_or(|only| only == *table))
                {
                    self.catalog.table_mut(table).measured = true;
                }
                Ok(())
            }
            other => Err(unsupported(other)),
        }
    }

    /// The name for a new relation, or `None` where it exists and that is allowed.
    pub(super) fn claim(
        &self,
        name: &ast::ObjectName,
        if_not_exists: bool,
    ) -> SqlResult<Option<String>> {
        let name = object_name(name)?;
        match self.catalog.has_relation(&name) {
            true if if_not_exists => Ok(None),
            true => Err(SqlError::new(
                SqlState::DUPLICATE_TABLE,
                format!("relation \"{name}\" already exists"),
            )),
            false => Ok(Some(name)),
        }
    }

    /// A binder that sees the table's columns as the row at hand.
    pub(super) fn binder(&self, table: TableId) -> SqlResult<Binder<'_>> {
        let mut binder = Binder::new(self.catalog, self.locale);
        binder.scope().add(Named::table(self.catalog.table(table), Source::OWN_ROW))?;
        Ok(binder)
    }

    fn set_default(&mut self, table: TableId, at: usize, value: &ast::Expr) -> SqlResult<()> {
        (self.column(table, at).default, self.column(table, at).lacks_default) =
            match self.column_expr(table, at, value) {
                Err(error) if error.is_beyond_mvcc() => (
                    None,
                    Some(SqlError::unsupported(format!(
                        "the default of {} ({})",
                        self.column(table, at).name,
                        error.what_is_lacking()
                    ))),
                ),
                default => (Some(default?), None),
            };
        Ok(())
    }

    fn create_table(&mut self, create: &ast::CreateTable) -> SqlResult<()> {
        let understood = CreateTableBuilder::new(create.name.clone())
            .if_not_exists(create.if_not_exists)
            .unlogged(create.unlogged)
            .columns(create.columns.clone())
            .constraints(create.constraints.clone())
            // `WITH (fillfactor = 70)` and its kin change no result.
            .table_options(create.table_options.clone());
        refuse(&[(
            !matches!(
                create.table_options,
                ast::CreateTableOptions::None | ast::CreateTableOptions::With(_)
            ),
            "these options of a table",
        )])?;
        let (written, understood) = (create.to_string(), understood.build().to_string());
        if written != understood {
            return Err(unsupported(&written.strip_prefix(&understood).unwrap_or(&written)));
        }
        let Some(name) = self.claim(&create.name, create.if_not_exists)? else { return Ok(()) };
        let table = TableId(self.catalog.tables.len());
        self.catalog.tables.push(Arc::new(Table { name, ..Table::default() }));
        self.migrations.push(Migration::Rebuild(table));
        self.add_columns(table, &create.columns, &create.constraints)
    }

    /// Columns come first, since an option may name a later one, and keys before what refers to them.
    fn add_columns(
        &mut self,
        table: TableId,
        columns: &[ast::ColumnDef],
        constraints: &[ast::TableConstraint],
    ) -> SqlResult<()> {
        let first = self.catalog.table(table).columns.len();
        columns.iter().try_for_each(|column| self.add_column(table, column))?;
        let mut all = Vec::new();
        for (at, column) in columns.iter().enumerate() {
            for option in &self.options_of(column) {
                all.extend(self.apply_option(table, first + at, &column.name, option)?);
            }
        }
        all.extend(constraints.iter().cloned());
        all.sort_by_key(|constraint| match constraint {
            ast::TableConstraint::PrimaryKey(_) => 0,
            ast::TableConstraint::ForeignKey(_) => 2,
            _ => 1,
        });
        for constraint in &all {
            match self.add_constraint(table, constraint) {
                // A foreign key concerns its parent too, so that its whole table is set aside.
                Err(error)
                    if error.is_beyond_mvcc()
                        && !matches!(constraint, ast::TableConstraint::ForeignKey(_)) =>
                {
                    let names = token::lex(&constraint.to_string())
                        .unwrap_or_default()
                        .tokens
                        .iter()
                        .filter_map(token::Token::name)
                        .collect();
                    let what =
                        format!("the constraint `{constraint}` ({})", error.what_is_lacking());
                    let obstacle = Obstacle {
                        events: vec![Event::Insert, Event::Update],
                        columns: Some(names),
                        is_constraint: true,
                        what,
                    };
                    self.catalog.table_mut(table).obstacles.push(obstacle);
                }
                added => added?,
            }
        }
        Ok(())
    }

    fn add_column(&mut self, table: TableId, definition: &ast::ColumnDef) -> SqlResult<()> {
        let (name, at) = (fold(&definition.name), self.catalog.table(table).columns.len());
        if self.catalog.table(table).find_column(&name).is_ok() {
            return Err(SqlError::new(
                SqlState::DUPLICATE_COLUMN,
                format!("column \"{name}\" specified more than once"),
            ));
        }
        let serial = match definition.data_type.to_string().to_ascii_lowercase().as_str() {
            "smallserial" | "serial2" => Some(Type::SmallInt),
            "serial" | "serial4" => Some(Type::Int),
            "bigserial" | "serial8" => Some(Type::BigInt),
            _ => None,
        };
        let declared = serial.clone().map_or_else(
            || self.binder(table)?.declared(&definition.data_type),
            |ty| Ok(ty.into()),
        )?;
        self.catalog.table_mut(table).columns.push(Column::new(name, declared));
        if serial.is_some() { self.number_column(table, at, None, &[]) } else { Ok(()) }
    }

    pub(super) fn column(&mut self, table: TableId, at: usize) -> &mut Column {
        &mut self.catalog.table_mut(table).columns[at]
    }

    /// Applies a column's option, or hands it back as the table constraint that it is short for.
    pub(super) fn apply_option(
        &mut self,
        table: TableId,
        at: usize,
        column: &ast::Ident,
        option: &ast::ColumnOptionDef,
    ) -> SqlResult<Option<ast::TableConstraint>> {
        let (name, key) = (option.name.clone(), vec![ast::IndexColumn::from(column.clone())]);
        match &option.option {
            ColumnOption::PrimaryKey(own) => {
                return Ok(Some(
                    ast::PrimaryKeyConstraint { name, columns: key, ..own.clone() }.into(),
                ));
            }
            ColumnOption::Unique(own) => {
                return Ok(Some(
                    ast::UniqueConstraint { name, columns: key, ..own.clone() }.into(),
                ));
            }
            ColumnOption::ForeignKey(own) => {
                return Ok(Some(
                    ast::ForeignKeyConstraint {
                        name,
                        columns: vec![column.clone()],
                        ..own.clone()
                    }
                    .into(),
                ));
            }
            ColumnOption::Check(own) => {
                return Ok(Some(ast::CheckConstraint { name, ..own.clone() }.into()));
            }
            ColumnOption::Null => {}
            ColumnOption::NotNull => self.column(table, at).not_null = true,
            ColumnOption::Default(value) => self.set_default(table, at, value)?,
            // Text compares by code point here, as it does in these.
            ColumnOption::Collation(name)
                if ["C", "POSIX", "default"].contains(&&*object_name(name)?) => {}
            ColumnOption::Generated { generation_expr: Some(value), .. } => {
                self.column(table, at).generation =
                    Generation::Stored(self.column_expr(table, at, value)?);
            }
            ColumnOption::Generated { generated_as, sequence_options, .. } => {
                self.number_column(
                    table,
                    at,
                    None,
                    sequence_options.as_deref().unwrap_or_default(),
                )?;
                if *generated_as == ast::GeneratedAs::Always {
                    self.column(table, at).generation = Generation::Identity;
                }
            }
            other => return Err(unsupported(other)),
        }
        Ok(None)
    }

    /// A default, a generated value or an `ON UPDATE`, converted for its column.
    pub(super) fn column_expr(
        &self,
        table: TableId,
        at: usize,
        syntax: &ast::Expr,
    ) -> SqlResult<Expr> {
        let (mut binder, column) = (self.binder(table)?, &self.catalog.table(table).columns[at]);
        let expr = binder.expr(syntax)?;
        refuse(&[(!binder.queries.is_empty(), "a subquery in a column's definition")])?;
        if binder.is_mysql() {
            binder.converted(binder.storable(column, expr)?, column.declared.clone())
        } else {
            binder.cast(expr, &column.declared, Coercion::Assignment)
        }
    }

    fn alter(&mut self, table: TableId, operation: &AlterTableOperation) -> SqlResult<()> {
        match operation {
            AlterTableOperation::AddConstraint { constraint, not_valid, .. } => {
                let known: Vec<String> = self
                    .catalog
                    .table(table)
                    .checks
                    .iter()
                    .map(|check| check.name.clone())
                    .collect();
                self.add_constraint(table, constraint)?;
                let added = self
                    .catalog
                    .table_mut(table)
                    .checks
                    .iter_mut()
                    .filter(|check| !known.contains(&check.name));
                added.for_each(|check| check.spares_old_rows = *not_valid);
                Ok(())
            }
            AlterTableOperation::DropConstraint { if_exists, name, .. } => {
                self.drop_constraint(table, &fold(name), *if_exists)
            }
            AlterTableOperation::AddColumn {
                column_def,
                if_not_exists,
                column_position: None,
                ..
            } => {
                let exists = self.catalog.table(table).find_column(&fold(&column_def.name)).is_ok();
                if exists && *if_not_exists {
                    Ok(())
                } else {
                    self.add_columns(table, std::slice::from_ref(column_def), &[])
                }
            }
            AlterTableOperation::AlterColumn { column_name, op } => {
                let at = self.catalog.table(table).find_column(&fold(column_name))?;
                match op {
                    AlterColumnOperation::SetNotNull => self.column(table, at).not_null = true,
                    AlterColumnOperation::DropNotNull => self.column(table, at).not_null = false,
                    AlterColumnOperation::SetDefault { value } => {
                        self.set_default(table, at, value)?
                    }
                    AlterColumnOperation::DropDefault => {
                        self.column(table, at).default =
                            Some(null(self.column(table, at).declared.ty.clone()))
                    }
                    _ => return Err(unsupported(operation)),
                }
                Ok(())
            }
            other => Err(unsupported(other)),
        }
    }

    fn create_view(&mut self, create: &ast::CreateView) -> SqlResult<()> {
        refuse(&[
            (create.materialized, "materialized views"),
            (create.temporary, "temporary views"),
            (create.options != ast::CreateTableOptions::None, "view options"),
        ])?;
        if create.or_replace {
            self.catalog.views.remove(&object_name(&create.name)?);
        }
        let Some(name) = self.claim(&create.name, create.if_not_exists)? else { return Ok(()) };
        let mut binder = Binder::new(self.catalog, self.locale);
        let query = binder.query(&create.query)?;
        let mut columns = binder.queries[query.0].columns.clone();
        scope::rename(&mut columns, create.columns.iter().map(|column| fold(&column.name)))?;
        let reads = binder.table_locks.iter().map(|(table, _)| *table).collect();
        let view = View {
            columns: columns.into_iter().map(|(name, _)| name).collect(),
            query: (*create.query).clone(),
            reads,
        };
        self.catalog.views.insert(name, Arc::new(view));
        Ok(())
    }

    /// Returns whether there was such a thing. `together` is all that the statement drops.
    fn drop(
        &mut self,
        kind: ObjectType,
        name: &str,
        cascade: bool,
        together: &[String],
    ) -> SqlResult<bool> {
        let catalog = &mut *self.catalog;
        Ok(match kind {
            ObjectType::View => catalog.views.remove(name).is_some(),
            ObjectType::Type => {
                catalog.enums.remove(name).is_some() || catalog.domains.remove(name).is_some()
            }
            ObjectType::Sequence => {
                catalog.find_sequence(name).map(|at| catalog.sequences[at].name.clear()).is_ok()
            }
            ObjectType::Index => {
                let owner = catalog
                    .live_tables()
                    .find(|(_, table)| table.indexes.iter().any(|index| index.name == name))
                    .map(|(id, _)| id);
                self.migrations.extend(owner.map(Migration::Rebuild));
                owner.map(|table| self.drop_constraint(table, name, false)).transpose()?.is_some()
            }
            ObjectType::Table => {
                let Ok(table) = catalog.find_table(name) else { return Ok(false) };
                let referred = catalog.foreign_keys.iter().any(|key| {
                    key.parent == table && !together.contains(&catalog.table(key.child).name)
                });
                if !cascade
                    && (referred || catalog.views.values().any(|view| view.reads.contains(&table)))
                {
                    return Err(SqlError::new(
                        SqlState::DEPENDENT_OBJECTS,
                        format!("cannot drop table {name} because other objects depend on it"),
                    ));
                }
                catalog.foreign_keys.retain(|key| key.parent != table && key.child != table);
                catalog.awaiting_parent.retain(|(child, _)| *child != table);
                catalog.exclusions.retain(|exclusion| exclusion.table != table);
                catalog.views.retain(|_, view| !view.reads.contains(&table));
                let owned = catalog
                    .sequences
                    .iter_mut()
                    .filter(|sequence| sequence.owner.is_some_and(|(owner, _)| owner == table));
                owned.for_each(|sequence| sequence.name.clear());
                catalog.table_mut(table).dropped = true;
                self.migrations.push(Migration::Empty(table));
                true
            }
            other => return Err(SqlError::unsupported(format!("DROP {other}"))),
        })
    }
}
