//! A PostgreSQL for a peer to run on, and the timing of that peer.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::User;

/// A server with `fsync` off, listening only on a socket in its own folder.
pub struct Server(tempfile::TempDir);

impl Server {
    pub fn start() -> Self {
        let server = Self(tempfile::tempdir_in("/tmp").unwrap());
        std::os::unix::fs::chown(&server.0, Self::owner(), None).unwrap();
        server.run("initdb", &["-D", "data", "-U", "bench", "-A", "trust", "--no-sync"]);
        server.run(
            "pg_ctl",
            &[
                "-D",
                "data",
                "-l",
                "log",
                "-w",
                "-o",
                &format!("-F -h '' -k {}", server.0.path().display()),
                "start",
            ],
        );
        server
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    fn owner() -> Option<u32> {
        nix::unistd::geteuid()
            .is_root()
            .then(|| User::from_name("nobody").unwrap().unwrap().uid.as_raw())
    }

    fn run(&self, program: &str, args: &[&str]) {
        let mut command = Command::new(pg_config("--bindir").join(program));
        Self::owner().into_iter().for_each(|uid| _ = command.uid(uid));
        time(command.current_dir(&self.0).args(args), 0);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.run("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }
}

pub fn pg_config(what: &str) -> PathBuf {
    String::from_utf8(Command::new("pg_config").arg(what).output().unwrap().stdout)
        .unwrap()
        .trim()
        .into()
}

pub fn time(command: &mut Command, expected_status: i32) -> Duration {
    let began = Instant::now();
    assert_eq!(
        command.stdout(Stdio::null()).status().unwrap().code(),
        Some(expected_status),
        "{command:?}"
    );
    began.elapsed()
}

pub fn median(rounds: usize, mut measure: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..rounds).map(|_| measure()).collect();
    times.sort();
    times[rounds / 2]
}
