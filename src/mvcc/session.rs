//! A connection: transaction control, autocommit, and what an error leaves behind.

use std::collections::BTreeMap;

use super::exec::{self, Executor, Halt};
use super::innodb::settings::Settings;
use super::journal::Journal;
use super::rules::Family;
use super::schema::Schema;
use super::settings::{OwnSettings, Timeouts};
use super::state::State;
use super::transaction::{Characteristics, Transaction};
use super::version::CommandNumber;
use super::waiting::Sleeping;
use super::{oracle, sqlserver};
use crate::sql::command::{Command, Isolation, Modes};
use crate::sql::protocol::{Answer, Column, Failure, Fallout, Request, SessionId, Status};
use crate::sql::{SqlError, SqlResult, SqlState};

#[derive(Clone)]
pub struct Session {
    pub defaults: Characteristics,
    pub opened_at: Isolation,
    pub on_replica: bool,
    pub block: Block,
    pub txn: Option<Transaction>,
    pub transactions: u32,
    pub sleeping: Option<Box<Sleeping>>,
    pub timeouts: Timeouts,
    /// What `timeouts` returns to when the transaction ends.
    pub lasting_timeouts: Timeouts,
    /// What `defaults` and `lasting_timeouts` return to after a rollback.
    pub committed: (Characteristics, Timeouts),
    pub own_settings: OwnSettings,
    /// For `currval` and `lastval`.
    pub last_drawn: BTreeMap<usize, i64>,
    pub last_sequence: Option<usize>,
    pub mysql: Settings,
}

/// Where the session stands with `BEGIN`.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Block {
    /// Each statement is its own transaction.
    None,
    Open,
    /// A statement outside any block has run, and has yet to commit.
    Uncommitted,
    /// An error has undone the transaction, or its innermost savepoint. Only a rollback is accepted.
    Failed,
}

impl Session {
    pub fn new(isolation: Isolation, on_replica: bool) -> Self {
        let defaults = Characteristics { isolation, read_only: on_replica, deferrable: false };
        Self {
            opened_at: isolation,
            defaults,
            on_replica,
            block: Block::None,
            txn: None,
            transactions: 0,
            sleeping: None,
            timeouts: Timeouts::default(),
            lasting_timeouts: Timeouts::default(),
            committed: (defaults, Timeouts::default()),
            own_settings: OwnSettings::default(),
            last_drawn: BTreeMap::new(),
            last_sequence: None,
            mysql: Settings::default(),
        }
    }

    /// The modes as the database understands them, if it has them.
    fn admit(&self, family: Family, modes: &Modes) -> SqlResult<Modes> {
        match family {
            Family::Postgres | Family::Innodb => Ok(modes.clone()),
            Family::Oracle => oracle::admit(modes),
            Family::SqlServer => Ok(sqlserver::admit(modes, self.opened_at)),
        }
    }
}

impl State {
    /// Runs a statement, or resumes it if the journal has been rewound.
    pub fn execute(
        &mut self,
        schema: &Schema,
        session: SessionId,
        request: &Request,
        journal: &mut Journal,
    ) -> Result<Answer, Halt> {
        let block = self.sessions[session].block;
        match (&request.command, block) {
            (Command::Commit { chain: true } | Command::Rollback { chain: true }, _) => {
                return Err(SqlError::unsupported("AND CHAIN").into());
            }
            (Command::Rollback { .. }, _) | (Command::Commit { .. }, Block::Failed) => {
                self.abort(session);
                self.leave_block(session, false);
                return Ok(Answer::default());
            }
            (
                Command::Savepoint(_)
                | Command::RollbackTo(_)
                | Command::Release(_)
                | Command::LockTable,
                Block::None,
            ) => {
                return Err(SqlError::new(
                    SqlState::NO_TRANSACTION,
                    "this statement can only be used in transaction blocks",
                )
                .into());
            }
            (Command::RollbackTo(_), _) | (_, Block::None | Block::Open | Block::Uncommitted) => {}
            (_, Block::Failed) => {
                let message = "current transaction is aborted, commands ignored until end of transaction block";
                return Err(SqlError::new(SqlState::FAILED_TRANSACTION, message).into());
            }
        }
        if block == Block::None && self.txn(session).is_none() {
            self.begin(session);
        }
        if let Some(txn) = self.sessions[session].txn.as_mut().filter(|_| !journal.retracing) {
            txn.label_next(request.label);
        }
        let answer = match &request.command {
            Command::Data | Command::LockTable => {
                exec::statement(self, schema, session, request, journal)?
            }
            Command::SetConstraints { names, deferred } => {
                Executor::new(self, schema, session, journal).set_constraints(names, *deferred)?;
                Answer::default()
            }
            // `Database::alter` has made the change.
            Command::Schema => Answer::default(),
            other => self.control(session, other)?,
        };
        if self.sessions[session].block == Block::None && request.holds.commit {
            self.sessions[session].block = Block::Uncommitted;
        } else if self.sessions[session].block == Block::None {
            Executor::new(self, schema, session, journal).prepare_commit()?;
            self.commit(session);
            self.leave_block(session, true);
        }
        Ok(answer)
    }

    fn control(&mut self, session: SessionId, command: &Command) -> SqlResult<Answer> {
        let (family, owner) = (self.family, &mut self.sessions[session]);
        match command {
            Command::Begin(modes) => {
                owner.set_transaction(&owner.admit(family, modes)?)?;
                owner.block = Block::Open;
            }
            Command::Commit { .. } => owner.block = Block::None,
            // In PostgreSQL's SQL that does nothing, and in Oracle's and SQL Server's it sets the level.
            Command::SetTransaction(_) if family.is_model() && owner.block == Block::None => {
                let message = "on a model, SET TRANSACTION comes after BEGIN: write BEGIN ISOLATION LEVEL ...";
                return Err(SqlError::new(SqlState::UNSUPPORTED, message));
            }
            Command::SetTransaction(modes) => {
                owner.set_transaction(&owner.admit(family, modes)?)?
            }
            Command::SetSessionModes(modes) => {
                owner.defaults = owner.defaults.with(&owner.admit(family, modes)?)?
            }
            Command::Set { name, value, local } => owner.set(name, value, *local)?,
            Command::Show(name) => {
                let column = Column { name: name.clone(), type_name: "text".into() };
                return Ok(Answer {
                    columns: Some([column].into()),
                    rows: vec![vec![Some(owner.show(name)?)]],
                    count: None,
                });
            }
            Command::Savepoint(name) => owner.set_savepoint(name),
            Command::Release(name) => owner.release_savepoint(name)?,
            Command::RollbackTo(name) => self.roll_back_to(session, name)?,
            _ => return Err(SqlError::unsupported("this statement of MySQL's")),
        }
        Ok(Answer::default())
    }

    pub fn status(&self, session: SessionId) -> Status {
        match self.sessions[session].block {
            Block::None => Status::Idle,
            Block::Open => Status::InTransaction,
            Block::Uncommitted => Status::Uncommitted,
            Block::Failed => Status::Poisoned,
        }
    }

    fn leave_block(&mut self, session: SessionId, has_committed: bool) {
        let owner = &mut self.sessions[session];
        owner.own_settings.end_transaction(has_committed);
        owner.block = Block::None;
        match has_committed {
            true => owner.committed = (owner.defaults, owner.lasting_timeouts),
            false => (owner.defaults, owner.lasting_timeouts) = owner.committed,
        }
        owner.timeouts = owner.lasting_timeouts;
    }

    /// Undoes the statement that began with `first`, and the transaction only if the failure says so.
    pub fn fail_statement(
        &mut self,
        session: SessionId,
        failure: Failure,
        first: CommandNumber,
    ) -> Failure {
        if self.sessions[session].block == Block::Open && failure.fallout != Fallout::RolledBack {
            self.undo_from(session, first);
            return failure;
        }
        self.abort(session);
        self.leave_block(session, false);
        Failure { fallout: Fallout::RolledBack, ..failure }
    }

    /// An error frees locks at once, before the client has sent ROLLBACK.
    pub fn fail(&mut self, session: SessionId, error: SqlError) -> Failure {
        let in_block = self.sessions[session].block != Block::None;
        match self.txn(session).and_then(|txn| txn.savepoints.last()) {
            Some(savepoint) if in_block => self.undo_from(session, savepoint.command),
            _ => self.abort(session),
        }
        if in_block {
            self.sessions[session].block = Block::Failed;
        } else {
            self.leave_block(session, false);
        }
        Failure { error, fallout: if in_block { Fallout::Poisoned } else { Fallout::RolledBack } }
    }
}
