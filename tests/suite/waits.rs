//! Waits, told lock by lock on every engine.

use serde_json::json;

use crate::harness::Suite;
use crate::innodb::case;
use crate::support::{isolab, play, with_input};

pub fn register(suite: &mut Suite) {
    for engine in ["innodb", "mysql", "mariadb"] {
        suite.add(format!("waits::name_their_locks::{engine}"), &[engine], move || {
            waits_name_their_locks(engine)
        });
    }
    for engine in ["mvcc", "postgres"] {
        suite.add(format!("waits::name_their_locks::{engine}"), &[engine], move || {
            postgres_waits_name_their_locks(engine)
        });
    }
}

fn waits_name_their_locks(engine: &str) {
    let report = |name: &str| with_input(&["run", "-", "-e", engine, "-l", "rr"], case(name));
    report("lock-missing-row-then-insert").says(&[
        "needs the gap before 40 in wallets.uk_user",
        "a has held an exclusive lock on that gap since step 2, when its FOR UPDATE found no row",
        "Deadlock: b is the victim",
    ]);
    report("child-insert-then-parent-update").says(&[
        "needs an exclusive lock on the record 1 in posts.PRIMARY",
        "has held a shared lock on that record since step 4",
        "foreign key",
    ]);
    let wait = play(&case("lock-missing-row-then-insert"), engine, "rr")["steps"][4]["wait"].take();
    assert_eq!(
        [&wait["table"], &wait["index"], &wait["kind"], &wait["blocked_by"]],
        [
            &json!("wallets"),
            &json!("uk_user"),
            &json!("insert-intention"),
            &json!([{"session": "b", "step": 3, "mode": "exclusive", "kind": "gap", "granted": true}])
        ]
    );
    isolab(&["run", "stale-snapshot-after-lock", "-e", engine, "-l", "rr"])
        .says(&["read from the snapshot that step 4 fixed"]);
}

fn postgres_waits_name_their_locks(engine: &str) {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0);";
    let cases = [
        (
            "SELECT v FROM t WHERE id = 1 FOR SHARE",
            "UPDATE t SET v = 1 WHERE id = 1",
            "row",
            "FOR NO KEY UPDATE",
        ),
        ("LOCK TABLE t IN SHARE MODE", "DELETE FROM t", "table", "ROW EXCLUSIVE"),
    ];
    for (holds, wants, kind, mode) in cases {
        let script = format!("{setup} a: BEGIN; SELECT 1; {holds}; b: {wants}; a: COMMIT;");
        let wait = play(&script, engine, "rc")["steps"][3]["wait"].take();
        assert_eq!(
            [
                &wait["table"],
                &wait["kind"],
                &wait["mode"],
                &wait["blocked_by"][0]["session"],
                &wait["blocked_by"][0]["step"]
            ],
            [&json!("t"), &json!(kind), &json!(mode), &json!("a"), &json!(2)]
        );
    }
    isolab(&["run", "deadlock", "-e", engine, "-l", "rc"]).says(&[
        "Deadlock: bob is the victim",
        "since step 3",
        "since step 4",
    ]);
    isolab(&["run", "stale-snapshot-after-lock", "-e", engine, "-l", "rr"])
        .says(&["read from the snapshot that step 4 fixed"]);
}
