//! The seam between the lab and a database.
//!
//! An engine opens sessions, starts a statement, and says: done, failed or waiting. It schedules
//! nothing. Code above asks what an engine can do, never which one it is.

mod built_in;
mod choice;
#[cfg(feature = "servers")]
mod host;
mod literal;
#[cfg(feature = "servers")]
mod mysql;
#[cfg(feature = "servers")]
mod postgres;
mod profile;
#[cfg(feature = "servers")]
mod server;
mod setup;
#[cfg(feature = "servers")]
mod sqlite;
#[cfg(feature = "servers")]
mod staging;
mod swarm;

pub use choice::EngineChoice;
#[cfg(feature = "servers")]
pub use host::{Host, Login, Stream};
#[cfg(feature = "servers")]
pub use mysql::wire as mysql_wire;
pub use profile::{Dialect, Feature, Level, Profile, Visibility};
#[cfg(feature = "servers")]
pub use server::scratch::{Fate, Leftover};
#[cfg(feature = "servers")]
pub use server::{ConnectionId, Watchdog, has_cycle};
pub use setup::{Loaded, Runner, SessionSpec, Setup, SetupFailure};
pub use swarm::{Clients, Feedback, Storage};

use crate::cancel::Cancel;
use crate::error::Result;
use crate::mvcc::Database;
pub use crate::mvcc::inside::*;
use crate::sql::SqlResult;
use crate::sql::access::Orders;
use crate::sql::command::Isolation;
pub use crate::sql::protocol::*;

/// Which engine this is, for reports.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its name and any settings that were chosen; never a password.
    pub name: String,
    pub version: String,
    pub profile: &'static Profile,
}

pub trait Engine {
    fn identity(&self) -> &Identity;

    /// Closes all sessions, empties the database and runs the setup. Until the next load, the engine
    /// gives way to `cancel`.
    fn load(
        &mut self,
        setup: &Setup,
        cancel: &Cancel,
    ) -> Result<std::result::Result<Loaded, SetupFailure>>;

    fn open(&mut self, session: &SessionSpec) -> Result<SessionId>;

    /// Ends every session, with its open transaction and its locks. Numbering starts again.
    fn close_sessions(&mut self) -> Result<()>;

    /// Starts a statement in a session that has none in flight.
    fn start(&mut self, session: SessionId, request: &Request) -> Result<()>;

    /// Returns once every statement in flight has finished or is known to wait. A statement that
    /// let another go on is reported before it.
    fn settle(&mut self) -> Result<Vec<Event>>;

    /// Ends a wait that no other statement will end, and settles.
    fn unblock(&mut self, how: Unblock) -> Result<Vec<Event>>;

    /// Parses a statement and resolves its names, without running it. Gives the names of its
    /// result's columns, where they can be told.
    fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>>;

    /// The committed rows of each table.
    fn dump(&mut self) -> Result<Vec<Vec<TextRow>>>;

    /// What the statement does when run alone on the present rows with `changes` made. Nothing
    /// lasts. Gives `None` where the schema does not admit those rows.
    fn evaluate(&mut self, changes: &[RowChange], request: &Request) -> Result<Option<Reply>>;

    /// Lets the clients loose on the loaded database, all at once, until each has no more to send.
    fn swarm(&mut self, isolation: Isolation, clients: &mut dyn Clients) -> Result<()>;

    fn forkable(&self) -> Option<&dyn Fork> {
        None
    }

    fn inspectable(&self) -> Option<&dyn Inspect> {
        None
    }

    fn replica(&mut self) -> Option<&mut dyn Replica> {
        None
    }

    #[cfg(feature = "servers")]
    fn host(&mut self) -> Option<&mut dyn Host> {
        None
    }
}

#[derive(Clone, Copy)]
pub enum Unblock {
    /// A statement that was reported as released goes on.
    Wake(SessionId),
    /// The session's timeout fires.
    TimeOut(SessionId),
    /// Whatever comes first if nobody does anything, such as the earliest timeout.
    LetTimePass,
}

/// An engine that is a plain value. It is then deterministic too: pinning a statement's draws also
/// repeats what it got from the clock and from chance. And it tells what each statement accesses.
pub trait Fork: Engine + Send + Sync {
    /// An independent copy, with its sessions and waits.
    fn fork(&self) -> Box<dyn Fork>;

    /// Equal for two forks only if nothing that follows can tell them apart, without showing more
    /// orders than these.
    fn fingerprint(&self, shown: &Orders) -> u128;

    /// The value itself, for merging forks row by row.
    fn database(&self) -> &Database;

    fn database_mut(&mut self) -> &mut Database;
}

pub trait Inspect {
    /// Its versions, snapshots and locks.
    fn inside(&self) -> Inside;
}

pub trait Replica {
    /// Stops the replica from applying commits, or lets it catch up.
    fn pause(&mut self, paused: bool) -> Result<()>;
}

impl dyn Engine + '_ {
    pub fn is_deterministic(&self) -> bool {
        self.forkable().is_some()
    }

    /// Runs a statement in a session that has the database to itself.
    pub fn run_alone(&mut self, session: SessionId, request: &Request) -> Result<Option<Reply>> {
        self.start(session, request)?;
        Ok(self.settle()?.into_iter().find_map(|event| match event {
            Event::Done(_, reply) => Some(reply),
            _ => None,
        }))
    }
}
