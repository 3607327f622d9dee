//! An index: an entry for each version of each row, in the order of their keys.
//!
//! It knows nothing of visibility, so whoever follows an entry must still test the version.

use super::overlay::Overlay;
use super::version::VersionId;
use crate::sql::value::{Row, Value};

pub type Entry = (Row, VersionId);

#[derive(Clone, Debug, Default)]
pub struct Index(Overlay<Entry, Mark>);

/// InnoDB marks an entry as deleted when its version ends. PostgreSQL leaves it alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    None,
    Deleted,
}

impl Index {
    pub fn insert(&mut self, entry: Entry) {
        self.0.insert(entry, Mark::None);
    }

    pub fn share(&mut self) {
        self.0.share(|_| {});
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.0.remove(entry);
    }

    pub fn mark(&mut self, entry: &Entry, mark: Mark) {
        if self.0.get(entry).is_some_and(|own| *own != mark) {
            self.0.get_mut(entry).into_iter().for_each(|own| *own = mark);
        }
    }

    /// The entries from this key on.
    pub fn marked_from(&self, key: Row) -> impl Iterator<Item = (&Entry, &Mark)> {
        self.0.range((key, VersionId(0))..)
    }

    pub fn last_before(&self, key: Row) -> Option<&Entry> {
        self.0.last_before(&(key, VersionId(0)))
    }

    /// The entries whose keys begin with `prefix`.
    pub fn matching<'a>(&'a self, prefix: &'a [Value]) -> impl Iterator<Item = &'a Entry> {
        let from = (prefix.into(), VersionId(0));
        self.0.range_while(from.., |(key, _)| key.starts_with(prefix)).map(|(entry, _)| entry)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_prefix_finds_just_its_entries_in_order(keys in prop::collection::vec((0..6_i64, 0..3_i64), 0..12), wanted in 0..6_i64) {
            let mut index = Index::default();
            let mut entries: Vec<Entry> = (0..).zip(&keys).map(|(id, (a, b))| (Row::from([Value::Int(*a), Value::Int(*b)]), VersionId(id))).collect();
            entries.iter().cloned().for_each(|entry| index.insert(entry));
            entries.sort();
            let prefix = [Value::Int(wanted)];
            let found: Vec<&Entry> = index.matching(&prefix).collect();
            prop_assert_eq!(found, entries.iter().filter(|(key, _)| key[0] == prefix[0]).collect::<Vec<_>>());
        }
    }
}
