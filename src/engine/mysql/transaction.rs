//! Asking MySQL or MariaDB what a statement did to the session's transaction.
//!
//! Many statements commit without saying so, some only under some settings, and an error may undo
//! a statement or all of the transaction. A savepoint answers for all of them, and needs no
//! privilege: it outlives a statement only if the transaction does.

use super::connection::Connection;
use crate::engine::{Fallout, Insight, Reply, Request, Status, Uncertainty};
use crate::error::Result;
use crate::sql::command::Command;

const MARK: &str = "SAVEPOINT isolab_mark";
const UNMARK: &str = "RELEASE SAVEPOINT isolab_mark";
const NO_SUCH_SAVEPOINT: i32 = 1305;

pub struct Tracker {
    pub is_open: bool,
    pub autocommit: bool,
    /// Whether LOCK TABLES is in force, which a BEGIN would end.
    pub has_table_locks: bool,
    is_marked: bool,
}

impl Default for Tracker {
    fn default() -> Self {
        Self { is_open: false, autocommit: true, has_table_locks: false, is_marked: false }
    }
}

/// Releasing the mark would take a later savepoint of the script's with it.
fn handles_savepoints(command: &Command) -> bool {
    matches!(command, Command::Savepoint(_) | Command::RollbackTo(_) | Command::Release(_))
}

impl Connection {
    pub(super) async fn ask_autocommit(&mut self) -> Result<()> {
        self.transaction.autocommit = self.value("SELECT @@autocommit + 0").await? == "1";
        Ok(())
    }

    async fn mark_survives(&mut self) -> Result<bool> {
        let refusal = self.attempt(UNMARK).await?.err();
        Ok(refusal.is_none_or(|refusal| refusal.error.native_code != Some(NO_SUCH_SAVEPOINT)))
    }

    pub(super) async fn before_statement(&mut self, request: &Request) -> Result<()> {
        let command = &request.command;
        let wants_mark =
            self.transaction.is_open && !handles_savepoints(command) && !command.ends_transaction();
        self.transaction.is_marked = wants_mark && self.attempt(MARK).await?.is_ok();
        Ok(())
    }

    pub(super) async fn after_statement(
        &mut self,
        request: &Request,
        reply: &mut Reply,
    ) -> Result<()> {
        let (command, was_open, succeeded) =
            (&request.command, self.transaction.is_open, reply.outcome.is_ok());
        let has_ended = match self.transaction.is_marked {
            true => !self.mark_survives().await?,
            false => was_open && command.ends_transaction() && succeeded,
        };
        if matches!(command, Command::Set { .. }) || request.facts.is_opaque() {
            self.ask_autocommit().await?;
        }
        let is_plain = *command == Command::Data && !request.facts.is_opaque();
        self.transaction.is_open = match command {
            _ if was_open && !has_ended => true,
            _ if is_plain && has_ended => false,
            Command::SetTransaction(_) | Command::SetSessionModes(_) => false,
            _ if self.transaction.autocommit => {
                !is_plain && (self.attempt(MARK).await?.is_err() || self.mark_survives().await?)
            }
            // Without autocommit a savepoint always holds, and the first use of a table begins.
            Command::Data | Command::Begin(_) | Command::LockTable | Command::Savepoint(_) => {
                succeeded
            }
            Command::Commit { chain } | Command::Rollback { chain } => *chain,
            _ => false,
        };
        if succeeded && matches!(command, Command::LockTable | Command::Control | Command::Begin(_))
        {
            self.transaction.has_table_locks = *command == Command::LockTable;
        }
        reply.status = if self.transaction.is_open { Status::InTransaction } else { Status::Idle };
        reply.committed_first =
            has_ended && *command != Command::Data && !command.ends_transaction();
        match &mut reply.outcome {
            Err(failure) if has_ended && !reply.committed_first => {
                failure.fallout = Fallout::RolledBack
            }
            Err(failure) if self.transaction.is_open => failure.fallout = Fallout::Statement,
            Ok(_) if has_ended && *command == Command::Data => {
                reply.insights.push(Insight::Uncertain(Uncertainty::HiddenCommits))
            }
            _ => {}
        }
        Ok(())
    }
}
