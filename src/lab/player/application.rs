//! One session as an application would run it: with variables, guards and retries, and the sense
//! to stop sending statements to a transaction that is over.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::variables::Variables;
use crate::digest::digest;
use crate::engine::{Fallout, SessionId, Status};
use crate::error::Result;
use crate::lab::recorder::Recorder;
use crate::lab::requests;
use crate::lab::trace::{Moment, Op, Skip, Trace, TransactionId};
use crate::scenario::{Action, Cue, Scenario, Step, StepId, Template};
use crate::sql::bind;
use crate::sql::command::Command;
use crate::sql::facts::Uses;

const CONDITIONS_KEPT: usize = 1000;

thread_local! {
    /// A search tests the same few guards over and over, and their text alone decides them.
    static CONDITIONS: RefCell<FxHashMap<Arc<str>, bool>> = RefCell::default();
}

#[derive(Clone)]
pub struct Application {
    session: SessionId,
    program: Arc<[StepId]>,
    /// The place in the program of its next step, and of the first that it has never got to. They
    /// differ during a retry.
    next: usize,
    reached: usize,
    pub variables: Variables,
    pub uses_variables: bool,
    /// Whether a write or a guard has used a value from an earlier transaction.
    pub carries_values: bool,
    /// The earliest transaction behind the values in the statement that it sent last.
    sent_values_from: usize,
    flow: Flow,
    /// While a statement has yet to commit: the variables from before it.
    uncommitted: Option<Variables>,
    retries: Option<Box<Retries>>,
    /// A digest of every statement that it has sent and every answer that it has had.
    memory: u128,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Normal,
    /// An error has ended or poisoned its transaction.
    Failed,
    /// A statement has lost a race, and the engine has left the rest of the transaction standing.
    /// An application that does not look for that error unwinds, and rolls back.
    Unwinding,
    /// A guarded COMMIT or ROLLBACK has ended its transaction early.
    Ended,
    GaveUp,
}

#[derive(Clone)]
struct Retries {
    transaction_start: Checkpoint,
    /// By the place that they start from.
    made: BTreeMap<usize, usize>,
    must_roll_back: bool,
    /// The place from which a retry is yet to begin.
    from: Option<usize>,
    /// When the present attempt and the one before it were started, if they are retries.
    started_at: [Option<usize>; 2],
    /// Whether all other sessions had finished when the present attempt began.
    is_undisturbed: bool,
}

/// Where a retry starts from.
#[derive(Clone)]
struct Checkpoint {
    place: usize,
    variables: Variables,
    /// The transactions from this one on belong to the attempt.
    first_txn: TransactionId,
}

impl Application {
    pub fn new(scenario: &Scenario, session: SessionId) -> Self {
        let program: Arc<[StepId]> = scenario.program(session).collect();
        let mut templates = program.iter().flat_map(|step| scenario.steps[*step].templates());
        let retries = scenario.may_retry(session).then(|| Retries {
            transaction_start: Self::first_checkpoint(scenario, session),
            made: BTreeMap::new(),
            must_roll_back: false,
            from: None,
            started_at: [None; 2],
            is_undisturbed: false,
        });
        Self {
            session,
            uses_variables: templates.any(|template| !template.variables.is_empty()),
            program: program.clone(),
            next: 0,
            reached: 0,
            variables: Variables::new(&scenario.sessions[session].name),
            carries_values: false,
            sent_values_from: 0,
            flow: Flow::Normal,
            uncommitted: None,
            retries: retries.map(Box::new),
            memory: 0,
        }
    }

    fn first_checkpoint(scenario: &Scenario, session: SessionId) -> Checkpoint {
        Checkpoint {
            place: 0,
            variables: Variables::new(&scenario.sessions[session].name),
            first_txn: TransactionId::new(0),
        }
    }

    pub fn fingerprint(&self) -> (u128, usize, usize, bool) {
        (
            self.memory,
            self.next,
            self.reached,
            self.retries.as_ref().is_some_and(|retries| retries.is_undisturbed),
        )
    }

    /// What it must do before it can take a new step.
    pub fn pending_cue(&self) -> Option<Cue> {
        match self.uncommitted {
            Some(_) => Some(Cue::Autocommit),
            None => (self.next < self.reached).then_some(Cue::Again),
        }
    }

    pub fn place(&self) -> (usize, bool) {
        (self.next, self.flow != Flow::Normal)
    }

    pub fn is_unwinding(&self) -> bool {
        self.flow == Flow::Unwinding
    }

    pub fn next_step(&self) -> StepId {
        self.program[self.next]
    }

    pub fn is_spent(&self, scenario: &Scenario) -> bool {
        let rest = || self.program[self.next..].iter().map(|step| &scenario.steps[*step]);
        let is_skipped = |step: &&Step| {
            self.flow != Flow::Normal
                && step.statements().iter().all(|sent| {
                    sent.command == Command::Data
                        || (sent.command.ends_transaction() && step.guard.is_some())
                })
                && !matches!(step.action, Action::Retry)
        };
        let mut played =
            rest().skip_while(is_skipped).filter(|step| !matches!(step.action, Action::Assert(_)));
        let has_nothing_to_end = |step: &Step| {
            !matches!(self.flow, Flow::Normal | Flow::Unwinding)
                && step.statements().iter().any(|statement| statement.command.ends_transaction())
        };
        self.pending_cue().is_none()
            && played.next().is_none_or(has_nothing_to_end)
            && played.next().is_none()
    }

    /// Moves past its next step, and says why that is not to be played, if it is not.
    pub fn advance(&mut self, recorder: &Recorder) -> Result<Option<Skip>> {
        let (scenario, connection) = (&*recorder.scenario, &recorder.sessions[self.session]);
        let step = &scenario.steps[self.next_step()];
        let skip = self.skip_by_flow(scenario, connection.block.is_some());
        if skip.is_none() && connection.block.is_none() && self.flow == Flow::Normal {
            self.mark_transaction_start(recorder);
        }
        self.next += 1;
        self.reached = self.reached.max(self.next);
        let txn = connection.ordinal();
        let is_earlier = |template: &Template| {
            self.variables.origin(template).is_some_and(|origin| origin < txn)
        };
        let steers = skip.is_none() && !matches!(step.action, Action::Assert(_));
        self.carries_values |= steers && step.guard.as_ref().is_some_and(is_earlier);
        let skip = match &step.guard {
            Some(guard) if skip.is_none() && !self.holds(guard, scenario)? => {
                Some(Skip::GuardFalse)
            }
            _ => skip,
        };
        if let (None, [statement]) = (skip, step.statements()) {
            let has_hidden_input = statement.facts.uses.contains(Uses::USER_VARIABLE) && txn > 1;
            self.carries_values |=
                statement.facts.may_write() && (is_earlier(&statement.sql) || has_hidden_input);
            self.sent_values_from = self.variables.origin(&statement.sql).unwrap_or(txn).min(txn);
        }
        self.variables.missed_a_step |= skip.is_some();
        Ok(skip)
    }

    fn skip_by_flow(&mut self, scenario: &Scenario, in_block: bool) -> Option<Skip> {
        let step = &scenario.steps[self.next_step()];
        let command = step.command();
        let ends = step.ends_transaction();
        let recovers =
            matches!(command, Some(Command::RollbackTo(_))) || matches!(step.action, Action::Retry);
        match self.flow {
            Flow::GaveUp => return Some(Skip::GaveUp),
            Flow::Ended | Flow::Failed if step.begins() && !in_block => self.flow = Flow::Normal,
            Flow::Ended => {
                if ends && (step.guard.is_none() || self.is_last_end(scenario, self.next)) {
                    self.flow = Flow::Normal;
                }
                return Some(Skip::TransactionEnded);
            }
            Flow::Failed | Flow::Unwinding if !ends && !recovers => {
                return Some(Skip::TransactionFailed);
            }
            Flow::Failed | Flow::Unwinding | Flow::Normal => {}
        }
        None
    }

    pub fn holds(&self, condition: &Template, scenario: &Scenario) -> Result<bool> {
        let sql = self.variables.fill_condition(condition, scenario)?;
        if let Some(known) = CONDITIONS.with_borrow(|known| known.get(&sql).copied()) {
            return Ok(known);
        }
        let value = bind::condition(&sql)
            .map_err(|error| scenario.bad_condition(condition, &sql, &error))?;
        CONDITIONS.with_borrow_mut(|known| {
            if known.len() == CONDITIONS_KEPT {
                known.clear();
            }
            known.insert(sql, value.is_true());
        });
        Ok(value.is_true())
    }

    pub fn take_in(&mut self, op: &Op, recorder: &mut Recorder) {
        let (sent, reply) = (&op.sent, &op.reply);
        let overwrites = match recorder.scenario.rules.unit {
            Some(_) => Vec::new(),
            None => requests::overwrites_in(&recorder.trace, op),
        };
        self.memory = digest(&(
            self.memory,
            sent.step,
            &reply.outcome,
            &reply.draws,
            op.wrote,
            op.uncertainty(),
            op.may_have_met_locks(),
            overwrites,
        ));
        let Some(step) = sent.step else { return };
        let before = self.uncommitted.take();
        self.uncommitted = (reply.status == Status::Uncommitted).then(|| self.variables.clone());
        let command = &sent.request.command;
        match (&reply.outcome, command) {
            (Ok(_), Command::Begin(_)) if self.uses_variables => {
                self.variables.set_error(None, None)
            }
            (Ok(_), Command::RollbackTo(_)) => self.flow = Flow::Normal,
            (Ok(answer), _) if self.uses_variables => {
                self.variables.bind(answer, self.sent_values_from)
            }
            (Ok(_), _) => {}
            (Err(failure), _) => {
                // A client sees no result of a statement whose commit fails.
                before.into_iter().for_each(|variables| self.variables = variables);
                self.variables.missed_a_step = true;
                self.variables.set_error(Some(failure.error.code), Some(self.sent_values_from));
                let began_earlier =
                    sent.txn.is_some_and(|txn| recorder.trace.ops_of(txn).nth(1).is_some());
                if began_earlier
                    && matches!(failure.fallout, Fallout::Poisoned | Fallout::RolledBack)
                {
                    self.flow = Flow::Failed;
                } else if failure.fallout == Fallout::Stranded
                    && !recorder.scenario.tests_for_errors(self.session)
                {
                    self.flow = Flow::Unwinding;
                }
            }
        }
        if command.ends_transaction() {
            let is_guarded = recorder.scenario.steps[step].guard.is_some() && !sent.is_autocommit();
            let skips = is_guarded && !self.is_last_end(&recorder.scenario, self.next - 1);
            self.flow = if skips { Flow::Ended } else { Flow::Normal };
        }
        if op.error().is_some_and(|error| recorder.scenario.rules.retries(self.session, error)) {
            let moment = self.retry(recorder, step, false);
            recorder.trace.timeline.push(moment);
        }
    }

    /// Whether the guarded end at this place is its transaction's last, with only assertions after
    /// it, as in `IF :ok THEN COMMIT; IF NOT :ok THEN ROLLBACK; ASSERT ...`. Those come after the
    /// transaction, and are no part of it to be skipped.
    fn is_last_end(&self, scenario: &Scenario, place: usize) -> bool {
        let step = |id: &StepId| &scenario.steps[*id];
        let (before, after) = self.program.split_at(place + 1);
        let mut after = after.iter().map(step).take_while(|step| !step.begins()).peekable();
        after.peek().is_some()
            && after.all(|step| matches!(step.action, Action::Assert(_)))
            && before.iter().rev().map(step).take_while(|step| !step.begins()).any(Step::commits)
    }

    fn mark_transaction_start(&mut self, recorder: &Recorder) {
        // On MySQL, a level is chosen by a statement before the BEGIN, and lasts for one transaction.
        let previous =
            self.next.checked_sub(1).map(|place| &recorder.scenario.steps[self.program[place]]);
        let follows_choice = previous
            .into_iter()
            .flat_map(Step::statements)
            .any(|statement| matches!(statement.command, Command::SetTransaction(_)));
        if let Some(retries) = self.retries.as_mut().filter(|_| !follows_choice) {
            let first_txn = recorder.trace.transactions.next_idx();
            retries.transaction_start =
                Checkpoint { place: self.next, variables: self.variables.clone(), first_txn };
        }
    }

    /// `IF ... THEN RETRY`.
    pub fn retry_as_told(&mut self, recorder: &mut Recorder, step: StepId) -> Moment {
        let in_transaction =
            recorder.sessions[self.session].block.is_some() || self.flow == Flow::Failed;
        self.retry(recorder, step, !in_transaction)
    }

    fn retry(&mut self, recorder: &mut Recorder, step: StepId, from_the_top: bool) -> Moment {
        let scenario = &recorder.scenario;
        let retries = self.retries.as_mut().expect("a session that is told to retry may do so");
        let from = match from_the_top {
            true => Self::first_checkpoint(scenario, self.session),
            false => retries.transaction_start.clone(),
        };
        let made = retries.made.entry(from.place).or_insert(0);
        *made += 1;
        retries.must_roll_back = recorder.sessions[self.session].block.is_some();
        if *made >= scenario.most_attempts(self.session) {
            self.flow = Flow::GaveUp;
            self.next = self.reached;
            recorder.trace.has_hopeless_retry |= retries.is_undisturbed;
            return Moment::GaveUp { step, attempts: *made };
        }
        retries.from = Some(from.place);
        retries.started_at = [Some(recorder.trace.ops.len()), retries.started_at[0]];
        (self.next, self.variables, self.flow) = (from.place, from.variables, Flow::Normal);
        let attempt = recorder.trace.transactions[from.first_txn..].iter_mut();
        attempt.filter(|txn| txn.session == self.session).for_each(|txn| txn.is_retried = true);
        Moment::Retried { step, attempt: *made + 1 }
    }

    /// Whether its next step is the first of a retry.
    pub fn is_about_to_retry(&self) -> bool {
        self.retries.as_ref().is_some_and(|retries| retries.from == Some(self.next))
    }

    pub fn begin_retry(&mut self, is_undisturbed: bool) {
        self.retries
            .iter_mut()
            .for_each(|retries| (retries.from, retries.is_undisturbed) = (None, is_undisturbed));
    }

    /// Whether it has a transaction to give up before it retries.
    pub fn must_roll_back(&self) -> bool {
        self.retries.as_ref().is_some_and(|retries| retries.must_roll_back)
    }

    pub fn give_up_transaction(&mut self) {
        self.retries.iter_mut().for_each(|retries| retries.must_roll_back = false);
    }

    /// After a retry that failed while nobody else ended a transaction, the next would fail too.
    pub fn backs_off(&self, trace: &Trace) -> bool {
        self.retries.as_ref().and_then(|retries| retries.started_at[1]).is_some_and(|since| {
            !trace
                .transactions
                .iter()
                .any(|txn| txn.session != self.session && (since..usize::MAX).contains(&txn.ended))
        })
    }

    pub fn stop_backing_off(&mut self) {
        self.retries.iter_mut().for_each(|retries| retries.started_at[1] = None);
    }
}
