//! What `race` found, as JSON. It has the fields of `explore`'s, and more.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;

use super::{Raced, caveats, what_happens};
use crate::engine::{SessionId, TextRow};
use crate::explore::Kind;
use crate::race::{self, Exit, Race, name};
use crate::report::run::json::Run;
use crate::report::{Detail, json};
use crate::sql::SqlState;

#[derive(Serialize)]
struct Body<'a> {
    scenario: &'a str,
    engine: &'a str,
    levels: Vec<Level<'a>>,
    warnings: [&'a str; 0],
}

#[derive(Serialize)]
struct Level<'a> {
    level: &'a str,
    complete: bool,
    /// Programs have no fixed number of orders.
    interleavings: (),
    executed: usize,
    covered: usize,
    outcomes: usize,
    bad_outcomes: usize,
    all_outcomes_counted: bool,
    outcomes_digest: String,
    undecided_because: Option<String>,
    serial_errors: &'a BTreeSet<SqlState>,
    retry_on: &'a BTreeSet<SqlState>,
    findings: Vec<Finding<'a>>,
    unretried: BTreeSet<SqlState>,
    retried: BTreeSet<SqlState>,
    gave_up: Vec<String>,
    assumptions: Vec<String>,
    caveats: Vec<String>,
    varying: Vec<Varying>,
    seconds_in_runs: f64,
    seconds_between_runs: f64,
}

#[derive(Serialize, Clone, PartialEq)]
struct Varying {
    place: String,
    kind: &'static str,
}

#[derive(Serialize)]
struct Finding<'a> {
    kind: &'static str,
    summary: String,
    scenario: &'a str,
    schedule: Vec<String>,
    confirmed: Option<bool>,
    run: Option<Run<'a>>,
    clients: Vec<Client<'a>>,
    nearest_serial_order: Vec<String>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Client<'a> {
    name: String,
    command: &'a str,
    exit_status: Option<i32>,
    output: &'a str,
    stderr: &'a str,
}

#[derive(Serialize)]
struct Row<'a> {
    table: &'a str,
    here: &'a Option<TextRow>,
    serially: &'a Option<TextRow>,
}

fn names<'a>(clients: impl IntoIterator<Item = &'a SessionId>) -> Vec<String> {
    clients.into_iter().copied().map(name).collect()
}

pub fn document(raced: &Raced) -> String {
    let levels = raced.races.iter().map(|race| Level::of(race, raced.clients)).collect();
    json::document(Body { scenario: "race", engine: &raced.engine.name, levels, warnings: [] })
}

impl<'a> Level<'a> {
    fn of(race: &'a Race, commands: &'a [String]) -> Self {
        let unretried: BTreeSet<SqlState> =
            race.gave_up.values().flat_map(|how| how.errors.keys()).copied().collect();
        let findings = race.findings.iter().flat_map(|finding| {
            finding.kinds.iter().map(move |kind| Finding::of(*kind, finding, race, commands))
        });
        let varying = race.varying.iter().map(|(place, varying)| Varying {
            place: caveats::place(race, *place),
            kind: caveats::kind_of(*varying),
        });
        Self {
            level: &race.level.name,
            complete: race.stop.is_none(),
            interleavings: (),
            executed: race.runs,
            covered: race.orders,
            outcomes: race.outcomes.len(),
            bad_outcomes: race.bad_outcomes,
            all_outcomes_counted: race.stop.is_none(),
            outcomes_digest: format!("{:032x}", race.outcomes.iter().fold(0, |all, one| all ^ one)),
            undecided_because: (!race.doubts.is_empty()).then(|| caveats::doubts(race).join("; ")),
            serial_errors: &race.serial_errors,
            retry_on: &race.retry_on,
            findings: findings.collect(),
            // With a finding, an error may have reached a client that did not give up.
            retried: if race.findings.is_empty() {
                &race.retry_on - &unretried
            } else {
                BTreeSet::new()
            },
            unretried,
            gave_up: names(race.gave_up.keys()),
            assumptions: caveats::assumptions(race),
            caveats: [caveats::of(race), caveats::varying(race, Detail::Full)].concat(),
            varying: varying.dedup().collect(),
            seconds_in_runs: race.in_clients.as_secs_f64(),
            seconds_between_runs: race.in_lab.as_secs_f64(),
        }
    }
}

impl<'a> Finding<'a> {
    fn of(kind: Kind, finding: &'a race::Finding, race: &'a Race, commands: &'a [String]) -> Self {
        let client = |(client, exit): &'a (SessionId, Exit)| Client {
            name: name(*client),
            command: &commands[client.index()],
            exit_status: exit.status,
            output: &exit.stdout,
            stderr: &exit.stderr,
        };
        let rows = finding.contrast.rows.iter().map(|row| Row {
            table: &race.tables[row.table].name,
            here: &row.here,
            serially: &row.serially,
        });
        Self {
            kind: kind.name(),
            summary: what_happens(kind, finding),
            scenario: &finding.script,
            schedule: names(&finding.order),
            confirmed: finding.is_confirmed.then_some(true),
            run: finding.run.as_ref().ok().map(Run::of),
            clients: finding.exits.iter().map(client).collect(),
            nearest_serial_order: names(&finding.contrast.nearest),
            rows: rows.collect(),
        }
    }
}
