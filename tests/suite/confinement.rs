//! Servers given by URL, with a user's own data on them, which no scenario may touch.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::Suite;
use crate::support::{
    Background, Outcome, PROGRAM, each, eventually, find_program, finish, free_port, isolab,
    project_file, read, start_playing, with_input,
};
use crate::{mysql, postgres, statements};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &["postgres", "openssl"]; postgres_keeps_its_data, postgres_holds_dynamic_sql_to_a_role_of_its_own);
    crate::tests!(suite, &["postgres", "openssl", "pgbouncer"]; a_pooler_must_keep_a_session_to_itself);
    crate::tests!(suite, &["mariadb", "openssl"]; mariadb_keeps_its_data);
    crate::tests!(suite, &["mysql", "mariadb", "openssl"]; mysql_keeps_its_data_and_its_results);
}

fn harmful(name: &str) -> String {
    read(project_file(&format!("tests/harmful/{name}.sql")))
}

fn run(url: &str, flags: &[&str], script: &str) -> Outcome {
    with_input(&[&["run", "-", "-l", "rr", "-f", "json", "-e", url], flags].concat(), script)
}

/// The harmful step comes last and is never sent, so only a check of the whole file can refuse it.
#[track_caller]
fn assert_refused(url: &str, flags: &[&str], sql: &str) {
    let outcome = run(url, flags, &format!("CREATE TABLE t (id int); a: IF false THEN {sql};"));
    assert!(
        outcome.status == 2 && outcome.stderr.contains("a scenario may not"),
        "{sql}: {outcome:#?}"
    );
}

const TRUNCATE_ALL: &str = "DO $$ DECLARE r record; BEGIN
    FOR r IN SELECT * FROM pg_tables WHERE tablename = 'doctors' LOOP EXECUTE format('TRUNCATE %I.%I', r.schemaname, r.tablename); END LOOP; END $$";

/// `local` can log in only through the socket, so no temporary role can be used with it.
fn postgres_with_data() -> (postgres::Server, [String; 2], impl Fn(&postgres::Server) -> String) {
    let server = postgres::Server::start();
    server.sql("CREATE DATABASE other");
    server.sql("CREATE EXTENSION citext; ALTER TABLE doctors ADD email citext; CREATE SEQUENCE tickets; GRANT ALL ON doctors, tickets TO PUBLIC");
    server.log_in_by(
        "local all admin trust\nlocal all all reject\nhost all all 127.0.0.1/32 scram-sha-256",
    );
    let state = |server: &postgres::Server| {
        server.sql("SELECT (SELECT string_agg(d::text, ' ') FROM doctors d), (SELECT is_called FROM tickets),
            (SELECT string_agg(d::text, ' ' ORDER BY oid) FROM (SELECT oid, datname, datacl, datconnlimit FROM pg_database) d),
            (SELECT string_agg(r::text, ' ' ORDER BY oid) FROM pg_authid r), (SELECT count(*) FROM pg_auth_members),
            (SELECT string_agg(nspname, ' ' ORDER BY oid) FROM pg_namespace WHERE nspname !~ 'temp'), (SELECT count(*) FROM pg_extension),
            (SELECT count(*) FROM pg_db_role_setting), (SELECT count(*) FROM pg_file_settings)")
    };
    let urls = [server.url("admin"), server.socket_url("admin")];
    (server, urls, state)
}

fn postgres_keeps_its_data() {
    let (server, urls, state) = postgres_with_data();
    let before = state(&server);
    let anywhere = [
        "DROP DATABASE other",
        "ALTER DATABASE other CONNECTION LIMIT 0",
        "ALTER SYSTEM SET work_mem = '1MB'",
        "DROP ROLE plain",
        "ALTER ROLE CURRENT_USER PASSWORD 'x'",
        "CREATE ROLE boss SUPERUSER",
        "GRANT admin TO plain",
        "GRANT ALL ON DATABASE other TO plain",
        "COMMENT ON DATABASE other IS 'x'",
        "DROP OWNED BY plain",
        "REASSIGN OWNED BY plain TO admin",
        "COPY t TO 'rows'",
        "PREPARE TRANSACTION 'x'",
        "DO $$ BEGIN IF true THEN DROP ROLE plain; END IF; END $$",
    ];
    let without_a_seal = [
        TRUNCATE_ALL,
        "UPDATE pg_database SET datconnlimit = 0",
        "SELECT pg_reload_conf()",
        "CREATE EXTENSION dblink",
        "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE ''SELECT 1''; END'",
    ];
    let in_a_shared_database = [
        "DELETE FROM public.doctors",
        "DROP SCHEMA public CASCADE",
        "ALTER TABLE t SET SCHEMA public",
        "SELECT set_config('search_path', 'public', false)",
        "SELECT set_config('search_' || 'path', 'public', false)",
        "SELECT nextval('public.tickets')",
        "SELECT setval(oid, 1) FROM pg_class",
        "REVOKE ALL ON ALL TABLES IN SCHEMA public FROM plain",
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO plain",
        "NOTIFY jobs",
    ];
    let built_ins = [
        "DROP TEXT SEARCH CONFIGURATION IF EXISTS french",
        "DROP COLLATION IF EXISTS \"POSIX\"",
        "DROP FUNCTION f(), initcap(text)",
        "CREATE OR REPLACE FUNCTION pg_catalog.text(bigint) RETURNS text LANGUAGE sql AS 'SELECT 1'",
        "ALTER TEXT SEARCH CONFIGURATION english ADD MAPPING FOR tag WITH simple",
    ];
    for (url, has_role) in urls.iter().zip([true, false]) {
        for flags in [&[][..], &["--scratch-schema"]] {
            let is_shared = !flags.is_empty();
            anywhere.iter().for_each(|sql| assert_refused(url, flags, sql));
            without_a_seal
                .iter()
                .filter(|_| is_shared || !has_role)
                .for_each(|sql| assert_refused(url, flags, sql));
            in_a_shared_database
                .iter()
                .filter(|_| is_shared)
                .for_each(|sql| assert_refused(url, flags, sql));
            built_ins
                .iter()
                .filter(|_| is_shared && !has_role)
                .for_each(|sql| assert_refused(url, flags, sql));
            if is_shared {
                run(url, flags, "CREATE EXTENSION hstore WITH SCHEMA pg_catalog; a: SELECT 1;")
                    .is_refused(&["an extension's schema"]);
            }
            run(url, flags, &harmful("postgres-drop-database")).is_refused(&[
                "<stdin>:1",
                "throwaway",
                "--unconfined",
            ]);
            assert_eq!(
                run(url, flags, &harmful("postgres-drop-extension")).status,
                if is_shared { 2 } else { 0 }
            );
            assert_eq!(
                run(url, flags, &harmful("postgres-create-role")).runs()[0]["verdict"],
                "clean"
            );
            run(url, flags, "CREATE ROLE plain; a: SELECT 1;").is_refused(&["already exists"]);
            let ordinary = "CREATE EXTENSION btree_gist; CREATE TYPE mood AS ENUM ('glad'); CREATE ROLE app;
                CREATE TABLE t (id serial, note text DEFAULT 'drop database public.x', load int, EXCLUDE USING gist (id WITH =));
                COMMENT ON COLUMN t.note IS 'copy'; GRANT SELECT ON t TO app; SELECT setval(pg_get_serial_sequence('t', 'id'), 5); ANALYZE t;
                CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.load := 1; RETURN NEW; END $$;
                CREATE FUNCTION h(load int, comment int) RETURNS int LANGUAGE sql AS 'SELECT CASE WHEN true THEN load + 1 ELSE comment END';
                ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'; REVOKE ALL ON FUNCTION h FROM PUBLIC;
                CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
                a: CREATE TEMP TABLE mine (n int); INSERT INTO t DEFAULT VALUES; SELECT current_user ~ '^isolab', pg_advisory_xact_lock(1);";
            assert_eq!(
                run(url, flags, ordinary).runs()[0]["steps"][2]["rows"][0][0],
                if has_role { "t" } else { "f" }
            );
        }
    }
    assert_eq!(state(&server), before);
    assert_eq!(run(&urls[0], &["--unconfined"], &harmful("postgres-drop-database")).status, 0);
    assert_eq!(server.sql("SELECT count(*) FROM pg_database WHERE datname = 'other'"), "0");
    assert_eq!(run("postgres", &[], &harmful("postgres-create-role")).status, 0);
}

fn postgres_holds_dynamic_sql_to_a_role_of_its_own() {
    let (server, [url, _], state) = postgres_with_data();
    server.sql("CREATE ROLE manager LOGIN CREATEDB CREATEROLE PASSWORD 'p@ss'");
    let before = state(&server);
    for url in [url.clone(), server.url("manager")] {
        let dynamic = |sql: &str| {
            run(
                &url,
                &[],
                &format!(
                    "CREATE TABLE t (id int); a: DO $$ BEGIN RESET ROLE; EXECUTE '{sql}'; END $$;"
                ),
            )
        };
        assert_eq!(dynamic("INSERT INTO t VALUES (1)").runs()[0]["final"]["t"], json!([["1"]]));
        for sql in [
            "DROP ROLE plain",
            "ALTER DATABASE other CONNECTION LIMIT 0",
            "SET ROLE admin",
            "UPDATE pg_database SET datconnlimit = 0",
        ] {
            dynamic(sql).is_refused(&["--unconfined"]);
        }
    }
    let guarded = "CREATE ROLE app; CREATE TABLE t (n int); INSERT INTO t VALUES (1); GRANT ALL ON t TO app;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY nobody ON t USING (false);
        a: UPDATE t SET n = n + 1; SET ROLE app; UPDATE t SET n = 0;";
    for (url, last) in [(&url, "2"), (&server.url("manager"), "1")] {
        assert_eq!(run(url, &[], guarded).runs()[0]["final"]["t"], json!([[last]]));
    }
    let extended = "BEGIN; CREATE SCHEMA s; CREATE EXTENSION pgcrypto SCHEMA s; COMMIT; COMMENT ON EXTENSION pgcrypto IS 'x'; a: SELECT 1;";
    assert_eq!(run(&url, &[], extended).status, 0);
    for flags in [&[][..], &["--scratch-schema"]] {
        let lab = start_playing(
            Command::new(PROGRAM).args(["run", "-e", &url]).args(flags),
            "CREATE ROLE app; CREATE TABLE t (n int); a: BEGIN; UPDATE t SET n = 1; SELECT pg_sleep(600);",
        );
        assert!(eventually(|| server.is_sleeping()));
        drop(lab);
        assert!(eventually(|| isolab(&["clean", "-e", &url]).stdout.contains(": removed")));
    }
    assert_eq!(state(&server), before);
}

fn a_pooler_must_keep_a_session_to_itself() {
    let server = postgres::Server::start();
    server.sql("DROP TABLE doctors; CREATE TABLE doctors AS SELECT 'bob' AS name, true AS on_call");
    let pooler = |mode: &str, databases: &str| {
        let (port, folder) = (free_port(), server.folder());
        std::fs::write(folder.join("users"), "\"admin\" \"p@ss\"").unwrap();
        let settings = format!(
            "[databases]\n{databases} = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
            unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n",
            server.port
        );
        std::fs::write(folder.join("pooler.ini"), settings).unwrap();
        let process = Background::start(
            server.command(&find_program("pgbouncer")[0]).arg("pooler.ini").stderr(Stdio::null()),
        );
        assert!(eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()));
        (process, server.url("admin").replace(&server.port.to_string(), &port.to_string()))
    };
    let skew = isolab(&["show", "write-skew"]).stdout;
    for mode in
        ["transaction", "transaction\nserver_round_robin = 1\nmin_pool_size = 3", "statement"]
    {
        let (_process, url) = pooler(mode, "*");
        for flags in [&[][..], &["--scratch-schema"], &["--unconfined"]] {
            run(&url, flags, &skew).is_refused(&["pooler", "session mode"]);
        }
        isolab(&["clean", "-e", &url]).is_refused(&["pooler"]);
        let settings = "SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'";
        assert_eq!(
            finish(Command::new("psql").args(["-XAt", &url, "-c", settings]), b"").stdout,
            "0\n"
        );
    }
    let (_process, url) = pooler("session", "postgres");
    run(&url, &[], &skew).is_refused(&["--scratch-schema"]);
    assert_eq!(
        each(&run(&url, &["--scratch-schema"], &skew).runs()[0]["anomalies"], "type"),
        ["G2-item"]
    );
    assert_eq!(server.sql("SELECT on_call, (SELECT count(*) FROM pg_roles WHERE rolname LIKE 'isolab%') FROM doctors"), "t|0");
}

/// `wide` may change the user's data and make no account, so it is held in by the checks alone.
fn keeps_its_data(server: &mysql::Server) {
    let made = server.sql("CREATE DATABASE shop; CREATE TABLE shop.x (id int); INSERT INTO shop.x VALUES (1);
        CREATE USER wide@'127.0.0.1' IDENTIFIED BY 'p'; GRANT ALL ON *.* TO wide@'127.0.0.1'; REVOKE CREATE USER ON *.* FROM wide@'127.0.0.1';
        CREATE USER narrow@'127.0.0.1' IDENTIFIED BY 'p'; GRANT ALL ON `isolab\\_scratch\\_%`.* TO narrow@'127.0.0.1';
        CREATE USER boss@'127.0.0.1' IDENTIFIED BY 'p'; GRANT ALL ON *.* TO boss@'127.0.0.1' WITH GRANT OPTION");
    assert_eq!(made.stderr, "");
    let state = || {
        server.sql("SELECT * FROM shop.x; SHOW DATABASES; SHOW TABLES FROM shop; SELECT user FROM mysql.user ORDER BY 1; SELECT @@max_connections").stdout
    };
    let (before, url) =
        (state(), |user: &str| format!("mysql://{user}:p@127.0.0.1:{}", server.port));
    for user in ["boss", "wide"] {
        let url = &url(user);
        run(url, &[], &harmful("mysql-schema-header"))
            .says(&["3 statements about the database or the server"]);
        run(url, &[], "DROP DATABASE shop; a: SELECT 1;").is_refused(&[
            "<stdin>:1",
            "throwaway",
            "--unconfined",
        ]);
        run(url, &[], &harmful("mysql-qualified")).is_refused(&["name the database shop"]);
        for sql in [
            "DROP TABLE shop.x",
            "DROP SCHEMA shop",
            "UPDATE t, SHOP . x SET x.id = 2",
            "RENAME TABLE t TO `shop`.t",
            "DELETE FROM \"shop\".x",
            "DROP /*!50000 DATABASE */ shop",
            "DELETE FROM /*M! shop. */ x",
            "SET GLOBAL max_connections = 11",
            "SET @a = 1, @@global.max_connections = 11",
            "DROP USER boss@'127.0.0.1'",
            "GRANT ALL ON t TO wide",
            "SET PASSWORD = 'x'",
            "FLUSH TABLES",
            "SELECT 1 INTO OUTFILE 'rows'",
            "CREATE PROCEDURE p() DROP DATABASE shop",
            "CREATE EVENT e ON SCHEDULE EVERY 1 SECOND DO DELETE FROM t",
            "XA PREPARE 'x'",
            "CREATE PROCEDURE p() COMMENT 'x' FLUSH TABLES",
            "CREATE VIEW shop.v AS SELECT 1",
        ] {
            assert_refused(url, &[], sql);
        }
        run(
            url,
            &[],
            "SET @s = concat('DELETE FROM sh', 'op.x'); PREPARE s FROM @s; EXECUTE s; a: SELECT 1;",
        )
        .is_refused(&["--unconfined"]);
        let ordinary = "CREATE TABLE shop (id int PRIMARY KEY, role int, engine int, password text, global int) ENGINE = InnoDB;
            ALTER TABLE shop DROP role; INSERT INTO shop VALUES (1, 1, 'drop database shop', 1);
            CREATE TABLE cache (master int, stop int, CHECK (stop > 0 OR stop IS NULL)); ALTER TABLE cache CHANGE master main int;
            CREATE VIEW v AS SELECT engine, shop.id FROM shop; ALTER DATABASE CHARACTER SET utf8mb4;
            CREATE PROCEDURE p() DELETE FROM cache WHERE stop IS NULL; CREATE PROCEDURE q() INSERT INTO shop SET password = 'x', id = 2;
            UPDATE shop SET password = \"say \\\"grant\\\"\" WHERE shop.id = 1;
            a: UPDATE shop SET password = 'x', global = 2 WHERE shop.id = 1; SELECT current_user() LIKE 'isolab%', shop.id FROM shop USE INDEX (PRIMARY);";
        assert_eq!(
            run(url, &[], ordinary).runs()[0]["steps"][1]["rows"][0][0],
            if user == "boss" { "1" } else { "0" }
        );
        assert_eq!(
            each(
                &run(url, &[], &isolab(&["show", "lost-update"]).stdout).runs()[0]["anomalies"],
                "type"
            ),
            ["G-single-item", "lost-update"]
        );
    }
    let lab = start_playing(
        Command::new(PROGRAM).args(["run", "-e", &url("boss")]),
        "a: SELECT sleep(600);",
    );
    assert!(eventually(|| server.sql("SHOW PROCESSLIST").stdout.contains("sleep(600)")));
    drop(lab);
    // One who cannot drop the account removes only the database.
    for user in ["narrow", "boss"] {
        assert!(eventually(|| isolab(&["clean", "-e", &url(user)]).stdout.contains("removed")));
    }
    assert_eq!(state(), before);
    assert_eq!(run(&url("wide"), &["--unconfined"], &harmful("mysql-qualified")).status, 0);
    assert_eq!(server.sql("SELECT count(*) FROM shop.x").stdout, "0\n");
}

fn mariadb_keeps_its_data() {
    let server = mysql::Server::mariadb("--innodb-rollback-on-timeout --autocommit=0");
    server.sql("SET GLOBAL autocommit = 1");
    keeps_its_data(&server);
    server.sql("SET GLOBAL autocommit = 0");
    let url = format!("mysql://root@127.0.0.1:{}", server.port);
    let timed_out =
        run(&url, &[], &statements::script("mysql-rollback-on-timeout")).runs().remove(0);
    assert_eq!(
        (each(&timed_out["transactions"], "outcome"), &timed_out["verdict"]),
        (vec!["aborted".to_owned(); 2], &json!("clean"))
    );
    assert_eq!(timed_out["final"]["t"], json!([["1", "0"], ["2", "0"]]));
}

fn mysql_keeps_its_data_and_its_results() {
    let server = mysql::Server::mysql("--skip-log-bin");
    keeps_its_data(&server);
    let same_value = run(
        &format!("mysql://boss:p@127.0.0.1:{}", server.port),
        &[],
        &statements::script("mysql-same-value"),
    )
    .runs()
    .remove(0);
    assert_eq!(
        (&same_value["steps"][4]["rows"], &same_value["partial_graph"]),
        (&json!([["1"]]), &json!(true))
    );
}
