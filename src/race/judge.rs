//! The outcomes of the clients one after another, and whether a run's is among them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::order::following;
use super::outcome::Outcome;
use super::program::LONGEST_OUTPUT;
use super::testbed::{Keys, Played, Testbed};
use super::variation::{Place, Variation};
use super::{Doubt, Options, name};
use crate::engine::SessionId;
use crate::error::{Error, Result};
use crate::explore::Kind;
use crate::scenario::MAX_STEPS;

/// A clock that counts whole seconds has moved after this.
const CLOCK_TICK: Duration = Duration::from_millis(1050);

pub struct Judge<'a> {
    pub testbed: Testbed<'a>,
    pub variation: Variation,
    options: &'a Options<'a>,
    /// The runs of each serial order. Of clients with one command, the earlier goes first.
    serial: BTreeMap<Vec<SessionId>, Vec<Played>>,
    /// The commands that have been seen to send a statement.
    proven: BTreeSet<SessionId>,
    pub doubts: BTreeSet<Doubt>,
    /// Whether the clients did something else when the sequences were moved on.
    pub has_literal_keys: bool,
}

#[derive(Default)]
pub struct Verdict {
    pub kinds: Vec<Kind>,
    /// The clients that gave up and changed nothing.
    pub left_out: Vec<SessionId>,
}

impl<'a> Judge<'a> {
    pub fn new(testbed: Testbed<'a>, options: &'a Options<'a>) -> Result<Self> {
        let first_with = |command| {
            SessionId::new(options.clients.iter().position(|other| other == command).unwrap_or(0))
        };
        let columns = testbed.first.tables.iter().enumerate().flat_map(|(table, info)| {
            info.columns.iter().enumerate().map(move |(column, name)| {
                (format!("{}.{name}", info.name), Place::Column { table, column })
            })
        });
        let columns: BTreeMap<String, Place> = columns.collect();
        let ignored = options.ignored_columns.iter().map(|name| {
            columns
                .get(name)
                .copied()
                .ok_or_else(|| Error::unknown("column", name, columns.keys().map(String::as_str)))
        });
        let variation = Variation::new(
            options.clients.iter().map(first_with).collect(),
            &testbed.first,
            ignored.try_collect()?,
        );
        Ok(Self {
            testbed,
            variation,
            options,
            serial: BTreeMap::new(),
            proven: BTreeSet::new(),
            doubts: BTreeSet::new(),
            has_literal_keys: false,
        })
    }

    pub fn everyone(&self) -> Vec<SessionId> {
        (0..self.options.clients.len()).map(SessionId::new).collect()
    }

    fn orders_of(&self, clients: &[SessionId]) -> Vec<Vec<SessionId>> {
        let commands = |order: &Vec<SessionId>| {
            order.iter().map(|client| self.variation.command_of(*client)).collect_vec()
        };
        clients.iter().copied().permutations(clients.len()).unique_by(commands).collect()
    }

    /// The runs of these clients one after another, each with its order.
    pub fn serial_runs(
        &self,
        clients: &[SessionId],
    ) -> impl Iterator<Item = (&[SessionId], &Played)> {
        let runs = self.serial.iter().filter(move |(order, _)| order.iter().sorted().eq(clients));
        runs.flat_map(|(order, runs)| runs.iter().map(|run| (&order[..], run)))
    }

    /// Refuses clients that show nothing, and learns what all of them do one after another.
    pub fn begin(&mut self) -> Result<()> {
        let everyone = self.everyone();
        // An application's first requests fill its caches and its pool.
        if self.options.app.is_some() {
            self.in_a_row(&everyone, Keys::Unshifted)?;
            self.testbed.stop_lingering();
        }
        self.learn(&everyone)?;
        for client in
            everyone.iter().copied().filter(|client| self.variation.command_of(*client) == *client)
        {
            let exits = self.serial_runs(&everyone).flat_map(|(_, run)| &run.outcome.exits);
            let own = exits
                .filter(|(other, _)| self.variation.command_of(*other) == client)
                .map(|(_, exit)| exit)
                .collect_vec();
            if own.iter().all(|exit| exit.status != Some(0)) {
                let (status, printed) = (own[0].status.unwrap_or_default(), own[0].quoted());
                let message = format!(
                    "{} fails in every order, even when the clients run one after another: its exit status is {status}. {printed}",
                    self.describe(client)
                );
                return Err(self
                    .testbed
                    .with_trouble(message)
                    .help("if it is meant to, end its command with `; echo $?`"));
            }
        }
        Ok(())
    }

    fn describe(&self, client: SessionId) -> String {
        format!("{} (`{}`)", name(client), self.options.clients[client.index()])
    }

    /// Plays each serial order of these clients, and repeats it.
    fn learn(&mut self, clients: &[SessionId]) -> Result<()> {
        let orders = self.orders_of(clients);
        let runs: Vec<(Played, Instant)> = orders
            .iter()
            .map(|order| Ok::<_, Error>((self.in_a_row(order, Keys::Unshifted)?, Instant::now())))
            .try_collect()?;
        for (order, (run, ended)) in orders.into_iter().zip(runs) {
            self.testbed.pass_traffic(CLOCK_TICK.saturating_sub(ended.elapsed()))?;
            if let Some(shifted) = self.repeat(&order, &run, Keys::Shifted)? {
                // A program may count on its keys, and then it must do without the shift.
                let unshifted = self.repeat(&order, &run, Keys::Unshifted)?;
                self.has_literal_keys |=
                    shifted == Doubt::OtherOutcome && unshifted != Some(Doubt::OtherOutcome);
                self.doubts.extend(unshifted);
            }
            self.serial.entry(order).or_default().push(run);
        }
        Ok(())
    }

    /// Plays a serial order again, and learns what varies. Gives any difference that this leaves.
    fn repeat(&mut self, order: &[SessionId], run: &Played, keys: Keys) -> Result<Option<Doubt>> {
        let repeat = self.in_a_row(order, keys)?;
        if !self.variation.learn([&run.outcome, &repeat.outcome], &self.testbed.first) {
            return Ok(Some(Doubt::OtherOutcome));
        }
        let differs =
            |client: &SessionId| run.record.outline(*client) != repeat.record.outline(*client);
        Ok(order.iter().any(differs).then_some(Doubt::OtherStatements))
    }

    /// The date or the minute may have changed since the serial orders were played.
    pub fn refresh(&mut self, clients: &[SessionId]) -> Result<()> {
        for order in self.orders_of(clients) {
            let run = self.in_a_row(&order, Keys::Unshifted)?;
            let earlier = self.serial.entry(order).or_default();
            if earlier.first().is_some_and(|first| {
                !self.variation.learn([&first.outcome, &run.outcome], &self.testbed.first)
            }) {
                self.doubts.insert(Doubt::OtherOutcome);
            }
            earlier.push(run);
        }
        Ok(())
    }

    fn in_a_row(&mut self, order: &[SessionId], keys: Keys) -> Result<Played> {
        let run = self.testbed.play(order, keys, &mut following(&[], order))?;
        for (client, exit) in &run.outcome.exits {
            let (who, printed) = (self.describe(*client), exit.quoted());
            let is_first_time = self.proven.insert(self.variation.command_of(*client));
            let has_steps = run.record.steps_of(*client).next().is_some();
            let error =
                |what: String| self.testbed.with_trouble(format!("{who} {what}. {printed}"));
            return Err(match exit.status {
                None if run.record.order.len() >= MAX_STEPS => {
                    error(format!("has not ended, and a run may have {MAX_STEPS} statements"))
                }
                None => error(format!(
                    "has hung, with no other client running: it did nothing for {} s",
                    self.options.timeout.as_secs_f64()
                ))
                .help("--timeout gives it longer"),
                Some(status) if is_first_time && !has_steps => {
                    let did = if self.testbed.seen().connections == 0 {
                        "never connected to the proxy"
                    } else {
                        "sent no statement about any table through the proxy"
                    };
                    error(format!("{did}, and its exit status is {status}")).help(
                        "it may be talking to another database. It must take its address and password from DATABASE_URL, or from the PG* or MYSQL_* variables",
                    )
                }
                _ if exit.stdout.len() as u64 >= LONGEST_OUTPUT => {
                    Error::new(format!("{who} prints more than {} MB", LONGEST_OUTPUT >> 20))
                }
                _ => continue,
            });
        }
        Ok(run)
    }

    fn is_serial(&mut self, outcome: &Outcome, left_out: &[SessionId]) -> Result<bool> {
        let rest =
            outcome.clients().into_iter().filter(|client| !left_out.contains(client)).collect_vec();
        if rest.is_empty() {
            return Ok(outcome.added.is_empty() && outcome.removed.is_empty());
        }
        if self.serial_runs(&rest).next().is_none() {
            self.learn(&rest)?;
        }
        let own = self.variation.digest(outcome, left_out);
        Ok(self.serial_runs(&rest).any(|(_, run)| self.variation.digest(&run.outcome, &[]) == own))
    }

    /// Each part that a client with the same command has had in a serial run.
    fn serial_parts(&self, client: SessionId) -> impl Iterator<Item = (&Played, SessionId)> {
        let parts = self
            .serial
            .iter()
            .flat_map(|(order, runs)| runs.iter().cartesian_product(order.iter().copied()));
        parts.filter(move |(_, other)| {
            self.variation.command_of(*other) == self.variation.command_of(client)
        })
    }

    fn ends_alike(
        &self,
        (run, client): (&Played, SessionId),
        (serial, other): (&Played, SessionId),
    ) -> bool {
        self.variation.exit_digest(&run.outcome, client)
            == self.variation.exit_digest(&serial.outcome, other)
    }

    /// It takes a sign that the client meant to write and was thwarted. A mere reader has not given up,
    /// whatever its exit status: it may have seen something wrong. Nor has one that ends just as it does when
    /// it succeeds, unless it asked not to wait for a lock.
    fn may_have_given_up(&self, run: &Played, client: SessionId) -> bool {
        let record = &run.record;
        let successes = self
            .serial_parts(client)
            .filter(|(serial, other)| serial.record.may_have_written(*other))
            .collect_vec();
        let usual: BTreeSet<_> = self
            .serial_parts(client)
            .flat_map(|(serial, other)| serial.record.setbacks(other))
            .collect();
        let has_failed = run.outcome.has_failed(client);
        let claims_success =
            !has_failed && successes.iter().any(|success| self.ends_alike((run, client), *success));
        let was_thwarted = |sender: SessionId| {
            record.setbacks(sender).any(|setback| !usual.contains(&setback))
                || (!successes.is_empty() && (has_failed || record.has_set_out(sender)))
        };
        // After a silence, whose statement is whose is a guess.
        let senders = if record.has_silence { self.everyone() } else { vec![client] };
        senders.into_iter().filter(|sender| !record.has_surely_written(*sender)).any(|sender| {
            record.steps_of(sender).any(|op| op.facts().senses_locks())
                || (was_thwarted(sender) && !claims_success)
        })
    }

    pub fn judge(&mut self, run: &Played) -> Result<Verdict> {
        if run.outcome.is_stuck() {
            return Ok(Verdict { kinds: vec![Kind::Deadlock], ..Verdict::default() });
        }
        let mut verdict = Verdict::default();
        verdict.kinds.extend(run.invariants_hold.contains(&false).then_some(Kind::Invariant));
        let clients = run.outcome.clients();
        let quitters = clients
            .iter()
            .copied()
            .filter(|client| self.may_have_given_up(run, *client))
            .collect_vec();
        let mut left_out = None;
        for some in quitters.into_iter().powerset() {
            if self.is_serial(&run.outcome, &some)? {
                left_out = Some(some);
                break;
            }
        }
        let shows_deadlock = |client: &SessionId| {
            run.record.was_deadlock_victim(*client)
                && left_out.as_ref().map_or_else(
                    || {
                        !self
                            .serial_parts(*client)
                            .any(|part| self.ends_alike((run, *client), part))
                    },
                    |some| some.contains(client),
                )
        };
        if self.doubts.contains(&Doubt::OtherOutcome) {
            // Nothing can be compared. Only a victim that also failed is plain enough.
            let has_failed = |client: &&SessionId| run.outcome.has_failed(**client);
            verdict.kinds.extend(
                clients.iter().filter(has_failed).any(shows_deadlock).then_some(Kind::Deadlock),
            );
        } else if clients.iter().any(shows_deadlock) {
            verdict.kinds.push(Kind::Deadlock);
        } else if let Some(some) = left_out {
            verdict.left_out = some;
        } else {
            verdict.kinds.push(Kind::NotAtomic);
        }
        Ok(verdict)
    }
}
