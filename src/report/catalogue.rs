//! The catalogue's scenarios, as a list or one at a time.

use std::sync::Arc;

use serde::Serialize;

use super::{Page, json};
use crate::scenario::Scenario;
use crate::scenario::catalogue::Entry;

pub fn text(scenarios: &[Arc<Scenario>], page: &mut Page) {
    let width = scenarios.iter().map(|scenario| scenario.name.len()).max().unwrap_or(0) + 2;
    for scenario in scenarios {
        page.hanging(
            &format!("{:width$}", scenario.name),
            &" ".repeat(width),
            &scenario.heading.title,
        );
    }
    page.gap();
    page.paragraph("`isolab run NAME` plays one, and `isolab show NAME` prints its source.");
}

#[derive(Serialize)]
struct List<'a> {
    scenarios: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    title: &'a str,
    story: &'a str,
    lesson: &'a str,
}

#[derive(Serialize)]
struct Source<'a> {
    name: &'a str,
    scenario: &'a str,
}

pub fn json(scenarios: &[Arc<Scenario>]) -> String {
    let listed = scenarios.iter().map(|scenario| {
        let heading = &scenario.heading;
        Listed {
            name: &scenario.name,
            title: &heading.title,
            story: &heading.story,
            lesson: &heading.lesson,
        }
    });
    json::document(List { scenarios: listed.collect() })
}

pub fn source_json(entry: &Entry) -> String {
    json::document(Source { name: entry.name, scenario: entry.source })
}
