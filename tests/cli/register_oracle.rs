//! Each register model against its definition, by trying every order of small random histories.

use itertools::Itertools;
use serde_json::Value;

use crate::support::{check_all, items, setting};

const MODELS: [&str; 7] = [
    "linearizable",
    "sequential",
    "causal",
    "read-your-writes",
    "monotonic-reads",
    "monotonic-writes",
    "writes-follow-reads",
];
const NEVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Op {
    client: usize,
    key: usize,
    needs: Option<u8>,
    leaves: Option<u8>,
    start: u32,
    end: u32,
}

/// With many equal times, and in every third history values that are written twice.
fn generate(seed: u64) -> Vec<Op> {
    let mut dice = fastrand::Rng::with_seed(seed);
    let (mut ops, mut free_at, keys, clients) =
        (Vec::<Op>::new(), [0; 3], dice.usize(1..=2), dice.usize(2..=3));
    for number in 1..=dice.u8(3..=7) {
        let client = dice.usize(..clients);
        let start = free_at[client] + dice.u32(..3) / 2;
        let is_write = dice.u8(..9) < 4;
        let is_open = is_write && dice.u8(..10) == 0;
        free_at[client] = start + dice.u32(..4).max(u32::from(is_open));
        let leaves = is_write.then(|| if seed.is_multiple_of(3) { dice.u8(..3) } else { number });
        let end = if is_open { NEVER } else { free_at[client] };
        ops.push(Op { client, key: dice.usize(..keys), needs: None, leaves, start, end });
    }
    for at in (0..ops.len()).filter(|at| ops[*at].leaves.is_none()).collect_vec() {
        let is_near = |other: &&Op| other.key == ops[at].key && other.start <= ops[at].end + 2;
        let values = ops.iter().filter(is_near).filter_map(|other| other.leaves).collect_vec();
        ops[at].needs = dice.choice([&values[..], &values, &[0]].concat());
    }
    ops
}

fn own_order(ops: &[Op], a: usize, b: usize) -> bool {
    a < b && ops[a].client == ops[b].client && ops[a].end != NEVER
}

fn in_time(ops: &[Op], a: usize, b: usize) -> bool {
    own_order(ops, a, b) || ops[a].end < ops[b].start
}

/// Whether these have an order that keeps `precedes`, in which each is `legal` after those before.
fn orderable(
    done: &mut Vec<usize>,
    left: &[usize],
    precedes: &dyn Fn(usize, usize) -> bool,
    legal: &dyn Fn(&[usize], usize) -> bool,
) -> bool {
    left.is_empty()
        || left.iter().any(|next| {
            let rest = left.iter().copied().filter(|other| other != next).collect_vec();
            if rest.iter().any(|other| precedes(*other, *next)) || !legal(done, *next) {
                return false;
            }
            done.push(*next);
            let found = orderable(done, &rest, precedes, legal);
            done.pop();
            found
        })
}

fn last_write(ops: &[Op], done: &[usize], key: usize) -> Option<usize> {
    done.iter().copied().rfind(|at| ops[*at].key == key && ops[*at].leaves.is_some())
}

fn fits(ops: &[Op], done: &[usize], next: usize) -> bool {
    let held = last_write(ops, done, ops[next].key).and_then(|write| ops[write].leaves);
    ops[next].needs.is_none_or(|value| value == held.unwrap_or(0))
}

fn has_one_order(ops: &[Op], precedes: fn(&[Op], usize, usize) -> bool) -> bool {
    (0..ops.len()).filter(|at| ops[*at].end == NEVER).powerset().any(|lost| {
        let all = (0..ops.len()).filter(|at| !lost.contains(at)).collect_vec();
        orderable(&mut Vec::new(), &all, &|a, b| precedes(ops, a, b), &|done, next| {
            fits(ops, done, next)
        })
    })
}

/// Every way to give each read a write of its value, or `None` for the first value.
fn sources(ops: &[Op]) -> impl Iterator<Item = Vec<Option<usize>>> {
    let of = |read: usize| {
        let op = ops[read];
        let writes = ops.iter().positions(|write| {
            op.needs.is_some() && (write.key, write.leaves) == (op.key, op.needs)
        });
        let writes = writes.filter(|write| !own_order(ops, read, *write)).map(Some);
        writes.chain((op.needs.unwrap_or(0) == 0).then_some(None)).collect_vec()
    };
    (0..ops.len()).map(of).multi_cartesian_product()
}

fn is_causal(ops: &[Op], source: &[Option<usize>]) -> bool {
    let all = 0..ops.len();
    let row = |a| all.clone().map(|b| own_order(ops, a, b) || source[b] == Some(a)).collect_vec();
    let mut causes = all.clone().map(row).collect_vec();
    for (via, a, b) in itertools::iproduct!(all.clone(), all.clone(), all.clone()) {
        causes[a][b] |= causes[a][via] && causes[via][b];
    }
    all.clone().all(|at| !causes[at][at])
        && (0..3).all(|client| {
            let view =
                ops.iter().positions(|op| op.leaves.is_some() || op.client == client).collect_vec();
            let legal = |done: &[usize], next: usize| {
                ops[next].leaves.is_some() || last_write(ops, done, ops[next].key) == source[next]
            };
            orderable(&mut Vec::new(), &view, &|a, b| causes[a][b], &legal)
        })
}

fn keeps(guarantee: &str, ops: &[Op], source: &[Option<usize>]) -> bool {
    let writes = ops.iter().positions(|op| op.leaves.is_some()).collect_vec();
    let all = || 0..ops.len();
    let comes_with = |earlier: usize, write: usize| match guarantee {
        "monotonic-writes" => own_order(ops, earlier, write),
        "writes-follow-reads" => {
            all().any(|read| own_order(ops, read, write) && source[read] == Some(earlier))
        }
        _ => false,
    };
    let must_reflect = |read: usize, write: usize| {
        let mut seen =
            all().filter(|at| *at == read || own_order(ops, *at, read)).filter_map(|at| source[at]);
        let replaces = || {
            writes
                .iter()
                .any(|other| ops[*other].key == ops[write].key && comes_with(*other, write))
        };
        match guarantee {
            "read-your-writes" => own_order(ops, write, read),
            "monotonic-reads" => seen.contains(&write),
            _ => seen.any(|seen| comes_with(write, seen) || (seen == write && replaces())),
        }
    };
    let precedes =
        |a: usize, b: usize| ops[a].key == ops[b].key && (own_order(ops, a, b) || comes_with(a, b));
    (0..3).all(|client| {
        let reads =
            ops.iter().positions(|op| op.client == client && op.needs.is_some()).collect_vec();
        let legal = |done: &[usize], write: usize| {
            let mut owing = reads
                .iter()
                .filter(|read| ops[**read].key == ops[write].key && must_reflect(**read, write));
            owing.all(|read| source[*read].is_some_and(|returned| !done.contains(&returned)))
        };
        reads.is_empty() || orderable(&mut Vec::new(), &writes, &precedes, &legal)
    })
}

fn holds(model: &str, ops: &[Op]) -> bool {
    match model {
        "linearizable" => has_one_order(ops, in_time),
        "sequential" => has_one_order(ops, own_order),
        "causal" => sources(ops).any(|source| is_causal(ops, &source)),
        guarantee => sources(ops).any(|source| keeps(guarantee, ops, &source)),
    }
}

fn csv(ops: &[Op]) -> String {
    let row = |op: &Op| {
        let (verb, end) = (
            op.leaves.map_or("read", |_| "write"),
            if op.end == NEVER { String::new() } else { op.end.to_string() },
        );
        format!(
            "c{},{verb},k{},{},{},{end}\n",
            op.client,
            op.key,
            op.needs.or(op.leaves).unwrap(),
            op.start
        )
    };
    format!("client,op,key,value,start,end\n{}", ops.iter().map(row).join(""))
}

fn seeds() -> std::ops::Range<u64> {
    setting("ISOLAB_SEED", 0)..setting("ISOLAB_SEED", 0) + 20 * setting("ISOLAB_PROGRAMS", 200)
}

#[test]
fn every_model_agrees_with_exhaustive_search() {
    let all = seeds().map(generate).collect_vec();
    let texts = all.iter().map(|ops| csv(ops)).collect_vec();
    let places = |lines: &Value| {
        items(lines).iter().map(|line| line.as_u64().unwrap() as usize - 2).collect_vec()
    };
    let mut patterns = std::collections::BTreeSet::new();
    for ((ops, text), result) in all.iter().zip(&texts).zip(check_all(&texts, "csv", &[])) {
        let truth = MODELS.map(|model| holds(model, ops));
        for (at, model) in MODELS.into_iter().enumerate() {
            assert_eq!(result["models"][model], truth[at], "{model}:\n{text}");
            assert!(
                at >= 3 || !truth[at] || truth[at..].iter().all(|holds| *holds),
                "{model} must imply the weaker:\n{text}"
            );
        }
        patterns.insert(truth);
        for (model, precedes) in [
            ("linearizable", in_time as fn(&[Op], usize, usize) -> bool),
            ("sequential", own_order),
        ] {
            let Some(order) = result["orders"][model].get(0).map(places) else { continue };
            assert!((0..ops.len()).all(|at| order.contains(&at) || ops[at].end == NEVER), "{text}");
            assert!(
                (0..order.len()).all(|at| fits(ops, &order[..at], order[at])),
                "{order:?} in\n{text}"
            );
            assert!(
                order.iter().array_combinations().all(|[a, b]| !precedes(ops, *b, *a)),
                "{order:?} in\n{text}"
            );
        }
        for violation in items(&result["violations"])
            .iter()
            .filter(|found| !found["explanation"].to_string().contains("gets past"))
        {
            let few =
                places(&violation["lines"]).into_iter().sorted().map(|at| ops[at]).collect_vec();
            assert!(
                items(&violation["models"])
                    .iter()
                    .all(|model| !holds(model.as_str().unwrap(), &few)),
                "{violation:#}\n{text}"
            );
        }
    }
    // The histories tell each model from the one above it, and each guarantee from the others.
    for strongest in 0..=3 {
        assert!(
            patterns.contains(&std::array::from_fn(|at| at >= strongest)),
            "{strongest}: {patterns:?}"
        );
    }
    assert!(
        (3..7)
            .permutations(2)
            .all(|pair| patterns.iter().any(|truth| truth[pair[0]] && !truth[pair[1]]))
    );
}

#[test]
fn compare_and_set_agrees_with_exhaustive_search() {
    let history = |seed| {
        let (mut dice, mut ops, mut events) =
            (fastrand::Rng::with_seed(seed), Vec::<Op>::new(), Vec::new());
        let mut running = [None::<usize>; 3];
        for time in 0..dice.u32(4..16) {
            let client = dice.usize(..3);
            let (at, kind) = match running[client].take() {
                Some(at) => (at, if dice.u8(..3) == 0 { "info" } else { "ok" }),
                None => {
                    let (old, new) = (Some(dice.u8(..3)), Some(dice.u8(..3)));
                    let (needs, leaves) =
                        dice.choice([(old, None), (None, new), (old, new)]).unwrap();
                    ops.push(Op {
                        client,
                        key: dice.usize(..=seed as usize % 2),
                        needs,
                        leaves,
                        start: time,
                        end: NEVER,
                    });
                    (*running[client].insert(ops.len() - 1), "invoke")
                }
            };
            ops[at].end = if kind == "ok" { time } else { NEVER };
            let (f, value) = match (ops[at].needs, ops[at].leaves) {
                (Some(old), Some(new)) => ("cas", format!("[{old} {new}]")),
                (None, new) => ("write", new.unwrap().to_string()),
                (old, None) => (
                    "read",
                    old.filter(|_| kind == "ok").map_or("nil".into(), |value| value.to_string()),
                ),
            };
            let value = if seed % 2 == 1 { format!("[{} {value}]", ops[at].key) } else { value };
            events.push(format!("{{:process {client}, :type :{kind}, :f :{f}, :value {value}}}\n"));
        }
        (ops, events.concat())
    };
    let (all, texts): (Vec<_>, Vec<_>) = seeds().map(history).unzip();
    let results = check_all(&texts, "edn", &["-c", "linearizable,sequential"]);
    for ((ops, text), result) in all.iter().zip(&texts).zip(&results) {
        MODELS[..2].iter().for_each(|model| {
            assert_eq!(result["models"][model], holds(model, ops), "{model}:\n{text}")
        });
    }
    assert!(results.iter().map(|result| result["models"].to_string()).unique().count() == 3);
}
