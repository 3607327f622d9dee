//! The scenario's text.

use itertools::Itertools;

use super::Warnings;
use super::session::Session;
use crate::scenario::Heading;

const WIDTH: usize = 96;

const NO_IFS: &str = "A log shows one path through the code, with its values already \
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

/// Copies that are alike share their lines, so that one edit changes them all.
pub fn steps(sessions: &[Session]) -> String {
    let is_alike = |a: &Session, b: &Session| {
        let lines = |session: &Session| {
            session
                .statements
                .iter()
                .map(|statement| (statement.line, statement.sql.clone()))
                .collect_vec()
        };
        a.source == b.source && lines(a) == lines(b)
    };
    let mut text = String::new();
    for alike in sessions.chunk_by(is_alike) {
        let (session, label) = (&alike[0], alike.iter().map(|session| &session.name).join(", "));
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
pub fn scenario(sessions: &[Session], setups: &[String], warnings: &Warnings) -> String {
    let file_name = |session: &Session| {
        session.source.rsplit('/').take(1).flat_map(str::split_whitespace).join(" ")
    };
    let sources = sessions.iter().map(file_name).unique().join(", ");
    // Every report repeats the opening comment, so a verdict is never seen without these.
    let sentence = |(warning, is_doubt): (&String, &bool)| {
        let stop = if warning.ends_with('?') { "" } else { "." };
        comment(&format!("{} {warning}{stop}", if *is_doubt { Heading::DOUBT } else { "Note:" }))
    };
    let story = warnings.0.iter().map(sentence).join("");
    let includes = setups.iter().map(|path| format!("\\i {path}\n")).join("");
    format!(
        "-- Requests from {sources}\n-- A log has no ifs: a guard may be missing, and other paths are not tried.\n{story}\n{}\n{includes}UNIT session;\n{}",
        comment(NO_IFS),
        steps(sessions)
    )
}
