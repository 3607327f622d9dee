//! Output that goes nowhere or to the wrong place, input past a limit, and Ctrl-C.

use std::process::{Command, Stdio};

use crate::support::{Background, PROGRAM, eventually, finish, isolab, project_file};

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

#[test]
fn a_closed_pipe_ends_quietly() {
    for command in COMMANDS {
        let (_, unread) = std::io::pipe().unwrap();
        assert_eq!(writing_to(unread, command), (Some(0), String::new()), "{command}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    for command in COMMANDS {
        let (status, message) = writing_to(std::fs::File::create("/dev/full").unwrap(), command);
        assert!(status == Some(2) && message.contains("No space left"), "{command}: {message}");
    }
    isolab(&["run", "write-skew", "--output", "/dev/full"]).is_refused(&["cannot write /dev/full"]);
    // A cap on the size of files stands in for a disk that fills while the history is written.
    let (folder, script) = (
        tempfile::tempdir().unwrap(),
        r#"trap '' XFSZ; ulimit -f 20; "$0" stress -l ssi --history h.edn"#,
    );
    finish(Command::new("sh").args(["-c", script, PROGRAM]).current_dir(&folder), b"")
        .is_refused(&["cannot write"]);
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupted_search_reports_what_it_found() {
    let text = interrupted_search("text");
    assert!(text.contains("the search was interrupted"), "{text}");
    let json: serde_json::Value = serde_json::from_str(&interrupted_search("json")).unwrap();
    let level = &json["levels"][0];
    assert!(level["complete"] == false && level["executed"].as_u64() > Some(0), "{level}");
}

#[cfg(target_os = "linux")]
fn interrupted_search(format: &str) -> String {
    let mut command = Command::new(PROGRAM);
    command
        .args(["explore", "-l", "si", "--no-prune", "-f", format])
        .arg(project_file("benches/scenarios/four-doctors.sql"));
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
    assert!(matches!(status, Some(1 | 3)), "{status:?}: {report}");
    report
}

#[test]
fn no_output_takes_the_place_of_an_input_or_of_another() {
    let (folder, text) = (tempfile::tempdir().unwrap(), "a: SELECT 1;");
    std::fs::write(folder.path().join("a.sql"), text).unwrap();
    std::fs::write(folder.path().join("bad.sql"), "\\i a.sql\na: SELECT 'x;").unwrap();
    for (line, cause) in [
        ("ln a.sql b.sql; $0 run a.sql -o b.sql", "also an input"),
        ("$0 run - -o a.sql < a.sql", "also an input"),
        ("$0 run --schedule 'r1(x) c1' --setup a.sql -o a.sql", "cannot be used with"),
        ("$0 explore bad.sql -f junit -o a.sql", "also an input"),
        ("$0 race -c true -c true --replay a.sql -o a.sql", "also an input"),
        ("$0 race -c true -c true --replay . -o a.sql", "also an input"),
        ("$0 stress -l ssi --history n.edn -o ./n.edn", "two outputs"),
        ("$0 explore write-skew --save n.sql -o n.sql", "two outputs"),
        ("$0 replicate abd --save n.csv -o n.csv", "two outputs"),
        ("$0 stress --txns 100000000 -o nowhere/x", "cannot write nowhere/x"),
    ] {
        finish(Command::new("sh").args(["-c", line, PROGRAM]).current_dir(&folder), b"")
            .is_refused(&[cause]);
    }
    assert_eq!(crate::support::read(folder.path().join("a.sql")), text);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn no_explanation_takes_the_place_of_its_history() {
    let folder = tempfile::tempdir().unwrap();
    let (file, stale) = (
        folder.path().join("linearizable.txt"),
        "client,op,value,start,end\nann,write,1,0,1\nbob,read,0,2,3\n",
    );
    std::fs::write(&file, stale).unwrap();
    isolab(&["check", file.to_str().unwrap(), "--directory", folder.path().to_str().unwrap()])
        .is_refused(&["also an input"]);
    assert_eq!(crate::support::read(file), stale);
}

#[test]
fn a_history_past_a_limit_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let [sheet, events] = ["large.csv", "long.edn"].map(|name| folder.path().join(name));
    std::fs::File::create(&sheet).unwrap().set_len(2 << 30).unwrap();
    isolab(&["check", sheet.to_str().unwrap()]).is_refused(&["at most 1 GB"]);
    // The first operation shifts the blocks, so that one would end past the second.
    let operation =
        |bytes| format!("{{:type :ok :value [[:r 1 nil]] :note \"{}\"}}\n", "x".repeat(bytes));
    std::fs::write(&events, operation(300_000) + &operation(65 << 20)).unwrap();
    isolab(&["check", events.to_str().unwrap()]).is_refused(&["longer than 64 MB"]);
}
