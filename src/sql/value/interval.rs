//! Intervals: months, days and microseconds, kept apart because they don't convert exactly.

use std::fmt;

use super::datetime::{self, DAY, HOUR, MINUTE, SECOND};
use crate::sql::{SqlError, SqlResult, SqlState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

const fn of(months: i32, days: i32, micros: i64) -> Interval {
    Interval { months, days, micros }
}

const UNITS: [(&[&str], Interval); 9] = [
    (&["microsecond", "us", "usec"], of(0, 0, 1)),
    (&["millisecond", "ms", "msec"], of(0, 0, 1000)),
    (&["second", "s", "sec", ""], of(0, 0, SECOND)),
    (&["minute", "m", "min"], of(0, 0, MINUTE)),
    (&["hour", "h", "hr"], of(0, 0, HOUR)),
    (&["day", "d"], of(0, 1, 0)),
    (&["week", "w"], of(0, 7, 0)),
    (&["month", "mon"], of(1, 0, 0)),
    (&["year", "y", "yr"], of(12, 0, 0)),
];

fn overflow() -> SqlError {
    SqlError::new(SqlState::DATETIME_OVERFLOW, "interval out of range")
}

impl Interval {
    /// The distance between two timestamps, in days and less than a day.
    pub fn between(later: i64, earlier: i64) -> Self {
        let micros = later - earlier;
        of(0, (micros / DAY) as i32, micros % DAY)
    }

    /// The length by which intervals compare: a month counts as 30 days.
    pub fn length(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY)
            + i128::from(self.micros)
    }

    pub fn plus(self, other: Self) -> SqlResult<Self> {
        let sum = || {
            let (months, days) =
                (self.months.checked_add(other.months)?, self.days.checked_add(other.days)?);
            Some(of(months, days, self.micros.checked_add(other.micros)?))
        };
        sum().ok_or_else(overflow)
    }

    /// Fractions of a month spill into days, and fractions of a day into time.
    pub fn times(self, factor: f64) -> SqlResult<Self> {
        let months = f64::from(self.months) * factor;
        let days = f64::from(self.days) * factor + (months.fract() * 30e6).round() / 1e6;
        let micros = self.micros as f64 * factor + days.fract() * DAY as f64;
        let fits = months.abs() < 2e9 && days.abs() < 2e9 && micros.abs() < 9e18;
        fits.then(|| of(months as i32, days as i32, micros.round() as i64)).ok_or_else(overflow)
    }

    /// Reads forms such as `90 minutes`, `1 day 02:30:00`, `2h ago` and `PT15M`.
    pub fn read(text: &str) -> SqlResult<Self> {
        let invalid = || {
            SqlError::new(
                SqlState::BAD_DATETIME,
                format!("invalid input syntax for type interval: \"{text}\""),
            )
        };
        if text.starts_with('P') {
            let span: jiff::Span = text.parse().map_err(|_| invalid())?;
            let (years, weeks) = (span.get_years(), span.get_weeks());
            let seconds = span.get_seconds() as f64
                + span.get_milliseconds() as f64 / 1e3
                + span.get_microseconds() as f64 / 1e6;
            let (months, days, hours, minutes) =
                (span.get_months(), span.get_days(), span.get_hours(), span.get_minutes());
            return Self::read(&format!(
                "{years} y {months} mon {weeks} w {days} d {hours} h {minutes} m {seconds} s"
            ));
        }
        let lower = text.to_ascii_lowercase();
        let (mut rest, sign) = lower
            .trim()
            .strip_suffix("ago")
            .map_or((lower.trim(), 1.0), |rest| (rest.trim(), -1.0));
        let mut total = None;
        while !rest.is_empty() {
            let (number, after) = rest
                .split_at(rest.find(|c: char| c.is_alphabetic() || c == ' ').unwrap_or(rest.len()));
            let part = if number.contains(':') {
                rest = after.trim_start();
                Self::read_clock(number).ok_or_else(invalid)?
            } else {
                let after = after.trim_start();
                let (unit, after) =
                    after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
                rest = after.trim_start();
                let named = |name: &str| UNITS.iter().find(|(names, _)| names.contains(&name));
                let (_, size) =
                    named(unit).or_else(|| named(unit.strip_suffix('s')?)).ok_or_else(invalid)?;
                size.times(number.parse().map_err(|_| invalid())?)?
            };
            total = Some(part.plus(total.unwrap_or_default())?);
        }
        total.ok_or_else(invalid)?.times(sign)
    }

    fn read_clock(clock: &str) -> Option<Self> {
        let (digits, sign) = clock.strip_prefix('-').map_or((clock, 1.0), |digits| (digits, -1.0));
        let mut micros = 0.0;
        for (at, field) in digits.split(':').enumerate() {
            micros += field.parse::<f64>().ok()? * *[HOUR, MINUTE, SECOND].get(at)? as f64;
        }
        of(0, 0, 1).times(sign * micros).ok()
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        // A positive field after a negative one shows its sign.
        let mut plus = "";
        for (count, unit) in
            [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")]
        {
            if count != 0 {
                let sign = if count > 0 { plus } else { "" };
                parts.push(format!("{sign}{count} {unit}{}", if count == 1 { "" } else { "s" }));
                plus = if count < 0 { "+" } else { "" };
            }
        }
        if self.micros != 0 || parts.is_empty() {
            let sign = if self.micros < 0 { "-" } else { plus };
            parts.push(format!("{sign}{}", datetime::print_clock(self.micros.saturating_abs())));
        }
        f.write_str(&parts.join(" "))
    }
}
