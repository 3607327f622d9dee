//! `serve` over bare HTTP.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::json;

use super::{Host, endless_search};
use crate::harness::Suite;
use crate::support::{eventually, http, isolab};

pub fn register(suite: &mut Suite) {
    crate::tests!(suite, &[]; other_sites_are_refused, a_request_is_held_to_what_is_offered);
    crate::tests!(suite, &["pgrep"]; searches_leave_room_for_runs_and_stop_when_abandoned);
}

fn other_sites_are_refused() {
    let mut server = Host::serve(&[]);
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
    for site in ["cross-site", "same-site"] {
        let get = |place| {
            http()
                .get(format!("{}matrix", server.address))
                .header("Sec-Fetch-Site", site)
                .header("Sec-Fetch-Dest", place)
        };
        assert_eq!(
            ["image", "iframe"].map(|place| get(place).call().unwrap().status().as_u16()),
            [403; 2]
        );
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
    let server = Host::serve(&[]);
    let (file, skew) = (
        crate::support::project_file("anomalies/120-write-skew.sql"),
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
        let (status, answer) = server.post("run", &[], &order);
        assert!(status == 422 && answer.contains(cause), "{cause}: {status} {answer}");
    }
    assert_eq!(server.post("run", &[], &json!({"source": {"sql": " ".repeat(256 << 10)}})).0, 413);
    assert_eq!(server.post("run", &[], &json!({"source": skew})).0, 200);
}

fn searches_leave_room_for_runs_and_stop_when_abandoned() {
    let server = Host::serve(&[]);
    let jobs = || {
        let children = Command::new("pgrep")
            .args(["-P", &server.process.0.id().to_string(), "-r", "R,S,D"])
            .output();
        String::from_utf8(children.unwrap().stdout).unwrap()
    };
    let search = || {
        let post = http()
            .post(format!("{}advise", server.address))
            .header("Accept", "application/x-ndjson");
        let response =
            post.send_json(json!({"source": {"sql": endless_search()}, "seats": ["rc"]}));
        let mut lines = BufReader::new(response.unwrap().into_body().into_reader()).lines();
        (lines.next().unwrap().unwrap(), lines)
    };
    let (_kept, first) = (search(), jobs());
    let others = [(); 4].map(|()| search());
    assert!(others[2].0.contains("Searching") && others[3].0.contains("Waiting for others"));
    assert_eq!(server.post("run", &[], &json!({"source": {"scenario": "write-skew"}})).0, 200);
    assert!(jobs().lines().count() >= 4);
    drop(others);
    // If they were left to run out their time, the first would end before them.
    assert!(eventually(|| jobs() == first));
}
