//! The threads on which work is shared out. Where a platform has none, rayon does all of it on the
//! calling thread.

/// The stack of each thread that handles SQL. Syntax trees are walked and dropped by recursion,
/// and a long chain of operators makes a deep one. Memory that is never touched costs nothing.
const STACK_BYTES: usize = 512 << 20;

pub fn builder() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

pub fn pool() -> rayon::ThreadPoolBuilder {
    rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES)
}
