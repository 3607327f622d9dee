//! What the schema declares: tables, their indexes and constraints, views, types and routines.

use std::collections::BTreeMap;
use std::sync::Arc;

use sqlparser::ast;

use super::expr::{Expr, Operator, Source};
use super::routine::{Event, Returns, Routine, RoutineRef, Trigger};
use super::value::collation::Collation;
use super::value::{Declared, EnumType, Row};
use super::{Dialect, SqlError, SqlResult, SqlState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub usize);

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub dialect: Dialect,
    /// Whether a search takes any index that narrows it, however small the table.
    pub always_seeks: bool,
    /// By id. A dropped table keeps its place, so that ids stay put.
    pub tables: Vec<Arc<Table>>,
    pub foreign_keys: Vec<ForeignKey>,
    pub sequences: Vec<Sequence>,
    pub views: BTreeMap<String, Arc<View>>,
    pub enums: BTreeMap<String, Arc<EnumType>>,
    pub domains: BTreeMap<String, Arc<Domain>>,
    pub exclusions: Vec<Exclusion>,
    pub routines: BTreeMap<String, Vec<RoutineRef>>,
    /// What the engine cannot model, by name, with the words in which a use of it is refused.
    pub set_aside: BTreeMap<String, String>,
    /// While the setup runs, rows are taken to keep the constraints that cannot be checked.
    pub trusts_rows: bool,
    /// MySQL keeps the case of a name, and ignores it. So names are held in lower case, and shown so.
    pub spellings: BTreeMap<String, String>,
    /// MySQL's dumps declare a foreign key before its parent.
    pub awaiting_parent: Vec<(TableId, ast::ForeignKeyConstraint)>,
}

#[derive(Debug)]
pub struct Domain {
    pub base: Declared,
    pub default: Option<ast::Expr>,
    /// They call the value `VALUE`.
    pub checks: Vec<ast::CheckConstraint>,
    pub not_null: bool,
}

/// A trigger, rule or constraint that the engine cannot model, and so the writes that it must refuse.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub events: Vec<Event>,
    /// With these, an UPDATE of other columns passes.
    pub columns: Option<Vec<String>>,
    pub is_constraint: bool,
    pub what: String,
}

#[derive(Clone, Debug)]
pub struct Exclusion {
    pub name: String,
    pub table: TableId,
    pub keys: Vec<Expr>,
    /// Two rows conflict if all of these hold for their keys, laid side by side.
    pub tests: Vec<Expr>,
    pub condition: Vec<Expr>,
    pub timing: Timing,
    /// It was declared as a unique constraint.
    pub is_unique: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub is_deferrable: bool,
    pub starts_deferred: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: String,
    pub dropped: bool,
    pub columns: Vec<Column>,
    pub checks: Vec<Check>,
    /// InnoDB's first is the clustered one, whose records are the rows.
    pub indexes: Vec<Index>,
    /// In the order of their names.
    pub triggers: Vec<Trigger>,
    pub obstacles: Vec<Obstacle>,
    /// Whether ANALYZE, or an index built over rows, has told the planner the table's real size.
    pub measured: bool,
    /// How many rows the setup left.
    pub rows: usize,
    /// Some of them, evenly spread. MySQL looks into an index to judge a range.
    pub sample: Arc<[Row]>,
    /// What MySQL gives a column that names none.
    pub collation: Collation,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub declared: Declared,
    pub not_null: bool,
    pub default: Option<Expr>,
    /// Why its default cannot be worked out, if it cannot.
    pub lacks_default: Option<SqlError>,
    pub generation: Generation,
    /// MySQL's `ON UPDATE CURRENT_TIMESTAMP`.
    pub on_update: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Generation {
    Never,
    /// `GENERATED ALWAYS AS IDENTITY`: only its default may fill it.
    Identity,
    Stored(Expr),
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub condition: Expr,
    /// It was added as `NOT VALID`, and so holds only for rows written since.
    pub spares_old_rows: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Index {
    pub name: String,
    pub keys: Vec<Expr>,
    /// For each key, whether it is stored in descending order.
    pub descending: Vec<bool>,
    /// InnoDB's are the clustered index's columns, which end the key of every other index.
    pub included: Vec<usize>,
    /// What a row must satisfy to be in a partial index.
    pub condition: Vec<Expr>,
    pub unique: bool,
    pub primary: bool,
    pub nulls_equal: bool,
    /// Nobody declared it: InnoDB needs it for a foreign key, or for a table without a key.
    pub is_implicit: bool,
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    pub name: String,
    pub child: TableId,
    pub child_columns: Vec<usize>,
    pub parent: TableId,
    pub parent_columns: Vec<usize>,
    pub on_delete: ast::ReferentialAction,
    pub on_update: ast::ReferentialAction,
    pub timing: Timing,
}

#[derive(Clone, Debug)]
pub struct Sequence {
    /// Empty once dropped.
    pub name: String,
    pub start: i64,
    pub step: i64,
    pub range: std::ops::RangeInclusive<i64>,
    pub owner: Option<(TableId, usize)>,
}

#[derive(Debug)]
pub struct View {
    pub columns: Vec<String>,
    pub query: ast::Query,
    pub reads: Vec<TableId>,
}

impl Catalog {
    pub fn table(&self, id: TableId) -> &Table {
        &self.tables[id.0]
    }

    pub fn table_mut(&mut self, id: TableId) -> &mut Table {
        Arc::make_mut(&mut self.tables[id.0])
    }

    pub fn live_tables(&self) -> impl Iterator<Item = (TableId, &Table)> {
        self.tables
            .iter()
            .enumerate()
            .filter(|(_, table)| !table.dropped)
            .map(|(at, table)| (TableId(at), &**table))
    }

    pub fn spelled<'a>(&'a self, name: &'a str) -> &'a str {
        self.spellings.get(name).map_or(name, String::as_str)
    }

    /// The sequence and the column of a table's `AUTO_INCREMENT`.
    pub fn auto_increment(&self, table: TableId) -> Option<(usize, usize)> {
        self.sequences.iter().enumerate().find_map(|(at, sequence)| {
            sequence.owner.filter(|(owner, _)| *owner == table).map(|(_, column)| (at, column))
        })
    }

    pub fn refuse_if_set_aside(&self, name: &str) -> SqlResult<()> {
        self.set_aside.get(name).map_or(Ok(()), |what| Err(SqlError::unsupported(what)))
    }

    pub fn trigger_function(&self, name: &str) -> SqlResult<&Routine> {
        self.refuse_if_set_aside(name)?;
        let found = self
            .routines
            .get(name)
            .into_iter()
            .flatten()
            .find(|routine| matches!(routine.returns, Returns::Trigger));
        found
            .map(|routine| &**routine)
            .ok_or_else(|| SqlError::unsupported(format!("the trigger function {name}")))
    }

    pub fn find_table(&self, name: &str) -> SqlResult<TableId> {
        self.refuse_if_set_aside(name)?;
        match self.live_tables().find(|(_, table)| table.name == name) {
            Some((id, _)) => Ok(id),
            None if self.views.contains_key(name) => {
                Err(SqlError::unsupported(format!("this use of the view \"{name}\"")))
            }
            None if name.starts_with("pg_") => {
                Err(SqlError::unsupported(format!("the system catalog {name}")))
            }
            None => Err(undefined_relation(name)),
        }
    }

    pub fn find_sequence(&self, name: &str) -> SqlResult<usize> {
        self.refuse_if_set_aside(name)?;
        self.sequences
            .iter()
            .position(|sequence| sequence.name == name)
            .ok_or_else(|| undefined_relation(name))
    }

    pub fn is_indexed(&self, table: TableId, column: usize) -> bool {
        let reads = |expr: &Expr| expr.reads_column(column);
        let covers = |index: &Index| {
            index.included.contains(&column) || index.keys.iter().chain(&index.condition).any(reads)
        };
        let mut exclusions = self.exclusions.iter().filter(|exclusion| exclusion.table == table);
        self.table(table).indexes.iter().any(covers)
            || exclusions
                .any(|exclusion| exclusion.keys.iter().chain(&exclusion.condition).any(reads))
    }

    /// Tables, views, sequences and PostgreSQL's indexes share one set of names.
    pub fn has_relation(&self, name: &str) -> bool {
        self.views.contains_key(name)
            || self.find_sequence(name).is_ok()
            || self.live_tables().any(|(_, table)| {
                let has_index = || table.indexes.iter().any(|index| index.name == name);
                table.name == name || (self.dialect == Dialect::Postgres && has_index())
            })
    }
}

pub fn undefined_relation(name: &str) -> SqlError {
    SqlError::new(SqlState::UNDEFINED_TABLE, format!("relation \"{name}\" does not exist"))
}

impl Column {
    pub fn new(name: String, declared: Declared) -> Self {
        Self {
            name,
            declared,
            not_null: false,
            default: None,
            lacks_default: None,
            generation: Generation::Never,
            on_update: None,
        }
    }
}

impl Table {
    pub fn find_column(&self, name: &str) -> SqlResult<usize> {
        self.columns.iter().position(|column| column.name == name).ok_or_else(|| {
            let message = format!("column \"{name}\" of relation \"{}\" does not exist", self.name);
            SqlError::new(SqlState::UNDEFINED_COLUMN, message)
        })
    }

    pub fn primary_key(&self) -> Option<Vec<usize>> {
        self.indexes.iter().find(|index| index.primary)?.referable_columns()
    }

    /// The index through which InnoDB checks a foreign key on these columns.
    pub fn index_starting_with(&self, columns: &[usize]) -> Option<usize> {
        self.indexes.iter().position(|index| index.starts_with(columns))
    }

    /// What the key of a record of InnoDB's is made of.
    pub fn record_key(&self, index: usize) -> impl Iterator<Item = Expr> {
        let Index { keys, included, .. } = &self.indexes[index];
        let column =
            |at: &usize| Expr::column(Source::OWN_ROW, *at, self.columns[*at].declared.ty.clone());
        keys.iter().cloned().chain(included.iter().map(column))
    }

    /// Whether a foreign key could point at this column. Changing one takes the strongest row lock.
    pub fn is_key_column(&self, column: usize) -> bool {
        let is_column = |key: &Expr| matches!(key.op, Operator::Column(_, at) if at == column);
        self.indexes
            .iter()
            .any(|index| index.keys.iter().any(is_column) && index.referable_columns().is_some())
    }
}

impl Index {
    pub fn starts_with(&self, columns: &[usize]) -> bool {
        let is_column =
            |(key, at): (&Expr, &usize)| key.op == Operator::Column(Source::OWN_ROW, *at);
        columns.len() <= self.keys.len() && self.keys.iter().zip(columns).all(is_column)
    }

    /// Its columns, if it is unique over plain columns and all rows.
    pub fn referable_columns(&self) -> Option<Vec<usize>> {
        let plain = |key: &Expr| match key.op {
            Operator::Column(_, at) => Some(at),
            _ => None,
        };
        (self.unique && self.condition.is_empty()).then(|| self.keys.iter().map(plain).collect())?
    }
}
