//! Asking the server which statements wait for a lock.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::connection::State;
use super::pace::TICK;
use super::traffic::Traffic;
use crate::cancel::Cancel;
use crate::engine::{ConnectionId, Host, Wait, has_cycle};
use crate::error::Result;

/// How long a cycle of waits may stand before it is taken as the server's last word.
const CYCLE_PATIENCE: Duration = Duration::from_secs(1);

/// PostgreSQL looks for a deadlock once in each wait. Letting every earlier wait pass its check
/// makes the victim the one that closes the cycle, each time.
pub fn let_age(traffic: &Traffic, host: &dyn Host) {
    let ages = traffic.connections.values().filter_map(|connection| match &connection.state {
        State::Running { wait: Some((_, since)), .. } => Some(since.elapsed()),
        _ => None,
    });
    if let Some(youngest) = ages.min() {
        std::thread::sleep(host.deadlock_delay().saturating_sub(youngest));
    }
}

/// Returns when each statement on the server has finished, or the server has twice said that it waits.
/// Says whether that was in time.
pub fn settle(
    traffic: &mut Traffic,
    host: &mut dyn Host,
    timeout: Duration,
    cancel: &Cancel,
) -> Result<bool> {
    let (began, mut nap, mut previous) = (Instant::now(), TICK, None);
    loop {
        cancel.check()?;
        let busy = |traffic: &Traffic| {
            let running = traffic
                .connections
                .iter()
                .filter(|(_, connection)| matches!(connection.state, State::Running { .. }));
            running.map(|(id, _)| *id).collect_vec()
        };
        let before = busy(traffic);
        if before.is_empty() || began.elapsed() > timeout {
            return Ok(before.is_empty());
        }
        traffic.pump(nap);
        if busy(traffic) != before {
            previous = None;
            continue;
        }
        let waits =
            host.waits(&before)?.into_iter().zip(before).map(|(wait, id)| Some((id, wait?)));
        let waits: Option<Vec<(ConnectionId, Wait<ConnectionId>)>> = waits.collect();
        let patience = CYCLE_PATIENCE + 2 * host.deadlock_delay();
        match waits {
            Some(waits)
                if Some(&waits) == previous.as_ref()
                    && (!has_cycle(&waits) || began.elapsed() > patience) =>
            {
                waits.into_iter().for_each(|(id, wait)| note(traffic, id, wait.blockers));
                return Ok(true);
            }
            waits => (previous, nap) = (waits, (nap + nap / 4).min(50 * TICK)),
        }
    }
}

fn note(traffic: &mut Traffic, id: ConnectionId, blockers: Vec<ConnectionId>) {
    if let Some(State::Running { wait, .. }) =
        traffic.connections.get_mut(&id).map(|connection| &mut connection.state)
        && wait.as_ref().is_none_or(|(known, _)| *known != blockers)
    {
        *wait = Some((blockers, Instant::now()));
    }
}
