//! The temporary account that a scenario runs as. It has the scratch database and nothing else.

use sqlx::mysql::MySqlConnectOptions;

use super::connection::Connection;
use super::first_login;
use crate::engine::server::scratch::ScratchName;
use crate::engine::server::{Connection as _, confinement};
use crate::engine::{Dialect, TextRow};
use crate::error::{Error, Result};

pub struct Account {
    /// As SQL names it, with its host.
    name: String,
    pub options: MySqlConnectOptions,
    pub password: String,
    /// False where the server grants something to everyone, as MariaDB does on `test`.
    pub is_sealed: bool,
    /// With a binary log, a server may keep functions and triggers to its administrators.
    pub may_define_functions: bool,
}

/// MySQL allows 32 characters.
fn user_name(scratch: &ScratchName) -> String {
    scratch.as_str().replacen("scratch_", "", 1)
}

impl Account {
    /// `None` unless the server lets the admin make it, and watch and stop its statements.
    pub async fn create(
        admin: &mut Connection,
        scratch: &ScratchName,
        options: &MySqlConnectOptions,
    ) -> Result<Option<Self>> {
        let (user, password) = (user_name(scratch), confinement::password()?);
        let host = admin.value("SELECT substring_index(user(), '@', -1)").await?;
        let name = format!("'{user}'@{}", Dialect::Mysql.quote(&host));
        if admin.attempt(&format!("CREATE USER {name} IDENTIFIED BY '{password}'")).await?.is_err()
        {
            return Ok(None);
        }
        let may_define_functions =
            admin.value("SELECT NOT @@log_bin OR @@log_bin_trust_function_creators").await? == "1";
        let options =
            options.clone().username(&user).password(&password).database(scratch.as_str());
        let mut account = Self { name, options, password, is_sealed: false, may_define_functions };
        match account.try_out(admin, scratch).await {
            Ok(()) => Ok(Some(account)),
            Err(_) => account.remove(admin).await.map(|()| None),
        }
    }

    async fn try_out(&mut self, admin: &mut Connection, scratch: &ScratchName) -> Result<()> {
        admin
            .rows(&format!(
                "GRANT ALL ON `{}`.* TO {}",
                scratch.as_str().replace('_', "\\_"),
                self.name
            ))
            .await?;
        if let Some(socket) = self.options.get_socket() {
            first_login::make(socket, self.options.get_username(), &self.password)
                .await
                .map_err(Error::new)?;
        }
        let mut own = Connection::open(&self.options).await?;
        let is_harmless = |name: String| {
            [scratch.as_str(), "information_schema", "performance_schema"].contains(&&*name)
        };
        self.is_sealed = own.values("SHOW DATABASES").await?.into_iter().all(is_harmless)
            && own.rows("SHOW GRANTS").await?.len() == 2;
        admin
            .attempt(&format!("GRANT SELECT ON performance_schema.* TO {}", self.name))
            .await?
            .ok();
        // This fails unless the admin can both see the connection and end it.
        let seen = admin
            .value(&format!(
                "SELECT id FROM information_schema.processlist WHERE id = {}",
                own.id()
            ))
            .await?;
        admin.rows(&format!("KILL QUERY {seen}")).await?;
        own.hang_up().await;
        Ok(())
    }

    pub async fn remove(&self, admin: &mut Connection) -> Result<()> {
        admin.rows(&format!("DROP USER IF EXISTS {}", self.name)).await.map(drop)
    }

    /// For each account, its scratch database's name and whether a lab holds that. One outlasts its
    /// database if that was removed by a user who could not see it.
    pub async fn leftovers(admin: &mut Connection) -> Result<Vec<TextRow>> {
        let sql = "SELECT name, NOT is_free_lock(name) FROM (SELECT concat('isolab_scratch_', substring(user, 8)) AS name \
            FROM mysql.user WHERE user LIKE 'isolab\\_%') AS accounts";
        Ok(admin.attempt(sql).await?.map_or(Vec::new(), |answer| answer.rows))
    }

    /// For a scratch database whose lab has died. An admin who cannot list accounts made none.
    pub async fn remove_orphan(admin: &mut Connection, scratch: &ScratchName) -> Result<()> {
        let user = user_name(scratch);
        let hosts =
            admin.attempt(&format!("SELECT host FROM mysql.user WHERE user = '{user}'")).await?;
        for host in hosts.into_iter().flat_map(|answer| answer.rows).flatten().flatten() {
            admin
                .attempt(&format!("DROP USER '{user}'@{}", Dialect::Mysql.quote(&host)))
                .await?
                .ok();
        }
        Ok(())
    }
}
