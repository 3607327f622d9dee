//! A column for each session, with results, waits and errors in the order in which they happened.

use itertools::Itertools;

use crate::engine::{Answer, SessionId};
use crate::lab::{Moment, Op, Run, Skip};
use crate::report::{Page, words};

const NARROWEST_COLUMN: usize = 20;
const ROWS_SHOWN: usize = 6;
const LONGEST_SQL: usize = 300;

pub fn write(run: &Run, page: &mut Page) {
    let scenario = &run.scenario;
    let entries = run.trace.timeline.iter().filter_map(|moment| entry(run, moment));
    let label = |step: Option<usize>| {
        step.map_or(String::new(), |at| {
            scenario.steps[at].name().map_or((at + 1).to_string(), str::to_owned)
        })
    };
    let name = |session: &crate::scenario::Session| {
        format!("{}{}", session.name, if session.on_replica { "@replica" } else { "" })
    };
    if scenario.sessions.len() * NARROWEST_COLUMN < page.width {
        let header: Vec<String> =
            ["step".to_owned()].into_iter().chain(scenario.sessions.iter().map(name)).collect();
        let replica_column =
            scenario.sessions.iter().position(|session| session.on_replica).unwrap_or(0);
        page.table(
            &header,
            entries.map(|(step, session, text)| {
                let mut row = vec![String::new(); header.len()];
                (row[0], row[1 + session.unwrap_or(replica_column)]) = (label(step), text);
                row
            }),
        );
    } else {
        let header = ["step", "session", "statement"].map(String::from);
        page.table(
            &header,
            entries.map(|(step, session, text)| {
                vec![label(step), scenario.session_name(session).to_owned(), text]
            }),
        );
    }
    for op in run.trace.ops.iter().sorted_by_key(|op| op.sent.at) {
        if let Some(why) = words::why(run, op) {
            page.bullet(&format!("At {}: {why}", words::step(run, op.sent.step)));
        }
    }
}

fn entry(run: &Run, moment: &Moment) -> Option<(Option<usize>, Option<SessionId>, String)> {
    let sql = |text: &str| words::shorten(text, LONGEST_SQL);
    let written = |step: usize| sql(&run.scenario.steps[step].text);
    let (step, text) = match moment {
        Moment::Finished(at) => {
            let op = &run.trace.ops[*at];
            let opening = if op.sent.wait.is_some() {
                "… goes on".to_owned()
            } else {
                sql(&op.sent.request.sql)
            };
            return Some((
                op.sent.step,
                Some(op.sent.session),
                [opening].into_iter().chain(result(run, *at, op)).join("\n"),
            ));
        }
        Moment::Waits { step, sql: sent, wait } => {
            (*step, format!("{}\n… waits for {}", sql(sent), words::blockers(run, wait)))
        }
        Moment::Skipped { step, because } => {
            let why = match because {
                Skip::GuardFalse => "false, so skipped",
                Skip::TransactionFailed => "skipped after the error",
                Skip::TransactionEnded => "skipped: already ended",
            };
            (*step, format!("{}\n· {why}", words::shorten(&written(*step), 60)))
        }
        Moment::Asserted { step, held } => {
            (*step, format!("{}\n{}", written(*step), if *held { "→ holds" } else { "✗ FAILS" }))
        }
        Moment::Replica { step } => (*step, format!("replica: {}", written(*step))),
    };
    Some((Some(step), run.scenario.steps[step].session, text))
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
        Ok(Answer { count: Some(count), .. }) if op.traits().writes => {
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
