//! The anomalies, under Adya's and Elle's names.

use std::fmt;

/// A cycle's pattern of edges, gravest first. Each is also an instance of the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shape {
    /// Only ww.
    G0,
    /// ww and wr, with at least one wr.
    G1c,
    /// Exactly one rw.
    Single,
    /// Two or more rw, none next to another.
    Nonadjacent,
    /// Two rw in a row. It is the only shape that snapshot isolation allows.
    G2,
}

/// The strongest kind of order, besides data dependencies, that a cycle needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Order {
    Data,
    Process,
    Realtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CycleClass {
    pub order: Order,
    pub shape: Shape,
    /// Whether one of its rw edges is a predicate's.
    pub predicate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Anomaly {
    /// G1a
    AbortedRead,
    /// G1b
    IntermediateRead,
    Cycle(CycleClass),
    LostUpdate,
}

/// Each shape's formal name, and its plain name where nothing more is known of the cycle.
const SHAPES: [(Shape, &str, &str); 5] = [
    (Shape::G0, "G0", "dirty write"),
    (Shape::G1c, "G1c", "circular information flow"),
    (Shape::Single, "G-single", "read skew"),
    (Shape::Nonadjacent, "G-nonadjacent", "long fork"),
    (Shape::G2, "G2", "write skew"),
];

impl Shape {
    pub fn has_rw(self) -> bool {
        self >= Self::Single
    }
}

impl CycleClass {
    /// Every class, in the order in which they are searched for and reported.
    pub fn all() -> impl Iterator<Item = Self> {
        let classes = itertools::iproduct!(
            [Order::Data, Order::Process, Order::Realtime],
            SHAPES,
            [false, true]
        );
        classes
            .map(|(order, (shape, ..), predicate)| Self { order, shape, predicate })
            .filter(|class| class.shape.has_rw() || !class.predicate)
    }

    /// Whether whatever forbids `other` forbids this too.
    pub fn implies(self, other: Self) -> bool {
        self.order <= other.order && self.shape <= other.shape && self.predicate <= other.predicate
    }
}

impl Anomaly {
    pub fn plain_name(self) -> &'static str {
        match self {
            Self::AbortedRead => "aborted read",
            Self::IntermediateRead => "intermediate read",
            Self::LostUpdate => "lost update",
            Self::Cycle(class) if class.order != Order::Data && class.shape.has_rw() => {
                "stale read"
            }
            Self::Cycle(class) if class.predicate => "phantom",
            Self::Cycle(class) => SHAPES[class.shape as usize].2,
        }
    }
}

impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AbortedRead => f.write_str("G1a"),
            Self::IntermediateRead => f.write_str("G1b"),
            Self::LostUpdate => f.write_str("lost-update"),
            Self::Cycle(CycleClass { order, shape, predicate }) => {
                let item = if shape.has_rw() && !predicate { "-item" } else { "" };
                write!(
                    f,
                    "{}{item}{}",
                    SHAPES[*shape as usize].1,
                    ["", "-process", "-realtime"][*order as usize]
                )
            }
        }
    }
}
