//! What the findings point at: the reads, tables and rows that a fix should concern.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::check::EdgeKind;
use crate::engine::{Insight, Resource, TableInfo, TextRow};
use crate::explore::{Exploration, Kind};
use crate::lab::Run;
use crate::scenario::{Scenario, Statement, Step, StepId, Turn};
use crate::sql::bind;
use crate::sql::catalog::Catalog;
use crate::sql::command::Command;
use crate::sql::token;
use crate::sql::token::{Kind as TokenKind, Token};
use crate::sql::value::Locale;

pub struct Suspects<'a> {
    pub scenario: &'a Scenario,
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
    pub has_deadlock: bool,
    pub has_anomaly: bool,
}

impl<'a> Suspects<'a> {
    pub fn gather(scenario: &'a Scenario, exploration: &Exploration) -> Self {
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
        let (tables, stale_reads, contested, phantoms, mutual_phantoms, deadlocked) =
            Default::default();
        let mut suspects = Self {
            scenario,
            tables,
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
            suspects.tables.clone_from(&run.tables);
            suspects.note_cycles(run, &finding.turns);
            if finding.kind == Kind::Deadlock {
                suspects.note_deadlock(run);
            }
            if run.graph.findings.is_empty() {
                suspects.contested.extend(
                    run.trace.ops.iter().flat_map(|op| &op.reply.writes).map(|write| write.table),
                );
            }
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

    fn note_deadlock(&mut self, run: &Run) {
        for op in &run.trace.ops {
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
        step.statements()
            .iter()
            .flat_map(tokens)
            .any(|token| is_named(&token, &self.tables[table].name))
    }

    /// The BEGINs of the transactions that name one of these tables.
    pub fn beginnings(&self, tables: &BTreeSet<usize>) -> Vec<&'a Step> {
        let steps = &self.scenario.steps;
        let is = |step: &Step, test: fn(&Command) -> bool| {
            step.guard.is_none()
                && step.statements().iter().any(|statement| test(&statement.command))
        };
        let last_of_opening = |(at, begin): (StepId, &'a Step)| {
            let body = steps[at + 1..]
                .iter()
                .filter(|step| step.session == begin.session)
                .take_while(|step| !is(step, Command::ends_transaction));
            let is_involved =
                body.clone().any(|step| tables.iter().any(|table| self.mentions(step, *table)));
            // SET TRANSACTION must stay ahead of any query.
            is_involved.then(|| {
                body.take_while(|step| {
                    is(step, |command| matches!(command, Command::SetTransaction(_)))
                })
                .last()
                .unwrap_or(begin)
            })
        };
        steps
            .iter_enumerated()
            .filter(|(_, step)| is(step, |command| matches!(command, Command::Begin(_))))
            .filter_map(last_of_opening)
            .collect()
    }
}

pub fn tokens(statement: &Statement) -> Vec<Token> {
    token::lex(&statement.sql.text).unwrap_or_default().tokens
}

pub fn is_named(token: &Token, name: &str) -> bool {
    token.name().is_some_and(|own| own.eq_ignore_ascii_case(name))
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

/// A name as the scenario itself spells it, with its quotes if it has any.
pub fn spelling(scenario: &Scenario, name: &str) -> String {
    let in_statement = |statement: &Statement| {
        let found = tokens(statement).into_iter().find(|token| matches!(&token.kind, TokenKind::Word(word) if word.value.eq_ignore_ascii_case(name)))?;
        Some(statement.sql.text[found.span].to_owned())
    };
    scenario.setup.iter().find_map(in_statement).unwrap_or_else(|| name.to_owned())
}
