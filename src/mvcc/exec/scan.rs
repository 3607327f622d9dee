//! Reading a table: finding versions, keeping the visible ones, and leaving the marks that the
//! level needs in order to notice who writes there later.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::query::{Flow, GO_ON, feed};
use super::select::Sink;
use super::{Bound, Executor, Outcome, Query, wait};
use crate::mvcc::lock::Holder;
use crate::mvcc::lock::predicate::Predicate;
use crate::mvcc::rules::ReadLocks;
use crate::mvcc::ssi::Extent;
use crate::mvcc::version::{Version, VersionId};
use crate::mvcc::waiting::Until;
use crate::sql::SqlResult;
use crate::sql::catalog::{Exclusion, TableId};
use crate::sql::expr::{Comparison, Expr, Operator, Sources};
use crate::sql::plan::{self, Access, IfLocked, Probe, Scan, Test};
use crate::sql::protocol::Resource;
use crate::sql::value::Value;

impl Query<'_, '_> {
    pub(super) fn scan(&mut self, scan: &Scan, sink: Sink<Self>) -> Flow {
        let table = scan.table;
        let found: Vec<VersionId> = match &scan.access {
            _ if self.executor.state.family.is_model() => {
                return self.scan_in_key_order(scan, sink);
            }
            Access::Records(index) => return self.scan_records(scan, index, sink),
            Access::Sequential => self.sequential(scan)?,
            Access::Index { probe, backward: false } => self.probe(scan, probe)?,
            Access::Index { probe, backward: true } => {
                // Versions that share an entry are still met oldest first.
                let (found, heap) = (self.probe(scan, probe)?, self.executor.heap(table));
                let chains = found.chunk_by(|a, b| heap[*a].entry == heap[*b].entry);
                chains.rev().flatten().copied().collect()
            }
            Access::Bitmap(probes) => {
                let found: Vec<VersionId> = probes
                    .iter()
                    .map(|probe| self.probe(scan, probe))
                    .flatten_ok()
                    .try_collect()?;
                found
                    .into_iter()
                    .sorted_by_key(|id| (self.executor.heap(table)[*id].entry, *id))
                    .dedup()
                    .collect()
            }
        };
        self.executor.spend(found.len())?;
        let mut kept = Vec::new();
        let flow = self.visit(scan, &found, &mut |query| {
            kept.extend(
                query.frame[scan.source.0].version.filter(|_| query.executor.notes_accesses()),
            );
            sink(query)
        });
        self.note_scanned(
            scan,
            &found,
            flow.as_ref().is_ok_and(|flow| flow.is_continue()).then_some(&kept),
        );
        flow
    }

    /// Passes on those of the versions that the snapshot sees and the filter keeps.
    fn visit(&mut self, scan: &Scan, found: &[VersionId], sink: Sink<Self>) -> Flow {
        let table = scan.table;
        if self.executor.rules().read_locks == ReadLocks::Predicate {
            self.lock_predicate(scan, found)?;
        }
        // A page is examined as a whole before its first row is used. An index leads to one row at a time.
        let one_by_one = matches!(scan.access, Access::Index { .. });
        if !one_by_one {
            found.iter().try_for_each(|id| self.examine(scan, *id))?;
        }
        feed(found.iter().copied(), |id| {
            if one_by_one {
                self.examine(scan, id)?;
            }
            let Some(version) =
                self.executor.heap(table).get(id).filter(|version| self.snapshot.sees(version))
            else {
                return GO_ON;
            };
            self.frame[scan.source.0] =
                Bound { row: Some(version.values.clone()), version: Some(id) };
            if Expr::all_hold(&scan.filter, self)? { sink(self) } else { GO_ON }
        })
    }

    /// Every version. But an exclusion constraint has an index of its own, and where that can answer a
    /// condition PostgreSQL uses it, so that SSI hears of no other rows.
    fn sequential(&mut self, scan: &Scan) -> Outcome<Vec<VersionId>> {
        self.note_search(scan, None);
        let (table, catalog) = (scan.table, &self.executor.schema.catalog);
        let tests_of = |(at, exclusion): (usize, &Exclusion)| {
            let is_key =
                |expr: &Expr| exclusion.keys.iter().any(|key| key.for_source(scan.source) == *expr);
            let is_test = |test: &&Expr| {
                matches!(test.op, Operator::Call(_) | Operator::Compare(Comparison::Equal))
                    && test.is_pure()
                    && test.args.iter().any(is_key)
                    && test.args.iter().any(|arg| !arg.sources().contains(scan.source))
            };
            let is_usable = exclusion.table == table
                && exclusion.condition.is_empty()
                && !catalog.table(table).measured;
            Some((at, scan.filter.iter().filter(|_| is_usable).filter(is_test).collect_vec()))
                .filter(|(_, tests)| !tests.is_empty())
        };
        let all = self.executor.heap(table).iter().map(|(id, _)| id).collect_vec();
        let Some((at, tests)) = catalog.exclusions.iter().enumerate().find_map(tests_of) else {
            self.executor.siread(table, Extent::Table);
            return Ok(all);
        };
        self.executor.siread(table, Extent::Exclusion(at));
        let mut found = Vec::new();
        for id in all {
            self.frame[scan.source.0] = Bound {
                row: Some(self.executor.heap(table)[id].values.clone()),
                version: Some(id),
            };
            // Whether a failure counts is for the filter to say, which sees only visible rows.
            if tests.iter().all(|test| test.eval(self).map_or(true, |truth| truth.is_true())) {
                found.push(id);
            }
        }
        Ok(found)
    }

    /// The versions whose index entries pass the probe's tests, in key order.
    fn probe(&mut self, scan: &Scan, probe: &Probe) -> Outcome<Vec<VersionId>> {
        let table = scan.table;
        let operands = probe
            .tests
            .iter()
            .map(|test| test.operand.eval(self))
            .collect::<Outcome<Vec<Value>>>()?;
        self.note_search(scan, Some((probe.index, &probe.tests, &operands)));
        let tests = || probe.tests.iter().zip(&operands);
        // Nothing equals NULL, so the index is not even opened.
        if tests().any(|(test, operand)| test.test != Test::IsNull && operand.is_null()) {
            return Ok(Vec::new());
        }
        self.executor.siread(table, Extent::Index(probe.index));
        self.executor.note_index(table, probe.index, true);
        let equal_to = |key| {
            tests()
                .find(|(test, _)| test.key == key && test.test == Test::Compare(Comparison::Equal))
        };
        let prefix: Vec<Value> =
            (0..).map_while(equal_to).map(|(_, operand)| operand.clone()).collect();
        let passes = |key: &[Value]| {
            tests().all(|(test, operand)| match (test.test, &key[test.key]) {
                (test, Value::Null) => test == Test::IsNull,
                (Test::Compare(comparison), value) => comparison.holds(value.cmp(operand)),
                (Test::In, value) => operand.as_array().contains(value),
                (Test::IsNull, _) => false,
            })
        };
        let heap = self.executor.heap(table);
        let entries = heap.index(probe.index).matching(&prefix).filter(|(key, _)| passes(key));
        let mut found: Vec<VersionId> =
            entries.sorted_by_key(|(key, id)| (key, heap[*id].entry)).map(|(_, id)| *id).collect();
        // A chain of versions that share an entry is followed only as far as the visible one.
        let visible = found.iter().filter(|id| self.snapshot.sees(&heap[**id]));
        let beyond: BTreeSet<VersionId> = visible
            .flat_map(|id| heap.successors(*id).take_while(|next| heap[*next].entry != *next))
            .collect();
        found.retain(|id| {
            !beyond.contains(id) || self.executor.rules().read_locks == ReadLocks::Predicate
        });
        Ok(found)
    }

    /// SSI's view of a read. Whether the row passes the WHERE clause plays no part.
    fn examine(&mut self, scan: &Scan, id: VersionId) -> SqlResult<()> {
        let (executor, reader) = (&mut *self.executor, self.snapshot.reader);
        if executor.journal.retracing || !executor.state.ssi.tracks(reader) {
            return Ok(());
        }
        // Whether a version that died before the snapshot is still stored must make no difference.
        let was_dead = |version: &&Version| {
            version.ended_by().is_some() && version.ended_by() <= executor.txn().snapshot
        };
        let Some(version) = executor.heap(scan.table).get(id).filter(|version| !was_dead(version))
        else {
            return Ok(());
        };
        let visible = self.snapshot.sees(version);
        let missed =
            if visible { version.ended.map(|ending| ending.stamp) } else { Some(version.started) };
        let missed =
            missed.filter(|stamp| stamp.commit.is_none() || stamp.commit > executor.txn().snapshot);
        let ssi = &mut executor.state.ssi;
        let verdict = ssi
            .check_not_doomed(reader)
            .and_then(|()| missed.map_or(Ok(()), |stamp| ssi.read_past(reader, stamp.txn)));
        executor.unless_dangerous(verdict)?;
        let started = executor.heap(scan.table)[id].started;
        if visible && (started.commit.is_some() || started.txn != reader) {
            executor.siread(scan.table, executor.extent_of(scan.table, id));
        }
        Ok(())
    }

    /// Two-phase locking's view of a read: wait until no matching row is in flux, then keep it so.
    fn lock_predicate(&mut self, scan: &Scan, found: &[VersionId]) -> Outcome<()> {
        // A condition that cannot be tested later is left out, which only widens the lock.
        let filter: Vec<Expr> =
            scan.filter.iter().filter(|condition| condition.is_pure()).cloned().collect();
        let others = filter.iter().map(Expr::sources).collect::<Sources>() - scan.source.into();
        let others =
            others.iter().map(|source| (source, self.frame[source.0].row.clone())).collect();
        let predicate = Predicate::Matching { filter, others };
        if let Some((mode, _)) = scan.intent {
            self.note_intent(scan, found, mode);
        }
        self.executor.do_once(|executor| {
            let (table, reader) = (scan.table, executor.txn().id);
            let versions = found.iter().map(|id| &executor.heap(table)[*id]);
            for version in versions
                .filter(|version| predicate.covers(&version.values, &executor.schema.locale))
            {
                let mut holders: Vec<Holder> = version
                    .stamps()
                    .filter(|stamp| stamp.is_pending_for(reader))
                    .map(Holder::from)
                    .collect();
                // Waiting for the row lock now, empty-handed, saves a deadlock with its holder later.
                if let Some((mode, _)) = scan.intent.filter(|_| version.ended.is_none()) {
                    holders.extend(executor.state.locks.rows.conflicting(
                        (table, version.row),
                        reader,
                        mode,
                    ));
                }
                match scan.intent {
                    _ if holders.is_empty() => {}
                    Some((_, IfLocked::Fail)) => {
                        return Err(executor.row_not_available(table).into());
                    }
                    _ => {
                        return wait(
                            Until::Released(holders),
                            Resource::Row(Some(executor.schema.row_ref(table, &version.values))),
                        );
                    }
                }
            }
            executor.state.locks.predicates.grant(reader, table, predicate);
            Ok(())
        })
    }
}

impl Executor<'_> {
    fn siread(&mut self, table: TableId, extent: Extent) {
        let reader = self.txn().id;
        self.state.ssi.lock(reader, table, extent);
    }

    pub(super) fn extent_of(&self, table: TableId, id: VersionId) -> Extent {
        Extent::Page(self.page_of(table, id), Some(id))
    }

    pub(super) fn page_of(&self, table: TableId, id: VersionId) -> usize {
        id.0 / plan::rows_per_page(self.schema.catalog.table(table))
    }
}
