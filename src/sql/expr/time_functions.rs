//! Functions and operators on dates, times and intervals.

use super::builtin::{Builtin, function};
use super::time_fields::{extract, to_char};
use crate::sql::value::Type::{
    self, Any, Bool, Date, Double, Instant, Int, Numeric, Text, Time, Timestamp,
};
use crate::sql::value::datetime::{self, DAY, MINUTE, POSTGRES_EPOCH, SECOND};
use crate::sql::value::interval::Interval;
use crate::sql::value::number::{self, to_f64};
use crate::sql::value::unit::Unit;
use crate::sql::value::{Locale, Value};
use crate::sql::{SqlError, SqlResult};

const SPAN: Type = Type::Interval;

pub fn all() -> Vec<Builtin> {
    let mut all = vec![
        function("+", &[Date, Int], Date, |a, _| date(a[0].as_int() + a[1].as_int())),
        function("+", &[Int, Date], Date, |a, _| date(a[0].as_int() + a[1].as_int())),
        function("-", &[Date, Int], Date, |a, _| date(a[0].as_int() - a[1].as_int())),
        function("-", &[Date, Date], Int, |a, _| Ok(Value::Int(a[0].as_int() - a[1].as_int()))),
        function("+", &[Date, Time], Timestamp, |a, _| {
            Ok(Value::Timestamp(a[0].as_int() * DAY + a[1].as_int()))
        }),
        function("*", &[SPAN, Double], SPAN, |a, _| {
            interval(&a[0]).times(to_f64(&a[1])).map(Value::Interval)
        }),
        function("*", &[Double, SPAN], SPAN, |a, _| {
            interval(&a[1]).times(to_f64(&a[0])).map(Value::Interval)
        }),
        function("/", &[SPAN, Double], SPAN, |a, _| match to_f64(&a[1]) {
            0.0 => Err(number::division_by_zero()),
            divisor => interval(&a[0]).divided_by(divisor).map(Value::Interval),
        }),
        function("date_trunc", &[Text, Timestamp], Timestamp, |a, _| {
            datetime::truncate(a[0].as_str(), a[1].as_int()).map(Value::Timestamp)
        }),
        function("date_trunc", &[Text, Instant], Instant, truncate_instant),
        function("date_trunc", &[Text, Instant, Text], Instant, |a, _| {
            truncate_instant(a, &Locale::in_zone(a[2].as_str())?)
        }),
        function("make_interval", &[Int, Int, Int, Int, Int, Int, Double], SPAN, make_interval),
        function("date_trunc", &[Text, SPAN], SPAN, |a, _| match Unit::named(a[0].as_str()) {
            Some(unit) => interval(&a[1]).truncated(unit).map(Value::Interval),
            None => Err(SqlError::unsupported(format!("date_trunc('{}', ...)", a[0].as_str()))),
        }),
        function("periods:overlap", &[Any, Any, Any, Any], Bool, |a, _| Ok(overlap(a)))
            .taking_nulls(),
        function("timezone", &[Text, Instant], Timestamp, |a, _| {
            let wall_clock = Locale::in_zone(a[0].as_str())?.wall_clock(a[1].as_int());
            datetime::in_range(Some(wall_clock)).map(Value::Timestamp)
        }),
        function("timezone", &[Text, Timestamp], Instant, |a, _| {
            Locale::in_zone(a[0].as_str())?.instant(a[1].as_int()).map(Value::Instant)
        }),
        function("to_timestamp", &[Double], Instant, |a, _| {
            // PostgreSQL moves to its own epoch before it rounds.
            let micros = ((to_f64(&a[0]) - POSTGRES_EPOCH as f64 / 1e6) * 1e6).round_ties_even();
            let micros = (micros as i64).checked_add(POSTGRES_EPOCH).filter(|_| !micros.is_nan());
            datetime::in_range(micros).map(Value::Instant)
        }),
        function("make_date", &[Int, Int, Int], Date, |a, _| {
            let iso = format!("{:04}-{:02}-{:02}", a[0].as_int(), a[1].as_int(), a[2].as_int());
            date(datetime::read_timestamp(&iso, "date")?.0 / DAY)
        }),
    ];
    for (moment, moved) in
        [(Date, Timestamp), (Timestamp, Timestamp), (Instant, Instant), (Time, Time), (SPAN, SPAN)]
    {
        let field_of = [Text, moment.clone()];
        all.extend([
            function("+", &[moment.clone(), SPAN], moved.clone(), |a, l| {
                shift(&a[0], interval(&a[1]), l)
            }),
            function("+", &[SPAN, moment.clone()], moved.clone(), |a, l| {
                shift(&a[1], interval(&a[0]), l)
            }),
            function("-", &[moment, SPAN], moved, |a, l| {
                shift(&a[0], interval(&a[1]).negated()?, l)
            }),
            function("extract", &field_of, Numeric, |a, l| extract(a[0].as_str(), &a[1], l)),
            function("date_part", &field_of, Double, |a, l| {
                // Unlike `extract`, it takes a date as its midnight.
                let moment = if let Value::Date(days) = a[1] {
                    Value::Timestamp(days * DAY)
                } else {
                    a[1].clone()
                };
                Ok(Value::Double(to_f64(&extract(a[0].as_str(), &moment, l)?)))
            }),
        ]);
    }
    for moment in [Timestamp, Instant, Time] {
        all.extend([
            function("-", &[moment.clone(), moment.clone()], SPAN, |a, _| {
                Ok(Value::Interval(Interval::between(a[0].as_int(), a[1].as_int())))
            }),
            function("to_char", &[moment, Text], Text, to_char),
        ]);
    }
    all
}

fn date(days: i64) -> SqlResult<Value> {
    datetime::in_range(days.checked_mul(DAY)).map(|_| Value::Date(days))
}

/// Below a day the offset is kept, so an hour that the clocks repeat stays the one that it was.
fn truncate_instant(args: &[Value], locale: &Locale) -> SqlResult<Value> {
    let (unit, before) = (args[0].as_str(), wall_clock(&args[1], locale));
    let after = datetime::truncate(unit, before)?;
    match Unit::named(unit) < Some(Unit::Day) {
        true => Ok(Value::Instant(args[1].as_int() + after - before)),
        false => locale.instant(after).map(Value::Instant),
    }
}

fn make_interval(args: &[Value], _: &Locale) -> SqlResult<Value> {
    let [years, months, weeks, days, hours, minutes] = std::array::from_fn(|at| args[at].as_int());
    let seconds = Interval { micros: SECOND, ..Interval::default() }.times(to_f64(&args[6]))?;
    let whole = || {
        let (months, days) =
            ((years * 12 + months).try_into().ok()?, (weeks * 7 + days).try_into().ok()?);
        Some(Interval { months, days, micros: (hours * 60 + minutes).checked_mul(MINUTE)? })
    };
    let whole =
        whole().ok_or_else(|| SqlError::unsupported("make_interval past an interval's range"))?;
    whole.plus(seconds).map(Value::Interval)
}

fn interval(value: &Value) -> Interval {
    match value {
        Value::Interval(interval) => *interval,
        _ => Interval::default(),
    }
}

pub(super) fn wall_clock(moment: &Value, locale: &Locale) -> i64 {
    match moment {
        Value::Date(days) => days * DAY,
        Value::Instant(at) => locale.wall_clock(*at),
        other => other.as_int(),
    }
}

/// Months and days move the wall clock; hours and less move the instant.
pub fn shift(moment: &Value, by: Interval, locale: &Locale) -> SqlResult<Value> {
    let moved = || datetime::add_calendar(wall_clock(moment, locale), by);
    let later = |micros: i64| datetime::in_range(micros.checked_add(by.micros));
    Ok(match moment {
        Value::Interval(interval) => Value::Interval(interval.plus(by)?),
        Value::Time(time) => Value::Time((time + by.micros % DAY).rem_euclid(DAY)),
        Value::Instant(at) if by.months == 0 && by.days == 0 => Value::Instant(later(*at)?),
        Value::Instant(_) => Value::Instant(later(locale.instant(moved()?)?)?),
        _ => Value::Timestamp(later(moved()?)?),
    })
}

/// Two periods overlap if they start together, or the later starts before the earlier ends. Of a
/// period with one NULL, the known end counts as its start.
fn overlap(ends: &[Value]) -> Value {
    let period = |at: usize| ((&ends[at]).min(&ends[at + 1]), (&ends[at]).max(&ends[at + 1]));
    let (earlier, later) = (period(0).min(period(2)), period(0).max(period(2)));
    if later.0.is_null() || earlier.1.is_null() {
        Value::Null
    } else if earlier.0 != later.0 && later.0 < earlier.1 {
        Value::Bool(true)
    } else if later.1.is_null() {
        Value::Null
    } else {
        Value::Bool(earlier.0 == later.0)
    }
}
