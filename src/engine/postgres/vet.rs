//! Which of PostgreSQL's statements can reach outside the scratch space.
//!
//! This reads tokens, because the parser knows too few of these statements, and no PL/pgSQL.

use std::collections::HashSet;

use crate::engine::server::confinement::{DYNAMIC_SQL, UNREADABLE, opening};
use crate::sql::token::{self, Kind, Token};

/// These act on the server as a whole. Their first words alone could be names.
const SERVER_COMMANDS: [[&str; 2]; 3] =
    [["import", "foreign"], ["security", "label"], ["reassign", "owned"]];
/// Words between CREATE, ALTER or DROP and the kind of object.
const QUALIFIERS: &str =
    "or replace global local temp temporary unlogged unique materialized recursive constraint";
const TABLES_AND_THEIR_KIN: &str =
    "table column index view sequence trigger rule policy statistics domain";
/// An unqualified name of one of these may be a built-in's.
const MAY_BE_BUILT_IN: &str = "function procedure routine aggregate operator type collation text";
const OF_A_DATABASE: &str = "schema extension cast default";
/// These keep all that they make in the schema that they are created in, and reach nothing else.
const CONTAINED_EXTENSIONS: &str = "btree_gin btree_gist citext cube dict_int earthdistance fuzzystrmatch hstore \
    intarray isn ltree pg_stat_statements pg_trgm pgcrypto postgis seg tsm_system_rows tsm_system_time unaccent uuid-ossp vector";
/// The starts of the names of the `pg_` functions that change nothing lasting.
const HARMLESS_FUNCTIONS: &str = "pg_advisory_ pg_try_advisory_ pg_sleep pg_backend_pid pg_blocking_pids pg_get_ \
    pg_typeof pg_current_ pg_column_size pg_relation_size pg_total_relation_size pg_table_size pg_indexes_size pg_size_pretty pg_snapshot_ pg_export_snapshot \
    pg_xact_status pg_trigger_depth pg_is_in_recovery pg_has_role pg_table_is_visible pg_input_is_valid";
/// The starts of the names of functions that run a string as SQL.
const RUN_STRINGS: &str = "dblink query_to_xml cursor_to_xml ts_stat ts_rewrite crosstab connectby";
const ROLE_OPTIONS: &str = "with login nologin inherit noinherit nosuperuser nocreatedb nocreaterole noreplication \
    nobypassrls encrypted password";

pub struct Bounds<'a> {
    /// The other schemas, where the scratch space is only a schema.
    pub neighbours: Option<&'a [String]>,
    /// The names of the functions, types and the like in `pg_catalog`, where nothing else guards them.
    pub built_ins: &'a HashSet<String>,
    /// Whether the scenario runs as a role of its own.
    pub has_role: bool,
}

/// A statement of the setup that the lab carries out in the scenario's place.
pub enum Delegated {
    /// The role gets no login and no privilege, and goes with the scratch space.
    CreateRole(String),
    CreateExtension(String),
}

pub fn delegated(tokens: &[Token]) -> Option<Delegated> {
    match tokens {
        [create, kind, name, options @ ..] if create.is("create") && kind.is_any("role user") => {
            let is_plain =
                options.iter().all(|option| option.is_any(ROLE_OPTIONS) || option.text().is_some());
            name.name().filter(|_| is_plain).map(Delegated::CreateRole)
        }
        [create, kind, rest @ ..] if create.is("create") && kind.is("extension") => {
            let name = rest.iter().find(|word| !word.is_any("if not exists"))?.name()?;
            CONTAINED_EXTENSIONS
                .split_whitespace()
                .any(|known| known == name)
                .then_some(Delegated::CreateExtension(name))
        }
        _ => None,
    }
}

fn starts_with_any(name: &str, starts: &str) -> bool {
    starts.split_whitespace().any(|start| name.starts_with(start))
}

impl Bounds<'_> {
    /// In a database of its own, a role with no privilege can reach nothing else. In a shared one it
    /// could reach whatever is granted to PUBLIC.
    fn is_sealed(&self) -> bool {
        self.has_role && self.neighbours.is_none()
    }

    /// What is wrong with a statement, as the end of "a scenario may not ...".
    pub fn violation(&self, sql: &str, in_setup: bool) -> Option<String> {
        let Ok(lexed) = token::lex(sql) else {
            return Some(UNREADABLE.into());
        };
        token::statements(&lexed.tokens).into_iter().find_map(|tokens| {
            match delegated(tokens).filter(|_| in_setup) {
                Some(Delegated::CreateRole(_)) => None,
                Some(Delegated::CreateExtension(_)) => (self.neighbours.is_some()
                    && token::contains(tokens, &["schema"]))
                .then(|| "choose an extension's schema".into()),
                None => self.in_statement(tokens),
            }
        })
    }

    fn in_statement(&self, tokens: &[Token]) -> Option<String> {
        let in_bodies = || token::bodies(tokens).find_map(|body| self.in_body(body));
        self.by_verb(tokens)
            .or_else(|| self.by_neighbours(tokens))
            .or_else(|| self.by_code(tokens))
            .or_else(in_bodies)
    }

    fn in_body(&self, body: &str) -> Option<String> {
        let Ok(lexed) = token::lex(body) else {
            return (!self.is_sealed()).then(|| DYNAMIC_SQL.into());
        };
        let precedes_statement =
            |token: &Token| token.kind == Kind::SemiColon || token.is_any("begin then else loop");
        let is_dynamic =
            |pair: &[Token]| pair[0].is("execute") && !pair[1].is_any("function procedure on");
        if !self.is_sealed() && lexed.tokens.windows(2).any(is_dynamic) {
            return Some(DYNAMIC_SQL.into());
        }
        // A variable may have any name.
        let is_statement = |part: &&[Token]| part.len() > 1;
        lexed
            .tokens
            .split(precedes_statement)
            .filter(is_statement)
            .find_map(|part| self.in_statement(part))
    }

    fn by_verb(&self, tokens: &[Token]) -> Option<String> {
        let (verb, rest) = tokens.split_first()?;
        let is_shared = self.neighbours.is_some();
        let next_is = |words: &str| rest.first().is_some_and(|next| next.is_any(words));
        let is_assignment = rest
            .first()
            .is_some_and(|next| matches!(next.kind, Kind::Assignment | Kind::Eq | Kind::Period));
        let names_nothing = || {
            !rest.last().is_some_and(|last| last.kind == Kind::RParen || last.name().is_some())
                || rest.iter().all(|word| word.is_any("full freeze verbose analyze"))
        };
        let object = match verb.word()?.to_ascii_lowercase().as_str() {
            _ if is_assignment => return None,
            _ if SERVER_COMMANDS.iter().any(|words| token::starts_with(tokens, words)) => {
                return Some(opening(tokens, 2));
            }
            "checkpoint" => return rest.is_empty().then(|| opening(tokens, 1)),
            "load" => return rest.first()?.text().map(|_| opening(tokens, 1)),
            "copy" => {
                let is_operand = rest
                    .first()
                    .is_some_and(|next| next.name().is_none() && next.kind != Kind::LParen);
                return (!is_operand && !next_is("end when else")).then(|| opening(tokens, 1));
            }
            "comment" if !next_is("on") => return None,
            "prepare" | "commit" | "rollback" => {
                return next_is("transaction prepared")
                    .then(|| opening(tokens, 2))
                    .filter(|_| rest.last().is_some_and(|name| name.text().is_some()));
            }
            "notify" => return is_shared.then(|| opening(tokens, 1)),
            "vacuum" | "analyze" | "cluster" => {
                return (is_shared && names_nothing())
                    .then(|| opening(tokens, 1) + " on every table");
            }
            "reindex" => {
                return (is_shared
                    && rest.iter().any(|word| word.is_any("database system schema")))
                .then(|| opening(tokens, 2));
            }
            "create" | "alter" | "drop" => {
                rest.iter().position(|word| !word.is_any(QUALIFIERS))? + 1
            }
            "comment" | "grant" | "revoke" => match tokens.iter().position(|word| word.is("on")) {
                Some(on) => on + 1,
                None => return Some(opening(tokens, 1) + " on a role"),
            },
            _ => return None,
        };
        let kind = tokens.get(object)?;
        // GRANT and REVOKE need not say TABLE.
        let is_table = kind.is_any(TABLES_AND_THEIR_KIN)
            || kind.is_any("constraint materialized all")
            || (verb.is_any("grant revoke")
                && !tokens
                    .get(object + 1)
                    .is_some_and(|next| next.name().is_some() && !next.is_any("to from")));
        let may_touch_built_in =
            is_shared && !self.has_role && self.names_built_in(verb, &tokens[object..]);
        let is_unknown_extension = verb.is("create") && kind.is("extension") && !self.is_sealed();
        if may_touch_built_in && (kind.is_any(MAY_BE_BUILT_IN) || verb.is("create")) {
            return Some(opening(tokens, 1) + " on what may be one of PostgreSQL's own objects");
        }
        let is_inside = is_table
            || kind.is_any(MAY_BE_BUILT_IN)
            || (kind.is_any(OF_A_DATABASE) && !is_shared && !is_unknown_extension);
        (!is_inside).then(|| {
            format!(
                "use {} on {}",
                verb.word().unwrap_or_default().to_uppercase(),
                describe(kind, is_unknown_extension)
            )
        })
    }

    /// `pg_catalog` comes first in every search path, though nothing is created there unasked.
    fn names_built_in(&self, verb: &Token, object: &[Token]) -> bool {
        let ends_names = |token: &Token| {
            token.is_any("to from rename add set owner is alter drop as returns on")
        };
        let mut depth = 0;
        let names = object[1..].iter().filter(|token| {
            depth += token.nesting();
            depth == 0
        });
        // An operator's name is no word, and making one can alter its commutator.
        object[0].is("operator")
            || names.take_while(|token| !ends_names(token)).filter_map(Token::name).any(|name| {
                name == "pg_catalog" || (!verb.is("create") && self.built_ins.contains(&name))
            })
    }

    fn by_neighbours(&self, tokens: &[Token]) -> Option<String> {
        let neighbours = self.neighbours?;
        tokens.iter().enumerate().find_map(|(at, token)| {
            let (name, next) = (token.name()?, tokens.get(at + 1));
            let follows = |words: &str| at > 0 && tokens[at - 1].is_any(words);
            if neighbours.contains(&name)
                && (next.is_some_and(|next| next.kind == Kind::Period) || follows("schema"))
            {
                Some(format!("name the schema {name}"))
            } else if name == "search_path"
                || (name == "all" && follows("reset discard"))
                || (token.is("schema")
                    && follows("set local session")
                    && next.is_some_and(|next| next.kind != Kind::Eq))
            {
                Some("change the search path".into())
            } else {
                // A name can be spelt with escapes.
                (token.is("u") && next.is_some_and(|next| next.kind == Kind::Ampersand))
                    .then(|| "use U&\"...\"".into())
            }
        })
    }

    /// Functions, languages and catalogues that only a role's privileges could hold in check.
    fn by_code(&self, tokens: &[Token]) -> Option<String> {
        if self.is_sealed() {
            return None;
        }
        let has_body = token::bodies(tokens).next().is_some();
        let changes = tokens.iter().any(|word| {
            word.is_any(
                "insert update delete merge truncate lock create alter drop grant revoke comment",
            )
        });
        if token::bodies(tokens).count() > 1 || (tokens[0].is("do") && !has_body) {
            return Some(DYNAMIC_SQL.into());
        }
        tokens.iter().enumerate().find_map(|(at, token)| {
            let (name, rest) = (token.name()?, &tokens[at + 1..]);
            match rest {
                [open, arguments @ ..] if open.kind == Kind::LParen => {
                    self.by_call(&name, arguments)
                }
                [language, ..] if has_body && token.is("language") => {
                    let language = language.name().or(language.text().map(str::to_lowercase))?;
                    (!["sql", "plpgsql"].contains(&&*language))
                        .then(|| format!("use the language {language}"))
                }
                [dot, ..] if dot.kind == Kind::Period && name != "information_schema" => None,
                [_, value, ..]
                    if name == "standard_conforming_strings"
                        && !value.is("on")
                        && value.text() != Some("on") =>
                {
                    Some("change how strings are read".into())
                }
                _ => (changes
                    && (name.starts_with("pg_") || name == "information_schema")
                    && name != "pg_temp"
                    && name != "pg_default")
                    .then(|| format!("name {name} in a statement that changes something")),
            }
        })
    }

    fn by_call(&self, name: &str, arguments: &[Token]) -> Option<String> {
        let is_shared = self.neighbours.is_some();
        let is_constant =
            |after: &Token| matches!(after.kind, Kind::Comma | Kind::RParen | Kind::DoubleColon);
        let first = |arguments: &[Token]| match arguments {
            [text, after, ..] if is_constant(after) => token::lex(text.text()?).ok(),
            _ => None,
        };
        let names_inside = |arguments: &[Token]| match first(arguments) {
            Some(named) => self.by_neighbours(&named.tokens),
            None => Some(format!("call {name}() with a name that is not a constant")),
        };
        match name {
            _ if starts_with_any(name, RUN_STRINGS) => Some(DYNAMIC_SQL.into()),
            "nextval" | "setval" if is_shared => {
                let via_column =
                    arguments.iter().take(3).position(|word| word.is("pg_get_serial_sequence"));
                names_inside(via_column.and_then(|at| arguments.get(at + 2..)).unwrap_or(arguments))
            }
            "set_config" if is_shared => names_inside(arguments),
            "pg_notify" if !is_shared => None,
            "lo_import" | "lo_export" => Some(format!("call {name}()")),
            _ if is_shared && (name.starts_with("lo_") || name == "lowrite") => {
                Some(format!("call {name}()"))
            }
            _ => (name.starts_with("pg_") && !starts_with_any(name, HARMLESS_FUNCTIONS))
                .then(|| format!("call {name}()")),
        }
    }
}

fn describe(kind: &Token, is_unknown_extension: bool) -> String {
    match kind.name().unwrap_or_default().as_str() {
        _ if is_unknown_extension => {
            "an extension that the lab does not know to be contained".into()
        }
        "system" => "the server's settings".into(),
        "owned" => "all that a role owns".into(),
        "extension" => "an extension".into(),
        kind @ ("database" | "schema" | "role" | "user" | "tablespace") => format!("a {kind}"),
        kind => format!("this kind of object ({})", kind.to_uppercase()),
    }
}
