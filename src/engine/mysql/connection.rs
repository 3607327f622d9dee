//! One connection to MySQL or MariaDB: results as text, errors and the write log.

use std::time::Duration;

use futures_util::TryStreamExt;
use itertools::Itertools;
use sqlx::mysql::{
    MySqlColumn, MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow,
};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions, Either, Executor, Row, SqlSafeStr, Statement,
    TypeInfo,
};

use crate::engine::server::{self, ConnectionId, explain};
use crate::engine::{
    Answer, Cell, Column, Draw, Failure, Fallout, Reply, Request, RowChange, TextRow,
};
use crate::error::{Error, Result};
use crate::sql::command::Command;
use crate::sql::{Cause, SqlError, SqlState};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

pub struct Connection {
    link: MySqlConnection,
    id: ConnectionId,
    /// The first AUTO_INCREMENT value that the last statement used, or zero.
    inserted_id: u64,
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
        let mut connection = Self { link, id: 0, inserted_id: 0 };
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

    pub async fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.rows(sql).await?.into_iter().flatten().flatten().next().unwrap_or_default())
    }

    pub async fn hang_up(self) {
        // It has nothing left to lose if the server has gone already.
        sqlx::Connection::close(self.link).await.ok();
    }

    async fn take_log(&mut self) -> Result<Vec<RowChange>> {
        let log = self.value("SELECT cast(@isolab_log AS char); SET @isolab_log = NULL").await?;
        let cell = |hex: &str| hex::decode(hex).ok().map(|bytes| text_or_hex(&bytes));
        let row = |cells: &str| (cells != "-").then(|| cells.split(',').map(cell).collect());
        let change = |entry: &str| {
            let (table, old, new) = entry.split('/').collect_tuple()?;
            Some(RowChange { table: table.parse().ok()?, old: row(old), new: row(new) })
        };
        Ok(log.split(';').filter_map(change).collect())
    }
}

impl server::Connection for Connection {
    fn id(&self) -> ConnectionId {
        self.id
    }

    async fn send(&mut self, request: &Request) -> Result<Reply> {
        self.attempt(&request.sql).await.map(Reply::from)
    }

    async fn execute(&mut self, request: &Request) -> Result<Reply> {
        if let Some(draw) = request.pinned.first() {
            self.rows(&format!("SET insert_id = {}", draw.value)).await?;
        }
        let mut reply = Reply::from(self.attempt(&request.sql).await?);
        let Command::Data(traits) = request.command else {
            reply.outcome.iter_mut().for_each(|answer| answer.count = None);
            return Ok(reply);
        };
        let inserted_id = std::mem::take(&mut self.inserted_id);
        let sql = request.sql.to_ascii_lowercase();
        let is_query =
            !traits.writes && ["select", "with", "("].iter().any(|start| sql.starts_with(start));
        let writes = if is_query { Vec::new() } else { self.take_log().await? };
        if let Ok(answer) = &mut reply.outcome {
            // The driver learns a result's columns only from its rows.
            if answer.columns.is_none() && (is_query || sql.contains("returning")) {
                let prepared = self.link.prepare(AssertSqlSafe(&*request.sql).into_sql_str()).await;
                answer.columns =
                    prepared.ok().map(|statement| statement.columns().iter().map(column).collect());
            }
            reply.writes = writes;
            reply.draws.extend(
                (inserted_id > 0 && traits.writes)
                    .then_some(Draw { counter: 0, value: inserted_id as i64 }),
            );
        }
        Ok(reply)
    }
}

fn column(column: &MySqlColumn) -> Column {
    let type_name = match column.type_info().name() {
        name if name.contains("INT") || name == "BOOLEAN" => "bigint",
        "DECIMAL" => "numeric",
        "FLOAT" | "DOUBLE" => "double precision",
        "DATE" => "date",
        "DATETIME" | "TIMESTAMP" => "timestamp",
        _ => "text",
    };
    Column { name: column.name().to_owned(), type_name: type_name.to_owned() }
}

/// Bytes that are no text are shown in hexadecimal, as the write log shows them.
fn cell(row: &MySqlRow, at: usize) -> Cell {
    let bytes = row.try_get_unchecked::<Option<&[u8]>, _>(at).ok()??;
    Some(text_or_hex(bytes))
}

fn text_or_hex(bytes: &[u8]) -> String {
    std::str::from_utf8(bytes).map_or_else(|_| format!("0x{}", hex::encode(bytes)), str::to_owned)
}

fn failure(error: &sqlx::Error) -> Result<Failure> {
    let refusal =
        error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
    let refusal =
        refusal.filter(|refusal| !refusal.code().is_some_and(|code| code.starts_with("08")));
    let refusal = refusal.ok_or_else(|| {
        Error::new(format!("lost the connection to the server: {}", explain(error)))
    })?;
    let error =
        SqlError::new(SqlState::parse(refusal.code().unwrap_or_default()), refusal.message());
    let (cause, fallout) = match refusal.number() {
        1213 => (Cause::Deadlock, Fallout::RolledBack),
        // MariaDB's innodb_snapshot_isolation: the row has changed since the snapshot.
        1020 => (Cause::Conflict, Fallout::RolledBack),
        1205 | 1317 | 3572 | 3024 | 1969 => (Cause::LockRefused, Fallout::Statement),
        3058 => (Cause::Deadlock, Fallout::Statement),
        // A savepoint is gone once an error has ended its transaction.
        1305 if refusal.message().starts_with("SAVEPOINT") => (Cause::Data, Fallout::Statement),
        // Mistakes in the SQL that have no SQLSTATE of class 42.
        1046 | 1052 | 1093 | 1111 | 1136 | 1193 | 1222 | 1241 => {
            (Cause::Mistake, Fallout::Statement)
        }
        _ => (error.cause, Fallout::Statement),
    };
    Ok(Failure {
        error: SqlError { cause, native_code: Some(refusal.number().into()), ..error },
        fallout,
    })
}
