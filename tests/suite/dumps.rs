//! Dumps as the real tools write them, and what becomes of the parts that mvcc cannot model.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::Suite;
use crate::postgres::Server;
use crate::support::{
    Outcome, SHARED_LEVELS, behaviour, corpus_file, damaged, isolab, play_all, project_file, read,
    setting, with_input,
};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &["postgres", "openssl"]; each_form_of_pg_dump_loads_as_it_is);
    crate::tests!(suite, &["postgres"]; reported_races_run_as_on_postgres, an_edge_names_its_function_or_trigger, a_dump_may_change_its_search_path_and_back);
    crate::tests!(suite, &[]; what_is_set_aside_is_refused_only_when_reached, a_dump_of_sqlite_loads, a_dump_is_not_misread, a_saved_finding_moves_with_its_dump, a_damaged_dump_gives_a_run_or_an_error);
    crate::tests!(suite, &["postgres", "corpus"]; sample_schemas_race_as_on_postgres);
    suite.add(
        "dumps::the_sample_schema_of_mysql_loads",
        &["mariadb", "corpus"],
        the_sample_schema_of_mysql_loads,
    );
}

fn run_on(dump: &Path, engine: &str, steps: &str, format: &str) -> Outcome {
    with_input(
        &["run", "-", "-e", engine, "-l", "rc", "-f", format, "--setup", dump.to_str().unwrap()],
        steps,
    )
}

fn each_form_of_pg_dump_loads_as_it_is() {
    let server = Server::start();
    server.sql(&read(project_file("tests/dumps/bank.sql")));
    let steps = "a, b: BEGIN; SELECT balance, note, photo FROM bank.accounts WHERE id = 1;
        a: UPDATE bank.accounts SET balance = :balance - 1 WHERE id = 1; COMMIT;
        b: UPDATE bank.accounts SET balance = :balance - 2 WHERE id = 1; INSERT INTO bank.accounts (balance) VALUES (3) RETURNING id; COMMIT;
        a: UPDATE bank.accounts SET balance = -1;";
    let dump = server.folder().join("dump.sql");
    for flags in [
        &[][..],
        &["--create", "--clean", "--if-exists"],
        &["--column-inserts"],
        &["--clean", "--inserts", "--quote-all-identifiers"],
    ] {
        let text = server.client("pg_dump", flags).stdout;
        std::fs::write(&dump, &text).unwrap();
        let [ours, theirs] = ["mvcc", &server.url("admin")]
            .map(|engine| run_on(&dump, engine, steps, "json").runs().remove(0));
        assert_eq!(behaviour(&ours), behaviour(&theirs), "{flags:?}");
        assert_eq!(ours["steps"][2]["rows"], json!([["10", "tab\tline\n\\. 'q'; \\N", "\\x00ff"]]));
        assert_eq!(ours["final"]["audit"], json!([["1", "10", "9"], ["2", "9", "8"]]));
        let pasted = with_input(&["run", "-", "-l", "rc"], text + steps);
        pasted.says(&["about owners and grants", "lost update"]);
    }
    assert_eq!(server.sql("SELECT balance, name FROM bank.accounts, doctors"), "10|zoe");
    for format in ["custom", "tar"] {
        server.client("pg_dump", &["--format", format, "--file", "archive"]);
        run_on(&server.folder().join("archive"), "mvcc", steps, "text")
            .is_refused(&["pg_restore --file"]);
    }
}

fn what_is_set_aside_is_refused_only_when_reached() {
    let play = |steps: &str| run_on(&project_file("tests/dumps/bank.sql"), "mvcc", steps, "text");
    assert_eq!(play("a: SELECT count(*) FROM frozen; SELECT id, place FROM branches; INSERT INTO frozen VALUES (2);").status, 0);
    play("a: SELECT * FROM events; DELETE FROM frozen; INSERT INTO branches VALUES (2, NULL); SELECT id FROM branches WHERE place <@ box '0,0,1,1';")
        .is_refused(&["events", "the rule keep", "dynamic", "--engine postgres"]);
    with_input(&["run", "-", "-e", "mvcc"], "CREATE TABLE `t` (n int); a: SELECT 1;")
        .is_refused(&["--engine innodb, mysql"]);
}

fn a_dump_of_sqlite_loads() {
    let dump = "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;
CREATE TABLE child (parent integer REFERENCES parent, note text);
INSERT INTO child VALUES(1,replace('a\\nb','\\n',char(10)));
CREATE TABLE IF NOT EXISTS \"parent\" (id integer PRIMARY KEY AUTOINCREMENT);
INSERT INTO parent VALUES(1);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('parent',7);
CREATE TRIGGER first AFTER INSERT ON parent BEGIN INSERT INTO child VALUES (NEW.id, 'new'); END;
COMMIT;
a: INSERT INTO parent DEFAULT VALUES; INSERT INTO child VALUES (99, NULL);";
    let run = crate::support::play(dump, "sqlite", "serializable");
    assert_eq!(run["final"]["child"], json!([["1", "a\nb"], ["8", "new"]]));
}

fn a_damaged_dump_gives_a_run_or_an_error() {
    let dump = format!(
        "-- PostgreSQL database dump\n{}COPY frozen (n) FROM stdin;\n3\n\\N\n\\.\n",
        read(project_file("tests/dumps/bank.sql"))
    );
    let pieces = [
        "'", "$$", ";", "(", ")", "\n", "\\", "é", "/*", " END ", " BEGIN ", "COPY ", ".", ",",
        " IF ", "/*!",
    ];
    for text in damaged(&[dump], &pieces, setting("ISOLAB_PROGRAMS", 200)) {
        let steps = b"\na: UPDATE bank.accounts SET balance = 1; SELECT * FROM frozen;";
        let outcome = with_input(&["run", "-", "-l", "rc"], [&text[..], steps].concat());
        assert!(
            [0, 2].contains(&outcome.status),
            "{}: {outcome:#?}",
            String::from_utf8_lossy(&text)
        );
    }
}

fn reported_races_run_as_on_postgres() {
    let files = glob::glob(project_file("tests/reports/*pg-*.sql").to_str().unwrap()).unwrap();
    let scripts = files.map(|file| read(file.unwrap())).collect_vec();
    let [ours, theirs] =
        ["mvcc", "postgres"].map(|engine| play_all(&scripts, engine, &SHARED_LEVELS).concat());
    // Each engine has its own clock and its own UUIDs.
    let chance =
        regex_lite::Regex::new(r"\d{4}-\d\d-\d\d [\d:.]+|\w{8}-\w{4}-4\w{3}-\w{4}-\w{12}").unwrap();
    let view = |run: &Value| {
        (
            chance.replace_all(&behaviour(run).to_string(), "?").into_owned(),
            run["serializable"].clone(),
        )
    };
    assert_eq!(ours.iter().map(view).collect_vec(), theirs.iter().map(view).collect_vec());
    let capped = read(project_file("tests/reports/pg-function-sums-before-lock.sql"));
    with_input(&["explore", "-", "-l", "rc"], capped).says(&["an invariant breaks"]);
}

fn an_edge_names_its_function_or_trigger() {
    let script = "CREATE TABLE seats (id int PRIMARY KEY);
        CREATE FUNCTION limited() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF (SELECT count(*) FROM seats) > 0 THEN RAISE 'full'; END IF; RETURN NEW; END $$;
        CREATE TRIGGER one_only BEFORE INSERT ON seats FOR EACH ROW EXECUTE FUNCTION limited();
        CREATE FUNCTION book(int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seats VALUES ($1); END $$;
        a, b: BEGIN; a: INSERT INTO seats VALUES (1); b: SELECT book(2); a, b: COMMIT;";
    for engine in ["mvcc", "postgres"] {
        with_input(&["run", "-", "-l", "rr", "-e", engine], script).says(&[
            "a's search at step 3 (inside the trigger one_only) missed",
            "at step 4 (inside the function book), so a must",
        ]);
    }
}

/// A trigger sets `last_update` from each engine's own clock.
fn sample_schemas_race_as_on_postgres() {
    let steps = "INSERT INTO actor (first_name, last_name, last_update) VALUES ('A', 'B', '2001-01-01');
        a, b: BEGIN; SELECT actor_id, first_name FROM actor;
        a, b: UPDATE actor SET first_name = :first_name || :session WHERE actor_id = :actor_id RETURNING first_name, last_update > '2002-01-01' AS touched;
        a, b: COMMIT;";
    for name in ["pagila", "sakila"] {
        let dump = corpus_file(&format!("applications/schemas/{name}.sql"));
        let [ours, theirs] = ["mvcc", "postgres"]
            .map(|engine| run_on(&dump, engine, steps, "json").runs().remove(0));
        assert_eq!(
            (&behaviour(&ours)["steps"], &ours["edges"].as_array().map(Vec::len)),
            (&behaviour(&theirs)["steps"], &theirs["edges"].as_array().map(Vec::len))
        );
        assert_eq!(
            (&ours["steps"][5]["rows"], &ours["serializable"]),
            (&json!([["Ab", "t"]]), &json!(false))
        );
    }
}

fn the_sample_schema_of_mysql_loads() {
    let steps = "INSERT INTO language (language_id, name) VALUES (1, 'English');
        a: INSERT INTO film (film_id, title, language_id) VALUES (1, 'Up', 1); SELECT title FROM film_text;";
    let run =
        run_on(&corpus_file("applications/schemas/sakila-mysql.sql"), "mariadb", steps, "json")
            .runs()
            .remove(0);
    assert_eq!(run["steps"][1]["rows"], json!([["Up"]]));
}

fn a_saved_finding_moves_with_its_dump() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::create_dir(path("here")).unwrap();
    std::fs::write(path("here/dump.sql"), "CREATE TABLE t (n int); INSERT INTO t VALUES (0);")
        .unwrap();
    let steps = "a, b: BEGIN; SELECT n FROM t; UPDATE t SET n = :n + 1; COMMIT;";
    let (dump, found) = (path("here/dump.sql"), path("here/found.sql"));
    with_input(&["explore", "-", "-l", "rc", "--setup", &dump, "--save", &found], steps);
    std::fs::rename(path("here"), path("there")).unwrap();
    isolab(&["run", &path("there/found.sql"), "-l", "rc"]).says(&["lost update"]);
}

fn a_dump_is_not_misread() {
    let run = |dump: &str| {
        let script = format!(
            "-- PostgreSQL database dump\nCREATE TABLE t (owner text);\n{dump}\na: SELECT * FROM t;"
        );
        with_input(&["run", "-", "-l", "rc", "-f", "json"], script)
    };
    let escaped = run("COPY t FROM stdin (FORMAT text);\n\\101\\x42\\303\\251\\1011\\xg\\t\n\\.");
    assert_eq!(escaped.runs()[0]["steps"][0]["rows"], json!([["ABéA1xg\t"]]));
    for options in ["(FORMAT csv)", "WITH CSV HEADER", "(DELIMITER ',')", "(NULL '')"] {
        run(&format!("COPY t FROM stdin {options};\n\"a\"\n\\."))
            .is_refused(&["a COPY with options"]);
    }
    assert_eq!(run("ALTER TABLE t OWNER TO bob;").status, 0);
    // mvcc can do neither, and must not go on as if they were not there.
    for change in ["RENAME COLUMN owner TO holder", "ADD n int, OWNER TO bob"] {
        assert_eq!(run(&format!("ALTER TABLE t {change};")).status, 2, "{change}");
    }
}

fn a_dump_may_change_its_search_path_and_back() {
    let script = "-- PostgreSQL database dump
        ALTER DATABASE shop SET timezone = 'Asia/Tokyo'; CREATE SCHEMA other; CREATE TABLE t (id int);
        SET search_path = other, pg_catalog; CREATE TABLE t (id int);
        SET search_path = public, pg_catalog; ALTER TABLE ONLY t ADD PRIMARY KEY (id);
        a: INSERT INTO t VALUES (1), (1);";
    with_input(&["run", "-", "-l", "rc", "-e", "postgres"], script)
        .says(&["23505", "the database's own timezone"]);
}
