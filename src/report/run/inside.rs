//! The inside of the engine: version chains, who sees which, and locks.

use std::ops::Bound;

use itertools::Itertools;
use maud::{Markup, html};

use crate::engine::{
    Inside, Lock, Owner, ReadExtent, Resource, RowVersion, SessionId, TextRow, Viewpoint,
};
use crate::lab::Run;
use crate::report::layout::picture::session_class;
use crate::report::{Page, printable, words};

const LOCKS_NAMED: usize = 6;

fn stamp(run: &Run, owner: Owner) -> String {
    format!(
        "{}, {}",
        words::session(run, owner.session),
        owner.commit.map_or("open".into(), |commit| format!("commit {commit}"))
    )
}

fn values(version: &RowVersion) -> String {
    format!(
        "{}{}",
        if version.continues { "└▸ " } else { "" },
        version.row.values.iter().map(words::value).join(", ")
    )
}

/// A line may break between two values, and not within one.
pub(super) fn cells(row: &TextRow) -> Markup {
    html! { code { @for (at, cell) in row.iter().enumerate() {
        span.whole { (printable(&words::shorten(&words::value(cell), 24))) @if at + 1 < row.len() { "," } } " "
    } } }
}

fn pause(inside: &Inside) -> Option<String> {
    inside.replica_paused_at.map(|commit| match commit {
        0 => "The replica is paused. It has only the setup's versions".into(),
        _ => format!("The replica is paused. It has the versions up to commit {commit}"),
    })
}

/// What SSI has noticed. It foretells an abort.
fn dangers(run: &Run, inside: &Inside) -> Vec<(SessionId, String)> {
    let flags = inside.conflicts.iter().map(|(reader, writer)| {
        (reader.session, format!("rw flag: {} → {}", who(run, *reader), who(run, *writer)))
    });
    let doomed = inside.doomed.iter().map(|session| {
        (
            *session,
            format!(
                "{} is a dangerous structure's pivot, and must abort",
                words::session(run, *session)
            ),
        )
    });
    doomed.chain(flags).collect()
}

fn who(run: &Run, owner: Owner) -> String {
    format!(
        "{}{}",
        words::session(run, owner.session),
        if owner.commit.is_some() { " (committed)" } else { "" }
    )
}

/// `above (10), below (40)`
fn extent((low, high): &(Bound<TextRow>, Bound<TextRow>)) -> String {
    let end = |bound: &Bound<TextRow>, including: &str, excluding: &str| match bound {
        Bound::Included(key) => Some(format!("{including} {}", words::tuple(key))),
        Bound::Excluded(key) => Some(format!("{excluding} {}", words::tuple(key))),
        Bound::Unbounded => None,
    };
    let ends = [end(low, "from", "above"), end(high, "up to", "below")];
    ends.into_iter()
        .flatten()
        .reduce(|low, high| format!("{low}, {high}"))
        .unwrap_or("from end to end".into())
}

/// Each is about one transaction.
fn facts(run: &Run, inside: &Inside) -> Vec<(SessionId, String)> {
    let table = |table: &usize| &run.tables[*table].name;
    let lock = |lock: &Lock| match lock {
        Lock::Row(row, mode) => format!("{} FOR {mode}", words::row_ref(run, row)),
        Lock::Key(row, mode) => {
            format!("{} on {}", words::locks::a_key_lock(*mode), words::row_ref(run, row))
        }
        Lock::Range { table: number, index: None, .. } => {
            format!("a key-range lock on all of {}", table(number))
        }
        Lock::Range { index: Some(index), keys, .. } => {
            format!("a key-range lock on {index} {}", extent(keys))
        }
        Lock::Record { table: number, index, key, lock } => {
            let extent = words::locks::extent(lock.span, key.as_ref().map(words::tuple));
            format!("{extent} ({}.{index}, {})", table(number), words::locks::mode(lock.mode))
        }
        Lock::Table(number, mode) => format!("{} in {mode} mode", table(number)),
        Lock::Advisory(key) => format!("advisory lock {key}"),
        Lock::Predicate(number) => format!("a predicate lock on {}", table(number)),
        Lock::Siread(number, ReadExtent::Table) => format!("SIREAD on all of {}", table(number)),
        Lock::Siread(number, ReadExtent::Page) => format!("SIREAD on a page of {}", table(number)),
        Lock::Siread(number, ReadExtent::Index) => {
            format!("SIREAD on an index of {}", table(number))
        }
        Lock::Siread(_, ReadExtent::Row(row)) => format!("SIREAD on {}", words::row_ref(run, row)),
    };
    let viewpoints = inside.viewpoints.iter().map(|(session, viewpoint)| {
        let sight = match viewpoint {
            Viewpoint::NotYet => "has no snapshot yet".into(),
            Viewpoint::Snapshot(0) => "has a snapshot from before any commit".into(),
            Viewpoint::Snapshot(commits) => format!("has a snapshot up to commit {commits}"),
            Viewpoint::EachStatement => "takes a new snapshot for each statement".into(),
            Viewpoint::Uncommitted => "reads even what is not committed".into(),
            Viewpoint::Locked => "reads the newest commits, under locks".to_owned(),
        };
        (*session, format!("{} {sight}", words::session(run, *session)))
    });
    let owners = inside
        .locks
        .iter()
        .map(|(owner, _)| *owner)
        .sorted_by_key(|owner| (owner.session, owner.commit))
        .dedup();
    let held = owners.map(|owner| {
        let all = inside
            .locks
            .iter()
            .filter(|(holder, _)| *holder == owner)
            .map(|(_, held)| lock(held))
            .unique()
            .collect_vec();
        let more = (all.len() > LOCKS_NAMED).then(|| "more".to_owned());
        (
            owner.session,
            format!(
                "{} holds {}",
                who(run, owner),
                words::list(all.into_iter().take(LOCKS_NAMED).chain(more))
            ),
        )
    });
    let waits = inside.waits.iter().map(|(session, wait)| {
        let is_in_queue = |blocker: &SessionId| {
            inside.waits.iter().any(|(other, theirs)| other == blocker && theirs.on == wait.on)
        };
        let cause = match (&wait.on, &wait.blockers[..]) {
            (Resource::Row(Some(row)), [ahead]) if is_in_queue(ahead) => format!(
                "{}, who is ahead in the queue for {}",
                words::session(run, *ahead),
                words::row_ref(run, row)
            ),
            _ => words::wait(run, wait),
        };
        (*session, format!("{} waits for {cause}", words::session(run, *session)))
    });
    // What is most urgent comes first, where a small screen shows it.
    waits.chain(held).chain(viewpoints).collect()
}

fn omission(inside: &Inside) -> Option<String> {
    (inside.omitted > 0)
        .then(|| format!("{} not shown.", words::count(inside.omitted, "more version")))
}

pub(super) fn heading(run: &Run, table: usize) -> String {
    format!(
        "{} ({})",
        run.tables[table].name,
        words::shorten(&run.tables[table].columns.join(", "), 60)
    )
}

pub fn write(run: &Run, inside: &Inside, page: &mut Page) {
    for versions in inside.versions.chunk_by(|a, b| a.row.table == b.row.table) {
        let header = [
            heading(run, versions[0].row.table),
            "started by".into(),
            "ended by".into(),
            "seen by".into(),
        ];
        page.table(
            &header,
            versions.iter().map(|version| {
                vec![
                    values(version),
                    version.started.map_or("setup".into(), |owner| stamp(run, owner)),
                    version.ended.map_or(String::new(), |owner| stamp(run, owner)),
                    version.seen_by.iter().map(|session| words::session(run, *session)).join(", "),
                ]
            }),
        );
    }
    dangers(run, inside)
        .into_iter()
        .chain(facts(run, inside))
        .map(|(_, fact)| fact)
        .chain(pause(inside))
        .chain(omission(inside))
        .for_each(|fact| page.bullet(&fact));
}

pub fn markup(run: &Run, inside: &Inside) -> Markup {
    let stamped =
        |owner: Owner| html! { span.(session_class(owner.session)) { (stamp(run, owner)) } };
    html! {
        table.versions {
            tr { th { "version" } th { "started" } th { "ended" } th { "seen by" } }
            @for versions in inside.versions.chunk_by(|a, b| a.row.table == b.row.table) {
                tr { th.table colspan="4" { (printable(&heading(run, versions[0].row.table))) } }
                @for version in versions {
                    tr.continues[version.continues] data-row=(printable(&words::row_ref(run, &version.row))) {
                        td { @if version.continues { code { "└▸ " } } (cells(&version.row.values)) }
                        td { @if let Some(owner) = version.started { (stamped(owner)) } @else { "setup" } }
                        td { @if let Some(owner) = version.ended { (stamped(owner)) } }
                        td { @for session in &version.seen_by { span.tag.(session_class(*session)) { (words::session(run, *session)) } " " } }
                    }
                }
            }
        }
        ul.facts {
            @if let Some(pause) = pause(inside) { li { b { (pause) } } }
            @for (session, danger) in dangers(run, inside) { li.spoiler.(session_class(session)) { (printable(&danger)) } }
            @for (session, fact) in facts(run, inside) { li.(session_class(session)) { (printable(&fact)) } }
            @if let Some(note) = omission(inside) { li { (note) } }
        }
    }
}
