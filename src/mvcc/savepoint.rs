//! Savepoints. One is a place among a transaction's statements, with the settings as they were there.

use super::check::Check;
use super::session::{Block, Session};
use super::settings::{OwnSettings, Timeouts};
use super::state::State;
use super::transaction::{Characteristics, Transaction};
use super::version::CommandNumber;
use crate::sql::protocol::SessionId;
use crate::sql::{SqlError, SqlResult, SqlState};

#[derive(Clone, Hash)]
pub struct Savepoint {
    pub name: String,
    /// The first statement that it covers.
    pub command: CommandNumber,
    /// `None` for InnoDB, whose settings outlast a rollback.
    pub settings: Option<Remembered>,
}

/// All that `SET`, in any of its forms, can change.
#[derive(Clone, Hash)]
pub struct Remembered {
    read_only: bool,
    deferrals: usize,
    /// Those that `SET CONSTRAINTS` has run since. A rollback makes them due again.
    deferred_checks: Option<Vec<(CommandNumber, Check)>>,
    defaults: Characteristics,
    timeouts: [Timeouts; 2],
    own_settings: OwnSettings,
}

impl Transaction {
    /// Not done at each savepoint, because a long transaction may have many of both.
    pub fn remember_deferred_checks(&mut self) {
        for earlier in
            self.savepoints.iter_mut().filter_map(|savepoint| savepoint.settings.as_mut())
        {
            earlier.deferred_checks.get_or_insert_with(|| self.deferred_checks.clone());
        }
    }
}

impl State {
    /// The savepoint itself stays, and those after it go.
    pub fn roll_back_to(&mut self, session: SessionId, name: &str) -> SqlResult<()> {
        let owner = &mut self.sessions[session];
        let (txn, at) = owner.find_savepoint(name)?;
        txn.savepoints.truncate(at + 1);
        let Savepoint { command, settings, .. } = txn.savepoints[at].clone();
        owner.block = Block::Open;
        if let Some(earlier) = settings {
            owner.restore(earlier);
        }
        self.undo_from(session, command);
        Ok(())
    }
}

impl Session {
    pub fn set_savepoint(&mut self, name: &str) {
        let settings = self.remember();
        if let Some(txn) = &mut self.txn {
            txn.savepoints.push(Savepoint {
                name: name.into(),
                command: txn.command + 1,
                settings,
            });
        }
    }

    pub fn release_savepoint(&mut self, name: &str) -> SqlResult<()> {
        let (txn, at) = self.find_savepoint(name)?;
        // READ ONLY ends with its savepoint, even one that is released.
        if let Some(earlier) = &txn.savepoints[at].settings {
            txn.is.read_only = earlier.read_only;
        }
        txn.savepoints.truncate(at);
        Ok(())
    }

    /// The latest of that name.
    fn find_savepoint(&mut self, name: &str) -> SqlResult<(&mut Transaction, usize)> {
        let missing = || {
            SqlError::new(SqlState::NO_SAVEPOINT, format!("savepoint \"{name}\" does not exist"))
        };
        let txn = self.txn.as_mut().ok_or_else(missing)?;
        let at = txn.savepoints.iter().rposition(|own| own.name == name).ok_or_else(missing)?;
        Ok((txn, at))
    }

    pub fn remember(&self) -> Option<Remembered> {
        let txn = self.txn.as_ref()?;
        Some(Remembered {
            read_only: txn.is.read_only,
            deferrals: txn.deferrals.len(),
            deferred_checks: None,
            defaults: self.defaults,
            timeouts: [self.timeouts, self.lasting_timeouts],
            own_settings: self.own_settings.clone(),
        })
    }

    pub fn restore(&mut self, earlier: Remembered) {
        let Some(txn) = &mut self.txn else { return };
        txn.is.read_only = earlier.read_only;
        txn.deferrals.truncate(earlier.deferrals);
        if let Some(checks) = earlier.deferred_checks {
            txn.deferred_checks = checks;
        }
        self.defaults = earlier.defaults;
        [self.timeouts, self.lasting_timeouts] = earlier.timeouts;
        self.own_settings.return_to(earlier.own_settings);
    }
}
