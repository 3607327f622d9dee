//! What a scenario says about its sessions as programs, beyond their SQL.

use std::fmt;
use std::str::FromStr;

use crate::engine::SessionId;
use crate::sql::{SqlError, SqlState};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// `None` leaves it to the lab to tell from the variables.
    pub unit: Option<Unit>,
    /// Each code with the session that retries on it, or `None` for all.
    pub retries: Vec<(Option<SessionId>, ErrorCode)>,
}

/// What should appear to run alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Unit {
    /// Each session is one request, however many transactions it has
    Session,
    /// Only transactions are judged
    Transaction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    Standard(SqlState),
    /// MySQL's or SQLite's own number.
    Native(i32),
}

/// A moment in a session that no step of its own stands for. Without a cue, each but the timeout
/// comes as soon as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cue {
    /// A statement whose wait is over goes on.
    Wake,
    /// A statement outside any transaction commits.
    Autocommit,
    /// A retry takes its next step.
    Again,
    /// A wait ends by the session's lock or statement timeout.
    Timeout,
}

impl Rules {
    /// What `--retry` stands for.
    pub fn retry_conflicts(&mut self) {
        for code in [SqlState::SERIALIZATION, SqlState::DEADLOCK] {
            self.retry(None, ErrorCode::Standard(code));
        }
    }

    pub(super) fn retry(&mut self, session: Option<SessionId>, code: ErrorCode) {
        if !self.retries.contains(&(session, code)) {
            self.retries.push((session, code));
        }
    }

    pub fn retries(&self, session: SessionId, error: &SqlError) -> bool {
        self.retries.iter().any(|(who, code)| {
            who.is_none_or(|who| who == session)
                && match *code {
                    ErrorCode::Standard(code) => code == error.code,
                    ErrorCode::Native(number) => Some(number) == error.native_code,
                }
        })
    }
}

impl Unit {
    pub const ALL: [Self; 2] = [Self::Session, Self::Transaction];

    pub fn word(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Transaction => "transaction",
        }
    }
}

impl Cue {
    pub const ALL: [Self; 4] = [Self::Wake, Self::Autocommit, Self::Again, Self::Timeout];

    pub fn word(self) -> &'static str {
        match self {
            Self::Wake => "WAKE",
            Self::Autocommit => "AUTOCOMMIT",
            Self::Again => "AGAIN",
            Self::Timeout => "TIMEOUT",
        }
    }
}

impl ErrorCode {
    /// The code that names this error, and not a great many others too.
    pub fn of(error: &SqlError) -> Self {
        error
            .native_code
            .filter(|_| error.code == SqlState::GENERAL)
            .map_or(Self::Standard(error.code), Self::Native)
    }
}

impl FromStr for ErrorCode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let code = text.trim().trim_matches('\'');
        let is_standard = code.len() == 5
            && code.chars().all(|c| c.is_ascii_alphanumeric())
            && code.contains(|c: char| c.is_ascii_digit());
        match code.parse::<u16>() {
            _ if is_standard => Ok(Self::Standard(SqlState::parse(&code.to_ascii_uppercase()))),
            number => number.map(|number| Self::Native(number.into())).map_err(drop),
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard(code) => code.fmt(f),
            Self::Native(number) => number.fmt(f),
        }
    }
}
