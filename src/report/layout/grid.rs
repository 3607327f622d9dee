//! A table's layout in the terminal: words stay whole wherever there is room for that.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

/// A longer word is broken, or one value could squeeze out every other column.
const LONGEST_WHOLE_WORD: usize = 32;
const PADDING: usize = 2;

pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new(header: Vec<String>, rows: Vec<Vec<String>>) -> Self {
        Self { header, rows }
    }

    fn least_column_widths(&self) -> impl Iterator<Item = usize> {
        (0..self.header.len()).map(|column| {
            let cells = self.rows.iter().chain([&self.header]).filter_map(|row| row.get(column));
            let words = cells.flat_map(|cell| cell.split_whitespace());
            words.map(UnicodeWidthStr::width).max().unwrap_or(1).min(LONGEST_WHOLE_WORD) + PADDING
        })
    }

    fn least_width(&self) -> usize {
        let borders = self.header.len() + 1;
        self.least_column_widths().sum::<usize>() + borders
    }

    /// It aims for `width`, and takes up to `room` if that keeps its words whole.
    pub fn lines(self, width: usize, room: usize) -> Vec<String> {
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_FULL_CONDENSED)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width as u16)
            .set_header(&self.header);
        if self.least_width() <= room {
            let at_least = |width| ColumnConstraint::LowerBoundary(Width::Fixed(width as u16));
            table
                .set_width(width.max(self.least_width()) as u16)
                .set_constraints(self.least_column_widths().map(at_least));
        }
        table.add_rows(self.rows).lines().collect()
    }

    /// The fewest even parts that each fit, all with the first column. If none do, it stays whole.
    pub fn parts(self, room: usize) -> Vec<Self> {
        let others = (1..self.header.len()).collect_vec();
        let part = |columns: &[usize]| {
            let pick = |row: &Vec<String>| {
                [0].iter().chain(columns).map(|column| row[*column].clone()).collect_vec()
            };
            Self::new(pick(&self.header), self.rows.iter().map(pick).collect())
        };
        let fitting = (1..=others.len())
            .map(|count| others.chunks(others.len().div_ceil(count)).map(part).collect_vec())
            .find(|parts| parts.iter().all(|part| part.least_width() <= room));
        fitting.unwrap_or_else(|| vec![self])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid() -> Grid {
        let row = |cells: [&str; 4]| cells.map(String::from).to_vec();
        Grid::new(
            row(["scenario", "read uncommitted", "ssi", "strict serializable"]),
            vec![row(["circular-information-flow", "OCCURS", "abort", "wait"])],
        )
    }

    #[test]
    fn at_any_width_a_table_in_parts_fits_and_keeps_its_words() {
        for width in 44..100 {
            let parts = grid().parts(width);
            assert_eq!(parts.len() == 1, width >= 66, "{width}");
            let lines = parts.into_iter().flat_map(|part| part.lines(width, width)).collect_vec();
            let text = lines.join("\n");
            assert!(lines.iter().all(|line| line.width() <= width), "{width}\n{text}");
            for word in ["circular-information-flow", "uncommitted", "serializable", "abort"] {
                assert!(text.contains(word), "{width}\n{text}");
            }
        }
    }
}
