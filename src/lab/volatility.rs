//! Values that come out differently each time: the clock, random identifiers, and worse.
//!
//! A real server cannot be made to repeat them, so running a statement again must not be taken to
//! contradict the first run merely because they differ.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::civil::{DateTime, Time};
use regex_lite::Regex;

use crate::engine::Engine;
use crate::scenario::Scenario;
use crate::sql::facts::{Facts, Uses};

const SHAPED: Uses = Uses::CLOCK.union(Uses::RANDOM_UUID);

/// A replay follows its run at once, however long the search has been going.
const LONGEST_SHIFT: Duration = Duration::from_secs(180);
/// A column may keep only whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Volatility {
    /// Absent where nothing varies.
    source: Option<Arc<Spelled>>,
    /// By any statement of the scenario.
    uses: Uses,
    /// When the scenario was first loaded on an engine with a real clock.
    began: Arc<OnceLock<Instant>>,
}

impl Volatility {
    pub fn of(scenario: &Scenario) -> Self {
        let all = scenario.setup.iter().chain(scenario.statements());
        let uses: Uses = all.map(|statement| statement.facts.uses).collect();
        let source = uses.intersects(SHAPED).then(|| Arc::new(Spelled::of(scenario)));
        Self { source, uses, began: Arc::default() }
    }

    pub fn note_load(&self, engine: &dyn Engine) {
        if !engine.is_deterministic() {
            self.began.get_or_init(Instant::now);
        }
    }

    /// How far apart the clock can have put a time in a run and the same time in its replay.
    pub fn longest_shift(&self) -> Duration {
        let passed = self.began.get().map(|began| began.elapsed() + ROUNDING);
        passed.map_or(LONGEST_SHIFT, |passed| passed.min(LONGEST_SHIFT))
    }

    pub fn reads_clock(&self) -> bool {
        self.uses.contains(Uses::CLOCK)
    }

    pub fn has_shaped_values(&self) -> bool {
        self.source.is_some()
    }

    /// Whether values may vary that have no shape by which to know them.
    pub fn is_shapeless(&self) -> bool {
        self.uses.contains(Uses::CHANCE)
            || (self.uses.intersects(SHAPED) && self.uses.contains(Uses::RESHAPING))
    }

    /// What is left to allow for on this engine.
    pub fn on(&self, engine: &dyn Engine) -> Self {
        if engine.is_deterministic() { Self::default() } else { self.clone() }
    }

    /// Whether running this statement can bring a fresh value into being.
    pub fn touches(&self, facts: &Facts) -> bool {
        self.source.is_some() && facts.uses.intersects(SHAPED)
    }

    /// Whether it compares the clock with times so recent that their order hangs on the schedule.
    pub fn races_the_clock(&self, facts: &Facts) -> bool {
        self.uses.contains(Uses::STORED_CLOCK) && facts.uses.contains(Uses::COMPARED_CLOCK)
    }

    /// Whether a cell looks like a time or an identifier that the script did not spell out.
    pub fn may_vary(&self, cell: &str) -> bool {
        let Some(source) = &self.source else { return false };
        let is_fresh = |(pattern, known_by): (&str, usize)| {
            places(cell, pattern).next().is_some_and(|at| !source.has(&cell[at..at + known_by]))
        };
        // A log's own times are of the same day as the run's, but hardly of the same millisecond.
        let time = [FRACTION, DATE]
            .into_iter()
            .find(|(pattern, _)| places(cell, pattern).next().is_some());
        (self.reads_clock() && is_fresh(time.unwrap_or(TIME)))
            || (self.uses.contains(Uses::RANDOM_UUID) && is_fresh(UUID))
    }
}

/// Whether the clock and chance could be all that tells two cells apart. A date that the script has
/// computed looks as fresh as the clock's, and a document may hold a counter beside its time.
pub fn could_be_one_value(a: &str, b: &str, longest_shift: Duration) -> bool {
    static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
        let (uuid, time) = (r"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}", r"\d\d(:\d\d)+(\.\d+)?");
        Regex::new(&format!(r"(?i){uuid}|\d{{4}}-\d\d-\d\d([ T]{time})?|{time}"))
            .expect("the pattern is valid")
    });
    let shift = |a: &str, b: &str| match (a.parse::<DateTime>(), b.parse::<DateTime>()) {
        (Ok(a), Ok(b)) => Some(a.duration_until(b)),
        _ => Some(a.parse::<Time>().ok()?.duration_until(b.parse::<Time>().ok()?)),
    };
    let mut shifts = SHAPES
        .find_iter(a)
        .zip(SHAPES.find_iter(b))
        .filter_map(|(a, b)| shift(a.as_str(), b.as_str()));
    a == b
        || (SHAPES.split(a).eq(SHAPES.split(b))
            && shifts.all(|shift| shift.unsigned_abs() <= longest_shift))
}

/// Shapes, in which `#` is a digit, each with the length of the start by which a value is known.
const FRACTION: (&str, usize) = (":##.###", 7);
const DATE: (&str, usize) = ("####-##-##", 10);
const TIME: (&str, usize) = ("##:##:##", 5);
const UUID: (&str, usize) = ("########-####-####-####-", 8);

fn places<'t>(text: &'t str, pattern: &'t str) -> impl Iterator<Item = usize> {
    let fits = |window: &[u8]| {
        window.iter().zip(pattern.bytes()).all(|(byte, wanted)| {
            if wanted == b'#' { byte.is_ascii_hexdigit() } else { *byte == wanted }
        })
    };
    text.as_bytes().windows(pattern.len()).positions(fits)
}

/// The times and identifiers that a scenario and its dumps spell out.
struct Spelled {
    texts: Vec<Arc<str>>,
    /// Made on first use, since only a real server needs it.
    starts: OnceLock<HashSet<String>>,
}

impl Spelled {
    fn of(scenario: &Scenario) -> Self {
        let all = scenario.setup.iter().chain(scenario.later_statements());
        Self {
            texts: all.map(|statement| statement.sql.text.clone()).collect(),
            starts: OnceLock::new(),
        }
    }

    fn has(&self, start: &str) -> bool {
        let shapes = [FRACTION, DATE, ("##:##", TIME.1), ("########", UUID.1)];
        let find_all = || {
            let found = self.texts.iter().cartesian_product(shapes).flat_map(
                |(text, (pattern, known_by))| {
                    places(text, pattern)
                        .map(move |at| text[at..at + known_by].to_ascii_lowercase())
                },
            );
            found.collect()
        };
        self.starts.get_or_init(find_all).contains(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_identifiers_and_nearby_times_may_differ() {
        for (a, b, expected) in [
            ("2031-05-06 07:08:09.5+00", "2031-05-06 07:08:12+00", true),
            ("2031-05-06 07:08:09", "2031-05-06 08:08:09", false),
            ("2031-05-06", "2031-06-05", false),
            ("07:08:09.25", "07:08:10.5", true),
            ("07:08:09", "08:08:09", false),
            ("0b9e4c1a-77d2-4f0e-9a31-5c2d8e6f1a40", "f3a1d2c4-0e5b-4a67-8c90-1b2c3d4e5f60", true),
            ("[2031-05-06T07:08:09.1, 1]", "[2031-05-06T07:08:09.2, 1]", true),
            ("[2031-05-06T07:08:09.1, 1]", "[2031-05-06T07:08:09.2, 2]", false),
        ] {
            assert_eq!(could_be_one_value(a, b, LONGEST_SHIFT), expected, "{a} and {b}");
        }
    }
}
