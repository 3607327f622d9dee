//! The general query log of MySQL and MariaDB.

use super::{Entry, Warnings, pattern};
use crate::engine::Dialect;

pub fn entries(text: &str, warnings: &mut Warnings) -> Vec<Entry> {
    // MariaDB gives the time only when it has changed.
    let event = pattern(concat!(
        r"^(?:\d{4}-\d\d-\d\dT\S+|\d{6} +\d+:\d\d:\d\d)?\s+(\d+) ",
        r"(?:([A-Z][a-z]+(?: [A-Za-z]+)?)\t|(Query|Execute|Prepare|Connect|Quit|Close stmt)(?: +|$))",
    ));
    let foreign = pattern(r"^(\d{4}-\d\d-\d\d[T ]|Tcp port:|Time\s+Id |\S+, Version: )");
    let (mut entries, mut is_open) = (Vec::<Entry>::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let head = &line[..line.floor_char_boundary(80)];
        let Some(found) = event.captures(head) else {
            // A statement goes on with no mark at all, so only a line that is plainly another's ends it.
            if let Some(open) = entries.last_mut().filter(|_| is_open) {
                is_open = !foreign.is_match(line) || Dialect::Mysql.lex(&open.sql).is_err();
                open.sql.extend(["\n", line].into_iter().filter(|_| is_open));
            }
            continue;
        };
        let (connection, argument) = (&found[1], &line[found[0].len()..]);
        let command = found.get(2).or(found.get(3)).map_or("", |command| command.as_str());
        let verb = argument.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        // What such a statement runs is logged too, with its values.
        let is_indirect = ["prepare", "execute", "deallocate"].contains(&&*verb);
        is_open = matches!(command, "Query" | "Execute") && !is_indirect;
        if is_open {
            entries.push(Entry::new(connection, number, argument));
        } else if ["reset connection", "change user"].contains(&&*command.to_ascii_lowercase()) {
            entries.push(Entry::reset(connection, number));
        }
        if is_open && verb == "call" {
            warnings.push(format!(
                "line {number} calls a procedure, and MySQL may log its statements too. Remove any that follow the CALL"
            ));
        }
    }
    entries
}
