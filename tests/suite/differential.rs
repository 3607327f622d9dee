//! Random programs on mvcc and on PostgreSQL, step for step.
//!
//! `ISOLAB_PROGRAMS=3000 cargo test --release --test suite differential -- --nocapture` gives the
//! figures in the docs, and prints each difference shrunk to a small scenario.

use itertools::Itertools;
use serde_json::Value;

use crate::harness::Suite;
use crate::support::programs::{Flavour, Program};
use crate::support::{SHARED_LEVELS, behaviour, items, play_all, setting};

/// For each shared level: the share of programs on which the engines must agree.
const REQUIRED: [f64; 3] = [0.995, 0.995, 0.99];
const SHRUNK_AT_MOST: usize = 12;

pub fn register(suite: &mut Suite) {
    for (level, required) in SHARED_LEVELS.into_iter().zip(REQUIRED) {
        suite.add(format!("differential::plain::{level}"), &["postgres"], move || {
            compare(Flavour::Full, level, required)
        });
        suite.add(format!("differential::wide::{level}"), &["postgres"], move || {
            compare(Flavour::Wide, level, required)
        });
    }
}

/// The programs on which the engines differ, with mvcc's run and PostgreSQL's.
fn differing(programs: &[Program], level: &str) -> Vec<(Program, Value, Value)> {
    let scripts = programs.iter().map(Program::to_string).collect_vec();
    let [ours, theirs] =
        ["mvcc", "postgres"].map(|engine| play_all(&scripts, engine, &[level]).remove(0));
    let mut differing = Vec::new();
    for ((program, ours), theirs) in programs.iter().zip(ours).zip(theirs) {
        if behaviour(&ours) != behaviour(&theirs) {
            differing.push((program.clone(), ours, theirs));
        } else if !is_racy(&ours) {
            assert_eq!(
                ours["serializable"], theirs["serializable"],
                "the same trace has two verdicts at {level}:\n{program}"
            );
        }
    }
    differing
}

fn is_racy(run: &Value) -> bool {
    items(&run["steps"]).iter().any(|step| step["racy"] == true)
}

fn compare(flavour: Flavour, level: &str, required: f64) {
    let (first, count) = (setting("ISOLAB_SEED", 0), setting("ISOLAB_PROGRAMS", 200));
    let programs =
        (first..first + count).map(|seed| Program::random(seed, flavour, 4)).collect_vec();
    let differences = programs.chunks(500).flat_map(|batch| differing(batch, level)).collect_vec();
    // Where waiters are released together, PostgreSQL does not even agree with itself.
    let (races, others): (Vec<_>, Vec<_>) =
        differences.into_iter().partition(|(_, ours, _)| is_racy(ours));
    let agreed = count as usize - races.len() - others.len();
    println!(
        "{level}: {agreed} of {count} agree; {} differ after a race between waiters, {} otherwise",
        races.len(),
        others.len()
    );
    for mut difference in others.iter().take(SHRUNK_AT_MOST).cloned() {
        while let Some(smaller) = differing(&difference.0.simpler(), level)
            .into_iter()
            .find(|(_, ours, _)| !is_racy(ours))
        {
            difference = smaller;
        }
        let (program, ours, theirs) = difference;
        println!(
            "-- at {level}\n{program}-- mvcc:     {}\n-- postgres: {}\n",
            behaviour(&ours),
            behaviour(&theirs)
        );
    }
    // In a short run one race is a large share, and chance must not fail the build.
    let counted = if count >= 3000 { agreed } else { agreed + races.len() };
    assert!(
        counted as f64 >= required * count as f64,
        "only {counted} of {count} programs agree at {level}"
    );
}
