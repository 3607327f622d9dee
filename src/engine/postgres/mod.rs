//! The adapter for PostgreSQL.

mod address;
mod cluster;
mod connection;
mod scratch;
mod survey;
mod tls;

use std::time::Duration;

use itertools::Itertools;

use super::server::process::interruptible;
use super::server::scratch::Leftover;
use super::server::{Connection as _, ConnectionId, Server};
use super::{
    Dialect, Draw, EngineChoice, Identity, Loaded, Manner, Reply, Request, Resource, RowChange,
    SessionSpec, Setup, TextRow, Wait,
};
use crate::error::{Error, Result};
use crate::sql::SqlResult;
use crate::sql::command::Isolation;
use crate::sql::value::Locale;
use address::Address;
use cluster::Cluster;
use connection::Connection;
use scratch::Scratch;
use survey::Survey;

const QUICK_DEADLOCK_CHECK: Duration = Duration::from_millis(5);

pub struct Postgres {
    /// The URL's own database, from which the scratch one is made and dropped.
    admin: Address,
    address: Address,
    scratch: Scratch,
    /// Tells `isolab clean` that the scratch database is in use.
    lease: Connection,
    /// Watches the sessions and does the lab's own work.
    monitor: Connection,
    /// Every connection ever opened for a session, and those now free.
    opened: Vec<ConnectionId>,
    pool: Vec<Connection>,
    settings: Vec<(String, String)>,
    /// The server's own delay, where the role may not shorten it.
    fixed_deadlock_delay: Option<Duration>,
    manner: Manner,
    survey: Survey,
    standby: Option<Standby>,
    cluster: Option<Cluster>,
}

struct Standby {
    address: Address,
    monitor: Connection,
    paused: bool,
}

impl Server for Postgres {
    type Connection = Connection;

    async fn start(choice: &EngineChoice) -> Result<(Self, Identity)> {
        let (cluster, admin) = match &choice.url {
            Some(url) => (None, Address::from_url(url)?),
            None => Cluster::start().await.map(|(cluster, address)| (Some(cluster), address))?,
        };
        let first = interruptible(Connection::open(&admin)).await?;
        let version =
            first.value("SELECT split_part(current_setting('server_version'), ' ', 1)").await?;
        let delay = first
            .value("SELECT setting FROM pg_settings WHERE name = 'deadlock_timeout'")
            .await?
            .parse()
            .map_err(Error::new)?;
        let fixed_deadlock_delay = first
            .attempt("SET deadlock_timeout = 1000")
            .await?
            .is_err()
            .then_some(Duration::from_millis(delay));
        let mut address = admin.clone();
        let scratch = if cluster.is_some() {
            Scratch::Cluster
        } else {
            Scratch::create(&first, &mut address, choice.scratch_schema).await?
        };
        let monitor = match Connection::open(&address).await {
            Ok(monitor) => monitor,
            Err(error) => return scratch.remove(&admin).await.and(Err(error)),
        };
        let (settings, manner, survey) = (choice.settings.clone(), Manner::Lab, Survey::default());
        let server = Self {
            admin,
            address,
            scratch,
            lease: first,
            monitor,
            opened: Vec::new(),
            pool: Vec::new(),
            settings,
            fixed_deadlock_delay,
            manner,
            survey,
            standby: None,
            cluster,
        };
        Ok((server, choice.identity(version)))
    }

    async fn stop(&mut self) -> Result<()> {
        // Sessions that are still inside a transaction would hold up dropping a schema.
        if matches!(self.scratch, Scratch::Schema { .. })
            && let Ok(admin) = Connection::open(&self.admin).await
        {
            let pids = self.opened.iter().copied().chain([self.monitor.id()]).join(", ");
            admin.attempt(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({pids}) AND usename = user")).await?.ok();
        }
        self.scratch.remove(&self.admin).await
    }

    async fn clean(url: &str, may_remove: bool) -> Result<Vec<Leftover>> {
        Scratch::clean(&Connection::open(&Address::from_url(url)?).await?, may_remove).await
    }

    async fn wipe(&mut self, setup: &Setup) -> Result<()> {
        if self.manner != setup.manner {
            self.pool.clear();
            self.manner = setup.manner.clone();
        }
        self.pause_replica(false).await?;
        let settings = self
            .monitor
            .attempt(&self.session_settings("monitor", Isolation::ReadCommitted))
            .await?;
        settings.map_err(|refusal| {
            Error::new(format!("PostgreSQL refused a setting: {}", refusal.message()))
        })?;
        self.monitor
            .rows(&self.scratch.fill(include_str!("../../../sql/postgres/wipe.sql")))
            .await?;
        if let (true, None, Some(cluster)) = (setup.needs_replica, &self.standby, &mut self.cluster)
        {
            let address = cluster.start_standby().await?;
            self.standby = Some(Standby {
                monitor: Connection::open(&address).await?,
                address,
                paused: false,
            });
        }
        Ok(())
    }

    async fn survey(&mut self, setup: &Setup) -> Result<Loaded> {
        self.survey = Survey::take(&self.monitor, &self.scratch).await?;
        let refusal = if setup.log_writes {
            self.monitor.attempt(&self.survey.write_log(&self.scratch)).await?.err()
        } else {
            None
        };
        let log_gap = refusal.map(|refusal| format!("the write log's triggers were refused ({}); they need GRANT USAGE ON LANGUAGE plpgsql", refusal.message()));
        Ok(Loaded {
            tables: self.survey.tables.iter().map(|table| table.info.clone()).collect(),
            answers: Vec::new(),
            log_gap,
        })
    }

    async fn open(&mut self, session: &SessionSpec<'_>) -> Result<Connection> {
        if self.lease.is_closed() {
            self.lease = self.scratch.renew_lease(&self.admin).await?;
        }
        let fits = |idle: &Connection| {
            idle.on_replica == session.on_replica
                && (idle.name == session.name || !self.sessions_last())
        };
        let pooled = self.pool.iter().position(fits).map(|at| self.pool.swap_remove(at));
        let is_set_up = pooled.is_some() && self.sessions_last();
        let mut connection = match (pooled, &self.standby) {
            (Some(connection), _) => connection,
            (None, Some(standby)) if session.on_replica => {
                Connection::open(&standby.address).await?
            }
            (None, _) => Connection::open(&self.address)
                .await
                .inspect(|connection| self.opened.push(connection.id()))?,
        };
        (connection.name, connection.on_replica) = (session.name.to_owned(), session.on_replica);
        if !is_set_up {
            let isolation = if session.on_replica {
                session.isolation.min(Isolation::RepeatableRead)
            } else {
                session.isolation
            };
            connection.rows(&self.session_settings(session.name, isolation)).await?;
        }
        Ok(connection)
    }

    async fn close(&mut self, connection: Connection) -> Result<()> {
        connection
            .rows(if self.sessions_last() {
                "ROLLBACK"
            } else {
                include_str!("../../../sql/postgres/recycle.sql")
            })
            .await?;
        self.pool.extend((connection.reusable || self.sessions_last()).then_some(connection));
        Ok(())
    }

    async fn kill(&mut self, id: ConnectionId) -> Result<()> {
        self.opened.retain(|opened| *opened != id);
        self.monitor.rows(&format!("SELECT pg_terminate_backend({id})")).await.map(drop)
    }

    async fn waits(&mut self, busy: &[ConnectionId]) -> Result<Vec<Option<Wait>>> {
        let wait = |row: TextRow| {
            let (blockers, event) =
                row.into_iter().map(Option::unwrap_or_default).collect_tuple()?;
            let blockers: Vec<ConnectionId> = blockers.split(',').flat_map(str::parse).collect();
            let on = match event.as_str() {
                "relation" => Resource::Table(None),
                "advisory" => Resource::Advisory,
                "SafeSnapshot" => Resource::SafeSnapshot,
                "transactionid" | "tuple" => Resource::Row(None),
                // It has joined a queue but is not asleep yet, or is awake for its deadlock check.
                "" => return None,
                _ => Resource::Lock,
            };
            (!blockers.is_empty()).then_some(Wait { blockers, on, foreign_key: None })
        };
        let sql = include_str!("../../../sql/postgres/waits.sql")
            .replace("{pids}", &busy.iter().join(", "));
        Ok(self.monitor.rows(&sql).await?.into_iter().map(wait).collect())
    }

    fn deadlock_delay(&self) -> Duration {
        self.fixed_deadlock_delay.unwrap_or(QUICK_DEADLOCK_CHECK)
    }

    async fn admit(&mut self, request: &Request, on_replica: bool) -> Result<SqlResult<()>> {
        if on_replica {
            self.catch_up().await?;
        }
        self.survey.pin(&self.monitor, &request.pinned).await?;
        Ok(self.scratch.vet(&request.sql))
    }

    async fn counters(&mut self) -> Result<Vec<Draw>> {
        self.survey.counters(&self.monitor).await
    }

    async fn dump(&mut self) -> Result<Vec<Vec<TextRow>>> {
        let mut tables = Vec::new();
        for table in &self.survey.tables {
            // A step may have dropped it.
            tables.push(
                self.monitor
                    .attempt(&format!("SELECT * FROM ONLY {}", table.sql_name))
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
        self.survey.pin(&self.monitor, &request.pinned).await?;
        let mut connection = self
            .open(&SessionSpec { name: "", isolation: Isolation::ReadCommitted, on_replica: false })
            .await?;
        let reply = match connection.attempt(&self.survey.staging(changes)).await? {
            Ok(_) => Some(connection.execute(request).await?),
            Err(_) => None,
        };
        self.close(connection).await?;
        Ok(reply)
    }

    fn offers_replica(&self) -> bool {
        self.cluster.is_some()
    }

    async fn pause_replica(&mut self, paused: bool) -> Result<()> {
        if paused {
            self.catch_up().await?;
        }
        let Some(standby) = self.standby.as_mut().filter(|standby| standby.paused != paused) else {
            return Ok(());
        };
        standby.paused = paused;
        standby
            .monitor
            .rows(if paused {
                "SELECT pg_wal_replay_pause()"
            } else {
                "SELECT pg_wal_replay_resume()"
            })
            .await?;
        if paused {
            standby.until("SELECT pg_get_wal_replay_pause_state() = 'paused'").await
        } else {
            Ok(())
        }
    }
}

impl Postgres {
    /// isolationtester keeps its connections, and what they have set, from one permutation to the next.
    fn sessions_last(&self) -> bool {
        matches!(self.manner, Manner::Tester { transcript: true, .. })
    }

    fn session_settings(&self, session: &str, isolation: Isolation) -> String {
        let (zone, date_style) = if self.sessions_last() {
            (Locale::REGRESSION_ZONE, Locale::REGRESSION_DATE_STYLE)
        } else {
            ("UTC", "ISO, MDY")
        };
        let application = match &self.manner {
            Manner::Tester { spec, .. } => format!("isolation/{spec}/{session}"),
            Manner::Lab => format!("isolab/{session}"),
        };
        let deadlock_check = QUICK_DEADLOCK_CHECK.as_millis().to_string();
        let mut settings = vec![
            ("TimeZone", zone),
            ("DateStyle", date_style),
            ("application_name", &application),
            ("default_transaction_isolation", isolation.sql()),
        ];
        settings.extend(
            (self.manner == Manner::Lab && self.fixed_deadlock_delay.is_none())
                .then_some(("deadlock_timeout", &*deadlock_check)),
        );
        settings.extend(
            matches!(self.scratch, Scratch::Schema { .. })
                .then_some(("search_path", self.scratch.schema())),
        );
        settings.extend(self.settings.iter().map(|(name, value)| (&**name, &**value)));
        settings
            .iter()
            .map(|(name, value)| format!("SET {name} = {}", Dialect::Postgres.quote(value)))
            .join("; ")
    }

    /// A replica that is not paused has no lag, as far as a script can tell.
    async fn catch_up(&self) -> Result<()> {
        let Some(standby) = self.standby.as_ref().filter(|standby| !standby.paused) else {
            return Ok(());
        };
        let position = self.monitor.value("SELECT pg_current_wal_flush_lsn()").await?;
        standby.until(&format!("SELECT pg_last_wal_replay_lsn() >= '{position}'")).await
    }
}

impl Standby {
    async fn until(&self, condition: &str) -> Result<()> {
        let holds = async {
            while self.monitor.value(condition).await? != "t" {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Ok(())
        };
        tokio::time::timeout(Duration::from_secs(30), holds).await.map_err(|_| {
            Error::new("the standby does not catch up: a session on it may hold a lock")
        })?
    }
}
