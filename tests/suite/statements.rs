//! What the lab learns of a statement from a real engine: where transactions end, and exact values.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::Suite;
use crate::support::{each, items, play, play_all, project_file, read, with_input};

pub fn register(suite: &mut Suite) {
    for engine in ["mysql", "mariadb"] {
        suite.add(
            format!("statements::transactions_end_where_{engine}_says"),
            &[engine],
            move || transactions_end_where_the_server_says(engine),
        );
    }
    for engine in
        ["postgres", "mysql", "mariadb", "mariadb,sql_mode=NO_BACKSLASH_ESCAPES", "sqlite"]
    {
        suite.add(
            format!("statements::a_variable_goes_back_as_itself_on_{engine}"),
            &[engine],
            move || a_variable_goes_back_as_itself(engine),
        );
    }
    crate::tests!(suite, &[]; sqlite_keeps_its_own_ways);
    crate::tests!(suite, &["mariadb"]; a_lock_wait_timeout_may_fire_at_any_time, the_setup_commits_without_autocommit);
}

pub fn script(name: &str) -> String {
    read(project_file(&format!("tests/engines/{name}.sql")))
}

fn transactions_end_where_the_server_says(engine: &str) {
    let expected = [
        ("lock-tables", "clean", "committed committed"),
        ("begin-lock-tables", "clean", "committed committed committed"),
        ("autocommit-on", "clean", "aborted committed"),
        ("temp-table", "clean", "aborted committed"),
        ("temp-lost-update", "wrong", "committed committed"),
        ("hash-comment", "wrong", "committed committed"),
        ("xa", "wrong", "committed committed"),
    ];
    let runs =
        play_all(&expected.map(|(name, ..)| script(&format!("mysql-{name}"))), engine, &["rr"])
            .remove(0);
    for ((name, verdict, outcomes), run) in expected.into_iter().zip(runs) {
        assert_eq!(
            (run["verdict"].as_str().unwrap(), &*each(&run["transactions"], "outcome").join(" ")),
            (verdict, outcomes),
            "{name}: {run:#}"
        );
    }
}

fn a_variable_goes_back_as_itself(engine: &str) {
    let values: &[(&str, &str)] = match engine.split(',').next().unwrap() {
        "postgres" => &[
            ("bytea", r"'\x00f0ee'"),
            ("bit(3)", "B'101'"),
            ("varbit", "B'0011'"),
            ("bit(2)[]", "'{10,01}'"),
            ("char(5)", "'ab'"),
            ("text", r"'a\b''c'"),
            ("real", "0.1"),
            ("float8", "'-0'"),
            ("float8", "1e-300"),
            ("numeric", "'NaN'"),
            ("bigint", "-9223372036854775808"),
            ("money", "12.5"),
            ("int[]", "'{1,NULL}'"),
            ("interval", "'1 mon -2 days'"),
            ("timetz", "'10:00+02'"),
            ("inet", "'10.0.0.1/8'"),
            ("jsonb", r#"'{"a": "\"\\"}'"#),
            ("int4range", "'[1,5)'"),
            ("other.mood", "'glad'"),
            ("\"char\"", "'x'"),
        ],
        "sqlite" => &[
            ("blob", "x'00f0ee'"),
            ("", "'x''00'''"),
            ("", "0.1"),
            ("", "-1e300"),
            ("real", "9e999"),
            ("", "'12'"),
            ("text", "'a' || char(0) || 'b'"),
            ("integer", "-9223372036854775807 - 1"),
        ],
        _ => &[
            ("binary(4)", "X'f0ee0001'"),
            ("varbinary(9)", "'0xf0'"),
            ("blob", "X'005c27'"),
            ("bit(1)", "1"),
            ("bit(16)", "12336"),
            ("varchar(9)", "concat('a', char(92 USING utf8mb4), 'b')"),
            ("varchar(9) COLLATE utf8mb4_bin", "'0xf0'"),
            ("float", "0.1"),
            ("double", "0.1e0 + 0.2e0"),
            ("bigint unsigned", "18446744073709551615"),
            ("decimal(9, 3)", "-1.5"),
            ("json", "'{\"a\": 1}'"),
            ("time(3)", "'-10:00:00.5'"),
            ("year", "2026"),
            ("enum('1', '0')", "'0'"),
            ("point", "point(1, 2)"),
        ],
    };
    let prelude = if engine == "postgres" {
        "CREATE SCHEMA other; CREATE TYPE other.mood AS ENUM ('glad');"
    } else {
        ""
    };
    let scripts = values.iter().map(|(ty, value)| {
        format!("{prelude} CREATE TABLE t (v {ty}, n int); INSERT INTO t VALUES ({value}, 0);
            a: BEGIN; SELECT v FROM t; UPDATE t SET v = :v, n = 1 WHERE v = :v; SELECT v FROM t; COMMIT;")
    });
    for (run, value) in
        play_all(&scripts.collect_vec(), engine, &["serializable"])[0].iter().zip(values)
    {
        let steps = &run["steps"];
        assert_eq!(
            (&steps[2]["row_count"], &steps[3]["rows"]),
            (&json!(1), &steps[1]["rows"]),
            "{value:?}: {run:#}"
        );
        // In a column with no type, the write log cannot tell text from a value that prints alike.
        let is_ambiguous = value.0.is_empty() && value.1.starts_with('\'');
        assert!(
            run["verdict"] == "clean" || (is_ambiguous && run["verdict"] == "undecided"),
            "{value:?}: {run:#}"
        );
    }
    if engine == "mariadb" {
        let flags = play(&script("mysql-bit"), engine, "rr");
        assert_eq!(
            [&flags["steps"][1]["rows"][0], &flags["steps"][4]["rows"][0]],
            [&json!(["1", "0"]), &json!(["0", "1"])]
        );
    }
}

fn sqlite_keeps_its_own_ways() {
    let run = |name: &str| play(&script(&format!("sqlite-{name}")), "sqlite", "serializable");
    for name in ["autoinc", "returning", "savepoint", "or-fail", "busy-timeout", "blob-var"] {
        assert_eq!(run(name)["verdict"], "clean", "{name}: {:#}", run(name));
    }
    assert_eq!(run("busy-timeout")["final"]["t"], json!([["1", "2"]]));
    assert_eq!(each(&run("savepoint")["transactions"], "name"), ["a", "b"]);
    let pragmas: Vec<Value> = items(&run("pragma-setup")["steps"])
        .iter()
        .map(|step| step["rows"][0][0].clone())
        .collect();
    assert_eq!(pragmas, ["delete", "0"]);
    let impatient =
        play(&script("sqlite-busy-timeout").replace("3000", "0"), "sqlite", "serializable");
    assert_eq!(
        (&impatient["steps"][4]["code"], &impatient["steps"][4]["blocked"]),
        (&json!("40001"), &json!(false))
    );
    let attach = |what: &str| {
        with_input(&["run", "-", "-e", "sqlite"], format!("ATTACH {what}; a: SELECT 1;"))
    };
    for file in ["'shop.db' AS shop", "'' || 'shop.db' AS shop", r#""shop.db" AS shop KEY ''"#] {
        attach(file).is_refused(&["another file", "--unconfined"]);
    }
    for no_file in ["':memory:' AS shop", "DATABASE '' AS shop"] {
        assert_eq!(attach(no_file).status, 0, "{no_file}");
    }
}

fn a_lock_wait_timeout_may_fire_at_any_time() {
    let script = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0); invariant: SELECT n = 2 FROM t;
        a: UPDATE t SET n = n + 1; b: SET innodb_lock_wait_timeout = 40; UPDATE t SET n = n + 1;";
    let status =
        |script: &str| with_input(&["explore", "-", "-e", "mariadb", "-l", "rr"], script).status;
    assert_eq!((status(script), status(&format!("RETRY ON 1205; {script}"))), (1, 0));
}

fn the_setup_commits_without_autocommit() {
    let run = play(
        &crate::support::isolab(&["show", "lost-update"]).stdout,
        "mariadb,autocommit=0",
        "rr",
    );
    assert_eq!(each(&run["anomalies"], "type"), ["G-single-item", "lost-update"]);
}
