//! Sentences about a run, in the scenario's own names.

use itertools::Itertools;

use super::Detail;
use crate::check::EdgeKind;
use crate::engine::{Cell, Insight, Resource, RowRef, SessionId, TextRow, Visibility, Wait};
use crate::lab::{Change, Dependency, Op, Prevention, Replay, Run, TransactionId, Verdict};
use crate::scenario::{Scenario, StepId, Warning};
use crate::sql::Cause;
use crate::sql::facts::Code;

const LONGEST_VALUE: usize = 40;
/// A row with more columns than this is wide.
pub const WIDE: usize = 6;

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

pub fn shorten(text: &str, most: usize) -> String {
    let flat = text.split_whitespace().join(" ");
    if flat.chars().count() > most {
        flat.chars().take(most - 1).chain(['…']).collect()
    } else {
        flat
    }
}

pub fn value(cell: &Cell) -> String {
    match cell.as_deref() {
        None => "NULL".into(),
        Some("") => "''".into(),
        Some(text) => shorten(text, LONGEST_VALUE),
    }
}

pub fn tuple(row: &TextRow) -> String {
    const COLUMNS_SHOWN: usize = 8;
    let rest = (row.len() > COLUMNS_SHOWN).then(|| "…".to_owned());
    format!("({})", row.iter().take(COLUMNS_SHOWN).map(value).chain(rest).join(", "))
}

impl Detail {
    pub fn value(self, cell: &Cell) -> String {
        match cell.as_deref().filter(|text| self == Self::Full && !text.is_empty()) {
            Some(text) => shorten(text, usize::MAX),
            None => value(cell),
        }
    }

    pub fn tuple(self, row: &TextRow) -> String {
        match self {
            Self::Brief => tuple(row),
            Self::Full => format!("({})", row.iter().map(|cell| self.value(cell)).join(", ")),
        }
    }
}

/// What of a scenario's dumps was left out, if anything was.
pub fn left_out(scenario: &Scenario) -> Option<String> {
    let left_out = &scenario.dumps()?.left_out;
    let notable = match &left_out.notable[..] {
        [] => String::new(),
        names => format!(", including {}", list(names)),
    };
    let all = left_out.tables + left_out.tables_kept;
    let parts = [
        (
            left_out.privileges,
            format!("{} about owners and grants", count(left_out.privileges, "statement")),
        ),
        (
            left_out.headers,
            format!(
                "{} about the database or the server{notable}",
                count(left_out.headers, "statement")
            ),
        ),
        (
            left_out.tables,
            format!("{} of {}, which no step can reach", left_out.tables, count(all, "table")),
        ),
    ];
    let parts =
        parts.into_iter().filter(|(number, _)| *number > 0).map(|(_, part)| part).join("; ");
    (!parts.is_empty()).then(|| format!("Left out of the dump: {parts}."))
}

/// The run's verdict in a few words.
pub fn summary(run: &Run) -> String {
    match run.verdict() {
        Verdict::Wrong => {
            let unexplained = if run.replay == Replay::Impossible {
                "not serializable"
            } else if run.atomicity == Some(Replay::Impossible) {
                "not atomic"
            } else if run.ending.invariants_hold.contains(&false) && !run.gave_up() {
                "invariant broken"
            } else {
                "assertion failed"
            };
            format!(
                "wrong: {}",
                run.graph.findings.first().map_or(unexplained, |finding| finding.name)
            )
        }
        Verdict::Undecided if run.gave_up() => "undecided: a session gave up".into(),
        Verdict::Undecided => "undecided".into(),
        Verdict::Clean(Prevention::Abort(error)) => {
            let by_ssi = run.trace.ops.iter().any(|op| op.aborted_by_ssi());
            let is_retried = run.refusals().all(|op| run.trace.is_retried(op));
            let what = match error.cause {
                Cause::Deadlock => format!("stopped by locks, in a deadlock ({})", error.code),
                Cause::Conflict if by_ssi => format!("aborted by SSI with {}", error.code),
                Cause::Conflict => format!("aborted with {}", error.code),
                _ => format!("refused with {}", error.code),
            };
            if is_retried { what + ", and retried" } else { what }
        }
        Verdict::Clean(Prevention::Wait) => format!(
            "{} waited",
            list(
                run.trace
                    .ops
                    .iter()
                    .filter(|op| op.sent.wait.is_some())
                    .map(|op| session(run, op.sent.session))
                    .unique()
            )
        ),
        Verdict::Clean(Prevention::Snapshot) => "fine".into(),
    }
}

pub fn session(run: &Run, session: SessionId) -> &str {
    &run.scenario.sessions[session].name
}

pub fn txn(run: &Run, txn: TransactionId) -> String {
    run.trace.name(txn, &run.scenario)
}

/// `step 3`, or a spec's own name for it.
pub fn step(run: &Run, step: Option<StepId>) -> String {
    step.map_or("its setup".into(), |at| {
        format!(
            "step {}",
            run.scenario.steps[at].name().map_or(at.number().to_string(), str::to_owned)
        )
    })
}

pub fn step_of(run: &Run, op: usize) -> String {
    step(run, run.trace.ops[op].sent.step)
}

/// `doctors(bob)`: a row by its key, or by all its values if it has none.
pub fn row_name(run: &Run, table: usize, values: &TextRow) -> String {
    let table = &run.tables[table];
    let key = table
        .primary_key
        .as_ref()
        .map_or_else(|| values.clone(), |key| key.iter().map(|at| values[*at].clone()).collect());
    format!("{}{}", table.name, tuple(&key))
}

pub fn row_ref(run: &Run, row: &RowRef) -> String {
    row_name(run, row.table, &row.values)
}

pub fn changed_row(run: &Run, change: &Change) -> String {
    change.before.as_ref().or(change.after.as_ref()).map_or_else(
        || run.tables[change.table].name.clone(),
        |values| row_name(run, change.table, values),
    )
}

/// `on_call = t`: the columns of `row` that set it apart from `other`, or else all but its key.
fn values_of(run: &Run, table: usize, row: &TextRow, other: Option<&TextRow>) -> String {
    let table = &run.tables[table];
    let is_key = |at: &usize| {
        table.primary_key.as_ref().is_some_and(|key| key.contains(at) && key.len() < row.len())
    };
    let telling = |at: &usize| {
        other.filter(|other| *other != row).map_or(!is_key(at), |other| other[*at] != row[*at])
    };
    (0..row.len().min(table.columns.len()))
        .filter(telling)
        .take(4)
        .map(|at| format!("{} = {}", table.columns[at], value(&row[at])))
        .join(", ")
}

/// What a write did, where `row` is how to refer to its row.
fn deed(run: &Run, change: &Change, row: &str) -> String {
    match (&change.before, &change.after) {
        (_, None) => format!("deleted {row}"),
        (None, Some(after)) => {
            format!("inserted {row} with {}", values_of(run, change.table, after, None))
        }
        (Some(before), Some(after)) if before == after && after.len() > WIDE => {
            format!("wrote {row} with the values that it already had")
        }
        (Some(before), Some(after)) => {
            format!("changed {row} to {}", values_of(run, change.table, after, Some(before)))
        }
    }
}

/// ` (inside the trigger audit)`, where the statement may have reached the table through such code.
fn inside(run: &Run, op: &Op, table: &str, writes: bool) -> String {
    let table = table.rsplit('.').next().unwrap_or(table).trim_matches('"').to_lowercase();
    let own = op.facts();
    let code = run.scenario.definitions.code_that_reaches(own, &table, writes);
    let is_direct =
        if writes { own.targets.contains(&table) } else { own.relations.contains(&table) };
    match code.iter().map(|Code { kind, name }| format!("the {kind} {name}")).join(" or ") {
        code if code.is_empty() => code,
        code if is_direct => format!(" (itself, or inside {code})"),
        code => format!(" (inside {code})"),
    }
}

/// Why one transaction must come before the other.
pub fn edge(run: &Run, dependency: &Dependency) -> String {
    let Dependency { edge, from_op, to_op, change } = dependency;
    let place = |op: usize, writes: bool| {
        let table = change.as_ref().map(|change| &*run.tables[change.table].name);
        let code = table.map(|table| inside(run, &run.trace.ops[op], table, writes));
        step_of(run, op) + &code.unwrap_or_default()
    };
    let (first, second) = (txn(run, edge.from), txn(run, edge.to));
    let (first_at, second_at) =
        (place(*from_op, edge.kind != EdgeKind::Rw), place(*to_op, edge.kind != EdgeKind::Wr));
    let read = |op: usize| {
        if run.trace.ops[op].facts().counts { "counted" } else { "read" }
    };
    let because = match change {
        None if edge.kind == EdgeKind::Process => {
            format!("one session ended {first} at {first_at} and began {second} at {second_at}")
        }
        None => format!("{first} ended at {first_at}, before {second} began at {second_at}"),
        Some(change) => {
            let row = changed_row(run, change);
            match (edge.kind, &change.before) {
                (EdgeKind::Rw, Some(before)) if !edge.predicate => {
                    let seen = values_of(run, change.table, before, change.after.as_ref());
                    format!(
                        "{first} {} {row} with {seen} at {first_at}, and {second} {} at {second_at}",
                        read(*from_op),
                        deed(run, change, "that row")
                    )
                }
                (EdgeKind::Rw, _) => format!(
                    "{first}'s search at {first_at} missed a row that it would now find: {second} {} at {second_at}",
                    deed(run, change, &row)
                ),
                (EdgeKind::Wr, _) if edge.predicate => format!(
                    "{first} {} at {first_at}, which is why {second} did not find it at {second_at}",
                    deed(run, change, &row)
                ),
                (EdgeKind::Wr, _) => format!(
                    "{first} {} at {first_at}, and {second} {} that at {second_at}",
                    deed(run, change, &row),
                    read(*to_op)
                ),
                _ => format!(
                    "{first} wrote {row} at {first_at}, and then {second} {} at {second_at}",
                    deed(run, change, "it")
                ),
            }
        }
    };
    if run.trace.ops[*from_op].sent.txn.is_some_and(|txn| run.trace.is_judged(txn)) {
        format!("{because}, so {first} must come first.")
    } else {
        format!("{because}. But {first} never committed.")
    }
}

pub fn edge_label(dependency: &Dependency) -> String {
    format!(
        "{}{}",
        dependency.edge.kind.name(),
        if dependency.edge.predicate { " (predicate)" } else { "" }
    )
}

pub fn blockers(run: &Run, wait: &Wait) -> String {
    match wait.on {
        Resource::Replica => "the replica".into(),
        _ if wait.blockers.is_empty() => "a lock".into(),
        _ => list(wait.blockers.iter().map(|blocker| session(run, *blocker))),
    }
}

/// `bob, who has locked doctors(bob)`
pub fn wait(run: &Run, wait: &Wait) -> String {
    let who = if wait.blockers.is_empty() { "another session".into() } else { blockers(run, wait) };
    let reason = match &wait.on {
        Resource::Row(Some(row)) => format!("{who}, who has locked {}", row_ref(run, row)),
        Resource::Row(None) => format!("{who}, who has locked or written a row that it needs"),
        Resource::Key(row) => {
            format!("{who}, who is writing the same unique key in {}", row_ref(run, row))
        }
        Resource::Predicate(row) => {
            format!("{who}, whose read has a predicate lock that covers {}", row_ref(run, row))
        }
        Resource::Table(Some(table)) => {
            format!("{who}'s lock on the table {}", run.tables[*table].name)
        }
        Resource::Table(None) => format!("{who}'s lock on a table"),
        Resource::Advisory => format!("{who}'s advisory lock"),
        Resource::Database => format!("{who}'s lock on the whole database"),
        Resource::SafeSnapshot => {
            format!("{who} to end, since a DEFERRABLE transaction needs a safe snapshot")
        }
        Resource::Replica => "the replica to catch up".into(),
        Resource::Lock => format!("a lock that {who} holds"),
    };
    wait.foreign_key.as_ref().map_or(reason.clone(), |table| {
        format!(
            "{reason} (a foreign key takes a hidden lock on {table}, which the SQL never names)"
        )
    })
}

fn insight(run: &Run, op: &Op, insight: &Insight) -> String {
    let name = session(run, op.sent.session);
    match insight {
        Insight::Rechecked { row, still_matches } => format!(
            "{name} then re-read only {}, now with {}, and {}. Other rows were not read again.",
            row_ref(run, row),
            values_of(run, row.table, &row.values, None),
            if *still_matches { "it still matched" } else { "skipped it as no longer matching" }
        ),
        Insight::FirstUpdaterWon { row, winner } => {
            format!(
                "{} committed a change to {} after {name}'s snapshot was taken, and the first updater wins.",
                session(run, *winner),
                row_ref(run, row)
            )
        }
        Insight::Deadlock(cycle) => {
            format!(
                "Deadlock: {}. {name} was the victim.",
                cycle
                    .iter()
                    .map(|(member, waits)| format!(
                        "{} waited for {}",
                        session(run, *member),
                        wait(run, waits)
                    ))
                    .join("; ")
            )
        }
        Insight::Dangerous { reader, pivot, writer } => {
            let [reader, pivot, writer] =
                [reader, pivot, writer].map(|member| session(run, *member));
            format!(
                "SSI found {reader} -rw-> {pivot} -rw-> {writer}: each had read something that the next changed, and {writer} committed first."
            )
        }
        Insight::LockedDatabase => format!(
            "This engine has no row locks, so {name} took the write lock on the whole database instead."
        ),
        Insight::Uncertain(uncertainty) => {
            format!("The lab cannot vouch for this step: {}.", uncertainty.reason())
        }
        Insight::Racy => format!(
            "{name} was released together with another waiter; a real server may run them in either order."
        ),
    }
}

/// A server does not say that it re-read a row, but its write log shows it: the statement replaced
/// a version that was committed while it waited.
fn recheck_in_log(run: &Run, op: &Op) -> Option<Insight> {
    let level = run.engine.profile.level_for(op.sent.isolation);
    let is_told =
        op.reply.insights.iter().any(|insight| matches!(insight, Insight::Rechecked { .. }));
    let blockers = &op
        .sent
        .wait
        .as_ref()
        .filter(|wait| {
            !is_told && level.writes == Visibility::Statement && wait.on == Resource::Row(None)
        })?
        .blockers;
    let theirs = run.trace.ops.iter().filter(|other| {
        blockers.contains(&other.sent.session)
            && other.sent.txn.is_some_and(|txn| {
                run.trace.is_committed(txn) && run.trace.transactions[txn].ended >= op.sent.at
            })
    });
    let mut written =
        theirs.flat_map(|other| &other.reply.writes).filter(|write| write.old.is_some());
    let newer = written.find(|write| {
        op.reply.writes.iter().any(|own| own.table == write.table && own.old == write.new)
    })?;
    Some(Insight::Rechecked {
        row: RowRef { table: newer.table, values: newer.new.clone()? },
        still_matches: true,
    })
}

/// Why a statement waited or failed, if it did.
pub fn why(run: &Run, op: &Op) -> Option<String> {
    let name = session(run, op.sent.session);
    let waited =
        op.sent.wait.iter().map(|waits| format!("{name} waited for {}.", wait(run, waits)));
    let has_account = op.reply.insights.iter().any(|insight| {
        !matches!(
            insight,
            Insight::Racy
                | Insight::Rechecked { .. }
                | Insight::LockedDatabase
                | Insight::Uncertain(_)
        )
    });
    let failed = op.error().filter(|error| error.cause.is_concurrency() && !has_account).map(|error| match error.cause {
        Cause::Conflict if op.aborted_by_ssi() => format!("SSI found two rw conflicts in a row around {name}, which could have closed a cycle."),
        Cause::Conflict => format!("Another transaction got in first with a write that conflicts with what {name} has read or wants to change, so {name} must start again."),
        Cause::Deadlock => format!("Sessions were waiting for each other, and {name} was the victim."),
        _ if op.sent.wait.is_some() => format!("{name}'s timeout ended the wait."),
        _ if error.is_timeout() => format!("{name}'s timeout ended the statement."),
        _ => format!("{name} would not wait for a lock that another session held."),
    });
    let observed = recheck_in_log(run, op);
    let insights =
        op.reply.insights.iter().chain(&observed).take(4).map(|known| insight(run, op, known));
    Some(waited.chain(insights).chain(failed).join(" ")).filter(|text| !text.is_empty())
}

/// Each with its line.
pub fn warnings(scenario: &Scenario) -> Vec<String> {
    let line =
        |warning: &Warning| 1 + scenario.file.text[..warning.span.start].matches('\n').count();
    scenario
        .warnings
        .iter()
        .map(|warning| format!("line {}: {}", line(warning), warning.message))
        .collect()
}
