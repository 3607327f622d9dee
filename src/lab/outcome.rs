//! A run in one word.

use super::{Op, Replay, Run};
use crate::engine::Fallout;
use crate::sql::SqlError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    /// At least one of the three verdicts is against it.
    Wrong,
    /// Nothing was found wrong, but the graph is partial or the replay is undecided.
    Undecided,
    Clean(Prevention<'a>),
}

/// What the engine did to keep a run clean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prevention<'a> {
    Abort(&'a SqlError),
    Wait,
    /// Nobody waited or failed: each read saw a state that fits.
    Snapshot,
}

impl Run {
    pub fn breaks_a_rule(&self) -> bool {
        self.ending.invariants_hold.contains(&false)
            || self.trace.failed_assertions().next().is_some()
    }

    pub fn verdict(&self) -> Verdict<'_> {
        if self.breaks_a_rule()
            || self.replay.serializable() == Some(false)
            || !self.graph.findings.is_empty()
        {
            Verdict::Wrong
        } else if matches!(self.replay, Replay::Undecided(_)) || self.graph.is_partial() {
            Verdict::Undecided
        } else {
            Verdict::Clean(self.prevention())
        }
    }

    pub fn prevention(&self) -> Prevention<'_> {
        match self.refusals().find_map(Op::error) {
            Some(error) => Prevention::Abort(error),
            None if self.trace.ops.iter().any(|op| op.sent.wait.is_some()) => Prevention::Wait,
            None => Prevention::Snapshot,
        }
    }

    /// The statements that failed, without those that only met an already failed transaction.
    pub fn refusals(&self) -> impl Iterator<Item = &Op> {
        let is_echo = |op: &Op| {
            op.reply.outcome.as_ref().is_err_and(|failure| {
                failure.fallout == Fallout::Poisoned
                    && failure.error.code == crate::sql::SqlState::FAILED_TRANSACTION
            })
        };
        self.trace.ops.iter().map(|op| &**op).filter(move |op| op.error().is_some() && !is_echo(op))
    }
}
