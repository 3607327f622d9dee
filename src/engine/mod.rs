//! The seam between the lab and a database.
//!
//! An engine opens sessions, starts a statement, and says: done, failed or waiting. It schedules
//! nothing. Code above asks what an engine can do, never which one it is.

mod choice;
mod inside;
mod literal;
mod mvcc;
mod mysql;
mod postgres;
mod profile;
mod protocol;
mod server;
mod sqlite;
mod staging;
mod swarm;

pub use choice::EngineChoice;
pub use inside::*;
pub use profile::{Dialect, Level, Profile, Sight};
pub use protocol::*;
pub use server::scratch::{Fate, Leftover};
pub use swarm::{Clients, Heard, Storage};

use crate::error::{Error, Result};
use crate::sql::SqlResult;
use crate::sql::command::Isolation;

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

    /// Closes all sessions, empties the database and runs the setup.
    fn load(&mut self, setup: &Setup) -> Result<std::result::Result<Loaded, SetupFailure>>;

    fn open(&mut self, session: &SessionSpec) -> Result<SessionId>;

    /// Ends every session, with its open transaction and its locks. Numbering starts again.
    fn close_sessions(&mut self) -> Result<()>;

    /// Starts a statement in a session that has none in flight.
    fn start(&mut self, session: SessionId, request: &Request) -> Result<()>;

    /// Returns once every statement in flight has finished or is known to wait. A statement that
    /// let another go on is reported before it.
    fn settle(&mut self) -> Result<Vec<Event>>;

    /// Like `settle`, but first lets a wait end that only time can end, such as by a lock timeout.
    fn outwait(&mut self) -> Result<Vec<Event>>;

    /// Ends the session's wait by its timeout, and settles.
    fn time_out(&mut self, session: SessionId) -> Result<Vec<Event>>;

    /// Lets a statement go on that was reported as released, and settles.
    fn wake(&mut self, _session: SessionId) -> Result<Vec<Event>> {
        self.settle()
    }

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

    /// The most that the engine held at one time during the last swarm, where it can tell.
    fn peak_storage(&self) -> Option<Storage> {
        None
    }

    /// Which state a statement is expected to read.
    fn sight(&self, isolation: Isolation, is_plain_read: bool) -> Sight {
        self.identity().profile.level_for(isolation).sight(is_plain_read)
    }

    /// Its versions, snapshots and locks, where it can show them.
    fn inside(&self) -> Option<Inside> {
        None
    }

    /// An independent copy, with its sessions and waits.
    fn fork(&self) -> Option<Box<dyn Engine + Send + Sync>> {
        None
    }

    /// Equal for two forks only if nothing that follows can tell them apart.
    fn fingerprint(&self) -> Option<u128> {
        None
    }

    /// Whether pinning a statement's draws also repeats what it got from the clock and from chance.
    fn repeats_exactly(&self) -> bool {
        false
    }

    fn offers_replica(&self) -> bool {
        false
    }

    /// Stops the replica from applying commits, or lets it catch up.
    fn pause_replica(&mut self, _paused: bool) -> Result<()> {
        Err(Error::new("this engine has no replica"))
    }
}

impl dyn Engine + '_ {
    /// Runs a statement in a session that has the database to itself.
    pub fn run_alone(&mut self, session: SessionId, request: &Request) -> Result<Option<Reply>> {
        self.start(session, request)?;
        Ok(self.settle()?.into_iter().find_map(|event| match event {
            Event::Done(_, reply) => Some(reply),
            _ => None,
        }))
    }
}
