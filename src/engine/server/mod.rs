//! What the adapters for database servers have in common.

pub mod confinement;
mod driver;
mod live;
mod order;
pub mod process;
pub mod scratch;
mod swarm;
mod watchdog;

use std::hash::{Hash, RandomState};
use std::time::Duration;

use petgraph::graphmap::DiGraphMap;

use super::{
    Draw, EngineChoice, Identity, Label, Loaded, Login, Reply, Request, Resource, RowChange,
    SessionSpec, Setup, TextRow, Wait,
};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::sql::command::Isolation;
use crate::sql::{SqlError, SqlResult};
pub use live::Live;
use scratch::Leftover;
pub use watchdog::Watchdog;

/// The server's own number for a connection.
pub type ConnectionId = usize;

/// A kind of server. In a [`Wait`] or an insight that it returns, sessions are [`ConnectionId`]s.
pub trait Server: Hosting + Sized {
    type Connection: Connection + 'static;

    /// Starts or reaches the server, and makes a scratch database there.
    async fn start(choice: &EngineChoice, cancel: &Cancel) -> Result<(Self, Identity)>;

    /// Removes the scratch database.
    async fn stop(&mut self) -> Result<()>;

    /// Finds the scratch databases on a server, and may remove those whose labs have died.
    async fn clean(url: &str, may_remove: bool) -> Result<Vec<Leftover>>;

    /// Refuses a scenario that could reach outside the scratch space, before any of it has run.
    async fn vet(&mut self, setup: &Setup) -> Result<confinement::Vetting>;

    /// Whether the scenario runs as a temporary role.
    fn has_role(&self) -> bool;

    /// Carries out a statement of the setup that its own connection is not to be sent, if it is one.
    async fn run_on_behalf(&mut self, _request: &Request) -> Result<Option<SqlResult<()>>> {
        Ok(None)
    }

    async fn wipe(&mut self, setup: &Setup) -> Result<()>;

    /// Learns the tables that the setup made, and starts logging writes to them if asked.
    async fn survey(&mut self, setup: &Setup) -> Result<Loaded>;

    /// Brings back what was surveyed last, if it has a quicker way than running the setup again.
    async fn restore(&mut self) -> Result<bool> {
        Ok(false)
    }

    async fn open(&mut self, session: &SessionSpec) -> Result<Self::Connection>;

    /// Takes back an idle connection, ending its transaction and freeing its locks.
    async fn close(&mut self, connection: Self::Connection) -> Result<()>;

    /// Ends a connection that is in the middle of a statement.
    async fn kill(&mut self, id: ConnectionId) -> Result<()>;

    /// Makes a connection's statement fail, and leaves the connection open.
    async fn cancel(&mut self, id: ConnectionId) -> Result<()>;

    /// For each of these connections, what it waits for, if it waits.
    async fn waits(&mut self, busy: &[ConnectionId]) -> Result<Vec<Option<Wait<ConnectionId>>>>;

    /// Called whenever sessions whose waits are to be explained have come to rest. `moved` are those
    /// whose statements have made progress.
    async fn review_locks(&mut self, _moved: &[(ConnectionId, Label)]) -> Result<()> {
        Ok(())
    }

    /// The same wait, with all that the server tells of the locks.
    async fn explain_wait(
        &mut self,
        waiter: ConnectionId,
        wait: Wait<ConnectionId>,
    ) -> Result<Wait<ConnectionId>>;

    /// The cycle that this connection's last statement was the victim of, if the server names it.
    async fn last_deadlock(
        &mut self,
        victim: &Self::Connection,
        explains: bool,
    ) -> Result<Option<Deadlock>>;

    /// How long after a wait begins the server looks for a deadlock.
    fn deadlock_delay(&self) -> Duration;

    async fn get_ready_for(&mut self, request: &Request, on_replica: bool) -> Result<()>;

    /// The value that each sequence hands out next.
    async fn counters(&mut self) -> Result<Vec<Draw>> {
        Ok(Vec::new())
    }

    async fn dump(&mut self) -> Result<Vec<Vec<TextRow>>>;

    async fn evaluate(&mut self, changes: &[RowChange], request: &Request)
    -> Result<Option<Reply>>;

    fn offers_replica(&self) -> bool {
        false
    }

    async fn pause_replica(&mut self, _paused: bool) -> Result<()> {
        Err(Error::new("this engine has no replica"))
    }
}

/// A server's part of [`Host`](super::Host).
pub trait Hosting {
    async fn admit(&mut self, isolation: Isolation) -> Result<Login>;
    async fn next_keys(&mut self) -> Result<Vec<i64>>;
    async fn set_next_key(&mut self, sequence: usize, key: i64) -> Result<()>;
    async fn refill(&mut self, changed: &[usize], first: &[Vec<TextRow>]) -> Result<()>;
}

pub trait Connection {
    fn id(&self) -> ConnectionId;

    /// A statement's own failure is in the reply. An `Err` means that the connection is lost.
    async fn execute(&mut self, request: &Request) -> Result<Reply>;

    /// Like `execute`, for a caller that wants only the outcome.
    async fn send(&mut self, request: &Request) -> Result<Reply> {
        self.execute(request).await
    }

    /// See [`Engine::describe`](super::Engine::describe).
    async fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>>;

    /// Those that the script has set, and that hold for this statement.
    fn timeouts(&self, request: &Request) -> Vec<Timeout>;

    /// Where the server's messages to this connection collect, even while a statement runs.
    fn notices(&self) -> Notices {
        Notices::default()
    }
}

#[derive(Clone)]
pub struct Timeout {
    pub covers: fn(&Resource) -> bool,
    /// Without one, the lab has to wait for it to fire.
    pub stand_in: Option<StandIn>,
}

/// What makes cancelling a statement the same as waiting for its timeout.
#[derive(Clone)]
pub enum StandIn {
    /// Reporting this in place of the cancellation.
    Error(SqlError),
    /// Sending this next, which does not wait.
    Statement(Request),
}

/// Each connection waited for the next, and the first is the victim.
pub type Deadlock = Vec<(ConnectionId, Wait<ConnectionId>)>;

pub type Notices = std::rc::Rc<std::cell::RefCell<Vec<String>>>;

pub fn has_cycle<Who: Copy + Ord + Hash>(waits: &[(Who, Wait<Who>)]) -> bool {
    let edges = waits
        .iter()
        .flat_map(|(waiter, wait)| wait.blockers.iter().map(|blocker| (*waiter, *blocker)));
    petgraph::algo::is_cyclic_directed(&DiGraphMap::<Who, (), RandomState>::from_edges(edges))
}

/// Runs work that needs no [`Live`] server, such as cleaning up.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::task::LocalSet::new().block_on(&runtime()?, work)
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::new)
}

/// An error with each of its causes, since drivers keep the useful part there.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut causes: Vec<String> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    causes.dedup_by(|cause, earlier| earlier.contains(cause.as_str()));
    causes.join(": ")
}
