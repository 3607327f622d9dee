//! Whether a state is valid: the constraints first, and then the invariants.

use super::constraints::State;
use super::merge::Merged;
use super::outcome::Breach;
use crate::engine::Fork;
use crate::error::{Error, Result};
use crate::lab::Experiment;
use crate::mvcc::Database;
use crate::sql::Cause;

/// The invariants that are not true. It takes a fork, whose sessions it closes.
pub fn of_invariants(experiment: &Experiment, mut engine: Box<dyn Fork>) -> Result<Vec<Breach>> {
    engine.close_sessions()?;
    let mut breaches = Vec::new();
    for (invariant, own) in experiment.scenario.invariants.iter().enumerate() {
        let error = match experiment.holds(&mut *engine, own) {
            Ok(true) => continue,
            Ok(false) => None,
            // Rows can make a sound query fail, as two do where a subquery may give one.
            Err(mistake) => {
                let reply = engine.evaluate(&[], &own.query.request())?;
                let error = reply.and_then(|reply| reply.outcome.err()).map(|own| own.error);
                Some(error.filter(|error| error.cause == Cause::Data).ok_or(mistake)?)
            }
        };
        breaches.push(Breach::Invariant { invariant, error });
    }
    Ok(breaches)
}

/// `latest` has the clock and the sequences as the last copy has left them.
pub fn of_merge(
    experiment: &Experiment,
    ancestor: &dyn Fork,
    latest: &Database,
    merged: &Merged,
) -> Result<Vec<Breach>> {
    let mut breaches = State { ancestor: ancestor.database(), merged }.breaches();
    if experiment.scenario.invariants.is_empty() || !breaches.iter().all(Breach::can_be_stored) {
        return Ok(breaches);
    }
    let removed = merged.iter().filter_map(|((table, _), row)| Some((*table, row.old.as_ref()?.0)));
    let added =
        merged.iter().flat_map(|((table, _), row)| row.new.iter().map(|new| (*table, new.clone())));
    let mut engine = ancestor.fork();
    engine.database_mut().take_counters_from(latest);
    let stored = engine.database_mut().exchange_rows(removed, added.collect());
    stored.map_err(|error| Error::new(error).within("cannot store the merged rows"))?;
    breaches.extend(of_invariants(experiment, engine)?);
    Ok(breaches)
}
