//! Cleaning up after `kill -9`, which runs no destructor.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that waits on a pipe from us. If we die, the pipe closes and it does its chore.
/// Dropping it dismisses it with the chore undone.
pub struct Janitor(Child);

impl Janitor {
    /// The chore sees the argument as `$1`.
    pub fn hire(chore: &str, argument: impl AsRef<OsStr>) -> std::io::Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; {chore}"), "isolab-janitor"])
            .arg(argument)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}
