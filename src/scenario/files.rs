//! Reading the files that a scenario is made of, and finding those that it names with `\i`.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dump::{self, Dumps};
use crate::error::{Error, Result, SourceFile};

/// For a whole file, and for what of it is neither a dump nor the setup.
pub const MAX_SETUP_BYTES: usize = 256 << 20;
pub const MAX_SCRIPT_BYTES: usize = 8 << 20;

/// Where more setup may come from.
#[derive(Clone, Debug, Default)]
pub struct Includes {
    /// What `\i` is relative to. Text from a browser has none, and may read no file.
    pub folder: Option<PathBuf>,
    /// Those of `--setup`, which come first.
    pub setups: Vec<PathBuf>,
    /// Whether every table of a dump is in play, as for programs whose statements are not known yet.
    pub is_whole: bool,
    /// What an earlier form of the scenario took from these same sources. Taking that again keeps
    /// the same tables in play, whichever steps are left.
    pub(super) known: Option<(Vec<Source>, Arc<Dumps>)>,
}

impl Includes {
    pub fn of_setups(setups: &[PathBuf]) -> Result<Self> {
        let setups = setups.iter().map(|path| absolute(path)).collect::<Result<_>>()?;
        Ok(Self { setups, ..Self::default() })
    }

    pub fn beside(self, folder: PathBuf) -> Self {
        Self { folder: Some(folder), ..self }
    }

    pub fn whole(self) -> Self {
        Self { is_whole: true, ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    /// With its absolute path.
    File(PathBuf),
    Pasted(Arc<str>),
}

impl Source {
    /// As a scenario in any folder would have it.
    pub fn spelling(&self) -> String {
        match self {
            Self::File(path) => format!("\\i {}\n", path.display()),
            Self::Pasted(text) => format!("{text}\n"),
        }
    }
}

pub fn absolute(path: &Path) -> Result<PathBuf> {
    path.canonicalize()
        .map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))
}

/// Each `\i` line from this place on, with the path that it gives.
pub(super) fn include_lines(text: &str, from: usize) -> Vec<(Range<usize>, &str)> {
    let line = regex_lite::Regex::new(r"^\\(?:i|ir|include|include_relative)[ \t]+(.*?);?[ \t]*$")
        .expect("the pattern is valid");
    let include = |span: Range<usize>| {
        let path = line.captures(&text[span.clone()])?.get(1)?.as_str();
        Some((span, path.trim_matches(['\'', '"'])))
    };
    dump::client_lines(text, from).filter_map(include).collect()
}

/// The files that one names with `\i`, as far as that can be told where it does not parse.
pub fn included_by(path: &Path) -> Vec<PathBuf> {
    let text = read_file(path).map(|file| file.text).unwrap_or_default();
    include_lines(&text, 0).iter().map(|(_, name)| path.with_file_name("").join(name)).collect()
}

/// How a scenario in this folder should name a file: by a relative path where the two are near each
/// other, so that they can be moved together.
pub fn path_from(folder: Option<&Path>, file: &Path) -> Result<String> {
    let file = absolute(file)?;
    let relative =
        folder.and_then(|folder| pathdiff::diff_paths(&file, folder.canonicalize().ok()?));
    Ok(relative.filter(|path| !path.starts_with("../..")).unwrap_or(file).display().to_string())
}

/// A scenario whose `\i` lines have absolute paths, as it should be saved in this folder.
pub fn moved_to(folder: &Path, text: &str) -> Result<String> {
    let mut moved = text.to_owned();
    for (line, path) in include_lines(text, 0).into_iter().rev() {
        if Path::new(path).is_absolute() {
            moved.replace_range(line, &format!("\\i {}", path_from(Some(folder), path.as_ref())?));
        }
    }
    Ok(moved)
}

/// A path as the user would type it.
fn name_of(path: &Path) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path).display().to_string()
}

pub fn read_file(path: &Path) -> Result<SourceFile> {
    let name = name_of(path);
    if path.join("toc.dat").exists() {
        return Err(not_plain(&name));
    }
    let text = decode(read_bytes_of(path)?, &name)?;
    // A lone CR, or one in a file whose lines do not end so, may be part of a value.
    let has_crlf = text.split('\n').next().is_some_and(|line| line.ends_with('\r'));
    let text = match text.contains('\n') {
        true if has_crlf => text.replace("\r\n", "\n"),
        true => text,
        false => text.replace('\r', "\n"),
    };
    Ok(SourceFile { text, name })
}

pub fn read_bytes_of(path: &Path) -> Result<Vec<u8>> {
    let name = name_of(path);
    let file = std::fs::File::open(path)
        .map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
    if file.metadata().is_ok_and(|about| about.len() > MAX_SETUP_BYTES as u64) {
        return Err(too_large(&name));
    }
    read_bytes(file, &name)
}

fn too_large(name: &str) -> Error {
    Error::new(format!("{name} is larger than the limit of {} MB", MAX_SETUP_BYTES >> 20))
}

fn not_plain(name: &str) -> Error {
    Error::new(format!("{name} is an archive of pg_dump's, and not plain SQL"))
        .help(format!("convert it: pg_restore --file dump.sql {name}"))
}

pub fn read_text(source: impl Read, name: &str) -> Result<String> {
    decode(read_bytes(source, name)?, name)
}

/// Refuses what is too large, or plainly no text.
pub fn read_bytes(source: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(MAX_SETUP_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
    match &bytes[..] {
        _ if bytes.len() > MAX_SETUP_BYTES => return Err(too_large(name)),
        _ if bytes.starts_with(b"PGDMP") || bytes.starts_with(b"toc.dat\0") => {
            return Err(not_plain(name));
        }
        _ if bytes.starts_with(b"SQLite format 3\0") => {
            return Err(Error::new(format!("{name} is a database of SQLite's, and not SQL"))
                .help(format!("dump it: sqlite3 {name} .dump > dump.sql")));
        }
        [0x1f, 0x8b, ..] => {
            return Err(Error::new(format!("{name} is compressed"))
                .help(format!("unpack it: gunzip --keep {name}")));
        }
        _ => {}
    }
    Ok(bytes)
}

fn decode(mut bytes: Vec<u8>, name: &str) -> Result<String> {
    let start = &bytes[..bytes.len().min(2000)];
    if matches!(start, [b'-' | b'/', ..]) && memchr::memmem::find(start, b"/*!").is_some() {
        bytes = dump::with_hexadecimal_blobs(&bytes);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Error::new(format!(
            "{name}, line {}: this is not UTF-8 text",
            1 + text[..at].matches('\n').count()
        ))
        .help("save the file as UTF-8")),
        None => Ok(text.into_owned()),
    }
}
