//! `check` on histories of transactions.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::Suite;
use crate::support::{Outcome, corpus_file, isolab, items, read, with_input};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &["corpus"]; elles_verdicts_hold);
    crate::tests!(suite, &[];
        the_workload_is_inferred_and_a_wrong_flag_refused,
        a_value_that_nobody_wrote_is_garbage,
        a_value_written_twice_is_refused_with_both_lines,
        odd_processes_and_functions_are_checked,
        a_process_that_reads_its_older_write_is_invalid,
        misspelt_names_get_a_suggestion,
        many_readers_and_unseen_writers_make_few_edges,
        waves_of_concurrent_transactions_make_few_edges,
        a_long_cycle_is_summarised_on_screen_and_whole_in_json,
        deep_nesting_is_refused,
        how_a_history_was_saved_changes_nothing,
        a_cut_off_history_is_checked_with_a_warning,
        indeterminate_transactions_raise_no_alarm,
        elle_clis_flags_and_line_work,
        a_model_that_no_graph_decides_is_unknown,
        the_answer_is_the_same_on_any_number_of_cores,
        damaged_histories_never_crash,
    );
}

/// An invocation and its completion.
pub fn txn(process: usize, outcome: &str, steps: &str) -> String {
    event(process, "invoke", steps) + &event(process, outcome, steps)
}

pub fn event(process: usize, kind: &str, steps: &str) -> String {
    format!("{{:type :{kind}, :process {process}, :f :txn, :value [{steps}]}}\n")
}

fn check(history: &str, flags: &[&str]) -> Outcome {
    with_input(&[&["check", "-"], flags].concat(), history)
}

#[track_caller]
fn result(history: &str, flags: &[&str]) -> Value {
    check(history, &[flags, &["-f", "json"]].concat()).json()["results"][0].take()
}

fn write_skew() -> String {
    let steps = ["[:r :x []] [:append :y 1]", "[:r :y []] [:append :x 1]"];
    let events = [(0, "invoke"), (1, "invoke"), (0, "ok"), (1, "ok")];
    events.map(|(process, kind)| event(process, kind, steps[process])).concat()
}

/// How grave a type is: its shape, and then the order that it needs. `None` if it is no cycle.
fn gravity(name: &str) -> Option<(usize, usize)> {
    let shape = ["G0", "G1c", "G-single", "G-nonadjacent", "G2"]
        .iter()
        .position(|shape| name.starts_with(shape))?;
    Some((
        shape,
        ["-process", "-realtime"].iter().position(|end| name.ends_with(end)).map_or(0, |at| at + 1),
    ))
}

fn elles_verdicts_hold() {
    let (table, mut failures) = (read(corpus_file("elle/expected.tsv")), Vec::new());
    for row in table.lines().skip(1) {
        let (file, workload, models, options, valid, types, _) =
            row.split('\t').collect_tuple().unwrap();
        let file = corpus_file(&format!("elle/{file}"));
        let options = options
            .split(';')
            .filter(|option| *option != "-")
            .map(|option| format!("--{option}"))
            .collect_vec();
        let mut args =
            vec!["check", file.to_str().unwrap(), "-m", workload, "-c", models, "-f", "json"];
        args.extend(options.iter().map(String::as_str));
        let outcome = isolab(&args);
        let result = &outcome.json()["results"][0];
        let found = items(&result["anomaly_types"]).iter().filter_map(Value::as_str).collect_vec();
        let is_found = |wanted: &str| {
            let is_graver = |name: &&str| {
                gravity(name).zip(gravity(wanted)).is_some_and(|(a, b)| a.0 <= b.0 && a.1 <= b.1)
            };
            ["-", "?"].contains(&wanted) || found.contains(&wanted) || found.iter().any(is_graver)
        };
        // Where Elle misses a violation, exhaustive search must confirm it.
        if (workload, valid, outcome.status) == ("rw-register", "true", 1)
            && let Some(key) = result["anomalies"][0]["cycle"][0]["key"].as_str()
            && crate::transaction_oracle::refutes_key(&read(&file), key, models)
        {
            println!("Elle misses a violation: {row}");
            continue;
        }
        let status = ["true", "false", "", "unknown"].iter().position(|word| *word == valid);
        if result["valid"].to_string().trim_matches('"') != valid
            || Some(outcome.status as usize) != status
            || !types.split(',').all(is_found)
        {
            failures.push(format!("{row}\n    gave {} {found:?}", result["valid"]));
        }
    }
    assert!(table.lines().count() > 100 && failures.is_empty(), "{}", failures.join("\n"));
}

fn the_workload_is_inferred_and_a_wrong_flag_refused() {
    let registers = txn(0, "ok", "[:w 1 1]") + &txn(0, "ok", "[:r 1 1]");
    assert_eq!(result(&registers, &[])["workload"], "rw-register");
    assert_eq!(result(&write_skew(), &[])["workload"], "list-append");
    check(&registers, &["--model", "list-append"]).is_refused(&["the history is rw-register"]);
    check(&write_skew(), &["--model", "rw-register"]).is_refused(&["the history is list-append"]);
    check(&(write_skew() + &registers), &[])
        .is_refused(&["line 3 treats keys as lists, and line 6"]);
}

fn a_value_that_nobody_wrote_is_garbage() {
    for (write, read) in [("[:append 1 1]", "[:r 1 [1 7]]"), ("[:w 1 1]", "[:r 1 7]")] {
        let history = txn(0, "ok", write) + &txn(1, "ok", read);
        let found = result(&history, &["-c", "read-uncommitted"]);
        assert_eq!(
            (&found["valid"], &found["anomaly_types"][0]),
            (&json!(false), &json!("garbage-read"))
        );
        check(&history, &[]).says(&["no transaction wrote 7"]);
    }
}

fn a_value_written_twice_is_refused_with_both_lines() {
    for write in ["[:append :x 5]", "[:w :x 5]"] {
        check(&txn(0, "ok", write).repeat(2), &[])
            .is_refused(&["line 4", "5 was already written, on line 2, to key :x"]);
    }
}

fn odd_processes_and_functions_are_checked() {
    let nemesis = "{:type :info, :process :nemesis, :f :kill, :value {:n1 #{1/2 ##NaN \\) \"]\"}, :at #object[a.B 0x1 \"c\"]}}\n";
    let other = "{:type :ok, :process 9, :f :stats, :value {:lag 3}}\n";
    for history in [
        write_skew()
            .replace(":process 0", ":process \"a\"")
            .replace(":process 1", ":process \"b\""),
        write_skew().replace(":f :txn", ":f :transfer"),
        write_skew()
            .replace(":process 0, ", "")
            .replace(":process 1, ", "")
            .replace(":f :txn, ", ""),
    ] {
        let history = format!("{nemesis}{history}{other}");
        assert_eq!(result(&history, &[])["anomaly_types"], json!(["G2-item"]), "{history}");
        check(&history, &[]).says(&["set aside: 1 of the nemesis, 1 with :f :stats"]);
    }
    check(nemesis, &[]).is_refused(&["nothing to check"]);
    check(&txn(0, "ok", "[:apend 1 1]"), &[]).is_refused(&["line 1", "is not a list of"]);
    let shuffled = "{:index 5 :type :ok :value [[:w 1 1]]}\n{:index 2 :type :ok :value [[:r 1 1]]}";
    check(shuffled, &[]).is_refused(&["line 2", ":index 2 comes after :index 5"]);
}

fn a_process_that_reads_its_older_write_is_invalid() {
    let history = ["[:w 1 1]", "[:w 1 2]", "[:r 1 1]"].map(|steps| txn(0, "ok", steps)).concat();
    for (model, valid) in [
        ("strict-serializable", false),
        ("strong-session-snapshot-isolation", false),
        ("serializable", true),
    ] {
        assert_eq!(result(&history, &["-c", model])["valid"], valid, "{model}");
    }
    assert_eq!(result(&history, &[])["not"], json!(["strong-snapshot-isolation"]));
}

fn misspelt_names_get_a_suggestion() {
    check("", &["-c", "serialisable"]).is_refused(&["did you mean `serializable`"]);
    check("", &["-a", "G-singel"]).is_refused(&["did you mean `G-single`"]);
    check("", &["-c", "none"]).is_refused(&["nothing to check"]);
}

/// An edge for each pair would be 1.6 billion of them.
fn many_readers_and_unseen_writers_make_few_edges() {
    for verb in ["append", "w"] {
        let reads = txn(0, "ok", "[:r 1 nil]").repeat(40_000);
        let writes: String =
            (1..=40_000).map(|value| txn(1, "ok", &format!("[:{verb} 1 {value}]"))).collect();
        assert_eq!(result(&format!("{reads}{writes}"), &[])["valid"], true);
        let late = result(&format!("{writes}{reads}"), &[]);
        assert_eq!(late["anomaly_types"], json!(["G-single-item-realtime"]));
        assert_eq!(items(&late["anomalies"][0]["cycle"]).len(), 2);
    }
}

fn waves_of_concurrent_transactions_make_few_edges() {
    for (verb, own_key) in [("append", 1), ("w", 1), ("w", 0)] {
        let half = |wave: usize, kind| {
            let steps = |at: usize| format!("[:{verb} {} {}]", at * own_key, wave * 5000 + at);
            (0..5000).map(|at| event(at, kind, &steps(at))).join("")
        };
        let history = (0..4).map(|wave| half(wave, "invoke") + &half(wave, "ok")).join("");
        assert_eq!(result(&history, &[])["valid"], true);
    }
}

fn a_long_cycle_is_summarised_on_screen_and_whole_in_json() {
    let link =
        |at: usize| event(at, "ok", &format!("[:append {at} 1] [:r {} [1]]", (at + 1) % 20_000));
    let history = (0..20_000).map(link).join("");
    let shown = check(&history, &[]);
    shown.says(&["G1c", "19994 more edges lead back"]);
    assert!(shown.stdout.len() < 3000);
    assert_eq!(items(&result(&history, &[])["anomalies"][0]["cycle"]).len(), 20_000);
}

fn deep_nesting_is_refused() {
    for opener in ["[", "{:a ", "#{", "("] {
        let history =
            format!("{{:type :info, :process :nemesis, :value {}", opener.repeat(100_000));
        check(&history, &[]).is_refused(&["nested more than 500 deep"]);
    }
    check(&"[".repeat(100_000), &[]).is_refused(&["line 1", "expected an operation"]);
    assert_eq!(check(&"#_".repeat(100_000), &[]).status, 2);
}

fn how_a_history_was_saved_changes_nothing() {
    let edn = write_skew();
    let json_lines = [(0, "invoke"), (1, "invoke"), (0, "ok"), (1, "ok")].map(|(process, kind)| {
        let (read, written) = [("é", "y"), ("y", "é")][process];
        json!({"value": [["r", read, null], ["append", written, 1]], "process": process, "type": kind, "error": {"a": [1.5e3, true]}})
    });
    let utf16: Vec<u8> =
        format!("\u{feff}{edn}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        format!("\u{feff}{edn}"),
        edn.replace('\n', "\r\n"),
        format!("; a comment {{\n[{edn}] ; another"),
        format!("({})", edn.replace('\n', " ")),
        edn.replace("{:type", "#jepsen.history.Op{:type"),
        edn.replace(":value [", ":value #_ [1 2] [ #_:x "),
        edn.replace(" []]", "]").replace(":x", "[:x 1]").replace(":y", "-99999999999999999999N"),
        json_lines.iter().join("\n"),
        json_lines.iter().join("\n").replacen('é', "\\u00e9", 2),
        json!(json_lines).to_string(),
        format!("{:#}", json!(json_lines)),
    ];
    for form in forms.into_iter().map(String::into_bytes).chain([utf16]) {
        let outcome = with_input(&["check", "-", "-f", "json"], &form);
        assert_eq!(outcome.stderr, "", "{}", String::from_utf8_lossy(&form));
        assert_eq!(outcome.json()["results"][0]["anomaly_types"], json!(["G2-item"]));
    }
    // Here the text that looks like the end of an operation is inside a string, in every block.
    let tricky =
        txn(2, "ok", "").replace(":f", ":note \"}\n{:type :ok}\n\" :f").repeat(30_000) + &edn;
    let found = result(&tricky, &[]);
    assert_eq!(found["transactions"]["committed"], 30_002);
    assert_eq!(found["anomalies"][0]["cycle"][0]["from_line"], 180_003);
}

fn a_cut_off_history_is_checked_with_a_warning() {
    let whole = event(0, "invoke", "[:append 1 1]")
        + &txn(1, "ok", "[:r 1 [1]]")
        + &event(0, "ok", "[:append 1 1]");
    for missing in 2..50 {
        let cut = &whole[..whole.len() - missing];
        let found = result(cut, &[]);
        assert_eq!(
            (&found["valid"], &found["transactions"]["indeterminate"]),
            (&json!(true), &json!(1))
        );
        assert!(found["warnings"][0].as_str().unwrap().contains("cut off at line 4"));
    }
    check(&whole.replacen('}', "", 1), &[]).is_refused(&["line 2", "to close the operation"]);
}

fn indeterminate_transactions_raise_no_alarm() {
    let late = txn(0, "info", "[:append 1 1] [:r 2 nil]")
        + &txn(1, "ok", "[:r 1 []] [:append 2 1]")
        + &txn(1, "ok", "[:r 1 [1]]");
    assert_eq!(result(&late, &[])["valid"], true);
    let vanished = late + &txn(1, "ok", "[:r 1 []]");
    assert_eq!(result(&vanished, &[])["anomaly_types"], json!(["G-single-item-process"]));
}

fn elle_clis_flags_and_line_work() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    std::fs::write(path("h.edn"), write_skew()).unwrap();
    let run = |flags: &[&str]| {
        isolab(&[&["check", "--model", "list-append", &path("h.edn")], flags].concat())
    };
    for (flags, status) in [
        (&[][..], 1),
        (&["--consistency-models", "snapshot-isolation,read-committed"], 0),
        (&["-c", "snapshot-isolation", "--anomalies", "G2"], 1),
        (&["-c", "none", "--anomalies", "G1,G-single"], 0),
    ] {
        let outcome = run(flags);
        let line = format!("{}\t{}", path("h.edn"), status == 0);
        assert_eq!((outcome.status, outcome.stdout.lines().next()), (status, Some(&*line)));
    }
    assert_eq!(run(&["--quiet", "--directory", &path("out")]).stdout.lines().count(), 1);
    assert!(
        read(path("out/G2-item.txt"))
            .contains("T2 read key :x as [], and so missed the 1 that T3 appended")
    );
    let partly = run(&[&path("absent.edn")]);
    assert_eq!(partly.status, 2);
    partly.says(&["h.edn false", "cannot read"]);
}

fn a_model_that_no_graph_decides_is_unknown() {
    let fractured =
        txn(0, "ok", "[:append 1 1] [:append 2 1]") + &txn(1, "ok", "[:r 1 [1]] [:r 2 []]");
    let outcome = check(&fractured, &["-c", "read-atomic"]);
    assert_eq!(outcome.status, 3);
    outcome.says(&["cannot settle read-atomic"]);
    assert_eq!(result(&write_skew(), &["-c", "read-atomic"])["valid"], true);
}

fn the_answer_is_the_same_on_any_number_of_cores() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    isolab(&["stress", "-l", "read-uncommitted", "--txns", "15000", "--history", path]);
    let [one, many] = ["1", "7"].map(|cores| {
        let mut command = std::process::Command::new(crate::support::PROGRAM);
        crate::support::finish(command.env("RAYON_NUM_THREADS", cores).args(["check", path]), b"")
    });
    assert_eq!((one.status, one.stdout), (1, many.stdout));
}

fn damaged_histories_never_crash() {
    let registers = write_skew().replace("append", "w").replace("[]]", "nil]")
        + &txn(2, "ok", "[:r :x 1] [:w :x 2]");
    let lists = write_skew() + &txn(2, "ok", "[:r :x [1]] [:append :x 2] [:r :x [1 2]]");
    let pieces = [
        "[", "]", "{", "}", "\"", "\\", "#", "#_", ";", "nil", "1", "2", ":fail", ":info", ":x",
        "\n", "é",
    ];
    crate::support::survives_damage("check", "edn", &[registers, lists], &pieces);
}
