//! What happened in a run, as plain data.

use std::sync::Arc;

use crate::engine::{Answer, Reply, Request, SessionId, Wait};
use crate::scenario::Scenario;
use crate::sql::command::{Isolation, Traits};
use crate::sql::{Cause, SqlError};

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// In the order in which they finished. An index into this is the lab's measure of time.
    pub ops: Vec<Arc<Op>>,
    /// In the order in which they began.
    pub transactions: Vec<Transaction>,
    pub timeline: Vec<Moment>,
}

/// A statement that was sent, and what came of it.
#[derive(Clone, Debug)]
pub struct Op {
    pub sent: Sent,
    pub reply: Reply,
}

#[derive(Clone, Debug)]
pub struct Sent {
    /// `None` for what the lab sent on its own, such as the last ROLLBACK.
    pub step: Option<usize>,
    pub session: SessionId,
    /// `None` for a SET or the like outside any transaction.
    pub txn: Option<usize>,
    pub request: Request,
    pub isolation: Isolation,
    /// How many ops had finished when it was sent.
    pub at: usize,
    /// What it was first seen waiting for.
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug)]
pub struct Transaction {
    pub session: SessionId,
    /// One for a session's first.
    pub ordinal: usize,
    pub fate: Fate,
    pub began: usize,
    /// The op that ended it.
    pub ended: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Committed,
    Aborted,
    /// The script never ended it, so the lab rolled it back.
    LeftOpen,
}

/// One line of the run's story.
#[derive(Clone, Debug)]
pub enum Moment {
    /// The op of this index finished.
    Finished(usize),
    Waits {
        step: usize,
        sql: Arc<str>,
        wait: Wait,
    },
    Skipped {
        step: usize,
        because: Skip,
    },
    Asserted {
        step: usize,
        held: bool,
    },
    Replica {
        step: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    GuardFalse,
    TransactionFailed,
    TransactionEnded,
}

/// What a step came to.
#[derive(Clone, Debug, Default)]
pub struct StepStatus<'a> {
    pub skipped: bool,
    pub blocked: bool,
    /// As sent, with variables filled in, if it was one statement.
    pub sql: Option<&'a str>,
    /// The last of its statements to finish.
    pub op: Option<&'a Op>,
    pub answer: Option<&'a Answer>,
    pub error: Option<&'a SqlError>,
}

impl Op {
    pub fn error(&self) -> Option<&SqlError> {
        self.reply.outcome.as_ref().err().map(|failure| &failure.error)
    }

    pub fn traits(&self) -> Traits {
        self.sent.request.command.traits().unwrap_or_default()
    }

    /// Whether it failed only because others were running. Such a failure has read nothing.
    pub fn lost_to_concurrency(&self) -> bool {
        self.error().is_some_and(|error| error.cause.is_concurrency())
    }

    pub fn aborted_by_ssi(&self) -> bool {
        self.error().is_some_and(|error| {
            error.cause == Cause::Conflict && error.message.contains("read/write dependencies")
        })
    }
}

impl Trace {
    /// The committed transactions, in the order of their commits.
    pub fn committed(&self) -> Vec<usize> {
        let mut committed: Vec<usize> =
            (0..self.transactions.len()).filter(|txn| self.is_committed(*txn)).collect();
        committed.sort_by_key(|txn| self.transactions[*txn].ended);
        committed
    }

    pub fn is_committed(&self, txn: usize) -> bool {
        self.transactions[txn].fate == Fate::Committed
    }

    pub fn ops_of(&self, txn: usize) -> impl DoubleEndedIterator<Item = (usize, &Op)> {
        self.ops
            .iter()
            .enumerate()
            .filter(move |(_, op)| op.sent.txn == Some(txn))
            .map(|(at, op)| (at, &**op))
    }

    /// `alice`, then `alice#2`.
    pub fn name(&self, txn: usize, scenario: &Scenario) -> String {
        let Transaction { session, ordinal, .. } = self.transactions[txn];
        let name = &scenario.sessions[session].name;
        if ordinal == 1 { name.clone() } else { format!("{name}#{ordinal}") }
    }

    pub fn step_of(&self, moment: &Moment) -> Option<usize> {
        match moment {
            Moment::Finished(op) => self.ops[*op].sent.step,
            Moment::Waits { step, .. }
            | Moment::Skipped { step, .. }
            | Moment::Asserted { step, .. }
            | Moment::Replica { step } => Some(*step),
        }
    }

    /// How much of the timeline comes before any later step.
    pub fn moments_through(&self, step: usize) -> usize {
        self.timeline.iter().take_while(|moment| self.step_of(moment) <= Some(step)).count()
    }

    pub fn failed_assertions(&self) -> impl Iterator<Item = usize> {
        self.timeline.iter().filter_map(|moment| match moment {
            Moment::Asserted { step, held: false } => Some(*step),
            _ => None,
        })
    }

    pub fn statuses(&self, scenario: &Scenario) -> Vec<StepStatus<'_>> {
        let mut statuses = vec![StepStatus::default(); scenario.steps.len()];
        for moment in &self.timeline {
            match moment {
                Moment::Skipped { step, .. } => statuses[*step].skipped = true,
                Moment::Waits { step, .. } => statuses[*step].blocked = true,
                Moment::Finished(at) => {
                    let op = &self.ops[*at];
                    let Some(step) = op.sent.step else { continue };
                    let status = &mut statuses[step];
                    status.sql =
                        scenario.steps[step].name().is_none().then_some(&*op.sent.request.sql);
                    status.op = Some(op);
                    match &op.reply.outcome {
                        Ok(answer) if answer.columns.is_some() || status.answer.is_none() => {
                            status.answer = Some(answer)
                        }
                        Ok(_) => {}
                        Err(failure) => status.error = Some(&failure.error),
                    }
                }
                Moment::Asserted { .. } | Moment::Replica { .. } => {}
            }
        }
        statuses
    }
}
