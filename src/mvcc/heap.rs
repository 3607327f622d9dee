//! One table's storage: every version that someone might still see, and the indexes over them.

use super::index::{Index, Mark};
use super::overlay::Overlay;
use super::version::{Version, VersionId};
use crate::sql::value::Row;

#[derive(Clone, Debug, Default)]
pub struct Heap {
    versions: Overlay<VersionId, Stored>,
    indexes: Vec<Index>,
    next: usize,
    /// What `next` was when the setup ended.
    first_new: usize,
}

#[derive(Clone, Debug)]
struct Stored {
    version: Version,
    entries: Vec<(usize, Row)>,
}

impl Heap {
    pub fn with_indexes(count: usize) -> Self {
        Self { indexes: vec![Index::default(); count], ..Self::default() }
    }

    /// Ends the setup. Forks share the versions that it has left.
    pub fn share(&mut self) {
        self.versions.share(|stored| stored.version.first_values = stored.version.values.clone());
        self.indexes.iter_mut().for_each(Index::share);
        self.first_new = self.next;
    }

    /// The first version that a session has made, or will make.
    pub fn first_new(&self) -> VersionId {
        VersionId(self.first_new)
    }

    /// The versions that sessions have made, stamped or removed.
    pub fn changes(&self) -> impl Iterator<Item = (VersionId, Option<&Version>)> {
        self.versions.changes().map(|(id, stored)| (*id, stored.map(|stored| &stored.version)))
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
        for id in Vec::from_iter(self.iter().map(|(id, _)| id)) {
            self.versions.get_mut(&id).into_iter().for_each(|stored| stored.entries.clear());
        }
    }

    pub fn add_entry(&mut self, index: usize, key: Row, id: VersionId) {
        self.indexes[index].insert((key.clone(), id));
        if let Some(stored) = self.versions.get_mut(&id) {
            stored.entries.push((index, key));
        }
    }

    /// The indexes that have an entry for the version, each with its key.
    pub fn entries(&self, id: VersionId) -> &[(usize, Row)] {
        self.versions.get(&id).map_or(&[], |stored| &stored.entries)
    }

    pub fn key_in(&self, index: usize, id: VersionId) -> Option<&Row> {
        self.entries(id).iter().find(|(own, _)| *own == index).map(|(_, key)| key)
    }

    pub fn mark_entry(&mut self, index: usize, id: VersionId, mark: Mark) {
        if let Some(key) = self.key_in(index, id).cloned() {
            self.indexes[index].mark(&(key, id), mark);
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
        self.versions.range(..).map(|(id, stored)| (*id, &stored.version))
    }

    /// The rows as of the last commit.
    pub fn committed(&self) -> impl Iterator<Item = (VersionId, &Version)> {
        self.iter().filter(|(_, version)| version.is_last_committed())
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
        self.get(id).expect("it has not been pruned")
    }
}
