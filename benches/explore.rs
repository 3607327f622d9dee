//! `explore` beside PostgreSQL's isolationtester, both timed as whole processes in one run.
//!
//! `ISOLAB_CORPUS=DIR cargo bench --bench explore`, where `DIR/pgspecs` holds PostgreSQL's
//! `receipt-report.spec`. It needs `pg_config` and the server's programs.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::User;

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

fn isolab(command: &str, file: &Path, flags: &[&str], expected_status: i32) -> Duration {
    median(|| {
        time(
            Command::new(env!("CARGO_BIN_EXE_isolab")).arg(command).arg(file).args(flags),
            expected_status,
        )
    })
}

fn main() {
    let spec = Path::new(&std::env::var_os("ISOLAB_CORPUS").expect("ISOLAB_CORPUS is set"))
        .join("pgspecs/receipt-report.spec");
    let roster = isolab("explore", Path::new("benches/roster.sql"), &[], 1);
    // So far the only children have been those runs.
    let roster_megabytes = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() / 1024;
    let unpruned = isolab("explore", &spec, &["--no-prune"], 0);
    let transcript = isolab("run", &spec, &["--format", "isolationtester"], 0);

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
        "explore, four doctors at four levels:   {roster:9.1?}  {:.1} times as fast, in {roster_megabytes} MB",
        ratio(roster, peer_for_2000)
    );
}
