//! `isolab explore`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::files::{self, Inputs};
use super::output;
use super::search::{Engines, Search};
use super::{Status, complain, warn_of_slips};
use crate::cancel::Cancel;
use crate::engine::{Level, Profile};
use crate::error::Result;
use crate::explore::{self, Exploration, Options, Space};
use crate::report::explore::Explored;
use crate::report::{self, Medium};
use crate::scenario::{self, Scenario};
use crate::sql::command::Isolation;

#[derive(Args)]
pub struct Arguments {
    /// Catalogue names, scenario or .spec files, or - for standard input
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<String>,
    #[command(flatten)]
    search: Search,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    /// Play every order, even those known to be equivalent
    #[arg(long)]
    no_prune: bool,
    /// List every distinct outcome: each step's result, and the final state
    #[arg(long)]
    outcomes: bool,
    /// Write each finding and each bad outcome as a scenario file into this folder, or the first finding to this .sql file
    #[arg(long, value_name = "PATH")]
    save: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a pull request
    Markdown,
    /// One file that needs no server
    Html,
    /// For a CI server: a test for each scenario and level
    Junit,
}

/// For each level.
const OUTCOMES_SAVED: usize = 1000;

/// Each argument, with what came of it.
type Results<'a> = Vec<(&'a str, Result<Explored>)>;

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let search = &self.search;
        // One bad file among several must not hide what the others show.
        let stops_at_an_error = self.scenarios.len() == 1 && self.format != Format::Junit;
        let spaces = self.scenarios.iter().map(|argument| search.open(argument)).collect_vec();
        if let (true, [Err(error)]) = (stops_at_an_error, &spaces[..]) {
            return Err(error.clone());
        }
        let choice = search.choice(spaces.iter().flatten())?;
        // A mistyped level is refused before any server starts.
        choice.profile.levels_or_default(&search.playing.level)?;
        let included = spaces.iter().flatten().flat_map(|space| space.scenario.included_paths());
        let faulty = self.scenarios.iter().zip(&spaces).filter(|(_, space)| space.is_err());
        let inputs = Inputs::of(&self.scenarios)
            .and(included)
            .and(faulty.flat_map(|(file, _)| scenario::included_by(Path::new(file))))
            .and(&search.programs.setup);
        search
            .output
            .verify(&inputs, self.save.iter().filter(|path| files::is_one_scenario(path)))?;

        let (mut engines, mut results) = (search.start(&choice, cancel)?, Results::new());
        for (argument, space) in self.scenarios.iter().zip(spaces) {
            let result = match space
                .and_then(|space| self.explore(argument, &space, &mut engines, cancel))
            {
                Err(error) if stops_at_an_error || cancel.is_requested() => return Err(error),
                result => result,
            };
            let is_interrupted = result
                .iter()
                .flat_map(|explored| &explored.explorations)
                .any(|level| level.was_interrupted());
            results.push((argument, result));
            if is_interrupted {
                break;
            }
        }
        self.report(&results)?;
        let explored = || results.iter().filter_map(|(_, result)| result.as_ref().ok());
        let levels = explored().flat_map(|explored| &explored.explorations).collect_vec();
        if let Some(path) = &self.save {
            save(path, &levels, &inputs)?;
        }
        explored().for_each(|explored| warn_of_slips(&explored.scenario));
        let errors = results.iter().filter_map(|(_, result)| result.as_ref().err());
        Ok(if errors.map(complain).count() > 0 {
            Status::Error
        } else if levels.iter().any(|level| !level.findings.is_empty()) {
            Status::Wrong
        } else if levels.iter().all(|level| level.is_safe() && !level.was_interrupted()) {
            Status::Fine
        } else {
            Status::Undecided
        })
    }

    /// A spec chooses its own levels, and expects PostgreSQL's default where it does not.
    fn levels(&self, argument: &str, profile: &'static Profile) -> Result<Vec<&'static Level>> {
        let asked = &self.search.playing.level;
        if argument.ends_with(".spec") && asked.is_empty() {
            Ok(vec![profile.level_for(Isolation::ReadCommitted)])
        } else {
            profile.levels_or_default(asked)
        }
    }

    fn explore(
        &self,
        argument: &str,
        space: &Space,
        engines: &mut Engines,
        cancel: &Cancel,
    ) -> Result<Explored> {
        let spinner = output::spinner();
        let progress = |done| spinner.inc(done);
        let options = Options {
            prune: !self.no_prune,
            lists_outcomes: self.outcomes,
            saves_outcomes: if self.save.as_deref().is_none_or(files::is_one_scenario) {
                0
            } else {
                OUTCOMES_SAVED
            },
            ..self.search.options(cancel, &progress)
        };
        let mut explorations: Vec<Exploration> = Vec::new();
        for level in self.levels(argument, engines.first.identity().profile)? {
            spinner.set_message(format!(
                "{} at {}",
                report::printable(&space.scenario.name),
                level.name
            ));
            explorations.push(explore::explore(space, level, &mut *engines.first, options)?);
            match (explorations.last_mut(), &mut engines.second) {
                (Some(last), _) if last.was_interrupted() => break,
                (Some(last), Some(second)) => last.confirm(&mut **second, cancel)?,
                _ => {}
            }
        }
        Ok(Explored {
            scenario: space.scenario.clone(),
            engine: engines.first.identity().clone(),
            second: engines.second.as_ref().map(|second| second.identity().clone()),
            explorations,
        })
    }

    fn report(&self, results: &Results) -> Result<()> {
        let (output, detail) = (&self.search.output, self.search.verbosity.detail());
        let medium = match (self.format, &results[..]) {
            (Format::Junit, _) => {
                return output.write(&report::explore::junit::document(results, detail));
            }
            (Format::Json, [(_, Ok(only))]) if self.scenarios.len() == 1 => {
                return output.write(&report::explore::json::document(only));
            }
            (Format::Json, _) => return output.write(&report::explore::json::of_several(results)),
            (Format::Text, _) => Medium::Terminal,
            (Format::Markdown, _) => Medium::Markdown,
            (Format::Html, _) => Medium::Html,
        };
        let names =
            results.iter().filter_map(|(_, result)| Some(&result.as_ref().ok()?.scenario.name));
        output.page_in(medium, &{ names }.join(", "), |page| {
            page.detail = detail;
            report::explore::all(results, page);
        })
    }
}

fn save(path: &Path, explorations: &[&Exploration], inputs: &Inputs) -> Result<()> {
    let mut taken = HashSet::new();
    let mut write = |stem: String, scenario: &Scenario| {
        // Files in different folders may have one name.
        let mut names =
            (1..).map(
                |twin| if twin == 1 { format!("{stem}.sql") } else { format!("{stem}-{twin}.sql") },
            );
        let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
        files::save_scenario(path, &name, &scenario.file.text, inputs)
    };
    for exploration in explorations {
        let (scenario, level) = (&exploration.scenario, &exploration.level.name);
        for finding in &exploration.findings {
            let file = write(
                format!("{}-{level}-{}", scenario.name, finding.kind.name()),
                &finding.scenario,
            )?;
            super::say(&format!("Replay it with: isolab run {} --level {level}", file.display()));
            if files::is_one_scenario(path) {
                return Ok(());
            }
        }
        let mut files = Vec::new();
        for (number, (kind, turns)) in (1..).zip(&exploration.examples) {
            files.push(write(
                format!("{}-{level}-outcome-{number}-{}", scenario.name, kind.name()),
                &*scenario.in_turns(turns)?,
            )?);
        }
        if let Some(first) = files.first() {
            let (saved, all) = (files.len(), exploration.bad_outcomes);
            super::say(&format!(
                "Bad outcomes saved: {saved} of {all}, starting with {}",
                first.display()
            ));
        }
    }
    Ok(())
}
