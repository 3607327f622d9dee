//! Binding calls of the scenario's own routines, and the names of types that they use.

use sqlparser::ast;

use super::scope::{self, Named};
use super::{Binder, fold, sources_of, unsupported};
use crate::sql::catalog::Catalog;
use crate::sql::expr::{Expr, Operator, QueryId, Source, Sources};
use crate::sql::object::Name;
use crate::sql::plan::{Body, Estimate};
use crate::sql::routine::{Returns, RoutineRef, Variables};
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Locale, Type};
use crate::sql::{SqlError, SqlResult, SqlState, parse, token};

/// Reads `integer`, `orders`, `orders%ROWTYPE` or `orders.total%TYPE`.
pub fn type_named(spelling: &str, catalog: &Catalog) -> SqlResult<Returns> {
    let (written, of_what) =
        spelling.split_once('%').map_or((spelling, ""), |(name, of_what)| (name, of_what.trim()));
    let tokens = token::lex(written).unwrap_or_default().tokens;
    let table = |tokens: &[token::Token]| {
        Name::at(tokens).map(|(name, _)| name.shown()).ok_or_else(|| unsupported(&spelling))
    };
    let table = |tokens| Ok::<_, SqlError>(catalog.table(catalog.find_table(&table(tokens)?)?));
    if of_what.eq_ignore_ascii_case("type") {
        let [owner @ .., _, column] = &tokens[..] else { return Err(unsupported(&spelling)) };
        let table = table(owner)?;
        return Ok(Returns::Value(
            table.columns[table.find_column(&column.name().unwrap_or_default())?].declared.clone(),
        ));
    }
    let plain =
        parse::data_type(written).and_then(|ty| Binder::new(catalog, &Locale::UTC).declared(&ty));
    match (plain, table(&tokens)) {
        (Ok(declared), _) if of_what.is_empty() && !matches!(declared.ty, Type::Opaque(_)) => {
            Ok(Returns::Value(declared))
        }
        (_, Ok(table)) => Ok(Returns::Row(
            table
                .columns
                .iter()
                .map(|column| (column.name.clone(), column.declared.clone()))
                .collect(),
        )),
        (Ok(declared), _)
            if of_what.is_empty() && !written.to_ascii_lowercase().starts_with("any") =>
        {
            Ok(Returns::Value(declared))
        }
        _ => Err(SqlError::unsupported(format!("the type {spelling}"))),
    }
}

impl Binder<'_> {
    /// They are the outermost scope, and make up [`Source::OWN_ROW`].
    pub(super) fn declare(&mut self, variables: &Variables) {
        let all = variables.fields.iter().map(|(_, name, ty)| (name.clone(), ty.clone()));
        for ((record, ..), column) in
            variables.fields.iter().zip(scope::columns_of(Source::OWN_ROW, all))
        {
            let scope = self.scope();
            match (record, scope.relations.last_mut()) {
                (None, _) => scope.columns.push(column),
                (Some(record), Some(last)) if last.name == *record => last.columns.push(column),
                (Some(record), _) => scope.relations.push(Named {
                    name: record.clone(),
                    columns: vec![column],
                    lockable: Sources::default(),
                }),
            }
        }
        self.variables_conflict = !variables.columns_win;
    }

    /// The routine of this name that takes these arguments, and all of them in its own order.
    pub(super) fn resolve(
        &mut self,
        name: &str,
        written: &[ast::FunctionArg],
    ) -> SqlResult<Option<(RoutineRef, Vec<Expr>)>> {
        self.catalog.refuse_if_set_aside(name)?;
        let Some(candidates) = self.catalog.routines.get(name) else { return Ok(None) };
        let mut given = Vec::new();
        for argument in written {
            given.push(match argument {
                ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => {
                    (None, self.expr(value)?)
                }
                ast::FunctionArg::Named {
                    name, arg: ast::FunctionArgExpr::Expr(value), ..
                }
                | ast::FunctionArg::ExprNamed {
                    name: ast::Expr::Identifier(name),
                    arg: ast::FunctionArgExpr::Expr(value),
                    ..
                } => (Some(fold(name)), self.expr(value)?),
                other => return Err(unsupported(other)),
            });
        }
        let given_for = |at: usize, parameter: &str| {
            let fits = |(place, (name, _)): &(usize, &(Option<String>, Expr))| {
                name.as_ref().map_or(*place == at, |name| name == parameter)
            };
            given.iter().enumerate().find(fits).map(|(_, (_, value))| value)
        };
        let conversions = |routine: &RoutineRef| {
            let (mut used, mut converted) = (0, 0);
            for (at, parameter) in routine.inputs().enumerate() {
                match given_for(at, &parameter.name) {
                    Some(value)
                        if cast::grade(&value.ty, &parameter.declared.ty)?
                            == Coercion::Implicit =>
                    {
                        (used, converted) =
                            (used + 1, converted + usize::from(value.ty != parameter.declared.ty));
                    }
                    None if parameter.default.is_some() => {}
                    _ => return None,
                }
            }
            (used == given.len()).then_some(converted)
        };
        let best = candidates
            .iter()
            .filter_map(|routine| Some((conversions(routine)?, routine)))
            .min_by_key(|(count, _)| *count);
        let (_, routine) = best.ok_or_else(|| {
            SqlError::new(
                SqlState::UNDEFINED_FUNCTION,
                format!("no function {name} takes these arguments"),
            )
        })?;
        let mut args = Vec::new();
        for (at, parameter) in routine.inputs().enumerate() {
            let value = match given_for(at, &parameter.name) {
                Some(value) => value.clone(),
                None => self
                    .expr(&parse::expression(parameter.default.as_deref().unwrap_or_default())?)?,
            };
            args.push(self.cast(value, &parameter.declared, Coercion::Assignment)?);
        }
        Ok(Some((routine.clone(), args)))
    }

    pub(super) fn routine_value(
        &mut self,
        routine: RoutineRef,
        args: Vec<Expr>,
    ) -> SqlResult<Expr> {
        match &routine.columns()[..] {
            [(_, declared)] if !routine.returns_set => {
                Ok(Expr::new(Operator::Routine(routine.clone()), args, declared.ty.clone()))
            }
            _ => Err(SqlError::unsupported(format!(
                "calling {}, which gives rows, anywhere but in FROM",
                routine.name
            ))),
        }
    }

    pub(super) fn routine_rows(&mut self, routine: RoutineRef, args: Vec<Expr>) -> QueryId {
        let columns =
            routine.columns().into_iter().map(|(name, declared)| (name, declared.ty)).collect();
        let (outer, rows) = (sources_of(&args), if routine.returns_set { 1000.0 } else { 1.0 });
        self.add_query(Body::Call(routine, args), columns, outer, Estimate::of_rows(rows))
    }
}
