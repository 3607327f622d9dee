//! Declaring indexes, keys, checks and foreign keys, under the names that PostgreSQL would give.

use itertools::Itertools;
use sqlparser::ast::{self, TableConstraint};

use super::ddl::{Migration, Schema};
use super::{Binder, fold, object_name, refuse, scope, unsupported};
use crate::sql::catalog::{Check, Exclusion, ForeignKey, Index, TableId, Timing};
use crate::sql::expr::{Expr, Source};
use crate::sql::value::Locale;
use crate::sql::{SqlError, SqlResult, SqlState, parse};

impl Schema<'_> {
    pub(super) fn add_constraint(
        &mut self,
        table: TableId,
        constraint: &TableConstraint,
    ) -> SqlResult<()> {
        match constraint {
            TableConstraint::PrimaryKey(key) if key.index_options.is_empty() => {
                if self.catalog.table(table).primary_key().is_some() {
                    return Err(SqlError::new(
                        SqlState::BAD_TABLE,
                        "multiple primary keys are not allowed",
                    ));
                }
                let index = Index {
                    unique: true,
                    primary: true,
                    ..self.index_over(table, &key.columns, &key.include)?
                };
                for column in index.referable_columns().ok_or_else(|| unsupported(constraint))? {
                    self.catalog.table_mut(table).columns[column].not_null = true;
                }
                self.add_key(
                    table,
                    index,
                    key.name.as_ref().map(fold),
                    "pkey",
                    timing(key.characteristics),
                )?;
            }
            TableConstraint::Unique(key)
                if key.index_options.is_empty() && key.index_name.is_none() =>
            {
                let nulls_equal = key.nulls_distinct == ast::NullsDistinctOption::NotDistinct;
                let index = Index {
                    unique: true,
                    nulls_equal,
                    ..self.index_over(table, &key.columns, &key.include)?
                };
                self.add_key(
                    table,
                    index,
                    key.name.as_ref().map(fold),
                    "key",
                    timing(key.characteristics),
                )?;
            }
            TableConstraint::Check(check) if check.enforced.is_none() => {
                let condition = pure(self.binder(table)?.condition(&check.expr)?)?;
                let columns = &self.catalog.table(table).columns;
                let reads = |at: &usize| condition.reads_column(*at);
                let only_column = (0..columns.len())
                    .filter(reads)
                    .exactly_one()
                    .ok()
                    .map(|at| columns[at].name.clone());
                let name = check
                    .name
                    .as_ref()
                    .map_or_else(|| self.free_name(table, only_column.as_slice(), "check"), fold);
                let checks = &mut self.catalog.table_mut(table).checks;
                checks.push(Check { name, condition, spares_old_rows: false });
                checks.sort_by(|a, b| a.name.cmp(&b.name));
            }
            TableConstraint::ForeignKey(key) => self.add_foreign_key(table, key)?,
            TableConstraint::Exclude(exclude) => {
                let columns: Vec<_> =
                    exclude.elements.iter().map(|element| element.column.clone()).collect();
                let index = self.index_over(table, &columns, &[])?;
                let name = exclude.name.as_ref().map_or_else(
                    || self.free_name(table, std::slice::from_ref(&index.name), "excl"),
                    fold,
                );
                let operators = exclude.elements.iter().map(|element| element.operator.to_string());
                let tests = self.tests_between(&index.keys, operators)?;
                let condition = self.predicate_over(table, exclude.where_clause.as_deref())?;
                let timing = timing(exclude.characteristics);
                self.catalog.exclusions.push(Exclusion {
                    name,
                    table,
                    keys: index.keys,
                    tests,
                    condition,
                    timing,
                    is_unique: false,
                });
            }
            other => return Err(unsupported(other)),
        }
        Ok(())
    }

    /// The index of a deferrable key lets duplicates in, and an exclusion looks for them later.
    fn add_key(
        &mut self,
        table: TableId,
        index: Index,
        name: Option<String>,
        suffix: &str,
        timing: Timing,
    ) -> SqlResult<()> {
        let (keys, operator) =
            (index.keys.clone(), if index.nulls_equal { "IS NOT DISTINCT FROM" } else { "=" });
        self.add_index(table, Index { unique: !timing.is_deferrable, ..index }, name, suffix);
        if timing.is_deferrable {
            let name = self
                .catalog
                .table(table)
                .indexes
                .last()
                .map(|index| index.name.clone())
                .unwrap_or_default();
            let tests = self.tests_between(&keys, std::iter::repeat(operator.to_owned()))?;
            self.catalog.exclusions.push(Exclusion {
                name,
                table,
                keys,
                tests,
                condition: Vec::new(),
                timing,
                is_unique: true,
            });
        }
        Ok(())
    }

    /// Each key of one row with the same of another, which follows it in the row at hand.
    fn tests_between(
        &self,
        keys: &[Expr],
        operators: impl Iterator<Item = String>,
    ) -> SqlResult<Vec<Expr>> {
        let locale = Locale::UTC;
        let mut binder = Binder::new(self.catalog, &locale);
        let both = keys
            .iter()
            .chain(keys)
            .enumerate()
            .map(|(at, key)| (format!("key{at}"), key.ty.clone()));
        binder.scope().columns = scope::columns_of(Source::OWN_ROW, both);
        let test = |(at, operator)| {
            binder.condition(&parse::expression(&format!(
                "key{at} {operator} key{}",
                at + keys.len()
            ))?)
        };
        (0..keys.len()).zip(operators).map(test).collect()
    }

    pub(super) fn drop_constraint(
        &mut self,
        table: TableId,
        name: &str,
        if_exists: bool,
    ) -> SqlResult<()> {
        if !if_exists && !self.has_constraint(table, name) {
            return Err(SqlError::new(
                SqlState::UNDEFINED_OBJECT,
                format!("constraint \"{name}\" does not exist"),
            ));
        }
        self.catalog.table_mut(table).checks.retain(|check| check.name != name);
        self.catalog.table_mut(table).indexes.retain(|index| index.name != name);
        self.catalog
            .exclusions
            .retain(|exclusion| exclusion.table != table || exclusion.name != name);
        self.catalog.foreign_keys.retain(|key| key.child != table || key.name != name);
        Ok(())
    }

    fn has_constraint(&self, id: TableId, name: &str) -> bool {
        let table = self.catalog.table(id);
        table.checks.iter().any(|check| check.name == name)
            || table.indexes.iter().any(|index| index.name == name)
            || self
                .catalog
                .exclusions
                .iter()
                .any(|exclusion| exclusion.table == id && exclusion.name == name)
            || self.catalog.foreign_keys.iter().any(|key| key.child == id && key.name == name)
    }

    pub(super) fn free_name(&self, table: TableId, columns: &[String], suffix: &str) -> String {
        let base =
            [&self.catalog.table(table).name].into_iter().chain(columns).join("_") + "_" + suffix;
        let numbered = (1..).map(|number| format!("{base}{number}"));
        let is_free =
            |name: &String| !self.catalog.has_relation(name) && !self.has_constraint(table, name);
        [base.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    pub(super) fn create_index(&mut self, create: &ast::CreateIndex) -> SqlResult<()> {
        if let Some(method) =
            create.using.as_ref().filter(|method| **method != ast::IndexType::BTree)
        {
            return Err(SqlError::unsupported(format!("{method} indexes")));
        }
        refuse(&[(
            !create.with.is_empty()
                || !create.index_options.is_empty()
                || !create.alter_options.is_empty(),
            "index options",
        )])?;
        let table = self.catalog.find_table(&object_name(&create.table_name)?)?;
        let name =
            create.name.as_ref().map(|name| self.claim(name, create.if_not_exists)).transpose()?;
        if name == Some(None) {
            return Ok(());
        }
        let condition = self.predicate_over(table, create.predicate.as_ref())?;
        let (unique, nulls_equal) = (create.unique, create.nulls_distinct == Some(false));
        let index = Index {
            unique,
            nulls_equal,
            condition,
            ..self.index_over(table, &create.columns, &create.include)?
        };
        self.add_index(table, index, name.flatten(), "idx");
        self.migrations.push(Migration::Rebuild(table));
        Ok(())
    }

    /// The WHERE of a partial index or of an exclusion.
    fn predicate_over(&self, table: TableId, syntax: Option<&ast::Expr>) -> SqlResult<Vec<Expr>> {
        self.binder(table)?.conjuncts(syntax)?.into_iter().map(pure).collect()
    }

    pub(super) fn columns_named(
        &self,
        table: TableId,
        names: &[ast::Ident],
    ) -> SqlResult<Vec<usize>> {
        names.iter().map(|name| self.catalog.table(table).find_column(&fold(name))).collect()
    }

    /// The parent's primary key, unless the foreign key names other columns.
    pub(super) fn referred_columns(
        &self,
        parent: TableId,
        key: &ast::ForeignKeyConstraint,
    ) -> SqlResult<Vec<usize>> {
        match &key.referred_columns[..] {
            [] => Ok(self.catalog.table(parent).primary_key().unwrap_or_default()),
            names => self.columns_named(parent, names),
        }
    }

    /// An index on these keys. Its name so far is that of the keys alone.
    fn index_over(
        &self,
        table: TableId,
        keys: &[ast::IndexColumn],
        included: &[ast::Ident],
    ) -> SqlResult<Index> {
        let mut binder = self.binder(table)?;
        let mut index = Index::default();
        let mut names = Vec::new();
        for ast::IndexColumn { column, operator_class } in keys {
            let is_text_class =
                |class: &ast::ObjectName| class.to_string().ends_with("_pattern_ops");
            refuse(&[(!operator_class.as_ref().is_none_or(is_text_class), "operator classes")])?;
            let key = pure(binder.expr(&column.expr)?)?;
            key.ty.refuse_opaque("indexing")?;
            index.keys.push(key);
            index.descending.push(column.options.sort == Some(ast::OrderBySort::Desc));
            names.push(super::select::column_name(&column.expr).unwrap_or_else(|| "expr".into()));
        }
        index.included = self.columns_named(table, included)?;
        index.name = names.into_iter().chain(included.iter().map(fold)).join("_");
        Ok(index)
    }

    fn add_index(&mut self, table: TableId, mut index: Index, name: Option<String>, suffix: &str) {
        let keys = (!index.primary).then(|| index.name.clone());
        index.name = name.unwrap_or_else(|| self.free_name(table, keys.as_slice(), suffix));
        let table = self.catalog.table_mut(table);
        table.measured |= table.rows > 0;
        table.indexes.push(index);
    }

    fn add_foreign_key(
        &mut self,
        child: TableId,
        key: &ast::ForeignKeyConstraint,
    ) -> SqlResult<()> {
        let is_simple =
            matches!(key.match_kind, None | Some(ast::ConstraintReferenceMatchKind::Simple))
                || key.columns.len() == 1;
        refuse(&[(!is_simple, "MATCH FULL on several columns")])?;
        let parent = self.catalog.find_table(&object_name(&key.foreign_table)?)?;
        for column in &key.columns {
            let child = self.catalog.table(child);
            child.columns[child.find_column(&fold(column))?]
                .declared
                .ty
                .refuse_opaque("comparing")?;
        }
        let child_columns = self.columns_named(child, &key.columns)?;
        let parent_columns = self.referred_columns(parent, key)?;
        let mut unique_keys =
            self.catalog.table(parent).indexes.iter().filter_map(Index::referable_columns);
        if child_columns.len() != parent_columns.len()
            || !unique_keys.any(|key| key.iter().sorted().eq(parent_columns.iter().sorted()))
        {
            let message = format!(
                "there is no unique constraint matching given keys for referenced table {}",
                key.foreign_table
            );
            return Err(SqlError::new(SqlState::BAD_FOREIGN_KEY, message));
        }
        let name = key.name.as_ref().map_or_else(
            || self.free_name(child, &key.columns.iter().map(fold).collect_vec(), "fkey"),
            fold,
        );
        let [on_delete, on_update] = [key.on_delete, key.on_update]
            .map(|action| action.unwrap_or(ast::ReferentialAction::NoAction));
        self.catalog.foreign_keys.push(ForeignKey {
            name,
            child,
            child_columns,
            parent,
            parent_columns,
            on_delete,
            on_update,
            timing: timing(key.characteristics),
        });
        Ok(())
    }
}

fn timing(characteristics: Option<ast::ConstraintCharacteristics>) -> Timing {
    let starts_deferred = characteristics
        .is_some_and(|given| given.initially == Some(ast::DeferrableInitial::Deferred));
    Timing {
        is_deferrable: characteristics
            .and_then(|given| given.deferrable)
            .unwrap_or(starts_deferred),
        starts_deferred,
    }
}

fn pure(expr: Expr) -> SqlResult<Expr> {
    refuse(&[(
        !expr.is_pure(),
        "a subquery, a routine, a sequence or the clock in a constraint or an index",
    )])
    .map(|()| expr)
}
