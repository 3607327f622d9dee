//! What a release promised to programs and to stored files, held against today's build.
//!
//! Each folder in `tests/released/` has files that its release wrote or read, a list of commands,
//! and `contract.json`: what that release's own program did with them. A later release may add to
//! any of it, and must keep all of it. For a new release, make a folder and record it:
//!
//! ```sh
//! ISOLAB_RECORD=0.2.0 cargo test --test released -- --ignored
//! ```
//!
//! `ISOLAB_PROGRAM` names the program to record, if it is not this build's.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use regex_lite::Regex;
use serde_json::{Value, json};

/// By subject, the statements that are true of it.
type Contract = BTreeMap<String, BTreeSet<String>>;

/// The fields whose values show that a file was read whole, and judged as before. Of all others,
/// only the name and the type are held.
const HELD_VALUES: [&str; 15] = [
    "format",
    "verdict",
    "serializable",
    "holds",
    "session",
    "sql",
    "status",
    "rows",
    "final",
    "kind",
    "complete",
    "valid",
    "committed",
    "type",
    "seats",
];

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")
}

fn run(program: &str, folder: &Path, arguments: &str) -> Output {
    Command::new(program)
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .unwrap()
}

/// `path` leaves out the places in lists, so that a list may grow.
fn describe(value: &Value, path: &str, held: &mut BTreeSet<String>) {
    let is_held = HELD_VALUES.iter().any(|field| path.ends_with(&format!(".{field}")));
    // Sentences and whole scenarios may be worded better, and advice may get better.
    let is_open_to_change = path.contains(".rejected") || path.contains(".findings[].run");
    match value {
        _ if is_held && !is_open_to_change => _ = held.insert(format!("{path} = {value}")),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, inner)| describe(inner, &format!("{path}.{name}"), held))
        }
        Value::Array(items) => {
            items.iter().for_each(|item| describe(item, &format!("{path}[]"), held))
        }
        Value::Null => {}
        Value::Bool(_) => _ = held.insert(format!("{path}: boolean")),
        Value::Number(_) => _ = held.insert(format!("{path}: number")),
        Value::String(_) => _ = held.insert(format!("{path}: text")),
    }
    if !path.ends_with("[]") {
        held.insert(format!("{path} exists"));
    }
}

/// Each command's flags, with their short forms, aliases, values and defaults.
fn interface(program: &str, folder: &Path) -> Contract {
    let help = |command: &str| {
        String::from_utf8(run(program, folder, &format!("help {command}")).stdout).unwrap()
    };
    let commands = Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    let flag = Regex::new(r"^ +(?:(-\w), )?(--[\w-]+)").unwrap();
    let detail =
        Regex::new(r"^ +- ([\w-]+)|\[(default: [\w-]+|alias: [\w-]+)\]|\[possible values: (.*)\]")
            .unwrap();
    let all = String::from_utf8(run(program, folder, "help").stdout).unwrap();
    let of_command = |command: &str| {
        let (mut held, mut current) = (BTreeSet::new(), String::new());
        for line in help(command).lines() {
            if let Some(found) = flag.captures(line) {
                current = found[2].to_owned();
                held.extend(
                    [current.clone()]
                        .into_iter()
                        .chain(found.get(1).map(|short| format!("{current} {}", short.as_str()))),
                );
            }
            let details = detail
                .captures_iter(line)
                .filter_map(|found| found.iter().skip(1).flatten().next());
            held.extend(
                details
                    .flat_map(|found| found.as_str().split(", "))
                    .map(|value| format!("{current} {value}")),
            );
        }
        (format!("help {command}"), held)
    };
    commands
        .captures_iter(&all)
        .filter(|found| &found[1] != "help")
        .map(|found| of_command(&found[1]))
        .collect()
}

fn commands(program: &str, folder: &Path) -> Contract {
    let of_line = |line: &str| {
        let output = run(program, folder, line);
        let (mut held, text) = (
            BTreeSet::from([output.status.to_string()]),
            String::from_utf8(output.stdout).unwrap(),
        );
        if let Ok(document) = serde_json::from_str(&text) {
            describe(&document, "", &mut held);
        } else if line.ends_with("csv") || line.ends_with("isolationtester") {
            held.extend(text.lines().map(str::to_owned));
        }
        (line.to_owned(), held)
    };
    std::fs::read_to_string(folder.join("commands.txt")).unwrap().lines().map(of_line).collect()
}

fn routes(program: &str, _: &Path) -> Contract {
    let mut server = Command::new(program)
        .args(["serve", "--port", "0"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let greeting = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address =
        greeting.split(' ').find(|word| word.starts_with("http://")).unwrap().trim_end_matches('/');
    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let script = json!({"sql": "CREATE TABLE t (n int);\na: SELECT 1;\nb: SELECT 2;\n"});
    let posts = [
        ("/run", json!({"source": script})),
        (
            "/run",
            json!({"source": script, "seats": ["mvcc:ssi", "rc"], "armed": true, "edit": {"reorder": [1, 0]}}),
        ),
        (
            "/run",
            json!({"source": script, "edit": {"insert": {"place": 1, "session": "a", "sql": "SELECT 3"}}}),
        ),
        ("/run", json!({"source": {"sql": "a: SELEC 1;"}})),
        ("/explore", json!({"source": {"scenario": "write-skew"}, "seats": ["mvcc:si"]})),
        ("/advise", json!({"source": {"scenario": "write-skew"}, "seats": ["mvcc:rc"]})),
    ];
    let gets = ["/", "/player.js", "/classroom.js", "/matrix"]
        .map(|path| (format!("GET {path}"), agent.get(format!("{address}{path}")).call()));
    let posts = posts.map(|(path, body)| {
        (format!("POST {path} {body}"), agent.post(format!("{address}{path}")).send_json(body))
    });
    let answers = gets.into_iter().chain(posts).map(|(request, response)| {
        let Ok(mut response) = response else { return (request, BTreeSet::new()) };
        let mut held = BTreeSet::from([format!(
            "{} {}",
            response.status(),
            response.body().mime_type().unwrap_or_default()
        )]);
        response
            .body_mut()
            .read_json()
            .into_iter()
            .for_each(|document| describe(&document, "", &mut held));
        (request, held)
    });
    let contract = answers.collect();
    server.kill().and(server.wait()).unwrap();
    contract
}

type Observer = fn(&str, &Path) -> Contract;

const PARTS: [(&str, Observer); 3] =
    [("interface", interface), ("commands", commands), ("routes", routes)];

fn assert_kept(part: &str) {
    let (_, observe) = PARTS.into_iter().find(|(name, _)| *name == part).unwrap();
    for folder in std::fs::read_dir(releases()).unwrap().map(|entry| entry.unwrap().path()) {
        let promised: BTreeMap<String, Contract> =
            serde_json::from_slice(&std::fs::read(folder.join("contract.json")).unwrap()).unwrap();
        let today = observe(env!("CARGO_BIN_EXE_isolab"), &folder);
        let lost = promised[part].iter().flat_map(|(subject, held)| {
            let is_lost = |statement: &&String| {
                today.get(subject).is_none_or(|kept| !kept.contains(*statement))
            };
            held.iter()
                .filter(is_lost)
                .map(move |statement| format!("{subject}: {statement}"))
                .collect::<Vec<_>>()
        });
        let lost: Vec<String> = lost.collect();
        assert!(
            !promised[part].is_empty() && lost.is_empty(),
            "{} promised:\n{}",
            folder.display(),
            lost.join("\n")
        );
    }
}

#[test]
fn every_command_and_flag_is_kept() {
    assert_kept("interface");
}

#[test]
fn stored_files_give_the_same_statuses_fields_and_verdicts() {
    assert_kept("commands");
}

#[test]
fn every_route_is_kept() {
    assert_kept("routes");
}

#[test]
fn assert_safe_is_kept() {
    let assert_safe: fn(&str, &str) = isolab::assert_safe;
    let scenario = include_str!("released/0.1.0/write-skew.sql");
    assert_safe(scenario, "serializable");
    let panic = std::panic::catch_unwind(|| assert_safe(scenario, "repeatable read")).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("write skew"));
}

#[test]
#[ignore = "writes a release's contract"]
fn record() {
    let folder =
        releases().join(std::env::var("ISOLAB_RECORD").expect("ISOLAB_RECORD names the release"));
    let program = std::env::var("ISOLAB_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_isolab").into());
    let contract: BTreeMap<&str, Contract> =
        PARTS.into_iter().map(|(name, observe)| (name, observe(&program, &folder))).collect();
    std::fs::write(
        folder.join("contract.json"),
        serde_json::to_string_pretty(&contract).unwrap() + "\n",
    )
    .unwrap();
}
