//! One connection to MySQL or MariaDB: results as text, errors and the write log.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::mysql::{
    MySql, MySqlColumn, MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow,
};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions, Either, Executor, Row, SqlSafeStr, Statement, Type,
    TypeInfo,
};

use super::transaction::Tracker;
use crate::engine::literal::BYTES;
use crate::engine::server::{self, ConnectionId, StandIn, Timeout, explain};
use crate::engine::{
    Answer, Cell, Column, Draw, Failure, Fallout, Insight, Reply, Request, Resource, Status,
    TextRow, Uncertainty,
};
use crate::error::{Error, Result};
use crate::sql::command::Command;
use crate::sql::mysql_error::{MysqlError, failure_of};
use crate::sql::value::collation::show_bytes;
use crate::sql::{SqlResult, facts, token};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

pub struct Connection {
    link: MySqlConnection,
    id: ConnectionId,
    /// The first AUTO_INCREMENT value that the last statement used, or zero.
    inserted_id: u64,
    pub(super) transaction: Tracker,
    /// By the name of the setting.
    timeouts: BTreeMap<&'static str, Timeout>,
}

impl Connection {
    pub async fn open(options: &MySqlConnectOptions) -> Result<Self> {
        let place = options.get_socket().map_or_else(
            || format!("{}:{}", options.get_host(), options.get_port()),
            |socket| socket.display().to_string(),
        );
        let unreachable =
            |why: String| Error::new(format!("cannot connect to the server at {place}: {why}"));
        let link = tokio::time::timeout(CONNECT_PATIENCE, options.connect()).await;
        let link = link
            .map_err(|_| unreachable(format!("no answer in {} s", CONNECT_PATIENCE.as_secs())))?
            .map_err(|error| unreachable(explain(&error)))?;
        let mut connection = Self {
            link,
            id: 0,
            inserted_id: 0,
            transaction: Tracker::default(),
            timeouts: BTreeMap::new(),
        };
        connection.id =
            connection.value("SELECT connection_id()").await?.parse().map_err(Error::new)?;
        Ok(connection)
    }

    /// Sends the text as it is. Only a statement without arguments goes by the text protocol.
    pub async fn attempt(&mut self, sql: &str) -> Result<std::result::Result<Answer, Failure>> {
        let mut answer = Answer::default();
        let mut results = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_many(&mut self.link);
        loop {
            match results.try_next().await {
                Ok(None) => return Ok(Ok(answer)),
                Ok(Some(Either::Left(done))) => {
                    (answer.count, self.inserted_id) = (
                        Some(done.rows_affected().max(answer.rows.len() as u64)),
                        done.last_insert_id(),
                    )
                }
                Ok(Some(Either::Right(row))) => {
                    answer
                        .columns
                        .get_or_insert_with(|| row.columns().iter().map(column).collect());
                    answer.rows.push((0..row.len()).map(|at| cell(&row, at)).collect());
                }
                Err(error) => return failure(&error).map(Err),
            }
        }
    }

    /// Runs SQL of the lab's own, which is not expected to fail.
    pub async fn rows(&mut self, sql: &str) -> Result<Vec<TextRow>> {
        let answer = self.attempt(sql).await?;
        Ok(answer
            .map_err(|refusal| {
                Error::new(format!(
                    "the server refused one of the lab's own statements: {}",
                    refusal.error
                ))
            })?
            .rows)
    }

    /// All its cells that are not NULL.
    pub async fn values(&mut self, sql: &str) -> Result<Vec<String>> {
        Ok(self.rows(sql).await?.into_iter().flatten().flatten().collect())
    }

    pub async fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.values(sql).await?.into_iter().next().unwrap_or_default())
    }

    pub async fn hang_up(self) {
        // It has nothing left to lose if the server has gone already.
        sqlx::Connection::close(self.link).await.ok();
    }

    /// Learns what a setting that has just been changed means for transactions and waits.
    pub async fn note_setting(&mut self, name: &str) -> Result<()> {
        let lock_wait = MysqlError::lock_wait_timeout();
        let (name, covers, stand_in): (_, fn(&Resource) -> bool, _) =
            match name.rsplit(['@', '.']).next() {
                Some("autocommit") => return self.ask_autocommit().await,
                Some("innodb_lock_wait_timeout") => {
                    let undoes_all =
                        self.value("SELECT @@innodb_rollback_on_timeout + 0").await? == "1";
                    (
                        "innodb_lock_wait_timeout",
                        |on| matches!(on, Resource::Row(_)),
                        Some(lock_wait).filter(|_| !undoes_all),
                    )
                }
                Some("lock_wait_timeout") => {
                    ("lock_wait_timeout", |on| matches!(on, Resource::Table(_)), Some(lock_wait))
                }
                Some("max_statement_time") => ("max_statement_time", |_| true, None),
                Some("max_execution_time") => ("max_execution_time", |_| true, None),
                _ => return Ok(()),
            };
        match self.value(&format!("SELECT @@session.{name} NOT IN (0, @@global.{name})")).await?
            == "1"
        {
            true => self
                .timeouts
                .insert(name, Timeout { covers, stand_in: stand_in.map(StandIn::Error) }),
            false => self.timeouts.remove(name),
        };
        Ok(())
    }

    async fn prepare(&mut self, sql: &str) -> Result<SqlResult<Vec<Column>>> {
        match self.link.prepare(AssertSqlSafe(sql).into_sql_str()).await {
            Ok(statement) => Ok(Ok(statement.columns().iter().map(column).collect())),
            Err(error) => failure(&error).map(|failure| Err(failure.error)),
        }
    }

    async fn run(&mut self, request: &Request) -> Result<Reply> {
        let facts = &request.facts;
        self.before_statement(request).await?;
        if let Some(draw) = request.pinned.first() {
            self.rows(&format!("SET insert_id = {}", draw.value)).await?;
        }
        let mut reply = Reply::from(self.attempt(&request.sql).await?);
        let mut inserted_id = std::mem::take(&mut self.inserted_id);
        // MariaDB sends the rows of a RETURNING in place of the key. If this is an older key, the
        // statement draws none, and pinning one does no harm.
        if facts.writes && reply.outcome.as_ref().is_ok_and(|answer| !answer.rows.is_empty()) {
            inserted_id = self.value("SELECT last_insert_id()").await?.parse().unwrap_or(0);
        }
        let writes = if facts.may_write() { self.take_log().await? } else { Vec::new() };
        self.after_statement(request, &mut reply).await?;
        match (&request.command, &mut reply.outcome) {
            (Command::Data, Ok(answer)) => {
                // The driver learns a result's columns only from its rows.
                if answer.columns.is_none() && facts.returns_rows {
                    let columns = self.prepare(&request.sql).await?.ok();
                    answer.columns = columns.filter(|columns| !columns.is_empty()).map(Into::into);
                }
                // Only the first key is told, and a replay counts on from it. But an INSERT of a query's
                // rows takes its keys in several lots, and others may take theirs in between. Without
                // an ORDER BY, the index that the server happens to read says which row gets which.
                let is_logged = |key: u64| {
                    let mut cells = writes.iter().flat_map(|write| &write.new).flatten();
                    cells.any(|cell| *cell == Some(key.to_string()))
                };
                let is_foreseen = |later| facts.inserts_in_order && is_logged(inserted_id + later);
                reply.draws_uncertain = inserted_id > 0
                    && !facts.relations.is_empty()
                    && !(1..answer.count.unwrap_or(0)).all(is_foreseen);
                reply.writes = writes;
                reply.draws.extend(
                    (inserted_id > 0 && facts.writes)
                        .then_some(Draw { counter: 0, value: inserted_id as i64 }),
                );
            }
            (command, Ok(answer)) => {
                answer.count = None;
                if let Command::Set { name, .. } = command {
                    self.note_setting(name).await?;
                }
            }
            (_, Err(_)) => {}
        }
        Ok(reply)
    }
}

impl server::Connection for Connection {
    fn id(&self) -> ConnectionId {
        self.id
    }

    fn timeouts(&self, request: &Request) -> Vec<Timeout> {
        let tokens =
            request.facts.only_locks().then(|| token::lex(&request.sql).unwrap_or_default().tokens);
        let of_lock = tokens.as_deref().and_then(facts::lock_patience).map(|patience| {
            let sql =
                format!("{}0{}", &request.sql[..patience.start], &request.sql[patience.end..]);
            Timeout {
                covers: |on| *on == Resource::Advisory,
                stand_in: Some(StandIn::Statement(Request { sql: sql.into(), ..request.clone() })),
            }
        });
        of_lock.into_iter().chain(self.timeouts.values().cloned()).collect()
    }

    async fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>> {
        let columns = self.prepare(&request.sql).await?;
        // A server does not always know a result's columns before it runs the statement.
        let is_told = |columns: &Vec<Column>| !columns.is_empty() || !request.facts.returns_rows;
        Ok(columns.map(|columns| {
            is_told(&columns).then(|| columns.into_iter().map(|column| column.name).collect())
        }))
    }

    async fn send(&mut self, request: &Request) -> Result<Reply> {
        self.attempt(&request.sql).await.map(Reply::from)
    }

    async fn execute(&mut self, request: &Request) -> Result<Reply> {
        let Tracker { is_open, autocommit, has_table_locks, .. } = self.transaction;
        if !request.holds.commit || is_open || !autocommit || has_table_locks {
            return self.run(request).await;
        }
        // Each statement of a procedure commits on its own. Inside a BEGIN it would not.
        let tokens = token::lex(&request.sql).unwrap_or_default().tokens;
        if ["call", "execute", "begin"].iter().any(|verb| token::starts_with(&tokens, &[verb])) {
            let mut reply = self.run(request).await?;
            reply.insights.push(Insight::Uncertain(Uncertainty::HiddenCommits));
            return Ok(reply);
        }
        self.rows("BEGIN").await?;
        self.transaction.is_open = true;
        let mut reply = self.run(request).await?;
        match &mut reply.outcome {
            Ok(_) if self.transaction.is_open => reply.status = Status::Uncommitted,
            Ok(_) => {}
            Err(failure) => {
                self.rows("ROLLBACK").await?;
                (self.transaction.is_open, reply.status, failure.fallout) =
                    (false, Status::Idle, Fallout::RolledBack);
            }
        }
        Ok(reply)
    }
}

/// Text with a binary collation has the same type names as bytes have.
fn holds_bytes(column: &MySqlColumn) -> bool {
    let name = column.type_info().name();
    (name.ends_with("BINARY") || name.ends_with("BLOB") || ["GEOMETRY", "VECTOR"].contains(&name))
        && !<str as Type<MySql>>::compatible(column.type_info())
}

fn column(column: &MySqlColumn) -> Column {
    let type_name = match column.type_info().name() {
        _ if holds_bytes(column) => BYTES,
        "DECIMAL" | "BIGINT UNSIGNED" | "BIT" => "numeric",
        name if name.contains("INT") || ["BOOLEAN", "YEAR"].contains(&name) => "bigint",
        "FLOAT" => "real",
        "DOUBLE" => "double precision",
        "DATE" => "date",
        "DATETIME" | "TIMESTAMP" => "timestamp",
        "JSON" => "json",
        _ => "text",
    };
    Column { name: column.name().to_owned(), type_name: type_name.to_owned() }
}

/// As the write log shows it.
fn cell(row: &MySqlRow, at: usize) -> Cell {
    let (bytes, column) = (row.try_get_unchecked::<Option<&[u8]>, _>(at).ok()??, row.column(at));
    Some(match column.type_info().name() {
        "BIT" => bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)).to_string(),
        _ if holds_bytes(column) => show_bytes(bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    })
}

fn failure(error: &sqlx::Error) -> Result<Failure> {
    let refusal =
        error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
    let refusal =
        refusal.filter(|refusal| !refusal.code().is_some_and(|code| code.starts_with("08")));
    let refusal = refusal.ok_or_else(|| {
        Error::new(format!("lost the connection to the server: {}", explain(error)))
    })?;
    Ok(failure_of(refusal.number(), refusal.code().unwrap_or_default(), refusal.message()))
}
