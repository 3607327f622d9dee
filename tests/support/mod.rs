//! Running the program, and reading what it says.

// Each test program uses a part of this.
#![allow(dead_code)]

pub mod index_programs;
pub mod programs;
pub mod requests;
pub mod verdicts;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_isolab");
/// The levels that mvcc and PostgreSQL share.
pub const SHARED_LEVELS: [&str; 3] = ["read-committed", "repeatable-read", "serializable"];

pub fn find_program(name: &str) -> Vec<PathBuf> {
    let usual = ["/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/sbin"];
    let elsewhere =
        usual.iter().flat_map(|folder| glob::glob(&format!("{folder}/{name}")).unwrap().flatten());
    which::which_all(name).into_iter().flatten().chain(elsewhere).collect()
}

/// MariaDB installs itself under this name too.
pub fn find_mysqld() -> Option<PathBuf> {
    let is_mysql = |path: &PathBuf| !path.canonicalize().unwrap().ends_with("mariadbd");
    find_program("mysqld").into_iter().find(is_mysql)
}

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn corpus_file(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("ISOLAB_CORPUS").unwrap()).join(path)
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

/// A number from the environment, for making a seeded test longer.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn isolab(args: &[&str]) -> Outcome {
    with_input(args, b"")
}

pub fn with_input(args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    finish(Command::new(PROGRAM).args(args), input.as_ref())
}

pub fn finish(command: &mut Command, input: &[u8]) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The program may refuse its input before it has read all of it.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { status: output.status.code().unwrap_or(-1), stdout, stderr }
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }

    #[track_caller]
    pub fn runs(&self) -> Vec<Value> {
        assert_eq!(self.status, 0, "{}", self.stderr);
        items(&self.json()["runs"]).to_vec()
    }

    /// Asserts that the output has each phrase, however its lines are wrapped.
    #[track_caller]
    pub fn says(&self, phrases: &[&str]) {
        let all = format!("{}{}", self.stdout, self.stderr);
        let flat = all.replace('│', " ").split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            assert!(flat.contains(phrase), "no `{phrase}` in:\n{all}");
        }
    }

    #[track_caller]
    pub fn is_refused(&self, phrases: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (2, ""), "{}", self.stderr);
        self.says(phrases);
    }
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// One field of each item of a list, as text.
#[track_caller]
pub fn each(list: &Value, field: &str) -> Vec<String> {
    items(list)
        .iter()
        .map(|item| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned))
        .collect()
}

#[track_caller]
pub fn play(script: &str, engine: &str, level: &str) -> Value {
    with_input(&["run", "-", "-e", engine, "-l", level, "-f", "json"], script).runs().remove(0)
}

/// Plays many scripts on one server, and gives the runs of each level in the scripts' order.
#[track_caller]
pub fn play_all(scripts: &[String], engine: &str, levels: &[&str]) -> Vec<Vec<Value>> {
    let mut args = vec!["matrix", "-f", "json", "-e", engine];
    args.extend(levels.iter().flat_map(|level| ["-l", level]));
    on_files(&args, scripts, "sql").runs().chunks(scripts.len()).map(<[Value]>::to_vec).collect()
}

/// What two engines must agree on: each step's rows, wait and error code, and the final state.
pub fn behaviour(run: &Value) -> Value {
    let step = |step: &Value| {
        let mut rows = step["rows"].as_array().cloned();
        if !step["sql"].as_str().unwrap().to_uppercase().contains("ORDER BY") {
            rows.iter_mut().for_each(|rows| rows.sort_by_key(Value::to_string));
        }
        serde_json::json!([
            step["status"],
            step["blocked"],
            step["code"],
            step["native_code"],
            rows,
            step["row_count"]
        ])
    };
    serde_json::json!({"steps": items(&run["steps"]).iter().map(step).collect::<Value>(), "final": run["final"]})
}

/// Waits for something that should happen soon. The patience is for a busy machine.
pub fn eventually(mut has_happened: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !has_happened() {
        if began.elapsed() > Duration::from_secs(60) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Presses Ctrl-C, and gives the exit status.
    pub fn interrupt(&mut self) -> Option<i32> {
        kill(Pid::from_raw(self.0.id() as i32), Signal::SIGINT).unwrap();
        self.0.wait().unwrap().code()
    }

    /// All that it writes to standard error, which must be piped.
    pub fn complaints(&mut self) -> String {
        std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap()
    }
}

/// Gives a command the script as its last argument, and does not wait for it.
pub fn start_playing(command: &mut Command, script: &str) -> Background {
    let mut lab = Background::start(
        command.arg("-").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
    );
    lab.0.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    lab
}

/// Dropping it is `kill -9`.
impl Drop for Background {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Starts a plain file server, and gives the address of its root.
pub fn serve_folder(folder: &Path) -> (Background, String) {
    let (port, mut command) = (free_port().to_string(), Command::new("python3"));
    command.args(["-m", "http.server", "--bind", "127.0.0.1", &port]).current_dir(folder);
    let server = Background::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
    let address = format!("http://127.0.0.1:{port}/");
    assert!(eventually(|| http().get(&address).call().is_ok()));
    (server, address)
}

/// Runs a command on many files at once, which it gets as its last arguments.
pub fn on_files(args: &[&str], texts: &[impl AsRef<[u8]>], ending: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(PROGRAM);
    command.current_dir(&folder).args(args);
    for (at, text) in texts.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{at}.{ending}")), text).unwrap();
        command.arg(format!("{at}.{ending}"));
    }
    finish(&mut command, b"")
}

#[track_caller]
pub fn check_all(histories: &[String], ending: &str, flags: &[&str]) -> Vec<Value> {
    let outcome = on_files(&[&["check", "-f", "json"], flags].concat(), histories, ending);
    assert_ne!(outcome.status, 2, "{}", outcome.stderr);
    items(&outcome.json()["results"]).to_vec()
}

/// Seeded copies of the samples, each with a few stretches cut out, or swapped for one of the
/// pieces or for a stretch from elsewhere.
pub fn damaged(samples: &[String], pieces: &[&str], count: u64) -> Vec<Vec<u8>> {
    let mut dice = fastrand::Rng::with_seed(setting("ISOLAB_SEED", 0));
    let damage = |_| {
        let mut bytes = dice.choice(samples).unwrap().clone().into_bytes();
        for _ in 0..dice.usize(1..4) {
            let [here, elsewhere] = [6, 30].map(|longest| {
                let start = dice.usize(..=bytes.len());
                start..(start + dice.usize(..longest)).min(bytes.len())
            });
            let patch = match dice.u8(..5) {
                0 => Vec::new(),
                1 => bytes[elsewhere].to_vec(),
                _ => dice.choice(pieces).unwrap().bytes().collect(),
            };
            bytes.splice(here, patch);
        }
        bytes
    };
    (0..count).map(damage).collect()
}

/// Each damaged history must get a verdict or an error.
pub fn survives_damage(command: &str, ending: &str, samples: &[String], pieces: &[&str]) {
    let files = damaged(samples, pieces, 10 * setting("ISOLAB_PROGRAMS", 200));
    let outcome = on_files(&[command, "-f", "json"], &files, ending);
    assert!(outcome.status == 2 && !outcome.stderr.contains("panicked"), "{}", outcome.stderr);
    let [results, errors] = ["results", "errors"].map(|list| items(&outcome.json()[list]).len());
    assert_eq!(results + errors, files.len());
}
