//! Each client's way through its transactions. An invocation is logged before the first statement
//! is sent and a completion after the last reply, so the history's order is true to real time.

use std::collections::BTreeMap;

use super::Load;
use super::jobs::{Action, Jobs, Step};
use super::log::{Entry, Log};
use super::statements::Statements;
use crate::engine::{Answer, Clients, Feedback, Request, Storage};
use crate::error::{Error, Result};
use crate::history::Outcome;
use crate::sql::Cause;

const MOST_TRIES: u32 = 10;

#[derive(Clone, Default)]
pub struct Tally {
    pub tried: usize,
    pub committed: usize,
    pub aborted: usize,
    pub indeterminate: usize,
    pub jobs: usize,
    pub retried_jobs: usize,
    pub connections_lost: usize,
    /// How often each SQLSTATE aborted a transaction.
    pub errors: BTreeMap<String, usize>,
}

pub struct ClientPool<'a> {
    load: Load,
    statements: Statements,
    jobs: Jobs,
    clients: Vec<Client>,
    log: Log,
    tally: Tally,
    /// The most that the engine has held, if it tells.
    pub peak_storage: Option<Storage>,
    on_progress: &'a (dyn Fn() + Sync),
}

#[derive(Default)]
struct Client {
    process: usize,
    job: Vec<Step>,
    tries: u32,
    sent: Sent,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Sent {
    /// Nothing, or a ROLLBACK, whose reply does not matter.
    #[default]
    Nothing,
    Begin,
    Step(usize),
    Commit,
    Removal(u64),
}

impl<'a> ClientPool<'a> {
    pub fn new(
        load: Load,
        statements: Statements,
        log: Log,
        on_progress: &'a (dyn Fn() + Sync),
    ) -> Self {
        let clients =
            (0..load.clients).map(|process| Client { process, ..Client::default() }).collect();
        let jobs = Jobs::new(load.keys, load.seed);
        Self {
            load,
            statements,
            jobs,
            clients,
            log,
            tally: Tally::default(),
            peak_storage: None,
            on_progress,
        }
    }

    pub fn finish(mut self) -> (Tally, Log) {
        self.tally.indeterminate = self.tally.tried - self.tally.committed - self.tally.aborted;
        (self.tally, self.log)
    }

    fn record(&mut self, client: usize, outcome: Option<Outcome>) -> Result<()> {
        let Client { process, job, .. } = &self.clients[client];
        self.log.write(&Entry {
            outcome,
            process: *process,
            steps: job,
            workload: self.load.workload,
        })
    }

    fn begin(&mut self, number: usize) -> Result<Option<(Sent, Request)>> {
        if self.tally.tried == self.load.transactions {
            return Ok(None);
        }
        let client = &mut self.clients[number];
        if client.job.is_empty() {
            (client.job, client.tries) = (self.jobs.draw(), 0);
            self.tally.jobs += 1;
        }
        client.tries += 1;
        self.tally.tried += 1;
        self.tally.retried_jobs += usize::from(client.tries == 2);
        self.jobs.refresh(&mut client.job);
        self.record(number, None)?;
        Ok(Some((Sent::Begin, Request::new("BEGIN"))))
    }

    fn step(&self, client: usize, at: usize) -> (Sent, Request) {
        match self.clients[client].job.get(at) {
            Some(Step { key, action: Action::Read(_) }) => {
                (Sent::Step(at), self.statements.read(*key))
            }
            Some(Step { key, action: Action::Write(value) }) => {
                (Sent::Step(at), self.statements.write(*key, *value))
            }
            None => (Sent::Commit, Request::new("COMMIT")),
        }
    }

    fn note(&mut self, client: usize, at: usize, answer: &Answer) -> Result<()> {
        if let Action::Read(seen) = &mut self.clients[client].job[at].action {
            let cell = answer.rows.first().and_then(|row| row.first()?.as_deref());
            let numbers = |text: &str| {
                let numbers =
                    text.split(' ').map(str::parse).collect::<std::result::Result<_, _>>();
                numbers.map_err(|_| Error::new(format!("a read gave `{text}`, which nobody wrote")))
            };
            *seen = cell.map(numbers).transpose()?;
        }
        Ok(())
    }

    fn end(&mut self, number: usize, outcome: Outcome) -> Result<()> {
        self.record(number, Some(outcome))?;
        (self.on_progress)();
        let client = &mut self.clients[number];
        match outcome {
            Outcome::Ok => self.tally.committed += 1,
            Outcome::Failed => self.tally.aborted += 1,
            // The old process may be at work for ever, so the client goes on as a new one.
            Outcome::Unknown => client.process += self.load.clients,
        }
        if outcome != Outcome::Failed || client.tries == MOST_TRIES {
            self.jobs.release(std::mem::take(&mut client.job));
        }
        Ok(())
    }

    fn choose(&mut self, client: usize, feedback: Feedback) -> Result<Option<(Sent, Request)>> {
        self.tally.connections_lost += usize::from(matches!(feedback, Feedback::Lost));
        match (self.clients[client].sent, feedback) {
            (_, Feedback::Reply(Err(failure))) if failure.error.cause == Cause::Mistake => {
                return Err(Error::new(failure.error).within("the engine refused the workload"));
            }
            (Sent::Nothing, _)
            | (_, Feedback::Nothing)
            | (Sent::Removal(_), Feedback::Reply(Ok(_))) => {}
            (Sent::Removal(key), _) => self.jobs.disused.push(key),
            (Sent::Begin, Feedback::Reply(Ok(_))) => return Ok(Some(self.step(client, 0))),
            (Sent::Step(at), Feedback::Reply(Ok(answer))) => {
                self.note(client, at, &answer)?;
                return Ok(Some(self.step(client, at + 1)));
            }
            (Sent::Commit, Feedback::Reply(Ok(_))) => {
                self.end(client, Outcome::Ok)?;
                if let Some(key) = self.jobs.disused.pop() {
                    return Ok(Some((Sent::Removal(key), self.statements.remove(key))));
                }
            }
            (Sent::Commit, Feedback::Lost) => self.end(client, Outcome::Unknown)?,
            // Without a COMMIT it cannot have committed.
            (_, Feedback::Lost) => self.end(client, Outcome::Failed)?,
            (sent, Feedback::Reply(Err(failure))) => {
                *self.tally.errors.entry(failure.error.code.as_str().into()).or_default() += 1;
                let is_in_doubt = sent == Sent::Commit && !failure.error.cause.is_concurrency();
                self.end(client, if is_in_doubt { Outcome::Unknown } else { Outcome::Failed })?;
                return Ok(Some((Sent::Nothing, Request::new("ROLLBACK"))));
            }
        }
        self.begin(client)
    }
}

impl Clients for ClientPool<'_> {
    fn count(&self) -> usize {
        self.clients.len()
    }

    fn next(&mut self, client: usize, feedback: Feedback) -> Result<Option<Request>> {
        let Some((sent, request)) = self.choose(client, feedback)? else { return Ok(None) };
        self.clients[client].sent = sent;
        Ok(Some(request))
    }

    fn pick(&mut self, among: usize) -> usize {
        self.jobs.rng.u32(..among as u32) as usize
    }

    fn note_storage(&mut self, now: Storage) {
        let peak = self.peak_storage.get_or_insert(now);
        peak.versions = peak.versions.max(now.versions);
        peak.siread_locks = peak.siread_locks.max(now.siread_locks);
    }
}
