//! One connection to PostgreSQL: results as text, errors, notices and the write log.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use itertools::Itertools;
use tokio_postgres::error::{DbError, ErrorPosition, Severity};
use tokio_postgres::types::Kind;
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage};

use super::address::Address;
use crate::engine::server::scratch::ScratchName;
use crate::engine::server::{self, ConnectionId, Notices, StandIn, Timeout, explain};
use crate::engine::{
    Answer, Column, Failure, Fallout, Insight, Reply, Request, Resource, RowChange, Status,
    TextRow, Uncertainty,
};
use crate::error::{Error, Result};
use crate::sql::command::{self, Command};
use crate::sql::facts::Uses;
use crate::sql::token::{self, quote_name};
use crate::sql::value::cast::split_fields;
use crate::sql::{Cause, SqlError, SqlResult, SqlState};

/// The private SQLSTATE of `sql/postgres/write_log.sql`.
const WRITE_LOG: &str = "IL001";

/// Added to a timeout of the script's, so that it fires only when the lab says so.
const REPRIEVE: Duration = Duration::from_secs(60);

pub struct Connection {
    client: Client,
    pid: ConnectionId,
    pub name: String,
    pub on_replica: bool,
    /// False once it holds something that recycling would not clear.
    pub reusable: bool,
    pub status: Status,
    /// The lock and the statement timeout, once the script has touched either.
    timeouts: Option<[Option<Duration>; 2]>,
    defers_timeouts: bool,
    /// The error, if its last statement was a deadlock's victim.
    pub last_deadlock: Option<DbError>,
    notices: Notices,
    writes: Rc<RefCell<Vec<RowChange>>>,
}

pub fn is_timeout(setting: &str) -> bool {
    ["lock_timeout", "statement_timeout"].contains(&setting)
}

pub fn refusal(error: &DbError) -> SqlError {
    let mut refusal = SqlError::new(SqlState::parse(error.code().code()), error.message());
    if let Some(ErrorPosition::Original(position)) = error.position() {
        refusal.position = (*position as usize).checked_sub(1);
    }
    refusal
}

fn lost(error: &tokio_postgres::Error) -> Error {
    match error.as_db_error().filter(|error| error.parsed_severity() == Some(Severity::Error)) {
        Some(refusal) => Error::new(format!(
            "PostgreSQL refused one of the lab's own statements: {}",
            refusal.message()
        )),
        None => Error::new(format!("lost the connection to PostgreSQL: {}", explain(error))),
    }
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self> {
        let unreachable = |why: String| {
            Error::new(format!("cannot connect to PostgreSQL at {}: {why}", address.shown))
        };
        let patience = address.patience();
        let connecting =
            tokio::time::timeout(patience, address.config.connect(address.tls.clone())).await;
        let (client, mut link) = connecting
            .map_err(|_| unreachable(format!("no answer in {} s", patience.as_secs())))?
            .map_err(|error| unreachable(explain(&error)))?;
        let mut connection = Self {
            client,
            pid: 0,
            name: String::new(),
            on_replica: false,
            reusable: true,
            status: Status::Idle,
            timeouts: None,
            defers_timeouts: false,
            last_deadlock: None,
            notices: Notices::default(),
            writes: Rc::default(),
        };
        let (notices, writes) = (connection.notices.clone(), connection.writes.clone());
        tokio::task::spawn_local(async move {
            let mut messages = stream::poll_fn(|context| link.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                match message {
                    AsyncMessage::Notice(notice) if notice.code().code() == WRITE_LOG => {
                        writes.borrow_mut().extend(logged_write(&notice))
                    }
                    AsyncMessage::Notice(notice) => notices.borrow_mut().push(printed(&notice)),
                    _ => {}
                }
            }
        });
        let pid = tokio::time::timeout(patience, connection.value("SELECT pg_backend_pid()")).await.map_err(|_| {
            unreachable(format!("no answer to a first query in {} s", patience.as_secs()))
                .help("if this is a pool, it needs room for every session and for five connections of the lab's")
        });
        connection.pid = pid??.parse().map_err(Error::new)?;
        Ok(connection)
    }

    async fn answer(&self, sql: &str) -> std::result::Result<Answer, tokio_postgres::Error> {
        let mut answer = Answer::default();
        for message in self.client.simple_query(sql).await? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    answer.columns = Some(
                        columns
                            .iter()
                            .map(|column| Column {
                                name: column.name().into(),
                                type_name: String::new(),
                            })
                            .collect(),
                    );
                }
                SimpleQueryMessage::Row(row) => answer
                    .rows
                    .push((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
                SimpleQueryMessage::CommandComplete(count) => answer.count = Some(count),
                _ => {}
            }
        }
        Ok(answer)
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Runs SQL of the lab's own, which is not expected to fail.
    pub async fn rows(&self, sql: &str) -> Result<Vec<TextRow>> {
        Ok(self.answer(sql).await.map_err(|error| lost(&error))?.rows)
    }

    /// All its cells that are not NULL.
    pub async fn values(&self, sql: &str) -> Result<Vec<String>> {
        Ok(self.rows(sql).await?.into_iter().flatten().flatten().collect())
    }

    pub async fn value(&self, sql: &str) -> Result<String> {
        Ok(self.values(sql).await?.into_iter().next().unwrap_or_default())
    }

    /// Runs SQL of the lab's own, which the server may refuse.
    pub async fn attempt(&self, sql: &str) -> Result<std::result::Result<Answer, DbError>> {
        match self.answer(sql).await {
            Ok(answer) => Ok(Ok(answer)),
            Err(error) => error
                .as_db_error()
                .filter(|error| error.parsed_severity() == Some(Severity::Error))
                .cloned()
                .map(Err)
                .ok_or_else(|| lost(&error)),
        }
    }

    /// The text protocol names a result's columns but not their types.
    async fn typed_columns(&self, sql: &str) -> Result<Vec<Column>> {
        let statement = self.client.prepare(sql).await.map_err(|error| lost(&error))?;
        let name = |ty: &tokio_postgres::types::Type| {
            match ty.schema() {
                "pg_catalog" => ty.name().to_owned(),
                // A scratch schema's name differs from run to run, and is always on the search path.
                schema if schema == "public" || ScratchName::recognise(schema).is_some() => {
                    quote_name(ty.name())
                }
                schema => format!("{}.{}", quote_name(schema), quote_name(ty.name())),
            }
        };
        let column = |column: &tokio_postgres::Column| {
            let type_name = match column.type_().kind() {
                Kind::Array(element) => format!("{}[]", name(element)),
                Kind::Pseudo => String::new(),
                _ if ["name", "char"].contains(&column.type_().name()) => "text".into(),
                _ => name(column.type_()),
            };
            Column { name: column.name().into(), type_name }
        };
        Ok(statement.columns().iter().map(column).collect())
    }

    pub async fn begin_session(&mut self, defers_timeouts: bool, has_timeout: bool) -> Result<()> {
        (self.defers_timeouts, self.timeouts) = (defers_timeouts, has_timeout.then_some([None; 2]));
        if has_timeout { self.ask_status().await } else { Ok(()) }
    }

    /// A local setting outlives its message only inside a transaction block. Unlike any query,
    /// SET and SHOW take no snapshot.
    async fn ask_status(&mut self) -> Result<()> {
        let (set, shown) = futures_util::join!(
            self.attempt("SET LOCAL isolab.in_block = yes; SHOW port"),
            self.attempt("SHOW isolab.in_block; SHOW lock_timeout; SHOW statement_timeout")
        );
        let shown = set?
            .and(shown?)
            .ok()
            .and_then(|answer| answer.rows.into_iter().flatten().flatten().collect_tuple());
        self.status = match shown {
            None => Status::Poisoned,
            Some((in_block, lock, statement)) => {
                self.timeouts =
                    self.timeouts.map(|_| [lock, statement].map(|value| command::timeout(&value)));
                if in_block == "yes" { Status::InTransaction } else { Status::Idle }
            }
        };
        Ok(())
    }

    async fn note_timeouts(&mut self, request: &Request) -> Result<()> {
        let may_set_one = match &request.command {
            Command::Set { name, value, local } if is_timeout(name) => {
                if let Some(length) = command::timeout(value)
                    .filter(|length| self.defers_timeouts && *length < REPRIEVE)
                {
                    let scope = if *local { "LOCAL" } else { "SESSION" };
                    self.rows(&format!("SET {scope} {name} = {}", (length + REPRIEVE).as_millis()))
                        .await?;
                }
                true
            }
            _ => request.facts.uses.contains(Uses::SET_CONFIG),
        };
        self.timeouts = self.timeouts.or(may_set_one.then_some([None; 2]));
        Ok(())
    }

    async fn run(&mut self, request: &Request) -> Result<Reply> {
        let mut reply = server::Connection::send(self, request).await?;
        if let Ok(answer) = &mut reply.outcome {
            if request.wants_types && answer.columns.is_some() {
                answer.columns = Some(self.typed_columns(&request.sql).await?.into());
            }
            self.note_timeouts(request).await?;
            let is_plain = !request.facts.uses.intersects(Uses::UNSEEN_CODE | Uses::SET_CONFIG);
            if request.command != Command::Data || !is_plain {
                self.ask_status().await?;
            }
        }
        Ok(Reply { status: self.status, ..reply })
    }

    /// Runs a statement as a transaction of its own, up to the commit.
    async fn run_uncommitted(&mut self, request: &Request) -> Result<Reply> {
        self.rows("BEGIN").await?;
        self.status = Status::InTransaction;
        let mut reply = self.run(request).await?;
        let Err(failure) = &mut reply.outcome else {
            return Ok(Reply { status: Status::Uncommitted, ..reply });
        };
        self.rows("ROLLBACK").await?;
        (self.status, reply.status, failure.fallout) =
            (Status::Idle, Status::Idle, Fallout::RolledBack);
        let code = failure.error.code;
        if code == SqlState::ACTIVE_TRANSACTION || code == SqlState::BAD_TERMINATION {
            // It is not allowed in a block, as a procedure that commits is not.
            reply = self.run(request).await?;
            reply.insights.extend(
                (code == SqlState::BAD_TERMINATION)
                    .then_some(Insight::Uncertain(Uncertainty::HiddenCommits)),
            );
        }
        Ok(reply)
    }
}

impl server::Connection for Connection {
    fn id(&self) -> ConnectionId {
        self.pid
    }

    fn notices(&self) -> Notices {
        self.notices.take();
        self.notices.clone()
    }

    fn timeouts(&self, _: &Request) -> Vec<Timeout> {
        let [lock, statement] = self.timeouts.unwrap_or_default();
        let on_locks = Timeout {
            covers: |on| *on != Resource::SafeSnapshot,
            stand_in: SqlError::timeout(lock, statement).map(StandIn::Error),
        };
        let on_all = Timeout {
            covers: |_| true,
            stand_in: SqlError::timeout(None, statement).map(StandIn::Error),
        };
        [on_locks, on_all].into_iter().filter(|timeout| timeout.stand_in.is_some()).collect()
    }

    async fn describe(&mut self, request: &Request) -> Result<SqlResult<Option<Vec<String>>>> {
        match self.client.prepare(&request.sql).await {
            Ok(statement) => Ok(Ok(Some(
                statement.columns().iter().map(|column| column.name().to_owned()).collect(),
            ))),
            Err(error) => {
                error.as_db_error().map(|error| Err(refusal(error))).ok_or_else(|| lost(&error))
            }
        }
    }

    async fn execute(&mut self, request: &Request) -> Result<Reply> {
        match request.holds.commit && self.status == Status::Idle {
            true => self.run_uncommitted(request).await,
            false => self.run(request).await,
        }
    }

    async fn send(&mut self, request: &Request) -> Result<Reply> {
        refuse_streaming(&request.sql)?;
        self.writes.take();
        // A custom setting that has been reset is empty, where it was NULL before.
        self.reusable &= !request.facts.uses.contains(Uses::SET_CONFIG)
            && !matches!(&request.command, Command::Set { name, .. } if name.contains('.'));
        // Only a statement that the lab has no tree for can be a PREPARE or a LISTEN.
        self.reusable &= !request.facts.is_opaque()
            || !token::lex(&request.sql).is_ok_and(|lexed| {
                lexed.tokens.iter().any(|word| word.is("prepare") || word.is("listen"))
            });
        match self.attempt(&request.sql).await? {
            Ok(mut answer) => {
                answer.count = answer.count.filter(|_| request.command == Command::Data);
                Ok(Reply { writes: self.writes.take(), ..Ok(answer).into() })
            }
            Err(error) => {
                // The error is sent before the locks are freed. This round trip comes after.
                self.ask_status().await?;
                let fallout = if self.status == Status::Poisoned {
                    Fallout::Poisoned
                } else {
                    Fallout::RolledBack
                };
                let failure = refusal(&error);
                self.last_deadlock = (failure.cause == Cause::Deadlock).then_some(error);
                Ok(Err(Failure { error: failure, fallout }).into())
            }
        }
    }
}

/// Such a COPY has a protocol of its own, which would end the connection.
fn refuse_streaming(sql: &str) -> Result<()> {
    let is_copy = sql.get(..4).is_some_and(|verb| verb.eq_ignore_ascii_case("copy"));
    let tokens = if is_copy { token::lex(sql).unwrap_or_default().tokens } else { Vec::new() };
    match tokens.windows(2).any(|pair| pair[0].is_any("from to") && pair[1].is_any("stdin stdout"))
    {
        true => Err(Error::new("the lab cannot play a COPY from STDIN or to STDOUT")
            .help("write it as an INSERT or a SELECT")),
        false => Ok(()),
    }
}

fn logged_write(notice: &DbError) -> Option<RowChange> {
    let row = |literal: Option<&str>| {
        let fields = split_fields(literal?.strip_prefix('(')?.strip_suffix(')')?);
        Some(
            fields
                .into_iter()
                .map(|(text, quoted)| (quoted || !text.is_empty()).then_some(text))
                .collect(),
        )
    };
    Some(RowChange {
        table: notice.message().parse().ok()?,
        old: row(notice.detail()),
        new: row(notice.hint()),
    })
}

/// As libpq prints a notice.
fn printed(notice: &DbError) -> String {
    let parts = [
        (notice.severity(), Some(notice.message())),
        ("DETAIL", notice.detail()),
        ("HINT", notice.hint()),
    ];
    parts.into_iter().filter_map(|(label, text)| Some(format!("{label}:  {}\n", text?))).collect()
}
