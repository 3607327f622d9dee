//! Refusing a pooler that does not keep a session to itself.
//!
//! Behind one, a SET reaches some other client, and the scenario's next statement runs without it:
//! at another level, and on the user's own tables. So this check itself sets nothing.

use super::address::{Address, CONNECT_PATIENCE};
use super::connection::Connection;
use crate::engine::server::Connection as _;
use crate::error::{Error, Result};

/// A busy pool could hand out the same backend by chance, but hardly this often.
const ROUNDS: usize = 4;

pub async fn refuse_sharing(address: &Address, first: &Connection) -> Result<()> {
    let second = Connection::open(address).await?;
    let keeps_backend = async |connection: &Connection| {
        connection
            .value("SELECT pg_backend_pid()")
            .await
            .is_ok_and(|pid| pid == connection.id().to_string())
    };
    let is_private = async {
        // A pool that hands out its latest backend gives both the same. One that rotates gives each two.
        let mut is_private = first.id() != second.id();
        for connection in [first, first, &second, &second] {
            is_private = is_private && keeps_backend(connection).await;
        }
        // While one holds a backend, a pool must give the other a different one.
        for (holder, other) in [(first, &second), (&second, first)].into_iter().cycle().take(ROUNDS)
        {
            is_private = is_private
                && holder.rows("BEGIN").await.is_ok()
                && (keeps_backend(holder).await
                    & keeps_backend(other).await
                    & holder.rows("ROLLBACK").await.is_ok());
        }
        is_private
    };
    if tokio::time::timeout(CONNECT_PATIENCE, is_private).await == Ok(true) {
        return Ok(());
    }
    Err(Error::new(format!(
        "{} is a connection pooler that does not keep a session to itself, as PgBouncer does not in \
        transaction or statement mode. Settings would leak between clients, and the scenario could \
        run at another level and on your own tables",
        address.shown
    ))
    .help("give the URL of the server itself, or of a pool in session mode"))
}
