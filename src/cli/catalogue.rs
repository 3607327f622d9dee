//! `isolab list` and `isolab show`.

use clap::Args;
use serde_json::json;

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
                self.output.page(|page| report::text::catalogue(&scenarios, page))?
            }
            TextOrJson::Json => {
                let entries = scenarios.iter().map(|scenario| {
                    let heading = &scenario.heading;
                    json!({"name": scenario.name, "title": heading.title, "story": heading.story, "lesson": heading.lesson})
                });
                self.output.write(&report::json::document(
                    json!({"scenarios": entries.collect::<Vec<_>>()}),
                ))?;
            }
        }
        Ok(Status::Fine)
    }
}

impl Show {
    pub(super) fn execute(self) -> Result<Status> {
        let Entry { name, source } = catalogue::find(&self.name)?;
        match self.format {
            TextOrJson::Text => self.output.write(source)?,
            TextOrJson::Json => self
                .output
                .write(&report::json::document(json!({"name": name, "scenario": source})))?,
        }
        Ok(Status::Fine)
    }
}
