//! What a statement does through the schema: by routines, views, defaults and triggers.

use std::collections::{BTreeMap, BTreeSet};

use super::{Facts, RowOrder, Uses};
use crate::sql::token::{self, Kind, Token};

#[derive(Clone, Default)]
pub struct Definitions {
    routines: BTreeMap<String, Vec<Facts>>,
    views: BTreeMap<String, Vec<Facts>>,
    /// Defaults, triggers and rules. Any write may run into any of them.
    on_write: Vec<Facts>,
}

impl Definitions {
    /// Takes note of a statement that changes the schema, and gives the facts of what it defines.
    pub fn define(&mut self, tokens: &[Token]) -> Facts {
        let kinds = ["function", "procedure", "view", "table", "trigger", "rule", "domain"];
        let Some(at) = tokens.iter().position(|token| kinds.iter().any(|kind| token.is(kind)))
        else {
            return Facts::default();
        };
        let is_name = |pair: &&[Token]| {
            pair[0].name().is_some()
                && pair[1].kind != Kind::Period
                && !["if", "not", "exists"].iter().any(|word| pair[0].is(word))
        };
        let name = tokens[at + 1..].windows(2).find(is_name).and_then(|pair| pair[0].name());
        let name = name.unwrap_or_default().to_lowercase();
        let mut facts = Facts::of_tokens(&with_bodies(tokens));
        if tokens[at].is("function") || tokens[at].is("procedure") {
            self.routines.entry(name).or_default().push(facts.clone());
        } else if tokens[at].is("view") {
            facts.uses -= Uses::UNSEEN_CODE | Uses::STORED_CLOCK;
            self.views.entry(name).or_default().push(facts.clone());
        } else {
            // A table that refers to another does not read it as a view would.
            if !tokens[at].is("trigger") && !tokens[at].is("rule") {
                facts = Facts { uses: facts.uses - Uses::UNSEEN_CODE, ..Facts::default() };
            }
            self.on_write.push(facts.clone());
        }
        Facts { uses: facts.uses, ..Facts::default() }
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
