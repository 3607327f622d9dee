//! What must hold of a batch of runs.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use super::programs::{Flavour, Program};
use super::{each, items, play_all, setting};

/// The anomalies that random programs show at a level. Any run that fails the serial replay must
/// have one, or else a stated gap.
fn anomalies(
    engine: &str,
    level: &str,
    flavour: Flavour,
    count: u64,
) -> Vec<(String, Value, BTreeSet<String>)> {
    let first = setting("ISOLAB_SEED", 0);
    let scripts = (first..first + setting("ISOLAB_PROGRAMS", count))
        .map(|seed| Program::random(seed, flavour, 4).to_string())
        .collect_vec();
    let judged = |(script, run): (String, Value)| {
        let found: BTreeSet<String> = each(&run["anomalies"], "type").into_iter().collect();
        assert!(
            run["serializable"] != false || !found.is_empty() || run["partial_graph"] == true,
            "no cycle and no gap on {engine} at {level}:\n{script}"
        );
        (script, run, found)
    };
    scripts
        .clone()
        .into_iter()
        .zip(play_all(&scripts, engine, &[level]).remove(0))
        .map(judged)
        .collect()
}

pub fn assert_serializable(engine: &str, level: &str, flavour: Flavour, count: u64) {
    for (script, run, found) in anomalies(engine, level, flavour, count) {
        assert!(
            found.is_empty() && run["serializable"] == true,
            "{found:?}, serializable: {} on {engine} at {level}:\n{script}",
            run["serializable"]
        );
        assert!(items(&run["unexplained"]).is_empty() || run["verdict"] == "undecided");
    }
}

/// Asserts that a level shows each of `expected`, and nothing that starts like one of `forbidden`.
pub fn assert_shows(
    engine: &str,
    level: &str,
    flavour: Flavour,
    count: u64,
    expected: &[&str],
    forbidden: &[&str],
) {
    let mut seen = BTreeSet::new();
    for (script, _, found) in anomalies(engine, level, flavour, count) {
        assert!(
            !found.iter().any(|name| forbidden.iter().any(|start| name.starts_with(start))),
            "{found:?} on {engine} at {level}:\n{script}"
        );
        seen.extend(found);
    }
    assert!(
        expected.iter().all(|name| seen.contains(*name)),
        "{engine} at {level} showed only {seen:?}"
    );
}
