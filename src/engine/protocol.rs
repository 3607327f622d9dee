//! What the lab sends to an engine and what it gets back. Values travel as the engine prints them.

use std::sync::Arc;

use crate::sql::command::{Command, Isolation};
use crate::sql::{SqlError, token};

/// Sessions are numbered from zero in the order in which they were opened.
pub type SessionId = usize;
pub type Cell = Option<String>;
pub type TextRow = Vec<Cell>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub sql: Arc<str>,
    pub command: Command,
    /// Whether the result's column types are needed, which costs a server another round trip.
    pub wants_types: bool,
    /// What its sequences gave in an earlier run, and should give again.
    pub pinned: Vec<Draw>,
}

impl Request {
    pub fn new(sql: &str) -> Self {
        let command = Command::of(&token::lex(sql).unwrap_or_default().tokens);
        Self { sql: sql.into(), command, wants_types: false, pinned: Vec::new() }
    }
}

/// A number that a statement took from a sequence or the like, outside any transaction's control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Draw {
    /// Which one, in the engine's own numbering.
    pub counter: usize,
    pub value: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    /// Its nearest PostgreSQL type; empty where unknown.
    pub type_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Answer {
    /// `None` for a statement that returns no result set.
    pub columns: Option<Arc<[Column]>>,
    pub rows: Vec<TextRow>,
    pub count: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Failure {
    pub error: SqlError,
    pub fallout: Fallout,
}

/// What a failed statement takes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fallout {
    Statement,
    /// The transaction accepts nothing more until `ROLLBACK [TO]`.
    Poisoned,
    RolledBack,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub outcome: Result<Answer, Failure>,
    pub writes: Vec<RowChange>,
    pub draws: Vec<Draw>,
    /// Whether pinning `draws` might not reproduce what the statement drew.
    pub draws_uncertain: bool,
    pub insights: Vec<Insight>,
}

impl From<Result<Answer, Failure>> for Reply {
    fn from(outcome: Result<Answer, Failure>) -> Self {
        Self {
            outcome,
            writes: Vec::new(),
            draws: Vec::new(),
            draws_uncertain: false,
            insights: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowChange {
    /// An index into [`Loaded::tables`].
    pub table: usize,
    pub old: Option<TextRow>,
    pub new: Option<TextRow>,
}

/// Why something happened to a statement, where the engine can tell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Insight {
    /// After a wait, it read this newer version of a row and tested it again.
    Rechecked { row: RowRef, still_matches: bool },
    /// It could not change or lock the row, because of a commit that its snapshot does not see.
    FirstUpdaterWon { row: RowRef, winner: SessionId },
    /// Each waited for the next, and the last for the first, which is the victim.
    Deadlock(Vec<(SessionId, Wait)>),
    /// SSI found `reader -rw-> pivot -rw-> writer`.
    Dangerous { reader: SessionId, pivot: SessionId, writer: SessionId },
    /// It was released together with another waiter. A real server lets them race.
    Racy,
    /// The engine has no row locks, so `FOR UPDATE` took its one write lock.
    LockedDatabase,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowRef {
    pub table: usize,
    pub values: TextRow,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wait {
    /// Empty where the engine does not name them.
    pub blockers: Vec<SessionId>,
    pub on: Resource,
    /// The parent or child table, when it is a foreign key's check that waits.
    pub foreign_key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Resource {
    #[default]
    Lock,
    Row(Option<RowRef>),
    /// A unique key that another transaction is inserting or deleting.
    Key(RowRef),
    /// Rows that another transaction has read, under two-phase locking.
    Predicate(RowRef),
    Table(Option<usize>),
    Advisory,
    Database,
    SafeSnapshot,
    Replica,
}

#[derive(Debug)]
pub enum Event {
    Done(SessionId, Reply),
    Waiting(SessionId, Wait),
    Notice(SessionId, String),
}

#[derive(Clone, Debug)]
pub struct SessionSpec<'a> {
    pub name: &'a str,
    /// The level of a plain `BEGIN`, and of statements outside a transaction.
    pub isolation: Isolation,
    pub on_replica: bool,
}

/// The database that a run starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    pub statements: Arc<[Request]>,
    /// The level that the run will use, for engines that must know before they open a database.
    pub isolation: Option<Isolation>,
    pub log_writes: bool,
    pub needs_replica: bool,
    pub uses_clock: bool,
    pub manner: Manner,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Manner {
    /// The lab's own: UTC, and a deadlock's victim is always the session that closed it.
    #[default]
    Lab,
    /// As PostgreSQL's isolationtester runs the spec of this name, with the server's own timing.
    /// With `transcript`, also its time zone, its date style, and sessions that outlast a permutation.
    Tester { spec: String, transcript: bool },
}

#[derive(Clone, Debug, Default)]
pub struct Loaded {
    /// Sorted by name.
    pub tables: Vec<TableInfo>,
    /// One for each statement of the setup.
    pub answers: Vec<Answer>,
    /// Why writes cannot be logged, and how to mend that.
    pub log_gap: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct TableInfo {
    pub name: String,
    pub columns: Vec<String>,
    pub primary_key: Option<Vec<usize>>,
}

/// The setup's statement of this index failed.
#[derive(Debug)]
pub struct SetupFailure(pub usize, pub SqlError);
