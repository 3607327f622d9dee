//! The engines on offer, and the jobs that a page may ask of them.

use std::sync::Arc;

use itertools::Itertools;
use maud::Markup;
use serde::{Deserialize, Serialize};

use crate::advise;
use crate::cancel::Cancel;
use crate::engine::{Engine, EngineChoice, Level, Profile};
use crate::error::{Error, Result};
use crate::explore;
use crate::explore::{Options, Space};
use crate::lab::Experiment;
use crate::lab::matrix::Panel;
use crate::report::html::classroom::{self, EngineLevel, Showing};
use crate::report::matrix::Matrix;
use crate::scenario::{Scenario, Script, StepId, catalogue};
use crate::sql::command::Isolation;

const MOST_COLUMNS: usize = 6;
const MOST_STEPS: usize = 200;
const MOST_RUNS: usize = 5_000;

/// A page names engines only as they were offered. It cannot give a URL or a path.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageRequest {
    source: Source,
    /// Each is `ENGINE:LEVEL`.
    #[serde(default, rename = "seats")]
    columns: Vec<String>,
    /// Whether the user has asked for this SQL to run, and not just followed a link to it.
    #[serde(default)]
    armed: bool,
    edit: Option<Edit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Scenario(String),
    Sql(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Edit {
    Reorder(Vec<StepId>),
    Insert { place: usize, session: String, sql: String },
}

/// A part of the page, rendered here so that the page words nothing itself.
#[derive(Default, Serialize)]
pub struct Fragment {
    /// For a run: the scenario and the columns that it shows, as the address should keep them.
    #[serde(skip_serializing_if = "Option::is_none")]
    sql: Option<String>,
    #[serde(rename = "seats", skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    html: String,
}

impl From<Markup> for Fragment {
    fn from(markup: Markup) -> Self {
        Self { html: markup.into_string(), ..Self::default() }
    }
}

pub struct Engines {
    /// The first can fork, and does the searching.
    choices: Vec<EngineChoice>,
    names: Vec<String>,
    /// One that has failed is started anew for its next job.
    running: Vec<Option<Box<dyn Engine>>>,
    matrix: Option<String>,
}

impl PageRequest {
    fn scenario(&self) -> Result<Arc<Scenario>> {
        let written = match &self.source {
            Source::Scenario(name) => catalogue::find(name)?.scenario()?,
            Source::Sql(text) => {
                Space::of_script(Script::parse("scenario", "scenario", text)?)?.scenario
            }
        };
        let scenario = match &self.edit {
            None => written,
            Some(Edit::Insert { place, session, sql }) => {
                written.with_inserted(*place, session, sql)?
            }
            Some(Edit::Reorder(order))
                if order.iter().copied().sorted().eq(written.steps.indices()) =>
            {
                written.rescheduled(order)?
            }
            Some(Edit::Reorder(_)) => {
                return Err(Error::new("the new order must have each step once"));
            }
        };
        if scenario.steps.len() > MOST_STEPS {
            return Err(Error::new(format!("the classroom takes at most {MOST_STEPS} steps"))
                .help("isolab run takes more"));
        }
        Ok(scenario)
    }
}

impl Engines {
    pub fn open(choices: Vec<EngineChoice>, cancel: &Cancel) -> Result<Self> {
        let name = |(at, choice): (usize, &EngineChoice)| match choices[..at]
            .iter()
            .filter(|other| other.name() == choice.name())
            .count()
        {
            0 => choice.name(),
            earlier => format!("{}-{}", choice.name(), earlier + 1),
        };
        let running = choices.iter().map(|choice| choice.start(cancel).map(Some)).try_collect()?;
        Ok(Self {
            names: choices.iter().enumerate().map(name).collect(),
            running,
            choices,
            matrix: None,
        })
    }

    fn engine_level(&self, (engine, level): (usize, &'static Level)) -> EngineLevel<'_> {
        EngineLevel { engine: &self.names[engine], level }
    }

    /// Each with the number of its engine. With none named, the two that a first lesson compares.
    fn levels(&self, columns: &[String]) -> Result<Vec<(usize, &'static Level)>> {
        if columns.len() > MOST_COLUMNS {
            return Err(Error::new(format!("the classroom shows at most {MOST_COLUMNS} columns")));
        } else if columns.is_empty() {
            let level = |isolation| (0, self.choices[0].profile.level_for(isolation));
            return Ok([Isolation::RepeatableRead, Isolation::Serializable].map(level).into());
        }
        let level = |engine_level: &String| {
            let (name, level) =
                engine_level.rsplit_once(':').unwrap_or((&self.names[0], engine_level));
            let engine = self.names.iter().position(|known| known == name).ok_or_else(|| {
                Error::new(format!("this server offers only {}", self.names.join(", ")))
                    .help("name others with isolab serve --engine")
            })?;
            Ok((engine, self.choices[engine].profile.level(level)?))
        };
        columns.iter().map(level).collect()
    }

    fn with_engine<T>(
        &mut self,
        number: usize,
        cancel: &Cancel,
        work: impl FnOnce(&mut dyn Engine) -> Result<T>,
    ) -> Result<T> {
        let mut engine =
            self.running[number].take().map_or_else(|| self.choices[number].start(cancel), Ok)?;
        let outcome = work(&mut *engine);
        let is_sound = outcome
            .as_ref()
            .err()
            .is_none_or(|error| error.place().is_some() && !cancel.is_requested());
        self.running[number] = is_sound.then_some(engine);
        outcome
    }

    pub fn run(&mut self, request: PageRequest, cancel: &Cancel) -> Result<Fragment> {
        let (scenario, levels) = (request.scenario()?, self.levels(&request.columns)?);
        let mut show = |&(engine, level): &(usize, &'static Level)| {
            let mut experiment = Experiment::new(scenario.clone(), level, cancel);
            experiment.may_be_unfinished = true;
            let outcome = self.with_engine(engine, cancel, |engine| {
                let may_run = request.armed || engine.is_deterministic();
                may_run.then(|| experiment.run_and_explain(engine)).transpose()
            });
            match outcome {
                Ok(run) => Ok(run.map_or(Showing::AwaitsClick, |run| Showing::Ran(Box::new(run)))),
                Err(error) => cancel.check().map(|()| Showing::Failed(error)),
            }
        };
        let showings: Vec<Showing> = levels.iter().map(&mut show).try_collect()?;
        if let Some(Showing::Failed(error)) = showings.first()
            && error.place().is_some()
            && showings.iter().all(|showing| matches!(showing, Showing::Failed(_)))
        {
            return Err(error.clone());
        }
        let offered = self.choices.iter().enumerate().flat_map(|(engine, choice)| {
            choice.profile.levels.iter().map(move |level| (engine, level))
        });
        let columns =
            levels.iter().map(|level| self.engine_level(*level)).zip(showings).collect_vec();
        let offered = offered.map(|level| self.engine_level(level)).collect_vec();
        Ok(Fragment {
            sql: Some(scenario.file.text.clone()),
            columns: columns.iter().map(|(engine_level, _)| engine_level.id()).collect(),
            html: classroom::stage(&scenario, &offered, &columns).into_string(),
        })
    }

    fn options(cancel: &Cancel) -> Options<'_> {
        Options { max_runs: Some(MOST_RUNS), ..Options::new(cancel) }
    }

    pub fn explore(&mut self, request: PageRequest, cancel: &Cancel) -> Result<Fragment> {
        let (space, profile) = (Space::of(request.scenario()?), self.choices[0].profile);
        let levels = self
            .levels(&request.columns)?
            .into_iter()
            .map(|(_, level)| profile.level_for(level.isolation))
            .unique_by(|level| &level.name);
        let all: Vec<_> = self.with_engine(0, cancel, |engine| {
            levels
                .map(|level| explore::explore(&space, level, engine, Self::options(cancel)))
                .try_collect()
        })?;
        Ok(classroom::explorations(&self.names[0], &all).into())
    }

    /// Advice is for a real database, so the first engine stands in for PostgreSQL.
    pub fn advise(&mut self, request: PageRequest, cancel: &Cancel) -> Result<Fragment> {
        let (scenario, postgres) = (request.scenario()?, Profile::named("postgres")?);
        let current = postgres.level_for(self.levels(&request.columns)?[0].1.isolation);
        let levels = postgres.levels_or_default(&[])?;
        let advice = self.with_engine(0, cancel, |engine| {
            advise::advise(&scenario, current, &levels, engine, Self::options(cancel))
        })?;
        let engine_level = |level: &Level| {
            self.engine_level((0, self.choices[0].profile.level_for(level.isolation)))
        };
        Ok(classroom::advice(&advice, engine_level).into())
    }

    /// It plays only the catalogue, and only once.
    pub fn matrix(&mut self, cancel: &Cancel) -> Result<String> {
        if self.matrix.is_none() {
            let scenarios = catalogue::scenarios()?;
            let fill = |choice: &EngineChoice| {
                Panel::fill(
                    choice.clone(),
                    &choice.profile.matrix_levels().collect_vec(),
                    &scenarios,
                    cancel,
                    || {},
                )
            };
            let panels = self.choices.iter().map(fill).collect();
            cancel.check()?;
            self.matrix = Some(classroom::matrix(
                &Matrix { scenarios, panels, is_whole_catalogue: true },
                &self.names,
            ));
        }
        Ok(self.matrix.clone().unwrap_or_default())
    }
}
