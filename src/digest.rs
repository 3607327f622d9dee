//! A hash wide enough to stand for a value: at 128 bits, two that differ do not collide in practice.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::xxh3_128;

/// A value hashes itself a few bytes at a time, and it is quicker to gather those first.
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_128(&self.0) as u64
    }
}

pub fn digest(value: &impl Hash) -> u128 {
    let mut bytes = Bytes(Vec::with_capacity(4096));
    value.hash(&mut bytes);
    xxh3_128(&bytes.0)
}
