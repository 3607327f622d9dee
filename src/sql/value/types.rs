//! SQL types, their spellings, and which converts to which without being asked.

use std::fmt;
use std::sync::Arc;

use super::collation::Collation;
use crate::sql::{SqlError, SqlResult};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A quoted literal or NULL, which takes its type from where it is used.
    Unknown,
    /// In a function's signature: an argument of any type.
    Any,
    Void,
    Bool,
    SmallInt,
    Int,
    BigInt,
    /// MySQL's, for which even a step of a calculation may not fall below zero.
    Unsigned,
    Numeric,
    Real,
    Double,
    Text,
    Char,
    /// MySQL's text and bytes.
    Collated(Collation),
    Date,
    Time,
    Timestamp,
    /// MySQL's, with its digits of a second.
    Datetime(u8),
    Instant,
    Interval,
    Uuid,
    /// Kept as the text that was written, as PostgreSQL's `json` is.
    Json,
    Jsonb,
    Enum(Arc<EnumType>),
    Array(Arc<Type>),
    Range(Arc<Type>),
    /// Kept as the text that PostgreSQL prints, which sorts as the bytes do.
    Bytes,
    /// A type that the engine does not know, by its name. Its values can be stored and fetched.
    Opaque(Arc<str>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EnumType {
    pub name: String,
    pub labels: Vec<Arc<str>>,
}

/// The numbers in parentheses after a type's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Modifier {
    #[default]
    None,
    Length(u32),
    /// A `varchar` of any length, which is `text` in all but how it compares with `char(n)`.
    Varying,
    Digits {
        precision: u32,
        scale: u32,
    },
    FractionalSeconds(u32),
    /// The least and the greatest value of one of MySQL's integers.
    Bounds(i64, i64),
    /// MySQL's `char(n)`, which drops spaces at the end, and its `binary(n)`, which adds zeros.
    FixedLength(u32),
}

/// A type as a column or a cast declares it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Declared {
    pub ty: Type,
    pub modifier: Modifier,
}

/// Each type is promoted implicitly to the later ones of its chain.
const PROMOTIONS: [&[Type]; 3] = [
    &[Type::SmallInt, Type::Int, Type::BigInt, Type::Numeric, Type::Real, Type::Double],
    &[Type::Date, Type::Timestamp, Type::Instant],
    &[Type::Char, Type::Text],
];

/// The first spelling is the one that messages use.
const SPELLINGS: [(Type, &[&str]); 19] = [
    (Type::Bool, &["boolean", "bool"]),
    (Type::SmallInt, &["smallint", "int2"]),
    (Type::Int, &["integer", "int", "int4"]),
    (Type::BigInt, &["bigint", "int8"]),
    (Type::Numeric, &["numeric", "decimal", "dec"]),
    (Type::Real, &["real", "float4"]),
    (Type::Double, &["double precision", "float8", "float"]),
    (Type::Text, &["text", "varchar", "character varying", "char varying"]),
    (Type::Char, &["bpchar", "char", "character"]),
    (Type::Date, &["date"]),
    (Type::Time, &["time", "time without time zone"]),
    (Type::Timestamp, &["timestamp", "timestamp without time zone"]),
    (Type::Instant, &["timestamptz", "timestamp with time zone"]),
    (Type::Interval, &["interval"]),
    (Type::Uuid, &["uuid"]),
    (Type::Json, &["json"]),
    (Type::Jsonb, &["jsonb"]),
    (Type::Bytes, &["bytea"]),
    (Type::Void, &["void"]),
];

impl Type {
    pub const RANGES: [(&'static str, Self); 6] = [
        ("int4range", Self::Int),
        ("int8range", Self::BigInt),
        ("numrange", Self::Numeric),
        ("tsrange", Self::Timestamp),
        ("tstzrange", Self::Instant),
        ("daterange", Self::Date),
    ];

    /// Only the real type knows which of its values are equal, or what becomes of one.
    pub fn refuse_opaque(&self, what: &str) -> SqlResult<()> {
        match self {
            Self::Opaque(name) => {
                Err(SqlError::unsupported(format!("{what} values of the type {name}")))
            }
            Self::Array(element) => element.refuse_opaque(what),
            _ => Ok(()),
        }
    }

    /// For sorting, grouping and the like, which `json` does not allow either.
    pub fn refuse_unordered(&self, what: &str) -> SqlResult<()> {
        match self {
            Self::Json => Err(SqlError::unsupported(format!("{what} json values"))),
            _ => self.refuse_opaque(what),
        }
    }

    /// PostgreSQL converts between these two, and `mvcc` does not.
    pub fn refuse_time_as_interval(&self, other: &Self) -> SqlResult<()> {
        match (self, other) {
            (Self::Time, Self::Interval) | (Self::Interval, Self::Time) => {
                Err(SqlError::unsupported("converting between time and interval"))
            }
            _ => Ok(()),
        }
    }

    pub fn array_of(element: Type) -> Self {
        Self::Array(Arc::new(element))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::SmallInt | Self::Int | Self::BigInt | Self::Unsigned)
    }

    pub fn is_number(&self) -> bool {
        PROMOTIONS[0].contains(self) || *self == Self::Unsigned
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Char)
    }

    /// How many promotions lead to `other`, if the two share a chain. Negative if it is narrower.
    pub fn promotions_to(&self, other: &Self) -> Option<isize> {
        if self == other {
            return Some(0);
        }
        if let (Self::Array(from), Self::Array(to)) = (self, other) {
            return from.promotions_to(to);
        }
        PROMOTIONS.iter().find_map(|chain| {
            let rank = |ty| chain.iter().position(|own| own == ty).map(|at| at as isize);
            Some(rank(other)? - rank(self)?)
        })
    }

    /// The type that both convert to implicitly.
    pub fn common(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => Some(known.clone()),
            _ => Some(if self.promotions_to(other)? > 0 { other.clone() } else { self.clone() }),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enum(definition) => f.write_str(&definition.name),
            Self::Opaque(name) => f.write_str(name),
            Self::Unsigned => f.write_str("bigint unsigned"),
            Self::Collated(Collation::Bytes) => f.write_str("varbinary"),
            Self::Collated(_) => f.write_str("varchar"),
            Self::Datetime(_) => f.write_str("datetime"),
            Self::Range(element) => f.write_str(
                Self::RANGES
                    .iter()
                    .find(|(_, known)| *known == **element)
                    .map_or("range", |(name, _)| name),
            ),
            Self::Array(element) => write!(f, "{element}[]"),
            _ => f.write_str(
                SPELLINGS
                    .iter()
                    .find(|(ty, _)| ty == self)
                    .map_or("unknown", |(_, names)| names[0]),
            ),
        }
    }
}

impl From<Type> for Declared {
    fn from(ty: Type) -> Self {
        Self { ty, modifier: Modifier::None }
    }
}

impl Declared {
    /// Reads a built-in type such as `timestamp(3) with time zone`.
    pub fn built_in(spelling: &str) -> Option<Self> {
        let spelling = spelling.to_ascii_lowercase();
        let (name, numbers) = match spelling.split_once('(') {
            Some((before, rest)) => {
                let (inside, after) = rest.split_once(')')?;
                let numbers: Option<Vec<u32>> =
                    inside.split(',').map(|n| n.trim().parse().ok()).collect();
                (format!("{}{after}", before.trim_end()), numbers?)
            }
            None => (spelling, Vec::new()),
        };
        if let Some((_, element)) = Type::RANGES.into_iter().find(|(known, _)| *known == name) {
            return Some(Type::Range(element.into()).into());
        }
        let ty = SPELLINGS.iter().find(|(_, names)| names.contains(&name.as_str()))?.0.clone();
        let modifier = match (&ty, &numbers[..]) {
            (Type::Char, []) if name != "bpchar" => Modifier::Length(1),
            (Type::Text, []) if name != "text" => Modifier::Varying,
            (_, []) | (Type::Double, [25..=53]) => Modifier::None,
            (Type::Double, [1..=24]) => return Some(Type::Real.into()),
            (Type::Text | Type::Char, &[length @ 1..=10_485_760]) => Modifier::Length(length),
            (Type::Numeric, &[precision @ 1..=1000]) => Modifier::Digits { precision, scale: 0 },
            (Type::Numeric, &[precision @ 1..=1000, scale @ 0..=1000]) => {
                Modifier::Digits { precision, scale }
            }
            (Type::Time | Type::Timestamp | Type::Instant | Type::Interval, &[digits]) => {
                Modifier::FractionalSeconds(digits.min(6))
            }
            _ => return None,
        };
        Some(Self { ty, modifier })
    }
}
