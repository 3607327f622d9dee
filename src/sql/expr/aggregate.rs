//! Aggregate functions: their result types, and their value over a group's inputs.

use itertools::Itertools;

use super::builtin::check_length;
use crate::sql::SqlResult;
use crate::sql::value::number::Arithmetic;
use crate::sql::value::{Locale, Type, Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Sum,
    Average,
    Min,
    Max,
    Every,
    Some,
    Text,
    Array,
    Jsonb,
}

impl Aggregate {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "avg" => Self::Average,
            "min" => Self::Min,
            "max" => Self::Max,
            "bool_and" | "every" => Self::Every,
            "bool_or" => Self::Some,
            "string_agg" => Self::Text,
            "array_agg" => Self::Array,
            "jsonb_agg" => Self::Jsonb,
            _ => return None,
        })
    }

    /// The result's type for these arguments, if the function takes them.
    pub fn result(self, args: &[Type]) -> Option<Type> {
        Some(match (self, args) {
            (Self::Count, [] | [_]) | (Self::Sum, [Type::SmallInt | Type::Int]) => Type::BigInt,
            (
                Self::Sum | Self::Average,
                [Type::SmallInt | Type::Int | Type::BigInt | Type::Numeric],
            ) => Type::Numeric,
            (Self::Average, [Type::Real | Type::Double]) => Type::Double,
            (Self::Sum, [ty @ (Type::Real | Type::Double)])
            | (Self::Sum | Self::Average, [ty @ Type::Interval]) => ty.clone(),
            (
                Self::Min | Self::Max,
                [Type::Bool | Type::Uuid | Type::Json | Type::Jsonb | Type::Range(_)],
            )
            | (Self::Array, [Type::Array(_)]) => {
                return None;
            }
            (Self::Min | Self::Max, [ty]) | (Self::Every | Self::Some, [ty @ Type::Bool]) => {
                ty.clone()
            }
            (Self::Text, [value, Type::Text]) if value.is_text() => Type::Text,
            (Self::Array, [ty]) => Type::array_of(ty.clone()),
            (Self::Jsonb, [_]) => Type::Jsonb,
            _ => return None,
        })
    }

    /// Whether it works in its result's type, so that its argument is cast first.
    pub fn widens(self) -> bool {
        matches!(self, Self::Sum | Self::Average)
    }

    /// `inputs` holds the arguments for each row of the group.
    pub fn over(self, inputs: &[Vec<Value>], ty: &Type, locale: &Locale) -> SqlResult<Value> {
        let keeps_nulls = matches!(self, Self::Array | Self::Jsonb);
        let rows = || {
            inputs.iter().filter(|args| keeps_nulls || !args.first().is_some_and(Value::is_null))
        };
        let values = || rows().map(|args| args[0].clone());
        let sum = || {
            values().try_fold(Value::Null, |sum, next| match (&sum, &next) {
                (Value::Null, _) => Ok(next),
                (Value::Interval(a), Value::Interval(b)) => a.plus(*b).map(Value::Interval),
                _ => Arithmetic::Add.apply(&sum, &next, ty),
            })
        };
        let count = rows().count() as i64;
        Ok(match self {
            Self::Count => Value::Int(count),
            _ if count == 0 => Value::Null,
            Self::Sum => sum()?,
            Self::Average
                if *ty == Type::Interval
                    && let Value::Interval(total) = sum()? =>
            {
                Value::Interval(total.divided_by(count as f64)?)
            }
            Self::Average => {
                let count = if *ty == Type::Numeric {
                    Value::numeric(count.into())
                } else {
                    Value::Double(count as f64)
                };
                Arithmetic::Divide.apply(&sum()?, &count, ty)?
            }
            // Of 1.0 and 1.00, PostgreSQL keeps the later.
            Self::Min if ty.is_number() || *ty == Type::Interval => {
                values().rev().min().unwrap_or_default()
            }
            Self::Min | Self::Every => values().min().unwrap_or_default(),
            Self::Max | Self::Some => values().max().unwrap_or_default(),
            Self::Text => {
                let pieces =
                    || rows().flat_map(|args| [args[1].as_str(), args[0].as_str()]).skip(1);
                check_length(pieces().map(str::len).sum())?;
                Value::text(pieces().join(""))
            }
            Self::Array => Value::Array(values().collect()),
            Self::Jsonb => {
                json::value(values().map(|value| json::from_value(&value, locale)).collect())
            }
        })
    }
}
