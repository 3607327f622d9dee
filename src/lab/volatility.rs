//! Values that come out differently each time: the clock, random identifiers, and worse.
//!
//! A real server cannot be made to repeat them, so running a statement again must not be taken to
//! contradict the first run merely because they differ.

use std::sync::Arc;

use crate::engine::Engine;
use crate::error::SourceFile;
use crate::scenario::Scenario;
use crate::sql::facts::{Facts, Uses};

const SHAPED: Uses = Uses::CLOCK.union(Uses::RANDOM_UUID);

#[derive(Clone, Default)]
pub struct Volatility {
    /// Absent where nothing varies.
    source: Option<Arc<SourceFile>>,
    /// By any statement of the scenario.
    uses: Uses,
}

impl Volatility {
    pub fn of(scenario: &Scenario) -> Self {
        let all = scenario.setup.iter().chain(scenario.statements());
        let uses: Uses = all.map(|statement| statement.facts.uses).collect();
        Self { source: uses.intersects(SHAPED).then(|| scenario.file.clone()), uses }
    }

    pub fn reads_clock(&self) -> bool {
        self.uses.contains(Uses::CLOCK)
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
        let is_fresh = |pattern: &str, known_by: usize| {
            let fits = |window: &[u8]| {
                window.iter().zip(pattern.bytes()).all(|(byte, wanted)| {
                    if wanted == b'#' { byte.is_ascii_hexdigit() } else { *byte == wanted }
                })
            };
            cell.as_bytes()
                .windows(pattern.len())
                .position(fits)
                .is_some_and(|at| !source.text.contains(&cell[at..at + known_by]))
        };
        let has_date = cell.matches('-').count() >= 2;
        (self.reads_clock()
            && if has_date { is_fresh("####-##-##", 10) } else { is_fresh("##:##:##", 5) })
            || (self.uses.contains(Uses::RANDOM_UUID) && is_fresh("########-####-####-####-", 8))
    }
}
