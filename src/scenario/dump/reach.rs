//! Which of a dump's objects are in play. A scenario touches five tables of a hundred, and the rest
//! need not be understood, loaded or reset.
//!
//! An object is in play if the scenario names it, or something in play does. That covers a view's
//! tables, a table's types, triggers and parents, and a routine's body. Only a foreign key acts
//! without being named: a child is in play if its parent can lose a key. Any word counts as a name,
//! so a doubt keeps an object in.

use std::collections::BTreeSet;

use crate::sql::object::{self, Name, Object, ObjectKind};
use crate::sql::token::{self, Kind, Token};

type Names = BTreeSet<String>;

/// What one statement has to do with others.
#[derive(Default)]
pub struct Links {
    /// It is in play with any of these. With none, it always is.
    subjects: Vec<String>,
    defines: Vec<String>,
    mentions: Names,
    /// The parent of each foreign key, with its columns where they are listed.
    references: Vec<(String, Vec<String>)>,
    /// What it does to the tables that it mentions.
    removes_rows: bool,
    assigned: Names,
    /// A write to its subject goes on to them, as through a view or by a cascade.
    passes_writes_on: bool,
    /// It runs SQL that is put together as it runs, or reads the catalogue.
    may_reach_anything: bool,
    pub is_table: bool,
}

fn lower(name: Name) -> String {
    name.name.to_lowercase()
}

/// The tokens, and those inside strings, which may be a routine's body or a sequence's name.
fn with_strings(tokens: &[Token]) -> Vec<Token> {
    let inner = |text: &str| {
        let words = text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .map(|word| Token { kind: Kind::make_word(word, None), span: 0..0 });
        token::lex(text).map_or_else(|_| words.collect(), |lexed| with_strings(&lexed.tokens))
    };
    tokens.iter().cloned().chain(tokens.iter().filter_map(Token::text).flat_map(inner)).collect()
}

impl Links {
    /// Of a step, or of anything else that always runs.
    pub fn of_code(tokens: &[Token]) -> Self {
        let code = with_strings(tokens);
        let mentions: Names =
            code.iter().filter_map(Token::name).map(|name| name.to_lowercase()).collect();
        let follows = |pair: &[Token], verbs: &str, others: &str| {
            pair[1].is_any(verbs) && !pair[0].is_any(others)
        };
        let removes_rows =
            code.first().is_some_and(|verb| verb.is_any("delete truncate replace merge"))
                || code
                    .windows(2)
                    .any(|pair| follows(pair, "delete truncate merge", "on before after of"))
                || token::contains(&code, &["replace", "into"]);
        // A word that is no column does no harm here.
        let (mut assigned, mut in_list) = (Names::new(), false);
        for token in &code {
            in_list = token.is_any("set update")
                || (in_list && !token.is("where") && token.kind != Kind::SemiColon);
            assigned.extend(token.name().filter(|_| in_list).map(|name| name.to_lowercase()));
        }
        let has_subquery = code.iter().any(|token| token.is("select"));
        let is_catalogue = |name: &String| {
            [
                "information_schema",
                "sqlite_master",
                "sqlite_schema",
                "pg_class",
                "pg_tables",
                "pg_attribute",
                "pg_constraint",
            ]
            .contains(&&**name)
        };
        let is_dynamic =
            |pair: &[Token]| pair[0].is("execute") && !pair[1].is_any("function procedure on");
        Self {
            removes_rows,
            // A subquery's WHERE may have ended the list early.
            assigned: if has_subquery
                && token::contains(&code, &["update"])
                && token::contains(&code, &["set"])
            {
                mentions.clone()
            } else {
                assigned
            },
            may_reach_anything: mentions.iter().any(is_catalogue)
                || code.windows(2).any(is_dynamic),
            mentions,
            ..Self::default()
        }
    }

    pub fn of_rows(table: Name) -> Self {
        Self { subjects: vec![lower(table)], ..Self::default() }
    }

    pub fn of(tokens: &[Token]) -> Self {
        if let Some(table) = object::filled_table(tokens) {
            let called = tokens
                .windows(2)
                .filter(|pair| pair[1].kind == Kind::LParen)
                .filter_map(|pair| pair[0].name());
            return Self { mentions: called.collect(), ..Self::of_rows(table) };
        }
        let mut links = Self::of_code(tokens);
        let Some(Object { kind, name, table, .. }) = Object::of(tokens) else {
            let sequence = tokens
                .iter()
                .find_map(Token::text)
                .filter(|_| token::contains(tokens, &["setval"]));
            let sequence = sequence.and_then(|text| Name::at(&token::lex(text).ok()?.tokens));
            return sequence.map_or(links, |(name, _)| Self::of_rows(name));
        };
        match kind {
            ObjectKind::Schema | ObjectKind::Extension | ObjectKind::Administrative => {
                return Self::default();
            }
            // An operator or a cast is used without a name, and needs its function.
            ObjectKind::Other => return Self { mentions: links.mentions, ..Self::default() },
            _ => {}
        }
        if tokens[0].is("create") {
            links.defines.push(lower(name.clone()));
            links.is_table = kind == ObjectKind::Table;
        }
        links.subjects.push(lower(table.unwrap_or(name)));
        links.passes_writes_on = kind == ObjectKind::View;
        if kind == ObjectKind::Table {
            (links.removes_rows, links.assigned) = (false, Names::new());
            links.passes_writes_on = tokens
                .windows(2)
                .any(|pair| pair[0].is_any("delete update") && pair[1].is_any("cascade set"));
            links.defines.extend(
                Name::after(tokens, "name")
                    .filter(|_| token::contains(tokens, &["sequence", "name"]))
                    .map(|(sequence, _)| lower(sequence)),
            );
            let reference = |(parent, rest)| {
                (
                    lower(parent),
                    object::listed_names(rest).iter().map(|name| name.to_lowercase()).collect(),
                )
            };
            links.references = Name::after(tokens, "references").map(reference).collect();
            // A parent's rows include those of its heirs and partitions.
            let kin = ["inherits", "of", "partition"]
                .into_iter()
                .flat_map(|word| Name::after(tokens, word));
            links.subjects.extend(
                kin.map(|(kin, _)| lower(kin)).filter(|kin| !["by", "of"].contains(&&**kin)),
            );
        }
        links
    }
}

/// For each of a dump's statements, whether it is in play.
pub fn in_play(statements: &[&Links], scenario: &[Links]) -> Vec<bool> {
    let defined: BTreeSet<&String> = statements.iter().flat_map(|links| &links.defines).collect();
    let mut kept = vec![false; statements.len()];
    let mut reach = Reach::default();
    scenario.iter().for_each(|links| reach.add(links));
    loop {
        let before = (kept.clone(), reach.emptied.len(), reach.updated.len());
        for (links, is_kept) in statements.iter().zip(&mut kept) {
            let is_child = links
                .references
                .iter()
                .any(|(parent, columns)| reach.may_lose_key(parent, columns));
            let is_reached = |subject: &String| reach.named.contains(subject);
            let stands_alone =
                links.subjects.first().is_none_or(|subject| !defined.contains(subject));
            if !*is_kept
                && (reach.is_everything
                    || is_child
                    || stands_alone
                    || links.subjects.iter().any(is_reached))
            {
                *is_kept = true;
                reach.add(links);
            }
            if links.passes_writes_on {
                reach.pass_on(links, is_child);
            }
        }
        if before == (kept.clone(), reach.emptied.len(), reach.updated.len()) {
            return kept;
        }
    }
}

#[derive(Default)]
struct Reach {
    named: Names,
    emptied: Names,
    updated: Names,
    assigned: Names,
    is_everything: bool,
}

impl Reach {
    fn add(&mut self, links: &Links) {
        self.named.extend(links.mentions.iter().chain(&links.subjects).cloned());
        self.emptied.extend(links.mentions.iter().filter(|_| links.removes_rows).cloned());
        self.updated.extend(links.mentions.iter().filter(|_| !links.assigned.is_empty()).cloned());
        self.assigned.extend(links.assigned.iter().cloned());
        self.is_everything |= links.may_reach_anything;
    }

    fn may_lose_key(&self, table: &str, columns: &[String]) -> bool {
        let sets_key =
            columns.is_empty() || columns.iter().any(|column| self.assigned.contains(column));
        self.emptied.contains(table) || (sets_key && self.updated.contains(table))
    }

    /// A view may give its columns other names, so any write through it counts as a removal.
    fn pass_on(&mut self, links: &Links, is_child: bool) {
        let subject = &links.subjects[0];
        if is_child {
            self.emptied.insert(subject.clone());
        } else if links.references.is_empty()
            && (self.emptied.contains(subject) || self.updated.contains(subject))
        {
            self.emptied.extend(links.mentions.iter().cloned());
        }
    }
}
