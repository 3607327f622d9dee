//! Whether a serial order fits only because its keys and times run backwards.
//!
//! A replay gives each statement the keys and times that it drew in the run, so that rows can be
//! compared. Played as b then a, a may then get a lower key than b, as no real run of b then a
//! would. That is harmless while keys are only names. It is not once a program ranks them, as with
//! `max(id)`. So the order is played with the draws ranked as in the run, and ranked as they would
//! really come, and both must give the same up to renaming.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::compare::{Agreement, Renaming};
use crate::engine::{Draw, Engine, SessionId, TextRow};
use crate::error::Result;
use crate::lab::Experiment;
use crate::lab::trace::Trace;
use crate::scenario::StepId;

/// Keys are moved this far up, where they can be told from other numbers.
const KEY_OFFSET: i64 = 20_011;
/// A statement that inserts several rows takes the keys that follow the one which it drew.
const KEY_SPACING: i64 = 50;

type Drawn = (SessionId, Draw);

pub fn agree_in_real_order(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    trace: &Trace,
    order: &[SessionId],
) -> Result<Agreement> {
    let of = |session: &SessionId| {
        let own = trace.ops.iter().filter(|op| op.sent.session == *session);
        own.flat_map(|op| op.reply.draws.iter().map(|draw| (op.sent.session, *draw))).collect_vec()
    };
    let in_order = |is_wanted: fn(&Draw) -> bool| {
        order.iter().flat_map(of).filter(|(_, draw)| is_wanted(draw)).unique().collect_vec()
    };
    let (keys, times) = (in_order(Draw::is_key), in_order(Draw::is_time));
    let runs_backwards = |drawn: &[Drawn]| {
        drawn.iter().array_combinations().any(|[(a, first), (b, later)]| {
            a != b
                && (first.is_time() || first.counter == later.counter)
                && first.value > later.value
        })
    };
    if !runs_backwards(&keys) && !runs_backwards(&times) {
        return Ok(Agreement::Same);
    }
    let ranked =
        |drawn: &[Drawn]| drawn.iter().copied().sorted_by_key(|(_, draw)| draw.value).collect_vec();
    let first_key =
        keys.iter().map(|(_, draw)| draw.value).max().unwrap_or(0).saturating_add(KEY_OFFSET);
    let key_values =
        (0..keys.len() as i64).map(|rank| first_key.saturating_add(rank * KEY_SPACING));
    let time_values = ranked(&times).into_iter().map(|(_, draw)| draw.value);
    let mut play = |keys: Vec<Drawn>, times: Vec<Drawn>| {
        let values: Vec<(Drawn, i64)> = keys
            .iter()
            .copied()
            .zip(key_values.clone())
            .chain(times.into_iter().zip(time_values.clone()))
            .collect();
        let name = |number: &str| {
            let past = number.parse::<i64>().ok()?.checked_sub(first_key)?;
            let (session, draw) = keys.get(usize::try_from(past.div_euclid(KEY_SPACING)).ok()?)?;
            Some(format!("<{session} {} {} {}>", draw.counter, draw.value, past % KEY_SPACING))
        };
        let results = results(experiment, engine, order, pins(trace, &values));
        results.map(|results| {
            results
                .into_iter()
                .map(|rows| rows.iter().map(|row| renamed(row, name)).collect_vec())
                .collect_vec()
        })
    };
    let (as_run, as_real) =
        (play(ranked(&keys), ranked(&times))?, play(keys.clone(), times.clone())?);
    Ok(match Renaming::new(experiment.volatility.clone()).tables(&as_run, &as_real) {
        // What is computed from a time differs with the time, whatever its rank.
        Agreement::Unsure(_) if !runs_backwards(&keys) => Agreement::Same,
        agreement => agreement,
    })
}

/// By step, its draws with these values put in.
fn pins(trace: &Trace, values: &[(Drawn, i64)]) -> BTreeMap<StepId, Vec<Draw>> {
    let pinned = |session: SessionId, draw: Draw| {
        values
            .iter()
            .find(|(drawn, _)| *drawn == (session, draw))
            .map_or(draw, |(_, value)| Draw { value: *value, ..draw })
    };
    let ops = trace.ops.iter().filter(|op| !op.sent.is_autocommit());
    ops.filter_map(|op| {
        Some((
            op.sent.step?,
            op.reply.draws.iter().map(|draw| pinned(op.sent.session, *draw)).collect(),
        ))
    })
    .collect()
}

/// The final tables, and then each step's rows and count.
fn results(
    experiment: &Experiment,
    engine: &mut dyn Engine,
    order: &[SessionId],
    pins: BTreeMap<StepId, Vec<Draw>>,
) -> Result<Vec<Vec<TextRow>>> {
    let trace = experiment.play_in_a_row(engine, order, pins)?.unwrap_or_default();
    engine.close_sessions()?;
    let answers = trace.statuses(&experiment.scenario).into_iter().map(|status| {
        let count =
            |answer: &crate::engine::Answer| vec![answer.count.map(|count| count.to_string())];
        status
            .answer
            .into_iter()
            .flat_map(|answer| answer.rows.iter().cloned().chain([count(answer)]))
            .collect()
    });
    Ok(engine.dump()?.into_iter().chain(answers).collect())
}

/// A key may also be part of a text, as in `'INV-' || id`.
fn renamed(row: &TextRow, name: impl Fn(&str) -> Option<String>) -> TextRow {
    let rename = |text: &String| {
        let parts = text.chars().chunk_by(char::is_ascii_digit);
        parts
            .into_iter()
            .map(|(_, part)| part.collect::<String>())
            .map(|part| name(&part).unwrap_or(part))
            .collect()
    };
    row.iter().map(|cell| cell.as_ref().map(rename)).collect()
}
