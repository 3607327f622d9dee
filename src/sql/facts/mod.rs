//! What a statement may do, decided once, for SQL in any engine's dialect.
//!
//! The answer comes from the syntax tree ([`tree`]). Where no dialect's parser gives one, as for the
//! body of a routine, the tokens still show what is called ([`Facts::of_tokens`]), and the rest is
//! taken to be the worst case: such a statement may read and write anything.

mod definitions;
mod functions;
mod tree;

use std::collections::BTreeSet;
use std::ops::Range;

use super::token::{self, Kind, Token};
pub use definitions::{Code, Definitions};
pub use functions::{Uses, is_aggregate};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// It is an INSERT, UPDATE, DELETE, MERGE or REPLACE, or holds one. See also [`Self::may_write`].
    pub writes: bool,
    /// Its count of rows tells whether it wrote, as it does not for a write in a CTE.
    pub counts_writes: bool,
    pub reads_table: bool,
    /// It is a query, or has a RETURNING clause.
    pub returns_rows: bool,
    /// It has `FOR UPDATE` or one of its kin.
    pub locks_rows: bool,
    pub counts: bool,
    /// Its outermost query has an ORDER BY.
    pub ordered: bool,
    /// It inserts the rows of a query that has an ORDER BY, which settles the key that each draws.
    pub inserts_in_order: bool,
    pub limited: bool,
    /// It has a LIMIT with no ORDER BY to say which rows are meant.
    pub limited_blindly: bool,
    /// Such a LIMIT may decide what it writes.
    pub writes_blindly: bool,
    /// Its result is one true or false, as an invariant's is.
    pub is_condition: bool,
    pub row_order: RowOrder,
    pub uses: Uses,
    /// The columns that decide which rows it finds, in lower case, where they can be told.
    pub searched_columns: Option<BTreeSet<String>>,
    /// The names that it gives to columns of its result.
    aliases: BTreeSet<String>,
    /// The tables and views that it writes.
    pub targets: BTreeSet<String>,
    /// The columns that it sets without regard to what they held.
    replaced_columns: BTreeSet<String>,
    /// It can delete or replace whole rows.
    replaces_rows: bool,
    /// The tables and views that it searches, in lower case.
    pub relations: BTreeSet<String>,
    /// The functions that it calls. The scenario may define any of them.
    routines: BTreeSet<String>,
}

/// How the order in which rows happen to be stored can show inside a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum RowOrder {
    #[default]
    Hidden,
    /// Columns of the result are lists in no promised order, with these separators.
    Listed(BTreeSet<String>),
    /// Such a list or a numbering goes on into other values, where it cannot be undone.
    Buried,
}

impl Facts {
    /// `tokens` are those of one statement in `text`.
    pub fn of(text: &str, tokens: &[Token]) -> Self {
        let mut facts =
            tree::facts(&text[token::span_of(tokens)]).unwrap_or_else(|| Self::of_tokens(tokens));
        facts.uses.set(Uses::USER_VARIABLE, has_user_variable(text, tokens));
        if has_own_timeout(text, tokens) {
            facts.uses |= Uses::OWN_TIMEOUT;
        }
        facts
    }

    /// The worst case that the tokens allow.
    pub fn of_tokens(tokens: &[Token]) -> Self {
        let has = |words: &[&str]| token::contains(tokens, words);
        let is_called =
            |at: usize| tokens.get(at + 1).is_some_and(|next| next.kind == Kind::LParen);
        let is_write = |at: usize| {
            (at == 0 || matches!(tokens[at - 1].kind, Kind::LParen | Kind::RParen))
                && !is_called(at)
                && tokens[at].is_any("insert update delete merge replace")
        };
        let uses = |(at, token): (usize, &Token)| match (token.word(), token.text()) {
            (Some(word), _) if is_called(at) => Uses::of_call(word).unwrap_or_default(),
            (Some(word), _) => Uses::of_word(word),
            (_, Some(text)) => Uses::of_string(text),
            _ => Uses::empty(),
        };
        let mut uses: Uses = tokens.iter().enumerate().map(uses).collect();
        uses.set(Uses::STORED_CLOCK, uses.contains(Uses::CLOCK));
        if has(&["skip", "locked"]) {
            uses |= Uses::OTHERS_LOCKS;
        }
        // The first word is that of the routine's own definition.
        if tokens.iter().skip(1).any(|word| word.is_any("create alter drop refresh"))
            || tokens
                .windows(2)
                .any(|pair| pair[0].is("execute") && !pair[1].is_any("function procedure"))
            || tokens.first().is_some_and(|verb| verb.is("refresh"))
        {
            uses |= Uses::DEFINES;
        }
        let names_timeout =
            |token: &Token| token.word().or(token.text()).is_some_and(functions::is_timeout);
        if tokens.iter().any(names_timeout) || lock_patience(tokens).is_some() {
            uses |= Uses::OWN_TIMEOUT;
        }
        let writes = (0..tokens.len()).any(is_write);
        let names: BTreeSet<String> =
            tokens.iter().filter_map(Token::name).map(|name| name.to_lowercase()).collect();
        let limited = has(&["limit"]) || has(&["fetch"]);
        let limited_blindly = limited && !has(&["order", "by"]);
        Self {
            writes,
            reads_table: true,
            returns_rows: !writes || has(&["returning"]),
            locks_rows: ["update", "share", "no", "key"].iter().any(|word| has(&["for", word]))
                || has(&["in", "share", "mode"]),
            ordered: token::find_outermost(tokens, &["order", "by"]).is_some(),
            limited,
            limited_blindly,
            writes_blindly: limited_blindly,
            row_order: match names.iter().any(|name| functions::separator(name).is_some()) {
                true => RowOrder::Buried,
                false => RowOrder::Hidden,
            },
            uses: uses | Uses::UNSEEN_CODE,
            relations: names,
            ..Self::default()
        }
    }

    /// Only the write log can tell whether such a statement did.
    pub fn may_write(&self) -> bool {
        self.writes || self.is_opaque()
    }

    pub fn may_write_alike(&self, other: &Self) -> bool {
        self.is_opaque() || other.is_opaque() || !self.targets.is_disjoint(&other.targets)
    }

    /// Whether it may discard a value that `read` gave under this name.
    pub fn may_overwrite(&self, read: &Self, column: &str) -> bool {
        self.is_opaque()
            || self.replaced_columns.contains(column)
            || (read.aliases.contains(column) && !self.replaced_columns.is_empty())
            || (self.replaces_rows && !self.targets.is_disjoint(&read.relations))
    }

    /// Whether it runs code whose syntax tree the lab does not have.
    pub fn is_opaque(&self) -> bool {
        self.uses.contains(Uses::UNSEEN_CODE)
    }

    /// Whether its result depends on who else holds a lock, as with `SKIP LOCKED`.
    pub fn senses_locks(&self) -> bool {
        self.uses.contains(Uses::OTHERS_LOCKS)
    }

    /// Whether it takes, tests or frees an advisory lock, and touches no row.
    pub fn only_locks(&self) -> bool {
        self.uses.intersects(Uses::ADVISORY_LOCK | Uses::OTHERS_LOCKS)
            && !self.reads_table
            && !self.may_write()
    }

    /// Whether other sessions can tell the time between its end and its transaction's.
    pub fn holds_until_commit(&self) -> bool {
        self.may_write() || self.locks_rows || self.uses.contains(Uses::TRANSACTION_LOCK)
    }

    /// Whether its result can change with the order in which rows are stored, beyond its own order.
    pub fn depends_on_layout(&self) -> bool {
        self.limited || self.row_order == RowOrder::Buried
    }
}

impl RowOrder {
    /// A value in a form that is the same for every order of a list's items.
    pub fn canonical(&self, text: &str) -> String {
        let Self::Listed(separators) = self else { return text.to_owned() };
        let is_bracketed = text.starts_with(['{', '[']) && text.ends_with(['}', ']']);
        let (mut items, separator) = match separators.iter().rfind(|known| text.contains(*known)) {
            _ if is_bracketed && separators.contains("") => (bracketed_items(text), ","),
            Some(separator) if !separator.is_empty() => {
                (text.split(separator).collect(), &**separator)
            }
            _ => return text.to_owned(),
        };
        items.sort_unstable();
        items.join(separator)
    }
}

/// The outermost items of an array or of a JSON array or object.
fn bracketed_items(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    let ends_item = |c: char| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            '{' | '[' if !is_quoted => depth += 1,
            '}' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !is_quoted
    };
    text[1..text.len() - 1].split(ends_item).map(str::trim).collect()
}

/// Where `GET_LOCK` is told how long to wait, unless that is for ever.
pub fn lock_patience(tokens: &[Token]) -> Option<Range<usize>> {
    let call = tokens
        .windows(2)
        .position(|pair| pair[0].is("get_lock") && pair[1].kind == Kind::LParen)?;
    let (rest, mut depth, mut comma) = (&tokens[call + 1..], 0, None);
    for (at, token) in rest.iter().enumerate() {
        depth += token.nesting();
        match (depth, &token.kind) {
            (1, Kind::Comma) => comma = Some(at),
            (0, _) => {
                let argument = &rest[comma? + 1..at];
                return (argument.first()?.kind != Kind::Minus).then(|| token::span_of(argument));
            }
            _ => {}
        }
    }
    None
}

/// As with `GET_LOCK`, MariaDB's `WAIT 5`, or MySQL's hints, which are written as comments.
fn has_own_timeout(text: &str, tokens: &[Token]) -> bool {
    let between =
        |pair: &[Token]| text.get(pair[0].span.end..pair[1].span.start).unwrap_or_default();
    let is_hint = |gap: &str| {
        gap.contains("/*+")
            && gap.split(|c: char| !c.is_alphanumeric() && c != '_').any(functions::is_timeout)
    };
    lock_patience(tokens).is_some()
        || tokens.windows(2).any(|pair| {
            (pair[0].is("wait") && matches!(pair[1].kind, Kind::Number(..)))
                || is_hint(between(pair))
        })
}

/// MySQL's `@name`, which carries a value from one statement to another past the lab.
fn has_user_variable(sql: &str, tokens: &[Token]) -> bool {
    tokens.iter().filter(|token| token.word().is_some()).any(|token| {
        sql[..token.span.start].strip_suffix('@').is_some_and(|before| !before.ends_with('@'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(sql: &str) -> Facts {
        Facts::of(sql, &token::lex(sql).unwrap().tokens)
    }

    #[test]
    fn a_locking_read_is_no_write_and_a_writing_cte_is_one() {
        assert!(!facts("SELECT (replace(a, 'x', 'y')) FROM t FOR NO KEY UPDATE").may_write());
        assert!(facts("WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d").writes);
        assert!(!facts("SELECT * FROM (SELECT a FROM t ORDER BY a) s").ordered);
    }

    #[test]
    fn names_and_strings_are_not_taken_for_calls() {
        let plain = facts(
            "SELECT advisory_unlocked, now, random, get_lock, 'pg_advisory_lock(1) from now()' AS returning_ FROM t",
        );
        assert_eq!((plain.uses, plain.may_write()), (Uses::empty(), false));
        assert!(!facts("SELECT extract(year FROM current_date), 'from'").reads_table);
    }

    #[test]
    fn each_dialect_is_read() {
        for sql in [
            "SELECT `a` FROM `t` WHERE b = :b LOCK IN SHARE MODE",
            "SELECT a FROM t WHERE b = :b LIMIT 1, 2 FOR UPDATE",
            "SELECT a FROM t FOR KEY SHARE",
        ] {
            assert!(facts(sql).locks_rows && !facts(sql).is_opaque(), "{sql}");
        }
        assert!(!facts("INSERT OR IGNORE INTO t VALUES (1)").is_opaque());
    }

    #[test]
    fn a_hash_sign_hides_no_table_and_adds_no_lock() {
        assert!(facts("SELECT n # 1 FROM t").relations.contains("t"));
        assert!(
            !facts("SELECT n FROM t WHERE id = 1 # this is not FOR UPDATE\nLIMIT 1").locks_rows
        );
        assert!(facts("SELECT n FROM t WHERE id = 1 # needs FOR UPDATE").is_opaque());
    }

    #[test]
    fn what_is_not_understood_is_the_worst_case() {
        for sql in ["DO $$ BEGIN NULL; END $$", "CALL p()", "SELECT who_knows(1)", "FROB t"] {
            assert!(facts(sql).may_write() && facts(sql).reads_table, "{sql}");
        }
    }

    #[test]
    fn only_the_order_of_a_list_is_disregarded() {
        let same = |sql: &str, a: &str, b: &str| {
            let order = facts(sql).row_order;
            order.canonical(a) == order.canonical(b)
        };
        let pairs = "SELECT string_agg(k || '=' || v, '; ') FROM t";
        assert!(same(pairs, "a=1; b=2", "b=2; a=1") && !same(pairs, "a=1; b=2", "a=2; b=1"));
        let json = "SELECT json_agg(t) FROM t";
        assert!(same(
            json,
            r#"[{"a":1,"b":2}, {"a":3,"b":4}]"#,
            r#"[{"a":3,"b":4}, {"a":1,"b":2}]"#
        ));
        assert!(!same(
            json,
            r#"[{"a":1,"b":2}, {"a":3,"b":4}]"#,
            r#"[{"a":1,"b":4}, {"a":3,"b":2}]"#
        ));
        assert!(!same("SELECT string_agg(k, ',' ORDER BY v) FROM t", "a,b", "b,a"));
        assert_eq!(facts("SELECT md5(string_agg(k, ',')) FROM t").row_order, RowOrder::Buried);
    }
}
