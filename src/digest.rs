//! A hash wide enough to stand for a value: at 128 bits, two that differ do not collide in practice.

use std::hash::Hash;

pub fn digest(value: &impl Hash) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest128()
}
