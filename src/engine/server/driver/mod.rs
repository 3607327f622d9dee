//! Driving a server in lock-step. A statement counts as waiting only when the server says so.

use std::time::{Duration, Instant};

use index_vec::IndexVec;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

mod explain;

use super::order::{Done, in_causal_order};
use super::{Connection, ConnectionId, Notices, Server, StandIn, Timeout, confinement, has_cycle};
use crate::engine::{
    Answer, Draw, Event, Failure, Label, Loaded, Origin, Reply, Request, Runner, SessionId,
    SessionSpec, Setup, SetupFailure, Wait,
};
use crate::error::{Error, Result};
use crate::sql::command::Command;
use crate::sql::facts::Uses;
use crate::sql::{Cause, SqlError, SqlResult};

/// Time for a server's deadlock check to run, beyond the moment when it is due.
pub const DEADLOCK_MARGIN: Duration = Duration::from_millis(25);
/// How long a cycle of waits may stand before it is taken as the server's last word.
const CYCLE_PATIENCE: Duration = Duration::from_millis(300);
/// How long to wait for a timeout that the script has set.
pub const TIMEOUT_PATIENCE: Duration = Duration::from_secs(30);
/// Readings of the clock that lie this far apart differ even when rounded to milliseconds.
const CLOCK_TICK: Duration = Duration::from_millis(2);

type Finished<C> = (SessionId, C, Result<Reply>);

pub struct Driver<S: Server> {
    pub server: S,
    sessions: IndexVec<SessionId, Slot<S::Connection>>,
    sender: mpsc::UnboundedSender<Finished<S::Connection>>,
    receiver: mpsc::UnboundedReceiver<Finished<S::Connection>>,
    done: Vec<Done>,
    /// The session that was started last, if its statement can do nothing but free locks.
    ending: Option<SessionId>,
    /// Whether a deadlock's victim is left to the server's own timing.
    natural_timing: bool,
    vetted: Option<Setup>,
    /// Its optional statements that may not be run here.
    skipped: Vec<usize>,
    /// The setup that was last run in full, and what came of it.
    pub loaded: Option<(Setup, Loaded)>,
    times_waits: bool,
    uses_clock: bool,
    counters: Vec<Draw>,
    /// Whether any query or view calls `nextval`. Otherwise the counters are read only after writes.
    reads_may_draw: bool,
}

struct Slot<C> {
    id: ConnectionId,
    on_replica: bool,
    notices: Notices,
    idle: Option<C>,
    task: Option<JoinHandle<()>>,
    wait: Option<(Wait, Instant)>,
    /// That of its latest request, if waits are to be explained.
    label: Option<Label>,
    /// Whether its statement has made progress since the locks were last reviewed.
    has_moved: bool,
    /// Its wait, once the server has been asked about that.
    explained: Option<Wait>,
    timeouts: Vec<Timeout>,
    /// The error to report for a statement that the lab has cancelled.
    stand_in: Option<SqlError>,
    /// Whether its statement has made progress since the counters were last read.
    may_have_drawn: bool,
    draws: Vec<Draw>,
    draws_uncertain: bool,
}

fn reads_may_draw(setup: &Setup) -> bool {
    let text = |request: &Request| request.sql.to_lowercase();
    let definitions = setup.statements.iter().filter(|request| request.command == Command::Schema);
    let views = definitions.map(text).filter(|sql| sql.contains("view"));
    let reads = setup.later.iter().filter(|request| !request.facts.may_write()).map(text);
    views.chain(reads).any(|sql| sql.contains("nextval") || sql.contains("setval"))
}

impl<S: Server> Driver<S> {
    pub fn new(server: S) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            server,
            sessions: IndexVec::new(),
            sender,
            receiver,
            done: Vec::new(),
            ending: None,
            natural_timing: false,
            vetted: None,
            skipped: Vec::new(),
            loaded: None,
            times_waits: false,
            uses_clock: false,
            counters: Vec::new(),
            reads_may_draw: true,
        }
    }

    pub async fn open(&mut self, session: &SessionSpec<'_>) -> Result<SessionId> {
        let connection = self.server.open(session).await?;
        self.sessions.push(Slot {
            id: connection.id(),
            on_replica: session.on_replica,
            notices: connection.notices(),
            idle: Some(connection),
            task: None,
            wait: None,
            label: None,
            has_moved: false,
            explained: None,
            timeouts: Vec::new(),
            stand_in: None,
            may_have_drawn: false,
            draws: Vec::new(),
            draws_uncertain: false,
        });
        Ok(self.sessions.last_idx())
    }

    pub async fn load(
        &mut self,
        setup: &Setup,
    ) -> Result<std::result::Result<Loaded, SetupFailure>> {
        self.close_sessions().await?;
        if let Some(refusal) = self.vet(setup).await? {
            return Ok(Err(refusal));
        }
        self.natural_timing = setup.runner != Runner::Lab;
        (self.times_waits, self.uses_clock) = (setup.times_waits(), setup.uses_clock);
        if let Some((known, loaded)) =
            self.loaded.take().filter(|(known, _)| known.is_same_database(setup))
            && self.server.restore().await?
        {
            self.counters = self.server.counters().await?;
            return Ok(Ok(self.loaded.insert((known, loaded)).1.clone()));
        }
        self.server.wipe(setup).await?;
        let mut connection = self.server.open(&SessionSpec::OWN).await?;
        let mut answers = Vec::new();
        for (at, request) in setup.statements.iter().enumerate() {
            if self.skipped.contains(&at) {
                answers.push(Answer::default());
                continue;
            }
            self.server.get_ready_for(request, false).await?;
            let outcome = match self.server.run_on_behalf(request).await? {
                Some(outcome) => outcome.map(|()| Answer::default()),
                None => connection
                    .send(request)
                    .await?
                    .outcome
                    .map_err(|failure| self.explained(failure.error)),
            };
            match outcome {
                Ok(answer) => answers.push(answer),
                Err(_) if request.origin == Origin::Optional => answers.push(Answer::default()),
                Err(error) => {
                    return self
                        .server
                        .close(connection)
                        .await
                        .map(|()| Err(SetupFailure(at, error)));
                }
            }
        }
        self.server.close(connection).await?;
        let loaded = self.server.survey(setup).await?;
        self.counters = self.server.counters().await?;
        Ok(Ok(self.loaded.insert((setup.clone(), Loaded { answers, ..loaded })).1.clone()))
    }

    /// Checks a setup that is new to it, and gives the refusal, if any.
    async fn vet(&mut self, setup: &Setup) -> Result<Option<SetupFailure>> {
        if self.vetted.as_ref().is_some_and(|known| {
            (&known.statements, &known.later) == (&setup.statements, &setup.later)
        }) {
            return Ok(None);
        }
        self.vetted = None;
        match self.server.vet(setup).await? {
            Ok(skipped) => self.skipped = skipped,
            Err(refusal) => return Ok(Some(refusal)),
        }
        (self.reads_may_draw, self.vetted) = (reads_may_draw(setup), Some(setup.clone()));
        Ok(None)
    }

    pub async fn close_sessions(&mut self) -> Result<()> {
        let slots = std::mem::take(&mut self.sessions);
        for slot in slots.iter().filter(|slot| slot.idle.is_none()) {
            slot.task.iter().for_each(JoinHandle::abort);
            self.server.kill(slot.id).await?;
        }
        for connection in slots.into_iter().filter_map(|slot| slot.idle) {
            self.server.close(connection).await?;
        }
        (self.sender, self.receiver) = mpsc::unbounded_channel();
        self.done.clear();
        Ok(())
    }

    pub async fn start(&mut self, session: SessionId, request: &Request) -> Result<()> {
        self.let_waits_age(request).await;
        self.server.get_ready_for(request, self.sessions[session].on_replica).await?;
        // Two readings that tie in a run and not in its replay could not be matched up.
        if request.facts.uses.contains(Uses::CLOCK)
            || (self.uses_clock && matches!(request.command, Command::Begin(_)))
        {
            sleep(CLOCK_TICK).await;
        }
        let slot = &mut self.sessions[session];
        let is_data = request.command == Command::Data;
        slot.may_have_drawn = is_data && (request.facts.may_write() || self.reads_may_draw);
        (slot.label, slot.has_moved) =
            (request.label, !matches!(request.command, Command::Begin(_)));
        self.ending = (!is_data).then_some(session);
        let mut connection =
            slot.idle.take().ok_or_else(|| Error::new("the session is still busy"))?;
        slot.timeouts = connection.timeouts(request);
        let (request, sender) = (request.clone(), self.sender.clone());
        slot.task = Some(tokio::task::spawn_local(async move {
            let reply = connection.execute(&request).await;
            // Nobody listens once the sessions have been closed.
            let _ = sender.send((session, connection, reply));
        }));
        Ok(())
    }

    /// PostgreSQL looks for a deadlock once in each wait, and the session that finds one dies.
    /// Letting every earlier wait pass its check makes that the session which closes the cycle.
    async fn let_waits_age(&self, next: &Request) {
        let began: Vec<Instant> =
            self.sessions.iter().filter_map(|slot| Some(slot.wait.as_ref()?.1)).collect();
        let cannot_close_cycle = began.len() == 1
            && matches!(next.command, Command::Rollback { .. } | Command::Begin(_));
        let delay = self.server.deadlock_delay();
        if let Some(youngest) = began
            .into_iter()
            .max()
            .filter(|_| !cannot_close_cycle && !self.natural_timing && !delay.is_zero())
        {
            tokio::time::sleep_until((youngest + delay + DEADLOCK_MARGIN).into()).await;
        }
    }

    fn explained(&self, error: SqlError) -> SqlError {
        SqlError {
            hint: (self.server.has_role() && error.is_denied()).then_some(confinement::WAY_OUT),
            ..error
        }
    }

    fn busy(&self) -> Vec<SessionId> {
        self.sessions.indices().filter(|session| self.sessions[*session].idle.is_none()).collect()
    }

    /// Collects a statement that finishes within `patience`, and says whether one did.
    async fn collect(&mut self, patience: Duration) -> Result<bool> {
        let finished = if patience.is_zero() {
            self.receiver.try_recv().ok()
        } else {
            timeout(patience, self.receiver.recv()).await.ok().flatten()
        };
        let Some((session, connection, reply)) = finished else { return Ok(false) };
        let mut reply = reply?;
        reply.outcome = reply
            .outcome
            .map_err(|failure| Failure { error: self.explained(failure.error), ..failure });
        if reply.outcome.as_ref().is_err_and(|failure| failure.error.cause == Cause::Deadlock) {
            reply.insights.extend(self.describe_deadlock(session, &connection).await?);
        }
        let slot = &mut self.sessions[session];
        if let (Some(error), Err(failure)) = (slot.stand_in.take(), &mut reply.outcome)
            && failure.error.cause == Cause::LockRefused
        {
            failure.error = error;
        }
        let waited_for = slot.wait.take().map(|(wait, _)| wait.blockers);
        slot.may_have_drawn |= waited_for.is_some();
        (slot.explained, slot.has_moved) = (None, slot.has_moved || waited_for.is_some());
        slot.idle = Some(connection);
        self.done.push(Done { session, reply, waited_for });
        Ok(true)
    }

    async fn probe(&mut self) -> Result<Option<Vec<(SessionId, Wait)>>> {
        let busy = self.busy();
        let ids: Vec<ConnectionId> =
            busy.iter().map(|session| self.sessions[*session].id).collect();
        let waits = self.server.waits(&ids).await?;
        let ours = |session: SessionId, wait: Option<Wait<ConnectionId>>| {
            let wait = wait?;
            let may_time_out =
                self.sessions[session].timeouts.iter().any(|timeout| (timeout.covers)(&wait.on));
            let mut blockers: Vec<SessionId> =
                wait.blockers.iter().filter_map(|id| self.session_of(*id)).collect();
            blockers.sort_unstable();
            blockers.dedup();
            // A wait for a stranger, such as a background worker, will pass by itself.
            (wait.blockers.is_empty() || !blockers.is_empty()).then_some(Wait {
                blockers,
                may_time_out,
                on: wait.on,
                foreign_key: wait.foreign_key,
                conflict: None,
            })
        };
        Ok(busy
            .into_iter()
            .zip(waits)
            .map(|(session, wait)| Some((session, ours(session, wait)?)))
            .collect())
    }

    pub async fn settle(&mut self) -> Result<Vec<Event>> {
        let (mut nap, mut previous, mut cycle_since) = (Duration::from_millis(1), None, None);
        while !self.busy().is_empty() {
            if self.collect(if previous.is_some() { Duration::ZERO } else { nap }).await? {
                (previous, cycle_since) = (None, None);
                continue;
            }
            // The server answers for one session after another, so only two like answers show rest.
            let waits = self.probe().await?;
            tokio::task::yield_now().await;
            match &waits {
                Some(waits) if Some(waits) == previous.as_ref() && self.receiver.is_empty() => {
                    let patience = self.server.deadlock_delay() * 2 + CYCLE_PATIENCE;
                    if self.natural_timing
                        || !has_cycle(waits)
                        || cycle_since.get_or_insert_with(Instant::now).elapsed() > patience
                    {
                        self.note_waits(waits);
                        break;
                    }
                    sleep(nap).await;
                }
                _ => nap = (nap + nap / 4).min(Duration::from_millis(50)),
            }
            previous = waits;
        }
        self.attribute_draws().await?;
        self.explain_waits().await?;
        Ok(self.events())
    }

    fn note_waits(&mut self, waits: &[(SessionId, Wait)]) {
        for (session, wait) in waits {
            let slot = &mut self.sessions[*session];
            if slot.wait.as_ref().is_none_or(|(known, _)| known != wait) {
                (slot.may_have_drawn, slot.has_moved, slot.explained) = (true, true, None);
                slot.wait = Some((wait.clone(), Instant::now()));
            }
        }
    }

    /// A sequence that has moved was moved by a statement that has. Usually there is just one.
    async fn attribute_draws(&mut self) -> Result<()> {
        let movers = self.sessions.iter().filter(|slot| slot.may_have_drawn).count();
        let before = self.counters.clone();
        if movers > 0 && !before.is_empty() {
            self.counters = self.server.counters().await?;
        }
        for slot in self.sessions.iter_mut().filter(|slot| slot.may_have_drawn) {
            slot.may_have_drawn = false;
            for (first, _) in
                before.iter().zip(&self.counters).filter(|(before, after)| before != after)
            {
                let drew_earlier = slot.draws.iter().any(|draw| draw.counter == first.counter);
                slot.draws_uncertain |= drew_earlier || movers > 1;
                slot.draws.extend((!drew_earlier).then_some(*first));
            }
        }
        Ok(())
    }

    fn events(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for (session, slot) in self.sessions.iter_enumerated() {
            events.extend(
                slot.notices.take().into_iter().map(|notice| Event::Notice(session, notice)),
            );
        }
        for Done { session, mut reply, .. } in
            in_causal_order(std::mem::take(&mut self.done), self.ending.take())
        {
            reply.draws.append(&mut self.sessions[session].draws);
            reply.draws_uncertain |= std::mem::take(&mut self.sessions[session].draws_uncertain);
            events.push(Event::Done(session, reply));
        }
        let waiting = self
            .sessions
            .iter_enumerated()
            .filter_map(|(session, slot)| Some(Event::Waiting(session, slot.known_wait()?)));
        events.extend(waiting);
        events
    }

    pub async fn outwait(&mut self) -> Result<Vec<Event>> {
        let waits: Vec<(SessionId, Wait)> = self
            .sessions
            .iter_enumerated()
            .filter_map(|(session, slot)| Some((session, slot.wait.clone()?.0)))
            .collect();
        let timed = waits.iter().filter(|(_, wait)| wait.may_time_out).map(|(session, _)| *session);
        match timed
            .min_by_key(|session| self.sessions[*session].wait.as_ref().map(|(_, since)| *since))
        {
            Some(session) if !self.natural_timing => return self.time_out(session).await,
            None if !has_cycle(&waits) => {}
            _ => _ = self.collect(TIMEOUT_PATIENCE).await?,
        }
        self.settle().await
    }

    pub async fn time_out(&mut self, session: SessionId) -> Result<Vec<Event>> {
        let slot = &mut self.sessions[session];
        let covering = slot
            .timeouts
            .iter()
            .find(|timeout| slot.wait.as_ref().is_some_and(|(wait, _)| (timeout.covers)(&wait.on)));
        let Some(Timeout { stand_in, .. }) = covering.cloned() else { return self.settle().await };
        let resent = match stand_in {
            Some(StandIn::Statement(request)) => Some(request),
            Some(StandIn::Error(error)) if self.times_waits => {
                slot.stand_in = Some(error);
                None
            }
            _ => None,
        };
        if slot.stand_in.is_some() || resent.is_some() {
            self.server.cancel(slot.id).await?;
        }
        self.ending = Some(session);
        while self.sessions[session].idle.is_none() {
            if !self.collect(TIMEOUT_PATIENCE).await? {
                return Err(Error::new(format!(
                    "a timeout has not fired in {} seconds",
                    TIMEOUT_PATIENCE.as_secs()
                ))
                .help("the lab has to sit this one out, so give the script a shorter one"));
            }
        }
        if let Some(request) = resent {
            self.done.retain(|done| done.session != session);
            self.start(session, &request).await?;
        }
        self.settle().await
    }

    pub async fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>> {
        let mut connection = self.server.open(&SessionSpec::OWN).await?;
        let described = connection.describe(request).await?;
        self.server.close(connection).await.map(|()| described)
    }
}
