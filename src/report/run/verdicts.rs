//! The three verdicts, and each cycle drawn with a sentence for every edge.

use itertools::Itertools;

use super::remarks;
use crate::lab::{Prevention, Replay, Run, Verdict};
use crate::report::layout::page::Tone;
use crate::report::layout::proof::Proof;
use crate::report::{Page, words};
use crate::sql::Cause;

const LABEL_WIDTH: usize = 15;

pub fn tone(run: &Run) -> Tone {
    match run.verdict() {
        Verdict::Wrong => Tone::Bad,
        Verdict::Undecided => Tone::Unsure,
        Verdict::Clean(Prevention::Abort(error)) if error.cause == Cause::Deadlock => Tone::Unsure,
        Verdict::Clean(_) => Tone::Good,
    }
}

/// The verdict in a few words.
pub fn headline(run: &Run) -> String {
    match run.verdict() {
        Verdict::Clean(Prevention::Snapshot) => "clean".into(),
        Verdict::Clean(Prevention::Abort(error)) if error.cause == Cause::Deadlock => {
            format!("clean, but {}", words::summary(run))
        }
        Verdict::Clean(_) => format!("clean, {}", words::summary(run)),
        _ => words::summary(run),
    }
}

pub fn write(run: &Run, page: &mut Page) {
    let mut verdict = |label: &str, text: String| {
        page.hanging(&format!("{label:LABEL_WIDTH$}"), &" ".repeat(LABEL_WIDTH), &text)
    };
    for (invariant, holds) in run.scenario.invariants.iter().zip(&run.ending.invariants_hold) {
        verdict(
            "Invariant",
            format!(
                "{}: {}",
                if *holds {
                    "holds"
                } else if run.gave_up() {
                    "false, but not judged"
                } else {
                    "BROKEN, since this is false at the end"
                },
                invariant.name
            ),
        );
    }
    for step in run.trace.failed_assertions() {
        verdict(
            "Assertion",
            format!(
                "FAILED at {}: {}",
                words::step(run, Some(step)),
                words::shorten(&run.scenario.steps[step].text, 200)
            ),
        );
    }
    verdict("Serial replay", replay(run));
    run.atomicity.iter().for_each(|atomicity| verdict("Requests", requests(run, atomicity)));
    verdict("Graph", graph(run));
    // A lost update is also a G-single cycle, and is drawn once.
    for finding in run.graph.findings.iter().unique_by(|finding| {
        (finding.name, finding.edges.iter().map(|dependency| dependency.edge).collect_vec())
    }) {
        page.gap();
        let proof = Proof::of_run(run, finding);
        page.title(&proof.title);
        proof.write_words(page);
    }
    for remark in remarks::of(run) {
        page.gap();
        page.paragraph(&remark);
    }
}

fn replay(run: &Run) -> String {
    match &run.replay {
        Replay::Serial { order, .. } if order.is_empty() => "nothing committed".into(),
        Replay::Serial { order, keeps_session_order } => {
            let caveat = if *keeps_session_order {
                ""
            } else {
                ", which is not the order in which a session ran its own"
            };
            format!(
                "serializable, as {}{caveat}",
                order.iter().map(|txn| words::txn(run, *txn)).join(" then ")
            )
        }
        Replay::Impossible => format!(
            "NOT SERIALIZABLE: no order of {} gives these results",
            words::list(run.trace.judged().into_iter().sorted().map(|txn| words::txn(run, txn)))
        ),
        Replay::Undecided(reason) => format!("undecided: {reason}"),
    }
}

fn requests(run: &Run, atomicity: &Replay) -> String {
    match atomicity {
        Replay::Serial { order, .. } => {
            format!("atomic, as {}", order.iter().map(|txn| words::txn(run, *txn)).join(" then "))
        }
        Replay::Impossible => {
            let units =
                run.trace.judged().into_iter().map(|txn| run.trace.unit_of(txn)).sorted().dedup();
            format!(
                "NOT ATOMIC: run one after another, in any order, {} get other results or leave other rows",
                words::list(units.map(|txn| words::txn(run, txn)))
            )
        }
        Replay::Undecided(reason) => format!("undecided: {reason}"),
    }
}

fn graph(run: &Run) -> String {
    let graph = &run.graph;
    let found = match &graph.findings[..] {
        [] => "no cycle".to_owned(),
        findings => findings.iter().map(|finding| finding.anomaly).join(", "),
    } + if graph.has_requests_as_nodes { ", among whole requests" } else { "" };
    let steps =
        graph.unexplained.iter().map(|op| words::step(run, run.trace.ops[*op].sent.step)).unique();
    match &graph.gap {
        Some(gap) => format!("{found}, but the graph is partial: {gap}"),
        None if graph.is_partial() => {
            format!("{found}, but the graph is partial: it cannot explain {}", words::list(steps))
        }
        None => found,
    }
}
