//! Operations drawn as intervals, a lane for each client. The drawing keeps the order of events,
//! and is not to scale.

use itertools::Itertools;
use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::sentences::Narrator;
use crate::check::registers::points;
use crate::history::Time;
use crate::report::layout::picture::session_class;
use crate::report::{Page, printable, words};

/// Places are counted in characters.
pub struct Intervals {
    /// A client has more than one where an operation never ended.
    pub lanes: Vec<(String, Vec<Bar>)>,
    pub ticks: Vec<(usize, String)>,
    pub width: usize,
}

#[derive(Clone)]
pub struct Bar {
    pub label: String,
    pub start: usize,
    pub end: usize,
    pub is_open: bool,
    /// Where it takes effect.
    pub point: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Start,
    Point,
    End,
}

impl Intervals {
    /// If the operations are a linearization, each gets its point.
    pub fn new(narrator: Narrator, ids: &[usize], has_points: bool) -> Self {
        let ops = ids.iter().map(|id| &narrator.0.all[*id]).collect_vec();
        // At one instant, starts come first and ends last, so that the operations overlap. Only
        // a client's own are kept apart.
        let is_tied = |a: usize, b: usize| {
            a < b && ops[a].client == ops[b].client && ops[a].end == ops[b].start
        };
        let mut marks = Vec::new();
        for ((at, op), point) in ops.iter().enumerate().zip(points(ops.iter().map(|op| op.start))) {
            let after =
                (0..at).rfind(|earlier| is_tied(*earlier, at)).map_or(0, |earlier| 3 * earlier + 3);
            let before = if (at..ops.len()).any(|later| is_tied(at, later)) {
                3 * at + 2
            } else {
                usize::MAX
            };
            marks.extend([(op.start, after, Mark::Start, at), (op.end, before, Mark::End, at)]);
            marks.extend(has_points.then_some((point, 3 * at + 1, Mark::Point, at)));
        }
        marks.sort();
        let bar = |id: &usize| Bar {
            label: printable(&narrator.label(*id)).replace('\n', " "),
            start: 0,
            end: 0,
            is_open: narrator.0.all[*id].end == Time::NEVER,
            point: None,
        };
        let (mut bars, mut ticks, mut place) =
            (ids.iter().map(bar).collect_vec(), Vec::<(usize, String)>::new(), 0);
        for group in marks.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let ends = group.iter().filter(|(_, _, mark, _)| *mark == Mark::End);
            place = ends
                .map(|(.., at)| bars[*at].start + bars[*at].label.width())
                .fold(place, usize::max);
            let (time, text) = (group[0].0, group[0].0.to_string());
            if narrator.0.has_clock
                && time != Time::NEVER
                && ticks.last().is_none_or(|(_, last)| *last != text)
            {
                let free = ticks.last().map_or(0, |(at, last)| at + last.len() + 1);
                place = if text.len() <= 6 { place.max(free) } else { place };
                ticks.extend((place >= free).then_some((place, text)));
            }
            for (_, _, mark, at) in group {
                match mark {
                    Mark::Start => bars[*at].start = place,
                    Mark::Point => bars[*at].point = Some(place),
                    Mark::End => bars[*at].end = place,
                }
            }
            place += 2;
        }
        let mut lanes: Vec<(String, Vec<Bar>)> = Vec::new();
        for (bar, id) in bars.into_iter().zip(ids).sorted_by_key(|(bar, _)| bar.start) {
            let client = words::shorten(&narrator.client(*id), 16);
            let has_room = |(name, bars): &&mut (String, Vec<Bar>)| {
                *name == client && bars.iter().all(|other| other.end < bar.start)
            };
            match lanes.iter_mut().find(has_room) {
                Some((_, bars)) => bars.push(bar),
                None => lanes.push((client, vec![bar])),
            }
        }
        let width = ticks.last().map_or(0, |(at, text)| at + text.len()).max(place);
        Self { lanes, ticks, width }
    }

    pub fn margin(&self) -> usize {
        self.lanes.iter().map(|(name, _)| name.width()).max().unwrap_or(0) + 4
    }

    pub fn svg(&self) -> Markup {
        const LETTER: usize = 9;
        const LANE: usize = 44;
        let x = |place: usize| (self.margin() + place) * LETTER;
        let (width, height) = (x(self.width + 2), LANE * self.lanes.len() + 26);
        html! { .scrolls { svg.intervals viewBox=(format!("0 0 {width} {height}")) width=(width) role="img" aria-label="Operations in time" font-size="14" {
            @for (at, (name, bars)) in self.lanes.iter().enumerate() {
                g.(session_class(at)) transform=(format!("translate(0 {})", LANE * at + 32)) {
                    text.fill y="5" font-weight="600" { (printable(name)) }
                    @for bar in bars {
                        text.fill x=(x(bar.start)) y="-12" { (bar.label) }
                        rect.stroke.fill x=(x(bar.start)) y="-6" width=(x(bar.end) - x(bar.start)) height="12" rx="3" fill-opacity="0.18" stroke-dasharray=[bar.is_open.then_some("4 3")] {}
                        @if let Some(point) = bar.point { circle.fill cx=(x(point)) r="5" {} }
                    }
                }
            }
            @for (place, time) in &self.ticks { text.fate x=(x(*place)) y=(height - 6) text-anchor="middle" font-size="12" { (time) } }
        } } }
    }

    pub fn write(&self, page: &mut Page) {
        let margin = self.margin();
        let put = |line: &mut String, place: usize, text: &str| {
            *line += &(" ".repeat((margin + place).saturating_sub(line.width())) + text);
        };
        for (name, bars) in &self.lanes {
            let (mut labels, mut lane) = (String::new(), format!("  {name}"));
            for bar in bars {
                let inside = (bar.start + 1..bar.end)
                    .map(|place| if bar.point == Some(place) { '●' } else { '─' });
                put(&mut labels, bar.start, &bar.label);
                put(
                    &mut lane,
                    bar.start,
                    &format!("├{}{}", inside.format(""), if bar.is_open { '…' } else { '┤' }),
                );
            }
            page.line(&labels);
            page.line(&lane);
        }
        let mut axis = String::new();
        self.ticks.iter().for_each(|(place, time)| put(&mut axis, *place, time));
        if !axis.is_empty() {
            page.line(&axis);
        }
    }
}
