//! Line charts in SVG. Lines differ by dash and marker as well as by colour.

use itertools::Itertools;
use maud::{Markup, html};

const PANEL: (f64, f64) = (460.0, 290.0);
/// The plot within a panel: left, top, width and height.
const PLOT: (f64, f64, f64, f64) = (66.0, 40.0, 360.0, 190.0);
const HEADER: f64 = 76.0;
const GRID_LINES: u32 = 4;
/// Colour, dashes and marker. The colours are Okabe and Ito's, which most colour-blind readers can tell apart.
const PENS: [(&str, &str, &str); 5] = [
    ("#d55e00", "none", "M-4-4h8v8h-8z"),
    ("#e69f00", "8 4", "M0-5l5 9h-10z"),
    ("#0072b2", "2 3", "M0-5l5 5-5 5-5-5z"),
    ("#009e73", "10 3 2 3", "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"),
    ("#cc79a7", "14 4", "M0 5l5-9h-10z"),
];

pub struct Chart {
    pub title: String,
    pub axis: &'static str,
    pub ticks: Vec<String>,
    /// One for each series.
    pub names: Vec<String>,
    pub panels: Vec<Panel>,
}

pub struct Panel {
    pub title: &'static str,
    /// Each has a value for every tick.
    pub series: Vec<Vec<f64>>,
}

fn line(pen: usize, points: &[(f64, f64)], marked: &[(f64, f64)]) -> Markup {
    let (colour, dashes, marker) = PENS[pen % PENS.len()];
    let points = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).join(" ");
    html! {
        polyline points=(points) fill="none" stroke=(colour) stroke-width="2" stroke-dasharray=(dashes) {}
        @for (x, y) in marked {
            path d=(marker) fill=(colour) transform=(format!("translate({x:.1} {y:.1})")) {}
        }
    }
}

/// The smallest round step of which the grid's lines reach `highest`.
fn round_step(highest: f64) -> f64 {
    let rough = (highest / f64::from(GRID_LINES)).max(0.25);
    let power = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 2.5, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power
}

impl Chart {
    pub fn svg(&self) -> String {
        let (width, height) =
            (2.0 * PANEL.0, HEADER + PANEL.1 * self.panels.len().div_ceil(2) as f64);
        let picture = html! {
            g font-size="13" {
                text x="20" y="30" font-size="17" font-weight="600" { (self.title) }
                @for (pen, name) in self.names.iter().enumerate() {
                    @let x = 20.0 + 180.0 * pen as f64;
                    (line(pen, &[(x, 56.0), (x + 36.0, 56.0)], &[(x + 18.0, 56.0)]))
                    text x=(x + 42.0) y="60" { (name) }
                }
                @for (at, panel) in self.panels.iter().enumerate() {
                    g transform=(format!("translate({} {})", PANEL.0 * (at % 2) as f64, HEADER + PANEL.1 * (at / 2) as f64)) {
                        (self.panel(panel))
                    }
                }
            }
        };
        super::picture::file((width, height), &self.title, picture)
    }

    fn panel(&self, panel: &Panel) -> Markup {
        let (left, top, width, height) = PLOT;
        let step = round_step(panel.series.iter().flatten().copied().fold(0.0, f64::max));
        let x = |tick: usize| left + width * (tick as f64 + 0.5) / self.ticks.len() as f64;
        let y = |value: f64| top + height * (1.0 - value / (step * f64::from(GRID_LINES)));
        html! {
            text x="20" y="22" font-weight="600" { (panel.title) }
            @for value in (0..=GRID_LINES).map(|line| step * f64::from(line)) {
                line x1=(left) x2=(left + width) y1=(y(value)) y2=(y(value)) stroke="#ddd" {}
                text x=(left - 8.0) y=(y(value) + 4.0) text-anchor="end" { (value as f32) }
            }
            @for (at, tick) in self.ticks.iter().enumerate() {
                text x=(x(at)) y=(top + height + 20.0) text-anchor="middle" { (tick) }
            }
            text x=(left + width / 2.0) y=(top + height + 40.0) text-anchor="middle" fill="#666" { (self.axis) }
            @for (pen, values) in panel.series.iter().enumerate() {
                @let points = values.iter().enumerate().map(|(at, value)| (x(at), y(*value))).collect_vec();
                (line(pen, &points, &points))
            }
        }
    }
}
