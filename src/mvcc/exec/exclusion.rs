//! Exclusion constraints, of which a deferrable unique constraint is one with `=` on every column.
//!
//! Like a unique index, they look past every snapshot, and wait for a rival that has yet to commit.

use super::{Executor, Outcome, wait};
use crate::mvcc::check::Check;
use crate::mvcc::ssi::Extent;
use crate::mvcc::version::{Version, VersionId};
use crate::mvcc::waiting::Until;
use crate::sql::access::Order;
use crate::sql::catalog::{Exclusion, TableId};
use crate::sql::protocol::Resource;
use crate::sql::value::{Row, Value};
use crate::sql::{SqlError, SqlResult, SqlState};

impl Executor<'_> {
    pub(super) fn check_exclusions(
        &mut self,
        table: TableId,
        id: VersionId,
        row: &Row,
    ) -> Outcome<()> {
        let has_entries = self.heap(table)[id].entry == id;
        let own = self
            .schema
            .catalog
            .exclusions
            .iter()
            .enumerate()
            .filter(|(_, exclusion)| exclusion.table == table);
        // An update that changes no indexed column makes no entries, and so meets no rival.
        for (at, exclusion) in own.filter(|_| has_entries) {
            self.do_once(|executor| Ok(executor.tell_ssi(table, &[Extent::Exclusion(at)])?))?;
            if !exclusion.timing.is_deferrable {
                self.enforce_exclusion(at, id)?;
                continue;
            }
            // Only the later of two rivals looks again, or else each would wait for the other.
            let first_rival = |executor: &mut Self| {
                executor.note_key_search(table, &[], &[]);
                Ok(executor.rivals(exclusion, row, Some(id))?.first().map(|(rival, _)| *rival))
            };
            if self.once(|journal| &mut journal.versions, first_rival)?.is_some() {
                self.events.push_back(Check::Exclusion(at, id));
            }
        }
        Ok(())
    }

    pub(super) fn enforce_exclusion(&mut self, at: usize, id: VersionId) -> Outcome<()> {
        let exclusion = &self.schema.catalog.exclusions[at];
        let enforce = |executor: &mut Self| {
            // Later versions that made no entry of their own are checked in its place.
            let heap = executor.heap(exclusion.table);
            let heirs = heap.successors(id).take_while(|next| heap[*next].entry != *next);
            let latest = heirs.last().unwrap_or(id);
            let own = heap
                .get(latest)
                .filter(|version| version.ended.is_none())
                .map(|version| version.values.clone());
            if own
                .map_or(Ok(None), |row| executor.excluded_by(exclusion, &row, Some(latest)))?
                .is_none()
            {
                return Ok(());
            }
            if exclusion.is_unique {
                executor.tell_ssi(exclusion.table, &[Extent::Exclusion(at)])?;
            }
            let (code, what) = match exclusion.is_unique {
                true => (SqlState::UNIQUE, "duplicate key value violates unique"),
                false => (SqlState::EXCLUSION, "conflicting key value violates exclusion"),
            };
            Err(SqlError::new(code, format!("{what} constraint \"{}\"", exclusion.name)).into())
        };
        self.do_once(enforce)
    }

    /// The version that keeps this row out. Waits until that is certain.
    pub(super) fn excluded_by(
        &mut self,
        exclusion: &Exclusion,
        row: &Row,
        own: Option<VersionId>,
    ) -> Outcome<Option<VersionId>> {
        self.note_key_search(exclusion.table, &[], &[]);
        if self.notes_accesses() && self.rivals(exclusion, row, own)?.len() > 1 {
            self.note_order(exclusion.table, Order::Rows);
            self.note_order(exclusion.table, Order::NewRows);
        }
        let Some((id, rival)) = self.rivals(exclusion, row, own)?.into_iter().next() else {
            return Ok(None);
        };
        match rival.pending_for(self.txn().id) {
            Some(pending) => wait(
                Until::Released(vec![pending.into()]),
                Resource::Key(self.schema.row_ref(exclusion.table, &rival.values)),
            ),
            None => Ok(Some(id)),
        }
    }

    /// The versions that conflict with a row, and are alive or may yet be.
    fn rivals(
        &self,
        exclusion: &Exclusion,
        row: &[Value],
        own: Option<VersionId>,
    ) -> SqlResult<Vec<(VersionId, &Version)>> {
        let (locale, writer) = (&self.schema.locale, self.txn().id);
        let Some(ours) = exclusion.key_of(row, locale)? else { return Ok(Vec::new()) };
        let mut rivals = Vec::new();
        for (id, version) in self.heap(exclusion.table).iter() {
            if Some(id) != own
                && version.ended.is_none_or(|ending| ending.stamp.is_pending_for(writer))
                && let Some(theirs) = exclusion.key_of(&version.values, locale)?
                && exclusion.conflict(&ours, &theirs, locale)?
            {
                rivals.push((id, version));
            }
        }
        Ok(rivals)
    }
}
