//! The map of all models: which implies which, and which can go on answering in a partition.

use itertools::Itertools;
use maud::{Markup, html};

use super::json::Object;
use super::layout::drawing::Drawing;
use super::layout::picture::{ALARM, FAINT, GOOD, INK, Point, UNSURE};
use crate::check::registers::Consistency;
use crate::check::{Model, Validity};

/// What a history has shown, by the model's name.
pub type Standing = Object<&'static str, Validity>;

/// After Bailis and others, "Highly Available Transactions" (2013), and what follows from it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Availability {
    Total,
    Sticky,
    Unavailable,
    Unclassified,
}

use Availability::{Sticky, Total, Unavailable, Unclassified};

/// Each model's column and row. They are chosen so that no line passes behind a box.
#[rustfmt::skip]
const PLACES: [(&str, f64, f64, Availability); 35] = [
    ("strict-serializable", 4.0, 0.0, Unavailable),
    ("strong-session-serializable", 1.0, 1.0, Unavailable),
    ("strong-snapshot-isolation", 4.0, 1.0, Unavailable),
    ("serializable", 0.0, 2.0, Unavailable),
    ("strong-session-snapshot-isolation", 2.5, 2.0, Unavailable),
    ("strong-read-committed", 5.0, 2.0, Unavailable),
    ("update-serializable", 1.0, 3.0, Unavailable),
    ("snapshot-isolation", 2.0, 3.0, Unavailable),
    ("view-serializable", 3.0, 3.0, Unavailable),
    ("strong-session-read-committed", 5.0, 3.0, Sticky),
    ("strong-read-uncommitted", 6.0, 3.0, Unavailable),
    ("forward-consistent-view", 1.0, 4.0, Unavailable),
    ("parallel-snapshot-isolation", 3.0, 4.0, Unavailable),
    ("prefix", 4.0, 4.0, Unclassified),
    ("strong-session-read-uncommitted", 6.0, 4.0, Sticky),
    ("update-atomic", 3.0, 5.0, Unavailable),
    ("causal-cerone", 4.0, 5.0, Sticky),
    ("repeatable-read", 0.0, 6.0, Unavailable),
    ("consistent-view", 1.0, 6.0, Unavailable),
    ("monotonic-snapshot-read", 2.0, 6.0, Unclassified),
    ("read-atomic", 3.5, 6.0, Total),
    ("cursor-stability", 0.0, 7.0, Unavailable),
    ("monotonic-view", 1.5, 7.0, Unclassified),
    ("monotonic-atomic-view", 3.5, 7.0, Total),
    ("read-committed", 5.0, 8.0, Total),
    ("read-uncommitted", 6.0, 9.0, Total),
    ("linearizable", 8.0, 1.0, Unavailable),
    ("sequential", 7.5, 2.0, Unavailable),
    ("strong-eventual", 9.0, 2.0, Total),
    ("causal", 7.5, 3.0, Sticky),
    ("eventual", 9.0, 3.0, Total),
    ("read-your-writes", 7.0, 4.0, Sticky),
    ("monotonic-reads", 7.5, 5.0, Total),
    ("monotonic-writes", 8.0, 4.0, Total),
    ("writes-follow-reads", 9.0, 4.0, Total),
];
const CELL: Point = (132.0, 68.0);
const BOX: Point = (120.0, 38.0);

impl Availability {
    /// A fill, a border's dashes and the meaning. The dashes tell them apart without colour.
    fn look(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Total => ("#d7ecff", "1.5 3", "can answer at every replica"),
            Sticky => ("#ffe9b8", "7 3", "can answer if each client keeps to one replica"),
            Unavailable => ("#e6e1ec", "none", "must refuse some requests"),
            Unclassified => ("#fff", "1 7", "not classified here"),
        }
    }
}

/// Each model with each of those just below it.
fn implications() -> Vec<(&'static str, &'static str)> {
    let is_next = |[upper, lower]: &[Consistency; 2]| {
        Consistency::all()
            .filter(|between| upper.implies(*between) && between.implies(*lower))
            .count()
            == 2
    };
    let single = Consistency::all().array_combinations().filter(is_next);
    Model::all()
        .flat_map(|model| model.above.iter().map(|lower| (model.name, *lower)))
        .chain(single.map(|[upper, lower]| (upper.name(), lower.name())))
        .chain([(Model::strongest().name, Consistency::Linearizable.name())])
        .collect()
}

fn centre(name: &str) -> Point {
    let (_, column, row, _) =
        PLACES.iter().find(|place| place.0 == name).expect("every model has a place");
    (76.0 + CELL.0 * column, 64.0 + CELL.1 * row)
}

fn mark(validity: Validity) -> (&'static str, &'static str, &'static str) {
    match validity {
        Validity::Valid => (GOOD, "✓", "holds in this history"),
        Validity::Invalid => (ALARM, "✗", "is broken by it"),
        Validity::Unknown => (UNSURE, "?", "could not be decided"),
    }
}

fn badge((x, y): Point, validity: Validity) -> Markup {
    let (colour, sign, _) = mark(validity);
    html! { circle cx=(x) cy=(y) r="9" fill=(colour) {} text x=(x) y=(y + 4.5) text-anchor="middle" font-size="13" font-weight="700" fill="#fff" { (sign) } }
}

fn node(name: &str, availability: Availability, standing: &Standing) -> Markup {
    let ((x, y), (fill, dashes, meaning), validity) =
        (centre(name), availability.look(), standing.get(name).copied());
    let lines = textwrap::wrap(name, 18);
    let says = validity.map_or(String::new(), |validity| format!("; {}", mark(validity).2));
    html! { g data-model=(name) data-valid=[validity.map(super::history::validity_word)] {
        title { (name) ": in a partition, " (meaning) (says) }
        rect x=(x - BOX.0 / 2.0) y=(y - BOX.1 / 2.0) width=(BOX.0) height=(BOX.1) rx="7" fill=(fill) stroke-dasharray=(dashes)
            stroke=(validity.map_or(FAINT, |validity| mark(validity).0)) stroke-width=(if validity.is_some() { 3.0 } else { 1.2 }) {}
        @for (at, line) in lines.iter().enumerate() {
            text x=(x) y=(y + 11.0 + 14.0 * at as f64 - 7.0 * lines.len() as f64) text-anchor="middle" font-size="12" fill=(if validity.is_some() || standing.is_empty() { INK } else { FAINT }) { (line) }
        }
        @if let Some(validity) = validity { (badge((x + BOX.0 / 2.0 - 2.0, y - BOX.1 / 2.0), validity)) }
    } }
}

fn legend(standing: &Standing) -> Markup {
    let (left, top) = (76.0 + CELL.0 * 6.7, 64.0 + CELL.1 * 6.0);
    let row = |at: usize| top + 24.0 * at as f64;
    html! { g font-size="13" {
        text x=(left) y=(row(0)) { "A model implies those that its lines lead down to." }
        text x=(left) y=(row(1)) font-weight="600" { "In a partition, a system that keeps it" }
        @for (at, (fill, dashes, meaning)) in [Total, Sticky, Unavailable, Unclassified].map(Availability::look).into_iter().enumerate() {
            rect x=(left) y=(row(at + 2) - 13.0) width="30" height="17" rx="4" fill=(fill) stroke=(FAINT) stroke-dasharray=(dashes) {}
            text x=(left + 38.0) y=(row(at + 2)) { (meaning) }
        }
        @if !standing.is_empty() {
            text x=(left) y=(row(6)) font-weight="600" { "Where the check has a verdict, the model" }
            @for (at, validity) in [Validity::Valid, Validity::Invalid, Validity::Unknown].into_iter().enumerate() {
                (badge((left + 15.0, row(at + 7) - 4.0), validity))
                text x=(left + 38.0) y=(row(at + 7)) { (mark(validity).2) }
            }
        }
    } }
}

pub fn drawing(standing: &Standing) -> Drawing {
    let shapes = html! {
        text x="16" y="28" font-size="16" font-weight="600" { "Transactions" }
        text x=(centre(Consistency::Linearizable.name()).0) y="28" text-anchor="middle" font-size="16" font-weight="600" { "Single objects" }
        @for (upper, lower) in implications() {
            @let (from, to) = (centre(upper), centre(lower));
            line x1=(from.0) y1=(from.1 + BOX.1 / 2.0) x2=(to.0) y2=(to.1 - BOX.1 / 2.0) stroke=(FAINT) {}
        }
        @for (name, _, _, availability) in PLACES { (node(name, availability, standing)) }
        (legend(standing))
    };
    Drawing {
        title: "The map of consistency models".into(),
        size: (152.0 + CELL.0 * 9.0, 104.0 + CELL.1 * 9.0),
        shapes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_stands_above_what_it_implies_and_is_no_more_available() {
        let names =
            Model::all().map(|model| model.name).chain(Consistency::all().map(Consistency::name));
        assert_eq!(
            names.sorted().collect_vec(),
            PLACES.iter().map(|place| place.0).sorted().collect_vec()
        );
        let availability = |name| PLACES.iter().find(|place| place.0 == name).unwrap().3;
        for (upper, lower) in implications() {
            assert!(centre(upper).1 < centre(lower).1, "{upper}");
            assert!(
                availability(upper) >= availability(lower) || availability(lower) == Unclassified,
                "{upper}"
            );
        }
    }
}
