//! InnoDB's indexes and foreign keys, under the names that MySQL would give.

use itertools::Itertools;
use sqlparser::ast::{self, TableConstraint};

use crate::sql::bind::ddl::Schema;
use crate::sql::bind::{fold, object_name, refuse, unsupported};
use crate::sql::catalog::{ForeignKey, Index, TableId, Timing};
use crate::sql::expr::{Expr, Operator, Source};
use crate::sql::value::Modifier;
use crate::sql::value::cast::Coercion;
use crate::sql::{SqlError, SqlResult, SqlState};

const PRIMARY: &str = "primary";
/// What InnoDB clusters a table by that has no fit key: a row number of its own.
const HIDDEN: &str = "gen_clust_index";

impl Schema<'_> {
    pub(super) fn add_mysql_constraint(
        &mut self,
        table: TableId,
        constraint: &TableConstraint,
    ) -> SqlResult<()> {
        match constraint {
            TableConstraint::PrimaryKey(key) => {
                self.add_mysql_index(table, Some(PRIMARY.into()), &key.columns, true)?;
                for column in
                    self.catalog.table(table).primary_key().ok_or_else(|| unsupported(key))?
                {
                    self.column(table, column).not_null = true;
                }
                Ok(())
            }
            TableConstraint::Unique(key) => self.add_mysql_index(
                table,
                key.index_name.as_ref().or(key.name.as_ref()).map(fold),
                &key.columns,
                true,
            ),
            TableConstraint::Index(key) => {
                self.add_mysql_index(table, key.name.as_ref().map(fold), &key.columns, false)
            }
            // No statement that the engine runs can use one, and they have no gaps.
            TableConstraint::FulltextOrSpatial(_) => Ok(()),
            TableConstraint::ForeignKey(key) => self.declare_foreign_key(table, key),
            TableConstraint::Check(_) => self.add_constraint(table, constraint),
            other => Err(unsupported(other)),
        }
    }

    pub(super) fn add_mysql_index(
        &mut self,
        id: TableId,
        name: Option<String>,
        columns: &[ast::IndexColumn],
        unique: bool,
    ) -> SqlResult<()> {
        let keys: Vec<Expr> =
            columns.iter().map(|column| self.key_part(id, column)).try_collect()?;
        let table = self.catalog.table_mut(id);
        // An index that was made for a foreign key gives way to one that serves as well.
        table.indexes.retain(|own| {
            !(own.is_implicit && !own.keys.is_empty() && keys.starts_with(&own.keys))
        });
        let is_free = |name: &String| table.indexes.iter().all(|own| own.name != *name);
        let name = name.unwrap_or_else(|| {
            let base = match keys.first().map(|first| &first.args.first().unwrap_or(first).op) {
                Some(Operator::Column(_, at)) => &table.columns[*at].name,
                _ => "functional_index",
            };
            [base.to_owned()]
                .into_iter()
                .chain((2..).map(|n| format!("{base}_{n}")))
                .find(is_free)
                .unwrap_or_default()
        });
        if !is_free(&name) {
            return Err(SqlError::new(SqlState::BAD_TABLE, format!("Duplicate key name '{name}'")));
        }
        let descending = columns
            .iter()
            .map(|own| own.column.options.sort == Some(ast::OrderBySort::Desc))
            .collect_vec();
        refuse(&[(unique && descending.contains(&true), "a descending unique key")])?;
        table.indexes.push(Index {
            primary: name == PRIMARY,
            name,
            keys,
            descending,
            unique,
            ..Index::default()
        });
        Ok(())
    }

    /// A column, its first characters as in `name(10)`, or an expression.
    fn key_part(&self, table: TableId, part: &ast::IndexColumn) -> SqlResult<Expr> {
        let mut binder = self.binder(table)?;
        let key = match &part.column.expr {
            ast::Expr::Function(call)
                if let Ok(length) = call.args.to_string().trim_matches(['(', ')']).parse() =>
            {
                let column = binder.column(&[ast::Ident::new(object_name(&call.name)?)])?;
                let ty = column.ty.clone();
                Expr::new(
                    Operator::Cast(Modifier::Length(length), Coercion::Explicit),
                    vec![column],
                    ty,
                )
            }
            other => binder.expr(other)?,
        };
        key.ty.refuse_opaque("indexing")?;
        refuse(&[(!key.is_pure(), "this expression in an index")]).map(|()| key)
    }

    fn declare_foreign_key(
        &mut self,
        child: TableId,
        key: &ast::ForeignKeyConstraint,
    ) -> SqlResult<()> {
        if self
            .catalog
            .table(child)
            .index_starting_with(&self.columns_named(child, &key.columns)?)
            .is_none()
        {
            let columns = key.columns.iter().cloned().map_into().collect_vec();
            self.add_mysql_index(
                child,
                key.name.as_ref().or(key.index_name.as_ref()).map(fold),
                &columns,
                false,
            )?;
            if let Some(index) = self.catalog.table_mut(child).indexes.last_mut() {
                index.is_implicit = true;
            }
        }
        self.catalog.awaiting_parent.push((child, key.clone()));
        Ok(())
    }

    /// Completes each foreign key whose parent now exists and has the key.
    pub(super) fn link_foreign_keys(&mut self) -> SqlResult<()> {
        for (child, key) in std::mem::take(&mut self.catalog.awaiting_parent) {
            let Ok(parent) = self.catalog.find_table(&object_name(&key.foreign_table)?) else {
                self.catalog.awaiting_parent.push((child, key));
                continue;
            };
            let parent_columns = self.referred_columns(parent, &key)?;
            if parent_columns.len() != key.columns.len()
                || self.catalog.table(parent).index_starting_with(&parent_columns).is_none()
            {
                return Err(SqlError::new(
                    SqlState::BAD_FOREIGN_KEY,
                    format!("{} has no key that fits {key}", key.foreign_table),
                ));
            }
            let number =
                1 + self.catalog.foreign_keys.iter().filter(|own| own.child == child).count();
            let [on_delete, on_update] = [key.on_delete, key.on_update]
                .map(|action| action.unwrap_or(ast::ReferentialAction::NoAction));
            self.catalog.foreign_keys.push(ForeignKey {
                name: key.name.as_ref().map_or_else(
                    || format!("{}_ibfk_{number}", self.catalog.table(child).name),
                    fold,
                ),
                child,
                child_columns: self.columns_named(child, &key.columns)?,
                parent,
                parent_columns,
                on_delete,
                on_update,
                timing: Timing::default(),
            });
        }
        // MySQL checks them in this order.
        self.catalog.foreign_keys.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    /// Puts the indexes in the order in which a row is written to them, with the clustered one first.
    pub(super) fn arrange_indexes(&mut self, id: TableId) {
        let table = self.catalog.table_mut(id);
        let columns = &table.columns;
        let can_cluster = |index: &Index| {
            index.referable_columns().is_some_and(|own| own.iter().all(|at| columns[*at].not_null))
        };
        table.indexes.retain(|index| !index.keys.is_empty());
        table.indexes.sort_by_key(|index| (!index.primary, !can_cluster(index), !index.unique));
        if !table.indexes.first().is_some_and(can_cluster) {
            table
                .indexes
                .insert(0, Index { name: HIDDEN.into(), is_implicit: true, ..Index::default() });
        }
        let clustered = table.indexes[0].referable_columns().unwrap_or_default();
        for index in &mut table.indexes {
            let lacks = |at: &usize| {
                !index.keys.iter().any(|key| key.op == Operator::Column(Source::OWN_ROW, *at))
            };
            index.included = clustered.iter().copied().filter(lacks).collect();
        }
        for name in [PRIMARY, HIDDEN] {
            self.catalog.spellings.insert(name.into(), name.to_uppercase());
        }
    }
}
