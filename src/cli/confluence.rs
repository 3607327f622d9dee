//! `isolab confluence`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

use super::files::Inputs;
use super::output::{self, Output, TextOrJson};
use super::{Status, Verbosity, default_engine, signals, warn_of_slips};
use crate::cancel::Cancel;
use crate::confluence::{self, Verdict};
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::report;
use crate::scenario::Script;

#[derive(Args)]
pub struct Arguments {
    /// A catalogue name, a scenario file, or - for standard input
    scenario: String,
    /// mvcc or innodb [default: mvcc, and innodb for MySQL's SQL]
    #[arg(short, long)]
    engine: Option<String>,
    /// More setup, such as a dump, which runs before the scenario's own; repeat for several
    #[arg(long, value_name = "FILE")]
    setup: Vec<PathBuf>,
    /// Stop after this many merges, or this many common prefixes
    #[arg(long, value_name = "N", default_value = "50000")]
    max_merges: NonZeroUsize,
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    output: Output,
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let scenario = Script::open(&self.scenario, &self.setup)?.into_scenario("confluence")?;
        let inputs = Inputs::of([&self.scenario]).and(&self.setup).and(scenario.included_paths());
        self.output.verify(&inputs, [])?;
        let fitting = || default_engine([scenario.built_in_engine()]);
        let choice: EngineChoice = self.engine.as_deref().unwrap_or_else(|| fitting()).parse()?;
        // Each session needs a copy of the engine. The profile tells without starting a server.
        if !choice.profile.is_built_in() || choice.profile.model.is_some() {
            return Err(Error::new(format!("confluence does not run on {}", choice.profile.name))
                .help("use mvcc for PostgreSQL's SQL, or innodb for MySQL's"));
        }
        signals::catch(cancel);
        let (mut engine, spinner) = (choice.start(cancel)?, output::spinner());
        spinner.set_message("merges");
        let (most, progress) = (self.max_merges.get(), || spinner.inc(1));
        let result = confluence::check(scenario.clone(), &mut *engine, most, &progress, cancel)?;
        spinner.finish_and_clear();
        match self.format {
            TextOrJson::Json => self.output.write(&report::confluence::json::document(&result))?,
            TextOrJson::Text => self.output.page(|page| {
                page.detail = self.verbosity.detail();
                report::confluence::text(&result, page);
            })?,
        }
        warn_of_slips(&scenario);
        Ok(match result.verdict() {
            Verdict::NeedsCoordination => Status::Wrong,
            Verdict::NoCounterexample => Status::Fine,
            Verdict::Undecided => Status::Undecided,
        })
    }
}
