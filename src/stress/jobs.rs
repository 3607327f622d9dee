//! What the clients try to do.
//!
//! A key that has been given enough writes is replaced by a new one, which keeps lists short.
//! Once no job uses it, its row can go, which keeps the table small.

use rustc_hash::FxHashMap;

const MOST_STEPS: usize = 4;
const WRITES_PER_KEY: u32 = 32;

#[derive(Clone)]
pub struct Step {
    pub key: u64,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    /// With what it gave, once it has: the numbers in the row, if there is a row.
    Read(Option<Vec<u64>>),
    Write(u32),
}

pub struct Jobs {
    pub rng: fastrand::Rng,
    in_use: Vec<u64>,
    next_key: u64,
    usage: FxHashMap<u64, Usage>,
    pub disused: Vec<u64>,
}

#[derive(Default)]
struct Usage {
    writes: u32,
    steps: usize,
    is_retired: bool,
}

impl Jobs {
    pub fn new(keys: usize, seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            in_use: (0..keys as u64).collect(),
            next_key: keys as u64,
            usage: FxHashMap::default(),
            disused: Vec::new(),
        }
    }

    pub fn draw(&mut self) -> Vec<Step> {
        (0..self.rng.u32(1..=MOST_STEPS as u32)).map(|_| self.draw_step()).collect()
    }

    fn draw_step(&mut self) -> Step {
        let slot = self.rng.u32(..self.in_use.len() as u32) as usize;
        let key = self.in_use[slot];
        let usage = self.usage.entry(key).or_default();
        usage.steps += 1;
        if usage.writes >= WRITES_PER_KEY {
            usage.is_retired = true;
            self.in_use[slot] = self.next_key;
            self.next_key += 1;
        }
        Step { key, action: if self.rng.bool() { Action::Write(0) } else { Action::Read(None) } }
    }

    /// Readies a job for a try. No value is written to a key twice, even by a retry.
    pub fn refresh(&mut self, job: &mut [Step]) {
        for Step { key, action } in job {
            let usage = self.usage.entry(*key).or_default();
            match action {
                Action::Read(seen) => *seen = None,
                Action::Write(value) => {
                    usage.writes += 1;
                    *value = usage.writes;
                }
            }
        }
    }

    pub fn release(&mut self, job: Vec<Step>) {
        for Step { key, .. } in job {
            let usage = self.usage.entry(key).or_default();
            usage.steps -= 1;
            if usage.is_retired && usage.steps == 0 {
                self.usage.remove(&key);
                self.disused.push(key);
            }
        }
    }
}
