//! Playing one permutation of a `.spec` file by isolationtester's rules: every step is sent, in
//! the given order, and markers decide when a step counts as complete.

use std::collections::VecDeque;
use std::sync::Arc;

use super::trace::{Op, Trace};
use super::{Experiment, Recorder};
use crate::engine::{Answer, Engine, Request, Runner, SessionId, SessionSpec, Setup};
use crate::error::{Error, Result};
use crate::scenario::{Action, Fixture, Marker, Statement};
use crate::sql::command::{Command, Isolation};
use crate::sql::{SqlError, SqlState};

/// What isolationtester would print, in its order.
pub enum Line {
    Step { step: usize, waiting: bool },
    Completed(usize),
    Rows(Answer),
    Error(SqlError),
    Notice(SessionId, String),
}

struct Tester<'a> {
    engine: &'a mut dyn Engine,
    recorder: Recorder,
    sessions: Vec<Client>,
    /// The sessions whose steps have been reported as waiting, oldest first.
    waiting: Vec<SessionId>,
    lines: Vec<Line>,
    /// A transcript prints any error, as the tool does. A run that gets verdicts refuses mistakes.
    is_transcript: bool,
}

#[derive(Default)]
struct Client {
    /// The step that has been sent and not yet reported as complete.
    active: Option<usize>,
    unsent: VecDeque<Statement>,
    has_several: bool,
    /// Several statements in one step share a transaction, unless they manage their own.
    in_implicit_block: bool,
    /// Notices that come before the step's own line, and the results that come after it.
    early: Vec<Line>,
    results: Vec<Line>,
    notices_seen: usize,
    notices_at_start: Vec<usize>,
}

pub fn play(experiment: &Experiment, engine: &mut dyn Engine, has_log: bool) -> Result<Trace> {
    let mut tester = Tester::new(experiment, engine, false, has_log)?;
    tester.play()?;
    tester.recorder.roll_back_open_transactions(tester.engine)?;
    Ok(tester.recorder.trace)
}

/// Plays a permutation between its setup and teardown, with no write log and no verdicts.
pub fn transcript(experiment: &Experiment, engine: &mut dyn Engine) -> Result<Vec<Line>> {
    let scenario = &experiment.scenario;
    let fixture = scenario.fixture.clone().unwrap_or_default();
    let runner = Runner::Tester { spec: scenario.name.clone(), transcript: true };
    let loaded = experiment.load(engine, &Setup { runner, ..experiment.setup.clone() })?;
    let mut tester = Tester::new(experiment, engine, true, false)?;
    tester
        .lines
        .extend(fixture.setup_ends.iter().map(|end| Line::Rows(loaded.answers[*end].clone())));
    tester.play()?;
    let mut lines = tester.lines;
    // The next load empties the database anyway, so the teardown matters only for what it prints.
    if fixture.teardown.last().is_some_and(|last| last.command == Command::Data) {
        engine.close_sessions()?;
        let session = engine.open(&SessionSpec {
            name: "",
            isolation: Isolation::ReadCommitted,
            on_replica: false,
        })?;
        let replies = fixture
            .teardown
            .iter()
            .map(|statement| engine.run_alone(session, &statement.request()))
            .collect::<Result<Vec<_>>>()?;
        lines.extend(
            replies
                .into_iter()
                .last()
                .flatten()
                .and_then(|reply| reply.outcome.ok())
                .map(Line::Rows),
        );
    }
    Ok(lines)
}

impl<'a> Tester<'a> {
    fn new(
        experiment: &Experiment,
        engine: &'a mut dyn Engine,
        is_transcript: bool,
        has_log: bool,
    ) -> Result<Self> {
        experiment.open_sessions(engine, true)?;
        let recorder = Recorder::new(experiment, engine.identity().profile.dialect, has_log);
        let sessions = recorder.sessions.iter().map(|_| Client::default()).collect();
        Ok(Self {
            engine,
            recorder,
            sessions,
            waiting: Vec::new(),
            lines: Vec::new(),
            is_transcript,
        })
    }

    fn play(&mut self) -> Result<()> {
        let scenario = self.recorder.scenario.clone();
        let fixture: Arc<Fixture> = scenario.fixture.clone().unwrap_or_default();
        self.run_blocks(&fixture.session_setups, true)?;
        for (step, written) in scenario.steps.iter().enumerate() {
            let session = written.session.unwrap_or_default();
            self.await_completion(session)?;
            self.sessions[session].notices_at_start =
                self.sessions.iter().map(|client| client.notices_seen).collect();
            self.send(session, Some(step), written.statements())?;
            let waits =
                self.markers(step).contains(&Marker::WaitsOnce) || !self.is_complete(session);
            self.lines.push(Line::Step { step, waiting: waits });
            if !waits {
                self.report(session);
            }
            self.report_completed();
            self.waiting.extend(waits.then_some(session));
        }
        while let Some(&session) = self.waiting.first() {
            self.await_completion(session)?;
        }
        self.run_blocks(&fixture.session_teardowns, false)
    }

    /// Runs each session's setup or teardown. Only its last result is printed.
    fn run_blocks(&mut self, blocks: &[Vec<Statement>], must_succeed: bool) -> Result<()> {
        for (session, block) in blocks.iter().enumerate().filter(|(_, block)| !block.is_empty()) {
            self.send(session, None, block)?;
            while self.recorder.is_waiting(session) {
                self.outwait()?;
            }
            let client = &mut self.sessions[session];
            let last = client.results.pop();
            self.lines.extend(
                client.early.drain(..).chain(
                    client.results.drain(..).filter(|line| matches!(line, Line::Notice(..))),
                ),
            );
            match last {
                Some(Line::Error(error)) if must_succeed => {
                    return Err(self.recorder.scenario.mistake(&block[0].sql, &error));
                }
                last => self.lines.extend(last),
            }
        }
        Ok(())
    }

    fn markers(&self, step: usize) -> &[Marker] {
        match &self.recorder.scenario.steps[step].action {
            Action::Verbatim { markers, .. } => markers,
            _ => &[],
        }
    }

    fn send(
        &mut self,
        session: SessionId,
        step: Option<usize>,
        statements: &[Statement],
    ) -> Result<()> {
        let client = &mut self.sessions[session];
        (client.active, client.unsent, client.has_several) =
            (step, statements.iter().cloned().collect(), statements.len() > 1);
        self.pump()
    }

    /// Sends the rest of each step that is under way, until all are done or waiting.
    fn pump(&mut self) -> Result<()> {
        let has_more = |this: &Self, session: &SessionId| {
            !this.recorder.is_waiting(*session)
                && (this.sessions[*session].in_implicit_block
                    || !this.sessions[*session].unsent.is_empty())
        };
        while let Some(session) = (0..self.sessions.len()).find(|session| has_more(self, session)) {
            let (client, in_block) =
                (&mut self.sessions[session], self.recorder.sessions[session].block.is_some());
            let request = match client.unsent.front().map(|next| &next.command) {
                None => Request::new("COMMIT"),
                Some(Command::Data | Command::Schema | Command::LockTable)
                    if client.has_several && !in_block =>
                {
                    client.in_implicit_block = true;
                    Request::new("BEGIN")
                }
                Some(Command::Begin(_)) if client.in_implicit_block => {
                    client.in_implicit_block = false;
                    client.unsent.pop_front();
                    continue;
                }
                Some(_) => client
                    .unsent
                    .pop_front()
                    .map_or_else(|| Request::new(""), |statement| statement.request()),
            };
            client.in_implicit_block &= !request.command.ends_transaction();
            let finished = self.recorder.send(self.engine, session, client.active, request)?;
            self.collect(&finished)?;
        }
        Ok(())
    }

    fn collect(&mut self, finished: &[Arc<Op>]) -> Result<()> {
        let is_refusal = |op: &&Arc<Op>| {
            !self.is_transcript
                || (self.engine.is_deterministic()
                    && op.error().is_some_and(|error| error.code != SqlState::UNDEFINED_TABLE))
        };
        self.recorder
            .refuse_mistakes(&finished.iter().filter(is_refusal).cloned().collect::<Vec<_>>())?;
        for (session, (client, connection)) in
            self.sessions.iter_mut().zip(&mut self.recorder.sessions).enumerate()
        {
            client.notices_seen += connection.notices.len();
            let lines =
                if client.results.is_empty() { &mut client.early } else { &mut client.results };
            lines.extend(connection.notices.drain(..).map(|notice| Line::Notice(session, notice)));
        }
        for op in finished {
            let client = &mut self.sessions[op.sent.session];
            match &op.reply.outcome {
                Ok(_)
                    if client.in_implicit_block
                        && matches!(op.sent.request.command, Command::Begin(_)) => {}
                Ok(answer) => client.results.push(Line::Rows(answer.clone())),
                Err(failure) => {
                    client.results.push(Line::Error(failure.error.clone()));
                    client.unsent.clear();
                }
            }
        }
        Ok(())
    }

    fn outwait(&mut self) -> Result<()> {
        let finished = self.recorder.outwait(self.engine)?;
        self.collect(&finished)?;
        self.pump()
    }

    /// Looks at a session, which is when its notices get printed.
    fn is_complete(&mut self, session: SessionId) -> bool {
        self.lines.append(&mut self.sessions[session].early);
        let client = &self.sessions[session];
        let holds_back = |marker: &Marker| match marker {
            Marker::WaitsOnce => false,
            Marker::After { session, step } => self.sessions[*session]
                .active
                .is_some_and(|active| self.recorder.scenario.steps[active].name() == Some(step)),
            Marker::AfterNotices { session, count } => {
                let other = &self.sessions[*session];
                other.notices_seen - other.early.len() < client.notices_at_start[*session] + count
            }
        };
        !self.recorder.is_waiting(session)
            && !client.active.is_some_and(|step| self.markers(step).iter().any(holds_back))
    }

    fn report(&mut self, session: SessionId) {
        self.sessions[session].active = None;
        self.lines.append(&mut self.sessions[session].results);
    }

    fn report_if_complete(&mut self, session: SessionId) {
        if self.is_complete(session) {
            self.lines.extend(self.sessions[session].active.map(Line::Completed));
            self.report(session);
            self.waiting.retain(|waiting| *waiting != session);
        }
    }

    /// Reporting one step can satisfy another's marker, so this goes round until nothing changes.
    fn report_completed(&mut self) {
        let mut printed = None;
        while printed.replace(self.lines.len()) != Some(self.lines.len()) {
            self.waiting.clone().into_iter().for_each(|session| self.report_if_complete(session));
        }
    }

    fn await_completion(&mut self, session: SessionId) -> Result<()> {
        while self.sessions[session].active.is_some() {
            if self.recorder.is_waiting(session) {
                self.outwait()?;
                continue;
            }
            self.report_if_complete(session);
            self.report_completed();
            if self.sessions[session].active.is_some() {
                self.outwait().map_err(|error: Error| {
                    error.help("a step's marker waits for something that does not happen")
                })?;
            }
        }
        Ok(())
    }
}
