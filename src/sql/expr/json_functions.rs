//! Functions and operators on `jsonb`.

use serde_json::Value as Json;

use super::builtin::{Builtin, function};
use crate::sql::value::Type::{Any, Bool, Int, Jsonb, Text};
use crate::sql::value::json::{self, document};
use crate::sql::value::{Locale, Type, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

pub fn all() -> Vec<Builtin> {
    let with_path = [Jsonb, Type::array_of(Text)];
    let mut all = vec![
        function("#>", &with_path, Jsonb, |a, _| {
            found(json::descend(document(&a[0]), a[1].as_array()))
        }),
        function("#>>", &with_path, Text, |a, _| {
            Ok(json::as_text(json::descend(document(&a[0]), a[1].as_array())))
        }),
        function("@>", &[Jsonb, Jsonb], Bool, |a, _| {
            Ok(Value::Bool(json::contains(document(&a[0]), document(&a[1]))))
        }),
        function("?", &[Jsonb, Text], Bool, |a, _| Ok(Value::Bool(has(&a[0], &a[1])))),
        function("?|", &with_path, Bool, |a, _| {
            Ok(Value::Bool(a[1].as_array().iter().any(|key| has(&a[0], key))))
        }),
        function("?&", &with_path, Bool, |a, _| {
            Ok(Value::Bool(a[1].as_array().iter().all(|key| has(&a[0], key))))
        }),
        function("||", &[Jsonb, Jsonb], Jsonb, |a, _| {
            Ok(json::value(json::concatenate(document(&a[0]), document(&a[1]))))
        }),
        function("to_jsonb", &[Any], Jsonb, |a, l| Ok(json::value(json::from_value(&a[0], l)))),
        function("jsonb_build_array", &[Any], Jsonb, |a, l| {
            Ok(json::value(a.iter().map(|item| json::from_value(item, l)).collect()))
        })
        .variadic(),
        function("jsonb_build_object", &[Any], Jsonb, build_object).variadic(),
        function("jsonb_set", &[Jsonb, Type::array_of(Text), Jsonb, Bool], Jsonb, |a, _| {
            let mut changed = document(&a[0]).clone();
            if !a[1].as_array().is_empty() {
                json::set(
                    &mut changed,
                    a[1].as_array(),
                    document(&a[2]),
                    a.get(3).is_none_or(Value::is_true),
                );
            }
            Ok(json::value(changed))
        })
        .last_optional(),
        function("jsonb_array_length", &[Jsonb], Int, |a, _| match document(&a[0]) {
            Json::Array(items) => Ok(Value::Int(items.len() as i64)),
            _ => Err(SqlError::new(
                SqlState::BAD_PARAMETER,
                "cannot get array length of a non-array",
            )),
        }),
        function("jsonb_typeof", &[Jsonb], Text, |a, _| {
            Ok(Value::text(match document(&a[0]) {
                Json::Null => "null",
                Json::Bool(_) => "boolean",
                Json::Number(_) => "number",
                Json::String(_) => "string",
                Json::Array(_) => "array",
                Json::Object(_) => "object",
            }))
        }),
    ];
    for key in [Text, Int] {
        let with_key = [Jsonb, key.clone()];
        all.extend([
            function("->", &with_key, Jsonb, |a, _| found(json::child(document(&a[0]), &a[1]))),
            function("->>", &with_key, Text, |a, _| {
                Ok(json::as_text(json::child(document(&a[0]), &a[1])))
            }),
            function("->>", &[Type::Json, key], Text, |a, _| {
                Ok(json::as_text(json::child(&json::read(a[0].as_str())?, &a[1])))
            }),
            function("-", &with_key, Jsonb, |a, _| {
                json::without(document(&a[0]), &a[1]).map(json::value)
            }),
        ]);
    }
    all
}

fn found(child: Option<&Json>) -> SqlResult<Value> {
    Ok(child.cloned().map_or(Value::Null, json::value))
}

fn has(whole: &Value, key: &Value) -> bool {
    json::has_key(document(whole), key.as_str())
}

fn build_object(args: &[Value], locale: &Locale) -> SqlResult<Value> {
    let field =
        |pair: &[Value]| Some((pair[0].print(locale)?, json::from_value(pair.get(1)?, locale)));
    let fields: Option<serde_json::Map<_, _>> = args.chunks(2).map(field).collect();
    let fields = fields.ok_or_else(|| {
        SqlError::new(SqlState::BAD_PARAMETER, "each key needs a value and must not be null")
    })?;
    Ok(json::value(fields.into()))
}
