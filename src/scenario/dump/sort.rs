//! Deciding what becomes of each statement of a dump.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::rows;
use crate::engine::{Dialect, Origin};
use crate::sql::object::{self, Name, Object, ObjectKind};
use crate::sql::token::{self, Token};

pub enum Fate {
    Kept(Origin),
    /// It speaks of roles, which a scratch database does not have.
    Privilege,
    /// It chooses or changes a database or the server, and must never reach a user's own.
    Header,
    /// It prepares the client or the connection, or is a comment.
    Noise,
}

/// The settings in which MySQL's tools save and restore their own state, by parts of their names.
const CLIENT_SETTINGS: [&str; 8] = [
    "character_set",
    "collation_connection",
    "saved_cs",
    "saved_col",
    "sql_notes",
    "note_verbosity",
    "autocommit",
    "set names",
];
const SERVER_SETTINGS: [&str; 3] = ["global", "log_bin", "gtid"];

/// `uses_roles` says that the scenario takes on roles, and so needs their privileges and policies.
/// `has_left_public` says that the dump has set a search path, which a later one must undo.
pub fn fate(
    sql: &str,
    tokens: &[Token],
    dialect: Dialect,
    uses_roles: bool,
    has_left_public: bool,
) -> Fate {
    let Some(verb) = tokens.first() else { return Fate::Noise };
    let has = |words: &[&str]| token::contains(tokens, words);
    let mentions = |parts: &[&str]| {
        let lower = sql.to_ascii_lowercase();
        parts.iter().any(|part| lower.contains(part))
    };
    let of_roles = if uses_roles { Fate::Kept(Origin::Optional) } else { Fate::Privilege };
    let Some(Object { kind, name, .. }) = Object::of(tokens) else {
        let own_table =
            object::filled_table(tokens).is_some_and(|table| table.name.starts_with("sqlite_"));
        return match dialect {
            _ if verb.is_any("grant revoke") => of_roles,
            _ if verb.is("use") => Fate::Header,
            _ if verb.is_any("comment lock unlock security") => Fate::Noise,
            Dialect::Mysql if verb.is("set") && mentions(&SERVER_SETTINGS) => Fate::Header,
            Dialect::Mysql if verb.is("set") && mentions(&CLIENT_SETTINGS) => Fate::Noise,
            Dialect::Postgres
                if verb.is("set")
                    && has(&["search_path"])
                    && (has_left_public || names_other_schema(tokens)) =>
            {
                Fate::Kept(Origin::Dump)
            }
            Dialect::Postgres if verb.is("set") && has(&["check_function_bodies"]) => {
                Fate::Kept(Origin::Dump)
            }
            Dialect::Postgres
                if verb.is_any("set reset") || (verb.is("select") && has(&["set_config"])) =>
            {
                Fate::Noise
            }
            Dialect::Postgres
                if verb.is("select")
                    && tokens.iter().take(4).any(|call| {
                        call.is_any("lo_create lo_open lowrite lo_close lo_unlink")
                    }) =>
            {
                Fate::Noise
            }
            // These may be about a table that is not in play.
            _ if own_table || (verb.is("select") && has(&["setval"])) => {
                Fate::Kept(Origin::Optional)
            }
            _ => Fate::Kept(Origin::Dump),
        };
    };
    match kind {
        _ if only_changes_owner(tokens)
            || token::starts_with(tokens, &["alter", "default", "privileges"]) =>
        {
            Fate::Privilege
        }
        ObjectKind::Database => Fate::Header,
        ObjectKind::Schema if dialect == Dialect::Mysql => Fate::Header,
        ObjectKind::Schema if name.name == "public" => Fate::Noise,
        ObjectKind::Policy => of_roles,
        ObjectKind::Administrative if tokens[1].is_any("role user") => of_roles,
        ObjectKind::Administrative => Fate::Header,
        ObjectKind::Table if has(&["disable", "keys"]) || has(&["enable", "keys"]) => Fate::Noise,
        // Whatever needs these says so when it is used.
        ObjectKind::Extension | ObjectKind::Statistics | ObjectKind::Other => {
            Fate::Kept(Origin::Optional)
        }
        ObjectKind::Index if has(&["using"]) && !has(&["unique"]) && !has(&["using", "btree"]) => {
            Fate::Kept(Origin::Optional)
        }
        _ if verb.is("drop") && has(&["if", "exists"]) => Fate::Kept(Origin::Optional),
        _ => Fate::Kept(Origin::Dump),
    }
}

/// Not `RENAME owner TO holder`, and not a list of changes with the owner among them.
fn only_changes_owner(tokens: &[Token]) -> bool {
    tokens[0].is("alter")
        && token::contains(tokens, &["owner", "to"])
        && !token::contains(tokens, &["rename"])
        && token::listed(tokens).count() == 1
}

/// What is left out with the headers, though it could change what a step does.
pub fn consequence(tokens: &[Token]) -> Option<String> {
    let Object { kind, name, rest, .. } = Object::of(tokens)?;
    match kind {
        ObjectKind::Database if tokens[0].is("alter") && tokens.get(rest)?.is("set") => {
            Some(format!("the database's own {}", tokens.get(rest + 1)?.name()?))
        }
        _ if token::starts_with(tokens, &["create", "event", "trigger"]) => {
            Some(format!("the event trigger {}", tokens.get(3)?.name()?))
        }
        _ if token::starts_with(tokens, &["create", "publication"]) => {
            Some(format!("the publication {}", name.name))
        }
        _ if tokens[0].is("create") && tokens[..rest].iter().any(|word| word.is("event")) => {
            Some(format!("the event {}", name.name))
        }
        _ => None,
    }
}

fn names_other_schema(tokens: &[Token]) -> bool {
    let names =
        tokens.iter().skip(3).filter_map(|token| token.name().or(token.text().map(str::to_owned)));
    names.into_iter().any(|name| !["public", "pg_catalog", "$user", ""].contains(&&*name))
}

/// A statement of MySQL's as the server reads it, without the comments that hide it from older
/// versions, and without its definer. Strings are matched only so that they stay as they are.
pub fn unwrapped(sql: &str) -> Cow<'_, str> {
    static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
        let user = r"(?:`[^`]*`|'[^']*'|[\w.%-]+)";
        let pattern = format!(
            r"(?is)\bDEFINER\s*=\s*{user}(?:@{user}|\(\))?|('(?:[^'\\]|\\.)*'|/\*[^!].*?\*/)|/\*!\d*|\*/"
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    if rows::is_insert(sql) { sql.into() } else { WRAPPING.replace_all(sql, "$1") }
}

/// The database that a header of MySQL's chooses. Views and routines may name it too.
pub fn chosen_database(tokens: &[Token]) -> Option<String> {
    tokens.first().filter(|verb| verb.is("use"))?;
    Name::at(&tokens[1..]).map(|(database, _)| database.name)
}

pub fn without_qualifier(sql: &str, tokens: &[Token], database: &str) -> String {
    let mut plain = sql.to_owned();
    let qualifies = |pair: &&[Token]| {
        pair[0].name().is_some_and(|name| name == database) && pair[1].kind == token::Kind::Period
    };
    // Tokens inside a comment that MySQL runs have no places of their own, but none is left.
    for pair in tokens.windows(2).filter(qualifies).rev() {
        plain.replace_range(token::span_of(pair), "");
    }
    plain
}
