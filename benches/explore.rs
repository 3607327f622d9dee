//! `explore` beside PostgreSQL's isolationtester, both timed as whole processes in one run.
//!
//! `ISOLAB_CORPUS=DIR cargo bench --bench explore`, where `DIR/pgspecs` holds PostgreSQL's
//! `receipt-report.spec`. It needs GNU `time`, `pg_config` and the server's programs.

mod timing;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::User;
use timing::{ISOLAB, cost};

const PERMUTATIONS: u32 = 210;
const ROUNDS: usize = 9;

/// A server with `fsync` off, listening only on a socket in its own folder.
struct Server(tempfile::TempDir);

impl Server {
    fn start() -> Self {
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

fn pg_config(what: &str) -> PathBuf {
    String::from_utf8(Command::new("pg_config").arg(what).output().unwrap().stdout)
        .unwrap()
        .trim()
        .into()
}

fn time(command: &mut Command, expected_status: i32) -> Duration {
    let began = Instant::now();
    assert_eq!(
        command.stdout(Stdio::null()).status().unwrap().code(),
        Some(expected_status),
        "{command:?}"
    );
    began.elapsed()
}

fn median(mut measure: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..ROUNDS).map(|_| measure()).collect();
    times.sort();
    times[ROUNDS / 2]
}

fn main() {
    let spec = Path::new(&std::env::var_os("ISOLAB_CORPUS").expect("ISOLAB_CORPUS is set"))
        .join("pgspecs/receipt-report.spec");
    let file = spec.to_str().unwrap();
    let roster = cost(ROUNDS, &[ISOLAB, "explore", "benches/roster.sql"], 1);
    let isolab = |args: &[&str]| median(|| time(Command::new(ISOLAB).args(args), 0));
    let unpruned = isolab(&["explore", file, "--no-prune"]);
    let transcript = isolab(&["run", file, "--format", "isolationtester"]);

    let server = Server::start();
    let tester = pg_config("--pkglibdir").join("pgxs/src/test/isolation/isolationtester");
    let address = format!("host={} user=bench dbname=postgres", server.0.path().display());
    let peer =
        median(|| time(Command::new(&tester).arg(&address).stdin(File::open(&spec).unwrap()), 0));

    let ratio = |ours: Duration, theirs: Duration| theirs.as_secs_f64() / ours.as_secs_f64();
    let peer_for_2000 = peer / PERMUTATIONS * 2000;
    println!("Medians of {ROUNDS} runs.");
    println!("isolationtester, {PERMUTATIONS} permutations:      {peer:9.1?}");
    println!(
        "explore --no-prune, with verdicts:      {unpruned:9.1?}  {:.0} times its rate",
        ratio(unpruned, peer)
    );
    println!(
        "run --format isolationtester:           {transcript:9.1?}  {:.0} times its rate",
        ratio(transcript, peer)
    );
    println!("isolationtester, scaled to 2,000:       {peer_for_2000:9.1?}");
    println!(
        "explore, four doctors at four levels:   {roster}  {:.1} times as fast",
        ratio(roster.time, peer_for_2000)
    );
}
