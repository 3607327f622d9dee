//! The built-in InnoDB against MySQL.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::Suite;
use crate::support::{
    behaviour, each, isolab, items, play, play_all, project_file, read, with_input,
};

const LEVELS: [&str; 4] = ["ru", "rc", "rr", "serializable"];

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[];
        a_file_that_is_plainly_mysql_needs_no_engine,
        the_index_is_named_and_can_be_forced,
        what_it_lacks_is_refused_by_name,
    );
    crate::tests!(suite, &["mysql"]; reports_and_the_catalogue_run_as_on_mysql);
}

pub fn case(name: &str) -> String {
    read(project_file(&format!("tests/innodb/{name}.sql")))
}

fn reports_and_the_catalogue_run_as_on_mysql() {
    let reports = glob::glob(project_file("tests/reports/*my-*.sql").to_str().unwrap()).unwrap();
    let catalogue = each(&isolab(&["list", "-f", "json"]).json()["scenarios"], "name");
    let catalogue = catalogue
        .iter()
        .filter(|name| name.contains("deadlock") || name.contains("lock-"))
        .map(|name| isolab(&["show", name]).stdout);
    // The clock's readings would differ, and so would UUIDs.
    let scripts = reports
        .map(|path| {
            read(path.unwrap())
                .replace("NOW(3)", "'2026-01-01'")
                .replace("current_timestamp() ON UPDATE current_timestamp()", "'2026-01-01'")
                .replace("UUID()", ":session")
        })
        .chain(catalogue)
        .collect_vec();
    let [ours, theirs] =
        ["innodb", "mysql"].map(|engine| play_all(&scripts, engine, &LEVELS).concat());
    for (ours, theirs) in ours.iter().zip_eq(&theirs) {
        let view = |run: &Value| match items(&run["steps"]).iter().any(|step| step["racy"] == true)
        {
            // Either waiter may be the victim.
            true => json!(each(&run["steps"], "native_code").into_iter().sorted().collect_vec()),
            false => json!([behaviour(run), run["verdict"]]),
        };
        assert_eq!(view(ours), view(theirs), "{} at {}", ours["steps"], ours["level"]);
    }
}

fn a_file_that_is_plainly_mysql_needs_no_engine() {
    let script = case("lock-missing-row-then-insert");
    for command in ["run", "explore", "advise"] {
        let outcome = with_input(&[command, "-", "-l", "rr"], &script);
        assert_eq!(
            outcome.stderr.lines().filter(|line| line.contains("innodb")).count(),
            1,
            "{outcome:#?}"
        );
        assert_ne!(outcome.status, 2);
    }
    let quoted = "CREATE TABLE t (key varchar (10), note text); a: INSERT INTO t VALUES ('`', 'INSERT IGNORE');";
    assert_eq!(
        with_input(&["run", "-", "-l", "rc", "-f", "json"], quoted).runs()[0]["engine"],
        "mvcc"
    );
}

fn the_index_is_named_and_can_be_forced() {
    let script = |hint: &str| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, a int, b int, v int, KEY by_a (a), KEY by_b (b));
        INSERT INTO t VALUES (1, 1, 1, 0), (2, 2, 2, 0), (3, 3, 3, 0), (4, 4, 4, 0), (5, 5, 5, 0);
        x: SELECT v FROM t {hint} WHERE a = 2 AND b = 2 FOR UPDATE;"
        )
    };
    let used = |hint: &str| play(&script(hint), "innodb", "rr")["steps"][0]["indexes"][0].take();
    assert!(!used("")["close_to"].is_null());
    assert_eq!(
        used("FORCE INDEX (by_b)"),
        json!({"table": "t", "index": "by_b", "whole": false, "close_to": null})
    );
    with_input(&["run", "-", "-e", "innodb", "-l", "rr"], script(""))
        .says(&["is close", "FORCE INDEX settles it"]);
}

fn what_it_lacks_is_refused_by_name() {
    for (sql, name) in [
        ("SELECT soundex('a')", "soundex"),
        ("LOCK TABLES t WRITE", "LOCK TABLES"),
        ("SELECT @n := 1", "@n"),
        ("ALTER TABLE t ADD v int", "schema"),
    ] {
        with_input(
            &["run", "-", "-e", "innodb"],
            format!("CREATE TABLE t (id int PRIMARY KEY);\na: {sql};"),
        )
        .is_refused(&[name, "--engine mysql"]);
    }
}
