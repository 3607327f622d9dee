//! A multi-version SQL engine that behaves as PostgreSQL does, written to be read.
//!
//! An UPDATE never changes a row. It ends one *version* of the row and starts another, and stamps
//! both with its transaction. A reader takes a *snapshot*, which is just the number of commits so
//! far, and sees a version if the snapshot includes its start but not its end.
//!
//! ```text
//! alice: BEGIN; SELECT balance ...      snapshot: 1 commit
//! bob:   UPDATE ... SET balance = 70    commit 2
//!
//!     balance = 100              balance = 70
//!     started: commit 1   --->   started: commit 2
//!     ended:   commit 2          ended:   not yet
//!
//! alice: SELECT balance ...             100 with her old snapshot, 70 with a new one
//! ```
//!
//! So readers never wait for writers. Writers do wait for each other, on row locks. A level is a
//! handful of choices on top of that, and [`level`] lists them. A good order for reading:
//!
//! 1. [`version`]: stamps, snapshots and the visibility rule.
//! 2. [`heap`]: a table's versions and indexes.
//! 3. [`transaction`]: begin, savepoints, commit, abort, and the pruning of dead versions.
//! 4. [`exec::row_lock`]: what a writer does on meeting another writer.
//! 5. [`ssi`]: how snapshots become serializable.
//! 6. [`lock::predicate`]: the other way there, by two-phase locking.
//! 7. [`waiting`] and [`journal`]: how a statement sleeps, deadlocks and resumes.
//!
//! There is no thread, clock or hash order in here. A [`state::State`] is a plain value, and
//! cloning it forks the database.

mod adapter;
mod exec;
mod heap;
mod inspect;
mod journal;
mod level;
mod lock;
mod schema;
mod session;
mod settings;
mod ssi;
mod state;
mod transaction;
mod version;
mod waiting;

pub use adapter::Mvcc;
