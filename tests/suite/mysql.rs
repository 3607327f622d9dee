//! MariaDB by URL, on a server that the test sets up: TLS, and users with few privileges.

use std::process::{Command, Stdio};

use crate::support::{
    Background, Outcome, PROGRAM, Suite, each, eventually, find_program, finish, free_port, isolab,
    start_playing, with_input,
};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &["mariadb", "openssl"]; a_missing_privilege_costs_only_what_needs_it, only_orphans_are_cleaned_away);
}

struct Server {
    _process: Background,
    folder: tempfile::TempDir,
    port: u16,
}

impl Server {
    fn start() -> Self {
        let (folder, port) = (tempfile::tempdir_in("/tmp").unwrap(), free_port());
        let here = folder.path().display();
        let command = |program: &str, args: &str| {
            let mut command = Command::new(&find_program(program)[0]);
            command.current_dir(&folder).args(args.split_whitespace());
            command
        };
        let common = format!(
            "--no-defaults --datadir={here}/data --innodb-log-file-size=8M {}",
            if nix::unistd::geteuid().is_root() { "--user=root" } else { "" }
        );
        assert_eq!(
            finish(
                &mut command(
                    "mariadb-install-db",
                    &format!("{common} --auth-root-authentication-method=normal --skip-test-db")
                ),
                b""
            )
            .status,
            0
        );
        assert_eq!(finish(&mut command("openssl", "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"), b"").status, 0);
        let serve = format!(
            "{common} --socket={here}/socket --bind-address=127.0.0.1 --port={port} --ssl-cert={here}/cert.pem --ssl-key={here}/key.pem"
        );
        let server = Self {
            _process: Background::start(command("mariadbd", &serve).stderr(Stdio::null())),
            folder,
            port,
        };
        assert!(eventually(|| server.sql("SELECT 1").status == 0));
        server
    }

    fn sql(&self, sql: &str) -> Outcome {
        finish(
            Command::new("mariadb")
                .args(["--no-defaults", "-uroot", "-Ne", sql, "-S"])
                .arg(self.folder.path().join("socket")),
            b"",
        )
    }
}

fn a_missing_privilege_costs_only_what_needs_it() {
    let server = Server::start();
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
    let server = Server::start();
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
