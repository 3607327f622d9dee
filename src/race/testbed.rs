//! The database, the proxy and the application, kept from run to run. Only the data is put back.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Options;
use super::outcome::{Outcome, Period};
use super::pace::{Pace, TICK};
use super::program::{self, Program};
use super::proxy::Proxy;
use super::record::Record;
use super::scheduler::Scheduler;
use super::traffic::{Seen, Traffic};
use crate::engine::{Engine, Host, SessionId, TableInfo, TextRow};
use crate::error::{Error, Result};
use crate::explore::{Footprints, Move, Observer, Position};
use crate::lab::Experiment;
use crate::sql::command::Isolation;

const READY_INTERVAL: Duration = Duration::from_millis(50);
/// For connections to end their transactions between two runs.
const TIDYING_PATIENCE: Duration = Duration::from_secs(2);
/// For statements that the application sends after it has answered.
const LINGER: Duration = Duration::from_millis(300);
const BRIEF_LINGER: Duration = Duration::from_millis(15);

pub struct Testbed<'a> {
    // Dropped in this order: the application goes before its proxy.
    app: Option<Program>,
    traffic: Traffic,
    engine: &'a mut dyn Engine,
    experiment: Experiment,
    options: &'a Options<'a>,
    pace: Pace,
    pub first: FirstState,
    /// The tables that the last run changed.
    changed: Vec<usize>,
    pub footprints: Footprints,
    /// Whether the footprints have grown, for the search to clear.
    pub has_news: bool,
    pub runs: usize,
    /// The time that clients have been running for, or waiting for each other.
    pub in_clients: Duration,
}

/// Where every run starts.
#[derive(Default)]
pub struct FirstState {
    pub tables: Vec<TableInfo>,
    /// In the order in which they are stored.
    pub rows: Vec<Vec<TextRow>>,
    /// What each sequence hands out next.
    pub keys: Vec<i64>,
}

/// Where the sequences stand when a run starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Unshifted,
    /// Each is moved on by its [`shift`].
    Shifted,
}

/// An amount of the sequence's own, by which its keys can be told.
pub fn shift(sequence: usize) -> i64 {
    101 + 7 * sequence as i64
}

/// One run.
pub struct Played {
    pub record: Record,
    pub outcome: Outcome,
    pub invariants_hold: Vec<bool>,
}

fn host(engine: &mut dyn Engine) -> Result<&mut dyn Host> {
    let name = engine.identity().name.clone();
    engine.host().ok_or_else(|| {
        Error::new(format!("programs cannot connect to {name}"))
            .help("race needs postgres, mysql or mariadb")
    })
}

impl<'a> Testbed<'a> {
    pub fn new(
        mut experiment: Experiment,
        engine: &'a mut dyn Engine,
        options: &'a Options<'a>,
    ) -> Result<Self> {
        host(engine)?;
        experiment.wants_accesses = true;
        let tables = experiment.reset(engine)?.tables;
        let rules =
            || experiment.scenario.invariants.iter().map(|invariant| &invariant.query.facts);
        let is_table = |name: &String| tables.iter().any(|table| table.bare_name() == *name);
        let is_unread = |name: &String| {
            rules().all(|rule| {
                !rule.is_opaque()
                    && !rule.relations.contains(name)
                    && rule.relations.iter().all(is_table)
            })
        };
        experiment.logs = tables.iter().map(TableInfo::bare_name).filter(is_unread).collect();
        let isolation = experiment.level.isolation;
        let traffic = Traffic {
            proxy: Proxy::start(
                host(engine)?.admit(isolation)?,
                options.clients.len(),
                options.port,
            )?,
            connections: Default::default(),
            record: Record::default(),
            running: None,
            has_app: options.app.is_some(),
            ignored: options.ignored.to_vec(),
            definitions: experiment.scenario.definitions.clone(),
            isolation: if isolation == Isolation::ReadUncommitted {
                Isolation::Serializable
            } else {
                isolation
            },
            seen: Seen::default(),
        };
        let mut testbed = Self {
            app: None,
            traffic,
            engine,
            experiment,
            options,
            pace: Pace::new(options.timeout),
            first: FirstState::default(),
            changed: Vec::new(),
            footprints: Footprints::default(),
            has_news: false,
            runs: 0,
            in_clients: Duration::ZERO,
        };
        testbed.start_app()?;
        // What the application does as it starts belongs to the first state.
        testbed.pass_traffic(testbed.pace.linger)?;
        testbed.traffic.seen.background = None;
        testbed.pass_traffic(testbed.pace.linger)?;
        testbed.tidy_up()?;
        let (tables, keys) = (host(testbed.engine)?.survey()?, host(testbed.engine)?.next_keys()?);
        testbed.first = FirstState { tables, keys, rows: testbed.engine.dump()? };
        testbed.experiment.test_invariants(testbed.engine)?;
        Ok(testbed)
    }

    pub fn seen(&self) -> &Seen {
        &self.traffic.seen
    }

    /// It changes when the choices of earlier runs no longer apply: when a loop is found, which is then
    /// cut shorter, or when a table turns out to be read, and the footprints are dropped.
    pub fn epoch(&self) -> (usize, usize) {
        (self.seen().loops.len(), self.experiment.logs.len())
    }

    fn start_app(&mut self) -> Result<()> {
        let Some(command) = self.options.app else { return Ok(()) };
        let environment =
            program::environment(&self.traffic.proxy.login, self.traffic.proxy.shared_port);
        if let Some(ready) = self.options.ready
            && self.await_exit(&mut Program::start(ready, &environment)?, Instant::now())?
                == Some(0)
        {
            return Err(Error::new(format!("`{ready}` succeeds before the application has been started"))
                .help("another copy may be running, with a database of its own. Stop that one, or give this one another port"));
        }
        self.app = Some(Program::start(command, &environment)?);
        self.pace.linger = LINGER;
        let (Some(ready), began) = (self.options.ready, Instant::now()) else { return Ok(()) };
        loop {
            let mut probe = Program::start(ready, &environment)?;
            if self.await_exit(&mut probe, began)? == Some(0) {
                return Ok(());
            }
            if began.elapsed() > self.options.timeout {
                let printed = self.app.as_mut().map(|app| app.exit().quoted()).unwrap_or_default();
                let seconds = self.options.timeout.as_secs_f64();
                return Err(self.with_trouble(format!("`{ready}` has not succeeded in {seconds} s. {}\nThe application is still running. {printed}", probe.exit().quoted()))
                    .help("--timeout gives it longer"));
            }
            self.pass_traffic(READY_INTERVAL)?;
        }
    }

    fn await_exit(&mut self, program: &mut Program, began: Instant) -> Result<Option<i32>> {
        while program.status().is_none() && began.elapsed() < self.options.timeout {
            self.pass_traffic(TICK)?;
        }
        Ok(program.status())
    }

    pub fn pass_traffic(&mut self, time: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < time {
            self.options.cancel.check()?;
            self.traffic.pump(TICK);
        }
        self.check_app()
    }

    /// One that exits with 0 may have left a server behind it.
    fn check_app(&mut self) -> Result<()> {
        match self
            .app
            .as_mut()
            .and_then(|app| Some((app.status().filter(|status| *status != 0)?, app.exit())))
        {
            Some((status, exit)) => Err(self.with_trouble(format!(
                "the application has ended, with status {status}. {}",
                exit.quoted()
            ))),
            None => Ok(()),
        }
    }

    /// An error about a program, with what the proxy knows of its connections.
    pub fn with_trouble(&self, message: String) -> Error {
        Error::new(
            message
                + &self
                    .seen()
                    .trouble
                    .as_ref()
                    .map_or(String::new(), |why| format!("\nAt the proxy: {why}")),
        )
    }

    /// A transaction that is left open would keep the data from being put back.
    fn tidy_up(&mut self) -> Result<()> {
        let began = Instant::now();
        self.traffic.pump(Duration::ZERO);
        while !self.traffic.untidy().is_empty() && began.elapsed() < TIDYING_PATIENCE {
            self.pass_traffic(TICK)?;
        }
        for id in self.traffic.untidy() {
            host(self.engine)?.kill(id)?;
            self.traffic.connections.remove(&id);
        }
        Ok(())
    }

    /// Once each client has been seen to its end, there is little waiting for late statements unless some came.
    pub fn stop_lingering(&mut self) {
        if !self.pace.has_late_steps {
            self.pace.linger = BRIEF_LINGER;
        }
    }

    pub fn play(
        &mut self,
        clients: &[SessionId],
        keys: Keys,
        choose: &mut dyn FnMut(&Position) -> Option<Move>,
    ) -> Result<Played> {
        self.tidy_up()?;
        // Background work would keep a client from ever ending.
        if self.seen().background.is_some() {
            self.pace.linger = Duration::ZERO;
        }
        if !self.changed.is_empty() {
            host(self.engine)?.refill(&std::mem::take(&mut self.changed), &self.first.rows)?;
        }
        let next_key = |(sequence, key): (usize, &i64)| {
            if keys == Keys::Shifted && *key > 0 {
                key.saturating_add(shift(sequence))
            } else {
                *key
            }
        };
        let next_keys = self.first.keys.iter().enumerate().map(next_key).collect_vec();
        host(self.engine)?.set_next_keys(&next_keys)?;

        let (mut new, schema_changes) = (Footprints::default(), self.seen().schema_changes);
        let mut observer = Observer {
            // What a statement touches is worked out from the setup's schema.
            sees_anything: schema_changes > 0,
            experiment: &self.experiment,
            dialect: self.traffic.proxy.login.dialect,
            known: &self.footprints,
            new: &mut new,
        };
        let (clock, began) = (jiff::Timestamp::now(), Instant::now());
        let scheduler = Scheduler::new(
            &mut self.traffic,
            host(self.engine)?,
            &mut self.pace,
            self.options.cancel,
            self.options.clients,
            clients,
        );
        let exits = scheduler.play(choose, &mut observer);
        let (record, exits) = (self.traffic.end_run(), exits?);
        let period = Period { began: clock.as_second(), ended: jiff::Timestamp::now().as_second() };
        (self.runs, self.in_clients) = (self.runs + 1, self.in_clients + began.elapsed());
        self.has_news |= !new.is_empty();
        self.footprints.extend(new);
        if self.experiment.narrow_logs(&record.trace) {
            (self.footprints, self.has_news) = (Footprints::default(), true);
        }
        (self.options.progress)(1);

        self.check_app()?;
        self.tidy_up()?;
        if self.seen().schema_changes > schema_changes {
            self.check_schema()?;
        }
        let rows = self.engine.dump()?;
        self.changed =
            rows.iter().zip(&self.first.rows).positions(|(last, first)| last != first).collect();
        Ok(Played {
            outcome: Outcome::new(exits, period, &self.changed, [&self.first.rows, &rows]),
            invariants_hold: self.experiment.test_invariants(self.engine)?,
            record,
        })
    }

    fn check_schema(&mut self) -> Result<()> {
        let (first, now) = (&self.first.tables, host(self.engine)?.survey()?);
        let is_in = |table: &TableInfo, others: &[TableInfo]| {
            others
                .iter()
                .any(|other| (&other.name, &other.columns) == (&table.name, &table.columns))
        };
        match now.iter().chain(first).find(|table| !is_in(table, first) || !is_in(table, &now)) {
            Some(table) => Err(Error::new(format!("a client creates, changes or drops the table {}, and the lab can only put rows back", table.name))
                .help("put that in --setup")),
            None => Ok(()),
        }
    }
}
