//! `stress`, on every engine.

use serde_json::{Value, json};

use crate::harness::Suite;
use crate::support::{isolab, items, read};

pub fn register(suite: &mut Suite) {
    for engine in ["mvcc", "sqlite", "postgres", "mysql", "mariadb"] {
        suite.add(
            format!("stress::each_level_shows_its_own_anomalies::{engine}"),
            &[engine],
            move || each_level_shows_its_own_anomalies(engine),
        );
    }
    crate::tests!(suite, &[];
        a_seed_repeats_a_history_in_every_form,
        storage_stays_flat,
        a_broken_model_sets_the_exit_status,
        a_sweep_shows_the_price_of_isolation,
    );
}

#[track_caller]
fn results(flags: &[&str]) -> Vec<Value> {
    let outcome = isolab(&[&["stress", "-f", "json"], flags].concat());
    assert_eq!(outcome.status, 0, "{outcome:#?}");
    items(&outcome.json()["results"]).to_vec()
}

fn each_level_shows_its_own_anomalies(engine: &str) {
    for result in results(&["-e", engine, "--txns", "2500", "--keys", "4"]) {
        let seen = &result["observed_types"];
        assert!(result["transactions"]["committed"].as_u64() > Some(200), "{result:#}");
        match (engine, result["level"].as_str().unwrap()) {
            (_, "serializable" | "ssi" | "strict-serializable") => assert_eq!(*seen, json!([])),
            ("postgres", "repeatable-read") | (_, "snapshot-isolation") => {
                assert_eq!(*seen, json!(["G2-item"]))
            }
            (_, "read-uncommitted") => assert_eq!(result["models"]["read-committed"], false),
            _ => assert!(items(seen).contains(&json!("lost-update")), "{result:#}"),
        }
    }
    let registers =
        results(&["-e", engine, "-l", "serializable", "-m", "rw-register", "--txns", "800"]);
    assert_eq!(registers[0]["models"]["serializable"], true);
}

fn a_seed_repeats_a_history_in_every_form() {
    let folder = tempfile::tempdir().unwrap();
    let record = |name: &str, seed: &str| {
        let path = folder.path().join(name).to_str().unwrap().to_owned();
        results(&["-l", "rc", "--txns", "300", "--seed", seed, "--history", &path]);
        (
            read(&path),
            isolab(&["check", &path, "-f", "json"]).json()["results"][0]["anomalies"].take(),
        )
    };
    let (edn, found) = record("a.edn", "5");
    assert!(
        edn == record("b.edn", "5").0 && edn != record("c.edn", "6").0 && !items(&found).is_empty()
    );
    let (array, lines) = (record("a.json", "5"), record("a.jsonl", "5"));
    assert_eq!((&array.1, &lines.1), (&found, &found));
    let parsed: Value = lines.0.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!((items(&parsed).len(), &parsed), (600, &array.0.parse().unwrap()));
}

fn storage_stays_flat() {
    let [short, long] =
        ["1000", "12000"].map(|txns| results(&["-l", "ssi", "--txns", txns]).remove(0));
    for measure in ["peak_versions", "peak_siread_locks"] {
        let [short, long] = [&short, &long].map(|result| result[measure].as_u64().unwrap());
        assert!(short > 0 && long < 2 * short, "{measure}: {short}, then {long}");
    }
}

fn a_broken_model_sets_the_exit_status() {
    let outcome = isolab(&["stress", "-l", "si", "-c", "serializable"]);
    assert_eq!(outcome.status, 1);
    outcome.says(&[
        "snapshot-isolation ┆ kept",
        "G2-item: write skew",
        "snapshot isolation BROKE serializable",
    ]);
    isolab(&["stress", "--history", "unused.edn"]).is_refused(&["choose one --level"]);
}

fn a_sweep_shows_the_price_of_isolation() {
    let chart = tempfile::NamedTempFile::new().unwrap();
    let path = chart.path().to_str().unwrap();
    let sweep = results(&[
        "--sweep", "--keys", "64", "--txns", "600", "-l", "rc", "-l", "ssi", "--chart", path,
    ]);
    let figure = |row: usize, name: &str| sweep[row][name].as_f64().unwrap();
    assert_eq!(
        sweep.iter().map(|row| row["keys"].clone()).collect::<Value>(),
        json!([64, 16, 4, 2, 64, 16, 4, 2])
    );
    assert!(figure(0, "anomalies_per_thousand") < figure(2, "anomalies_per_thousand"));
    assert!(
        figure(4, "abort_share") < figure(7, "abort_share")
            && figure(7, "anomalies_per_thousand") == 0.0
    );
    assert_eq!(read(path).matches("<polyline").count(), 2 + 4 * 2);
}
