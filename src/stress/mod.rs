//! Random concurrent transactions, recorded as a history and then checked.

mod clients;
mod jobs;
mod log;
mod statements;

use std::path::Path;
use std::time::{Duration, Instant};

use crate::cancel::Cancel;
use crate::check::Model;
use crate::check::transactions::{Answer, Question};
use crate::engine::{Engine, Identity, Level, Setup, SetupFailure, Storage};
use crate::error::{Error, Result};
use crate::history::{Transactions, Workload};
use clients::ClientPool;
pub use clients::Tally;
use log::Log;
use statements::Statements;

/// The models that every run reports on, weakest first.
const SURVEYED: [&str; 9] = [
    "read-uncommitted",
    "read-committed",
    "cursor-stability",
    "repeatable-read",
    "snapshot-isolation",
    "serializable",
    "strong-session-serializable",
    "strong-snapshot-isolation",
    "strict-serializable",
];

#[derive(Clone, Copy)]
pub struct Load {
    pub workload: Workload,
    /// How many transactions are tried, retries included.
    pub transactions: usize,
    pub clients: usize,
    /// How many keys are in use at one time. Fewer keys mean more contention.
    pub keys: usize,
    pub seed: u64,
}

/// One load on one engine at one level, and what its history shows.
pub struct Trial {
    pub engine: Identity,
    pub level: &'static Level,
    pub load: Load,
    pub tally: Tally,
    pub elapsed: Duration,
    pub storage: Option<Storage>,
    /// Why it ended early, if it did.
    pub stopped_by: Option<Error>,
    pub history: Transactions,
    /// What decides the exit status, and the answer to that.
    pub question: Question,
    pub answer: Answer,
    /// The models that are reported on, and the answer for all of them.
    pub surveyed: Question,
    pub survey: Answer,
}

impl Load {
    pub fn run(
        self,
        engine: &mut dyn Engine,
        level: &'static Level,
        question: Question,
        file: Option<&Path>,
        cancel: &Cancel,
        on_progress: &(dyn Fn() + Sync),
    ) -> Result<Trial> {
        let statements = Statements::new(engine.identity().profile.dialect, self.workload);
        let setup = Setup {
            statements: [statements.create.clone()].into(),
            isolation: Some(level.isolation),
            ..Setup::default()
        };
        engine.load(&setup, cancel)?.map_err(|SetupFailure(_, error)| {
            Error::new(error).within("cannot create the table")
        })?;
        let mut pool = ClientPool::new(self, statements, Log::create(file)?, on_progress);
        let began = Instant::now();
        let mut stopped_by = engine.swarm(level.isolation, &mut pool).err();
        let elapsed = began.elapsed();
        let storage = pool.peak_storage;
        let (tally, log) = pool.finish();
        let recording = log.finish()?;
        if let Some(error) = stopped_by.take_if(|_| tally.committed == 0) {
            return Err(error);
        }
        // What has been recorded is a history all the same.
        let in_history = |mistake: crate::history::Mistake| mistake.in_file("the history");
        let history = Transactions::read(recording, self.workload).map_err(in_history)?;

        let models = SURVEYED.into_iter().map(Model::named).collect::<Result<_>>()?;
        let surveyed = Question { models, ..Question::default() };
        let answer = question.ask(&history).map_err(in_history)?;
        let survey = surveyed.ask(&history).map_err(in_history)?;
        let engine = engine.identity().clone();
        Ok(Trial {
            engine,
            level,
            load: self,
            tally,
            elapsed,
            storage,
            stopped_by,
            history,
            question,
            answer,
            surveyed,
            survey,
        })
    }

    /// The same load at rising contention: a quarter of the keys each time, down to two.
    pub fn sweep(self) -> Vec<Self> {
        let fewer = |keys: &usize| (*keys > 2).then_some((keys / 4).max(2));
        std::iter::successors(Some(self.keys), fewer).map(|keys| Self { keys, ..self }).collect()
    }
}

impl Trial {
    pub fn commits_per_second(&self) -> f64 {
        self.tally.committed as f64 / self.elapsed.as_secs_f64()
    }

    /// Of all transactions that were tried.
    pub fn abort_share(&self) -> f64 {
        self.tally.aborted as f64 / self.tally.tried.max(1) as f64
    }

    /// Of the jobs, those that needed more than one try.
    pub fn retry_share(&self) -> f64 {
        self.tally.retried_jobs as f64 / self.tally.jobs.max(1) as f64
    }

    /// Transactions caught in an anomaly, for each thousand that committed.
    pub fn anomalies_per_thousand(&self) -> f64 {
        1000.0 * self.survey.implicated as f64 / self.tally.committed.max(1) as f64
    }
}
