//! Output that goes nowhere, and Ctrl-C.

use std::process::{Command, Stdio};

use crate::support::{Background, PROGRAM, Suite, eventually, isolab, project_file};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[]; a_closed_pipe_ends_quietly);
    if cfg!(target_os = "linux") {
        crate::tests!(suite, &[]; a_full_disk_is_an_error, an_interrupted_search_reports_what_it_found);
    }
}

const COMMANDS: [&str; 9] = [
    "list",
    "show write-skew",
    "run write-skew",
    "run write-skew --step",
    "matrix write-skew",
    "explore write-skew -l ssi",
    "stress --txns 50",
    "replicate abd --schedules 10",
    "completions bash",
];

fn writing_to(output: impl Into<Stdio>, command: &str) -> (Option<i32>, String) {
    let ended = Command::new(PROGRAM).args(command.split(' ')).stdout(output).output().unwrap();
    (ended.status.code(), String::from_utf8(ended.stderr).unwrap())
}

fn a_closed_pipe_ends_quietly() {
    for command in COMMANDS {
        let (_, unread) = std::io::pipe().unwrap();
        assert_eq!(writing_to(unread, command), (Some(0), String::new()), "{command}");
    }
}

fn a_full_disk_is_an_error() {
    for command in COMMANDS {
        let (status, message) = writing_to(std::fs::File::create("/dev/full").unwrap(), command);
        assert!(status == Some(2) && message.contains("No space left"), "{command}: {message}");
    }
    for command in ["run write-skew --output", "stress -l ssi --history"] {
        isolab(&command.split(' ').chain(["/dev/full"]).collect::<Vec<_>>())
            .is_refused(&["cannot write", "No space left"]);
    }
}

fn an_interrupted_search_reports_what_it_found() {
    let mut command = Command::new(PROGRAM);
    command.args(["explore", "-l", "si", "--no-prune"]).arg(project_file("benches/roster.sql"));
    let mut lab = Background::start(command.stdout(Stdio::piped()));
    // The fourteenth field is the processor time used, in hundredths of a second.
    let worked = || {
        std::fs::read_to_string(format!("/proc/{}/stat", lab.0.id()))
            .unwrap()
            .split(' ')
            .nth(13)
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    assert!(eventually(|| worked() > 200));
    let status = lab.interrupt();
    let report = std::io::read_to_string(lab.0.stdout.take().unwrap()).unwrap();
    assert!(
        matches!(status, Some(1 | 3)) && report.contains("of 11,732,745,024"),
        "{status:?}: {report}"
    );
}
