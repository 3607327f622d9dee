//! `isolab clean`.

use clap::Args;
use itertools::Itertools;
use serde_json::json;

use super::Status;
use super::output::{Output, TextOrJson};
use crate::engine::{EngineChoice, Fate, Leftover};
use crate::error::Result;
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// A postgres:// or mysql:// URL
    #[arg(short, long, value_name = "URL")]
    engine: String,
    /// List what is there, and remove nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
}

fn state(leftover: &Leftover) -> (&'static str, Option<&str>) {
    match &leftover.fate {
        Fate::InUse => ("in use", None),
        Fate::Orphaned => ("orphaned", None),
        Fate::Removed => ("removed", None),
        Fate::Refused(reason) => ("not removed", Some(reason)),
    }
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status> {
        let found = self.engine.parse::<EngineChoice>()?.clean(!self.dry_run)?;
        let rows =
            found.iter().map(|leftover| (leftover.name.to_string(), state(leftover))).collect_vec();
        match self.format {
            TextOrJson::Text => self.output.page(|page| {
                if rows.is_empty() {
                    page.paragraph("There is no scratch database or schema of isolab's here.");
                }
                for (name, (state, reason)) in &rows {
                    page.paragraph(&[name.as_str(), state].into_iter().chain(*reason).join(": "));
                }
            })?,
            TextOrJson::Json => {
                let entries = rows.iter().map(|(name, (state, reason))| json!({"name": name, "state": state, "reason": reason}));
                self.output
                    .write(&report::json::document(json!({"scratch": entries.collect_vec()})))?
            }
        }
        Ok(if rows.iter().any(|(_, (_, reason))| reason.is_some()) {
            Status::Error
        } else {
            Status::Fine
        })
    }
}
