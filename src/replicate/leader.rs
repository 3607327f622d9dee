//! One register with a leader, which puts the writes in one log. The followers lag behind it.
//!
//! A replica passes each write on to the leader, and acknowledges it once it has applied it itself.
//! What differs is where a read goes, and what it waits for. Messages between two replicas keep
//! their order, as over TCP, and a partition holds them up. The leader never changes.

use super::network::{Event, NAMES, Network, TIMEOUT, replica_name};
use super::run::{Kind, Run};
use super::schedule::{CLIENTS, MOST_REPLICAS, Tick, Timetable};
use super::scheme::{Leader, Routing};
use crate::history::{Atom, Call, Operation, Operations};

const LEADER: usize = 0;

/// A place in the log. The first value has 0.
type Version = usize;

#[derive(Clone, Copy)]
enum Message {
    /// A write, a read or a `sync()`, on its way to the leader.
    Forward,
    Propose(Version),
    Accept(Version),
    Commit(Version),
    /// The leader's latest commit.
    Latest(Version),
}

/// Each is about one request.
enum Step {
    Arrive(usize, Message),
    Timeout,
    Answer(Version),
}

#[derive(Clone, Copy, Default)]
struct Progress {
    client: usize,
    replica: usize,
    writes: Option<i64>,
    start: Tick,
    /// It is answered once its replica has applied this.
    needs: Option<Version>,
    acceptances: usize,
    is_over: bool,
}

struct World<'a> {
    scheme: Leader,
    network: Network<'a, (usize, Step)>,
    requests: Vec<Progress>,
    /// The value of each version.
    log: Vec<i64>,
    applied: Vec<Version>,
    /// For each client, the highest version that it has read or written.
    tokens: [Version; CLIENTS],
    last_arrival: [[Tick; MOST_REPLICAS]; MOST_REPLICAS],
}

pub fn play(scheme: Leader, schedule: &Timetable, is_logged: bool) -> Run {
    let requests = schedule.with_values().map(|(request, writes)| Progress {
        client: request.client,
        replica: request.replica(
            scheme.replicas,
            scheme.routing == Routing::Sticky,
            scheme.partition,
        ),
        writes,
        ..Progress::default()
    });
    let mut world = World {
        scheme,
        network: Network::new(schedule, scheme.replicas, is_logged),
        requests: requests.collect(),
        log: vec![0],
        applied: vec![0; scheme.replicas],
        tokens: Default::default(),
        last_arrival: Default::default(),
    };
    if scheme.partition {
        world.network.partition();
    }
    while let Some(event) = world.network.next_event() {
        match event {
            Event::Start(request) => world.start(request),
            Event::Own((request, Step::Arrive(at, message))) => world.receive(request, at, message),
            Event::Own((request, Step::Timeout)) => world.time_out(request),
            Event::Own((request, Step::Answer(version))) => world.answer(request, version),
        }
    }
    let run = world.network.finish();
    Run { writes: scheme.majority.then(|| in_log_order(&run.history, &world.log)), ..run }
}

/// A plain write says nothing of its place, so any history of writes alone is linearizable. As
/// compare-and-sets, they are so only if the log's order is true to real time.
fn in_log_order(history: &Operations, log: &[i64]) -> Operations {
    let swap = |op: &Operation| {
        let pair = log.windows(2).find(|pair| op.call == Call::Write(Atom::number(pair[1])))?;
        Some(Operation {
            call: Call::Swap { old: Atom::number(pair[0]), new: op.call.value() },
            ..*op
        })
    };
    Operations {
        all: history.all.iter().filter_map(swap).collect(),
        initial: history.initial,
        ..Operations::default()
    }
}

impl World<'_> {
    fn start(&mut self, request: usize) {
        self.requests[request].start = self.network.now;
        let Progress { client, replica, writes, .. } = self.requests[request];
        self.network.note_request(client, replica, writes);
        self.network.plan(self.network.now + TIMEOUT, (request, Step::Timeout));
        if writes.is_some() || self.scheme.sync || self.scheme.routing == Routing::Leader {
            return self.send(request, replica, LEADER, Message::Forward);
        }
        let token = if self.scheme.routing == Routing::Token { self.tokens[client] } else { 0 };
        if token > self.applied[replica] {
            self.network.note(replica, Kind::Local, || {
                format!(
                    "{} waits for version {token}, which {}'s token names",
                    replica_name(replica),
                    NAMES[client]
                )
            });
        }
        self.requests[request].needs = Some(token);
        self.wake(replica);
    }

    fn send(&mut self, request: usize, from: usize, to: usize, message: Message) {
        let (peer, leg) = match message {
            Message::Forward => (from, 0),
            Message::Propose(_) | Message::Latest(_) => (to, 1),
            Message::Accept(_) => (from, 2),
            Message::Commit(_) => (to, 3),
        };
        let network = &mut self.network;
        let leaves = network.cut_between(from, to).map_or(network.now, |cut| cut.end);
        let arrives = &mut self.last_arrival[from][to];
        *arrives = (leaves + network.schedule.requests[request].delays[peer][leg]).max(*arrives);
        let (progress, log) = (self.requests[request], &self.log);
        network.send((from, to), Some(*arrives), (request, Step::Arrive(to, message)), || {
            let content = match (message, progress.writes) {
                (Message::Forward, Some(value)) => format!("please write {value}"),
                (Message::Forward, None) if self.scheme.sync => "sync()".into(),
                (Message::Forward, None) => "what do you have?".into(),
                (Message::Propose(version), _) => {
                    format!("propose {} (version {version})", log[version])
                }
                (Message::Accept(version), _) => format!("I accept version {version}"),
                (Message::Commit(version), _) => {
                    format!("commit {} (version {version})", log[version])
                }
                (Message::Latest(version), _) => {
                    format!("I have {} (version {version})", log[version])
                }
            };
            format!("{content:<26} for {}", NAMES[progress.client])
        });
    }

    fn tell_all(&mut self, request: usize, message: Message) {
        (0..self.scheme.replicas).for_each(|to| self.send(request, LEADER, to, message));
    }

    fn receive(&mut self, request: usize, at: usize, message: Message) {
        let progress = &mut self.requests[request];
        match (message, progress.writes) {
            (Message::Forward, Some(value)) => {
                let version = self.log.len();
                self.log.push(value);
                progress.needs = Some(version);
                if self.scheme.majority {
                    self.tell_all(request, Message::Propose(version))
                } else {
                    self.commit(request, version)
                }
            }
            (Message::Forward, None) => {
                let replica = progress.replica;
                self.send(request, LEADER, replica, Message::Latest(self.applied[LEADER]));
            }
            (Message::Propose(version), _) => {
                self.send(request, at, LEADER, Message::Accept(version))
            }
            (Message::Accept(version), _) => {
                progress.acceptances += 1;
                if progress.acceptances == self.scheme.replicas / 2 + 1 {
                    self.commit(request, version);
                }
            }
            (Message::Commit(version), _) => {
                self.applied[at] = self.applied[at].max(version);
                self.wake(at);
            }
            (Message::Latest(version), _) => {
                progress.needs = Some(version);
                self.wake(at);
            }
        }
    }

    /// The leader applies it before anyone else can.
    fn commit(&mut self, request: usize, version: Version) {
        self.applied[LEADER] = version;
        self.tell_all(request, Message::Commit(version));
    }

    /// Answers the requests for which this replica has now applied enough.
    fn wake(&mut self, replica: usize) {
        let applied = self.applied[replica];
        for (request, progress) in self.requests.iter_mut().enumerate() {
            let needs =
                progress.needs.filter(|needs| progress.replica == replica && *needs <= applied);
            if let Some(needs) = needs.filter(|_| !progress.is_over) {
                progress.is_over = true;
                let version = if progress.writes.is_some() { needs } else { applied };
                self.network.plan(self.network.now + 1, (request, Step::Answer(version)));
            }
        }
    }

    fn time_out(&mut self, request: usize) {
        let Progress { client, replica, writes, start, is_over, .. } = self.requests[request];
        if is_over || self.network.cut_between(replica, LEADER).is_none() {
            return;
        }
        self.requests[request].is_over = true;
        self.network.note(replica, Kind::Local, || {
            format!("{} gives up waiting for the leader", replica_name(replica))
        });
        // The write is only held up, and will take effect when the partition heals.
        if let Some(value) = writes {
            self.network.record(client, Call::Write(Atom::number(value)), start, None);
        }
        self.network.refuse(request, replica);
    }

    fn answer(&mut self, request: usize, version: Version) {
        let (Progress { client, replica, start, .. }, value) =
            (self.requests[request], self.log[version]);
        self.tokens[client] = self.tokens[client].max(version);
        self.network.answer(
            request,
            replica,
            start,
            value,
            format_args!("{value} (version {version})"),
        );
    }
}
