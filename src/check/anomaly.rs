//! The anomalies, under Adya's and Elle's names.

use std::fmt;

use itertools::Itertools;

use super::{Edge, EdgeKind};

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
    GarbageRead,
    DuplicateElements,
    CyclicVersions,
    IncompatibleOrder,
    DirtyUpdate,
    FutureRead,
    AbortedRead,
    IntermediateRead,
    Cycle(CycleClass),
    LostUpdate,
    Internal,
}

/// The anomalies that are no cycle: the formal name, the plain one, and the cycle that it is as
/// grave as. Whatever forbids that cycle forbids it too.
const OTHERS: [(Anomaly, &str, &str, Option<Shape>); 10] = [
    (Anomaly::GarbageRead, "garbage-read", "a value that nobody wrote", Some(Shape::G0)),
    (
        Anomaly::DuplicateElements,
        "duplicate-elements",
        "one append, applied twice",
        Some(Shape::G0),
    ),
    (Anomaly::CyclicVersions, "cyclic-versions", "a key's values fit no order", Some(Shape::G0)),
    (Anomaly::IncompatibleOrder, "incompatible-order", "two orders for one list", Some(Shape::G1c)),
    (Anomaly::DirtyUpdate, "dirty-update", "a commit on top of an aborted write", Some(Shape::G1c)),
    (Anomaly::FutureRead, "future-read", "a read of its own later write", Some(Shape::G1c)),
    (Anomaly::AbortedRead, "G1a", "aborted read", Some(Shape::G1c)),
    (Anomaly::IntermediateRead, "G1b", "intermediate read", Some(Shape::G1c)),
    (Anomaly::LostUpdate, "lost-update", "lost update", Some(Shape::Single)),
    (Anomaly::Internal, "internal", "a transaction contradicts itself", None),
];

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
    pub const fn item(shape: Shape, order: Order) -> Self {
        Self { order, shape, predicate: false }
    }

    pub fn of(cycle: &[Edge]) -> Self {
        let is_rw = |edge: &Edge| edge.kind == EdgeKind::Rw;
        let mut neighbours = cycle.iter().circular_tuple_windows();
        let shape = match cycle.iter().filter(|edge| is_rw(edge)).count() {
            0 if cycle.iter().any(|edge| edge.kind == EdgeKind::Wr) => Shape::G1c,
            0 => Shape::G0,
            1 => Shape::Single,
            _ if neighbours.any(|(a, b)| is_rw(a) && is_rw(b)) => Shape::G2,
            _ => Shape::Nonadjacent,
        };
        Self {
            order: cycle.iter().map(|edge| edge.kind.order()).max().unwrap_or(Order::Data),
            shape,
            predicate: cycle.iter().any(|edge| is_rw(edge) && edge.predicate),
        }
    }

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
    pub fn all() -> impl Iterator<Item = Self> {
        OTHERS.iter().map(|row| row.0).chain(CycleClass::all().map(Self::Cycle))
    }

    fn row(self) -> (&'static str, &'static str, Option<Shape>) {
        let row = OTHERS.iter().find(|row| row.0 == self);
        row.map_or(("", "", None), |(_, formal, plain, shape)| (formal, plain, *shape))
    }

    pub fn plain_name(self) -> &'static str {
        match self {
            Self::Cycle(class) if class.order != Order::Data && class.shape.has_rw() => {
                "stale read"
            }
            Self::Cycle(class) if class.predicate => "phantom",
            Self::Cycle(class) => SHAPES[class.shape as usize].2,
            other => other.row().1,
        }
    }

    /// Whether whatever forbids `other` forbids this too.
    pub fn implies(self, other: Self) -> bool {
        let class = match self {
            Self::Cycle(class) => Some(class),
            _ => self.row().2.map(|shape| CycleClass::item(shape, Order::Data)),
        };
        self == other
            || matches!((class, other), (Some(class), Self::Cycle(other)) if class.implies(other))
    }
}

impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Cycle(CycleClass { order, shape, predicate }) = *self else {
            return f.write_str(self.row().0);
        };
        let item = if shape.has_rw() && !predicate { "-item" } else { "" };
        let order = ["", "-process", "-realtime"][order as usize];
        write!(f, "{}{item}{order}", SHAPES[shape as usize].1)
    }
}
