//! A run that is part of the way through one order, and the moves that it can make next.

use super::judge::Judge;
use super::space::Space;
use crate::engine::{Engine, Fork, SessionId};
use crate::error::Result;
use crate::lab::Player;
use crate::scenario::{Cue, Turn};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    /// The next step of this thread.
    Step(usize),
    Cue(SessionId, Cue),
}

/// How far an order strays from what a script without cues would do. Fewer sort first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Detours {
    /// Moves made ahead of a waiter that had been released. No server can be made to repeat one.
    pub overtakings: usize,
    pub all: usize,
}

/// The way by which a run got where it is.
#[derive(Clone)]
pub struct Path {
    pub detours: Detours,
    pub turns: Vec<Turn>,
}

#[derive(Clone)]
pub struct Branch {
    pub player: Player,
    /// For each thread, how many of its steps have been made due.
    pub progress: Vec<usize>,
    pub detours: Detours,
}

/// A branch with an engine of its own.
pub struct Forked {
    pub engine: Box<dyn Fork>,
    pub branch: Branch,
}

impl Clone for Forked {
    fn clone(&self) -> Self {
        Self { engine: self.engine.fork(), branch: self.branch.clone() }
    }
}

impl Forked {
    /// For engines that can fork.
    pub fn start(judge: &Judge, engine: &mut dyn Engine) -> Result<Self> {
        let branch = Branch::start(judge, engine)?;
        Ok(Self {
            engine: engine.forkable().expect("the caller has checked that it forks").fork(),
            branch,
        })
    }
}

impl Branch {
    pub fn start(judge: &Judge, engine: &mut dyn Engine) -> Result<Self> {
        let mut player = judge.experiment.start(engine)?;
        judge.space.prelude.iter().try_for_each(|step| player.feed(engine, *step))?;
        player.await_cues();
        Ok(Self {
            player,
            progress: vec![0; judge.space.threads.len()],
            detours: Detours::default(),
        })
    }

    pub fn path(&self) -> Path {
        Path { detours: self.detours, turns: self.player.turns().collect() }
    }

    /// Every move. Unless `prune` is set, a waiting session's next step is one, though it is only
    /// put off, which gives the same run as an order that has it later.
    pub fn moves(&self, space: &Space, prune: bool) -> Vec<Move> {
        let cues = self.player.cues();
        let can_step = |thread: &usize| {
            let only_waits =
                |session| cues.iter().all(|(own, cue)| *own != session || *cue == Cue::Timeout);
            self.progress[*thread] < space.threads[*thread].len()
                && space.session(*thread).is_none_or(|session| {
                    if prune { self.player.is_free(session) } else { only_waits(session) }
                })
        };
        let steps = (0..space.threads.len()).filter(can_step).map(Move::Step);
        steps.chain(cues.iter().map(|(session, cue)| Move::Cue(*session, *cue))).collect()
    }

    /// Makes one move.
    pub fn step(&mut self, space: &Space, engine: &mut dyn Engine, chosen: Move) -> Result<()> {
        self.note_detour(chosen);
        self.play(space, engine, chosen)
    }

    /// Makes a move, and goes on with its session up to and including the next one that another
    /// session could notice. The ones before that (a BEGIN, a guard, an assertion) give the same
    /// run wherever they stand.
    pub fn stride(&mut self, space: &Space, engine: &mut dyn Engine, mut next: Move) -> Result<()> {
        self.note_detour(next);
        let session = space.mover(next);
        loop {
            let shared = self.player.shared_steps();
            self.play(space, engine, next)?;
            let is_private = self.player.shared_steps() == shared;
            let own = is_private.then(|| {
                self.moves(space, true).into_iter().find(|other| space.mover(*other) == session)
            });
            let Some(following) = own.flatten() else { return Ok(()) };
            next = following;
        }
    }

    /// Makes all steps due that are left when no session can move.
    pub fn feed_the_rest(&mut self, space: &Space, engine: &mut dyn Engine) -> Result<()> {
        let rest =
            space.threads.iter().zip(&self.progress).flat_map(|(steps, done)| &steps[*done..]);
        rest.into_iter().try_for_each(|step| self.player.feed(engine, *step))
    }

    fn note_detour(&mut self, chosen: Move) {
        let cues = self.player.cues();
        let first = |wanted: fn(Cue) -> bool| {
            cues.iter()
                .find(|(_, cue)| wanted(*cue))
                .map(|(session, cue)| Move::Cue(*session, *cue))
        };
        let is_usual = first(|cue| cue != Cue::Timeout)
            .map_or(matches!(chosen, Move::Step(_)), |usual| usual == chosen);
        if !is_usual {
            self.detours.all += 1;
            self.detours.overtakings +=
                usize::from(first(|cue| cue == Cue::Wake).is_some_and(|wake| wake != chosen));
        }
    }

    fn play(&mut self, space: &Space, engine: &mut dyn Engine, chosen: Move) -> Result<()> {
        match chosen {
            Move::Step(thread) => {
                self.progress[thread] += 1;
                self.player.feed(engine, space.threads[thread][self.progress[thread] - 1])?
            }
            Move::Cue(session, cue) => self.player.cue(engine, session, cue)?,
        }
        // A waiter that nobody is left to overtake may as well go on at once.
        while let [(waiter, Cue::Wake)] = self.player.cues()[..]
            && (0..space.threads.len()).all(|thread| match space.session(thread) {
                Some(session) => session == waiter || self.player.is_spent(session),
                None => self.progress[thread] == space.threads[thread].len(),
            })
        {
            self.player.cue(engine, waiter, Cue::Wake)?;
        }
        Ok(())
    }
}
