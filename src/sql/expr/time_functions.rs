//! Functions and operators on dates, times and intervals.

use bigdecimal::BigDecimal;

use super::builtin::{Builtin, function};
use crate::sql::value::Type::{self, Date, Double, Instant, Int, Numeric, Text, Time, Timestamp};
use crate::sql::value::datetime::{self, DAY, HOUR, MINUTE, SECOND};
use crate::sql::value::interval::Interval;
use crate::sql::value::number::{self, to_f64};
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
            divisor => interval(&a[0]).times(1.0 / divisor).map(Value::Interval),
        }),
        function("date_trunc", &[Text, Timestamp], Timestamp, |a, _| {
            datetime::truncate(a[0].as_str(), a[1].as_int()).map(Value::Timestamp)
        }),
        function("date_trunc", &[Text, Instant], Instant, |a, l| {
            l.instant(datetime::truncate(a[0].as_str(), wall_clock(&a[1], l))?).map(Value::Instant)
        }),
        function("timezone", &[Text, Instant], Timestamp, |a, _| {
            Ok(Value::Timestamp(Locale::in_zone(a[0].as_str())?.wall_clock(a[1].as_int())))
        }),
        function("timezone", &[Text, Timestamp], Instant, |a, _| {
            Locale::in_zone(a[0].as_str())?.instant(a[1].as_int()).map(Value::Instant)
        }),
        function("to_timestamp", &[Double], Instant, |a, _| {
            datetime::in_range(Some((to_f64(&a[0]) * 1e6).round() as i64)).map(Value::Instant)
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
                shift(&a[0], interval(&a[1]).times(-1.0)?, l)
            }),
            function("extract", &field_of, Numeric, extract),
            function("date_part", &field_of, Double, |a, l| {
                Ok(Value::Double(to_f64(&extract(a, l)?)))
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

fn interval(value: &Value) -> Interval {
    match value {
        Value::Interval(interval) => *interval,
        _ => Interval::default(),
    }
}

fn wall_clock(moment: &Value, locale: &Locale) -> i64 {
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

fn extract(args: &[Value], locale: &Locale) -> SqlResult<Value> {
    let (unit, moment) = (args[0].as_str().to_ascii_lowercase(), &args[1]);
    let seconds = |micros: i128| Ok(Value::numeric(BigDecimal::new(micros.into(), 6)));
    let wall_clock = wall_clock(moment, locale);
    let civil = datetime::civil(wall_clock);
    let (years, months, days, time) = match moment {
        Value::Interval(span) => (span.months / 12, span.months % 12, span.days, span.micros),
        _ => (
            civil.year().into(),
            civil.month().into(),
            civil.day().into(),
            wall_clock.rem_euclid(DAY),
        ),
    };
    let whole: i64 = match (unit.trim_end_matches('s'), moment) {
        // A year of an interval counts as 365.25 days here, not as twelve months of 30.
        ("epoch", Value::Interval(span)) => {
            return seconds(span.length() + i128::from(years) * i128::from(126 * HOUR));
        }
        ("epoch", Value::Date(_)) => wall_clock / SECOND,
        ("epoch", _) => return seconds(moment.as_int().into()),
        ("second", _) => return seconds((time % MINUTE).into()),
        ("minute", _) => time % HOUR / MINUTE,
        ("hour", _) => time / HOUR,
        ("day", _) => days.into(),
        ("month", _) => months.into(),
        ("year", _) => years.into(),
        ("quarter", _) => ((months + 2) / 3).into(),
        ("dow", _) => civil.weekday().to_sunday_zero_offset().into(),
        ("isodow", _) => civil.weekday().to_monday_one_offset().into(),
        ("doy", _) => civil.day_of_year().into(),
        ("week", _) => civil.iso_week_date().week().into(),
        _ => return Err(SqlError::unsupported(format!("extract({unit} FROM ...)"))),
    };
    Ok(Value::numeric(whole.into()))
}

fn to_char(args: &[Value], locale: &Locale) -> SqlResult<Value> {
    const FIELDS: [(&str, &str); 12] = [
        ("YYYY", "%Y"),
        ("YY", "%y"),
        ("MM", "%m"),
        ("DDD", "%j"),
        ("DD", "%d"),
        ("HH24", "%H"),
        ("HH12", "%I"),
        ("HH", "%I"),
        ("MI", "%M"),
        ("SS", "%S"),
        ("MS", "%3f"),
        ("US", "%6f"),
    ];
    let moment = datetime::civil(wall_clock(&args[0], locale));
    let (mut rest, mut printed) = (args[1].as_str(), String::new());
    while let Some(next) = rest.chars().next() {
        let field = FIELDS.iter().find(|(name, _)| {
            rest.get(..name.len()).is_some_and(|head| head.eq_ignore_ascii_case(name))
        });
        if let Some((name, format)) = field {
            printed += &moment.strftime(format).to_string();
            rest = &rest[name.len()..];
        } else if next.is_alphabetic() || next == '"' {
            return Err(SqlError::unsupported(format!("the to_char pattern '{rest}'")));
        } else {
            printed.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    Ok(Value::text(printed))
}
