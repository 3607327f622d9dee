//! Sessions on copies of their own, and what merging those breaks.

use serde_json::{Value, json};

use crate::support::{Outcome, each, isolab, items, with_input};

const STOCK: &str = "CREATE TABLE stock (id int PRIMARY KEY, n int CHECK (n >= 0));
    INSERT INTO stock VALUES (1, 1);";
const FAMILY: &str = "CREATE TABLE parents (id serial PRIMARY KEY, name text);
    CREATE TABLE children (id serial PRIMARY KEY, parent int REFERENCES parents, name text);
    INSERT INTO parents (name) VALUES ('first');";
const HITS: &str = "CREATE TABLE hits (page varchar(9) PRIMARY KEY, n int, label varchar(9));";

fn run(script: &str, flags: &[&str]) -> Outcome {
    with_input(&[&["confluence", "-"], flags].concat(), script)
}

#[track_caller]
fn judge(script: &str, flags: &[&str], status: i32) -> Value {
    let outcome = run(script, &[flags, &["-f", "json"]].concat());
    assert_eq!(outcome.status, status, "{script}\n{}{}", outcome.stdout, outcome.stderr);
    outcome.json()
}

/// The counterexample, which must break rules of just these kinds.
#[track_caller]
fn diamond(script: &str, kinds: &[&str]) -> Value {
    let diamond = judge(script, &[], 1)["counterexample"].take();
    assert_eq!(each(&diamond["broken"], "kind"), kinds, "{script}");
    diamond
}

#[track_caller]
fn finds_nothing(script: &str, notes: &[&str]) {
    let outcome = run(script, &[]);
    assert_eq!(outcome.status, 0, "{script}\n{}{}", outcome.stdout, outcome.stderr);
    outcome.says(&[&["No counterexample", "this scenario only", "Merge rules"], notes].concat());
}

#[track_caller]
fn is_undecided(script: &str, flags: &[&str], reason: &str) {
    let outcome = run(script, flags);
    assert_eq!(outcome.status, 3, "{script}\n{}{}", outcome.stdout, outcome.stderr);
    outcome.says(&["UNDECIDED", reason]);
    assert!(!outcome.stdout.contains("No counterexample"));
}

/// The merged rows of `hits`, brought out by an invariant that only a merge can break.
#[track_caller]
fn merged_hits(engine: &str, setup: &str, [a, b]: [&str; 2]) -> Value {
    let script = format!(
        "{HITS} CREATE TABLE marks (who varchar(9) PRIMARY KEY); {setup}
        invariant: SELECT count(*) < 2 FROM marks;
        UNIT session;
        a: {a}; INSERT INTO marks VALUES ('a');
        b: {b}; INSERT INTO marks VALUES ('b');"
    );
    judge(&script, &["-e", engine], 1)["counterexample"]["merged"]["hits"].take()
}

#[test]
fn a_chosen_unique_name_needs_coordination() {
    for (table, kind) in [
        ("id serial PRIMARY KEY, name text UNIQUE, owner text", "unique"),
        ("name text PRIMARY KEY, owner text", "primary-key"),
        ("name text UNIQUE, owner text", "unique"),
        ("name text UNIQUE DEFERRABLE, owner text", "unique"),
    ] {
        let script = format!(
            "CREATE TABLE users ({table}); a, b: INSERT INTO users (name, owner) VALUES ('neo', :session);"
        );
        assert_eq!(items(&diamond(&script, &[kind])["broken"][0]["rows"]).len(), 2);
    }
}

#[test]
fn a_delete_under_a_foreign_key_needs_coordination() {
    let steps = "a: DELETE FROM parents; b: INSERT INTO children (parent) VALUES (1);";
    let found = diamond(&format!("{FAMILY} {steps}"), &["foreign-key"]);
    assert_eq!(found["merged"], json!({"children": [["1", "1", null]], "parents": []}));
    let cascading = FAMILY.replace("REFERENCES parents", "REFERENCES parents ON DELETE CASCADE");
    run(&format!("{cascading} {steps}"), &[])
        .says(&["NEEDS COORDINATION", "only the rows of its own copy"]);
}

#[test]
fn a_decrement_above_a_floor_needs_coordination() {
    let script = format!("{STOCK} a, b: UPDATE stock SET n = n - 1 WHERE n > 0;");
    let found = diamond(&script, &["check"]);
    assert_eq!(
        (&found["ancestor"]["stock"], &found["merged"]["stock"]),
        (&json!([["1", "1"]]), &json!([["1", "-1"]]))
    );
    let change =
        json!([{"table": "stock", "before": ["1", "1"], "after": ["1", "0"], "counters": ["n"]}]);
    assert!(items(&found["copies"]).iter().all(|copy| copy["changes"] == change));
    run(&script, &[]).says(&[
        "Common ancestor",
        "(1, 0)",
        "The check stock_n_check refuses stock (1, -1).",
    ]);
}

#[test]
fn adding_to_a_set_needs_none() {
    let tags = "CREATE TABLE tags (post int, tag text, PRIMARY KEY (post, tag));";
    finds_nothing(&format!("{tags} a, b: INSERT INTO tags VALUES (1, :session);"), &[]);
    finds_nothing(
        &format!("{tags} a, b: INSERT INTO tags VALUES (1, 'sql');"),
        &["became one row"],
    );
    finds_nothing(
        "CREATE TABLE tags (tag text UNIQUE, at timestamptz DEFAULT now());
        a, b: INSERT INTO tags VALUES ('sql') ON CONFLICT DO NOTHING;",
        &["no primary key on tags"],
    );
}

#[test]
fn inserting_children_needs_none() {
    finds_nothing(
        &format!("{FAMILY} a, b, c: INSERT INTO children (parent) VALUES (1);"),
        &["from 4 common ancestors"],
    );
}

#[test]
fn incrementing_needs_none() {
    finds_nothing(&format!("{STOCK} a, b: UPDATE stock SET n = n + 1;"), &[]);
    assert_eq!(isolab(&["confluence", "lost-update-atomic"]).status, 0);
    assert_eq!(isolab(&["confluence", "lost-update"]).status, 1);
}

#[test]
fn a_counter_is_known_in_each_spelling() {
    let row = "INSERT INTO hits VALUES ('/', 10, NULL);";
    let function = format!(
        "{row} CREATE FUNCTION bump(k int) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN UPDATE hits SET n = n + k; END $$;"
    );
    for (engine, setup, statement, sum) in [
        ("mvcc", row, "UPDATE hits SET n = 2 + n", "14"),
        ("mvcc", row, "UPDATE hits h SET n = h.n - 2.0 + 5", "16"),
        ("mvcc", row, "UPDATE hits SET n = CASE WHEN n > 0 THEN n - 1 ELSE n END", "8"),
        ("mvcc", row, "WITH w AS (UPDATE hits SET n = n + 1 RETURNING n) SELECT n FROM w", "12"),
        ("mvcc", &function, "SELECT bump(3)", "16"),
        ("mvcc", "INSERT INTO hits VALUES ('/');", "UPDATE hits SET n = coalesce(n, 0) + 1", "2"),
        ("innodb", row, "UPDATE hits SET n = IFNULL(n, 0) + 1", "12"),
        ("innodb", row, "UPDATE hits SET n = IF(n > 0, n - 1, n)", "8"),
        (
            "mvcc",
            row,
            "BEGIN; SAVEPOINT s; UPDATE hits SET n = 0; ROLLBACK TO s; UPDATE hits SET n = n + 1; COMMIT",
            "12",
        ),
        // These are no counters.
        ("mvcc", row, "UPDATE hits SET n = n + n", "20"),
        ("mvcc", row, "UPDATE hits SET n = 11 - n", "1"),
        ("mvcc", row, "SELECT n FROM hits; UPDATE hits SET n = :n + 1", "11"),
        ("innodb", row, "UPDATE hits SET n = 3; UPDATE hits SET n = n + 1", "4"),
    ] {
        assert_eq!(
            merged_hits(engine, setup, [statement; 2]),
            json!([["/", sum, null]]),
            "{statement}"
        );
    }
}

#[test]
fn upserts_count_whether_or_not_the_row_was_there() {
    let insert = "INSERT INTO hits VALUES ('/', 5, NULL)";
    for (engine, upsert, sums) in [
        (
            "mvcc",
            format!("{insert} ON CONFLICT (page) DO UPDATE SET n = hits.n + excluded.n"),
            ["10", "20"],
        ),
        ("mvcc", format!("{insert} ON CONFLICT (page) DO UPDATE SET n = hits.n - 1"), ["4", "8"]),
        (
            "mvcc",
            format!("{insert} ON CONFLICT DO NOTHING; UPDATE hits SET n = n + 1"),
            ["7", "12"],
        ),
        (
            "mvcc",
            "MERGE INTO hits USING (SELECT '/' AS page) new ON hits.page = new.page
            WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES ('/', 1)"
                .into(),
            ["2", "12"],
        ),
        ("innodb", format!("{insert} ON DUPLICATE KEY UPDATE n = n + VALUES(n)"), ["10", "20"]),
        ("innodb", "REPLACE INTO hits VALUES ('/', 5, NULL)".into(), ["5", "5"]),
    ] {
        for (setup, sum) in ["", "INSERT INTO hits VALUES ('/', 10, NULL);"].into_iter().zip(sums) {
            assert_eq!(
                merged_hits(engine, setup, [&upsert; 2]),
                json!([["/", sum, null]]),
                "{upsert}"
            );
        }
    }
}

#[test]
fn an_upsert_gives_way_only_on_its_own_key() {
    diamond(
        "CREATE TABLE users (id int PRIMARY KEY, name text UNIQUE);
        a, b: INSERT INTO users VALUES (1, :session) ON CONFLICT (name) DO NOTHING;",
        &["primary-key"],
    );
}

#[test]
fn writes_to_different_cells_all_stand() {
    let steps = ["UPDATE hits SET n = 2", "UPDATE hits SET label = 'home'"];
    assert_eq!(
        merged_hits("mvcc", "INSERT INTO hits VALUES ('/');", steps),
        json!([["/", "2", "home"]])
    );
}

#[test]
fn either_writer_of_a_cell_may_win() {
    for winner in ["a", "b"] {
        let script = format!(
            "CREATE TABLE seat (id int PRIMARY KEY, holder text); CREATE TABLE tickets (who text PRIMARY KEY);
            INSERT INTO seat VALUES (1, NULL);
            invariant: SELECT holder IS DISTINCT FROM '{winner}' OR (SELECT count(*) < 2 FROM tickets) FROM seat;
            a, b: BEGIN; UPDATE seat SET holder = :session; INSERT INTO tickets VALUES (:session); COMMIT;"
        );
        assert_eq!(diamond(&script, &["invariant"])["conflicts"][0]["winners"], json!([winner]));
    }
    let mixed = isolab(&["confluence", "dirty-write"]);
    mixed.says(&["alice wins over bob", "bob wins over alice", "win one conflict and bob another"]);
}

#[test]
fn winners_are_mixed_wherever_a_rule_could_tell() {
    let rows = |count: usize, rule: &str| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, who text);
            INSERT INTO t SELECT generate_series(1, {count}); {rule}
            a, b: UPDATE t SET who = :session;"
        )
    };
    finds_nothing(&rows(40, ""), &["2 merges"]);
    let through_a_view = "CREATE VIEW owners AS SELECT DISTINCT who FROM t;
        invariant: SELECT count(*) = 1 FROM owners;";
    diamond(&rows(2, through_a_view), &["invariant"]);
    diamond(
        "CREATE TABLE t (id int PRIMARY KEY, low int, high int, CHECK (low < high));
        INSERT INTO t VALUES (1, 0, 1);
        a: UPDATE t SET low = 2, high = 3; b: UPDATE t SET low = 4, high = 5;",
        &["check"],
    );
    is_undecided(&rows(13, "ALTER TABLE t ADD CHECK (who <> '');"), &[], "not all were tried");
}

#[test]
fn a_delete_may_win_or_lose_against_an_update() {
    let child = "INSERT INTO children (parent) VALUES (1);";
    let rename = "UPDATE parents SET name = 'new';";
    let wins = diamond(
        &format!("{FAMILY} a: BEGIN; {rename} {child} COMMIT; b: DELETE FROM parents;"),
        &["foreign-key"],
    );
    assert_eq!(wins["conflicts"][0]["winners"], json!(["b"]));
    let loses = diamond(
        &format!(
            "{FAMILY} {child} a: BEGIN; DELETE FROM children; DELETE FROM parents; COMMIT;
            b: UPDATE children SET name = 'new';"
        ),
        &["foreign-key"],
    );
    assert_eq!(loses["conflicts"][0]["winners"], json!(["b"]));
}

#[test]
fn each_copy_draws_its_own_ids_and_children_follow() {
    let invariant = "invariant: SELECT count(*) = 0 FROM children c JOIN parents p ON p.id = c.parent WHERE p.name <> c.name;";
    let steps = "a, b: INSERT INTO parents (name) VALUES (:session) RETURNING id;
        INSERT INTO children (parent, name) VALUES (:id, :session);";
    for (key, reference) in [
        ("serial", "int"),
        ("int GENERATED ALWAYS AS IDENTITY", "int"),
        ("int DEFAULT nextval('ids')", "int"),
        ("uuid DEFAULT gen_random_uuid()", "uuid"),
    ] {
        let family =
            FAMILY.replace("serial", key).replace("parent int", &format!("parent {reference}"));
        finds_nothing(&format!("CREATE SEQUENCE ids; {family} {invariant} {steps}"), &[]);
    }
    finds_nothing(
        &format!(
            "CREATE TABLE parents (id int AUTO_INCREMENT PRIMARY KEY, name varchar(9));
            CREATE TABLE children (id int AUTO_INCREMENT PRIMARY KEY, parent int, name varchar(9),
              FOREIGN KEY (parent) REFERENCES parents (id));
            {invariant}
            a, b: INSERT INTO parents (name) VALUES (:session);
            INSERT INTO children (parent, name) VALUES (LAST_INSERT_ID(), :session);"
        ),
        &["on innodb"],
    );
    let by_hand = "a, b: INSERT INTO parents SELECT max(id) + 1, :session FROM parents;";
    diamond(&format!("{FAMILY} {by_hand}"), &["primary-key"]);
}

#[test]
fn it_may_take_three_copies() {
    let stock = STOCK.replace("(1, 1)", "(1, 2)");
    finds_nothing(&format!("{stock} a, b: UPDATE stock SET n = n - 1;"), &[]);
    let found = diamond(&format!("{stock} a, b, c: UPDATE stock SET n = n - 1;"), &["check"]);
    assert_eq!(each(&found["copies"], "session"), ["a", "b", "c"]);
}

#[test]
fn a_subset_may_break_what_all_together_keep() {
    let script =
        format!("{STOCK} a: UPDATE stock SET n = n + 9; b, c: UPDATE stock SET n = n - 1;");
    assert_eq!(each(&diamond(&script, &["check"])["copies"], "session"), ["b", "c"]);
}

#[test]
fn copies_may_diverge_after_a_prefix() {
    let empty = STOCK.replace("(1, 1)", "(1, 0)");
    let sell = "UPDATE stock SET n = n - 1 WHERE n > 0;";
    let found =
        diamond(&format!("{empty} a, b: {sell} c: UPDATE stock SET n = n + 1;"), &["check"]);
    assert_eq!(each(&found["prefix"], "session"), ["c"]);
    assert_eq!(found["ancestor"]["stock"], json!([["1", "1"]]));

    // The lock that outlasts the prefix does not reach the other copy.
    let lock = "SELECT pg_advisory_lock(1);";
    let steps = format!("a: {lock} UPDATE stock SET n = n + 1; {sell} b: {lock} {sell}");
    let found = diamond(&format!("{empty} {steps}"), &["check"]);
    assert_eq!(each(&found["prefix"], "finished"), ["false"]);
    is_undecided(&format!("{empty} UNIT session; {steps}"), &[], "no such two");
}

#[test]
fn a_copy_may_be_merged_before_its_session_ends() {
    let steps = "a, b: UPDATE stock SET n = n - 1; UPDATE stock SET n = n + 1;";
    assert_eq!(
        each(&diamond(&format!("{STOCK} {steps}"), &["check"])["copies"], "finished"),
        ["false"; 2]
    );
}

#[test]
fn other_constraints_are_checked_too() {
    let pair = "a: UPDATE t SET x = 6; b: UPDATE t SET y = 6;";
    let table = |rest: &str| {
        format!(
            "CREATE TABLE t (id int PRIMARY KEY, x smallint, y int{rest}); INSERT INTO t VALUES (1, 1, 1);"
        )
    };
    diamond(&format!("{} {pair}", table(", CHECK (x + y < 10)")), &["check"]);
    diamond(
        &format!("{} {pair}", table(", z int GENERATED ALWAYS AS (x + y) STORED CHECK (z < 10)")),
        &["check"],
    );
    diamond(
        &format!(
            "{} {pair}",
            table(", z int NOT NULL GENERATED ALWAYS AS (nullif(x + y, 12)) STORED")
        ),
        &["not-null"],
    );
    diamond(&format!("{} a, b: UPDATE t SET x = x + 20000;", table("")), &["range"]);
    diamond(
        "CREATE TABLE hires (id serial PRIMARY KEY, days int4range, EXCLUDE USING gist (days WITH &&));
        a: INSERT INTO hires (days) VALUES ('[1,5)'); b: INSERT INTO hires (days) VALUES ('[4,9)');",
        &["exclusion"],
    );
    let partial = "CREATE TABLE t (id serial PRIMARY KEY, x text, live bool); CREATE UNIQUE INDEX ON t (lower(x)) WHERE live;
        a: INSERT INTO t (x, live) VALUES ('N', true); b: INSERT INTO t (x, live) VALUES";
    diamond(&format!("{partial} ('n', true);"), &["unique"]);
    finds_nothing(&format!("{partial} ('n', false);"), &[]);
}

#[test]
fn an_invariant_that_fails_on_the_merge_is_broken() {
    let script = "CREATE TABLE leaders (name text);
        invariant: SELECT (SELECT name FROM leaders) IS NOT NULL;
        a, b: INSERT INTO leaders VALUES ('neo');";
    let found = diamond(script, &["invariant"]);
    assert!(each(&found["broken"], "explanation")[0].contains("more than one row"));
}

#[test]
fn lost_writes_are_named_though_no_rule_breaks() {
    finds_nothing(
        &format!("{STOCK} a: UPDATE stock SET n = 5; b: UPDATE stock SET n = n + 1;"),
        &["write to stock.n"],
    );
    finds_nothing(
        &format!("{STOCK} a, b: UPDATE stock SET n = n * 2;"),
        &["stock.n to the same value"],
    );
}

#[test]
fn a_trigger_may_refuse_by_the_row_that_it_returns_or_by_its_condition() {
    let script = |firing: &str, body: &str| {
        format!(
            "CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 1);
            CREATE FUNCTION is_left(n int) RETURNS boolean LANGUAGE plpgsql
                AS $$ BEGIN IF n < 0 THEN RAISE EXCEPTION 'sold out'; END IF; RETURN true; END $$;
            CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;
            CREATE TRIGGER guard {firing} EXECUTE FUNCTION guard();
            a, b: UPDATE stock SET n = n - 1;"
        )
    };
    for (firing, body) in [
        (
            "BEFORE UPDATE ON stock FOR EACH ROW",
            "IF NEW.n < 0 THEN RETURN OLD; END IF; RETURN NEW;",
        ),
        (
            "BEFORE DELETE ON stock FOR EACH ROW",
            "IF OLD.n > 0 THEN RETURN NEW; END IF; RETURN OLD;",
        ),
        (
            "BEFORE UPDATE OR DELETE ON stock FOR EACH ROW",
            "IF TG_OP = 'DELETE' OR NEW.n < 0 THEN RETURN OLD; END IF; RETURN NEW;",
        ),
        ("AFTER UPDATE ON stock FOR EACH ROW WHEN (is_left(NEW.n))", "RETURN NULL;"),
    ] {
        is_undecided(&script(firing, body), &[], "The trigger guard on stock may refuse writes");
    }
    for passes in [
        "IF TG_OP = 'DELETE' THEN RETURN OLD; END IF; RETURN NEW;",
        "IF TG_OP = 'UPDATE' THEN RETURN NEW; ELSE RETURN OLD; END IF;",
    ] {
        finds_nothing(&script("BEFORE UPDATE OR DELETE ON stock FOR EACH ROW", passes), &[]);
    }
}

#[test]
fn triggers_write_on_the_copies_only() {
    let with_trigger = |body: &str| {
        format!(
            "{STOCK} CREATE TABLE sales (who text PRIMARY KEY);
            CREATE FUNCTION sold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$;
            CREATE TRIGGER sold BEFORE INSERT ON sales FOR EACH ROW EXECUTE FUNCTION sold();
            invariant: SELECT n <= 1 + (SELECT count(*) FROM sales) FROM stock;
            a, b: INSERT INTO sales VALUES (:session);"
        )
    };
    diamond(&with_trigger("UPDATE stock SET n = n - 1;"), &["check"]);
    finds_nothing(
        &with_trigger("UPDATE stock SET n = n + 1;"),
        &["triggers on sales did not fire"],
    );
    for refusal in ["RAISE EXCEPTION 'sold out';", "RETURN NULL;"] {
        let body = format!("IF EXISTS (SELECT 1 FROM sales) THEN {refusal} END IF;");
        is_undecided(&with_trigger(&body), &[], "The trigger sold on sales may refuse writes");
    }
}

#[test]
fn finding_nothing_is_undecided_where_it_proves_nothing() {
    let add = "UPDATE stock SET n = n + 1;";
    for (steps, reason) in [
        (format!("a: {add}"), "no such two"),
        ("a, b: SELECT n FROM stock;".into(), "no such two"),
        (format!("a, b: {add} c: UPDATE stock SET n = -1;"), "c commits no change on any copy"),
        (format!("a, b: {add} c: BEGIN; {add}"), "c leaves a transaction open"),
        (
            format!("invariant: SELECT n < 9 FROM stock; a, b: {add} c: UPDATE stock SET n = 9;"),
            "c never ends with a valid copy",
        ),
        (format!("a, b: {add} ASSERT false;"), "The assertion on line 2 is not true"),
        (format!("a, b: {add} c: TRUNCATE stock;"), "truncate a table"),
        (
            format!("invariants: SELECT n < 3 FROM stock; a, b: {add}"),
            "looks meant as `invariant:`",
        ),
    ] {
        is_undecided(&format!("{STOCK} {steps}"), &[], reason);
    }
    is_undecided(
        "CREATE TABLE log (x int); a, b: INSERT INTO log VALUES (1);",
        &[],
        "nothing to break",
    );
    is_undecided(&format!("{STOCK} a, b, c: {add}"), &["--max-merges", "2"], "reached its bound");
}

#[test]
fn bad_input_is_refused() {
    run(&format!("{STOCK} a, b: UPDATE stok SET n = 1;"), &[]).is_refused(&["stok"]);
    run(&format!("{STOCK} invariant: SELECT 7; a, b: DELETE FROM stock;"), &[])
        .is_refused(&["true or false"]);
    isolab(&["confluence", "write-skew", "-e", "sqlite"]).is_refused(&["does not run on sqlite"]);
    isolab(&["confluence", "write-skwe"]).is_refused(&["write-skew"]);
}

#[test]
fn the_setup_may_come_from_a_file_which_is_not_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, STOCK).unwrap();
    let (path, steps) = (file.path().to_str().unwrap(), "a, b: UPDATE stock SET n = n - 1;");
    assert_eq!(judge(steps, &["--setup", path], 1)["verdict"], "needs-coordination");
    run(steps, &["--setup", path, "--output", path]).is_refused(&["also an input"]);
}
