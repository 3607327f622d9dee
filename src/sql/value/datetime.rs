//! Dates and times: reading, printing, and the session's time zone.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Span, Timestamp};

use super::interval::Interval;
use super::unit::Unit;
use super::zone;
use crate::sql::{SqlError, SqlResult, SqlState};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// The start of the year 2000, from which PostgreSQL counts and rounds.
pub const POSTGRES_EPOCH: i64 = 10_957 * DAY;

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
        Ok(Self { zone: zone::find(name)?, traditional: false })
    }

    /// What this zone's wall clock shows at an instant.
    pub fn wall_clock(&self, instant: i64) -> i64 {
        instant + i64::from(self.zone.to_offset(timestamp(instant)).seconds()) * SECOND
    }

    /// A time that the clocks skip or repeat is taken as the later of its two readings.
    pub fn instant(&self, wall_clock: i64) -> SqlResult<i64> {
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { after: offset, .. }) =
            self.zone.to_ambiguous_timestamp(civil(wall_clock)).offset();
        in_range(Some(wall_clock - i64::from(offset.seconds()) * SECOND))
    }

    pub fn read_instant(&self, text: &str) -> SqlResult<i64> {
        let read = |text| read_timestamp(text, "timestamp with time zone");
        if let Some((before, name)) = text.trim().rsplit_once(' ')
            && name.starts_with(char::is_alphabetic)
            && let Some(zone) = zone::named(name)
            && let Ok((wall_clock, None)) = read(before)
        {
            return Self { zone, traditional: false }.instant(wall_clock);
        }
        match read(text)? {
            (wall_clock, Some(offset)) => {
                in_range(Some(wall_clock - i64::from(offset.seconds()) * SECOND))
            }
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

/// PostgreSQL's calendar is far longer, so this is no error in the data.
fn overflow() -> SqlError {
    SqlError::unsupported("dates outside the years 1 to 9999")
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
    let (moment, offset) = read_civil(text, type_name)?;
    Ok((in_range(Some(rounded_in_binary(moment)))?, offset))
}

pub fn read_civil(text: &str, type_name: &str) -> SqlResult<(DateTime, Option<Offset>)> {
    let trimmed = text.trim();
    let iso = match trimmed.strip_suffix("UTC") {
        Some(before) => format!("{}Z", before.trim_end()),
        // JDBC sends a date with its offset.
        None if trimmed.get(10..12).is_some_and(|gap| gap == " +" || gap == " -") => {
            trimmed.replacen(' ', " 00:00", 1)
        }
        None => trimmed.replace(" +", "+").replace(" -", "-"),
    };
    let is_plain = !iso.starts_with(['+', '-'])
        && iso.split_once([' ', 'T', 't']).is_none_or(|(_, time)| is_plain_time(time))
        && !iso.contains('[');
    let pieces = Pieces::parse(&iso).ok().filter(|pieces| {
        is_plain
            && pieces.to_numeric_offset().is_none_or(|offset| offset.seconds().abs() < 16 * 3600)
    });
    let pieces = pieces.ok_or_else(|| unreadable(text, type_name))?;
    Ok((
        pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight())),
        pieces.to_numeric_offset(),
    ))
}

pub fn read_time(text: &str) -> SqlResult<i64> {
    let trimmed = text.trim();
    let padded = format!("{}{trimmed}", if trimmed.find(':') == Some(1) { "0" } else { "" });
    let time =
        padded.parse::<Time>().ok().filter(|_| is_plain_time(&padded) && !padded.contains('T'));
    Ok(rounded_in_binary(EPOCH.date().to_datetime(time.ok_or_else(|| unreadable(text, "time"))?)))
}

/// ISO 8601 also has a bare hour, a decimal comma and leap seconds, which PostgreSQL reads otherwise.
fn is_plain_time(time: &str) -> bool {
    let clock = time.split(['+', '-', 'Z', 'z', '.']).next().unwrap_or(time);
    clock.len() > 2 && !clock.ends_with("60") && !time.contains([',', '['])
}

/// PostgreSQL reads the fraction of a second as a float, which decides where a seventh digit of 5 goes.
fn rounded_in_binary(moment: DateTime) -> i64 {
    let nanos = moment.subsec_nanosecond();
    let whole = (moment.duration_since(EPOCH).as_nanos() - i128::from(nanos)) / 1000;
    whole as i64 + (f64::from(nanos) / 1e9 * 1e6).round_ties_even() as i64
}

/// PostgreSQL reads many spellings besides ISO 8601, so only what it would surely refuse too is
/// called bad data.
fn unreadable(text: &str, type_name: &str) -> SqlError {
    let words = ["now", "today", "tomorrow", "yesterday", "epoch", "infinity", "allballs"];
    let is_iso_date = text.len() == 10 && text.split('-').map(str::len).eq([4, 2, 2]);
    if is_iso_date && type_name != "time" && text.chars().all(|c| c.is_ascii_digit() || c == '-') {
        SqlError::new(
            SqlState::DATETIME_OVERFLOW,
            format!("date/time field value out of range: \"{text}\""),
        )
    } else if text.contains(|c: char| c.is_ascii_digit())
        || words.iter().any(|word| text.to_lowercase().contains(word))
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
    match Unit::named(unit) {
        Some(Unit::Microsecond) => Ok(wall_clock),
        Some(Unit::Millisecond) => Ok(floor(1000)),
        Some(Unit::Second) => Ok(floor(SECOND)),
        Some(Unit::Minute) => Ok(floor(MINUTE)),
        Some(Unit::Hour) => Ok(floor(HOUR)),
        Some(Unit::Day) => Ok(floor(DAY)),
        Some(Unit::Week) => {
            Ok(floor(DAY) - i64::from(date.weekday().to_monday_zero_offset()) * DAY)
        }
        Some(Unit::Month) => first_of(date.month()),
        Some(Unit::Quarter) => first_of((date.month() - 1) / 3 * 3 + 1),
        Some(Unit::Year) => first_of(1),
        _ => Err(SqlError::unsupported(format!("date_trunc('{unit}', ...)"))),
    }
}
