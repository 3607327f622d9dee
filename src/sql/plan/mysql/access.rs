//! Which index MySQL reads a table through. It follows the optimizer's costs, for tables that fit
//! in memory. A server's statistics are estimates, so a near thing is reported as one.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::ranges::{self, Key, KeyRange};
use super::{Hints, IndexScan, Rival};
use crate::sql::catalog::Table;
use crate::sql::expr::{Expr, OneRow, Operator, Source};
use crate::sql::plan::access::{Goal, Path};
use crate::sql::plan::{Access, Estimate, SortKey};
use crate::sql::value::{Locale, Row, Value};

const PAGE: f64 = 0.25;
const ROW: f64 = 0.1;
const ROWS_PER_PAGE: f64 = 200.0;
/// What the optimizer adds to a table scan before it compares that with a range.
const SCAN_PENALTY: f64 = 2.1;
/// A rival that costs less than this many times the best is close.
const CLOSE: f64 = 1.25;

/// What the choice depends on, beside the table and its conditions.
pub struct Reader<'a> {
    pub hints: &'a Hints,
    pub locale: &'a Locale,
    /// Every expression of the query, to tell whether an index holds all that it reads.
    pub wanted: Vec<Expr>,
    /// The tables that the statement changes. It needs their rows whole.
    pub targets: Vec<Source>,
    /// A plain UPDATE or DELETE has a simpler optimizer, which knows only ranges.
    pub is_lone_write: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// One row at most.
    Unique,
    /// Equalities on the first parts of the key.
    Lookup,
    Ranges,
    Whole,
}

#[derive(Clone)]
struct Candidate {
    scan: IndexScan,
    kind: Kind,
    rows: f64,
    cost: f64,
}

/// One table of one query.
struct Choice<'a> {
    reader: &'a Reader<'a>,
    table: &'a Table,
    source: Source,
    filter: &'a [Expr],
    /// `None` if it needs whole rows.
    columns: Option<BTreeSet<usize>>,
}

impl Reader<'_> {
    pub(in crate::sql::plan) fn best_path(
        &self,
        table: &Table,
        source: Source,
        filter: &[Expr],
        goal: Goal,
    ) -> Path {
        let columns =
            columns_read(&self.wanted, source).filter(|_| !self.targets.contains(&source));
        Choice { reader: self, table, source, filter, columns }.best(goal)
    }
}

fn columns_read(exprs: &[Expr], source: Source) -> Option<BTreeSet<usize>> {
    let mut columns = BTreeSet::new();
    for expr in exprs {
        match expr.op {
            Operator::Column(own, column) if own == source => drop(columns.insert(column)),
            Operator::Subquery(inner) if inner.outer.contains(source) => return None,
            _ => columns.extend(columns_read(&expr.args, source)?),
        }
    }
    Some(columns)
}

impl Choice<'_> {
    fn best(&self, goal: Goal) -> Path {
        let hint = self.reader.hints.get(&self.source);
        let allowed = hint
            .map_or_else(|| (0..self.table.indexes.len()).collect(), |hint| hint.allowed.clone());
        let mut candidates = allowed.iter().flat_map(|index| self.searches(*index)).collect_vec();
        let is_forced = hint.is_some_and(|hint| hint.is_forced);
        if let Some(unique) = candidates.iter().position(|own| own.kind == Kind::Unique) {
            candidates = vec![candidates.swap_remove(unique)];
        } else if candidates.is_empty() || !is_forced {
            candidates.push(self.whole_table(&allowed));
        }
        candidates.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let mut best = candidates.remove(0);
        let is_close = |other: &&Candidate| {
            other.cost < best.cost * CLOSE
                && (other.scan.index, other.kind == Kind::Whole)
                    != (best.scan.index, best.kind == Kind::Whole)
        };
        let mut rival = candidates.iter().find(is_close).map(Candidate::as_rival);
        if best.kind != Kind::Unique && self.may_merge(&best, &candidates, &allowed) {
            rival = Some(Rival::IndexMerge);
        }

        // An index that has the rows in order saves the sort, and lets a LIMIT end the walk.
        if !goal.order.is_empty() && self.direction(&best, goal.order).is_none() {
            let walk = |index: &usize| {
                let known = candidates
                    .iter()
                    .find(|own| own.scan.index == *index && own.kind != Kind::Whole);
                known.cloned().unwrap_or_else(|| self.whole_index(*index))
            };
            let in_order =
                allowed.iter().map(walk).find(|own| self.direction(own, goal.order).is_some());
            if let Some(mut other) = in_order {
                let is_better = self.is_worth_its_order(&other, &best, goal.limit, is_forced);
                if is_better {
                    std::mem::swap(&mut best, &mut other);
                }
                rival = goal.limit.map(|_| other.as_rival()).or(rival);
            }
        }
        let direction = self.direction(&best, goal.order);
        let backward = direction == Some(true) && best.kind != Kind::Unique;
        let declared = self.declared_parts(&best.scan);
        best.scan.reads_equal_keys_forward =
            best.kind == Kind::Ranges && goal.order.iter().all(|key| declared.contains(&key.expr));
        let pushed_down = self.pushed_down(&best, backward);
        let cost = if best.kind == Kind::Whole {
            self.pages() * PAGE + best.rows * ROW
        } else {
            best.cost
        };
        Path {
            estimate: Estimate { rows: self.rows_kept().min(best.rows), startup: 0.0, cost },
            access: Access::Records(Box::new(IndexScan {
                backward,
                pushed_down,
                rival,
                ..best.scan
            })),
            ordered: direction.is_some(),
        }
    }

    fn is_worth_its_order(
        &self,
        other: &Candidate,
        best: &Candidate,
        limit: Option<f64>,
        is_forced: bool,
    ) -> bool {
        let is_free = other.scan.is_covering
            || (other.scan.index == 0 && (limit.is_some() || !self.reader.is_lone_write));
        let Some(limit) = limit.filter(|limit| *limit < self.total()) else {
            return best.kind == Kind::Whole && (is_free || is_forced);
        };
        // It expects the wanted rows to be spread evenly along the other index.
        let to_read = (limit * self.total() / best.rows).min(other.rows);
        match best.kind {
            Kind::Whole if self.reader.is_lone_write && !self.filter.is_empty() => {
                let per_key = self.rows_per_key(self.declared_parts(&other.scan));
                is_free || is_forced || to_read / per_key * per_key.min(self.pages()) < self.pages()
            }
            Kind::Whole => {
                is_free || is_forced || to_read * PAGE < self.pages() * PAGE + self.total() * ROW
            }
            _ => to_read * PAGE < best.cost - best.rows * ROW,
        }
    }

    fn total(&self) -> f64 {
        self.table.rows.max(1) as f64
    }

    fn pages(&self) -> f64 {
        (self.total() / ROWS_PER_PAGE).ceil()
    }

    /// How many of the table's rows pass a test, going by the sample.
    fn count(&self, passes: impl Fn(&Row) -> bool) -> f64 {
        let sample = &self.table.sample;
        let share =
            sample.iter().filter(|row| passes(row)).count() as f64 / sample.len().max(1) as f64;
        (share * self.total()).max(1.0)
    }

    fn rows_per_key(&self, parts: &[Expr]) -> f64 {
        let sample = &self.table.sample;
        let keys = sample.iter().map(|row| self.key_of(parts, row)).sorted().dedup().count();
        sample.len().max(1) as f64 / keys.max(1) as f64
    }

    /// Without the primary key that ends a plain index.
    fn declared_parts<'s>(&self, scan: &'s IndexScan) -> &'s [Expr] {
        &scan.parts[..self.table.indexes[scan.index].keys.len()]
    }

    fn is_known(&self, expr: &Expr) -> bool {
        expr.is_pure() && expr.sources().within(self.source.into())
    }

    fn rows_kept(&self) -> f64 {
        let known =
            self.filter.iter().filter(|condition| self.is_known(condition)).cloned().collect_vec();
        self.count(|row| {
            Expr::all_hold(&known, &mut OneRow::new(row, self.reader.locale)) == Ok(true)
        })
    }

    fn key_of(&self, parts: &[Expr], row: &Row) -> Vec<Value> {
        let value = |part: &Expr| {
            part.eval(&mut OneRow::new(row, self.reader.locale))
                .ok()
                .filter(|value| !value.is_null())
        };
        parts.iter().map(|part| value(part).unwrap_or(Value::NullFirst)).collect()
    }

    fn holds_all(&self, index: usize, columns: &BTreeSet<usize>) -> bool {
        let key = self.table.record_key(index).collect_vec();
        columns
            .iter()
            .all(|at| key.iter().any(|part| part.op == Operator::Column(Source::OWN_ROW, *at)))
    }

    fn scan(&self, index: usize, bounds: Vec<Expr>) -> IndexScan {
        let definition = &self.table.indexes[index];
        // The optimizer knows that a plain index ends with the primary key.
        let usable = if definition.unique { definition.keys.len() } else { usize::MAX };
        IndexScan {
            index,
            parts: self
                .table
                .record_key(index)
                .take(usable)
                .map(|part| part.for_source(self.source))
                .collect(),
            bounds,
            is_covering: index > 0
                && self.columns.as_ref().is_some_and(|all| self.holds_all(index, all)),
            ..IndexScan::default()
        }
    }

    fn whole_index(&self, index: usize) -> Candidate {
        let (scan, rows) = (self.scan(index, Vec::new()), self.total());
        let penalty = if scan.is_covering { 0.005 } else { SCAN_PENALTY };
        Candidate {
            scan,
            kind: Kind::Whole,
            rows,
            cost: self.pages() * PAGE + rows * ROW + penalty,
        }
    }

    /// The narrowest index that holds all that is wanted stands in for the table.
    fn whole_table(&self, allowed: &[usize]) -> Candidate {
        let covering =
            allowed.iter().map(|index| self.whole_index(*index)).filter(|own| own.scan.is_covering);
        covering
            .min_by_key(|own| self.table.indexes[own.scan.index].keys.len())
            .unwrap_or_else(|| self.whole_index(0))
    }

    /// The ranges of the conditions that are known before the statement runs. One that holds `now()`
    /// or a subquery counts as if it held the middle row's value.
    fn ranges(&self, key: &Key, conditions: &[Expr]) -> Vec<KeyRange> {
        let middle = self.table.sample.get(self.table.sample.len() / 2);
        let stand_in = |condition: &Expr| {
            let mut guess = condition.clone();
            let own = guess.args.iter().find(|arg| key.parts.contains(arg))?;
            let value =
                self.key_of(std::slice::from_ref(own), middle.unwrap_or(&Row::default())).remove(0);
            let value = Expr::constant(value, own.ty.clone());
            guess
                .args
                .iter_mut()
                .filter(|arg| arg.sources().is_empty() && !arg.is_volatile())
                .for_each(|arg| *arg = value.clone());
            Some(guess)
                .filter(|guess| matches!(guess.op, Operator::Compare(_)) && self.is_known(guess))
        };
        let known = |condition: &Expr| {
            if self.is_known(condition) { Some(condition.clone()) } else { stand_in(condition) }
        };
        let ranges = key.ranges(
            &conditions.iter().filter_map(known).collect_vec(),
            &mut OneRow::new(&[], self.reader.locale),
        );
        ranges.unwrap_or_else(|_| vec![ranges::everything()])
    }

    fn rows_in(&self, parts: &[Expr], ranges: &[KeyRange]) -> f64 {
        let keys =
            self.table.sample.iter().map(|row| self.key_of(parts, row)).sorted().collect_vec();
        let place = |end: &Vec<Value>| keys.partition_point(|key| key < end);
        let each = self.total() / keys.len().max(1) as f64;
        ranges
            .iter()
            .map(|range| ((place(&range.end) - place(&range.start)) as f64 * each).max(1.0))
            .sum()
    }

    fn reading_cost(&self, scan: &IndexScan, descents: f64, rows: f64) -> f64 {
        match scan.index {
            _ if scan.is_covering => PAGE * (1.0 + (rows - 1.0).max(0.0) / (4.0 * ROWS_PER_PAGE)),
            0 => PAGE * (descents + rows / ROWS_PER_PAGE),
            _ => PAGE * (descents + rows),
        }
    }

    /// The ways in which this index can narrow the search.
    fn searches(&self, index: usize) -> Vec<Candidate> {
        let (plain, definition) = (self.scan(index, Vec::new()), &self.table.indexes[index]);
        let key = Key { parts: &plain.parts, source: self.source };
        let equality = |part| {
            self.filter.iter().find(|own| key.equated(own).is_some_and(|(at, _)| at == part))
        };
        let equalities = (0..key.parts.len()).map_while(equality).cloned().collect_vec();
        let has_values = equalities.iter().all(|own| own.op != Operator::IsNull);
        let is_joined = equalities.iter().any(|own| !own.sources().within(self.source.into()));
        let lookup = IndexScan { bounds: equalities.clone(), ..plain.clone() };
        if definition.unique && equalities.len() == key.parts.len() && has_values {
            let is_constant = !is_joined && !self.reader.is_lone_write;
            return vec![Candidate {
                scan: IndexScan { is_constant, ..lookup },
                kind: Kind::Unique,
                rows: 1.0,
                cost: PAGE + ROW,
            }];
        }
        let mut found = Vec::new();
        let own = self
            .filter
            .iter()
            .filter(|own| own.sources().within(self.source.into()))
            .cloned()
            .collect_vec();
        let ranges = self.ranges(&key, &own);
        let mut has_ranges = ranges != [ranges::everything()];
        if !equalities.is_empty() && (is_joined || !self.reader.is_lone_write) {
            let rows = if is_joined {
                self.rows_per_key(&key.parts[..equalities.len()])
            } else {
                let equal = self.ranges(&key, &equalities);
                has_ranges &= ranges != equal;
                self.rows_in(key.parts, &equal)
            };
            // However many rows it fetches, they are on the table's few pages.
            let most = PAGE * (3.0 * self.pages()).min(self.total() / 10.0).max(2.0);
            let cost = if index == 0 || lookup.is_covering {
                self.reading_cost(&lookup, 1.0, rows)
            } else {
                (PAGE * rows).min(most)
            };
            if is_joined || !has_ranges {
                found.push(Candidate {
                    scan: lookup,
                    kind: Kind::Lookup,
                    rows,
                    cost: cost + rows * ROW,
                });
            }
        }
        if has_ranges {
            let rows = self.rows_in(key.parts, &ranges);
            let cost = self.reading_cost(&plain, ranges.len() as f64, rows) + rows * ROW + 0.01;
            found.push(Candidate {
                scan: IndexScan { bounds: own, ..plain.clone() },
                kind: Kind::Ranges,
                rows,
                cost,
            });
        }
        found
    }

    /// MySQL can read several indexes and combine their rows, which is not modelled here.
    fn may_merge(&self, best: &Candidate, others: &[Candidate], allowed: &[usize]) -> bool {
        let has_index = |arm: &Expr| {
            let filter = &arm.clone().conjuncts();
            let alone = Choice { filter, columns: None, ..*self };
            allowed.iter().any(|index| !alone.searches(*index).is_empty())
        };
        let is_union =
            |condition: &Expr| condition.op == Operator::Or && condition.args.iter().all(has_index);
        match best.kind {
            Kind::Whole => self.filter.iter().any(is_union),
            _ => {
                best.rows > 1.0
                    && others.iter().any(|other| {
                        other.kind != Kind::Whole && other.scan.index != best.scan.index
                    })
            }
        }
    }

    /// Whether the walk gives rows in this order when it goes backward (true) or forward (false).
    fn direction(&self, candidate: &Candidate, order: &[SortKey]) -> Option<bool> {
        let parts = self
            .table
            .record_key(candidate.scan.index)
            .map(|part| part.for_source(self.source))
            .collect_vec();
        let is_fixed = |expr: &Expr| {
            let key = Key { parts: std::slice::from_ref(expr), source: self.source };
            self.filter.iter().any(|condition| key.equated(condition).is_some())
        };
        let mut wanted = order.iter().filter(|key| !is_fixed(&key.expr)).peekable();
        let backward =
            wanted.peek().map_or(order.first().map(|_| false), |key| Some(key.descending))?;
        for part in parts.iter().filter(|part| !is_fixed(part)) {
            if wanted.next_if(|key| key.expr == *part && key.descending == backward).is_none() {
                break;
            }
        }
        (wanted.peek().is_none() || candidate.kind == Kind::Unique).then_some(backward)
    }

    fn pushed_down(&self, best: &Candidate, backward: bool) -> Vec<Expr> {
        let IndexScan { index, is_covering, is_constant, bounds, .. } = &best.scan;
        let is_possible = *index > 0
            && !(*is_covering || *is_constant || self.reader.targets.contains(&self.source))
            && best.kind != Kind::Whole
            && !(backward && best.kind == Kind::Lookup);
        let is_on_key = |condition: &&Expr| {
            let columns = columns_read(std::slice::from_ref(condition), self.source);
            condition.is_pure()
                && columns.is_some_and(|columns| self.holds_all(*index, &columns))
                && (best.kind == Kind::Ranges || !bounds.contains(condition))
        };
        self.filter.iter().filter(|_| is_possible).filter(is_on_key).cloned().collect()
    }
}

impl Candidate {
    fn as_rival(&self) -> Rival {
        if self.kind == Kind::Whole && self.scan.index == 0 {
            Rival::TableScan
        } else {
            Rival::Index(self.scan.index)
        }
    }
}
