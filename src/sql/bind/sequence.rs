//! Sequences, and the serial and identity columns that draw from them.

use sqlparser::ast;

use super::ddl::Schema;
use super::unsupported;
use crate::sql::SqlResult;
use crate::sql::catalog::{Column, Sequence, TableId};
use crate::sql::expr::{Effect, Expr, Operator};
use crate::sql::value::cast::Coercion;
use crate::sql::value::{Type, Value};

impl Schema<'_> {
    /// Gives a serial or identity column a sequence of its own.
    pub(super) fn number_column(
        &mut self,
        table: TableId,
        at: usize,
        sequence_name: Option<String>,
        options: &[ast::SequenceOptions],
    ) -> SqlResult<()> {
        let Column { name, declared, .. } = self.column(table, at).clone();
        let name = sequence_name.unwrap_or_else(|| self.free_name(table, &[name], "seq"));
        let sequence = self.add_sequence(name, options, &declared.ty, Some((table, at)))?;
        let next = Expr::new(
            Operator::Effect(Effect::NextValue),
            vec![Expr::constant(Value::Int(sequence as i64), Type::BigInt)],
            Type::BigInt,
        );
        self.column(table, at).default =
            Some(self.binder(table)?.cast(next, &declared, Coercion::Assignment)?);
        self.column(table, at).not_null = true;
        Ok(())
    }

    pub(super) fn add_sequence(
        &mut self,
        name: String,
        options: &[ast::SequenceOptions],
        ty: &Type,
        owner: Option<(TableId, usize)>,
    ) -> SqlResult<usize> {
        use ast::SequenceOptions as Setting;
        let number =
            |expr: &ast::Expr| expr.to_string().parse::<i64>().map_err(|_| unsupported(expr));
        let (mut start, mut step, mut least) = (None, 1, 1);
        let mut most = match ty {
            Type::SmallInt => i16::MAX.into(),
            Type::Int => i32::MAX.into(),
            _ => i64::MAX,
        };
        for option in options {
            match option {
                Setting::StartWith(value, _) => start = Some(number(value)?),
                Setting::IncrementBy(value, _) if number(value)? > 0 => step = number(value)?,
                Setting::MinValue(Some(value)) => least = number(value)?,
                Setting::MaxValue(Some(value)) => most = number(value)?,
                Setting::Cache(value) if number(value)? == 1 => {}
                Setting::MinValue(None)
                | Setting::MaxValue(None)
                | Setting::DataType(_)
                | Setting::OwnedBy(_) => {}
                other if other.to_string().contains("NO CYCLE") => {}
                other => return Err(unsupported(other)),
            }
        }
        self.catalog.sequences.push(Sequence {
            name,
            start: start.unwrap_or(least),
            step,
            range: least..=most,
            owner,
        });
        Ok(self.catalog.sequences.len() - 1)
    }
}
