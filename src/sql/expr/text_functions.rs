//! Functions on text. Case and order are those of the C locale.

use itertools::Itertools;
use md5::{Digest, Md5};

use super::builtin::{Builtin, check_length, function};
use super::regex::Pattern;
use crate::sql::value::Type::{Any, Bool, Char, Int, Text};
use crate::sql::value::{Locale, Type, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

pub fn all() -> Vec<Builtin> {
    let texts = Type::array_of(Text);
    let mut all = vec![
        function("||", &[Text, Text], Text, |a, l| joined(a, "", l)),
        function("concat", &[Any, Any], Text, |a, l| joined(a, "", l)).variadic(),
        function("concat_ws", &[Text, Any, Any], Text, |a, l| {
            if a[0].is_null() { Ok(Value::Null) } else { joined(&a[1..], a[0].as_str(), l) }
        })
        .variadic(),
        function("lower", &[Text], Text, |a, _| text(a[0].as_str().to_ascii_lowercase())),
        function("upper", &[Text], Text, |a, _| text(a[0].as_str().to_ascii_uppercase())),
        function("initcap", &[Text], Text, |a, _| text(capitalised(a[0].as_str()))),
        function("length char_length character_length", &[Text], Int, |a, _| {
            Ok(Value::Int(length(&a[0])))
        }),
        function("beside:char", &[Any], Any, |a, _| {
            if a.iter().chain(a[0].as_array()).any(|text| text.as_str().ends_with(' ')) {
                return Err(SqlError::unsupported(
                    "this comparison of char(n) with text that ends in a space: cast one side",
                ));
            }
            Ok(a[0].clone())
        }),
        function("btrim", &[Text, Text], Text, |a, _| {
            text(a[0].as_str().trim_matches(&*trimmed(a)))
        })
        .last_optional(),
        function("ltrim", &[Text, Text], Text, |a, _| {
            text(a[0].as_str().trim_start_matches(&*trimmed(a)))
        })
        .last_optional(),
        function("rtrim", &[Text, Text], Text, |a, _| {
            text(a[0].as_str().trim_end_matches(&*trimmed(a)))
        })
        .last_optional(),
        function("lpad", &[Text, Int, Text], Text, |a, _| {
            padded(a).and_then(|(kept, pad)| text(pad + &kept))
        })
        .last_optional(),
        function("rpad", &[Text, Int, Text], Text, |a, _| {
            padded(a).and_then(|(kept, pad)| text(kept + &pad))
        })
        .last_optional(),
        function("substr substring", &[Text, Int, Int], Text, substring).last_optional(),
        function("substring", &[Text, Text], Text, |a, _| {
            Ok(pattern(a, false)?.extract(a[0].as_str())?.map_or(Value::Null, Value::text))
        }),
        function("substring", &[Text, Text, Text], Text, |_, _| {
            Err(SqlError::unsupported("substring with a SIMILAR pattern"))
        }),
        function("left", &[Text, Int], Text, |a, _| text(slice(&a[0], 0, kept(a)))),
        function("right", &[Text, Int], Text, |a, _| {
            // PostgreSQL's negation of the count overflows.
            if a[1].as_int() == i64::from(i32::MIN) {
                return Err(SqlError::unsupported(format!("right(..., {})", i32::MIN)));
            }
            text(slice(&a[0], length(&a[0]) - kept(a), i64::MAX))
        }),
        function("strpos", &[Text, Text], Int, |a, _| {
            count(
                a[0].as_str()
                    .split_once(a[1].as_str())
                    .map_or(0, |(before, _)| before.chars().count() + 1),
            )
        }),
        function("replace", &[Text, Text, Text], Text, |a, _| match a[1].as_str() {
            "" => Ok(a[0].clone()),
            old => {
                check_length(
                    a[0].as_str().matches(old).count().saturating_mul(a[2].as_str().len()),
                )?;
                text(a[0].as_str().replace(old, a[2].as_str()))
            }
        }),
        function("repeat", &[Text, Int], Text, |a, _| {
            let times = a[1].as_int().max(0) as usize;
            check_length(a[0].as_str().len().saturating_mul(times))?;
            text(a[0].as_str().repeat(times))
        }),
        function("reverse", &[Text], Text, |a, _| {
            text(a[0].as_str().chars().rev().collect::<String>())
        }),
        function("split_part", &[Text, Text, Int], Text, split_part),
        function("starts_with", &[Text, Text], Bool, |a, _| {
            Ok(Value::Bool(a[0].as_str().starts_with(a[1].as_str())))
        }),
        function("ascii", &[Text], Int, |a, _| {
            count(a[0].as_str().chars().next().map_or(0, |c| c as usize))
        }),
        function("chr", &[Int], Text, |a, _| {
            let found = u32::try_from(a[0].as_int()).ok().and_then(char::from_u32);
            let refused = || SqlError::unsupported(format!("chr({})", a[0].as_int()));
            match found.filter(|c| *c != '\0') {
                None if a[0].as_int() < 0 => {
                    Err(SqlError::new(SqlState::BAD_PARAMETER, "character number must be positive"))
                }
                found => text(found.ok_or_else(refused)?.to_string()),
            }
        }),
        function("md5", &[Text], Text, |a, _| text(hex::encode(Md5::digest(a[0].as_str())))),
        function("hashtext", &[Text], Int, |a, _| {
            Ok(Value::Int((lookup3(a[0].as_str().as_bytes()) as i32).into()))
        }),
        function("string_to_array", &[Text, Text], texts, |a, _| {
            Ok(match (&a[0], &a[1]) {
                (Value::Null, _) => Value::Null,
                (whole, _) if whole.as_str().is_empty() => Value::Array([].into()),
                (whole, Value::Null) => Value::Array(
                    whole.as_str().chars().map(|c| Value::text(c.to_string())).collect(),
                ),
                _ => Value::Array(parts(a).into_iter().map(Value::text).collect()),
            })
        })
        .taking_nulls(),
        function("array_to_string", &[Any, Text], Text, |a, l| {
            joined(a[0].as_array(), a[1].as_str(), l)
        }),
    ];
    // Only these see the spaces that fill a `char(n)`.
    for subject in [Text, Char] {
        let with_escape = [subject, Text, Text];
        all.extend([
            function("octet_length", &with_escape[..1], Int, |a, _| count(in_full(&a[0]).len())),
            function("~~", &with_escape, Bool, |a, _| like(a, |c| c)).last_optional(),
            function("~~*", &with_escape, Bool, |a, _| like(a, |c| c.to_ascii_lowercase()))
                .last_optional(),
            function("~", &with_escape[..2], Bool, |a, _| {
                Ok(Value::Bool(pattern(a, false)?.is_match(&in_full(&a[0]))))
            }),
            function("~*", &with_escape[..2], Bool, |a, _| {
                Ok(Value::Bool(pattern(a, true)?.is_match(&in_full(&a[0]))))
            }),
        ]);
    }
    all
}

fn text(text: impl AsRef<str>) -> SqlResult<Value> {
    Ok(Value::text(text.as_ref()))
}

fn count(n: usize) -> SqlResult<Value> {
    Ok(Value::Int(n as i64))
}

fn length(text: &Value) -> i64 {
    text.as_str().chars().count() as i64
}

fn joined(values: &[Value], separator: &str, locale: &Locale) -> SqlResult<Value> {
    text(values.iter().filter_map(|value| value.print(locale)).join(separator))
}

fn in_full(text: &Value) -> String {
    text.print(&Locale::UTC).unwrap_or_default()
}

fn capitalised(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
    let letters = words.flat_map(|word| word.chars().enumerate());
    letters
        .map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() })
        .collect()
}

fn trimmed(args: &[Value]) -> Vec<char> {
    args.get(1).map_or(" ", Value::as_str).chars().collect()
}

/// The characters from `start` up to `end`, counted from zero.
fn slice(text: &Value, start: i64, end: i64) -> String {
    text.as_str().chars().take(end.max(0) as usize).skip(start.max(0) as usize).collect()
}

/// How many characters `left` and `right` keep: a negative count says how many to drop.
fn kept(args: &[Value]) -> i64 {
    match args[1].as_int() {
        dropped @ ..0 => length(&args[0]) + dropped,
        kept => kept,
    }
}

fn padded(args: &[Value]) -> SqlResult<(String, String)> {
    let missing = (args[1].as_int() - length(&args[0])).max(0) as usize;
    check_length(missing)?;
    let padding = args.get(2).map_or(" ", Value::as_str).chars().cycle().take(missing).collect();
    Ok((slice(&args[0], 0, args[1].as_int()), padding))
}

fn substring(args: &[Value], _: &Locale) -> SqlResult<Value> {
    let start = args[1].as_int() - 1;
    match args.get(2).map(Value::as_int) {
        Some(..0) => {
            Err(SqlError::new(SqlState::BAD_SUBSTRING, "negative substring length not allowed"))
        }
        length => text(slice(&args[0], start, length.map_or(i64::MAX, |length| start + length))),
    }
}

fn parts(args: &[Value]) -> Vec<&str> {
    match args[1].as_str() {
        "" => vec![args[0].as_str()],
        separator => args[0].as_str().split(separator).collect(),
    }
}

fn split_part(args: &[Value], _: &Locale) -> SqlResult<Value> {
    let parts = parts(args);
    let at = match args[2].as_int() {
        0 => return Err(SqlError::new(SqlState::BAD_PARAMETER, "field position must not be zero")),
        from_end @ ..0 => parts.len() as i64 + from_end,
        from_start => from_start - 1,
    };
    text(usize::try_from(at).ok().and_then(|at| parts.get(at)).unwrap_or(&""))
}

fn pattern(args: &[Value], ignore_case: bool) -> SqlResult<Pattern<'_>> {
    check_matching(args)?;
    Pattern::new(args[1].as_str(), ignore_case)
}

/// Matching takes time in proportion to both lengths.
fn check_matching(args: &[Value]) -> SqlResult<()> {
    const MOST_PAIRS: usize = 200_000_000;
    if args[0].weight().saturating_mul(args[1].as_str().len()) > MOST_PAIRS {
        return Err(SqlError::limit(format!(
            "{MOST_PAIRS} for a text's length times its pattern's"
        )));
    }
    Ok(())
}

pub(super) fn like(args: &[Value], fold: fn(char) -> char) -> SqlResult<Value> {
    check_matching(args)?;
    let escape = args.get(2).map_or("\\", Value::as_str).chars().at_most_one();
    let escape = escape.map_err(|_| SqlError::unsupported("an ESCAPE of several characters"))?;
    let subject: Vec<char> = in_full(&args[0]).chars().map(fold).collect();
    // `reached[n]`: the pattern so far can match the subject's first `n` characters.
    let mut reached = vec![false; subject.len() + 1];
    reached[0] = true;
    let mut pattern = args[1].as_str().chars();
    while let Some(next) = pattern.next() {
        let wanted = match next {
            _ if Some(next) == escape => match pattern.next() {
                // Whether that is an error depends on how far the server gets with the match.
                None => {
                    return Err(SqlError::unsupported(
                        "a LIKE pattern that ends in its escape character",
                    ));
                }
                escaped => escaped.map(fold),
            },
            '%' => {
                (1..reached.len()).for_each(|n| reached[n] |= reached[n - 1]);
                continue;
            }
            '_' => None,
            _ => Some(fold(next)),
        };
        for n in (1..reached.len()).rev() {
            reached[n] = reached[n - 1] && wanted.is_none_or(|wanted| subject[n - 1] == wanted);
        }
        reached[0] = false;
    }
    Ok(Value::Bool(reached[subject.len()]))
}

/// Bob Jenkins's lookup3 hash with PostgreSQL's seed and byte layout. Applications derive
/// advisory lock keys from it, so collisions must fall where they would on the server.
fn lookup3(bytes: &[u8]) -> u32 {
    let add = |state: &mut [u32; 3], block: &[u8]| {
        for (at, byte) in block.iter().enumerate() {
            state[at / 4] = state[at / 4].wrapping_add(u32::from(*byte) << (8 * (at % 4)));
        }
    };
    let mut state = [0x9e37_79b9_u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    let (blocks, tail) = bytes.as_chunks::<12>();
    for block in blocks {
        add(&mut state, block);
        for (round, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [a, b, c] = [0, 1, 2].map(|offset| (round + offset) % 3);
            state[a] = state[a].wrapping_sub(state[c]) ^ state[c].rotate_left(bits);
            state[c] = state[c].wrapping_add(state[b]);
        }
    }
    let mut tail = tail.to_vec();
    if tail.len() > 8 {
        tail.insert(8, 0);
    }
    add(&mut state, &tail);
    for (round, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (from, to) = ((round + 1) % 3, (round + 2) % 3);
        state[to] = (state[to] ^ state[from]).wrapping_sub(state[from].rotate_left(bits));
    }
    state[2]
}
