//! `jsonb`: its key order, its printed form and its operators.

use std::cmp::Ordering;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde_json::Value as Json;

use super::{Locale, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

pub fn read(text: &str) -> SqlResult<Json> {
    serde_json::from_str(text).map_err(|error| {
        match error.to_string().starts_with("recursion limit") {
            true => SqlError::limit("127 levels of nesting in JSON"),
            false => SqlError::new(SqlState::BAD_TEXT, "invalid input syntax for type json"),
        }
    })
}

pub fn weight(document: &Json) -> usize {
    16 + match document {
        Json::String(text) => text.len(),
        Json::Array(items) => items.iter().map(weight).sum(),
        Json::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}

pub fn value(document: Json) -> Value {
    Value::Jsonb(Arc::new(document))
}

pub fn document(value: &Value) -> &Json {
    match value {
        Value::Jsonb(document) => document,
        _ => &Json::Null,
    }
}

/// Keys print shortest first, as `jsonb` stores them.
pub fn print(document: &Json) -> String {
    match document {
        Json::Array(items) => format!("[{}]", items.iter().map(print).join(", ")),
        Json::Object(fields) => {
            let sorted = fields.iter().sorted_by_key(|(key, _)| (key.len(), *key));
            let mut printed = sorted
                .map(|(key, field)| format!("{}: {}", Json::from(key.as_str()), print(field)));
            format!("{{{}}}", printed.join(", "))
        }
        scalar => scalar.to_string(),
    }
}

pub fn compare(a: &Json, b: &Json) -> Ordering {
    let rank = |json: &Json| match json {
        Json::Null => 0,
        Json::String(_) => 1,
        Json::Number(_) => 2,
        Json::Bool(_) => 3,
        Json::Array(_) => 4,
        Json::Object(_) => 5,
    };
    let number = |json: &Json| json.as_number().and_then(|n| n.as_str().parse::<BigDecimal>().ok());
    match rank(a).cmp(&rank(b)) {
        Ordering::Equal if a.is_number() => number(a).cmp(&number(b)),
        order => order.then_with(|| print(a).cmp(&print(b))),
    }
}

/// What `->>` gives for a document.
pub fn as_text(document: Option<&Json>) -> Value {
    match document {
        None | Some(Json::Null) => Value::Null,
        Some(Json::String(text)) => Value::text(text.as_str()),
        Some(other) => Value::text(print(other)),
    }
}

pub fn from_value(value: &Value, locale: &Locale) -> Json {
    let text = value.print(locale).unwrap_or_default();
    match value {
        Value::Null => Json::Null,
        Value::Bool(truth) => Json::Bool(*truth),
        Value::Jsonb(document) => (**document).clone(),
        Value::Array(items) => items.iter().map(|item| from_value(item, locale)).collect(),
        Value::Int(_) | Value::Numeric(_) | Value::Real(_) | Value::Double(_) => {
            read(&text).unwrap_or(Json::String(text))
        }
        Value::Timestamp(_) => text.replacen(' ', "T", 1).into(),
        Value::Instant(_) => format!("{}:00", text.replacen(' ', "T", 1)).into(),
        _ => text.into(),
    }
}

/// Where a subscript points in an array; negative ones count from the end.
fn position(items: &[Json], subscript: i64) -> Option<usize> {
    let at = if subscript < 0 { subscript + items.len() as i64 } else { subscript };
    usize::try_from(at).ok().filter(|&at| at < items.len())
}

/// `->`: a field by its name, or an element by its number.
pub fn child<'a>(document: &'a Json, key: &Value) -> Option<&'a Json> {
    match (document, key) {
        (Json::Array(items), Value::Int(subscript)) => items.get(position(items, *subscript)?),
        (Json::Object(fields), Value::Text(name)) => fields.get(&**name),
        _ => None,
    }
}

/// `#>`
pub fn descend<'a>(document: &'a Json, path: &[Value]) -> Option<&'a Json> {
    path.iter().try_fold(document, |parent, step| match parent {
        Json::Array(_) => child(parent, &Value::Int(step.as_str().parse().ok()?)),
        _ => child(parent, step),
    })
}

/// `@>`
pub fn contains(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Array(items), scalar) if !scalar.is_array() && !scalar.is_object() => {
            items.iter().any(|item| compare(item, scalar).is_eq())
        }
        _ => contains_alike(whole, part),
    }
}

fn contains_alike(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(fields), Json::Object(wanted)) => wanted
            .iter()
            .all(|(key, want)| fields.get(key).is_some_and(|field| contains_alike(field, want))),
        (Json::Array(items), Json::Array(wanted)) => {
            wanted.iter().all(|want| items.iter().any(|item| contains_alike(item, want)))
        }
        _ => compare(whole, part).is_eq(),
    }
}

/// `?`
pub fn has_key(document: &Json, key: &str) -> bool {
    match document {
        Json::Object(fields) => fields.contains_key(key),
        other => contains(other, &key.into()),
    }
}

/// `||`
pub fn concatenate(a: &Json, b: &Json) -> Json {
    let elements = |json: &Json| json.as_array().cloned().unwrap_or_else(|| vec![json.clone()]);
    match (a, b) {
        (Json::Object(a), Json::Object(b)) => {
            Json::Object(a.clone().into_iter().chain(b.clone()).collect())
        }
        _ => Json::Array([elements(a), elements(b)].concat()),
    }
}

/// `-`
pub fn without(document: &Json, key: &Value) -> SqlResult<Json> {
    let mut rest = document.clone();
    match (&mut rest, key) {
        (Json::Object(fields), Value::Text(name)) => fields.retain(|field, _| field != &**name),
        (Json::Array(items), Value::Text(name)) => items.retain(|item| item.as_str() != Some(name)),
        (Json::Array(items), Value::Int(subscript)) => {
            if let Some(at) = position(items, *subscript) {
                items.remove(at);
            }
        }
        _ => {
            return Err(SqlError::new(
                SqlState::BAD_PARAMETER,
                "cannot delete from this jsonb value",
            ));
        }
    }
    Ok(rest)
}

/// `jsonb_set`: only the last step of the path may be created.
pub fn set(document: &mut Json, path: &[Value], new: &Json, create: bool) {
    let Some((step, rest)) = path.split_first() else {
        *document = new.clone();
        return;
    };
    let creates = create && rest.is_empty();
    match (document, step.as_str().parse::<i64>()) {
        (Json::Object(fields), _) => match fields.get_mut(step.as_str()) {
            Some(field) => set(field, rest, new, create),
            None if creates => drop(fields.insert(step.as_str().to_owned(), new.clone())),
            None => {}
        },
        (Json::Array(items), Ok(subscript)) => match position(items, subscript) {
            Some(at) => set(&mut items[at], rest, new, create),
            None if creates => {
                items.insert(if subscript < 0 { 0 } else { items.len() }, new.clone())
            }
            None => {}
        },
        _ => {}
    }
}
