//! What kind of statement this is, told from its tokens in any engine's dialect.
//!
//! The lab needs this much even of SQL that only a real server can parse.

use serde::Deserialize;

use super::token::{self, Kind, Token};

/// The standard's four levels, and one more that only the built-in engine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
    Strict,
}

impl Isolation {
    const STANDARD: [Self; 4] =
        [Self::ReadUncommitted, Self::ReadCommitted, Self::RepeatableRead, Self::Serializable];

    pub fn sql(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable | Self::Strict => "SERIALIZABLE",
        }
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
    /// Anything that may read or write rows.
    Data(Traits),
    Schema,
}

/// What the lab must know of a statement to judge its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traits {
    pub writes: bool,
    /// It has `FOR UPDATE` or one of its kin.
    pub locks_rows: bool,
    /// Its result depends on who else holds a lock: `SKIP LOCKED`, or a lock that is only tried.
    pub senses_locks: bool,
    pub ordered: bool,
    pub limited: bool,
}

impl Command {
    pub fn of(tokens: &[Token]) -> Self {
        Words(tokens).control().unwrap_or_else(|| Self::Data(Traits::of(tokens)))
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(self, Self::Commit { .. } | Self::Rollback { .. })
    }

    pub fn traits(&self) -> Option<Traits> {
        match self {
            Self::Data(traits) => Some(*traits),
            _ => None,
        }
    }
}

impl Traits {
    fn of(tokens: &[Token]) -> Self {
        let has = |words: &[&str]| token::contains(tokens, words);
        let is_write = |at: usize| {
            let leads = at == 0 || matches!(tokens[at - 1].kind, Kind::LParen | Kind::RParen);
            let called = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::LParen);
            leads
                && !called
                && ["insert", "update", "delete", "merge", "replace"]
                    .iter()
                    .any(|verb| tokens[at].is(verb))
        };
        let tries_lock = |token: &Token| {
            token.name().is_some_and(|name| {
                name.starts_with("pg_try_advisory")
                    || ["get_lock", "is_free_lock", "is_used_lock", "pg_locks", "pg_stat_activity"]
                        .contains(&&*name)
            })
        };
        Self {
            writes: (0..tokens.len()).any(is_write),
            locks_rows: ["update", "share", "no", "key"].iter().any(|word| has(&["for", word]))
                || has(&["in", "share", "mode"]),
            senses_locks: has(&["skip", "locked"]) || tokens.iter().any(tries_lock),
            ordered: token::find_outermost(tokens, &["order", "by"]).is_some(),
            limited: has(&["limit"]) || has(&["fetch"]),
        }
    }
}

/// The tokens not yet read.
struct Words<'a>(&'a [Token]);

impl Words<'_> {
    fn take(&mut self, phrase: &str) -> bool {
        let words: Vec<&str> = phrase.split(' ').collect();
        let found = token::starts_with(self.0, &words);
        if found {
            self.0 = &self.0[words.len()..];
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
        if self.take_any(&["begin work", "begin transaction", "begin", "start transaction"]) {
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
                "revoke",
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

    fn set(&mut self) -> Option<Command> {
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
        Command::of(&token::lex(sql).unwrap().tokens)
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
    fn a_locking_read_is_no_write_and_a_writing_cte_is_one() {
        let traits = |sql| command(sql).traits().unwrap();
        assert!(!traits("SELECT (replace(a, 'x', 'y')) FROM t FOR UPDATE").writes);
        assert!(traits("WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d").writes);
        assert!(!traits("SELECT * FROM (SELECT a FROM t ORDER BY a) s").ordered);
    }
}
