//! Seeded programs of the kind that applications run, and two independent checks of `explore` on them.

use std::collections::BTreeSet;
use std::sync::Barrier;

use itertools::Itertools;
use serde_json::{Value, json};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::harness::Suite;
use crate::postgres::Server;
use crate::support::{each, items, setting, with_input};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[]; pruning_changes_nothing_on_applications);
    crate::tests!(suite, &["postgres", "openssl"]; explore_lists_all_that_free_threads_come_to);
}

const SETUP: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL); CREATE TABLE log (who text, n int);
    INSERT INTO t VALUES (1, 1), (2, 2);";

/// It binds `:n`.
fn read(dice: &mut fastrand::Rng) -> String {
    let id = dice.u8(1..=2);
    match dice.u8(..4) {
        0 => "SELECT sum(n) AS n FROM t".into(),
        1 => "SELECT count(*) AS n FROM log".into(),
        _ => format!("SELECT coalesce(max(n), 0) AS n FROM t WHERE id = {id}"),
    }
}

fn write(dice: &mut fastrand::Rng, has_read: bool) -> String {
    let (id, value) = (
        dice.u8(1..=2),
        if has_read && dice.bool() { ":n".into() } else { dice.u8(3..6).to_string() },
    );
    match dice.u8(..9) {
        0 => {
            format!("INSERT INTO log SELECT :session, {value} WHERE NOT EXISTS (SELECT 1 FROM log)")
        }
        1 => format!("INSERT INTO t VALUES (3, {value})"),
        2 => {
            format!("INSERT INTO t VALUES (3, {value}) ON CONFLICT (id) DO UPDATE SET n = t.n * 2")
        }
        3 => format!("UPDATE t SET n = n + (SELECT max(n) FROM t) WHERE id = {id}"),
        4 => format!("UPDATE t SET n = n + 1 WHERE id = {id} AND n <= {value}"),
        5 => format!("DELETE FROM t WHERE id = {id} AND n > 2"),
        6 => format!("UPDATE t SET n = n * 2 + {value} WHERE id = {id}"),
        _ => format!("UPDATE t SET n = {value} + 1 WHERE id = {id}"),
    }
}

fn autocommit_program(dice: &mut fastrand::Rng, longest: usize) -> Vec<String> {
    let (length, has_read) = (dice.usize(1..=longest), dice.bool());
    let first = (has_read && length > 1).then(|| read(dice));
    let writes =
        (usize::from(first.is_some())..length).map(|_| write(dice, first.is_some())).collect_vec();
    first.into_iter().chain(writes).collect()
}

fn application(dice: &mut fastrand::Rng, longest: usize) -> Vec<String> {
    let mut steps = autocommit_program(dice, longest);
    let last = steps.len() - 1;
    if steps[0].starts_with("SELECT") && dice.u8(..3) == 0 {
        steps[last] = format!("IF :n < 3 THEN {}", steps[last]);
    } else if dice.u8(..5) == 0 {
        steps.push(
            ["IF :row_count = 0 THEN RETRY", "IF :error IS NOT NULL THEN RETRY"][dice.usize(..2)]
                .into(),
        );
    }
    if longest > 1 && dice.u8(..3) == 0 {
        steps.insert(0, "BEGIN".into());
        steps.push(if dice.u8(..5) == 0 { "ROLLBACK" } else { "COMMIT" }.into());
    }
    if dice.u8(..4) == 0 {
        steps.insert(
            0,
            format!("SET {} = '1s'", ["lock_timeout", "statement_timeout"][dice.usize(..2)]),
        );
    }
    steps
}

fn script(rules: &str, programs: &[Vec<String>]) -> String {
    let sessions = ["a", "b", "c"]
        .iter()
        .zip(programs)
        .map(|(name, steps)| format!("{name}: {};\n", steps.join(";\n  ")));
    format!("{SETUP}\n{rules}\n{}", { sessions }.join(""))
}

fn pruning_changes_nothing_on_applications() {
    let mut seen = BTreeSet::new();
    for seed in (setting("ISOLAB_SEED", 0)..).take(setting("ISOLAB_PROGRAMS", 80) as usize) {
        let dice = &mut fastrand::Rng::with_seed(seed);
        let programs = if dice.u8(..4) == 0 {
            [1, 1, 1].map(|most| application(dice, most)).to_vec()
        } else {
            [2, 2].map(|most| application(dice, most)).to_vec()
        };
        let rules = [
            ["", "", "RETRY ON 40001, 40P01;", "RETRY ON 55P03, 23505;"][dice.usize(..4)],
            ["", "", "UNIT session;"][dice.usize(..3)],
            ["", "invariant: SELECT count(*) <= 1 FROM log;"][dice.usize(..2)],
        ];
        let (script, level) = (
            script(&rules.join(" "), &programs),
            ["rc", "rc", "si", "ssi", "strict"][dice.usize(..5)],
        );
        let search = |flags: &[&str]| {
            with_input(&[&["explore", "-", "-l", level, "-f", "json"], flags].concat(), &script)
        };
        // With retries, a few programs have too many orders to play them all.
        let [pruned, plain] = [search(&[]), search(&["--no-prune", "--max-runs", "4000"])];
        let view = |level: &Value| {
            let fields = [
                "outcomes",
                "outcomes_digest",
                "retry_on",
                "unretried",
                "retried",
                "gave_up",
                "undecided_because",
            ];
            (each(&level["findings"], "kind"), fields.map(|field| level[field].clone()))
        };
        let [ours, theirs] = [&pruned, &plain].map(|outcome| outcome.json()["levels"][0].take());
        if theirs["complete"] == false {
            continue;
        }
        assert_eq!(
            (pruned.status, view(&ours)),
            (plain.status, view(&theirs)),
            "seed {seed}, at {level}:\n{script}"
        );
        for finding in
            items(&ours["findings"]).iter().filter(|finding| finding["kind"] != "deadlock")
        {
            let saved = finding["scenario"].as_str().unwrap();
            assert_eq!(
                with_input(&["run", "-", "-l", level, "--deny"], saved).status,
                1,
                "seed {seed}, at {level}:\n{saved}"
            );
        }
        seen.extend(each(&ours["findings"], "kind"));
        seen.extend(
            ["retried", "unretried"].iter().flat_map(|list| {
                items(&ours[list]).iter().map(move |code| format!("{list} {code}"))
            }),
        );
    }
    for wanted in ["not-serializable", "not-atomic", "retried \"40001\"", "unretried \"55P03\""] {
        assert!(seen.contains(wanted), "no program has shown {wanted}, only {seen:?}");
    }
}

/// A client that blocks, for a thread of its own.
struct Connection {
    runtime: tokio::runtime::Runtime,
    client: Client,
}

impl Connection {
    fn open(url: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (client, link) = runtime.block_on(tokio_postgres::connect(url, NoTls)).unwrap();
        runtime.spawn(link);
        Self { runtime, client }
    }

    /// In the form of `explore --outcomes`.
    fn send(&self, sql: &str) -> Value {
        let messages = match self.runtime.block_on(self.client.simple_query(sql)) {
            Ok(messages) => messages,
            Err(error) => return json!({"code": error.code().unwrap().code()}),
        };
        let (mut rows, mut count) = (Vec::new(), 0);
        for message in messages {
            match message {
                SimpleQueryMessage::Row(row) => {
                    rows.push((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect_vec())
                }
                SimpleQueryMessage::CommandComplete(changed) => count = changed,
                _ => {}
            }
        }
        json!({"rows": rows.into_iter().sorted().collect_vec(), "row_count": count})
    }

    fn run(&self, name: &str, program: &[String]) -> Vec<Value> {
        let mut n = "NULL".to_owned();
        let step = |sql: &String| {
            let answer =
                self.send(&sql.replace(":session", &format!("'{name}'")).replace(":n", &n));
            answer["rows"][0][0].as_str().into_iter().for_each(|value| value.clone_into(&mut n));
            answer
        };
        program.iter().map(step).collect()
    }
}

/// Left to themselves, threads seldom meet between a statement and its commit. This makes that time
/// longer, and changes nothing else.
const SLOW_COMMITS: &str = "
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN IF random() < 0.5 THEN PERFORM pg_sleep(0.001); END IF; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER slow AFTER INSERT OR UPDATE OR DELETE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle();
    CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON log INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle();";

fn explore_lists_all_that_free_threads_come_to() {
    let server = Server::start();
    let url = server.url("admin");
    let (admin, clients) = (Connection::open(&url), [(); 3].map(|()| Connection::open(&url)));
    assert_eq!(admin.send(&format!("{SETUP} {SLOW_COMMITS}"))["code"], Value::Null);
    let (mut distinct, mut unserial) = (0, 0);
    for seed in (setting("ISOLAB_SEED", 0)..).take(setting("ISOLAB_PROGRAMS", 40) as usize) {
        let dice = &mut fastrand::Rng::with_seed(seed);
        let mut programs =
            (0..dice.usize(2..=3)).map(|_| autocommit_program(dice, 2)).collect_vec();
        if dice.bool() {
            programs[1] = programs[0].clone();
        }
        let level = ["read committed", "read committed", "repeatable read"][dice.usize(..3)];
        let script = script("UNIT transaction;", &programs);
        let explored =
            with_input(&["explore", "-", "-l", level, "--outcomes", "-f", "json"], &script).json()
                ["levels"][0]
                .take();
        assert_eq!(explored["complete"], true);
        clients.iter().for_each(|client| {
            _ = client.send(&format!("SET default_transaction_isolation = '{level}'"))
        });
        let sessions = || ["a", "b", "c"].into_iter().zip(&programs).zip(&clients);
        let outcome = |race: &dyn Fn() -> Vec<Vec<Value>>| {
            admin.send("DELETE FROM t; DELETE FROM log; INSERT INTO t VALUES (1, 1), (2, 2)");
            let steps = race().concat();
            let table = |name: &str| admin.send(&format!("TABLE {name}"))["rows"].take();
            json!({"steps": steps, "final": {"log": table("log"), "t": table("t")}})
        };
        let serial = sessions().enumerate().permutations(programs.len()).map(|order| {
            outcome(&|| {
                let played = order
                    .iter()
                    .map(|(at, ((name, program), client))| (at, client.run(name, program)));
                played.sorted_by_key(|(at, _)| **at).map(|(_, answers)| answers).collect()
            })
        });
        let (serial, start) = (serial.collect_vec(), &Barrier::new(programs.len()));
        let race = || {
            std::thread::scope(|scope| {
                let threads = sessions().map(|((name, program), client)| {
                    scope.spawn(move || (start.wait(), client.run(name, program)).1)
                });
                threads.collect_vec().into_iter().map(|thread| thread.join().unwrap()).collect()
            })
        };
        for seen in
            (0..setting("ISOLAB_RUNS", 60)).map(|_| outcome(&race)).unique_by(Value::to_string)
        {
            assert!(
                items(&explored["outcome_list"]).contains(&seen),
                "seed {seed}, at {level}:\n{script}\ncame to {seen}"
            );
            (distinct, unserial) = (distinct + 1, unserial + usize::from(!serial.contains(&seen)));
        }
    }
    println!("{distinct} distinct outcomes, of which {unserial} need concurrency");
    assert!(unserial > 0, "the threads never met");
}
