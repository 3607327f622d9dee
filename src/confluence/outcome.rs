//! What a search has found, as plain data. Tables are numbered in the order of their names.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::resolver::Stake;
use crate::engine::{Identity, SessionId, TableInfo, TextRow};
use crate::scenario::{Scenario, StepId};
use crate::sql::{SqlError, SqlState};

pub struct Confluence {
    pub scenario: Arc<Scenario>,
    pub engine: Identity,
    pub tables: Vec<TableInfo>,
    /// How many merges were checked, and from how many common ancestors.
    pub merges: usize,
    pub ancestors: usize,
    /// The search ends at the first.
    pub diamond: Option<Diamond>,
    /// Why finding none proves nothing. Empty beside a diamond.
    pub doubts: Vec<Doubt>,
    /// What finding none rests on. Empty beside a diamond.
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    NeedsCoordination,
    NoCounterexample,
    Undecided,
}

/// Valid copies of one state, whose merge is not valid.
pub struct Diamond {
    /// What ran between the setup and the common ancestor.
    pub prefix: Vec<Stretch>,
    pub ancestor: Vec<Vec<TextRow>>,
    /// The invariants that were not true of the ancestor either.
    pub broken_before: Vec<usize>,
    pub copies: Vec<Stretch>,
    pub rows: Vec<ChangedRow>,
    pub conflicts: Vec<Conflict>,
    pub merged: Vec<Vec<TextRow>>,
    pub breaches: Vec<Breach>,
}

/// One or more transactions of a session.
#[derive(Clone)]
pub struct Stretch {
    pub session: SessionId,
    /// As they were sent, each with its error.
    pub statements: Vec<(Arc<str>, Option<SqlState>)>,
    /// Whether the session ends with them.
    pub is_last: bool,
}

pub struct ChangedRow {
    pub table: usize,
    pub ancestor: Option<TextRow>,
    /// For each copy.
    pub edits: Vec<Edit>,
    pub merged: Vec<TextRow>,
}

pub enum Edit {
    Untouched,
    Deleted,
    /// With the columns to which it has only added.
    Written {
        row: TextRow,
        counters: Vec<usize>,
    },
}

pub struct Conflict {
    /// An index into the diamond's rows.
    pub row: usize,
    pub stake: Stake,
    pub winners: Vec<SessionId>,
    pub losers: Vec<SessionId>,
}

#[derive(Clone, PartialEq)]
pub enum Breach {
    Constraint(Constraint),
    Invariant { invariant: usize, error: Option<SqlError> },
}

#[derive(Clone, PartialEq)]
pub struct Constraint {
    pub kind: ConstraintKind,
    /// Its own, or else its column's.
    pub name: String,
    pub table: usize,
    pub rows: Vec<TextRow>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ConstraintKind {
    PrimaryKey,
    Unique,
    Exclusion,
    /// An action is a cascade or the like.
    ForeignKey {
        parent: usize,
        has_action: bool,
    },
    Check,
    NotNull,
    /// A sum does not fit its column's type, or a generated column cannot be worked out.
    Range,
}

/// Why a copy does not count.
#[derive(Clone)]
pub enum Flaw {
    Breaks(Breach),
    Assertion(StepId),
    GaveUp,
}

#[derive(Clone)]
pub struct Failure {
    pub step: StepId,
    pub error: SqlError,
}

pub enum Doubt {
    ChangesSchema(StepId),
    /// No two sessions had valid changes to one ancestor.
    NothingMerged,
    /// There is no invariant, and no changed table has a constraint.
    NoRule,
    /// Whenever the session changed something, the copy on which it ended was invalid.
    NeverValid(SessionId, Flaw),
    /// The session committed no change on any copy, and this is a failure that it met.
    NeverWrites(SessionId, Failure),
    LeftOpen(SessionId),
    RefusingTrigger {
        table: usize,
        name: String,
    },
    /// Some diamond had more ways to pick winners than this.
    TooManyConflicts(usize),
    Bound,
    Interrupted,
    InHeading,
    /// What a warning about the scenario leaves in doubt.
    Slip(&'static str),
}

#[derive(Clone)]
pub enum Remark {
    /// A merge has dropped a write to these columns, or with `None`, a write of a whole row.
    Discarded(BTreeSet<(usize, Option<usize>)>),
    /// Several copies have changed a cell of these columns to one value.
    Echoes(BTreeSet<(usize, usize)>),
    UnitedInserts(BTreeSet<usize>),
    NoPrimaryKey(BTreeSet<usize>),
    Triggers(BTreeSet<usize>),
    InvalidCopy(SessionId, Flaw),
    Failed(SessionId, Failure),
    /// These may write, and are in no merge.
    Unmerged(Vec<SessionId>),
    Assertions,
}

impl Confluence {
    pub fn verdict(&self) -> Verdict {
        match (&self.diamond, &self.doubts[..]) {
            (Some(_), _) => Verdict::NeedsCoordination,
            (None, []) => Verdict::NoCounterexample,
            (None, _) => Verdict::Undecided,
        }
    }
}

impl Diamond {
    /// Two copies of which each beats the other in some conflict.
    pub fn mixed_winners(&self) -> Option<[SessionId; 2]> {
        let beats = |a, b| {
            self.conflicts.iter().any(|own| own.winners.contains(&a) && own.losers.contains(&b))
        };
        let sessions = || self.copies.iter().map(|copy| copy.session);
        sessions().find_map(|a| sessions().find(|b| beats(a, *b) && beats(*b, a)).map(|b| [a, b]))
    }
}

impl Breach {
    /// Whether the engine can hold such rows, so that the invariants can be tested on them.
    pub fn can_be_stored(&self) -> bool {
        use ConstraintKind::*;
        !matches!(
            self,
            Self::Constraint(Constraint {
                kind: PrimaryKey | Unique | Exclusion | Range | NotNull,
                ..
            })
        )
    }

    pub fn invariant(&self) -> Option<usize> {
        if let Self::Invariant { invariant, .. } = self { Some(*invariant) } else { None }
    }
}
