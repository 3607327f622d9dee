//! The user's commands as processes. None outlives the lab.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::engine::{Dialect, Login, Watchdog};
use crate::error::{Error, Result};

pub const LONGEST_OUTPUT: u64 = 16 << 20;
const LINES_QUOTED: usize = 12;
/// For a program to tidy up after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// These would lead a program past the proxy, or keep it from logging in there.
const OVERRIDING: &str = "PGSERVICE PGHOSTADDR PGREQUIRESSL PGSSLROOTCERT PGSSLNEGOTIATION PGGSSENCMODE \
    PGCHANNELBINDING PGREQUIREAUTH MYSQL_UNIX_PORT";

pub struct Program {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    _watchdog: Watchdog,
}

/// What a program has come to.
#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    /// `None` if it has not ended. A signal counts as in a shell, from 128.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The variables by which a program finds the proxy.
pub fn environment(login: &Login, port: u16) -> Vec<(&'static str, String)> {
    let (Login { user, password, database, .. }, host) = (login, "127.0.0.1");
    let (scheme, names) = match login.dialect {
        Dialect::Mysql => (
            "mysql",
            [
                "MYSQL_HOST",
                "MYSQL_PORT MYSQL_TCP_PORT",
                "MYSQL_USER",
                "MYSQL_PASSWORD MYSQL_PWD",
                "MYSQL_DATABASE",
            ],
        ),
        _ => ("postgresql", ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGDATABASE"]),
    };
    let values = [host, &port.to_string(), user, password, database].map(str::to_owned);
    let named = names
        .into_iter()
        .zip(values)
        .flat_map(|(names, value)| names.split(' ').zip(std::iter::repeat(value)));
    let url = format!("{scheme}://{user}:{password}@{host}:{port}/{database}");
    named.chain([("DATABASE_URL", url), ("PGSSLMODE", "disable".into())]).collect()
}

impl Program {
    /// It gets a process group of its own, so that all that it starts can be ended with it.
    pub fn start(command: &str, environment: &[(&str, String)]) -> Result<Self> {
        let start = || {
            let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
            let mut shell = Command::new("/bin/sh");
            OVERRIDING.split_whitespace().for_each(|name| _ = shell.env_remove(name));
            let child = shell
                .args(["-c", command])
                .envs(environment.iter().cloned())
                .process_group(0)
                .stdin(Stdio::null())
                .stdout(stdout.reopen()?)
                .stderr(stderr.reopen()?)
                .spawn()?;
            let _watchdog = Watchdog::start(r#"kill -9 "-$1""#, child.id().to_string())?;
            std::io::Result::Ok(Self { child, stdout, stderr, _watchdog })
        };
        start().map_err(|error| Error::new(format!("cannot run `{command}`: {error}")))
    }

    pub fn status(&mut self) -> Option<i32> {
        let status = self.child.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    /// With what it has printed so far.
    pub fn exit(&mut self) -> Exit {
        let read = |file: &NamedTempFile| {
            let mut bytes = Vec::new();
            File::open(file)
                .and_then(|file| file.take(LONGEST_OUTPUT).read_to_end(&mut bytes))
                .ok();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Exit { status: self.status(), stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let (group, began) = (Pid::from_raw(self.child.id() as i32), Instant::now());
        // This fails once the whole group has gone.
        if killpg(group, Signal::SIGTERM).is_ok() {
            while self.status().is_none() && began.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(5));
            }
            _ = (killpg(group, Signal::SIGKILL), self.child.wait());
        }
    }
}

impl Exit {
    /// The end of what it printed, to follow a message.
    pub fn quoted(&self) -> String {
        let lines = [&self.stdout, &self.stderr].into_iter().flat_map(|text| {
            text.lines().filter(|line| !line.trim().is_empty()).tail(LINES_QUOTED)
        });
        match lines
            .map(|line| format!("\n  {}", line.chars().take(300).collect::<String>()))
            .join("")
        {
            lines if lines.is_empty() => "It printed nothing".into(),
            lines => format!("It printed:{lines}"),
        }
    }
}
