//! Expressions with their names resolved and their types settled.

pub mod aggregate;
mod array_functions;
pub mod builtin;
mod byte_functions;
mod eval;
mod json_functions;
mod mysql_functions;
mod number_functions;
mod range_functions;
mod regex;
#[cfg(test)]
mod tests;
mod text_functions;
mod time_fields;
mod time_functions;

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use super::routine::RoutineRef;
use super::value::cast::Coercion;
use super::value::number::Arithmetic;
use super::value::{Modifier, Type, Value};
use builtin::Builtin;
pub use eval::{OneRow, Runtime, first_deciding};
pub use mysql_functions::store;
pub use time_functions::shift;

/// One item of a FROM clause. Numbers are unique across a whole statement, so a subquery reads
/// the outer query's row just as it reads its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source(pub usize);

impl Source {
    /// The row that a CHECK, an index key or a generated column is worked out for.
    pub const OWN_ROW: Self = Self(0);
    pub const LIMIT: usize = 128;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sources(u128);

impl Sources {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, source: Source) -> bool {
        self.meets(source.into())
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn within(self, other: Self) -> bool {
        (self - other).is_empty()
    }

    pub fn iter(self) -> impl Iterator<Item = Source> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let next = (rest != 0).then(|| Source(rest.trailing_zeros() as usize));
            rest &= rest.wrapping_sub(1);
            next
        })
    }
}

impl From<Source> for Sources {
    fn from(source: Source) -> Self {
        Self(1 << source.0)
    }
}

impl BitOr for Sources {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Sources {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Sources {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Sources {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<Sources> for Sources {
    fn from_iter<I: IntoIterator<Item = Sources>>(sets: I) -> Self {
        sets.into_iter().fold(Self::default(), BitOr::bitor)
    }
}

/// A query's place in its statement's plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueryId(pub usize);

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Expr {
    pub op: Operator,
    pub args: Vec<Expr>,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Operator {
    Const(Value),
    Column(Source, usize),
    Cast(Modifier, Coercion),
    Arithmetic(Arithmetic),
    Compare(Comparison),
    /// `a op ANY (array)`, which `IN (list)` is too.
    Any(Comparison),
    IsDistinct,
    IsNull,
    Not,
    And,
    Or,
    /// Conditions and results in turn, then the ELSE.
    Case,
    /// Works out its first argument once, and then the second, in which that is the `Subject`.
    With,
    Subject,
    Coalesce,
    /// `greatest` or `least`.
    Extreme(Ordering),
    Array,
    Subscript,
    Call(&'static Builtin),
    Routine(RoutineRef),
    Effect(Effect),
    Subquery(Subquery),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }

    /// The same test with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

/// A function that needs the engine, because it reads or changes more than its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    TransactionTime,
    StatementTime,
    ClockTime,
    Random,
    RandomUuid,
    Sleep,
    Setting,
    SetSetting,
    NextValue,
    CurrentValue,
    LastValue,
    SetValue,
    AdvisoryLock {
        shared: bool,
        for_session: bool,
        only_try: bool,
    },
    AdvisoryUnlock {
        shared: bool,
    },
    AdvisoryUnlockAll,
    /// MySQL's, which an argument sets.
    LastInsertId,
    RowCount,
    /// `GET_LOCK` and `RELEASE_LOCK`.
    TakeUserLock,
    ReleaseUserLock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subquery {
    pub query: QueryId,
    pub form: SubqueryForm,
    /// The rows of enclosing queries that it reads.
    pub outer: Sources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SubqueryForm {
    Scalar,
    Exists,
    Array,
    /// Whether the expression's one argument holds for any row, bound to this source.
    Any(Source),
}

impl Expr {
    pub fn new(op: Operator, args: Vec<Expr>, ty: Type) -> Self {
        Self { op, args, ty }
    }

    pub fn constant(value: Value, ty: Type) -> Self {
        Self::new(Operator::Const(value), Vec::new(), ty)
    }

    pub fn column(source: Source, index: usize, ty: Type) -> Self {
        Self::new(Operator::Column(source, index), Vec::new(), ty)
    }

    pub fn test(op: Operator, args: Vec<Expr>) -> Self {
        Self::new(op, args, Type::Bool)
    }

    pub fn operators(&self) -> usize {
        usize::from(!self.args.is_empty()) + self.args.iter().map(Self::operators).sum::<usize>()
    }

    pub fn negate(mut self) -> Self {
        match self.op {
            Operator::Not => self.args.remove(0),
            Operator::Compare(comparison) => {
                Self::test(Operator::Compare(comparison.negated()), self.args)
            }
            _ => Self::test(Operator::Not, vec![self]),
        }
    }

    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// For a table's own expression, which has only one source.
    pub fn reads_column(&self, column: usize) -> bool {
        self.any(&|part| matches!(part.op, Operator::Column(_, at) if at == column))
    }

    /// The rows that must be at hand to evaluate this.
    pub fn sources(&self) -> Sources {
        let below: Sources = self.args.iter().map(Self::sources).collect();
        match self.op {
            Operator::Column(source, _) => source.into(),
            Operator::Subquery(Subquery { form: SubqueryForm::Any(own), outer, .. }) => {
                (below | outer) - own.into()
            }
            Operator::Subquery(subquery) => below | subquery.outer,
            _ => below,
        }
    }

    /// Whether evaluating it twice could give two answers, or do something twice.
    pub fn is_volatile(&self) -> bool {
        self.any(&|expr| match &expr.op {
            Operator::Effect(Effect::TransactionTime | Effect::StatementTime) => false,
            Operator::Effect(Effect::LastInsertId) => !expr.args.is_empty(),
            Operator::Effect(_) => true,
            Operator::Routine(routine) => routine.is_volatile,
            _ => false,
        })
    }

    /// Whether it depends on nothing but the rows at hand.
    pub fn is_pure(&self) -> bool {
        !self.any(&|expr| {
            matches!(expr.op, Operator::Effect(_) | Operator::Routine(_) | Operator::Subquery(_))
        })
    }

    /// A table's own expression, as it reads in a query where that table is `source`.
    pub fn for_source(&self, source: Source) -> Self {
        let op = match self.op {
            Operator::Column(Source::OWN_ROW, index) => Operator::Column(source, index),
            ref other => other.clone(),
        };
        Self::new(op, self.args.iter().map(|arg| arg.for_source(source)).collect(), self.ty.clone())
    }

    /// What `build` makes of this, however often it uses it, with this worked out only once.
    pub fn used_once<E>(self, build: impl FnOnce(Self) -> Result<Self, E>) -> Result<Self, E> {
        if self.is_pure() {
            return build(self);
        }
        let body = build(Self::new(Operator::Subject, Vec::new(), self.ty.clone()))?;
        let ty = body.ty.clone();
        Ok(Self::new(Operator::With, vec![self, body], ty))
    }

    fn with_subject(&self, subject: &Value) -> Self {
        match &self.op {
            Operator::Subject => Self::constant(subject.clone(), self.ty.clone()),
            // It has a subject of its own.
            Operator::With => self.clone(),
            op => {
                let args = self.args.iter().map(|arg| arg.with_subject(subject));
                Self::new(op.clone(), args.collect(), self.ty.clone())
            }
        }
    }

    pub fn conjuncts(self) -> Vec<Expr> {
        match self.op {
            Operator::And => self.args.into_iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }
}
