//! Running a planned statement inside a transaction.
//!
//! A statement locks its tables and takes a [`snapshot`]. It then reads through [`scan`], and for
//! each row that it changes takes a [`row_lock`] and goes to [`store`]. Isolation is decided there.
//!
//! - SQL itself: [`query`], [`select`], [`window`], [`locking_subquery`], [`mod@write`], [`effect`].
//! - Constraints: [`foreign_key`], [`exclusion`], [`deferral`].
//! - Stored code: [`routine`], [`variables`], [`trigger`].
//! - The other databases: [`innodb`], [`walk`], [`stretch`], [`key_lock`], [`restart`].
//! - Outside a query: [`load`], [`mod@reshape`].
//! - Notes for the lab, which change no result: [`access`], [`intent`].

mod access;
mod deferral;
mod effect;
mod exclusion;
mod foreign_key;
pub mod innodb;
mod intent;
pub mod key_lock;
mod load;
mod locking_subquery;
mod query;
mod reshape;
pub mod restart;
mod routine;
pub mod row_lock;
pub mod scan;
mod select;
pub mod snapshot;
pub mod store;
mod stretch;
mod trigger;
mod variables;
pub mod walk;
mod window;
mod write;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::check::Check;
use super::heap::Heap;
use super::journal::{Journal, Tape};
use super::lock::Holder;
use super::lock::queue::{Claim, Tag};
use super::rules::{Family, Reads, Rules};
use super::schema::Schema;
use super::session::Block;
use super::ssi::Danger;
use super::state::State;
use super::transaction::Transaction;
use super::version::{Snapshot, VersionId};
use super::waiting::{Blocked, Until};
use crate::sql::access::{Access, Order};
use crate::sql::catalog::TableId;
use crate::sql::command::{Command, Isolation};
use crate::sql::expr::Source;
use crate::sql::plan::{IfLocked, Plan, TableLock};
use crate::sql::protocol::{Answer, Draw, Insight, Request, Resource, RowRef, SessionId};
use crate::sql::value::Row;
use crate::sql::{SqlError, SqlResult, SqlState};
pub use access::note_wait;
pub use load::{insert_rows, refill};
pub use reshape::{lock_for_alteration, reshape};
pub use stretch::Place;
pub use variables::Frame;
pub use walk::Stop;

/// How many rows one statement may visit or produce. Long values and wide rows count as several,
/// so this bounds memory too.
const MAX_WORK: u64 = 5_000_000;
const BYTES_PER_ROW: usize = 128;
const VALUES_PER_ROW: usize = 8;

/// Why a statement stops early.
pub enum Halt {
    Error(SqlError),
    Wait(Box<Blocked>),
    /// It must start over on account of this row: see [`restart`].
    Restart(RowRef),
}

impl From<SqlError> for Halt {
    fn from(error: SqlError) -> Self {
        Self::Error(error)
    }
}

type Outcome<T> = Result<T, Halt>;

fn wait<T>(until: Until, on: Resource) -> Outcome<T> {
    Err(Halt::Wait(Box::new(Blocked::new(until, on))))
}

/// What lasts for one attempt at a statement, including the queries that its foreign keys and routines run.
pub struct Executor<'a> {
    state: &'a mut State,
    schema: &'a Schema,
    session: SessionId,
    journal: &'a mut Journal,
    pinned: &'a [Draw],
    /// What is to be done when the statement at hand ends.
    events: VecDeque<Check>,
    /// How many routines are under way.
    calls: usize,
    work: u64,
    /// How many steps it has taken that the journal notes.
    acts: usize,
    passed_on: Vec<access::PassedOn>,
    /// False for the checks that a commit runs, which have no statement to start over.
    may_restart: bool,
}

/// One plan being run under one snapshot.
struct Query<'q, 'a> {
    executor: &'q mut Executor<'a>,
    plan: &'q Plan,
    snapshot: Snapshot,
    /// A row that this older snapshot does not see may not be changed: see [`foreign_key`].
    crosscheck: Option<Snapshot>,
    /// Whether a foreign key runs it.
    checks_key: bool,
    /// The row at hand for each source.
    frame: Vec<Bound>,
    /// The rows of subqueries that need to run only once.
    results: Vec<Option<Arc<[Row]>>>,
    /// The newest rows of each recursive query under way.
    working: Vec<(Source, Arc<[Row]>)>,
    /// What each subquery that locks rows has produced.
    locked: BTreeMap<Source, locking_subquery::Produced>,
    /// How many rows the statement's own INSERT, UPDATE or DELETE has changed.
    changed: Option<u64>,
}

#[derive(Clone, Default)]
struct Bound {
    /// `None` on the unmatched side of an outer join.
    row: Option<Row>,
    version: Option<VersionId>,
}

pub fn statement(
    state: &mut State,
    schema: &Schema,
    session: SessionId,
    request: &Request,
    journal: &mut Journal,
) -> Outcome<Answer> {
    let prepared = schema.prepare(&request.sql)?;
    let plan = &prepared.plan;
    let mut executor = Executor::new(state, schema, session, journal);
    executor.pinned = &request.pinned;
    if request.command == Command::LockTable {
        executor.do_once(|executor| {
            executor.txn_mut().command += 1;
            Ok(())
        })?;
        executor.lock_tables(&plan.table_locks, prepared.if_locked)?;
        return Ok(Answer::default());
    }
    executor.may_restart = true;
    let (rows, changed) = loop {
        match executor.run_plan(plan) {
            Err(Halt::Restart(row)) => executor.start_over(Insight::Restarted { row }),
            ran => break ran?,
        }
    };
    // Unless it serves the whole transaction, the snapshot no longer keeps old versions alive.
    let outlasts_statement =
        request.holds.commit || executor.state.sessions[session].block != Block::None;
    if outlasts_statement && executor.rules().reads != Reads::TransactionSnapshot {
        executor.txn_mut().snapshot = None;
    }
    let count = changed.unwrap_or(rows.len() as u64);
    let rows = if prepared.columns.is_some() {
        rows.iter().map(|row| schema.print(row)).collect()
    } else {
        Vec::new()
    };
    Ok(Answer { columns: prepared.columns.clone(), rows, count: Some(count) })
}

fn read_only_error() -> SqlError {
    SqlError::new(SqlState::READ_ONLY, "cannot write or lock rows in a read-only transaction")
}

impl<'a> Executor<'a> {
    pub fn new(
        state: &'a mut State,
        schema: &'a Schema,
        session: SessionId,
        journal: &'a mut Journal,
    ) -> Self {
        Self {
            state,
            schema,
            session,
            journal,
            pinned: &[],
            events: VecDeque::new(),
            calls: 0,
            work: 0,
            acts: 0,
            passed_on: Vec::new(),
            may_restart: false,
        }
    }

    /// Gives the statement's rows, and how many it changed if it is a write.
    fn run_plan(&mut self, plan: &Plan) -> Outcome<(Arc<[Row]>, Option<u64>)> {
        // The order matters after a wait for a table: a transaction's one snapshot is from before
        // it, while a statement's own snapshot is from after.
        self.do_once(Executor::fix_transaction_snapshot)?;
        self.lock_tables(&plan.table_locks, IfLocked::Wait)?;
        if plan.writes && self.txn().is.read_only {
            return Err(read_only_error().into());
        }
        let mut snapshot = self.next_snapshot()?;
        snapshot.dirty = self.rules().reads == Reads::Uncommitted && !plan.writes;
        let ran = Query::new(self, plan, snapshot).run(usize::MAX)?;
        self.handle_events()?;
        Ok(ran)
    }

    fn txn(&self) -> &Transaction {
        self.state.txn(self.session).expect("a statement runs inside a transaction")
    }

    fn txn_mut(&mut self) -> &mut Transaction {
        self.state.sessions[self.session]
            .txn
            .as_mut()
            .expect("a statement runs inside a transaction")
    }

    fn holder(&self) -> Holder {
        Holder { txn: self.txn().id, command: self.txn().command }
    }

    fn heap(&self, table: TableId) -> &Heap {
        self.state.heap(table)
    }

    /// A replica knows nothing of the primary's locks and conflicts. A snapshot is all it has.
    fn rules(&self) -> Rules {
        let asked = self.txn().is.isolation;
        self.schema.rules(match self.state.sessions[self.session].on_replica {
            true => asked.clamp(Isolation::ReadCommitted, Isolation::RepeatableRead),
            false => asked,
        })
    }

    /// Does something that must not happen again when the statement is resumed. See [`Journal`].
    fn once<T: Clone>(
        &mut self,
        tape: fn(&mut Journal) -> &mut Tape<T>,
        step: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        self.acts += 1;
        if let Some(known) = tape(self.journal).replay() {
            return Ok(known);
        }
        self.journal.retracing = false;
        let result = step(self)?;
        tape(self.journal).record(result.clone());
        Ok(result)
    }

    /// The same, for a step that gives no result.
    fn do_once(&mut self, step: impl FnOnce(&mut Self) -> Outcome<()>) -> Outcome<()> {
        self.once(|journal| &mut journal.steps, step)
    }

    fn spend(&mut self, rows: usize) -> SqlResult<()> {
        self.work += rows as u64;
        if self.work > MAX_WORK {
            Err(SqlError::limit(format!(
                "{MAX_WORK} rows handled by one statement, where every {BYTES_PER_ROW} bytes of a value count as a row"
            )))
        } else {
            Ok(())
        }
    }

    fn lock_tables(&mut self, locks: &[(TableId, TableLock)], if_locked: IfLocked) -> Outcome<()> {
        if self.state.sessions[self.session].on_replica {
            return Ok(());
        }
        locks.iter().try_for_each(|&(table, mode)| {
            self.do_once(|executor| executor.lock_table(table, mode, if_locked))
        })
    }

    fn lock_table(&mut self, table: TableId, mode: TableLock, if_locked: IfLocked) -> Outcome<()> {
        let claim = Claim {
            tag: Tag::Table(table),
            session: self.session,
            mode,
            holder: Some(self.holder()),
        };
        self.note_claim(claim);
        if self.state.locks.queues.acquire(claim) {
            Ok(())
        } else if if_locked == IfLocked::Fail {
            let name = &self.schema.catalog.table(table).name;
            let message = format!("could not obtain lock on relation \"{name}\"");
            Err(SqlError::new(SqlState::LOCK_NOT_AVAILABLE, message).into())
        } else {
            wait(Until::Granted, Resource::Table(Some(self.schema.number_of(table))))
        }
    }

    /// Turns SSI's objection into the statement's error.
    fn unless_dangerous(&mut self, verdict: Result<(), Danger>) -> SqlResult<()> {
        verdict.map_err(|Danger { reader, pivot, writer }| {
            self.journal.insights.push(Insight::Dangerous {
                reader: reader.session,
                pivot: pivot.session,
                writer: writer.session,
            });
            SqlError::new(
                SqlState::SERIALIZATION,
                "could not serialize access due to read/write dependencies among transactions",
            )
        })
    }

    pub fn prepare_commit(&mut self) -> Outcome<()> {
        self.run_deferred_checks(|_| true)?;
        if self.state.family == Family::Oracle {
            self.stamp_locked_rows()?;
        }
        let id = self.txn().id;
        if self.notes_accesses() && self.state.ssi.dooms_by_number(id) {
            self.journal.note(Access::Shows(Order::Sessions));
        }
        let verdict = self.state.ssi.prepare_commit(id);
        Ok(self.unless_dangerous(verdict)?)
    }
}
