//! `isolab import`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::files::Inputs;
use super::output::{Output, TextOrJson};
use super::{Status, say, signals, warn};
use crate::cancel::Cancel;
use crate::engine::EngineChoice;
use crate::error::Result;
use crate::import::{self, Options};
use crate::report::import::{Imported, Listing};
use crate::report::{Page, json};

#[derive(Args)]
pub struct Arguments {
    /// Logs of PostgreSQL, MySQL, Django or Rails, or - for standard input. Each is one request; a single log has one for each connection
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// A dump of the database from which each request started; repeat for several
    #[arg(long, value_name = "FILE")]
    setup: Vec<PathBuf>,
    /// Show the connections, and make no scenario
    #[arg(long, conflicts_with_all = ["connection", "copies", "engine"])]
    list: bool,
    /// Take only this connection; repeat for several
    #[arg(short, long, value_name = "ID", value_delimiter = ',')]
    connection: Vec<String>,
    /// Make a session of each request on a connection, where a pool's resets or Rails's log show them
    #[arg(long)]
    split: bool,
    /// Play each request this many times at once
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=64))]
    copies: u8,
    /// Where to play each request alone, to learn its generated keys [default: the first engine that can]
    #[arg(short, long)]
    engine: Option<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
}

impl Arguments {
    pub(super) fn execute(self, cancel: &Cancel) -> Result<Status> {
        self.output.verify(&Inputs::of(&self.logs).and(&self.setup), [])?;
        let engine = self.engine.as_deref().map(str::parse::<EngineChoice>).transpose()?;
        let folder = self.output.path().map(|path| Path::new(".").join(path).with_file_name(""));
        let options = Options {
            logs: &self.logs,
            setups: &self.setup,
            connections: &self.connection,
            splits: self.split,
            copies: self.copies.into(),
            folder: folder.as_deref().filter(|_| self.format == TextOrJson::Text),
            engine: engine.as_ref(),
            cancel,
        };
        if self.list {
            let (connections, warnings) = import::list(&options)?;
            let listing = Listing::of(&connections, &warnings);
            match self.format {
                TextOrJson::Text => self.output.page(|page| listing.text(page))?,
                TextOrJson::Json => self.output.write(&json::document(listing))?,
            }
            warnings.iter().for_each(warn);
            return Ok(Status::Fine);
        }
        signals::catch(cancel);
        let import = import::import(&options)?;
        let imported = Imported::of(&import);
        if self.format == TextOrJson::Json {
            self.output.write(&json::document(imported))?;
        } else {
            self.output.write(&import.text)?;
            let mut page = Page::for_a_file();
            imported.text(self.output.path().and_then(Path::to_str), &mut page);
            say(page.plain().trim_end());
        }
        import.warnings.iter().for_each(warn);
        Ok(Status::Fine)
    }
}
