//! The lines that a schedule is made of.

use super::Cue;
use crate::engine::SessionId;

index_vec::define_index_type! {
    /// A step's place in the schedule.
    pub struct StepId = usize;
}

impl StepId {
    /// As reports count steps.
    pub fn number(self) -> usize {
        self.index() + 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Turn {
    Step(StepId),
    Cue(SessionId, Cue),
}

impl Turn {
    pub fn step(self) -> Option<StepId> {
        if let Self::Step(step) = self { Some(step) } else { None }
    }
}
