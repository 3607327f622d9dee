//! The scenario's text.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::session::Session;

const WIDTH: usize = 96;

const NO_IFS: &str = "A log has no ifs: it shows one path through the code, with its values already \
    worked out. So each session sends the same statements whatever it reads, and a finding says that \
    it read what it could not have read alone. Whether the application then does harm depends on its \
    code. Where that decides by a read, add a guard, as in `IF :stock > 0 THEN UPDATE ...`; a column \
    of a result is a variable of that name.";

fn comment(text: &str) -> String {
    let options = textwrap::Options::new(WIDTH)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    let flat = text.split_whitespace().join(" ");
    textwrap::wrap(&flat, options).iter().map(|line| format!("-- {line}\n")).collect()
}

/// Marks the first write to each table that the session has read, and gives those tables.
pub fn mark_missing_guards(session: &mut Session) -> Vec<String> {
    let (mut read, mut marked) = (BTreeSet::<String>::new(), Vec::new());
    for statement in &mut session.statements {
        for table in statement.facts.targets.iter().filter(|table| read.remove(*table)) {
            statement.remarks.push(format!(
                "A guard may be missing here: this writes {table} after a read of it."
            ));
            marked.push(table.clone());
        }
        if !statement.facts.writes {
            read.extend(statement.facts.relations.iter().cloned());
        }
    }
    marked.into_iter().unique().collect()
}

pub fn labels(session: &Session, copies: usize) -> Vec<String> {
    match copies {
        1 => vec![session.name.clone()],
        _ => (1..=copies).map(|number| format!("{}_{number}", session.name)).collect(),
    }
}

pub fn steps(sessions: &[Session], copies: usize) -> String {
    let mut text = String::new();
    for session in sessions {
        let label = labels(session, copies).join(", ");
        text += &format!("\n{}", comment(&format!("From {}", session.source)));
        if session.retries {
            text += &comment("The log has an attempt that lost a race, and was made again.");
            text += &format!("{label}: RETRY ON 40001, 40P01;\n");
        }
        for statement in &session.statements {
            text.extend(statement.remarks.iter().map(|remark| comment(remark)));
            text += &format!("{label}: {};\n", statement.sql);
        }
    }
    text
}

/// `setups` are the paths for its `\i` lines.
pub fn scenario(
    sessions: &[Session],
    copies: usize,
    setups: &[String],
    omission: Option<&str>,
) -> String {
    let story = omission.map_or(String::new(), |note| comment(&format!("({note})")));
    let sources = sessions
        .iter()
        .map(|session| session.source.rsplit('/').take(1).flat_map(str::split_whitespace).join(" "))
        .unique()
        .join(", ");
    let includes = setups.iter().map(|path| format!("\\i {path}\n")).join("");
    // Only the opening comment is repeated in reports.
    format!(
        "-- Requests from {sources}\n{story}\n{}\n{includes}UNIT session;\n{}",
        comment(NO_IFS),
        steps(sessions, copies)
    )
}
