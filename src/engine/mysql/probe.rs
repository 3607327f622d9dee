//! Asking InnoDB who waits. `INNODB_TRX` is of no use: it is refreshed only after 100 ms without a read.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::connection::Connection;
use crate::engine::server::ConnectionId;
use crate::engine::{Resource, Wait};
use crate::error::Result;

const LOCK_WAITS: &str = include_str!("../../../sql/mysql/lock_waits.sql");
const STATUS: &str = "SHOW ENGINE INNODB STATUS";

#[derive(Clone, Copy, PartialEq)]
pub enum Probe {
    /// MySQL's, which names blockers.
    PerformanceSchema,
    /// The engine's status report, which does not.
    Status,
    /// The role may use neither.
    Denied,
}

impl Probe {
    pub async fn choose(monitor: &mut Connection) -> Result<Self> {
        for (probe, sql) in [(Self::PerformanceSchema, LOCK_WAITS), (Self::Status, STATUS)] {
            let is_switched_on = probe != Self::PerformanceSchema
                || monitor.value("SELECT @@performance_schema").await? == "1";
            if is_switched_on && monitor.attempt(sql).await?.is_ok() {
                return Ok(probe);
            }
        }
        Ok(Self::Denied)
    }

    pub async fn waits(
        self,
        monitor: &mut Connection,
    ) -> Result<BTreeMap<ConnectionId, Wait<ConnectionId>>> {
        let number = |cell: &Option<String>| cell.as_ref()?.parse::<ConnectionId>().ok();
        let mut waits: BTreeMap<ConnectionId, Wait<ConnectionId>> = BTreeMap::new();
        match self {
            Self::PerformanceSchema => {
                for row in monitor.rows(LOCK_WAITS).await? {
                    number(&row[0]).into_iter().for_each(|waiter| {
                        waits.entry(waiter).or_default().blockers.extend(number(&row[1]))
                    });
                }
            }
            Self::Status => {
                waits = waits_in_status(&status(monitor).await?);
                // A transaction is listed as waiting a moment before its deadlock check. The counter rises after it.
                let asleep =
                    monitor.rows("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'").await?;
                if asleep.first().and_then(|row| number(&row[1])) != Some(waits.len()) {
                    waits.clear();
                }
            }
            Self::Denied => {}
        }
        waits.values_mut().for_each(|wait| wait.on = Resource::Row(None));
        for row in monitor.rows(include_str!("../../../sql/mysql/other_waits.sql")).await? {
            let on = if row[1].as_deref() == Some("User lock") {
                Resource::Advisory
            } else {
                Resource::Table(None)
            };
            waits.extend(number(&row[0]).map(|waiter| (waiter, Wait { on, ..Wait::default() })));
        }
        Ok(waits)
    }
}

/// Empty where the user may not ask.
pub async fn status(monitor: &mut Connection) -> Result<String> {
    let rows = monitor.attempt(STATUS).await?.unwrap_or_default().rows;
    Ok(rows.into_iter().flatten().flatten().last().unwrap_or_default())
}

/// The part of a status report that lists the open transactions.
pub fn transactions_in(report: &str) -> &str {
    report.split_once("LIST OF TRANSACTIONS FOR EACH SESSION").map_or("", |(_, list)| list)
}

/// Where only one other transaction holds any lock, that is the blocker.
fn waits_in_status(report: &str) -> BTreeMap<ConnectionId, Wait<ConnectionId>> {
    let lock_holder = |entry: &str| {
        let (summary, rest) = entry.split_once(" thread id ")?;
        let id: ConnectionId = rest.split(',').next()?.parse().ok()?;
        (summary.contains("lock struct") && !summary.contains("\n0 lock struct"))
            .then_some((id, summary.contains("LOCK WAIT")))
    };
    let holders: Vec<(ConnectionId, bool)> =
        transactions_in(report).split("\n---TRANSACTION").filter_map(lock_holder).collect();
    let wait = |waiter: ConnectionId| {
        let only_other = holders.iter().map(|(id, _)| *id).filter(|id| *id != waiter).exactly_one();
        (waiter, Wait { blockers: only_other.into_iter().collect(), ..Wait::default() })
    };
    holders.iter().filter(|(_, waits)| *waits).map(|(id, _)| wait(*id)).collect()
}
