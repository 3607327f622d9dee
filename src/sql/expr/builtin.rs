//! The table of built-in functions and operators, and the choice among a name's overloads.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use super::{
    array_functions, byte_functions, json_functions, mysql_functions, number_functions,
    range_functions, text_functions, time_functions,
};
use crate::sql::value::{Locale, Type, Value};
use crate::sql::{SqlError, SqlResult};

pub const MAX_TEXT_BYTES: usize = 16 << 20;

type Body = fn(&[Value], &Locale) -> SqlResult<Value>;

#[derive(Debug)]
pub struct Builtin {
    /// Its names, separated by spaces.
    names: &'static str,
    parameters: Vec<Type>,
    required: usize,
    /// Whether the last parameter repeats.
    variadic: bool,
    pub returns: Type,
    /// Whether a NULL argument makes the result NULL.
    pub strict: bool,
    body: Body,
}

pub(super) fn function(
    names: &'static str,
    parameters: &[Type],
    returns: Type,
    body: Body,
) -> Builtin {
    Builtin {
        names,
        parameters: parameters.to_vec(),
        required: parameters.len(),
        variadic: false,
        returns,
        strict: true,
        body,
    }
}

static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    [
        number_functions::all(),
        text_functions::all(),
        array_functions::all(),
        time_functions::all(),
        json_functions::all(),
        range_functions::all(),
        byte_functions::all(),
        mysql_functions::all(),
    ]
    .into_iter()
    .flatten()
    .collect()
});

impl Builtin {
    pub(super) fn last_optional(self) -> Self {
        Self { required: self.required - 1, ..self }
    }

    /// Takes any number of its last parameter, NULLs included.
    pub(super) fn variadic(self) -> Self {
        Self { variadic: true, ..self.last_optional().taking_nulls() }
    }

    pub(super) fn taking_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    pub fn parameter(&self, at: usize) -> &Type {
        &self.parameters[at.min(self.parameters.len() - 1)]
    }

    pub fn call(&self, args: &[Value], locale: &Locale) -> SqlResult<Value> {
        let result = (self.body)(args, locale)?;
        check_length(result.as_str().len())?;
        Ok(result)
    }

    pub fn is_like(&self) -> bool {
        matches!(self.names, "~~" | "mysql:like")
    }

    pub fn is_known(name: &str) -> bool {
        Self::named(name).next().is_some()
    }

    pub fn named(name: &str) -> impl Iterator<Item = &'static Self> {
        BUILTINS.iter().filter(move |builtin| builtin.names.split(' ').any(|known| known == name))
    }

    /// The overload that needs the least conversion; the earlier one on a tie.
    pub fn resolve(name: &str, args: &[Type]) -> Option<&'static Self> {
        let costed = Self::named(name).filter_map(|builtin| Some((builtin.cost(args)?, builtin)));
        costed.min_by_key(|(cost, _)| *cost).map(|(_, builtin)| builtin)
    }

    fn cost(&self, args: &[Type]) -> Option<isize> {
        if args.len() < self.required || (args.len() > self.parameters.len() && !self.variadic) {
            return None;
        }
        let cost = |(at, arg): (usize, &Type)| match (arg, self.parameter(at)) {
            (_, Type::Any) => Some(50),
            // PostgreSQL first guesses that a bare literal has the other operand's type.
            (Type::Unknown, wanted) if args.contains(wanted) => Some(1),
            (Type::Unknown, Type::Text) => Some(2),
            (Type::Unknown, _) => Some(3),
            _ if arg == self.parameter(at) => Some(0),
            // Each chain of promotions has a preferred type.
            (_, wanted) => {
                arg.promotions_to(wanted).filter(|steps| *steps > 0).map(|_| match wanted {
                    Type::Int | Type::BigInt => 10,
                    Type::Double | Type::Instant | Type::Text => 11,
                    _ => 12,
                })
            }
        };
        args.iter().enumerate().map(cost).sum()
    }
}

pub(super) fn check_length(bytes: usize) -> SqlResult<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(SqlError::limit(format!("{} MB in one value", MAX_TEXT_BYTES >> 20)));
    }
    Ok(())
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.names, &self.parameters).hash(state);
    }
}
