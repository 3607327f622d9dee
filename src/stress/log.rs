//! Writing a history as it happens, in a form that Elle reads: EDN, or by the file's ending a JSON
//! array or JSON Lines.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use itertools::Itertools;

use super::jobs::{Action, Step};
use crate::error::{Error, Result};
use crate::history::{Outcome, Workload};

pub struct Entry<'a> {
    /// `None` for an invocation.
    pub outcome: Option<Outcome>,
    pub process: usize,
    pub steps: &'a [Step],
    pub workload: Workload,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Edn,
    JsonArray,
    JsonLines,
}

pub struct Log {
    file: BufWriter<File>,
    form: Form,
    entries: usize,
}

fn unwritable(error: std::io::Error) -> Error {
    Error::new(format!("cannot write the history: {error}"))
}

impl Log {
    /// Without a path, the history goes to a file that has no name.
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let form = match path.and_then(Path::extension).and_then(|ending| ending.to_str()) {
            Some("json") => Form::JsonArray,
            Some("jsonl" | "ndjson") => Form::JsonLines,
            _ => Form::Edn,
        };
        let open =
            |path| File::options().read(true).write(true).create(true).truncate(true).open(path);
        let file = path.map_or_else(tempfile::tempfile, open).map_err(unwritable)?;
        if !file.metadata().map_err(unwritable)?.is_file() {
            return Err(Error::new(
                "--history needs an ordinary file, since it is read back for the check",
            ));
        }
        Ok(Self { file: BufWriter::new(file), form, entries: 0 })
    }

    /// It has no `:time`: the order of the lines says it all, and a seeded run repeats exactly.
    pub fn write(&mut self, entry: &Entry) -> Result<()> {
        let Entry { outcome, process, steps, workload } = *entry;
        let (gap, nil) = if self.form == Form::Edn { (" ", "nil") } else { (",", "null") };
        let name = |name: &str| {
            if self.form == Form::Edn { format!(":{name}") } else { format!("\"{name}\"") }
        };
        let is_list = workload == Workload::ListAppend;
        let step = |Step { key, action }: &Step| {
            let (verb, value) = match action {
                Action::Write(value) => (if is_list { "append" } else { "w" }, value.to_string()),
                Action::Read(Some(seen)) if outcome == Some(Outcome::Ok) => {
                    let seen = seen.iter().join(gap);
                    ("r", if is_list { format!("[{seen}]") } else { seen })
                }
                Action::Read(_) => ("r", nil.into()),
            };
            format!("[{}{gap}{key}{gap}{value}]", name(verb))
        };
        let kind = match outcome {
            None => "invoke",
            Some(Outcome::Ok) => "ok",
            Some(Outcome::Failed) => "fail",
            Some(Outcome::Unknown) => "info",
        };
        let fields = [
            ("index", self.entries.to_string()),
            ("type", name(kind)),
            ("process", process.to_string()),
            ("f", name("txn")),
            ("value", format!("[{}]", steps.iter().map(step).join(gap))),
        ];
        let colon = if self.form == Form::Edn { " " } else { ":" };
        let fields = fields.iter().map(|(field, value)| name(field) + colon + value).join(", ");
        let lead = match (self.form, self.entries) {
            (Form::JsonArray, 0) => "[",
            (Form::JsonArray, _) => ",",
            _ => "",
        };
        self.entries += 1;
        writeln!(self.file, "{lead}{{{fields}}}").map_err(unwritable)
    }

    /// Gives the file, ready to be read from its start.
    pub fn finish(mut self) -> Result<File> {
        if self.form == Form::JsonArray {
            writeln!(self.file, "{}]", if self.entries == 0 { "[" } else { "" })
                .map_err(unwritable)?;
        }
        let mut file = self.file.into_inner().map_err(|error| unwritable(error.into_error()))?;
        file.rewind().map_err(unwritable)?;
        Ok(file)
    }
}
