//! A page of a report, for the terminal, for Markdown or for a browser. Whatever the medium, the
//! user's text stays text.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};

use super::grid::Grid;

const BOLD: Style = Style::new().bold();
/// How wide text may be where it cannot be wrapped later.
const DOCUMENT_WIDTH: usize = 120;

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Terminal,
    Markdown,
    Html,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Unsure,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Long runs are folded, and long SQL and values cut short.
    Brief,
    Full,
}

pub struct Page {
    text: String,
    pub width: usize,
    /// How wide a table may grow to keep its words whole.
    room: usize,
    pub medium: Medium,
    pub detail: Detail,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Unsure => "unsure",
        }
    }

    fn style(self) -> Style {
        let colour = match self {
            Self::Good => AnsiColor::Green,
            Self::Bad => AnsiColor::Red,
            Self::Unsure => AnsiColor::Yellow,
        };
        colour.on_default().bold()
    }
}

pub fn printable(text: &str) -> String {
    let is_hazard = |c: char| {
        (c.is_control() && c != '\n')
            || ('\u{202a}'..='\u{202e}').contains(&c)
            || ('\u{2066}'..='\u{2069}').contains(&c)
    };
    text.chars()
        .map(|c| if is_hazard(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn for_markdown(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => "<br>".into(),
        _ if "\\`*_[]<>|&#!~$@".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    let text = printable(text.trim()).chars().map(escape).join("");
    if text.starts_with(['-', '+', '=']) { format!("\\{text}") } else { text }
}

impl Page {
    /// For a terminal of this width.
    pub fn new(width: usize) -> Self {
        Self {
            text: String::new(),
            width,
            room: width,
            medium: Medium::Terminal,
            detail: Detail::Brief,
        }
    }

    pub fn in_detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// In a file or a pipe, nothing folds a wide table.
    pub fn for_a_file() -> Self {
        Self { room: DOCUMENT_WIDTH, ..Self::new(80) }
    }

    pub fn of(medium: Medium) -> Self {
        Self { medium, ..Self::new(DOCUMENT_WIDTH) }
    }

    pub fn finish(self) -> String {
        self.text.trim_end().to_owned() + "\n"
    }

    /// The text without colours.
    pub fn plain(self) -> String {
        anstream::adapter::strip_str(&self.finish()).to_string()
    }

    /// A part of an HTML page, written by code that serves every medium.
    pub fn markup(write: impl FnOnce(&mut Self)) -> Markup {
        let mut page = Self::of(Medium::Html);
        write(&mut page);
        PreEscaped(page.text)
    }

    /// Adds what only a browser can show, and says whether the page is for one.
    pub fn embed(&mut self, markup: impl FnOnce() -> Markup) -> bool {
        if self.medium == Medium::Html {
            self.html(markup());
        }
        self.medium == Medium::Html
    }

    fn html(&mut self, markup: Markup) {
        self.text += &markup.into_string();
    }

    fn markdown(&mut self, block: &str) {
        self.gap();
        self.text += block;
        self.text.push('\n');
    }

    /// Leaves one blank line, however often it is called.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// The title of the whole report.
    pub fn headline(&mut self, text: &str) {
        match self.medium {
            Medium::Html => self.html(html! { h1 { (printable(text)) } }),
            Medium::Markdown => self.markdown(&format!("# {}", for_markdown(text))),
            Medium::Terminal => self.title(text),
        }
    }

    pub fn title(&mut self, text: &str) {
        match self.medium {
            Medium::Html => self.html(html! { h3 { (printable(text)) } }),
            Medium::Markdown => self.markdown(&format!("### {}", for_markdown(text))),
            Medium::Terminal => self.in_style(BOLD, text),
        }
    }

    pub fn rule(&mut self, text: &str) {
        match self.medium {
            Medium::Html => self.html(html! { h2 { (printable(text)) } }),
            Medium::Markdown => self.markdown(&format!("## {}", for_markdown(text))),
            Medium::Terminal => {
                let lead = format!("━━ {text} ");
                let rest = "━".repeat(self.width.saturating_sub(lead.chars().count()));
                self.gap();
                self.title(&(lead + &rest));
                self.gap();
            }
        }
    }

    pub fn styled(&mut self, tone: Tone, text: &str) {
        match self.medium {
            Medium::Html => self.html(html! { p.verdict.(tone.class()) { (printable(text)) } }),
            Medium::Markdown => self.markdown(&format!("**{}**", for_markdown(text))),
            Medium::Terminal => self.in_style(tone.style(), text),
        }
    }

    fn in_style(&mut self, style: Style, text: &str) {
        for line in textwrap::wrap(&printable(text), self.width) {
            self.text += &format!("{style}{line}{style:#}\n");
        }
    }

    pub fn paragraph(&mut self, text: &str) {
        self.hanging("", "", text);
    }

    pub fn bullet(&mut self, text: &str) {
        match self.medium {
            Medium::Html => self.html(html! { p.bullet { (printable(text)) } }),
            Medium::Markdown => {
                if !self.text.lines().next_back().is_some_and(|line| line.starts_with("- ")) {
                    self.gap();
                }
                self.text += &format!("- {}\n", for_markdown(text));
            }
            Medium::Terminal => self.hanging("  • ", "    ", text),
        }
    }

    /// Wraps text behind one prefix for the first line and another for the rest. Elsewhere than in
    /// a terminal, the first is a label.
    pub fn hanging(&mut self, first: &str, rest: &str, text: &str) {
        let label = Some(first.trim()).filter(|label| !label.is_empty());
        let bold = |label| format!("**{}** ", for_markdown(label));
        match self.medium {
            Medium::Html => self.html(
                html! { p { @if let Some(label) = label { b { (label) } " " } (printable(text)) } },
            ),
            Medium::Markdown => {
                self.markdown(&(label.map_or(String::new(), bold) + &for_markdown(text)))
            }
            Medium::Terminal => self.wrapped(first, rest, text),
        }
    }

    fn wrapped(&mut self, first: &str, rest: &str, text: &str) {
        let options = textwrap::Options::new(self.width)
            .initial_indent(first)
            .subsequent_indent(rest)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), options) {
            self.line(&line);
        }
    }

    /// A line of a terminal page that is not wrapped.
    pub fn line(&mut self, text: &str) {
        self.text += printable(text).trim_end();
        self.text.push('\n');
    }

    /// Text whose columns must stay as they are. `language` is for Markdown.
    pub fn verbatim(&mut self, language: &str, write: impl FnOnce(&mut Self)) {
        if self.medium == Medium::Terminal {
            return write(self);
        }
        let mut inner = Self::new(self.width);
        write(&mut inner);
        let text = inner.plain();
        if self.medium == Medium::Html {
            return self.html(html! { pre { (text) } });
        }
        let fence =
            "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        self.markdown(&format!("{fence}{language}\n{text}{fence}"));
    }

    /// A line of fields for scripts, with tabs between them.
    pub fn record(&mut self, fields: &[&str]) {
        if self.medium != Medium::Terminal {
            return self.rule(&fields.join(": "));
        }
        self.text +=
            &(fields.iter().map(|field| printable(field).replace('\n', "\\n")).join("\t") + "\n");
    }

    pub fn table(&mut self, header: &[String], rows: impl IntoIterator<Item = Vec<String>>) {
        let clean = |row: &[String]| row.iter().map(|cell| printable(cell)).collect_vec();
        let (header, rows) = (clean(header), rows.into_iter().map(|row| clean(&row)).collect_vec());
        let piped = |row: &Vec<String>| {
            format!("| {} |", row.iter().map(|cell| for_markdown(cell)).join(" | "))
        };
        match self.medium {
            Medium::Html => self.html(html! { .scrolls { table {
                tr { @for cell in &header { th { (cell) } } }
                @for row in &rows { tr { @for cell in row { td { (cell) } } } }
            } } }),
            Medium::Markdown => {
                let head = [piped(&header), format!("|{}", "---|".repeat(header.len()))];
                self.markdown(&head.into_iter().chain(rows.iter().map(piped)).join("\n"));
            }
            Medium::Terminal => {
                for line in Grid::new(header, rows).lines(self.width, self.room) {
                    self.line(&line);
                }
            }
        }
    }

    /// A table whose first column names its rows, so that it can go on below where it is too wide.
    pub fn table_in_parts(&mut self, header: &[String], rows: Vec<Vec<String>>) {
        if self.medium != Medium::Terminal {
            return self.table(header, rows);
        }
        for part in Grid::new(header.to_vec(), rows).parts(self.room) {
            self.table(&part.header, part.rows);
        }
    }
}
