//! Explore and Advise, on the engines that the page shows.
//!
//! A page stops a search by ending its process or worker, which can then say no more. So a search
//! goes in rounds, each with a bound several times the last, and reports after each.

use std::sync::atomic::{AtomicU64, Ordering};

use bytesize::ByteSize;
use itertools::Itertools;

use super::request::{as_sql, in_turns, space_of, with_permutation};
use super::{Engines, Fragment, Listener, Message, Request};
use crate::advise;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::explore::{self, Exploration, Options, Stop};
use crate::report::html::classroom::Column;
use crate::report::html::findings::{self, Searched};
use crate::scenario::{Scenario, Script, Turn};
use crate::sql::command::Isolation;

const BOUNDS_IN_MEMORY: [usize; 3] = [50, 500, 5_000];
const BOUNDS_ON_A_SERVER: [usize; 3] = [10, 70, 500];
const MOST_MEMORY: ByteSize = ByteSize::mb(600);

fn bounds(column: &Column) -> [usize; 3] {
    if column.is_built_in() { BOUNDS_IN_MEMORY } else { BOUNDS_ON_A_SERVER }
}

fn options<'a>(
    bound: usize,
    cancel: &'a Cancel,
    progress: &'a (dyn Fn(u64) + Sync),
) -> Options<'a> {
    Options {
        max_runs: Some(bound),
        max_memory: MOST_MEMORY,
        drops_sessions: false,
        progress,
        ..Options::new(cancel)
    }
}

/// Tells of the work done whenever that has grown by a tenth.
fn counter<'a>(column: &'a Column, tell: Listener<'a>) -> impl Fn(u64) + Sync + 'a {
    let (done, next) = (AtomicU64::new(0), AtomicU64::new(0));
    move |more| {
        let done = more + done.fetch_add(more, Ordering::Relaxed);
        if done >= next.load(Ordering::Relaxed) {
            next.store(done + done / 10 + 1, Ordering::Relaxed);
            tell(Message::Progress(format!("Searching {}: {done} tried", column.label())));
        }
    }
}

fn columns(request: &Request, engines: &Engines, scenario: &Scenario) -> Result<Vec<Column>> {
    Ok(engines
        .columns(&request.columns, Some(scenario))?
        .into_iter()
        .unique_by(Column::id)
        .collect())
}

fn check_consent(request: &Request, column: &Column) -> Result<()> {
    if request.armed || column.is_built_in() {
        return Ok(());
    }
    Err(Error::new(format!(
        "this scenario came in a link, and has not run on {} yet",
        column.engine
    ))
    .help("read it, and press the button in that column"))
}

pub(super) fn explore(
    request: &Request,
    engines: &mut Engines,
    cancel: &Cancel,
    tell: Listener,
) -> Result<Fragment> {
    let script = request.script()?;
    let space = space_of(script.clone())?;
    let mut all = columns(request, engines, &space.scenario)?
        .into_iter()
        .map(|column| Searched { column, outcome: None })
        .collect_vec();
    let in_order = |turns: &[Turn]| match &script {
        Script::Spec(spec) if let Some(steps) = spec.permutation(turns) => {
            Ok(with_permutation(&spec.base.file.text, steps))
        }
        _ => in_turns(&space.scenario, turns),
    };
    let render = |all: &[Searched]| findings::explorations(all, in_order);
    for round in 0..BOUNDS_IN_MEMORY.len() {
        for at in 0..all.len() {
            let Searched { column, outcome } = &all[at];
            let is_open = |last: &Result<Exploration>| {
                last.as_ref().is_ok_and(|last| last.stop == Some(Stop::Bound))
            };
            if !outcome.as_ref().is_none_or(is_open) {
                continue;
            }
            tell(Message::Partial(render(&all)?.into_string()));
            let progress = counter(column, tell);
            let options = options(bounds(column)[round], cancel, &progress);
            let found = check_consent(request, column).and_then(|()| {
                engines.lend(&column.engine, cancel, |engine| {
                    explore::explore(&space, column.level, engine, options)
                })
            });
            drop(progress);
            cancel.check()?;
            all[at].outcome = Some(found);
        }
    }
    Ok(render(&all)?.into())
}

pub(super) fn advise(
    request: &Request,
    engines: &mut Engines,
    cancel: &Cancel,
    tell: Listener,
) -> Result<Fragment> {
    let scenario = as_sql(&space_of(request.script()?)?.scenario)?;
    let column = columns(request, engines, &scenario)?.swap_remove(0);
    check_consent(request, &column)?;
    // Advice is for a real database, and none has a level above serializable.
    let mut levels = column.profile.levels_or_default(&[])?;
    levels.retain(|level| level.isolation <= Isolation::Serializable);
    let progress = counter(&column, tell);
    let mut try_within = |bound| {
        let options = options(bound, cancel, &progress);
        let advice = engines.lend(&column.engine, cancel, |engine| {
            advise::advise(&scenario, column.level, &levels, engine, options)
        })?;
        let varied = advice
            .trials
            .iter()
            .flat_map(|trial| &trial.variations)
            .map(|varied| &varied.exploration);
        let mut searches = advice.trials.iter().map(|trial| &trial.exploration).chain(varied);
        let is_open = searches.any(|search| search.stop == Some(Stop::Bound));
        cancel.check().map(|()| (findings::advice(&advice, &column), is_open))
    };
    let [_, first, last] = bounds(&column);
    match try_within(first)? {
        (markup, false) => Ok(markup.into()),
        (markup, true) => {
            tell(Message::Partial(markup.into_string()));
            Ok(try_within(last)?.0.into())
        }
    }
}
