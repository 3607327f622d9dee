//! `run` on scenarios far above the usual size, at the four default levels.
//!
//! `cargo bench --bench large`, with GNU `time` on PATH.

mod timing;

use itertools::Itertools;
use timing::{ISOLAB, cost};

fn table(rows: u32) -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, v int);
         INSERT INTO t SELECT n, 0 FROM generate_series(1, {rows}) n;\n"
    )
}

/// Both sessions add up the whole table, then each changes the rows that its condition picks.
fn skew(first: &str, second: &str) -> String {
    format!(
        "{}a, b: BEGIN; SELECT sum(v) FROM t;
         a: UPDATE t SET v = v + 1 WHERE {first};
         b: UPDATE t SET v = v + 1 WHERE {second};
         a, b: COMMIT;",
        table(10_000)
    )
}

/// Twelve transactions each read one row, then each write their own.
fn twelve(row_read_by: fn(u32) -> u32) -> String {
    let each = |step: &dyn Fn(u32) -> String| {
        (1..=12).map(|at| format!("s{at}: {};\n", step(at))).join("")
    };
    [
        table(12),
        each(&|at| format!("BEGIN; SELECT v FROM t WHERE id = {}", row_read_by(at))),
        each(&|at| format!("UPDATE t SET v = 1 WHERE id = {at}")),
        each(&|_| "COMMIT".into()),
    ]
    .concat()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.sql");
    let scenarios = [
        ("10,000 rows, write skew on two", skew("id = 1", "id = 2")),
        ("10,000 rows, write skew on all", skew("id <= 5000", "id > 5000")),
        ("12 transactions in one ring", twelve(|at| at % 12 + 1)),
        ("12 transactions, two of them skewed", twelve(|at| if at > 10 { 23 - at } else { at })),
    ];
    for (name, script) in scenarios {
        std::fs::write(&path, script).unwrap();
        println!("| {name} | {} |", cost(3, &[ISOLAB, "run", "--deny", path.to_str().unwrap()], 1));
    }
}
