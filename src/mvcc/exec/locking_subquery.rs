//! Running a subquery that locks rows no further than it is read, and owning up where another
//! plan would have locked other rows. The planner's part is in `sql::bind::locking`.

use std::collections::BTreeSet;

use super::Query;
use super::query::{Flow, feed};
use super::select::Sink;
use crate::sql::expr::{QueryId, Source, Sources};
use crate::sql::plan::{Body, Node};
use crate::sql::protocol::{Insight, Uncertainty};
use crate::sql::value::Row;

#[derive(Default)]
pub struct Produced {
    rows: BTreeSet<Row>,
    /// Whether it was stopped with no LIMIT of its own, so that it might have had many more.
    was_cut_short: bool,
}

impl Query<'_, '_> {
    pub(super) fn locking_subquery(
        &mut self,
        source: Source,
        id: QueryId,
        is_cte: bool,
        sink: Sink<Self>,
    ) -> Flow {
        let planned = &self.plan.queries[id.0];
        let mut rows = Vec::new();
        let has_run_before = self.locked.contains_key(&source);
        self.locked.entry(source).or_default();
        let mut each = |this: &mut Self, row: Row| {
            rows.push(row.clone());
            this.locked.entry(source).or_default().rows.insert(row.clone());
            this.bind(source, row);
            sink(this)
        };
        if is_cte && (!planned.has_one_reader || self.results[id.0].is_some()) {
            let all = self.all_rows(id)?;
            let flow = feed(all.iter(), |row| each(self, row.clone()))?;
            // All were locked, though perhaps no reader gets to the last.
            self.doubt_locks_if(rows.len() < all.len() && !planned.has_one_reader);
            return Ok(flow);
        }
        // A server would go on where it had stopped. Starting over, we pass rows that we have changed.
        self.doubt_locks_if(is_cte && has_run_before && planned.outer.is_empty());
        let flow = self.produce(id, &mut each)?;
        let has_limit = matches!(&planned.body, Body::Select(select) if select.limit.is_some());
        self.locked.entry(source).or_default().was_cut_short |= flow.is_break() && !has_limit;
        if is_cte && flow.is_continue() && planned.outer.is_empty() {
            self.results[id.0] = Some(rows.into());
        }
        Ok(flow)
    }

    pub(super) fn watch(
        &mut self,
        below: &Node,
        sources: Sources,
        may_skip_sort: bool,
        sink: Sink<Self>,
    ) -> Flow {
        let mut used = BTreeSet::new();
        sources.iter().for_each(|source| {
            self.locked.get_mut(&source).into_iter().for_each(|old| *old = Produced::default())
        });
        let flow = self.combinations(below, &mut |query| {
            used.extend(
                sources
                    .iter()
                    .filter_map(|source| Some((source, query.frame[source.0].row.clone()?))),
            );
            sink(query)
        })?;
        let depends_on_plan = sources.iter().any(|source| {
            self.locked.get(&source).is_some_and(|Produced { rows, was_cut_short }| {
                *was_cut_short
                    || (may_skip_sort && rows.len() > 1)
                    || rows.iter().any(|row| !used.contains(&(source, row.clone())))
            })
        });
        self.doubt_locks_if(depends_on_plan);
        Ok(flow)
    }

    fn doubt_locks_if(&mut self, is_unsure: bool) {
        let (insights, doubt) =
            (&mut self.executor.journal.insights, Insight::Uncertain(Uncertainty::LockedRows));
        if is_unsure && !insights.contains(&doubt) {
            insights.push(doubt);
        }
    }
}
