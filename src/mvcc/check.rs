//! What a write leaves for constraints and triggers to do, when its statement or its transaction ends.

use super::version::{Snapshot, VersionId};
use crate::sql::catalog::TableId;
use crate::sql::routine::Event;
use crate::sql::value::Row;

/// What a constraint or a trigger has yet to look at.
#[derive(Clone, Hash)]
pub enum Check {
    Key(KeyEvent),
    /// An exclusion constraint's place in the catalog, and a new version.
    Exclusion(usize, VersionId),
    /// An AFTER trigger's place among its table's.
    Trigger(usize, Change),
}

/// What a trigger fires for. With neither row, that is a whole statement.
#[derive(Clone, Hash)]
pub struct Change {
    pub table: TableId,
    pub event: Event,
    /// The columns that an UPDATE sets.
    pub assigned: Vec<usize>,
    pub old: Option<Row>,
    pub new: Option<Row>,
    pub snapshot: Snapshot,
}

/// A change to a row that a foreign key has yet to look at.
#[derive(Clone, Hash)]
pub struct KeyEvent {
    pub foreign_key: usize,
    pub side: Side,
    pub old: Option<Row>,
    pub new: Option<(VersionId, Row)>,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Side {
    Parent,
    Child,
}
