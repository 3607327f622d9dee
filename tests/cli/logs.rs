//! `import` on logs that are odd, cut off or damaged.

use itertools::Itertools;

use crate::support::{Outcome, damaged, each, project_file, read, setting, with_input};

fn import(log: impl AsRef<[u8]>, flags: &str) -> Outcome {
    let dump = project_file("tests/logs/shop.sql");
    let args = ["import", "-", "--setup", dump.to_str().unwrap()];
    with_input(&args.into_iter().chain(flags.split_whitespace()).collect_vec(), log)
}

#[track_caller]
fn steps(outcome: &Outcome) -> Vec<&str> {
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    let steps = outcome.stdout.lines().filter(|line| !line.starts_with("--"));
    steps.filter_map(|line| line.split_once(": ")?.1.strip_suffix(';')).collect()
}

/// A line that starts with a severity is a message of that kind, and any other a statement.
fn log(lines: &[&str]) -> String {
    let line = |text: &&str| {
        let opening = if text.contains(":  ") { "" } else { "LOG:  statement: " };
        format!("2026-03-01 10:00:00.000 UTC [77] {opening}{}\n", text.replace('\n', "\n\t"))
    };
    lines.iter().map(line).collect()
}

fn sample(name: &str) -> String {
    read(project_file(&format!("tests/logs/{name}.log")))
}

const BUY: [&str; 4] = [
    "BEGIN",
    "SELECT stock FROM products WHERE id = 1",
    "UPDATE products SET stock = 0 WHERE id = 1",
    "COMMIT",
];

#[test]
fn frameworks_logs_are_read_among_their_other_lines() {
    assert_eq!(
        steps(&import(sample("rails"), "")),
        [
            "BEGIN",
            r#"SELECT "products".* FROM "products" WHERE "products"."id" = 1 LIMIT 1"#,
            r#"INSERT INTO "orders" ("product_id", "note") VALUES (1, 'it''s "a]", #{x}') RETURNING "id" AS new_orders_id"#,
            r#"INSERT INTO "items" ("order_id", "quantity") VALUES (:new_orders_id, NULL) RETURNING "id""#,
            "UPDATE products SET stock = 0 WHERE id = 1",
            "COMMIT",
        ]
    );
    assert_eq!(
        steps(&import(sample("django"), ""))[2..4],
        [
            r#"INSERT INTO "orders" ("product_id", "note") VALUES (1, E'a; args=b\nc') RETURNING "orders"."id" AS new_orders_id"#,
            r#"UPDATE "orders" SET "note" = '2' WHERE "orders"."id" = :new_orders_id"#,
        ]
    );
    let two = sample("rails").repeat(2);
    import(&two, "").says(&["several requests"]);
    assert_eq!(each(&import(&two, "--split -f json").json()["sessions"], "statements"), ["6", "6"]);
}

#[test]
fn only_generated_keys_become_variables() {
    let imported = import(
        log(&[
            "SELECT note FROM orders WHERE id = 30",
            "INSERT INTO orders (product_id) VALUES (1), (1)",
            "INSERT INTO items (order_id, quantity) VALUES (1, 8), (8, 9), (9, 30), (30, 1)",
            "DELETE FROM items i WHERE i.order_id IN (9, 1) AND quantity = 9",
            "INSERT INTO tokens (is_used) VALUES (false) RETURNING *",
            "UPDATE tokens SET is_used = true WHERE id = '7d0a2b4e-0000-4000-8000-000000000001'::uuid",
            "SELECT nextval('invoice_numbers')",
            "INSERT INTO invoices (total, id) VALUES (5, 5)",
        ]),
        "",
    );
    assert_eq!(
        steps(&imported),
        [
            "SELECT note FROM orders WHERE id = 30",
            r#"INSERT INTO orders (product_id) VALUES (1), (1) RETURNING "id" AS new_orders_id"#,
            "INSERT INTO items (order_id, quantity) VALUES (1, 8), (:new_orders_id, 9), ((:new_orders_id + 1), 30), (30, 1)",
            "DELETE FROM items i WHERE i.order_id IN ((:new_orders_id + 1), 1) AND quantity = 9",
            r#"INSERT INTO tokens (is_used) VALUES (false) RETURNING *, "id" AS new_tokens_id"#,
            "UPDATE tokens SET is_used = true WHERE id = :new_tokens_id::uuid",
            "SELECT nextval('invoice_numbers') AS new_invoices_id",
            "INSERT INTO invoices (total, id) VALUES (5, :new_invoices_id)",
        ]
    );
}

#[test]
fn chatter_goes_and_what_changes_a_race_stays() {
    let kept = [
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "SET lock_timeout = '1s'",
        "SELECT pg_advisory_lock(4)",
        "SELECT set_config('app.tenant', '7', false)",
        BUY[1],
        "SELECT pg_advisory_unlock_all()",
    ];
    let dropped = [
        "SET client_min_messages TO 'warning'",
        "SET SESSION timezone TO 'UTC'",
        "SET search_path TO \"$user\", public",
        "SHOW server_version",
        "SELECT t.oid, t.typname FROM pg_type as t WHERE t.typname IN ('int2')",
        "SELECT 1",
        ";",
        "BEGIN",
        "COMMIT",
        "ROLLBACK",
        "DEALLOCATE a1",
    ];
    assert_eq!(steps(&import(log(&[&dropped[..], &kept].concat()), "")), kept);
    import(log(&dropped), "").is_refused(&["no statement that reads or writes a table"]);
    let together = format!("{}; {}", BUY[1], BUY[2]);
    assert_eq!(steps(&import(log(&[&together]), "")), BUY);
}

#[test]
fn a_request_races_with_its_copy() {
    import(log(&BUY), "").says(&[
        "nothing to race with",
        "A log has no ifs",
        "A guard may be missing here: this writes products",
    ]);
    let explored =
        with_input(&["explore", "-", "-l", "rc"], import(log(&BUY), "--copies 2").stdout);
    explored.says(&["lost update", "stdin_1", "stdin_2"]);
}

#[test]
fn a_log_that_is_cut_off_says_where() {
    let whole = log(&BUY);
    for (part, cause) in
        [(log(&BUY[..3]), "ends inside this transaction"), (log(&BUY[1..]), "has no BEGIN")]
    {
        let imported = import(part, "");
        imported.says(&[cause, "Not in the log"]);
        assert_eq!(steps(&imported), BUY);
    }
    import(&whole[..whole.rfind(" WHERE").unwrap()], "")
        .says(&["may be cut off in the statement of line 3"]);
    import(log(&[BUY[1], "UPDATE products SET name = 'a"]), "")
        .says(&["cut off in the statement of line 2"]);
    let needless =
        log(&[BUY[1], BUY[2], "COMMIT", "WARNING:  there is no transaction in progress"]);
    assert_eq!(steps(&import(needless, "")), BUY[1..3]);
}

#[test]
fn a_log_reads_the_same_however_it_was_passed_on() {
    let whole = log(&[
        "BEGIN",
        "LOG:  checkpoint starting: time",
        "SELECT stock\nFROM products\n\nWHERE id = 1",
        BUY[2],
        "COMMIT",
    ]);
    let each_line = |change: &dyn Fn(&str) -> String| whole.lines().map(change).join("\n") + "\n";
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(whole.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect_vec();
    for variant in [
        each_line(&|line| format!("db-1  | {line}")).into_bytes(),
        each_line(&|line| {
            format!("Mar  1 10:00:00 host postgres[77]: [5-1] {}", line.replace('\t', "#011"))
        })
        .into_bytes(),
        each_line(&|line| line.replace('\t', "    ").trim_end().to_owned()).into_bytes(),
        each_line(&|line| format!("{line}\r")).into_bytes(),
        [b"web-1 | caf\xe9\n  at handler.js:3\n", whole.as_bytes()].concat(),
        whole.replace("LOG:  ", "LOG:\u{a0} ").into_bytes(),
        whole.replace('\n', "\r").into_bytes(),
        utf16,
    ] {
        assert_eq!(steps(&import(&variant, "")), BUY, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn an_attempt_that_was_made_again_is_played_once() {
    let lost = [
        &BUY[..],
        &["ERROR:  could not serialize access due to concurrent update", "STATEMENT:  COMMIT"],
    ]
    .concat();
    assert_eq!(
        steps(&import(log(&[&lost[..], &BUY].concat()), "")),
        [&["RETRY ON 40001, 40P01"][..], &BUY].concat()
    );
    import(log(&lost), "").says(&["lost a race"]);
}

#[test]
fn what_cannot_be_imported_names_its_cause() {
    let unbound = "LOG:  execute <unnamed>: SELECT stock FROM products WHERE id = $1";
    let nested = "LOG:  statement: BEGIN\nLOG:  statement: DELETE FROM items\n".repeat(2);
    for (text, cause) in [
        (String::new(), "is empty"),
        ("GET /\n".into(), "no statements in any form"),
        (log(&["ERROR:  oops", "STATEMENT:  SELECT 1/0 FROM items"]), "log_statement = 'all'"),
        (log(&[unbound, "COMMIT"]), "line 1: the log has no value for $1"),
        (log(&["COPY items FROM STDIN"]), "rows of this COPY"),
        (nested, "%p"),
        ("\t\t    8 Query\tSELECT 1 FROM t\n".into(), "mysql"),
    ] {
        let outcome = import(&text, "-e mvcc");
        assert_eq!(outcome.status, 2, "{text}: {outcome:#?}");
        outcome.says(&[cause]);
    }
    import(log(&BUY), "-c 78").is_refused(&["no connection is called 78"]);
    import(log(&["INSERT INTO orders (product_id) VALUES (9)"]), "")
        .says(&["played alone on the dump, this statement fails"]);
    import(log(&BUY), &format!("-o {}", project_file("tests/logs/shop.sql").display()))
        .is_refused(&["also an input"]);
}

#[test]
fn a_damaged_log_gives_a_scenario_that_opens_or_an_error() {
    let bound = [
        "LOG:  execute s1: INSERT INTO orders (note) VALUES ($1)",
        "DETAIL:  parameters: $1 = 'a\nb'",
        "DELETE FROM orders WHERE id IN (2)",
    ];
    let csv = "2026-03-01 10:00:00.000 UTC,\"u\",\"d\",77,\"\",6a.4d,1,\"\",,3/1,0,LOG,00000,\"statement: DELETE FROM items\",,,,,,,,,\"\"\n";
    let general = "\t\t 8 Query\tSET autocommit=0\n\t\t 8 Query\tUPDATE `t` SET a = 'x\\'\ny'\n\t\t 8 Query\tCOMMIT\n";
    let samples = [
        log(&[&BUY[..], &bound].concat()),
        sample("rails"),
        sample("django"),
        csv.repeat(2),
        general.into(),
    ];
    let pieces = [
        "'", "\"", "\n", "\t", "(", ")", "$0", "$9", "é", ";", "[[", "]]", ":  ", "/*", "`", "\\",
        " IN ", " not ", ",",
    ];
    for text in damaged(&samples, &pieces, setting("ISOLAB_PROGRAMS", 200)) {
        let outcome = import(&text, "-e mvcc");
        assert!(
            [0, 2].contains(&outcome.status),
            "{}: {outcome:#?}",
            String::from_utf8_lossy(&text)
        );
        if outcome.status == 0 {
            let played = with_input(&["run", "-", "-l", "rc"], &outcome.stdout);
            assert_eq!(played.status, 0, "{}{played:#?}", outcome.stdout);
        }
    }
}

#[test]
fn keys_are_found_in_bulk_inserts_arrays_and_polymorphic_columns() {
    let imported = import(
        log(&[
            "INSERT INTO orders (product_id) VALUES (1)",
            "INSERT INTO items (order_id, quantity) SELECT * FROM UNNEST(('{2,1}'::int2[])::bigint[], ('{2,2}'::int2[])::integer[])",
            "INSERT INTO items (order_id, quantity) SELECT p0::INTEGER, p1 FROM (VALUES ('2'::INTEGER, 2, 0)) AS imp_sen(p0, p1, n)",
            "UPDATE orders SET note = '{2}' WHERE id = ANY('{1,2}')",
            "INSERT INTO notes (about_type, about_id) VALUES ('Order', 2)",
            "INSERT INTO notes (about_type, about_id) VALUES ('Product', 2)",
        ]),
        "",
    );
    assert_eq!(
        steps(&imported)[1..],
        [
            "INSERT INTO items (order_id, quantity) SELECT * FROM UNNEST((ARRAY[:new_orders_id, 1])::bigint[], ('{2,2}'::int2[])::integer[])",
            "INSERT INTO items (order_id, quantity) SELECT p0::INTEGER, p1 FROM (VALUES (:new_orders_id::INTEGER, 2, 0)) AS imp_sen(p0, p1, n)",
            "UPDATE orders SET note = '{2}' WHERE id = ANY(ARRAY[1, :new_orders_id])",
            "INSERT INTO notes (about_type, about_id) VALUES ('Order', :new_orders_id)",
            "INSERT INTO notes (about_type, about_id) VALUES ('Product', 2)",
        ]
    );
}

#[test]
fn an_insert_from_an_empty_unnest_is_refused() {
    import(log(&["INSERT INTO orders SELECT * FROM unnest()"]), "--engine mvcc")
        .is_refused(&["cannot parse"]);
}

fn explore(imported: &Outcome) -> Outcome {
    with_input(&["explore", "-", "-l", "rc"], &imported.stdout)
}

#[test]
fn a_copy_does_not_hide_a_race_behind_a_duplicate_key() {
    let check = "SELECT count(*) FROM tokens WHERE is_used";
    let made_up = import(
        log(&[check, "INSERT INTO tokens VALUES ('7d0a2b4e-0000-4000-8000-000000000001', true)"]),
        "--copies 2",
    );
    assert_eq!(explore(&made_up).status, 1);
    let numbered = import(log(&[check, "INSERT INTO invoices VALUES (77, 1)"]), "--copies 2");
    explore(&numbered).says(&["a second copy fails here"]);
    let two_connections = log(&[BUY[1]]) + &log(&[BUY[2]]).replace("[77]", "[78]");
    assert_eq!(explore(&import(&two_connections, "--copies 2")).status, 1);
    explore(&import(&two_connections, "")).says(&["ran one after another"]);
}

#[test]
fn a_request_that_came_second_is_doubted_beside_the_verdict() {
    let find = "SELECT id FROM orders WHERE note = 'old' LIMIT 1";
    let claim = |id: u32| log(&[find, &format!("UPDATE orders SET note = 'mine' WHERE id = {id}")]);
    assert!(!import(claim(1), "--copies 2").stderr.contains("warning"));
    explore(&import(claim(2), "--copies 2")).says(&["never finds orders(2)"]);
    explore(&import(claim(1) + &log(&[find]).replace("[77]", "[78]"), ""))
        .says(&["c78 begins as c77 does but writes less", "undecided"]);
}

#[test]
fn guards_are_suggested_after_what_can_fail_quietly() {
    let order = "INSERT INTO orders (product_id) VALUES (1)";
    import(log(&["UPDATE products SET stock = 0 WHERE id = 1 AND stock = 1", order]), "")
        .says(&["IF :row_count > 0"]);
    import(log(&["SELECT pg_try_advisory_lock(1)", order]), "")
        .says(&["may not have got its lock"]);
    import(log(&[BUY[1], &format!("{} FOR UPDATE", BUY[1])]), "").says(&["read again below"]);
    let counted = import(
        log(&["BEGIN", BUY[1], "UPDATE products SET stock = stock - 1 WHERE id = 1", "COMMIT"]),
        "--copies 2",
    );
    explore(&counted).says(&["The change to stock survives"]);
    assert!(!explore(&import(log(&BUY), "--copies 2")).stdout.contains("survives"));
}
