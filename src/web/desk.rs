//! The engines on offer, and the jobs that a page may ask of them.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::{Engine, EngineChoice, Level, Profile};
use crate::error::{Error, Result};
use crate::explore::{self, Options, Space, advise};
use crate::interrupt;
use crate::lab::Experiment;
use crate::lab::matrix::Panel;
use crate::report::html::classroom::{self, Seat, Showing};
use crate::report::matrix::Matrix;
use crate::scenario::{Scenario, Script, catalogue};
use crate::sql::command::Isolation;

const MOST_COLUMNS: usize = 6;
const MOST_STEPS: usize = 200;
const MOST_RUNS: usize = 5_000;
const PATIENCE: Duration = Duration::from_secs(20);

/// A page names engines only as they were offered. It cannot give a URL or a path.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    source: Source,
    /// Each is `ENGINE:LEVEL`.
    #[serde(default)]
    seats: Vec<String>,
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
    Reorder(Vec<usize>),
    Insert { place: usize, session: String, sql: String },
}

pub struct Desk {
    /// The first can fork, and does the searching.
    choices: Vec<EngineChoice>,
    names: Vec<String>,
    /// One that has failed is started anew for its next job.
    running: Vec<Option<Box<dyn Engine>>>,
    matrix: Option<String>,
}

/// Stops work that takes too long, by the same flag as Ctrl-C.
fn in_time<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (done, awaited) = mpsc::channel::<()>();
    let alarm = std::thread::spawn(move || {
        let is_late = awaited.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout);
        // A search that is interrupted lowers the flag, to explain what it has found.
        while is_late && {
            interrupt::raise();
            awaited.recv_timeout(PATIENCE / 10) == Err(mpsc::RecvTimeoutError::Timeout)
        } {}
        is_late
    });
    let outcome = work();
    drop(done);
    if !alarm.join().unwrap_or(false) {
        return outcome;
    }
    interrupt::take();
    outcome.map_err(|_| {
        Error::new(format!(
            "this takes longer than the classroom's limit of {} seconds",
            PATIENCE.as_secs()
        ))
        .help("the command line has no such limit")
    })
}

impl Order {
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
                if order.iter().copied().sorted().eq(0..written.steps.len()) =>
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

impl Desk {
    pub fn open(choices: Vec<EngineChoice>) -> Result<Self> {
        let name = |(at, choice): (usize, &EngineChoice)| match choices[..at]
            .iter()
            .filter(|other| other.name() == choice.name())
            .count()
        {
            0 => choice.name(),
            earlier => format!("{}-{}", choice.name(), earlier + 1),
        };
        let running = choices.iter().map(|choice| choice.start().map(Some)).try_collect()?;
        Ok(Self {
            names: choices.iter().enumerate().map(name).collect(),
            running,
            choices,
            matrix: None,
        })
    }

    fn seat(&self, (engine, level): (usize, &'static Level)) -> Seat<'_> {
        Seat { engine: &self.names[engine], level }
    }

    /// Each with the number of its engine. With none named, the two that a first lesson compares.
    fn levels(&self, seats: &[String]) -> Result<Vec<(usize, &'static Level)>> {
        if seats.len() > MOST_COLUMNS {
            return Err(Error::new(format!("the classroom shows at most {MOST_COLUMNS} columns")));
        } else if seats.is_empty() {
            let level = |isolation| (0, self.choices[0].profile.level_for(isolation));
            return Ok([Isolation::RepeatableRead, Isolation::Serializable].map(level).into());
        }
        let level = |seat: &String| {
            let (name, level) = seat.rsplit_once(':').unwrap_or((&self.names[0], seat));
            let engine = self.names.iter().position(|known| known == name).ok_or_else(|| {
                Error::new(format!("this server offers only {}", self.names.join(", ")))
                    .help("name others with isolab serve --engine")
            })?;
            Ok((engine, self.choices[engine].profile.level(level)?))
        };
        seats.iter().map(level).collect()
    }

    fn with_engine<T>(
        &mut self,
        number: usize,
        work: impl FnOnce(&mut dyn Engine) -> Result<T>,
    ) -> Result<T> {
        let mut engine =
            self.running[number].take().map_or_else(|| self.choices[number].start(), Ok)?;
        let outcome = work(&mut *engine);
        let is_sound = outcome
            .as_ref()
            .err()
            .is_none_or(|error| error.place().is_some() && !interrupt::is_raised());
        self.running[number] = is_sound.then_some(engine);
        outcome
    }

    pub fn run(&mut self, order: Order) -> Result<Value> {
        let (scenario, levels) = (order.scenario()?, self.levels(&order.seats)?);
        let mut show = |&(engine, level): &(usize, &'static Level)| {
            let mut experiment = Experiment::new(scenario.clone(), level);
            experiment.may_be_unfinished = true;
            let outcome = self.with_engine(engine, |engine| {
                let may_run = order.armed || engine.fork().is_some();
                may_run.then(|| experiment.run_and_explain(engine)).transpose()
            });
            match outcome {
                Ok(run) => Ok(run.map_or(Showing::AwaitsClick, |run| Showing::Ran(Box::new(run)))),
                Err(error) => interrupt::check().map(|()| Showing::Failed(error)),
            }
        };
        let showings: Vec<Showing> = in_time(|| levels.iter().map(&mut show).collect())?;
        if let Some(Showing::Failed(error)) = showings.first()
            && error.place().is_some()
            && showings.iter().all(|showing| matches!(showing, Showing::Failed(_)))
        {
            return Err(error.clone());
        }
        let offered = self.choices.iter().enumerate().flat_map(|(engine, choice)| {
            choice.profile.levels.iter().map(move |level| (engine, level))
        });
        let columns = levels.iter().map(|level| self.seat(*level)).zip(showings).collect_vec();
        Ok(json!({
            "sql": scenario.file.text,
            "seats": columns.iter().map(|(seat, _)| seat.id()).collect_vec(),
            "html": classroom::stage(&scenario, &offered.map(|level| self.seat(level)).collect_vec(), &columns).into_string(),
        }))
    }

    fn options() -> Options<'static> {
        Options { max_runs: Some(MOST_RUNS), ..Options::default() }
    }

    pub fn explore(&mut self, order: Order) -> Result<Value> {
        let (space, profile) = (Space::of(order.scenario()?), self.choices[0].profile);
        let levels = self
            .levels(&order.seats)?
            .into_iter()
            .map(|(_, level)| profile.level_for(level.isolation))
            .unique_by(|level| &level.name);
        let all: Vec<_> = in_time(|| {
            self.with_engine(0, |engine| {
                levels
                    .map(|level| explore::explore(&space, level, engine, Self::options()))
                    .collect()
            })
        })?;
        Ok(json!({"html": classroom::explorations(&self.names[0], &all).into_string()}))
    }

    /// Advice is for a real database, so the first engine stands in for PostgreSQL.
    pub fn advise(&mut self, order: Order) -> Result<Value> {
        let (scenario, postgres) = (order.scenario()?, Profile::named("postgres")?);
        let current = postgres.level_for(self.levels(&order.seats)?[0].1.isolation);
        let levels = postgres.levels_or_default(&[])?;
        let advice = in_time(|| {
            self.with_engine(0, |engine| {
                advise::advise(&scenario, current, &levels, engine, Self::options())
            })
        })?;
        let seat =
            |level: &Level| self.seat((0, self.choices[0].profile.level_for(level.isolation)));
        Ok(json!({"html": classroom::advice(&advice, seat).into_string()}))
    }

    /// It plays only the catalogue, and only once.
    pub fn matrix(&mut self) -> Result<String> {
        if self.matrix.is_none() {
            let scenarios = catalogue::scenarios()?;
            let fill = |choice: &EngineChoice| {
                Panel::fill(
                    choice.clone(),
                    &choice.profile.matrix_levels().collect_vec(),
                    &scenarios,
                    || {},
                )
            };
            let panels = self.choices.iter().map(fill).collect();
            self.matrix = Some(classroom::matrix(
                &Matrix { scenarios, panels, is_whole_catalogue: true },
                &self.names,
            ));
        }
        Ok(self.matrix.clone().unwrap_or_default())
    }
}
