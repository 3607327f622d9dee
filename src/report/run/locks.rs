//! Locks as pictures: a deadlock as a cycle of waits, and an index as a line of records and gaps.

use itertools::Itertools;
use maud::{Markup, html};

use crate::check::EdgeKind;
use crate::engine::{SessionId, Wait};
use crate::lab::{Op, Run};
use crate::report::layout::picture::{Link, Node, Picture, session_class};
use crate::report::layout::proof;
use crate::report::words::locks::{self, Waiting};
use crate::report::{Page, printable, words};
use crate::sql::lock::{Claim, Conflict, IndexView, Lock, LockedRecord, Span};

/// A gap or a record, with what each session has on it.
struct Segment {
    name: String,
    is_gap: bool,
    /// Each with whether it is granted.
    marks: Vec<(SessionId, String, bool)>,
}

/// An index around one or more records that are waited for.
struct IndexDiagram {
    title: String,
    segments: Vec<Segment>,
    sessions: Vec<SessionId>,
}

impl IndexDiagram {
    fn of(conflict: &Conflict) -> Option<Self> {
        let (table, index) = (
            conflict.table.as_ref()?,
            conflict.index.as_ref().filter(|index| !index.records.is_empty())?,
        );
        let segments =
            index.records.iter().flat_map(|record| segments(index, record)).collect_vec();
        let sessions = segments
            .iter()
            .flat_map(|own| &own.marks)
            .map(|(session, ..)| *session)
            .sorted()
            .dedup()
            .collect();
        let extent = if index.is_complete { "" } else { " (in part)" };
        Some(Self { title: format!("{table}.{}{extent}", index.name), segments, sessions })
    }

    fn write(&self, run: &Run, page: &mut Page) {
        let header = [self.title.as_str()]
            .into_iter()
            .chain(self.sessions.iter().map(|own| words::session(run, *own)));
        let is_bare = |own: &&Segment| own.is_gap && own.marks.is_empty();
        let rows = self.segments.iter().filter(|own| !is_bare(own)).map(|segment| {
            let marks = |session: &SessionId| {
                segment
                    .marks
                    .iter()
                    .filter(|(own, ..)| own == session)
                    .map(|(_, mark, _)| mark)
                    .join(", ")
            };
            [segment.name.clone()].into_iter().chain(self.sessions.iter().map(marks)).collect()
        });
        page.table(&header.map(str::to_owned).collect_vec(), rows);
    }

    fn markup(&self, run: &Run) -> Markup {
        html! { .scrolls { table.index {
            caption { (printable(&self.title)) }
            tr { td {} @for own in &self.segments {
                @if own.is_gap { th.gap title=(printable(&own.name)) { "gap" } } @else { th.record { (printable(&own.name)) } }
            } }
            @for session in &self.sessions { tr.(session_class(*session)) {
                th { (printable(words::session(run, *session))) }
                @for segment in &self.segments { td {
                    @for (_, mark, is_granted) in segment.marks.iter().filter(|(own, ..)| own == session) { span.lock.wanted[!is_granted] { (mark) } }
                } }
            } }
        } } }
    }
}

/// The gap before a record, and the record unless that is the supremum.
fn segments(index: &IndexView, record: &LockedRecord) -> Vec<Segment> {
    let marks = |is_gap: bool| {
        let mark = |claim: &Claim| {
            let Lock::Record(lock) = claim.lock else { return None };
            let text = match (lock.span, claim.is_granted) {
                (Span::InsertIntention, false) if is_gap => "waits to insert".to_owned(),
                (span, _) if !(if is_gap { span.has_gap() } else { span.has_record() }) => {
                    return None;
                }
                (_, true) => locks::mode(lock.mode).to_owned(),
                (_, false) => format!("waits for {}", locks::mode(lock.mode)),
            };
            Some((claim.session, text, claim.is_granted))
        };
        record.claims.iter().filter_map(mark).unique().collect()
    };
    let key = record.key.as_ref();
    let gap = Segment {
        name: locks::extent(Span::Gap, key.map(|own| locks::key(index, own)))
            .replacen("the ", "", 1),
        is_gap: true,
        marks: marks(true),
    };
    let on_record = key.map(|own| Segment {
        name: locks::key_and_row(index, own) + if record.is_deleted { ", deleted" } else { "" },
        is_gap: false,
        marks: marks(false),
    });
    [gap].into_iter().chain(on_record).collect()
}

/// Each member's view, unless an earlier one shows its wait too.
fn diagrams(waits: &[&Wait]) -> Vec<IndexDiagram> {
    let mut shown: Vec<&Conflict> = Vec::new();
    for conflict in waits.iter().filter_map(|wait| wait.conflict.as_deref()) {
        let shows_it = |other: &&Conflict| {
            let both = conflict
                .index
                .as_ref()
                .zip(other.index.as_ref())
                .filter(|(own, theirs)| own.name == theirs.name);
            other.table == conflict.table
                && both.is_some_and(|(own, theirs)| {
                    own.records
                        .get(own.awaited)
                        .is_some_and(|record| theirs.records.contains(record))
                })
        };
        if !shown.iter().any(shows_it) {
            shown.push(conflict);
        }
    }
    shown.into_iter().filter_map(IndexDiagram::of).collect()
}

fn sentence(run: &Run, member: Waiting) -> String {
    let plain = format!("waits for {}.", words::wait(run, member.wait));
    match member.sentences(run, member.wait.blockers.first().copied()) {
        Some(told) if member.wait.conflict.as_deref().and_then(locks::place).is_some() => told,
        Some(told) => format!("{plain} {told}"),
        None => plain,
    }
}

pub fn write_deadlocks(run: &Run, page: &mut Page) {
    for cycle in run.trace.ops.iter().filter_map(|op| words::deadlock_of(run, op)) {
        let name = |member: &Waiting| {
            format!(
                "{}, at {}",
                words::session(run, member.op.sent.session),
                words::step(run, member.op.sent.step)
            )
        };
        page.gap();
        page.title(&format!(
            "Deadlock: {} is the victim",
            words::session(run, cycle[0].op.sent.session)
        ));
        proof::write_loop(
            page,
            cycle.iter().map(|member| (name(member), sentence(run, *member))),
            None,
        );
        diagrams(&cycle.iter().map(|member| member.wait).collect_vec())
            .iter()
            .for_each(|diagram| diagram.write(run, page));
    }
}

pub fn of_wait(run: &Run, wait: &Wait) -> Markup {
    html! { @for diagram in diagrams(&[wait]) { (diagram.markup(run)) } }
}

/// Empty unless the statement was a deadlock's victim.
pub fn of_deadlock(run: &Run, op: &Op) -> Markup {
    let Some(cycle) = words::deadlock_of(run, op) else { return html! {} };
    let number = |member: &Waiting| member.op.sent.session.index();
    let nodes = cycle.iter().map(|member| {
        Node::new(number(member), words::session(run, member.op.sent.session).into())
    });
    let links = cycle.iter().zip(cycle.iter().cycle().skip(1)).map(|(member, next)| Link {
        word: "waits for",
        sentence: sentence(run, *member),
        closes_at: Some(0),
        ..Link::new(number(member), number(next), EdgeKind::Ww)
    });
    html! {
        (Picture::new(nodes.sorted_by_key(|node| node.id).collect(), links.collect()).svg_called("Cycle of waits"))
        @for diagram in diagrams(&cycle.iter().map(|member| member.wait).collect_vec()) { (diagram.markup(run)) }
    }
}
