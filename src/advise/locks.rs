//! Fixes that add a lock, or change one.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::edit::Edit;
use super::suspects::{Suspects, compared_with, is_named, spelling, tokens};
use super::{Candidate, Remedy};
use crate::engine::{Cell, Dialect, Level, TextRow};
use crate::scenario::{Scenario, Statement, Step};
use crate::sql::command::Command;
use crate::sql::expr::aggregate::Aggregate;
use crate::sql::token;
use crate::sql::token::{Kind, Token};

struct LockEdits<'a> {
    suspects: &'a Suspects<'a>,
    dialect: Dialect,
}

pub(super) fn candidates(
    suspects: &Suspects,
    level: &'static Level,
    dialect: Dialect,
) -> Vec<Candidate> {
    let (locks, steps) = (LockEdits { suspects, dialect }, &suspects.scenario.steps);
    let mut proposals: Vec<(Remedy, String, Vec<Edit>)> = Vec::new();
    if suspects.has_anomaly {
        let stale = suspects.stale_reads.iter().map(|step| &steps[*step]).collect_vec();
        let related = steps
            .iter()
            .filter(|step| suspects.contested.iter().any(|table| suspects.mentions(step, *table)))
            .collect_vec();
        for (remedy, clause) in
            [(Remedy::LockForUpdate, "FOR UPDATE"), (Remedy::LockForShare, "FOR SHARE")]
        {
            let scopes = [
                (&stale, "the reads in the cycle".to_owned()),
                (&related, format!("every read of {}", locks.names(&suspects.contested))),
            ];
            let edits = scopes.map(|(reads, which)| {
                (
                    which,
                    reads.iter().filter_map(|step| locks.locking_read(step, clause)).collect_vec(),
                )
            });
            proposals.extend(
                edits
                    .into_iter()
                    .dedup_by(|a, b| a.1 == b.1)
                    .map(|(which, edits)| (remedy, format!("Add {clause} to {which}"), edits)),
            );
        }
        proposals.extend(locks.parent_locks());
    }
    if suspects.has_deadlock {
        if dialect == Dialect::Postgres {
            proposals.push((
                Remedy::WeakerLock,
                "Use FOR NO KEY UPDATE, which lets foreign keys pass".into(),
                locks.weaker_locks(),
            ));
        }
        proposals.push((
            Remedy::LockOrder,
            "Lock the rows in one order when each transaction starts".into(),
            locks.ordered_locks(),
        ));
    }
    if dialect == Dialect::Postgres {
        let tables = &suspects.contested;
        let lock = format!(
            "LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE",
            tables.iter().map(|table| locks.table(*table)).join(", ")
        );
        proposals.push((
            Remedy::LockTable,
            format!("Take a table lock on {} when each transaction starts", locks.names(tables)),
            locks.at_start(tables, &lock),
        ));
    }
    proposals
        .into_iter()
        .filter(|(.., edits)| !edits.is_empty())
        .map(|(remedy, summary, edits)| Candidate { remedy, summary, level, edits })
        .collect()
}

fn plain_read(step: &Step) -> Option<&Statement> {
    step.statements().first().filter(|statement| {
        statement.command == Command::Data && !statement.facts.writes && !statement.facts.locks_rows
    })
}

impl LockEdits<'_> {
    fn names(&self, tables: &BTreeSet<usize>) -> String {
        tables.iter().map(|table| &self.suspects.tables[*table].name).join(", ")
    }

    fn table(&self, table: usize) -> String {
        self.spelt(&self.suspects.tables[table].name)
    }

    fn spelt(&self, name: &str) -> String {
        spelling(self.suspects.scenario, name)
    }

    fn literal(&self, cell: &Cell) -> String {
        cell.as_ref().map_or("NULL".into(), |text| {
            if text.parse::<i64>().is_ok_and(|n| n.to_string() == *text) {
                text.clone()
            } else {
                self.dialect.quote(text)
            }
        })
    }

    /// Its column becomes a variable, which must not be one of the script's own.
    fn select_nothing(&self) -> String {
        let (script, mut name) =
            (self.suspects.scenario.file.text.to_lowercase(), String::from("locked"));
        while script.contains(&format!(":{name}")) {
            name += "_row";
        }
        format!("SELECT 1 AS {name}")
    }

    fn at_start(&self, tables: &BTreeSet<usize>, sql: &str) -> Vec<Edit> {
        self.suspects
            .beginnings(tables)
            .into_iter()
            .map(|begin| {
                Edit::after(
                    self.suspects.scenario,
                    after_settings(self.suspects.scenario, begin),
                    sql,
                )
            })
            .collect()
    }

    /// An aggregate cannot lock, so its rows are locked in a subquery, in the order of their key.
    fn locking_read(&self, step: &Step, clause: &str) -> Option<Edit> {
        let statement = plain_read(step)?;
        let (tokens, text, base) =
            (tokens(statement), &statement.sql.text, statement.sql.span.start);
        let from = token::find_outermost(&tokens, &["from"])?;
        let is_aggregate = |pair: &[Token]| {
            pair[0].name().is_some_and(|name| Aggregate::named(&name).is_some())
                && pair[1].kind == Kind::LParen
        };
        if !tokens[..from].windows(2).any(is_aggregate) || self.dialect == Dialect::Sqlite {
            // The side of an outer join that may be missing cannot be locked.
            let first_join = || {
                ["inner", "left", "cross", "join"]
                    .iter()
                    .filter_map(|word| token::find_outermost(&tokens, &[word]))
                    .min()
            };
            let is_outer = [&["left", "join"][..], &["left", "outer"]]
                .iter()
                .any(|words| token::find_outermost(&tokens, words).is_some());
            let only = (is_outer && self.dialect != Dialect::Sqlite)
                .then(first_join)
                .flatten()
                .map_or(String::new(), |join| {
                    format!(" OF {}", &text[tokens[join - 1].span.clone()])
                });
            return Some(Edit::replace(
                statement.sql.span.end..statement.sql.span.end,
                format!(" {clause}{only}"),
            ));
        }
        let first_of = |words: &[&str]| {
            words
                .iter()
                .filter_map(|word| token::find_outermost(&tokens, &[word]))
                .min()
                .unwrap_or(tokens.len())
        };
        let (table_end, end) = (
            first_of(&["where", "group", "having", "order", "limit"]),
            first_of(&["group", "having", "order", "limit"]),
        );
        let source = tokens.get(from + 1..table_end).filter(|source| {
            !source
                .iter()
                .any(|token| token.is("join") || matches!(token.kind, Kind::Comma | Kind::LParen))
        })?;
        let table = self
            .suspects
            .tables
            .iter()
            .find(|table| source.iter().any(|token| is_named(token, &table.name)))?;
        let order = table.primary_key.as_ref().map_or(String::new(), |key| {
            format!(" ORDER BY {}", key.iter().map(|at| self.spelt(&table.columns[*at])).join(", "))
        });
        let (rows, alias) =
            (token::span_of(&tokens[from + 1..end]), &text[source.last()?.span.clone()]);
        Some(Edit::replace(
            base + rows.start..base + rows.end,
            format!("(SELECT * FROM {}{order} {clause}) AS {alias}", &text[rows]),
        ))
    }

    /// A missing row cannot be locked, but the row that it would point at can.
    fn parent_locks(&self) -> Vec<(Remedy, String, Vec<Edit>)> {
        let (suspects, catalog) = (self.suspects, &self.suspects.catalog);
        let mut proposals = Vec::new();
        for ((&table, rows), key) in
            suspects.phantoms.iter().cartesian_product(&catalog.foreign_keys)
        {
            let (child, parent) = (catalog.table(key.child), catalog.table(key.parent));
            if !child.name.eq_ignore_ascii_case(&suspects.tables[table].name) {
                continue;
            }
            let lock_before = |step: &Step| {
                let statement = step.statements().first().filter(|statement| {
                    statement.command == Command::Data
                        && !statement.facts.writes
                        && suspects.mentions(step, table)
                })?;
                let test = |(own, theirs): (&usize, &usize)| {
                    let value = compared_with(statement, &child.columns[*own].name)
                        .map(str::to_owned)
                        .or_else(|| {
                            rows.iter()
                                .map(|row| row.get(*own))
                                .all_equal_value()
                                .ok()?
                                .map(|shared| self.literal(shared))
                        })?;
                    Some(format!("{} = {value}", self.spelt(&parent.columns[*theirs].name)))
                };
                let tests: Vec<String> = key
                    .child_columns
                    .iter()
                    .zip(&key.parent_columns)
                    .map(test)
                    .collect::<Option<_>>()?;
                Some(Edit::before(
                    suspects.scenario,
                    step,
                    &format!(
                        "{} FROM {} WHERE {} FOR UPDATE",
                        self.select_nothing(),
                        self.spelt(&parent.name),
                        tests.join(" AND ")
                    ),
                ))
            };
            let summary =
                format!("Lock the parent row in {} before searching {}", parent.name, child.name);
            let searches = suspects.scenario.steps.iter().filter_map(lock_before).collect_vec();
            // A session that adds a child may only have read the parent, and must lock it too.
            let stale = suspects
                .stale_reads
                .iter()
                .map(|step| &suspects.scenario.steps[*step])
                .filter(|step| !suspects.mentions(step, table));
            let reads =
                stale.filter_map(|step| self.locking_read(step, "FOR UPDATE")).collect_vec();
            proposals.push((Remedy::LockParent, summary.clone(), searches.clone()));
            if !reads.is_empty() && !searches.is_empty() {
                proposals.push((
                    Remedy::LockParent,
                    summary + ", and add FOR UPDATE to the other reads in the cycle",
                    [searches, reads].concat(),
                ));
            }
        }
        proposals
    }

    fn weaker_locks(&self) -> Vec<Edit> {
        let in_statement = |statement: &Statement| {
            let (tokens, base) = (tokens(statement), statement.sql.span.start);
            let clauses =
                tokens.windows(2).filter(|pair| token::starts_with(pair, &["for", "update"]));
            clauses
                .map(|pair| {
                    Edit::replace(
                        base + pair[1].span.start..base + pair[1].span.end,
                        "NO KEY UPDATE",
                    )
                })
                .collect_vec()
        };
        self.suspects.scenario.statements().flat_map(in_statement).collect()
    }

    fn ordered_locks(&self) -> Vec<Edit> {
        let lock = |(&number, rows): (&usize, &BTreeSet<TextRow>)| {
            let table = &self.suspects.tables[number];
            let key = table.primary_key.as_ref()?;
            let group = |items: Vec<String>| {
                if items.len() == 1 { items.concat() } else { format!("({})", items.join(", ")) }
            };
            let columns = key.iter().map(|at| self.spelt(&table.columns[*at])).collect_vec();
            let keys = rows
                .iter()
                .map(|row| group(key.iter().map(|at| self.literal(&row[*at])).collect()))
                .unique()
                .join(", ");
            Some(format!(
                "{} FROM {} WHERE {} IN ({keys}) ORDER BY {} FOR UPDATE",
                self.select_nothing(),
                self.table(number),
                group(columns.clone()),
                columns.join(", ")
            ))
        };
        let locks = self.suspects.deadlocked.iter().filter_map(lock).join("; ");
        if locks.is_empty() {
            Vec::new()
        } else {
            self.at_start(&self.suspects.deadlocked.keys().copied().collect(), &locks)
        }
    }
}

/// The last of the SETs that follow a BEGIN. A lock ahead of them would escape their timeout.
fn after_settings<'a>(scenario: &'a Scenario, begin: &'a Step) -> &'a Step {
    let program = scenario.steps.iter().filter(|step| step.session == begin.session);
    let is_setting = |step: &&Step| {
        step.guard.is_none()
            && matches!(step.statements(), [only] if matches!(only.command, Command::Set { .. } | Command::SetTransaction(_)))
    };
    program
        .skip_while(|step| !std::ptr::eq(*step, begin))
        .skip(1)
        .take_while(is_setting)
        .last()
        .unwrap_or(begin)
}
