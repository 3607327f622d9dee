//! The search for engines that cannot fork: each run starts again from the setup.
//!
//! A tree records the choices made so far, so that no order is played twice and the search knows
//! when it has played them all. Choices are drawn at random, so a bounded search is spread evenly.

use std::collections::BTreeMap;

use super::Options;
use super::branch::{Branch, Move};
use super::judge::Judge;
use super::tally::Tally;
use crate::engine::Engine;
use crate::error::Result;

#[derive(Default)]
struct Choices {
    tried: BTreeMap<Move, Choices>,
    exhausted: bool,
}

struct Walk<'a> {
    judge: &'a Judge<'a>,
    engine: &'a mut dyn Engine,
    prune: bool,
    rng: &'a mut fastrand::Rng,
    /// The chance of staying with the same thread, which favours simple schedules.
    inertia: f64,
}

pub fn search(
    judge: &Judge,
    engine: &mut dyn Engine,
    max_runs: usize,
    options: Options,
) -> Result<Tally> {
    let (mut root, mut tally, mut rng) =
        (Choices::default(), Tally::default(), fastrand::Rng::with_seed(0));
    while !root.exhausted && (tally.runs as usize) < max_runs {
        let inertia = [0.0, 0.6][tally.runs as usize % 2];
        let played = Branch::start(judge, engine).and_then(|branch| {
            Walk { judge, engine, prune: options.prune, rng: &mut rng, inertia }
                .onward(&mut root, branch, None)
        });
        if options.cancel.is_requested() {
            return Ok(Tally { cut_short: true, ..tally });
        }
        tally = tally.plus(played?);
        (options.progress)(1);
    }
    Ok(Tally { cut_short: !root.exhausted, ..tally })
}

impl Walk<'_> {
    fn onward(
        &mut self,
        here: &mut Choices,
        mut branch: Branch,
        last: Option<Move>,
    ) -> Result<Tally> {
        let space = self.judge.space;
        let moves = branch.moves(space, self.prune);
        let is_open =
            |here: &Choices, next: &Move| here.tried.get(next).is_none_or(|below| !below.exhausted);
        let open: Vec<Move> = moves.iter().copied().filter(|next| is_open(here, next)).collect();
        let same_session = open
            .iter()
            .copied()
            .find(|next| last.is_some_and(|last| space.mover(last) == space.mover(*next)));
        let stay = same_session.filter(|_| self.rng.f64() < self.inertia);
        // After a race on the server, a path may lead where everything has been tried.
        let Some(next) = stay.or_else(|| self.rng.choice(open)).or(moves.first().copied()) else {
            here.exhausted = true;
            let path = branch.path();
            return self.judge.finish(self.engine, branch, path);
        };
        if self.prune {
            branch.stride(space, self.engine, next)?
        } else {
            branch.step(space, self.engine, next)?
        }
        let tally = self.onward(here.tried.entry(next).or_default(), branch, Some(next))?;
        here.exhausted = !moves.iter().any(|next| is_open(here, next));
        Ok(tally)
    }
}
