//! Hermitage's spelling, where a comment at the end of each line names its session: `-- T1, BLOCKS`.

use super::Session;
use super::labels::Label;
use crate::sql::token::Comment;

/// The session that a comment names on the line where a statement ends. `either` stands for any
/// session with no open transaction, so it gets one of its own.
pub fn tag(text: &str, comments: &[Comment], statement_end: usize) -> Option<Label> {
    let comment =
        comments.get(comments.partition_point(|comment| comment.span.start < statement_end))?;
    let word = comment.text.split(|c: char| !c.is_alphanumeric()).next()?;
    let is_numbered =
        word.strip_prefix(['T', 't']).is_some_and(|number| number.parse::<u32>().is_ok());
    let name = if is_numbered { word.to_ascii_uppercase() } else { word.to_ascii_lowercase() };
    let on_same_line = || !text[statement_end..comment.span.start].contains('\n');
    ((is_numbered || name == "either") && on_same_line())
        .then(|| Label::Sessions(vec![Session { name, on_replica: false }]))
}
