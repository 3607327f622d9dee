//! What happened in a run, with results, waits and errors in the order in which they came.

use itertools::Itertools;

use crate::engine::{Answer, SessionId, Status};
use crate::lab::{Moment, Op, Run, Skip};
use crate::report::layout::page::Tone;
use crate::report::{Page, words};
use crate::scenario::{Action, Scenario, StepId};

const NARROWEST_COLUMN: usize = 20;
const ROWS_SHOWN: usize = 6;
const LONGEST_SQL: usize = 300;

/// One moment of the timeline.
pub struct Entry {
    pub step: Option<StepId>,
    /// The replica's steps go in the lane of a session that uses it.
    pub lane: SessionId,
    /// How many steps were due. What the lab does at the end comes one later than all.
    pub frame: usize,
    pub statement: String,
    pub results: Vec<String>,
    /// `Unsure` for a wait, and `None` for a step that was skipped.
    pub tone: Option<Tone>,
    /// What the engine did and why, where that is worth a sentence.
    pub why: Option<String>,
}

pub fn step_label(scenario: &Scenario, step: Option<StepId>) -> String {
    step.map_or(String::new(), |at| {
        scenario.steps[at].name().map_or(at.number().to_string(), str::to_owned)
    })
}

pub fn lane_names(scenario: &Scenario) -> Vec<String> {
    let name = |session: &crate::scenario::Session| {
        format!("{}{}", session.name, if session.on_replica { "@replica" } else { "" })
    };
    scenario.sessions.iter().map(name).collect()
}

/// A column for each session.
pub fn write(run: &Run, page: &mut Page) {
    let (scenario, entries) = (&run.scenario, entries(run));
    let text = |entry: &Entry| [&entry.statement].into_iter().chain(&entry.results).join("\n");
    if scenario.sessions.len() * NARROWEST_COLUMN < page.width {
        let header = ["step".to_owned()].into_iter().chain(lane_names(scenario)).collect_vec();
        page.table(
            &header,
            entries.iter().map(|entry| {
                let mut row = vec![String::new(); header.len()];
                (row[0], row[1 + entry.lane.index()]) =
                    (step_label(scenario, entry.step), text(entry));
                row
            }),
        );
    } else {
        page.table(
            &["step", "session", "statement"].map(String::from),
            entries.iter().map(|entry| {
                vec![
                    step_label(scenario, entry.step),
                    scenario.sessions[entry.lane].name.clone(),
                    text(entry),
                ]
            }),
        );
    }
    for op in run.trace.ops.iter().sorted_by_key(|op| op.sent.at) {
        if let Some(why) = words::why(run, op) {
            page.bullet(&format!("At {}: {why}", words::step(run, op.sent.step)));
        }
    }
}

/// One for each moment.
pub fn entries(run: &Run) -> Vec<Entry> {
    run.trace.timeline.iter().enumerate().map(|(at, moment)| entry(run, at, moment)).collect()
}

fn entry(run: &Run, at: usize, moment: &Moment) -> Entry {
    let scenario = &run.scenario;
    let sql = |text: &str| words::shorten(text, LONGEST_SQL);
    let written = |step: &StepId| sql(&scenario.steps[*step].text);
    let retry = |step: &StepId| match scenario.steps[*step].action {
        Action::Retry => written(step),
        _ => "RETRY".into(),
    };
    let (statement, results, tone) = match moment {
        Moment::Finished(at) => {
            let op = &run.trace.ops[*at];
            let opening = if op.sent.is_autocommit() && op.sent.wait.is_none() {
                "… commits".to_owned()
            } else if op.sent.wait.is_some() {
                "… goes on".to_owned()
            } else {
                sql(&op.sent.request.sql)
            };
            (
                opening,
                result(run, *at, op)
                    .into_iter()
                    .chain(
                        (op.reply.status == Status::Uncommitted)
                            .then(|| "· not yet committed".into()),
                    )
                    .collect(),
                Some(if op.error().is_some() { Tone::Bad } else { Tone::Good }),
            )
        }
        Moment::Waits { sql: sent, wait, .. } => (
            sql(sent),
            vec![format!("… waits for {}", words::blockers(run, wait))],
            Some(Tone::Unsure),
        ),
        Moment::Skipped { step, because } => {
            let why = match because {
                Skip::GuardFalse => "false, so skipped",
                Skip::TransactionFailed => "skipped after the error",
                Skip::TransactionEnded => "skipped: already ended",
                Skip::GaveUp => "skipped: it has given up",
                Skip::NothingToDo => "nothing to do",
            };
            (words::shorten(&written(step), 60), vec![format!("· {why}")], None)
        }
        Moment::Asserted { step, held: true } => {
            (written(step), vec!["→ holds".into()], Some(Tone::Good))
        }
        Moment::Asserted { step, held: false } => {
            (written(step), vec!["✗ FAILS".into()], Some(Tone::Bad))
        }
        Moment::Retried { step, attempt } => {
            (retry(step), vec![format!("→ attempt {attempt}")], Some(Tone::Unsure))
        }
        Moment::GaveUp { step, attempts } => {
            (retry(step), vec![format!("✗ gives up after {attempts} attempts")], Some(Tone::Bad))
        }
        Moment::Replica { step } => {
            (format!("replica: {}", written(step)), Vec::new(), Some(Tone::Good))
        }
    };
    let (step, op) = (
        run.trace.step_of(moment),
        if let Moment::Finished(op) = moment { Some(&run.trace.ops[*op]) } else { None },
    );
    let session = op.map(|op| op.sent.session).or_else(|| scenario.steps[step?].session);
    Entry {
        step,
        lane: session
            .or(scenario.sessions.position(|session| session.on_replica))
            .unwrap_or_default(),
        frame: 1 + run.frames.partition_point(|frame| frame.moments <= at),
        statement,
        results,
        tone,
        why: op.and_then(|op| words::why(run, op)),
    }
}

fn result(run: &Run, at: usize, op: &Op) -> Vec<String> {
    match &op.reply.outcome {
        Err(failure) => {
            let native =
                failure.error.native_code.map_or(String::new(), |number| format!(" ({number})"));
            vec![format!("✗ {}{native} {}", failure.error.code, failure.error.message)]
        }
        Ok(Answer { columns: Some(_), rows, .. }) if rows.is_empty() => vec!["→ no rows".into()],
        Ok(Answer { columns: Some(columns), rows, .. }) if rows.len() == 1 => {
            vec![format!(
                "→ {}",
                columns
                    .iter()
                    .zip(&rows[0])
                    .map(|(column, cell)| format!("{} = {}", column.name, words::value(cell)))
                    .join(", ")
            )]
        }
        Ok(Answer { columns: Some(_), rows, .. }) => {
            let more = (rows.len() > ROWS_SHOWN)
                .then(|| format!("→ and {} more", rows.len() - ROWS_SHOWN));
            rows.iter()
                .take(ROWS_SHOWN)
                .map(|row| format!("→ {}", words::tuple(row)))
                .chain(more)
                .collect()
        }
        Ok(Answer { count: Some(count), .. }) if op.facts().writes => {
            vec![format!("→ {}", words::count(*count as usize, "row"))]
        }
        Ok(_) => {
            let ends_badly = op.sent.txn.is_some_and(|txn| {
                run.trace.transactions[txn].ended == at && !run.trace.is_committed(txn)
            });
            let is_commit =
                matches!(op.sent.request.command, crate::sql::command::Command::Commit { .. });
            (is_commit && (ends_badly || op.sent.txn.is_none()))
                .then(|| if ends_badly { "→ rolls back" } else { "→ nothing to commit" }.to_owned())
                .into_iter()
                .collect()
        }
    }
}
