//! What the library returns. Each takes its fields from the struct behind the JSON report, so the two
//! cannot differ.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::lab;
use crate::report::explore::Explored;
use crate::report::{self, Page};

/// What the lab can say of a run, a search or a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing is wrong. For a search, that is so in every order.
    Clean,
    /// Something is shown to be wrong.
    Wrong,
    /// Nothing was found, but not everything could be checked. The report says why.
    #[default]
    Undecided,
}

/// One order of a scenario's steps, played.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// It takes in the invariants, the serial replay and the graph.
    pub verdict: Verdict,
    /// In the order in which they are written.
    pub steps: Vec<Step>,
    /// Each table's rows at the end, as text. `None` is NULL.
    #[serde(rename = "final")]
    pub tables: BTreeMap<String, Vec<Vec<Option<String>>>>,
    /// The cycles in the graph. A run can be wrong without one.
    pub anomalies: Vec<Anomaly>,
    /// What `isolab run` prints, with every caveat.
    #[serde(skip)]
    pub report: String,
}

/// What came of one step.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The session's name.
    pub session: String,
    /// The statement.
    pub sql: String,
    /// Whether it had to wait for another session.
    #[serde(rename = "blocked")]
    pub waited: bool,
    /// What it returned, as text. `None` is NULL.
    #[serde(default)]
    pub rows: Vec<Vec<Option<String>>>,
    /// How many rows it wrote, where the engine says.
    pub row_count: Option<u64>,
    /// Its SQLSTATE, if it failed.
    #[serde(rename = "code")]
    pub error: Option<String>,
}

/// Something that no serial order could show.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Anomaly {
    /// As Adya and Elle call it, such as `G2-item`.
    #[serde(rename = "type")]
    pub class: String,
    /// In plain words, such as `write skew`.
    pub name: String,
    /// Empty for an anomaly that is no cycle.
    #[serde(default)]
    pub cycle: Vec<Edge>,
}

/// One transaction must come before another.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Edge {
    /// The one that must come first.
    pub from: String,
    /// The other.
    pub to: String,
    /// Why.
    pub kind: EdgeKind,
    /// The same in a sentence, with the row.
    pub explanation: String,
}

/// Why one transaction must come before another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EdgeKind {
    /// The second overwrote what the first wrote.
    Ww,
    /// The second read what the first wrote.
    Wr,
    /// The first read what the second then replaced.
    Rw,
    /// One session ran them in this order.
    Process,
    /// The first committed before the second began.
    Realtime,
}

/// A search of every order.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Exploration {
    /// Clean only if the search was complete.
    #[serde(skip)]
    pub verdict: Verdict,
    /// The simplest order of each kind that goes wrong.
    pub findings: Vec<Finding>,
    /// The SQLSTATEs that only concurrency causes, and that nothing retries. Even a clean scenario can fail with them.
    pub unretried: Vec<String>,
    /// What the verdict leaves open, in sentences.
    pub caveats: Vec<String>,
    /// What `isolab explore` prints.
    #[serde(skip)]
    pub report: String,
}

/// An order that goes wrong.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What goes wrong.
    pub kind: FindingKind,
    /// The same in words.
    pub summary: String,
    /// A scenario with the steps in this order, for [`Scenario::parse`](super::Scenario::parse).
    pub scenario: String,
}

/// What goes wrong in an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// An invariant does not hold at the end.
    Invariant,
    /// An `ASSERT` fails.
    Assertion,
    /// No serial order of the transactions gives the results.
    NotSerializable,
    /// No serial order of the requests does.
    NotAtomic,
    /// Sessions wait for each other, and nothing retries.
    Deadlock,
}

/// Those fields of a report's struct that `T` has.
pub fn fields_of<T: DeserializeOwned>(report: impl Serialize) -> T {
    serde_json::to_value(report)
        .and_then(serde_json::from_value)
        .expect("a report keeps its fields")
}

pub fn text(write: impl FnOnce(&mut Page)) -> String {
    let mut page = Page::for_a_file();
    write(&mut page);
    page.plain()
}

/// The command line has these on standard error.
fn warn(scenario: &crate::scenario::Scenario, page: &mut Page) {
    report::warnings(scenario)
        .iter()
        .for_each(|warning| page.paragraph(&format!("Warning: {warning}")));
}

impl Run {
    pub(super) fn of(run: lab::Run) -> Self {
        let runs = [run];
        let report = text(|page| {
            report::run::text::runs(&runs, page);
            warn(&runs[0].scenario, page);
        });
        Self { report, ..fields_of(report::run::json::Run::of(&runs[0])) }
    }
}

impl Exploration {
    pub(super) fn of(explored: &Explored) -> Self {
        let found = &explored.explorations[0];
        let verdict = if found.is_safe() {
            Verdict::Clean
        } else if found.findings.is_empty() {
            Verdict::Undecided
        } else {
            Verdict::Wrong
        };
        let report = text(|page| {
            report::explore::text(explored, &explored.explorations, page);
            warn(&explored.scenario, page);
        });
        Self { verdict, report, ..fields_of(report::explore::json::Level::of(found)) }
    }
}
