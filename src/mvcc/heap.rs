//! One table's storage: every version that someone might still see, and the indexes over them.

use std::collections::BTreeMap;

use super::index::Index;
use super::version::{Version, VersionId};
use crate::sql::value::Row;

#[derive(Clone, Debug, Default, Hash)]
pub struct Heap {
    versions: BTreeMap<VersionId, Stored>,
    indexes: Vec<Index>,
    next: usize,
}

#[derive(Clone, Debug, Hash)]
struct Stored {
    version: Version,
    entries: Vec<(usize, Row)>,
}

impl Heap {
    pub fn with_indexes(count: usize) -> Self {
        Self { indexes: vec![Index::default(); count], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.versions.len()
    }

    pub fn next_id(&self) -> VersionId {
        VersionId(self.next)
    }

    pub fn append(&mut self, version: Version) -> VersionId {
        let id = self.next_id();
        self.versions.insert(id, Stored { version, entries: Vec::new() });
        self.next += 1;
        id
    }

    pub fn clear_indexes(&mut self, count: usize) {
        self.indexes = vec![Index::default(); count];
        self.versions.values_mut().for_each(|stored| stored.entries.clear());
    }

    pub fn add_entry(&mut self, index: usize, key: Row, id: VersionId) {
        self.indexes[index].insert((key.clone(), id));
        if let Some(stored) = self.versions.get_mut(&id) {
            stored.entries.push((index, key));
        }
    }

    pub fn remove(&mut self, id: VersionId) {
        for (index, key) in self.versions.remove(&id).into_iter().flat_map(|stored| stored.entries)
        {
            self.indexes[index].remove(&(key, id));
        }
    }

    pub fn get(&self, id: VersionId) -> Option<&Version> {
        self.versions.get(&id).map(|stored| &stored.version)
    }

    pub fn get_mut(&mut self, id: VersionId) -> Option<&mut Version> {
        self.versions.get_mut(&id).map(|stored| &mut stored.version)
    }

    pub fn iter(&self) -> impl Iterator<Item = (VersionId, &Version)> {
        self.versions.iter().map(|(id, stored)| (*id, &stored.version))
    }

    /// The rows as of the last commit.
    pub fn committed(&self) -> impl Iterator<Item = (VersionId, &Version)> {
        self.iter().filter(|(_, version)| {
            version.started.commit.is_some()
                && version.ended.is_none_or(|ending| ending.stamp.commit.is_none())
        })
    }

    pub fn index(&self, index: usize) -> &Index {
        &self.indexes[index]
    }

    /// The versions that came after this one, oldest first.
    pub fn successors(&self, id: VersionId) -> impl Iterator<Item = VersionId> {
        std::iter::successors(Some(id), |id| self.get(*id)?.ended?.next).skip(1)
    }
}

impl std::ops::Index<VersionId> for Heap {
    type Output = Version;

    /// For versions that the caller's snapshot or lock keeps from being pruned.
    fn index(&self, id: VersionId) -> &Version {
        &self.versions[&id].version
    }
}
