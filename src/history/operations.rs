//! A history of single operations on registers, each with the interval in which it ran.

use std::fmt;
use std::str::FromStr;

use bigdecimal::{BigDecimal, ToPrimitive};
use itertools::Itertools;

use super::atom::{Atom, Spellings};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Object {
    #[default]
    Register,
    /// A register that holds 0 when free and 1 when held.
    Mutex,
}

#[derive(Default)]
pub struct Operations {
    pub object: Object,
    /// Sorted by start, which is also each client's own order.
    pub all: Vec<Operation>,
    /// What each key holds at first.
    pub initial: Atom,
    pub spellings: Spellings,
    /// False where times are only places in the file.
    pub has_clock: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub client: Atom,
    /// Nil where the history has no keys.
    pub key: Atom,
    pub call: Call,
    pub start: Time,
    /// [`Time::NEVER`] if it got no answer. It may then take effect at any later time, or never.
    pub end: Time,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read(Atom),
    Write(Atom),
    Swap { old: Atom, new: Atom },
}

impl Operations {
    /// Puts them in order. A read that got no answer says nothing, and is dropped.
    pub fn sorted(mut self) -> Self {
        self.all.retain(|op| op.end != Time::NEVER || !matches!(op.call, Call::Read(_)));
        self.all.sort_unstable_by_key(|op| (op.start, op.end, op.line));
        self
    }

    /// A warning of two keys that may have been meant as one.
    pub(super) fn keys_alike(&self) -> Option<String> {
        let names = self.all.iter().map(|op| op.key).unique().map(|key| self.spellings.show(key));
        let twin = names.duplicates_by(|name| name.to_lowercase()).next()?;
        Some(format!(
            "key {twin} differs from another only in letter case, and counts as a key of its own"
        ))
    }
}

/// A fixed-point number. A float would blur nanosecond timestamps, and so hide their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i128);

const DECIMALS: u32 = 18;

impl Time {
    pub const NEVER: Self = Self(i128::MAX);

    pub fn ticks(ticks: i64) -> Self {
        Self(i128::from(ticks) * 10i128.pow(DECIMALS))
    }

    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(ticks) = text.parse() {
            return Some(Self::ticks(ticks));
        }
        decimal(text)?.with_scale(DECIMALS.into()).into_bigint_and_scale().0.to_i128().map(Self)
    }
}

/// `None` also for a number so long that working with it would take a while.
pub fn decimal(text: &str) -> Option<BigDecimal> {
    let number = BigDecimal::from_str(Some(text).filter(|text| text.len() <= 100)?).ok()?;
    (number.fractional_digit_count().unsigned_abs() <= 100).then_some(number)
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NEVER {
            return Ok(());
        }
        BigDecimal::new(self.0.into(), DECIMALS.into()).normalized().write_plain_string(f)
    }
}
