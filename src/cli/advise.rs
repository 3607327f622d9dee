//! `isolab advise`.

use clap::Args;

use super::files::Inputs;
use super::output::{self, Format};
use super::search::{Engines, Search};
use super::{Status, warn_of_slips};
use crate::advise;
use crate::cancel::Cancel;
use crate::engine::Profile;
use crate::error::{Error, Result};
use crate::report;
use crate::sql::command::Isolation;

#[derive(Args)]
#[command(mut_arg("level", |level| level.help("The level that the application runs at now [default: read committed]")))]
pub struct Arguments {
    /// A catalogue name, a scenario or .spec file, or - for standard input
    scenario: String,
    #[command(flatten)]
    search: Search,
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        let search = &self.search;
        let space = search.open(&self.scenario)?;
        let choice = search.choice([&space].into_iter())?;
        // Advice is for a real database. Unless one is named, mvcc stands in for PostgreSQL.
        let profile = if search.engine.is_some() || choice.profile.name != "mvcc" {
            choice.profile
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
        search
            .output
            .verify(&Inputs::of([&self.scenario]).and(space.scenario.included_paths()), [])?;
        let Engines { first: mut engine, mut second } = search.start(&choice, cancel)?;
        let spinner = output::spinner();
        let progress = |done| spinner.inc(done);
        let options = search.options(cancel, &progress);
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
        match self.format {
            Format::Text | Format::Markdown | Format::Html => {
                search.output.page_in(self.format.medium(), &space.scenario.name, |page| {
                    page.detail = search.verbosity.detail();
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
        warn_of_slips(&space.scenario);
        let is_open = advice.failures().any(advise::Trial::is_open);
        Ok(if advice.fixes().next().is_some() {
            Status::Fine
        } else if is_open {
            Status::Undecided
        } else {
            Status::Wrong
        })
    }
}
