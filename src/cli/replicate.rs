//! `isolab replicate`.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Args, value_parser};
use itertools::Itertools;

use super::output::{Output, TextOrJson, write_file};
use super::{Status, warn};
use crate::error::{Error, Result};
use crate::history::sheet;
use crate::replicate::{Clock, Lesson, MOST_REPLICAS, Minority, Setup, Survey};
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// async-replica, quorum, abd, last-write-wins, commit-wait or partition [default: a table of all]
    lesson: Option<String>,
    #[command(flatten)]
    changes: Changes,
    /// How many seeded schedules to try
    #[arg(long, default_value_t = 2000, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    schedules: u32,
    /// Which schedules to try
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Save the example's history as CSV, for isolab check
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[arg(short, long, value_enum, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
}

fn replica_count() -> RangedU64ValueParser<usize> {
    (1..=MOST_REPLICAS as u64).into()
}

#[derive(Args, Default, PartialEq)]
struct Changes {
    /// How many copies there are [default: 3]
    #[arg(long, value_name = "N", value_parser = replica_count())]
    replicas: Option<usize>,
    /// How many replicas must answer a read [default: a majority]
    #[arg(long, value_name = "R", value_parser = replica_count())]
    read: Option<usize>,
    /// How many replicas must have a write before it is acknowledged [default: a majority]
    #[arg(long, value_name = "W", value_parser = replica_count())]
    write: Option<usize>,
    /// A read writes back what it found before it answers
    #[arg(long)]
    read_repair: bool,
    /// Each client always goes to the same replica
    #[arg(long)]
    sticky: bool,
    /// Where versions come from [default: logical]
    #[arg(long, value_enum)]
    clock: Option<Clock>,
    /// How many ticks a wall clock may be off, either way [default: 40]
    #[arg(long, value_name = "TICKS", value_parser = value_parser!(u32).range(..=1_000_000))]
    skew: Option<u32>,
    /// Cut off a minority of the replicas for a while, and say what it does [default: refuse]
    #[arg(long, value_enum, num_args = 0..=1, default_missing_value = "refuse")]
    partition: Option<Minority>,
}

impl Changes {
    fn apply(&self, base: Setup) -> Result<Setup> {
        let replicas = self.replicas.unwrap_or(base.replicas);
        // A majority stays one when the number of replicas changes.
        let scaled =
            |quorum: usize| if quorum == base.replicas / 2 + 1 { replicas / 2 + 1 } else { quorum };
        Setup {
            replicas,
            read: self.read.unwrap_or(scaled(base.read)),
            write: self.write.unwrap_or(scaled(base.write)),
            read_repair: self.read_repair || base.read_repair,
            sticky: self.sticky || base.sticky,
            clock: self.clock.unwrap_or(base.clock),
            skew: self.skew.unwrap_or(base.skew),
            partition: self.partition.or(base.partition),
        }
        .verified()
    }
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status> {
        let first = u64::from(self.seed) << 32;
        let seeds = first..first + u64::from(self.schedules);
        let lesson = self.lesson.as_deref().map(Lesson::named).transpose()?;
        let is_changed = self.changes != Changes::default();
        if lesson.is_none() && !is_changed {
            return self.overview(seeds).map(|()| Status::Fine);
        }
        let own =
            self.changes.apply(lesson.as_ref().map_or(Setup::default(), |lesson| lesson.setup))?;
        if self.changes.skew.is_some() && own.clock == Clock::Logical {
            warn("--skew changes nothing without --clock wall or --clock bounded");
        }
        // A lesson that has been changed is compared with what it was.
        let contrast = lesson
            .as_ref()
            .and_then(|lesson| if is_changed { Some(lesson.setup) } else { lesson.contrast });
        let surveys =
            Survey::compare(&[own].into_iter().chain(contrast).dedup().collect_vec(), seeds);
        match (&self.save, &surveys[0].example) {
            (Some(path), Some(example)) => {
                write_file(path, &sheet::write(&example.history).map_err(Error::new)?)?
            }
            (Some(path), None) => {
                warn(&format!("no violation was found, so {} was not written", path.display()))
            }
            (None, _) => {}
        }
        match self.format {
            TextOrJson::Text => {
                self.output.page(|page| report::replicate::text(lesson.as_ref(), &surveys, page))
            }
            TextOrJson::Json => {
                self.write_json(surveys.iter().map(|survey| (lesson.as_ref(), survey)))
            }
        }?;
        Ok(Status::Fine)
    }

    fn overview(&self, seeds: std::ops::Range<u64>) -> Result<()> {
        if self.save.is_some() {
            return Err(Error::new("--save needs one lesson or setup")
                .help("try isolab replicate quorum --save FILE"));
        }
        let survey = |lesson: Lesson| (lesson.clone(), Survey::count(lesson.setup, seeds.clone()));
        let lessons = Lesson::all().into_iter().map(survey).collect_vec();
        match self.format {
            TextOrJson::Text => {
                self.output.page(|page| report::replicate::overview(&lessons, page))
            }
            TextOrJson::Json => {
                self.write_json(lessons.iter().map(|(lesson, survey)| (Some(lesson), survey)))
            }
        }
    }

    fn write_json<'a>(
        &self,
        surveys: impl Iterator<Item = (Option<&'a Lesson>, &'a Survey)>,
    ) -> Result<()> {
        self.output.write(&report::replicate::json::document(surveys))
    }
}
