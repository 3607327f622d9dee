//! The scenarios in `anomalies/`, compiled in. A file's number orders it, and the rest is its name.

use std::sync::Arc;

use include_dir::{Dir, include_dir};
use itertools::Itertools;

use super::{Scenario, parse};
use crate::error::{Error, Result, SourceFile};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/anomalies");

#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    pub source: &'static str,
}

impl Entry {
    pub fn scenario(self) -> Result<Arc<Scenario>> {
        parse::scenario(
            self.name,
            Arc::new(SourceFile { name: self.name.to_owned(), text: self.source.to_owned() }),
            Default::default(),
        )
        .map(Arc::new)
    }
}

pub fn entries() -> impl Iterator<Item = Entry> {
    FILES.files().sorted_by_key(|file| file.path()).filter_map(|file| {
        let stem = file.path().to_str()?.strip_suffix(".sql")?;
        Some(Entry {
            name: stem.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches('-'),
            source: file.contents_utf8()?,
        })
    })
}

pub fn find(name: &str) -> Result<Entry> {
    let wanted = name.to_ascii_lowercase().replace(['_', ' '], "-");
    entries()
        .find(|entry| entry.name == wanted)
        .ok_or_else(|| Error::unknown("scenario", name, entries().map(|entry| entry.name)))
}

pub fn scenarios() -> Result<Vec<Arc<Scenario>>> {
    entries().map(Entry::scenario).collect()
}
