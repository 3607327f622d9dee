//! What `check` found in several files, as JSON.

use serde::Serialize;

use super::{history, registers};

#[derive(Default, Serialize)]
pub struct Files<'a> {
    pub results: Vec<File<'a>>,
    pub errors: Vec<Unreadable<'a>>,
}

#[derive(Serialize)]
pub struct File<'a> {
    pub file: &'a str,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Verdict {
    Transactions(history::json::Verdict),
    Registers(registers::json::Verdict),
}

#[derive(Serialize)]
pub struct Unreadable<'a> {
    pub file: &'a str,
    pub message: String,
}
