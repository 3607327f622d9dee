//! Dates and times: reading, printing, and the session's time zone.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};

use super::interval::Interval;
use crate::sql::{SqlError, SqlResult, SqlState};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The session settings that decide how times are read and printed.
#[derive(Clone, Debug)]
pub struct Locale {
    zone: TimeZone,
    /// PostgreSQL's `DateStyle = 'Postgres, MDY'` in place of ISO.
    traditional: bool,
}

impl Locale {
    pub const UTC: Self = Self { zone: TimeZone::UTC, traditional: false };
    /// The settings under which PostgreSQL's own test suites record their output.
    pub const REGRESSION_ZONE: &str = "America/Los_Angeles";
    pub const REGRESSION_DATE_STYLE: &str = "Postgres, MDY";

    pub fn regression() -> SqlResult<Self> {
        Ok(Self { traditional: true, ..Self::in_zone(Self::REGRESSION_ZONE)? })
    }

    pub fn in_zone(name: &str) -> SqlResult<Self> {
        let unknown = |_| {
            SqlError::new(SqlState::BAD_PARAMETER, format!("time zone \"{name}\" not recognized"))
        };
        Ok(Self { zone: TimeZone::get(name).map_err(unknown)?, traditional: false })
    }

    /// What this zone's wall clock shows at an instant.
    pub fn wall_clock(&self, instant: i64) -> i64 {
        instant + i64::from(self.zone.to_offset(timestamp(instant)).seconds()) * SECOND
    }

    pub fn instant(&self, wall_clock: i64) -> SqlResult<i64> {
        let found = self.zone.to_ambiguous_timestamp(civil(wall_clock)).later();
        Ok(found.map_err(|_| overflow())?.as_microsecond())
    }

    pub fn read_instant(&self, text: &str) -> SqlResult<i64> {
        match read_timestamp(text, "timestamp with time zone")? {
            (wall_clock, Some(offset)) => Ok(wall_clock - i64::from(offset.seconds()) * SECOND),
            (wall_clock, None) => self.instant(wall_clock),
        }
    }

    pub fn print_date(&self, days: i64) -> String {
        civil(days * DAY)
            .strftime(if self.traditional { "%m-%d-%Y" } else { "%Y-%m-%d" })
            .to_string()
    }

    pub fn print_timestamp(&self, wall_clock: i64) -> String {
        let (date, clock) = (civil(wall_clock), print_clock(wall_clock.rem_euclid(DAY)));
        if self.traditional {
            format!("{} {clock} {}", date.strftime("%a %b %d"), date.strftime("%Y"))
        } else {
            format!("{} {clock}", date.strftime("%Y-%m-%d"))
        }
    }

    pub fn print_instant(&self, instant: i64) -> String {
        let wall_clock = self.print_timestamp(self.wall_clock(instant));
        let zone = self.zone.to_offset_info(timestamp(instant));
        if self.traditional {
            format!("{wall_clock} {}", zone.abbreviation())
        } else {
            format!("{wall_clock}{}", zone.offset())
        }
    }
}

pub fn overflow() -> SqlError {
    SqlError::new(SqlState::DATETIME_OVERFLOW, "timestamp out of range")
}

/// Microseconds since 1970, if they fall in the years 1 to 9999.
pub fn in_range(micros: Option<i64>) -> SqlResult<i64> {
    micros.filter(|micros| (-719_162 * DAY..2_932_897 * DAY).contains(micros)).ok_or_else(overflow)
}

fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
}

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

pub fn civil(wall_clock: i64) -> DateTime {
    EPOCH.checked_add(jiff::SignedDuration::from_micros(wall_clock)).unwrap_or(DateTime::MAX)
}

pub fn micros_of(civil: DateTime) -> i64 {
    ((civil.duration_since(EPOCH).as_nanos() + 500).div_euclid(1000)) as i64
}

pub fn print_clock(micros: i64) -> String {
    let clock = format!(
        "{:02}:{:02}:{:02}",
        micros / HOUR,
        micros % HOUR / MINUTE,
        micros % MINUTE / SECOND
    );
    match micros % SECOND {
        0 => clock,
        fraction => format!("{clock}.{fraction:06}").trim_end_matches('0').to_owned(),
    }
}

/// Reads an ISO 8601 date with an optional time and offset.
pub fn read_timestamp(text: &str, type_name: &str) -> SqlResult<(i64, Option<Offset>)> {
    let trimmed = text.trim();
    let iso = match trimmed.strip_suffix("UTC") {
        Some(before) => format!("{}Z", before.trim_end()),
        None => trimmed.replace(" +", "+").replace(" -", "-"),
    };
    match Pieces::parse(&iso) {
        Ok(pieces) => {
            let moment = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
            Ok((in_range(Some(micros_of(moment)))?, pieces.to_numeric_offset()))
        }
        Err(_) => Err(unreadable(text, type_name)),
    }
}

pub fn read_time(text: &str) -> SqlResult<i64> {
    let time: Time = text.trim().parse().map_err(|_| unreadable(text, "time"))?;
    Ok(micros_of(EPOCH.date().to_datetime(time)))
}

/// PostgreSQL reads many spellings besides ISO 8601, so only what it would surely refuse too is
/// called bad data.
fn unreadable(text: &str, type_name: &str) -> SqlError {
    let words = ["now", "today", "tomorrow", "yesterday", "epoch", "infinity", "-infinity"];
    let is_iso_date = text.len() == 10 && text.split('-').map(str::len).eq([4, 2, 2]);
    if is_iso_date && text.chars().all(|c| c.is_ascii_digit() || c == '-') {
        SqlError::new(
            SqlState::DATETIME_OVERFLOW,
            format!("date/time field value out of range: \"{text}\""),
        )
    } else if text.contains(|c: char| c.is_ascii_digit()) || words.contains(&&*text.to_lowercase())
    {
        SqlError::unsupported(format!("the {type_name} '{text}': write it in ISO 8601"))
    } else {
        SqlError::new(
            SqlState::BAD_DATETIME,
            format!("invalid input syntax for type {type_name}: \"{text}\""),
        )
    }
}

/// Moves a wall clock by an interval's months and days, leaving its time part to the caller.
pub fn add_calendar(wall_clock: i64, by: Interval) -> SqlResult<i64> {
    let moved =
        Span::new().try_months(by.months).and_then(|months| civil(wall_clock).checked_add(months));
    let moved = micros_of(moved.map_err(|_| overflow())?);
    in_range(i64::from(by.days).checked_mul(DAY).and_then(|days| moved.checked_add(days)))
}

pub fn truncate(unit: &str, wall_clock: i64) -> SqlResult<i64> {
    let date = civil(wall_clock).date();
    let floor = |step: i64| wall_clock - wall_clock.rem_euclid(step);
    let first_of = |month| {
        Date::new(date.year(), month, 1).map(|day| micros_of(day.into())).map_err(|_| overflow())
    };
    match unit.to_ascii_lowercase().trim_end_matches('s') {
        "microsecond" => Ok(wall_clock),
        "millisecond" => Ok(floor(1000)),
        "second" => Ok(floor(SECOND)),
        "minute" => Ok(floor(MINUTE)),
        "hour" => Ok(floor(HOUR)),
        "day" => Ok(floor(DAY)),
        "week" => Ok(floor(DAY) - i64::from(date.weekday().to_monday_zero_offset()) * DAY),
        "month" => first_of(date.month()),
        "quarter" => first_of((date.month() - 1) / 3 * 3 + 1),
        "year" => first_of(1),
        _ => Err(SqlError::unsupported(format!("date_trunc('{unit}', ...)"))),
    }
}
