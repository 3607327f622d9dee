//! One register on several replicas, with no leader.
//!
//! A client hands its request to one replica, which *coordinates* it in up to two rounds. It
//! queries all replicas and waits for a read quorum; then it has all store a version and waits
//! for a write quorum. A replica keeps whichever version is highest.

use std::fmt;

use super::network::{Event, NAMES, Network, TIMEOUT, replica_name};
use super::run::{Kind, Run};
use super::schedule::{Tick, Timetable};
use super::scheme::{Clock, Minority, Quorum};
use crate::history::{Atom, Call};

/// Each write has a value of its own, which also parts equal stamps.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    /// `None` for the first value.
    stamp: Option<Tick>,
    value: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Query,
    Has(Version),
    Store(Version),
    Stored,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    client: usize,
    coordinator: usize,
    /// The value, for a write.
    writes: Option<i64>,
    /// The highest version heard of, and then the one being stored.
    version: Version,
    start: Tick,
    has_stored: bool,
    round: Option<Round>,
    replies: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Query,
    Store,
}

/// Each is about one request.
enum Step {
    Arrive { from: usize, to: usize, content: Content },
    Timeout(Round),
    Answer,
}

struct World<'a> {
    scheme: Quorum,
    network: Network<'a, (usize, Step)>,
    requests: Vec<Progress>,
    replicas: Vec<Version>,
}

pub fn play(scheme: Quorum, schedule: &Timetable, is_logged: bool) -> Run {
    let requests = schedule.with_values().map(|(request, writes)| Progress {
        client: request.client,
        coordinator: request.replica(scheme.replicas, scheme.sticky, scheme.partition.is_some()),
        writes,
        ..Progress::default()
    });
    let mut world = World {
        scheme,
        network: Network::new(schedule, scheme.replicas, is_logged),
        requests: requests.collect(),
        replicas: vec![Version::default(); scheme.replicas],
    };
    if scheme.partition.is_some() {
        world.network.partition();
    }
    while let Some(event) = world.network.next_event() {
        match event {
            Event::Start(request) => world.start(request),
            Event::Own((request, Step::Arrive { from, to, content })) => {
                world.receive(request, from, to, content)
            }
            Event::Own((request, Step::Timeout(round))) => world.time_out(request, round),
            Event::Own((request, Step::Answer)) => world.answer(request),
        }
    }
    world.network.finish()
}

impl World<'_> {
    /// Clocks start at the skew, so that none shows a time below zero.
    fn clock(&self, replica: usize) -> Tick {
        let skew = Tick::from(self.scheme.skew);
        self.network.now + skew + self.network.schedule.drift[replica] * skew / 100
    }

    fn start(&mut self, request: usize) {
        self.requests[request].start = self.network.now;
        let Progress { client, coordinator, writes, .. } = self.requests[request];
        self.network.note_request(client, coordinator, writes);
        if writes.is_some() && self.scheme.clock != Clock::Logical {
            self.store(request);
        } else {
            self.begin_round(request, Round::Query, Content::Query);
        }
    }

    fn store(&mut self, request: usize) {
        let Progress { coordinator, writes, version, .. } = self.requests[request];
        let stamp = match self.scheme.clock {
            Clock::Wall => self.clock(coordinator),
            Clock::Bounded => self.clock(coordinator) + Tick::from(self.scheme.skew),
            _ => version.stamp.unwrap_or(0) + 1,
        };
        let version = writes.map_or(version, |value| Version { stamp: Some(stamp), value });
        (self.requests[request].version, self.requests[request].has_stored) = (version, true);
        self.begin_round(request, Round::Store, Content::Store(version));
    }

    fn begin_round(&mut self, request: usize, round: Round, content: Content) {
        let progress = &mut self.requests[request];
        (progress.round, progress.replies) = (Some(round), 0);
        let coordinator = progress.coordinator;
        self.network.plan(self.network.now + TIMEOUT, (request, Step::Timeout(round)));
        (0..self.scheme.replicas).for_each(|to| self.send(request, coordinator, to, content));
    }

    fn send(&mut self, request: usize, from: usize, to: usize, content: Content) {
        let (peer, leg) = match content {
            Content::Query => (to, 0),
            Content::Has(_) => (from, 1),
            Content::Store(_) => (to, 2),
            Content::Stored => (from, 3),
        };
        let network = &mut self.network;
        let delay = network.schedule.requests[request].delays[peer][leg];
        let arrives = network.cut_between(from, to).is_none().then_some(network.now + delay);
        let client = NAMES[self.requests[request].client];
        network.send((from, to), arrives, (request, Step::Arrive { from, to, content }), || {
            format!("{:<26} for {client}", content.to_string())
        });
    }

    fn receive(&mut self, request: usize, from: usize, to: usize, content: Content) {
        let progress = &mut self.requests[request];
        let (round, quorum) = match content {
            Content::Query => return self.send(request, to, from, Content::Has(self.replicas[to])),
            Content::Store(version) => {
                self.replicas[to] = self.replicas[to].max(version);
                return self.send(request, to, from, Content::Stored);
            }
            Content::Has(_) => (Round::Query, self.scheme.read),
            Content::Stored => (Round::Store, self.scheme.write),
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
        let progress = &mut self.requests[request];
        progress.round = None;
        if round == Round::Query && (progress.writes.is_some() || self.scheme.read_repair) {
            return self.store(request);
        }
        // A reader waits too. Otherwise a write that starts after it could get a lower version.
        let (coordinator, stamp) = (progress.coordinator, progress.version.stamp);
        let earliest = self.clock(coordinator) - Tick::from(self.scheme.skew);
        let wait = stamp
            .filter(|_| self.scheme.clock == Clock::Bounded)
            .map_or(0, |stamp| (stamp - earliest).max(0));
        if wait > 0 {
            self.network.note(coordinator, Kind::Local, || {
                format!(
                    "{} waits {wait} ticks, until the version is surely past",
                    replica_name(coordinator)
                )
            });
        }
        self.network.plan(self.network.now + wait + 1, (request, Step::Answer));
    }

    fn time_out(&mut self, request: usize, round: Round) {
        let Progress { client, coordinator, writes, start, has_stored, .. } =
            self.requests[request];
        if self.requests[request].round != Some(round) {
            return;
        }
        self.network.note(coordinator, Kind::Local, || {
            format!("{} gives up waiting for a quorum", replica_name(coordinator))
        });
        if self.scheme.partition == Some(Minority::Answer) {
            return self.end_round(request, round);
        }
        self.requests[request].round = None;
        // A refused write that some replica has stored may yet take effect.
        if let Some(value) = writes.filter(|_| has_stored) {
            self.network.record(client, Call::Write(Atom::number(value)), start, None);
        }
        self.network.refuse(request, coordinator);
    }

    fn answer(&mut self, request: usize) {
        let Progress { coordinator, start, version, .. } = self.requests[request];
        self.network.answer(request, coordinator, start, version.value, version);
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (version {})", self.value, self.stamp.unwrap_or(0))
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Query => write!(f, "what do you have?"),
            Self::Has(held) => write!(f, "I have {held}"),
            Self::Store(new) => write!(f, "store {new}"),
            Self::Stored => write!(f, "done"),
        }
    }
}
