//! `advise`.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::explore::ACCOUNT;
use crate::harness::Suite;
use crate::support::{each, isolab, items, project_file, read, with_input};

/// A file, its engine and level, the fix that people used, and the lowest place that it may take.
const REPORTED: [(&str, &str, &str, &str, usize); 12] = [
    ("reports/my-gap-lock-missing-row", "mysql", "rr", "no-gap-lock", 3),
    ("reports/my-gap-lock-same-key", "mysql", "rr", "insert-or-ignore", 3),
    ("reports/my-fk-share-then-update", "mysql", "rr", "lock-first", 3),
    ("reports/my-three-inserts-one-rollback", "mysql", "rr", "retry", 3),
    ("reports/pg-function-sums-before-lock", "mvcc", "rc", "lock-first", 3),
    ("reports/pg-merge-is-not-upsert", "mvcc", "rc", "upsert", 3),
    ("reports/pg-migration-deadlocks-with-reader", "mvcc", "rc", "table-order", 3),
    ("reports/ok-pg-serializable-with-retry", "mvcc", "serializable", "nothing", 1),
    ("reports/sqlite-deferred-upgrade-busy", "sqlite", "serializable", "begin-immediate", 3),
    ("reports/sqlite-deferred-upgrade-asserted", "sqlite", "serializable", "begin-immediate", 3),
    ("verdicts/one-open-cart", "mvcc", "rc", "partial-index", 1),
    ("verdicts/autocommit-read-then-write", "mvcc", "rc", "atomic-update", 1),
];

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[];
        advice_for_write_skew_and_double_booking,
        advice_says_why_nothing_helps,
        advice_fits_the_rule_and_not_the_values,
        one_transaction_may_be_enough_to_raise,
        three_are_shown_with_their_spellings,
        a_retry_is_spelt_for_its_own_error,
        a_fix_says_what_else_it_was_tried_on,
        a_state_narrows_a_unique_index,
    );
    for (file, engine, level, kind, place) in REPORTED {
        suite.add(format!("advice::has_the_fix_that_people_used::{file}"), &[engine], move || {
            let advice = advise(
                &read(project_file(&format!("tests/{file}.sql"))),
                &["-e", engine, "-l", level, "--max-runs", "300"],
            );
            let fixes = items(&advice["fixes"]);
            assert!(
                fixes.iter().take(place).any(|fix| fix["kinds"][0] == kind),
                "{:?}",
                each(&advice["fixes"], "summary")
            );
            for trial in fixes.iter().chain(items(&advice["rejected"])) {
                assert_ne!(trial["level"], "read-uncommitted");
                assert!(
                    engine != "sqlite" || !trial["diff"].to_string().contains("FOR "),
                    "{trial}"
                );
            }
        });
    }
}

fn advise(script: &str, flags: &[&str]) -> Value {
    with_input(&[&["advise", "-", "-f", "json"], flags].concat(), script).json()
}

fn three_are_shown_with_their_spellings() {
    let [brief, verbose] = [&[][..], &["--verbose"]]
        .map(|flags| isolab(&[&["advise", "lost-update"], flags].concat()));
    brief.says(&["3. ", "Django", "Rails", "SQLAlchemy", "Prisma", "--verbose has the rest"]);
    assert!(!brief.stdout.contains(" 4.  ") && verbose.stdout.contains(" 4.  "));
}

fn a_retry_is_spelt_for_its_own_error() {
    let advice = advise(&read(project_file("tests/reports/pg-merge-is-not-upsert.sql")), &[]);
    let retries =
        items(&advice["fixes"]).iter().filter(|fix| fix["kinds"].to_string().contains("retry"));
    let spellings = retries.exactly_one().ok().unwrap()["spellings"].to_string();
    assert!(
        spellings.contains("IntegrityError") && !spellings.contains("OperationalError"),
        "{spellings}"
    );
}

fn a_fix_says_what_else_it_was_tried_on() {
    let advice = advise(&read(project_file("tests/verdicts/autocommit-read-then-write.sql")), &[]);
    let tried = each(&advice["fixes"][0]["variations"], "with");
    assert!(tried[0].ends_with("doubled") && tried[1].starts_with("other amounts"), "{tried:?}");
}

fn advice_for_write_skew_and_double_booking() {
    let advice = isolab(&["advise", "write-skew", "-f", "json"]).json();
    let fixes = items(&advice["fixes"]);
    assert!(
        fixes[0]["level"] == "read-committed"
            && fixes[0]["diff"].as_str().unwrap().contains("FOR UPDATE")
    );
    assert!(
        fixes
            .iter()
            .any(|fix| fix["level"] == "serializable" && fix["retry_on"] == json!(["40001"]))
    );
    assert_eq!(
        BTreeSet::from_iter(each(&advice["fixes"], "level")),
        BTreeSet::from(["read-committed".into(), "serializable".into()])
    );
    isolab(&["advise", "double-booking", "--verbose"]).says(&[
        "Lock the parent row in rooms",
        "✗ Add FOR UPDATE",
        "The result is empty, so there is no row to lock",
    ]);
    isolab(&["advise", "duplicate-username"])
        .says(&["1. Add a unique index on users (username)", "retry on 23505"]);
    isolab(&["advise", "deadlock"]).says(&["1. Lock the rows in one order"]);
    let case = |name: &str| {
        with_input(&["advise", "-"], read(project_file(&format!("tests/cases/{name}.sql"))))
    };
    case("foreign-key-deadlock").says(&["1. Use FOR NO KEY UPDATE"]);
    case("ok-lock-parent-then-count")
        .says(&["1. Leave it as it is, at read committed", "✗ Run everything at repeatable read"]);
}

fn a_state_narrows_a_unique_index() {
    let first_fix = |script: &str| {
        with_input(&["advise", "-", "-f", "json"], script).json()["fixes"][0]["summary"].take()
    };
    let carts = read(project_file("tests/verdicts/one-open-cart.sql"));
    assert_eq!(
        first_fix(&carts),
        "Add a partial unique index on carts (customer) WHERE status = 'open'"
    );
    let flagged = carts
        .replace("status text", "open boolean")
        .replace("status = 'open'", "open")
        .replace("status", "open");
    assert_eq!(
        first_fix(&flagged.replace("'open'", "true").replace("'paid'", "false")),
        "Add a partial unique index on carts (customer) WHERE open"
    );
}

fn advice_says_why_nothing_helps() {
    let script = format!(
        "{ACCOUNT} invariant: SELECT bal > 0 FROM acct; a, b: UPDATE acct SET bal = bal / 20;"
    );
    let outcome = with_input(&["advise", "-"], script);
    assert_eq!(outcome.status, 1);
    outcome.says(&["Nothing that was tried helps", "Even at serializable"]);
}

fn one_transaction_may_be_enough_to_raise() {
    isolab(&["advise", "read-skew"])
        .says(&["Run only auditor at repeatable read", "BEGIN ISOLATION LEVEL REPEATABLE READ"]);
}

fn advice_fits_the_rule_and_not_the_values() {
    let fixes = |script: &str| {
        with_input(&["advise", "-", "-f", "json"], format!("{ACCOUNT} {script}")).json()["fixes"]
            .take()
    };
    let entries =
        "CREATE TABLE entries (acct int REFERENCES acct, amount int, email text, gone date);";
    let has = |fixes: &serde_json::Value, field: &str, text: &str| {
        each(fixes, field).iter().any(|fix| fix.contains(text))
    };
    let by_sum = fixes(&format!("{entries} a, b: BEGIN; SELECT false AS locked; SELECT sum(amount) FROM entries WHERE acct = 1;
        IF :sum IS NULL AND NOT :locked THEN INSERT INTO entries VALUES (1, 60); COMMIT;"));
    assert!(
        !has(&by_sum, "summary", "unique")
            && has(&by_sum, "scenario", "SELECT 1 AS locked_row FROM acct"),
        "{by_sum:#}"
    );
    let by_key = fixes(&format!("{entries} a, b: BEGIN; SELECT count(*) FROM entries WHERE lower(entries.email) = lower('A') AND gone IS NULL;
        IF :count = 0 THEN INSERT INTO entries (amount, email) VALUES (5, 'a'); COMMIT;"));
    assert_eq!(
        by_key[0]["summary"],
        "Add a partial unique index on entries (lower(email)) WHERE gone IS NULL"
    );
    let joined = fixes(&format!(
        "{entries} a, b: BEGIN; SELECT bal FROM acct x LEFT JOIN entries ON acct = id; UPDATE acct SET bal = :bal - 1; COMMIT;"
    ));
    assert!(has(&joined, "scenario", "FOR UPDATE OF x"), "{joined:#}");
    let parent = fixes(&format!("{entries} a, b: BEGIN; a: SELECT count(*) FROM entries WHERE acct = 1; b: SELECT id FROM acct WHERE id = 1 AND bal > 0;
        a: IF :count = 0 THEN UPDATE acct SET bal = 0; b: IF :id = 1 THEN INSERT INTO entries VALUES (1); a, b: COMMIT;"));
    assert!(has(&parent, "summary", "Lock the parent row"), "{parent:#}");
}
