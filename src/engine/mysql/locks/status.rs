//! Reading locks out of `SHOW ENGINE INNODB STATUS`. It is the only account of a deadlock's last wait,
//! which is over before any table can be asked.

use super::keys::Shapes;
use super::{Place, ReportedLock};
use crate::engine::mysql::probe::transactions_in;
use crate::engine::server::ConnectionId;
use crate::sql::lock::{Mode, RecordLock, Span};

/// The locks in the report's account of the latest deadlock.
pub fn of_deadlock(report: &str, database: &str, shapes: &Shapes) -> Vec<ReportedLock> {
    let section = report.split_once("LATEST DETECTED DEADLOCK\n").map_or("", |(_, rest)| rest);
    let section = section.split_once("*** WE ROLL BACK").map_or("", |(section, _)| section);
    locks_in(&Vec::from_iter(section.split(") TRANSACTION:\n").skip(1)), database, shapes)
}

/// The locks that are waited for, and with `innodb_status_output_locks` each transaction's first ten.
pub fn current(report: &str, database: &str, shapes: &Shapes) -> Vec<ReportedLock> {
    let list = transactions_in(report);
    locks_in(&Vec::from_iter(list.split("\n---T").skip(1)), database, shapes)
}

fn word_after<'t>(text: &'t str, lead: &str) -> Option<&'t str> {
    text.split_once(lead)?.1.split([' ', ',']).next()
}

/// Each entry is about one transaction. MariaDB lists others' locks in it too.
fn locks_in(entries: &[&str], database: &str, shapes: &Shapes) -> Vec<ReportedLock> {
    let connection = |entry: &str| word_after(entry, " thread id ")?.parse::<ConnectionId>().ok();
    let mut locks = Vec::new();
    for entry in entries {
        let (own, others) = entry.split_once("*** CONFLICTING WITH:").unwrap_or((entry, ""));
        for (text, is_own) in [(own, true), (others, false)] {
            for block in text.split("\nRECORD LOCKS ").skip(1) {
                let has_id = |other: &&&str| {
                    word_after(other, "RANSACTION ") == word_after(block, " trx id ")
                };
                let owner = if is_own { Some(entry) } else { entries.iter().find(has_id) }
                    .and_then(|entry| connection(entry));
                locks.extend(
                    owner
                        .and_then(|owner| block_of(block, owner, database, shapes))
                        .into_iter()
                        .flatten(),
                );
            }
        }
    }
    locks
}

/// A heading that names the index and the mode, and then each record with its fields.
fn block_of(
    block: &str,
    owner: ConnectionId,
    database: &str,
    shapes: &Shapes,
) -> Option<Vec<ReportedLock>> {
    let (heading, records) = block.split_once('\n')?;
    let (index, rest) =
        heading.split_once(" index ")?.1.split_once(&format!(" of table `{database}`.`"))?;
    let (table, how) = rest.rsplit_once(" trx id ")?;
    let (table, index) = (table.split('`').next()?.to_owned(), index.trim_matches('`').to_owned());
    let span = [
        ("insert intention", Span::InsertIntention),
        ("but not gap", Span::Record),
        ("gap before", Span::Gap),
    ];
    let lock = RecordLock {
        mode: if how.contains("mode S") { Mode::Shared } else { Mode::Exclusive },
        span: span
            .into_iter()
            .find(|(words, _)| how.contains(words))
            .map_or(Span::NextKey, |(_, span)| span),
    };
    let shape = shapes.get(&(table.clone(), index.clone())).cloned().unwrap_or_default();
    let record = |text: &str| {
        let field = |line: &str| {
            word_after(line, "; hex ")
                .and_then(|digits| hex::decode(digits.trim_end_matches(';')).ok())
        };
        let fields = text
            .lines()
            .skip(1)
            .filter(|line| line.contains(": len ") || line.contains(": SQL NULL"))
            .map(field);
        let key = (!text.starts_with("1 ")).then(|| shape.key_from_fields(&Vec::from_iter(fields)));
        ReportedLock::new(
            owner,
            Place { table: table.clone(), index: index.clone(), key },
            lock,
            !how.ends_with("waiting"),
        )
    };
    Some(records.split("Record lock, heap no ").skip(1).map(record).collect())
}
