//! The consistency models of registers.

use crate::check::model::is_same_name;

/// Strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consistency {
    /// Herlihy and Wing (1990).
    Linearizable,
    /// Lamport (1979).
    Sequential,
    /// The causal memory of Ahamad, Neiger, Burns, Kohli and Hutto (1995).
    Causal,
    /// Terry and others (1994).
    Session(Guarantee),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    ReadYourWrites,
    MonotonicReads,
    MonotonicWrites,
    WritesFollowReads,
}

use Consistency::{Causal, Linearizable, Sequential, Session};
use Guarantee::{MonotonicReads, MonotonicWrites, ReadYourWrites, WritesFollowReads};

impl Consistency {
    pub const ALL: [Self; 7] = [
        Linearizable,
        Sequential,
        Causal,
        Session(ReadYourWrites),
        Session(MonotonicReads),
        Session(MonotonicWrites),
        Session(WritesFollowReads),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|model| is_same_name(model.name(), name))
    }

    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn promise(self) -> &'static str {
        self.row().1
    }

    fn row(self) -> (&'static str, &'static str) {
        match self {
            Linearizable => ("linearizable", "one order for all, true to real time"),
            Sequential => ("sequential", "one order for all, true to each client"),
            Causal => ("causal", "nobody sees an effect before its cause"),
            Session(ReadYourWrites) => ("read-your-writes", "a client sees its own writes"),
            Session(MonotonicReads) => ("monotonic-reads", "a client's reads never go back"),
            Session(MonotonicWrites) => ("monotonic-writes", "a client's writes are seen in order"),
            Session(WritesFollowReads) => {
                ("writes-follow-reads", "a write comes with what its writer read")
            }
        }
    }

    pub fn implies(self, other: Self) -> bool {
        self == other || (self < other && !matches!(self, Session(_)))
    }
}
