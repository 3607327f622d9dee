//! What the reports say.

use serde_json::json;

use crate::harness::Suite;
use crate::support::{each, isolab, items, project_file, with_input};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[];
           write_skew_shows_four_levels_side_by_side,
           every_report_fits_80_columns,
           deny_sets_the_exit_status,
           diagrams_show_the_cycle_and_keep_values_text,
           a_spec_gets_a_verdict_for_each_permutation,
    markup_in_a_scenario_stays_text, stepping_shows_versions_and_locks,
       );
    crate::tests!(suite, &["postgres"]; write_skew_on_a_real_server);
    for engine in ["mvcc", "postgres"] {
        suite.add(
            format!("reports::what_is_no_cycle_is_explained_on_{engine}"),
            &[engine],
            move || what_is_no_cycle_is_explained(engine),
        );
    }
}

fn write_skew_shows_four_levels_side_by_side() {
    let runs = json!(isolab(&["run", "write-skew", "-f", "json"]).runs());
    assert_eq!(
        each(&runs, "level"),
        ["read-committed", "snapshot-isolation", "ssi", "strict-serializable"]
    );
    assert_eq!(each(&runs, "verdict"), ["wrong", "wrong", "clean", "clean"]);
    isolab(&["run", "write-skew"]).says(&[
        "aborted by SSI with 40001",
        "stopped by locks",
        "read-committed and snapshot-isolation",
        "alice counted doctors(bob) with on_call = t at step 3, and bob changed that row to on_call = f at step 8, so alice must come first.",
        "SSI found alice -rw-> bob -rw-> alice",
        "The abort was needed",
    ]);
}

fn write_skew_on_a_real_server() {
    let runs = isolab(&[
        "run",
        "write-skew",
        "-e",
        "postgres",
        "-l",
        "repeatable-read",
        "-l",
        "serializable",
        "-f",
        "json",
    ])
    .runs();
    assert_eq!(runs[0]["final"], json!({"doctors": [["alice", "f"], ["bob", "f"]]}));
    assert_eq!(runs[0]["invariants"], json!([{"name": "Someone is on call.", "holds": false}]));
    assert_eq!(
        (each(&runs[0]["anomalies"], "type"), each(&runs[0]["anomalies"], "name")),
        (vec!["G2-item".into()], vec!["write skew".into()])
    );
    assert_eq!(
        (&runs[1]["steps"][9]["code"], items(&runs[1]["anomalies"])),
        (&json!("40001"), &[][..])
    );
}

fn every_report_fits_80_columns() {
    for name in each(&isolab(&["list", "-f", "json"]).json()["scenarios"], "name") {
        let outcome = isolab(&["run", &name]);
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        assert!(
            outcome.stdout.lines().all(|line| line.chars().count() <= 80 && !line.contains('\x1b')),
            "{}",
            outcome.stdout
        );
    }
}

fn deny_sets_the_exit_status() {
    let queue = project_file("tests/cases/ok-queue-skip-locked.sql");
    let status =
        |scenario: &str, level: &str| isolab(&["run", scenario, "-l", level, "--deny"]).status;
    assert_eq!(
        [
            status("write-skew", "ssi"),
            status("write-skew", "si"),
            status(queue.to_str().unwrap(), "ssi")
        ],
        [0, 1, 3]
    );
}

fn diagrams_show_the_cycle_and_keep_values_text() {
    let script = isolab(&["show", "write-skew"])
        .stdout
        .replace("'bob', true", "'b\"<i>\x1b[2J', true")
        .replace("name = :session", "(name = 'alice') = (:session = 'alice')");
    let show = |format: &str| with_input(&["run", "-", "-l", "si", "-f", format], &script).stdout;
    assert!(
        show("dot").contains(r#"r0t0 -> r0t1 [label="rw doctors(b\"<i>\\u{1b}[2J)", color=red"#),
        "{}",
        show("dot")
    );
    assert!(
        show("mermaid").contains(r#"r0t0 ==>|"rw doctors(b#34;#60;i#62;"#),
        "{}",
        show("mermaid")
    );
    assert!(!show("text").contains('\x1b'));
}

fn a_spec_gets_a_verdict_for_each_permutation() {
    let session = |name: &str| {
        format!(
            "session {name}\nsetup {{ BEGIN ISOLATION LEVEL REPEATABLE READ; }}\nstep {name}w {{ SELECT count(*) FROM t; INSERT INTO t VALUES (1); }}\nstep {name}c {{ COMMIT; }}\n"
        )
    };
    let runs = json!(
        with_input(
            &["run", "-", "-f", "json"],
            format!("setup {{ CREATE TABLE t (n int); }}\n{}{}", session("a"), session("b"))
        )
        .runs()
    );
    assert_eq!(each(&runs, "verdict"), ["clean", "wrong", "wrong", "wrong", "wrong", "clean"]);
    assert_eq!(
        (&runs[0]["permutation"], &runs[0]["steps"][2]["rows"]),
        (&json!(["aw", "ac", "bw", "bc"]), &json!([["1"]]))
    );
}

fn what_is_no_cycle_is_explained(engine: &str) {
    let report = |case: &str, level: &str| {
        isolab(&[
            "run",
            project_file(&format!("tests/cases/{case}.sql")).to_str().unwrap(),
            "-e",
            engine,
            "-l",
            level,
        ])
    };
    report("foreign-key-deadlock", "rc").says(&[
        "Deadlock: worker waited for api",
        "a foreign key takes a hidden lock on pipelines",
        "api waited for worker",
        "worker was the victim",
    ]);
    report("ok-ssi-false-positive", "serializable").says(&["The abort was needless"]);
    report("quota-lock-released-early", "serializable")
        .says(&["up1 checks in one transaction and writes in another (up1#2)"]);
    report("ok-create-or-find-savepoint", "serializable")
        .says(&["NOT SERIALIZABLE", "a read that SSI does not track"]);
    report("voucher-used-twice", "rc").says(&["cart_b then re-read only shop_voucher(1)"]);
}

fn markup_in_a_scenario_stays_text() {
    for command in ["run", "matrix", "explore", "advise"] {
        for format in ["html", "markdown", "svg"]
            .into_iter()
            .filter(|format| *format != "svg" || command == "run")
        {
            let page =
                with_input(&[command, "-", "-l", "rr", "-f", format], crate::classroom::HOSTILE)
                    .stdout;
            // Markdown shows whatever is between fences as it is.
            let prose: String = page.split("\n```").step_by(2).collect();
            assert!(!page.is_empty() && !page.contains('\x1b'), "{command} {format}");
            assert!(!prose.replace("\\<", "").contains("<img"), "{command} {format}: {page}");
            assert!(format != "markdown" || !prose.contains("[link]("), "{command}: {page}");
        }
    }
}

fn stepping_shows_versions_and_locks() {
    isolab(&["run", "lost-update", "-l", "rc", "--step"]).says(&[
        "waits for",
        "started by",
        "seen by",
    ]);
}
