//! What playing and judging a scenario leaves behind, for the reports.

use std::sync::Arc;

use super::{Graph, Replay, Trace};
use crate::engine::{Identity, Inside, Level, SessionId, TableInfo, TextRow};
use crate::scenario::Scenario;

/// One scenario, played on one engine at one level, and judged.
pub struct Run {
    pub scenario: Arc<Scenario>,
    pub engine: Identity,
    pub level: &'static Level,
    pub tables: Vec<TableInfo>,
    /// The rows that the setup made.
    pub initial: Vec<Vec<TextRow>>,
    pub trace: Trace,
    /// One for each step.
    pub frames: Vec<Frame>,
    /// The engine once all waits are over and open transactions are rolled back.
    pub last_inside: Option<Inside>,
    pub ending: Ending,
    pub replay: Replay,
    /// The like verdict on whole requests, where some request has several transactions.
    pub atomicity: Option<Replay>,
    pub graph: Graph,
    /// Where a rule broke in a serializable run: what the sessions do one after another.
    pub serially: Option<Serially>,
    /// After an abort by SSI: the same schedule without SSI, which shows whether it was needed.
    pub without_ssi: Option<Box<Run>>,
}

pub struct Serially {
    /// The first order of whole sessions that breaks the same rule.
    pub breaks_as: Option<Vec<SessionId>>,
    /// Whether the other orders that were tried agree with it, or with there being none.
    pub is_unanimous: bool,
    pub tried_all: bool,
}

/// How things stood once a step was due and the engine had settled.
pub struct Frame {
    /// How much of the timeline had passed.
    pub moments: usize,
    pub inside: Option<Inside>,
}

/// The final state, and what the invariants say of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ending {
    /// Each table's rows, sorted.
    pub rows: Vec<Vec<TextRow>>,
    pub invariants_hold: Vec<bool>,
}
