//! Playing the clients in one order.
//!
//! A *move* lets one client take one step, and then run on until it needs the database again. If the
//! step has let a waiter go on, that one runs next, alone too. So when a choice is made, every client is
//! at rest. A client's first move only starts it, which decides its place in any queue of the application's.

use std::time::{Duration, Instant};

use index_vec::IndexVec;
use itertools::Itertools;

use super::connection::State;
use super::pace::{Pace, TICK};
use super::program::{self, Exit, Program};
use super::traffic::Traffic;
use super::waits;
use crate::cancel::Cancel;
use crate::engine::{Host, SessionId};
use crate::error::Result;
use crate::explore::{Move, Observer, Point, Position, Stance, Standing, Threads};
use crate::lab::Sent;
use crate::scenario::MAX_STEPS;

/// How long the application may take to end the transaction of a client that has exited.
const LEFTOVER_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    NotStarted,
    Active,
    /// It sends nothing, as when it waits for a mutex or for a connection of a pool.
    Silent,
    Finished,
}

struct Client<'a> {
    command: &'a str,
    phase: Phase,
    program: Option<Program>,
}

pub struct Scheduler<'a> {
    traffic: &'a mut Traffic,
    host: &'a mut dyn Host,
    pace: &'a mut Pace,
    cancel: &'a Cancel,
    clients: IndexVec<SessionId, Client<'a>>,
    is_stuck: bool,
}

impl<'a> Scheduler<'a> {
    /// Of all the commands, only the `participants` are run.
    pub fn new(
        traffic: &'a mut Traffic,
        host: &'a mut dyn Host,
        pace: &'a mut Pace,
        cancel: &'a Cancel,
        commands: &'a [String],
        participants: &[SessionId],
    ) -> Self {
        let client = |(at, command): (usize, &'a String)| {
            let phase = if participants.contains(&SessionId::new(at)) {
                Phase::NotStarted
            } else {
                Phase::Finished
            };
            Client { command, phase, program: None }
        };
        Self {
            traffic,
            host,
            pace,
            cancel,
            clients: commands.iter().enumerate().map(client).collect(),
            is_stuck: false,
        }
    }

    /// Gives the exit of each client that was started, and ends those that are left.
    pub fn play(
        mut self,
        choose: &mut dyn FnMut(&Position) -> Option<Move>,
        observer: &mut Observer,
    ) -> Result<Vec<(SessionId, Exit)>> {
        while !self.is_stuck && self.traffic.record.order.len() < MAX_STEPS {
            let position = self.position();
            if position.moves.is_empty()
                && self.clients.iter().any(|client| client.phase != Phase::Finished)
            {
                self.await_news()?;
                continue;
            }
            let Some(Move::Step(thread)) = choose(&position) else { break };
            let (client, before) = (SessionId::new(thread), self.standing(thread.into()));
            self.traffic.record.has_race |= before.waiters.len() > 1;
            self.traffic.record.order.push(client);
            if self.clients[client].phase == Phase::NotStarted {
                self.start(client)?;
                continue;
            }
            self.take_step(client)?;
            let unfinished =
                self.waiters().map(|(sent, _)| sent).find(|sent| sent.session == client);
            observer.observe(
                position.stances[thread].point,
                [&before, &self.standing(client)],
                &self.traffic.record.trace,
                unfinished,
            );
        }
        let exit = |(id, client): (SessionId, &mut Client)| {
            let exit = client.program.as_mut()?.exit();
            Some((
                id,
                Exit { status: exit.status.filter(|_| client.phase == Phase::Finished), ..exit },
            ))
        };
        Ok(self.clients.iter_mut_enumerated().filter_map(exit).collect())
    }

    /// Each step that waits, with the clients that it waits for, if the server names them.
    fn waiters(&self) -> impl Iterator<Item = (&Sent, Vec<SessionId>)> {
        self.traffic.connections.values().filter_map(|connection| match &connection.state {
            State::Running { sent: Some(sent), wait: Some((blockers, _)) } => Some((
                &**sent,
                blockers
                    .iter()
                    .filter_map(|id| self.traffic.connections.get(id)?.client)
                    .sorted()
                    .collect(),
            )),
            _ => None,
        })
    }

    fn standing(&self, mover: SessionId) -> Standing {
        Standing {
            waiters: self
                .waiters()
                .map(|(sent, blockers)| (sent.session, sent.txn, Some(blockers)))
                .sorted()
                .collect(),
            may_hold_locks: self
                .traffic
                .of(mover)
                .any(|(_, connection)| connection.transaction.is_some()),
            has_finished: false,
            is_about_to_retry: false,
            ops: self.traffic.record.trace.ops.len(),
        }
    }

    fn position(&mut self) -> Position {
        let is_ready = |client: &SessionId| {
            self.clients[*client].phase == Phase::NotStarted || self.traffic.held(*client).is_some()
        };
        let mut movers = self.clients.indices().filter(is_ready).collect_vec();
        let loop_of = |client: &SessionId| {
            let next = self.traffic.next_outline(*client)?;
            self.traffic
                .record
                .is_spinning(*client, next, self.traffic.seen.loops.contains(&next))
                .then_some((*client, next))
        };
        let spinners = movers.iter().filter_map(loop_of).collect_vec();
        if spinners.len() < movers.len() {
            movers.retain(|mover| spinners.iter().all(|(spinner, _)| spinner != mover));
            self.traffic.seen.loops.extend(spinners.into_iter().map(|(_, next)| next));
        }
        let everyone: Threads = (0..self.clients.len()).collect();
        let stance = |client: SessionId| {
            let named = self
                .waiters()
                .find(|(sent, _)| sent.session == client)
                .map(|(_, blockers)| blockers);
            let blockers = match named.filter(|named| !named.is_empty()) {
                Some(named) => Some(named.iter().map(|blocker| blocker.index()).collect()),
                None if movers.contains(&client)
                    || self.clients[client].phase == Phase::Finished =>
                {
                    None
                }
                None => Some(everyone),
            };
            let rank =
                2 * (self.traffic.record.moves_of(client) + 1) - usize::from(blockers.is_some());
            Stance {
                point: Point {
                    thread: client.index(),
                    rank,
                    place: (self.traffic.next_outline(client).unwrap_or_default() as usize, false),
                },
                can_move: movers.contains(&client),
                blockers,
            }
        };
        let moves = movers.iter().map(|mover| Move::Step(mover.index())).collect();
        Position {
            moves,
            stances: self.clients.indices().map(stance).collect(),
            ..Position::default()
        }
    }

    fn start(&mut self, client: SessionId) -> Result<()> {
        let proxy = &self.traffic.proxy;
        let environment = program::environment(&proxy.login, proxy.own_ports[client.index()]);
        self.clients[client].program =
            Some(Program::start(self.clients[client].command, &environment)?);
        self.await_rest(client)
    }

    fn take_step(&mut self, client: SessionId) -> Result<()> {
        while let Some(id) = self.traffic.held(client).filter(|_| !self.is_stuck) {
            waits::let_age(self.traffic, self.host);
            self.traffic.running = Some(client);
            let is_step = self.traffic.release(id);
            self.settle()?;
            if is_step {
                break;
            }
        }
        self.await_the_silent()
    }

    fn settle(&mut self) -> Result<()> {
        loop {
            self.is_stuck |=
                !waits::settle(self.traffic, self.host, self.pace.timeout, self.cancel)?;
            let Some(client) = self.traffic.deliver() else { return Ok(()) };
            self.await_rest(client)?;
        }
    }

    fn has_exited(&mut self, client: SessionId) -> bool {
        self.clients[client].program.as_mut().and_then(Program::status).is_some()
    }

    fn is_engaged(&self, client: SessionId) -> bool {
        self.traffic.of(client).any(|(_, connection)| connection.is_engaged())
    }

    fn in_phase(&self, phase: Phase) -> Vec<SessionId> {
        self.clients.indices().filter(|client| self.clients[*client].phase == phase).collect()
    }

    /// Lets a client run until it is held again, has finished, or has fallen silent.
    fn await_rest(&mut self, client: SessionId) -> Result<()> {
        (self.traffic.running, self.clients[client].phase) = (Some(client), Phase::Active);
        let (steps, began, mut exited) =
            (self.traffic.record.steps_of(client).count(), Instant::now(), None);
        let is_alone = self.in_phase(Phase::Active).len() + self.in_phase(Phase::Silent).len() == 1;
        let patience =
            if is_alone { self.pace.timeout } else { self.pace.of_silence(client, steps) };
        while !self.is_engaged(client) {
            self.cancel.check()?;
            if self.has_exited(client) {
                let is_tidy = self.traffic.of(client).all(|(_, connection)| {
                    connection.owner.is_none() && connection.transaction.is_none()
                });
                let linger = if is_tidy { self.pace.linger } else { LEFTOVER_PATIENCE };
                if exited.get_or_insert_with(Instant::now).elapsed() >= linger {
                    self.clients[client].phase = Phase::Finished;
                    break;
                }
            } else if began.elapsed() > patience {
                self.is_stuck |= is_alone;
                self.clients[client].phase = Phase::Silent;
                self.pace.note_silence(client, steps);
                self.traffic.record.has_silence = true;
                return Ok(());
            }
            self.traffic.pump(TICK);
        }
        if is_alone {
            self.pace.note_pause(steps, exited.unwrap_or_else(Instant::now).duration_since(began));
            let is_late = self
                .traffic
                .held(client)
                .is_some_and(|id| self.traffic.connections[&id].owner.is_none());
            self.pace.has_late_steps |= is_late && self.has_exited(client);
        }
        Ok(())
    }

    /// The last move may have let a silent client go on.
    fn await_the_silent(&mut self) -> Result<()> {
        let (began, mover) = (Instant::now(), self.traffic.record.order.last().copied());
        while let Some(&silent) = self.in_phase(Phase::Silent).first().filter(|_| !self.is_stuck) {
            let steps = self.traffic.record.steps_of(silent).count();
            if began.elapsed() > self.pace.of_silence(silent, steps) || mover == Some(silent) {
                break;
            }
            self.listen()?;
        }
        Ok(())
    }

    /// With no move to make, a timeout or a silent client may yet change things.
    fn await_news(&mut self) -> Result<()> {
        let (began, unfinished) =
            (Instant::now(), self.clients.len() - self.in_phase(Phase::Finished).len());
        while self.clients.indices().all(|client| self.traffic.held(client).is_none())
            && self.clients.len() - self.in_phase(Phase::Finished).len() == unfinished
            && !self.is_stuck
        {
            self.is_stuck = began.elapsed() > self.pace.timeout;
            self.listen()?;
        }
        Ok(())
    }

    /// Takes what comes of its own accord to be a silent client's.
    fn listen(&mut self) -> Result<()> {
        self.cancel.check()?;
        let silent = self.in_phase(Phase::Silent);
        self.traffic.running = silent.first().copied().or(self.traffic.running);
        self.traffic.pump(TICK);
        for client in self.in_phase(Phase::Active) {
            // A client that has exited did not send this. It came just as that one let go of a mutex.
            if let Some(id) = self.traffic.held(client)
                && let Some(&sender) =
                    silent.first().filter(|_| self.has_exited(client) && !self.pace.has_late_steps)
                && let Some(connection) = self.traffic.connections.get_mut(&id)
                && (connection.owner, connection.transaction) == (None, None)
            {
                connection.client = Some(sender);
            }
            if !self.is_engaged(client) {
                self.await_rest(client)?;
            }
        }
        for client in silent {
            if self.is_engaged(client) || self.has_exited(client) {
                self.await_rest(client)?;
            }
        }
        if self
            .traffic
            .connections
            .values()
            .any(|connection| matches!(connection.state, State::Answered(_)))
        {
            self.settle()?;
        }
        Ok(())
    }
}
