//! One register on several replicas, with no leader.
//!
//! A client hands its request to one replica, which *coordinates* it in up to two rounds. It
//! queries all replicas and waits for a read quorum; then it has all store a version and waits
//! for a write quorum. A replica keeps whichever version is highest.

use std::collections::BTreeMap;

use super::schedule::{CLIENTS, LONGEST_DELAY, Tick, Timetable};
use super::setup::{Clock, Minority, Setup};
use crate::history::{Atom, Call, Operation, Operations, Spellings, Time};

/// Longer than any round takes, so that only a partition makes one time out.
const TIMEOUT: Tick = 2 * LONGEST_DELAY + 1;

/// Each write has a value of its own, which also parts equal stamps.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// `None` for the first value.
    pub stamp: Option<Tick>,
    pub value: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Query,
    Has(Version),
    Store(Version),
    Stored,
}

#[derive(Clone, Copy)]
pub struct Message {
    pub request: usize,
    pub from: usize,
    pub to: usize,
    pub content: Content,
    /// `None` if the partition swallows it.
    pub arrives: Option<Tick>,
}

/// What an onlooker sees.
#[derive(Clone, Copy)]
pub enum Happening {
    Asked(usize),
    Sent(Message),
    TimedOut(usize),
    CommitWait(usize, Tick),
    Answered(usize),
}

#[derive(Clone, Default)]
pub struct Progress {
    pub client: usize,
    pub coordinator: usize,
    /// The value, for a write.
    pub writes: Option<i64>,
    /// The highest version heard of, and then the one being stored.
    pub version: Version,
    pub is_refused: bool,
    pub start: Tick,
    pub end: Tick,
    round: Option<Round>,
    replies: usize,
    has_stored: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Query,
    Store,
}

enum Event {
    Start(usize),
    Arrive(Message),
    Timeout(usize, Round),
    Answer(usize),
}

pub struct Run {
    pub requests: Vec<Progress>,
    pub log: Vec<(Tick, Happening)>,
    pub cut: std::ops::Range<Tick>,
}

struct World<'a> {
    setup: Setup,
    schedule: &'a Timetable,
    now: Tick,
    /// By time, and then in the order in which they were planned.
    agenda: BTreeMap<(Tick, usize), Event>,
    planned: usize,
    replicas: Vec<Version>,
    run: Run,
}

pub fn play(setup: Setup, schedule: &Timetable) -> Run {
    let mut values = 1..;
    let requests = schedule.requests.iter().map(|request| Progress {
        client: request.client,
        coordinator: if setup.sticky { request.client } else { request.via } % setup.replicas,
        writes: request.is_write.then(|| values.next()).flatten(),
        ..Progress::default()
    });
    let run = Run { requests: requests.collect(), log: Vec::new(), cut: schedule.cut.clone() };
    let replicas = vec![Version::default(); setup.replicas];
    let mut world =
        World { setup, schedule, now: -1, agenda: BTreeMap::new(), planned: 0, replicas, run };
    (0..CLIENTS.len()).for_each(|client| world.plan_next(client, 0));
    while let Some(((now, _), event)) = world.agenda.pop_first() {
        world.now = now;
        match event {
            Event::Start(request) => world.start(request),
            Event::Arrive(message) => world.receive(message),
            Event::Timeout(request, round) => world.time_out(request, round),
            Event::Answer(request) => world.answer(request),
        }
    }
    world.run
}

impl Setup {
    /// The replicas that a partition cuts off are the last ones, and never more than half.
    pub fn first_of_minority(self) -> usize {
        self.replicas - ((self.replicas - 1) / 2).max(self.replicas.min(2) - 1)
    }
}

impl World<'_> {
    fn plan(&mut self, time: Tick, event: Event) {
        self.planned += 1;
        self.agenda.insert((time, self.planned), event);
    }

    fn note(&mut self, happening: Happening) {
        self.run.log.push((self.now, happening));
    }

    fn plan_next(&mut self, client: usize, from: usize) {
        let requests = &self.schedule.requests;
        if let Some(next) = (from..requests.len()).find(|at| requests[*at].client == client) {
            self.plan(requests[next].due.max(self.now + 1), Event::Start(next));
        }
    }

    /// Clocks start at the skew, so that none shows a time below zero.
    fn clock(&self, replica: usize) -> Tick {
        let skew = Tick::from(self.setup.skew);
        self.now + skew + self.schedule.drift[replica] * skew / 100
    }

    fn start(&mut self, request: usize) {
        self.note(Happening::Asked(request));
        let progress = &mut self.run.requests[request];
        progress.start = self.now;
        if progress.writes.is_some() && self.setup.clock != Clock::Logical {
            self.store(request);
        } else {
            self.begin_round(request, Round::Query, Content::Query);
        }
    }

    fn store(&mut self, request: usize) {
        let Progress { coordinator, writes, version, .. } = self.run.requests[request];
        let stamp = match self.setup.clock {
            Clock::Logical => version.stamp.unwrap_or(0) + 1,
            Clock::Wall => self.clock(coordinator),
            Clock::Bounded => self.clock(coordinator) + Tick::from(self.setup.skew),
        };
        let version = writes.map_or(version, |value| Version { stamp: Some(stamp), value });
        (self.run.requests[request].version, self.run.requests[request].has_stored) =
            (version, true);
        self.begin_round(request, Round::Store, Content::Store(version));
    }

    fn begin_round(&mut self, request: usize, round: Round, content: Content) {
        let progress = &mut self.run.requests[request];
        (progress.round, progress.replies) = (Some(round), 0);
        let coordinator = progress.coordinator;
        self.plan(self.now + TIMEOUT, Event::Timeout(request, round));
        (0..self.setup.replicas).for_each(|to| self.send(request, coordinator, to, content));
    }

    fn send(&mut self, request: usize, from: usize, to: usize, content: Content) {
        let (peer, leg) = match content {
            Content::Query => (to, 0),
            Content::Has(_) => (from, 1),
            Content::Store(_) => (to, 2),
            Content::Stored => (from, 3),
        };
        // What a coordinator tells itself takes no time, and is no message.
        let delay = if from == to { 0 } else { self.schedule.requests[request].delays[peer][leg] };
        let is_cut_off = |replica| replica >= self.setup.first_of_minority();
        let is_lost = self.setup.partition.is_some()
            && self.schedule.cut.contains(&self.now)
            && is_cut_off(from) != is_cut_off(to);
        let message =
            Message { request, from, to, content, arrives: (!is_lost).then_some(self.now + delay) };
        if from != to {
            self.note(Happening::Sent(message));
        }
        message.arrives.into_iter().for_each(|time| self.plan(time, Event::Arrive(message)));
    }

    fn receive(&mut self, Message { request, from, to, content, .. }: Message) {
        let progress = &mut self.run.requests[request];
        let (round, quorum) = match content {
            Content::Query => return self.send(request, to, from, Content::Has(self.replicas[to])),
            Content::Store(version) => {
                self.replicas[to] = self.replicas[to].max(version);
                return self.send(request, to, from, Content::Stored);
            }
            Content::Has(_) => (Round::Query, self.setup.read),
            Content::Stored => (Round::Store, self.setup.write),
        };
        if progress.round == Some(round) {
            if let Content::Has(version) = content {
                progress.version = progress.version.max(version);
            }
            progress.replies += 1;
            if progress.replies == quorum {
                self.end_round(request, round);
            }
        }
    }

    fn end_round(&mut self, request: usize, round: Round) {
        let progress = &mut self.run.requests[request];
        progress.round = None;
        if round == Round::Query && (progress.writes.is_some() || self.setup.read_repair) {
            return self.store(request);
        }
        // A reader waits too. Otherwise a write that starts after it could get a lower version.
        let (coordinator, stamp) = (progress.coordinator, progress.version.stamp);
        let earliest = self.clock(coordinator) - Tick::from(self.setup.skew);
        let wait = stamp
            .filter(|_| self.setup.clock == Clock::Bounded)
            .map_or(0, |stamp| (stamp - earliest).max(0));
        if wait > 0 {
            self.note(Happening::CommitWait(request, wait));
        }
        self.plan(self.now + wait + 1, Event::Answer(request));
    }

    fn time_out(&mut self, request: usize, round: Round) {
        if self.run.requests[request].round != Some(round) {
            return;
        }
        self.note(Happening::TimedOut(request));
        if self.setup.partition == Some(Minority::Answer) {
            return self.end_round(request, round);
        }
        (self.run.requests[request].round, self.run.requests[request].is_refused) = (None, true);
        self.answer(request);
    }

    fn answer(&mut self, request: usize) {
        self.note(Happening::Answered(request));
        self.run.requests[request].end = self.now;
        self.plan_next(self.run.requests[request].client, request + 1);
    }
}

impl Run {
    /// What the clients saw. A refused write that some replica has stored may yet take effect.
    pub fn history(&self) -> Operations {
        let mut spellings = Spellings::default();
        let all =
            self.requests.iter().filter(|request| !request.is_refused || request.has_stored).map(
                |request| Operation {
                    client: spellings.atom(CLIENTS[request.client].as_bytes()),
                    key: Atom::NIL,
                    call: request
                        .writes
                        .map_or(Call::Read(Atom::number(request.version.value)), |value| {
                            Call::Write(Atom::number(value))
                        }),
                    start: Time::ticks(request.start),
                    end: if request.is_refused { Time::NEVER } else { Time::ticks(request.end) },
                    line: 0,
                },
            );
        let all = all.collect();
        Operations {
            all,
            initial: Atom::number(0),
            spellings,
            has_clock: true,
            ..Operations::default()
        }
        .sorted()
    }

    pub fn messages(&self) -> usize {
        self.log.iter().filter(|(_, happening)| matches!(happening, Happening::Sent(_))).count()
    }
}
