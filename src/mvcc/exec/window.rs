//! Window functions. They see the rows of their partition, and leave one row for each.

use std::ops::Range;

use itertools::Itertools;

use super::query::{Flow, GO_ON, feed};
use super::select::{Sink, compare};
use super::{Bound, Outcome, Query};
use crate::sql::expr::Expr;
use crate::sql::plan::{Edge, Select, Window, WindowFunction};
use crate::sql::value::{Row, Value};
use crate::sql::{SqlError, routine};

/// A row of the input, with what the windows so far have made of it.
type Windowed = (Vec<Bound>, Vec<Value>);

impl Query<'_, '_> {
    pub(super) fn windowed(&mut self, select: &Select, sink: Sink<Self>) -> Flow {
        let Some((source, windows)) = &select.windows else { return self.grouped(select, sink) };
        let mut rows: Vec<Windowed> = Vec::new();
        let _ = self.grouped(select, &mut |query| {
            rows.push((query.save(select.sources), Vec::new()));
            GO_ON
        })?;
        for window in windows {
            rows = self.apply(window, select, rows)?;
        }
        feed(rows, |(saved, values)| {
            self.restore(select.sources, &saved);
            self.bind(*source, values.into());
            sink(self)
        })
    }

    fn apply(
        &mut self,
        window: &Window,
        select: &Select,
        rows: Vec<Windowed>,
    ) -> Outcome<Vec<Windowed>> {
        let mut keyed = Vec::new();
        for row in rows {
            self.restore(select.sources, &row.0);
            let is_counted = match &window.function {
                WindowFunction::Aggregate(call) => Expr::all_hold(&call.filter, self)?,
                _ => true,
            };
            let input = is_counted.then(|| Expr::eval_all(&window.args, self)).transpose()?;
            keyed.push((
                self.project(&window.partition)?,
                self.sort_key(&window.order)?,
                input,
                row,
            ));
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| compare(&window.order, &a.1, &b.1)));
        for partition in keyed.chunk_by_mut(|a, b| a.0 == b.0) {
            let (order, inputs): (Vec<Row>, Vec<_>) =
                partition.iter().map(|(_, order, input, _)| (order.clone(), input.clone())).unzip();
            let mut start = 0;
            for (group, peers) in order.chunk_by(|a, b| a == b).enumerate() {
                let peers = start..start + peers.len();
                for at in peers.clone() {
                    partition[at].3.1.push(self.value_at(window, &inputs, at, (group, &peers))?);
                }
                start = peers.end;
            }
        }
        Ok(keyed.into_iter().map(|(.., row)| row).collect())
    }

    /// Peers are the rows that the window's order does not tell apart.
    fn value_at(
        &mut self,
        window: &Window,
        inputs: &[Option<Vec<Value>>],
        at: usize,
        (group, peers): (usize, &Range<usize>),
    ) -> Outcome<Value> {
        let place = |edge: Edge, is_end: bool| match edge {
            Edge::Unbounded => {
                if is_end {
                    inputs.len()
                } else {
                    0
                }
            }
            Edge::Peers => {
                if is_end {
                    peers.end
                } else {
                    peers.start
                }
            }
            Edge::Rows(offset) => {
                (at + usize::from(is_end)).saturating_add_signed(offset).min(inputs.len())
            }
        };
        let frame = inputs
            .get(place(window.frame.0, false)..place(window.frame.1, true))
            .unwrap_or_default();
        let argument =
            |row: Option<&Option<Vec<Value>>>, which: usize| row?.as_ref()?.get(which).cloned();
        let positive = |which: usize, code: &str| match argument(inputs.get(at), which) {
            Some(Value::Int(number @ 1..)) => Ok(Some(number as usize)),
            Some(Value::Int(_)) => Err(SqlError::raised(
                routine::code_of(code)?,
                "the argument must be greater than zero",
            )),
            _ => Ok(None),
        };
        Ok(match &window.function {
            WindowFunction::RowNumber => Value::Int(at as i64 + 1),
            WindowFunction::Rank => Value::Int(peers.start as i64 + 1),
            WindowFunction::DenseRank => Value::Int(group as i64 + 1),
            WindowFunction::PercentRank => {
                Value::Double(peers.start as f64 / (inputs.len() - 1).max(1) as f64)
            }
            WindowFunction::CumeDist => Value::Double(peers.end as f64 / inputs.len() as f64),
            WindowFunction::Ntile => positive(0, "22014")?.map_or(Value::Null, |buckets| {
                Value::Int(bucket(at, inputs.len(), buckets) as i64)
            }),
            WindowFunction::Nth => positive(1, "22016")?
                .and_then(|nth| argument(frame.get(nth - 1), 0))
                .unwrap_or_default(),
            WindowFunction::First => argument(frame.first(), 0).unwrap_or_default(),
            WindowFunction::Last => argument(frame.last(), 0).unwrap_or_default(),
            WindowFunction::Neighbour(_) if argument(inputs.get(at), 1) == Some(Value::Null) => {
                Value::Null
            }
            WindowFunction::Neighbour(direction) => {
                let distance =
                    argument(inputs.get(at), 1).map_or(1, |distance| distance.as_int() as isize);
                let other =
                    at.checked_add_signed(distance * direction).and_then(|other| inputs.get(other));
                argument(other, 0).or(argument(inputs.get(at), 2)).unwrap_or_default()
            }
            WindowFunction::Aggregate(call) => {
                self.executor.spend(frame.len())?;
                self.aggregate(
                    call,
                    frame.iter().flatten().map(|args| (Row::default(), args.clone())).collect_vec(),
                )?
            }
        })
    }
}

/// Counted from 1. Where the rows do not divide evenly, the first buckets have one more.
fn bucket(row: usize, rows: usize, buckets: usize) -> usize {
    let (size, larger) = (rows / buckets, rows % buckets);
    1 + if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size }
}
