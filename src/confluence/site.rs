//! A database with its sessions' programs, which can be forked and played on.

use std::sync::Arc;

use super::changes::{self, Changes};
use super::outcome::{Failure, Flaw, Stretch};
use crate::digest::digest;
use crate::engine::{Engine, Fork, SessionId};
use crate::error::{Error, Result};
use crate::lab::{Experiment, Moment, Op, Player};
use crate::mvcc::Database;
use crate::scenario::{Action, Scenario, StepId, Unit};
use crate::sql::access::Orders;

pub struct Site {
    pub engine: Box<dyn Fork>,
    player: Player,
    /// For each session, the steps that it has yet to take, last first.
    ahead: Vec<Vec<StepId>>,
}

impl Clone for Site {
    fn clone(&self) -> Self {
        Self { engine: self.engine.fork(), player: self.player.clone(), ahead: self.ahead.clone() }
    }
}

impl Site {
    /// As the setup leaves it.
    pub fn first(experiment: &Experiment, engine: &mut dyn Engine) -> Result<Self> {
        experiment.reset(engine)?;
        experiment.check_steps(engine)?;
        let mut player = experiment.start(engine)?;
        player.await_cues();
        let forkable = engine.forkable();
        let engine = forkable.ok_or_else(|| Error::new("only a built-in engine can be copied"))?;
        let scenario = &experiment.scenario;
        let program =
            |session| Vec::from_iter(scenario.program(session)).into_iter().rev().collect();
        let ahead = scenario.sessions.indices().map(program).collect();
        let mut site = Self { engine: engine.fork(), player, ahead };
        site.engine.database_mut().start_lineage();
        Ok(site)
    }

    pub fn database(&self) -> &Database {
        self.engine.database()
    }

    pub fn fingerprint(&self) -> u128 {
        digest(&(self.engine.fingerprint(&Orders::new()), self.player.fingerprint()))
    }

    /// The sessions that have steps left.
    pub fn unfinished(&self) -> impl Iterator<Item = SessionId> {
        (0..self.ahead.len()).filter(|at| !self.ahead[*at].is_empty()).map(SessionId::new)
    }

    fn may_yet_write(&self, scenario: &Scenario, session: SessionId) -> bool {
        self.ahead[session.index()].iter().map(|step| &scenario.steps[*step]).any(|step| {
            matches!(step.action, Action::Retry)
                || step.statements().iter().any(|statement| statement.facts.may_write())
        })
    }

    /// Plays a session alone until it has committed changes other than `known`, or to its end.
    /// Gives all that then differs from the ancestor.
    pub fn advance(
        &mut self,
        scenario: &Scenario,
        session: SessionId,
        ancestor: &Self,
        known: &Changes,
    ) -> Result<Changes> {
        let changes = |site: &Self| changes::between(ancestor.database(), site.database(), session);
        self.engine.database_mut().release_locks_of_others(session);
        while let Some(step) = self.ahead[session.index()].pop() {
            self.player.feed(&mut *self.engine, step)?;
            while let Some((session, cue)) = self.player.cues().into_iter().next() {
                self.player.cue(&mut *self.engine, session, cue)?;
            }
            if !self.player.is_free(session) {
                let error = Error::new("this step waits for ever, though its session runs alone");
                return Err(error.at(&scenario.file, scenario.steps[step].span.clone()));
            }
            let may_pause = scenario.rules.unit != Some(Unit::Session)
                && !self.player.may_hold_locks(session)
                && self.may_yet_write(scenario, session);
            if let Some(changes) = may_pause.then(|| changes(self)).filter(|now| now != known) {
                return Ok(changes);
            }
        }
        self.engine.database_mut().roll_back(session);
        Ok(changes(self))
    }

    fn ops_since(&self, ancestor: &Self) -> &[Arc<Op>] {
        &self.player.trace().ops[ancestor.player.trace().ops.len()..]
    }

    /// What this session, the only one to have run, has sent since the ancestor.
    pub fn stretch(&self, session: SessionId, ancestor: &Self) -> Stretch {
        let ops = self.ops_since(ancestor);
        let sent = ops.iter().filter(|op| !op.sent.is_autocommit() && op.sent.step.is_some());
        Stretch {
            session,
            statements: sent
                .map(|op| (op.sent.request.sql.clone(), op.error().map(|error| error.code)))
                .collect(),
            is_last: self.ahead[session.index()].is_empty(),
        }
    }

    /// The first statement to have failed since the ancestor.
    pub fn failure(&self, ancestor: &Self) -> Option<Failure> {
        let ops = self.ops_since(ancestor);
        ops.iter().find_map(|op| Some(Failure { step: op.sent.step?, error: op.error()?.clone() }))
    }

    /// Whether the session has, since the ancestor, said itself that its run is no good.
    pub fn misbehaviour(&self, ancestor: &Self) -> Option<Flaw> {
        let moments = &self.player.trace().timeline[ancestor.player.trace().timeline.len()..];
        moments.iter().find_map(|moment| match moment {
            Moment::Asserted { step, held: false } => Some(Flaw::Assertion(*step)),
            Moment::GaveUp { .. } => Some(Flaw::GaveUp),
            _ => None,
        })
    }

    /// Whether a transaction that had written since the ancestor was never ended.
    pub fn left_a_write_open(&self, session: SessionId, ancestor: &Self) -> bool {
        let ops = self.ops_since(ancestor);
        let Some(last) = ops.last() else {
            return false;
        };
        !self.player.has_finished(session)
            && ops.iter().any(|op| op.wrote && op.sent.txn == last.sent.txn)
    }
}
