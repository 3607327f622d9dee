//! A schedule is every chance event of a run, drawn beforehand. It does not depend on how the
//! data is replicated, so the same one can be played under two schemes.

use std::ops::Range;

pub type Tick = i64;

pub const MOST_REPLICAS: usize = 9;
pub const CLIENTS: usize = 3;
const REQUESTS: usize = 9;
/// Most messages are quick, and a few take up to this long.
pub const LONGEST_DELAY: Tick = 60;

#[derive(Clone)]
pub struct Timetable {
    /// In the order in which they are due.
    pub requests: Vec<Request>,
    /// How far each replica's clock is off, in percent of the skew.
    pub drift: [Tick; MOST_REPLICAS],
    /// When the partition lasts, if there is one. A clock that steps back does so at its start.
    pub cut: Range<Tick>,
}

#[derive(Clone)]
pub struct Request {
    pub client: usize,
    pub is_write: bool,
    /// It starts then, or when its client's last request has ended.
    pub due: Tick,
    /// Picks the replica that coordinates it, unless clients are sticky.
    pub via: usize,
    /// For each replica, the delays of up to four messages to it or from it.
    pub delays: [[Tick; 4]; MOST_REPLICAS],
}

impl Request {
    /// The replica that it goes to. In a partition, one sticky client is among those that are cut off.
    pub fn replica(&self, replicas: usize, is_sticky: bool, has_partition: bool) -> usize {
        match is_sticky {
            true if has_partition && self.client == CLIENTS - 1 => replicas - 1,
            true => self.client % replicas,
            false => self.via % replicas,
        }
    }
}

impl Timetable {
    pub fn from_seed(seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut due = 0;
        let request = |_| {
            due += dice.i64(0..25);
            let delay = |dice: &mut fastrand::Rng| {
                if dice.u8(..4) == 0 { dice.i64(20..=LONGEST_DELAY) } else { dice.i64(1..=4) }
            };
            let delays = std::array::from_fn(|_| std::array::from_fn(|_| delay(&mut dice)));
            Request {
                client: dice.usize(..CLIENTS),
                is_write: dice.u8(..5) < 2,
                due,
                via: dice.usize(..2520),
                delays,
            }
        };
        let requests = (0..REQUESTS).map(request).collect();
        let cut_from = dice.i64(0..60);
        Self {
            requests,
            drift: std::array::from_fn(|_| dice.i64(-100..=100)),
            cut: cut_from..cut_from + dice.i64(100..400),
        }
    }

    /// Each request, with its value if it writes a register. No two writes have the same.
    pub fn with_values(&self) -> impl Iterator<Item = (&Request, Option<i64>)> {
        let mut values = 1..;
        self.requests
            .iter()
            .map(move |request| (request, request.is_write.then(|| values.next()).flatten()))
    }

    /// Schedules with one request fewer, or with one delay or wait halved.
    pub fn simpler(&self) -> impl Iterator<Item = Self> {
        let edited = |edit: &dyn Fn(&mut Vec<Request>)| {
            let mut copy = self.clone();
            edit(&mut copy.requests);
            copy
        };
        let places = || 0..self.requests.len();
        let fewer = places().map(move |at| edited(&|requests| _ = requests.remove(at)));
        let sooner = places().filter_map(move |at| {
            let gap = self.requests[at].due
                - at.checked_sub(1).map_or(0, |before| self.requests[before].due);
            (gap > 0).then(|| {
                edited(&|requests| {
                    requests[at..].iter_mut().for_each(|request| request.due -= (gap + 1) / 2)
                })
            })
        });
        let quicker = itertools::iproduct!(places(), 0..MOST_REPLICAS, 0..4)
            .filter(|(at, replica, leg)| self.requests[*at].delays[*replica][*leg] > 4)
            .map(move |(at, replica, leg)| {
                edited(&|requests| requests[at].delays[replica][leg] /= 2)
            });
        fewer.chain(quicker).chain(sooner)
    }
}
