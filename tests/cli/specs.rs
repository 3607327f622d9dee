//! A search of a `.spec` file plays the same programs as its permutations do.

use crate::support::{Outcome, with_input};

fn explore(sessions: &str, flags: &[&str]) -> Outcome {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 1);";
    let args = [&["explore", "-", "-l", "rc"], flags].concat();
    with_input(&args, format!("setup {{ {setup} }}\n{sessions}"))
}

#[test]
fn a_teardown_commits_its_transaction() {
    let session = |id: usize| {
        format!(
            "session s{id} setup {{ BEGIN; }} step r{id} {{ SELECT sum(n) FROM t; }}
            step w{id} {{ UPDATE t SET n = 0 WHERE id = {id}; }} teardown {{ COMMIT; }}\n"
        )
    };
    let outcome = explore(&[1, 2].map(session).concat(), &[]);
    assert_eq!(outcome.status, 1, "{outcome:#?}");
    outcome.says(&["write skew"]);
}

#[test]
fn a_step_is_one_transaction_after_another_has_ended() {
    let sessions = "session a step first { BEGIN; COMMIT; }
        step move { UPDATE t SET n = 0 WHERE id = 1; UPDATE t SET n = 2 WHERE id = 2; }
        session b step sum { SELECT sum(n) FROM t; }";
    explore(sessions, &["--outcomes"]).says(&["1 outcome at"]);
}

#[test]
fn two_sessions_never_become_one() {
    let sessions = r#"session "a 1" step x { SELECT 1; } session a_1 step y { SELECT 2; }"#;
    explore(sessions, &[]).is_refused(&["both be `a_1`"]);
}
