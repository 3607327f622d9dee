//! A simulated replicated register. Histories come from the mechanism, and verdicts from `check`.

mod schedule;
mod setup;
mod simulation;

use std::ops::Range;

use rayon::prelude::*;

use crate::check::Validity;
use crate::check::registers::{Answer, Consistency, Question};
use crate::history::Operations;
pub use schedule::CLIENTS;
use schedule::Timetable;
pub use setup::{Clock, Lesson, MOST_REPLICAS, Minority, Setup};
pub use simulation::{Content, Happening, Run, Version};

/// How many violations are shrunk in search of the smallest.
const SHRUNK: usize = 12;

/// What many schedules have shown of one setup.
pub struct Survey {
    pub setup: Setup,
    pub schedules: u64,
    pub totals: Totals,
    /// The smallest violation of linearizability, or else the other setup's played under this one.
    pub example: Option<Example>,
}

#[derive(Clone, Default)]
pub struct Totals {
    /// How many schedules break each of [`Consistency::ALL`].
    pub broken: [u64; 7],
    pub refused: u64,
    pub messages: u64,
    /// Reads and then writes: how many were answered, and the ticks that they took.
    pub answered: [(u64, u64); 2],
    first_violations: Vec<u64>,
}

pub struct Example {
    pub run: Run,
    pub history: Operations,
    pub answer: Answer,
    /// It was found under the other setup.
    pub is_replay: bool,
}

impl Totals {
    fn of(setup: Setup, seed: u64) -> Self {
        let run = simulation::play(setup, &Timetable::from_seed(seed));
        let mut totals = Self { messages: run.messages() as u64, ..Self::default() };
        for (count, (_, verdict)) in
            totals.broken.iter_mut().zip(Question::of_all().verdicts(&run.history()))
        {
            *count = u64::from(verdict.validity() == Validity::Invalid);
        }
        totals.first_violations.extend((totals.broken[0] > 0).then_some(seed));
        for request in &run.requests {
            let (count, ticks) = &mut totals.answered[usize::from(request.writes.is_some())];
            if request.is_refused {
                totals.refused += 1;
            } else {
                (*count, *ticks) = (*count + 1, *ticks + request.end.abs_diff(request.start));
            }
        }
        totals
    }

    fn and(mut self, other: Self) -> Self {
        self.broken.iter_mut().zip(other.broken).for_each(|(sum, more)| *sum += more);
        self.answered
            .iter_mut()
            .zip(other.answered)
            .for_each(|(sum, more)| *sum = (sum.0 + more.0, sum.1 + more.1));
        self.first_violations.extend(other.first_violations);
        self.first_violations.truncate(SHRUNK);
        Self {
            refused: self.refused + other.refused,
            messages: self.messages + other.messages,
            ..self
        }
    }

    pub fn requests(&self) -> u64 {
        self.refused + self.answered[0].0 + self.answered[1].0
    }
}

impl Survey {
    pub fn count(setup: Setup, seeds: Range<u64>) -> Self {
        let schedules = seeds.end - seeds.start;
        let totals = seeds
            .into_par_iter()
            .map(|seed| Totals::of(setup, seed))
            .reduce(Totals::default, Totals::and);
        Self { setup, schedules, totals, example: None }
    }

    /// Surveys each setup. Those with no violation of their own replay one of another's.
    pub fn compare(setups: &[Setup], seeds: Range<u64>) -> Vec<Self> {
        let mut surveys: Vec<Self> =
            setups.iter().map(|setup| Self::count(*setup, seeds.clone())).collect();
        let smallest: Vec<Option<Timetable>> =
            surveys.iter().map(Self::smallest_violation).collect();
        for (survey, own) in surveys.iter_mut().zip(&smallest) {
            survey.example = own.as_ref().or(smallest.iter().flatten().next()).map(|schedule| {
                let run = simulation::play(survey.setup, schedule);
                let history = run.history();
                Example {
                    answer: Question::of_all().ask(&history),
                    run,
                    history,
                    is_replay: own.is_none(),
                }
            });
        }
        surveys
    }

    fn smallest_violation(&self) -> Option<Timetable> {
        let question = Question { shown: vec![Consistency::Linearizable], ..Question::of_all() };
        let violates = |schedule: &Timetable| {
            question.verdicts(&simulation::play(self.setup, schedule).history())[0].1.validity()
                == Validity::Invalid
        };
        let shrink = |seed: &u64| {
            std::iter::successors(Some(Timetable::from_seed(*seed)), |schedule| {
                schedule.simpler().find(violates)
            })
            .last()
        };
        let size = |schedule: &Timetable| {
            let run = simulation::play(self.setup, schedule);
            (run.requests.len(), run.requests.iter().map(|request| request.end).max())
        };
        self.totals.first_violations.par_iter().filter_map(shrink).min_by_key(size)
    }
}
