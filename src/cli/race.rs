//! `isolab race`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use regex_lite::{Regex, RegexBuilder};

use super::files::{self, Inputs};
use super::output::{self, Format, Output};
use super::{Status, Verbosity, say, signals};
use crate::cancel::Cancel;
use crate::engine::{Dialect, EngineChoice, Level, SessionId};
use crate::error::{Error, Result};
use crate::explore::Stop;
use crate::race::{self, MOST_CLIENTS, Options, Race};
use crate::report::{self, race::Raced};
use crate::scenario;
use crate::sql::command::Isolation;

#[derive(Args)]
pub struct Arguments {
    /// A dump, or other SQL, from which every run starts; repeat for several
    #[arg(long, value_name = "FILE")]
    setup: Vec<PathBuf>,
    /// A shell command, run anew for each order; give two to five
    #[arg(short, long, value_name = "COMMAND", required = true)]
    client: Vec<String>,
    /// A shell command that starts the application, once
    #[arg(long, value_name = "COMMAND", requires = "ready")]
    app: Option<String>,
    /// A shell command that succeeds once the application is up
    #[arg(long, value_name = "COMMAND", requires = "app")]
    ready: Option<String>,
    /// postgres, mysql or mariadb for a throwaway server, or a postgres:// or mysql:// URL on which to make a scratch database
    #[arg(short, long, default_value = "postgres")]
    engine: String,
    /// The server's default level, over which the programs' own choice wins; repeat for several [default: as the server comes]
    #[arg(short, long, value_name = "LEVEL")]
    level: Vec<String>,
    /// A query that must give true after every order; repeat for several
    #[arg(long, value_name = "SQL")]
    invariant: Vec<String>,
    /// Let statements that match this regular expression pass freely, as background work; repeat for several
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    ignore: Vec<Regex>,
    /// Do not compare this column; repeat for several
    #[arg(long, value_name = "TABLE.COLUMN")]
    ignore_column: Vec<String>,
    /// Listen on this port too, for programs that take none from their environment
    #[arg(long)]
    port: Option<u16>,
    /// Stop a search after this many orders
    #[arg(long, value_name = "N", default_value = "1000")]
    max_runs: NonZeroUsize,
    /// How long a client may do nothing, or the application take to start
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Play every order, even those known to be equivalent
    #[arg(long)]
    no_prune: bool,
    /// Write each finding as a scenario file into this folder, or the first to this .sql file
    #[arg(long, value_name = "PATH")]
    save: Option<PathBuf>,
    /// Play only the order of a finding that --save wrote
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Let the programs do all that a URL's role may, even to data outside the scratch database
    #[arg(long)]
    unconfined: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    output: Output,
}

fn pattern(text: &str) -> std::result::Result<Regex, regex_lite::Error> {
    RegexBuilder::new(text).case_insensitive(true).build()
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        if !(2..=MOST_CLIENTS).contains(&self.client.len()) {
            return Err(Error::new(format!(
                "a race takes 2 to {MOST_CLIENTS} clients, and this has {}",
                self.client.len()
            ))
            .help("give --client for each. One command may be given twice"));
        }
        let inputs = Inputs::of(&self.setup);
        self.output
            .verify(&inputs, self.save.iter().filter(|path| files::is_one_scenario(path)))?;
        self.save.iter().try_for_each(|path| inputs.refuse_overwriting(path))?;
        // Only --save may replace it: a replay is to be given the same flags as the search.
        let replayed = self.replay.as_deref().map(first_finding);
        self.output.path().map_or(Ok(()), |path| Inputs::of(&replayed).refuse_overwriting(path))?;
        let mut choice: EngineChoice = self.engine.parse()?;
        choice.unconfined = self.unconfined;
        let levels = self.levels(&choice)?;
        let replay = replayed.map(|path| self.saved_order(&path)).transpose()?;

        signals::catch(cancel);
        let (mut engine, spinner) = (choice.start(cancel)?, output::spinner());
        let options = Options {
            setups: &self.setup,
            clients: &self.client,
            app: self.app.as_deref(),
            ready: self.ready.as_deref(),
            invariants: &self.invariant,
            ignored: &self.ignore,
            ignored_columns: &self.ignore_column,
            port: self.port.unwrap_or_default(),
            max_runs: self.max_runs.get(),
            timeout: Duration::from_secs(self.timeout.into()),
            prune: !self.no_prune,
            replay: replay.as_deref(),
            cancel,
            progress: &|done| spinner.inc(done),
        };
        let mut races: Vec<Race> = Vec::new();
        for level in levels {
            spinner.set_message(format!("the clients' orders at {}", level.name));
            if races.push_mut(race::race(level, &mut *engine, &options)?).stop
                == Some(Stop::Interrupted)
            {
                break;
            }
        }
        spinner.finish_and_clear();
        let raced = Raced {
            engine: engine.identity().clone(),
            clients: &self.client,
            invariants: &self.invariant,
            races,
        };
        match self.format {
            Format::Json => self.output.write(&report::race::json::document(&raced))?,
            format => self.output.page_in(format.medium(), "race", |page| {
                page.detail = self.verbosity.detail();
                report::race::text(&raced, page);
            })?,
        }
        self.save.iter().try_for_each(|path| save(path, &raced, &inputs))?;
        Ok(if raced.races.iter().any(|race| !race.findings.is_empty()) {
            Status::Wrong
        } else if raced.races.iter().all(Race::is_safe) {
            Status::Fine
        } else {
            Status::Undecided
        })
    }

    fn levels(&self, choice: &EngineChoice) -> Result<Vec<&'static Level>> {
        let usual = if choice.profile.dialect == Dialect::Mysql {
            Isolation::RepeatableRead
        } else {
            Isolation::ReadCommitted
        };
        if self.level.is_empty() {
            Ok(vec![choice.profile.level_for(usual)])
        } else {
            choice.profile.levels_or_default(&self.level)
        }
    }

    fn saved_order(&self, path: &Path) -> Result<Vec<SessionId>> {
        let file = scenario::read_file(path)?;
        race::read_order(&file.text, &file.name, self.client.len())
    }
}

/// A folder stands for the first finding in it.
fn first_finding(path: &Path) -> PathBuf {
    let inside = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    inside.filter(|file| files::is_one_scenario(file)).min().unwrap_or(path.to_owned())
}

fn save(path: &Path, Raced { races, engine, .. }: &Raced, inputs: &Inputs) -> Result<()> {
    let findings = races
        .iter()
        .flat_map(|race| race.findings.iter().map(|finding| (&race.level.name, finding)));
    for (level, finding) in findings.take(if files::is_one_scenario(path) { 1 } else { usize::MAX })
    {
        let file = files::save_scenario(
            path,
            &format!("race-{level}-{}.sql", finding.kinds[0].name()),
            &finding.script,
            inputs,
        )?;
        say(&format!("Replay it with the same flags and: --replay {}", file.display()));
        if finding.shows_in_script() {
            say(&format!(
                "Look for a fix with: isolab advise {} --engine {} --level {level}",
                file.display(),
                engine.name
            ));
        }
    }
    Ok(())
}
