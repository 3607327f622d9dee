//! How a statement goes on after a wait, in an engine that has no threads to put to sleep.
//!
//! A statement that must wait simply returns. Later it is run again from its start. Its reads
//! give the same rows, because its snapshot is the same. Every other step (a lock, a write, a
//! number from a sequence) was noted here when it first happened, and is now answered from the
//! notes instead of being done twice. So the second run retraces the first to the point where it
//! stopped, and carries on. A waiting statement is thus plain data, and can be cloned.

use std::sync::Arc;

use itertools::Itertools;

use super::exec::innodb::{Rows, Visit};
use super::exec::{Frame, Place, Stop};
use super::savepoint::Remembered;
use super::version::{CommandNumber, Snapshot, VersionId};
use crate::sql::SqlError;
use crate::sql::access::Access;
use crate::sql::lock::IndexUse;
use crate::sql::protocol::{Draw, Insight, RowChange};
use crate::sql::value::{Row, Value};

#[derive(Clone, Default, Hash)]
pub struct Journal {
    pub steps: Tape<()>,
    pub versions: Tape<Option<VersionId>>,
    pub values: Tape<Value>,
    pub snapshots: Tape<Snapshot>,
    /// How long a list was, so that it can be cut back to that.
    pub lengths: Tape<usize>,
    /// InnoDB reads the newest versions, which a second run would not find again. So it notes
    /// each record that it comes to, what it found there, and what each snapshot showed.
    pub keys: Tape<Option<Row>>,
    pub visits: Tape<Visit>,
    pub rows: Tape<Rows>,
    /// Likewise for a walk in key order: where it went next, and what it found there.
    pub places: Tape<Option<Place>>,
    pub stops: Tape<Option<Stop>>,
    /// The blocks with handlers that a routine has entered.
    attempts: Tape<Attempt>,
    /// The statements that routines have begun, each with its result once it has one.
    inner_statements: Tape<Option<Finished>>,
    /// A deadlock or a timeout that has ended the wait, for a handler to catch.
    pub interruption: Option<SqlError>,
    /// The microseconds that `pg_sleep` has taken, which count towards a statement timeout.
    pub slept: i64,
    /// True from a restart until the step that had to wait is reached again.
    pub retracing: bool,
    /// Where an undo of just this statement begins.
    pub first_command: CommandNumber,

    // What the reply will carry.
    pub writes: Vec<RowChange>,
    pub draws: Vec<Draw>,
    /// The start of the transaction and of the statement, if asked for. They follow the other draws.
    pub start_times: Vec<Draw>,
    pub insights: Vec<Insight>,
    pub indexes_used: Vec<IndexUse>,
    pub committed_first: bool,
    /// `None` unless the request has asked for them.
    pub accesses: Option<Vec<Access>>,
}

#[derive(Clone, Hash)]
pub struct Attempt {
    pub first_command: CommandNumber,
    pub settings: Option<Remembered>,
    /// With the variables as they then were.
    pub caught: Option<(SqlError, Frame)>,
    /// How long each tape and the list of writes were when it began.
    lengths: [usize; TAPES + 1],
}

/// Rows, and how many were returned or changed.
pub type InnerResult = (Arc<[Row]>, u64);

/// A routine's statement is not run twice. Its snapshot shows all that the statement around it has
/// written, and by the time of a wait that may be more than it was.
#[derive(Clone, Hash)]
struct Finished {
    result: InnerResult,
    /// How long each tape and the list of attempts were when it ended.
    lengths: [usize; TAPES + 1],
}

const TAPES: usize = 11;

/// A statement with more accesses than this is taken to access whole tables.
const MOST_ACCESSES: usize = 256;

impl Journal {
    pub fn note(&mut self, access: Access) {
        let Some(accesses) = &mut self.accesses else { return };
        if accesses.len() >= MOST_ACCESSES {
            *accesses = accesses.drain(..).map(Access::widened).unique().collect();
        }
        accesses.push(access);
    }

    pub fn names_versions(&self) -> bool {
        let is_row = |visit: &Visit| matches!(visit, Visit::Row { .. });
        !self.versions.notes.is_empty()
            || !self.rows.notes.is_empty()
            || !self.places.notes.is_empty()
            || !self.stops.notes.is_empty()
            || self.visits.notes.iter().any(is_row)
    }

    pub fn rewind(&mut self) {
        self.tapes().into_iter().for_each(|tape| tape.seek(0));
        self.attempts.seek(0);
        self.retracing = true;
    }

    /// For a statement that starts over. What it has accessed still counts.
    pub fn forget_work(&mut self) {
        let (first_command, accesses) = (self.first_command, self.accesses.take());
        let mut insights = std::mem::take(&mut self.insights);
        insights.retain(|insight| !matches!(insight, Insight::NotRestarted { .. }));
        *self = Self { first_command, accesses, insights, ..Self::default() };
    }

    fn tapes(&mut self) -> [&mut dyn AnyTape; TAPES] {
        [
            &mut self.steps,
            &mut self.versions,
            &mut self.values,
            &mut self.snapshots,
            &mut self.lengths,
            &mut self.keys,
            &mut self.visits,
            &mut self.rows,
            &mut self.places,
            &mut self.stops,
            &mut self.inner_statements,
        ]
    }

    fn lengths_and(&mut self, last: usize) -> [usize; TAPES + 1] {
        let mut lengths = [last; TAPES + 1];
        lengths.iter_mut().zip(self.tapes()).for_each(|(length, tape)| *length = tape.len());
        lengths
    }

    /// Gives its number, and its result if it has finished before. Its notes are then passed over.
    pub fn begin_inner(&mut self) -> (usize, Option<InnerResult>) {
        let known = self.inner_statements.replay();
        if known.is_none() {
            self.inner_statements.record(None);
        }
        let number = self.inner_statements.position - 1;
        let Some(Finished { result, lengths }) = known.flatten() else { return (number, None) };
        self.tapes().into_iter().zip(lengths).for_each(|(tape, length)| tape.seek(length));
        self.attempts.seek(lengths[TAPES]);
        (number, Some(result))
    }

    pub fn finish_inner(&mut self, number: usize, result: InnerResult) {
        let lengths = self.lengths_and(self.attempts.len());
        self.inner_statements.notes[number] = Some(Finished { result, lengths });
    }

    /// Gives its number, which is the same when it is retraced.
    pub fn begin_attempt(
        &mut self,
        first_command: CommandNumber,
        settings: Option<Remembered>,
    ) -> usize {
        if self.attempts.replay().is_none() {
            let lengths = self.lengths_and(self.writes.len());
            self.attempts.record(Attempt { first_command, settings, caught: None, lengths });
        }
        self.attempts.position - 1
    }

    pub fn attempt(&self, number: usize) -> &Attempt {
        &self.attempts.notes[number]
    }

    /// Forgets all that was done in it.
    pub fn fail_attempt(&mut self, number: usize, caught: (SqlError, Frame)) {
        let lengths = self.attempt(number).lengths;
        self.tapes().into_iter().zip(lengths).for_each(|(tape, length)| tape.truncate(length));
        self.writes.truncate(lengths[TAPES]);
        self.attempts.truncate(number + 1);
        self.attempts.notes[number].caught = Some(caught);
    }
}

/// What can be done to a tape without knowing what is on it.
trait AnyTape {
    fn len(&self) -> usize;
    fn seek(&mut self, position: usize);
    fn truncate(&mut self, length: usize);
}

impl<T> AnyTape for Tape<T> {
    fn len(&self) -> usize {
        self.notes.len()
    }

    fn seek(&mut self, position: usize) {
        self.position = position;
    }

    fn truncate(&mut self, length: usize) {
        self.notes.truncate(length);
        self.position = length;
    }
}

#[derive(Clone, Hash)]
pub struct Tape<T> {
    pub notes: Vec<T>,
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
