//! Binding calls with an OVER clause.

use sqlparser::ast::{self, WindowFrameBound as Bound, WindowFrameUnits as Units};

use super::{Binder, fold, refuse, unsupported};
use crate::sql::expr::Expr;
use crate::sql::expr::aggregate::Aggregate;
use crate::sql::plan::{Edge, Window, WindowFunction};
use crate::sql::value::Type;
use crate::sql::{SqlError, SqlResult, SqlState};

impl Binder<'_> {
    pub(super) fn window(
        &mut self,
        name: &str,
        call: &ast::Function,
        over: &ast::WindowType,
    ) -> SqlResult<Expr> {
        // Taking the collector away while the arguments are bound forbids nesting.
        let not_here =
            || SqlError::new(SqlState::WINDOWING, "window functions are not allowed here");
        let (source, mut windows) = self.scope().windows.take().ok_or_else(not_here)?;
        let spec = match over {
            ast::WindowType::WindowSpec(spec) => spec.clone(),
            ast::WindowType::NamedWindow(name) => {
                let named =
                    self.scope().named_windows.iter().find(|(known, _)| *known == fold(name));
                named.map(|(_, spec)| spec.clone()).ok_or_else(|| unsupported(call))?
            }
        };
        refuse(&[(spec.window_name.is_some(), "a window that builds on another")])?;
        let (function, args, ty) = match (Aggregate::named(name), &call.args) {
            (Some(aggregate), ast::FunctionArguments::List(list)) => {
                let call = self.aggregate_call(aggregate, name, list, call.filter.as_deref())?;
                (WindowFunction::Aggregate(call.clone()), call.args, call.ty)
            }
            _ => self.positional(name, call)?,
        };
        let frame = match &spec.window_frame {
            None => (Edge::Unbounded, Edge::Peers),
            Some(frame) => (
                edge(frame.units, &frame.start_bound)?,
                edge(frame.units, frame.end_bound.as_ref().unwrap_or(&Bound::CurrentRow))?,
            ),
        };
        windows.push(Window {
            function,
            args,
            partition: self.exprs(&spec.partition_by)?,
            order: self.sort_keys(&spec.order_by, &[])?,
            frame,
        });
        let column = Expr::column(source, windows.len() - 1, ty);
        self.scope().windows = Some((source, windows));
        Ok(column)
    }

    fn positional(
        &mut self,
        name: &str,
        call: &ast::Function,
    ) -> SqlResult<(WindowFunction, Vec<Expr>, Type)> {
        let args = self.arguments(call)?;
        let function = match (name, args.len()) {
            ("row_number", 0) => WindowFunction::RowNumber,
            ("rank", 0) => WindowFunction::Rank,
            ("dense_rank", 0) => WindowFunction::DenseRank,
            ("percent_rank", 0) => return Ok((WindowFunction::PercentRank, args, Type::Double)),
            ("cume_dist", 0) => return Ok((WindowFunction::CumeDist, args, Type::Double)),
            ("ntile", 1) => {
                let buckets = self.implicit(args[0].clone(), &Type::Int)?;
                return Ok((WindowFunction::Ntile, vec![buckets], Type::Int));
            }
            ("nth_value", 2) => WindowFunction::Nth,
            ("first_value", 1) => WindowFunction::First,
            ("last_value", 1) => WindowFunction::Last,
            ("lag", 1..=3) => WindowFunction::Neighbour(-1),
            ("lead", 1..=3) => WindowFunction::Neighbour(1),
            _ => return Err(SqlError::unsupported(format!("the window function {name}"))),
        };
        // The second argument is a distance, and the third stands in for the first.
        let ty = if args.is_empty() {
            Type::BigInt
        } else {
            self.common_type(args.iter().step_by(2).map(|arg| &arg.ty))?
        };
        let args = args
            .into_iter()
            .zip([&ty, &Type::Int, &ty])
            .map(|(arg, ty)| self.implicit(arg, ty))
            .collect::<SqlResult<_>>()?;
        Ok((function, args, ty))
    }
}

fn edge(units: Units, bound: &Bound) -> SqlResult<Edge> {
    let rows = |count: &ast::Expr| {
        count
            .to_string()
            .parse::<isize>()
            .ok()
            .filter(|_| units == Units::Rows)
            .ok_or_else(|| unsupported(bound))
    };
    Ok(match bound {
        Bound::Preceding(None) | Bound::Following(None) => Edge::Unbounded,
        Bound::CurrentRow if units == Units::Rows => Edge::Rows(0),
        Bound::CurrentRow => Edge::Peers,
        Bound::Preceding(Some(count)) => Edge::Rows(-rows(count)?),
        Bound::Following(Some(count)) => Edge::Rows(rows(count)?),
    })
}
