//! Binding expressions: literals, operators, predicates and subqueries.

use sqlparser::ast::{self, BinaryOperator as Binary, Expr as Ast, UnaryOperator as Unary};

use super::coerce::{literal, null};
use super::scope::columns_of;
use super::{Binder, unsupported};
use crate::sql::expr::{Comparison, Expr, Op, QueryId, Subquery, SubqueryForm};
use crate::sql::value::cast::Coercion;
use crate::sql::value::number::Arithmetic;
use crate::sql::value::{Type, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

impl Binder<'_> {
    pub(super) fn condition(&mut self, syntax: &Ast) -> SqlResult<Expr> {
        let expr = self.expr(syntax)?;
        self.implicit(expr, &Type::Bool)
    }

    pub(super) fn conjuncts(&mut self, syntax: Option<&Ast>) -> SqlResult<Vec<Expr>> {
        Ok(syntax
            .map(|syntax| self.condition(syntax))
            .transpose()?
            .map_or(Vec::new(), Expr::conjuncts))
    }

    pub(super) fn exprs<'e>(
        &mut self,
        list: impl IntoIterator<Item = &'e Ast>,
    ) -> SqlResult<Vec<Expr>> {
        list.into_iter().map(|syntax| self.expr(syntax)).collect()
    }

    pub(super) fn expr(&mut self, syntax: &Ast) -> SqlResult<Expr> {
        self.nested(|binder| binder.predicate(syntax)?.map_or_else(|| binder.value(syntax), Ok))
    }

    fn value(&mut self, syntax: &Ast) -> SqlResult<Expr> {
        match syntax {
            Ast::Identifier(name) => self.column(std::slice::from_ref(name)),
            Ast::CompoundIdentifier(path) => self.column(path),
            Ast::Nested(inner) => self.expr(inner),
            Ast::Value(value) => self.literal(&value.value),
            Ast::TypedString(typed) => {
                let text = self.literal(&typed.value.value)?;
                self.cast(text, &self.declared(&typed.data_type)?, Coercion::Explicit)
            }
            Ast::Interval(ast::Interval {
                value,
                leading_field,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            }) => {
                let Op::Const(Value::Text(text)) = self.expr(value)?.op else {
                    return Err(unsupported(syntax));
                };
                let unit = leading_field.as_ref().map_or(String::new(), |unit| format!(" {unit}"));
                self.implicit(literal(&format!("{text}{unit}")), &Type::Interval)
            }
            Ast::Cast {
                kind: ast::CastKind::Cast | ast::CastKind::DoubleColon,
                expr,
                data_type,
                format: None,
            } => {
                let expr = self.expr(expr)?;
                self.cast(expr, &self.declared(data_type)?, Coercion::Explicit)
            }
            Ast::UnaryOp { op: Unary::Plus, expr } => self.expr(expr),
            Ast::UnaryOp { op: Unary::Minus, expr } => {
                let operand = self.expr(expr)?;
                let minus_one = Expr::constant(Value::Int(-1), Type::SmallInt);
                let minus_one = if operand.ty == Type::Real {
                    self.implicit(minus_one, &Type::Real)?
                } else {
                    minus_one
                };
                self.binary(&Binary::Multiply, operand, minus_one)
            }
            Ast::BinaryOp { left, op, right } => {
                let (left, right) = (self.expr(left)?, self.expr(right)?);
                self.binary(op, left, right)
            }
            Ast::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Ast::Array(array) if array.elem.is_empty() => Ok(literal("{}")),
            Ast::Array(array) => {
                let items = self.exprs(&array.elem)?;
                self.array(items)
            }
            Ast::CompoundFieldAccess { root, access_chain } => {
                self.subscript(root, access_chain).unwrap_or_else(|| Err(unsupported(syntax)))
            }
            Ast::Subquery(query) => self.subquery_value(query, SubqueryForm::Scalar),
            _ => self.call(syntax),
        }
    }

    /// Binds the forms that always give a boolean.
    fn predicate(&mut self, syntax: &Ast) -> SqlResult<Option<Expr>> {
        let is = |expr: Expr, truth| {
            Expr::test(Op::IsDistinct, vec![expr, Expr::constant(Value::Bool(truth), Type::Bool)])
                .negate()
        };
        let (test, negated) = match syntax {
            Ast::UnaryOp { op: Unary::Not, expr } => (self.condition(expr)?, true),
            Ast::BinaryOp { op: op @ (Binary::And | Binary::Or), .. } => {
                let operands = chain(syntax, op)
                    .into_iter()
                    .map(|operand| self.condition(operand))
                    .collect::<SqlResult<_>>()?;
                (Expr::test(if *op == Binary::And { Op::And } else { Op::Or }, operands), false)
            }
            Ast::BinaryOp { left, op: Binary::Overlaps, right } => {
                (self.overlaps(left, right)?, false)
            }
            Ast::BinaryOp { left, op, right } => match comparison(op) {
                Some(comparison) => {
                    let (left, right) = (self.row(left)?, self.row(right)?);
                    (self.compare_rows(comparison, left, right)?, false)
                }
                None => return Ok(None),
            },
            Ast::IsNull(expr) | Ast::IsUnknown(expr) => {
                (Expr::test(Op::IsNull, vec![self.expr(expr)?]), false)
            }
            Ast::IsNotNull(expr) | Ast::IsNotUnknown(expr) => {
                (Expr::test(Op::IsNull, vec![self.expr(expr)?]), true)
            }
            Ast::IsTrue(expr) => (is(self.condition(expr)?, true), false),
            Ast::IsNotTrue(expr) => (is(self.condition(expr)?, true), true),
            Ast::IsFalse(expr) => (is(self.condition(expr)?, false), false),
            Ast::IsNotFalse(expr) => (is(self.condition(expr)?, false), true),
            Ast::IsDistinctFrom(left, right) | Ast::IsNotDistinctFrom(left, right) => {
                let (left, right) = (self.row(left)?, self.row(right)?);
                (
                    connect(Op::Or, self.pairwise(&Op::IsDistinct, left, right)?),
                    matches!(syntax, Ast::IsNotDistinctFrom(..)),
                )
            }
            Ast::Between { expr, negated, low, high } => {
                let (subject, low, high) = (self.row(expr)?, self.row(low)?, self.row(high)?);
                let above = self.compare_rows(Comparison::GreaterOrEqual, subject.clone(), low)?;
                (
                    connect(
                        Op::And,
                        vec![above, self.compare_rows(Comparison::LessOrEqual, subject, high)?],
                    ),
                    *negated,
                )
            }
            Ast::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                (self.in_list(expr, list)?, *negated)
            }
            Ast::In { expr, target: ast::InTarget::Subquery(query), negated, global: false } => {
                (self.any_row(expr, Comparison::Equal, query)?, *negated)
            }
            Ast::AnyOp { left, compare_op, right, .. } => (
                self.any(left, comparison(compare_op).ok_or_else(|| unsupported(syntax))?, right)?,
                false,
            ),
            Ast::AllOp { left, compare_op, right } => (
                self.any(
                    left,
                    comparison(compare_op).ok_or_else(|| unsupported(syntax))?.negated(),
                    right,
                )?,
                true,
            ),
            Ast::Exists { subquery, negated } => {
                let query = self.query(subquery)?;
                (self.subquery(query, SubqueryForm::Exists, Vec::new(), Type::Bool), *negated)
            }
            Ast::Like { negated, any: false, expr, pattern, escape_char }
            | Ast::ILike { negated, any: false, expr, pattern, escape_char } => {
                let args =
                    self.exprs([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                (
                    self.builtin(
                        if matches!(syntax, Ast::Like { .. }) { "~~" } else { "~~*" },
                        args,
                    )?,
                    *negated,
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(if negated { test.negate() } else { test }))
    }

    fn literal(&self, value: &ast::Value) -> SqlResult<Expr> {
        match value {
            ast::Value::Null => Ok(null(Type::Unknown)),
            ast::Value::Boolean(truth) => Ok(Expr::constant(Value::Bool(*truth), Type::Bool)),
            ast::Value::Number(digits, _) => match digits.parse::<i64>() {
                Ok(n) => Ok(Expr::constant(
                    Value::Int(n),
                    if i32::try_from(n).is_ok() { Type::Int } else { Type::BigInt },
                )),
                Err(_) => self.implicit(literal(digits), &Type::Numeric),
            },
            ast::Value::SingleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text) => Ok(literal(text)),
            ast::Value::DollarQuotedString(quoted) => Ok(literal(&quoted.value)),
            ast::Value::Placeholder(name) => {
                Err(SqlError::syntax(format!("there is no parameter {name}: write its value in")))
            }
            other => Err(unsupported(other)),
        }
    }

    pub(super) fn binary(&self, op: &Binary, left: Expr, right: Expr) -> SqlResult<Expr> {
        let arithmetic = match op {
            Binary::Plus => Some(Arithmetic::Add),
            Binary::Minus => Some(Arithmetic::Subtract),
            Binary::Multiply => Some(Arithmetic::Multiply),
            Binary::Divide => Some(Arithmetic::Divide),
            Binary::Modulo => Some(Arithmetic::Remainder),
            _ => None,
        };
        if let (Some(arithmetic), Some(ty)) = (arithmetic, number_type(&left.ty, &right.ty)) {
            let args = vec![self.implicit(left, &ty)?, self.implicit(right, &ty)?];
            return self.folded(Expr::new(Op::Arithmetic(arithmetic), args, ty));
        }
        let name = op.to_string();
        let is_string = |expr: &Expr| expr.ty.is_text() || expr.ty == Type::Unknown;
        let is_container = |expr: &Expr| matches!(expr.ty, Type::Jsonb | Type::Array(_));
        match (op, name.strip_prefix('!')) {
            (Binary::StringConcat, _)
                if (is_string(&left) || is_string(&right))
                    && !is_container(&left)
                    && !is_container(&right) =>
            {
                let as_text = |expr| self.cast(expr, &Type::Text.into(), Coercion::Explicit);
                self.builtin("||", vec![as_text(left)?, as_text(right)?])
            }
            (Binary::ArrowAt, _) => self.builtin("@>", vec![right, left]),
            (_, Some(positive)) => Ok(self.builtin(positive, vec![left, right])?.negate()),
            _ => self.builtin(&name, vec![left, right]),
        }
    }

    /// The fields of a row constructor, or a single value as a row of one.
    pub(super) fn row(&mut self, syntax: &Ast) -> SqlResult<Vec<Expr>> {
        match syntax {
            Ast::Tuple(fields) => self.exprs(fields),
            Ast::Function(function) if function.name.to_string().eq_ignore_ascii_case("row") => {
                self.arguments(function)
            }
            _ => Ok(vec![self.expr(syntax)?]),
        }
    }

    /// The type in which two operands compare, or `None` where they already do as they are.
    fn comparable(&self, left: &Type, right: &Type) -> SqlResult<Option<Type>> {
        if left.is_integer() && right.is_integer() {
            return Ok(None);
        }
        let common = number_type(left, right)
            .or_else(|| self.common_type([left, right]).ok())
            .filter(|ty| *ty != Type::Json);
        let missing = || {
            SqlError::new(
                SqlState::UNDEFINED_FUNCTION,
                format!("operator does not exist: {left} = {right}"),
            )
        };
        common.map(Some).ok_or_else(missing)
    }

    pub(super) fn pairwise(
        &self,
        op: &Op,
        left: Vec<Expr>,
        right: Vec<Expr>,
    ) -> SqlResult<Vec<Expr>> {
        if left.len() != right.len() {
            return Err(SqlError::syntax("unequal number of entries in row expressions"));
        }
        let test = |(left, right): (Expr, Expr)| {
            let args = match self.comparable(&left.ty, &right.ty)? {
                Some(ty) => vec![self.implicit(left, &ty)?, self.implicit(right, &ty)?],
                None => vec![left, right],
            };
            Ok(Expr::test(op.clone(), args))
        };
        left.into_iter().zip(right).map(test).collect()
    }

    pub(super) fn compare_rows(
        &self,
        comparison: Comparison,
        left: Vec<Expr>,
        right: Vec<Expr>,
    ) -> SqlResult<Expr> {
        let mut tests = self.pairwise(&Op::Compare(comparison), left, right)?;
        let strictly = match comparison {
            Comparison::Equal => return Ok(connect(Op::And, tests)),
            Comparison::NotEqual => return Ok(connect(Op::Or, tests)),
            Comparison::Less | Comparison::LessOrEqual => Comparison::Less,
            Comparison::Greater | Comparison::GreaterOrEqual => Comparison::Greater,
        };
        // (a, b) < (c, d) means a < c, or else a = c and b < d.
        let last =
            tests.pop().ok_or_else(|| SqlError::syntax("cannot compare rows of zero length"))?;
        Ok(tests.into_iter().rfold(last, |rest, field| {
            let [decides, ties] = [strictly, Comparison::Equal]
                .map(|by| Expr::test(Op::Compare(by), field.args.clone()));
            connect(Op::Or, vec![decides, connect(Op::And, vec![ties, rest])])
        }))
    }

    fn in_list(&mut self, subject: &Ast, list: &[Ast]) -> SqlResult<Expr> {
        let mut subject = self.row(subject)?;
        let rows: Vec<Vec<Expr>> =
            list.iter().map(|item| self.row(item)).collect::<SqlResult<_>>()?;
        if subject.len() > 1 || rows.len() == 1 || rows.iter().any(|row| row.len() != 1) {
            let tests = rows
                .into_iter()
                .map(|row| self.compare_rows(Comparison::Equal, subject.clone(), row));
            return Ok(connect(Op::Or, tests.collect::<SqlResult<_>>()?));
        }
        let subject = subject.remove(0);
        let ty = self.common_type(rows.iter().map(|row| &row[0].ty).chain([&subject.ty]))?;
        let items = rows
            .into_iter()
            .flatten()
            .map(|item| self.implicit(item, &ty))
            .collect::<SqlResult<_>>()?;
        self.any_item(subject, Comparison::Equal, self.array(items)?)
    }

    fn any(&mut self, subject: &Ast, comparison: Comparison, among: &Ast) -> SqlResult<Expr> {
        if let Ast::Subquery(query) = among {
            return self.any_row(subject, comparison, query);
        }
        let (subject, array) = (self.expr(subject)?, self.expr(among)?);
        self.any_item(subject, comparison, array)
    }

    fn any_item(&self, subject: Expr, comparison: Comparison, array: Expr) -> SqlResult<Expr> {
        let element = match &array.ty {
            Type::Array(element) => (**element).clone(),
            Type::Unknown => Type::Unknown,
            _ => {
                return Err(SqlError::new(
                    SqlState::TYPE_MISMATCH,
                    "ANY and ALL need an array on the right side",
                ));
            }
        };
        let args = match self.comparable(&subject.ty, &element)? {
            Some(ty) => {
                vec![self.implicit(subject, &ty)?, self.implicit(array, &Type::array_of(ty))?]
            }
            None => vec![subject, array],
        };
        Ok(Expr::test(Op::Any(comparison), args))
    }

    fn any_row(
        &mut self,
        subject: &Ast,
        comparison: Comparison,
        query: &ast::Query,
    ) -> SqlResult<Expr> {
        let (subject, query, source) =
            (self.row(subject)?, self.query(query)?, self.new_source(None)?);
        let row = columns_of(source, self.queries[query.0].columns.clone())
            .into_iter()
            .map(|(_, column)| column);
        let test = self.compare_rows(comparison, subject, row.collect())?;
        Ok(self.subquery(query, SubqueryForm::Any(source), vec![test], Type::Bool))
    }

    fn subquery(&self, query: QueryId, form: SubqueryForm, args: Vec<Expr>, ty: Type) -> Expr {
        Expr::new(
            Op::Subquery(Subquery { query, form, outer: self.queries[query.0].outer }),
            args,
            ty,
        )
    }

    pub(super) fn subquery_value(
        &mut self,
        syntax: &ast::Query,
        form: SubqueryForm,
    ) -> SqlResult<Expr> {
        let query = self.query(syntax)?;
        let [(_, ty)] = &self.queries[query.0].columns[..] else {
            return Err(SqlError::syntax("subquery must return only one column"));
        };
        let ty = if form == SubqueryForm::Array { Type::array_of(ty.clone()) } else { ty.clone() };
        Ok(self.subquery(query, form, Vec::new(), ty))
    }

    fn array(&self, items: Vec<Expr>) -> SqlResult<Expr> {
        match self.unified(items)? {
            (_, Type::Array(_)) => Err(SqlError::unsupported("arrays of several dimensions")),
            (items, ty) => self.folded(Expr::new(Op::Array, items, Type::array_of(ty))),
        }
    }

    fn subscript(&mut self, root: &Ast, chain: &[ast::AccessExpr]) -> Option<SqlResult<Expr>> {
        let (array, index) = match (root, chain) {
            (_, [ast::AccessExpr::Subscript(ast::Subscript::Index { index })]) => {
                (self.expr(root), index)
            }
            (
                Ast::Identifier(table),
                [
                    ast::AccessExpr::Dot(Ast::Identifier(column)),
                    ast::AccessExpr::Subscript(ast::Subscript::Index { index }),
                ],
            ) => (self.column(&[table.clone(), column.clone()]), index),
            _ => return None,
        };
        Some(array.and_then(|array| {
            let Type::Array(element) = array.ty.clone() else {
                return Err(SqlError::unsupported(format!("subscripts on {}", array.ty)));
            };
            let index = self.expr(index)?;
            Ok(Expr::new(
                Op::Subscript,
                vec![array, self.cast(index, &Type::Int.into(), Coercion::Assignment)?],
                (*element).clone(),
            ))
        }))
    }

    fn case(
        &mut self,
        operand: Option<&Ast>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Ast>,
    ) -> SqlResult<Expr> {
        let mut results =
            self.exprs(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        results.resize(branches.len() + 1, null(Type::Unknown));
        let (results, ty) = self.unified(results)?;
        let mut args = Vec::new();
        for (at, result) in results.into_iter().enumerate() {
            match (branches.get(at), operand) {
                (Some(branch), None) => args.push(self.condition(&branch.condition)?),
                (Some(branch), Some(operand)) => {
                    let (left, right) = (self.row(operand)?, self.row(&branch.condition)?);
                    args.push(self.compare_rows(Comparison::Equal, left, right)?);
                }
                (None, _) => {}
            }
            args.push(result);
        }
        Ok(Expr::new(Op::Case, args, ty))
    }

    /// Two periods overlap if they start together, or each starts before the other ends.
    fn overlaps(&mut self, left: &Ast, right: &Ast) -> SqlResult<Expr> {
        let mut ends = Vec::new();
        for period in [left, right] {
            let [from, to]: [Expr; 2] = self
                .row(period)?
                .try_into()
                .map_err(|_| SqlError::syntax("OVERLAPS compares pairs"))?;
            let to = if to.ty == Type::Interval {
                self.binary(&Binary::Plus, from.clone(), to)?
            } else {
                to
            };
            ends.extend([from, to]);
        }
        let (ends, ty) = self.unified(ends)?;
        let end = |period: usize, which| {
            let (from, to) = (ends[2 * period].clone(), ends[2 * period + 1].clone());
            let swapped =
                Expr::test(Op::Compare(Comparison::Greater), vec![from.clone(), to.clone()]);
            let [if_swapped, otherwise] = if which == 0 { [to, from] } else { [from, to] };
            Expr::new(Op::Case, vec![swapped, if_swapped, otherwise], ty.clone())
        };
        let test = |comparison, a, b| Expr::test(Op::Compare(comparison), vec![a, b]);
        let crossing =
            [0, 1].map(|period| test(Comparison::Less, end(period, 0), end(1 - period, 1)));
        Ok(connect(
            Op::Or,
            vec![test(Comparison::Equal, end(0, 0), end(1, 0)), connect(Op::And, crossing.into())],
        ))
    }
}

fn connect(op: Op, mut tests: Vec<Expr>) -> Expr {
    if tests.len() == 1 { tests.remove(0) } else { Expr::test(op, tests) }
}

/// The operands of `a AND b AND c`, found without recursion because ORMs write long chains.
pub(super) fn chain<'e>(syntax: &'e Ast, operator: &Binary) -> Vec<&'e Ast> {
    let (mut pending, mut operands) = (vec![syntax], Vec::new());
    while let Some(next) = pending.pop() {
        match next {
            Ast::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, left]),
            Ast::Nested(inner) => pending.push(inner),
            other => operands.push(other),
        }
    }
    operands
}

fn comparison(op: &Binary) -> Option<Comparison> {
    Some(match op {
        Binary::Eq => Comparison::Equal,
        Binary::NotEq => Comparison::NotEqual,
        Binary::Lt => Comparison::Less,
        Binary::LtEq => Comparison::LessOrEqual,
        Binary::Gt => Comparison::Greater,
        Binary::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

/// A `real` stays one only beside another; any other number takes both to double precision.
fn number_type(left: &Type, right: &Type) -> Option<Type> {
    let common = left.common(right).filter(Type::is_number)?;
    let mixed = left != right && ![left, right].contains(&&Type::Unknown);
    Some(if common == Type::Real && mixed { Type::Double } else { common })
}
