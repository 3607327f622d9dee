//! MariaDB by URL, on a server that the test sets up: TLS, and users with few privileges.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::Suite;
use crate::support::{
    Background, Outcome, PROGRAM, each, eventually, find_mysqld, find_program, finish, free_port,
    isolab, start_playing, with_input,
};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &["mariadb", "openssl"]; a_missing_privilege_costs_only_what_needs_it, only_orphans_are_cleaned_away);
}

pub struct Server {
    _process: Background,
    folder: tempfile::TempDir,
    pub port: u16,
}

impl Server {
    pub fn mariadb(options: &str) -> Self {
        let install =
            "--innodb-log-file-size=8M --auth-root-authentication-method=normal --skip-test-db";
        let [installer, server] =
            ["mariadb-install-db", "mariadbd"].map(|name| find_program(name).remove(0));
        Self::start(&installer, install, &server, &format!("--innodb-log-file-size=8M {options}"))
    }

    pub fn mysql(options: &str) -> Self {
        let server = find_mysqld().unwrap();
        let quick = "--innodb-redo-log-capacity=8M --innodb-flush-method=nosync --innodb-doublewrite=OFF --mysqlx=OFF";
        Self::start(
            &server,
            &format!("--initialize-insecure {quick}"),
            &server,
            &format!("{quick} {options}"),
        )
    }

    fn start(installer: &Path, install: &str, server: &Path, options: &str) -> Self {
        let (folder, port) = (tempfile::tempdir_in("/tmp").unwrap(), free_port());
        let here = folder.path().display();
        let command = |program: &Path, args: &str| {
            let mut command = Command::new(program);
            command.current_dir(&folder).args(args.split_whitespace());
            command
        };
        let user = if nix::unistd::geteuid().is_root() { "--user=root" } else { "" };
        // A starting server deletes the temporary tables in its folder, whoever made them.
        let common = format!("--no-defaults --datadir={here}/data --tmpdir={here} {user}");
        let installed = finish(&mut command(installer, &format!("{common} {install}")), b"");
        assert_eq!(installed.status, 0, "{installed:?}");
        let certify =
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";
        let certified = finish(&mut command(Path::new("openssl"), certify), b"");
        assert_eq!(certified.status, 0, "{certified:?}");
        let serve = format!(
            "{common} {options} --socket={here}/socket --bind-address=127.0.0.1 --port={port} --ssl-cert={here}/cert.pem --ssl-key={here}/key.pem"
        );
        let server = Self {
            _process: Background::start(command(server, &serve).stderr(Stdio::null())),
            folder,
            port,
        };
        assert!(eventually(|| server.sql("SELECT 1").status == 0));
        server
    }

    /// With the header that drops and makes the database.
    pub fn dump(&self, database: &str, file: &Path) {
        let mut dump = Command::new("mariadb-dump");
        dump.args([
            "--no-defaults",
            "-uroot",
            "--add-drop-database",
            "--databases",
            database,
            "-S",
        ]);
        let outcome = finish(dump.arg(self.folder.path().join("socket")).arg("-r").arg(file), b"");
        assert_eq!(outcome.status, 0, "{outcome:?}");
    }

    pub fn sql(&self, sql: &str) -> Outcome {
        finish(
            Command::new("mariadb")
                .args(["--no-defaults", "-uroot", "-Ne", sql, "-S"])
                .arg(self.folder.path().join("socket")),
            b"",
        )
    }
}

fn a_missing_privilege_costs_only_what_needs_it() {
    let server = Server::mariadb("");
    let grant = |what: &str| {
        assert_eq!(
            server
                .sql(&format!("GRANT {what} TO ann@'127.0.0.1' IDENTIFIED BY 'p@ss' REQUIRE SSL"))
                .stderr,
            ""
        )
    };
    let url = format!("mysql://ann:p%40ss@127.0.0.1:{}?ssl-mode=required", server.port);
    let run = |scenario: &str, format: &str| {
        isolab(&["run", scenario, "-e", &url, "-l", "rr", "-f", format])
    };

    grant("USAGE ON *.*");
    isolab(&["run", "write-skew", "-e", &url.replace("required", "disabled")])
        .is_refused(&["Access denied"]);
    run("write-skew", "text").is_refused(&["GRANT ALL ON"]);

    grant("CREATE, DROP, SELECT, INSERT, UPDATE, DELETE ON `isolab\\_scratch\\_%`.*");
    run("write-skew", "text").says(&[
        "Engine: mariadb",
        "BROKEN",
        "NOT SERIALIZABLE",
        "the graph is partial",
        "GRANT TRIGGER",
    ]);
    assert_eq!(isolab(&["run", "read-skew", "-e", &url, "-l", "rr", "--deny"]).status, 3);
    run("lost-update", "text").is_refused(&["GRANT PROCESS"]);

    grant("TRIGGER ON `isolab\\_scratch\\_%`.*");
    grant("PROCESS ON *.*");
    assert_eq!(
        each(&run("lost-update", "json").runs()[0]["anomalies"], "type"),
        ["G-single-item", "lost-update"]
    );
    with_input(
        &["run", "-", "-e", &url],
        "CREATE TABLE t (id int); a: BEGIN; INSERT INTO t VALUES (1); b: DELETE FROM t;",
    )
    .is_refused(&["still waiting"]);
    assert_eq!(server.sql("SHOW DATABASES LIKE 'isolab%'").stdout, "");
}

fn only_orphans_are_cleaned_away() {
    let server = Server::mariadb("");
    server.sql("CREATE DATABASE isolab_scratch_1_0123456789abcdef");
    let url = format!("mysql://root@127.0.0.1:{}", server.port);
    let clean = || each(&isolab(&["clean", "-e", &url, "-f", "json"]).json()["scratch"], "state");
    let lab =
        start_playing(Command::new(PROGRAM).args(["run", "-e", &url]), "a: SELECT sleep(600);");
    assert!(eventually(|| server.sql("SHOW PROCESSLIST").stdout.contains("sleep(600)")));
    assert_eq!(clean(), ["in use"]);
    drop(lab);
    assert!(eventually(|| clean() == ["removed"]));
    assert_eq!(
        server.sql("SHOW DATABASES LIKE 'isolab%'").stdout,
        "isolab_scratch_1_0123456789abcdef\n"
    );
}
