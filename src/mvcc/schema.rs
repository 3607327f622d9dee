//! The schema as sessions share it, with each statement's plan kept for reuse.

use std::sync::{Arc, PoisonError, RwLock};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::rules::{Rules, Vendor};
use crate::digest::digest;
use crate::sql::catalog::{Catalog, TableId};
use crate::sql::command::Isolation;
use crate::sql::plan::{Body, IfLocked, Plan};
use crate::sql::protocol::{Column, RowRef, TableInfo, TextRow};
use crate::sql::routine::Variables;
use crate::sql::token::Kind;
use crate::sql::value::collation::Collation;
use crate::sql::value::{Locale, Type, Value};
use crate::sql::{Dialect, SqlError, SqlResult, bind, mysql_error};

const PLANS_KEPT: usize = 10_000;

pub struct Schema {
    pub catalog: Catalog,
    pub vendor: Vendor,
    pub locale: Locale,
    pub log_writes: bool,
    /// The tables in the order in which the lab numbers them.
    pub listed: Vec<TableId>,
    plans: RwLock<FxHashMap<Arc<str>, Arc<Prepared>>>,
}

pub struct Prepared {
    pub plan: Plan,
    /// `None` for a statement that returns no result set.
    pub columns: Option<Arc<[Column]>>,
    /// What it does about a table that is locked.
    pub if_locked: IfLocked,
}

impl Schema {
    pub fn new(catalog: Catalog, vendor: Vendor, locale: Locale, log_writes: bool) -> Self {
        let listed = catalog
            .live_tables()
            .filter(|(_, table)| !catalog.set_aside.contains_key(&table.name))
            .sorted_by_key(|(_, table)| &table.name)
            .map(|(id, _)| id)
            .collect();
        Self { catalog, vendor, locale, log_writes, listed, plans: RwLock::default() }
    }

    pub fn with_catalog(&self, catalog: Catalog) -> Self {
        Self::new(catalog, self.vendor, self.locale.clone(), self.log_writes)
    }

    pub fn rules(&self, isolation: Isolation) -> Rules {
        (self.vendor.rules_at)(isolation)
    }

    pub fn prepare(&self, sql: &str) -> SqlResult<Arc<Prepared>> {
        self.prepared(sql, sql, &Variables::default())
    }

    /// For a statement of a routine's, or of a foreign key's.
    pub fn prepare_within(&self, sql: &str, variables: &Variables) -> SqlResult<Arc<Prepared>> {
        self.prepared(&format!("{sql}\0{:x}", digest(variables)), sql, variables)
    }

    fn prepared(&self, key: &str, sql: &str, variables: &Variables) -> SqlResult<Arc<Prepared>> {
        if let Some(known) = self.plans.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return Ok(known.clone());
        }
        let (plan, if_locked) = bind::plan(sql, &self.catalog, &self.locale, variables)?;
        let root = &plan.queries[plan.root.0];
        let column = |(name, ty): &(String, Type)| match self.catalog.dialect {
            Dialect::Mysql => {
                Column { name: self.spelled_in(sql, name), type_name: mysql_type_name(ty) }
            }
            _ => Column { name: name.clone(), type_name: ty.to_string() },
        };
        let columns = (matches!(root.body, Body::Select(_)) || !root.columns.is_empty())
            .then(|| root.columns.iter().map(column).collect());
        let prepared = Arc::new(Prepared { plan, columns, if_locked });
        let mut plans = self.plans.write().unwrap_or_else(PoisonError::into_inner);
        if plans.len() == PLANS_KEPT {
            plans.clear();
        }
        plans.insert(key.into(), prepared.clone());
        Ok(prepared)
    }

    /// MySQL names a result's column as the query spells it.
    fn spelled_in(&self, sql: &str, name: &str) -> String {
        let tokens = Dialect::Mysql.lex(sql).unwrap_or_default().tokens;
        let selected = tokens.into_iter().take_while(|token| !token.is("from"));
        let mut words = selected.filter_map(|token| {
            if let Kind::Word(word) = token.kind { Some(word.value) } else { None }
        });
        words
            .find(|word| word.to_lowercase() == name)
            .unwrap_or_else(|| self.catalog.spelled(name).to_owned())
    }

    pub fn in_own_terms(&self, error: SqlError) -> SqlError {
        if self.catalog.dialect == Dialect::Mysql { mysql_error::translated(error) } else { error }
    }

    pub fn table_name(&self, table: TableId) -> &str {
        self.catalog.spelled(&self.catalog.table(table).name)
    }

    pub fn print(&self, row: &[Value]) -> TextRow {
        row.iter().map(|value| value.print(&self.locale)).collect()
    }

    pub fn number_of(&self, table: TableId) -> usize {
        self.listed.iter().position(|listed| *listed == table).unwrap_or(0)
    }

    pub fn row_ref(&self, table: TableId, row: &[Value]) -> RowRef {
        RowRef { table: self.number_of(table), values: self.print(row) }
    }

    pub fn describe(&self) -> Vec<TableInfo> {
        let describe = |id: &TableId| {
            let table = self.catalog.table(*id);
            TableInfo {
                name: self.table_name(*id).to_owned(),
                columns: table
                    .columns
                    .iter()
                    .map(|column| self.catalog.spelled(&column.name).to_owned())
                    .collect(),
                primary_key: table.primary_key(),
            }
        };
        self.listed.iter().map(describe).collect()
    }
}

/// The nearest of PostgreSQL's types, as the adapter for a server names them.
fn mysql_type_name(ty: &Type) -> String {
    let nearest = match ty {
        _ if ty.is_integer() => &Type::BigInt,
        Type::Numeric | Type::Real | Type::Double | Type::Date => ty,
        Type::Collated(Collation::Bytes) => &Type::Bytes,
        Type::Datetime(_) => &Type::Timestamp,
        Type::Jsonb => &Type::Json,
        _ => &Type::Text,
    };
    nearest.to_string()
}
