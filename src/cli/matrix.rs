//! `isolab matrix`.

use std::sync::Arc;

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::files::Inputs;
use super::output::{self, Output};
use super::signals;
use super::{ENGINE_HELP, Playing, Status, complain, default_engine};
use crate::cancel::Cancel;
use crate::engine::{EngineChoice, Level};
use crate::error::{Error, Result};
use crate::lab::matrix::Panel;
use crate::report::Medium;
use crate::report::matrix::Matrix;
use crate::scenario::{Scenario, Script, catalogue};
use crate::threads;

#[derive(Args)]
pub struct Arguments {
    /// Catalogue names or files [default: the whole catalogue]
    scenarios: Vec<String>,
    #[arg(short, long, help = format!("{ENGINE_HELP}. Repeat for several [default: mvcc and sqlite, or innodb for MySQL's SQL]"))]
    engine: Vec<String>,
    #[command(flatten)]
    playing: Playing,
    /// Exit with 1 if a run is wrong, and with 3 if one is undecided
    #[arg(long)]
    deny: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    /// One file whose cells open their runs
    Html,
    Csv,
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let scenarios = if self.scenarios.is_empty() {
            catalogue::scenarios()?
        } else {
            self.scenarios
                .iter()
                .map(|argument| Script::open(argument, &[])?.into_scenario("matrix"))
                .collect::<Result<_>>()?
        };
        let included = scenarios.iter().flat_map(|scenario| scenario.included_paths());
        self.output.verify(&Inputs::of(&self.scenarios).and(included), [])?;
        let plan = self.engines_and_levels(&scenarios)?;
        signals::catch(cancel);
        let progress =
            output::progress(plan.iter().map(|(_, levels)| levels.len() * scenarios.len()).sum());
        // Each engine spends most of its time waiting for its server, so they all run at once.
        let panels = std::thread::scope(|scope| {
            let (scenarios, progress) = (&scenarios, &progress);
            let spawn = |(choice, levels): (EngineChoice, Vec<&'static Level>)| {
                threads::builder().spawn_scoped(scope, move || {
                    Panel::fill(choice, &levels, scenarios, cancel, || progress.inc(1))
                })
            };
            let workers = plan
                .into_iter()
                .map(spawn)
                .collect::<std::io::Result<Vec<_>>>()
                .map_err(Error::new)?;
            Ok(workers
                .into_iter()
                .map(|worker| {
                    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect())
        })?;
        drop(progress);
        cancel.check()?;

        let matrix = Matrix { scenarios, panels, is_whole_catalogue: self.scenarios.is_empty() };
        match self.format {
            Format::Text => self.output.page(|page| matrix.write(page))?,
            Format::Json => self.output.write(&matrix.json())?,
            Format::Markdown => {
                self.output.page_in(Medium::Markdown, "", |page| matrix.write(page))?
            }
            Format::Html => {
                self.output.page_in(Medium::Html, "Matrix", |page| matrix.write(page))?
            }
            Format::Csv => self.output.write(&matrix.csv().map_err(Error::new)?)?,
        }
        let errors = matrix.panels.iter().flat_map(|panel| {
            panel.errors().map(|error| error.clone().within(panel.choice.name()))
        });
        let errors = errors.unique_by(ToString::to_string).inspect(complain).count();
        Ok(if errors > 0 {
            Status::Error
        } else {
            Status::of_runs(matrix.panels.iter().flat_map(Panel::runs), self.deny)
        })
    }

    /// A level that is asked for runs on each engine that has it, and some engine must.
    fn engines_and_levels(
        &self,
        scenarios: &[Arc<Scenario>],
    ) -> Result<Vec<(EngineChoice, Vec<&'static Level>)>> {
        let names = match &self.engine[..] {
            [] => match default_engine(scenarios.iter().map(|scenario| scenario.built_in_engine()))
            {
                "mvcc" => vec!["mvcc", "sqlite"],
                other => vec![other],
            },
            named => named.iter().map(String::as_str).unique().collect(),
        };
        let choices: Vec<EngineChoice> =
            names.into_iter().map(|argument| self.playing.engine(argument)).try_collect()?;
        for name in &self.playing.level {
            choices
                .iter()
                .map(|choice| choice.profile.level(name))
                .reduce(Result::or)
                .transpose()?;
        }
        let levels = |choice: &EngineChoice| match &self.playing.level[..] {
            [] => choice.profile.matrix_levels().collect_vec(),
            names => names
                .iter()
                .filter_map(|name| choice.profile.level(name).ok())
                .unique_by(|level| &level.name)
                .collect(),
        };
        let plan = choices.iter().map(|choice| (choice.clone(), levels(choice)));
        Ok(plan.filter(|(_, levels)| !levels.is_empty()).collect())
    }
}
