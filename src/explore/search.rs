//! One search at one level, in the way that suits the engine.

use super::judge::{Judge, Keeps};
use super::reduction::Reduction;
use super::space::Space;
use super::symmetry::Symmetry;
use super::tally::Tally;
use super::{Options, enumerate, merge, retrace};
use crate::engine::{Engine, Level, TableInfo};
use crate::error::Result;

pub struct Searched<'a> {
    pub judge: Judge<'a>,
    pub tables: Vec<TableInfo>,
    pub reduction: Reduction,
    pub tally: Tally,
}

pub fn run<'a>(
    space: &'a Space,
    level: &'static Level,
    engine: &mut dyn Engine,
    options: Options,
) -> Result<Searched<'a>> {
    let mut judge = Judge::new(space, level, engine, options.cancel);
    judge.experiment.wants_accesses |= options.prune;
    let loaded = judge.experiment.reset(engine)?;
    let symmetry = if options.prune {
        Symmetry::of(space, engine, &loaded.tables)?
    } else {
        Symmetry::default()
    };
    judge.experiment.check_steps(engine)?;
    judge.distrusts_idle_writes = loaded.log_alters_idle_writes;
    judge.distrusts_log = loaded.log_alters_replace && space.scenario.has_replace();
    judge.disregarded = options.disregarded.to_vec();
    judge.keeps = Keeps {
        signature: !symmetry.is_empty(),
        spelling: options.lists_outcomes,
        example: options.saves_outcomes > 0,
    };

    let mut reduction = Reduction::new(space, &loaded.tables, symmetry);
    let bound =
        if options.prune { options.bound(engine) } else { options.max_runs.unwrap_or(usize::MAX) };
    let mut tally = match (engine.is_deterministic(), options.prune) {
        (true, true) => merge::search(&judge, &mut reduction, engine, bound, options),
        (true, false) if options.max_runs.is_none() => enumerate::search(&judge, engine, options),
        _ => retrace::search(&judge, &mut reduction, engine, bound, options),
    }?;
    tally.add_images(space, &reduction.symmetry.generators(space));
    for simplest in tally.simplest.values_mut() {
        *simplest = simplest.regrouped(space, &reduction.dependence);
    }
    Ok(Searched { judge, tables: loaded.tables, reduction, tally })
}
