//! What becomes of a statement of the setup that the engine cannot model.
//!
//! Its object is set aside, and whatever would reach that is refused. Nothing that could change a
//! result is ever ignored: a trigger or a constraint stands in the way of its table's writes.

use crate::sql::SqlError;
use crate::sql::catalog::{Catalog, Obstacle};
use crate::sql::object::{self, Name, Object, ObjectKind};
use crate::sql::routine::Event;
use crate::sql::token::{self, Token};

impl Catalog {
    /// Says whether the statement can be done without.
    pub fn set_aside(&mut self, tokens: &[Token], error: &SqlError) -> bool {
        let Some(Object { kind, name, table, rest }) = Object::of(tokens) else {
            // Rows for what has been set aside.
            let sequence = tokens
                .iter()
                .find_map(Token::text)
                .filter(|_| token::contains(tokens, &["setval"]));
            let target = object::filled_table(tokens)
                .or_else(|| Some(Name::at(&token::lex(sequence?).ok()?.tokens)?.0));
            return target.is_some_and(|target| self.set_aside.contains_key(&target.shown()));
        };
        let opening = tokens
            .iter()
            .map_while(Token::word)
            .take(rest.saturating_sub(1))
            .take_while(|word| name.schema.as_deref() != Some(word));
        let form = format!("this form of {}", opening.collect::<Vec<_>>().join(" ").to_uppercase());
        let reason = if error.is_syntax() { &form } else { error.what_is_lacking() };
        let (name, rest) = (name.shown(), &tokens[rest..]);
        let has = |words: &[&str]| token::contains(rest, words);
        let named = |noun: &str| format!("the {noun} {name} ({reason})");
        for (parent, after) in Name::after(rest, "references") {
            let what = format!("the foreign key from {name} ({reason})");
            let columns = Some(object::listed_names(after)).filter(|columns| !columns.is_empty());
            self.obstruct(
                &parent,
                Obstacle {
                    events: vec![Event::Update, Event::Delete],
                    columns,
                    is_constraint: true,
                    what,
                },
            );
        }
        let on_writes = |noun| Obstacle {
            events: vec![Event::Insert, Event::Update],
            columns: None,
            is_constraint: true,
            what: named(noun),
        };
        match (kind, table) {
            (ObjectKind::Trigger | ObjectKind::Rule, Some(table)) => {
                let heading = rest.iter().take_while(|word| !word.is_any("to execute for"));
                let events = Event::ALL
                    .into_iter()
                    .filter(|event| heading.clone().any(|word| word.is(event.word())))
                    .collect();
                let noun = if kind == ObjectKind::Rule { "rule" } else { "trigger" };
                self.obstruct(&table, Obstacle { events, is_constraint: false, ..on_writes(noun) });
            }
            (ObjectKind::Index, Some(table)) if tokens.iter().any(|word| word.is("unique")) => {
                let columns = Some(rest.iter().filter_map(Token::name).collect());
                self.obstruct(&table, Obstacle { columns, ..on_writes("unique index") });
            }
            (ObjectKind::Table, _) if token::starts_with(rest, &["add", "constraint"]) => {
                let columns = Some(rest.iter().filter_map(Token::name).collect());
                self.obstruct(
                    &Name { schema: None, name: name.clone() },
                    Obstacle { columns, ..on_writes("constraints of") },
                );
            }
            (
                ObjectKind::Table | ObjectKind::View | ObjectKind::Sequence | ObjectKind::Routine,
                _,
            ) => {
                // A parent's rows include those of its heirs and partitions.
                let kin = ["inherits", "inherit", "of", "partition"]
                    .into_iter()
                    .flat_map(|word| Name::after(rest, word));
                let kin: Vec<String> = kin
                    .map(|(kin, _)| kin.shown())
                    .filter(|kin| kind == ObjectKind::Table && self.has_relation(kin))
                    .collect();
                let is_partitioned = has(&["partition", "by"]) || !kin.is_empty();
                for each in kin.into_iter().chain([name.clone()]) {
                    let reason = if is_partitioned { "partitions and inheritance" } else { reason };
                    self.set_aside
                        .entry(each.clone())
                        .or_insert_with(|| format!("{each} ({reason})"));
                }
            }
            // An index only changes plans, and a column of an unknown type holds opaque values.
            (ObjectKind::Index | ObjectKind::Administrative | ObjectKind::Other, _) => {}
            (ObjectKind::Type, _) if tokens[0].is("create") => {}
            _ => return false,
        }
        true
    }

    fn obstruct(&mut self, table: &Name, obstacle: Obstacle) {
        if let Ok(table) = self.find_table(&table.shown()) {
            self.table_mut(table).obstacles.push(obstacle);
        }
    }
}
