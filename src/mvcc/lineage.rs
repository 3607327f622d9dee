//! Where each version has come from since a database was copied, and how each cell was written.
//!
//! A value of 7 does not show whether it was `n + 2` or `7`, and merging two copies must know.
//! The notes hang on versions, so what is rolled back takes its notes with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::database::Database;
use super::exec;
use super::key::is_same;
use super::version::VersionId;
use crate::sql::SqlResult;
use crate::sql::catalog::{Catalog, TableId};
use crate::sql::protocol::{SessionId, TextRow};
use crate::sql::value::{Locale, Row, Value};

/// How a cell was written. Of several writes, the greatest tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellWrite {
    Kept,
    Added,
    Assigned,
}

/// What a statement is about to do to a cell. MySQL may do several, and the greatest tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    /// `n = n + k`
    Add,
    /// Any other function of the cell itself. It is no write if the cell stays as it is.
    Derive,
    Assign,
}

/// What an insert would have done to an equal row that was there before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upsert {
    /// The unique indexes whose conflicts it handles. `None` is all of them.
    pub arbiters: Option<Vec<usize>>,
    pub assigned: Vec<usize>,
    /// Each counter, with what it would have become.
    pub counted: Vec<(usize, Value)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Birth {
    pub row: Row,
    pub upsert: Option<Upsert>,
}

#[derive(Clone, Debug)]
pub enum Root {
    /// The version that the row had when the database was copied.
    Inherited(VersionId),
    Inserted(Arc<Birth>),
}

#[derive(Clone, Debug)]
pub struct Descent {
    pub root: Root,
    /// For each column, since the root.
    pub cell_writes: Vec<CellWrite>,
}

#[derive(Clone, Default)]
pub struct Lineage {
    descents: BTreeMap<(TableId, VersionId), Descent>,
    updates: BTreeMap<(TableId, VersionId), Vec<(usize, Intent)>>,
    inserts: BTreeMap<TableId, Option<Upsert>>,
}

impl Lineage {
    pub(super) fn expect_update(&mut self, row: (TableId, VersionId), set: Vec<(usize, Intent)>) {
        self.updates.insert(row, set);
    }

    pub(super) fn expect_insert(&mut self, table: TableId, upsert: Option<Upsert>) {
        self.inserts.insert(table, upsert);
    }

    /// A cell that changes unannounced, by a trigger or a cascade, has been assigned.
    pub(super) fn note(
        &mut self,
        table: TableId,
        old: Option<(VersionId, &Row)>,
        (id, new): (VersionId, &Row),
    ) {
        let rooted = |root| Descent { root, cell_writes: vec![CellWrite::Kept; new.len()] };
        let descent = if let Some((old_id, old)) = old {
            let set = self.updates.remove(&(table, old_id)).unwrap_or_default();
            let known = self.descents.get(&(table, old_id)).cloned();
            let mut descent = known.unwrap_or_else(|| rooted(Root::Inherited(old_id)));
            for (at, write) in descent.cell_writes.iter_mut().enumerate() {
                let intent = set.iter().filter(|(own, _)| *own == at).map(|own| own.1).max();
                *write = (*write).max(match intent {
                    Some(Intent::Assign) => CellWrite::Assigned,
                    _ if is_same(&old[at], &new[at]) => CellWrite::Kept,
                    Some(Intent::Add) if !new[at].is_null() => CellWrite::Added,
                    _ => CellWrite::Assigned,
                });
            }
            descent
        } else {
            let upsert = self.inserts.remove(&table).flatten();
            rooted(Root::Inserted(Arc::new(Birth { row: new.clone(), upsert })))
        };
        self.descents.insert((table, id), descent);
    }
}

/// A database as one of several copies.
impl Database {
    /// From here on, each new version has a [`Descent`] that goes back to the present rows.
    pub fn start_lineage(&mut self) {
        self.state.lineage = Some(Arc::default());
    }

    pub fn descent(&self, table: TableId, version: VersionId) -> Option<&Descent> {
        self.state.lineage.as_ref()?.descents.get(&(table, version))
    }

    pub fn catalog(&self) -> &Catalog {
        &self.schema.catalog
    }

    pub fn locale(&self) -> &Locale {
        &self.schema.locale
    }

    /// In the order of [`Self::tables`].
    pub fn table_ids(&self) -> &[TableId] {
        &self.schema.listed
    }

    /// Its place among [`Self::table_ids`].
    pub fn number_of(&self, table: TableId) -> usize {
        self.schema.number_of(table)
    }

    pub fn print(&self, row: &[Value]) -> TextRow {
        self.schema.print(row)
    }

    pub fn rows(&self, table: TableId) -> impl Iterator<Item = (VersionId, &Row)> {
        self.state.heap(table).committed().map(|(id, version)| (id, &version.values))
    }

    /// True only if neither fork has written to the table since they parted.
    pub fn shares(&self, other: &Self, table: TableId) -> bool {
        Arc::ptr_eq(&self.state.heaps[table.0], &other.state.heaps[table.0])
    }

    /// Takes up the sequences and the clock where another fork has left them.
    pub fn take_counters_from(&mut self, other: &Self) {
        self.state.sequences.clone_from(&other.state.sequences);
        self.state.clock = other.state.clock;
    }

    /// Rolls back what a session has left open.
    pub fn roll_back(&mut self, session: SessionId) {
        self.state.abort(session);
    }

    /// Frees the locks that other sessions hold beyond their transactions, which no copy would know of.
    pub fn release_locks_of_others(&mut self, session: SessionId) {
        for other in self.state.sessions.indices().filter(|other| *other != session) {
            self.state.locks.queues.release_session_locks(other);
        }
    }

    /// Closes all sessions, and takes rows out and puts rows in. No trigger or cascade follows.
    pub fn exchange_rows(
        &mut self,
        removed: impl Iterator<Item = (TableId, VersionId)>,
        added: Vec<(TableId, Row)>,
    ) -> SqlResult<()> {
        self.state.lineage = None;
        self.keep_one_session();
        removed.for_each(|(table, version)| self.state.heap_mut(table).remove(version));
        exec::insert_rows(&mut self.state, &self.schema, added)
    }
}
