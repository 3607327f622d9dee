//! Functions that reach outside the transaction: sequences, the clock, random numbers and advisory locks.

use super::{Executor, Outcome, Query, read_only_error, wait};
use crate::mvcc::lock::queue::{Claim, Tag};
use crate::mvcc::waiting::Until;
use crate::sql::access::{Access, Lockable};
use crate::sql::expr::{Effect, Expr};
use crate::sql::plan::{Plan, TableLock};
use crate::sql::protocol::{Draw, Resource};
use crate::sql::value::datetime::{self, DAY, HOUR};
use crate::sql::value::{Value, number};
use crate::sql::{SqlError, SqlResult, SqlState};

/// Every run starts at noon UTC on 1 December 2026.
const START: i64 = 20_788 * DAY + 12 * HOUR;

impl Executor<'_> {
    pub(super) fn effect(&mut self, effect: Effect, args: &[Value]) -> Outcome<Value> {
        let void = Value::text("");
        let session = self.session;
        let advisory = |shared, holder| Claim {
            tag: Tag::Advisory(args[0].as_int(), args.get(1).map(Value::as_int)),
            session,
            mode: if shared { TableLock::Share } else { TableLock::Exclusive },
            holder,
        };
        Ok(match effect {
            Effect::TransactionTime | Effect::StatementTime | Effect::ClockTime => {
                Value::Instant(datetime::in_range(START.checked_add(self.read_clock(effect)))?)
            }
            Effect::Sleep => {
                let micros = (number::to_f64(&args[0]).max(0.0) * 1e6) as i64;
                let timeouts = self.state.sessions[session].timeouts;
                let left =
                    timeouts.statement.map(|most| most.as_micros() as i64 - self.journal.slept);
                self.state.advance_clock(
                    left.filter(|left| *left > 0).map_or(micros, |left| left.min(micros)),
                );
                self.journal.slept = self.journal.slept.saturating_add(micros);
                // A timeout fires once, and a routine may catch it and sleep on.
                if left.is_some_and(|left| (1..=micros).contains(&left))
                    && let Some(error) = timeouts.error(false)
                {
                    return Err(error.into());
                }
                void
            }
            Effect::Random => Value::Double(self.next_rng().f64()),
            Effect::RandomUuid => Value::Uuid(
                uuid::Builder::from_random_bytes(self.next_rng().u128(..).to_le_bytes())
                    .into_uuid(),
            ),
            Effect::Setting => match self.state.sessions[session].show(args[0].as_str()) {
                Err(error)
                    if error.code == SqlState::UNDEFINED_OBJECT
                        && args.get(1).is_some_and(Value::is_true) =>
                {
                    Value::Null
                }
                shown => Value::text(shown?),
            },
            Effect::SetSetting => {
                self.state.sessions[session].set(
                    &args[0].as_str().to_ascii_lowercase(),
                    args[1].as_str(),
                    args[2].is_true(),
                )?;
                args[1].clone()
            }
            Effect::NextValue | Effect::SetValue if self.txn().is.read_only => {
                return Err(read_only_error().into());
            }
            Effect::NextValue => self.next_value(args[0].as_int() as usize)?,
            Effect::SetValue => {
                let (sequence, used) =
                    (args[0].as_int() as usize, args.get(2).is_none_or(Value::is_true));
                self.note(|_| Access::Counter(sequence));
                self.state.sequences[sequence] = args[1].as_int().into();
                if used { self.next_value(sequence)? } else { args[1].clone() }
            }
            Effect::CurrentValue | Effect::LastValue => {
                let owner = &self.state.sessions[session];
                let sequence =
                    args.first().map(|sequence| sequence.as_int() as usize).or(owner.last_sequence);
                match sequence
                    .and_then(|sequence| Some((sequence, *owner.last_drawn.get(&sequence)?)))
                {
                    Some((sequence, value)) => Value::Int(self.draw(sequence, value)),
                    None => match self.pinned.get(self.journal.draws.len()).copied() {
                        Some(pinned) => Value::Int(self.draw(pinned.counter, pinned.value)),
                        None => {
                            return Err(SqlError::new(
                                SqlState::NOT_READY,
                                "currval or lastval is not yet defined in this session",
                            )
                            .into());
                        }
                    },
                }
            }
            Effect::AdvisoryLock { shared, for_session, only_try } => {
                let claim = advisory(shared, (!for_session).then(|| self.holder()));
                self.note_claim(claim);
                match (self.state.locks.queues.acquire(claim), only_try) {
                    (true, false) => void,
                    (false, false) => return wait(Until::Granted, Resource::Advisory),
                    (granted, true) => {
                        self.state.locks.queues.leave_line(session);
                        Value::Bool(granted)
                    }
                }
            }
            Effect::AdvisoryUnlock { shared } => {
                self.note_claim(advisory(shared, None));
                Value::Bool(self.state.locks.queues.release(advisory(shared, None)))
            }
            Effect::LastInsertId => self.last_insert_id(args.first()),
            Effect::RowCount => Value::Int(self.state.sessions[session].mysql.row_count),
            Effect::TakeUserLock => self.take_user_lock(&args[0], &args[1])?,
            Effect::ReleaseUserLock => self.release_user_lock(&args[0]),
            Effect::AdvisoryUnlockAll => {
                self.note(|_| Access::Lock(Lockable::Advisory(None), TableLock::Exclusive));
                self.state.locks.queues.release_session_locks(session);
                void
            }
        })
    }

    /// Notes a number that a replay of this statement must get again; or, in the replay, gets it.
    pub(super) fn draw(&mut self, counter: usize, fresh: i64) -> i64 {
        let pinned =
            self.pinned.get(self.journal.draws.len()).filter(|pinned| pinned.counter == counter);
        let value = pinned.map_or(fresh, |pinned| pinned.value);
        self.journal.draws.push(Draw { counter, value });
        value
    }

    fn read_clock(&mut self, effect: Effect) -> i64 {
        let counter = match effect {
            Effect::TransactionTime => Draw::TRANSACTION_START,
            Effect::StatementTime => Draw::STATEMENT_START,
            _ => {
                let now = self.state.advance_clock(1000);
                return self.draw(Draw::CLOCK, now);
            }
        };
        // These stand still within a statement, so it makes no difference how often they are read.
        let among = |draws: &[Draw]| {
            draws.iter().rev().take(2).find(|draw| draw.counter == counter).map(|draw| draw.value)
        };
        among(&self.journal.start_times).unwrap_or_else(|| {
            let fresh = if counter == Draw::STATEMENT_START {
                self.state.advance_clock(1000)
            } else {
                self.txn().started_at
            };
            let value = among(self.pinned).unwrap_or(fresh);
            self.journal.start_times.push(Draw { counter, value });
            value
        })
    }

    fn next_rng(&mut self) -> fastrand::Rng {
        let draws = self.state.random_draws.entry(self.session).or_default();
        *draws += 1;
        let seed = (self.session.index() as i64) << u32::BITS | i64::from(*draws);
        fastrand::Rng::with_seed(self.draw(Draw::CHANCE, seed) as u64)
    }

    fn next_value(&mut self, at: usize) -> SqlResult<Value> {
        self.note(|_| Access::Counter(at));
        let sequence = &self.schema.catalog.sequences[at];
        let fresh = i64::try_from(self.state.sequences[at])
            .ok()
            .filter(|next| sequence.range.contains(next))
            .ok_or_else(|| {
                SqlError::new(
                    SqlState::SEQUENCE_EXHAUSTED,
                    format!("nextval: reached maximum value of sequence \"{}\"", sequence.name),
                )
            })?;
        let value = self.draw(at, fresh);
        self.state.sequences[at] = i128::from(value.max(fresh)) + i128::from(sequence.step);
        let owner = &mut self.state.sessions[self.session];
        owner.last_drawn.insert(at, value);
        owner.last_sequence = Some(at);
        Ok(Value::Int(value))
    }

    /// A column's default, outside any statement.
    pub(super) fn default_value(&mut self, default: Option<&Expr>) -> Outcome<Value> {
        let plan = Plan::empty();
        let snapshot = self.latest_snapshot()?;
        default
            .map_or(Ok(Value::Null), |default| default.eval(&mut Query::new(self, &plan, snapshot)))
    }
}
