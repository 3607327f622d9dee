//! Values that come out differently each time: the clock, random identifiers, and worse.
//!
//! A real server cannot be made to repeat them, so running a statement again must not be taken to
//! contradict the first run merely because they differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::Engine;
use crate::error::SourceFile;
use crate::scenario::{Scenario, Statement};

const CLOCK: &[&str] = &[
    "now",
    "current_timestamp",
    "current_time",
    "current_date",
    "localtimestamp",
    "localtime",
    "clock_timestamp",
    "statement_timestamp",
    "transaction_timestamp",
    "sysdate",
    "curdate",
    "curtime",
    "utc_timestamp",
];
const IDENTIFIERS: &[&str] =
    &["gen_random_uuid", "uuid_generate_v4", "uuid_generate_v1", "uuidv4", "uuidv7", "uuid"];
/// Their results have no shape by which to know them.
const SHAPELESS: &[&str] = &[
    "random",
    "rand",
    "randomblob",
    "gen_random_bytes",
    "uuid_short",
    "txid_current",
    "pg_current_xact_id",
    "pg_current_snapshot",
    "pg_backend_pid",
    "connection_id",
    "xmin",
    "xmax",
    "ctid",
    "timeofday",
    "unix_timestamp",
    "unixepoch",
    "last_value",
    "last_insert_id",
    "last_insert_rowid",
];
/// These turn the clock into something that no longer looks like it.
const RESHAPING: &[&str] = &["epoch", "age", "julianday", "strftime", "timestampdiff", "md5"];

#[derive(Clone, Default)]
pub struct Volatility {
    /// Absent where nothing varies.
    source: Option<Arc<SourceFile>>,
    clock: bool,
    identifiers: bool,
    /// Whether the setup has a default or a trigger that any write may run into.
    in_setup: bool,
    stores_plain_clock: bool,
    pub shapeless: bool,
}

/// Whether SQL calls one of these functions. `uuid` is also a type, so it needs its parentheses.
fn mentions(sql: &str, names: &[&str]) -> bool {
    let sql = sql.to_ascii_lowercase();
    let words: BTreeSet<&str> = sql.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_also_a_name = |name: &str| ["uuid", "age", "rand", "random", "now"].contains(&name);
    names.iter().any(|name| {
        words.contains(name)
            && (!is_also_a_name(name)
                || [format!("{name}("), format!("{name} ("), format!("'{name}'")]
                    .iter()
                    .any(|call| sql.contains(call)))
    })
}

impl Volatility {
    pub fn of(scenario: &Scenario) -> Self {
        let all: Vec<&Statement> = scenario.setup.iter().chain(scenario.statements()).collect();
        let any = |names| all.iter().any(|statement| mentions(&statement.sql.text, names));
        let (clock, identifiers) = (any(CLOCK), any(IDENTIFIERS));
        let stores = |statement: &&Statement| {
            let text = statement.sql.text.to_ascii_lowercase();
            let assigned = text.split("where").next().unwrap_or_default();
            statement.command.traits().is_none_or(|traits| traits.writes)
                && mentions(assigned, CLOCK)
                && !assigned.contains("interval")
        };
        Self {
            source: (clock || identifiers).then(|| scenario.file.clone()),
            clock,
            identifiers,
            in_setup: scenario.setup.iter().any(|statement| Self::draws_in(&statement.sql.text)),
            stores_plain_clock: clock && all.iter().any(stores),
            shapeless: any(SHAPELESS) || ((clock || identifiers) && any(RESHAPING)),
        }
    }

    fn draws_in(sql: &str) -> bool {
        mentions(sql, CLOCK) || mentions(sql, IDENTIFIERS)
    }

    pub fn reads_clock(&self) -> bool {
        self.clock
    }

    /// What is left to allow for on this engine.
    pub fn on(&self, engine: &dyn Engine) -> Self {
        if engine.repeats_exactly() { Self::default() } else { self.clone() }
    }

    /// Whether running this statement can bring a fresh value into being.
    pub fn touches(&self, sql: &str, writes: bool) -> bool {
        self.source.is_some() && (Self::draws_in(sql) || (writes && self.in_setup))
    }

    /// Whether it compares the clock with times so recent that their order hangs on the schedule.
    pub fn races_the_clock(&self, sql: &str) -> bool {
        let sql = sql.to_ascii_lowercase();
        self.stores_plain_clock
            && sql.split_once("where").is_some_and(|(_, condition)| {
                mentions(condition, CLOCK) && !condition.contains("interval")
            })
    }

    /// Whether a cell looks like a time or an identifier that the script did not spell out.
    pub fn may_vary(&self, cell: &str) -> bool {
        let Some(source) = &self.source else { return false };
        let is_fresh = |pattern: &str, known_by: usize| {
            let fits = |window: &[u8]| {
                window.iter().zip(pattern.bytes()).all(|(byte, wanted)| {
                    if wanted == b'#' { byte.is_ascii_hexdigit() } else { *byte == wanted }
                })
            };
            cell.as_bytes()
                .windows(pattern.len())
                .position(fits)
                .is_some_and(|at| !source.text.contains(&cell[at..at + known_by]))
        };
        let has_date = cell.matches('-').count() >= 2;
        (self.clock && if has_date { is_fresh("####-##-##", 10) } else { is_fresh("##:##:##", 5) })
            || (self.identifiers && is_fresh("########-####-####-####-", 8))
    }
}
