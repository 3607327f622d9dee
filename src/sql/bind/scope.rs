//! Which names an expression can see.

use sqlparser::ast;

use super::{Binder, fold};
use crate::sql::catalog::Table;
use crate::sql::expr::{Expr, Source, Sources};
use crate::sql::plan::{AggregateCall, Window};
use crate::sql::value::Type;
use crate::sql::{SqlError, SqlResult, SqlState};

/// Columns by name. Each is an expression, so a view's columns can be its own select list.
pub type Columns = Vec<(String, Expr)>;

/// What one FROM clause makes visible.
#[derive(Default)]
pub struct Scope {
    pub relations: Vec<Named>,
    /// The columns that a bare name or `*` finds. USING merges some of them.
    pub columns: Columns,
    /// Collects aggregate calls, in the clauses that allow them.
    pub aggregates: Option<(Source, Vec<AggregateCall>)>,
    /// The same for calls with OVER.
    pub windows: Option<(Source, Vec<Window>)>,
    pub named_windows: Vec<(String, ast::WindowSpec)>,
}

pub struct Named {
    pub name: String,
    pub columns: Columns,
    /// The tables that `FOR UPDATE OF name` locks.
    pub lockable: Sources,
}

impl Scope {
    pub fn add(&mut self, named: Named) -> SqlResult<()> {
        if !named.name.is_empty() && self.relations.iter().any(|other| other.name == named.name) {
            return Err(SqlError::new(
                SqlState::DUPLICATE_ALIAS,
                format!("table name \"{}\" specified more than once", named.name),
            ));
        }
        self.columns.extend(named.columns.iter().cloned());
        self.relations.push(named);
        Ok(())
    }
}

impl Named {
    pub fn table(table: &Table, source: Source) -> Self {
        let columns =
            table.columns.iter().map(|column| (column.name.clone(), column.declared.ty.clone()));
        Self {
            name: table.name.rsplit('.').next().unwrap_or_default().to_owned(),
            columns: columns_of(source, columns),
            lockable: source.into(),
        }
    }

    pub fn aliased(mut self, alias: Option<&ast::TableAlias>) -> SqlResult<Self> {
        if let Some(alias) = alias {
            self.name = fold(&alias.name);
            rename(&mut self.columns, alias.columns.iter().map(|column| fold(&column.name)))?;
        }
        Ok(self)
    }
}

pub fn columns_of(source: Source, columns: impl IntoIterator<Item = (String, Type)>) -> Columns {
    columns
        .into_iter()
        .enumerate()
        .map(|(at, (name, ty))| (name, Expr::column(source, at, ty)))
        .collect()
}

pub fn rename<T>(
    columns: &mut [(String, T)],
    names: impl IntoIterator<Item = String>,
) -> SqlResult<()> {
    for (at, name) in names.into_iter().enumerate() {
        let too_many = || {
            SqlError::new(SqlState::BAD_REFERENCE, "more column names than the query has columns")
        };
        columns.get_mut(at).ok_or_else(too_many)?.0 = name;
    }
    Ok(())
}

pub fn find(columns: &[(String, Expr)], name: &str) -> SqlResult<Option<Expr>> {
    let mut found = columns.iter().filter(|(candidate, _)| candidate == name).map(|(_, expr)| expr);
    match found.next() {
        Some(first) if found.any(|other| other != first) => Err(ambiguous_column(name)),
        first => Ok(first.cloned()),
    }
}

fn ambiguous_column(name: &str) -> SqlError {
    SqlError::new(SqlState::AMBIGUOUS_COLUMN, format!("column reference \"{name}\" is ambiguous"))
}

pub fn undefined_column(name: &str) -> SqlError {
    let own_name = name.rsplit('.').next().unwrap_or(name);
    if ["xmin", "xmax", "cmin", "cmax", "ctid", "tableoid"].contains(&own_name) {
        return SqlError::unsupported(format!("the system column {own_name}"));
    }
    SqlError::new(SqlState::UNDEFINED_COLUMN, format!("column \"{name}\" does not exist"))
}

impl Binder<'_> {
    pub(super) fn scope(&mut self) -> &mut Scope {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    pub(super) fn in_new_scope<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> SqlResult<T>,
    ) -> SqlResult<T> {
        self.scopes.push(Scope::default());
        let bound = self.nested(bind);
        self.scopes.pop();
        bound
    }

    pub(super) fn relation(&self, qualifier: &[String]) -> SqlResult<&Named> {
        let name = match qualifier {
            [_schema, name] => name.clone(),
            other => other.join("."),
        };
        let mut relations = self.scopes.iter().rev().flat_map(|scope| &scope.relations);
        relations.find(|named| named.name == name).ok_or_else(|| {
            SqlError::new(
                SqlState::UNDEFINED_TABLE,
                format!("missing FROM-clause entry for table \"{name}\""),
            )
        })
    }

    pub(super) fn column(&self, path: &[ast::Ident]) -> SqlResult<Expr> {
        let path: Vec<String> = path.iter().map(fold).collect();
        let (qualifier, name) = (&path[..path.len() - 1], &path[path.len() - 1]);
        let is_in = |scopes: &[Scope]| {
            scopes.iter().any(|scope| scope.columns.iter().any(|(known, _)| known == name))
        };
        if self.variables_conflict
            && qualifier.is_empty()
            && self
                .scopes
                .split_at_checked(1)
                .is_some_and(|(variables, tables)| is_in(variables) && is_in(tables))
        {
            return Err(ambiguous_column(name));
        }
        let found = if qualifier.is_empty() {
            self.scopes
                .iter()
                .rev()
                .find_map(|scope| find(&scope.columns, name).transpose())
                .transpose()?
        } else {
            find(&self.relation(qualifier)?.columns, name)?
        };
        found.ok_or_else(|| match self.relation(&path) {
            Ok(_) => SqlError::unsupported(format!("the whole-row value \"{name}\"")),
            Err(_) => undefined_column(&path.join(".")),
        })
    }
}
