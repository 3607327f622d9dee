//! Clients with a connection each, which they open again when it breaks.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::{Connection, Server};
use crate::engine::{Clients, Feedback, SessionSpec};
use crate::error::Result;
use crate::sql::command::Isolation;

/// How long a server may stay away, or silent, before it is given up. It is above InnoDB's
/// default wait for a lock.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn run<S: Server>(
    server: &mut S,
    isolation: Isolation,
    clients: &mut dyn Clients,
) -> Result<()> {
    let session = SessionSpec { name: "stress", isolation, on_replica: false };
    let mut connections = Vec::new();
    for _ in 0..clients.count() {
        connections.push(server.open(&session).await?);
    }
    let (server, clients) = (Mutex::new(server), RefCell::new(clients));
    let next = |client: usize, feedback: Feedback| clients.borrow_mut().next(client, feedback);
    let reconnect = async || {
        let since = Instant::now();
        loop {
            let opened = server.lock().await.open(&session).await;
            match opened {
                Err(_) if since.elapsed() < PATIENCE => sleep(Duration::from_millis(100)).await,
                opened => return opened,
            }
        }
    };
    let serve = async |(client, connection): (usize, S::Connection)| {
        let (mut connection, mut feedback) = (Some(connection), Feedback::Nothing);
        while let Some(request) = next(client, feedback)? {
            let mut open = match connection.take() {
                Some(open) => open,
                None => reconnect().await?,
            };
            feedback = match timeout(PATIENCE, open.send(&request)).await {
                Ok(Ok(reply)) => {
                    connection = Some(open);
                    Feedback::Reply(reply.outcome)
                }
                _ => Feedback::Lost,
            };
        }
        Ok(())
    };
    try_join_all(connections.into_iter().enumerate().map(serve)).await.map(drop)
}
