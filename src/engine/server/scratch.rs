//! Telling the lab's scratch databases from everything else on a server.
//!
//! A name ends in a checksum of itself. So the mark is made in one act with the database, and a
//! name that a person has chosen to look like ours is not taken for ours. A living lab also holds
//! a *lease* under that name, which ends with its connection, even after `kill -9`.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;

const PREFIX: &str = "isolab_scratch_";

/// It has only letters, digits and underscores, so it is safe in SQL as it stands.
#[derive(Clone)]
pub struct ScratchName(String);

impl ScratchName {
    pub fn random() -> Self {
        Self::sealed(std::process::id(), fastrand::u32(..))
    }

    /// Later versions must go on recognising this form.
    fn sealed(pid: u32, chance: u32) -> Self {
        let stem = format!("{PREFIX}{pid}_{chance:08x}");
        Self(format!("{stem}{:08x}", xxh3_64(stem.as_bytes()) as u32))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn recognise(name: &str) -> Option<Self> {
        let (pid, digits) = name.strip_prefix(PREFIX)?.split_once('_')?;
        let ours = Self::sealed(pid.parse().ok()?, u32::from_str_radix(digits.get(..8)?, 16).ok()?);
        (ours.0 == name).then_some(ours)
    }
}

impl fmt::Display for ScratchName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A scratch database or schema that was found on a server.
pub struct Leftover {
    pub name: ScratchName,
    pub fate: Fate,
}

pub enum Fate {
    InUse,
    /// It would have been removed, had that been asked for.
    Orphaned,
    Removed,
    /// With the server's reason.
    Refused(String),
}

impl Fate {
    /// `remove` is awaited only for an orphan, and gives the server's refusal, if any.
    pub async fn decide(
        is_in_use: bool,
        may_remove: bool,
        remove: impl Future<Output = Result<Option<String>>>,
    ) -> Result<Self> {
        Ok(match (is_in_use, may_remove) {
            (true, _) => Self::InUse,
            (false, false) => Self::Orphaned,
            (false, true) => remove.await?.map_or(Self::Removed, Self::Refused),
        })
    }
}
