//! Files as people save them, and mistakes in files and on the command line.

use crate::support::{damaged, each, isolab, setting, with_input};

#[test]
fn how_a_file_was_saved_changes_nothing() {
    let clean = isolab(&["show", "write-skew"]).stdout;
    let run = |bytes: Vec<u8>| {
        let run = with_input(&["run", "-", "-l", "Snapshot_Isolation", "-f", "json"], bytes)
            .runs()
            .remove(0);
        (
            each(&run["steps"], "rows"),
            run["invariants"].to_string().to_lowercase(),
            run["anomalies"].clone(),
        )
    };
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let shouted = clean
        .replace("invariant:", "INVARIANT :")
        .replace("THEN ROLLBACK", "then rollback")
        .replace("IF ", "if ");
    let variants = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.trim_end().trim_end_matches(';').to_owned(),
        shouted,
    ];
    for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(run(variant), run(clean.clone().into_bytes()));
    }
    with_input(&["run", "-"], b"a: SELECT 1;\na: SELECT 'caf\xe9';")
        .is_refused(&["line 2", "not UTF-8"]);
}

#[test]
fn misspelt_names_get_a_suggestion() {
    isolab(&["run", "write-skw"]).is_refused(&["did you mean `write-skew`"]);
    isolab(&["run", "write-skew", "-l", "serialisable"])
        .is_refused(&["did you mean `serializable`"]);
    isolab(&["run", "write-skew", "-e", "postgress"]).is_refused(&["did you mean `postgres`"]);
    isolab(&["run", "nowhere.sql"]).is_refused(&["cannot read nowhere.sql"]);
    with_input(&["run", "-"], "a: SELECT 1 AS total;\nSELECT :totl;")
        .is_refused(&["did you mean `total`", "<stdin>:2:8"]);
}

#[test]
fn mistakes_in_a_scenario_point_at_their_line() {
    for (second_line, cause) in [
        ("a: SELECT 'open", "unterminated string"),
        ("a: BEGIN b: BEGIN;", "semicolon is missing"),
        ("a: IF true SELECT 1;", "expected IF condition THEN statement"),
        ("a: ASSERT (SELECT 1) = 1;", "read no table"),
        ("a: ASSERT total > 1;", "starts with a colon"),
        ("a: BEGIN; A: COMMIT;", "differ only in case"),
        ("a:;", "has no statement"),
        ("INSERT INTO t VALUES (:x); a: BEGIN;", "the setup has none"),
        ("INSERT INTO t VALUES (1), (1); a: BEGIN;", "duplicate key"),
        ("invariant: SELECT 5; a: BEGIN;", "true or false"),
        ("invariant: DELETE FROM t; a: BEGIN;", "only reads"),
        ("invariant: SELECT 1 = 1; SELECT count(*) = 1 FROM t; a: BEGIN;", "takes one query"),
        ("a: BEGIN; invariant: SELECT 1 = 1; SELECT count(*) = 1 FROM t;", "takes one query"),
        ("a: SET lock_timeout = '5 sec';", "does not support SET lock_timeout"),
        ("a@standby: BEGIN;", "can be `@replica`"),
    ] {
        with_input(&["run", "-"], format!("CREATE TABLE t (id int PRIMARY KEY);\n{second_line}"))
            .is_refused(&[cause, "<stdin>:2:"]);
    }
    with_input(&["run", "-"], "").is_refused(&["has no steps"]);
}

#[test]
fn a_missing_quote_is_blamed_on_its_own_line() {
    let later = "a: SELECT 'two';\nb: SELECT 'three';\n";
    for (second_line, cause) in [
        ("a: SELECT 'one;", "runs past the end of its line"),
        (r"a: SELECT 'it\'s';", "write '' for a quote"),
    ] {
        with_input(&["run", "-"], format!("a: BEGIN;\n{second_line}\n{later}"))
            .is_refused(&[cause, "<stdin>:2:11"]);
    }
}

#[test]
fn sql_that_mvcc_lacks_is_named() {
    for (sql, named) in [
        ("a: SELECT sum(id) OVER (ORDER BY id RANGE 1 PRECEDING) FROM t", "1 PRECEDING"),
        ("a: SELECT * FROM t TABLESAMPLE SYSTEM (50)", "TABLESAMPLE"),
        ("a: SELECT id FROM t GROUP BY ROLLUP (id)", "ROLLUP"),
        ("a: SELECT 'a' COLLATE \"C\"", "COLLATE"),
        ("a: SET enable_seqscan = off", "enable_seqscan"),
        ("a: TRUNCATE t", "this change of the schema"),
        ("a: SELECT t.xmax FROM t", "system column xmax"),
        ("CREATE SEQUENCE s; ALTER SEQUENCE s RESTART 5; a: SELECT nextval('s')", "ALTER SEQUENCE"),
        ("CREATE TABLE u (id int) PARTITION BY RANGE (id); a: SELECT * FROM u", "partitions"),
        ("CREATE TABLE u (at point); a: SELECT * FROM u ORDER BY at", "point"),
        ("CREATE FUNCTION f() RETURNS int LANGUAGE plperl AS 'return 1'; a: SELECT f()", "plperl"),
    ] {
        with_input(&["run", "-"], format!("CREATE TABLE t (id int);\n{sql}")).is_refused(&[
            "mvcc does not support",
            named,
            "--engine postgres",
            "<stdin>:2:",
        ]);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    for script in [
        format!("a: SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)),
        format!("a: SELECT 1{}", " + 1".repeat(50_000)),
        "a: SELECT 1;".repeat(3000),
        "a: SELECT repeat('x', 2000000000)".to_owned(),
        "a: SELECT 1e999999999".to_owned(),
        " ".repeat(9 << 20),
        format!("a: SELECT {}true{}", "(".repeat(60), " BETWEEN false AND true)".repeat(60)),
        format!("a: SELECT * FROM {}generate_series(1, 1) x{}", "(SELECT x + x AS x FROM ".repeat(40), ") t".repeat(40)),
        "a: SELECT count(*) FROM (SELECT repeat('x', 9000000) AS s) t, generate_series(1, 100000) g WHERE s > g::text".to_owned(),
        "a: SELECT repeat('a', 1000000) LIKE repeat('%a', 1000)".to_owned(),
        "a: SELECT (repeat('[', 5000) || repeat(']', 5000))::jsonb".to_owned(),
        "a: WITH RECURSIVE r(a) AS (SELECT ARRAY[repeat('x', 9999)] UNION ALL SELECT a || a FROM r) SELECT count(*) FROM r".to_owned(),
    ] {
        with_input(&["run", "-"], script).is_refused(&["limit of"]);
    }
}

#[test]
fn passwords_are_never_printed() {
    let folder = tempfile::tempdir().unwrap();
    let nobody_listens = format!("postgres://ann:hunter2@/db?host={}", folder.path().display());
    for args in [
        ["-e", &nobody_listens],
        ["-e", "postgrse://ann:hunter2@localhost/db"],
        ["-e", "mvcc://ann:hunter2@localhost"],
        ["--deny", &nobody_listens],
    ] {
        let outcome = isolab(&["run", "write-skew", args[0], args[1]]);
        outcome.is_refused(&["error"]);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn mistakes_in_a_spec_point_at_their_line() {
    let spec = "session s1\nstep one { SELECT 1; }\n";
    for (last_line, cause) in [
        ("permutation onw", "did you mean `one`"),
        ("step one { }", "duplicate step"),
        ("step two { SELECT", "between { and }"),
        ("permutation one(one)", "its own session"),
    ] {
        with_input(&["run", "-"], format!("{spec}{last_line}")).is_refused(&[cause, "<stdin>:3:"]);
    }
}

#[test]
fn the_output_never_replaces_the_scenario() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a: SELECT 1;").unwrap();
    let path = file.path().to_str().unwrap();
    isolab(&["run", path, "--output", path]).is_refused(&["would be overwritten"]);
}

/// Drops, doubles or swaps words of real scripts. Any result or refusal will do, but not a panic.
#[test]
fn damaged_scenarios_never_crash() {
    let sources = [
        "tests/twin/queries.sql",
        "tests/twin/writes.sql",
        "tests/cases/voucher-used-twice.sql",
        "tests/cases/ok-queue-skip-locked.sql",
    ];
    let sources = sources.map(|path| crate::support::read(crate::support::project_file(path)));
    let (first, mut statuses) = (setting("ISOLAB_SEED", 0), std::collections::BTreeSet::new());
    for seed in first..first + setting("ISOLAB_PROGRAMS", 120) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut words: Vec<&str> =
            sources[seed as usize % sources.len()].split_inclusive([' ', '(', ')', ',']).collect();
        let (here, there) = (rng.usize(..words.len()), rng.usize(..words.len()));
        match rng.u8(..3) {
            0 => _ = words.remove(here),
            1 => words.insert(here, words[there]),
            _ => words.swap(here, there),
        }
        let outcome = with_input(&["run", "-", "-l", "ssi"], words.concat());
        assert!([0, 2].contains(&outcome.status), "seed {seed}: {}", outcome.stderr);
        statuses.insert(outcome.status);
    }
    assert_eq!(statuses.len(), 2, "some are played, and some refused");
}

#[test]
fn damaged_scripts_of_every_spelling_never_crash() {
    let spec = "# Two writers\nsetup { CREATE TABLE t (n int); INSERT INTO t VALUES (1); }\nteardown { DROP TABLE t; }\nsession s1\nsetup { BEGIN; }\nstep w1 { UPDATE t SET n = 2; }\nstep c1 { COMMIT; }\nsession \"s 2\"\nstep w2 { UPDATE t SET n = 3; }\npermutation w1 w2(*) c1\npermutation w1 w2(c1 notices 0) c1\npermutation w2 w1(w2, *) c1";
    let tagged = "create table t (n int);\nbegin; insert into t values (1); -- T1\nselect * from t; -- T2. Shows none\ncommit; -- T1\nselect * from t; -- either";
    let scenarios = ["write-skew", "stale-read"].map(|name| isolab(&["show", name]).stdout);
    let pieces = [
        ":",
        "::",
        ";",
        ",",
        "'",
        "\"",
        "$$",
        "--",
        "/*",
        "\n",
        "\r",
        "(",
        ")",
        "{",
        "}",
        "[",
        "*",
        "@",
        "#",
        "é",
        "₁",
        "\0",
        "\u{2028}",
        "9999999999999999999999",
        " IF ",
        " THEN ",
        " ASSERT ",
        "\ninvariant: ",
        "\na: ",
        " :error ",
        " -- T3\n",
        "\nsession x ",
        "\npermutation ",
        " a2 ",
        " b3 ",
        " w1(y) ",
    ];
    for samples in [
        &scenarios[..],
        &[spec.into()],
        &[tagged.into()],
        &["S: r1(x) R2[y], w1(y) w₂(x) r3(x) c1 a2".into()],
    ] {
        let mut statuses = std::collections::BTreeSet::new();
        for script in damaged(samples, &pieces, setting("ISOLAB_PROGRAMS", 150)) {
            let outcome = with_input(&["run", "-", "-l", "ssi"], &script);
            assert!(
                [0, 2].contains(&outcome.status),
                "{:?}: {}",
                String::from_utf8_lossy(&script),
                outcome.stderr
            );
            statuses.insert(outcome.status);
        }
        assert_eq!(statuses.len(), 2, "some should run and some be refused: {samples:?}");
    }
}

#[test]
fn a_parameter_without_a_type_is_refused() {
    for parameter in ["in", "out in", "in default 1", "inout = 1"] {
        let script = format!(
            "CREATE FUNCTION f({parameter}) RETURNS int LANGUAGE sql AS 'SELECT 1'; a: SELECT f();"
        );
        with_input(&["run", "-"], script).is_refused(&["such a parameter"]);
    }
}

#[test]
fn a_damaged_routine_gives_a_run_or_an_error() {
    let body = "DECLARE total int := 0; r record; BEGIN
        <<rows>> FOR r IN SELECT n FROM t ORDER BY n LOOP
            CONTINUE rows WHEN r.n = 2;
            IF r.n > x THEN total := total + r.n; ELSIF NOT FOUND THEN EXIT; ELSE NULL; END IF;
        END LOOP;
        CASE total WHEN 0 THEN RAISE EXCEPTION 'none of %', x USING ERRCODE = 'P0002'; ELSE NULL; END CASE;
        BEGIN UPDATE t SET n = 1 RETURNING n INTO STRICT total; EXCEPTION WHEN unique_violation OR others THEN total := -1; END;
        RETURN total; END";
    let pieces = [
        ";", " END ", " BEGIN ", " IF ", " THEN ", " LOOP ", ":=", "<<", "'", "(", ")", "%",
        " INTO ", " WHEN ", ".", "é", " RETURN ",
    ];
    let run = |body: &[u8]| {
        let before = "CREATE TABLE t (n int UNIQUE); INSERT INTO t VALUES (1), (2), (3); CREATE FUNCTION f(x int) RETURNS int LANGUAGE plpgsql AS $$";
        with_input(
            &["run", "-", "-l", "rc"],
            [before.as_bytes(), body, b"$$; a: SELECT f(0);"].concat(),
        )
    };
    run(body.as_bytes()).says(&["f = -1"]);
    for body in damaged(&[body.into()], &pieces, setting("ISOLAB_PROGRAMS", 150)) {
        let outcome = run(&body);
        assert!(
            [0, 2].contains(&outcome.status),
            "{}: {outcome:?}",
            String::from_utf8_lossy(&body)
        );
    }
}

#[test]
fn nothing_in_a_history_is_dropped_in_silence() {
    let call = |f: &str, asked: &str, answered: &str| {
        format!(
            "{{:process 0 :type :invoke :f :{f} :value {asked}}}\n{{:process 0 :type :ok :f :{f} :value {answered}}}\n"
        )
    };
    let header = "client,op,value,start,end";
    for (history, flags, status, says) in [
        (format!("variable,{header}\nx,a,write,1,0,1\ny,b,read,1,2,3"), &[][..], 1, "2 keys"),
        (format!("{header},status\na,write,1,0,1,fail"), &[], 0, "columns are ignored: status"),
        (format!("{header},note\na,write,1,0,1,\"first\nb,read,0,2,3,stale"), &[], 2, "line 2: a quote is not closed"),
        (format!("{header},note\na,write,1,0,1,\"two\nlines, long\"\nb,read,0,2,3,"), &[], 1, "line 4"),
        (format!("a,write,1,0,1\n{header}\nb,read,0,2,3"), &[], 2, "above this header"),
        (format!("{header}\na,read,7,0,"), &[], 2, "a value but no end"),
        (format!("{header}\na,read,5,0,1"), &["--initial", "x=5,y=7"], 2, "one value for all keys"),
        (call("write", "1", "1") + &call("read", "nil", "nil"), &[], 0, "line 4: a read of nil"),
        (call("write", "1 :key :x", "1") + &call("read", "nil :key :y", "1"), &[], 1, "2 keys"),
        (call("write", "[1 2]", "[1 2]") + &call("read", "nil", "[1 2]"), &[], 0, "taken as [key value]"),
        (call("lock", "nil", "nil"), &["-m", "mutex"], 2, "nothing to check"),
        (call("txn", "[[:w 1 1]]", "[[:w 1 1]]") + &call("txn", "[[:r 1 nil]]", "nil"), &["--plot-format", "svg"], 0, "does not say what was read"),
        (call("txn", "[[:r 1 nil]]", "[[:r 1 0]]"), &["--initial", "0"], 2, "starts as nil"),
        ("{:process 0 :type :ok :value [[:append 1 1]]}\n{:process 1 :type :ok :value [[:r 1 []]]}".into(), &[], 0, "line 1 and 1 more: an :ok has no :invoke"),
    ] {
        let outcome = with_input(&[&["check", "-", "-f", "markdown"], flags].concat(), &history);
        assert_eq!(outcome.status, status, "{history}\n{outcome:#?}");
        let report = if status == 2 { outcome.stderr } else { outcome.stdout.replace('\\', "") };
        assert!(report.contains(says), "{history}\n{report}");
    }
}
