//! Trying a statement on rows that the database does not hold, to learn what it depends on.

use std::collections::BTreeMap;

use super::database::Database;
use super::exec;
use crate::sql::SqlResult;
use crate::sql::catalog::TableId;
use crate::sql::protocol::{Reply, Request, RowChange, TextRow};
use crate::sql::value::cast::{self, Coercion};
use crate::sql::value::{Row, Value};

impl Database {
    /// What the statement would do alone, with these changes made. `None` if a unique key forbids them.
    pub fn what_if(&self, changes: &[RowChange], request: &Request) -> Option<Reply> {
        let mut copy = self.clone();
        copy.keep_one_session();
        copy.force(changes).ok()?;
        copy.run_alone(&Request::new("BEGIN"));
        copy.run_alone(request)
    }

    fn parse_row(&self, table: TableId, row: &TextRow) -> SqlResult<Row> {
        let cells = row.iter().zip(&self.schema.catalog.table(table).columns);
        cells
            .map(|(cell, column)| {
                cast::cast(
                    cell.as_deref().map_or(Value::Null, Value::text),
                    &column.declared,
                    Coercion::Explicit,
                    &self.schema.locale,
                )
            })
            .collect()
    }

    /// Puts rows in and out directly, past every constraint but the unique ones.
    fn force(&mut self, changes: &[RowChange]) -> SqlResult<()> {
        let mut unwanted: BTreeMap<TableId, BTreeMap<Row, usize>> = BTreeMap::new();
        let mut wanted = Vec::new();
        for change in changes {
            let table = self.schema.listed[change.table];
            if let Some(old) = &change.old {
                *unwanted
                    .entry(table)
                    .or_default()
                    .entry(self.parse_row(table, old)?)
                    .or_default() += 1;
            }
            wanted.extend(
                change
                    .new
                    .as_ref()
                    .map(|new| self.parse_row(table, new))
                    .transpose()?
                    .map(|row| (table, row)),
            );
        }
        for (table, mut rows) in unwanted {
            let mut take = |row: &Row| {
                rows.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
            };
            let found: Vec<_> = self
                .state
                .heap(table)
                .committed()
                .filter(|(_, version)| take(&version.values))
                .map(|(id, _)| id)
                .collect();
            found.into_iter().for_each(|id| self.state.heap_mut(table).remove(id));
        }
        exec::insert_rows(&mut self.state, &self.schema, wanted)
    }
}
