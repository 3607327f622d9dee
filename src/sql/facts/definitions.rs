//! What a statement does through the schema: by routines, views, defaults and triggers.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Facts, RowOrder, Uses};
use crate::sql::object::{Name, Object};
use crate::sql::token::{self, Kind, Token};

#[derive(Clone, Debug, Default)]
pub struct Definitions {
    routines: BTreeMap<String, Vec<Facts>>,
    views: BTreeMap<String, Vec<Facts>>,
    /// Defaults, triggers and rules. Any write may run into any of them.
    on_write: Vec<Facts>,
    bodies: Vec<Body>,
    /// Whether reading one table may read another, through a policy, a rule or inheritance.
    links_tables: bool,
}

/// A routine or a trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    pub kind: &'static str,
    pub name: String,
}

#[derive(Clone, Debug)]
struct Body {
    code: Code,
    /// A trigger's.
    table: Option<String>,
    names: BTreeSet<String>,
    written: BTreeSet<String>,
}

impl Body {
    fn of(tokens: &[Token]) -> Option<Self> {
        let object = Object::of(tokens).filter(|_| tokens[0].is("create"))?;
        let kind = ["trigger", "function", "procedure"]
            .into_iter()
            .find(|kind| tokens[..object.rest].iter().any(|word| word.is(kind)))?;
        // What comes before this is a trigger's events and its own table.
        let start = token::find_outermost(tokens, &["execute"])
            .or(token::find_outermost(tokens, &["each"]));
        let code = with_bodies(tokens)
            .split_off(start.filter(|_| kind == "trigger").unwrap_or(object.rest));
        let is_write = |at: usize| {
            code[at].is_any("update into")
                || token::starts_with(&code[at - 1..], &["delete", "from"])
        };
        let written =
            (1..code.len()).filter(|at| is_write(*at)).filter_map(|at| Name::at(&code[at + 1..]));
        Some(Self {
            code: Code { kind, name: object.name.name },
            table: object.table.map(|table| table.name.to_lowercase()),
            written: written.map(|(table, _)| table.name.to_lowercase()).collect(),
            names: code.iter().filter_map(Token::name).map(|name| name.to_lowercase()).collect(),
        })
    }

    fn is_run_by(&self, called: &BTreeSet<String>, written: &BTreeSet<String>) -> bool {
        self.table.as_ref().map_or_else(
            || called.contains(&self.code.name.to_lowercase()),
            |table| written.contains(table),
        )
    }
}

impl Definitions {
    /// Takes note of a statement that changes the schema, and gives the facts of what it defines.
    pub fn define(&mut self, tokens: &[Token]) -> Facts {
        self.bodies.extend(Body::of(&token::without_backticks(tokens)));
        self.links_tables |= tokens
            .iter()
            .any(|word| word.is_any("policy rule inherit inherits partition virtual union"));
        let kinds = "function procedure view table trigger rule domain";
        let Some(at) = tokens.iter().position(|token| token.is_any(kinds)) else {
            return Facts::default();
        };
        let is_name = |pair: &&[Token]| {
            pair[0].name().is_some()
                && pair[1].kind != Kind::Period
                && !pair[0].is_any("if not exists")
        };
        let name = tokens[at + 1..].windows(2).find(is_name).and_then(|pair| pair[0].name());
        let name = name.unwrap_or_default().to_lowercase();
        let mut facts = Facts::of_tokens(&with_bodies(tokens));
        if tokens[at].is_any("function procedure") {
            self.routines.entry(name).or_default().push(facts.clone());
        } else if tokens[at].is("view") {
            facts.uses -= Uses::UNSEEN_CODE | Uses::STORED_CLOCK;
            self.views.entry(name).or_default().push(facts.clone());
        } else {
            // A table that refers to another does not read it as a view would.
            if !tokens[at].is_any("trigger rule") {
                facts = Facts {
                    uses: facts.uses - Uses::UNSEEN_CODE - Uses::DEFINES,
                    ..Facts::default()
                };
            }
            self.on_write.push(facts.clone());
        }
        Facts { uses: facts.uses, ..Facts::default() }
    }

    pub fn links_tables(&self) -> bool {
        self.links_tables
    }

    pub fn has_routine(&self, name: &str) -> bool {
        self.routines.contains_key(name)
    }

    /// Whether it has a routine, a trigger or a view.
    pub fn has_code(&self) -> bool {
        !self.bodies.is_empty() || !self.views.is_empty() || self.links_tables
    }

    /// The only tables on which a statement can depend, where that is certain.
    pub fn tables_read_by<'f>(&self, facts: &'f Facts) -> Option<&'f BTreeSet<String>> {
        let has_view = facts.relations.iter().any(|name| self.views.contains_key(name));
        (!self.links_tables && !has_view && !facts.may_write() && !facts.relations.is_empty())
            .then_some(&facts.relations)
    }

    /// The routines that a statement calls and the triggers that it may fire, where they or what they
    /// run in turn name this table.
    pub fn code_that_reaches(&self, statement: &Facts, table: &str, writes: bool) -> Vec<&Code> {
        let reaches = |first: &&Body| {
            let (mut reached, mut done) = (vec![*first], 0);
            while let Some(body) = reached.get(done).copied() {
                let is_new =
                    |other: &&Body| reached.iter().all(|known| !std::ptr::eq(*known, *other));
                let more: Vec<&Body> = self
                    .bodies
                    .iter()
                    .filter(|other| other.is_run_by(&body.names, &body.written))
                    .filter(is_new)
                    .collect();
                reached.extend(more);
                done += 1;
            }
            reached
                .iter()
                .any(|body| if writes { &body.written } else { &body.names }.contains(table))
        };
        // With no syntax tree, as for a CALL, every name in it is among its relations.
        let called = &statement.routines | &statement.relations;
        let run = self.bodies.iter().filter(|body| body.is_run_by(&called, &statement.targets));
        run.filter(reaches).map(|body| &body.code).dedup().collect()
    }

    /// Adds to a statement's own facts those of all that it can reach.
    pub fn complete(&self, mut facts: Facts, tokens: &[Token]) -> Facts {
        let is_block = tokens.first().is_some_and(|verb| verb.is("do"));
        let block = is_block.then(|| Facts::of_tokens(&with_bodies(tokens)));
        let is_unknown =
            |name: &String| !self.routines.contains_key(name) && Uses::of_call(name).is_none();
        if facts.routines.iter().any(is_unknown) {
            // Nothing says that it gives the same value twice.
            facts.uses |= Uses::CHANCE;
        }
        let mut reached: Vec<&Facts> = block.iter().collect();
        reached.extend(self.on_write.iter().filter(|_| facts.may_write()));
        let mut names: Vec<String> =
            facts.relations.iter().chain(&facts.routines).cloned().collect();
        let (mut seen, mut done) = (BTreeSet::new(), 0);
        loop {
            names.extend(reached[done..].iter().flat_map(|other| other.relations.iter().cloned()));
            done = reached.len();
            let Some(name) = names.pop() else { break };
            reached.extend(
                [&self.routines, &self.views]
                    .into_iter()
                    .filter(|_| !seen.contains(&name))
                    .filter_map(|known| known.get(&name))
                    .flatten(),
            );
            seen.insert(name);
        }
        for other in reached {
            facts.uses |= other.uses;
            if other.reads_table {
                (facts.reads_table, facts.searched_columns) = (true, None);
                facts.locks_rows |= other.locks_rows && !other.is_opaque();
                facts.limited |= other.limited;
                facts.limited_blindly |= other.limited_blindly;
                facts.writes_blindly |= other.limited_blindly;
                if other.row_order == RowOrder::Buried {
                    facts.row_order = RowOrder::Buried;
                }
            }
        }
        facts
    }
}

/// The tokens, and those inside the strings that hold a routine's body.
fn with_bodies(tokens: &[Token]) -> Vec<Token> {
    let inner = token::bodies(tokens).flat_map(|body| token::lex(body).unwrap_or_default().tokens);
    tokens.iter().cloned().chain(inner).collect()
}
