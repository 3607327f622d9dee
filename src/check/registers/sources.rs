//! Which write each read returned. Where a value was written twice, each choice is tried.

use super::budget::{Budget, Spent};
use super::part::Part;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Initial,
    Write(usize),
}

/// For each operation. `None` for a write, and for a read whose source is still open.
pub type Sources = [Option<Source>];

impl Source {
    pub fn write(self) -> Option<usize> {
        if let Self::Write(write) = self { Some(write) } else { None }
    }
}

/// What a read may have returned, the likeliest last. Its own client's later writes are not.
pub fn candidates<'a>(
    part: &'a Part,
    writers: &'a [Vec<usize>],
    read: usize,
) -> impl DoubleEndedIterator<Item = Source> + 'a {
    let op = &part.ops[read];
    let writers = op.needs.map_or(&[][..], |state| &writers[state as usize]);
    let (earlier, later) =
        writers.split_at(writers.partition_point(|write| part.ops[*write].start <= op.end));
    let is_possible = move |write: &&usize| **write < read || part.ops[**write].client != op.client;
    let write = |write: &usize| Source::Write(*write);
    let initial = (op.needs == Some(part.initial[op.key as usize])).then_some(Source::Initial);
    later
        .iter()
        .rev()
        .filter(is_possible)
        .map(write)
        .chain(initial)
        .chain(earlier.iter().filter(is_possible).map(write))
}

/// Looks for sources that pass a test. Where the test fails, no further source may mend that.
pub fn find<T>(
    part: &Part,
    budget: &mut Budget,
    test: impl Fn(&Sources, &mut Budget) -> Result<Option<T>, Spent>,
) -> Result<Option<T>, Spent> {
    let (writers, mut sources, mut open) = (part.writers(), vec![None; part.ops.len()], Vec::new());
    for read in (0..part.ops.len())
        .filter(|at| part.ops[*at].needs.is_some() && !part.ops[*at].is_optional())
    {
        let mut all = candidates(part, &writers, read);
        match (all.next(), all.next()) {
            (None, _) => return Ok(None),
            (only, None) => sources[read] = only,
            _ => open.push(read),
        }
    }
    // The candidates not yet tried, for each open read that has a source for now.
    let mut untried = Vec::new();
    loop {
        if let Some(found) = test(&sources, budget)? {
            let Some(read) = open.get(untried.len()) else { return Ok(Some(found)) };
            untried.push((*read, candidates(part, &writers, *read)));
        }
        loop {
            let Some((read, rest)) = untried.last_mut() else { return Ok(None) };
            sources[*read] = rest.next_back();
            if sources[*read].is_some() {
                break;
            }
            untried.pop();
        }
    }
}
