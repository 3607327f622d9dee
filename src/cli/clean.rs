//! `isolab clean`.

use clap::Args;

use super::Status;
use super::output::{Output, TextOrJson};
use crate::engine::{EngineChoice, Fate};
use crate::error::Result;
use crate::report::clean::Cleaning;
use crate::report::json;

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

impl Arguments {
    pub(super) fn execute(self) -> Result<Status> {
        let found = self.engine.parse::<EngineChoice>()?.clean(!self.dry_run)?;
        match self.format {
            TextOrJson::Text => self.output.page(|page| Cleaning::of(&found).text(page))?,
            TextOrJson::Json => self.output.write(&json::document(Cleaning::of(&found)))?,
        }
        let has_failed = found.iter().any(|leftover| matches!(leftover.fate, Fate::Refused(_)));
        Ok(if has_failed { Status::Error } else { Status::Fine })
    }
}
