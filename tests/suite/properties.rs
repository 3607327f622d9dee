//! What each level promises, over seeded random programs.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use crate::programs::{Flavour, Program};
use crate::support::{Suite, each, items, play_all, setting};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[]; a_value_drawn_again_after_a_wait_raises_no_alarm);
    crate::tests!(suite, &[];
        ssi_and_strict_commit_no_cycle,
        snapshot_isolation_shows_only_write_skew,
        read_committed_shows_skew_and_lost_updates_but_nothing_dirty,
        read_uncommitted_shows_dirty_reads,
    );
}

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

fn ssi_and_strict_commit_no_cycle() {
    for level in ["ssi", "strict"] {
        assert_serializable("mvcc", level, Flavour::Bounded, 1000);
    }
}

fn snapshot_isolation_shows_only_write_skew() {
    assert_shows(
        "mvcc",
        "si",
        Flavour::Bounded,
        1000,
        &["G2-item", "G2"],
        &["G0", "G1", "G-single", "G-nonadjacent", "lost-update"],
    );
}

fn read_committed_shows_skew_and_lost_updates_but_nothing_dirty() {
    assert_shows(
        "mvcc",
        "rc",
        Flavour::Bounded,
        1000,
        &["G-single-item", "G-single", "lost-update", "G2-item"],
        &["G0", "G1"],
    );
}

fn read_uncommitted_shows_dirty_reads() {
    assert_shows(
        "mvcc",
        "read-uncommitted",
        Flavour::Bounded,
        2000,
        &["G1a", "G1b", "G1c"],
        &["G0"],
    );
}

fn a_value_drawn_again_after_a_wait_raises_no_alarm() {
    for value in [
        "gen_random_uuid()",
        "random()",
        "nextval('s')",
        "clock_timestamp()",
        "statement_timestamp() || ' ' || random()",
    ] {
        let script = format!(
            "CREATE SEQUENCE s; CREATE TABLE t (id int, n int, v text, due date); INSERT INTO t VALUES (1, 0, '', '2000-01-01'), (2, 0, '', '2000-01-01'), (3, 0, '', '2000-01-01');
            a, b, c: BEGIN; a: UPDATE t SET n = 5 WHERE id = 2; b, c: UPDATE t SET n = n + 1, v = {value} WHERE n < 5 AND due < now() RETURNING v; a, b, c: COMMIT;"
        );
        let run = crate::support::play(&script, "mvcc", "rc");
        assert_eq!(
            (&run["steps"][5]["blocked"], &run["verdict"]),
            (&true.into(), &"clean".into()),
            "{value}: {run:#}"
        );
    }
}
