//! Predicate locks, for strict two-phase locking (Eswaran, Gray, Lorie and Traiger, 1976).
//!
//! A read locks its WHERE clause, not just the rows that it found. Until the reader ends, nobody
//! may write a row that matches before or after the change, so no phantom can appear. In turn a
//! read waits for any uncommitted change to a matching row. What a transaction has read is thus
//! still true when it commits, and the order of commits is a serial order.

use super::super::version::TxnId;
use super::Holder;
use crate::sql::catalog::TableId;
use crate::sql::expr::{Expr, OneRow, Source};
use crate::sql::value::{Locale, Row};

#[derive(Clone, PartialEq, Hash)]
pub enum Predicate {
    /// The rows that pass the filter, given these rows of the tables joined to it.
    Matching { filter: Vec<Expr>, others: Vec<(Source, Option<Row>)> },
    /// The one row that a unique index ran into.
    Exactly(Row),
}

impl Predicate {
    pub fn covers(&self, row: &Row, locale: &Locale) -> bool {
        match self {
            // A row that makes the filter fail with an error would change the reader's result too.
            Self::Matching { filter, others } => {
                Expr::all_hold(filter, &mut OneRow { row, others, locale }).unwrap_or(true)
            }
            Self::Exactly(locked) => locked == row,
        }
    }
}

#[derive(Clone, Default, Hash)]
pub struct PredicateLocks(Vec<(TxnId, TableId, Predicate)>);

impl PredicateLocks {
    pub fn grant(&mut self, txn: TxnId, table: TableId, predicate: Predicate) {
        let (end, lock) =
            (self.0.partition_point(|(other, ..)| *other <= txn), (txn, table, predicate));
        if end == 0 || self.0[end - 1] != lock {
            self.0.insert(end, lock);
        }
    }

    /// The other transactions whose reads this row would disturb.
    pub fn readers_of(
        &self,
        table: TableId,
        row: &Row,
        writer: TxnId,
        locale: &Locale,
    ) -> Vec<Holder> {
        let covering = self.0.iter().filter(|(txn, locked, predicate)| {
            *txn != writer && *locked == table && predicate.covers(row, locale)
        });
        // No savepoint reaches back to statement zero, and none may free a read.
        covering.map(|(txn, ..)| Holder { txn: *txn, command: 0 }).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = (TxnId, TableId)> {
        self.0.iter().map(|(txn, table, _)| (*txn, *table))
    }

    pub fn release(&mut self, txn: TxnId) {
        self.0.retain(|(holder, ..)| *holder != txn);
    }
}
