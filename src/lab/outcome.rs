//! A run in one word.

use super::{Ending, Op, Replay, Run, Trace};
use crate::engine::Fallout;
use crate::sql::{Cause, SqlError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    /// At least one of the three verdicts is against it.
    Wrong,
    /// Nothing was found wrong, but not everything could be checked.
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

impl Ending {
    /// The invariants speak of sessions that finish.
    pub fn breaks_an_invariant(&self, trace: &Trace) -> bool {
        self.invariants_hold.contains(&false) && !trace.gave_up()
    }
}

impl Run {
    pub fn breaks_a_rule(&self) -> bool {
        self.ending.breaks_an_invariant(&self.trace)
            || self.trace.failed_assertions().next().is_some()
    }

    pub fn gave_up(&self) -> bool {
        self.trace.gave_up()
    }

    pub fn verdict(&self) -> Verdict<'_> {
        if self.breaks_a_rule()
            || self.replay.serializable() == Some(false)
            || self.atomicity == Some(Replay::Impossible)
            || !self.graph.findings.is_empty()
        {
            Verdict::Wrong
        } else if matches!(self.replay, Replay::Undecided(_))
            || matches!(self.atomicity, Some(Replay::Undecided(_)))
            || self.graph.is_partial()
            || self.graph.unlinked_write.is_some()
            || self.gave_up()
            || self.trace.ops.iter().any(|op| op.uncertainty().is_some())
        {
            Verdict::Undecided
        } else {
            Verdict::Clean(self.prevention())
        }
    }

    pub fn prevention(&self) -> Prevention<'_> {
        match self
            .refusals()
            .filter_map(Op::error)
            .min_by_key(|error| error.cause != Cause::Deadlock)
        {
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
