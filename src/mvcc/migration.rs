//! `ALTER TABLE` and `CREATE INDEX` while sessions run.
//!
//! Such a statement first takes a table lock that keeps others away until its transaction ends. So
//! the change can be made in place, for all to see, and taken back if the transaction does not commit.

use std::sync::Arc;

use super::database::Database;
use super::exec::{self, Halt};
use super::journal::Journal;
use super::lock::Holder;
use crate::sql::SqlError;
use crate::sql::bind;
use crate::sql::catalog::{Catalog, Table, TableId};
use crate::sql::protocol::{Request, SessionId};

/// A table's definition from before a change that has yet to commit.
#[derive(Clone)]
pub struct Alteration {
    by: Holder,
    table: TableId,
    before: Arc<Table>,
}

impl Database {
    pub(super) fn alter(
        &mut self,
        session: SessionId,
        request: &Request,
        journal: &mut Journal,
    ) -> Result<(), Halt> {
        let (table, by) =
            exec::lock_for_alteration(&mut self.state, &self.schema, session, request, journal)?;
        let (old, mut new) = (&self.schema.catalog, self.schema.catalog.clone());
        bind::apply_ddl(&request.sql, &mut new, &self.schema.locale)?;
        let extent = |catalog: &Catalog| {
            (
                catalog.foreign_keys.len(),
                catalog.sequences.len(),
                catalog.exclusions.len(),
                catalog.table(table).obstacles.len(),
            )
        };
        if extent(old) != extent(&new)
            || new.table(table).indexes.len() < old.table(table).indexes.len()
        {
            return Err(SqlError::unsupported(
                "this change of the schema in a step: move it into the setup",
            )
            .into());
        }
        self.alterations.push(Alteration { by, table, before: old.tables[table.0].clone() });
        self.schema = Arc::new(self.schema.with_catalog(new));
        Ok(exec::reshape(&mut self.state, &self.schema, table)?)
    }

    /// Called when a session's statement has ended, which may have ended its transaction too.
    pub(super) fn settle_alterations(&mut self, has_committed: Option<SessionId>) {
        self.alterations.retain(|alteration| Some(alteration.by.txn.session) != has_committed);
        while let Some(at) =
            self.alterations.iter().rposition(|alteration| !self.state.still_holds(alteration.by))
        {
            let (Alteration { table, before, .. }, mut catalog) =
                (self.alterations.remove(at), self.schema.catalog.clone());
            catalog.tables[table.0] = before;
            self.schema = Arc::new(self.schema.with_catalog(catalog));
            // The rows fitted the old definition before, so this cannot fail.
            exec::reshape(&mut self.state, &self.schema, table).ok();
        }
    }
}
