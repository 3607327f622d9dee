//! How the register is replicated, and the lessons that compare two ways.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub const MOST_REPLICAS: usize = 9;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    pub replicas: usize,
    /// How many replicas must answer a read.
    pub read: usize,
    /// How many must have a write before it is acknowledged.
    pub write: usize,
    /// A read writes back what it found before it answers.
    pub read_repair: bool,
    /// Each client always goes to the same replica.
    pub sticky: bool,
    pub clock: Clock,
    /// How many ticks a wall clock may be off, either way.
    pub skew: u32,
    pub partition: Option<Minority>,
}

/// Where a write's version comes from.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// One more than the highest version that a read quorum has
    Logical,
    /// The coordinator's own clock, which may be off by the skew
    Wall,
    /// The latest that the time can be; no answer leaves until that time has surely passed
    #[cfg_attr(feature = "cli", value(alias = "commit-wait"))]
    Bounded,
}

/// What a replica does that cannot reach a quorum.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Minority {
    /// A replica that cannot reach a quorum gives an error
    Refuse,
    /// It answers from what it has
    Answer,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            replicas: 3,
            read: 2,
            write: 2,
            read_repair: false,
            sticky: false,
            clock: Clock::Logical,
            skew: 40,
            partition: None,
        }
    }
}

impl Setup {
    pub fn verified(self) -> Result<Self> {
        match [("--read", self.read), ("--write", self.write)]
            .into_iter()
            .find(|(_, quorum)| *quorum > self.replicas)
        {
            Some((flag, quorum)) => Err(Error::new(format!(
                "{flag} {quorum} asks for more replicas than the {} that there are",
                self.replicas
            ))),
            None => Ok(self),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lesson {
    pub name: String,
    pub story: String,
    pub setup: Setup,
    /// What it is compared with.
    pub contrast: Option<Setup>,
}

impl Lesson {
    pub fn all() -> Vec<Self> {
        #[derive(Deserialize)]
        struct Lessons {
            lesson: Vec<Lesson>,
        }
        toml::from_str::<Lessons>(include_str!("lessons.toml"))
            .expect("the lessons are valid")
            .lesson
    }

    pub fn named(name: &str) -> Result<Self> {
        let all = Self::all();
        let found = all.iter().find(|lesson| lesson.name.eq_ignore_ascii_case(name));
        found
            .cloned()
            .ok_or_else(|| Error::unknown("lesson", name, all.iter().map(|lesson| &*lesson.name)))
    }
}
