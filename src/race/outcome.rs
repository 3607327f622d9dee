//! What a run leaves: each client's exit, and the rows that differ from the first state's.

use itertools::Itertools;

use super::program::Exit;
use crate::engine::{SessionId, TextRow};

pub type Exits = Vec<(SessionId, Exit)>;

#[derive(Clone)]
pub struct Outcome {
    /// By client, for those that took part.
    pub exits: Exits,
    /// Each with its table. A row that was updated is in both.
    pub added: Vec<(usize, TextRow)>,
    pub removed: Vec<(usize, TextRow)>,
    pub period: Period,
}

/// When a run began and ended, in seconds since 1970.
#[derive(Clone, Copy)]
pub struct Period {
    pub began: i64,
    pub ended: i64,
}

impl Outcome {
    pub fn new(
        exits: Exits,
        period: Period,
        changed: &[usize],
        [first, last]: [&[Vec<TextRow>]; 2],
    ) -> Self {
        let only_in = |own: &[Vec<TextRow>], other: &[Vec<TextRow>]| {
            let mut rows = Vec::new();
            for &table in changed {
                let mut unmatched = other[table].iter().counts();
                for row in &own[table] {
                    match unmatched.get_mut(row) {
                        Some(count @ 1..) => *count -= 1,
                        _ => rows.push((table, row.clone())),
                    }
                }
            }
            rows
        };
        Self { exits, added: only_in(last, first), removed: only_in(first, last), period }
    }

    /// Those that took part.
    pub fn clients(&self) -> Vec<SessionId> {
        self.exits.iter().map(|(client, _)| *client).collect()
    }

    pub fn exit_of(&self, client: SessionId) -> Option<&Exit> {
        self.exits.iter().find(|(own, _)| *own == client).map(|(_, exit)| exit)
    }

    pub fn has_failed(&self, client: SessionId) -> bool {
        self.exit_of(client).is_some_and(|exit| exit.status != Some(0))
    }

    /// Whether some client never ended.
    pub fn is_stuck(&self) -> bool {
        self.exits.iter().any(|(_, exit)| exit.status.is_none())
    }

    pub fn has_failure(&self) -> bool {
        self.exits.iter().any(|(_, exit)| exit.status != Some(0))
    }
}
