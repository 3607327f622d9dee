//! The scripts in `tests/twin`, which use the SQL that mvcc claims. A real server says what is right.

use itertools::Itertools;
use serde_json::Value;

use crate::harness::Suite;
use crate::support::{SHARED_LEVELS, items, play_all, project_file, read};

pub fn register(suite: &mut Suite) {
    for path in std::fs::read_dir(project_file("tests/twin"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .sorted()
    {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        suite.add(format!("twin::{name}"), &["postgres"], move || compare(&read(path)));
    }
}

/// A file holds scripts separated by `-- next`. One with a single session needs only one level.
fn compare(text: &str) {
    let scripts = text.split("\n-- next").map(|script| format!("--{script}")).collect_vec();
    let levels = if text.contains("\nb:") { &SHARED_LEVELS[..] } else { &SHARED_LEVELS[..1] };
    let [ours, theirs] =
        ["mvcc", "postgres"].map(|engine| play_all(&scripts, engine, levels).concat());
    let mut differences = Vec::new();
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let view = |step: &Value| {
            ["status", "blocked", "code", "columns", "rows", "row_count"]
                .map(|field| step[field].to_string())
                .join(" ")
        };
        for (our_step, their_step) in items(&ours["steps"])
            .iter()
            .zip(items(&theirs["steps"]))
            .filter(|(a, b)| view(a) != view(b))
        {
            differences.push(format!(
                "{} at {}\n  mvcc:     {}\n  postgres: {}",
                our_step["sql"],
                ours["level"],
                view(our_step),
                view(their_step)
            ));
        }
        for field in
            ["final", "serializable"].into_iter().filter(|field| ours[field] != theirs[field])
        {
            differences.push(format!(
                "{field} of script {} at {}\n  mvcc:     {}\n  postgres: {}",
                ours["scenario"], ours["level"], ours[field], theirs[field]
            ));
        }
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}
