//! Converting a value to another type, and fitting it to a declared length or precision.

use bigdecimal::{RoundingMode, ToPrimitive, Zero};

use super::collation::{self, Collation};
use super::datetime::{DAY, POSTGRES_EPOCH};
use super::interval::Interval;
use super::read::{read, read_array};
pub use super::read::{read_hex, split_fields};
use super::{Declared, Locale, Modifier, Type, Value, number};
use crate::sql::{SqlError, SqlResult, SqlState};

/// How firmly a conversion was asked for. Each grade allows what the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

/// The weakest grade that converts `from` to `to`, if any does.
pub fn grade(from: &Type, to: &Type) -> Option<Coercion> {
    Some(match (from, to, from.promotions_to(to)) {
        (Type::Unknown, ..) | (_, Type::Any, _) | (.., Some(0..)) | (Type::Text, Type::Char, _) => {
            Coercion::Implicit
        }
        (Type::Array(from), Type::Array(to), _) => return grade(from, to),
        (.., Some(_))
        | (_, Type::Text | Type::Char, _)
        | (Type::Timestamp | Type::Instant, Type::Time, _)
        | (Type::Json, Type::Jsonb, _)
        | (Type::Jsonb, Type::Json, _) => Coercion::Assignment,
        (Type::Text | Type::Char, ..) | (Type::Int, Type::Bool, _) | (Type::Bool, Type::Int, _) => {
            Coercion::Explicit
        }
        (Type::Jsonb, ..) if to.is_number() || *to == Type::Bool => Coercion::Explicit,
        _ => return None,
    })
}

pub fn cast(value: Value, to: &Declared, coercion: Coercion, locale: &Locale) -> SqlResult<Value> {
    if let (Type::Array(element), false) = (&to.ty, value.is_null()) {
        let element = Declared { ty: (**element).clone(), modifier: to.modifier };
        let items = match value {
            Value::Array(items) => items.to_vec(),
            text => read_array(text.as_str())?,
        };
        return items
            .into_iter()
            .map(|item| cast(item, &element, coercion, locale))
            .collect::<Result<_, _>>()
            .map(Value::Array);
    }
    fit(convert(value, &to.ty, locale)?, to, coercion)
}

fn convert(value: Value, to: &Type, locale: &Locale) -> SqlResult<Value> {
    let printed = |value: &Value| value.print(locale).unwrap_or_default();
    Ok(match (&value, to) {
        (Value::Null, _) | (_, Type::Any | Type::Unknown) | (Value::Text(_), Type::Text) => value,
        (Value::Padded(..), Type::Char) => value,
        (Value::Text(text) | Value::Padded(text, _) | Value::Collated(text, _), _) => {
            read(text, to, locale)?
        }
        (_, Type::Collated(_)) => read(&printed(&value), to, locale)?,
        (Value::Bool(truth), Type::Text | Type::Char) => read(&truth.to_string(), to, locale)?,
        (_, Type::Text | Type::Char | Type::Json) => read(&printed(&value), to, locale)?,
        (Value::Jsonb(_), Type::Jsonb) => value,
        (Value::Jsonb(document), Type::Bool) if document.is_boolean() => {
            read(&printed(&value), to, locale)?
        }
        (Value::Jsonb(document), _) if document.is_number() && to.is_number() => {
            convert(read(&printed(&value), &Type::Numeric, locale)?, to, locale)?
        }
        (Value::Jsonb(_), _) => {
            return Err(SqlError::new(
                SqlState::BAD_PARAMETER,
                format!("cannot cast this jsonb value to type {to}"),
            ));
        }
        (Value::Int(n), Type::Bool) => Value::Bool(*n != 0),
        (Value::Bool(truth), Type::Int | Type::BigInt) => Value::Int((*truth).into()),
        (Value::Int(n), _) if to.is_integer() => number::integer(Some(*n), to)?,
        (Value::Numeric(n), _) if to.is_integer() => {
            number::integer(n.with_scale_round(0, RoundingMode::HalfUp).to_i64(), to)?
        }
        (_, _) if to.is_integer() => {
            number::integer(number::to_f64(&value).round_ties_even().to_i64(), to)?
        }
        (Value::Int(n), Type::Numeric) => Value::numeric((*n).into()),
        (Value::Real(_) | Value::Double(_), Type::Numeric) => {
            let digits = if matches!(value, Value::Real(_)) { 5 } else { 14 };
            let rounded = read(&format!("{:.digits$e}", number::to_f64(&value)), to, locale)?;
            number::numeric(number::to_decimal(&rounded).normalized())?
        }
        (Value::Numeric(_), Type::Real | Type::Double) => read(&printed(&value), to, locale)?,
        (Value::Int(n), Type::Real) => Value::Real(*n as f32),
        (_, Type::Real | Type::Double) => {
            let x = number::to_f64(&value);
            number::float(x, to, x.is_infinite(), x == 0.0)?
        }
        (Value::Instant(_), Type::Instant) => value,
        (Value::Instant(at), _) => convert(Value::Timestamp(locale.wall_clock(*at)), to, locale)?,
        (Value::Date(days), _) => convert(Value::Timestamp(days * DAY), to, locale)?,
        (Value::Datetime(at, _), _) => convert(Value::Timestamp(*at), to, locale)?,
        (Value::Timestamp(at), Type::Datetime(digits)) => {
            Value::Datetime(rounded_to(*at, (*digits).into()), *digits)
        }
        (Value::Timestamp(at), Type::Date) => Value::Date(at.div_euclid(DAY)),
        (Value::Timestamp(at), Type::Time) => Value::Time(at.rem_euclid(DAY)),
        (Value::Timestamp(at), Type::Instant) => Value::Instant(locale.instant(*at)?),
        _ => value,
    })
}

pub(super) fn rounded_to(micros: i64, digits: u32) -> i64 {
    let step = 10_i64.pow(6 - digits);
    micros.saturating_add(step / 2).div_euclid(step) * step
}

fn fit(value: Value, to: &Declared, coercion: Coercion) -> SqlResult<Value> {
    Ok(match (to.modifier, &value) {
        (Modifier::Length(length), Value::Text(text) | Value::Padded(text, _)) => {
            let end = text.char_indices().nth(length as usize).map_or(text.len(), |(at, _)| at);
            if coercion != Coercion::Explicit && text[end..].contains(|c| c != ' ') {
                let kind = if to.ty == Type::Char { "character" } else { "character varying" };
                return Err(SqlError::new(
                    SqlState::STRING_TOO_LONG,
                    format!("value too long for type {kind}({length})"),
                ));
            }
            match to.ty {
                Type::Char => Value::Padded(text[..end].trim_end_matches(' ').into(), length),
                _ if end == text.len() => value,
                _ => Value::text(&text[..end]),
            }
        }
        (
            Modifier::Length(length) | Modifier::FixedLength(length),
            Value::Collated(shown, Collation::Bytes),
        ) => {
            let mut bytes = collation::shown_bytes(shown);
            if bytes.len() > length as usize && coercion != Coercion::Explicit {
                return Err(SqlError::new(SqlState::STRING_TOO_LONG, "value too long"));
            }
            let is_fixed = to.modifier == Modifier::FixedLength(length);
            bytes.resize(
                if is_fixed { length as usize } else { bytes.len().min(length as usize) },
                0,
            );
            Value::Collated(collation::show_bytes(&bytes).into(), Collation::Bytes)
        }
        (Modifier::Length(length) | Modifier::FixedLength(length), Value::Collated(text, own)) => {
            let is_fixed = to.modifier == Modifier::FixedLength(length);
            let text = Value::text(if is_fixed { text.trim_end_matches(' ') } else { text });
            let plain = Declared { ty: Type::Text, modifier: Modifier::Length(length) };
            Value::Collated(fit(text, &plain, coercion)?.as_str().into(), *own)
        }
        (Modifier::Bounds(least, greatest), Value::Int(n)) if !(least..=greatest).contains(n) => {
            return Err(SqlError::new(SqlState::OUT_OF_RANGE, "value out of range"));
        }
        (Modifier::Digits { precision, scale }, Value::Numeric(n)) => {
            let rounded = n.with_scale_round(scale.into(), RoundingMode::HalfUp);
            if !rounded.is_zero() && rounded.digits() > precision.into() {
                return Err(SqlError::new(SqlState::OUT_OF_RANGE, "numeric field overflow"));
            }
            Value::numeric(rounded)
        }
        (Modifier::FractionalSeconds(digits), Value::Interval(span)) => {
            let micros = span.micros.signum() * rounded_to(span.micros.saturating_abs(), digits);
            Value::Interval(Interval { micros, ..*span })
        }
        (Modifier::FractionalSeconds(digits), _) => {
            // A half is rounded away from the epoch.
            let since = value.as_int() - POSTGRES_EPOCH;
            let rounded = POSTGRES_EPOCH + since.signum() * rounded_to(since.abs(), digits);
            match value {
                Value::Time(time) => Value::Time(rounded_to(time, digits)),
                Value::Timestamp(_) => Value::Timestamp(rounded),
                Value::Instant(_) => Value::Instant(rounded),
                other => other,
            }
        }
        _ => value,
    })
}
