//! Sentences about a run, in the scenario's own names.

mod edges;
pub mod locks;
mod waits;

use itertools::Itertools;

use super::Detail;
use crate::engine::{Cell, Identity, Level, Profile, RowRef, SessionId, TableInfo, TextRow};
use crate::lab::{Change, Prevention, Replay, Run, TransactionId, Verdict};
use crate::scenario::{Scenario, StepId, Warning};
use crate::sql::Cause;
use crate::sql::command::Isolation;
pub use edges::{edge, edge_label};
pub use waits::{blockers, deadlock_of, wait, why, why_briefly};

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

pub fn yes_or_no(truth: Option<bool>) -> &'static str {
    truth.map_or("unknown", |truth| if truth { "yes" } else { "no" })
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
    /// How many to show of something, where a brief report has room for `brief`.
    pub fn most(self, brief: usize) -> usize {
        if self == Self::Brief { brief } else { usize::MAX }
    }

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

/// What follows a model's name where there is no room for its note.
pub fn if_model(profile: &Profile) -> String {
    profile.brief_note().map_or(String::new(), |note| format!(" ({note})"))
}

/// `postgres 15.18`
pub fn engine(engine: &Identity) -> String {
    format!("{} {}{}", engine.name, engine.version, if_model(engine.profile))
}

/// Where the script asks for another level than the run's, as a clause.
pub fn own_level(scenario: &Scenario, level: &Level) -> Option<String> {
    let wanted = level.isolation.min(Isolation::Serializable);
    let own = scenario
        .own_levels()
        .filter(|own| own.in_run_at(wanted) != wanted)
        .unique()
        .map(Isolation::sql)
        .collect_vec();
    (!own.is_empty()).then(|| {
        format!(
            "the script asks for {} itself, and there that wins over {}",
            list(own),
            level.spoken()
        )
    })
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

/// Its number, or a spec's own name for it.
pub fn step_name(scenario: &Scenario, step: StepId) -> String {
    scenario.steps[step].name().map_or(step.number().to_string(), str::to_owned)
}

/// `step 3`
pub fn step(run: &Run, step: Option<StepId>) -> String {
    step.map_or("its setup".into(), |at| format!("step {}", step_name(&run.scenario, at)))
}

pub fn step_of(run: &Run, op: usize) -> String {
    step(run, run.trace.ops[op].sent.step)
}

/// A row's primary key, or all its values if it has none.
pub fn key_of(table: &TableInfo, row: &TextRow) -> TextRow {
    match &table.primary_key {
        Some(key) => key.iter().map(|at| row.get(*at).cloned().flatten()).collect(),
        None => row.clone(),
    }
}

/// `doctors(bob)`
pub fn row_name(run: &Run, table: usize, values: &TextRow) -> String {
    let table = &run.tables[table];
    format!("{}{}", table.name, tuple(&key_of(table, values)))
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

/// `line 3`, for a place in the scenario's text.
pub fn line_at(scenario: &Scenario, offset: usize) -> String {
    let before = scenario.file.text.get(..offset).unwrap_or_default();
    format!("line {}", 1 + before.matches('\n').count())
}

/// Each with its line.
pub fn warnings(scenario: &Scenario) -> Vec<String> {
    let told = |own: &Warning| format!("{}: {}", line_at(scenario, own.span.start), own.message);
    scenario.warnings.iter().map(told).collect()
}
