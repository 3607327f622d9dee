//! The engine as the lab sees it: statements in, events out.

use std::collections::BTreeMap;

use std::sync::Arc;

use super::exec::{self, Halt};
use super::inspect::Inspector;
use super::journal::Journal;
use super::schema::Schema;
use super::session::Session;
use super::state::State;
use super::waiting::Sleeping;
use crate::digest::digest;
use crate::engine::{
    Answer, Clients, Engine, Event, Heard, Identity, Inside, Insight, Loaded, Manner, Reply,
    Request, RowChange, SessionId, SessionSpec, Setup, SetupFailure, Storage, TextRow,
};
use crate::error::{Error, Result};
use crate::sql::bind::{self, Migration};
use crate::sql::catalog::{Catalog, TableId};
use crate::sql::command::{Command, Isolation};
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Locale, Row, Value};
use crate::sql::{SqlError, SqlResult, SqlState, parse};

#[derive(Clone)]
pub struct Mvcc {
    identity: Arc<Identity>,
    schema: Arc<Schema>,
    state: State,
    finished: Vec<(SessionId, Reply)>,
    /// The last setup and the state that it left, which makes loading it again a clone.
    pristine: Option<Arc<(Setup, State, Loaded)>>,
    peak: Storage,
}

impl Mvcc {
    pub fn new(identity: Identity) -> Self {
        let schema = Arc::new(Schema::new(Catalog::default(), Locale::UTC, false));
        Self {
            identity: Arc::new(identity),
            schema,
            state: State::default(),
            finished: Vec::new(),
            pristine: None,
            peak: Storage::default(),
        }
    }

    /// Runs a statement until it ends or waits.
    fn run(&mut self, session: SessionId, request: &Request, mut journal: Journal) {
        match self.state.execute(&self.schema, session, request, &mut journal) {
            Ok(answer) => self.finish(session, journal, Ok(answer)),
            Err(Halt::Error(error)) => self.finish(session, journal, Err(error)),
            Err(Halt::Wait(blocked)) => {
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
        let Journal { writes, mut draws, start_times, insights, .. } = journal;
        draws.extend(start_times);
        let writes = if outcome.is_ok() { writes } else { Vec::new() };
        let outcome = outcome.map_err(|error| self.state.fail(session, error));
        let status = self.state.status(session);
        self.finished.push((session, Reply { status, writes, draws, insights, ..outcome.into() }));
    }

    fn take_sleeper(&mut self, session: SessionId) -> Option<Box<Sleeping>> {
        self.state.sleepers.retain(|sleeper| *sleeper != session);
        self.state.sessions[session].sleeping.take()
    }

    fn cancel(&mut self, session: SessionId, error: SqlError, insight: Option<Insight>) {
        if let Some(mut sleeping) = self.take_sleeper(session) {
            sleeping.journal.insights.extend(insight);
            self.finish(session, sleeping.journal, Err(error));
        }
    }

    /// The session whose wait closes a cycle is the victim.
    fn break_deadlock(&mut self, session: SessionId) {
        if let Some(cycle) = self.state.find_deadlock(session) {
            let waits = cycle
                .into_iter()
                .map(|member| (member, self.state.describe_wait(member)))
                .collect();
            self.cancel(
                session,
                SqlError::new(SqlState::DEADLOCK, "deadlock detected"),
                Some(Insight::Deadlock(waits)),
            );
        }
    }

    fn is_held(&self, session: SessionId) -> bool {
        self.state.sessions[session]
            .sleeping
            .as_ref()
            .is_some_and(|sleeping| sleeping.request.holds.wake)
    }

    fn resume(&mut self, session: SessionId) {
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
                self.resume(next);
            } else if let Some(moved) =
                sleepers.into_iter().find(|sleeper| self.state.sleep_on_next_holder(*sleeper))
            {
                self.break_deadlock(moved);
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
    fn run_alone(&mut self, request: &Request) -> Option<Reply> {
        self.run(0, request, Journal::default());
        self.finished.pop().map(|(_, reply)| reply)
    }

    fn run_setup(&mut self, request: &Request) -> SqlResult<Answer> {
        match request.command {
            Command::Schema => self.change_schema(&request.sql).map(|()| Answer::default()),
            // Schema changes are not transactional here, so there is no taking them back.
            Command::Rollback { .. } | Command::RollbackTo(_) => {
                Err(SqlError::unsupported("ROLLBACK in the setup"))
            }
            _ => self.run_alone(request).map_or(Ok(Answer::default()), |reply| {
                reply.outcome.map_err(|failure| failure.error)
            }),
        }
    }

    fn measured_catalog(&self) -> Catalog {
        let mut catalog = self.schema.catalog.clone();
        for (at, heap) in self.state.heaps.iter().enumerate() {
            catalog.table_mut(TableId(at)).rows =
                heap.iter().filter(|(_, version)| version.ended.is_none()).count();
        }
        catalog
    }

    fn change_schema(&mut self, sql: &str) -> SqlResult<()> {
        let mut catalog = self.measured_catalog();
        let migrations =
            bind::apply_ddl(&parse::statement(sql)?, &mut catalog, &self.schema.locale)?;
        self.state.heaps.resize_with(catalog.tables.len(), Arc::default);
        let known = self.state.sequences.len();
        self.state
            .sequences
            .extend(catalog.sequences[known..].iter().map(|sequence| i128::from(sequence.start)));
        // Work so far is committed under the old schema, and an open block goes on under the new.
        let in_block = self.state.txn(0).is_some();
        self.run_setup(&Request::new("COMMIT"))?;
        self.schema = Arc::new(Schema::new(catalog, self.schema.locale.clone(), false));
        for migration in migrations {
            let (Migration::Rebuild(table) | Migration::Empty(table)) = migration;
            let kept = self
                .state
                .heap(table)
                .committed()
                .filter(|_| matches!(migration, Migration::Rebuild(_)));
            let rows = kept.map(|(_, version)| version.values.clone()).collect();
            exec::refill(&mut self.state, &self.schema, table, rows)?;
        }
        if in_block {
            self.run_setup(&Request::new("BEGIN"))?;
        }
        Ok(())
    }

    fn parse_row(&self, table: TableId, row: &TextRow) -> SqlResult<Row> {
        let cells = row.iter().zip(&self.schema.catalog.table(table).columns);
        cells
            .map(|(cell, column)| {
                cast::cast(
                    cell.as_deref().map_or(Value::Null, Value::text),
                    &column.declared,
                    Coercion::Explicit,
                    &self.schema.locale,
                )
            })
            .collect()
    }

    /// Puts rows in and out directly, past every constraint but the unique ones.
    fn force(&mut self, changes: &[RowChange]) -> SqlResult<()> {
        let mut unwanted: BTreeMap<TableId, BTreeMap<Row, usize>> = BTreeMap::new();
        let mut wanted = Vec::new();
        for change in changes {
            let table = self.schema.listed[change.table];
            if let Some(old) = &change.old {
                *unwanted
                    .entry(table)
                    .or_default()
                    .entry(self.parse_row(table, old)?)
                    .or_default() += 1;
            }
            wanted.extend(
                change
                    .new
                    .as_ref()
                    .map(|new| self.parse_row(table, new))
                    .transpose()?
                    .map(|row| (table, row)),
            );
        }
        for (table, mut rows) in unwanted {
            let mut take = |row: &Row| {
                rows.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
            };
            let found: Vec<_> = self
                .state
                .heap(table)
                .committed()
                .filter(|(_, version)| take(&version.values))
                .map(|(id, _)| id)
                .collect();
            found.into_iter().for_each(|id| self.state.heap_mut(table).remove(id));
        }
        exec::plant(&mut self.state, &self.schema, wanted)
    }

    fn only_session(&mut self) {
        self.end_sessions();
        self.state.sessions.push(Session::new(Isolation::ReadCommitted, false));
    }

    fn end_sessions(&mut self) {
        self.state.replica_paused_at = None;
        (0..self.state.sessions.len()).for_each(|session| self.state.abort(session));
        self.state.prune();
        (self.state.sessions, self.state.sleepers, self.state.locks, self.finished) =
            Default::default();
    }
}

impl Engine for Mvcc {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn load(&mut self, setup: &Setup) -> Result<std::result::Result<Loaded, SetupFailure>> {
        if let Some((_, state, loaded)) = self.pristine.as_deref().filter(|(known, ..)| {
            known.statements == setup.statements
                && known.manner == setup.manner
                && known.uses_clock == setup.uses_clock
        }) {
            if self.schema.log_writes != setup.log_writes {
                self.schema = Arc::new(Schema::new(
                    self.schema.catalog.clone(),
                    self.schema.locale.clone(),
                    setup.log_writes,
                ));
            }
            (self.state, self.finished) = (state.clone(), Vec::new());
            return Ok(Ok(loaded.clone()));
        }
        let locale = match setup.manner {
            Manner::Tester { transcript: true, .. } => Locale::regression().map_err(Error::new)?,
            _ => Locale::UTC,
        };
        self.pristine = None;
        self.schema = Arc::new(Schema::new(Catalog::default(), locale.clone(), false));
        self.state = State { clock: setup.uses_clock.then_some(0), ..State::default() };
        self.only_session();
        let mut answers = Vec::new();
        for (at, request) in setup.statements.iter().enumerate() {
            match self.run_setup(request) {
                Ok(answer) => answers.push(answer),
                Err(error) => return Ok(Err(SetupFailure(at, error))),
            }
        }
        self.end_sessions();
        self.schema = Arc::new(Schema::new(self.measured_catalog(), locale, setup.log_writes));
        let loaded = Loaded { tables: self.schema.describe(), answers, ..Loaded::default() };
        self.pristine = Some(Arc::new((setup.clone(), self.state.clone(), loaded.clone())));
        Ok(Ok(loaded))
    }

    fn open(&mut self, session: &SessionSpec) -> Result<SessionId> {
        self.state.sessions.push(Session::new(session.isolation, session.on_replica));
        Ok(self.state.sessions.len() - 1)
    }

    fn close_sessions(&mut self) -> Result<()> {
        self.end_sessions();
        Ok(())
    }

    fn start(&mut self, session: SessionId, request: &Request) -> Result<()> {
        self.run(session, request, Journal::default());
        Ok(())
    }

    fn settle(&mut self) -> Result<Vec<Event>> {
        self.resume_sleepers();
        let mut events: Vec<Event> =
            self.finished.drain(..).map(|(session, reply)| Event::Done(session, reply)).collect();
        events.extend(self.state.sleepers.iter().map(|&session| {
            if self.is_held(session)
                && (self.state.can_wake(session) || self.state.can_overtake(session))
            {
                Event::Released(session)
            } else {
                Event::Waiting(session, self.state.describe_wait(session))
            }
        }));
        Ok(events)
    }

    fn outwait(&mut self) -> Result<Vec<Event>> {
        let has_timeout = |session: &SessionId| self.state.timeout_error(*session).is_some();
        match self.state.sleepers.iter().copied().find(has_timeout) {
            Some(session) => self.time_out(session),
            None => self.settle(),
        }
    }

    fn time_out(&mut self, session: SessionId) -> Result<Vec<Event>> {
        if let Some(error) = self.state.timeout_error(session) {
            self.cancel(session, error, None);
        }
        self.settle()
    }

    fn wake(&mut self, session: SessionId) -> Result<Vec<Event>> {
        self.resume(session);
        self.settle()
    }

    fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>> {
        if !matches!(request.command, Command::Data | Command::LockTable) {
            return Ok(Ok(None));
        }
        Ok(self.schema.prepare(&request.sql, None).map(|prepared| {
            Some(
                prepared
                    .columns
                    .iter()
                    .flat_map(|columns| columns.iter())
                    .map(|column| column.name.clone())
                    .collect(),
            )
        }))
    }

    fn dump(&mut self) -> Result<Vec<Vec<TextRow>>> {
        let rows = |table: &TableId| {
            self.state
                .heap(*table)
                .committed()
                .map(|(_, version)| self.schema.print(&version.values))
                .collect()
        };
        Ok(self.schema.listed.iter().map(rows).collect())
    }

    fn evaluate(&mut self, changes: &[RowChange], request: &Request) -> Result<Option<Reply>> {
        crate::interrupt::check()?;
        let mut scratch = self.clone();
        scratch.only_session();
        if scratch.force(changes).is_err() {
            return Ok(None);
        }
        scratch.run_alone(&Request::new("BEGIN"));
        Ok(scratch.run_alone(request))
    }

    /// The clients' own dice pick whose statement comes next, so a seed repeats a whole history.
    fn swarm(&mut self, isolation: Isolation, clients: &mut dyn Clients) -> Result<()> {
        self.state.sessions = vec![Session::new(isolation, false); clients.count()];
        self.peak = Storage::default();
        let mut ready: Vec<(SessionId, Heard)> =
            (0..clients.count()).map(|client| (client, Heard::Nothing)).collect();
        while !ready.is_empty() {
            crate::interrupt::check()?;
            let (client, heard) = ready.swap_remove(clients.pick(ready.len()));
            if let Some(request) = clients.next(client, heard)? {
                self.run(client, &request, Journal::default());
                self.resume_sleepers();
            }
            ready.extend(
                self.finished
                    .drain(..)
                    .map(|(client, reply)| (client, Heard::Reply(reply.outcome))),
            );
            let versions = self.state.heaps.iter().map(|heap| heap.len()).sum();
            self.peak.versions = self.peak.versions.max(versions);
            self.peak.siread_locks = self.peak.siread_locks.max(self.state.ssi.lock_count());
        }
        Ok(())
    }

    fn peak_storage(&self) -> Option<Storage> {
        Some(self.peak)
    }

    fn inside(&self) -> Option<Inside> {
        let setup = self.pristine.as_ref()?.1.commits;
        Some(Inspector { state: &self.state, schema: &self.schema, setup }.inside())
    }

    fn fork(&self) -> Option<Box<dyn Engine + Send + Sync>> {
        Some(Box::new(self.clone()))
    }

    fn fingerprint(&self) -> Option<u128> {
        Some(digest(&self.state))
    }

    fn repeats_exactly(&self) -> bool {
        true
    }

    fn offers_replica(&self) -> bool {
        true
    }

    fn pause_replica(&mut self, paused: bool) -> Result<()> {
        self.state.replica_paused_at =
            paused.then(|| self.state.replica_paused_at.unwrap_or(self.state.commits));
        Ok(())
    }
}
