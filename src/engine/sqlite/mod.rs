//! The adapter for SQLite, which is compiled in.
//!
//! It runs in WAL mode unless `journal_mode=delete` asks for the rollback journal. With
//! `cache=shared`, and always at read uncommitted, the connections share one cache.

mod connection;
mod swarm;

use itertools::Itertools;
use rusqlite::TransactionState;
use rusqlite::config::DbConfig;
use tempfile::TempDir;

use super::server::process::Folder;
use super::staging::{self, ColumnFacts, StagedColumn, StagedTable, Staging};
use super::{
    Clients, Engine, EngineChoice, Event, Identity, Loaded, Reply, Request, Resource, RowChange,
    SessionId, SessionSpec, Setup, SetupFailure, Sight, TextRow, Wait,
};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::sql::command::Isolation;
use crate::sql::token::{quote_name, quote_text};
use connection::{Attempt, Connection};

pub struct Sqlite {
    identity: Identity,
    /// The PRAGMAs that each connection gets.
    pragmas: String,
    always_shares_cache: bool,
    shares_cache: bool,
    sessions: Vec<Connection>,
    /// Statements that have yet to finish, in the order in which they were started.
    pending: Vec<(SessionId, Request)>,
    tables: Vec<StagedTable>,
    /// The files of the database that is loaded. Each load gets a new one, inside `folder`.
    files: TempDir,
    folder: Folder,
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(format!("SQLite failed: {error}"))
}

impl Sqlite {
    pub fn start(choice: &EngineChoice) -> Result<Self> {
        const SETTINGS: [(&str, &[&str]); 3] = [
            ("journal_mode", &["wal", "delete", "truncate", "persist"]),
            ("cache", &["private", "shared"]),
            ("foreign_keys", &["on", "off"]),
        ];
        let (mut pragmas, mut always_shares_cache) =
            ("PRAGMA synchronous = off; PRAGMA journal_mode = wal;".to_owned(), false);
        // SQLite ignores a PRAGMA that it does not know, and a misspelt setting must not pass so.
        for (name, value) in &choice.settings {
            let (_, values) =
                SETTINGS.iter().find(|(known, _)| known == name).ok_or_else(|| {
                    Error::unknown("sqlite setting", name, SETTINGS.map(|(known, _)| known))
                })?;
            let value = values
                .iter()
                .find(|known| known.eq_ignore_ascii_case(value))
                .ok_or_else(|| Error::unknown(name, value, values.iter().copied()))?;
            match name.as_str() {
                "cache" => always_shares_cache = *value == "shared",
                "journal_mode" => pragmas = pragmas.replace("wal", value),
                _ => pragmas += &format!("PRAGMA {name} = {value};"),
            }
        }
        let identity = choice.identity(rusqlite::version().to_owned());
        let folder = Folder::new(&[])?;
        Ok(Self {
            identity,
            pragmas,
            always_shares_cache,
            shares_cache: false,
            sessions: Vec::new(),
            pending: Vec::new(),
            tables: Vec::new(),
            files: tempfile::tempdir_in(folder.path()).map_err(broken)?,
            folder,
        })
    }

    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.files.path().join("lab.db"), self.shares_cache)
            .map_err(broken)?;
        connection.link.execute_batch(&self.pragmas).map_err(broken)?;
        Ok(connection)
    }

    fn start_write_log(&self, connection: &Connection) -> rusqlite::Result<()> {
        let events = [("INSERT", &["NEW"][..]), ("UPDATE", &["OLD", "NEW"]), ("DELETE", &["OLD"])];
        self.tables.iter().enumerate().cartesian_product(events).try_for_each(
            |((number, table), (event, images))| {
                let cells = images
                    .iter()
                    .cartesian_product(&table.columns)
                    .map(|(image, column)| format!("{image}.{}", column.sql_name))
                    .join(", ");
                let trigger = include_str!("../../../sql/sqlite/write_log.sql")
                    .replace("{event}", event)
                    .replace("{number}", &number.to_string());
                connection.link.execute_batch(
                    &trigger.replace("{cells}", &cells).replace("{table}", &table.sql_name),
                )
            },
        )
    }

    /// There is one writer at a time, and it is the obstacle unless the waiter is that writer.
    fn blockers(&self, waiter: SessionId) -> Vec<SessionId> {
        let holding = |wanted: TransactionState| {
            let holds = |(other, connection): (SessionId, &Connection)| {
                other != waiter
                    && connection
                        .link
                        .transaction_state(None::<&str>)
                        .is_ok_and(|state| state == wanted)
            };
            self.sessions.iter().enumerate().positions(holds).collect_vec()
        };
        Some(holding(TransactionState::Write))
            .filter(|writers| !writers.is_empty())
            .unwrap_or_else(|| holding(TransactionState::Read))
    }

    /// The latest waiter, if all that it waits for are waiting for it in turn.
    fn deadlock_victim(&self) -> Option<usize> {
        self.pending.iter().rposition(|(waiter, _)| {
            let waits_back = |blocker: &SessionId| {
                self.pending.iter().any(|(other, _)| other == blocker)
                    && self.blockers(*blocker).contains(waiter)
            };
            self.blockers(*waiter).iter().any(waits_back)
                && self.sessions.iter().enumerate().all(|(session, connection)| {
                    connection.link.is_autocommit()
                        || self.pending.iter().any(|(other, _)| *other == session)
                })
        })
    }
}

impl Engine for Sqlite {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn load(&mut self, setup: &Setup) -> Result<std::result::Result<Loaded, SetupFailure>> {
        self.close_sessions()?;
        self.files = tempfile::tempdir_in(self.folder.path()).map_err(broken)?;
        self.shares_cache =
            self.always_shares_cache || setup.isolation == Some(Isolation::ReadUncommitted);
        let connection = self.connect()?;
        connection.link.execute_batch("CREATE TABLE isolab_lock (unused)").map_err(broken)?;
        let mut answers = Vec::new();
        for (at, request) in setup.statements.iter().enumerate() {
            match connection.attempt(request) {
                Attempt::Done(Reply { outcome: Ok(answer), .. }) => answers.push(answer),
                Attempt::Done(Reply { outcome: Err(failure), .. }) => {
                    return Ok(Err(SetupFailure(at, failure.error)));
                }
                Attempt::MustWait => return Err(broken("the setup waits for a lock")),
            }
        }
        let fact = |row: TextRow| ColumnFacts::from_row(row, quote_name);
        self.tables = staging::gather(
            connection
                .query(include_str!("../../../sql/sqlite/columns.sql"))
                .map_err(broken)?
                .rows
                .into_iter()
                .filter_map(fact)
                .collect(),
        );
        let refusal = setup
            .log_writes
            .then(|| self.start_write_log(&connection))
            .and_then(std::result::Result::err);
        let log_gap =
            refusal.map(|refusal| format!("SQLite refused the write log's triggers: {refusal}"));
        Ok(Ok(Loaded {
            tables: self.tables.iter().map(|table| table.info.clone()).collect(),
            answers,
            log_gap,
        }))
    }

    fn open(&mut self, session: &SessionSpec) -> Result<SessionId> {
        let connection = self.connect()?;
        connection
            .link
            .pragma_update(
                None,
                "read_uncommitted",
                session.isolation == Isolation::ReadUncommitted,
            )
            .map_err(broken)?;
        self.sessions.push(connection);
        Ok(self.sessions.len() - 1)
    }

    fn close_sessions(&mut self) -> Result<()> {
        self.pending.clear();
        self.sessions.clear();
        Ok(())
    }

    fn start(&mut self, session: SessionId, request: &Request) -> Result<()> {
        self.pending.push((session, request.clone()));
        Ok(())
    }

    /// The new statement goes first. Whenever one finishes, the others get another try.
    fn settle(&mut self) -> Result<Vec<Event>> {
        let (mut events, mut turns) = (Vec::new(), (0..self.pending.len()).rev().collect_vec());
        loop {
            let attempt = |at: &usize| match self.sessions[self.pending[*at].0]
                .attempt(&self.pending[*at].1)
            {
                Attempt::Done(reply) => Some((*at, reply)),
                Attempt::MustWait => None,
            };
            let finished = turns
                .iter()
                .find_map(attempt)
                .or_else(|| Some((self.deadlock_victim()?, connection::deadlock())));
            interrupt::check()?;
            let Some((at, reply)) = finished else { break };
            events.push(Event::Done(self.pending.remove(at).0, reply));
            turns = (0..self.pending.len()).collect();
        }
        let on = if self.shares_cache { Resource::Table(None) } else { Resource::Database };
        events.extend(self.pending.iter().map(|(session, _)| {
            Event::Waiting(
                *session,
                Wait { blockers: self.blockers(*session), on: on.clone(), foreign_key: None },
            )
        }));
        Ok(events)
    }

    fn outwait(&mut self) -> Result<Vec<Event>> {
        self.settle()
    }

    fn dump(&mut self) -> Result<Vec<Vec<TextRow>>> {
        let connection = self.connect()?;
        // A step may have dropped one.
        Ok(self
            .tables
            .iter()
            .map(|table| {
                connection
                    .query(&format!("SELECT * FROM {}", table.sql_name))
                    .map_or(Vec::new(), |answer| answer.rows)
            })
            .collect())
    }

    fn evaluate(&mut self, changes: &[RowChange], request: &Request) -> Result<Option<Reply>> {
        let connection = self.connect()?;
        let link = &connection.link;
        let checks_keys = link.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY).map_err(broken)?;
        let safeguards = |on: bool| {
            link.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, on)
                .and(link.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, on && checks_keys))
                .map_err(broken)
        };
        safeguards(false)?;
        if link
            .execute_batch(&format!("BEGIN; {}", self.statements(&self.tables, changes).join("; ")))
            .is_err()
        {
            return Ok(None);
        }
        safeguards(true)?;
        // Closing the connection rolls it all back.
        Ok(if let Attempt::Done(reply) = connection.attempt(request) { Some(reply) } else { None })
    }

    fn swarm(&mut self, isolation: Isolation, clients: &mut dyn Clients) -> Result<()> {
        for _ in 0..clients.count() {
            self.open(&SessionSpec { name: "", isolation, on_replica: false })?;
        }
        swarm::run(std::mem::take(&mut self.sessions), self.shares_cache, clients)
    }

    /// A shared cache has table locks in place of snapshots.
    fn sight(&self, isolation: Isolation, is_plain_read: bool) -> Sight {
        match self.identity.profile.level_for(isolation).sight(is_plain_read) {
            Sight::FirstAccess if self.shares_cache => Sight::Latest,
            sight => sight,
        }
    }
}

impl Staging for Sqlite {
    fn literal(&self, column: &StagedColumn, text: &str) -> String {
        let is_blob = text
            .strip_prefix("x'")
            .and_then(|rest| rest.strip_suffix('\''))
            .is_some_and(|digits| hex::decode(digits).is_ok());
        if column.binary && (is_blob || text.parse::<f64>().is_ok_and(f64::is_finite)) {
            text.to_owned()
        } else {
            quote_text(text)
        }
    }

    fn prints_as(&self, column: &StagedColumn, text: &str) -> String {
        format!("{} = {} COLLATE binary", column.sql_name, self.literal(column, text))
    }

    fn delete_one(&self, table: &StagedTable, condition: &str) -> String {
        let name = &table.sql_name;
        let chosen = if table.info.primary_key.is_some() {
            condition.to_owned()
        } else {
            format!("rowid = (SELECT rowid FROM {name} WHERE {condition})")
        };
        format!("DELETE FROM {name} WHERE {chosen}")
    }
}
