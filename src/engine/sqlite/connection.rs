//! One connection to SQLite. A statement that would wait is given up, and tried again later.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, ffi};

use crate::engine::{Answer, Cell, Column, Failure, Fallout, Insight, Reply, Request, RowChange};
use crate::sql::command::Command;
use crate::sql::{Cause, SqlError, SqlState, token};

pub struct Connection {
    pub link: rusqlite::Connection,
    /// Set by the busy handler, which SQLite calls only where waiting could help.
    would_wait: Arc<AtomicBool>,
    writes: Arc<Mutex<Vec<RowChange>>>,
}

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
    pub fn open(path: &Path, shared_cache: bool) -> rusqlite::Result<Self> {
        let cache = if shared_cache {
            OpenFlags::SQLITE_OPEN_SHARED_CACHE
        } else {
            OpenFlags::SQLITE_OPEN_PRIVATE_CACHE
        };
        let mut link = rusqlite::Connection::open_with_flags(path, OpenFlags::default() | cache)?;
        let (would_wait, writes) =
            (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
        let (flag, log) = (would_wait.clone(), writes.clone());
        link.busy_handler(Some(move |_| {
            flag.store(true, Ordering::Relaxed);
            false
        }))?;
        link.create_scalar_function("isolab_log", -1, FunctionFlags::SQLITE_UTF8, move |call| {
            log.lock().unwrap_or_else(PoisonError::into_inner).push(logged_write(call)?);
            Ok(0)
        })?;
        link.progress_handler(10_000, Some(crate::interrupt::is_raised))?;
        Ok(Self { link, would_wait, writes })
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

    pub fn attempt(&self, request: &Request) -> Attempt {
        self.would_wait.store(false, Ordering::Relaxed);
        let take_log =
            || std::mem::take(&mut *self.writes.lock().unwrap_or_else(PoisonError::into_inner));
        take_log();
        let unlocked = without_locking_clause(request);
        let outcome = match unlocked {
            Some(sql) => {
                self.query("DELETE FROM isolab_lock WHERE false").and_then(|_| self.query(sql))
            }
            None => self.query(&request.sql),
        };
        let mut reply = match outcome {
            Ok(mut answer) => {
                answer.count = request.command.traits().and_then(|traits| {
                    if traits.writes { Some(self.link.changes()) } else { answer.count }
                });
                Reply { writes: take_log(), ..Ok(answer).into() }
            }
            Err(error) => match error.sqlite_extended_error_code() {
                Some(ffi::SQLITE_LOCKED_SHAREDCACHE) => return Attempt::MustWait,
                Some(ffi::SQLITE_BUSY) if self.would_wait.load(Ordering::Relaxed) => {
                    return Attempt::MustWait;
                }
                _ => Err(self.failure(&error, request)).into(),
            },
        };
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
    request.command.traits().filter(|traits| traits.locks_rows)?;
    let tokens = token::lex(&request.sql).ok()?.tokens;
    let at = token::find_outermost(&tokens, &["for"])?;
    let is_plain = tokens[at + 1..]
        .iter()
        .all(|token| ["update", "share", "no", "key"].iter().any(|word| token.is(word)));
    is_plain.then(|| &request.sql[..tokens[at].span.start])
}
