//! What a copy has changed since the common ancestor, row by row.

use std::collections::BTreeMap;

use crate::engine::SessionId;
use crate::mvcc::lineage::{Birth, CellWrite, Root};
use crate::mvcc::{Database, VersionId};
use crate::sql::catalog::{Index, TableId};
use crate::sql::value::{Row, Value};

/// Rows of different copies are one row if they have the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    /// A row of the ancestor's, in a table without a primary key.
    Inherited(VersionId),
    /// Its key in the unique index of this number.
    Key(usize, Row),
    /// It was inserted, and has nothing by which another copy could mean it too.
    Unshared(SessionId, VersionId),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub old: Option<(VersionId, Row)>,
    pub new: Option<Written>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    pub row: Row,
    /// For each column, since its birth or else since the ancestor.
    pub cell_writes: Vec<CellWrite>,
    /// `None` for an update of the ancestor's row.
    pub birth: Option<Birth>,
}

pub type Changes = BTreeMap<(TableId, Identity), Change>;

/// `None` where the row cannot clash with any other in this index.
pub fn unique_key(database: &Database, index: &Index, row: &[Value]) -> Option<Row> {
    if !index.unique || index.keys.is_empty() {
        return None;
    }
    // A row whose key cannot be worked out fails the check of constraints.
    index.key_of(row, database.locale()).ok()?.filter(|key| index.must_be_unique(key))
}

pub fn between(ancestor: &Database, copy: &Database, session: SessionId) -> Changes {
    let mut changes = Changes::new();
    for &table in ancestor.table_ids().iter().filter(|table| !ancestor.shares(copy, **table)) {
        let indexes = &ancestor.catalog().table(table).indexes;
        let key = |index: usize, row: &Row| {
            unique_key(ancestor, &indexes[index], row).map(|key| Identity::Key(index, key))
        };
        let primary_key = |row: &Row| key(indexes.iter().position(|index| index.primary)?, row);
        // Without a primary key, only an upsert says which other row it would be.
        let upsert_key = |Birth { row, upsert }: &Birth| {
            let arbiters = upsert.as_ref()?.arbiters.clone();
            let arbiters = arbiters.unwrap_or_else(|| (0..indexes.len()).collect());
            arbiters.into_iter().find_map(|index| key(index, row))
        };

        let mut gone: BTreeMap<VersionId, &Row> = ancestor.rows(table).collect();
        let fresh = Vec::from_iter(copy.rows(table).filter(|(id, _)| gone.remove(id).is_none()));
        for (id, row) in gone {
            let identity = primary_key(row).unwrap_or(Identity::Inherited(id));
            changes.entry((table, identity)).or_default().old = Some((id, row.clone()));
        }
        for (id, row) in fresh {
            let descent = copy.descent(table, id);
            let root = descent.map(|descent| &descent.root);
            let identity = primary_key(row).or_else(|| match root? {
                Root::Inherited(old) => Some(Identity::Inherited(*old)),
                Root::Inserted(birth) => upsert_key(birth),
            });
            let identity = identity.unwrap_or(Identity::Unshared(session, id));
            let change = changes.entry((table, identity)).or_default();
            let written = |birth, cell_writes: &[CellWrite]| Written {
                row: row.clone(),
                cell_writes: cell_writes.into(),
                birth,
            };
            change.new = Some(match descent.map(|descent| (&descent.root, &descent.cell_writes)) {
                Some((Root::Inherited(old), cell_writes))
                    if change.old.as_ref().is_some_and(|(own, _)| own == old) =>
                {
                    written(None, cell_writes)
                }
                Some((Root::Inserted(birth), cell_writes))
                    if primary_key(&birth.row) == primary_key(row) =>
                {
                    written(Some(Birth::clone(birth)), cell_writes)
                }
                // It has moved here from another key.
                _ => written(
                    Some(Birth { row: row.clone(), upsert: None }),
                    &vec![CellWrite::Kept; row.len()],
                ),
            });
        }
    }
    changes
}
