//! The rows that a run leaves: all of them where they are few, and else those that changed.

use itertools::Itertools;

use crate::engine::{TableInfo, TextRow};
use crate::lab::Run;
use crate::report::words::WIDE;
use crate::report::{Detail, Page, words};

const TABLES_SHOWN: usize = 8;
const ROWS_SHOWN: usize = 12;
const CHANGES_SHOWN: usize = 3;

pub fn write(run: &Run, page: &mut Page) {
    let tables = || run.tables.iter().zip(&run.ending.rows);
    let is_large = run.tables.len() > TABLES_SHOWN
        || tables().any(|(table, rows)| table.columns.len() > 2 * WIDE || rows.len() > ROWS_SHOWN);
    if is_large && page.detail == Detail::Brief {
        return changed(run, page);
    }
    page.title("Final state");
    for (table, rows) in tables() {
        let shown = rows.iter().map(|row| page.detail.tuple(row)).join("  ");
        let shown = if rows.is_empty() { "empty" } else { &shown };
        page.hanging(
            "  ",
            "    ",
            &format!("{} ({}): {shown}", table.name, table.columns.join(", ")),
        );
    }
}

fn changed(run: &Run, page: &mut Page) {
    page.title("Rows that changed");
    let tables = run.tables.iter().zip(run.initial.iter().zip(&run.ending.rows));
    let lines = tables.filter_map(|(table, (before, after))| {
        let changes = changes(table, before, after);
        (!changes.is_empty()).then(|| format!("{}: {}", table.name, changes.join("; ")))
    });
    let lines = lines.collect_vec();
    lines
        .iter()
        .map(String::as_str)
        .chain(lines.is_empty().then_some("none"))
        .for_each(|line| page.hanging("  ", "    ", line));
}

/// The rows of the one that the other lacks, each as often as it does.
fn surplus<'r>(rows: &'r [TextRow], others: &[TextRow]) -> Vec<&'r TextRow> {
    let mut counts = others.iter().counts();
    let is_new = |row: &&'r TextRow| {
        counts.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
    };
    rows.iter().filter(is_new).collect()
}

fn changes(table: &TableInfo, before: &[TextRow], after: &[TextRow]) -> Vec<String> {
    let key = |row: &TextRow| words::key_of(table, row);
    let mut gone: indexmap::IndexMap<TextRow, Vec<&TextRow>> = indexmap::IndexMap::new();
    surplus(before, after).into_iter().for_each(|row| gone.entry(key(row)).or_default().push(row));
    let (mut inserted, mut updated) = (Vec::new(), Vec::new());
    for row in surplus(after, before) {
        match gone.get_mut(&key(row)).and_then(Vec::pop) {
            Some(old) => updated.push((differences(table, old, row), key(row))),
            None => inserted.push(if row.len() <= WIDE { row.clone() } else { key(row) }),
        }
    }
    let deleted = gone.into_values().flatten().map(key).collect_vec();
    let named = |keys: &[TextRow]| {
        let more = (keys.len() > CHANGES_SHOWN)
            .then(|| format!("and {} more", keys.len() - CHANGES_SHOWN));
        keys.iter().take(CHANGES_SHOWN).map(words::tuple).chain(more).join(" ")
    };
    // Rows that changed alike are told together.
    let ways = updated.iter().map(|(how, _)| how).unique().collect_vec();
    let told = ways.iter().take(CHANGES_SHOWN).map(|how| {
        let alike = updated.iter().filter(|(own, _)| own == *how).map(|(_, key)| key.clone());
        format!("{} {how}", named(&alike.collect_vec()))
    });
    let untold = updated
        .iter()
        .filter(|(how, _)| !ways[..ways.len().min(CHANGES_SHOWN)].contains(&how))
        .count();
    let whole = [("inserted", inserted), ("deleted", deleted)];
    let whole = whole
        .iter()
        .filter(|(_, keys)| !keys.is_empty())
        .map(|(verb, keys)| format!("{verb} {}", named(keys)));
    told.chain((untold > 0).then(|| format!("{untold} more changed"))).chain(whole).collect()
}

/// `stock 1 → 0`. A long value, such as a time or a token, says little, so only its column is named.
fn differences(table: &TableInfo, old: &TextRow, new: &TextRow) -> String {
    const LONGEST_VALUE: usize = 20;
    let changed =
        table.columns.iter().zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new);
    let told = changed.map(|(name, (old, new))| {
        match [old, new].into_iter().flatten().any(|value| value.len() > LONGEST_VALUE) {
            true => format!("a new {name}"),
            false => format!("{name} {} → {}", words::value(old), words::value(new)),
        }
    });
    let told = told.collect_vec();
    told.iter()
        .map(String::as_str)
        .take(CHANGES_SHOWN)
        .chain((told.len() > CHANGES_SHOWN).then_some("…"))
        .join(", ")
}
