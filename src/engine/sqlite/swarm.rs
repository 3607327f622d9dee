//! Clients with a thread and a connection each.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::connection::{Attempt, Connection, deadlock};
use crate::cancel::Cancel;
use crate::engine::{Clients, Feedback};
use crate::error::{Error, Result};

pub fn run(
    connections: Vec<Connection>,
    shares_cache: bool,
    clients: &mut dyn Clients,
    cancel: &Cancel,
) -> Result<()> {
    // SQLite refuses a wait that could deadlock on its file locks, but not on a shared cache's.
    let patience = Duration::from_millis(if shares_cache { 5 } else { 5000 });
    let clients = Mutex::new(clients);
    let next = |client, feedback| {
        clients.lock().unwrap_or_else(PoisonError::into_inner).next(client, feedback)
    };
    let serve = &|client: usize, mut connection: Connection| {
        let mut feedback = Feedback::Nothing;
        while let Some(request) = next(client, feedback)? {
            let since = Instant::now();
            feedback = loop {
                cancel.check()?;
                match connection.attempt(&request) {
                    Attempt::Done(reply) => break Feedback::Reply(reply.outcome),
                    Attempt::MustWait if since.elapsed() > patience => {
                        break Feedback::Reply(deadlock().outcome);
                    }
                    Attempt::MustWait => std::thread::sleep(Duration::from_micros(100)),
                }
            };
            // Otherwise one thread does many transactions in each turn that it gets.
            std::thread::yield_now();
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let start = |(client, connection)| scope.spawn(move || serve(client, connection));
        let threads: Vec<_> = connections.into_iter().enumerate().map(start).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| Error::new("a client failed"))?)
    })
}
