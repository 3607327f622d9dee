//! Functions, procedures and triggers. A body keeps its SQL as text, to be planned when it runs,
//! since the tables that it names need not exist before.

mod body;
mod conditions;
mod header;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::catalog::Timing;
use super::value::{Declared, Type, Value};
pub use conditions::{catches, code_of};
pub use header::{anonymous, definition, trigger};

#[derive(Debug, Default)]
pub struct Routine {
    pub name: String,
    /// Its inputs and outputs, in order.
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    pub returns_set: bool,
    /// A volatile routine takes a new snapshot for each statement. Another uses its caller's.
    pub is_volatile: bool,
    /// A NULL argument gives NULL without a call.
    pub is_strict: bool,
    /// In an SQL function, a column's name hides a parameter's. PL/pgSQL calls that ambiguous.
    pub columns_win: bool,
    pub body: Block,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub declared: Declared,
    pub is_input: bool,
    pub is_output: bool,
    pub default: Option<String>,
}

#[derive(Debug, Default)]
pub enum Returns {
    #[default]
    Nothing,
    Trigger,
    Value(Declared),
    /// Its output parameters, or the columns of a table.
    Row(Vec<(String, Declared)>),
}

#[derive(Debug, Default)]
pub struct Block {
    pub label: Option<String>,
    pub declarations: Vec<Declaration>,
    pub statements: Vec<Statement>,
    /// Each with the names or codes of the errors that it catches.
    pub handlers: Vec<(Vec<String>, Vec<Statement>)>,
}

#[derive(Debug)]
pub struct Declaration {
    pub name: String,
    pub type_name: String,
    pub initial: Option<String>,
}

/// A variable, or a field of a record.
#[derive(Debug)]
pub struct Target(pub String, pub Option<String>);

#[derive(Debug)]
pub enum Statement {
    Block(Block),
    /// An assignment is a query too. With no target, its rows are dropped.
    Sql {
        sql: String,
        into: Vec<Target>,
        is_strict: bool,
        sets_found: bool,
    },
    /// The last branch may have no condition.
    If(Vec<(Option<String>, Vec<Statement>)>),
    Loop {
        label: Option<String>,
        over: Iteration,
        body: Vec<Statement>,
    },
    /// EXIT, or with `goes_on`, CONTINUE.
    Exit {
        label: Option<String>,
        goes_on: bool,
    },
    /// Adds a query's rows to the result. With none, the output parameters are a row.
    Yield(Option<String>),
    Return(Option<String>),
    /// With nothing, it raises again what is being handled.
    Raise {
        code: Option<String>,
        format: Option<String>,
        arguments: Vec<String>,
    },
    RowCount(Target),
}

#[derive(Debug)]
pub enum Iteration {
    Endless,
    /// With `declares`, the one target is a new integer.
    Rows {
        sql: String,
        into: Vec<Target>,
        declares: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub name: String,
    pub events: Vec<Event>,
    /// For `UPDATE OF`.
    pub columns: Vec<String>,
    pub is_before: bool,
    pub is_for_each_row: bool,
    pub condition: Option<String>,
    pub function: String,
    pub arguments: Vec<String>,
    /// A constraint trigger can wait for the commit.
    pub timing: Timing,
    pub is_enabled: bool,
}

/// The names and types that a routine's statement can use. Their values lie side by side in one row.
#[derive(Debug, Default, Hash)]
pub struct Variables {
    /// Each with its record's name, or none.
    pub fields: Vec<(Option<String>, String, Type)>,
    pub columns_win: bool,
}

/// Two are equal if they are the same definition.
#[derive(Clone, Debug)]
pub struct RoutineRef(pub Arc<Routine>);

impl Deref for RoutineRef {
    type Target = Routine;

    fn deref(&self) -> &Routine {
        &self.0
    }
}

impl PartialEq for RoutineRef {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Hash for RoutineRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Routine {
    pub fn inputs(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.is_input)
    }

    /// What it gives when it returns nothing. Only PL/pgSQL's `void` is not NULL.
    pub fn no_value(&self, ty: &Type) -> Value {
        if *ty == Type::Void && !self.columns_win { Value::text("") } else { Value::Null }
    }

    pub fn columns(&self) -> Vec<(String, Declared)> {
        match &self.returns {
            Returns::Nothing | Returns::Trigger => Vec::new(),
            Returns::Value(declared) => vec![(self.name.clone(), declared.clone())],
            Returns::Row(columns) => columns.clone(),
        }
    }
}

impl Event {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn word(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}
