//! The adapter for MySQL and MariaDB.

mod account;
mod address;
mod connection;
mod first_login;
mod hosting;
mod locks;
mod probe;
mod throwaway;
mod transaction;
mod vet;
pub mod wire;
mod write_log;

use std::time::{Duration, Instant};

use itertools::Itertools;
use sqlx::mysql::MySqlConnectOptions;

use super::literal::mysql_bytes;
use super::server::process::interruptible;
use super::server::scratch::{Fate, Leftover, ScratchName};
use super::server::{Connection as _, ConnectionId, Deadlock, Server, confinement};
use super::staging::{self, ColumnFacts, Contents, StagedColumn, StagedTable, Staging};
use super::{
    Dialect, EngineChoice, Identity, Label, Loaded, Profile, Reply, Request, Resource, RowChange,
    SessionSpec, Setup, SetupFailure, TextRow, Wait,
};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::sql::{SqlError, SqlState};
use account::Account;
use connection::Connection;
use locks::LockReport;
use probe::Probe;
use throwaway::Throwaway;

/// How long a statement may run before a role that cannot ask about waits gives up on it.
const BLIND_PATIENCE: Duration = Duration::from_secs(5);

pub struct Mysql {
    options: MySqlConnectOptions,
    database: String,
    is_confined: bool,
    account: Option<Account>,
    /// Whether the scenario that is loaded runs as the account.
    uses_account: bool,
    /// Watches the sessions, does the lab's own work, and holds the scratch database's lease.
    monitor: Connection,
    probe: Probe,
    locks: LockReport,
    last_start: Instant,
    /// Those that each session gets, with their names in lower case.
    settings: Vec<(String, String)>,
    log_alters_idle_writes: bool,
    tables: Vec<StagedTable>,
    throwaway: Option<Throwaway>,
}

fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// To follow another statement.
fn assignments(settings: &[(String, String)]) -> String {
    settings.iter().map(|(name, value)| format!("; SET SESSION {name} = {value}")).join("")
}

impl Server for Mysql {
    type Connection = Connection;

    async fn start(choice: &EngineChoice, cancel: &Cancel) -> Result<(Self, Identity)> {
        let (throwaway, options) = match &choice.url {
            Some(url) => (None, address::read(url)?),
            None => interruptible(cancel, throwaway::start(choice.profile.name == "mariadb"))
                .await
                .map(|(server, options)| (Some(server), options))?,
        };
        // Left alone, the driver would change what `||` means.
        let options = options
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .statement_cache_capacity(0);
        let mut monitor = interruptible(cancel, Connection::open(&options)).await?;
        let version = monitor.value("SELECT version()").await?;
        let mut choice = choice.clone();
        choice.profile =
            Profile::named(if version.contains("MariaDB") { "mariadb" } else { "mysql" })?;
        let settings = assignments(&choice.settings);
        if let Err(refusal) = monitor.attempt(&format!("DO 0{settings}")).await? {
            return Err(Error::new(format!(
                "{} refused a setting: {}",
                choice.profile.title, refusal.error
            )));
        }
        monitor.rows("SET autocommit = 1").await?;
        // Without whole rows in the binary log, MySQL reads only the columns that an UPDATE needs.
        // A trigger makes it read them all, and then it skips a row that would stay the same.
        let logs_whole_rows = "SELECT @@log_bin AND @@sql_log_bin AND @@binlog_row_image = 'FULL'";
        let log_alters_idle_writes =
            monitor.value(logs_whole_rows).await? != "1" && choice.profile.name == "mysql";
        let (probe, database) = (Probe::choose(&mut monitor).await?, ScratchName::random());
        monitor.rows(&format!("DO get_lock('{database}', 0)")).await?;
        if let Err(refusal) = monitor.attempt(&format!("CREATE DATABASE {database}")).await? {
            return Err(Error::new(format!("cannot create a scratch database: {}", refusal.error))
                .help("the user needs: GRANT ALL ON `isolab\\_scratch\\_%`.* TO ..."));
        }
        let account = if choice.is_confined() {
            Account::create(&mut monitor, &database, &options).await?
        } else {
            None
        };
        let identity = choice.identity(version.split('-').next().unwrap_or_default().to_owned());
        Ok((
            Self {
                options,
                database: database.to_string(),
                is_confined: choice.is_confined(),
                account,
                uses_account: false,
                monitor,
                probe,
                locks: LockReport::default(),
                last_start: Instant::now(),
                settings: choice.settings,
                log_alters_idle_writes,
                tables: Vec::new(),
                throwaway,
            },
            identity,
        ))
    }

    async fn stop(&mut self) -> Result<()> {
        if self.throwaway.is_some() {
            return Ok(());
        }
        let removed = async {
            let mut admin = Connection::open(&self.options).await?;
            // A server that has restarted gives the same numbers to other people's connections.
            let ours = format!(
                "SELECT id FROM information_schema.processlist WHERE db = '{}'",
                self.database
            );
            for id in admin.values(&ours).await? {
                admin.attempt(&format!("KILL {id}")).await?.ok();
            }
            if let Some(account) = &self.account {
                account.remove(&mut admin).await?;
            }
            admin.rows(&format!("DROP DATABASE IF EXISTS {}", self.database)).await
        };
        removed.await.map(drop).map_err(|error| {
            Error::new(format!("{} is left on the server: {}", self.database, error.message()))
        })
    }

    async fn clean(url: &str, may_remove: bool) -> Result<Vec<Leftover>> {
        let (mut admin, mut found) = (Connection::open(&address::read(url)?).await?, Vec::new());
        admin.rows("SET SESSION lock_wait_timeout = 5").await?;
        let mut rows = admin.rows(include_str!("../../../sql/mysql/leftovers.sql")).await?;
        rows.extend(Account::leftovers(&mut admin).await?);
        for row in rows.into_iter().unique_by(|row| row[0].clone()) {
            let [Some(name), Some(is_in_use)] = &row[..] else { continue };
            let Some(name) = ScratchName::recognise(name) else { continue };
            let sql = format!("DROP DATABASE IF EXISTS {name}");
            let remove = async {
                Account::remove_orphan(&mut admin, &name).await?;
                Ok(admin.attempt(&sql).await?.err().map(|refusal| refusal.error.to_string()))
            };
            let fate = Fate::decide(is_in_use != "0", may_remove, remove).await?;
            found.push(Leftover { name, fate });
        }
        Ok(found)
    }

    async fn vet(&mut self, setup: &Setup) -> Result<confinement::Vetting> {
        let mut vetting = Ok(Vec::new());
        if self.is_confined {
            self.uses_account = self.account.as_ref().is_some_and(|account| {
                account.may_define_functions
                    || !setup
                        .requests()
                        .any(|request| vet::defines_function_or_trigger(&request.sql))
            });
            let neighbours = self
                .monitor
                .values("SELECT lower(schema_name) FROM information_schema.schemata")
                .await?;
            let is_sealed =
                self.uses_account && self.account.as_ref().is_some_and(|account| account.is_sealed);
            let mode = self.monitor.value("SELECT @@sql_mode").await?;
            let may_ignore_escapes = setup
                .requests()
                .map(|request| &*request.sql)
                .chain([&*mode])
                .any(|text| text.to_lowercase().contains("no_backslash_escapes"));
            let bounds = vet::Bounds { neighbours: &neighbours, is_sealed, may_ignore_escapes };
            vetting = confinement::vet(setup, |request, _| bounds.violation(&request.sql));
        }
        let leaves = SqlError::new(
            SqlState::UNSUPPORTED,
            "a scenario runs in a scratch database, and may not USE another",
        );
        let leaving = setup.requests().position(|request| {
            request.origin == super::Origin::Script && vet::changes_database(&request.sql)
        });
        Ok(vetting
            .and_then(|skipped| leaving.map_or(Ok(skipped), |at| Err(SetupFailure(at, leaves)))))
    }

    fn has_role(&self) -> bool {
        self.uses_account
    }

    async fn wipe(&mut self, _: &Setup) -> Result<()> {
        self.locks.forget();
        self.monitor
            .rows(&format!(
                "DROP DATABASE IF EXISTS {0}; CREATE DATABASE {0}; USE {0}",
                self.database
            ))
            .await
            .map(drop)
    }

    async fn survey(&mut self, setup: &Setup) -> Result<Loaded> {
        let fact = |row| ColumnFacts::from_row(row, quote_name);
        let sql = self.fill(include_str!("../../../sql/mysql/columns.sql"));
        let columns = self.monitor.rows(&sql).await?;
        self.tables = staging::gather(columns.into_iter().filter_map(fact).collect());
        self.settle_statistics().await?;
        let log_gap = if setup.log_writes { self.start_write_log().await? } else { None };
        Ok(Loaded {
            tables: self.tables.iter().map(|table| table.info.clone()).collect(),
            log_gap,
            log_alters_idle_writes: self.log_alters_idle_writes,
            log_alters_replace: true,
            ..Loaded::default()
        })
    }

    async fn open(&mut self, session: &SessionSpec<'_>) -> Result<Connection> {
        let options = self
            .account
            .as_ref()
            .filter(|_| self.uses_account)
            .map_or(&self.options, |account| &account.options);
        let mut connection = Connection::open(&options.clone().database(&self.database)).await?;
        // The lab's own sessions, which have no name, commit each statement whatever the settings say.
        let own = if session.name.is_empty() { "; SET autocommit = 1" } else { "" };
        let level = session.isolation.sql();
        connection
            .rows(&format!(
                "SET autocommit = 1; SET SESSION TRANSACTION ISOLATION LEVEL {level}{}{own}",
                assignments(&self.settings)
            ))
            .await?;
        for (name, _) in &self.settings {
            connection.note_setting(name).await?;
        }
        Ok(connection)
    }

    async fn close(&mut self, mut connection: Connection) -> Result<()> {
        // Hanging up would free its locks too, but not before the next session starts.
        connection.attempt("ROLLBACK; UNLOCK TABLES; DO release_all_locks()").await?.ok();

        connection.hang_up().await;
        Ok(())
    }

    async fn kill(&mut self, id: ConnectionId) -> Result<()> {
        self.monitor.attempt(&format!("KILL {id}")).await.map(drop)
    }

    async fn cancel(&mut self, id: ConnectionId) -> Result<()> {
        self.monitor.rows(&format!("KILL QUERY {id}")).await.map(drop)
    }

    async fn waits(&mut self, busy: &[ConnectionId]) -> Result<Vec<Option<Wait<ConnectionId>>>> {
        let mut waits = self.probe.waits(&mut self.monitor).await?;
        if self.probe == Probe::Denied
            && self.last_start.elapsed() > BLIND_PATIENCE
            && !busy.iter().all(|id| waits.contains_key(id))
        {
            let error = Error::new(
                "a statement has not finished, and this user may not ask whether it waits for a lock",
            );
            return Err(error.help("the user needs: GRANT PROCESS ON *.* TO ... (on MySQL, GRANT SELECT ON performance_schema.* will do)"));
        }
        Ok(busy.iter().map(|id| waits.remove(id)).collect())
    }

    async fn review_locks(&mut self, moved: &[(ConnectionId, Label)]) -> Result<()> {
        self.look_at_locks(moved).await
    }

    async fn explain_wait(
        &mut self,
        waiter: ConnectionId,
        wait: Wait<ConnectionId>,
    ) -> Result<Wait<ConnectionId>> {
        let conflict =
            if wait.on == Resource::Row(None) { self.conflict_of(waiter).await? } else { None };
        Ok(Wait { conflict: conflict.map(Into::into), ..wait })
    }

    async fn last_deadlock(
        &mut self,
        victim: &Connection,
        explains: bool,
    ) -> Result<Option<Deadlock>> {
        if explains { self.deadlock_of(victim.id()).await } else { Ok(None) }
    }

    fn deadlock_delay(&self) -> Duration {
        Duration::ZERO
    }

    async fn get_ready_for(&mut self, _: &Request, _: bool) -> Result<()> {
        self.last_start = Instant::now();
        Ok(())
    }

    async fn dump(&mut self) -> Result<Vec<Vec<TextRow>>> {
        let mut tables = Vec::new();
        for table in &self.tables {
            let columns = table.columns.iter().map(|column| &column.sql_name).join(", ");
            // A step may have dropped it.
            tables.push(
                self.monitor
                    .attempt(&format!("SELECT {columns} FROM {}", table.sql_name))
                    .await?
                    .map_or(Vec::new(), |answer| answer.rows),
            );
        }
        Ok(tables)
    }

    async fn evaluate(
        &mut self,
        changes: &[RowChange],
        request: &Request,
    ) -> Result<Option<Reply>> {
        let mut connection = self.open(&SessionSpec::OWN).await?;
        let staging = self
            .statements(&self.tables, changes)
            .into_iter()
            .map(|statement| statement + "; ")
            .join("");
        let reply = match connection.attempt(&format!("BEGIN; SET foreign_key_checks = 0; {staging}SET foreign_key_checks = 1, @isolab_log = NULL")).await? {
            Ok(_) => Some(connection.execute(request).await?),
            Err(_) => None,
        };
        self.close(connection).await?;
        Ok(reply)
    }
}

impl Mysql {
    /// Fills in one of the lab's own statements.
    fn fill(&self, sql: &str) -> String {
        sql.replace("{database}", &self.database)
    }

    /// InnoDB counts a table's rows in the background, and may do so halfway through the setup. The
    /// index that a statement uses, and so what it locks, would then differ from one run to the next.
    async fn settle_statistics(&mut self) -> Result<()> {
        let tables = self.tables.iter().map(|table| &table.sql_name).join(", ");
        if !tables.is_empty() {
            self.monitor.attempt(&format!("ANALYZE LOCAL TABLE {tables}")).await?.ok();
        }
        Ok(())
    }
}

impl Staging for Mysql {
    fn literal(&self, column: &StagedColumn, text: &str) -> String {
        match column.contents {
            Contents::Text => Dialect::Mysql.quote(text),
            Contents::Bytes => mysql_bytes(text),
            Contents::Bits => text.to_owned(),
        }
    }

    fn prints_as(&self, column: &StagedColumn, text: &str) -> String {
        let (name, literal) = (&column.sql_name, self.literal(column, text));
        match column.contents {
            Contents::Bits => format!("{name} = {literal}"),
            _ => format!("cast(concat({name}) AS binary) = {literal}"),
        }
    }

    fn delete_one(&self, table: &StagedTable, condition: &str) -> String {
        format!("DELETE FROM {} WHERE {condition} LIMIT 1", table.sql_name)
    }
}
