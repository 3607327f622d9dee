//! What `explore` found, as the JUnit XML that CI servers show: a suite for each scenario, and a
//! test for each level.

use maud::{Markup, PreEscaped, html};

use super::{Explored, result};
use crate::error::Error;
use crate::explore::Exploration;
use crate::report::{Detail, Page, printable};

/// Each argument, with what came of it.
pub fn document(results: &[(&str, Result<Explored, Error>)], detail: Detail) -> String {
    let suites = results.iter().map(|(name, result)| match result {
        Ok(explored) => suite(&printable(name), explored, detail),
        Err(error) => html! {
            testsuite name=(printable(name)) tests="1" failures="0" errors="1" {
                testcase classname=(printable(name)) name="explore" {
                    error type="error" message=(printable(error.message())) { (printable(&error.to_string())) }
                }
            }
        },
    });
    let body = html! { testsuites name="isolab" { "\n" @for suite in suites { (suite) "\n" } } };
    html! { (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n")) (body) "\n" }.into_string()
}

/// An undecided level is an error and not a skip, which CI would count as a pass.
fn suite(name: &str, explored: &Explored, detail: Detail) -> Markup {
    let levels = &explored.explorations;
    let is_wrong = |level: &&Exploration| !level.findings.is_empty();
    let is_open =
        |level: &&Exploration| !is_wrong(level) && (!level.is_safe() || level.was_interrupted());
    let report = |level: &Exploration| {
        let mut page = Page::for_a_file().in_detail(detail);
        super::text(explored, std::slice::from_ref(level), &mut page);
        page.plain()
    };
    html! {
        testsuite name=(name) tests=(levels.len()) failures=(levels.iter().filter(is_wrong).count()) errors=(levels.iter().filter(is_open).count()) {
            @for level in levels {
                "\n" testcase classname=(name) name=(format!("{} on {}", level.level.name, explored.engine.name)) {
                    @if let Some(first) = level.findings.first() {
                        failure type=(first.kind.name()) message=(result(level)) { (report(level)) }
                    } @else if is_open(&level) {
                        error type="undecided" message=(result(level)) { (report(level)) }
                    } @else {
                        system-out { (report(level)) }
                    }
                }
            }
        }
    }
}
