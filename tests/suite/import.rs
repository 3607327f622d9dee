//! `import`, on logs that real servers write in the test, and on a real shop's.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use crate::harness::Suite;
use crate::support::{Outcome, PROGRAM, corpus_file, each, finish, read};
use crate::{mysql, postgres};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &["postgres", "openssl"]; every_log_of_postgres_gives_one_scenario);
    suite.add("import::the_general_log_of_mariadb", &["mariadb", "openssl"], || {
        the_general_log("mariadb", mysql::Server::mariadb(""))
    });
    suite.add("import::the_general_log_of_mysql", &["mysql", "mariadb", "openssl"], || {
        the_general_log("mysql", mysql::Server::mysql(""))
    });
    crate::tests!(suite, &["corpus"]; a_shop_oversells_in_two_commands, a_shops_other_logs_give_the_same_programs, drivers_logs_are_read);
}

fn isolab_in(folder: &Path, args: &str) -> Outcome {
    finish(Command::new(PROGRAM).args(args.split(' ')).current_dir(folder), b"")
}

fn steps(scenario: &str) -> Vec<&str> {
    let steps = scenario.lines().filter(|line| !line.starts_with("--"));
    steps.filter_map(|line| Some(line.split_once(": ")?.1)).collect()
}

fn every_log_of_postgres_gives_one_scenario() {
    const SHOP: &str = "CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 1);
        CREATE TABLE orders (id serial PRIMARY KEY, note text); CREATE TABLE lines (order_id int REFERENCES orders, stock_id int)";
    const REQUEST: &str = "SET client_min_messages = error;\nSELECT version();\nBEGIN;\nSELECT n\n  FROM stock -- not this\n WHERE id = :one;
        INSERT INTO orders (note) VALUES (E'it''s\\n\\tLOG:  statement: no') RETURNING id \\gset
        INSERT INTO lines VALUES (:id, 1);\nUPDATE stock SET n = 0 WHERE id = 1;\nCOMMIT;\n";
    let expected = [
        "BEGIN;",
        "SELECT n FROM stock WHERE id = '1';",
        "INSERT INTO orders (note) VALUES (E'it''s\\n\\tLOG:  statement: no') RETURNING id AS new_orders_id;",
        "INSERT INTO lines VALUES (:new_orders_id, 1);",
        "UPDATE stock SET n = 0 WHERE id = 1;",
        "COMMIT;",
    ];
    let server = postgres::Server::start();
    let folder = server.folder();
    server.sql(SHOP);
    std::fs::write(folder.join("dump.sql"), server.client("pg_dump", &[]).stdout).unwrap();
    std::fs::write(folder.join("request.sql"), REQUEST).unwrap();
    let ways = [
        ("%m [%p] ", "log_statement=all"),
        ("%t:%r:%u@%d:[%p]:", "log_min_duration_statement=0"),
        (
            "%t [%p]: [%l-1] user=%u,db=%d,app=%a ",
            "log_statement=all\nlog_duration=on\nlog_error_verbosity=verbose",
        ),
        ("%n %l %x %p %u ", "log_statement=all\nlog_connections=on"),
        ("%c|", "log_statement=all\nlog_min_duration_statement=0"),
    ];
    for (at, (prefix, settings)) in ways.into_iter().enumerate() {
        server.restart_with(&format!(
            "logging_collector=on\nlog_destination='stderr,csvlog,jsonlog'\nlog_filename='{at}.log'\nlog_line_prefix='{prefix}'\n{settings}"
        ));
        // Each client gets a later key than the dump would give it.
        server.client(
            "pgbench",
            &["-n", "-M", "extended", "-c", "2", "-t", "1", "-D", "one=1", "-f", "request.sql"],
        );
        server.restart_with("");
        for ending in ["log", "csv", "json"] {
            let imported =
                isolab_in(folder, &format!("import data/log/{at}.{ending} --setup dump.sql"));
            assert_eq!(
                steps(&imported.stdout),
                [expected, expected].concat(),
                "{prefix} {ending} {imported:#?}"
            );
            assert!(!imported.stderr.contains(", line "), "{}", imported.stderr);
        }
    }
    assert_eq!(isolab_in(folder, "import data/log/0.log --setup dump.sql -o shop.sql").status, 0);
    isolab_in(folder, "explore shop.sql -l rc").says(&["lost update", "stock(1)"]);
}

fn the_general_log(engine: &str, server: mysql::Server) {
    let folder = tempfile::tempdir().unwrap();
    let run = |sql: &str| {
        let outcome = server.sql(sql);
        assert_eq!(outcome.status, 0, "{outcome:?}");
    };
    run(
        r"CREATE DATABASE shop; USE shop; CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 1);
        CREATE TABLE orders (id int AUTO_INCREMENT PRIMARY KEY, note text, mark blob); INSERT INTO orders VALUES (7, 'it\'s; -- old', X'00ff27');
        CREATE TABLE items (order_id int, FOREIGN KEY (order_id) REFERENCES orders (id));
        CREATE TRIGGER shout BEFORE INSERT ON orders FOR EACH ROW SET NEW.note = upper(NEW.note)",
    );
    server.dump("shop", &folder.path().join("dump.sql"));
    run(&format!(
        "SET GLOBAL general_log_file = '{}', GLOBAL general_log = ON",
        folder.path().join("buy.log").display()
    ));
    run("USE shop; SET NAMES utf8mb4; SET autocommit = 0; SAVEPOINT `s`; DELETE FROM stock; ROLLBACK TO SAVEPOINT `s`; SELECT n\nFROM `stock` WHERE id = 1; INSERT INTO `orders` (`note`) VALUES ('o\\'k\nthen');
        PREPARE p FROM 'INSERT INTO items (order_id) VALUES (?)'; SET @id = 8; EXECUTE p USING @id; UPDATE stock SET n = 0 WHERE id = 1; COMMIT");
    run("SET GLOBAL general_log = OFF");
    let imported = isolab_in(
        folder.path(),
        &format!("import buy.log --setup dump.sql --copies 2 -e {engine} -o shop.sql"),
    );
    assert!(imported.status == 0 && !imported.stderr.contains("warning"), "{imported:#?}");
    let scenario = read(folder.path().join("shop.sql"));
    assert_eq!(
        steps(&scenario).into_iter().filter(|step| !step.starts_with("SET @id")).collect_vec(),
        [
            "BEGIN;",
            "SAVEPOINT `s`;",
            "DELETE FROM stock;",
            "ROLLBACK TO SAVEPOINT `s`;",
            "SELECT n FROM `stock` WHERE id = 1;",
            "INSERT INTO `orders` (`note`) VALUES ('o''k\\nthen');",
            "SELECT LAST_INSERT_ID() AS new_orders_id;",
            "INSERT INTO items (order_id) VALUES (:new_orders_id);",
            "UPDATE stock SET n = 0 WHERE id = 1;",
            "COMMIT;"
        ]
    );
    let run = isolab_in(folder.path(), &format!("run shop.sql -e {engine} -l rr -f json"))
        .runs()
        .remove(0);
    assert_eq!(run["final"]["stock"], serde_json::json!([["1", "0"]]));
    assert_eq!(run["final"]["items"], serde_json::json!([["8"], ["9"]]));
    assert_eq!(run["final"]["orders"][0], serde_json::json!(["7", "it's; -- old", "0x00ff27"]));
    assert_eq!(run["final"]["orders"][1][1], "O'K\nTHEN");
}

fn import_shop(logs: &str) -> String {
    let imported =
        isolab_in(&corpus_file("applications/oscar"), &format!("import {logs} --setup dump.sql"));
    assert!(imported.status == 0 && !imported.stderr.contains("warning"), "{imported:#?}");
    imported.stdout
}

fn a_shop_oversells_in_two_commands() {
    let (scenario, explore) = (import_shop("alice.log bob.log"), ["explore", "-", "-l", "rc"]);
    let found = crate::support::with_input(&explore, &scenario);
    found.says(&["lost update", "read partner_stockrecord(1) with num_allocated = NULL"]);
    assert!(found.status == 1 && found.stdout.lines().count() <= 100, "{}", found.stdout);
    let is_first_read = |line: &str| line.contains("FROM \"basket_line\" INNER JOIN");
    let locked =
        scenario.lines().map(|line| match line.strip_suffix(';').filter(|_| is_first_read(line)) {
            Some(query) => format!("{query} FOR UPDATE;"),
            None => line.to_owned(),
        });
    let fixed = crate::support::with_input(&explore, { locked }.join("\n"));
    assert_eq!(fixed.status, 0, "{fixed:#?}");
}

/// Whichever key each buyer got, and however its values were sent.
fn a_shops_other_logs_give_the_same_programs() {
    let uses = |scenario: &str| {
        let counts = |step: &&str| {
            ["new_order_order_id", "new_order_line_id"].map(|name| step.matches(name).count())
        };
        steps(scenario).iter().map(counts).filter(|counts| *counts != [0, 0]).collect_vec()
    };
    let plain = uses(&import_shop("alice.log bob.log"));
    assert_eq!(plain.iter().flatten().sum::<usize>(), 24);
    assert_eq!(uses(&import_shop("both.log -c 11338,11342")), plain);
    let whole = isolab_in(&corpus_file("applications/oscar"), "import both.log --setup dump.sql");
    whole.says(&["only read while no other request ran: c11328"]);
    assert_eq!(uses(&whole.stdout), plain);
    assert_eq!(uses(&import_shop("alice-server-binding.log bob.log")), plain);
}

fn drivers_logs_are_read() {
    let folder = corpus_file("applications");
    let listed = isolab_in(&folder, "import asyncpg.log --split --list -f json").json();
    assert_eq!(each(&listed["connections"], "name"), ["11948-1", "11948-2"]);
    let pooled = isolab_in(&folder, "import asyncpg.log");
    pooled.says(&["several requests", "--split"]);
    assert_eq!(
        steps(&pooled.stdout)[2],
        r#"UPDATE account SET balance = '70', note = E'it''s, $3 = ''x''\nline two', tags = '{a,"b c"}', meta = NULL, blob = '\x00ff' WHERE id = '1';"#
    );
    isolab_in(&folder, "import node-pg.log").says(&["this failed: duplicate key", "VALUES ('1');"]);
}
