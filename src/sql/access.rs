//! What a statement has read, written and locked, and which of those cannot swap places.
//!
//! Two statements with no conflicting accesses give the same results in either order, and leave
//! states that nothing can tell apart. A search therefore needs only one of the two orders. An
//! access may say more than was so, which only costs time. It must never say less.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::expr::Comparison;
use super::plan::TableLock;
use super::value::{Row, Value};

/// Tables are numbered as in [`super::protocol::RowChange`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// It looked for the rows that pass these tests, whether or not there were any.
    Search {
        table: usize,
        tests: Arc<[ColumnTest]>,
        /// Whether a change matters to it before that commits, as to a unique check or a dirty read.
        sees_pending: bool,
    },
    /// It made or ended a version with these values, or took that back.
    Write(Target),
    /// It made such a write visible to new snapshots.
    Commit(Target),
    /// It took a lock, tried to, or gave one up.
    Lock(Lockable, TableLock),
    /// It moved a sequence or the clock, numbered as in [`super::protocol::Draw`].
    Counter(usize),
    /// It conflicts with nothing itself, but makes other accesses conflict.
    Shows(Order),
    Anything,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub table: usize,
    /// `None` for any row.
    pub row: Option<Row>,
}

/// It holds if the column compares so with one of the values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ColumnTest {
    pub column: usize,
    pub comparison: Comparison,
    pub values: Row,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lockable {
    Table(usize),
    /// By the values that the row began with.
    Row(Target),
    /// One of a table's indexes, as SSI sees it: a search marks it, and a new entry meets the mark.
    Index(usize, usize),
    /// `None` for any key.
    Advisory(Option<(i64, Option<i64>)>),
    /// Whether any other session has a transaction under way.
    OthersUnderWay,
    /// Whether all other sessions have finished.
    OthersFinished,
}

/// An order that usually makes no difference, and that a statement has been able to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Order {
    /// In which a table's rows are stored or sorted.
    Rows(usize),
    /// In which different sessions added versions to a table.
    NewRows(usize),
    /// In which sessions came to share the lock on one of a table's rows.
    Holders(usize),
    /// In which the sessions are numbered.
    Sessions,
}

pub type Orders = BTreeSet<Order>;

impl Target {
    fn may_be(&self, other: &Self) -> bool {
        self.table == other.table
            && self.row.as_ref().zip(other.row.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

impl ColumnTest {
    fn holds(&self, row: &Row) -> bool {
        // A NULL fails no test outright, and the conditions after that one are still worked out.
        row.get(self.column).is_none_or(|own| {
            own.is_null()
                || self
                    .values
                    .iter()
                    .any(|value| value.is_null() || self.comparison.holds(own.cmp(value)))
        })
    }
}

impl Access {
    pub fn whole_table(table: usize, sees_pending: bool) -> Self {
        Self::Search { table, tests: Arc::default(), sees_pending }
    }

    pub fn order(&self) -> Option<Order> {
        if let Self::Shows(order) = self { Some(*order) } else { None }
    }

    /// What its transaction's commit does on its account.
    pub fn committed(&self) -> Option<Self> {
        match self {
            Self::Write(target) => Some(Self::Commit(target.clone())),
            _ => self.is_held().then(|| self.clone()),
        }
    }

    /// Whether others may have to wait until its transaction lets go.
    pub fn is_held(&self) -> bool {
        match self {
            Self::Search { sees_pending, .. } => *sees_pending,
            Self::Write(_) | Self::Commit(_) | Self::Lock(..) | Self::Anything => true,
            Self::Counter(_) | Self::Shows(_) => false,
        }
    }

    /// The same for every row of its table.
    pub fn widened(self) -> Self {
        let any = |target: Target| Target { row: None, ..target };
        match self {
            Self::Search { table, sees_pending, .. } => Self::whole_table(table, sees_pending),
            Self::Write(target) => Self::Write(any(target)),
            Self::Lock(Lockable::Row(target), mode) => Self::Lock(Lockable::Row(any(target)), mode),
            Self::Lock(Lockable::Advisory(_), mode) => Self::Lock(Lockable::Advisory(None), mode),
            other => other,
        }
    }

    pub fn with_values(&self, change: impl Fn(&Value) -> Value) -> Self {
        let row = |row: &Row| row.iter().map(&change).collect();
        let target =
            |target: &Target| Target { table: target.table, row: target.row.as_ref().map(row) };
        match self {
            Self::Search { table, tests, sees_pending } => Self::Search {
                table: *table,
                tests: tests
                    .iter()
                    .map(|test| ColumnTest { values: row(&test.values), ..*test })
                    .collect(),
                sees_pending: *sees_pending,
            },
            Self::Write(own) => Self::Write(target(own)),
            Self::Lock(Lockable::Row(own), mode) => Self::Lock(Lockable::Row(target(own)), *mode),
            other => other.clone(),
        }
    }

    pub fn conflicts_with(&self, other: &Self, shown: &Orders) -> bool {
        self.is_disturbed_by(other, shown) || other.is_disturbed_by(self, shown)
    }

    fn is_disturbed_by(&self, other: &Self, shown: &Orders) -> bool {
        match (self, other) {
            (Self::Search { table, tests, sees_pending: true }, Self::Write(target))
            | (Self::Search { table, tests, .. }, Self::Commit(target)) => {
                *table == target.table
                    && target
                        .row
                        .as_ref()
                        .is_none_or(|row| tests.iter().all(|test| test.holds(row)))
            }
            // Two writes to one row have both locked it, and two of one key have both searched for it.
            (Self::Write(own), Self::Write(theirs)) => {
                own.table == theirs.table && shown.contains(&Order::NewRows(own.table))
            }
            (Self::Lock(own, mode), Self::Lock(theirs, their_mode)) => {
                let excludes = mode.conflicts_with(*their_mode);
                match (own, theirs) {
                    (Lockable::Row(own), Lockable::Row(theirs)) => {
                        own.may_be(theirs)
                            && (excludes || shown.contains(&Order::Holders(own.table)))
                    }
                    (Lockable::Advisory(None), Lockable::Advisory(_)) => excludes,
                    _ => excludes && own == theirs,
                }
            }
            (Self::Counter(own), Self::Counter(theirs)) => own == theirs,
            _ => *self == Self::Anything,
        }
    }

    /// Only accesses that agree in this can conflict, `Anything` aside.
    fn subject(&self) -> Option<(usize, bool)> {
        match self {
            Self::Search { table, .. }
            | Self::Write(Target { table, .. })
            | Self::Commit(Target { table, .. }) => Some((*table, false)),
            Self::Lock(
                Lockable::Table(table)
                | Lockable::Index(table, _)
                | Lockable::Row(Target { table, .. }),
                _,
            ) => Some((*table, true)),
            _ => None,
        }
    }
}

/// For each two of some sets of accesses, whether they conflict.
#[derive(Clone, Default, PartialEq)]
pub struct Conflicts {
    count: usize,
    pairs: Vec<bool>,
}

impl Conflicts {
    /// Each access comes with the number of its set.
    pub fn among(
        count: usize,
        accesses: impl IntoIterator<Item = (usize, Access)>,
        shown: &Orders,
    ) -> Self {
        let mut conflicts = Self { count, pairs: vec![false; count * count] };
        let mut sets: FxHashMap<Access, Vec<usize>> = FxHashMap::default();
        for (set, access) in accesses {
            sets.entry(access).or_default().push(set);
        }
        for own in sets.values_mut() {
            own.sort_unstable();
            own.dedup();
        }
        for set in sets.remove(&Access::Anything).unwrap_or_default() {
            (0..count).for_each(|other| conflicts.add(set, other));
        }
        let mut add_all = |own: &[usize], theirs: &[usize]| {
            own.iter().cartesian_product(theirs).for_each(|(a, b)| conflicts.add(*a, *b))
        };
        for (_, alike) in sets.iter().into_group_map_by(|(access, _)| access.subject()) {
            // There may be many writes, and their values play no part among themselves.
            let is_change =
                |access: &Access| matches!(access, Access::Write(_) | Access::Commit(_));
            for (access, own) in alike.iter().filter(|(access, _)| !is_change(access)) {
                let rivals = alike.iter().filter(|(other, _)| access.is_disturbed_by(other, shown));
                rivals.for_each(|(_, theirs)| add_all(own, theirs));
            }
            let ordered = alike
                .iter()
                .filter(|(access, _)| is_change(access) && access.is_disturbed_by(access, shown));
            let writers = ordered.flat_map(|(_, own)| *own).copied().unique().collect_vec();
            add_all(&writers, &writers);
        }
        conflicts
    }

    pub fn add(&mut self, a: usize, b: usize) {
        self.pairs[a * self.count + b] = true;
        self.pairs[b * self.count + a] = true;
    }

    pub fn between(&self, a: usize, b: usize) -> bool {
        self.pairs[a * self.count + b]
    }

    pub fn of(&self, set: usize) -> impl Iterator<Item = usize> {
        self.pairs[set * self.count..][..self.count].iter().positions(|conflicts| *conflicts)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_access() -> impl Strategy<Value = Access> {
        (0..40_u8, 0..2_usize, 0..4_i64, any::<bool>()).prop_map(|(kind, table, n, flag)| {
            let values = Row::from([Value::Int(n)]);
            let target = Target { table, row: (n > 0).then(|| values.clone()) };
            let mode = if flag { TableLock::Share } else { TableLock::Exclusive };
            let test = ColumnTest { column: 0, comparison: Comparison::Equal, values };
            match kind / 5 {
                _ if kind == 0 => Access::Anything,
                0 | 1 => Access::Search { table, tests: [test].into(), sees_pending: flag },
                2 => Access::Write(target),
                3 => Access::Commit(target),
                4 => Access::Lock(Lockable::Row(target), mode),
                5 => Access::Lock(Lockable::Advisory((n > 0).then_some((n, None))), mode),
                6 => Access::Lock(Lockable::Table(table), mode),
                _ => Access::Counter(table),
            }
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_table_of_conflicts_agrees_with_each_pair(accesses in prop::collection::vec(any_access(), 0..12), shows: bool) {
            let shown = [Order::NewRows(0), Order::Holders(1)].into_iter().filter(|_| shows).collect();
            let conflicts = Conflicts::among(accesses.len(), accesses.iter().cloned().enumerate(), &shown);
            for [(a, one), (b, other)] in accesses.iter().enumerate().array_combinations() {
                prop_assert_eq!(conflicts.between(a, b), one.conflicts_with(other, &shown));
                prop_assert!(!conflicts.between(a, b) || one.clone().widened().conflicts_with(other, &shown));
            }
        }
    }
}
