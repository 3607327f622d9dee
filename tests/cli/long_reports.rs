//! Reports of long runs on wide tables, and of several files at once.

use itertools::Itertools;

use crate::support::{each, isolab, items, with_input};

/// A lost update among forty steps that have nothing to do with it.
fn orm() -> String {
    let columns = (1..=20).map(|at| format!("attribute_{at}")).collect_vec();
    let listed = columns.iter().map(|name| format!("\"stock\".\"{name}\"")).join(", ");
    let noise = "SELECT count(*) FROM other;".repeat(10);
    format!(
        "CREATE TABLE stock (id int PRIMARY KEY, {}, n int); CREATE TABLE other (id int);
        INSERT INTO stock (id, n, attribute_20) SELECT g, 5, repeat('long', 20) || 'tail' FROM generate_series(1, 30) g;
        a, b: BEGIN; {noise} SELECT \"stock\".\"id\", {listed}, \"stock\".\"n\" FROM \"stock\" WHERE \"stock\".\"id\" = 7; {noise}
        a: UPDATE stock SET n = :n - 1 WHERE id = 7; COMMIT;
        b: UPDATE stock SET n = :n - 1 WHERE id = 7; COMMIT;",
        columns.iter().map(|name| format!("{name} text")).join(", ")
    )
}

#[test]
fn a_long_run_shows_what_matters_and_verbose_shows_all() {
    let report = |flags: &[&str]| with_input(&[&["run", "-", "-l", "rc"], flags].concat(), orm());
    let brief = report(&["-f", "markdown"]);
    brief.says(&[
        "| 25–44 | ⋯ 10 steps | ⋯ 10 steps |",
        "SELECT id, …, n FROM stock WHERE id = 7<br>→ id = 7, n = 5, …",
        "stock: (7) n 5 → 4",
        "--verbose",
    ]);
    assert!(
        !brief.stdout.contains("other") && !brief.stdout.contains("attribute"),
        "{}",
        brief.stdout
    );
    let full = report(&["-f", "markdown", "--verbose"]).stdout;
    assert_eq!(
        (full.matches("FROM other").count(), full.matches("longtail").count(), full.contains('⋯')),
        (40, 32, false)
    );
    let run = report(&["-f", "json"]).runs().remove(0);
    assert_eq!((items(&run["steps"]).len(), items(&run["final"]["stock"]).len()), (48, 30));
}

#[test]
fn a_folded_deadlock_keeps_the_steps_that_took_the_locks() {
    let noise = "SELECT 1;".repeat(20);
    let script = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0); a, b: BEGIN;
        a: SELECT 'first' FROM t WHERE id = 1 FOR UPDATE; b: SELECT 'second' FROM t WHERE id = 2 FOR UPDATE; a, b: {noise}
        a: UPDATE t SET n = 1 WHERE id = 2; b: UPDATE t SET n = 1 WHERE id = 1; a, b: COMMIT;"
    );
    with_input(&["run", "-", "-l", "rc"], script).says(&[
        "'first'",
        "'second'",
        "⋯ 20 steps",
        "40P01",
    ]);
}

#[test]
fn several_files_give_one_report_and_the_worst_status() {
    let explore = |args: &str| isolab(&format!("explore {args}").split(' ').collect_vec());
    assert_eq!(explore("write-skew lost-update -l serializable").status, 0);
    let mixed = explore("write-skew lost-update -l rr -f json");
    let found = items(&mixed.json()["scenarios"])
        .iter()
        .map(|file| items(&file["levels"][0]["findings"]).is_empty())
        .collect_vec();
    assert_eq!((mixed.status, found), (1, vec![false, true]));
    let broken = explore("missing.sql write-skew -l rr -f json");
    assert_eq!(
        (broken.status, each(&broken.json()["scenarios"], "scenario")),
        (2, vec!["null".into(), "write-skew".into()])
    );
    explore("missing.sql write-skew -l rr").says(&[
        "In all",
        "cannot read missing.sql",
        "write skew",
    ]);
}

#[test]
fn junit_passes_only_what_is_shown_to_be_safe() {
    let junit = |args: &str, input: &str| {
        with_input(&format!("explore -f junit {args}").split(' ').collect_vec(), input)
    };
    let both = junit("write-skew -l rr -l serializable", "");
    both.says(&[
        r#"tests="2" failures="1" errors="0""#,
        r#"name="snapshot-isolation on mvcc"><failure type="invariant""#,
        r#"name="ssi on mvcc"><system-out>"#,
    ]);
    assert_eq!(both.status, 1);
    junit("write-skew -l serializable --max-runs 1", "").says(&[r#"<error type="undecided""#]);
    let typo = junit("-", "a: SELECT '</error>\u{1b}' FROM nowhere;");
    typo.says(&[r#"<error type="error""#, "&lt;/error&gt;"]);
    assert!(typo.status == 2 && !typo.stdout.contains('\u{1b}'));
}
