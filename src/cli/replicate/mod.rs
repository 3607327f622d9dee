//! `isolab replicate`.

mod changes;

use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, value_parser};
use itertools::Itertools;

use super::files::{self, Inputs};
use super::output::Output;
use super::{Status, warn};
use crate::error::{Error, Result};
use crate::history::sheet;
use crate::replicate::{Fault, Lesson, Origin, Quorum, Scheme, Survey};
use crate::report::replicate::{Taught, json, overview};
use crate::report::{Medium, map};
use changes::Changes;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// One file that steps through each example
    Html,
    /// The examples as space-time diagrams; with no lesson, the map of all models
    Svg,
}

#[derive(Args)]
pub struct Arguments {
    /// async-replica, quorum, abd, last-write-wins, commit-wait, partition, vector-clock, hybrid-clock, crdt, version-token, zookeeper or pacelc; with none, an overview
    lesson: Option<String>,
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
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    changes: Changes,
}

impl Arguments {
    pub(super) fn execute(self) -> Result<Status> {
        self.output.verify(&Inputs::default(), &self.save)?;
        let first = u64::from(self.seed) << 32;
        let seeds = first..first + u64::from(self.schedules);
        let named = self.lesson.as_deref().map(Lesson::named).transpose()?;
        let is_varied = self.changes != Changes::default();
        if named.is_none() && !is_varied {
            return self.overview(seeds).map(|()| Status::Fine);
        }
        let lesson = match &named {
            Some(lesson) if is_varied => Some(self.varied(lesson)?),
            _ => named,
        };
        let surveys = match &lesson {
            Some(lesson) => lesson.survey(seeds),
            None => Survey::compare(
                &self.changed(&[Scheme::Quorum(Quorum::default())], "quorums; name a lesson")?,
                Fault::default(),
                seeds,
            ),
        };
        self.save.as_deref().map_or(Ok(()), |path| save(&surveys[0], path))?;
        let taught = Taught { lesson: lesson.as_ref(), surveys: &surveys, is_varied };
        match self.format {
            Format::Text | Format::Html => {
                self.output.page_in(self.medium(), taught.title(), |page| taught.write(page))
            }
            Format::Json => self
                .output
                .write(&json::document(surveys.iter().map(|survey| (lesson.as_ref(), survey)))),
            Format::Svg => self.output.write(&taught.svg_file()),
        }?;
        Ok(Status::Fine)
    }

    fn medium(&self) -> Medium {
        if self.format == Format::Html { Medium::Html } else { Medium::Terminal }
    }

    fn changed(&self, schemes: &[Scheme], lesson: &str) -> Result<Vec<Scheme>> {
        let schemes = self.changes.apply(schemes, lesson)?;
        if self.changes.has_idle_skew(&schemes) {
            warn("--skew changes nothing where no wall clock is read; see --clock");
        }
        Ok(schemes)
    }

    /// A lesson on quorums is compared with what it was. In the others, every scheme changes.
    fn varied(&self, lesson: &Lesson) -> Result<Lesson> {
        if lesson.weighs_partitions() && self.changes.has_partition() {
            return Err(Error::new(format!(
                "{} plays each scheme with a partition already",
                lesson.name
            )));
        }
        let (own, kept) = match lesson.is_about_quorums() {
            true => (&lesson.schemes[..1], &lesson.schemes[..1]),
            false => (&lesson.schemes[..], &[][..]),
        };
        let mut schemes = Vec::new();
        for scheme in self.changed(own, &lesson.name)?.iter().chain(kept) {
            schemes.extend((!schemes.contains(scheme)).then_some(*scheme));
        }
        Ok(Lesson { schemes, ..lesson.clone() })
    }

    fn overview(&self, seeds: Range<u64>) -> Result<()> {
        if self.save.is_some() {
            return Err(Error::new("--save needs one lesson or setup")
                .help("try isolab replicate quorum --save FILE"));
        }
        if self.format == Format::Svg {
            return self.output.write(&map::drawing(&map::Standing::new()).file());
        }
        let (on_quorums, others): (Vec<_>, Vec<_>) =
            Lesson::all().into_iter().partition(Lesson::is_about_quorums);
        let survey =
            |lesson: &Lesson| Survey::count(lesson.schemes[0], lesson.shows, seeds.clone());
        let surveyed = on_quorums.iter().map(|lesson| (lesson, survey(lesson))).collect_vec();
        match self.format {
            Format::Json => self.output.write(&json::document(
                surveyed.iter().map(|(lesson, survey)| (Some(*lesson), survey)),
            )),
            _ => self
                .output
                .page_in(self.medium(), "Replication", |page| overview(&surveyed, &others, page)),
        }
    }
}

fn save(survey: &Survey, path: &Path) -> Result<()> {
    match survey.example.as_ref().filter(|example| example.origin != Origin::Sample) {
        Some(example) => {
            files::write(path, &sheet::write(&example.run.history).map_err(Error::new)?)
        }
        None => {
            warn(&format!("no violation was found, so {} was not written", path.display()));
            Ok(())
        }
    }
}
