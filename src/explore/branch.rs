//! A run that is part of the way through one order.

use super::space::Space;
use super::tally::Judge;
use crate::engine::Engine;
use crate::error::Result;
use crate::lab::Player;

#[derive(Clone)]
pub struct Branch {
    pub player: Player,
    /// For each thread, how many of its steps have been made due.
    pub progress: Vec<usize>,
    pub schedule: Vec<usize>,
}

/// A branch with an engine of its own.
pub struct Fork {
    pub engine: Box<dyn Engine + Send + Sync>,
    pub branch: Branch,
}

impl Clone for Fork {
    fn clone(&self) -> Self {
        Self {
            engine: self.engine.fork().expect("a fork can be forked"),
            branch: self.branch.clone(),
        }
    }
}

impl Fork {
    /// For engines that can fork.
    pub fn start(judge: &Judge, engine: &mut dyn Engine) -> Result<Self> {
        let branch = Branch::start(judge, engine)?;
        Ok(Self { engine: engine.fork().expect("the caller has checked that it forks"), branch })
    }
}

impl Branch {
    pub fn start(judge: &Judge, engine: &mut dyn Engine) -> Result<Self> {
        judge.experiment.reset(engine)?;
        let mut player = Player::new(&judge.experiment, engine)?;
        judge.space.prelude.iter().try_for_each(|step| player.feed(engine, *step))?;
        Ok(Self {
            player,
            progress: vec![0; judge.space.threads.len()],
            schedule: judge.space.prelude.clone(),
        })
    }

    /// The threads that have steps left.
    pub fn unfinished(&self, space: &Space) -> Vec<usize> {
        (0..space.threads.len())
            .filter(|thread| self.progress[*thread] < space.threads[*thread].len())
            .collect()
    }

    /// The threads worth choosing. A waiting session's next step would only be put off, which
    /// gives the same run as an order that has it later.
    pub fn ready(&self, space: &Space) -> Vec<usize> {
        let mut threads = self.unfinished(space);
        threads.retain(|thread| {
            space.scenario.steps[space.threads[*thread][0]]
                .session
                .is_none_or(|session| !self.player.is_waiting(session))
        });
        threads
    }

    pub fn step(&mut self, space: &Space, engine: &mut dyn Engine, thread: usize) -> Result<()> {
        let step = space.threads[thread][self.progress[thread]];
        self.progress[thread] += 1;
        self.schedule.push(step);
        self.player.feed(engine, step)
    }

    /// Plays a thread up to and including its next step that another session could notice. The
    /// ones before that (a BEGIN, a guard, an assertion) give the same run wherever they stand.
    pub fn stride(&mut self, space: &Space, engine: &mut dyn Engine, thread: usize) -> Result<()> {
        loop {
            let shared = self.player.shared_steps();
            self.step(space, engine, thread)?;
            if self.player.shared_steps() != shared
                || self.progress[thread] == space.threads[thread].len()
            {
                return Ok(());
            }
        }
    }
}
