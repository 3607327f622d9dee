//! `explore`, and what a server makes of its findings and their fixes.

use itertools::Itertools;
use serde_json::json;

use crate::harness::Suite;
use crate::support::{Outcome, each, isolab, items, play, project_file, read, setting, with_input};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[];
        a_finding_is_the_simplest_and_replays, nothing_is_safe_by_default,
        the_answer_is_the_same_on_any_number_of_cores,
        a_bounded_search_claims_no_proof,
        sqlite_is_explored_by_running_again,
    );
    let cases =
        std::fs::read_dir(project_file("tests/cases")).unwrap().map(|entry| entry.unwrap().path());
    for path in
        cases.filter(|path| path.extension().is_some_and(|extension| extension == "sql")).sorted()
    {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        suite.add(format!("explore::confirmed_on_postgres::{name}"), &["postgres"], move || {
            confirmed_on_postgres(&read(path), name.starts_with("ok-"))
        });
    }
}

fn explore(script: &str, flags: &[&str]) -> Outcome {
    with_input(&[&["explore", "-", "-f", "json"], flags].concat(), script)
}

fn source(name: &str) -> String {
    isolab(&["show", name]).stdout
}

/// The same steps, with each session running to its end before the next begins.
fn one_after_another(script: &str) -> String {
    let label = regex_lite::Regex::new(r"(?m)^([a-z_0-9, ]+):\s").unwrap();
    let labels = label.captures_iter(script).filter(|found| &found[1] != "invariant").collect_vec();
    let starts = labels.iter().map(|found| found.get(0).unwrap().range()).collect_vec();
    let ends = starts.iter().skip(1).map(|next| next.start).chain([script.len()]);
    let blocks = labels.iter().zip(&starts).zip(ends).flat_map(|((found, own), end)| {
        found[1].split(", ").map(|name| format!("{name}: {}", &script[own.end..end])).collect_vec()
    });
    script[..starts[0].start].to_owned()
        + &blocks.sorted_by_key(|block| block.split(':').next().unwrap().to_owned()).join("")
}

fn confirmed_on_postgres(script: &str, is_correct: bool) {
    let script = one_after_another(script);
    assert_eq!(play(&script, "postgres", "rc")["verdict"], "clean");
    let engine = if script.contains("EXCLUDE USING") { "postgres" } else { "mvcc" };
    let found = explore(
        &script,
        &["-e", engine, "--confirm", "postgres", "-l", "rc", "-l", "rr", "-l", "serializable"],
    )
    .json();
    assert_eq!(each(&found["levels"], "complete"), ["true"; 3]);
    assert_eq!(items(&found["levels"][0]["findings"]).is_empty(), is_correct);
    assert!(
        items(&found["levels"])
            .iter()
            .flat_map(|level| items(&level["findings"]))
            .all(|finding| finding["confirmed"] == true),
        "{found:#}"
    );
    if !is_correct {
        // The larger ones have more orders than a test should play on a server.
        let advice = with_input(&["advise", "-", "-f", "json"], &script).json();
        for fix in items(&advice["fixes"]) {
            let there = explore(
                fix["scenario"].as_str().unwrap(),
                &[
                    "-e",
                    "postgres",
                    "-l",
                    fix["level"].as_str().unwrap(),
                    "--max-runs",
                    &setting("ISOLAB_RUNS", 25).to_string(),
                ],
            );
            assert!(
                [0, 3].contains(&there.status),
                "{} fails on PostgreSQL: {}",
                fix["summary"],
                there.stdout
            );
            println!(
                "{}: {} runs, exit {}",
                fix["summary"],
                there.json()["levels"][0]["executed"],
                there.status
            );
        }
    }
}

fn a_finding_is_the_simplest_and_replays() {
    let folder = tempfile::tempdir().unwrap();
    let script = source("write-skew") + "bystander: SELECT count(*) FROM doctors;";
    let outcome = explore(&script, &["-l", "si", "--save", folder.path().to_str().unwrap()]);
    let findings = &outcome.json()["levels"][0]["findings"];
    assert_eq!(
        (outcome.status, each(findings, "kind")),
        (1, vec!["invariant".into(), "not-serializable".into()])
    );
    let saved = read(folder.path().join("stdin-snapshot-isolation-invariant.sql"));
    assert_eq!(saved, findings[0]["scenario"].as_str().unwrap());
    let run = play(&saved, "mvcc", "si");
    assert_eq!(
        each(&run["steps"], "session").into_iter().dedup().collect_vec(),
        ["alice", "bob", "alice"]
    );
    assert_eq!(run["invariants"], json!([{"name": "Someone is on call.", "holds": false}]));
    isolab(&["explore", "write-skew", "-l", "ssi"]).says(&["safe", "all 252 orders", "40001"]);
}

fn three_doctors() -> String {
    source("write-skew")
        .replace("('bob', true)", "('bob', true), ('carol', true)")
        .replace("alice, bob:", "alice, bob, carol:")
}

fn the_answer_is_the_same_on_any_number_of_cores() {
    for bound in ["1000000", "40"] {
        assert!(
            ["1", "2", "7"]
                .iter()
                .map(|jobs| explore(&three_doctors(), &["-j", jobs, "--max-runs", bound]).stdout)
                .all_equal()
        );
    }
}

fn a_bounded_search_claims_no_proof() {
    for flags in
        [&["-l", "ssi", "--max-runs", "5"][..], &["-l", "ssi", "--max-runs", "5", "--no-prune"]]
    {
        let outcome = explore(&three_doctors(), flags);
        let level = &outcome.json()["levels"][0];
        assert_eq!(
            (outcome.status, &level["complete"], &level["interleavings"]),
            (3, &json!(false), &json!(756_756))
        );
        assert!((1..=5).contains(&level["executed"].as_u64().unwrap()));
        let text = with_input(&[&["explore", "-"], flags].concat(), three_doctors());
        text.says(&["proves nothing"]);
        assert!(!text.stdout.contains("all 756,756"));
    }
}

fn sqlite_is_explored_by_running_again() {
    let [pruned, plain] = [&[][..], &["--no-prune"]].map(|flag| {
        explore(&source("non-repeatable-read"), &[&["-e", "sqlite", "-l", "ru"], flag].concat())
            .json()["levels"][0]
            .clone()
    });
    assert_eq!(
        (&plain["executed"], &pruned["outcomes_digest"]),
        (&json!(56), &plain["outcomes_digest"])
    );
    assert_eq!(each(&pruned["findings"], "kind"), ["assertion", "not-serializable"]);
    assert!(pruned["executed"].as_u64() < Some(56));
}

pub const ACCOUNT: &str =
    "CREATE TABLE acct (id int PRIMARY KEY, bal int NOT NULL); INSERT INTO acct VALUES (1, 100);";

fn nothing_is_safe_by_default() {
    let search =
        |script: &str| with_input(&["explore", "-", "-l", "rc"], format!("{ACCOUNT} {script}"));
    let always_fails = search(
        "a, b: BEGIN; SELECT bal FROM acct; UPDATE acct SET bal = :bal - 1; INSERT INTO acct VALUES (2); COMMIT;",
    );
    always_fails.says(&["no write commits", "fails with 23502"]);
    let behind_a_queue = search("CREATE TABLE jobs (id int); INSERT INTO jobs VALUES (1), (2);
        a, b: BEGIN; SELECT id FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED; SELECT bal FROM acct; UPDATE acct SET bal = :bal + 1; COMMIT;");
    behind_a_queue.says(&["lost update"]);
    assert_eq!((always_fails.status, behind_a_queue.status), (3, 1));
    search("a, b: SELECT bal FROM acct; BEGIN; UPDATE acct SET bal = :bal - 1; COMMIT;")
        .says(&["a request is not atomic", "a value from an earlier transaction"]);
    search("a: SELECT id, bal AS id FROM acct; DELETE FROM acct WHERE id = :id;")
        .is_refused(&["two columns of one result are named `id`"]);
}
