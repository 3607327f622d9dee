//! What a connection tells the scheduler, in terms that are the same for every protocol.

use std::io;
use std::sync::mpsc;

use tokio::sync::oneshot;

use crate::engine::{ConnectionId, Status};
use crate::sql::SqlResult;

pub enum Event {
    Opened {
        connection: ConnectionId,
        /// The one whose own port it came to.
        client: Option<usize>,
        /// Statements that say the same as the options of its login.
        settings: Vec<String>,
    },
    Request(ConnectionId, Turn, Permit),
    Reply(ConnectionId, Report, Permit),
    Closed(ConnectionId),
    /// Why a connection failed, which its program may not say.
    Trouble(String),
    /// Why some orders cannot be reached.
    Doubt(&'static str),
}

pub enum Turn {
    /// With its parameters in place.
    Statement(String),
    /// It goes with a statement without running it, as preparing one does. That can wait for a
    /// lock, or take the transaction's snapshot.
    Preparation(String),
    /// The commit of statements that stood outside any transaction.
    Autocommit,
    /// The program has gone, or has reset the connection. Its transaction and its locks end.
    HangUp,
}

/// How many rows a turn returned or changed, where the server tells.
pub type RowCount = SqlResult<Option<u64>>;

pub struct Report {
    pub outcome: RowCount,
    pub status: Status,
}

pub struct Permit(oneshot::Sender<()>);

impl Permit {
    pub fn grant(self) {
        // A connection that has ended says so by an event of its own.
        _ = self.0.send(());
    }
}

/// The way from one port to the scheduler.
#[derive(Clone)]
pub struct Link {
    pub events: mpsc::Sender<Event>,
    pub client: Option<usize>,
}

impl Link {
    pub fn tell(&self, event: Event) {
        // Nobody listens once the search is over.
        _ = self.events.send(event);
    }

    pub fn open(&self, connection: ConnectionId, settings: Vec<String>) -> Gate<'_> {
        self.tell(Event::Opened { connection, client: self.client, settings });
        Gate { link: self, connection }
    }
}

pub struct Gate<'a> {
    link: &'a Link,
    connection: ConnectionId,
}

impl Gate<'_> {
    /// Returns when the turn may go to the server.
    pub async fn request(&self, turn: Turn) -> io::Result<()> {
        self.ask(|permit| Event::Request(self.connection, turn, permit)).await
    }

    /// Returns when the answer may go to the program.
    pub async fn reply(&self, outcome: RowCount, status: Status) -> io::Result<()> {
        self.ask(|permit| Event::Reply(self.connection, Report { outcome, status }, permit)).await
    }

    pub fn doubt(&self, reason: &'static str) {
        self.link.tell(Event::Doubt(reason));
    }

    /// A permit that is dropped ends the connection.
    async fn ask(&self, event: impl FnOnce(Permit) -> Event) -> io::Result<()> {
        let (permit, granted) = oneshot::channel();
        self.link.tell(event(Permit(permit)));
        granted.await.map_err(|_| io::ErrorKind::ConnectionReset.into())
    }
}

impl Drop for Gate<'_> {
    fn drop(&mut self) {
        self.link.tell(Event::Closed(self.connection));
    }
}
