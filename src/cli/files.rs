//! Writing files, and never over one that the command reads or has just written.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::AccessFlags;

use crate::error::{Error, Result};
use crate::scenario;

/// The files that a command reads. `-` is standard input.
#[derive(Default)]
pub struct Inputs(Vec<PathBuf>);

impl Inputs {
    pub fn of(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self::default().and(paths)
    }

    pub fn and(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.0.extend(paths.into_iter().map(Into::into));
        self
    }

    pub fn refuse_overwriting(&self, path: &Path) -> Result<()> {
        let is_it = |input: &PathBuf| {
            is_same_file(
                path,
                if input.as_os_str() == "-" { Path::new("/dev/stdin") } else { input },
            )
        };
        if path.is_file() && self.0.iter().any(is_it) {
            return Err(Error::new(format!(
                "{} is also an input, and would be overwritten",
                path.display()
            )));
        }
        Ok(())
    }
}

/// Each output must be writable, and be neither an input nor another output.
pub fn verify(inputs: &Inputs, outputs: &[&PathBuf]) -> Result<()> {
    for (at, path) in outputs.iter().enumerate() {
        refuse_unwritable(path)?;
        inputs.refuse_overwriting(path)?;
        if outputs[..at].iter().any(|earlier| is_same_file(earlier, path)) {
            return Err(Error::new(format!(
                "{} is named for two outputs, and one would overwrite the other",
                path.display()
            )));
        }
    }
    Ok(())
}

/// So that no long run ends with nowhere to put its result.
fn refuse_unwritable(path: &Path) -> Result<()> {
    let may_write =
        nix::unistd::access(if path.exists() { path } else { folder_of(path) }, AccessFlags::W_OK);
    let may_write = if path.is_dir() { Err(Errno::EISDIR) } else { may_write };
    may_write.map_err(|error| {
        Error::new(format!("cannot write {}: {}", path.display(), std::io::Error::from(error)))
    })
}

/// By any name: another spelling of the path, or a link.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| {
        let file = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
        Some((file.dev(), file.ino()))
    };
    let future = |path: &Path| Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    match identity(one) {
        Some(file) => identity(other) == Some(file),
        None => !one.exists() && future(one).is_some_and(|path| future(other) == Some(path)),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text)
        .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

pub fn make_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path)
        .map_err(|error| Error::new(format!("cannot make {}: {error}", path.display())))
}

/// Whether `--save` names a file, and not a folder.
pub fn is_one_scenario(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sql")
}

/// Writes to `path` or, if that is a folder, to this name in it. Gives the file.
pub fn save_scenario(path: &Path, name: &str, text: &str, inputs: &Inputs) -> Result<PathBuf> {
    let file = if is_one_scenario(path) { path.to_owned() } else { path.join(name) };
    inputs.refuse_overwriting(&file)?;
    if !is_one_scenario(path) {
        make_folder(path)?;
    }
    write(&file, &scenario::moved_to(folder_of(&file), text)?).map(|()| file)
}
