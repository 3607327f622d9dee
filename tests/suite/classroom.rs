//! `serve` and the saved pages, in a real browser and over bare HTTP.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::browser::{self, Browser, END, ENTER, LEFT, RIGHT, SHIFT};
use crate::harness::Suite;
use crate::support::{
    Background, PROGRAM, eventually, http, isolab, project_file, read, with_input,
};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, browser::NEEDS;
        write_skew_steps_to_its_cycle_beside_ssi,
        a_schedule_is_changed_by_hand_and_kept_in_the_address,
        broken_sql_is_shown_at_its_line,
        explore_and_advise_load_what_they_find,
        a_link_reaches_a_real_engine_only_after_a_click,
        saved_reports_work_from_disk,
        released_links_still_open,
    );
    crate::tests!(suite, &[]; other_sites_are_refused, a_request_is_held_to_what_is_offered);
}

/// Write skew in which a value, an alias and the title all try to be markup.
pub const HOSTILE: &str = "-- <img src=x onerror=alert(1)> | [link](x)
    CREATE TABLE t (id text PRIMARY KEY, n int);
    INSERT INTO t VALUES ('</script><img src=x>', 0), ('\"><img src=y>\x1b[2J', 0);
    a, b: BEGIN; SELECT sum(n) AS \"<img src=z>\" FROM t;
    a: UPDATE t SET n = 1 WHERE id LIKE '<%';
    b: UPDATE t SET n = 1 WHERE id NOT LIKE '<%';
    a, b: COMMIT;";

struct Server {
    address: String,
    process: Background,
}

impl Server {
    fn start(flags: &[&str]) -> Self {
        let mut process = Background::start(
            Command::new(PROGRAM).args(["serve", "--port", "0"]).args(flags).stdout(Stdio::piped()),
        );
        let line =
            BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self {
            address: line
                .split(' ')
                .find(|word| word.starts_with("http://127.0.0.1:"))
                .unwrap()
                .to_owned(),
            process,
        }
    }

    fn visit(&self, place: &str) -> Browser {
        Browser::open(&format!("{}{place}", self.address))
    }

    fn run(&self, order: Value) -> (u16, String) {
        let mut response = http().post(format!("{}run", self.address)).send_json(order).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }
}

fn released_links_still_open() {
    let server = Server::start(&[]);
    for links in glob::glob(project_file("tests/released/*/links.txt").to_str().unwrap()).unwrap() {
        for (link, shown) in read(links.unwrap()).lines().filter_map(|line| line.split_once('\t')) {
            let page = server.visit(link);
            assert!(eventually(|| page.texts("#stage").concat().contains(shown)), "{link}");
        }
    }
}

fn chip(step: usize) -> String {
    format!(".chip[data-frame='{step}']")
}

fn write_skew_steps_to_its_cycle_beside_ssi() {
    let server = Server::start(&[]);
    let page = server.visit("#scenario=lost-update&level=si");
    page.shows("h1", &["Lost update"]);
    page.click("#catalogue [value=write-skew]");
    page.shows("h1", &["Write skew"]);
    (0..7).for_each(|_| page.press(&[RIGHT]));
    page.shows(".edge.closed", &[]);
    page.shows(
        ".versions tr[data-row]",
        &["alice, t setup alice, open bob", "alice, f alice, open alice", "bob, t setup alice bob"],
    );
    page.click("[data-go=next]");
    page.shows(".edge.closed", &["rw", "rw"]);
    page.shows("figcaption", &["The cycle closes: write skew (G2-item)"]);

    page.point_at(".edge.closed text");
    page.shows(".moment.lit", &["SELECT count(*)", "UPDATE doctors"]);
    assert!(
        page.texts("tr.lit").iter().all(|row| row.contains("bob"))
            && !page.texts("tr.lit").is_empty()
    );
    page.press(&[LEFT]);
    page.shows(".edge.closed", &[]);

    page.click("#add");
    page.shows(".column + .column .inside", &["SIREAD"]);
    page.press(&[END]);
    page.shows(".badge", &["wrong", "aborted by SSI"]);

    page.click(&chip(9));
    page.click(".guess input");
    page.press(&[' ']);
    page.shows(".column + .column .moment.now .card", &["COMMIT"]);
    assert!(!page.texts(".columns")[0].contains("40001"));
    page.press(&[RIGHT]);
    page.shows(".column + .column .moment.now .card", &["40001"]);
    assert_eq!(page.complaints(), [""; 0]);
}

fn a_schedule_is_changed_by_hand_and_kept_in_the_address() {
    let server = Server::start(&[]);
    let page = server.visit("#scenario=write-skew&level=si&step=end");
    page.shows(".badge", &["wrong"]);
    // Bob's read goes past Alice's commit, and takes his later steps along.
    page.drag(&chip(4), &chip(9));
    page.shows(".badge.good", &["clean"]);
    let bookmark = page.evaluate("location.href");
    page.press(&[SHIFT, LEFT]);
    page.shows(".badge", &["wrong"]);

    page.go(bookmark.as_str().unwrap());
    page.shows(".badge.good", &["clean"]);
    page.fill("#next [name=session]", "carol");
    page.fill("#next [name=sql]", &format!("SELECT name FROM doctors WHERE on_call{ENTER}"));
    page.shows(".moment.now .result", &["bob"]);

    page.go(&format!("{}matrix", server.address));
    page.click("a[href*='=read-skew&'].bad");
    page.shows("figcaption", &["read skew"]);
    assert_eq!(page.complaints(), [""; 0]);
}

fn broken_sql_is_shown_at_its_line() {
    let server = Server::start(&[]);
    let page = server.visit("");
    page.shows("h1", &["Write skew"]);
    page.click("#edit");
    page.fill("#sql", "CREATE TABLE t (n int);\na: BEGIN;\nSELECT m FROM t;\nCOMMIT;");
    page.click("#editor button");
    page.shows("#error", &["scenario:3:1"]);
    assert_eq!(
        page.evaluate("sql.value.slice(sql.selectionStart, sql.selectionEnd)"),
        "SELECT m FROM t;"
    );

    page.fill("#sql", &HOSTILE.replace('\x1b', ""));
    page.click("#editor button");
    page.shows("h1", &["<img src=x onerror=alert(1)>"]);
    page.shows("#error", &[]);
    assert_eq!(page.evaluate("document.images.length"), 0);
}

fn explore_and_advise_load_what_they_find() {
    let server = Server::start(&[]);
    let page = server.visit("#sql=r1(x)+w1(x)+c1+r2(x)+w2(x)+c2&level=rc&step=end");
    page.shows(".badge.good", &["clean"]);
    page.click("#explore");
    page.shows("figcaption", &["lost update"]);
    page.click("#advise");
    page.shows("#findings h3", &["What holds in every order"]);
    page.click("#findings .load");
    page.shows(".badge.good", &["clean"]);
}

fn a_link_reaches_a_real_engine_only_after_a_click() {
    let server = Server::start(&["--engine", "sqlite"]);
    let page =
        server.visit("#sql=a:+SELECT+6+*+7&level=mvcc:ssi&level=sqlite:serializable&step=end");
    page.shows(".consent pre", &["SELECT 6 * 7"]);
    page.shows(".result", &["42"]);
    page.click(".arm");
    page.shows(".result", &["42", "42"]);
}

fn saved_reports_work_from_disk() {
    let folder = tempfile::tempdir().unwrap();
    let save = |args: &[&str], input: &str| {
        let path = folder.path().join(format!("{}.html", args[0]));
        std::fs::write(&path, with_input(&[args, &["--format", "html"]].concat(), input).stdout)
            .unwrap();
        format!("file://{}", path.display())
    };
    let page = Browser::open(&save(&["run", "-", "-l", "si"], HOSTILE));
    page.shows(".edge.closed", &["rw", "rw"]);
    page.click(&chip(4));
    page.shows(".moment", &["BEGIN", "BEGIN", "<img src=z>", "<img src=z>"]);
    page.shows(".edge.closed", &[]);
    assert_eq!(page.evaluate("[document.images.length, document.scripts.length]"), json!([0, 1]));

    page.go(&save(&["matrix", "write-skew", "-e", "mvcc", "-l", "si"], ""));
    page.shows(".player", &[]);
    page.click(".matrix a");
    page.shows("figcaption", &["write skew"]);

    page.go(&save(&["explore", "lost-update", "-l", "rc"], ""));
    page.shows("figcaption", &["lost update"]);
    page.press(&[LEFT]);
    page.shows(".badge", &[]);

    page.go(&save(
        &["check", "-"],
        "client,op,value,start,end\n<img src=x>,write,1,0,1\nb,read,0,2,3\n",
    ));
    assert!(page.texts("svg")[0].contains("<img src=x>"));
    assert_eq!(page.complaints(), [""; 0]);
}

fn other_sites_are_refused() {
    let mut server = Server::start(&[]);
    let status = |name: &str, value: &str| {
        http().get(&server.address).header(name, value).call().unwrap().status().as_u16()
    };
    assert_eq!(
        [status("Host", "localhost:9000"), status("Origin", server.address.trim_end_matches('/'))],
        [200; 2]
    );
    for host in ["example.test", "localhost.example.test", "example.test@localhost"] {
        assert_eq!(status("Host", host), 403, "{host}");
    }
    for origin in ["http://example.test", "null", "http://127.0.0.1:1"] {
        assert_eq!(status("Origin", origin), 403, "{origin}");
    }
    // A form on another site can post only text, and that without asking first.
    let as_text = http()
        .post(format!("{}run", server.address))
        .content_type("text/plain")
        .send(r#"{"source": {"scenario": "write-skew"}}"#);
    assert_eq!(as_text.unwrap().status(), 415);
    let port = server.address.trim_end_matches('/').rsplit(':').next().unwrap();
    isolab(&["serve", "--port", port]).is_refused(&["cannot listen", "--port"]);
    assert_eq!(server.process.interrupt(), Some(0));
}

fn a_request_is_held_to_what_is_offered() {
    let server = Server::start(&[]);
    let (file, skew) = (
        crate::support::project_file("anomalies/write-skew.sql"),
        json!({"scenario": "write-skew"}),
    );
    for (order, cause) in [
        (
            json!({"source": skew, "seats": ["sqlite:serializable"], "armed": true}),
            "offers only mvcc",
        ),
        (
            json!({"source": skew, "seats": [format!("{}:rc", server.address.replace("http", "postgres"))]}),
            "offers only mvcc",
        ),
        (json!({"source": {"scenario": file}}), "unknown scenario"),
        (json!({"source": skew, "seats": vec!["ssi"; 7]}), "at most 6 columns"),
        (json!({"source": skew, "edit": {"reorder": [0, 0, 99]}}), "each step once"),
        (json!({"source": {"sql": "a: SELECT 1;".repeat(201)}}), "at most 200 steps"),
        (
            json!({"source": {"sql": "a: SELECT count(*) FROM generate_series(1, 2000000000)"}}),
            "limit",
        ),
    ] {
        let (status, answer) = server.run(order);
        assert!(status == 422 && answer.contains(cause), "{cause}: {status} {answer}");
    }
    assert_eq!(server.run(json!({"source": {"sql": " ".repeat(256 << 10)}})).0, 413);
    assert_eq!(server.run(json!({"source": skew})).0, 200);
}
