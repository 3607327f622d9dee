//! Cleaning up after `kill -9`, which runs no destructor.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that waits on a pipe from us. If we die, the pipe closes and it runs its script.
/// Dropping it ends it with the script not run.
pub struct Watchdog(Child);

impl Watchdog {
    /// The script sees the argument as `$1`.
    pub fn start(script: &str, argument: impl AsRef<OsStr>) -> std::io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {script}"), "isolab-watchdog"])
            .arg(argument)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}
