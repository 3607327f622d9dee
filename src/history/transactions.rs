//! A history of transactions over lists or registers, in flat arrays.

use std::ops::Range;

use super::Outcome;
use super::atom::{Atom, Spellings};

/// An index into [`Transactions::all`].
pub type TxnId = u32;
/// An index into [`Transactions::ops`].
pub type OpId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Workload {
    /// Each key holds a list. A read shows the order of all appends so far
    #[cfg_attr(feature = "cli", value(alias = "elle-list-append"))]
    #[default]
    ListAppend,
    /// Each key holds one value, which a write replaces
    #[cfg_attr(feature = "cli", value(alias = "elle-rw-register"))]
    RwRegister,
}

#[derive(Default)]
pub struct Transactions {
    pub workload: Workload,
    /// In the order in which they ended. Those that never did come last.
    pub all: Vec<Transaction>,
    pub ops: Vec<MicroOp>,
    pub keys: Vec<Atom>,
    pub processes: Vec<Atom>,
    /// Most reads of a key are prefixes of one list, which is kept once.
    pub lists: Vec<Vec<Atom>>,
    pub spellings: Spellings,
}

#[derive(Clone)]
pub struct Transaction {
    pub outcome: Outcome,
    /// An index into [`Transactions::processes`].
    pub process: u32,
    /// The last transaction that its process had committed when it began.
    pub follows: Option<TxnId>,
    /// How many transactions had ended when it began; zero if the history does not say. So
    /// `a < b.began` means that `a` ended before `b` began.
    pub began: TxnId,
    pub ops: Range<OpId>,
    pub line: u32,
    /// Its completion's `:index`, or else its place in the file.
    pub index: i64,
}

#[derive(Clone, Copy)]
pub struct MicroOp {
    pub txn: TxnId,
    /// An index into [`Transactions::keys`].
    pub key: u32,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// A write or an append.
    Write(Atom),
    /// Nil is a register's first state, or an empty list.
    Read(Atom),
    ReadList {
        list: u32,
        length: u32,
    },
    /// A read by a transaction that is not known to have committed.
    Unanswered,
}

impl Workload {
    pub fn name(self) -> &'static str {
        match self {
            Self::ListAppend => "list-append",
            Self::RwRegister => "rw-register",
        }
    }
}

impl Transactions {
    pub fn op(&self, op: OpId) -> MicroOp {
        self.ops[op as usize]
    }

    pub fn txn(&self, txn: TxnId) -> &Transaction {
        &self.all[txn as usize]
    }

    pub fn txn_of(&self, op: OpId) -> &Transaction {
        self.txn(self.op(op).txn)
    }

    /// What a read of a list gave.
    pub fn list(&self, op: OpId) -> &[Atom] {
        match self.op(op).action {
            Action::ReadList { list, length } => &self.lists[list as usize][..length as usize],
            _ => &[],
        }
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.all.iter().filter(|txn| txn.outcome == outcome).count()
    }
}
