//! Linearizability beside the porcupine-rs crate, and on a million operations.
//!
//! `ISOLAB_CORPUS=DIR cargo bench --bench registers`, where `DIR/linear/etcd` holds Porcupine's
//! etcd histories as EDN. The peer is timed in this process on histories that are already parsed;
//! isolab is timed as a whole process.

mod timing;

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Instant;

use porcupine_rs::{Model, Operation, check_operations};
use timing::{ISOLAB, cost};

#[derive(Clone, Debug)]
struct Register;

impl Model for Register {
    type State = u32;
    /// What it needs, what it leaves, and whether it surely took effect.
    type Op = (Option<u32>, Option<u32>, bool);
    type Metadata = ();

    fn init() -> u32 {
        0
    }

    fn step(held: &u32, &(needs, leaves, is_sure): &Self::Op) -> (bool, u32) {
        let fits = needs.is_none_or(|value| value == *held);
        (fits || !is_sure, leaves.filter(|_| fits).unwrap_or(*held))
    }
}

fn parse(text: &str) -> Vec<Operation<Register>> {
    let entry =
        regex_lite::Regex::new(r":process (\d+), :type :(\w+), :f :(\w+), :value \[?(\d*) ?(\d*)")
            .unwrap();
    let (mut open, mut all) = (HashMap::new(), Vec::<Operation<Register>>::new());
    for (entry, time) in entry.captures_iter(text).zip(0..) {
        let [first, second] = [4, 5].map(|group| entry[group].parse().ok());
        let op = if &entry[3] == "write" { (None, first, false) } else { (first, second, false) };
        let process = entry[1].to_owned();
        match &entry[2] {
            "invoke" => {
                _ = open.insert(
                    process,
                    Operation {
                        client_id: None,
                        call_time: time,
                        return_time: i64::MAX,
                        op,
                        metadata: None,
                    },
                )
            }
            "ok" => all.extend(open.remove(&process).map(|call| Operation {
                return_time: time,
                op: (op.0, op.1, true),
                ..call
            })),
            "fail" => _ = open.remove(&process),
            _ => all.extend(open.remove(&process)),
        }
    }
    all.extend(open.into_values());
    all.retain(|call| (call.op.0, call.op.1) != (None, None));
    all
}

/// Twenty clients on one register. Each operation takes effect at some moment in its interval.
fn generate(operations: usize, is_broken: bool) -> String {
    let (mut dice, mut free_at) = (fastrand::Rng::with_seed(1), [0u64; 20]);
    let interval = |at: usize| {
        let (client, start) = (at % 20, free_at[at % 20] + dice.u64(1..10));
        free_at[client] = start + dice.u64(1..100);
        (dice.u64(start..=free_at[client]), client, start, free_at[client], dice.bool())
    };
    let mut all: Vec<_> = (0..operations).map(interval).collect();
    all.sort_unstable();
    let (mut text, mut held) = (String::from("client,op,value,start,end\n"), 0);
    for (at, (_, client, start, end, is_write)) in all.into_iter().enumerate() {
        let is_stale = is_broken && at == operations / 2;
        held += usize::from(is_write && !is_stale);
        let (verb, value) = if is_stale {
            ("read", held - 100)
        } else {
            (if is_write { "write" } else { "read" }, held)
        };
        writeln!(text, "c{client},{verb},{value},{start},{end}").unwrap();
    }
    text
}

fn main() {
    let pattern = format!(
        "{}/linear/etcd/*.edn",
        std::env::var("ISOLAB_CORPUS").expect("ISOLAB_CORPUS is set")
    );
    let files: Vec<String> =
        glob::glob(&pattern).unwrap().map(|path| path.unwrap().display().to_string()).collect();
    let histories: Vec<_> =
        files.iter().map(|file| parse(&std::fs::read_to_string(file).unwrap())).collect();
    let once = |_| {
        let began = Instant::now();
        let valid = histories.iter().filter(|history| check_operations(history)).count();
        (began.elapsed(), valid)
    };
    let mut rounds: Vec<_> = (0..7).map(once).collect();
    rounds.sort();
    let (peer, valid) = rounds[3];
    let command: Vec<&str> =
        [ISOLAB, "check"].into_iter().chain(files.iter().map(String::as_str)).collect();
    let ours = cost(7, &command, 1);
    let ratio = peer.as_secs_f64() / ours.time.as_secs_f64();
    println!(
        "{} etcd histories, {valid} valid: porcupine-rs {peer:.3?}; isolab {ours}; {ratio:.1} times as fast",
        files.len()
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history.csv");
    for is_broken in [false, true] {
        let [small, large] = [100_000, 1_000_000].map(|operations| {
            std::fs::write(&path, generate(operations, is_broken)).unwrap();
            cost(5, &[ISOLAB, "check", path.to_str().unwrap()], is_broken.into())
        });
        let kind = if is_broken { "one stale read" } else { "linearizable" };
        println!(
            "{kind}: 100,000 operations {small}; 1,000,000 {large}; {:.1} times as long",
            large.time.div_duration_f64(small.time)
        );
    }
}
