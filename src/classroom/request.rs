//! The text that a page sends, and the edits that it may ask for.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::explore::Space;
use crate::history::Schedule;
use crate::scenario::{Scenario, Script, StepId, Turn, catalogue, textbook};

const MOST_STEPS: usize = 200;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    source: Source,
    /// Each is `ENGINE:LEVEL`.
    #[serde(default, rename = "seats")]
    pub(super) columns: Vec<String>,
    /// Whether the user has asked for this SQL to run, and not just followed a link to it.
    #[serde(default)]
    pub(super) armed: bool,
    edit: Option<Edit>,
    /// Which of a spec's permutations to play, from 0.
    #[serde(default)]
    permutation: usize,
    /// For a slide: how many steps are due. `None` is the verdict.
    pub(super) step: Option<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Scenario(String),
    Sql(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Edit {
    Reorder(Vec<StepId>),
    Insert { place: usize, session: String, sql: String },
}

/// A text in any spelling, with the run that it stands for.
pub(super) struct Document {
    pub text: String,
    pub scenario: Arc<Scenario>,
    /// For a spec: which permutation that is, and of how many.
    pub permutation: Option<(usize, usize)>,
}

impl Request {
    pub(super) fn script(&self) -> Result<Script> {
        match &self.source {
            Source::Scenario(name) => catalogue::find(name)?.scenario().map(Script::Scenario),
            Source::Sql(text) => parse(text),
        }
    }

    /// For programs, the SQL that an edit gives always opens with a title.
    pub(super) fn as_titled(&self, scenario: &Scenario) -> String {
        match self.edit.is_some() && scenario.heading.title.is_empty() && scenario.fixture.is_none()
        {
            true => format!("-- {}\n{}", scenario.name, scenario.file.text),
            false => scenario.file.text.clone(),
        }
    }

    pub(super) fn document(&self) -> Result<Document> {
        let written = Document::of(self.script()?, self.permutation)?;
        match &self.edit {
            None => Ok(written),
            Some(Edit::Reorder(order)) => written.reordered(order),
            Some(Edit::Insert { place, session, sql }) => {
                if Schedule::looks_like_one(sql) {
                    return Err(Error::new("this box takes SQL")
                        .help("to add an operation to a schedule, use Edit SQL"));
                }
                let scenario = match written.permutation {
                    Some(_) => space_of(self.script()?)?.scenario,
                    None => as_sql(&written.scenario)?,
                };
                Document::of(Script::Scenario(scenario.with_inserted(*place, session, sql)?), 0)
            }
        }
    }
}

fn parse(text: &str) -> Result<Script> {
    Script::parse("scenario", "scenario", text)
}

pub(super) fn space_of(script: Script) -> Result<Space> {
    let space = Space::of_script(script)?;
    within_limit(&space.scenario).map(|()| space)
}

fn within_limit(scenario: &Scenario) -> Result<()> {
    match scenario.steps.len() {
        ..=MOST_STEPS => Ok(()),
        _ => Err(Error::new(format!("the classroom takes at most {MOST_STEPS} steps"))
            .help("isolab run takes more")),
    }
}

/// A schedule's SQL has the schedule as its title, which any change would make untrue.
pub(super) fn as_sql(scenario: &Arc<Scenario>) -> Result<Arc<Scenario>> {
    match scenario.textbook {
        Some(_) => scenario.with_text(scenario.file.text.replacen("-- ", "-- Changed from ", 1)),
        None => Ok(scenario.clone()),
    }
}

/// The text with its steps in this order. A schedule stays a schedule if it can say so.
pub(super) fn in_turns(scenario: &Arc<Scenario>, turns: &[Turn]) -> Result<String> {
    let order = turns.iter().map(|turn| turn.step()).collect::<Option<Vec<_>>>();
    match (&scenario.textbook, order.filter(|order| order.len() == scenario.steps.len())) {
        (Some(schedule), Some(order)) => Ok(textbook::rearranged(schedule, &order)),
        _ => Ok(as_sql(scenario)?.rearranged(turns)?.file.text.clone()),
    }
}

/// A spec with one more permutation.
pub(super) fn with_permutation<'a>(spec: &str, steps: impl IntoIterator<Item = &'a str>) -> String {
    let quoted =
        steps.into_iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).join(" ");
    let is_first = !spec.lines().any(|line| line.trim_start().starts_with("permutation"));
    let note =
        if is_first { "\n# Without this line, every order would be a permutation." } else { "" };
    format!("{}{note}\npermutation {quoted}\n", spec.trim_end())
}

impl Document {
    fn of(script: Script, permutation: usize) -> Result<Self> {
        let (scenario, permutation) = match script {
            Script::Scenario(scenario) => (scenario, None),
            Script::Spec(spec) => {
                let count = spec.permutations().len();
                let chosen = permutation.min(count.saturating_sub(1));
                let scenario = spec.permutations().nth(chosen);
                (
                    scenario.ok_or_else(|| Error::new("the spec has no steps"))?,
                    Some((chosen, count)),
                )
            }
        };
        within_limit(&scenario)?;
        let file = scenario.textbook.as_ref().map_or(&scenario.file, |schedule| &schedule.file);
        Ok(Self { text: file.text.clone(), scenario, permutation })
    }

    /// A spec gets one more permutation, and keeps those that it has.
    fn reordered(&self, order: &[StepId]) -> Result<Self> {
        let steps = &self.scenario.steps;
        if !order.iter().copied().sorted().eq(steps.indices()) {
            return Err(Error::new("the new order must have each step once"));
        }
        let text = if self.permutation.is_some() {
            with_permutation(&self.text, order.iter().filter_map(|step| steps[*step].name()))
        } else {
            in_turns(&self.scenario, &order.iter().copied().map(Turn::Step).collect_vec())?
        };
        Self::of(parse(&text)?, usize::MAX)
    }
}
