//! What the findings point at: the reads, tables and rows that a fix should concern.

use std::collections::{BTreeMap, BTreeSet};

use heck::ToSnakeCase;
use itertools::Itertools;

use super::syntax::{self, is_named};
use crate::check::EdgeKind;
use crate::engine::{Dialect, Insight, Resource, TableInfo, TextRow};
use crate::explore::{Exploration, Kind};
use crate::lab::Run;
use crate::scenario::{Scenario, Statement, Step, StepId, Turn};
use crate::sql::bind;
use crate::sql::catalog::Catalog;
use crate::sql::command::Command;
use crate::sql::token::{self, Kind as TokenKind, Token};
use crate::sql::value::{Locale, Type};

pub struct Suspects<'a> {
    pub scenario: &'a Scenario,
    pub dialect: Dialect,
    pub tables: Vec<TableInfo>,
    /// As much of the schema as can be read from the setup, for its foreign keys.
    pub catalog: Catalog,
    /// The steps whose reads another transaction made stale.
    pub stale_reads: BTreeSet<StepId>,
    /// The tables on the cycles or, where there is none, those that were written.
    pub contested: BTreeSet<usize>,
    /// By table, the new rows that a search missed.
    pub phantoms: BTreeMap<usize, BTreeSet<TextRow>>,
    /// The tables into which two transactions each put a row that the other had searched for.
    pub mutual_phantoms: BTreeSet<usize>,
    /// By table, the rows that deadlocked sessions held or wanted.
    pub deadlocked: BTreeMap<usize, BTreeSet<TextRow>>,
    /// The locking reads that found no row, in a run that deadlocked.
    pub idle_locks: BTreeSet<StepId>,
    pub has_deadlock: bool,
    pub has_anomaly: bool,
}

impl<'a> Suspects<'a> {
    pub fn gather(scenario: &'a Scenario, exploration: &Exploration, dialect: Dialect) -> Self {
        let mut catalog = Catalog::default();
        for statement in
            scenario.setup.iter().filter(|statement| statement.command == Command::Schema)
        {
            // What only a server understands is passed over.
            bind::apply_ddl(&statement.sql.text, &mut catalog, &Locale::UTC).ok();
        }
        let kinds = || exploration.findings.iter().map(|finding| finding.kind);
        let (has_deadlock, has_anomaly) = (
            kinds().any(|kind| kind == Kind::Deadlock),
            kinds().any(|kind| kind != Kind::Deadlock),
        );
        let (idle_locks, stale_reads, contested, phantoms, mutual_phantoms, deadlocked) =
            Default::default();
        let mut suspects = Self {
            scenario,
            dialect,
            tables: exploration.tables.clone(),
            idle_locks,
            catalog,
            stale_reads,
            contested,
            phantoms,
            mutual_phantoms,
            deadlocked,
            has_deadlock,
            has_anomaly,
        };
        for finding in &exploration.findings {
            let Ok(run) = &finding.run else { continue };
            suspects.note_cycles(run, &finding.turns);
            if finding.kind == Kind::Deadlock {
                suspects.note_deadlock(run, &finding.turns);
            }
            if run.graph.findings.is_empty() {
                suspects.contested.extend(
                    run.trace.ops.iter().flat_map(|op| &op.reply.writes).map(|write| write.table),
                );
            }
        }
        // An error that is no finding comes with no run to look at.
        if exploration.findings.is_empty() {
            let is_written = |table: &TableInfo| {
                scenario.statements().any(|sent| sent.facts.targets.contains(&table.bare_name()))
            };
            suspects.contested = exploration.tables.iter().positions(is_written).collect();
        }
        suspects
    }

    fn note_cycles(&mut self, run: &Run, turns: &[Turn]) {
        for finding in &run.graph.findings {
            let missed = finding
                .edges
                .iter()
                .filter(|read| read.edge.kind == EdgeKind::Rw && read.edge.predicate);
            self.mutual_phantoms
                .extend(missed.filter_map(|read| Some(read.change.as_ref()?.table)).duplicates());
        }
        for dependency in run.graph.findings.iter().flat_map(|finding| &finding.edges) {
            let Some(change) = &dependency.change else { continue };
            self.contested.insert(change.table);
            if dependency.edge.kind == EdgeKind::Rw {
                self.stale_reads.extend(
                    run.trace.ops[dependency.from_op]
                        .sent
                        .step
                        .and_then(|step| turns[step.index()].step()),
                );
                if dependency.edge.predicate {
                    self.phantoms.entry(change.table).or_default().extend(change.after.clone());
                }
            }
        }
    }

    fn note_deadlock(&mut self, run: &Run, turns: &[Turn]) {
        for op in &run.trace.ops {
            let is_idle = op.facts().locks_rows
                && op.reply.outcome.as_ref().is_ok_and(|answer| answer.rows.is_empty());
            self.idle_locks.extend(
                op.sent.step.filter(|_| is_idle).and_then(|step| turns[step.index()].step()),
            );
            let changed =
                op.reply.writes.iter().filter_map(|write| Some((write.table, write.old.clone()?)));
            let waits = op.reply.insights.iter().flat_map(|insight| {
                if let Insight::Deadlock(waits) = insight { &waits[..] } else { &[] }
            });
            let wanted = waits.filter_map(|(_, wait)| {
                if let Resource::Row(Some(row)) = &wait.on {
                    Some((row.table, row.values.clone()))
                } else {
                    None
                }
            });
            changed
                .chain(wanted)
                .for_each(|(table, row)| _ = self.deadlocked.entry(table).or_default().insert(row));
        }
    }

    pub fn mentions(&self, step: &Step, table: usize) -> bool {
        let (name, mut sent) = (self.tables[table].bare_name(), step.statements().iter());
        sent.any(|sent| {
            sent.facts.relations.contains(&name)
                || sent.facts.targets.contains(&name)
                || (sent.facts.is_opaque()
                    && !self
                        .scenario
                        .definitions
                        .code_that_reaches(&sent.facts, &name, false)
                        .is_empty())
                || (sent.command != Command::Data
                    && tokens(sent).iter().any(|token| is_named(token, &name)))
        })
    }

    /// Each session's steps.
    pub fn programs(&self) -> Vec<Vec<&'a Step>> {
        let scenario = self.scenario;
        scenario
            .sessions
            .indices()
            .map(|session| scenario.program(session).map(|step| &scenario.steps[step]).collect())
            .collect()
    }

    /// A name as the scenario itself spells it, with its quotes if it has any.
    pub fn spelt(&self, name: &str) -> String {
        let in_statement = |statement: &Statement| {
            let found = tokens(statement).into_iter().find(|token| matches!(&token.kind, TokenKind::Word(word) if word.value.eq_ignore_ascii_case(name)))?;
            Some(statement.sql.text[found.span].to_owned())
        };
        let may_have_it = |statement: &&Statement| {
            statement.command == Command::Schema
                && statement.sql.text.to_lowercase().contains(&name.to_lowercase())
        };
        self.scenario
            .setup
            .iter()
            .filter(may_have_it)
            .find_map(in_statement)
            .unwrap_or_else(|| name.to_owned())
    }

    pub fn table(&self, table: usize) -> String {
        self.tables[table].name.split('.').map(|part| self.spelt(part)).join(".")
    }

    pub fn column_type(&self, table: usize, column: &str) -> Option<&Type> {
        let columns =
            &self.catalog.table(self.catalog.find_table(&self.tables[table].name).ok()?).columns;
        columns
            .iter()
            .find(|known| known.name.eq_ignore_ascii_case(column))
            .map(|column| &column.declared.ty)
    }

    /// Whether a column says what has become of a row rather than which row it is: by its name, by
    /// having only a few values, or by being changed later.
    pub fn is_state(&self, table: usize, column: &str) -> bool {
        const NAMES: &str =
            "status state stage phase kind type active current default primary deleted archived";
        let is_set_or_listed = |words: &[Token]| {
            (words[0].is("set") && is_named(&words[1], column))
                || (words[0].kind == TokenKind::LParen
                    && is_named(&words[1], column)
                    && words[2].is("in"))
        };
        let schema =
            self.scenario.setup.iter().filter(|statement| statement.command == Command::Schema);
        column.to_snake_case().split('_').any(|word| NAMES.split(' ').contains(&word))
            || matches!(self.column_type(table, column), Some(Type::Enum(_)))
            || schema
                .chain(self.scenario.statements())
                .any(|statement| tokens(statement).windows(3).any(is_set_or_listed))
    }

    /// The BEGINs of the transactions that name one of these tables.
    pub fn beginnings(&self, tables: &BTreeSet<usize>) -> Vec<&'a Step> {
        let steps = &self.scenario.steps;
        let is_involved = |(at, begin): &(StepId, &Step)| {
            let own = steps[*at + 1..].iter().filter(|step| step.session == begin.session);
            own.take_while(|step| !step.always_ends())
                .any(|step| tables.iter().any(|table| self.mentions(step, *table)))
        };
        let all = steps.iter_enumerated().filter(|(_, step)| step.always_begins());
        all.filter(is_involved).map(|(_, begin)| begin).collect()
    }
}

pub fn tokens(statement: &Statement) -> Vec<Token> {
    syntax::tokens(&statement.sql.text)
}

/// The literal or variable that a statement equates this column with.
pub fn compared_with<'s>(statement: &'s Statement, column: &str) -> Option<&'s str> {
    let tokens = tokens(statement);
    (0..tokens.len()).find_map(|at| match &tokens[at..] {
        [name, equals, value @ ..] if is_named(name, column) && equals.kind == TokenKind::Eq => {
            let length = match value.first()?.kind {
                TokenKind::Colon => 2,
                TokenKind::Number(..) | TokenKind::SingleQuotedString(_) => 1,
                _ => return None,
            };
            Some(&statement.sql.text[token::span_of(value.get(..length)?)])
        }
        _ => None,
    })
}
