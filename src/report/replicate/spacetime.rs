//! A run as a space-time diagram. Each replica is a line, time runs down, and each message is an
//! arrow from its sending to its arrival.
//!
//! Every entry of the log has a row of its own, so the picture is true to order and not to scale.

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::words::sentence;
use crate::replicate::{Flight, Kind, Run, replica_name};
use crate::report::layout::drawing::Drawing;
use crate::report::layout::picture::{ALARM, FAINT, INK, session_class, session_colour};

const ROW: f64 = 24.0;
const LANE: f64 = 84.0;
/// Where the first replica's line stands, and the first row.
const ORIGIN: (f64, f64) = (72.0, 52.0);
const LETTER: f64 = 7.6;

fn x(replica: usize) -> f64 {
    ORIGIN.0 + LANE * replica as f64
}

fn y(row: f64) -> f64 {
    ORIGIN.1 + ROW * row
}

pub fn drawing(run: &Run) -> Drawing {
    let longest = run.log.iter().map(|entry| sentence(entry).width()).max().unwrap_or(0);
    let (margin, bottom) = (x(run.replicas - 1) + 28.0, y(run.log.len() as f64));
    let width = margin + LETTER * longest as f64 + 12.0;
    let shapes = html! {
        text x="44" y="26" text-anchor="end" font-size="12" fill=(FAINT) { "tick" }
        (partition(run))
        @for replica in 0..run.replicas {
            text x=(x(replica)) y="26" text-anchor="middle" font-weight="700" { (replica_name(replica)) }
            path d=(format!("M{} 32V{bottom}", x(replica))) stroke="#c3c9d6" stroke-width="2" {}
        }
        @for (row, entry) in run.log.iter().enumerate() {
            @let (at, colour) = (y(row as f64), match entry.kind { Kind::Client(client) => session_colour(client), _ => FAINT });
            g.event data-from=(row + 1) {
                rect.light x="0" y=(at - ROW / 2.0) width=(width.round()) height=(ROW) fill="none" {}
                text x="44" y=(at + 4.0) text-anchor="end" font-size="12" fill=(FAINT) { (entry.tick) }
                @match &entry.kind {
                    Kind::Client(_) => circle cx=(x(entry.replica)) cy=(at) r="6" fill=(colour) {},
                    Kind::Local => circle cx=(x(entry.replica)) cy=(at) r="4" fill="#fff" stroke=(FAINT) stroke-width="2" {},
                    Kind::Sent(flight) => (message(run, (x(entry.replica), at), flight)),
                }
                text x=(margin) y=(at + 4.0) font-size="13" fill=(colour) font-weight=[matches!(entry.kind, Kind::Client(_)).then_some(600)] { (sentence(entry)) }
            }
        }
    };
    Drawing { title: "Space-time diagram".into(), size: (width, bottom + 8.0), shapes }
}

/// Where the partition runs.
fn wall(run: &Run) -> f64 {
    run.cut.as_ref().map_or(0.0, |(minority, _)| x(minority.start) - LANE / 2.0)
}

/// One that is lost ends in a cross, at the partition.
fn message(run: &Run, start: (f64, f64), flight: &Flight) -> Markup {
    let lands = flight.arrives.map(|_| (x(flight.to), y(flight.lands_before as f64 - 0.4)));
    let end = lands.unwrap_or((wall(run), start.1 + ROW / 3.0));
    let (colour, head) =
        if lands.is_some() { (INK, "M0 0l-10-4v8z") } else { (ALARM, "M-4-4l8 8m0-8l-8 8") };
    let turn = format!(
        "translate({} {:.1}) rotate({:.0})",
        end.0,
        end.1,
        (end.1 - start.1).atan2(end.0 - start.0).to_degrees()
    );
    html! { g stroke=(colour) fill=(colour) stroke-width="1.2" {
        path d=(format!("M{} {}L{} {:.1}", start.0, start.1, end.0, end.1)) stroke-dasharray=[lands.is_none().then_some("4 3")] {}
        path d=(head) transform=(turn) {}
    } }
}

fn partition(run: &Run) -> Markup {
    let Some((_, time)) = run.cut.as_ref().filter(|(minority, _)| !minority.is_empty()) else {
        return html! {};
    };
    let [top, bottom] = [time.start, time.end]
        .map(|tick| y(run.log.partition_point(|entry| entry.tick < tick) as f64 - 0.5));
    html! { rect x=(wall(run) - 5.0) y=(top) width="10" height=(bottom - top) fill=(ALARM) fill-opacity="0.2" { title { "The partition" } } }
}

/// The diagram, a row at a time. See `run/player.rs` for what the attributes mean.
pub fn player(run: &Run) -> Markup {
    html! { section.player.spacetime data-last=(run.log.len()) {
        .controls {
            .transport {
                button data-go="back" title="Back (←)" aria-label="Back" { "←" }
                button.primary data-go="next" title="Next (→ or space)" { "Next →" }
                button data-go="end" title="Show all (End)" { "All" }
            }
            ol.strip aria-label="Events" {
                li { button.chip data-frame="0" title="Start (Home)" { small { "the" } "start" } }
                @for (row, entry) in run.log.iter().enumerate() {
                    @let (class, replica) = (if let Kind::Client(client) = entry.kind { session_class(client) } else { String::new() }, replica_name(entry.replica));
                    li { button.chip.(class) data-frame=(row + 1) title=(sentence(entry)) {
                        small { (entry.tick) } (replica) @if let Kind::Sent(flight) = &entry.kind { "→" (replica_name(flight.to)) }
                    } }
                }
            }
        }
        (drawing(run).figure())
    } }
}
