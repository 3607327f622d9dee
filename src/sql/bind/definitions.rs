//! The statements of a schema that the parser does not know, read from their tokens.

use std::sync::Arc;

use super::ddl::Schema;
use super::routine::type_named;
use crate::sql::catalog::{Generation, TableId};
use crate::sql::object::{Name, Object, ObjectKind};
use crate::sql::routine::{self, RoutineRef};
use crate::sql::token::{self, Token};
use crate::sql::{SqlError, SqlResult, parse};

/// These change how a table is stored, replicated or planned for, or who may use it. The lab's one
/// role owns every table, and so passes any policy that is not forced on it.
const WITHOUT_EFFECT: [&[&str]; 9] = [
    &["owner", "to"],
    &["cluster", "on"],
    &["replica", "identity"],
    &["set", "statistics"],
    &["set", "storage"],
    &["set", "compression"],
    &["set", "tablespace"],
    &["validate", "constraint"],
    &["enable", "row", "level"],
];

impl Schema<'_> {
    /// Says whether the statement was one of these.
    pub(super) fn define(&mut self, sql: &str, tokens: &[Token]) -> SqlResult<bool> {
        let Some(Object { kind, name, table, rest }) = Object::of(tokens) else {
            return Ok(tokens[0].is_any("comment grant revoke"));
        };
        let (verb, rest, name) =
            (tokens[0].name().unwrap_or_default(), &tokens[rest..], name.shown());
        let has = |words: &[&str]| token::contains(rest, words);
        let table =
            || self.catalog.find_table(&table.as_ref().map(Name::shown).unwrap_or_default());
        match (verb.as_str(), kind) {
            ("alter", _)
                if WITHOUT_EFFECT.iter().any(|words| has(words))
                    && !has(&["rename"])
                    && !rest.iter().any(|word| word.kind == token::Kind::Comma) => {}
            // What an extension offers is refused where it is used.
            (_, ObjectKind::Extension | ObjectKind::Statistics | ObjectKind::Policy)
            | ("create", ObjectKind::Schema) => {}
            ("create", ObjectKind::Routine)
                if !tokens[..4.min(tokens.len())].iter().any(|word| word.is("aggregate")) =>
            {
                let routine = routine::definition(name.clone(), sql, rest, &|spelling| {
                    type_named(spelling, self.catalog)
                })?;
                let overloads = self.catalog.routines.entry(name).or_default();
                overloads.retain(|other| {
                    !other
                        .inputs()
                        .map(|input| &input.declared)
                        .eq(routine.inputs().map(|input| &input.declared))
                });
                overloads.push(RoutineRef(Arc::new(routine)));
            }
            ("drop", ObjectKind::Routine) if !has(&["cascade"]) => {
                _ = self.catalog.routines.remove(&name)
            }
            ("create", ObjectKind::Trigger) => {
                let (table, trigger) = (table()?, routine::trigger(name, sql, rest)?);
                self.catalog.trigger_function(&trigger.function)?;
                let triggers = &mut self.catalog.table_mut(table).triggers;
                triggers.retain(|other| other.name != trigger.name);
                triggers
                    .insert(triggers.partition_point(|other| other.name < trigger.name), trigger);
            }
            ("drop", ObjectKind::Trigger) => {
                if let Ok(table) = table() {
                    self.catalog.table_mut(table).triggers.retain(|other| other.name != name);
                }
            }
            ("alter", ObjectKind::Table)
                if let [switch, word, which] = rest
                    && switch.is_any("enable disable")
                    && word.is("trigger")
                    && !which.is("all") =>
            {
                let triggers =
                    &mut self.catalog.table_mut(self.catalog.find_table(&name)?).triggers;
                let chosen = triggers.iter_mut().filter(|trigger| {
                    which.is("user") || which.name().as_ref() == Some(&trigger.name)
                });
                chosen.for_each(|trigger| trigger.is_enabled = switch.is("enable"));
            }
            ("alter", ObjectKind::Table) if has(&["add", "generated"]) => {
                self.add_identity(self.catalog.find_table(&name)?, sql, rest)?
            }
            ("alter", ObjectKind::Sequence)
                if let [owned, _, owner @ .., _, column] = rest
                    && owned.is("owned") =>
            {
                let table = Name::at(owner)
                    .and_then(|(table, _)| self.catalog.find_table(&table.shown()).ok());
                let owner = table.and_then(|table| {
                    Some((table, self.catalog.table(table).find_column(&column.name()?).ok()?))
                });
                let sequence = self.catalog.find_sequence(&name)?;
                self.catalog.sequences[sequence].owner = owner;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME s START WITH 1 ...)`
    fn add_identity(&mut self, table: TableId, sql: &str, tokens: &[Token]) -> SqlResult<()> {
        let column = tokens
            .iter()
            .position(|word| word.is("add"))
            .and_then(|add| tokens.get(add.checked_sub(1)?)?.name());
        let at = self.catalog.table(table).find_column(&column.unwrap_or_default())?;
        let inside = tokens
            .iter()
            .position(|token| token.nesting() > 0)
            .and_then(|open| tokens.get(open + 1..tokens.len() - 1))
            .unwrap_or_default();
        let (name, options) = Name::after(inside, "name")
            .next()
            .map_or((None, inside), |(name, options)| (Some(name.shown()), options));
        let sqlparser::ast::Statement::CreateSequence { sequence_options, .. } =
            parse::statement(&format!("CREATE SEQUENCE s {}", &sql[token::span_of(options)]))?
        else {
            return Err(SqlError::unsupported("these options of an identity column"));
        };
        self.number_column(table, at, name, &sequence_options)?;
        if tokens.iter().any(|word| word.is("always")) {
            self.catalog.table_mut(table).columns[at].generation = Generation::Identity;
        }
        Ok(())
    }
}
