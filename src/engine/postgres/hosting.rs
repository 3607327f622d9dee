//! Lending the scratch database to other programs.

use itertools::Itertools;
use tokio_postgres::config::{ChannelBinding, Host, SslMode};

use super::scratch::Scratch;
use super::{Postgres, QUICK_DEADLOCK_CHECK};
use crate::engine::host::{Login, Route, Socket, Tls, cannot_confine};
use crate::engine::server::{Hosting, Server, confinement};
use crate::engine::{Dialect, Draw, TextRow, staging};
use crate::error::{Error, Result};
use crate::sql::command::Isolation;

impl Hosting for Postgres {
    async fn admit(&mut self, isolation: Isolation) -> Result<Login> {
        if self.is_confined && !(self.has_role() && matches!(self.scratch, Scratch::Database(_))) {
            return Err(cannot_confine(
                "the URL's role needs CREATEDB and CREATEROLE, and the server must let a new role log in",
            ));
        }
        let config = &self.address.config;
        let port = config.get_ports().first().copied().unwrap_or(5432);
        if config.get_channel_binding() == ChannelBinding::Require {
            return Err(Error::new("the URL asks for channel binding, which the proxy lacks"));
        }
        let (socket, name) = match (config.get_hosts(), config.get_hostaddrs()) {
            ([Host::Unix(folder)], []) => {
                (Socket::Unix(folder.join(format!(".s.PGSQL.{port}"))), String::new())
            }
            ([Host::Tcp(host)], address) => (
                Socket::Tcp(address.first().map_or(host.clone(), ToString::to_string), port),
                host.clone(),
            ),
            _ => {
                return Err(Error::new(
                    "the proxy takes a socket's folder or a hostaddr, not both",
                ));
            }
        };
        let mode = config.get_ssl_mode();
        let tls = (mode != SslMode::Disable).then(|| Tls {
            connector: self.address.tls.clone(),
            name,
            is_required: mode == SslMode::Require,
        });
        let mut settings = vec![("default_transaction_isolation".into(), isolation.sql().into())];
        if self.fixed_deadlock_delay.is_none() {
            settings
                .push(("deadlock_timeout".into(), QUICK_DEADLOCK_CHECK.as_millis().to_string()));
        }
        if let Scratch::Schema(name) = &self.scratch {
            settings.push(("search_path".into(), name.to_string()));
        }
        settings.extend(self.settings.clone());
        Ok(Login {
            dialect: Dialect::Postgres,
            route: Route {
                socket,
                tls,
                password: config.get_password().unwrap_or_default().to_vec(),
            },
            user: self.monitor.value("SELECT session_user").await?,
            database: self.monitor.value("SELECT current_database()").await?,
            password: confinement::password()?,
            settings,
        })
    }

    async fn next_keys(&mut self) -> Result<Vec<i64>> {
        Ok(self.survey.counters(&self.monitor).await?.iter().map(|next| next.value).collect())
    }

    async fn set_next_key(&mut self, counter: usize, value: i64) -> Result<()> {
        self.survey.pin(&self.monitor, &[Draw { counter, value }]).await.ok();
        Ok(())
    }

    /// After a DELETE, rows would be stored in another order each time, and a query could show that.
    async fn refill(&mut self, changed: &[usize], first: &[Vec<TextRow>]) -> Result<()> {
        let name = |table: &usize| &self.survey.tables[*table].sql_name;
        self.monitor
            .rows(&format!(
                "SET LOCAL lock_timeout = '10s'; TRUNCATE {} CASCADE",
                changed.iter().map(name).join(", ")
            ))
            .await?;
        let filled = first.iter().positions(|rows| !rows.is_empty());
        let test =
            |table| format!("SELECT {table} WHERE NOT EXISTS (SELECT FROM ONLY {})", name(&table));
        let emptied = self.monitor.values(&filled.map(test).join(";")).await?;
        let emptied = emptied.iter().flat_map(|table| table.parse());
        self.monitor
            .rows(&(self.survey.staging(&staging::insertions(emptied, first)) + "; COMMIT"))
            .await
            .map(drop)
    }
}
