//! What theory says of a schedule as it is written.

use itertools::Itertools;
use serde::Serialize;

use crate::check::classes::{Classes, Search};
use crate::history::{Schedule, Verb};
use crate::report::json::Object;
use crate::report::layout::picture::{Link, Node, Picture};
use crate::report::{Page, words};

pub struct Theory<'a> {
    schedule: &'a Schedule,
    classes: Classes,
}

impl<'a> Theory<'a> {
    pub fn of(schedule: &'a Schedule) -> Self {
        Self { schedule, classes: Classes::of(schedule) }
    }

    fn names(&self, txns: &[usize]) -> Vec<String> {
        txns.iter().map(|txn| self.schedule.name(*txn)).collect()
    }

    fn cause(&self, [a, b]: [usize; 2]) -> String {
        format!("{} comes before {}", self.schedule.spell(a), self.schedule.spell(b))
    }

    fn cycle(&self) -> Vec<String> {
        let edges = self.classes.by_conflict.as_ref().err().into_iter().flatten();
        self.names(&edges.map(|at| self.classes.conflicts[*at].0.from).collect_vec())
    }

    /// Each class, whether the schedule is in it, and why.
    fn verdicts(&self) -> [(&'static str, Option<bool>, String); 5] {
        let (schedule, classes) = (self.schedule, &self.classes);
        let serial = |order: &[usize]| {
            if order.is_empty() {
                "nothing commits".into()
            } else {
                format!("as {}", self.names(order).join(", "))
            }
        };
        let by_conflict = match &classes.by_conflict {
            Ok(order) => serial(order),
            Err(_) => format!(
                "the graph has the cycle {} → {}",
                self.cycle().join(" → "),
                self.cycle()[0]
            ),
        };
        let (is_view, by_view) = match &classes.by_view {
            Search::Found(order) => (Some(true), serial(order)),
            Search::None => (
                Some(false),
                "no serial order gives each read the same write and each item the same last write"
                    .into(),
            ),
            Search::GaveUp => (None, "there are too many orders to try".into()),
        };
        let class = |name,
                     breach: Option<[usize; 2]>,
                     kept: &str,
                     broken: &dyn Fn(String, String) -> String| {
            let why = breach.map_or(kept.to_owned(), |[write, at]| {
                let verb =
                    if schedule.acts[at].verb == Verb::Read { "reads from" } else { "overwrites" };
                let [writer, other] = [write, at].map(|at| schedule.name(schedule.acts[at].txn));
                format!(
                    "{} {verb} {}{}",
                    schedule.spell(at),
                    schedule.spell(write),
                    broken(writer, other)
                )
            });
            (name, Some(breach.is_none()), why)
        };
        [
            ("conflict-serializable", Some(classes.by_conflict.is_ok()), by_conflict),
            ("view-serializable", is_view, by_view),
            class(
                "recoverable",
                classes.unrecoverable,
                "nobody commits before those that it read from",
                &|writer, reader| format!(", and {reader} commits though {writer} has not"),
            ),
            class(
                "cascadeless",
                classes.cascading,
                "nobody reads an uncommitted write",
                &|writer, _| format!(" before {writer} commits"),
            ),
            class(
                "strict",
                classes.unstrict,
                "nobody reads or overwrites an uncommitted write",
                &|writer, _| format!(" before {writer} ends"),
            ),
        ]
    }

    /// The classes in one line.
    pub fn summary(&self) -> String {
        self.verdicts()
            .map(|(name, holds, _)| format!("{name}: {}", words::yes_or_no(holds)))
            .join(" · ")
    }

    fn picture(&self) -> Picture {
        let Classes { conflicts, survivors, by_conflict, .. } = &self.classes;
        let links = conflicts.iter().enumerate().map(|(at, (edge, acts))| Link {
            detail: self.schedule.acts[acts[0]].item.clone(),
            sentence: self.cause(*acts),
            closes_at: by_conflict.as_ref().is_err_and(|cycle| cycle.contains(&at)).then_some(0),
            ..Link::new(edge.from, edge.to, edge.kind)
        });
        Picture::new(
            survivors.iter().map(|txn| Node::new(*txn, self.schedule.name(*txn))).collect(),
            links.collect(),
        )
    }

    pub fn write(&self, page: &mut Page) {
        page.rule("The schedule as written");
        let rows = self
            .verdicts()
            .map(|(name, holds, why)| vec![name.into(), words::yes_or_no(holds).into(), why]);
        page.table(&["class", "in it", "why"].map(String::from), rows);
        page.gap();
        page.title(if self.classes.conflicts.is_empty() {
            "The precedence graph has no edges"
        } else {
            "Precedence graph"
        });
        page.embed(|| self.picture().svg());
        for (edge, acts) in self.classes.conflicts.iter().sorted() {
            page.bullet(&format!(
                "{} ({}): {}",
                self.names(&[edge.from, edge.to]).join(" → "),
                edge.kind.name(),
                self.cause(*acts)
            ));
        }
        page.gap();
        if self.classes.survivors.len() < self.schedule.txns.len() {
            page.paragraph(
                "Transactions that abort are left out of the graph and of the serial orders.",
            );
        }
        let unfinished = self.names(&self.schedule.unfinished());
        if !unfinished.is_empty() {
            page.paragraph(&format!("The schedule does not end {}. The graph includes such transactions, and the runs commit them last.", words::list(unfinished)));
        }
        if (0..self.schedule.acts.len()).any(|at| self.schedule.as_written(at).contains('=')) {
            page.paragraph("The values in the schedule play no part: only the order of its reads and writes does.");
        }
        let items = self.schedule.acts.iter().map(|act| &act.item).unique();
        if !items.map(|item| item.trim_end_matches(char::is_numeric)).all_unique() {
            page.paragraph("Names such as x0 and x1 are taken as different items, not as versions of one. For versions, write plain x, and see below which one each level reads.");
        }
        page.paragraph("These classes assume that a read sees the last write. A level may show it an older one, or make it wait.");
    }

    pub fn json(&self) -> Json {
        let (schedule, classes, verdicts) = (self.schedule, &self.classes, self.verdicts());
        let edges = classes.conflicts.iter().map(|(edge, [at, _])| Conflict {
            from: schedule.name(edge.from),
            to: schedule.name(edge.to),
            kind: edge.kind.name(),
            item: schedule.acts[*at].item.clone(),
        });
        Json {
            edges: edges.collect(),
            cycle: self.cycle(),
            conflict_order: classes.by_conflict.as_ref().ok().map(|order| self.names(order)),
            view_order: if let Search::Found(order) = &classes.by_view {
                Some(self.names(order))
            } else {
                None
            },
            classes: verdicts
                .iter()
                .map(|(name, holds, _)| (name.replace('-', "_"), *holds))
                .collect(),
            reasons: verdicts
                .into_iter()
                .map(|(name, _, why)| (name.replace('-', "_"), why))
                .collect(),
        }
    }
}

#[derive(Serialize)]
pub struct Json {
    edges: Vec<Conflict>,
    cycle: Vec<String>,
    conflict_order: Option<Vec<String>>,
    view_order: Option<Vec<String>>,
    #[serde(flatten)]
    classes: Object<String, Option<bool>>,
    reasons: Object<String, String>,
}

#[derive(Serialize)]
struct Conflict {
    from: String,
    to: String,
    kind: &'static str,
    item: String,
}
