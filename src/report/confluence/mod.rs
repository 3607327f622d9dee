//! Whether copies can be merged, as text: the verdict, the diamond, and the rules behind both.

pub mod json;
mod sentences;

use itertools::Itertools;

use super::words::{self, WIDE, count};
use super::{Detail, Page, Tone};
use crate::confluence::{ChangedRow, Confluence, Diamond, Edit, Stretch, Verdict};
use crate::engine::{TableInfo, TextRow};
use sentences::{MERGE_RULES, Sentences};

/// How many rows, statements or conflicts a brief report shows in one place.
const SHOWN: usize = 12;
const LONGEST_STATEMENT: usize = 200;

pub fn text(result: &Confluence, page: &mut Page) {
    let say = Sentences { result, detail: page.detail };
    page.headline(&format!(
        "{}: each session on its own copy, on {}",
        result.scenario.title(),
        result.engine.name
    ));
    if let Some(diamond) = &result.diamond {
        draw(&say, diamond, page);
    }
    page.gap();
    let tone = match result.verdict() {
        Verdict::NeedsCoordination => Tone::Bad,
        Verdict::NoCounterexample => Tone::Good,
        Verdict::Undecided => Tone::Unsure,
    };
    page.styled(tone, &say.summary());
    let breaches = result.diamond.iter().flat_map(|diamond| &diamond.breaches);
    breaches.map(|breach| say.breach(breach)).chain(say.doubts()).for_each(|own| page.bullet(&own));
    for (title, items) in
        [("Notes", say.remarks()), ("Merge rules", MERGE_RULES.map(String::from).into())]
    {
        if !items.is_empty() {
            page.gap();
            page.title(title);
            items.iter().for_each(|item| page.bullet(item));
        }
    }
}

/// Those of the items that the page has room for, and a line about the others.
fn some<'a, T>(items: &'a [T], noun: &str, detail: Detail) -> (&'a [T], Option<String>) {
    if detail == Detail::Full || items.len() <= SHOWN {
        return (items, None);
    }
    let more = count(items.len() - SHOWN, &format!("more {noun}"));
    (&items[..SHOWN], Some(format!("… and {more} (see --verbose)")))
}

fn draw(say: &Sentences, diamond: &Diamond, page: &mut Page) {
    let tables = &say.result.tables;
    page.rule("Common ancestor");
    page.paragraph(if diamond.prefix.is_empty() { "The setup." } else { "The setup, and then:" });
    diamond.prefix.iter().for_each(|stretch| statements(say, stretch, page));
    page.paragraph("Its rows:");
    let changed = diamond.rows.iter().map(|row| row.table).dedup().collect_vec();
    let shows_all = page.detail == Detail::Full || tables.len() <= WIDE;
    for table in (0..tables.len()).filter(|table| shows_all || changed.contains(table)) {
        let (rows, more) = some(&diamond.ancestor[table], "row", page.detail);
        let rows = rows.iter().map(|row| page.detail.tuple(row)).chain(more).join(" ");
        let rows = if rows.is_empty() { "no rows" } else { &rows };
        page.hanging("  ", "    ", &format!("{}: {rows}", tables[table].name));
    }

    page.rule("The copies");
    diamond.copies.iter().for_each(|stretch| statements(say, stretch, page));

    page.rule("The changed rows, and their merge");
    for rows in diamond.rows.chunk_by(|a, b| a.table == b.table) {
        grid(say, diamond, rows, page);
    }
    let (conflicts, more) = some(&diamond.conflicts, "conflict", page.detail);
    conflicts
        .iter()
        .map(|own| say.conflict(diamond, own))
        .chain(more)
        .for_each(|own| page.bullet(&own));
}

fn statements(say: &Sentences, stretch: &Stretch, page: &mut Page) {
    let part = if stretch.is_last { "" } else { ", with steps still to come" };
    page.paragraph(&format!("{}{part}:", say.name(stretch.session)));
    let most = page.detail.most(LONGEST_STATEMENT);
    let (shown, more) = some(&stretch.statements, "statement", page.detail);
    let lines = shown.iter().map(|(sql, error)| {
        let failure = error.map_or_else(String::new, |code| format!(" -- fails with {code}"));
        format!("{};{failure}", words::shorten(sql, most))
    });
    lines.chain(more).for_each(|line| page.hanging("  ", "    ", &line));
}

/// Of a wide table, a brief report shows the key and what differs, or else the first columns.
fn columns_shown(table: &TableInfo, rows: &[ChangedRow], detail: Detail) -> Vec<usize> {
    let all = 0..table.columns.len();
    if detail == Detail::Full || all.len() <= WIDE {
        return all.collect();
    }
    let differs = |row: &ChangedRow, at: usize| {
        let written = row.edits.iter().filter_map(|edit| match edit {
            Edit::Written { row, .. } => Some(row),
            _ => None,
        });
        !row.ancestor.iter().chain(written).chain(&row.merged).map(|own| &own[at]).all_equal()
    };
    let has_whole_rows = rows.iter().any(|row| row.ancestor.is_none() || row.merged.is_empty());
    all.filter(|at| {
        table.primary_key.as_ref().map_or(*at == 0, |key| key.contains(at))
            || rows.iter().any(|row| differs(row, *at))
            || (has_whole_rows && *at < WIDE)
    })
    .collect()
}

fn grid(say: &Sentences, diamond: &Diamond, rows: &[ChangedRow], page: &mut Page) {
    let (table, detail) = (&say.result.tables[rows[0].table], page.detail);
    let (rows, more) = some(rows, "row", detail);
    let columns = columns_shown(table, rows, detail);
    let tuple = |row: &TextRow| {
        format!("({})", columns.iter().map(|at| detail.value(&row[*at])).join(", "))
    };
    let line = |row: &ChangedRow| {
        let edits = row.edits.iter().map(|edit| match edit {
            Edit::Untouched => String::new(),
            Edit::Deleted => "deleted".into(),
            Edit::Written { row, counters } if counters.is_empty() => tuple(row),
            Edit::Written { row, counters } => {
                let counters = words::list(counters.iter().map(|at| &table.columns[*at]));
                format!("{}\ncounter: {counters}", tuple(row))
            }
        });
        let merged = if row.merged.is_empty() {
            "deleted".into()
        } else {
            row.merged.iter().map(tuple).join("\n")
        };
        let ancestor = row.ancestor.as_ref().map_or_else(|| "no row".into(), tuple);
        [ancestor].into_iter().chain(edits).chain([merged]).collect()
    };
    let copies = diamond.copies.iter().map(|copy| say.name(copy.session));
    let header =
        ["ancestor"].into_iter().chain(copies).chain(["merge"]).map(String::from).collect_vec();
    let cut = if columns.len() < table.columns.len() { ", …" } else { "" };
    let names = columns.iter().map(|at| &table.columns[*at]).join(", ");
    page.paragraph(&format!("{} ({names}{cut})", table.name));
    page.table(&header, rows.iter().map(line));
    more.iter().for_each(|more| page.paragraph(more));
}
