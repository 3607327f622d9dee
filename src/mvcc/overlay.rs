//! An ordered map whose copies share what the setup put in it, and keep only their own changes.
//!
//! It has nothing to do with isolation. It makes a fork cost what the run has written, however
//! large the tables are.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};

#[derive(Clone, Debug)]
pub struct Overlay<K, V> {
    shared: Arc<BTreeMap<K, V>>,
    /// `None` hides a shared entry.
    changes: BTreeMap<K, Option<V>>,
    len: usize,
}

impl<K, V> Default for Overlay<K, V> {
    fn default() -> Self {
        Self { shared: Arc::default(), changes: BTreeMap::new(), len: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> Overlay<K, V> {
    /// Makes all that it holds the part that its copies share.
    pub fn share(&mut self, mut prepare: impl FnMut(&mut V)) {
        let mut shared = Arc::unwrap_or_clone(std::mem::take(&mut self.shared));
        shared.retain(|key, _| !self.changes.contains_key(key));
        let changes = std::mem::take(&mut self.changes).into_iter();
        shared.append(&mut changes.filter_map(|(key, value)| Some((key, value?))).collect());
        shared.values_mut().for_each(&mut prepare);
        self.shared = Arc::new(shared);
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.changes.get(key).map_or_else(|| self.shared.get(key), Option::as_ref)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        match self.shared.get(key) {
            Some(shared) => {
                self.changes.entry(key.clone()).or_insert_with(|| Some(shared.clone())).as_mut()
            }
            None => self.changes.get_mut(key)?.as_mut(),
        }
    }

    /// For a key that it does not hold.
    pub fn insert(&mut self, key: K, value: V) {
        self.len += 1;
        self.changes.insert(key, Some(value));
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let removed = match self.shared.get(key) {
            Some(shared) => {
                self.changes.insert(key.clone(), None).unwrap_or_else(|| Some(shared.clone()))
            }
            None => self.changes.remove(key).flatten(),
        };
        self.len -= usize::from(removed.is_some());
        removed
    }

    pub fn range(&self, keys: impl RangeBounds<K> + Clone) -> impl Iterator<Item = (&K, &V)> {
        self.range_while(keys, |_| true)
    }

    /// Ends at the first key that fails the test, even a hidden one. To go on to the next entry that
    /// shows could mean passing over a whole table of hidden ones.
    pub fn range_while(
        &self,
        keys: impl RangeBounds<K> + Clone,
        is_wanted: impl Fn(&K) -> bool,
    ) -> impl Iterator<Item = (&K, &V)> {
        let both = self
            .shared
            .range(keys.clone())
            .merge_join_by(self.changes.range(keys), |(shared, _), (own, _)| shared.cmp(own));
        let entries = both.map(|entry| match entry {
            EitherOrBoth::Left((key, shared)) => (key, Some(shared)),
            EitherOrBoth::Right((key, own)) | EitherOrBoth::Both(_, (key, own)) => {
                (key, own.as_ref())
            }
        });
        entries
            .take_while(move |(key, _)| is_wanted(key))
            .filter_map(|(key, value)| Some((key, value?)))
    }

    pub fn last_before(&self, end: &K) -> Option<&K> {
        let mut shared = self.shared.range(..end).rev().map(|(key, _)| key);
        let own = self.changes.range(..end).rfind(|(_, value)| value.is_some());
        shared.find(|key| !self.changes.contains_key(key)).max(own.map(|(key, _)| key))
    }

    /// All by which it may differ from the other copies.
    pub fn changes(&self) -> impl Iterator<Item = (&K, Option<&V>)> {
        self.changes.iter().map(|(key, value)| (key, value.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_search_does_not_pass_over_hidden_entries() {
        let (mut overlay, tested) = (Overlay::default(), std::cell::Cell::new(0));
        (0..1000).for_each(|key| overlay.insert(key, ()));
        overlay.share(|_| {});
        (0..999).for_each(|key| _ = overlay.remove(&key));
        let is_wanted = |key: &i32| {
            tested.set(*key);
            *key == 5
        };
        assert_eq!((overlay.range_while(5.., is_wanted).count(), tested.get()), (0, 6));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_behaves_as_a_plain_map(turns in prop::collection::vec((0..7_u8, 0..6_u8), 0..40)) {
            let (mut overlay, mut plain) = (Overlay::default(), BTreeMap::new());
            for (value, (action, key)) in turns.into_iter().enumerate() {
                match action {
                    0 => overlay.share(|_| {}),
                    1 | 2 => prop_assert_eq!(overlay.remove(&key), plain.remove(&key)),
                    _ => match (overlay.get_mut(&key), plain.insert(key, value)) {
                        (Some(known), before) => prop_assert_eq!(Some(std::mem::replace(known, value)), before),
                        (None, _) => overlay.insert(key, value),
                    },
                }
                prop_assert!(overlay.range(key..).eq(plain.range(key..)));
                prop_assert_eq!(overlay.last_before(&key), plain.range(..key).next_back().map(|(key, _)| key));
                prop_assert_eq!((overlay.len(), overlay.get(&key)), (plain.len(), plain.get(&key)));
            }
        }
    }
}
