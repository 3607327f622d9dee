//! The classroom in real browsers, from `serve` and from the static site, and `serve` over bare HTTP.

mod browser;
mod databases;
mod lessons;
mod saved;
mod server;
mod state;

use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::harness::Suite;
use crate::support::{Background, PROGRAM, http, serve_folder};
use browser::{Browser, Make};

/// Write skew in which a value, an alias and the title all try to be markup.
pub const HOSTILE: &str = "-- <img src=x onerror=alert(1)> | [link](x)
    CREATE TABLE t (id text PRIMARY KEY, n int);
    INSERT INTO t VALUES ('</script><img src=x>', 0), ('\"><img src=y>\x1b[2J', 0);
    a, b: BEGIN; SELECT sum(n) AS \"<img src=z>\" FROM t;
    a: UPDATE t SET n = 1 WHERE id LIKE '<%';
    b: UPDATE t SET n = 1 WHERE id NOT LIKE '<%';
    a, b: COMMIT;";

type PageTest = (&'static str, fn(&Lab));

macro_rules! page_tests {
    ($($test:ident),+ $(,)?) => { pub const TESTS: &[super::PageTest] = &[$((stringify!($test), $test)),+]; };
}
use page_tests;

pub fn register(suite: &mut Suite) {
    for (subject, tests) in [("lessons", lessons::TESTS), ("state", state::TESTS)] {
        for (name, test) in tests {
            suite.add(format!("classroom::served::{name}"), Make::Chromium.needs(), || {
                test(&Lab::served(&[]))
            });
        }
        // A browser takes longer to start than most tests to run, so these share one.
        for (browser, make) in [("chromium", Make::Chromium), ("firefox", Make::Firefox)] {
            let needs = [make.needs(), &["site", "python3"]].concat();
            suite.add(format!("classroom::static::{browser}::{subject}"), &needs, move || {
                let lab = Lab { host: Host::site(), browser: Browser::open(make) };
                tests.iter().for_each(|(_, test)| test(&lab));
            });
        }
    }
    [databases::register, saved::register, server::register]
        .iter()
        .for_each(|register| register(suite));
}

struct Host {
    address: String,
    process: Background,
    /// What `serve` prints after its address.
    greeting: Option<Lines<BufReader<ChildStdout>>>,
    _folder: Option<tempfile::TempDir>,
}

impl Host {
    fn serve(flags: &[&str]) -> Self {
        let mut process = Background::start(
            Command::new(PROGRAM).args(["serve", "--port", "0"]).args(flags).stdout(Stdio::piped()),
        );
        let mut greeting = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let line = greeting.next().unwrap().unwrap();
        let address = line.split(' ').find(|word| word.starts_with("http://")).unwrap();
        Self {
            address: address.replace("localhost", "127.0.0.1"),
            process,
            greeting: Some(greeting),
            _folder: None,
        }
    }

    /// The folder that `ISOLAB_SITE` names, behind a plain file server and below its root.
    fn site() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let site = std::fs::canonicalize(std::env::var_os("ISOLAB_SITE").unwrap()).unwrap();
        std::os::unix::fs::symlink(site, folder.path().join("a-class")).unwrap();
        let (process, root) = serve_folder(folder.path());
        let address = format!("{root}a-class/");
        Self { address, process, greeting: None, _folder: Some(folder) }
    }

    fn post(&self, job: &str, headers: &[(&str, &str)], request: &Value) -> (u16, String) {
        let post = http().post(format!("{}{job}", self.address));
        let post = headers.iter().fold(post, |post, (name, value)| post.header(*name, *value));
        let mut response = post.send_json(request).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }
}

struct Lab {
    host: Host,
    browser: Browser,
}

impl Lab {
    fn served(flags: &[&str]) -> Self {
        Self { host: Host::serve(flags), browser: Browser::open(Make::Chromium) }
    }

    fn address(&self, place: &str) -> String {
        format!("{}{place}", self.host.address)
    }

    fn visit(&self, place: &str) -> &Browser {
        self.browser.resize(1280, 720);
        self.browser.go(&self.address(place));
        &self.browser
    }
}

/// The part of a link that carries this text.
fn link(sql: &str, rest: &str) -> String {
    format!(
        "#sql={}&{rest}",
        percent_encoding::utf8_percent_encode(sql, percent_encoding::NON_ALPHANUMERIC)
    )
}

fn chip(step: usize) -> String {
    format!(".chip[data-frame='{step}']")
}

/// Each doctor leaves if another is on call.
fn doctors(count: usize) -> String {
    let names = (1..=count).map(|number| format!("d{number}")).collect::<Vec<_>>();
    format!(
        "CREATE TABLE doctors (name text PRIMARY KEY, on_call boolean);
INSERT INTO doctors VALUES ('{}', true);
invariant: SELECT count(*) >= 1 FROM doctors WHERE on_call;
{}: BEGIN; SELECT count(*) AS n FROM doctors WHERE on_call;
IF :n > 1 THEN UPDATE doctors SET on_call = false WHERE name = :session; COMMIT;",
        names.join("', true), ('"),
        names.join(", ")
    )
}

/// It is quick to play once, and has far too many orders to search.
fn endless_search() -> String {
    let steps = (0..8).map(|at| {
        format!("s{at}: BEGIN; SELECT sum(n) FROM t; UPDATE t SET n = n * 2 + {at} WHERE id = {}; SELECT count(*) FROM generate_series(1, 2000); COMMIT;\n", at % 3)
    });
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (0, 1), (1, 2), (2, 3);\n{}",
        steps.collect::<String>()
    )
}
