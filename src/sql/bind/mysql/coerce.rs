//! MySQL converts almost anything to anything. Which side is converted matters: a column that is
//! cannot use its index, and the statement then locks the whole table.

use crate::sql::bind::Binder;
use crate::sql::bind::coerce::null;
use crate::sql::catalog::Column;
use crate::sql::expr::builtin::Builtin;
use crate::sql::expr::{Comparison, Expr, Operator};
use crate::sql::value::cast::Coercion;
use crate::sql::value::collation::{Collation, shown_bytes};
use crate::sql::value::{Declared, Modifier, Type, Value};
use crate::sql::{SqlError, SqlResult};

pub const TEXT: Type = Type::Collated(Collation::Unicode);
pub const BYTES: Type = Type::Collated(Collation::Bytes);

pub fn is_string(ty: &Type) -> bool {
    matches!(ty, Type::Unknown | Type::Text | Type::Collated(_))
}

pub fn is_moment(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp | Type::Datetime(_) | Type::Instant)
}

pub fn integer(n: i64) -> Expr {
    Expr::constant(Value::Int(n), Type::BigInt)
}

pub fn plain_text(text: &str) -> Expr {
    Expr::constant(Value::text(text), Type::Text)
}

fn is_null(expr: &Expr) -> bool {
    expr.op == Operator::Const(Value::Null)
}

/// The collation in which these meet.
pub fn collation_of<'t>(types: impl IntoIterator<Item = &'t Type>) -> Collation {
    let own = |ty: &Type| if let Type::Collated(collation) = ty { Some(*collation) } else { None };
    types.into_iter().filter_map(own).max().unwrap_or_default()
}

fn number_type(a: &Type, b: &Type) -> Type {
    let is_float = |ty: &Type| matches!(ty, Type::Real | Type::Double);
    match (a, b) {
        _ if is_float(a) || is_float(b) => Type::Double,
        (Type::Numeric, _) | (_, Type::Numeric) => Type::Numeric,
        _ => Type::BigInt,
    }
}

/// The type of a result that may be either, as of a CASE.
pub fn common_type(a: &Type, b: &Type) -> Type {
    let digits = |ty: &Type| if let Type::Datetime(digits) = ty { *digits } else { 0 };
    match (a, b) {
        _ if a == b && !matches!(a, Type::Enum(_)) => a.clone(),
        (Type::Unknown, other) | (other, Type::Unknown) if !matches!(other, Type::Enum(_)) => {
            other.clone()
        }
        _ if a.is_number() && b.is_number() => number_type(a, b),
        _ if is_moment(a) && is_moment(b) => Type::Datetime(digits(a).max(digits(b))),
        _ => Type::Collated(collation_of([a, b])),
    }
}

impl Binder<'_> {
    /// A conversion that the values know how to make.
    pub(in crate::sql::bind) fn converted(
        &self,
        expr: Expr,
        to: impl Into<Declared>,
    ) -> SqlResult<Expr> {
        let Declared { ty, modifier } = to.into();
        match expr.ty == ty && modifier == Modifier::None {
            true => Ok(expr),
            false => {
                self.folded(Expr::new(Operator::Cast(modifier, Coercion::Explicit), vec![expr], ty))
            }
        }
    }

    /// Calls a function that has one form, converting each argument as MySQL would.
    pub(super) fn apply(&self, name: &str, args: Vec<Expr>) -> SqlResult<Expr> {
        let builtin = Builtin::named(name).next().ok_or_else(|| SqlError::unsupported(name))?;
        let convert = |(at, arg)| self.mysql_cast(arg, &builtin.parameter(at).clone().into());
        let args = args.into_iter().enumerate().map(convert).collect::<SqlResult<_>>()?;
        self.folded(Expr::new(Operator::Call(builtin), args, builtin.returns.clone()))
    }

    pub(in crate::sql::bind) fn mysql_cast(&self, expr: Expr, to: &Declared) -> SqlResult<Expr> {
        let from = expr.ty.clone();
        let expr = match &to.ty {
            Type::Any => return Ok(expr),
            ty if from == *ty => expr,
            ty if is_null(&expr) => null(ty.clone()),
            Type::Bool
                if matches!(expr.op, Operator::Cast(..)) && expr.args[0].ty == Type::Bool =>
            {
                return Ok(expr.args[0].clone());
            }
            Type::Bool => {
                let args = self.mysql_operands(self.number(expr)?, integer(0))?;
                return self.folded(Expr::test(Operator::Compare(Comparison::NotEqual), args));
            }
            _ if from == Type::Bool => self.converted(expr, Type::BigInt)?,
            ty if ty.is_number() && is_string(&from) => {
                let is_strict = Expr::constant(Value::Bool(self.mysql.is_strict), Type::Bool);
                self.apply("mysql:number", vec![expr, is_strict])?
            }
            ty if ty.is_number() && from.is_number() => expr,
            &BYTES => self.apply("mysql:bytes", vec![expr])?,
            Type::Text | Type::Collated(_) if !matches!(from, Type::Interval | Type::Opaque(_)) => {
                expr
            }
            Type::Time | Type::Jsonb if is_string(&from) => expr,
            ty if (is_moment(ty) || *ty == Type::Time)
                && (is_string(&from) || is_moment(&from)) =>
            {
                expr
            }
            ty => return Err(SqlError::unsupported(format!("converting {from} to {ty}"))),
        };
        self.converted(expr, to.clone())
    }

    /// Text in a calculation is a float.
    pub(super) fn number(&self, expr: Expr) -> SqlResult<Expr> {
        match &expr.ty {
            _ if is_null(&expr) => Ok(null(Type::BigInt)),
            ty if ty.is_number() && *ty != Type::Real => Ok(expr),
            _ => self.mysql_cast(expr, &Type::Double.into()),
        }
    }

    /// Two numbers for an operator, and the type of its result.
    pub(super) fn numbers(&self, left: Expr, right: Expr) -> SqlResult<(Vec<Expr>, Type)> {
        let both = [self.number(left)?, self.number(right)?];
        match number_type(&both[0].ty, &both[1].ty) {
            Type::BigInt if both.iter().any(|own| own.ty == Type::Unsigned) => {
                Ok((both.into(), Type::Unsigned))
            }
            Type::BigInt => Ok((both.into(), Type::BigInt)),
            ty => Ok((
                both.map(|own| self.converted(own, ty.clone()))
                    .into_iter()
                    .collect::<SqlResult<_>>()?,
                ty,
            )),
        }
    }

    /// The two sides of a comparison, of types whose values compare.
    pub(in crate::sql::bind) fn mysql_operands(
        &self,
        left: Expr,
        right: Expr,
    ) -> SqlResult<Vec<Expr>> {
        let types = [left.ty.clone(), right.ty.clone()];
        types.iter().try_for_each(|ty| ty.refuse_opaque("comparing"))?;
        if is_null(&left) || is_null(&right) {
            return Ok(vec![left, right]);
        }
        if let Some(constant) = self.constant_like(&left.ty, &right) {
            return Ok(vec![left, constant]);
        }
        if let Some(constant) = self.constant_like(&right.ty, &left) {
            return Ok(vec![constant, right]);
        }
        let is_exact = |ty: &Type| ty.is_integer() || *ty == Type::Numeric;
        let ty = match &types {
            [a, b] if is_exact(a) && is_exact(b) => return Ok(vec![left, right]),
            [Type::Datetime(_), Type::Datetime(_)] | [Type::Date, Type::Date] => {
                return Ok(vec![left, right]);
            }
            _ if types.iter().any(Type::is_number) => Type::Double,
            _ if types.iter().any(is_moment) => Type::Datetime(6),
            _ if types.contains(&Type::Time) => Type::Time,
            _ if types.contains(&Type::Jsonb) => {
                return Err(SqlError::unsupported("comparing json"));
            }
            _ => Type::Collated(collation_of(&types)),
        };
        let convert = |side: Expr| match (&side.ty, &ty) {
            (Type::Datetime(_), Type::Datetime(_)) => Ok(side),
            _ => self.mysql_cast(side, &ty.clone().into()),
        };
        [left, right].into_iter().map(convert).collect()
    }

    /// A constant that is compared with a value of this type takes on the type where it can.
    fn constant_like(&self, ty: &Type, constant: &Expr) -> Option<Expr> {
        let Operator::Const(value) = &constant.op else { return None };
        let cast = |to: Type| self.mysql_cast(constant.clone(), &to.into()).ok();
        match ty {
            _ if (ty.is_integer() || *ty == Type::Numeric)
                && (is_string(&constant.ty) || constant.ty == Type::Double) =>
            {
                cast(Type::Numeric)
            }
            Type::Date if is_string(&constant.ty) && value.as_str().len() <= "2000-01-01".len() => {
                cast(Type::Date)
            }
            Type::Enum(definition) if is_string(&constant.ty) => {
                let is_it = |label: &std::sync::Arc<str>| {
                    Collation::UnicodePadded.compare(label, value.as_str()).is_eq()
                };
                let rank = definition.labels.iter().position(is_it)?;
                Some(Expr::constant(
                    Value::Enum(definition.labels[rank].clone(), rank as u32),
                    ty.clone(),
                ))
            }
            _ => None,
        }
    }

    /// Leaves only what [`crate::sql::expr::store`] does when the row is written.
    pub(in crate::sql::bind) fn storable(&self, column: &Column, expr: Expr) -> SqlResult<Expr> {
        let (name, to) = (plain_text(self.catalog.spelled(&column.name)), &column.declared.ty);
        match to {
            _ if is_null(&expr) || expr.ty == *to => Ok(expr),
            // A dump writes a `bit` so.
            _ if to.is_number() && expr.ty == BYTES => match &expr.op {
                Operator::Const(shown) if let [byte] = shown_bytes(shown.as_str())[..] => {
                    Ok(integer(byte.into()))
                }
                _ => Err(SqlError::unsupported("bytes as a number")),
            },
            _ if to.is_number() && is_string(&expr.ty) => {
                self.apply("mysql:stored_number", vec![expr, name])
            }
            _ if to.is_number() && expr.ty.is_number() => Ok(expr),
            Type::Enum(definition) if !expr.ty.is_number() => {
                let labels = definition
                    .labels
                    .iter()
                    .map(|label| Value::Collated(label.clone(), Collation::UnicodePadded));
                let labels = Expr::constant(Value::Array(labels.collect()), Type::array_of(TEXT));
                self.apply("mysql:label", vec![self.converted(expr, TEXT)?, labels, name])
            }
            Type::Opaque(_) if is_string(&expr.ty) => Ok(expr),
            // A bad date is the data's fault, and is found when its row is reached.
            _ if (is_moment(to) || matches!(to, Type::Time | Type::Jsonb))
                && is_string(&expr.ty) =>
            {
                Ok(expr)
            }
            _ => self.mysql_cast(expr, &to.clone().into()),
        }
    }
}
