//! A connection to MySQL: transaction control, autocommit, and what an error undoes.
//!
//! Most errors undo one statement, and the transaction goes on with all its locks. A deadlock
//! undoes the transaction. The session is then back in autocommit, so that a script which takes no
//! notice commits each of its remaining statements alone.

use crate::mvcc::exec::{self, Halt};
use crate::mvcc::journal::Journal;
use crate::mvcc::savepoint::Savepoint;
use crate::mvcc::schema::Schema;
use crate::mvcc::session::Block;
use crate::mvcc::state::State;
use crate::mvcc::version::CommandNumber;
use crate::sql::command::{Command, Isolation, Modes};
use crate::sql::mysql_error::{self, MysqlError};
use crate::sql::protocol::{Answer, Failure, Fallout, Request, SessionId};
use crate::sql::{SqlError, SqlResult};

impl State {
    /// Runs a statement, or resumes it if the journal has been rewound.
    pub fn execute_mysql(
        &mut self,
        schema: &Schema,
        session: SessionId,
        request: &Request,
        journal: &mut Journal,
    ) -> Result<Answer, Halt> {
        let autocommit = self.sessions[session].mysql.autocommit();
        let needs_transaction = request.command == Command::Data
            || (matches!(request.command, Command::Savepoint(_)) && !autocommit);
        if needs_transaction && self.txn(session).is_none() {
            self.begin_mysql(session, if autocommit { Block::None } else { Block::Open });
        }
        if let Some(txn) = self.sessions[session].txn.as_mut().filter(|_| !journal.retracing) {
            txn.label_next(request.label);
            txn.command += 1;
        }
        if request.command != Command::Data {
            self.sessions[session].mysql.row_count = 0;
            return Ok(self
                .control_mysql(schema, session, request, journal)
                .map(|()| Answer::default())?);
        }
        let answer = exec::innodb::statement(self, schema, session, request, journal)?;
        self.end_statement(session);
        match self.sessions[session].block {
            Block::None if request.holds.commit => {
                self.sessions[session].block = Block::Uncommitted
            }
            Block::None => self.commit(session),
            _ => {}
        }
        Ok(answer)
    }

    fn begin_mysql(&mut self, session: SessionId, block: Block) {
        let owner = &mut self.sessions[session];
        let is = owner.mysql.next_transaction.take().unwrap_or(owner.defaults);
        owner.block = block;
        self.begin(session).is = is;
    }

    fn end_mysql(&mut self, session: SessionId, commits: bool) {
        if commits {
            self.commit(session)
        } else {
            self.abort(session)
        }
        self.sessions[session].block = Block::None;
    }

    /// Only repeatable read keeps its snapshot for the next statement.
    fn end_statement(&mut self, session: SessionId) {
        let Some(txn) = &mut self.sessions[session].txn else { return };
        let id = txn.id;
        txn.snapshot.take_if(|_| txn.is.isolation != Isolation::RepeatableRead);
        if self.locks.records.checking.contains(&id) {
            self.record_locks().checking.remove(&id);
        }
    }

    fn control_mysql(
        &mut self,
        schema: &Schema,
        session: SessionId,
        request: &Request,
        journal: &mut Journal,
    ) -> SqlResult<()> {
        let owner = &mut self.sessions[session];
        let is_open = owner.txn.is_some();
        match &request.command {
            Command::Begin(Modes { isolation: Some(_), .. }) => {
                return Err(SqlError::syntax(
                    "MySQL's BEGIN takes no level: put SET TRANSACTION ISOLATION LEVEL before it",
                ));
            }
            Command::Begin(modes) => {
                let plain = Modes {
                    foreign: modes.foreign.clone().filter(|_| !modes.snapshot_now),
                    ..modes.clone()
                };
                owner.mysql.next_transaction =
                    Some(owner.mysql.next_transaction.unwrap_or(owner.defaults).with(&plain)?);
                journal.committed_first = is_open;
                self.end_mysql(session, true);
                self.begin_mysql(session, Block::Open);
                let now = self.commits;
                if let Some(txn) =
                    self.sessions[session].txn.as_mut().filter(|_| modes.snapshot_now)
                {
                    (txn.has_queried, txn.snapshot) =
                        (true, (txn.is.isolation == Isolation::RepeatableRead).then_some(now));
                }
            }
            Command::Commit { chain } | Command::Rollback { chain } => {
                owner.mysql.next_transaction =
                    owner.txn.as_ref().filter(|_| *chain).map(|txn| txn.is);
                self.end_mysql(session, matches!(request.command, Command::Commit { .. }));
                if *chain {
                    self.begin_mysql(session, Block::Open);
                }
            }
            Command::SetTransaction(_) if is_open => {
                return Err(MysqlError::IN_TRANSACTION.saying("Transaction characteristics can't be changed while a transaction is in progress"));
            }
            Command::SetTransaction(modes) => {
                owner.mysql.next_transaction =
                    Some(owner.mysql.next_transaction.unwrap_or(owner.defaults).with(modes)?)
            }
            Command::SetSessionModes(modes) => {
                (owner.defaults, owner.mysql.next_transaction) = (owner.defaults.with(modes)?, None)
            }
            Command::Set { .. } => {
                let had_autocommit = owner.mysql.autocommit();
                owner.set_variables(&request.sql, schema.catalog.trusts_rows)?;
                if owner.mysql.autocommit() && !had_autocommit {
                    journal.committed_first = is_open;
                    self.end_mysql(session, true);
                }
            }
            Command::Savepoint(name) => {
                if let Some(txn) = &mut owner.txn {
                    // InnoDB does not hear of one that is set before the transaction has used a table.
                    let command = if txn.has_queried { txn.command } else { 0 };
                    txn.savepoints.retain(|own| !own.name.eq_ignore_ascii_case(name));
                    txn.savepoints.push(Savepoint { name: name.clone(), command, settings: None });
                }
            }
            Command::Release(name) | Command::RollbackTo(name) => {
                let missing =
                    || MysqlError::NO_SAVEPOINT.saying(format!("SAVEPOINT {name} does not exist"));
                let savepoints = &mut owner.txn.as_mut().ok_or_else(missing)?.savepoints;
                let at = savepoints
                    .iter()
                    .position(|own| own.name.eq_ignore_ascii_case(name))
                    .ok_or_else(missing)?;
                let (first, undoes) =
                    (savepoints[at].command, matches!(request.command, Command::RollbackTo(_)));
                savepoints.truncate(at + usize::from(undoes));
                if undoes {
                    self.undo_statements(session, first);
                }
            }
            Command::Schema => {
                return Err(SqlError::unsupported(
                    "a change of the schema in a step: move it into the setup",
                ));
            }
            _ => return Err(SqlError::unsupported(format!("`{}`", request.sql.trim()))),
        }
        Ok(())
    }

    /// Unlike PostgreSQL, InnoDB keeps the locks of what it undoes, unless that is everything.
    fn undo_statements(&mut self, session: SessionId, first: CommandNumber) {
        let Some(txn) = &mut self.sessions[session].txn else { return };
        let (id, kept) = (txn.id, txn.stamps.partition_point(|own| own.command < first));
        if first == 0 {
            (txn.has_queried, txn.snapshot) = (false, None);
        }
        self.undo_records(session, kept, first > 0);
        if first == 0 {
            self.record_locks().release_transaction(id);
        }
    }

    pub fn fail_mysql(&mut self, session: SessionId, error: SqlError) -> Failure {
        self.locks.queues.leave_line(session);
        self.sessions[session].mysql.row_count = -1;
        let is_whole =
            MysqlError::DEADLOCK.is(&error) || self.sessions[session].block == Block::None;
        if let Some((id, command)) = self.txn(session).map(|txn| (txn.id, txn.command)) {
            self.record_locks().stop_waiting(id);
            if is_whole {
                self.end_mysql(session, false);
            } else {
                self.undo_statements(session, command);
                self.end_statement(session);
            }
        }
        Failure {
            error: mysql_error::translated(error),
            fallout: if is_whole { Fallout::RolledBack } else { Fallout::Statement },
        }
    }
}
