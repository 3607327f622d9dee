//! A small graph in SVG, with its nodes on a ring. Edge kinds differ by label, dashes and
//! arrowhead as well as by colour.
//!
//! Colours are attributes, so that the picture needs no style sheet. A page may override them by
//! class, and may use the `data-` attributes to show the graph growing.

use std::f64::consts::{PI, TAU};

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use crate::check::EdgeKind;
use crate::report::{printable, words};

const MOST_NODES: usize = 12;
const NODE_HEIGHT: f64 = 36.0;
/// A generous width for one character.
const LETTER: f64 = 8.2;
pub const INK: &str = "#1d2433";
pub const FAINT: &str = "#5d6779";
pub const ALARM: &str = "#c62828";
pub const GOOD: &str = "#1b7a3d";
pub const UNSURE: &str = "#946200";
pub const SANS: &str = "system-ui, 'Segoe UI', 'Liberation Sans', Arial, sans-serif";
pub const MONO: &str = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const SESSION_COLOURS: [&str; 6] =
    ["#0b6bb5", "#b45a00", "#00805e", "#9c3f8f", "#5b54c9", "#7a6a00"];

pub type Point = (f64, f64);

pub struct Node {
    pub id: usize,
    pub label: String,
    pub session: usize,
    pub appears_at: usize,
    /// How it ends, and at which frame.
    pub fate: Option<(&'static str, usize)>,
}

#[derive(Clone)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
    /// What stands on it, before the detail.
    pub word: &'static str,
    /// The row or key.
    pub detail: String,
    pub sentence: String,
    pub appears_at: usize,
    /// For an edge on a cycle, the frame at which that closes.
    pub closes_at: Option<usize>,
    /// It would have counted, had a transaction not been aborted.
    pub is_averted: bool,
    /// What lights up when it is pointed at: two statements, and the names of a row.
    pub moments: Vec<usize>,
    pub rows: Vec<String>,
}

pub struct Picture {
    nodes: Vec<Node>,
    links: Vec<Link>,
    omitted: usize,
    is_compact: bool,
}

impl Node {
    pub fn new(id: usize, label: String) -> Self {
        Self {
            id,
            label: printable(&words::shorten(&label, 40)),
            session: id,
            appears_at: 0,
            fate: None,
        }
    }

    fn width(&self) -> f64 {
        (self.label.width() as f64 * LETTER + 26.0).max(76.0)
    }
}

impl Link {
    pub fn new(from: usize, to: usize, kind: EdgeKind) -> Self {
        Self {
            from,
            to,
            kind,
            word: kind.name(),
            detail: String::new(),
            sentence: String::new(),
            appears_at: 0,
            closes_at: None,
            is_averted: false,
            moments: Vec::new(),
            rows: Vec::new(),
        }
    }
}

pub fn session_class(session: impl Into<usize>) -> String {
    format!("s{}", session.into() % SESSION_COLOURS.len())
}

pub fn session_colour(session: impl Into<usize>) -> &'static str {
    SESSION_COLOURS[session.into() % SESSION_COLOURS.len()]
}

/// A curve that is pulled towards `bend`, with its head.
pub fn arrow(kind: EdgeKind, [start, bend, end]: [Point; 3], colour: &str) -> Markup {
    let (dashes, head, is_filled) = match kind {
        EdgeKind::Ww => ("none", "M0 0l-12-5.5v11z", true),
        EdgeKind::Wr => ("1 5", "M0 0l-7-5l-7 5l7 5z", true),
        EdgeKind::Rw => ("8 5", "M-10-6l10 6l-10 6", false),
        EdgeKind::Process => ("12 4 1 4", "M0 0l-9-4v8z", false),
        EdgeKind::Realtime => ("12 4 1 4 1 4", "M0 0l-9-4v8z", false),
    };
    let path = format!(
        "M{:.1} {:.1}Q{:.1} {:.1} {:.1} {:.1}",
        start.0, start.1, bend.0, bend.1, end.0, end.1
    );
    let turn = format!(
        "translate({:.1} {:.1}) rotate({:.1})",
        end.0,
        end.1,
        (end.1 - bend.1).atan2(end.0 - bend.0).to_degrees()
    );
    html! {
        path d=(path) fill="none" stroke="#fff" stroke-opacity="0" stroke-width="22" {}
        g.stroke stroke=(colour) stroke-width="2.2" stroke-linecap="round" stroke-linejoin="round" {
            path d=(path) fill="none" stroke-dasharray=(dashes) {}
            path.fill[is_filled] d=(head) transform=(turn) fill=(if is_filled { colour } else { "none" }) {}
        }
    }
}

/// A picture as a file of its own.
pub fn file((width, height): Point, title: &str, body: Markup) -> String {
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("0 0 {width:.0} {height:.0}")) width=(width.round()) font-family=(SANS) font-size="14" fill=(INK) role="img" {
            title { (printable(title)) }
            rect width="100%" height="100%" fill="#fff" {}
            (body)
        }
    };
    picture.into_string() + "\n"
}

impl Picture {
    /// Of too many nodes, those on a cycle are kept.
    pub fn new(mut nodes: Vec<Node>, mut links: Vec<Link>) -> Self {
        let omitted = nodes.len().saturating_sub(MOST_NODES);
        if omitted > 0 {
            nodes.sort_by_key(|node| {
                !links.iter().any(|link| link.closes_at.is_some() && link.from == node.id)
            });
            nodes.truncate(MOST_NODES);
        }
        links.retain(|link| {
            [link.from, link.to].iter().all(|end| nodes.iter().any(|node| node.id == *end))
        });
        Self { nodes, links, omitted, is_compact: false }
    }

    /// For a small space. With more than two nodes an edge shows only its kind, and its row is left
    /// to its sentence.
    pub fn compact(self) -> Self {
        Self { is_compact: self.nodes.len() > 2, ..self }
    }

    fn widest_node(&self) -> f64 {
        self.nodes.iter().map(Node::width).fold(0.0, f64::max)
    }

    fn radii(&self) -> Point {
        let widest = self.widest_node();
        match self.nodes.len() {
            // Of two edges in one direction, one has its label between the nodes.
            0..=2 if (0..self.links.len()).any(|at| self.rank(at) > 0) => {
                (widest / 2.0 + 80.0, 0.0)
            }
            0..=2 => (widest / 2.0 + 46.0, 0.0),
            count if self.is_compact => {
                (widest / 2.0 + 24.0 * count as f64 - 28.0, 22.0 * count as f64 + 6.0)
            }
            count => (widest / 2.0 + 28.0 * count as f64 + 20.0, 24.0 * count as f64 + 20.0),
        }
    }

    pub fn size(&self) -> Point {
        let ((across, down), widest) = (self.radii(), self.widest_node());
        let most_parallel = (0..self.links.len()).map(|at| self.rank(at)).max().unwrap_or(0);
        if self.is_compact {
            let reach = |along: fn(f64) -> f64| {
                (0..self.nodes.len()).map(|at| along(self.angle(at)).abs()).fold(0.0, f64::max)
            };
            return (
                2.0 * across * reach(f64::cos) + widest + 8.0,
                2.0 * down * reach(f64::sin) + NODE_HEIGHT + 8.0,
            );
        }
        (
            2.0 * across + widest + 12.0,
            2.0 * down + if down > 0.0 { 100.0 } else { 130.0 + 56.0 * most_parallel as f64 },
        )
    }

    /// How many earlier links run the same way between the same nodes.
    fn rank(&self, at: usize) -> usize {
        let link = &self.links[at];
        self.links[..at]
            .iter()
            .filter(|other| (other.from, other.to) == (link.from, link.to))
            .count()
    }

    fn angle(&self, at: usize) -> f64 {
        let count = self.nodes.len() as f64;
        -PI / 2.0 - PI / count + TAU * at as f64 / count
    }

    fn place(&self, id: usize) -> (Point, f64) {
        let at = self.nodes.iter().position(|node| node.id == id).unwrap_or(0);
        let (count, (across, down), (width, height)) =
            (self.nodes.len() as f64, self.radii(), self.size());
        let angle = self.angle(at);
        let centre =
            if count < 2.0 { (0.0, 0.0) } else { (across * angle.cos(), down * angle.sin()) };
        ((width / 2.0 + centre.0, height / 2.0 + centre.1), self.nodes[at].width())
    }

    fn link(&self, at: usize, now: usize) -> Markup {
        let link = &self.links[at];
        let ((from, from_width), (to, to_width)) = (self.place(link.from), self.place(link.to));
        let (dx, dy) = (to.0 - from.0, to.1 - from.1);
        let (width, height) = self.size();
        let would_bend_in =
            self.is_compact && dy * (from.0 + to.0 - width) < dx * (from.1 + to.1 - height);
        let has_reverse =
            self.links.iter().any(|other| (other.to, other.from) == (link.from, link.to));
        let rank = self.rank(at) as f64;
        // There is no room for labels in the middle of a small ring.
        let reach = match (would_bend_in, has_reverse) {
            (true, true) => 8.0 + 40.0 * rank,
            (true, false) => -34.0 - 56.0 * rank,
            _ if self.is_compact && has_reverse => 56.0 + 56.0 * rank,
            _ => 56.0 * rank + if self.nodes.len() > 2 { 34.0 } else { 62.0 },
        };
        let pull = reach / dx.hypot(dy).max(1.0);
        let bend = ((from.0 + to.0) / 2.0 + dy * pull, (from.1 + to.1) / 2.0 - dx * pull);
        let border = |centre: Point, width: f64| {
            let (dx, dy) = (bend.0 - centre.0, bend.1 - centre.1);
            let reach = ((width / 2.0 + 4.0) / dx.abs()).min((NODE_HEIGHT / 2.0 + 4.0) / dy.abs());
            (centre.0 + dx * reach, centre.1 + dy * reach)
        };
        let (start, end) = (border(from, from_width), border(to, to_width));
        let middle =
            ((start.0 + end.0 + 2.0 * bend.0) / 4.0, (start.1 + end.1 + 2.0 * bend.1) / 4.0);
        // Where another edge arches over the first, the first has its label on the inner side.
        let is_overarched = self.rank(at) == 0
            && self.links[at + 1..]
                .iter()
                .any(|other| (other.from, other.to) == (link.from, link.to));
        let lift = if dx.abs() < dy.abs() || self.is_compact {
            4.0
        } else if (dx > 0.0) != is_overarched {
            -8.0
        } else {
            18.0
        };
        let colour = if link.closes_at.is_some_and(|frame| frame <= now) && !link.is_averted {
            ALARM
        } else {
            FAINT
        };
        let sentence = printable(&link.sentence);
        html! {
            g.edge.averted[link.is_averted].closed[link.closes_at.is_some()] tabindex="0" data-from=(link.appears_at) data-closes=[link.closes_at]
                data-moments=[serde_json::to_string(&link.moments).ok()] data-rows=[serde_json::to_string(&link.rows).ok()] data-says=(sentence) {
                title { (sentence) }
                (arrow(link.kind, [start, bend, end], colour))
                // Not every renderer has paint-order, so the halo is a second copy.
                @for is_halo in [true, false] {
                    text.halo[is_halo].fill[!is_halo] x=(middle.0.round()) y=((middle.1 + lift).round()) text-anchor="middle" font-size=(if self.is_compact { 15 } else { 13 }) fill=(colour)
                        stroke=[is_halo.then_some("#fff")] stroke-width="5" stroke-linejoin="round" aria-hidden=[is_halo.then_some("true")] {
                        tspan font-weight="700" { (link.word) } @if !self.is_compact { " " (printable(&words::shorten(&link.detail, 24))) }
                    }
                }
            }
        }
    }

    /// What has appeared by this frame, each part in its final place.
    pub fn shapes_at(&self, now: usize) -> Markup {
        html! {
            @for node in self.nodes.iter().filter(|node| node.appears_at <= now) {
                @let ((x, y), width) = self.place(node.id);
                @let colour = session_colour(node.session);
                g.node.(session_class(node.session)) data-from=(node.appears_at) transform=(format!("translate({x:.0} {y:.0})")) text-anchor="middle" {
                    rect.stroke x=(-width / 2.0) y=(-NODE_HEIGHT / 2.0) width=(width) height=(NODE_HEIGHT) rx="10" fill=(colour) fill-opacity="0.1" stroke=(colour) stroke-width="2" {}
                    text.fill y=(if node.fate.is_some() { 0 } else { 5 }) font-size="15" font-weight="600" fill=(colour) { (node.label) }
                    @if let Some((fate, frame)) = node.fate.filter(|(_, frame)| *frame <= now) { text.fate y="13" font-size="11" fill=(FAINT) data-from=(frame) { (fate) } }
                }
            }
            @for at in (0..self.links.len()).filter(|at| self.links[*at].appears_at <= now) { (self.link(at, now)) }
            @if self.omitted > 0 { text.fate x="4" y="14" font-size="12" fill=(FAINT) { "and " (self.omitted) " more" } }
        }
    }

    pub fn shapes(&self) -> Markup {
        self.shapes_at(usize::MAX)
    }

    /// For a page.
    pub fn svg(&self) -> Markup {
        self.svg_called("Dependency graph")
    }

    pub fn svg_called(&self, name: &str) -> Markup {
        let (width, height) = self.size();
        html! { svg.graph viewBox=(format!("0 0 {width:.0} {height:.0}")) width=(width.round()) role="group" aria-label=(name) { (self.shapes()) } }
    }
}
