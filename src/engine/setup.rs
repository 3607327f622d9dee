//! What an engine is told before a run, and what it says of the database that it has made.

use std::sync::Arc;

use crate::sql::SqlError;
use crate::sql::command::Isolation;
use crate::sql::facts::Uses;
use crate::sql::protocol::{Answer, Request, TableInfo};

#[derive(Clone, Debug)]
pub struct SessionSpec<'a> {
    pub name: &'a str,
    /// The level of a plain `BEGIN`, and of statements outside a transaction.
    pub isolation: Isolation,
    pub on_replica: bool,
}

impl SessionSpec<'_> {
    /// For the lab's own work. It has no name.
    pub const OWN: Self = Self { name: "", isolation: Isolation::ReadCommitted, on_replica: false };
}

/// The database that a run starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    pub statements: Arc<[Request]>,
    /// All that may be sent later, with NULL for each variable, so that it can be refused in time.
    pub later: Arc<[Request]>,
    /// The level that the run will use, for engines that must know before they open a database.
    pub isolation: Option<Isolation>,
    pub log_writes: bool,
    pub needs_replica: bool,
    pub uses_clock: bool,
    pub runner: Runner,
}

impl Setup {
    /// Its statements, and then the later ones, as a [`SetupFailure`] counts them.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.statements.iter().chain(self.later.iter())
    }

    /// Whether loading the one makes the same database as the other, to be used in the same way.
    pub fn is_same_database(&self, other: &Self) -> bool {
        (&self.statements, &self.later, &self.runner, self.log_writes, self.needs_replica)
            == (
                &other.statements,
                &other.later,
                &other.runner,
                other.log_writes,
                other.needs_replica,
            )
    }

    /// Whether the lab decides when a timeout fires. It cannot where a routine may catch the error,
    /// or where a statement takes time without waiting for anyone.
    pub fn times_waits(&self) -> bool {
        let is_plain =
            |request: &Request| !request.facts.uses.intersects(Uses::UNSEEN_CODE | Uses::SLEEP);
        self.runner == Runner::Lab && self.later.iter().all(is_plain)
    }
}

/// Whose conventions a run keeps to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Runner {
    /// The lab's own: UTC, and a deadlock's victim is always the session that closed it.
    #[default]
    Lab,
    /// As PostgreSQL's isolationtester runs the spec of this name, with the server's own timing.
    /// With `transcript`, also its time zone, its date style, and sessions that outlast a permutation.
    Tester { spec: String, transcript: bool },
}

#[derive(Clone, Debug, Default)]
pub struct Loaded {
    /// Sorted by name.
    pub tables: Vec<TableInfo>,
    /// One for each statement of the setup.
    pub answers: Vec<Answer>,
    /// Why writes cannot be logged, and how to mend that.
    pub log_gap: Option<String>,
    /// Whether the log changes what a transaction sees after an UPDATE that changed no value.
    pub log_alters_idle_writes: bool,
    /// Whether the log changes the locks of a REPLACE: a table with a trigger on DELETE gets weaker ones.
    pub log_alters_replace: bool,
    /// Whether table locks take the place of the snapshots that the profile speaks of.
    pub has_no_snapshots: bool,
}

/// The statement of this index failed or was refused. The later ones count on from the setup's.
#[derive(Debug)]
pub struct SetupFailure(pub usize, pub SqlError);
