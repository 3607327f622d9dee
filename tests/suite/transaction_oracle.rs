//! `check` against exhaustive search, on small random histories.
//!
//! The search knows nothing of graphs. It tries every order of starts and commits on a plain map.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use crate::harness::Suite;
use crate::histories::event;
use crate::support::{check_all, setting};

pub fn register(suite: &mut Suite) {
    for (workload, is_list) in [("list_append", true), ("rw_register", false)] {
        suite.add(format!("transaction_oracle::{workload}"), &[], move || compare(is_list));
    }
}

type Store = BTreeMap<u8, Vec<u8>>;

#[derive(Clone)]
enum Step {
    Write(u8, u8),
    Read(u8, Vec<u8>),
}

#[derive(Clone)]
struct Txn {
    process: usize,
    steps: Vec<Step>,
    outcome: &'static str,
    invoked: usize,
    ended: usize,
}

impl Txn {
    /// Runs it on a snapshot, and says whether it reads what it did.
    fn run(&self, store: &mut Store, is_list: bool) -> bool {
        self.steps.iter().all(|step| match step {
            Step::Write(key, value) => {
                put(store, *key, *value, is_list);
                true
            }
            Step::Read(key, seen) => {
                self.outcome == "info" || store.entry(*key).or_default() == seen
            }
        })
    }

    fn writes(&self) -> impl Iterator<Item = (u8, u8)> {
        self.steps.iter().filter_map(|step| {
            if let Step::Write(key, value) = step { Some((*key, *value)) } else { None }
        })
    }
}

fn put(store: &mut Store, key: u8, value: u8, is_list: bool) {
    let held = store.entry(key).or_default();
    held.retain(|_| is_list);
    held.push(value);
}

/// A database that now and then reads from the past, or shows a write that will not commit.
fn generate(seed: u64, is_list: bool) -> Vec<Txn> {
    let mut dice = fastrand::Rng::with_seed(seed);
    let (mut states, mut txns, mut value) = (vec![Store::new()], Vec::<Txn>::new(), 0);
    let mut free_at = [0; 3];
    for turn in 0..dice.usize(2..=5) {
        let process = dice.usize(..3);
        let mut snapshot = dice.usize(states.len().saturating_sub(3)..states.len());
        let mut steps = Vec::new();
        for _ in 0..dice.usize(1..=3) {
            let key = dice.u8(..2);
            value += 1;
            snapshot = if dice.u8(..8) == 0 { states.len() - 1 } else { snapshot };
            let mut view = states[snapshot].clone();
            let so_far =
                Txn { process, steps: steps.clone(), outcome: "info", invoked: 0, ended: 0 };
            so_far.run(&mut view, is_list);
            let mut seen = view.remove(&key).unwrap_or_default();
            if dice.u8(..40) == 0 {
                dice.shuffle(&mut seen);
                seen.pop();
            }
            steps.push(if dice.bool() { Step::Write(key, value) } else { Step::Read(key, seen) });
        }
        let outcome =
            dice.choice(["ok"; 8].into_iter().chain(["fail", "info"]).collect_vec()).unwrap();
        let invoked = (20 * turn).saturating_sub(dice.usize(..50)).max(free_at[process]);
        let txn = Txn {
            process,
            steps,
            outcome,
            invoked,
            ended: invoked.max(20 * turn) + dice.usize(1..30),
        };
        free_at[process] = txn.ended + 1;
        if outcome == "ok" || dice.u8(..3) == 0 {
            let mut next = states[states.len() - 1].clone();
            txn.writes().for_each(|(key, value)| put(&mut next, key, value, is_list));
            states.push(next);
        }
        txns.push(txn);
    }
    txns
}

fn print(txns: &[Txn], is_list: bool) -> String {
    let step = |step: &Step| match step {
        Step::Write(key, value) => {
            format!("[:{} {key} {value}]", if is_list { "append" } else { "w" })
        }
        Step::Read(key, seen) if is_list => format!("[:r {key} [{}]]", seen.iter().join(" ")),
        Step::Read(key, seen) => {
            format!("[:r {key} {}]", seen.first().map_or("nil".into(), u8::to_string))
        }
    };
    let events = txns.iter().flat_map(|txn| [(txn.invoked, false, txn), (txn.ended, true, txn)]);
    let in_order = events.sorted_by_key(|(time, is_end, _)| (*time, *is_end));
    in_order
        .map(|(_, is_end, txn)| {
            event(
                txn.process,
                if is_end { txn.outcome } else { "invoke" },
                &txn.steps.iter().map(step).join(" "),
            )
        })
        .join("")
}

struct Model {
    name: &'static str,
    allows_snapshots: bool,
    /// Whether the first must commit before the second takes its snapshot.
    precedes: fn(&Txn, &Txn) -> bool,
}

fn models() -> [Model; 6] {
    let never: fn(&Txn, &Txn) -> bool = |_, _| false;
    let in_session: fn(&Txn, &Txn) -> bool =
        |a, b| a.outcome == "ok" && a.ended < b.invoked && a.process == b.process;
    let in_time: fn(&Txn, &Txn) -> bool = |a, b| a.outcome == "ok" && a.ended < b.invoked;
    [
        ("serializable", false, never),
        ("strong-session-serializable", false, in_session),
        ("strict-serializable", false, in_time),
        ("snapshot-isolation", true, never),
        ("strong-session-snapshot-isolation", true, in_session),
        ("strong-snapshot-isolation", true, in_time),
    ]
    .map(|(name, allows_snapshots, precedes)| Model { name, allows_snapshots, precedes })
}

/// Whether some order of commits, each from some snapshot, explains all that is left.
fn explains(model: &Model, done: &mut Vec<(Txn, Store)>, left: &[Txn], is_list: bool) -> bool {
    let state =
        |done: &[(Txn, Store)]| done.last().map_or(Store::new(), |(_, store)| store.clone());
    left.iter().all(|txn| txn.outcome != "ok")
        || left.iter().enumerate().any(|(at, txn)| {
            if txn.outcome == "fail" || left.iter().any(|other| (model.precedes)(other, txn)) {
                return false;
            }
            let must_see = |(other, _): &(Txn, Store)| {
                let collides =
                    other.writes().any(|(key, _)| txn.writes().any(|(own, _)| own == key));
                !model.allows_snapshots || collides || (model.precedes)(other, txn)
            };
            let earliest = done.iter().rposition(must_see).map_or(0, |last| last + 1);
            if !(earliest..=done.len()).any(|seen| txn.run(&mut state(&done[..seen]), is_list)) {
                return false;
            }
            let mut store = state(done);
            txn.writes().for_each(|(key, value)| put(&mut store, key, value, is_list));
            done.push((txn.clone(), store));
            let found = explains(model, done, &[&left[..at], &left[at + 1..]].concat(), is_list);
            done.pop();
            found
        })
}

fn compare(is_list: bool) {
    let first = setting("ISOLAB_SEED", 0);
    let all = (first..first + 10 * setting("ISOLAB_PROGRAMS", 200))
        .map(|seed| generate(seed, is_list))
        .collect_vec();
    let texts = all.iter().map(|txns| print(txns, is_list)).collect_vec();
    for model in models() {
        let results: Vec<Value> = check_all(&texts, "edn", &["-c", model.name]);
        let mut invalid = 0;
        for ((txns, text), result) in all.iter().zip(&texts).zip(results) {
            let is_valid = explains(&model, &mut Vec::new(), txns, is_list);
            assert_ne!(result["valid"], !is_valid, "at {}:\n{text}{result:#}", model.name);
            invalid += usize::from(!is_valid);
        }
        assert!(invalid * 20 > all.len(), "only {invalid} histories break {}", model.name);
    }
}

/// Whether no order explains what a register history, written as Jepsen writes it, did to one
/// key. Any order that explained the whole history would.
pub fn refutes_key(history: &str, key: &str, model: &str) -> bool {
    let entry = regex_lite::Regex::new(r":type :(\w+).*:process (\d+).*:value (.*)").unwrap();
    let step = regex_lite::Regex::new(&format!(r"\[:([rw]) {key} (\w+)\]")).unwrap();
    let (mut invoked, mut txns) = (BTreeMap::new(), Vec::new());
    for (time, entry) in entry.captures_iter(history).enumerate() {
        let process = entry[2].parse().unwrap();
        let Some(outcome) = ["ok", "fail", "info"].into_iter().find(|word| **word == entry[1])
        else {
            invoked.insert(process, time);
            continue;
        };
        let steps = step.captures_iter(&entry[3]).map(|step| match &step[1] {
            "w" => Step::Write(0, step[2].parse().unwrap()),
            _ => Step::Read(0, step[2].parse().into_iter().collect()),
        });
        txns.push(Txn {
            process,
            steps: steps.collect(),
            outcome,
            invoked: invoked[&process],
            ended: time,
        });
    }
    txns.retain(|txn| !txn.steps.is_empty());
    let model = models().into_iter().find(|known| known.name == model);
    model.is_some_and(|model| !explains(&model, &mut Vec::new(), &txns, false))
}
