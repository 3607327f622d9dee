//! Which statements of MySQL and MariaDB can reach outside the scratch database.
//!
//! A routine's body is not quoted, and a statement can start almost anywhere in it. So a phrase is
//! looked for everywhere, unless it could as well be a name.

use sqlparser::ast;
use sqlparser::dialect::MySqlDialect;

use crate::engine::server::confinement::{DYNAMIC_SQL, UNREADABLE, opening};
use crate::sql::parse;
use crate::sql::token::{self, Kind, Token};
use crate::sql::walk::{self, Node};

/// No unquoted name can be one of these.
const RESERVED: &str = "grant revoke kill purge load outfile soname";
const SERVER_VERBS: &str =
    "flush reset install uninstall shutdown restart binlog clone import backup cache stop";
const SERVER_OBJECTS: &str =
    "database schema user role server tablespace event logfile resource instance undo library";
/// A name or a value comes after the first of these, and before the second.
const BEFORE_OPERAND: &str = "select from where and or not on by set into update join table when case if elseif while \
    return like in is between distinct having using exists";
const AFTER_OPERAND: &str = "is in like and or end from where as set values between not for then";
const PHRASES: [&str; 17] = [
    "rename user",
    "change master",
    "change replication",
    "start slave",
    "start replica",
    "start all",
    "start group_replication",
    "lock instance",
    "xa prepare",
    "xa recover",
    "into dumpfile",
    "data directory",
    "index directory",
    "set default role",
    "set resource group",
    "spatial reference",
    "import tablespace",
];
/// Others keep their rows elsewhere: in files of the user's choosing, or on another server.
const LOCAL_ENGINES: &str = "innodb myisam memory heap aria archive csv blackhole";

pub struct Bounds<'a> {
    /// The other databases, in lower case.
    pub neighbours: &'a [String],
    /// Whether the scenario runs as an account that can reach nothing but the scratch database.
    pub is_sealed: bool,
    /// Whether the server or the scenario has a mode in which a backslash escapes no quote.
    pub may_ignore_escapes: bool,
}

/// The text's tokens, read in each way that the server may. It runs what is in `/*! */` and `/*M! */`.
fn readings(sql: &str, may_ignore_escapes: bool) -> Vec<Vec<Token>> {
    let sql = sql.replace("/*M!", "/*!");
    let plain = (may_ignore_escapes && sql.contains('\\')).then(|| sql.replace('\\', " "));
    let texts = [sql].into_iter().chain(plain);
    texts
        .filter_map(|text| token::lex_in(&MySqlDialect {}, &text).ok())
        .map(|lexed| lexed.tokens)
        .collect()
}

/// Whether it would leave the scratch database, after which the lab could not see what it does.
pub fn changes_database(sql: &str) -> bool {
    let is_use = |pair: &[Token]| pair[0].is("use") && !pair[1].is_any("index key");
    readings(sql, false).iter().any(|tokens| tokens.windows(2).any(is_use))
}

/// With a binary log, only an administrator may define these.
pub fn defines_function_or_trigger(sql: &str) -> bool {
    let defines = |tokens: &[Token]| {
        tokens[0].is("create") && tokens.iter().any(|word| word.is_any("function trigger"))
    };
    readings(sql, false).iter().any(|tokens| token::statements(tokens).into_iter().any(defines))
}

impl Bounds<'_> {
    /// What is wrong with a statement, as the end of "a scenario may not ...".
    pub fn violation(&self, sql: &str) -> Option<String> {
        let readings = readings(sql, self.may_ignore_escapes);
        if readings.is_empty() {
            return Some(UNREADABLE.into());
        }
        readings.iter().find_map(|tokens| {
            let has_body = token::starts_with(tokens, &["begin", "not"])
                || tokens
                    .first()
                    .is_some_and(|first| first.is_any("if for while loop repeat case"))
                || tokens.iter().any(|word| word.is_any("procedure function trigger"));
            let mut statements = tokens.split(|token| token.kind == Kind::SemiColon);
            statements
                .find_map(|part| (0..part.len()).find_map(|at| self.at(part, at, has_body)))
                .or_else(|| self.by_neighbours(sql, tokens))
        })
    }

    fn at(&self, statement: &[Token], at: usize, has_body: bool) -> Option<String> {
        let (word, rest) = (&statement[at], &statement[at + 1..]);
        let before = at.checked_sub(1).map(|before| &statement[before]);
        if before.is_some_and(|before| before.kind == Kind::Period) {
            return None;
        }
        let next_is = |words: &str| rest.first().is_some_and(|next| next.is_any(words));
        let is_followed_by_name = rest.first().is_some_and(|next| next.name().is_some());
        let follows_header = |before: &Token| {
            matches!(before.kind, Kind::RParen | Kind::Colon)
                || before.text().is_some()
                || (before.name().is_some() && !before.is_any(BEFORE_OPERAND))
        };
        // MariaDB has `SET STATEMENT ... FOR statement`.
        let may_be_verb = before
            .is_none_or(|before| before.is("for") || (has_body && follows_header(before)))
            && rest.first().is_none_or(|next| next.word().is_some() || next.text().is_some())
            && !next_is(AFTER_OPERAND);
        let alters_table = at > 0 && token::starts_with(statement, &["alter", "table"]);
        let is_assigned = before
            .is_some_and(|before| before.is("set") || before.kind == Kind::Comma)
            && (has_body || statement[0].is("set"));
        let object = rest.iter().find(|word| !word.is_any("or replace"));
        let is_global = (word.is_any("global persist persist_only")
            && is_followed_by_name
            && !next_is("from as"))
            || (word.is_any("@@global @@persist @@persist_only")
                && rest
                    .get(2)
                    .is_some_and(|sign| matches!(sign.kind, Kind::Eq | Kind::Assignment)));
        if word.is_any(RESERVED) || (word.is_any(SERVER_VERBS) && may_be_verb) {
            Some(opening(&statement[at..], 1))
        } else if let Some(phrase) = PHRASES
            .iter()
            .find(|phrase| token::starts_with(&statement[at..], &Vec::from_iter(phrase.split(' '))))
            .filter(|_| !(alters_table && word.is("change")))
        {
            Some(format!("use {}", phrase.to_uppercase()))
        } else if word.is_any("create alter drop")
            && object.is_some_and(|object| object.is_any(SERVER_OBJECTS))
        {
            // `ALTER TABLE t DROP role` is about a column.
            let is_own_database = token::starts_with(&statement[at..], &["alter", "database"])
                && rest.get(1).is_some_and(|option| option.is_any("default character collate"));
            (!alters_table && !is_own_database).then(|| {
                format!(
                    "use {} on a {}",
                    word.word().unwrap_or_default().to_uppercase(),
                    object.and_then(Token::name).unwrap_or_default()
                )
            })
        } else if word.is("event") && next_is_schedule(rest) {
            Some("create an event".into())
        } else if (is_assigned && is_global)
            || (word.is("password")
                && at > 0
                && statement[at - 1].is("set")
                && (at == 1
                    || (has_body
                        && !statement[..at].iter().any(|word| word.is_any("update insert")))))
        {
            Some("change the server's settings or a password".into())
        } else if word.is("xa") && next_is("commit") && !token::contains(rest, &["one", "phase"]) {
            Some("commit a prepared XA transaction".into())
        } else if word.is("engine")
            && statement[..at].iter().any(|word| word.is("table"))
            && statement[..at].iter().map(Token::nesting).sum::<i32>() == 0
            && !statement[..at].iter().any(|word| word.is("select"))
            && before.is_some_and(|before| {
                !matches!(before.kind, Kind::LParen | Kind::Comma)
                    && !before.is_any("add column modify change drop")
            })
        {
            let engine = rest.iter().find(|next| next.kind != Kind::Eq)?;
            let name = engine.name().or(engine.text().map(str::to_owned))?.to_lowercase();
            (!self.is_sealed && !LOCAL_ENGINES.split(' ').any(|known| known == name))
                .then(|| format!("use the storage engine {name}"))
        } else {
            let is_dynamic = (word.is("prepare")
                && rest.get(1).is_some_and(|from| from.is("from")))
                || (word.is("execute") && next_is("immediate"));
            (is_dynamic && !self.is_sealed).then(|| DYNAMIC_SQL.into())
        }
    }

    fn by_neighbours(&self, sql: &str, tokens: &[Token]) -> Option<String> {
        let is_query = tokens.first().is_some_and(|first| first.is("select"));
        let qualifier = |pair: &[Token]| {
            let name = match &pair[0].kind {
                Kind::DoubleQuotedString(name) => name.to_lowercase(),
                _ => pair[0].name()?.to_lowercase(),
            };
            let qualifies = pair[1].kind == Kind::Period
                || matches!(&pair[1].kind, Kind::Number(digits, _) if digits.starts_with('.'));
            let is_readable =
                name == "information_schema" || (name == "performance_schema" && is_query);
            (qualifies && !is_readable && self.neighbours.contains(&name)).then_some(name)
        };
        let name = tokens
            .windows(2)
            .find_map(qualifier)
            .filter(|_| !qualifies_only_columns(sql, tokens, self.may_ignore_escapes))?;
        Some(format!("name the database {name}"))
    }
}

fn next_is_schedule(rest: &[Token]) -> bool {
    (0..rest.len().min(8)).any(|at| token::starts_with(&rest[at..], &["on", "schedule"]))
}

/// A table or its alias may have the same name as a database, as in `SELECT shop.id FROM shop`.
fn qualifies_only_columns(sql: &str, tokens: &[Token], may_ignore_escapes: bool) -> bool {
    let is_qualified = |node: Node| match node {
        Node::Relation(name) | Node::Expr(ast::Expr::Function(ast::Function { name, .. })) => {
            name.0.len() > 1
        }
        _ => false,
    };
    // MariaDB's sequences are named where a column could be.
    let is_quoted_qualifier = |pair: &[Token]| {
        matches!(pair[0].kind, Kind::DoubleQuotedString(_)) && pair[1].kind == Kind::Period
    };
    let has_unsure_escape = may_ignore_escapes && sql.contains('\\');
    let is_plain = !tokens.windows(2).any(is_quoted_qualifier)
        && !has_unsure_escape
        && !sql.contains("/*")
        && !tokens.iter().any(|word| word.is_any("nextval setval next"));
    let names_table = |words: &[Token]| {
        words[0]
            .is_any("into insert replace update delete from join using ignore table view exists")
            && words[2].kind == Kind::Period
    };
    is_plain
        && !tokens.windows(3).any(|words| names_table(words) && !words[0].is("update"))
        && parse::in_dialect(&MySqlDialect {}, sql).is_some_and(|statement| {
            matches!(
                statement,
                ast::Statement::Query(_)
                    | ast::Statement::Insert(_)
                    | ast::Statement::Update(_)
                    | ast::Statement::Delete(_)
                    | ast::Statement::CreateView(_)
            ) && !walk::any(&statement, is_qualified)
        })
}
