//! Who waits for whom, who may go on, and deadlocks.

use std::collections::{BTreeSet, VecDeque};

use super::journal::Journal;
use super::lock::Holder;
use super::lock::queue::Tag;
use super::rules::{Family, Waiter};
use super::schema::Schema;
use super::state::State;
use crate::sql::access::{Access, Order};
use crate::sql::lock::Lock;
use crate::sql::mysql_error::MysqlError;
use crate::sql::protocol::{Request, Resource, SessionId, Wait};
use crate::sql::value::Row;
use crate::sql::{SqlError, SqlState};

/// What a statement is waiting for.
#[derive(Clone, Debug, Hash)]
pub enum Until {
    /// These let go. It sleeps on one at a time, so only the first can be part of a deadlock.
    Released(Vec<Holder>),
    /// The transactions end that hold these ranges of keys. It waits for all at once.
    RangesReleased(Vec<Holder>),
    /// Its claim reaches the front of a lock queue.
    Granted,
    /// Its lock on a record of InnoDB's is granted, or the record goes away.
    RecordGranted {
        new_key: Option<Row>,
    },
    SnapshotJudged,
    ReplicaResumed,
}

#[derive(Clone, Debug, Hash)]
pub struct Blocked {
    pub until: Until,
    pub on: Resource,
    pub wanted: Lock,
    /// The unique index, where it waits for a key.
    pub index: Option<String>,
    pub foreign_key: Option<String>,
    /// It is inside a block of a routine that has handlers.
    pub may_be_caught: bool,
}

impl Blocked {
    pub fn new(until: Until, on: Resource) -> Self {
        Self {
            until,
            on,
            wanted: Lock::Other,
            index: None,
            foreign_key: None,
            may_be_caught: false,
        }
    }
}

#[derive(Clone)]
pub struct Sleeping {
    pub request: Request,
    pub journal: Journal,
    pub blocked: Blocked,
}

/// Whom a waiter counts as waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Edges {
    /// Those who hold what it wants.
    Hard,
    /// Also those who merely stand ahead of it in a queue. PostgreSQL calls these edges soft.
    HardAndSoft,
}

impl State {
    fn until(&self, session: SessionId) -> Option<&Until> {
        self.sessions[session].sleeping.as_ref().map(|sleeping| &sleeping.blocked.until)
    }

    pub fn can_wake(&self, session: SessionId) -> bool {
        match self.until(session) {
            Some(Until::ReplicaResumed) => self.replica_paused_at.is_none(),
            _ => self.blockers(session, Edges::HardAndSoft).is_empty(),
        }
    }

    /// Whether it could be the next to go on, though others came first. Waiters queue for one
    /// version of a row. Once a commit has replaced that, they race for the next.
    pub fn can_overtake(&self, session: SessionId) -> bool {
        matches!(self.locks.queues.awaited_by(session), Some(Tag::Turn(table, version))
            if self.heap(table).get(version).is_none_or(|old| old.ended_by().is_some()))
    }

    pub fn timeout_error(&self, session: SessionId) -> Option<SqlError> {
        let owner = &self.sessions[session];
        if self.family == Family::Innodb {
            let blocked = &owner.sleeping.as_ref()?.blocked;
            let has_one = if blocked.on == Resource::Advisory {
                blocked.may_be_caught
            } else {
                owner.timeouts.lock.is_some()
            };
            return has_one.then(MysqlError::lock_wait_timeout);
        }
        let is_for_lock = matches!(
            self.until(session)?,
            Until::Released(_) | Until::RangesReleased(_) | Until::Granted
        );
        owner.timeouts.error(is_for_lock)
    }

    fn blockers(&self, session: SessionId, edges: Edges) -> Vec<SessionId> {
        let queues = &self.locks.queues;
        match self.until(session) {
            Some(Until::RangesReleased(holders)) => {
                let standing = holders.iter().filter(|holder| self.is_open(holder.txn));
                standing.map(|holder| holder.txn.session).collect()
            }
            Some(Until::Released(holders)) => holders
                .iter()
                .find(|holder| self.still_holds(**holder))
                .map(|holder| holder.txn.session)
                .into_iter()
                .collect(),
            Some(Until::Granted) => queues
                .holders_blocking(session)
                .chain(queues.waiters_ahead(session).filter(|_| edges == Edges::HardAndSoft))
                .collect(),
            Some(Until::RecordGranted { .. }) => Vec::from_iter(
                self.locks.records.awaited_by(session).map(|(.., blocker)| blocker.session),
            ),
            Some(Until::SnapshotJudged) => self
                .txn(session)
                .into_iter()
                .flat_map(|txn| self.ssi.threats(txn.id))
                .map(|txn| txn.session)
                .collect(),
            Some(Until::ReplicaResumed) | None => Vec::new(),
        }
    }

    pub fn describe_wait(&self, schema: &Schema, session: SessionId) -> Wait {
        let Some(Sleeping { request, blocked, .. }) = self.sessions[session].sleeping.as_deref()
        else {
            return Wait::default();
        };
        let mut blockers =
            [self.blockers(session, Edges::HardAndSoft), self.record_blockers(session)].concat();
        blockers.sort_unstable();
        blockers.dedup();
        let conflict = request.label.and_then(|_| match &blocked.until {
            Until::RecordGranted { new_key } => {
                self.record_conflict(schema, session, new_key.as_ref())
            }
            _ => self.conflict(schema, session, blocked),
        });
        Wait {
            blockers,
            on: blocked.on.clone(),
            foreign_key: blocked.foreign_key.clone(),
            may_time_out: self.timeout_error(session).is_some(),
            conflict: conflict.map(Into::into),
        }
    }

    /// A waiter for a record comes to sleep on another holder without waking. That can close a cycle.
    pub fn is_in_unseen_deadlock(&self, session: SessionId) -> bool {
        self.waits_for_record(session)
            && self
                .cycle_through(session, Edges::Hard)
                .is_some_and(|cycle| self.deadlock_error(&cycle).is_some())
    }

    fn waits_for_record(&self, session: SessionId) -> bool {
        matches!(self.until(session), Some(Until::RecordGranted { .. }))
    }

    /// `None` for a cycle that nobody notices: MySQL watches InnoDB's locks and its users' apart.
    pub fn deadlock_error(&self, cycle: &[SessionId]) -> Option<SqlError> {
        let on_records = cycle.iter().filter(|member| self.waits_for_record(**member)).count();
        match self.family {
            Family::Postgres | Family::Oracle | Family::SqlServer => Some(SqlError::new(SqlState::DEADLOCK, "deadlock detected")),
            Family::Innodb if on_records == 0 => Some(MysqlError::USER_LOCK_DEADLOCK.saying(
                "Deadlock found when trying to get user-level lock; try rolling back transaction/releasing locks and restarting lock acquisition.",
            )),
            Family::Innodb => (on_records == cycle.len())
                .then(|| MysqlError::DEADLOCK.saying("Deadlock found when trying to get lock; try restarting transaction")),
        }
    }

    pub fn as_waiter(&self, session: SessionId) -> Waiter {
        let weight = match self.family {
            Family::SqlServer => self.txn(session).map_or(0, |txn| txn.stamps.len()),
            _ if self.waits_for_record(session) => self.weight(session),
            _ => 0,
        };
        Waiter {
            weight,
            seniors: self.sleepers.iter().take_while(|other| **other != session).count(),
        }
    }

    /// Moves a sleeper on to the next holder once the one it slept on has let go. That is a new
    /// wait, and may close a cycle.
    pub fn sleep_on_next_holder(&mut self, session: SessionId) -> bool {
        let gone = match self.until(session) {
            Some(Until::Released(holders)) => {
                holders.iter().take_while(|holder| !self.still_holds(**holder)).count()
            }
            _ => 0,
        };
        if let Some(Sleeping { blocked: Blocked { until: Until::Released(holders), .. }, .. }) =
            self.sessions[session].sleeping.as_deref_mut()
        {
            holders.drain(..gone);
        }
        gone > 0
    }

    /// The cycle of waits that `session` has just closed, if there is one. A cycle that exists
    /// only because of the order of a queue is undone by changing that order, except on SQL Server.
    pub fn find_deadlock(&mut self, session: SessionId) -> Option<Vec<SessionId>> {
        if let Some(cycle) = self.cycle_through(session, Edges::Hard) {
            return Some(cycle);
        }
        let members = self.cycle_through(session, Edges::HardAndSoft)?;
        // Of several such cycles, the sessions' numbers have picked this one.
        if let Some(sleeping) = &mut self.sessions[session].sleeping {
            sleeping.journal.note(Access::Shows(Order::Sessions));
        }
        if self.family == Family::SqlServer {
            return Some(members);
        }
        for member in members {
            self.locks.queues.jump_line(member);
            self.cycle_through(session, Edges::HardAndSoft)?;
        }
        self.cycle_through(session, Edges::HardAndSoft)
    }

    fn cycle_through(&self, start: SessionId, edges: Edges) -> Option<Vec<SessionId>> {
        let mut paths = VecDeque::from([vec![start]]);
        let mut seen = BTreeSet::new();
        while let Some(path) = paths.pop_front() {
            for next in self.blockers(path[path.len() - 1], edges) {
                if next == start {
                    return Some(path);
                }
                if seen.insert(next) {
                    paths.push_back([&path[..], &[next]].concat());
                }
            }
        }
        None
    }
}
