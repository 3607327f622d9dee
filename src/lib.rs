//! A transaction isolation anomaly lab. It plays scripted concurrent transactions on its own MVCC
//! engine or on a real database, and explains each anomaly as a cycle.
//!
//! Most of it is the `isolab` command. The library offers one thing, for tests: [`assert_safe`].

mod cancel;
mod check;
mod cli;
mod digest;
mod engine;
mod error;
mod explore;
mod history;
mod lab;
mod mvcc;
mod replicate;
mod report;
mod safety;
mod scenario;
mod sql;
mod stress;
#[cfg(test)]
mod testing;
mod web;

#[doc(hidden)]
pub use cli::main;
pub use safety::assert_safe;

/// The stack of each thread that handles SQL. Syntax trees are walked and dropped by recursion,
/// and a long chain of operators makes a deep one. Memory that is never touched costs nothing.
const STACK_BYTES: usize = 512 << 20;
