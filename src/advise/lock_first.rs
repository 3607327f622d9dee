//! Fixes that take a new lock before the work begins: on a row, on its owner, on a name or on a table.

use std::collections::BTreeSet;

use heck::ToSnakeCase;
use itertools::Itertools;

use super::edit::Edit;
use super::locks::{locking_read, names};
use super::remedy::{Candidate, Remedy};
use super::suspects::{Suspects, compared_with};
use super::syntax::{self, Syntax, is_named};
use crate::engine::{Cell, Dialect, TableInfo, TextRow};
use crate::scenario::{Scenario, Statement, Step};
use crate::sql::command::Command;
use crate::sql::token::{self, Kind, Token};

/// A table whose rows another's belong to, with the columns on each side.
struct Owner {
    table: usize,
    columns: Vec<(String, String)>,
    is_declared: bool,
}

pub(super) fn candidates(suspects: &Suspects) -> Vec<Candidate> {
    let (contested, mut candidates) = (&suspects.contested, Vec::new());
    if suspects.has_anomaly {
        candidates.extend(owner_locks(suspects));
        candidates.extend(
            suspects.scenario.setup.iter().filter_map(|routine| in_routine(suspects, routine)),
        );
    }
    if suspects.has_deadlock {
        candidates.push(Candidate::new(
            Remedy::LockOrder,
            "Lock the rows in one order when each transaction starts",
            ordered_locks(suspects),
        ));
    }
    candidates
        .extend((0..suspects.tables.len()).filter_map(|table| own_row_first(suspects, table)));
    if suspects.dialect == Dialect::Postgres {
        candidates.extend(ordered_tables(suspects));
        let key = token::quote_text(&names(suspects, contested));
        let values =
            contested.iter().exactly_one().ok().and_then(|table| shared_search(suspects, *table));
        for key in
            values.map(|value| format!("{key} || ':' || {value}")).into_iter().chain([key.clone()])
        {
            let lock = format!("SELECT pg_advisory_xact_lock(hashtext({key}))");
            candidates.push(Candidate::new(
                Remedy::AdvisoryLock,
                "Take an advisory lock when each transaction starts",
                at_start(suspects, contested, &lock),
            ));
        }
        let lock = format!(
            "LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE",
            contested.iter().map(|table| suspects.table(*table)).join(", ")
        );
        let summary = format!(
            "Take a table lock on {} when each transaction starts",
            names(suspects, contested)
        );
        candidates.push(Candidate::new(
            Remedy::LockTable,
            summary,
            at_start(suspects, contested, &lock),
        ));
    }
    candidates
}

fn literal(suspects: &Suspects, cell: &Cell) -> String {
    cell.as_ref().map_or("NULL".into(), |text| {
        if text.parse::<i64>().is_ok_and(|n| n.to_string() == *text) {
            text.clone()
        } else {
            suspects.dialect.quote(text)
        }
    })
}

/// Its column becomes a variable, which must not be one of the script's own.
fn select_nothing(suspects: &Suspects) -> String {
    let (script, mut name) = (suspects.scenario.file.text.to_lowercase(), String::from("locked"));
    while script.contains(&format!(":{name}")) {
        name += "_row";
    }
    format!("SELECT 1 AS {name}")
}

fn at_start(suspects: &Suspects, tables: &BTreeSet<usize>, sql: &str) -> Vec<Edit> {
    let after = |begin| after_begin(suspects.scenario, begin, sql);
    suspects.beginnings(tables).into_iter().map(after).collect()
}

/// The value by which every stale read finds its rows, so that other values need not wait.
fn shared_search(suspects: &Suspects, table: usize) -> Option<String> {
    let value = |sql: Syntax| {
        let mut tests = sql.equalities().into_iter();
        let (_, value) =
            tests.find(|(column, value)| value.len() == 1 && !suspects.is_state(table, column))?;
        Some(sql.text(value).to_owned())
    };
    suspects
        .stale_reads
        .iter()
        .map(|step| Syntax::of(&suspects.scenario.steps[*step]).and_then(value))
        .all_equal_value()
        .ok()?
}

/// By foreign keys, and then by names: `room_id` points at `rooms`.
fn owners(suspects: &Suspects, table: usize) -> Vec<Owner> {
    let (catalog, tables) = (&suspects.catalog, &suspects.tables);
    let number = |id| {
        tables.iter().position(|known| known.name.eq_ignore_ascii_case(&catalog.table(id).name))
    };
    let declared =
        catalog.foreign_keys.iter().filter(|key| number(key.child) == Some(table)).filter_map(
            |key| {
                let name = |table, at: &usize| catalog.table(table).columns[*at].name.clone();
                let columns = key
                    .child_columns
                    .iter()
                    .zip(&key.parent_columns)
                    .map(|(own, theirs)| (name(key.child, own), name(key.parent, theirs)));
                Some(Owner {
                    table: number(key.parent)?,
                    columns: columns.collect(),
                    is_declared: true,
                })
            },
        );
    let by_name = |(column, (owner, info)): (&String, (usize, &TableInfo))| {
        let (words, name) = (column.to_snake_case(), format!("_{}", info.name.to_snake_case()));
        let stem = words.strip_suffix("_id").unwrap_or(&words);
        let forms = [
            stem.to_owned(),
            format!("{stem}s"),
            format!("{stem}es"),
            format!("{}ies", stem.trim_end_matches('y')),
        ];
        let key = info.primary_key.as_ref()?.iter().exactly_one().ok()?;
        let is_it = owner != table && forms.iter().any(|form| name.ends_with(&format!("_{form}")));
        is_it.then(|| Owner {
            table: owner,
            columns: vec![(column.clone(), info.columns[*key].clone())],
            is_declared: false,
        })
    };
    let named = tables[table]
        .columns
        .iter()
        .cartesian_product(tables.iter().enumerate())
        .filter_map(by_name);
    declared.chain(named).unique_by(|owner| (owner.table, owner.columns.clone())).collect()
}

/// A missing row cannot be locked, but the row that it would belong to can.
fn owner_locks(suspects: &Suspects) -> Vec<Candidate> {
    let (scenario, mut candidates) = (suspects.scenario, Vec::new());
    for (&table, rows) in &suspects.phantoms {
        for Owner { table: owner, columns, is_declared } in owners(suspects, table) {
            let child = &suspects.tables[table];
            let lock_for = |step: &Step| {
                let search = step.statements().first().filter(|sent| {
                    sent.command == Command::Data
                        && !sent.facts.may_write()
                        && suspects.mentions(step, table)
                })?;
                let test = |(own, theirs): &(String, String)| {
                    let at = child.columns.iter().position(|column| column == own)?;
                    let shared = || {
                        rows.iter()
                            .map(|row| &row[at])
                            .all_equal_value()
                            .ok()
                            .map(|cell| literal(suspects, cell))
                    };
                    Some(format!(
                        "{} = {}",
                        suspects.spelt(theirs),
                        compared_with(search, own).map(str::to_owned).or_else(shared)?
                    ))
                };
                let tests: Vec<String> = columns.iter().map(test).collect::<Option<_>>()?;
                Some(format!(
                    "{} FROM {} WHERE {} FOR UPDATE",
                    select_nothing(suspects),
                    suspects.table(owner),
                    tests.join(" AND ")
                ))
            };
            let searches = suspects
                .programs()
                .into_iter()
                .filter_map(|program| {
                    program.into_iter().find_map(|step| Some((step, lock_for(step)?)))
                })
                .collect_vec();
            let summary = format!(
                "Lock the {} row in {} before searching {}",
                if is_declared { "parent" } else { "owner's" },
                suspects.tables[owner].name,
                child.name
            );
            let before = searches
                .iter()
                .map(|(step, lock)| Edit::before(scenario, step, lock))
                .collect_vec();
            candidates.push(Candidate::new(Remedy::LockParent, &summary, before.clone()));
            // An earlier read may have fixed the snapshot, and the lock then comes too late.
            let at_once = searches
                .iter()
                .filter_map(|(step, lock)| first_in_transaction(suspects, step, lock))
                .collect();
            candidates.push(Candidate::new(
                Remedy::LockParent,
                format!("{summary}, and before any other read"),
                at_once,
            ));
            // A session that adds a child may only have read the parent, and must lock it too.
            let stale = suspects
                .stale_reads
                .iter()
                .map(|step| &scenario.steps[*step])
                .filter(|step| !suspects.mentions(step, table));
            let reads = stale
                .filter_map(|step| locking_read(suspects, step, None, "FOR UPDATE"))
                .collect_vec();
            if !reads.is_empty() && !before.is_empty() {
                candidates.push(Candidate::new(
                    Remedy::LockParent,
                    summary + ", and add FOR UPDATE to the other reads in the cycle",
                    [before, reads].concat(),
                ));
            }
        }
    }
    candidates
}

/// Puts the lock first in this step's transaction, if other queries come before the step there.
fn first_in_transaction(suspects: &Suspects, step: &Step, lock: &str) -> Option<Edit> {
    let own = suspects.scenario.steps.iter().filter(|other| other.session == step.session);
    let earlier = own.take_while(|other| !std::ptr::eq(*other, step)).collect_vec();
    let begin = earlier.iter().rposition(|step| step.always_begins())?;
    let is_late = earlier[begin..].iter().any(|step| Syntax::of(step).is_some())
        && !earlier[begin..].iter().any(|step| step.always_ends());
    is_late.then(|| after_begin(suspects.scenario, earlier[begin], lock))
}

/// The row that each transaction locks or updates anyway is locked before any snapshot or foreign key gets in first.
fn own_row_first(suspects: &Suspects, table: usize) -> Option<Candidate> {
    let first = |program: Vec<&Step>| {
        program.into_iter().find_map(|step| {
            let sql = Syntax::of(step)
                .filter(|sql| sql.is("update") || step.statements()[0].facts.locks_rows)?;
            let (name, condition) = (
                sql.table(&suspects.tables).filter(|(own, _)| *own == table)?.1,
                sql.clause("where")?,
            );
            first_in_transaction(
                suspects,
                step,
                &format!(
                    "{} FROM {} WHERE {} FOR UPDATE",
                    select_nothing(suspects),
                    sql.text(name),
                    sql.text(condition)
                ),
            )
        })
    };
    let is_relevant = suspects.contested.contains(&table)
        || suspects.scenario.statements().any(|sent| {
            sent.facts.locks_rows
                && sent.facts.relations.contains(&suspects.tables[table].bare_name())
        });
    let summary = format!(
        "Lock the row in {} first, before any other statement",
        suspects.tables[table].name
    );
    is_relevant.then(|| {
        Candidate::new(
            Remedy::LockFirst,
            summary,
            suspects.programs().into_iter().filter_map(first).collect(),
        )
    })
}

/// In a routine that is written in the scenario, the first lock moves to the top.
fn in_routine(suspects: &Suspects, routine: &Statement) -> Option<Candidate> {
    (routine.command == Command::Schema && routine.sql.file.is_none()).then_some(())?;
    let definition = Syntax::new(&routine.sql);
    let body = token::bodies(&definition.tokens).next()?;
    let (base, tokens) =
        (routine.sql.span.start + routine.sql.text.find(body)?, syntax::tokens(body));
    let is_involved = |table: &usize| {
        tokens.iter().any(|word| is_named(word, &suspects.tables[*table].bare_name()))
    };
    let begin = tokens
        .iter()
        .position(|word| word.is("begin"))
        .filter(|_| suspects.contested.iter().any(is_involved))?;
    let (first, statements) = (
        tokens.get(begin + 1)?,
        tokens[begin + 1..].split_inclusive(|token| token.kind == Kind::SemiColon),
    );
    let locks = |sql: &&[Token]| {
        sql[0].is_any("select perform")
            && ["update", "no"].iter().any(|word| token::contains(sql, &["for", word]))
    };
    let indent = &body[tokens[begin].span.end..first.span.start];
    let top = |lock: &str| {
        Edit::replace(base + first.span.start..base + first.span.start, format!("{lock}{indent}"))
    };
    let edits = match statements.clone().skip(1).find(locks) {
        Some(lock) => {
            let span = token::span_of(lock);
            vec![
                top(&body[span.clone()]),
                Edit::replace(base + body[..span.start].trim_end().len()..base + span.end, ""),
            ]
        }
        None => {
            let update = statements.skip(1).find_map(|sql| {
                Some(&sql[sql.iter().position(|word| word.is("update"))?..sql.len() - 1])
            })?;
            let (set, condition) = (
                token::find_outermost(update, &["set"])?,
                token::find_outermost(update, &["where"])?,
            );
            let end = token::find_outermost(update, &["returning"]).unwrap_or(update.len());
            let text = |part: &[Token]| &body[token::span_of(part)];
            vec![top(&format!(
                "PERFORM 1 FROM {} {} FOR UPDATE;",
                text(&update[1..set]),
                text(update.get(condition..end)?)
            ))]
        }
    };
    let name = crate::sql::object::Object::of(&definition.tokens)?.name.name;
    Some(Candidate::new(
        Remedy::LockFirst,
        format!("In {name}, take the row lock first, before any read"),
        edits,
    ))
}

/// A transaction that locks several tables whole takes them all at once, in the order in which others name them.
fn ordered_tables(suspects: &Suspects) -> Vec<Candidate> {
    let is_whole = |step: &&Step| {
        step.statements()
            .iter()
            .any(|sent| matches!(sent.command, Command::Schema | Command::LockTable))
    };
    let named = |step: &Step| {
        let words =
            step.statements().iter().flat_map(|sent| syntax::tokens(&sent.sql.text)).collect_vec();
        words
            .iter()
            .filter_map(|word| {
                suspects.tables.iter().position(|table| is_named(word, &table.bare_name()))
            })
            .collect_vec()
    };
    let (whole, others): (Vec<&Step>, Vec<&Step>) =
        suspects.scenario.steps.iter().partition(is_whole);
    let lockers = whole.iter().map(|step| step.session).collect_vec();
    let locked = whole.iter().flat_map(|step| named(step)).unique().collect_vec();
    let theirs =
        others.iter().filter(|step| !lockers.contains(&step.session)).flat_map(|step| named(step));
    let order = theirs
        .filter(|table| locked.contains(table))
        .chain(locked.iter().copied())
        .unique()
        .collect_vec();
    let alters = whole.iter().any(|step| step.statements()[0].command == Command::Schema);
    let candidate = |order: Vec<usize>| {
        let list = order.iter().map(|table| suspects.table(*table)).join(", ");
        let lock =
            format!("LOCK TABLE {list} IN {}EXCLUSIVE MODE", if alters { "ACCESS " } else { "" });
        let begins = suspects
            .beginnings(&order.iter().copied().collect())
            .into_iter()
            .filter(|begin| lockers.contains(&begin.session));
        let edits = begins.map(|begin| after_begin(suspects.scenario, begin, &lock));
        Candidate::new(
            Remedy::TableOrder,
            format!("Lock the tables first, in the order {list}"),
            edits.collect(),
        )
    };
    let orders = [order.clone(), order.into_iter().rev().collect()];
    orders
        .into_iter()
        .filter(|order| suspects.has_deadlock && order.len() > 1)
        .map(candidate)
        .collect()
}

fn ordered_locks(suspects: &Suspects) -> Vec<Edit> {
    let lock = |(&number, rows): (&usize, &BTreeSet<TextRow>)| {
        let table = &suspects.tables[number];
        let key = table.primary_key.as_ref()?;
        let group = |items: Vec<String>| {
            if items.len() == 1 { items.concat() } else { format!("({})", items.join(", ")) }
        };
        let columns = key.iter().map(|at| suspects.spelt(&table.columns[*at])).collect_vec();
        let keys = rows
            .iter()
            .map(|row| group(key.iter().map(|at| literal(suspects, &row[*at])).collect()))
            .unique()
            .join(", ");
        Some(format!(
            "{} FROM {} WHERE {} IN ({keys}) ORDER BY {} FOR UPDATE",
            select_nothing(suspects),
            suspects.table(number),
            group(columns.clone()),
            columns.join(", ")
        ))
    };
    let locks = suspects.deadlocked.iter().filter_map(lock).join("; ");
    if locks.is_empty() {
        Vec::new()
    } else {
        at_start(suspects, &suspects.deadlocked.keys().copied().collect(), &locks)
    }
}

/// A lock goes after the SETs that follow a BEGIN. Ahead of them it would escape their timeout, and
/// SET TRANSACTION must come before any query.
fn after_begin(scenario: &Scenario, begin: &Step, lock: &str) -> Edit {
    let program = scenario.steps.iter().filter(|step| step.session == begin.session);
    let is_setting = |step: &&Step| {
        step.guard.is_none()
            && matches!(step.statements(), [only] if matches!(only.command, Command::Set { .. } | Command::SetTransaction(_)))
    };
    let body = program.skip_while(|step| !std::ptr::eq(*step, begin)).skip(1);
    Edit::after(scenario, body.take_while(is_setting).last().unwrap_or(begin), lock)
}
