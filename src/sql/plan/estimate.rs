//! PostgreSQL's guesses about tables that it has no statistics for, and its cost constants.

use crate::sql::catalog::{Catalog, Table, TableId};
use crate::sql::expr::{Comparison, Expr, Operator, Source, Sources};
use crate::sql::value::{Declared, Modifier, Type, Value};

pub const RANDOM_PAGE: f64 = 4.0;
pub const PER_ROW: f64 = 0.01;
pub const PER_INDEX_ENTRY: f64 = 0.005;
pub const PER_OPERATOR: f64 = 0.0025;

const DISTINCT_VALUES: f64 = 200.0;
const INEQUALITY: f64 = 1.0 / 3.0;
const NARROW: f64 = 0.005;

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub rows: f64,
    /// What is spent before the first row comes.
    pub startup: f64,
    pub cost: f64,
}

impl Estimate {
    pub fn of_rows(rows: f64) -> Self {
        Self { rows, startup: 0.0, cost: rows * PER_ROW }
    }

    pub fn sorted(self) -> Self {
        let rows = self.rows.max(2.0);
        let startup = self.cost + 2.0 * PER_OPERATOR * rows * rows.log2();
        Self { startup, cost: startup + PER_OPERATOR * rows, ..self }
    }

    pub fn limited(self, rows: Option<f64>) -> Self {
        let rows = rows.map_or(self.rows, |rows| rows.clamp(1.0, self.rows.max(1.0)));
        Self {
            rows,
            cost: self.startup + (self.cost - self.startup) * rows / self.rows.max(1.0),
            ..self
        }
    }

    pub fn distinct(self) -> Self {
        let cost = self.cost + self.rows * PER_OPERATOR;
        let rows = self.rows.min(DISTINCT_VALUES);
        Self { rows, startup: cost, cost: cost + rows * PER_ROW }
    }
}

pub fn whole_rows(rows: f64) -> f64 {
    rows.round().max(1.0)
}

fn width(declared: &Declared) -> u32 {
    let partly_used = |most: u32| if most <= 32 { most } else { 32 + (most.min(1000) - 32) / 2 };
    match (&declared.ty, declared.modifier) {
        (Type::Bool, _) => 1,
        (Type::SmallInt, _) => 2,
        (Type::Int | Type::Real | Type::Date | Type::Enum(_), _) => 4,
        (Type::BigInt | Type::Double | Type::Time | Type::Timestamp | Type::Instant, _) => 8,
        (Type::Interval | Type::Uuid, _) => 16,
        (Type::Char, Modifier::Length(length)) => 4 * length + 4,
        (Type::Text, Modifier::Length(length)) => partly_used(4 * length + 4),
        (Type::Numeric, Modifier::Digits { precision, .. }) => {
            partly_used(8 + (precision + 6) / 4 * 2)
        }
        _ => 32,
    }
}

pub fn rows_per_page(table: &Table) -> usize {
    let row_bytes =
        28 + table.columns.iter().map(|column| width(&column.declared) as usize).sum::<usize>();
    (8168 / row_bytes).max(1)
}

/// Pages and rows. A table that was never measured is taken to fill ten pages at least, which is
/// why a fresh table of three rows is read through its index.
pub fn size(table: &Table) -> (f64, f64) {
    let per_page = rows_per_page(table);
    let pages = table.rows.div_ceil(per_page);
    if table.measured {
        (pages.max(1) as f64, table.rows.max(1) as f64)
    } else {
        (pages.max(10) as f64, (pages.max(10) * per_page) as f64)
    }
}

pub fn operator_cost(conditions: &[Expr]) -> f64 {
    let own = |expr: &Expr| match expr.op {
        Operator::Compare(_)
        | Operator::Arithmetic(_)
        | Operator::Call(_)
        | Operator::IsDistinct => PER_OPERATOR,
        Operator::Any(_) => PER_OPERATOR * list_length(&expr.args[1]) / 2.0,
        _ => 0.0,
    };
    conditions.iter().map(|expr| own(expr) + operator_cost(&expr.args)).sum()
}

pub fn list_length(array: &Expr) -> f64 {
    match &array.op {
        Operator::Const(Value::Array(items)) => items.len() as f64,
        Operator::Array => array.args.len() as f64,
        _ => 10.0,
    }
}

/// Guesses what share of rows passes a condition.
pub struct Selectivity<'a> {
    pub catalog: &'a Catalog,
    /// The table behind each source, where there is one.
    pub tables: &'a [Option<TableId>],
    /// The sources that vary. All else counts as a constant.
    pub varying: Sources,
}

impl Selectivity<'_> {
    pub fn of_all(&self, conditions: &[Expr]) -> f64 {
        let mut open_ranges: Vec<(&Expr, bool)> = Vec::new();
        let mut share = 1.0;
        for condition in conditions {
            share *= match self.bound(condition) {
                Some(bound) if open_ranges.contains(&bound) => 1.0,
                Some((subject, is_lower)) => {
                    let closes = open_ranges.contains(&(subject, !is_lower));
                    open_ranges.push((subject, is_lower));
                    if closes { NARROW / INEQUALITY } else { INEQUALITY }
                }
                None => self.of(condition),
            };
        }
        share
    }

    fn varies(&self, expr: &Expr) -> bool {
        expr.sources().meets(self.varying)
    }

    /// The expression that an inequality bounds, and whether from below.
    fn bound<'e>(&self, condition: &'e Expr) -> Option<(&'e Expr, bool)> {
        let is_lower = match condition.op {
            Operator::Compare(Comparison::Greater | Comparison::GreaterOrEqual) => true,
            Operator::Compare(Comparison::Less | Comparison::LessOrEqual) => false,
            _ => return None,
        };
        let (left, right) = (&condition.args[0], &condition.args[1]);
        (self.varies(left) != self.varies(right))
            .then(|| if self.varies(left) { (left, is_lower) } else { (right, !is_lower) })
    }

    fn of(&self, condition: &Expr) -> f64 {
        let args = &condition.args;
        let equal = || {
            let varying = args.iter().filter(|arg| self.varies(arg));
            1.0 / varying.map(|arg| self.distinct_values(arg)).fold(1.0, f64::max)
        };
        match condition.op {
            _ if !self.varies(condition) => 1.0,
            Operator::And => self.of_all(args),
            Operator::Or => 1.0 - args.iter().map(|arm| 1.0 - self.of(arm)).product::<f64>(),
            Operator::Not => 1.0 - self.of(&args[0]),
            Operator::Compare(Comparison::Equal) => equal(),
            Operator::Compare(Comparison::NotEqual) | Operator::IsDistinct => 1.0 - equal(),
            Operator::Compare(_) => INEQUALITY,
            Operator::Any(Comparison::Equal) => (equal() * list_length(&args[1])).min(1.0),
            Operator::IsNull | Operator::Call(_) => NARROW,
            _ => 0.5,
        }
    }

    fn distinct_values(&self, expr: &Expr) -> f64 {
        let source = (expr.sources() & self.varying).iter().next().unwrap_or(Source::OWN_ROW);
        let Some(table) = self.tables[source.0].map(|id| self.catalog.table(id)) else {
            return DISTINCT_VALUES;
        };
        let is_unique = table.indexes.iter().any(|index| {
            index.unique
                && index.condition.is_empty()
                && matches!(&index.keys[..], [key] if key.for_source(source) == *expr)
        });
        let rows = size(table).1;
        match expr.ty {
            Type::Bool => 2.0,
            _ if is_unique => rows,
            _ => rows.min(DISTINCT_VALUES),
        }
    }
}
