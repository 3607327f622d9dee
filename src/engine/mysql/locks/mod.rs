//! What MySQL and MariaDB tell of their locks. None of it comes from the built-in InnoDB.
//!
//! MySQL lists every lock, so a look after each step shows which step took which. So does MariaDB
//! with `innodb_status_output_locks`. Otherwise it names only those that have to do with a wait.

mod keys;
mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use super::Mysql;
use super::probe::{self, Probe};
use crate::engine::server::{ConnectionId, Deadlock};
use crate::engine::{Cell, Label, Resource, TextRow, Wait};
use crate::error::Result;
use crate::sql::lock::{Claim, Conflict, IndexView, Lock, LockedRecord, Mode, RecordLock, Span};
use keys::Shapes;

/// MariaDB refreshes its lock tables only once they have not been read for 100 ms.
const REFRESH: Duration = Duration::from_millis(110);
/// How many other locked records are shown on each side of the one that is waited for.
const NEIGHBOURS: usize = 3;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place {
    table: String,
    index: String,
    /// `None` for the supremum.
    key: Option<TextRow>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ReportedLock {
    place: Place,
    owner: ConnectionId,
    lock: RecordLock,
    is_granted: bool,
}

impl ReportedLock {
    fn new(owner: ConnectionId, place: Place, lock: RecordLock, is_granted: bool) -> Self {
        // A server calls a lock on the last gap a next-key lock.
        let span =
            if place.key.is_none() && lock.span == Span::NextKey { Span::Gap } else { lock.span };
        Self { place, owner, lock: RecordLock { span, ..lock }, is_granted }
    }
}

#[derive(Default)]
pub struct LockReport {
    /// Read when they are first needed.
    shapes: Option<Shapes>,
    /// The locks at the last look, each with the request during which it appeared.
    seen: BTreeMap<ReportedLock, Option<Label>>,
    last_read: Option<tokio::time::Instant>,
}

impl LockReport {
    /// For another database.
    pub fn forget(&mut self) {
        *self = Self { last_read: self.last_read, ..Self::default() };
    }

    fn label_of(&self, lock: &ReportedLock) -> Option<Option<Label>> {
        [true, false].into_iter().find_map(|is_granted| {
            self.seen.get(&ReportedLock { is_granted, ..lock.clone() }).copied()
        })
    }

    fn conflict(
        &self,
        waiter: ConnectionId,
        locks: &[ReportedLock],
    ) -> Option<Conflict<ConnectionId>> {
        let own = locks.iter().find(|lock| lock.owner == waiter && !lock.is_granted)?;
        let claim = |lock: &ReportedLock| Claim {
            taken_by: self.label_of(lock).flatten(),
            ..Claim::reported(lock.owner, Lock::Record(lock.lock), lock.is_granted)
        };
        let Place { table, index, key } = &own.place;
        let shape =
            self.shapes.as_ref()?.get(&(table.clone(), index.clone())).cloned().unwrap_or_default();
        let on_index =
            locks.iter().filter(|lock| (&lock.place.table, &lock.place.index) == (table, index));
        let sorted = on_index
            .unique()
            .sorted_by_cached_key(|lock| (rank(&lock.place.key), !lock.is_granted));
        let record = |(key, locks): (&Option<TextRow>, Vec<&ReportedLock>)| LockedRecord {
            key: key.clone(),
            is_deleted: false,
            claims: locks.into_iter().map(claim).collect(),
        };
        let groups = sorted.chunk_by(|lock| &lock.place.key);
        let mut records =
            groups.into_iter().map(|(key, locks)| record((key, locks.collect()))).collect_vec();
        let at = records.iter().position(|record| record.key == *key)?;
        records.truncate(at + NEIGHBOURS + 1);
        records.drain(..at.saturating_sub(NEIGHBOURS));
        let columns = shape.columns.into_iter().map(|(name, _)| name).collect();
        let rivals = locks.iter().unique().filter(|other| {
            other.place == own.place && other.owner != waiter && own.lock.waits_for(other.lock)
        });
        Some(Conflict {
            index: Some(IndexView {
                name: index.clone(),
                columns,
                declared: shape.declared,
                records,
                awaited: at.min(NEIGHBOURS),
                is_complete: false,
            }),
            against: rivals.map(claim).collect(),
            ..Conflict::over(Some(table.clone()), Lock::Record(own.lock))
        })
    }
}

/// Near enough to the index's own order: numbers by their values, and text without case.
fn rank(key: &Option<TextRow>) -> impl Ord + use<> {
    let cell =
        |cell: &Cell| cell.as_ref().map(|text| (text.parse::<i128>().ok(), text.to_lowercase()));
    (key.is_none(), key.iter().flatten().map(cell).collect::<Vec<_>>())
}

impl Mysql {
    async fn shapes(&mut self) -> Result<Shapes> {
        if self.locks.shapes.is_none() {
            let sql = self.fill(include_str!("../../../../sql/mysql/indexes.sql"));
            self.locks.shapes = Some(keys::shapes(self.monitor.rows(&sql).await?));
        }
        Ok(self.locks.shapes.clone().unwrap_or_default())
    }

    /// Empty where the user may not ask.
    async fn listed_locks(&mut self, sql: &str, plain: Span) -> Result<Vec<ReportedLock>> {
        let rows = self.monitor.attempt(&self.fill(sql)).await?.unwrap_or_default().rows;
        let shapes = if rows.is_empty() { Shapes::new() } else { self.shapes().await? };
        let lock = |row: TextRow| {
            let (owner, table, index, mode, is_granted, data) =
                row.into_iter().flatten().collect_tuple()?;
            let shape = shapes.get(&(table.clone(), index.clone())).cloned().unwrap_or_default();
            let key = (data != "supremum pseudo-record").then(|| shape.key_from_data(&data));
            let spans = [
                ("INSERT_INTENTION", Span::InsertIntention),
                ("REC_NOT_GAP", Span::Record),
                ("GAP", Span::Gap),
            ];
            let lock = RecordLock {
                mode: if mode.starts_with('S') { Mode::Shared } else { Mode::Exclusive },
                span: spans
                    .into_iter()
                    .find(|(word, _)| mode.contains(word))
                    .map_or(plain, |(_, span)| span),
            };
            Some(ReportedLock::new(
                owner.parse().ok()?,
                Place { table, index, key },
                lock,
                is_granted == "1",
            ))
        };
        Ok(rows.into_iter().filter_map(lock).collect())
    }

    pub(super) async fn look_at_locks(&mut self, moved: &[(ConnectionId, Label)]) -> Result<()> {
        let locks = match self.probe {
            Probe::PerformanceSchema => {
                self.listed_locks(include_str!("../../../../sql/mysql/locks.sql"), Span::NextKey)
                    .await?
            }
            Probe::Status => {
                let (report, shapes) =
                    (probe::status(&mut self.monitor).await?, self.shapes().await?);
                status::current(&report, &self.database, &shapes)
            }
            Probe::Denied => Vec::new(),
        };
        // A lock that turns up while its owner rests was implicit until now, or has been inherited.
        let label = |lock: &ReportedLock| {
            let current = moved.iter().find(|(id, _)| *id == lock.owner).map(|(_, label)| *label);
            self.locks.label_of(lock).unwrap_or(current)
        };
        self.locks.seen = locks.iter().map(|lock| (lock.clone(), label(lock))).collect();
        Ok(())
    }

    pub(super) async fn conflict_of(
        &mut self,
        waiter: ConnectionId,
    ) -> Result<Option<Conflict<ConnectionId>>> {
        let mut locks = self.locks.seen.keys().cloned().collect_vec();
        let conflict = self.locks.conflict(waiter, &locks);
        let own = locks.iter().find(|lock| lock.owner == waiter && !lock.is_granted).cloned();
        let lacks_holder =
            conflict.as_ref().is_some_and(|own| own.against.iter().all(|claim| !claim.is_granted));
        let Some(own) = own.filter(|_| lacks_holder && self.probe == Probe::Status) else {
            return Ok(conflict);
        };
        if let Some(then) = self.locks.last_read {
            tokio::time::sleep_until(then + REFRESH).await;
        }
        // Of a lock that is in the way, as much is known as it takes to be so.
        let plain =
            if own.lock.span == Span::InsertIntention { Span::NextKey } else { Span::Record };
        let listed = self
            .listed_locks(include_str!("../../../../sql/mysql/mariadb_locks.sql"), plain)
            .await?;
        self.locks.last_read = Some(tokio::time::Instant::now());
        locks.extend(listed.into_iter().filter(|lock| lock.is_granted && lock.place == own.place));
        Ok(self.locks.conflict(waiter, &locks))
    }

    pub(super) async fn deadlock_of(&mut self, victim: ConnectionId) -> Result<Option<Deadlock>> {
        let told = status::of_deadlock(
            &probe::status(&mut self.monitor).await?,
            &self.database.clone(),
            &self.shapes().await?,
        );
        let earlier = self.locks.seen.keys().filter(|lock| lock.is_granted).cloned();
        let locks = told.iter().cloned().chain(earlier).collect_vec();
        // The report has the members in the order of their waits.
        let mut members = told
            .iter()
            .filter(|lock| !lock.is_granted)
            .map(|lock| lock.owner)
            .unique()
            .collect_vec();
        let Some(at) = members.iter().position(|member| *member == victim) else { return Ok(None) };
        members.rotate_left(at);
        let conflicts: Vec<_> =
            members.iter().filter_map(|member| self.locks.conflict(*member, &locks)).collect();
        let follows = |step: usize| {
            let is_blocked = |(at, own): (usize, &Conflict<ConnectionId>)| {
                own.against
                    .iter()
                    .any(|claim| claim.session == members[(at + step) % members.len()])
            };
            conflicts.iter().enumerate().all(is_blocked)
        };
        let is_reversed = !follows(1) && follows(members.len() - 1);
        let wait = |conflict: Conflict<_>| Wait {
            on: Resource::Row(None),
            conflict: Some(conflict.into()),
            ..Wait::default()
        };
        let mut cycle =
            members.iter().copied().zip(conflicts.iter().cloned().map(wait)).collect_vec();
        if is_reversed {
            cycle[1..].reverse();
        }
        Ok(Some(cycle).filter(|cycle| cycle.len() > 1))
    }
}
