//! The engine from outside: sessions start statements, and each finishes, fails or waits.

use std::sync::Arc;

use super::exec::{self, Halt};
use super::fingerprint;
use super::inside::Inside;
use super::inspect::Inspector;
use super::journal::Journal;
use super::migration::Alteration;
use super::rules::{Family, Vendor};
use super::schema::Schema;
use super::session::{Block, Session};
use super::state::State;
use super::version::CommitNumber;
use super::waiting::Sleeping;
use super::{oracle, sqlserver};
use crate::sql::access::{Access, Orders};
use crate::sql::catalog::{Catalog, TableId};
use crate::sql::command::{Command, Isolation};
use crate::sql::protocol::{
    Answer, Draw, Event, Insight, Reply, Request, SessionId, TableInfo, TextRow,
};
use crate::sql::value::Locale;
use crate::sql::{SqlError, SqlResult};

/// A clone is a fork, with the same sessions and waits.
#[derive(Clone)]
pub struct Database {
    pub(super) schema: Arc<Schema>,
    pub(super) state: State,
    pub(super) setup_commits: CommitNumber,
    pub(super) alterations: Vec<Alteration>,
    finished: Vec<(SessionId, Reply)>,
}

impl Database {
    /// Unless `has_clock` is set, time stands still, so that it does not set equal states apart.
    pub fn empty(vendor: Vendor, locale: Locale, has_clock: bool) -> Self {
        let catalog = Catalog {
            dialect: vendor.family.dialect(),
            always_seeks: vendor.family.is_model(),
            ..Catalog::default()
        };
        Self {
            schema: Arc::new(Schema::new(catalog, vendor, locale, false)),
            state: State {
                family: vendor.family,
                clock: has_clock.then_some(0),
                ..State::default()
            },
            setup_commits: 0,
            alterations: Vec::new(),
            finished: Vec::new(),
        }
    }

    /// A copy in which each reply lists the rows that its statement wrote.
    pub fn with_write_log(&self) -> Self {
        let Schema { catalog, vendor, locale, .. } = &*self.schema;
        Self {
            schema: Arc::new(Schema::new(catalog.clone(), *vendor, locale.clone(), true)),
            ..self.clone()
        }
    }

    pub fn open(&mut self, isolation: Isolation, on_replica: bool) -> SessionId {
        self.state.sessions.push(Session::new(isolation, on_replica))
    }

    pub fn close_sessions(&mut self) {
        self.state.replica_paused_at = None;
        self.state.sessions.indices().for_each(|session| self.state.abort(session));
        self.settle_alterations(None);
        self.state.prune();
        self.state.purge();
        (self.state.sessions, self.state.sleepers, self.state.locks, self.finished) =
            Default::default();
    }

    pub fn start(&mut self, session: SessionId, request: &Request) {
        let mut journal = Journal::default();
        journal.accesses = request.wants_accesses.then(Vec::new);
        journal.first_command = self.state.txn(session).map_or(0, |txn| txn.command) + 1;
        self.run(session, request, journal);
    }

    /// Lets every statement go on that can, and gives the replies of those that have finished.
    pub fn take_replies(&mut self) -> impl Iterator<Item = (SessionId, Reply)> {
        self.resume_sleepers();
        self.finished.drain(..)
    }

    /// The replies, and then who still waits.
    pub fn settle(&mut self) -> Vec<Event> {
        let mut events: Vec<Event> =
            self.take_replies().map(|(session, reply)| Event::Done(session, reply)).collect();
        events.extend(self.state.sleepers.iter().filter_map(|&session| {
            let sleeping = self.state.sessions[session].sleeping.as_ref()?;
            Some(Event::Accessed(session, sleeping.journal.accesses.clone()?))
        }));
        events.extend(self.state.sleepers.iter().map(|&session| {
            if self.is_held(session)
                && (self.state.can_wake(session) || self.state.can_overtake(session))
            {
                Event::Released(session)
            } else {
                Event::Waiting(session, self.state.describe_wait(&self.schema, session))
            }
        }));
        events
    }

    /// Fires this session's timeout, or else that of the earliest waiter that has one.
    pub fn time_out(&mut self, session: Option<SessionId>) {
        let mut chosen = self
            .state
            .sleepers
            .iter()
            .filter(|sleeper| session.is_none_or(|session| session == **sleeper));
        if let Some((session, error)) =
            chosen.find_map(|&session| Some((session, self.state.timeout_error(session)?)))
        {
            self.cancel(session, error, None);
        }
    }

    /// Stops the replica from applying commits, or lets it catch up.
    pub fn pause_replica(&mut self, paused: bool) {
        self.state.replica_paused_at =
            paused.then(|| self.state.replica_paused_at.unwrap_or(self.state.commits));
    }

    /// Plans a statement, and gives the names of its result's columns.
    pub fn describe(&self, request: &Request) -> SqlResult<Option<Vec<String>>> {
        if !matches!(request.command, Command::Data | Command::LockTable) {
            return Ok(None);
        }
        let prepared =
            self.schema.prepare(&request.sql).map_err(|error| self.schema.in_own_terms(error))?;
        let columns = prepared.columns.as_deref().unwrap_or_default();
        Ok(Some(columns.iter().map(|column| column.name.clone()).collect()))
    }

    pub fn tables(&self) -> Vec<TableInfo> {
        self.schema.describe()
    }

    pub fn committed_rows(&self) -> Vec<Vec<TextRow>> {
        let rows = |table: &TableId| {
            self.state
                .heap(*table)
                .committed()
                .map(|(_, version)| self.schema.print(&version.values))
                .collect()
        };
        self.schema.listed.iter().map(rows).collect()
    }

    pub fn inside(&self) -> Inside {
        Inspector { state: &self.state, schema: &self.schema, setup: self.setup_commits }.inside()
    }

    /// How many row versions and SIREAD locks it holds.
    pub fn storage(&self) -> (usize, usize) {
        (self.state.heaps.iter().map(|heap| heap.len()).sum(), self.state.ssi.lock_count())
    }

    /// Equal for two forks that only a statement could tell apart which shows more orders than these.
    pub fn fingerprint(&self, shown: &Orders) -> u128 {
        fingerprint::of(&self.state, &self.schema, shown)
    }

    /// Runs a statement until it ends or waits.
    fn run(&mut self, session: SessionId, request: &Request, mut journal: Journal) {
        let has_failed = self.state.sessions[session].block == Block::Failed;
        let is_innodb = self.state.family == Family::Innodb;
        let is_alteration = request.command == Command::Schema && !has_failed && !is_innodb;
        let clock = self.state.clock;
        if is_alteration && self.state.txn(session).is_none() {
            self.state.begin(session);
        }
        let altered =
            if is_alteration { self.alter(session, request, &mut journal) } else { Ok(()) };
        let execute = if is_innodb { State::execute_mysql } else { State::execute };
        let outcome = altered
            .and_then(|()| execute(&mut self.state, &self.schema, session, request, &mut journal));
        if is_alteration {
            journal.note(Access::Anything);
        }
        if self.state.clock != clock {
            journal.note(Access::Counter(Draw::CLOCK));
        }
        match outcome {
            Ok(answer) => {
                let has_committed = self.state.txn(session).is_none()
                    && !has_failed
                    && !matches!(request.command, Command::Rollback { .. });
                self.settle_alterations(has_committed.then_some(session));
                self.finish(session, journal, Ok(answer))
            }
            Err(Halt::Error(error)) => self.finish(session, journal, Err(error)),
            Err(Halt::Restart(_)) => unreachable!("a statement that may restart does so itself"),
            Err(Halt::Wait(blocked)) => {
                exec::note_wait(&mut journal, &blocked);
                self.state.sessions[session].sleeping = Some(Box::new(Sleeping {
                    request: request.clone(),
                    journal,
                    blocked: *blocked,
                }));
                self.state.sleepers.push(session);
                self.break_deadlock(session);
            }
        }
    }

    fn finish(&mut self, session: SessionId, journal: Journal, outcome: SqlResult<Answer>) {
        let Journal {
            writes,
            mut draws,
            start_times,
            insights,
            indexes_used,
            committed_first,
            accesses,
            first_command,
            ..
        } = journal;
        draws.extend(start_times);
        let writes = if outcome.is_ok() { writes } else { Vec::new() };
        let outcome = outcome.map_err(|error| match self.state.family {
            Family::Postgres => self.state.fail(session, error),
            Family::Innodb => self.state.fail_mysql(session, error),
            Family::Oracle => {
                self.state.fail_statement(session, oracle::failure(error), first_command)
            }
            Family::SqlServer => {
                self.state.fail_statement(session, sqlserver::failure(error), first_command)
            }
        });
        self.settle_alterations(None);
        let status = self.state.status(session);
        let accesses = accesses.unwrap_or_default();
        self.finished.push((
            session,
            Reply {
                status,
                committed_first,
                writes,
                draws,
                insights,
                indexes_used,
                accesses,
                ..outcome.into()
            },
        ));
    }

    fn take_sleeper(&mut self, session: SessionId) -> Option<Box<Sleeping>> {
        self.state.sleepers.retain(|sleeper| *sleeper != session);
        self.state.sessions[session].sleeping.take()
    }

    fn cancel(&mut self, session: SessionId, error: SqlError, insight: Option<Insight>) {
        if let Some(mut sleeping) = self.take_sleeper(session) {
            sleeping.journal.insights.extend(insight);
            if sleeping.blocked.may_be_caught {
                sleeping.journal.interruption = Some(error);
                sleeping.journal.rewind();
                self.run(session, &sleeping.request, sleeping.journal);
            } else {
                self.finish(session, sleeping.journal, Err(error));
            }
        }
    }

    /// Called whenever a session begins to wait, since only that can close a cycle.
    fn break_deadlock(&mut self, session: SessionId) {
        let Some(mut cycle) = self.state.find_deadlock(session) else { return };
        let Some(error) = self.state.deadlock_error(&cycle) else { return };
        let waiters = Vec::from_iter(cycle.iter().map(|member| self.state.as_waiter(*member)));
        cycle.rotate_left((self.schema.vendor.deadlock_victim)(&waiters));
        let waits = cycle
            .iter()
            .map(|member| (*member, self.state.describe_wait(&self.schema, *member)))
            .collect();
        // A weight depends on who else has come by, in any table, and seniority on every wait.
        if let Some(victim) = self.state.sessions[cycle[0]]
            .sleeping
            .as_mut()
            .filter(|_| self.state.family != Family::Postgres)
        {
            victim.journal.note(Access::Anything);
        }
        self.cancel(cycle[0], error, Some(Insight::Deadlock(waits)));
        // The one wait may have closed several cycles.
        if cycle[0] != session && self.state.family.is_model() {
            self.break_deadlock(session);
        }
    }

    fn is_held(&self, session: SessionId) -> bool {
        self.state.sessions[session]
            .sleeping
            .as_ref()
            .is_some_and(|sleeping| sleeping.request.holds.wake)
    }

    /// Lets a waiting statement try again.
    pub fn wake(&mut self, session: SessionId) {
        let ready =
            self.state.sleepers.iter().copied().filter(|sleeper| self.state.can_wake(*sleeper));
        self.mark_races(&Vec::from_iter(ready));
        if let Some(mut sleeping) = self.take_sleeper(session) {
            sleeping.journal.rewind();
            self.run(session, &sleeping.request, sleeping.journal);
        }
    }

    /// Resumes waiting statements, earliest first, until none can go on unless the lab wakes it.
    fn resume_sleepers(&mut self) {
        loop {
            let sleepers = self.state.sleepers.clone();
            let goes_on =
                |sleeper: &SessionId| self.state.can_wake(*sleeper) && !self.is_held(*sleeper);
            if let Some(next) = sleepers.iter().copied().find(goes_on) {
                self.wake(next);
            } else if let Some(moved) =
                sleepers.iter().copied().find(|sleeper| self.state.sleep_on_next_holder(*sleeper))
            {
                self.break_deadlock(moved);
            } else if let Some(latest) =
                sleepers.into_iter().rfind(|sleeper| self.state.is_in_unseen_deadlock(*sleeper))
            {
                self.break_deadlock(latest);
            } else {
                return;
            }
        }
    }

    /// A server would wake all of these at once.
    fn mark_races(&mut self, ready: &[SessionId]) {
        for &session in ready.iter().filter(|_| ready.len() > 1) {
            if let Some(sleeping) = &mut self.state.sessions[session].sleeping
                && !sleeping.journal.insights.contains(&Insight::Racy)
            {
                sleeping.journal.insights.push(Insight::Racy);
            }
        }
    }

    /// Runs a statement in the only session there is.
    pub(super) fn run_alone(&mut self, request: &Request) -> Option<Reply> {
        self.run(SessionId::FIRST, request, Journal::default());
        self.finished.pop().map(|(_, reply)| reply)
    }

    pub(super) fn keep_one_session(&mut self) {
        self.close_sessions();
        self.open(Isolation::ReadCommitted, false);
    }
}
