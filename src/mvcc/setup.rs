//! Making the tables and their first rows, before any session runs.

use std::sync::Arc;

use super::database::Database;
use super::exec;
use crate::sql::bind::{self, Migration};
use crate::sql::catalog::{Catalog, TableId};
use crate::sql::command::Command;
use crate::sql::protocol::{Answer, Request, SessionId};
use crate::sql::{SqlError, SqlResult, parse};

impl Database {
    /// Gives each statement's answer, or the place and the error of the one that fails.
    pub fn set_up(&mut self, statements: &[Request]) -> Result<Vec<Answer>, (usize, SqlError)> {
        self.keep_one_session();
        let run = |(at, request)| self.run_setup(request).map_err(|error| (at, error));
        let answers = statements.iter().enumerate().map(run).collect();
        self.close_sessions();
        self.schema = Arc::new(self.schema.with_catalog(self.measured_catalog()));
        self.setup_commits = self.state.commits;
        answers
    }

    fn run_setup(&mut self, request: &Request) -> SqlResult<Answer> {
        match request.command {
            Command::Schema => self.change_schema(&request.sql).map(|()| Answer::default()),
            // Schema changes are not transactional here, so there is no taking them back.
            Command::Rollback { .. } | Command::RollbackTo(_) => {
                Err(SqlError::unsupported("ROLLBACK in the setup"))
            }
            _ => self.run_alone(request).map_or(Ok(Answer::default()), |reply| {
                reply.outcome.map_err(|failure| failure.error)
            }),
        }
    }

    fn measured_catalog(&self) -> Catalog {
        let mut catalog = self.schema.catalog.clone();
        for (at, heap) in self.state.heaps.iter().enumerate() {
            catalog.table_mut(TableId(at)).rows =
                heap.iter().filter(|(_, version)| version.ended.is_none()).count();
        }
        catalog
    }

    fn change_schema(&mut self, sql: &str) -> SqlResult<()> {
        let mut catalog = self.measured_catalog();
        let migrations =
            bind::apply_ddl(&parse::statement(sql)?, &mut catalog, &self.schema.locale)?;
        self.state.heaps.resize_with(catalog.tables.len(), Arc::default);
        let known = self.state.sequences.len();
        self.state
            .sequences
            .extend(catalog.sequences[known..].iter().map(|sequence| i128::from(sequence.start)));
        // Work so far is committed under the old schema, and an open block goes on under the new.
        let in_block = self.state.txn(SessionId::FIRST).is_some();
        self.run_setup(&Request::new("COMMIT"))?;
        self.schema = Arc::new(self.schema.with_catalog(catalog));
        for migration in migrations {
            let (Migration::Rebuild(table) | Migration::Empty(table)) = migration;
            let kept = self
                .state
                .heap(table)
                .committed()
                .filter(|_| matches!(migration, Migration::Rebuild(_)));
            let rows = kept.map(|(_, version)| version.values.clone()).collect();
            exec::refill(&mut self.state, &self.schema, table, rows)?;
        }
        if in_block {
            self.run_setup(&Request::new("BEGIN"))?;
        }
        Ok(())
    }
}
