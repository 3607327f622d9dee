//! Playing many schedules, counting what the checker finds, and shrinking an example.

use std::ops::Range;

use rayon::prelude::*;
use serde::Deserialize;

use super::run::{Kind, Measures, Metric, Run};
use super::schedule::Timetable;
use super::scheme::Scheme;
use super::{crdt, leader, quorum, siblings, stamps};
use crate::check::Validity;
use crate::check::registers::{Answer, Consistency, Question};
use crate::history::Operations;

/// How many faulty schedules are shrunk in search of the smallest.
const SHRUNK: usize = 12;

/// What an example is looked for. Its model must be among those that the scheme is held to.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    #[default]
    NotLinearizable,
    NotCausal,
    /// An update is lost, or the replicas do not converge.
    Loss,
    Refusal,
}

/// What many schedules have shown of one scheme.
pub struct Survey {
    pub scheme: Scheme,
    pub schedules: u64,
    pub totals: Totals,
    pub example: Option<Example>,
}

#[derive(Clone, Default)]
pub struct Totals {
    /// How many schedules break each model that the scheme is held to.
    pub broken: Vec<(Consistency, u64)>,
    /// With a leader and a majority: in how many the writes alone are not linearizable.
    pub broken_by_writes: Option<u64>,
    pub measures: Measures,
    first_faults: Vec<u64>,
}

pub struct Example {
    pub run: Run,
    pub answer: Answer,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The smallest fault of this scheme.
    Own,
    /// The schedule of another scheme's fault.
    Replay,
    /// No scheme has a fault, and this is the first schedule.
    Sample,
}

impl Scheme {
    fn play(self, schedule: &Timetable, is_logged: bool) -> Run {
        match self {
            Self::Quorum(own) => quorum::play(own, schedule, is_logged),
            Self::Leader(own) => leader::play(own, schedule, is_logged),
            Self::Siblings(own) => siblings::play(own, schedule, is_logged),
            Self::Stamps(own) => stamps::play(own, schedule, is_logged),
            Self::Crdt(own) => crdt::play(own, schedule, is_logged),
        }
    }

    fn question(self) -> Question {
        let shown = match self {
            Self::Quorum(_) | Self::Leader(_) => Consistency::ORDERING.into(),
            Self::Stamps(_) => Consistency::all().collect(),
            Self::Siblings(_) | Self::Crdt(_) => Consistency::OF_COLLECTIONS.into(),
        };
        Question { shown, ..Question::of_all() }
    }
}

fn breaks(history: &Operations, model: Consistency) -> bool {
    let question = Question { shown: vec![model], ..Question::of_all() };
    question.verdicts(history)[0].1.validity() == Validity::Invalid
}

impl Fault {
    /// `breaks` says whether the run's history breaks a model.
    fn is_in(self, run: &Run, breaks: impl Fn(Consistency) -> bool) -> bool {
        match self {
            Self::NotLinearizable => breaks(Consistency::Linearizable),
            Self::NotCausal => breaks(Consistency::Causal),
            Self::Loss => {
                run.measures.has_any(Metric::UpdatesLost) || breaks(Consistency::StrongEventual)
            }
            Self::Refusal => run.measures.has_any(Metric::Refused),
        }
    }
}

impl Totals {
    fn of(scheme: Scheme, fault: Fault, seed: u64) -> Self {
        let run = scheme.play(&Timetable::from_seed(seed), false);
        let verdicts = scheme.question().verdicts(&run.history).into_iter();
        let broken: Vec<_> = verdicts
            .map(|(model, verdict)| (model, u64::from(verdict.validity() == Validity::Invalid)))
            .collect();
        let is_faulty = fault.is_in(&run, |model| broken.contains(&(model, 1)));
        Self {
            broken,
            broken_by_writes: run
                .writes
                .as_ref()
                .map(|writes| breaks(writes, Consistency::Linearizable).into()),
            first_faults: Vec::from_iter(is_faulty.then_some(seed)),
            measures: run.measures,
        }
    }

    fn and(mut self, other: Self) -> Self {
        self.broken.iter_mut().zip(other.broken).for_each(|((_, sum), (_, more))| *sum += more);
        self.broken_by_writes =
            self.broken_by_writes.zip(other.broken_by_writes).map(|(sum, more)| sum + more);
        self.measures.absorb(other.measures);
        self.first_faults.extend(other.first_faults);
        self.first_faults.truncate(SHRUNK);
        self
    }
}

impl Survey {
    pub fn count(scheme: Scheme, fault: Fault, seeds: Range<u64>) -> Self {
        let schedules = seeds.end - seeds.start;
        let totals = seeds
            .into_par_iter()
            .map(|seed| Totals::of(scheme, fault, seed))
            .reduce_with(Totals::and);
        Self { scheme, schedules, totals: totals.unwrap_or_default(), example: None }
    }

    /// Surveys each scheme. Those with no fault of their own replay one of another's.
    pub fn compare(schemes: &[Scheme], fault: Fault, seeds: Range<u64>) -> Vec<Self> {
        let mut surveys: Vec<Self> =
            schemes.iter().map(|scheme| Self::count(*scheme, fault, seeds.clone())).collect();
        let smallest: Vec<Option<Timetable>> =
            surveys.iter().map(|survey| survey.smallest(fault)).collect();
        let sample = Timetable::from_seed(seeds.start);
        for (survey, own) in surveys.iter_mut().zip(&smallest) {
            let (schedule, origin) = match (own, smallest.iter().flatten().next()) {
                (Some(own), _) => (own, Origin::Own),
                (None, Some(other)) => (other, Origin::Replay),
                (None, None) => (&sample, Origin::Sample),
            };
            let run = survey.scheme.play(schedule, true);
            survey.example =
                Some(Example { answer: survey.scheme.question().ask(&run.history), run, origin });
        }
        surveys
    }

    fn smallest(&self, fault: Fault) -> Option<Timetable> {
        let is_faulty = |schedule: &Timetable| {
            let run = self.scheme.play(schedule, false);
            fault.is_in(&run, |model| breaks(&run.history, model))
        };
        let shrink = |seed: &u64| {
            std::iter::successors(Some(Timetable::from_seed(*seed)), |schedule| {
                schedule.simpler().find(is_faulty)
            })
            .last()
        };
        let size = |schedule: &Timetable| {
            let run = self.scheme.play(schedule, true);
            let answers = run.log.iter().filter(|entry| matches!(entry.kind, Kind::Client(_)));
            (schedule.requests.len(), answers.map(|entry| entry.tick).max())
        };
        self.totals.first_faults.par_iter().filter_map(shrink).min_by_key(size)
    }
}
