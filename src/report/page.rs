//! A page of terminal text: wrapped to a width, readable without colour, and safe from any
//! control characters in the user's data.

use anstyle::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};

const BOLD: Style = Style::new().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const UNSURE: Style = AnsiColor::Yellow.on_default().bold();

pub struct Page {
    text: String,
    pub width: usize,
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

impl Page {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width }
    }

    pub fn finish(self) -> String {
        self.text.trim_end().to_owned() + "\n"
    }

    /// The text without colours.
    pub fn plain(self) -> String {
        anstream::adapter::strip_str(&self.finish()).to_string()
    }

    /// Leaves one blank line, however often it is called.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn title(&mut self, text: &str) {
        self.styled(BOLD, text);
    }

    pub fn rule(&mut self, text: &str) {
        self.gap();
        let lead = format!("━━ {text} ");
        self.title(&format!(
            "{lead}{}",
            "━".repeat(self.width.saturating_sub(lead.chars().count()))
        ));
        self.gap();
    }

    pub fn styled(&mut self, style: Style, text: &str) {
        for line in textwrap::wrap(&printable(text), self.width) {
            self.text += &format!("{style}{line}{style:#}\n");
        }
    }

    pub fn paragraph(&mut self, text: &str) {
        self.hanging("", "", text);
    }

    pub fn bullet(&mut self, text: &str) {
        self.hanging("  • ", "    ", text);
    }

    /// Wraps text behind one prefix for the first line and another for the rest.
    pub fn hanging(&mut self, first: &str, rest: &str, text: &str) {
        let options = textwrap::Options::new(self.width)
            .initial_indent(first)
            .subsequent_indent(rest)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), options) {
            self.line(&line);
        }
    }

    /// A line that is not wrapped.
    pub fn line(&mut self, text: &str) {
        self.text += printable(text).trim_end();
        self.text.push('\n');
    }

    /// A line of fields for scripts, with tabs between them.
    pub fn record(&mut self, fields: &[&str]) {
        let fields: Vec<String> =
            fields.iter().map(|field| printable(field).replace('\n', "\\n")).collect();
        self.text += &(fields.join("\t") + "\n");
    }

    pub fn table(&mut self, header: &[String], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_FULL_CONDENSED)
            .force_no_tty()
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(self.width as u16);
        table.set_header(header.iter().map(|cell| printable(cell)));
        table.add_rows(
            rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()),
        );
        table.lines().for_each(|line| self.line(&line));
    }
}
