//! Timing whole processes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const ISOLAB: &str = env!("CARGO_BIN_EXE_isolab");

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub struct Cost {
    pub time: Duration,
    pub megabytes: u64,
}

/// Runs a command under GNU `time`, which knows its peak memory, and gives the median run.
pub fn cost(rounds: usize, command: &[&str], expected_status: i32) -> Cost {
    let once = |_| {
        let began = Instant::now();
        let mut timed = Command::new("time");
        let output = timed.args(["-f", "%M"]).args(command).stdout(Stdio::null()).output().unwrap();
        let (time, messages) = (began.elapsed(), String::from_utf8_lossy(&output.stderr));
        assert_eq!(output.status.code(), Some(expected_status), "{command:?}: {messages}");
        Cost { time, megabytes: messages.lines().last().unwrap().parse::<u64>().unwrap() / 1024 }
    };
    let mut costs: Vec<Cost> = (0..rounds).map(once).collect();
    costs.sort();
    costs[rounds / 2]
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3} s, {} MB", self.time.as_secs_f64(), self.megabytes)
    }
}
