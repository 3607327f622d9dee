//! Changes to a scenario's own text, so that its comments and layout survive and the diff is small.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use crate::error::Result;
use crate::scenario::{Scenario, Step};

#[derive(Clone, PartialEq)]
pub struct Edit {
    span: Range<usize>,
    text: String,
}

impl Edit {
    pub fn replace(span: Range<usize>, text: impl Into<String>) -> Self {
        Self { span, text: text.into() }
    }

    /// A new statement of the same session, ahead of this step.
    pub fn before(scenario: &Scenario, step: &Step, sql: &str) -> Self {
        Self::replace(
            step.span.start..step.span.start,
            format!("{sql};\n{}", indent(scenario, step)),
        )
    }

    pub fn after(scenario: &Scenario, step: &Step, sql: &str) -> Self {
        Self::replace(step.span.end..step.span.end, format!(";\n{}{sql}", indent(scenario, step)))
    }
}

fn indent(scenario: &Scenario, step: &Step) -> String {
    " ".repeat(
        scenario.file.text[..step.span.start]
            .chars()
            .rev()
            .take_while(|c| *c != '\n')
            .count()
            .min(16),
    )
}

/// Sessions that share a statement ask for the same edit, which is made once.
pub fn apply(scenario: &Scenario, edits: Vec<Edit>) -> Result<Arc<Scenario>> {
    let mut text = scenario.file.text.clone();
    for edit in edits
        .into_iter()
        .unique_by(|edit| edit.span.clone())
        .sorted_by_key(|edit| (edit.span.start, edit.span.end))
        .rev()
    {
        text.replace_range(edit.span, &edit.text);
    }
    scenario.with_text(text)
}
