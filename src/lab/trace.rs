//! What happened in a run, as plain data.

use std::sync::Arc;

use index_vec::IndexVec;

use crate::engine::{
    Answer, Fallout, Insight, Reply, Request, SessionId, Uncertainty, Visibility, Wait,
};
use crate::scenario::{Scenario, StepId};
use crate::sql::access::Access;
use crate::sql::command::{Command, Isolation};
use crate::sql::facts::{Facts, Uses};
use crate::sql::{Cause, SqlError};

index_vec::define_index_type! {
    /// A run's transactions are numbered in the order in which they began.
    pub struct TransactionId = usize;
    DISPLAY_FORMAT = "{}";
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// In the order in which they finished. An index into this is the lab's measure of time.
    pub ops: Vec<Arc<Op>>,
    pub transactions: IndexVec<TransactionId, Transaction>,
    pub timeline: Vec<Moment>,
    pub notices: Vec<Notice>,
    /// Whether each op's writes are known.
    pub has_log: bool,
    /// The sessions that are judged as wholes.
    pub requests: Vec<SessionId>,
    /// Those that would be, had they not tried a write and changed nothing.
    pub left_out: Vec<SessionId>,
    /// Whether a timeout fired by a server's own clock, before the lab chose so.
    pub timed_out_early: bool,
    /// Whether a session gave up after an attempt that nobody was left to disturb.
    pub has_hopeless_retry: bool,
}

/// A statement that was sent, and what came of it.
#[derive(Clone, Debug)]
pub struct Op {
    pub sent: Sent,
    pub reply: Reply,
    /// Whether it changed any row, even to the same values. Where that is unknown, it did.
    pub wrote: bool,
}

#[derive(Clone, Debug)]
pub struct Sent {
    /// `None` for what the lab sent on its own, such as the last ROLLBACK.
    pub step: Option<StepId>,
    pub session: SessionId,
    /// `None` for a SET or the like outside any transaction.
    pub txn: Option<TransactionId>,
    pub request: Request,
    pub sender: Sender,
    pub isolation: Isolation,
    /// For one that can sense locks: whether another transaction may have held any.
    pub had_company: bool,
    /// How many ops had finished when it was sent.
    pub at: usize,
    /// What it was first seen waiting for.
    pub wait: Option<Wait>,
    /// What it had accessed when it was last seen waiting, where the engine tells.
    pub accessed: Vec<Access>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sender {
    Script,
    /// It is the commit of its step's statement, which stood outside any transaction.
    Autocommit,
    /// It is the BEGIN or COMMIT around a step of several statements.
    ImplicitBlock,
}

impl Sent {
    pub fn is_autocommit(&self) -> bool {
        self.sender == Sender::Autocommit
    }
}

/// A server's message to a session.
#[derive(Clone, Debug)]
pub struct Notice {
    pub session: SessionId,
    pub text: String,
    /// How many ops had finished when it came.
    pub at: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Transaction {
    pub session: SessionId,
    /// One for a session's first.
    pub ordinal: usize,
    /// It names the transaction in every order of the steps.
    pub first_step: Option<StepId>,
    pub fate: Fate,
    /// Whether it must fit a serial order. An application uses what it has read even if it ends
    /// with ROLLBACK, as connection pools do, so a transaction that only reads counts too.
    pub is_judged: bool,
    /// A retry has taken its place.
    pub is_retried: bool,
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
        step: StepId,
        sql: Arc<str>,
        wait: Arc<Wait>,
    },
    Skipped {
        step: StepId,
        because: Skip,
    },
    Asserted {
        step: StepId,
        held: bool,
    },
    Replica {
        step: StepId,
    },
    /// After this step, its session starts the attempt of this number.
    Retried {
        step: StepId,
        attempt: usize,
    },
    GaveUp {
        step: StepId,
        attempts: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    GuardFalse,
    TransactionFailed,
    TransactionEnded,
    GaveUp,
    /// A cue for something that the session is not about to do.
    NothingToDo,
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
    pub fn is_plain_read(&self) -> bool {
        self.sent.request.command == Command::Data
            && !self.facts().writes
            && !self.wrote
            && !self.facts().locks_rows
    }

    pub fn error(&self) -> Option<&SqlError> {
        self.reply.outcome.as_ref().err().map(|failure| &failure.error)
    }

    pub fn facts(&self) -> &Facts {
        &self.sent.request.facts
    }

    pub fn uncertainty(&self) -> Option<Uncertainty> {
        let told = self.reply.insights.iter().find_map(|insight| match insight {
            Insight::Uncertain(uncertainty) => Some(*uncertainty),
            _ => None,
        });
        let hides_timeout = self.facts().uses.contains(Uses::OWN_TIMEOUT)
            && self.sent.wait.as_ref().is_some_and(|wait| !wait.may_time_out);
        told.or(hides_timeout.then_some(Uncertainty::HiddenTimeout))
    }

    /// Whether its result may show who else held a lock. Row locks end with their transactions.
    pub fn may_have_met_locks(&self) -> bool {
        let facts = self.facts();
        facts.senses_locks()
            && (self.sent.had_company
                || !facts.locks_rows
                || facts.uses.intersects(Uses::ADVISORY_LOCK))
    }

    /// Whether it tried for an advisory lock, and was told no.
    pub fn was_denied_a_lock(&self) -> bool {
        let says_no = |answer: &Answer| matches!(&answer.rows[..], [row] if matches!(&row[..], [Some(cell)] if cell == "f" || cell == "0"));
        self.facts().only_locks()
            && self.facts().senses_locks()
            && self.reply.outcome.as_ref().is_ok_and(says_no)
    }

    /// Whether it failed only because others were running. Such a failure has read nothing.
    pub fn lost_to_concurrency(&self) -> bool {
        self.error().is_some_and(|error| error.cause.is_concurrency())
            || (self.sent.wait.is_some() && self.was_denied_a_lock())
    }

    /// Whether it lost a race, and the engine left its transaction open.
    pub fn is_stranded(&self) -> bool {
        self.reply.outcome.as_ref().is_err_and(|failure| failure.fallout == Fallout::Stranded)
    }

    pub fn aborted_by_ssi(&self) -> bool {
        self.error().is_some_and(|error| {
            error.cause == Cause::Conflict && error.message.contains("read/write dependencies")
        })
    }
}

impl Trace {
    /// The op that fixed a transaction's one snapshot, at a level that has one.
    pub fn snapshot_taker(&self, txn: TransactionId, visibility: Visibility) -> Option<usize> {
        let takes_it = |op: &Op| match (visibility, &op.sent.request.command) {
            (Visibility::FirstQuery, command) => *command == Command::Data,
            (Visibility::FirstRead, Command::Begin(modes)) => modes.snapshot_now,
            (Visibility::FirstRead, _) => op.is_plain_read() && op.facts().reads_table,
            _ => false,
        };
        self.ops_of(txn).find(|(_, op)| takes_it(op)).map(|(at, _)| at)
    }

    /// The transactions that must fit a serial order, in the order in which they ended.
    pub fn judged(&self) -> Vec<TransactionId> {
        let mut judged: Vec<TransactionId> =
            self.transactions.indices().filter(|txn| self.is_judged(*txn)).collect();
        judged.sort_by_key(|txn| self.transactions[*txn].ended);
        judged
    }

    pub fn is_judged(&self, txn: TransactionId) -> bool {
        self.transactions[txn].is_judged
    }

    pub fn has_lasting_write(&self, op: &Op) -> bool {
        op.wrote && op.sent.txn.is_some_and(|txn| self.is_committed(txn))
    }

    pub fn has_idle_write(&self) -> bool {
        self.ops.iter().flat_map(|op| &op.reply.writes).any(|write| write.old == write.new)
    }

    /// Whether the same statements finish in the same order, with the same waits and errors.
    pub fn waits_and_fails_like(&self, other: &Self) -> bool {
        let fate = |op: &Arc<Op>| {
            (op.sent.step, op.sent.wait.is_some(), op.error().map(|error| error.code))
        };
        self.ops.iter().map(fate).eq(other.ops.iter().map(fate))
    }

    /// What stands for a transaction among whole requests: its request's first, or else itself.
    pub fn unit_of(&self, txn: TransactionId) -> TransactionId {
        let session = self.transactions[txn].session;
        let first = || self.transactions.position(|other| other.session == session);
        self.requests.contains(&session).then(first).flatten().unwrap_or(txn)
    }

    /// Whether judging requests asks anything that judging transactions does not.
    pub fn has_request_in_parts(&self) -> bool {
        let is_part = |txn: &&Transaction| txn.fate == Fate::Committed || !txn.is_retried;
        self.requests.iter().any(|session| {
            self.transactions.iter().filter(|txn| txn.session == *session).filter(is_part).count()
                > 1
        })
    }

    /// The steps at which sessions stopped retrying, each with the attempts that it had made.
    pub fn surrenders(&self) -> impl Iterator<Item = (StepId, usize)> {
        self.timeline.iter().filter_map(|moment| match moment {
            Moment::GaveUp { step, attempts } => Some((*step, *attempts)),
            _ => None,
        })
    }

    /// Whether a session ran out of retries.
    pub fn gave_up(&self) -> bool {
        self.surrenders().next().is_some()
    }

    /// Whether a retry followed this op's failure.
    pub fn is_retried(&self, op: &Op) -> bool {
        op.sent.txn.is_some_and(|txn| self.transactions[txn].is_retried)
    }

    pub fn is_committed(&self, txn: TransactionId) -> bool {
        self.transactions[txn].fate == Fate::Committed
    }

    pub fn ops_of(&self, txn: TransactionId) -> impl DoubleEndedIterator<Item = (usize, &Op)> {
        let Transaction { began, ended, .. } = self.transactions[txn];
        self.ops
            .iter()
            .enumerate()
            .take(ended.saturating_add(1))
            .skip(began)
            .filter(move |(_, op)| op.sent.txn == Some(txn))
            .map(|(at, op)| (at, &**op))
    }

    /// `alice`, then `alice#2`.
    pub fn name(&self, txn: TransactionId, scenario: &Scenario) -> String {
        let Transaction { session, ordinal, .. } = self.transactions[txn];
        let name = &scenario.sessions[session].name;
        if ordinal == 1 { name.clone() } else { format!("{name}#{ordinal}") }
    }

    pub fn step_of(&self, moment: &Moment) -> Option<StepId> {
        match moment {
            Moment::Finished(op) => self.ops[*op].sent.step,
            Moment::Waits { step, .. }
            | Moment::Skipped { step, .. }
            | Moment::Asserted { step, .. }
            | Moment::Retried { step, .. }
            | Moment::GaveUp { step, .. }
            | Moment::Replica { step } => Some(*step),
        }
    }

    /// How much of the timeline comes before any later step.
    pub fn moments_through(&self, step: StepId) -> usize {
        self.timeline.iter().take_while(|moment| self.step_of(moment) <= Some(step)).count()
    }

    pub fn failed_assertions(&self) -> impl Iterator<Item = StepId> {
        self.timeline.iter().filter_map(|moment| match moment {
            Moment::Asserted { step, held: false } => Some(*step),
            _ => None,
        })
    }

    pub fn statuses(&self, scenario: &Scenario) -> IndexVec<StepId, StepStatus<'_>> {
        let mut statuses = index_vec::index_vec![StepStatus::default(); scenario.steps.len()];
        for moment in &self.timeline {
            match moment {
                Moment::Skipped { step, .. } => {
                    statuses[*step] = StepStatus {
                        skipped: true,
                        blocked: statuses[*step].blocked,
                        ..StepStatus::default()
                    }
                }
                Moment::Waits { step, .. } => statuses[*step].blocked = true,
                Moment::Finished(at) => {
                    let op = &self.ops[*at];
                    let Some(step) = op.sent.step else { continue };
                    let status = &mut statuses[step];
                    if op.sent.is_autocommit() {
                        status.error = op.error();
                        continue;
                    }
                    // Of a step that was retried, the last attempt is what it came to.
                    if scenario.steps[step].name().is_none() {
                        *status = StepStatus { blocked: status.blocked, ..StepStatus::default() };
                    }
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
                Moment::Asserted { step, .. }
                | Moment::Retried { step, .. }
                | Moment::GaveUp { step, .. } => statuses[*step].skipped = false,
                Moment::Replica { .. } => {}
            }
        }
        statuses
    }
}
