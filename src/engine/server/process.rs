//! Throwaway servers: finding their programs, giving them a private folder, and ending them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, User};
use tempfile::TempDir;

use super::watchdog::Watchdog;
use crate::cancel::Cancel;
use crate::error::{Error, Result};

const START_PATIENCE: Duration = Duration::from_secs(120);
/// A Unix socket's whole path must fit in about a hundred bytes.
const LONGEST_PARENT: usize = 60;

/// Every copy of a program: those on PATH, then those in the folders that match the patterns.
pub fn find_programs(name: &str, patterns: &[&str]) -> impl Iterator<Item = PathBuf> + use<> {
    let mut elsewhere: Vec<PathBuf> = patterns
        .iter()
        .flat_map(|pattern| glob::glob(&format!("{pattern}/{name}")))
        .flatten()
        .flatten()
        .collect();
    // Folders named by version: the newest first.
    elsewhere.sort_by_key(|path| std::cmp::Reverse((path.as_os_str().len(), path.clone())));
    let on_path: Vec<PathBuf> = which::which_all(name).into_iter().flatten().collect();
    on_path.into_iter().chain(elsewhere)
}

/// Drops the work if it is cancelled. A program that it has started ends with it.
pub async fn interruptible<T>(cancel: &Cancel, work: impl Future<Output = Result<T>>) -> Result<T> {
    let interrupted = async {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            cancel.check()?;
        }
    };
    tokio::select! { biased; done = work => done, stopped = interrupted => stopped }
}

/// A folder that only its owner can enter. The servers in it ask no password, and listen only on
/// a socket there.
pub struct Folder {
    directory: TempDir,
    owner: Option<User>,
    _watchdog: Watchdog,
}

impl Folder {
    /// `unprivileged` names the accounts to try when we are root and the server refuses to be.
    pub fn new(unprivileged: &[&str]) -> Result<Self> {
        let owner = unprivileged
            .iter()
            .filter(|_| nix::unistd::geteuid().is_root())
            .find_map(|name| User::from_name(name).ok()?);
        let temporary = std::env::temp_dir();
        let open_to_all = |folder: &Path| {
            folder.metadata().is_ok_and(|about| about.permissions().mode() & 1 != 0)
        };
        let usable = temporary.as_os_str().len() <= LONGEST_PARENT
            && (owner.is_none() || temporary.ancestors().all(open_to_all));
        let parent = if usable { temporary } else { "/tmp".into() };
        let make = || {
            let directory = tempfile::Builder::new()
                .prefix("isolab-")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(&parent)?;
            std::os::unix::fs::chown(
                directory.path(),
                owner.as_ref().map(|user| user.uid.as_raw()),
                owner.as_ref().map(|user| user.gid.as_raw()),
            )?;
            // The pause lets a server in it end first.
            let watchdog = Watchdog::start(r#"sleep 2; rm -rf -- "$1""#, directory.path())?;
            std::io::Result::Ok((directory, watchdog))
        };
        let (directory, _watchdog) = make().map_err(|error| {
            Error::new(format!("cannot make a folder in {}: {error}", parent.display()))
        })?;
        Ok(Self { directory, owner, _watchdog })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Starts a program here. It gets a process group of its own, so that Ctrl-C reaches only us
    /// and we end it in good order.
    pub fn spawn(&self, command: &mut Command, stop_with: Signal) -> Result<Process> {
        let log_path = self.path().join(format!("{:08x}.log", fastrand::u32(..)));
        let name = command.get_program().to_string_lossy().into_owned();
        if let Some(user) = &self.owner {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        // The client's settings are not meant for a server of ours.
        for (variable, _) in std::env::vars_os().filter(|(name, _)| {
            ["PG", "MYSQL", "MARIADB"].iter().any(|own| name.to_string_lossy().starts_with(own))
        }) {
            command.env_remove(variable);
        }
        let script = format!(r#"kill -{} "-$1""#, stop_with as i32);
        let (_watchdog, child) = File::create(&log_path)
            .and_then(|log| {
                command
                    .current_dir(self.path())
                    .process_group(0)
                    .stdin(Stdio::null())
                    .stdout(log.try_clone()?)
                    .stderr(log)
                    .spawn()
            })
            .and_then(|child| Ok((Watchdog::start(&script, child.id().to_string())?, child)))
            .map_err(|error| Error::new(format!("cannot run {name}: {error}")))?;
        Ok(Process { child, name, log_path, stop_with, _watchdog })
    }

    /// Runs a program to its end.
    pub async fn run(&self, command: &mut Command) -> Result<()> {
        let mut process = self.spawn(command, Signal::SIGTERM)?;
        loop {
            match process.child.try_wait().map_err(Error::new)? {
                Some(status) if status.success() => return Ok(()),
                Some(_) => return Err(process.failure("failed")),
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }
}

pub struct Process {
    child: Child,
    name: String,
    log_path: PathBuf,
    stop_with: Signal,
    _watchdog: Watchdog,
}

impl Process {
    /// Tries `connect` until the server takes it.
    pub async fn await_ready<T>(
        &mut self,
        mut connect: impl AsyncFnMut() -> Option<T>,
    ) -> Result<T> {
        let began = Instant::now();
        loop {
            if let Some(connection) = connect().await {
                return Ok(connection);
            }
            if self.child.try_wait().map_err(Error::new)?.is_some()
                || began.elapsed() > START_PATIENCE
            {
                return Err(self.failure("did not start"));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn failure(&self, how: &str) -> Error {
        let log = fs::read_to_string(&self.log_path).unwrap_or_default();
        let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
        Error::new(format!(
            "{} {how}:\n{}",
            self.name,
            lines[lines.len().saturating_sub(6)..].join("\n")
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // There is nobody to tell if these fail, and then the process is gone anyway.
            let _ = killpg(Pid::from_raw(self.child.id() as i32), self.stop_with);
            let _ = self.child.wait();
        }
    }
}
