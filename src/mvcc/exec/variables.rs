//! The variables of one call of a routine.

use crate::sql::routine::{Routine, Target, Variables};
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Declared, Locale, Row, Type, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

#[derive(Clone, Hash)]
pub struct Field {
    pub name: String,
    pub declared: Declared,
    pub value: Value,
}

#[derive(Clone, Hash)]
pub enum Variable {
    Scalar(Field),
    /// Unless it `is_typed`, it takes the shape of whatever row it is given.
    Record {
        name: String,
        fields: Vec<Field>,
        is_typed: bool,
    },
}

/// Inner ones come later, and hide outer ones of the same name.
#[derive(Clone, Default, Hash)]
pub struct Frame(pub Vec<Variable>);

impl Field {
    pub fn new(name: &str, declared: impl Into<Declared>, value: Value) -> Self {
        Self { name: name.to_owned(), declared: declared.into(), value }
    }

    fn set(&mut self, value: Option<&Value>, locale: &Locale) -> SqlResult<()> {
        self.value = cast::cast(
            value.cloned().unwrap_or_default(),
            &self.declared,
            Coercion::Assignment,
            locale,
        )?;
        Ok(())
    }
}

impl Variable {
    pub fn record(
        name: &str,
        columns: impl Iterator<Item = (String, Declared)>,
        row: Option<&[Value]>,
    ) -> Self {
        let field = |(at, (name, declared))| Field {
            name,
            declared,
            value: row.map_or(Value::Null, |row: &[Value]| Value::clone(&row[at])),
        };
        Self::Record {
            name: name.to_owned(),
            fields: columns.enumerate().map(field).collect(),
            is_typed: true,
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Scalar(Field { name, .. }) | Self::Record { name, .. } => name,
        }
    }
}

impl Frame {
    pub fn declare(&mut self, name: &str, declared: impl Into<Declared>, value: Value) {
        self.0.push(Variable::Scalar(Field::new(name, declared, value)));
    }

    pub fn find(&self, name: &str) -> Option<&Variable> {
        self.0.iter().rfind(|variable| variable.name() == name)
    }

    /// A record's fields, or a scalar as a row of one.
    pub fn row(&self, name: &str) -> Option<Row> {
        Some(match self.find(name)? {
            Variable::Scalar(field) => [field.value.clone()].into(),
            Variable::Record { fields, .. } => {
                fields.iter().map(|field| field.value.clone()).collect()
            }
        })
    }

    /// The row that `NEW` or `coalesce(NEW, OLD)` stands for. Other expressions have no whole rows.
    pub fn whole_row(&self, expression: &str) -> Option<Row> {
        let text = expression.to_ascii_lowercase().replace(char::is_whitespace, "");
        let names =
            text.strip_prefix("coalesce(").and_then(|list| list.strip_suffix(')')).unwrap_or(&text);
        let record = |name| {
            self.row(name).filter(|_| matches!(self.find(name), Some(Variable::Record { .. })))
        };
        let rows: Vec<Row> = names.split(',').map(record).collect::<Option<_>>()?;
        rows.iter().find(|row| !row.iter().all(Value::is_null)).or(rows.first()).cloned()
    }

    /// What a statement is planned with, and run with.
    pub fn visible(&self, routine: &Routine) -> (Variables, Row) {
        let is_visible = |variable: &&Variable| {
            self.find(variable.name()).is_some_and(|found| std::ptr::eq(found, *variable))
        };
        let fields = self.0.iter().filter(is_visible).flat_map(|variable| {
            let (record, fields) = match variable {
                Variable::Scalar(field) => (None, std::slice::from_ref(field)),
                Variable::Record { name, fields, .. } => (Some(name), &fields[..]),
            };
            fields.iter().map(move |field| {
                (
                    (record.cloned(), field.name.clone(), field.declared.ty.clone()),
                    field.value.clone(),
                )
            })
        });
        // A parameter may also be written with its routine's name before it.
        let own_name = routine.name.rsplit('.').next().map(str::to_owned);
        let qualified = routine.parameters.iter().filter_map(|parameter| {
            match self.0.iter().find(|variable| variable.name() == parameter.name)? {
                Variable::Scalar(field) => Some((
                    (own_name.clone(), field.name.clone(), field.declared.ty.clone()),
                    field.value.clone(),
                )),
                Variable::Record { .. } => None,
            }
        });
        let (fields, values): (_, Vec<Value>) = fields.chain(qualified).unzip();
        (Variables { fields, columns_win: routine.columns_win }, values.into())
    }

    /// With no row, every target becomes NULL.
    pub fn assign(
        &mut self,
        targets: &[Target],
        columns: &[(String, Type)],
        row: &[Value],
        locale: &Locale,
    ) -> SqlResult<()> {
        for (at, Target(name, field)) in targets.iter().enumerate() {
            let unknown = || {
                SqlError::new(
                    SqlState::UNDEFINED_COLUMN,
                    format!("\"{}\" is not a known variable", field.as_ref().unwrap_or(name)),
                )
            };
            match (
                self.0.iter_mut().rfind(|variable| variable.name() == name).ok_or_else(unknown)?,
                field,
            ) {
                (Variable::Scalar(own), _) => own.set(row.get(at), locale)?,
                (Variable::Record { fields, .. }, Some(field)) => fields
                    .iter_mut()
                    .find(|own| own.name == *field)
                    .ok_or_else(unknown)?
                    .set(row.get(at), locale)?,
                (Variable::Record { fields, is_typed, .. }, None) => {
                    if !*is_typed {
                        *fields = columns
                            .iter()
                            .map(|(name, ty)| Field::new(name, ty.clone(), Value::Null))
                            .collect();
                    }
                    fields
                        .iter_mut()
                        .enumerate()
                        .try_for_each(|(at, own)| own.set(row.get(at), locale))?;
                }
            }
        }
        Ok(())
    }
}
