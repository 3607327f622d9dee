//! As much of a WebDriver client as the tests need, driving headless Chromium.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Background, eventually, free_port, http};

pub const NEEDS: &[&str] = &["chromium", "chromedriver"];

// WebDriver's codes for keys that have no character.
pub const ENTER: char = '\u{e007}';
pub const SHIFT: char = '\u{e008}';
pub const END: char = '\u{e010}';
pub const LEFT: char = '\u{e012}';
pub const RIGHT: char = '\u{e014}';

pub struct Browser {
    session: String,
    _driver: Background,
}

#[track_caller]
fn post(url: &str, body: Value) -> Value {
    let mut response = http().post(url).send_json(body).unwrap();
    let mut answer: Value = response.body_mut().read_json().unwrap();
    assert!(response.status().is_success(), "{url}: {}", answer["value"]["message"]);
    answer["value"].take()
}

impl Browser {
    pub fn open(address: &str) -> Self {
        let port = free_port();
        let driver = Background::start(
            Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()),
        );
        let root = format!("http://127.0.0.1:{port}");
        assert!(eventually(|| http().get(format!("{root}/status")).call().is_ok()));
        // No name resolves, so a page that needed the network would fail.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--window-size=1280,900",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session =
            post(&format!("{root}/session"), json!({"capabilities": {"alwaysMatch": wanted}}));
        let browser = Self {
            session: format!("{root}/session/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
        };
        browser.go(address);
        browser
    }

    #[track_caller]
    fn send(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    pub fn go(&self, address: &str) {
        self.send("url", json!({"url": "about:blank"}));
        self.send("url", json!({"url": address}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.send("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each match that can be seen.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({})].filter(it => it.checkVisibility()).map(it => (it.innerText ?? it.textContent).replace(/\\s+/g, ' ').trim())",
            json!(selector)
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// Waits until there is one visible match for each phrase, and it has that phrase.
    #[track_caller]
    pub fn shows(&self, selector: &str, phrases: &[&str]) {
        let matches = || {
            let texts = self.texts(selector);
            texts.len() == phrases.len()
                && texts.iter().zip(phrases).all(|(text, phrase)| text.contains(phrase))
        };
        assert!(
            eventually(matches),
            "{selector} shows {:#?}, not {phrases:?}",
            self.texts(selector)
        );
    }

    #[track_caller]
    fn find(&self, selector: &str) -> Value {
        let is_there = || {
            self.evaluate(&format!("document.querySelector({}) !== null", json!(selector))) == true
        };
        assert!(eventually(is_there), "no {selector} in {:?}", self.texts("body"));
        self.send("element", json!({"using": "css selector", "value": selector}))
    }

    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: Value) {
        let element = self.find(selector);
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.send(&format!("element/{id}/{action}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.act_on(selector, "clear", json!({}));
        self.act_on(selector, "value", json!({"text": text}));
    }

    /// Holds the keys down together.
    pub fn press(&self, keys: &[char]) {
        let strokes = ["keyDown", "keyUp"]
            .iter()
            .flat_map(|way| keys.iter().map(move |key| json!({"type": way, "value": key})));
        self.send("actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Value>()}]}));
    }

    #[track_caller]
    fn move_to(&self, selector: &str) -> Value {
        json!({"type": "pointerMove", "origin": self.find(selector), "x": 0, "y": 0})
    }

    fn use_mouse(&self, actions: &[Value]) {
        self.send(
            "actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
    }

    #[track_caller]
    pub fn point_at(&self, selector: &str) {
        self.use_mouse(&[self.move_to(selector)]);
    }

    #[track_caller]
    pub fn drag(&self, from: &str, to: &str) {
        let button = |way: &str| json!({"type": way, "button": 0});
        self.use_mouse(&[
            self.move_to(from),
            button("pointerDown"),
            self.move_to(to),
            button("pointerUp"),
        ]);
    }

    /// Script errors and blocked requests since the last call.
    pub fn complaints(&self) -> Vec<String> {
        crate::support::each(&self.send("se/log", json!({"type": "browser"})), "message")
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = http().delete(&self.session).call();
    }
}
