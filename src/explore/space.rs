//! The orders that a scenario's steps can take.

use std::sync::Arc;

use bigdecimal::num_bigint::BigUint;
use index_vec::IndexVec;
use itertools::Itertools;

use super::branch::Move;
use crate::engine::SessionId;
use crate::error::Result;
use crate::scenario::{Rules, Scenario, Script, StepId, Turn};

pub struct Space {
    pub scenario: Arc<Scenario>,
    /// Steps that always come first: a spec's session setups.
    pub prelude: Vec<StepId>,
    /// Each session's other steps in their own order. The replica's steps are one more thread.
    pub threads: Vec<Vec<StepId>>,
}

/// A space of some of another's sessions.
pub struct Part {
    pub space: Space,
    /// For each of its steps, the index in the whole scenario.
    steps: IndexVec<StepId, StepId>,
    /// The same for its sessions.
    sessions: IndexVec<SessionId, SessionId>,
}

impl Part {
    pub fn origin(&self, turn: Turn) -> Turn {
        match turn {
            Turn::Step(step) => Turn::Step(self.steps[step]),
            Turn::Cue(session, cue) => Turn::Cue(self.sessions[session], cue),
        }
    }
}

impl Space {
    pub fn of(scenario: Arc<Scenario>) -> Self {
        Self::after(scenario, 0)
    }

    pub fn of_script(script: Script) -> Result<Self> {
        match script {
            Script::Scenario(scenario) => Ok(Self::of(scenario)),
            Script::Spec(spec) => {
                spec.as_scenario().map(|(scenario, prelude)| Self::after(scenario, prelude))
            }
        }
    }

    fn after(scenario: Arc<Scenario>, prelude: usize) -> Self {
        let by_session = scenario
            .steps
            .indices()
            .skip(prelude)
            .filter(|step| scenario.steps[*step].cue().is_none())
            .into_group_map_by(|step| scenario.steps[*step].session);
        let threads = by_session.into_values().sorted().collect();
        Self { scenario, prelude: (0..prelude).map(StepId::new).collect(), threads }
    }

    pub fn with_only(&self, sessions: &[SessionId]) -> Result<Part> {
        let is_kept = |step: &StepId| {
            self.scenario.steps[*step].session.is_none_or(|session| sessions.contains(&session))
        };
        let origins: Vec<StepId> = self.scenario.steps.indices().filter(is_kept).collect();
        let prelude = self.prelude.iter().filter(|step| is_kept(step)).count();
        let space = Self::after(self.scenario.rescheduled(&origins)?, prelude);
        let sessions =
            origins.iter().filter_map(|step| self.scenario.steps[*step].session).unique().collect();
        Ok(Part { space, steps: origins.into(), sessions })
    }

    pub fn with_rules(self, rules: Rules) -> Self {
        Self { scenario: self.scenario.with_rules(rules), ..self }
    }

    /// `None` for the replica's thread.
    pub fn session(&self, thread: usize) -> Option<SessionId> {
        self.scenario.steps[self.threads[thread][0]].session
    }

    pub fn mover(&self, chosen: Move) -> Option<SessionId> {
        match chosen {
            Move::Step(thread) => self.session(thread),
            Move::Cue(session, _) => Some(session),
        }
    }

    /// The multinomial coefficient of the threads' lengths.
    pub fn interleavings(&self) -> BigUint {
        let factorial = |n: usize| (1..=n).map(BigUint::from).product::<BigUint>();
        factorial(self.threads.iter().map(Vec::len).sum())
            / self.threads.iter().map(|steps| factorial(steps.len())).product::<BigUint>()
    }

    /// Whole threads, one after another.
    pub fn serial_order(&self) -> Vec<StepId> {
        self.prelude.iter().chain(self.threads.iter().flatten()).copied().collect()
    }

    /// How often a schedule's steps pass from one session to another.
    pub fn switches(&self, turns: &[Turn]) -> usize {
        let steps = turns.iter().filter_map(|turn| turn.step()).skip(self.prelude.len());
        let sessions = steps.map(|step| self.scenario.steps[step].session);
        sessions.dedup().count().saturating_sub(1)
    }
}
