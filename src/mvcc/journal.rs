//! How a statement goes on after a wait, in an engine that has no threads to put to sleep.
//!
//! A statement that must wait simply returns. Later it is run again from its start. Its reads
//! give the same rows, because its snapshot is the same. Every other step (a lock, a write, a
//! number from a sequence) was noted here when it first happened, and is now answered from the
//! notes instead of being done twice. So the second run retraces the first to the point where it
//! stopped, and carries on. A waiting statement is thus plain data, and can be cloned.

use super::version::{Snapshot, VersionId};
use crate::sql::protocol::{Draw, Insight, RowChange};
use crate::sql::value::Value;

#[derive(Clone, Default, Hash)]
pub struct Journal {
    pub steps: Tape<()>,
    pub versions: Tape<Option<VersionId>>,
    pub values: Tape<Value>,
    pub snapshots: Tape<Snapshot>,
    pub draw_counts: Tape<usize>,
    /// True from a restart until the step that had to wait is reached again.
    pub retracing: bool,

    // What the reply will carry.
    pub writes: Vec<RowChange>,
    pub draws: Vec<Draw>,
    /// The start of the transaction and of the statement, if asked for. They follow the other draws.
    pub start_times: Vec<Draw>,
    pub insights: Vec<Insight>,
}

impl Journal {
    pub fn rewind(&mut self) {
        (
            self.steps.position,
            self.versions.position,
            self.values.position,
            self.snapshots.position,
            self.draw_counts.position,
        ) = (0, 0, 0, 0, 0);
        self.retracing = true;
    }
}

#[derive(Clone, Hash)]
pub struct Tape<T> {
    notes: Vec<T>,
    position: usize,
}

impl<T> Default for Tape<T> {
    fn default() -> Self {
        Self { notes: Vec::new(), position: 0 }
    }
}

impl<T: Clone> Tape<T> {
    pub fn replay(&mut self) -> Option<T> {
        let note = self.notes.get(self.position)?.clone();
        self.position += 1;
        Some(note)
    }

    pub fn record(&mut self, note: T) {
        self.notes.push(note);
        self.position += 1;
    }
}
