//! What happened in a run, with results, waits and errors in the order in which they came.

use itertools::Itertools;

use super::brief::Brief;
use super::{focus, locks};
use crate::engine::{Answer, SessionId, Status};
use crate::lab::{Moment, Op, Run, Skip};
use crate::report::layout::page::Tone;
use crate::report::{Detail, Page, words};
use crate::scenario::{Action, Scenario, StepId};

const NARROWEST_COLUMN: usize = 20;
const ROWS_SHOWN: usize = 6;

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
    step.map_or(String::new(), |at| words::step_name(scenario, at))
}

pub fn lane_names(scenario: &Scenario) -> Vec<String> {
    let name = |session: &crate::scenario::Session| {
        format!("{}{}", session.name, if session.on_replica { "@replica" } else { "" })
    };
    scenario.sessions.iter().map(name).collect()
}

/// A line of the table: its steps, and what each session does in them.
type Row = (String, Vec<(SessionId, String)>);

/// One row for each entry that matters, and one for all that lie between two such.
fn rows(run: &Run, entries: &[Entry], matter: &[bool]) -> Vec<Row> {
    let label = |entry: &Entry| step_label(&run.scenario, entry.step);
    let whole = |entry: &Entry| {
        (
            label(entry),
            vec![(entry.lane, [&entry.statement].into_iter().chain(&entry.results).join("\n"))],
        )
    };
    let folded = |entries: Vec<&Entry>| {
        let steps = entries
            .iter()
            .filter(|entry| entry.step.is_some())
            .unique_by(|entry| entry.step)
            .collect_vec();
        let (first, last) = steps.iter().minmax_by_key(|entry| entry.step).into_option()?;
        let lanes = steps.iter().map(|entry| entry.lane).counts().into_iter().sorted();
        let range = [label(first), label(last)].into_iter().dedup().join("–");
        Some((
            range,
            lanes
                .map(|(lane, count)| (lane, format!("⋯ {}", words::count(count, "step"))))
                .collect(),
        ))
    };
    let stretches = entries.iter().zip(matter).chunk_by(|(_, matters)| **matters);
    let rows = stretches.into_iter().flat_map(|(matters, stretch)| {
        let stretch = stretch.map(|(entry, _)| entry);
        if matters {
            stretch.map(whole).collect_vec()
        } else {
            Vec::from_iter(folded(stretch.collect()))
        }
    });
    rows.collect()
}

/// A column for each session.
pub fn write(run: &Run, page: &mut Page) {
    let (scenario, entries) = (&run.scenario, entries(run, page.detail));
    let is_folded = page.detail == Detail::Brief && focus::is_long(run);
    let matter = if is_folded { focus::of(run) } else { vec![true; entries.len()] };
    let rows = rows(run, &entries, &matter);
    if scenario.sessions.len() * NARROWEST_COLUMN < page.width {
        let header = ["step".to_owned()].into_iter().chain(lane_names(scenario)).collect_vec();
        page.table(
            &header,
            rows.into_iter().map(|(steps, cells)| {
                let mut row = vec![String::new(); header.len()];
                row[0] = steps;
                cells.into_iter().for_each(|(lane, text)| row[1 + lane.index()] = text);
                row
            }),
        );
    } else {
        let row = |(steps, cells): Row| {
            let (lanes, texts): (Vec<_>, Vec<_>) = cells
                .into_iter()
                .map(|(lane, text)| (&*scenario.sessions[lane].name, text))
                .unzip();
            vec![steps, lanes.join("\n"), texts.join("\n")]
        };
        page.table(&["step", "session", "statement"].map(String::from), rows.into_iter().map(row));
    }
    if matter.contains(&false) {
        page.bullet("To see the folded steps and all that is cut short, add --verbose.");
    }
    for op in run.trace.ops.iter().sorted_by_key(|op| op.sent.at) {
        if let Some(why) = words::why_briefly(run, op) {
            page.bullet(&format!("At {}: {why}", words::step(run, op.sent.step)));
        }
    }
    locks::write_deadlocks(run, page);
}

/// One for each moment.
pub fn entries(run: &Run, detail: Detail) -> Vec<Entry> {
    let brief = (detail == Detail::Brief).then(|| Brief::of(run));
    run.trace
        .timeline
        .iter()
        .enumerate()
        .map(|(at, moment)| entry(run, at, moment, brief.as_ref()))
        .collect()
}

fn entry(run: &Run, at: usize, moment: &Moment, brief: Option<&Brief>) -> Entry {
    let scenario = &run.scenario;
    let sql = |text: &str| {
        brief.map_or_else(|| words::shorten(text, usize::MAX), |brief| brief.sql(text))
    };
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
                result(run, *at, op, brief)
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
            (
                words::shorten(&written(step), brief.map_or(usize::MAX, |_| 60)),
                vec![format!("· {why}")],
                None,
            )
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

fn result(run: &Run, at: usize, op: &Op, brief: Option<&Brief>) -> Vec<String> {
    let detail = if brief.is_some() { Detail::Brief } else { Detail::Full };
    let most_rows = detail.most(ROWS_SHOWN);
    match &op.reply.outcome {
        Err(failure) => {
            let native =
                failure.error.native_code.map_or(String::new(), |number| format!(" ({number})"));
            vec![format!("✗ {}{native} {}", failure.error.code, failure.error.message)]
        }
        Ok(Answer { columns: Some(_), rows, .. }) if rows.is_empty() => vec!["→ no rows".into()],
        Ok(Answer { columns: Some(columns), rows, .. }) if rows.len() == 1 => {
            let cells = columns.iter().zip(&rows[0]);
            let whole = || {
                cells
                    .map(|(column, cell)| format!("{} = {}", column.name, detail.value(cell)))
                    .join(", ")
            };
            vec![format!("→ {}", brief.map_or_else(whole, |brief| brief.row(columns, &rows[0])))]
        }
        Ok(Answer { columns: Some(_), rows, .. }) => {
            let more =
                (rows.len() > most_rows).then(|| format!("→ and {} more", rows.len() - most_rows));
            rows.iter()
                .take(most_rows)
                .map(|row| format!("→ {}", detail.tuple(row)))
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
