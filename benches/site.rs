//! The static site's size, and its Explore in Chromium beside the native command.
//!
//! `ISOLAB_SITE=DIR cargo bench --bench site`, where `scripts/build-site` has written `DIR`. It
//! needs GNU `time`, `tar`, `python3`, and Chromium with its driver.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/suite/classroom/browser.rs"]
mod browser;
#[path = "../tests/support/mod.rs"]
mod support;
mod timing;

use std::process::Command;
use std::time::Duration;

use browser::{Browser, Make};
use serde_json::json;
use timing::{ISOLAB, cost};

const ROUNDS: usize = 7;
const FOUR_DOCTORS: &str = include_str!("scenarios/four-doctors.sql");

/// The job that the page's button sends, from the start of its worker to its answer.
fn explore_in(browser: &Browser, script: &str) -> Duration {
    let request = json!({"source": {"sql": script}, "seats": ["mvcc:si", "mvcc:ssi"]});
    let result = browser.evaluate(&format!(
        "import('./jobs.js').then(async jobs => {{
            const began = performance.now();
            const last = await jobs.perform('explore', {request});
            return {{ milliseconds: performance.now() - began, last }};
        }})"
    ));
    let answer = result["last"]["answer"]["html"].as_str().unwrap_or_else(|| panic!("{result}"));
    assert!(answer.contains("write skew"), "{answer}");
    Duration::from_secs_f64(result["milliseconds"].as_f64().unwrap() / 1000.0)
}

fn main() {
    let site = std::env::var_os("ISOLAB_SITE").expect("ISOLAB_SITE is set");
    let archive = Command::new("tar").args(["-cz", "."]).current_dir(&site).output().unwrap();
    println!("The site is {:.2} MB as a gzipped tar.", archive.stdout.len() as f64 / 1e6);

    let (_server, address) = support::serve_folder(site.as_ref());
    let browser = Browser::open(Make::Chromium);
    browser.go(&address);
    browser.waits_for("!!document.querySelector('#stage[aria-busy=false]')");

    let three = FOUR_DOCTORS.replace(", ('dave', true)", "").replace(", dave:", ":");
    let file = tempfile::Builder::new().suffix(".sql").tempfile().unwrap();
    for (name, script) in [("Three doctors", three.as_str()), ("Four doctors", FOUR_DOCTORS)] {
        std::fs::write(&file, script).unwrap();
        let command = [ISOLAB, "explore", file.path().to_str().unwrap(), "-l", "si", "-l", "ssi"];
        let native = cost(ROUNDS, &command, 1).time;
        let mut times: Vec<_> = (0..ROUNDS).map(|_| explore_in(&browser, script)).collect();
        let first = times[0];
        times.sort();
        let median = times[ROUNDS / 2];
        println!(
            "{name}: {native:.1?} natively, {median:.1?} in Chromium ({:.1} times), {first:.1?} the first time",
            median.div_duration_f64(native)
        );
    }
}
