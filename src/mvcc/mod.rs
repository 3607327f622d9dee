//! A multi-version SQL engine that behaves as PostgreSQL or as InnoDB does, and models Oracle and
//! SQL Server. It is written to be read.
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
//! So a reader with a snapshot never waits for a writer. Writers do wait for each other, on row
//! locks. Had alice tried to change the row as well, she would have found its version ended by a
//! commit that her snapshot lacks. She can then go on with the newer version, as read committed
//! does, or fail, as snapshot isolation does. And had she changed *another* row because of what she
//! read, no lock would have noticed. That is write skew, and stopping it takes a record of what was read.
//!
//! So a level is its answers to three questions. Which snapshot does a read use? What does a write
//! do about a row that has changed? What record does a read leave? The scripts in `transcripts/`
//! play each case, with the versions and locks after every step. A good order for reading the code:
//!
//! 1. [`version`]: stamps, snapshots and the visibility rule.
//! 2. [`rules`]: each level's answers.
//! 3. [`heap`] and [`index`]: a table's versions, and the ways to find them.
//! 4. [`transaction`]: begin, commit, abort, and the pruning of dead versions.
//! 5. [`exec::snapshot`], [`exec::scan`] and [`exec::store`]: taking a snapshot, reading, writing.
//! 6. [`exec::row_lock`]: what a writer does on meeting another writer.
//! 7. [`ssi`]: how snapshots become serializable.
//! 8. [`lock::predicate`]: the other way there, by two-phase locking.
//! 9. [`waiting`] and [`journal`]: how a statement sleeps, deadlocks and resumes.
//! 10. [`innodb`]: the same versions under another kind of lock.
//! 11. [`oracle`] and [`sqlserver`]: statements that start over, and the textbook's locking levels.
//!
//! To follow one statement, start at [`database`], which hands it to its [`session`], and that to
//! [`exec`]. All that they change is in [`state`]. A first reading can pass the rest by:
//!
//! | Modules                                | For                                    |
//! |----------------------------------------|----------------------------------------|
//! | [`schema`], [`setup`], [`migration`]   | Tables, and changes to them            |
//! | [`key`], [`check`]                     | Constraints and triggers               |
//! | [`savepoint`], [`settings`]            | `SAVEPOINT` and `SET`                  |
//! | [`inspect`], [`inside`], [`explain`]   | Showing versions, locks and waits      |
//! | [`overlay`], [`fingerprint`]           | Making forks cheap, and comparing them |
//! | [`what_if`], [`lineage`]               | The lab's dependency edges, and merges |
//!
//! No thread, real clock or hash order affects a result. A [`Database`] is a plain value, and cloning
//! it forks the database. Of the rest of the lab it needs only [`crate::sql`] and [`crate::digest`].

mod check;
mod database;
mod exec;
mod explain;
mod fingerprint;
mod heap;
mod index;
mod innodb;
pub mod inside;
mod inspect;
mod journal;
mod key;
pub mod lineage;
mod lock;
mod migration;
mod oracle;
mod overlay;
mod rules;
mod savepoint;
mod schema;
mod session;
mod settings;
mod setup;
mod sqlserver;
mod ssi;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod version;
mod waiting;
mod what_if;

pub use database::Database;
pub use key::is_same;
pub use rules::{INNODB, ORACLE, POSTGRES, SQL_SERVER, Vendor};
pub use version::VersionId;
