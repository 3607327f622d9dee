//! Verdicts on the ways in which applications really run: autocommit, requests, timeouts and retries.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::Suite;
use crate::support::{Outcome, each, isolab, items, play, project_file, read, with_input};

pub fn register(suite: &mut Suite) {
    for row in read(project_file("tests/verdicts/expected.tsv")).lines().skip(1) {
        let [name, engine, level, status] =
            row.split('\t').map(str::to_owned).collect_array().unwrap();
        suite.add(
            format!("verdicts::table::{name}::{engine}::{level}"),
            &[&engine.clone()],
            move || {
                let outcome = with_input(
                    &["explore", "-", "-e", &engine, "-l", &level],
                    case(name.trim_end_matches(".sql")),
                );
                assert_eq!(
                    outcome.status.to_string(),
                    status,
                    "{}{}",
                    outcome.stdout,
                    outcome.stderr
                );
            },
        );
    }
    for engine in ["postgres", "mariadb", "sqlite"] {
        suite.add(format!("verdicts::a_saved_finding_replays_on_{engine}"), &[engine], move || {
            a_saved_finding_replays(engine)
        });
        suite.add(
            format!("verdicts::a_skipped_step_is_parsed_on_{engine}"),
            &[engine],
            move || a_skipped_step_is_parsed(engine),
        );
    }
    for engine in ["mvcc", "postgres", "mariadb"] {
        suite.add(
            format!("verdicts::keys_do_not_run_backwards_on_{engine}"),
            &[engine],
            move || keys_do_not_run_backwards(engine),
        );
    }
    for engine in ["mysql", "mariadb"] {
        suite.add(format!("verdicts::get_lock_can_time_out_on_{engine}"), &[engine], move || {
            get_lock_can_time_out(engine)
        });
    }
    suite.add("verdicts::a_skipped_step_is_parsed_on_mvcc", &[], || {
        a_skipped_step_is_parsed("mvcc")
    });
    crate::tests!(suite, &[];
        a_request_is_judged_as_a_whole, a_request_is_judged_by_its_program, an_unlinked_write_names_the_flag,
        only_a_plain_rollback_leaves_a_reader_judged, a_retry_starts_from_its_begin, a_retried_deadlock_is_a_cost,
        giving_up_is_no_broken_rule, released_waiters_go_on_in_any_order, safe_says_what_it_assumed,
        one_after_another_is_said_only_if_true, a_row_that_was_read_is_not_missed, a_name_is_not_a_function,
        what_follows_a_guarded_commit_is_not_passed_over, a_stale_read_within_a_session_is_told,
        a_label_is_questioned, an_unordered_list_hides_no_anomaly,
        a_retry_that_cannot_succeed_is_not_safe, a_column_that_is_only_fetched_is_no_lost_update, one_write_may_stand_in_for_another,
        an_idle_write_excuses_only_a_conflict, a_lock_that_nobody_held_was_not_skipped, replace_overwrites_on_sqlite,
    );
    crate::tests!(suite, &["postgres"];
        a_statement_that_rereads_gets_its_edges, mvcc_locks_what_postgres_locks, a_timeout_of_any_length_is_explored,
        a_routine_is_known_by_what_it_does,
    );
}

pub fn case(name: &str) -> String {
    read(project_file(&format!("tests/verdicts/{name}.sql")))
}

const COUNTER: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, version int NOT NULL DEFAULT 0);
    INSERT INTO t (id, n) VALUES (1, 2), (2, 2);\n";

fn explore(script: &str, flags: &str) -> Outcome {
    with_input(&[&["explore", "-"], &flags.split_whitespace().collect_vec()[..]].concat(), script)
}

/// The exit status, and the kinds of finding.
#[track_caller]
fn found(script: &str, flags: &str) -> (i32, String) {
    let outcome = explore(script, &format!("{flags} -f json"));
    (outcome.status, each(&outcome.json()["levels"][0]["findings"], "kind").join(" "))
}

#[track_caller]
fn assert_finds(steps: &str, flags: &str, status: i32, kinds: &str) {
    assert_eq!(found(&format!("{COUNTER}{steps}"), flags), (status, kinds.to_owned()), "{steps}");
}

fn first_finding(script: &str, flags: &str) -> Value {
    explore(script, &format!("{flags} -f json")).json()["levels"][0]["findings"][0].take()
}

fn a_saved_finding_replays(engine: &str) {
    let script =
        "CREATE TABLE seats (guest varchar(9)); invariant: SELECT count(*) <= 1 FROM seats;
        a, b: INSERT INTO seats SELECT :session WHERE NOT EXISTS (SELECT 1 FROM seats);";
    let saved = first_finding(script, "-l rc")["scenario"].as_str().unwrap().to_owned();
    assert!(saved.ends_with("a: AUTOCOMMIT;\n"), "{saved}");
    let run = play(&saved, engine, if engine == "sqlite" { "serializable" } else { "rc" });
    // SQLite has one writer at a time, and so shows that the first statement had not committed.
    let expected = if engine == "sqlite" { (true, true) } else { (false, false) };
    assert_eq!(
        (run["invariants"][0]["holds"] == true, run["steps"][1]["blocked"] == true),
        expected,
        "{run:#}"
    );
    assert_eq!(play(script, engine, "serializable")["verdict"], "clean");
}

fn a_skipped_step_is_parsed(engine: &str) {
    let run = |script: &str| with_input(&["run", "-", "-e", engine, "-l", "serializable"], script);
    run(&case("typo-in-a-skipped-step")).is_refused(&["stok", "<stdin>:7"]);
    for (step, phrase) in [
        ("IF false THEN COMIT", "COMIT"),
        ("IF false THEN UPDATE t SET m = :n", "<stdin>:3"),
        ("IF false THEN UPDATE t SET n = :nn", "unknown variable `nn`"),
        ("IF false THEN ASSERT n > 1", "a variable starts with a colon"),
    ] {
        run(&format!("{COUNTER}a: SELECT n FROM t; {step};")).is_refused(&[phrase]);
    }
    assert_eq!(
        run(&format!("{COUNTER}a: SELECT n FROM t; IF false THEN SELECT :n + :n FROM t LIMIT :n;"))
            .status,
        0
    );
}

fn a_request_is_judged_as_a_whole() {
    let script = case("autocommit-read-then-write");
    let finding = first_finding(&script, "-l ssi");
    let run = &finding["run"];
    assert_eq!(
        (&finding["kind"], &run["serializable"], &run["atomic"]),
        (&json!("not-atomic"), &json!(true), &json!(false))
    );
    let cycle = &run["anomalies"][0]["cycle"];
    assert_eq!(
        (each(cycle, "from").join(" "), each(cycle, "kind").join(" ")),
        ("a b".into(), "rw ww".into())
    );
    assert_eq!(found(&script, "-l rc --unit transaction").0, 0);
    assert_eq!(found(&format!("UNIT transaction; {script}"), "-l rc").0, 0);
    let advice = with_input(&["advise", "-", "-f", "json"], &script).json();
    assert!(
        !each(&advice["fixes"], "summary").iter().any(|fix| fix.starts_with("Leave it")),
        "{advice:#}"
    );
    assert_finds(
        "r: SELECT n FROM t WHERE id = 1; SELECT n FROM t WHERE id = 2; w: UPDATE t SET n = n + 1;",
        "-l ssi --unit session",
        1,
        "not-atomic",
    );
}

fn a_request_is_judged_by_its_program() {
    let read = "a, b: SELECT n, version FROM t WHERE id = 1;";
    let versioned =
        "UPDATE t SET n = :n + 1, version = version + 1 WHERE id = 1 AND version = :version;";
    // The loser changes nothing, or tries again.
    assert_finds(&format!("{read} {versioned}"), "-l rc", 0, "");
    assert_finds(
        &format!(
            "invariant: SELECT n = 4 FROM t WHERE id = 1; {read} {versioned} IF :row_count = 0 THEN RETRY;"
        ),
        "-l rc",
        0,
        "",
    );
    // It goes on as if it had won.
    assert_finds(
        &format!("{read} {versioned} UPDATE t SET n = n - 1 WHERE id = 2;"),
        "-l rc",
        1,
        "not-atomic",
    );
    // Both read 2 where one would have read 1, and that makes no difference to what they do.
    assert_finds(
        &format!("{read} IF :n > 0 THEN UPDATE t SET n = n - 1 WHERE id = 1 AND n > 0;"),
        "-l rc",
        0,
        "",
    );
    // The final state is that of a serial run, but there only one would have written.
    assert_finds(
        &format!("{read} IF :n = 2 THEN UPDATE t SET n = 0 WHERE id = 1;"),
        "-l rc",
        1,
        "not-atomic",
    );
    let with_keys = "CREATE TABLE orders (id serial PRIMARY KEY, at timestamptz DEFAULT now()); CREATE TABLE lines (id serial, order_id int);
        a, b: INSERT INTO orders DEFAULT VALUES RETURNING id; INSERT INTO lines (order_id) VALUES (:id);";
    assert_finds(with_keys, "-l rc", 0, "");
}

fn an_unlinked_write_names_the_flag() {
    let script = case("autocommit-with-literals");
    explore(&script, "-l rc").says(&["undecided", "--unit session"]);
    assert_eq!(found(&script, "-l rc --unit session"), (1, "not-atomic".into()));
    assert_eq!(found(&script, "-l rc --unit transaction").0, 0);
    assert_eq!(play(&script, "mvcc", "rc")["verdict"], "undecided");
    assert_finds(
        "a, b: SELECT n FROM t WHERE id = 1; UPDATE t SET n = 7 WHERE id = 2;",
        "-l rc",
        0,
        "",
    );
    // A later write leaves no trace of the one that came between.
    assert_finds(
        "a: SELECT n FROM t WHERE id = 1; UPDATE t SET n = 7 WHERE id = 1; b: UPDATE t SET n = 7; UPDATE t SET n = 0;",
        "-l rc",
        3,
        "",
    );
}

fn only_a_plain_rollback_leaves_a_reader_judged() {
    let report = |ending: &str| {
        format!(
            "r: BEGIN; SELECT n FROM t WHERE id = 1; SELECT n FROM t WHERE id = 2; {ending} w: UPDATE t SET n = n + 1;"
        )
    };
    assert_finds(&report("ROLLBACK;"), "-l rc", 1, "not-serializable");
    assert_finds(&report(""), "-l rc", 1, "not-serializable");
    assert_finds(&report("IF true THEN ROLLBACK;"), "-l rc", 0, "");
    assert_finds(&report("INSERT INTO t VALUES (3, 3); ROLLBACK;"), "-l rc", 0, "");
}

fn a_retry_starts_from_its_begin() {
    let counter = case("counter-with-retry");
    assert_eq!((found(&counter, "-l si").0, found(&counter, "-l si --retry").0), (1, 0));
    assert_eq!(
        found(
            &counter.replace("a, b:", "RETRY ON 40001; a, b, c:").replace("= 2", "= 3"),
            "-l ssi"
        )
        .0,
        0
    );
    assert_eq!(
        found(&counter.replace("a, b:", "a: RETRY ON 40001; a, b:"), "-l si"),
        (1, "invariant".into())
    );
    let run = play(&format!(
        "{COUNTER}RETRY ON 40001; b: SELECT 10 AS step; BEGIN; SELECT n, :step + 1 AS step FROM t WHERE id = 1;
        a: UPDATE t SET n = 5; b: UPDATE t SET n = :n + :step WHERE id = 1; COMMIT;"), "mvcc", "si");
    assert_eq!(run["final"]["t"][0], json!(["1", "16", "0"]));
    assert_eq!(each(&run["transactions"], "retried"), ["false", "true", "false", "false"]);
    // A fault that shows only in the second attempt, between two of its steps.
    let careless = format!("{COUNTER}invariant: SELECT sum(n) = 7 FROM t;
        a: BEGIN; SELECT n FROM t WHERE id = 1; SELECT version FROM t WHERE id = 2; IF :version = 0 THEN UPDATE t SET version = 1 WHERE id = 2;
           IF :version = 0 THEN COMMIT; IF :version = 1 THEN UPDATE t SET n = :n + 1 WHERE id = 1; COMMIT; IF :version = 0 THEN RETRY;
        b: UPDATE t SET n = n + 2 WHERE id = 1;");
    let saved = first_finding(&careless, "-l rc")["scenario"].as_str().unwrap().to_owned();
    assert!(
        saved.contains("a: AGAIN;")
            && play(&saved, "mvcc", "rc")["invariants"][0]["holds"] == false,
        "{saved}"
    );
    for (rule, phrase) in [
        ("RETRY;", "expected RETRY ON"),
        ("RETRY ON deadlock;", "expected RETRY ON"),
        ("UNIT request;", "expected UNIT session"),
    ] {
        explore(&format!("{rule} a: SELECT 1;"), "").is_refused(&[phrase]);
    }
}

fn a_retried_deadlock_is_a_cost() {
    assert_eq!(isolab(&["explore", "deadlock", "-l", "rc"]).status, 1);
    let retried = isolab(&["explore", "deadlock", "-l", "rc", "--retry"]);
    retried.says(&["some orders cost a retry, after a deadlock (40P01)"]);
    assert!(retried.status == 0 && !retried.stdout.contains("gave up"), "{}", retried.stdout);
    isolab(&["run", "deadlock", "-l", "rc"])
        .says(&["Verdict: clean, but stopped by locks, in a deadlock"]);
}

fn giving_up_is_no_broken_rule() {
    let rule = "invariant: SELECT n = 4 FROM t WHERE id = 1; RETRY ON 55P03;";
    let script = format!(
        "{COUNTER}{rule} a, b: BEGIN; SELECT n FROM t WHERE id = 1 FOR UPDATE NOWAIT; UPDATE t SET n = :n + 1 WHERE id = 1; COMMIT;"
    );
    let outcome = explore(&script, "-l rc");
    outcome.says(&["a and b gave up in some orders"]);
    assert_eq!((outcome.status, &play(&script, "mvcc", "rc")["verdict"]), (0, &json!("clean")));
    let hopeless = format!("{COUNTER}{rule} a: SELECT 1; IF true THEN RETRY;");
    assert_eq!(found(&hopeless, "-l rc"), (3, String::new()));
    let run = play(&hopeless, "mvcc", "rc");
    assert_eq!((&run["verdict"], &run["gave_up"]), (&json!("undecided"), &json!(["a"])));
}

/// b and c wait for a, in that order or the other. Each has by then read what shows which it was.
fn released_waiters_go_on_in_any_order() {
    let script = "CREATE TABLE t (log text); INSERT INTO t VALUES (''); CREATE SEQUENCE arrivals;
        invariant: SELECT log <> '132' FROM t;
        a, b, c: UPDATE t SET log = log || (SELECT nextval('arrivals'));";
    let finding = first_finding(script, "-l rc");
    let saved = finding["scenario"].as_str().unwrap();
    assert!(finding["kind"] == "invariant" && saved.contains("WAKE;"), "{finding:#}");
    assert_eq!(play(saved, "mvcc", "rc")["final"]["t"], json!([["132"]]));
}

fn safe_says_what_it_assumed() {
    let outcome = isolab(&["explore", "write-skew", "-l", "ssi"]);
    outcome.says(&[
        "safe, but can fail",
        "alice and bob can fail with 40001",
        "for just these sessions, rows and values",
    ]);
    assert_eq!(outcome.status, 0);
    let retried =
        isolab(&["explore", "write-skew", "-l", "ssi", "--retry", "-f", "json"]).json()["levels"]
            [0]
        .take();
    assert_eq!((&retried["unretried"], &retried["retried"]), (&json!([]), &json!(["40001"])));
    assert!(!items(&retried["assumptions"]).is_empty());
    isolab(&["explore", "duplicate-username-unique", "-l", "rc"])
        .says(&["can fail with 23505", "no wait times out"]);
}

fn one_after_another_is_said_only_if_true() {
    for (name, level, code) in
        [("counter-with-retry", "si", "40001"), ("assertion-on-an-error", "rc", "23505")]
    {
        let outcome = with_input(&["run", "-", "-l", level], case(name));
        outcome.says(&[
            &format!("b failed with {code}"),
            "nothing retried it",
            "One after another, the sessions keep the rule",
        ]);
        assert!(!outcome.stdout.contains("can help"));
    }
    let run = |steps: &str| {
        with_input(
            &["run", "-", "-l", "rc"],
            format!("{COUNTER}invariant: SELECT n = 3 FROM t WHERE id = 1; {steps}"),
        )
    };
    run("a, b: UPDATE t SET n = n + 1;")
        .says(&["one after another too. No isolation level can help"]);
    run("a: UPDATE t SET n = 3; b: UPDATE t SET n = 4;")
        .says(&["as a then b, though not in every order"]);
}

fn a_row_that_was_read_is_not_missed() {
    let zeros = case("sum-of-zeros");
    for query in [
        "sum(units) FROM claims",
        "coalesce(sum(units), 0) FROM claims WHERE units >= 0",
        "max(units) > 0 FROM claims",
        "1 FROM claims HAVING sum(units) > 0",
    ] {
        let run = play(&zeros.replace("sum(units) FROM claims", query), "mvcc", "si");
        assert_eq!(each(&run["anomalies"], "type"), ["G2-item"], "{query}");
    }
    let phantom = play(&zeros.replace("FROM claims", "FROM claims WHERE units > 0"), "mvcc", "si");
    assert_eq!(each(&phantom["anomalies"], "type"), ["G2"]);
    for name in ["read-only-anomaly", "observed-transaction-vanishes"] {
        let report =
            isolab(&["run", name, "-l", "ru", "-l", "rc", "-l", "si", "-f", "json"]).stdout;
        assert!(
            report.contains("\"rw\"")
                && !report.contains("missed a row")
                && !report.contains("did not find"),
            "{name}"
        );
    }
}

fn a_name_is_not_a_function() {
    for name in ["advisory_unlocked", "pg_try_advisory_flag", "get_lock", "random", "from_now"] {
        let run = play(
            &case("column-named-like-a-function").replace("advisory_unlocked", name),
            "mvcc",
            "si",
        );
        assert_eq!(
            (each(&run["anomalies"], "type"), &run["serializable"]),
            (vec!["G2-item".into()], &json!(false)),
            "{name}"
        );
    }
}

fn a_label_is_questioned() {
    for label in ["invariants", "invarient", "Invariante", "check"] {
        let script = case("misspelt-invariant").replace("invariants:", &format!("{label}:"));
        let run = with_input(&["run", "-", "-l", "rc"], &script);
        assert!(
            run.stderr.contains("line 5") && run.stderr.contains("Did you mean `invariant:`?"),
            "{run:?}"
        );
        assert_eq!(found(&script, "-l rc").0, 3);
    }
    let warnings = |script: &str| with_input(&["run", "-", "-l", "rc"], script).stderr;
    assert!(warnings(&case("mistyped-session")).contains("Did you mean `alice:`?"));
    assert_eq!(
        warnings(&format!(
            "{COUNTER}buyer1: BEGIN; buyer2: BEGIN; buyer1: COMMIT; check: SELECT * FROM t;"
        )),
        ""
    );
}

fn what_follows_a_guarded_commit_is_not_passed_over() {
    let ends = "a: BEGIN; IF true THEN COMMIT; IF false THEN ROLLBACK;";
    assert_finds(&format!("{ends} ASSERT false;"), "-l rc", 1, "assertion");
    assert_finds(&format!("{ends} ASSERT false; COMMIT;"), "-l rc", 0, "");
    let early = "a: BEGIN; IF true THEN ROLLBACK; UPDATE t SET n = 1; IF false THEN COMMIT;";
    assert_finds(&format!("{early} ASSERT false;"), "-l rc", 1, "assertion");
    assert_finds("a: BEGIN; IF true THEN ROLLBACK; ASSERT false;", "-l rc", 0, "");
    let skipped = explore(&format!("{COUNTER}{ends} UPDATE t SET n = 1;"), "-l rc");
    skipped.says(&["this is skipped once a guarded COMMIT", "look meant to come after it"]);
    assert_eq!(skipped.status, 3);
}

fn a_stale_read_within_a_session_is_told() {
    let script = format!(
        "{COUNTER}b: BEGIN; SELECT n FROM t WHERE id = 1; UPDATE t SET n = 7 WHERE id = 2; COMMIT;
        a: UPDATE t SET n = 7 WHERE id = 1; SELECT n FROM t WHERE id = 2;"
    );
    let told = "a session's transactions change places";
    explore(&script, "-l si").says(&[told]);
    assert!(!explore(&script, "-l ssi -f json").stdout.contains(told));
}

fn an_unordered_list_hides_no_anomaly() {
    for list in [
        "array_agg(name)",
        "ARRAY(SELECT name FROM tags) WHERE true OR EXISTS (SELECT 1",
        "md5(string_agg(name, ''))",
    ] {
        let query = if list.starts_with("ARRAY") {
            format!("{list} FROM tags)")
        } else {
            format!("{list} FROM tags")
        };
        let script =
            case("ok-unordered-aggregate").replace("string_agg(name, ',') FROM tags", &query);
        assert_eq!(
            found(&script, "-l ssi"),
            (if list.starts_with("md5") { 3 } else { 0 }, String::new()),
            "{list}"
        );
    }
    assert_finds(
        "r: BEGIN; SELECT array_agg(n) FROM t; SELECT array_agg(n) FROM t; COMMIT; w: UPDATE t SET n = 3;",
        "-l rc",
        1,
        "not-serializable",
    );
}

fn a_statement_that_rereads_gets_its_edges() {
    for engine in ["mvcc", "postgres"] {
        let run = play(&case("recheck-after-a-wait"), engine, "rc");
        let cycle = &run["anomalies"][0]["cycle"];
        let edges = each(cycle, "kind")
            .into_iter()
            .zip(each(cycle, "row"))
            .map(|(kind, row)| format!("{kind} {row}"));
        assert_eq!(
            (edges.sorted().join(", "), &run["partial_graph"]),
            ("rw bids(2), ww bids(1)".into(), &json!(false))
        );
    }
}

/// What a query locks is read off by a second session, which skips the locked rows.
fn mvcc_locks_what_postgres_locks() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 30), (2, 20), (3, 10);
        CREATE TABLE u (id int); INSERT INTO u VALUES (2); CREATE VIEW v AS SELECT * FROM t FOR UPDATE;";
    let certain = [
        "SELECT * FROM (SELECT * FROM t FOR UPDATE) s WHERE n = 20",
        "SELECT count(*) FROM (SELECT id, n + 1 AS m FROM t ORDER BY n FOR UPDATE) s WHERE m > 15",
        "SELECT * FROM (SELECT * FROM (SELECT * FROM t FOR UPDATE) a ORDER BY n) b WHERE id = 3",
        "SELECT * FROM (SELECT * FROM t ORDER BY id LIMIT 2 FOR UPDATE) s WHERE n = 20",
        "SELECT * FROM (SELECT * FROM t ORDER BY n FOR UPDATE) s LIMIT 1",
        "SELECT * FROM v WHERE id = (SELECT id FROM u)",
        "SELECT * FROM v JOIN u USING (id) WHERE u.id = 2",
        "WITH c AS (SELECT * FROM t FOR UPDATE) SELECT * FROM c WHERE id = 2",
        "WITH c AS (SELECT * FROM v) SELECT * FROM c WHERE id = 2",
        "WITH c AS (SELECT * FROM t ORDER BY n FOR UPDATE) SELECT * FROM c LIMIT 2",
        "WITH c AS (SELECT * FROM t FOR UPDATE) SELECT 1",
        "SELECT 1 WHERE EXISTS (SELECT FROM t ORDER BY id FOR UPDATE)",
        "WITH c AS (SELECT id FROM t ORDER BY n LIMIT 1 FOR UPDATE) UPDATE t SET n = 0 FROM c WHERE t.id = c.id",
        "UPDATE t SET n = 0 WHERE id IN (SELECT id FROM t WHERE n > 15 FOR UPDATE)",
    ];
    let uncertain = [
        "SELECT * FROM u JOIN v USING (id)",
        "SELECT * FROM u WHERE id IN (SELECT id FROM t FOR UPDATE)",
        "SELECT * FROM (SELECT * FROM t ORDER BY id FOR UPDATE) s ORDER BY id LIMIT 1",
        "SELECT * FROM (SELECT id, count(*) FROM v GROUP BY id) s WHERE id = 1",
    ];
    let script = |query: &&str| {
        format!(
            "{setup} a: BEGIN; {query}; b: SELECT id FROM t ORDER BY id FOR UPDATE SKIP LOCKED; a: COMMIT;"
        )
    };
    let mut scripts = certain.iter().map(script).collect_vec();
    let advisory = read(project_file("tests/engines/mvcc-advisory-order.sql"));
    scripts.push(advisory.replace(
        "pg_try_advisory_xact_lock(id) AND n = 2",
        "n = 2 AND pg_try_advisory_xact_lock(1, id)",
    ));
    scripts.push(advisory);
    let [ours, theirs] = ["mvcc", "postgres"]
        .map(|engine| crate::support::play_all(&scripts, engine, &["rc"]).remove(0));
    for ((ours, theirs), script) in ours.iter().zip(&theirs).zip(&scripts) {
        assert_eq!(ours["steps"][2]["rows"], theirs["steps"][2]["rows"], "{script}");
        assert!(!ours.to_string().contains("depends on the plan"), "{script}");
    }
    for query in uncertain {
        let outcome = explore(&format!("{setup} a, b: {query};"), "-l rc");
        outcome.says(&["depends on the plan"]);
        assert_eq!(outcome.status, 3, "{query}");
    }
}

fn a_timeout_of_any_length_is_explored() {
    for (setting, code) in [
        ("lock_timeout = 1", "55P03"),
        ("lock_timeout = '10min'", "55P03"),
        ("statement_timeout = '5s'", "57014"),
    ] {
        let script = format!(
            "{COUNTER}a: UPDATE t SET n = 5; b: SET {setting}; UPDATE t SET n = n + 1 WHERE id = 1;"
        );
        let [ours, theirs] = ["mvcc", "postgres"]
            .map(|engine| explore(&script, &format!("-e {engine} -l rc -f json")));
        let view = |outcome: &Outcome| {
            let level = &outcome.json()["levels"][0];
            (outcome.status, level["unretried"].clone(), level["outcomes_digest"].clone())
        };
        assert_eq!((view(&ours), &view(&ours).1), (view(&theirs), &json!([code])));
    }
}

fn a_routine_is_known_by_what_it_does() {
    let routines = "CREATE FUNCTION peek(which int) RETURNS int LANGUAGE sql AS 'SELECT n FROM t WHERE id = which';
        CREATE FUNCTION bump() RETURNS void LANGUAGE plpgsql AS $$ DECLARE old int := peek(1); BEGIN UPDATE t SET n = old + 1 WHERE id = 1; END $$;
        CREATE PROCEDURE twice() LANGUAGE plpgsql AS $$ BEGIN UPDATE t SET n = n + 1; COMMIT; UPDATE t SET n = n + 1; END $$;";
    let flags = "-e postgres -l rc";
    assert_finds(&format!("{routines} a, b: SELECT bump();"), flags, 1, "not-serializable");
    assert_finds(
        &format!(
            "{routines} r: BEGIN; SELECT peek(1); SELECT peek(2); ROLLBACK; w: UPDATE t SET n = 3;"
        ),
        flags,
        1,
        "not-serializable",
    );
    assert_finds(&format!("{routines} a, b: CALL twice();"), flags, 3, "");
    let impatient = "CREATE FUNCTION bump() RETURNS void LANGUAGE sql SET lock_timeout = '20s' AS 'UPDATE t SET n = n + 1';";
    explore(&format!("{COUNTER}{impatient} a, b: SELECT bump();"), flags)
        .says(&["undecided", "a timeout of its own"]);
}

fn a_retry_that_cannot_succeed_is_not_safe() {
    let checked = "UPDATE t SET n = :n + 1, version = version + 1 WHERE id = 1 AND version = :version; IF :row_count = 0 THEN RETRY;";
    let read = "SELECT n, version FROM t WHERE id = 1;";
    assert_finds(&format!("a, b: BEGIN; {read} {checked} COMMIT;"), "-l rc", 0, "");
    let stale = format!("{COUNTER}a, b: {read} BEGIN; {checked} COMMIT;");
    explore(&stale, "-l rc").says(&["undecided", "can never succeed"]);
    let advice = with_input(&["advise", "-", "-f", "json"], &stale).json();
    assert!(!advice["fixes"].to_string().contains("Leave it"), "{advice}");
    // Only the INSERT is sent again, and the second charge stands.
    let charge = "RETRY ON 23505; a, b: SELECT count(*) AS seen FROM t WHERE id = 3;
        IF :seen = 0 THEN UPDATE t SET n = n - 1 WHERE id = 1; IF :seen = 0 THEN INSERT INTO t VALUES (3, 0);";
    assert_finds(charge, "-l rc", 3, "");
}

fn keys_do_not_run_backwards(engine: &str) {
    let key = if engine == "mariadb" { "int AUTO_INCREMENT" } else { "serial" };
    let is_atomic = |steps: &str| {
        let script = format!(
            "CREATE TABLE orders (id {key} PRIMARY KEY, who text, at timestamp(6) DEFAULT current_timestamp(6)); CREATE TABLE items (id int, who text);
            CREATE TABLE stock (n int); INSERT INTO stock VALUES (2); UNIT session;
            a, b: INSERT INTO orders (who) VALUES (:session) RETURNING id; {steps}"
        );
        play(&script, engine, "rc")["atomic"].take()
    };
    assert_eq!(
        is_atomic("SELECT max(id) AS id FROM orders; INSERT INTO items VALUES (:id, :session);"),
        false
    );
    // Here b must come first though it has the higher key, and nothing hangs on that.
    assert_eq!(
        is_atomic(
            "b: UPDATE stock SET n = n * 5; a: UPDATE stock SET n = n - 1; a, b: INSERT INTO items VALUES (:id, :session);"
        ),
        true
    );
    if engine == "mvcc" {
        assert_eq!(
            is_atomic(
                "SELECT who FROM orders ORDER BY at DESC LIMIT 1; INSERT INTO items VALUES (0, :session || :who);"
            ),
            false
        );
    }
}

fn a_column_that_is_only_fetched_is_no_lost_update() {
    let fetch = "SELECT * FROM t WHERE id = 1;";
    assert_finds(&format!("a, b: {fetch} UPDATE t SET n = n + 1 WHERE id = :id;"), "-l rc", 0, "");
    let apart = format!(
        "a: {fetch} UPDATE t SET n = 7 WHERE id = :id; b: {fetch} UPDATE t SET version = 7 WHERE id = :id;"
    );
    assert_finds(&apart, "-l rc", 0, "");
    assert_finds(&apart, "-l rc --unit session", 1, "not-atomic");
    // The 3 may have been worked out from the 2 that was read.
    for read in [fetch, "SELECT id, n AS old FROM t WHERE id = 1;"] {
        explore(&format!("{COUNTER}a, b: {read} UPDATE t SET n = 3 WHERE id = :id;"), "-l rc")
            .says(&["undecided", "--unit session"]);
    }
}

fn one_write_may_stand_in_for_another() {
    let (update, insert) = (
        "UPDATE t SET n = n + 1 WHERE id = 3;",
        "IF :row_count = 0 THEN INSERT INTO t VALUES (3, 1)",
    );
    assert_finds(
        &format!("a, b: {update} {insert} ON CONFLICT (id) DO UPDATE SET n = t.n + 1;"),
        "-l rc",
        0,
        "",
    );
    let handled = explore(
        &format!("{COUNTER}a, b: {update} {insert}; IF :error = '23505' THEN {update}"),
        "-l rc",
    );
    assert_eq!(handled.status, 0);
    handled.says(&["A guard tests :error"]);
    assert_finds(
        &format!("a, b: {update} {insert} ON CONFLICT (id) DO UPDATE SET n = 1;"),
        "-l rc",
        1,
        "not-atomic",
    );
    explore(&format!("{COUNTER}a, b: {update} {insert} ON CONFLICT DO NOTHING;"), "-l rc")
        .says(&["can lose a race and change nothing, with no error"]);
}

fn an_idle_write_excuses_only_a_conflict() {
    let report = "CREATE TABLE cache (k int); w: UPDATE t SET n = n + 1; r: DELETE FROM cache; SELECT n FROM t WHERE id = 1; SELECT n FROM t WHERE id = 2;";
    assert_finds(report, "-l rc --unit session", 1, "not-atomic");
}

fn a_lock_that_nobody_held_was_not_skipped() {
    let take = "SELECT id FROM t WHERE n = 2 AND id = 1 FOR UPDATE SKIP LOCKED; IF :id IS NOT NULL THEN UPDATE t SET n = 0 WHERE id = :id;";
    assert_finds(&format!("a, b: {take}"), "-l rc", 1, "not-atomic");
}

fn replace_overwrites_on_sqlite() {
    let replace = |value: &str| {
        format!(
            "a, b: SELECT n FROM t WHERE id = 1; INSERT OR REPLACE INTO t (id, n) VALUES (1, {value});"
        )
    };
    assert_finds(&replace(":n + 1"), "-e sqlite -l serializable", 1, "not-atomic");
    assert_finds(&replace("3"), "-e sqlite -l serializable", 3, "");
}

fn get_lock_can_time_out(engine: &str) {
    let script = |work: &str| {
        format!(
            "a, b: SELECT GET_LOCK('k', 60) AS got; {work}; IF :got = 1 THEN SELECT RELEASE_LOCK('k');"
        )
    };
    let flags = format!("-e {engine} -l rc");
    assert_finds(&script("ASSERT :got = 1"), &flags, 1, "assertion");
    assert_finds(&script("IF :got = 1 THEN SELECT n FROM t WHERE id = 1"), &flags, 0, "");
}
