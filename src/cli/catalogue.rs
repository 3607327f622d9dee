//! `isolab list` and `isolab show`.

use clap::Args;

use super::Status;
use super::output::{Output, TextOrJson};
use crate::error::Result;
use crate::report;
use crate::scenario::catalogue::{self, Entry};

#[derive(Args)]
pub struct List {
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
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
        let scenarios = catalogue::entries().map(Entry::scenario).collect::<Result<Vec<_>>>()?;
        match self.format {
            TextOrJson::Text => {
                self.output.page(|page| report::catalogue::text(&scenarios, page))?
            }
            TextOrJson::Json => self.output.write(&report::catalogue::json(&scenarios))?,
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
