//! What sets the five levels apart. Everything else in the engine is common to all.
//!
//! | Level             | Reads from             | Row changed since | Also                    |
//! |-------------------|------------------------|-------------------|-------------------------|
//! | read uncommitted  | the newest versions    | follow and retest |                         |
//! | read committed    | a snapshot a statement | follow and retest |                         |
//! | snapshot          | one snapshot           | fail with 40001   |                         |
//! | SSI               | one snapshot           | fail with 40001   | tracks rw conflicts     |
//! | strict            | the newest commits     | cannot happen     | locks what it has read  |

use crate::sql::command::Isolation;

impl Isolation {
    pub(super) fn reads_uncommitted(self) -> bool {
        self == Self::ReadUncommitted
    }

    /// With one snapshot for all its statements, a transaction cannot build on a newer version
    /// of a row: the first updater wins.
    pub(super) fn keeps_one_snapshot(self) -> bool {
        matches!(self, Self::RepeatableRead | Self::Serializable)
    }

    pub(super) fn tracks_conflicts(self) -> bool {
        self == Self::Serializable
    }

    pub(super) fn locks_predicates(self) -> bool {
        self == Self::Strict
    }
}
