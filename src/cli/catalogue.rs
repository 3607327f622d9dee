//! `isolab list` and `isolab show`.

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::Status;
use super::output::{Output, TextOrJson};
use crate::cancel::Cancel;
use crate::engine::EngineChoice;
use crate::error::Result;
use crate::lab::matrix::Panel;
use crate::report::{self, Medium};
use crate::scenario::catalogue;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// Each one's story and picture, and the levels that stop it
    Markdown,
}

#[derive(Args)]
pub struct List {
    #[arg(short, long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Show {
    /// A name from `isolab list`
    name: String,
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
}

impl List {
    pub(super) fn execute(self) -> Result<Status> {
        let scenarios = catalogue::scenarios()?;
        match self.format {
            Format::Text => self.output.page(|page| report::catalogue::text(&scenarios, page))?,
            Format::Json => self.output.write(&report::catalogue::json(&scenarios))?,
            Format::Markdown => {
                let panel = |name: &str| {
                    let choice: EngineChoice = name.parse()?;
                    let levels = choice.profile.matrix_levels().collect_vec();
                    Ok(Panel::fill(choice, &levels, &scenarios, &Cancel::default(), || {}))
                };
                let panels =
                    ["mvcc", "innodb"].into_iter().map(panel).collect::<Result<Vec<_>>>()?;
                self.output.page_in(Medium::Markdown, "", |page| {
                    report::catalogue::manual(&scenarios, &panels, page)
                })?
            }
        }
        Ok(Status::Fine)
    }
}

impl Show {
    pub(super) fn execute(self) -> Result<Status> {
        let entry = catalogue::find(&self.name)?;
        match self.format {
            TextOrJson::Text => self.output.write(entry.source)?,
            TextOrJson::Json => self.output.write(&report::catalogue::source_json(&entry))?,
        }
        Ok(Status::Fine)
    }
}
