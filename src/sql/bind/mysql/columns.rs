//! MySQL's types, and the definitions of columns.

use std::sync::Arc;

use sqlparser::ast::{self, ColumnOption};

use super::coerce::{BYTES, TEXT};
use crate::sql::bind::ddl::Schema;
use crate::sql::bind::{fold, object_name, refuse, unsupported};
use crate::sql::catalog::{Column, Sequence, TableId};
use crate::sql::value::collation::Collation;
use crate::sql::value::{Declared, EnumType, Modifier, Type};
use crate::sql::{SqlError, SqlResult, SqlState};

/// A type's first word, and the numbers in its parentheses.
fn parts(spelling: &str) -> (&str, Vec<u32>) {
    let inside = spelling.split(['(', ')']).nth(1).unwrap_or_default();
    (
        spelling.split(['(', ' ']).next().unwrap_or_default(),
        inside.split(',').filter_map(|n| n.trim().parse().ok()).collect(),
    )
}

fn column_type(data_type: &ast::DataType, collation: Collation) -> Declared {
    let spelling = data_type.to_string().to_ascii_lowercase();
    let (name, numbers) = parts(&spelling);
    let first = |default| numbers.first().copied().unwrap_or(default);
    let integer = |bits: u32, is_unsigned: bool| match is_unsigned {
        true => (Type::Unsigned, Modifier::Bounds(0, i64::MAX >> 63_u32.saturating_sub(bits))),
        false => (Type::BigInt, Modifier::Bounds(i64::MIN >> (64 - bits), i64::MAX >> (64 - bits))),
    };
    let is_unsigned = spelling.contains("unsigned");
    let (ty, modifier) = match name {
        "tinyint" | "bool" | "boolean" => integer(8, is_unsigned),
        "smallint" | "year" => integer(16, is_unsigned),
        "mediumint" => integer(24, is_unsigned),
        "int" | "integer" => integer(32, is_unsigned),
        "bigint" => integer(64, is_unsigned),
        "serial" => integer(64, true),
        "bit" => integer(first(1), true),
        "decimal" | "numeric" | "dec" => (
            Type::Numeric,
            Modifier::Digits {
                precision: first(10),
                scale: numbers.get(1).map_or(0, |scale| *scale.min(&30)),
            },
        ),
        "float" if numbers.is_empty() => (Type::Real, Modifier::None),
        "double" | "real" if numbers.is_empty() => (Type::Double, Modifier::None),
        "varchar" | "nvarchar" => (Type::Collated(collation), Modifier::Length(first(1))),
        "char" | "character" if spelling.contains("varying") => {
            (Type::Collated(collation), Modifier::Length(first(1)))
        }
        "char" | "character" => {
            (Type::Collated(collation), Modifier::FixedLength(first(1).min(255)))
        }
        "text" | "tinytext" | "mediumtext" | "longtext" => {
            (Type::Collated(collation), Modifier::None)
        }
        "binary" => (BYTES, Modifier::FixedLength(first(1).min(255))),
        "varbinary" => (BYTES, Modifier::Length(first(1))),
        "blob" | "tinyblob" | "mediumblob" | "longblob" => (BYTES, Modifier::None),
        "date" => (Type::Date, Modifier::None),
        "datetime" | "timestamp" => (Type::Datetime(first(0).min(6) as u8), Modifier::None),
        "time" if first(0) == 0 => (Type::Time, Modifier::FractionalSeconds(0)),
        "json" => (Type::Jsonb, Modifier::None),
        "enum" if let ast::DataType::Enum(members, _) = data_type => {
            let label =
                |(ast::EnumMember::Name(label) | ast::EnumMember::NamedValue(label, _)): &_| {
                    label.as_str().into()
                };
            (
                Type::Enum(Arc::new(EnumType {
                    name: "enum".into(),
                    labels: members.iter().map(label).collect(),
                })),
                Modifier::None,
            )
        }
        _ => (Type::Opaque(spelling.as_str().into()), Modifier::None),
    };
    Declared { ty, modifier }
}

pub fn cast_type(data_type: &ast::DataType) -> SqlResult<Declared> {
    let spelling = data_type.to_string().to_ascii_lowercase();
    Ok(match parts(&spelling) {
        ("signed", _) => Type::BigInt.into(),
        ("unsigned", _) => Type::Unsigned.into(),
        ("char", length) => Declared {
            ty: TEXT,
            modifier: length.first().map_or(Modifier::None, |n| Modifier::Length(*n)),
        },
        ("binary", length) if length.is_empty() => BYTES.into(),
        (
            "decimal" | "date" | "datetime" | "timestamp" | "time" | "double" | "float" | "json",
            _,
        ) => column_type(data_type, Collation::default()),
        _ => return Err(SqlError::unsupported(format!("a cast to {data_type}"))),
    })
}

pub fn collation(name: &str, find: fn(&str) -> Option<Collation>) -> SqlResult<Collation> {
    find(name)
        .ok_or_else(|| SqlError::unsupported(format!("the character set or collation {name}")))
}

impl Schema<'_> {
    /// Adds a column, or with `replaces` defines one anew. Its options come later.
    pub(super) fn declare_column(
        &mut self,
        table: TableId,
        definition: &ast::ColumnDef,
        replaces: bool,
    ) -> SqlResult<usize> {
        let mut own = self.catalog.table(table).collation;
        for option in &definition.options {
            match &option.option {
                ColumnOption::CharacterSet(name) => {
                    own = collation(&object_name(name)?, Collation::default_of)?
                }
                ColumnOption::Collation(name) => {
                    own = collation(&object_name(name)?, Collation::named)?
                }
                _ => {}
            }
        }
        let column = Column::new(fold(&definition.name), column_type(&definition.data_type, own));
        let table = self.catalog.table_mut(table);
        match table.find_column(&column.name) {
            Ok(at) if replaces => {
                refuse(&[(
                    table.columns[at].declared.ty != column.declared.ty,
                    "changing a column's type",
                )])?;
                let is_key = table.primary_key().is_some_and(|key| key.contains(&at));
                table.columns[at] = Column { not_null: is_key, ..column };
                Ok(at)
            }
            Ok(_) => Err(SqlError::new(
                SqlState::DUPLICATE_COLUMN,
                format!("Duplicate column name '{}'", column.name),
            )),
            Err(missing) if replaces => Err(missing),
            Err(_) => {
                table.columns.push(column);
                Ok(table.columns.len() - 1)
            }
        }
    }

    /// Gives the keys and checks among them, as the table's constraints that they are short for.
    pub(super) fn apply_column_options(
        &mut self,
        table: TableId,
        at: usize,
        definition: &ast::ColumnDef,
    ) -> SqlResult<Vec<ast::TableConstraint>> {
        let mut constraints = Vec::new();
        if definition.data_type.to_string().eq_ignore_ascii_case("serial") {
            self.number_automatically(table, at);
            self.add_mysql_index(table, None, &[definition.name.clone().into()], true)?;
        }
        for option in &definition.options {
            match &option.option {
                ColumnOption::CharacterSet(_)
                | ColumnOption::Collation(_)
                | ColumnOption::Comment(_) => {}
                ColumnOption::DialectSpecific(_) if option.to_string() == "AUTO_INCREMENT" => {
                    self.number_automatically(table, at)
                }
                ColumnOption::OnUpdate(value) => {
                    self.column(table, at).on_update = Some(self.column_expr(table, at, value)?)
                }
                ColumnOption::Generated { generation_expr: None, .. } => {
                    return Err(unsupported(option));
                }
                _ => constraints.extend(self.apply_option(table, at, &definition.name, option)?),
            }
        }
        Ok(constraints)
    }

    fn number_automatically(&mut self, table: TableId, at: usize) {
        let column = self.column(table, at);
        column.not_null = true;
        let most =
            if let Modifier::Bounds(_, most) = column.declared.modifier { most } else { i64::MAX };
        if self.catalog.auto_increment(table).is_none() {
            let sequence = Sequence {
                name: String::new(),
                start: 1,
                step: 1,
                range: 1..=most,
                owner: Some((table, at)),
            };
            self.catalog.sequences.push(sequence);
        }
    }
}
