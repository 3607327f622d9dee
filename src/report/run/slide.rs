//! Runs as one SVG for a slide: for each, the timeline beside the graph.

use itertools::Itertools;
use maud::{Markup, html};

use super::timeline::{self, Entry};
use super::{graph, verdicts};
use crate::lab::Run;
use crate::report::layout::page::Tone;
use crate::report::layout::picture;
use crate::report::layout::picture::{
    ALARM, FAINT, GOOD, INK, MONO, Point, UNSURE, session_colour,
};
use crate::report::{printable, words};

const MARGIN: f64 = 24.0;
const GUTTER: f64 = 30.0;
const CARD: f64 = 290.0;
/// A card, and the room for arrows beside it.
const LANE: f64 = CARD + 60.0;
const LINE: f64 = 17.0;
const LETTERS_PER_LINE: usize = 35;
const SIDE: f64 = 380.0;
const SLIDE: Point = (1280.0, 720.0);
/// Where the timeline begins.
const TOP: f64 = 104.0;

fn colour(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => GOOD,
        Tone::Bad => ALARM,
        Tone::Unsure => UNSURE,
    }
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(&printable(text), width).into_iter().map(String::from).collect()
}

pub fn svg(runs: &[Run]) -> String {
    let (mut width, mut height, mut panels) = (0f64, 0.0, Vec::new());
    for run in runs {
        let (size, panel) = panel(run, usize::MAX, f64::INFINITY);
        panels.push(html! { g transform=(format!("translate(0 {height})")) { (panel) } });
        (width, height) = (width.max(size.0), height + size.1);
    }
    let title = runs.first().map_or("", |run| &run.scenario.name);
    picture::file((width, height), title, html! { @for panel in panels { (panel) } })
}

/// How things stand once so many steps are due, on a slide of 16:9. `None` is the verdict.
pub fn of_step(run: &Run, step: Option<usize>) -> String {
    let width = MARGIN + GUTTER + LANE * run.scenario.sessions.len() as f64 + SIDE;
    // Shrinking the text more than this would make it too small for the back row.
    let tallest = (width * SLIDE.1 / SLIDE.0).max(SLIDE.1 * 1.1);
    let ((width, height), panel) = panel(run, step.unwrap_or(usize::MAX), tallest);
    let scale = (SLIDE.0 / width).min(SLIDE.1 / height);
    let place = format!("translate({:.0} 0) scale({scale:.3})", (SLIDE.0 - width * scale) / 2.0);
    picture::file(SLIDE, run.scenario.title(), html! { g transform=(place) { (panel) } })
}

/// A statement's box: its corner, and its lines with their colours.
struct Card {
    corner: Point,
    lines: Vec<(String, &'static str)>,
}

impl Card {
    fn new(entry: &Entry, top: f64) -> Self {
        let (ink, result) = entry.tone.map_or((FAINT, FAINT), |tone| (INK, colour(tone)));
        let results = entry
            .results
            .iter()
            .flat_map(|line| wrapped(line, LETTERS_PER_LINE))
            .map(|line| (line, result));
        let lines = wrapped(&entry.statement, LETTERS_PER_LINE)
            .into_iter()
            .map(|line| (line, ink))
            .chain(results)
            .collect();
        Self { corner: (MARGIN + GUTTER + LANE * entry.lane.index() as f64, top), lines }
    }

    fn height(&self) -> f64 {
        LINE * self.lines.len() as f64 + 8.0
    }

    fn side(&self, is_right: bool) -> Point {
        (
            self.corner.0 + if is_right { CARD + 3.0 } else { -3.0 },
            self.corner.1 + self.height() / 2.0,
        )
    }
}

/// The run up to frame `now`. Its earliest steps are left out if it would be taller than `tallest`.
fn panel(run: &Run, now: usize, tallest: f64) -> (Point, Markup) {
    let (scenario, entries) = (&run.scenario, timeline::entries(run, crate::report::Detail::Brief));
    let links = graph::links(run, &entries);
    let graph = graph::picture(run, &entries, &links);
    let due = &entries[..entries.partition_point(|entry| entry.frame <= now)];
    let height = |entries: &[Entry]| {
        entries.iter().map(|entry| Card::new(entry, 0.0).height() + 5.0).sum::<f64>()
    };
    let hidden = (0..due.len())
        .find(|first| TOP + LINE + height(&due[*first..]) + MARGIN <= tallest)
        .unwrap_or(due.len().saturating_sub(1));
    let (entries, mut cards, mut bottom) =
        (&due[hidden..], Vec::new(), if hidden > 0 { TOP + LINE } else { TOP });
    for entry in entries {
        cards.push(Card::new(entry, bottom));
        bottom += cards[cards.len() - 1].height() + 5.0;
    }
    let cycle =
        links.iter().filter(|link| link.closes_at.is_some_and(|frame| frame <= now)).collect_vec();
    let card = |moment: usize| cards.get(moment.checked_sub(hidden)?);
    let (state, ink) = match now <= scenario.steps.len() {
        true => (format!("step {now} of {}", scenario.steps.len()), INK),
        false => (verdicts::headline(run), colour(verdicts::tone(run))),
    };
    let (left, side) =
        (MARGIN + GUTTER + LANE * scenario.sessions.len() as f64 - 20.0, SIDE.max(graph.size().0));
    let notes = cycle
        .iter()
        .take(4)
        .flat_map(|link| {
            wrapped(&link.sentence, (side / 7.0) as usize).into_iter().chain([String::new()])
        })
        .collect_vec();
    let notes_top = 116.0 + graph.size().1;
    let markup = html! {
        text x=(MARGIN) y="36" font-size="20" font-weight="700" { (printable(&words::shorten(scenario.title(), 80))) }
        text x=(MARGIN) y="60" font-size="15" fill=(FAINT) {
            (run.engine.name) " " (run.level.spoken()) ": " tspan font-weight="700" fill=(ink) { (printable(&state)) }
            @if let Some(clause) = words::own_level(scenario, run.level) { " (" (clause) ")" }
        }
        @if let Some(note) = run.engine.profile.note() { text x=(MARGIN) y="76" font-size="11" fill=(FAINT) { (note) } }
        @for (lane, name) in timeline::lane_names(scenario).iter().enumerate() {
            @let x = MARGIN + GUTTER + LANE * lane as f64;
            text x=(x) y="94" font-size="15" font-weight="700" fill=(session_colour(lane)) { (printable(name)) }
            line x1=(x) x2=(x) y1=(TOP) y2=(TOP.max(bottom - 5.0)) stroke=(session_colour(lane)) stroke-opacity="0.35" {}
        }
        @if hidden > 0 { text x=(MARGIN + GUTTER + 8.0) y=(TOP + 10.0) font-size="12" fill=(FAINT) { "Earlier steps are left out." } }
        @for (entry, card) in entries.iter().zip(&cards) {
            @let (x, y) = card.corner;
            text x=(MARGIN + GUTTER - 10.0) y=(y + LINE) text-anchor="end" font-size="12" fill=(FAINT) { (printable(&timeline::step_label(scenario, entry.step))) }
            rect x=(x) y=(y) width=(CARD) height=(card.height()) rx="4" fill=(session_colour(entry.lane)) fill-opacity="0.09" {}
            @for (at, (line, ink)) in card.lines.iter().enumerate() {
                text x=(x + 8.0) y=(y + LINE * (at + 1) as f64) font-family=(MONO) font-size="13" fill=(ink) { (line) }
            }
        }
        @for (link, from, to) in cycle.iter().filter_map(|link| Some((link, card(link.moments[0])?, card(link.moments[1])?))) {
            @let (start, end) = (from.side(from.corner.0 <= to.corner.0), to.side(to.corner.0 <= from.corner.0));
            @let bulge = if from.corner.0 == to.corner.0 { 40.0 } else { 0.0 };
            (picture::arrow(link.kind, [start, ((start.0 + end.0) / 2.0 + bulge, (start.1 + 2.0 * end.1) / 3.0), end], if link.is_averted { FAINT } else { ALARM }))
        }
        g transform=(format!("translate({} 84)", left + (side - graph.size().0) / 2.0)) { (graph.shapes_at(now)) }
        @for (at, line) in notes.iter().enumerate() { text x=(left) y=(notes_top + 19.0 * at as f64) { (line) } }
    };
    ((left + side + MARGIN, bottom.max(notes_top + 19.0 * notes.len() as f64) + MARGIN), markup)
}
