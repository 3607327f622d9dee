//! Lending the scratch database to other programs.

use itertools::Itertools;
use sqlx::mysql::MySqlSslMode;

use super::account::Account;
use super::{Mysql, quote_name};
use crate::engine::host::{Login, Route, Socket, cannot_confine};
use crate::engine::server::Hosting;
use crate::engine::server::scratch::ScratchName;
use crate::engine::staging::{self, Staging};
use crate::engine::{Dialect, TextRow};
use crate::error::{Error, Result};
use crate::sql::command::Isolation;

impl Hosting for Mysql {
    async fn admit(&mut self, isolation: Isolation) -> Result<Login> {
        let socket = match (self.options.get_socket(), self.options.get_ssl_mode()) {
            (Some(path), _) => Socket::Unix(path.clone()),
            (None, MySqlSslMode::Disabled | MySqlSslMode::Preferred) => {
                Socket::Tcp(self.options.get_host().to_owned(), self.options.get_port())
            }
            _ => return Err(Error::new("the URL asks for TLS, which the proxy lacks for MySQL")),
        };
        if let (None, Some(scratch)) = (&self.account, ScratchName::recognise(&self.database)) {
            self.account = Account::create(&mut self.monitor, &scratch, &self.options).await?;
        }
        let Some(account) =
            self.account.as_ref().filter(|account| account.is_sealed || !self.is_confined)
        else {
            return Err(cannot_confine(
                "the URL's user must be able to make an account that has no other database",
            ));
        };
        let level = ("TRANSACTION ISOLATION LEVEL".to_owned(), isolation.sql().to_owned());
        let chosen = self.settings.iter().map(|(name, value)| (name.clone(), format!("= {value}")));
        Ok(Login {
            dialect: Dialect::Mysql,
            route: Route { socket, tls: None, password: Vec::new() },
            user: account.options.get_username().to_owned(),
            database: self.database.clone(),
            password: account.password.clone(),
            settings: [level].into_iter().chain(chosen).collect(),
        })
    }

    /// One for each table. It is 0 for a table that generates no keys.
    async fn next_keys(&mut self) -> Result<Vec<i64>> {
        // MariaDB keeps no stale statistics, and so has no such setting.
        self.monitor.attempt("SET information_schema_stats_expiry = 0").await?.ok();
        let sql = "SELECT table_name, auto_increment FROM information_schema.tables WHERE table_schema = database()";
        let rows = self.monitor.rows(sql).await?;
        let next = |name: &String| {
            rows.iter().find(|row| row[0].as_ref() == Some(name))?[1].as_ref()?.parse().ok()
        };
        Ok(self.tables.iter().map(|table| next(&table.info.name).unwrap_or_default()).collect())
    }

    async fn set_next_key(&mut self, table: usize, key: i64) -> Result<()> {
        self.monitor
            .attempt(&format!("ALTER TABLE {} AUTO_INCREMENT = {key}", self.tables[table].sql_name))
            .await?
            .ok();
        Ok(())
    }

    /// A trigger cannot be switched off, so it is dropped and made again.
    async fn refill(&mut self, changed: &[usize], first: &[Vec<TextRow>]) -> Result<()> {
        let names = changed
            .iter()
            .map(|table| Dialect::Mysql.quote(&self.tables[*table].info.name))
            .join(", ");
        let sql = format!(
            "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = database() AND event_object_table IN ({names}) ORDER BY action_order"
        );
        let (triggers, mut definitions) = (self.monitor.values(&sql).await?, Vec::new());
        for name in triggers.iter().map(|name| quote_name(name)) {
            definitions.extend(self.monitor.rows(&format!("SHOW CREATE TRIGGER {name}")).await?);
            self.monitor.rows(&format!("DROP TRIGGER {name}")).await?;
        }
        let deletions =
            changed.iter().map(|table| format!("DELETE FROM {}", self.tables[*table].sql_name));
        let insertions =
            self.statements(&self.tables, &staging::insertions(changed.iter().copied(), first));
        let refill = deletions.chain(insertions).join("; ");
        self.monitor
            .rows(&format!(
                "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; {refill}"
            ))
            .await?;
        for definition in definitions {
            let [_, Some(mode), Some(sql), ..] = &definition[..] else { continue };
            self.monitor.rows(&format!("SET sql_mode = '{mode}'")).await?;
            self.monitor.rows(sql).await?;
        }
        self.monitor.rows("SET foreign_key_checks = 1, sql_mode = DEFAULT").await.map(drop)
    }
}
