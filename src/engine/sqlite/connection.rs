//! One connection to SQLite. A statement that would wait is given up, and tried again later.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, ffi};

use crate::cancel::Cancel;
use crate::engine::literal::BYTES;
use crate::engine::{
    Answer, Cell, Column, Draw, Failure, Fallout, Insight, Reply, Request, RowChange, Status,
};
use crate::sql::command::Command;
use crate::sql::{Cause, SqlError, SqlResult, SqlState, token};

pub struct Connection {
    pub link: rusqlite::Connection,
    /// Set by the busy handler, which SQLite calls only where waiting could help.
    would_wait: Arc<AtomicBool>,
    /// What the script has set `busy_timeout` to, in milliseconds.
    pub busy_timeout: Option<u32>,
    pub has_sequences: bool,
    /// Whether any column is another name for a rowid, or any statement names one.
    pub shows_rowids: bool,
    writes: Arc<Mutex<Vec<RowChange>>>,
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum Attempt {
    Done(Reply),
    MustWait,
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(n) => Some(n.to_string()),
        ValueRef::Real(x) => Some(format!("{x:?}")),
        ValueRef::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Some(format!("x'{}'", hex::encode(bytes))),
    }
}

/// The arguments of `sql/sqlite/write_log.sql`: a table, an event, and the old cells before the new.
fn logged_write(call: &Context) -> rusqlite::Result<RowChange> {
    let mut cells: Vec<Cell> = (2..call.len()).map(|at| cell(call.get_raw(at))).collect();
    let (old, new) = match call.get::<String>(1)?.as_str() {
        "INSERT" => (None, Some(cells)),
        "DELETE" => (Some(cells), None),
        _ => {
            let new = cells.split_off(cells.len() / 2);
            (Some(cells), Some(new))
        }
    };
    Ok(RowChange { table: call.get::<u32>(0)? as usize, old, new })
}

impl Connection {
    pub fn open(path: &Path, shared_cache: bool, cancel: Cancel) -> rusqlite::Result<Self> {
        let cache = if shared_cache {
            OpenFlags::SQLITE_OPEN_SHARED_CACHE
        } else {
            OpenFlags::SQLITE_OPEN_PRIVATE_CACHE
        };
        let mut link = rusqlite::Connection::open_with_flags(path, OpenFlags::default() | cache)?;
        let (would_wait, writes) =
            (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
        let log = writes.clone();
        link.create_scalar_function("isolab_log", -1, FunctionFlags::SQLITE_UTF8, move |call| {
            log.lock().unwrap_or_else(PoisonError::into_inner).push(logged_write(call)?);
            Ok(0)
        })?;
        link.progress_handler(10_000, Some(move || cancel.is_requested()))?;
        let mut connection = Self {
            link,
            would_wait,
            busy_timeout: None,
            has_sequences: false,
            shows_rowids: false,
            writes,
        };
        connection.watch_for_waits()?;
        Ok(connection)
    }

    fn watch_for_waits(&mut self) -> rusqlite::Result<()> {
        let flag = self.would_wait.clone();
        self.link.busy_handler(Some(move |_| {
            flag.store(true, Ordering::Relaxed);
            false
        }))
    }

    /// The PRAGMA puts a handler of SQLite's own in the place of the lab's, which must come back.
    fn busy_timeout_pragma(&mut self, request: &Request) -> rusqlite::Result<Answer> {
        self.link.pragma_update(None, "busy_timeout", self.busy_timeout.unwrap_or(0))?;
        let answer = self.query(&request.sql);
        if matches!(request.command, Command::Set { .. }) {
            self.busy_timeout =
                Some(self.link.pragma_query_value(None, "busy_timeout", |row| row.get(0))?);
        }
        self.watch_for_waits().and(answer)
    }

    /// The largest key that each AUTOINCREMENT table has given, by the table's first page.
    fn sequences(&self) -> Vec<Draw> {
        let asked = self
            .has_sequences
            .then(|| self.query(include_str!("../../../sql/sqlite/sequences.sql")));
        let rows = asked.and_then(Result::ok).map_or(Vec::new(), |answer| answer.rows);
        let draw = |row: &Vec<Cell>| {
            Some(Draw {
                counter: row[0].as_ref()?.parse().ok()?,
                value: row[1].as_ref()?.parse().ok()?,
            })
        };
        rows.iter().filter_map(draw).collect()
    }

    fn take_write_lock(&self) -> rusqlite::Result<Answer> {
        self.query("DELETE FROM isolab_lock WHERE false")
    }

    fn write(&self, request: &Request) -> rusqlite::Result<Reply> {
        // Taking the write lock first keeps the look at the sequences from taking a snapshot early.
        if self.has_sequences && !self.link.is_autocommit() {
            self.take_write_lock()?;
        }
        for Draw { counter, value } in &request.pinned {
            let table = format!("(SELECT name FROM sqlite_schema WHERE rootpage = {counter})");
            self.query(&format!("DELETE FROM sqlite_sequence WHERE name = {table}"))?;
            self.query(&format!("INSERT INTO sqlite_sequence VALUES ({table}, {value})"))?;
        }
        let (before, last_key) = (self.sequences(), self.link.last_insert_rowid());
        let mut answer = self.query(&request.sql)?;
        answer.count = Some(self.link.changes());
        let after = self.sequences();
        let draws = before.into_iter().filter(|draw| !after.contains(draw)).collect();
        let generated_key =
            Some(self.link.last_insert_rowid()).filter(|key| *key != last_key && self.shows_rowids);
        Ok(Reply { draws, generated_key, ..Ok(answer).into() })
    }

    pub fn describe(&self, request: &Request) -> SqlResult<Option<Vec<String>>> {
        match self.link.prepare(without_locking_clause(request).unwrap_or(&request.sql)) {
            Ok(statement) => Ok(Some(statement.column_names().map(str::to_owned).collect())),
            Err(error) => Err(self.failure(&error, request).error),
        }
    }

    pub fn query(&self, sql: &str) -> rusqlite::Result<Answer> {
        let mut statement = self.link.prepare(sql)?;
        let mut columns: Vec<Column> = statement
            .column_names()
            .map(|name| Column { name: name.to_owned(), type_name: String::new() })
            .collect();
        let (mut found, mut rows) = (statement.raw_query(), Vec::new());
        while let Some(row) = found.next()? {
            // A type belongs to a value here, and variables are bound from the first row.
            for (at, column) in columns.iter_mut().enumerate().filter(|_| rows.is_empty()) {
                column.type_name = match row.get_ref(at)? {
                    ValueRef::Integer(_) => "bigint".into(),
                    ValueRef::Real(_) => "double precision".into(),
                    ValueRef::Blob(_) => BYTES.into(),
                    _ => String::new(),
                };
            }
            rows.push(
                (0..columns.len()).map(|at| row.get_ref(at).map(cell)).collect::<Result<_, _>>()?,
            );
        }
        Ok(Answer {
            count: Some(rows.len() as u64),
            columns: (!columns.is_empty()).then(|| columns.into()),
            rows,
        })
    }

    pub fn attempt(&mut self, request: &Request) -> Attempt {
        let holds = request.holds.commit
            && self.link.is_autocommit()
            && self.link.execute_batch("BEGIN").is_ok();
        match self.run(request) {
            Attempt::Done(reply) if holds && reply.outcome.is_ok() => {
                Attempt::Done(Reply { status: Status::Uncommitted, ..reply })
            }
            Attempt::Done(reply) if holds => {
                self.link
                    .execute_batch("COMMIT")
                    .or_else(|_| self.link.execute_batch("ROLLBACK"))
                    .ok();
                Attempt::Done(Reply { status: Status::Idle, ..reply })
            }
            Attempt::MustWait if holds => {
                self.link.execute_batch("ROLLBACK").ok();
                Attempt::MustWait
            }
            attempt => attempt,
        }
    }

    pub fn status(&self) -> Status {
        if self.link.is_autocommit() { Status::Idle } else { Status::InTransaction }
    }

    /// What a statement gets when its `busy_timeout` has run out.
    pub fn timed_out(&self, request: &Request) -> Reply {
        let busy = rusqlite::Error::SqliteFailure(
            ffi::Error::new(ffi::SQLITE_BUSY),
            Some("database is locked".into()),
        );
        let failure = self.failure(&busy, request);
        Reply { status: self.status(), ..Err(failure).into() }
    }

    fn take_log(&self) -> Vec<RowChange> {
        std::mem::take(&mut *self.writes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn run(&mut self, request: &Request) -> Attempt {
        self.would_wait.store(false, Ordering::Relaxed);
        self.take_log();
        let unlocked = without_locking_clause(request);
        let plain = |answer| Reply::from(Ok(answer));
        let outcome = match (&request.command, unlocked) {
            (_, Some(sql)) => self.take_write_lock().and_then(|_| self.query(sql)).map(plain),
            (Command::Set { name, .. } | Command::Show(name), _) if name == "busy_timeout" => {
                self.busy_timeout_pragma(request).map(plain)
            }
            _ if request.facts.writes => self.write(request),
            _ => self.query(&request.sql).map(plain),
        };
        let mut reply = match outcome {
            Ok(mut reply) => {
                reply.outcome.iter_mut().for_each(|answer| {
                    _ = answer.count.take_if(|_| request.command != Command::Data)
                });
                Reply { writes: self.take_log(), ..reply }
            }
            Err(error) => match error.sqlite_extended_error_code() {
                Some(ffi::SQLITE_LOCKED_SHAREDCACHE) => return Attempt::MustWait,
                Some(ffi::SQLITE_BUSY)
                    if self.would_wait.load(Ordering::Relaxed) && self.busy_timeout != Some(0) =>
                {
                    return Attempt::MustWait;
                }
                // OR FAIL keeps the rows that it has written, and SQLite then counts them.
                Some(code)
                    if code & 0xff == ffi::SQLITE_CONSTRAINT
                        && request.facts.writes
                        && self.link.changes() > 0 =>
                {
                    let failure =
                        Failure { fallout: Fallout::Nothing, ..self.failure(&error, request) };
                    Reply { writes: self.take_log(), ..Err(failure).into() }
                }
                _ => Err(self.failure(&error, request)).into(),
            },
        };
        reply.status = self.status();
        reply
            .insights
            .extend(unlocked.filter(|_| reply.outcome.is_ok()).map(|_| Insight::LockedDatabase));
        Attempt::Done(reply)
    }

    /// SQLite has no SQLSTATEs, so each of its codes gets PostgreSQL's for the like failure.
    fn failure(&self, error: &rusqlite::Error, request: &Request) -> Failure {
        let (native, message) = match error {
            rusqlite::Error::SqlInputError { error, msg, .. } => {
                (Some(error.extended_code.get()), msg.clone())
            }
            other => (other.sqlite_extended_error_code(), other.to_string()),
        };
        let code = match native {
            Some(ffi::SQLITE_BUSY | ffi::SQLITE_BUSY_SNAPSHOT) => SqlState::SERIALIZATION,
            Some(ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY) => {
                SqlState::UNIQUE
            }
            Some(ffi::SQLITE_CONSTRAINT_NOTNULL) => SqlState::NOT_NULL,
            Some(ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => SqlState::FOREIGN_KEY,
            Some(ffi::SQLITE_CONSTRAINT_CHECK) => SqlState::CHECK,
            Some(code) if code & 0xff == ffi::SQLITE_CONSTRAINT => SqlState::INTEGRITY,
            _ if self
                .link
                .prepare(without_locking_clause(request).unwrap_or(&request.sql))
                .is_err() =>
            {
                SqlState::SYNTAX
            }
            _ => SqlState::GENERAL,
        };
        // A COMMIT that a deferred constraint refuses leaves the transaction open. No script can mend it now.
        if matches!(request.command, Command::Commit { .. }) && !self.link.is_autocommit() {
            self.link.execute_batch("ROLLBACK").ok();
        }
        let fallout =
            if self.link.is_autocommit() { Fallout::RolledBack } else { Fallout::Statement };
        Failure { error: SqlError { native_code: native, ..SqlError::new(code, message) }, fallout }
    }
}

/// Sessions that share a cache can wait for each other, and SQLite leaves it to its caller to notice.
pub fn deadlock() -> Reply {
    let error = SqlError {
        native_code: Some(ffi::SQLITE_LOCKED),
        cause: Cause::Deadlock,
        ..SqlError::new(SqlState::DEADLOCK, "database is deadlocked")
    };
    Err(Failure { error, fallout: Fallout::Statement }).into()
}

/// SQLite has no `FOR UPDATE`. The nearest thing is to take its one write lock before reading.
fn without_locking_clause(request: &Request) -> Option<&str> {
    request.facts.locks_rows.then_some(())?;
    let tokens = token::lex(&request.sql).ok()?.tokens;
    let at = token::find_outermost(&tokens, &["for"])?;
    let is_plain = tokens[at + 1..]
        .iter()
        .all(|token| ["update", "share", "no", "key"].iter().any(|word| token.is(word)));
    is_plain.then(|| &request.sql[..tokens[at].span.start])
}
