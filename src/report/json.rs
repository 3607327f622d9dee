//! Results as JSON. Fields are only ever added.

use serde_json::{Map, Value, json};

use super::{remarks, words};
use crate::lab::{Dependency, Fate, Replay, Run, StepStatus, Verdict};
use crate::scenario::Step;

const FORMAT: u32 = 1;

/// A whole document: the format's version, then these fields.
pub fn document(fields: Value) -> String {
    let mut document = json!({"format": FORMAT});
    extend(&mut document, fields);
    format!("{document:#}\n")
}

/// Adds one object's fields to another.
pub fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

pub fn run(run: &Run) -> Value {
    let (scenario, trace) = (&run.scenario, &run.trace);
    let steps = scenario
        .steps
        .iter()
        .zip(trace.statuses(scenario))
        .map(|(written, status)| step(run, written, &status));
    let transaction = |at: usize| {
        let fate = trace.transactions[at].fate;
        json!({"name": words::txn(run, at), "outcome": if fate == Fate::Committed { "committed" } else { "aborted" }, "left_open": fate == Fate::LeftOpen, "judged": trace.is_judged(at), "retried": trace.transactions[at].is_retried})
    };
    let invariants = scenario
        .invariants
        .iter()
        .zip(&run.ending.invariants_hold)
        .map(|(invariant, holds)| json!({"name": invariant.name, "holds": holds}));
    let edges = |dependencies: &[Dependency]| {
        dependencies.iter().map(|dependency| edge(run, dependency)).collect::<Value>()
    };
    let anomalies = run.graph.findings.iter().map(|finding| json!({"type": finding.anomaly.to_string(), "name": finding.name, "cycle": edges(&finding.edges)}));
    let mut unexplained: Vec<usize> =
        run.graph.unexplained.iter().filter_map(|op| trace.ops[*op].sent.step).collect();
    unexplained.sort_unstable();
    unexplained.dedup();
    let mut entry = json!({
        "scenario": scenario.name,
        "engine": run.engine.name,
        "version": run.engine.version,
        "level": run.level.name,
        "verdict": match run.verdict() {
            Verdict::Wrong => "wrong",
            Verdict::Undecided => "undecided",
            Verdict::Clean(_) => "clean",
        },
        "cell": run.cell_word(),
        "steps": steps.collect::<Value>(),
        "transactions": (0..trace.transactions.len()).map(transaction).collect::<Value>(),
        "final": run.tables.iter().zip(&run.ending.rows).map(|(table, rows)| (table.name.clone(), json!(rows))).collect::<Map<_, _>>(),
        "invariants": invariants.collect::<Value>(),
        "failed_assertions": trace.failed_assertions().collect::<Value>(),
        "unexplained": unexplained,
        "partial_graph": run.graph.is_partial(),
        "serializable": run.replay.serializable(),
        "atomic": run.atomicity.as_ref().and_then(Replay::serializable),
        "requests": trace.requests.iter().map(|session| &*scenario.sessions[*session].name).collect::<Value>(),
        "gave_up": trace.surrenders().map(|(step, _)| scenario.session_name(scenario.steps[step].session)).collect::<Value>(),
        "warnings": words::warnings(scenario),
        "edges": edges(&run.graph.dependencies),
        "anomalies": anomalies.collect::<Value>(),
        "remarks": remarks::of(run).into_iter().chain(run.graph.gap.clone()).collect::<Value>(),
    });
    match &run.replay {
        Replay::Serial { order, keeps_session_order } => {
            entry["serial_order"] = order.iter().map(|txn| words::txn(run, *txn)).collect();
            entry["keeps_session_order"] = json!(keeps_session_order);
        }
        Replay::Undecided(reason) => entry["undecided_because"] = json!(reason),
        Replay::Impossible => {}
    }
    if scenario.fixture.is_some() {
        entry["permutation"] = scenario.steps.iter().map(Step::name).collect();
    }
    entry
}

fn step(run: &Run, written: &Step, status: &StepStatus) -> Value {
    let word = if status.skipped {
        "skipped"
    } else if status.error.is_some() {
        "error"
    } else {
        "ok"
    };
    let mut step = json!({"session": run.scenario.session_name(written.session), "sql": status.sql.unwrap_or(&written.text), "status": word, "blocked": status.blocked});
    if let Some(name) = written.name() {
        step["name"] = name.into();
    }
    if let Some(error) = status.error {
        step["code"] = error.code.as_str().into();
        error.native_code.into_iter().for_each(|number| step["native_code"] = number.into());
        step["message"] = error.message.as_str().into();
    } else if let Some(answer) = status.answer {
        if let Some(columns) = &answer.columns {
            step["columns"] = columns.iter().map(|column| column.name.as_str()).collect();
            step["rows"] = json!(answer.rows);
        }
        answer.count.into_iter().for_each(|count| step["row_count"] = count.into());
    }
    if let Some(op) = status.op {
        words::why(run, op).into_iter().for_each(|why| step["why"] = why.into());
        if op.reply.insights.contains(&crate::engine::Insight::Racy) {
            step["racy"] = true.into();
        }
    }
    step
}

fn edge(run: &Run, dependency: &Dependency) -> Value {
    let Dependency { edge, from_op, to_op, change } = dependency;
    let mut entry = json!({
        "from": words::txn(run, edge.from),
        "to": words::txn(run, edge.to),
        "kind": edge.kind.name(),
        "predicate": edge.predicate,
        "from_step": run.trace.ops[*from_op].sent.step,
        "to_step": run.trace.ops[*to_op].sent.step,
    });
    if let Some(change) = change {
        entry["table"] = run.tables[change.table].name.as_str().into();
        entry["row"] = words::changed_row(run, change).into();
        (entry["before"], entry["after"]) = (json!(change.before), json!(change.after));
    }
    entry["explanation"] = words::edge(run, dependency).into();
    entry
}
