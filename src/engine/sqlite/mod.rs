//! The adapter for SQLite, which is compiled in.
//!
//! It runs in WAL mode unless `journal_mode=delete` asks for the rollback journal. With
//! `cache=shared`, and always at read uncommitted, the connections share one cache.

mod connection;
mod swarm;

use std::sync::LazyLock;

use index_vec::IndexVec;
use itertools::Itertools;
use regex_lite::Regex;
use rusqlite::TransactionState;
use rusqlite::config::DbConfig;
use tempfile::TempDir;

use super::server::process::Folder;
use super::staging::{self, ColumnFacts, Contents, StagedColumn, StagedTable, Staging};
use super::{
    Clients, Dialect, Engine, EngineChoice, Event, Identity, Loaded, Reply, Request, Resource,
    RowChange, SessionId, SessionSpec, Setup, SetupFailure, TextRow, Unblock, Wait,
};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::sql::command::{Command, Isolation};
use crate::sql::token::{self, quote_name};
use crate::sql::{SqlError, SqlResult, SqlState};
use connection::{Attempt, Connection};

/// These are kept in the database's file, or hold for one transaction, or do something once.
const NOT_OF_A_CONNECTION: &str = "application_id auto_vacuum encoding journal_mode page_size \
    schema_version user_version defer_foreign_keys incremental_vacuum optimize wal_checkpoint";

/// The file's name may be any expression, and SQLite's comments do not nest as the lexer's do. So
/// the text itself must be just this.
static ATTACHES_NO_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?i:attach\s*(?:database)?)\s*'(?::memory:)?'\s*(?i:as)\b")
        .expect("the pattern is valid")
});

pub struct Sqlite {
    identity: Identity,
    /// The PRAGMAs that came with the engine's name. They win over the setup's.
    settings: Vec<(String, String)>,
    journal_mode: String,
    /// The setup's PRAGMAs that last only as long as a connection, and so are repeated for each.
    pragmas: Vec<Request>,
    has_sequences: bool,
    shows_rowids: bool,
    is_confined: bool,
    always_shares_cache: bool,
    shares_cache: bool,
    sessions: IndexVec<SessionId, Connection>,
    /// Statements that have yet to finish, in the order in which they were started.
    pending: Vec<(SessionId, Request)>,
    tables: Vec<StagedTable>,
    /// The files of the database that is loaded. Each load gets a new one, inside `folder`.
    files: TempDir,
    folder: Folder,
    cancel: Cancel,
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(format!("SQLite failed: {error}"))
}

/// SQLite runs inside the lab, where a user's own database files are within reach.
fn refuse_files(setup: &Setup) -> Option<SetupFailure> {
    let opens_file = |request: &Request| {
        let starts_so = |verb: &str| {
            request.sql.get(..verb.len()).is_some_and(|start| start.eq_ignore_ascii_case(verb))
        };
        let tokens = || token::lex(&request.sql).unwrap_or_default().tokens;
        (starts_so("attach") && !ATTACHES_NO_FILE.is_match(&request.sql))
            || (starts_so("vacuum") && token::contains(&tokens(), &["into"]))
    };
    let at = setup.requests().position(opens_file)?;
    let error = SqlError::new(SqlState::UNSUPPORTED, "a scenario may not open another file");
    Some(SetupFailure(
        at,
        SqlError { hint: Some("pass --unconfined to let it read and change that file"), ..error },
    ))
}

impl Sqlite {
    pub fn start(choice: &EngineChoice) -> Result<Self> {
        const SETTINGS: [(&str, &[&str]); 3] = [
            ("journal_mode", &["wal", "delete", "truncate", "persist"]),
            ("cache", &["private", "shared"]),
            ("foreign_keys", &["on", "off"]),
        ];
        let (mut settings, mut always_shares_cache) = (Vec::new(), false);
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
                _ => settings.push((name.clone(), (*value).to_owned())),
            }
        }
        let identity = choice.identity(rusqlite::version().to_owned());
        let folder = Folder::new(&[])?;
        Ok(Self {
            identity,
            settings,
            journal_mode: String::new(),
            pragmas: Vec::new(),
            has_sequences: false,
            shows_rowids: false,
            is_confined: !choice.unconfined,
            always_shares_cache,
            shares_cache: false,
            sessions: IndexVec::new(),
            pending: Vec::new(),
            tables: Vec::new(),
            files: tempfile::tempdir_in(folder.path()).map_err(broken)?,
            folder,
            cancel: Cancel::default(),
        })
    }

    fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(
            &self.files.path().join("lab.db"),
            self.shares_cache,
            self.cancel.clone(),
        )
        .map_err(broken)?;
        (connection.has_sequences, connection.shows_rowids) =
            (self.has_sequences, self.shows_rowids);
        connection
            .link
            .execute_batch(&format!(
                "PRAGMA synchronous = off; PRAGMA journal_mode = {}",
                self.journal_mode
            ))
            .map_err(broken)?;
        self.pragmas.iter().for_each(|pragma| _ = connection.attempt(pragma));
        for (name, value) in &self.settings {
            connection.link.execute_batch(&format!("PRAGMA {name} = {value}")).map_err(broken)?;
        }
        Ok(connection)
    }

    /// Keeps what the setup's connection has set, for the connections that follow it.
    fn learn_settings(&mut self, setup: &Setup, connection: &Connection) -> rusqlite::Result<()> {
        let is_of_connection = |request: &&Request| matches!(&request.command, Command::Set { name, .. } if !NOT_OF_A_CONNECTION.split_whitespace().any(|other| other == name));
        self.pragmas = setup.statements.iter().filter(is_of_connection).cloned().collect();
        // REPLACE shows the log the rows that it deletes only with this, which would alter other triggers.
        if !setup.requests().any(|request| {
            request.command == Command::Schema && request.sql.to_lowercase().contains("trigger")
        }) {
            self.pragmas.push(Request::new("PRAGMA recursive_triggers = on"));
        }
        self.journal_mode =
            connection.link.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        self.has_sequences = connection.link.table_exists(None::<&str>, "sqlite_sequence")?;
        let aliases = "SELECT 1 FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.pk AND c.type LIKE 'integer'";
        self.shows_rowids = !connection.query(aliases)?.rows.is_empty()
            || setup.later.iter().any(|request| request.sql.to_lowercase().contains("rowid"));
        Ok(())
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
            self.sessions
                .iter_enumerated()
                .filter(|entry| holds(*entry))
                .map(|(other, _)| other)
                .collect_vec()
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
                && self.sessions.iter_enumerated().all(|(session, connection)| {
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

    fn load(
        &mut self,
        setup: &Setup,
        cancel: &Cancel,
    ) -> Result<std::result::Result<Loaded, SetupFailure>> {
        self.cancel = cancel.clone();
        self.close_sessions()?;
        if let Some(refusal) = self.is_confined.then(|| refuse_files(setup)).flatten() {
            return Ok(Err(refusal));
        }
        self.files = tempfile::tempdir_in(self.folder.path()).map_err(broken)?;
        self.shares_cache =
            self.always_shares_cache || setup.isolation == Some(Isolation::ReadUncommitted);
        (self.journal_mode, self.pragmas, self.has_sequences) = ("wal".into(), Vec::new(), false);
        let mut connection = self.connect()?;
        connection.link.execute_batch("CREATE TABLE isolab_lock (unused)").map_err(broken)?;
        let mut answers = Vec::new();
        for (at, request) in setup.statements.iter().enumerate() {
            match connection.attempt(request) {
                Attempt::Done(Reply { outcome: Ok(answer), .. }) => answers.push(answer),
                Attempt::Done(_) if request.origin == super::Origin::Optional => {
                    answers.push(super::Answer::default())
                }
                Attempt::Done(Reply { outcome: Err(failure), .. }) => {
                    return Ok(Err(SetupFailure(at, failure.error)));
                }
                Attempt::MustWait => return Err(broken("the setup waits for a lock")),
            }
        }
        self.learn_settings(setup, &connection).map_err(broken)?;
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
            has_no_snapshots: self.shares_cache,
            ..Loaded::default()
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
        Ok(self.sessions.last_idx())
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
            let (sessions, pending) = (&mut self.sessions, &self.pending);
            let attempt = |at: &usize| match sessions[pending[*at].0].attempt(&pending[*at].1) {
                Attempt::Done(reply) => Some((*at, reply)),
                Attempt::MustWait => None,
            };
            let finished = turns.iter().find_map(attempt).or_else(|| {
                let victim = self.deadlock_victim()?;
                let status = self.sessions[self.pending[victim].0].status();
                Some((victim, Reply { status, ..connection::deadlock() }))
            });
            self.cancel.check()?;
            let Some((at, reply)) = finished else { break };
            events.push(Event::Done(self.pending.remove(at).0, reply));
            turns = (0..self.pending.len()).collect();
        }
        let on = if self.shares_cache { Resource::Table(None) } else { Resource::Database };
        events.extend(self.pending.iter().map(|(session, _)| {
            Event::Waiting(
                *session,
                Wait { blockers: self.blockers(*session), on: on.clone(), ..Wait::default() },
            )
        }));
        Ok(events)
    }

    /// `busy_timeout` is how an application asks to wait at all, so it runs out only as a last resort.
    fn unblock(&mut self, how: Unblock) -> Result<Vec<Event>> {
        let has_timeout = |session: &SessionId| {
            self.sessions[*session].busy_timeout.is_some() && !self.shares_cache
        };
        let first = self.pending.iter().map(|(session, _)| *session).find(has_timeout);
        let Some(session) = first.filter(|_| matches!(how, Unblock::LetTimePass)) else {
            return self.settle();
        };
        let waiting = self.pending.extract_if(.., |(waiter, _)| *waiter == session).next();
        let done = waiting
            .map(|(_, request)| Event::Done(session, self.sessions[session].timed_out(&request)));
        Ok(done.into_iter().chain(self.settle()?).collect())
    }

    fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>> {
        // A PRAGMA takes effect when it is prepared.
        if matches!(request.command, Command::Set { .. } | Command::Show(_)) {
            return Ok(Ok(None));
        }
        Ok(self.connect()?.describe(request))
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
        let mut connection = self.connect()?;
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
        swarm::run(std::mem::take(&mut self.sessions).raw, self.shares_cache, clients, &self.cancel)
    }
}

impl Staging for Sqlite {
    fn literal(&self, column: &StagedColumn, text: &str) -> String {
        let is_blob = text
            .strip_prefix("x'")
            .and_then(|rest| rest.strip_suffix('\''))
            .is_some_and(|digits| hex::decode(digits).is_ok());
        if column.contents == Contents::Bytes
            && (is_blob || text.parse::<f64>().is_ok_and(f64::is_finite))
        {
            text.to_owned()
        } else if column.contents == Contents::Bytes && text.trim_start_matches('-') == "inf" {
            text.replace("inf", "9e999")
        } else {
            Dialect::Sqlite.quote(text)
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
