//! Schemes, figures and a run's log, in words.

use itertools::Itertools;

use crate::check::registers::Consistency;
use crate::replicate::{
    Clock, DataType, Entry, Kind, Metric, Minority, Routing, Run, Scheme, Survey, replica_name,
};
use crate::report::words::{count, list};

pub const NO_PROOF: &str = "Where none was found, that is no proof: another schedule may break it.";

pub fn describe(scheme: Scheme) -> String {
    features(scheme).join(", ")
}

/// What all have in common, and what is each one's own. Two have room to be spelt out.
pub fn headings(surveys: &[Survey]) -> (Vec<String>, Vec<String>) {
    let each = surveys.iter().map(|survey| features(survey.scheme)).collect_vec();
    let is_common =
        |feature: &String| each.len() > 2 && each.iter().all(|own| own.contains(feature));
    let own = each.iter().map(|own| own.iter().filter(|feature| !is_common(feature)).join(", "));
    (each[0].iter().filter(|feature| is_common(feature)).cloned().collect(), own.collect())
}

fn features(scheme: Scheme) -> Vec<String> {
    let when = |applies: bool, feature: &str| applies.then(|| feature.to_owned());
    let size = |replicas: usize| Some(format!("N={replicas}"));
    let features = match scheme {
        Scheme::Quorum(own) => vec![
            Some(format!("N={}, R={}, W={}", own.replicas, own.read, own.write)),
            when(own.read_repair, "read repair"),
            when(own.sticky, "sticky clients"),
            when(own.clock == Clock::Wall, &format!("wall clocks ±{}", own.skew)),
            when(own.clock == Clock::Bounded, &format!("commit wait ±{}", own.skew)),
            when(own.partition == Some(Minority::Refuse), "the minority refuses"),
            when(own.partition == Some(Minority::Answer), "the minority answers"),
        ],
        Scheme::Leader(own) => vec![
            size(own.replicas),
            Some(if own.majority { "a leader and a majority" } else { "a leader" }.into()),
            Some(
                match own.routing {
                    Routing::Any => "any replica",
                    Routing::Sticky => "sticky clients",
                    Routing::Token => "version tokens",
                    Routing::Leader => "reads from the leader",
                }
                .into(),
            ),
            when(own.sync, "sync()"),
            when(own.partition, "a partition"),
        ],
        Scheme::Siblings(own) => vec![size(own.replicas), Some(clocks(own.clock).into())],
        Scheme::Stamps(own) => vec![
            size(own.replicas),
            Some(clocks(own.clock).into()),
            when(own.clock != Clock::Logical, &format!("skew ±{}", own.skew)),
            when(
                own.clock != Clock::Logical && own.step_back > 0,
                &format!("a step back of {}", own.step_back),
            ),
        ],
        Scheme::Crdt(own) => vec![
            size(own.replicas),
            Some(
                match own.data_type {
                    DataType::Counter => "a counter",
                    DataType::Set => "an add-wins set",
                    DataType::Register => "a last-write-wins register",
                }
                .into(),
            ),
            Some(count(own.repeats, "repeat")),
            when(!own.merge, "no merging"),
        ],
    };
    features.into_iter().flatten().collect()
}

fn clocks(clock: Clock) -> &'static str {
    match clock {
        Clock::Logical => "Lamport clocks",
        Clock::Wall | Clock::Bounded => "wall clocks",
        Clock::Hybrid => "hybrid clocks",
        Clock::Vector => "vector clocks",
    }
}

pub struct Figure {
    pub metric: Metric,
    pub heading: &'static str,
    /// Its name in JSON.
    pub field: &'static str,
    pub value: f64,
}

pub fn metrics(survey: &Survey) -> impl Iterator<Item = Figure> {
    survey.totals.measures.averages().map(|(metric, average)| {
        let (heading, field, scale) = match metric {
            Metric::UpdatesLost => ("percent of updates lost", "percent_lost", 100.0),
            Metric::ConcurrencyDetected => {
                ("percent of concurrent pairs detected", "percent_detected", 100.0)
            }
            Metric::NumbersPerVersion => ("numbers per version", "numbers_per_version", 1.0),
            Metric::StampedBeforeCause => {
                ("percent stamped before a cause", "percent_before_cause", 100.0)
            }
            Metric::ClockError => ("most ticks from true time", "most_ticks_off", 1.0),
            Metric::Messages => ("messages per request", "messages_per_request", 1.0),
            Metric::ReadTicks => ("ticks per read", "ticks_per_read", 1.0),
            Metric::WriteTicks => ("ticks per write", "ticks_per_write", 1.0),
            Metric::Refused => ("percent refused", "percent_refused", 100.0),
        };
        // Something that happened must not be rounded to nothing.
        let least = if average > 0.0 { 0.1 } else { 0.0 };
        Figure {
            metric,
            heading,
            field,
            value: ((10.0 * scale * average).round() / 10.0).max(least),
        }
    })
}

pub fn figure(survey: &Survey, metric: Metric) -> f64 {
    metrics(survey).find(|figure| figure.metric == metric).map_or(0.0, |figure| figure.value)
}

/// The strongest models that no schedule of any of these surveys broke.
pub fn strongest_kept(surveys: &[&Survey]) -> String {
    let all = surveys.iter().flat_map(|survey| &survey.totals.broken);
    let is_kept =
        |model: &Consistency| all.clone().all(|(other, count)| other != model || *count == 0);
    let kept =
        surveys[0].totals.broken.iter().map(|(model, _)| *model).filter(is_kept).collect_vec();
    let strongest =
        kept.iter().filter(|model| kept.iter().filter(|other| other.implies(**model)).count() == 1);
    strongest.map(|model| model.name()).pad_using(1, |_| "-").join(", ")
}

/// What passes between replicas is indented.
pub fn line(entry: &Entry) -> String {
    match &entry.kind {
        Kind::Client(_) => entry.text.clone(),
        Kind::Local => format!("  {}", entry.text),
        Kind::Sent(flight) => {
            let fate = flight.arrives.map_or("lost".into(), |tick| format!("arrives at {tick}"));
            format!(
                "  {} → {}: {}, {fate}",
                replica_name(entry.replica),
                replica_name(flight.to),
                entry.text
            )
        }
    }
}

/// The same, with no layout.
pub fn sentence(entry: &Entry) -> String {
    line(entry).split_whitespace().join(" ")
}

pub fn partition(run: &Run) -> Option<String> {
    let (minority, time) = run.cut.clone().filter(|(minority, _)| !minority.is_empty())?;
    Some(format!(
        "The partition cuts off {} from tick {} to {}.",
        list(minority.map(replica_name)),
        time.start,
        time.end
    ))
}
