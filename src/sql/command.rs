//! What kind of statement this is, told from its tokens in any engine's dialect.
//!
//! The lab needs this much even of SQL that only a real server can parse. What a query or a write
//! does is in [`super::facts`].

use std::time::Duration;

use serde::Deserialize;

use super::token::{self, Kind, Token};

/// No statement needs more tokens than this to be told from a query.
const LONGEST_CONTROL: usize = 256;

/// The standard's four levels, SQL Server's two with snapshots, and one that only `mvcc` has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    ReadCommittedSnapshot,
    RepeatableRead,
    Snapshot,
    Serializable,
    Strict,
}

impl Isolation {
    const STANDARD: [Self; 4] =
        [Self::ReadUncommitted, Self::ReadCommitted, Self::RepeatableRead, Self::Serializable];

    pub fn sql(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted | Self::ReadCommittedSnapshot => "READ COMMITTED",
            Self::Snapshot => "SNAPSHOT",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable | Self::Strict => "SERIALIZABLE",
        }
    }

    /// What a script gets that asks for this level. Reading committed rows from a snapshot is an
    /// option of the database, and SQL calls it READ COMMITTED too.
    pub fn in_run_at(self, run: Self) -> Self {
        if self.sql() == run.sql() && run == Self::ReadCommittedSnapshot { run } else { self }
    }

    fn from_setting(value: &str) -> Option<Self> {
        Self::STANDARD
            .into_iter()
            .find(|level| level.sql().eq_ignore_ascii_case(&value.replace('-', " ")))
    }
}

/// What follows `BEGIN` or `SET TRANSACTION`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Modes {
    pub isolation: Option<Isolation>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
    /// MySQL's `WITH CONSISTENT SNAPSHOT`.
    pub snapshot_now: bool,
    /// The first word that is not PostgreSQL's, such as SQLite's `IMMEDIATE`.
    pub foreign: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    Begin(Modes),
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(String),
    RollbackTo(String),
    Release(String),
    SetTransaction(Modes),
    SetSessionModes(Modes),
    SetConstraints {
        names: Vec<String>,
        deferred: bool,
    },
    Set {
        name: String,
        value: String,
        local: bool,
    },
    Show(String),
    LockTable,
    /// Another statement that touches no row, such as `UNLOCK TABLES` or `XA END`.
    Control,
    /// Anything that may read or write rows.
    Data,
    Schema,
}

impl Command {
    /// `tokens` are those of one statement in `text`.
    pub fn of(text: &str, tokens: &[Token]) -> Self {
        let (mut words, mut rest) = (Vec::new(), token::after_hash_comments(text, tokens));
        while let Some((word, more)) = rest.split_first().filter(|_| words.len() < LONGEST_CONTROL)
        {
            words.push(word.clone());
            rest = token::after_hash_comments(text, more);
        }
        Words(&token::without_backticks(&words)).control().unwrap_or(Self::Data)
    }

    /// The level that it chooses, for a transaction or a session.
    pub fn isolation(&self) -> Option<Isolation> {
        match self {
            Self::Begin(modes) | Self::SetTransaction(modes) | Self::SetSessionModes(modes) => {
                modes.isolation
            }
            _ => None,
        }
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(self, Self::Commit { .. } | Self::Rollback { .. })
    }
}

/// `None` also for zero, which switches a timeout off.
pub fn timeout(value: &str) -> Option<Duration> {
    duration(value).filter(|length| !length.is_zero())
}

/// As PostgreSQL takes and shows one: `50ms`, `2s`, or a bare number of milliseconds.
pub fn duration(value: &str) -> Option<Duration> {
    let (number, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let units = [
        ("us", 1e-6),
        ("", 1e-3),
        ("ms", 1e-3),
        ("s", 1.0),
        ("min", 60.0),
        ("h", 3600.0),
        ("d", 86400.0),
    ];
    let (_, seconds) = units.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds).ok()
}

/// The tokens not yet read.
struct Words<'a>(&'a [Token]);

impl Words<'_> {
    fn take(&mut self, phrase: &str) -> bool {
        let mut rest = self.0;
        let found = phrase
            .split(' ')
            .all(|word| rest.split_off_first().is_some_and(|token| token.is(word)));
        if found {
            self.0 = rest;
        }
        found
    }

    fn take_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.take(phrase))
    }

    fn last_name(&self) -> Option<String> {
        match self.0 {
            [name] => name.name(),
            _ => None,
        }
    }

    fn control(&mut self) -> Option<Command> {
        if self.take("begin not atomic") {
            None
        } else if self.take_any(&["xa start", "xa begin"]) {
            Some(Command::Begin(Modes { foreign: Some("XA".into()), ..Modes::default() }))
        } else if self.take("xa commit") {
            Some(Command::Commit { chain: false })
        } else if self.take("xa rollback") {
            Some(Command::Rollback { chain: false })
        } else if self.take_any(&["xa end", "xa prepare", "unlock"]) {
            Some(Command::Control)
        } else if self.take("pragma") {
            self.pragma()
        } else if self.take_any(&["begin work", "begin transaction", "begin", "start transaction"])
        {
            Some(Command::Begin(self.modes()))
        } else if self.take_any(&["commit", "end"]) {
            self.ending().map(|chain| Command::Commit { chain })
        } else if self.take_any(&["rollback to", "rollback work to", "rollback transaction to"]) {
            self.take("savepoint");
            self.last_name().map(Command::RollbackTo)
        } else if self.take_any(&["rollback", "abort"]) {
            self.ending().map(|chain| Command::Rollback { chain })
        } else if self.take("savepoint") {
            self.last_name().map(Command::Savepoint)
        } else if self.take_any(&["release savepoint", "release"]) {
            self.last_name().map(Command::Release)
        } else if self.take("set") {
            self.set()
        } else if self.take("reset") {
            Some(Command::Set { name: self.last_name()?, value: "default".into(), local: false })
        } else if self.take("show transaction isolation level") {
            Some(Command::Show("transaction_isolation".into()))
        } else if self.take("show") {
            self.last_name().map(Command::Show)
        } else if self.take("lock") {
            Some(Command::LockTable)
        } else {
            let verbs = [
                "create", "alter", "drop", "truncate", "comment", "analyze", "vacuum", "grant",
                "revoke", "rename",
            ];
            self.take_any(&verbs).then_some(Command::Schema)
        }
    }

    fn ending(&mut self) -> Option<bool> {
        self.take_any(&["work", "transaction"]);
        self.take("and no chain");
        let chain = self.take("and chain");
        self.0.is_empty().then_some(chain)
    }

    fn modes(&mut self) -> Modes {
        let mut modes = Modes::default();
        while let Some(next) = self.0.first() {
            let level = Isolation::STANDARD
                .into_iter()
                .find(|level| self.take(&format!("isolation level {}", level.sql())));
            if level.is_some() {
                modes.isolation = level;
            } else if self.take("isolation level snapshot") {
                modes.isolation = Some(Isolation::Snapshot);
                modes.foreign.get_or_insert_with(|| Isolation::Snapshot.sql().into());
            } else if self.take("read only") {
                modes.read_only = Some(true);
            } else if self.take("read write") {
                modes.read_only = Some(false);
            } else if self.take("deferrable") {
                modes.deferrable = Some(true);
            } else if self.take("not deferrable") {
                modes.deferrable = Some(false);
            } else {
                modes.snapshot_now |= next.is("consistent");
                if next.kind != Kind::Comma {
                    modes.foreign.get_or_insert_with(|| next.kind.to_string());
                }
                self.0 = &self.0[1..];
            }
        }
        modes
    }

    fn pragma(&mut self) -> Option<Command> {
        let end = self.0.iter().position(|token| matches!(token.kind, Kind::Eq | Kind::LParen));
        let (name, value) = self.0.split_at(end.unwrap_or(self.0.len()));
        let name = name.last()?.name()?;
        let value = spelling(value).trim_matches(['=', '(', ')']).to_owned();
        Some(if value.is_empty() {
            Command::Show(name)
        } else {
            Command::Set { name, value, local: false }
        })
    }

    fn set(&mut self) -> Option<Command> {
        // MySQL can keep a query's result in a variable.
        if token::contains(self.0, &["select"]) {
            return None;
        }
        if self.take_any(&["transaction", "local transaction"]) {
            return Some(Command::SetTransaction(self.modes()));
        }
        if self.take_any(&["session characteristics as transaction", "session transaction"]) {
            return Some(Command::SetSessionModes(self.modes()));
        }
        if self.take("constraints") {
            let (timing, names) = self.0.split_last()?;
            let names =
                names.iter().filter(|name| !name.is("all")).filter_map(Token::name).collect();
            return (timing.is("deferred") || timing.is("immediate"))
                .then(|| Command::SetConstraints { names, deferred: timing.is("deferred") });
        }
        let local = self.take("local");
        let session = self.take("session");
        let (name, value) = if self.take("time zone") {
            ("timezone".to_owned(), self.0)
        } else {
            let split = self.0.iter().position(|token| token.kind == Kind::Eq || token.is("to"))?;
            (spelling(&self.0[..split]).to_ascii_lowercase(), &self.0[split + 1..])
        };
        let value = spelling(value);
        let modes = Modes { isolation: Isolation::from_setting(&value), ..Modes::default() };
        Some(match name.as_str() {
            _ if modes.isolation.is_none() => Command::Set { name, value, local },
            "transaction_isolation" if !session => Command::SetTransaction(modes),
            "default_transaction_isolation" | "transaction_isolation" | "tx_isolation" => {
                Command::SetSessionModes(modes)
            }
            _ => Command::Set { name, value, local },
        })
    }
}

fn spelling(tokens: &[Token]) -> String {
    let spell = |token: &Token| match &token.kind {
        Kind::SingleQuotedString(text) => text.clone(),
        Kind::Word(word) => word.value.clone(),
        other => other.to_string(),
    };
    tokens.iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(sql: &str) -> Command {
        Command::of(sql, &token::lex(sql).unwrap().tokens)
    }

    #[test]
    fn transaction_control_is_recognised_in_each_dialect() {
        let serializable = Modes { isolation: Some(Isolation::Serializable), ..Modes::default() };
        assert_eq!(
            command("begin isolation level serializable"),
            Command::Begin(serializable.clone())
        );
        assert_eq!(
            command("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
            Command::SetSessionModes(serializable)
        );
        assert_eq!(command("ROLLBACK TO SAVEPOINT A"), Command::RollbackTo("a".into()));
        assert_eq!(command("abort"), Command::Rollback { chain: false });
        assert!(matches!(
            command("BEGIN IMMEDIATE"),
            Command::Begin(Modes { foreign: Some(_), .. })
        ));
    }

    #[test]
    fn a_comment_hides_no_commit() {
        for sql in ["# done\nCOMMIT", "COMMIT # done", "/* done */ COMMIT"] {
            assert_eq!(command(sql), Command::Commit { chain: false }, "{sql}");
        }
    }
}
