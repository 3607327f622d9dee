//! Functions on numbers.

use bigdecimal::RoundingMode;

use super::builtin::{Builtin, function};
use crate::sql::value::Type::{BigInt, Double, Int, Numeric};
use crate::sql::value::number::{self, to_decimal, to_f64};
use crate::sql::value::{Locale, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

pub fn all() -> Vec<Builtin> {
    let mut all = vec![
        function("abs", &[Numeric], Numeric, |a, _| Ok(number::abs(&a[0]))),
        function("abs", &[Double], Double, |a, _| Ok(number::abs(&a[0]))),
        function("round", &[Numeric, Int], Numeric, |a, _| rounded(a, RoundingMode::HalfUp))
            .last_optional(),
        function("trunc", &[Numeric, Int], Numeric, |a, _| rounded(a, RoundingMode::Down))
            .last_optional(),
        function("floor", &[Numeric], Numeric, |a, _| rounded(a, RoundingMode::Floor)),
        function("ceil ceiling", &[Numeric], Numeric, |a, _| rounded(a, RoundingMode::Ceiling)),
        function("round", &[Double], Double, |a, _| on_float(a, f64::round_ties_even)),
        function("trunc", &[Double], Double, |a, _| on_float(a, f64::trunc)),
        function("floor", &[Double], Double, |a, _| on_float(a, f64::floor)),
        function("ceil ceiling", &[Double], Double, |a, _| on_float(a, f64::ceil)),
        function("sign", &[Double], Double, |a, _| {
            on_float(a, |x| if x == 0.0 { 0.0 } else { x.signum() })
        }),
        function("sign", &[Numeric], Numeric, |a, _| {
            Ok(Value::numeric((to_decimal(&a[0]).cmp(&0.into()) as i8).into()))
        }),
        function("sqrt", &[Double], Double, |a, _| defined(to_f64(&a[0]).sqrt())),
        function("power pow ^", &[Double, Double], Double, |a, _| {
            defined(to_f64(&a[0]).powf(to_f64(&a[1])))
        }),
        function("sqrt power pow ^", &[Numeric, Numeric], Numeric, inexact).last_optional(),
    ];
    for ty in [Int, BigInt] {
        let pair = [ty.clone(), ty.clone()];
        all.extend([
            function("abs", &pair[..1], ty.clone(), |a, _| {
                number::integer(a[0].as_int().checked_abs(), &BigInt)
            }),
            function("&", &pair, ty.clone(), |a, _| Ok(Value::Int(a[0].as_int() & a[1].as_int()))),
            function("|", &pair, ty.clone(), |a, _| Ok(Value::Int(a[0].as_int() | a[1].as_int()))),
            function("#", &pair, ty, |a, _| Ok(Value::Int(a[0].as_int() ^ a[1].as_int()))),
        ]);
    }
    all
}

fn rounded(args: &[Value], mode: RoundingMode) -> SqlResult<Value> {
    number::round(&to_decimal(&args[0]), args.get(1).map_or(0, Value::as_int), mode)
}

fn on_float(args: &[Value], apply: fn(f64) -> f64) -> SqlResult<Value> {
    Ok(Value::Double(apply(to_f64(&args[0]))))
}

fn defined(result: f64) -> SqlResult<Value> {
    match result {
        x if x.is_nan() => {
            Err(SqlError::new(SqlState::BAD_POWER, "the result is not a real number"))
        }
        x if x.is_infinite() => {
            Err(SqlError::new(SqlState::OUT_OF_RANGE, "value out of range: overflow"))
        }
        x => Ok(Value::Double(x)),
    }
}

/// The digits that PostgreSQL prints for these vary with its version.
fn inexact(_: &[Value], _: &Locale) -> SqlResult<Value> {
    Err(SqlError::unsupported("powers and roots of numerics: cast to double precision"))
}
