//! The adapter for PostgreSQL.

mod address;
mod certificate;
mod cluster;
mod connection;
mod conninfo;
mod hosting;
mod locks;
mod pooler;
mod restore;
mod role;
mod scratch;
mod standby;
mod survey;
mod tls;
mod vet;

use std::time::Duration;

use itertools::Itertools;

use super::server::process::interruptible;
use super::server::scratch::Leftover;
use super::server::{Connection as _, ConnectionId, Deadlock, Server, confinement};
use super::{
    Dialect, Draw, EngineChoice, Identity, Loaded, Reply, Request, Resource, RowChange, Runner,
    SessionSpec, Setup, Status, TextRow, Wait,
};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::sql::command::{Command, Isolation};
use crate::sql::value::Locale;
use crate::sql::{SqlError, SqlResult, token};
use address::Address;
use cluster::Cluster;
use connection::Connection;
use scratch::Scratch;
use standby::Standby;
use survey::Survey;
use vet::{Bounds, Delegated};

const QUICK_DEADLOCK_CHECK: Duration = Duration::from_millis(5);

pub struct Postgres {
    /// The URL's own database, from which the scratch one is made and dropped.
    admin: Address,
    /// Where the scenario's sessions connect, and as whom.
    address: Address,
    scratch: Scratch,
    is_confined: bool,
    /// Where the scenario runs as a temporary role: the URL's own role, in the scratch space.
    keeper: Option<Connection>,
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
    runner: Runner,
    times_waits: bool,
    survey: Survey,
    /// See [`restore`].
    restoration: Option<String>,
    standby: Option<Standby>,
    cluster: Option<Cluster>,
}

/// Connects to the scratch space, and gives the monitor and the keeper. If a temporary role can be
/// had, `address` is that role's from then on.
async fn enter(
    admin: &Connection,
    scratch: &Scratch,
    address: &mut Address,
    is_confined: bool,
) -> Result<(Connection, Option<Connection>)> {
    let own = Connection::open(address).await.map_err(|error| match scratch {
        Scratch::Database(_) => error.help(
            "a pooler may know only some databases: pass --scratch-schema to work in the URL's own",
        ),
        _ => error,
    })?;
    // A pooler can have another mode for each database and each role.
    if let Scratch::Database(_) = scratch {
        pooler::refuse_sharing(address, &own).await?;
    }
    let as_role = if is_confined { role::create(admin, scratch, address).await? } else { None };
    let Some(as_role) = as_role else { return Ok((own, None)) };
    let monitor = Connection::open(&as_role).await?;
    pooler::refuse_sharing(&as_role, &monitor).await?;
    own.rows(&format!("SET search_path = {}", scratch.schema())).await?;
    *address = as_role;
    Ok((monitor, Some(own)))
}

async fn fixed_deadlock_delay(connection: &Connection) -> Result<Option<Duration>> {
    let delay =
        connection.value("SELECT setting FROM pg_settings WHERE name = 'deadlock_timeout'").await?;
    let is_fixed = connection.attempt("SET deadlock_timeout = 1000").await?.is_err();
    Ok(is_fixed.then_some(Duration::from_millis(delay.parse().map_err(Error::new)?)))
}

impl Server for Postgres {
    type Connection = Connection;

    async fn start(choice: &EngineChoice, cancel: &Cancel) -> Result<(Self, Identity)> {
        let (cluster, admin) = match &choice.url {
            Some(url) => (None, interruptible(cancel, Address::find(url)).await?),
            None => interruptible(cancel, Cluster::start())
                .await
                .map(|(cluster, address)| (Some(cluster), address))?,
        };
        let first = interruptible(cancel, Connection::open(&admin)).await?;
        if cluster.is_none() {
            interruptible(cancel, pooler::refuse_sharing(&admin, &first)).await?;
        }
        let version =
            first.value("SELECT split_part(current_setting('server_version'), ' ', 1)").await?;
        let mut address = admin.clone();
        let scratch = if cluster.is_some() {
            Scratch::Cluster
        } else {
            Scratch::create(&first, &mut address, choice.scratch_schema).await?
        };
        let entered = async {
            let (monitor, keeper) =
                enter(&first, &scratch, &mut address, choice.is_confined()).await?;
            Ok((fixed_deadlock_delay(&monitor).await?, monitor, keeper))
        };
        let (fixed_deadlock_delay, monitor, keeper) = match entered.await {
            Ok(entered) => entered,
            Err(error) => return scratch.remove(&admin).await.and(Err(error)),
        };
        let (settings, runner, survey) = (choice.settings.clone(), Runner::Lab, Survey::default());
        let server = Self {
            admin,
            address,
            scratch,
            is_confined: choice.is_confined(),
            keeper,
            lease: first,
            monitor,
            opened: Vec::new(),
            pool: Vec::new(),
            settings,
            fixed_deadlock_delay,
            runner,
            times_waits: false,
            survey,
            restoration: None,
            standby: None,
            cluster,
        };
        Ok((server, choice.identity(version)))
    }

    async fn stop(&mut self) -> Result<()> {
        // Sessions that are still inside a transaction would hold up dropping a schema, and their
        // temporary tables dropping a role.
        if matches!(self.scratch, Scratch::Schema(_))
            && let Ok(admin) = Connection::open(&self.address).await
        {
            let pids = self.opened.iter().copied().chain([self.monitor.id()]).join(", ");
            admin.attempt(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid IN ({pids}) AND usename = user")).await?.ok();
        }
        self.scratch.remove(&self.admin).await
    }

    async fn clean(url: &str, may_remove: bool) -> Result<Vec<Leftover>> {
        let address = Address::find(url).await?;
        let admin = Connection::open(&address).await?;
        pooler::refuse_sharing(&address, &admin).await?;
        Scratch::clean(&admin, may_remove).await
    }

    async fn vet(&mut self, setup: &Setup) -> Result<confinement::Vetting> {
        if !self.is_confined {
            return Ok(Ok(Vec::new()));
        }
        let schemas = "SELECT nspname FROM pg_namespace WHERE nspname NOT IN ('pg_catalog', 'information_schema')";
        let neighbours = self.monitor.values(schemas).await?;
        let neighbours = matches!(self.scratch, Scratch::Schema(_)).then_some(&neighbours[..]);
        let built_ins = match neighbours.is_some() && !self.has_role() {
            true => {
                self.monitor.values(include_str!("../../../sql/postgres/built_ins.sql")).await?
            }
            false => Vec::new(),
        };
        let built_ins = built_ins.into_iter().collect();
        let bounds = Bounds { neighbours, built_ins: &built_ins, has_role: self.has_role() };
        Ok(confinement::vet(setup, |request, in_setup| bounds.violation(&request.sql, in_setup)))
    }

    fn has_role(&self) -> bool {
        self.keeper.is_some()
    }

    async fn run_on_behalf(&mut self, request: &Request) -> Result<Option<SqlResult<()>>> {
        let Some(name) =
            self.scratch.name().filter(|_| self.is_confined && request.command == Command::Schema)
        else {
            return Ok(None);
        };
        let sql = match vet::delegated(&token::lex(&request.sql).unwrap_or_default().tokens) {
            Some(Delegated::CreateRole(role)) => role::for_the_setup(
                &role,
                name,
                self.scratch.schema(),
                self.keeper.as_ref().and(Some(name)),
            ),
            Some(Delegated::CreateExtension(name))
                if self.has_role() && !self.role_may_install(&name).await? =>
            {
                request.sql.to_string()
            }
            _ => return Ok(None),
        };
        let done = self.keeper.as_ref().unwrap_or(&self.monitor).attempt(&sql).await?;
        Ok(Some(
            done.map(drop)
                .map_err(|error| SqlError { position: None, ..connection::refusal(&error) }),
        ))
    }

    async fn wipe(&mut self, setup: &Setup) -> Result<()> {
        if self.runner != setup.runner {
            self.pool.clear();
            self.runner = setup.runner.clone();
        }
        self.times_waits = setup.times_waits();
        self.pause_replica(false).await?;
        let settings = self
            .monitor
            .attempt(&self.session_settings("monitor", Isolation::ReadCommitted))
            .await?;
        settings.map_err(|refusal| {
            Error::new(format!("PostgreSQL refused a setting: {}", refusal.message()))
        })?;
        let owner = self.keeper.as_ref().and(self.scratch.name());
        self.keeper.as_ref().unwrap_or(&self.monitor).rows(&self.scratch.wiping(owner)).await?;
        if let (true, None, Some(cluster)) = (setup.needs_replica, &self.standby, &mut self.cluster)
        {
            self.standby = Some(Standby::start(cluster).await?);
        }
        Ok(())
    }

    async fn survey(&mut self, setup: &Setup) -> Result<Loaded> {
        self.survey = Survey::take(&self.monitor, &self.scratch).await?;
        self.restoration =
            restore::script(&self.monitor, &self.scratch, &self.survey, setup).await?;
        let refusal = if setup.log_writes {
            self.monitor.attempt(&self.survey.write_log(&self.scratch)).await?.err()
        } else {
            None
        };
        let log_gap = refusal.map(|refusal| format!("the write log's triggers were refused ({}); they need GRANT USAGE ON LANGUAGE plpgsql", refusal.message()));
        Ok(Loaded {
            tables: self.survey.tables.iter().map(|table| table.info.clone()).collect(),
            log_gap,
            ..Loaded::default()
        })
    }

    async fn restore(&mut self) -> Result<bool> {
        match &self.restoration {
            Some(script) => Ok(self.monitor.attempt(script).await?.is_ok()),
            None => Ok(false),
        }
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
            let has_timeout = self.settings.iter().any(|(name, _)| connection::is_timeout(name));
            connection.begin_session(self.times_waits, has_timeout).await?;
        }
        Ok(connection)
    }

    async fn close(&mut self, mut connection: Connection) -> Result<()> {
        connection.status = Status::Idle;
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

    async fn cancel(&mut self, id: ConnectionId) -> Result<()> {
        self.monitor.rows(&format!("SELECT pg_cancel_backend({id})")).await.map(drop)
    }

    async fn waits(&mut self, busy: &[ConnectionId]) -> Result<Vec<Option<Wait<ConnectionId>>>> {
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
            (!blockers.is_empty()).then_some(Wait { blockers, on, ..Wait::default() })
        };
        let sql = include_str!("../../../sql/postgres/waits.sql")
            .replace("{pids}", &busy.iter().join(", "));
        Ok(self.monitor.rows(&sql).await?.into_iter().map(wait).collect())
    }

    async fn explain_wait(
        &mut self,
        waiter: ConnectionId,
        wait: Wait<ConnectionId>,
    ) -> Result<Wait<ConnectionId>> {
        self.with_locks(waiter, wait).await
    }

    async fn last_deadlock(
        &mut self,
        victim: &Connection,
        explains: bool,
    ) -> Result<Option<Deadlock>> {
        let Some(error) = &victim.last_deadlock else { return Ok(None) };
        self.deadlock_in(error, explains).await.map(Some)
    }

    fn deadlock_delay(&self) -> Duration {
        self.fixed_deadlock_delay.unwrap_or(QUICK_DEADLOCK_CHECK)
    }

    async fn get_ready_for(&mut self, request: &Request, on_replica: bool) -> Result<()> {
        if on_replica && let Some(standby) = &self.standby {
            standby.catch_up(&self.monitor).await?;
        }
        self.survey.pin(&self.monitor, &request.pinned).await
    }

    async fn counters(&mut self) -> Result<Vec<Draw>> {
        self.survey.counters(&self.monitor).await
    }

    async fn dump(&mut self) -> Result<Vec<Vec<TextRow>>> {
        let mut tables = Vec::new();
        for table in &self.survey.tables {
            let (name, is_guarded) = (&table.sql_name, self.survey.hides_rows(table));
            // A policy can bind even the table's owner, who alone can lift it.
            let lifting = if is_guarded {
                format!("BEGIN; ALTER TABLE {name} NO FORCE ROW LEVEL SECURITY; ")
            } else {
                String::new()
            };
            let answer =
                self.monitor.attempt(&format!("{lifting}SELECT * FROM ONLY {name}")).await?;
            if is_guarded {
                self.monitor.rows("ROLLBACK").await?;
            }
            // A step may have dropped it.
            tables.push(answer.map_or(Vec::new(), |answer| answer.rows));
        }
        Ok(tables)
    }

    async fn evaluate(
        &mut self,
        changes: &[RowChange],
        request: &Request,
    ) -> Result<Option<Reply>> {
        self.survey.pin(&self.monitor, &request.pinned).await?;
        let mut connection = self.open(&SessionSpec::OWN).await?;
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
        let Some(standby) = &mut self.standby else { return Ok(()) };
        standby.pause(paused, &self.monitor).await
    }
}

impl Postgres {
    /// It then owns the extension, as the setup may expect.
    async fn role_may_install(&self, extension: &str) -> Result<bool> {
        let sql = format!(
            "SELECT has_database_privilege(current_database(), 'CREATE') AND coalesce(bool_and(trusted), false) FROM pg_available_extension_versions WHERE name = {}",
            Dialect::Postgres.quote(extension)
        );
        Ok(matches!(self.scratch, Scratch::Database(_)) && self.monitor.value(&sql).await? == "t")
    }

    /// isolationtester keeps its connections, and what they have set, from one permutation to the next.
    fn sessions_last(&self) -> bool {
        matches!(self.runner, Runner::Tester { transcript: true, .. })
    }

    fn session_settings(&self, session: &str, isolation: Isolation) -> String {
        let (zone, date_style) = if self.sessions_last() {
            (Locale::REGRESSION_ZONE, Locale::REGRESSION_DATE_STYLE)
        } else {
            ("UTC", "ISO, MDY")
        };
        let application = match &self.runner {
            Runner::Tester { spec, .. } => format!("isolation/{spec}/{session}"),
            Runner::Lab => format!("isolab/{session}"),
        };
        let deadlock_check = QUICK_DEADLOCK_CHECK.as_millis().to_string();
        let mut settings = vec![
            ("TimeZone", zone),
            ("DateStyle", date_style),
            ("application_name", &application),
            ("default_transaction_isolation", isolation.sql()),
        ];
        settings.extend(
            (self.runner == Runner::Lab && self.fixed_deadlock_delay.is_none())
                .then_some(("deadlock_timeout", &*deadlock_check)),
        );
        settings.extend(
            matches!(self.scratch, Scratch::Schema(_))
                .then_some(("search_path", self.scratch.schema())),
        );
        settings.extend(self.settings.iter().map(|(name, value)| (&**name, &**value)));
        settings
            .iter()
            .map(|(name, value)| format!("SET {name} = {}", Dialect::Postgres.quote(value)))
            .join("; ")
    }
}
