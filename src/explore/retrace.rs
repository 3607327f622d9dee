//! The search for engines that cannot fork: each run starts again from the setup.
//!
//! A tree records the choices made so far, so that no order is played twice and the search knows
//! when it has played them all. Choices are drawn at random, so a bounded search is spread evenly.

use std::collections::BTreeMap;

use super::Options;
use super::branch::Branch;
use super::tally::{Judge, Tally};
use crate::engine::Engine;
use crate::error::Result;
use crate::interrupt;

#[derive(Default)]
struct Choices {
    /// By thread.
    tried: BTreeMap<usize, Choices>,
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
        if interrupt::is_raised() {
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
        last: Option<usize>,
    ) -> Result<Tally> {
        let space = self.judge.space;
        let threads = if self.prune { branch.ready(space) } else { branch.unfinished(space) };
        let is_open = |here: &Choices, thread: &usize| {
            here.tried.get(thread).is_none_or(|below| !below.exhausted)
        };
        let open: Vec<usize> =
            threads.iter().copied().filter(|thread| is_open(here, thread)).collect();
        let stay = last.filter(|last| open.contains(last) && self.rng.f64() < self.inertia);
        // After a race on the server, a path may lead where everything has been tried.
        let Some(thread) = stay.or_else(|| self.rng.choice(open)) else {
            here.exhausted = true;
            return self.judge.finish(self.engine, branch);
        };
        if self.prune {
            branch.stride(space, self.engine, thread)?
        } else {
            branch.step(space, self.engine, thread)?
        }
        let tally = self.onward(here.tried.entry(thread).or_default(), branch, Some(thread))?;
        here.exhausted = !threads.iter().any(|thread| is_open(here, thread));
        Ok(tally)
    }
}
