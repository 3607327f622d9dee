//! `isolab explore` and `isolab advise`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;

use super::output::{self, Format, Output};
use super::signals;
use super::{ENGINE_HELP, Playing, Programs, Status, warn_of_labels};
use crate::advise;
use crate::cancel::Cancel;
use crate::engine::{Engine, EngineChoice, Profile};
use crate::error::{Error, Result};
use crate::explore;
use crate::explore::{Exploration, Options, Space};
use crate::report;
use crate::scenario::Script;
use crate::sql::command::Isolation;

/// Flags that both commands have.
#[derive(Args)]
struct Search {
    /// A catalogue name, a scenario or .spec file, or - for standard input
    scenario: String,
    #[arg(short, long, help = format!("{ENGINE_HELP} [default: mvcc]"))]
    engine: Option<String>,
    /// Check the results on this engine too
    #[arg(long, value_name = "ENGINE")]
    confirm: Option<String>,
    /// Stop a search after this many runs [default: 50000 on mvcc, else 2000; none with --no-prune]
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// How many cores to use [default: all]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    #[command(flatten)]
    playing: Playing,
    #[command(flatten)]
    programs: Programs,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Explore {
    #[command(flatten)]
    search: Search,
    /// Play every order, even those known to be equivalent
    #[arg(long)]
    no_prune: bool,
    /// List every distinct outcome: each step's result, and the final state
    #[arg(long)]
    outcomes: bool,
    /// Write each finding as a scenario file into this folder, or the first one to this .sql file
    #[arg(long, value_name = "PATH")]
    save: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("level", |level| level.help("The level that the application runs at now [default: read committed]")))]
pub struct Advise {
    #[command(flatten)]
    search: Search,
}

type Engines = (Box<dyn Engine>, Option<Box<dyn Engine>>);

impl Search {
    fn choice(&self) -> Result<EngineChoice> {
        self.playing.engine(self.engine.as_deref().unwrap_or("mvcc"))
    }

    fn start(&self, cancel: &Cancel) -> Result<(Space, Engines)> {
        let second =
            self.confirm.as_deref().map(|argument| self.playing.engine(argument)).transpose()?;
        self.output.spare(std::slice::from_ref(&self.scenario))?;
        let space = Space::of_script(Script::open(&self.scenario, &self.programs.setup)?)?;
        let rules = self.programs.rules(&space.scenario);
        let space = space.with_rules(rules);
        crate::threads::pool()
            .num_threads(self.jobs.map_or(0, usize::from))
            .build_global()
            .map_err(Error::new)?;
        signals::catch(cancel);
        Ok((
            space,
            (self.choice()?.start(cancel)?, second.map(|choice| choice.start(cancel)).transpose()?),
        ))
    }
}

impl Explore {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let search = &self.search;
        let profile = search.choice()?.profile;
        let is_spec = search.scenario.ends_with(".spec") && search.playing.level.is_empty();
        let levels = if is_spec {
            vec![profile.level_for(Isolation::ReadCommitted)]
        } else {
            profile.levels_or_default(&search.playing.level)?
        };
        let (space, (mut engine, mut second)) = search.start(cancel)?;
        let spinner = output::spinner();
        let options = Options {
            prune: !self.no_prune,
            lists_outcomes: self.outcomes,
            max_runs: search.max_runs.map(usize::from),
            cancel,
            progress: &|done| spinner.inc(done),
        };
        let mut explorations: Vec<Exploration> = Vec::new();
        for level in levels {
            spinner.set_message(level.name.clone());
            explorations.push(explore::explore(&space, level, &mut *engine, options)?);
            match (explorations.last_mut(), &mut second) {
                (Some(last), _) if last.interrupted => break,
                (Some(last), Some(second)) => last.confirm(&mut **second, cancel)?,
                _ => {}
            }
        }
        spinner.finish_and_clear();
        let (scenario, second) = (&space.scenario, second.as_ref().map(|second| second.identity()));
        match search.format {
            Format::Text | Format::Markdown | Format::Html => {
                search.output.page_in(search.format.medium(), &space.scenario.name, |page| {
                    report::explore::text(scenario, engine.identity(), second, &explorations, page)
                })?
            }
            Format::Json => search.output.write(&report::explore::json::document(
                scenario,
                engine.identity(),
                &explorations,
            ))?,
        }
        if let Some(path) = &self.save {
            self.save(path, &explorations)?;
        }
        warn_of_labels(scenario);
        let is_wrong = explorations.iter().any(|exploration| !exploration.findings.is_empty());
        let is_safe = explorations
            .iter()
            .all(|exploration| exploration.is_safe() && !exploration.interrupted);
        Ok(if is_wrong {
            Status::Wrong
        } else if is_safe {
            Status::Fine
        } else {
            Status::Undecided
        })
    }

    fn save(&self, path: &Path, explorations: &[Exploration]) -> Result<()> {
        let is_file = path.extension().is_some_and(|extension| extension == "sql");
        let findings = explorations.iter().flat_map(|exploration| {
            exploration.findings.iter().map(|finding| (&exploration.level.name, finding))
        });
        for (level, finding) in findings.take(if is_file { 1 } else { usize::MAX }) {
            let file = if is_file {
                path.to_owned()
            } else {
                path.join(format!("{}-{level}-{}.sql", finding.scenario.name, finding.kind.name()))
            };
            output::refuse_overwriting(&file, std::slice::from_ref(&self.search.scenario))?;
            if !is_file {
                std::fs::create_dir_all(path).map_err(|error| {
                    Error::new(format!("cannot make {}: {error}", path.display()))
                })?;
            }
            output::write_file(&file, &finding.scenario.file.text)?;
            super::say(&format!("Replay it with: isolab run {} --level {level}", file.display()));
        }
        Ok(())
    }
}

impl Advise {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let search = &self.search;
        // Advice is for a real database. Unless one is named, mvcc stands in for PostgreSQL.
        let profile = if search.engine.is_some() {
            search.choice()?.profile
        } else {
            Profile::named("postgres")?
        };
        let current = match &search.playing.level[..] {
            [] => profile.level_for(Isolation::ReadCommitted),
            [name] => profile.level(name)?,
            _ => {
                return Err(Error::new(
                    "advise takes one --level: the one that the application runs at now",
                ));
            }
        };
        let (space, (mut engine, mut second)) = search.start(cancel)?;
        let spinner = output::spinner();
        let options = Options {
            prune: true,
            lists_outcomes: false,
            max_runs: search.max_runs.map(usize::from),
            cancel,
            progress: &|done| spinner.inc(done),
        };
        let mut advice = advise::advise(
            &space.scenario,
            current,
            &profile.levels_or_default(&[])?,
            &mut *engine,
            options,
        )?;
        if let Some(second) = &mut second {
            advice.confirm(&mut **second, options)?;
        }
        spinner.finish_and_clear();
        match search.format {
            Format::Text | Format::Markdown | Format::Html => {
                search.output.page_in(search.format.medium(), &space.scenario.name, |page| {
                    report::advise::text(
                        &advice,
                        engine.identity(),
                        second.as_ref().map(|second| second.identity()),
                        page,
                    )
                })?
            }
            Format::Json => {
                search.output.write(&report::advise::json::document(&advice, engine.identity()))?
            }
        }
        warn_of_labels(&space.scenario);
        let is_open = advice
            .failures()
            .any(|trial| trial.exploration.findings.is_empty() && trial.confirmed.is_none());
        Ok(if advice.fixes().next().is_some() {
            Status::Fine
        } else if is_open {
            Status::Undecided
        } else {
            Status::Wrong
        })
    }
}
