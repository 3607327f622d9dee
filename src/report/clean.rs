//! What `clean` found on a server, and what became of it.

use itertools::Itertools;
use serde::Serialize;

use super::Page;
use crate::engine::{Fate, Leftover};

#[derive(Serialize)]
pub struct Cleaning<'a> {
    scratch: Vec<Scratch<'a>>,
}

#[derive(Serialize)]
struct Scratch<'a> {
    name: &'a str,
    state: &'static str,
    reason: Option<&'a str>,
}

impl<'a> Cleaning<'a> {
    pub fn of(found: &'a [Leftover]) -> Self {
        let scratch = |leftover: &'a Leftover| {
            let (state, reason) = match &leftover.fate {
                Fate::InUse => ("in use", None),
                Fate::Orphaned => ("orphaned", None),
                Fate::Removed => ("removed", None),
                Fate::Refused(reason) => ("not removed", Some(&**reason)),
            };
            Scratch { name: leftover.name.as_str(), state, reason }
        };
        Self { scratch: found.iter().map(scratch).collect() }
    }

    pub fn text(&self, page: &mut Page) {
        if self.scratch.is_empty() {
            page.paragraph("There is no scratch database or schema of isolab's here.");
        }
        for Scratch { name, state, reason } in &self.scratch {
            page.paragraph(&[*name, state].into_iter().chain(*reason).join(": "));
        }
    }
}
