//! SET and SHOW. A setting that would change a result is either honoured or refused.

use std::collections::BTreeMap;
use std::time::Duration;

use super::session::Session;
use super::transaction::Characteristics;
use crate::sql::command::{self, Modes};
use crate::sql::{SqlError, SqlResult, SqlState};

/// Settings that drivers send on connecting, and that change nothing here whatever their value.
const WITHOUT_EFFECT: [&str; 8] = [
    "application_name",
    "client_min_messages",
    "deadlock_timeout",
    "synchronous_commit",
    "work_mem",
    "jit",
    "idle_in_transaction_session_timeout",
    "check_function_bodies",
];

/// Settings that may only be given the value that they have.
const FIXED: [(&str, &[&str]); 6] = [
    ("timezone", &["utc", "etc/utc", "gmt", "+00:00", "0"]),
    ("search_path", &["public", "$user,public"]),
    ("client_encoding", &["utf8", "utf-8", "unicode"]),
    ("standard_conforming_strings", &["on"]),
    ("datestyle", &["iso", "iso,mdy"]),
    ("intervalstyle", &["postgres"]),
];

/// Time stands still between steps, so a timeout fires when the lab says so. Their lengths only
/// decide which of the two comes first.
#[derive(Clone, Copy, Default, Hash)]
pub struct Timeouts {
    pub lock: Option<Duration>,
    pub statement: Option<Duration>,
}

impl Timeouts {
    /// The error that ends a wait, if the wait can end so.
    pub fn error(self, is_for_lock: bool) -> Option<SqlError> {
        SqlError::timeout(self.lock.filter(|_| is_for_lock), self.statement)
    }
}

/// Settings such as `app.tenant`. Once set, one is never unknown again, only empty.
#[derive(Clone, Default, Hash)]
pub struct OwnSettings(BTreeMap<String, OwnSetting>);

#[derive(Clone, Default, Hash)]
struct OwnSetting {
    present: String,
    after_commit: String,
    after_rollback: String,
}

impl OwnSettings {
    fn set(&mut self, name: &str, value: &str, local: bool) {
        let setting = self.0.entry(name.to_owned()).or_default();
        setting.present = value.to_owned();
        if !local {
            setting.after_commit = value.to_owned();
        }
    }

    pub fn return_to(&mut self, earlier: Self) {
        self.0.values_mut().for_each(|setting| *setting = OwnSetting::default());
        self.0.extend(earlier.0);
    }

    pub fn end_transaction(&mut self, has_committed: bool) {
        for setting in self.0.values_mut() {
            let value =
                if has_committed { &setting.after_commit } else { &setting.after_rollback }.clone();
            *setting = OwnSetting {
                present: value.clone(),
                after_commit: value.clone(),
                after_rollback: value,
            };
        }
    }
}

impl Characteristics {
    pub fn with(self, modes: &Modes) -> SqlResult<Self> {
        if let Some(word) = &modes.foreign {
            return Err(SqlError::unsupported(format!("the transaction mode {word}")));
        }
        Ok(Self {
            isolation: modes.isolation.unwrap_or(self.isolation),
            read_only: modes.read_only.unwrap_or(self.read_only),
            deferrable: modes.deferrable.unwrap_or(self.deferrable),
        })
    }
}

impl Session {
    pub fn set(&mut self, name: &str, value: &str, local: bool) -> SqlResult<()> {
        // A name with a dot is the application's own.
        if name.contains('.') {
            self.own_settings.set(name, if value == "default" { "" } else { value }, local);
            return Ok(());
        }
        let value = value.to_ascii_lowercase().replace(' ', "");
        let length = command::timeout(&value);
        let scopes = [Some(&mut self.timeouts), (!local).then_some(&mut self.lasting_timeouts)];
        let is_length = value == "default" || command::duration(&value).is_some();
        match name {
            "lock_timeout" if is_length => {
                scopes.into_iter().flatten().for_each(|timeouts| timeouts.lock = length)
            }
            "statement_timeout" if is_length => {
                scopes.into_iter().flatten().for_each(|timeouts| timeouts.statement = length)
            }
            _ if WITHOUT_EFFECT.contains(&name) => {}
            _ if FIXED.iter().any(|(fixed, values)| {
                *fixed == name && (value == "default" || values.contains(&&*value))
            }) => {}
            _ => return Err(SqlError::unsupported(format!("SET {name} = {value}"))),
        }
        Ok(())
    }

    pub fn show(&self, name: &str) -> SqlResult<String> {
        let current = self.txn.as_ref().map_or(self.defaults, |txn| txn.is);
        let switch = |on| if on { "on" } else { "off" }.to_owned();
        Ok(match name {
            "transaction_isolation" => current.isolation.sql().to_ascii_lowercase(),
            "default_transaction_isolation" => self.defaults.isolation.sql().to_ascii_lowercase(),
            "transaction_read_only" => switch(current.read_only),
            "transaction_deferrable" => switch(current.deferrable),
            _ if name.contains('.') => {
                let unknown = || {
                    SqlError::raised(
                        SqlState::UNDEFINED_OBJECT,
                        &format!("unrecognized configuration parameter \"{name}\""),
                    )
                };
                self.own_settings
                    .0
                    .get(&name.to_ascii_lowercase())
                    .ok_or_else(unknown)?
                    .present
                    .clone()
            }
            _ => return Err(SqlError::unsupported(format!("reading the setting {name}"))),
        })
    }

    pub fn set_transaction(&mut self, modes: &Modes) -> SqlResult<()> {
        let Some(txn) = &mut self.txn else { return Ok(()) };
        let wanted = txn.is.with(modes)?;
        // Once it has a snapshot, a transaction may only give up writing.
        if (txn.has_queried || !txn.savepoints.is_empty())
            && wanted != txn.is
            && wanted != (Characteristics { read_only: true, ..txn.is })
        {
            return Err(SqlError::new(
                SqlState::ACTIVE_TRANSACTION,
                "SET TRANSACTION ISOLATION LEVEL must be called before any query",
            ));
        }
        txn.is = wanted;
        Ok(())
    }
}
