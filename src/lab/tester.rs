//! isolationtester's view of a permutation of a `.spec` file: when a step counts as complete, which
//! markers can put off, and in what order results and notices are printed. A [`Player`] plays it.

use std::sync::Arc;

use index_vec::IndexVec;

use super::trace::{Sender, Trace};
use super::{Experiment, Player};
use crate::engine::{Answer, Engine, Runner, SessionId, SessionSpec, Setup};
use crate::error::{Error, Result};
use crate::scenario::{Action, Fixture, Marker, Scenario, Statement, StepId};
use crate::sql::command::Command;
use crate::sql::{SqlError, SqlState};

/// What isolationtester would print, in its order.
pub enum Line {
    Step { step: StepId, waiting: bool },
    Completed(StepId),
    Rows(Answer),
    Error(SqlError),
    Notice(SessionId, String),
}

struct Tester<'a> {
    engine: &'a mut dyn Engine,
    scenario: Arc<Scenario>,
    player: Player,
    sessions: IndexVec<SessionId, Client>,
    /// The sessions whose steps have been reported as waiting, oldest first.
    waiting: Vec<SessionId>,
    lines: Vec<Line>,
    /// How many of the trace's ops and notices have been dealt out to their sessions.
    ops_seen: usize,
    notices_seen: usize,
}

#[derive(Default)]
struct Client {
    /// The step that has been sent and not yet reported as complete.
    active: Option<StepId>,
    /// Notices that come before the step's own line, and the results that come after it.
    early: Vec<Line>,
    results: Vec<Line>,
    notices_seen: usize,
    notices_at_start: IndexVec<SessionId, usize>,
}

pub fn play(experiment: &Experiment, engine: &mut dyn Engine, has_log: bool) -> Result<Trace> {
    let mut tester = Tester::new(experiment, engine, has_log, |_| false)?;
    tester.play()?;
    tester.player.finish(tester.engine)
}

/// Plays a permutation between its setup and teardown, with no write log and no verdicts.
pub fn transcript(experiment: &Experiment, engine: &mut dyn Engine) -> Result<Vec<Line>> {
    let scenario = &experiment.scenario;
    let fixture = scenario.fixture.clone().unwrap_or_default();
    let runner = Runner::Tester { spec: scenario.name.clone(), transcript: true };
    let loaded = experiment.load(engine, &Setup { runner, ..experiment.setup.clone() })?;
    // A transcript prints any error, as the tool does. The built-in engine's may be its own limits.
    let tolerates: fn(&SqlError) -> bool = match engine.is_deterministic() {
        true => |error| error.code == SqlState::UNDEFINED_TABLE,
        false => |_| true,
    };
    let mut tester = Tester::new(experiment, engine, false, tolerates)?;
    tester
        .lines
        .extend(fixture.setup_ends.iter().map(|end| Line::Rows(loaded.answers[*end].clone())));
    tester.play()?;
    let mut lines = tester.lines;
    // The next load empties the database anyway, so the teardown matters only for what it prints.
    if fixture.teardown.last().is_some_and(|last| last.command == Command::Data) {
        engine.close_sessions()?;
        let session = engine.open(&SessionSpec::OWN)?;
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
        has_log: bool,
        tolerates: fn(&SqlError) -> bool,
    ) -> Result<Self> {
        let scenario = experiment.scenario.clone();
        Ok(Self {
            player: experiment.player(engine, has_log)?.tolerating(tolerates),
            sessions: scenario.sessions.iter().map(|_| Client::default()).collect(),
            engine,
            scenario,
            waiting: Vec::new(),
            lines: Vec::new(),
            ops_seen: 0,
            notices_seen: 0,
        })
    }

    fn play(&mut self) -> Result<()> {
        let scenario = self.scenario.clone();
        let fixture: Arc<Fixture> = scenario.fixture.clone().unwrap_or_default();
        self.run_blocks(&fixture.session_setups, true)?;
        for (step, written) in scenario.steps.iter_enumerated() {
            let session = written.session.unwrap_or_default();
            self.await_completion(session)?;
            self.sessions[session].notices_at_start =
                self.sessions.iter().map(|client| client.notices_seen).collect();
            self.sessions[session].active = Some(step);
            self.player.feed(self.engine, step)?;
            self.collect();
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
    fn run_blocks(
        &mut self,
        blocks: &IndexVec<SessionId, Vec<Statement>>,
        must_succeed: bool,
    ) -> Result<()> {
        for (session, block) in blocks.iter_enumerated().filter(|(_, block)| !block.is_empty()) {
            self.player.feed_block(self.engine, session, block)?;
            self.collect();
            while !self.player.is_free(session) {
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
                    return Err(self.scenario.mistake(&block[0].sql, &error));
                }
                last => self.lines.extend(last),
            }
        }
        Ok(())
    }

    fn markers(&self, step: StepId) -> &[Marker] {
        match &self.scenario.steps[step].action {
            Action::Verbatim { markers, .. } => markers,
            _ => &[],
        }
    }

    /// Deals out what has happened since the last look.
    fn collect(&mut self) {
        let Trace { ops, notices, .. } = self.player.trace();
        for at in self.ops_seen..=ops.len() {
            for notice in notices[self.notices_seen..].iter().take_while(|notice| notice.at <= at) {
                let client = &mut self.sessions[notice.session];
                let lines =
                    if client.results.is_empty() { &mut client.early } else { &mut client.results };
                lines.push(Line::Notice(notice.session, notice.text.clone()));
                client.notices_seen += 1;
                self.notices_seen += 1;
            }
            let Some(op) = ops.get(at) else { break };
            let results = &mut self.sessions[op.sent.session].results;
            match &op.reply.outcome {
                Ok(_)
                    if op.sent.sender == Sender::ImplicitBlock
                        && !op.sent.request.command.ends_transaction() => {}
                Ok(answer) => results.push(Line::Rows(answer.clone())),
                Err(failure) => results.push(Line::Error(failure.error.clone())),
            }
        }
        self.ops_seen = ops.len();
    }

    fn outwait(&mut self) -> Result<()> {
        self.player.outwait(self.engine).map(|()| self.collect())
    }

    /// Looks at a session, which is when its notices get printed.
    fn is_complete(&mut self, session: SessionId) -> bool {
        self.lines.append(&mut self.sessions[session].early);
        let client = &self.sessions[session];
        let holds_back = |marker: &Marker| match marker {
            Marker::WaitsOnce => false,
            Marker::After { session, step } => self.sessions[*session]
                .active
                .is_some_and(|active| self.scenario.steps[active].name() == Some(step)),
            Marker::AfterNotices { session, count } => {
                let other = &self.sessions[*session];
                other.notices_seen - other.early.len() < client.notices_at_start[*session] + count
            }
        };
        self.player.is_free(session)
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
            if !self.player.is_free(session) {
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
