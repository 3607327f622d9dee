//! What drivers and pools send for their own sake. No race depends on it.

use super::statement::Logged;
use crate::sql::command::Command;
use crate::sql::facts::Uses;
use crate::sql::object::Name;
use crate::sql::token::{self, Kind, Token};

/// Parts of the names of settings that only say how values travel, or who is asking.
const DRIVER_SETTINGS: &str = "client_ names character collation_connection application_name datestyle \
    intervalstyle extra_float_digits standard_conforming_strings bytea_output jit session_track net_ \
    sql_select_limit sql_auto_is_null";
const CATALOGUES: [&str; 4] = ["pg_catalog", "information_schema", "performance_schema", "mysql"];

/// A pool sends this when a request has given its connection back.
pub fn is_reset(statement: &Logged) -> bool {
    ["discard", "reset"].iter().any(|verb| token::starts_with(&statement.tokens, &[verb, "all"]))
}

/// `earlier` is what has been kept of its connection.
pub fn is_chatter(statement: &Logged, earlier: &[Logged]) -> bool {
    let Logged { tokens, facts, command, .. } = statement;
    let has = |word: &str| tokens.iter().any(|token| token.is(word));
    let any_earlier = |verb: &str| earlier.iter().any(|other| other.tokens[0].is(verb));
    match &tokens[0] {
        verb if verb.is_any(
            "show describe use listen unlisten notify discard pragma checkpoint vacuum analyze",
        ) =>
        {
            true
        }
        verb if verb.is("explain") => !has("analyze"),
        verb if verb.is("deallocate") => !any_earlier("prepare"),
        verb if verb.is("close") => !any_earlier("declare"),
        verb if verb.is("reset") => has("all"),
        verb if verb.is("set") => {
            !has("isolation") && (has("global") || is_drivers_setting(&tokens[1..]))
        }
        verb if *command != Command::Data || facts.writes || !verb.is_any("select with") => false,
        _ if has("pg_advisory_unlock_all") => {
            !earlier.iter().any(|other| other.facts.uses.contains(Uses::SESSION_LOCK))
        }
        _ if facts.uses.intersects(Uses::ADVISORY_LOCK | Uses::USER_VARIABLE) => false,
        _ if has("nextval") || has("setval") => false,
        _ if has("set_config") => {
            let name = tokens.iter().position(|token| token.text().is_some());
            !facts.reads_table && name.is_some_and(|at| is_drivers_setting(&tokens[at..]))
        }
        // Nothing can use the result of a query, since a log has none.
        _ => reads_catalogue(tokens) || !(facts.reads_table || facts.may_write()),
    }
}

/// `tokens` are a setting's name and its value.
fn is_drivers_setting(tokens: &[Token]) -> bool {
    let word =
        |token: &Token| token.word().or(token.text()).map(str::to_lowercase).or(token.name());
    let words = tokens.iter().filter_map(word).map(|word| word.trim_start_matches('@').to_owned());
    let words: Vec<String> =
        words.filter(|word| !["session", "to", "zone", "false", ""].contains(&&**word)).collect();
    let Some((name, values)) = words.split_first() else { return false };
    let is_among = |usual: &[&str]| {
        values
            .iter()
            .flat_map(|value| value.split(','))
            .all(|value| usual.contains(&value.trim().trim_matches('"')))
    };
    match &**name {
        "time" | "timezone" | "time_zone" => {
            is_among(&["utc", "etc/utc", "gmt", "+00:00", "interval", "hour", "minute"])
        }
        "search_path" => is_among(&["public", "$user"]),
        _ => DRIVER_SETTINGS.split_whitespace().any(|part| name.starts_with(part)),
    }
}

/// Whether it asks about the schema, and names no table of the application's.
fn reads_catalogue(tokens: &[Token]) -> bool {
    let sources = ["from", "join"].into_iter().flat_map(|word| Name::after(tokens, word));
    let mut tables =
        sources.filter(|(_, rest)| rest.first().is_none_or(|next| next.kind != Kind::LParen));
    tables.any(|(Name { schema, name }, _)| {
        schema.is_some_and(|schema| CATALOGUES.contains(&&*schema))
            || [
                "pg_type",
                "pg_class",
                "pg_attribute",
                "pg_index",
                "pg_namespace",
                "pg_constraint",
                "pg_range",
                "pg_proc",
                "pg_settings",
                "pg_tables",
                "sqlite_master",
                "sqlite_schema",
            ]
            .contains(&&*name)
    })
}
