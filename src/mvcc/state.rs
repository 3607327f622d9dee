//! All that can change while sessions run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use index_vec::IndexVec;

use super::heap::Heap;
use super::lineage::Lineage;
use super::lock::Locks;
use super::rules::Family;
use super::session::Session;
use super::ssi::Ssi;
use super::version::{CommitNumber, VersionId};
use crate::sql::catalog::TableId;
use crate::sql::protocol::SessionId;

#[derive(Clone, Default)]
pub struct State {
    pub family: Family,
    /// By table id. A fork shares each heap until it writes to it.
    pub heaps: Vec<Arc<Heap>>,
    pub commits: CommitNumber,
    /// Versions that a commit has ended, oldest first, until no snapshot can see them.
    pub dying: VecDeque<(CommitNumber, TableId, VersionId)>,
    /// Those of InnoDB's that none can see, but whose records are still in the indexes.
    pub unpurged: Vec<(TableId, VersionId)>,
    pub sessions: IndexVec<SessionId, Session>,
    /// The sessions whose statements wait, in the order in which they began to.
    pub sleepers: Vec<SessionId>,
    pub locks: Locks,
    pub ssi: Ssi,
    /// The value that each sequence hands out next. No rollback touches these.
    pub sequences: Vec<i128>,
    /// Microseconds since the fixed moment at which every run starts. `None` while nothing in
    /// the script can read the clock, so that it does not set equal states apart.
    pub clock: Option<i64>,
    /// Each session has random numbers of its own, so that the order in which they draw makes no difference.
    pub random_draws: BTreeMap<SessionId, u32>,
    /// The last commit that the replica has applied, while it is paused.
    pub replica_paused_at: Option<CommitNumber>,
    /// Kept only by a copy that is to be merged. No statement can see it.
    pub lineage: Option<Arc<Lineage>>,
}

impl State {
    pub fn heap(&self, table: TableId) -> &Heap {
        &self.heaps[table.0]
    }

    pub fn heap_mut(&mut self, table: TableId) -> &mut Heap {
        Arc::make_mut(&mut self.heaps[table.0])
    }

    pub fn advance_clock(&mut self, micros: i64) -> i64 {
        self.clock = self.clock.map(|now| now.saturating_add(micros));
        self.clock.unwrap_or(0)
    }
}
