//! `check` beside adya, on adya's own simulated histories, both timed as whole processes.
//!
//! `cargo bench --bench histories`, with `adya` (`cargo install adya`) and GNU `time` on PATH.

mod timing;

use timing::{ISOLAB, cost};

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history.jsonl");
    let file = path.to_str().unwrap();
    println!(
        "| History | adya | isolab | Faster | Memory | 1M against 100k |\n|---|---|---|---|---|---|"
    );
    for workload in ["list-append", "rw-register"] {
        for (level, kind, status) in [("serializable", "valid", 0), ("read-committed", "dense", 1)]
        {
            let [small, large] = ["100000", "1000000"].map(|size| {
                let simulate = ["adya", "run", "sim", "-m", workload, "-i", level, "-n", size];
                let made = std::process::Command::new(simulate[0])
                    .args(&simulate[1..])
                    .args(["-p", "10", "--seed", "1", "-o", file])
                    .output();
                assert!(made.is_ok() && path.exists(), "{made:?}");
                cost(7, &[ISOLAB, "check", "-m", workload, file], status)
            });
            let peer = cost(3, &["adya", "check", "-m", workload, file], status);
            println!(
                "| {workload}, {kind} | {peer} | {large} | {:.1}× | 1/{:.1} | {:.1}× |",
                peer.time.div_duration_f64(large.time),
                peer.megabytes as f64 / large.megabytes as f64,
                large.time.div_duration_f64(small.time),
            );
        }
    }
}
