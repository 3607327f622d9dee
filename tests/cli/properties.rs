//! What each level promises, over seeded random programs.

use crate::support::programs::Flavour;
use crate::support::verdicts::{assert_serializable, assert_shows};

#[test]
fn ssi_and_strict_commit_no_cycle() {
    for level in ["ssi", "strict"] {
        assert_serializable("mvcc", level, Flavour::Bounded, 1000);
    }
}

#[test]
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

#[test]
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

#[test]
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

#[test]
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
