//! What a scenario's comments say: its heading, and the names of its invariants.

use itertools::Itertools;

use super::Heading;
use crate::sql::token::Comment;

/// Whether a blank line lies between a comment and what starts at `next`.
fn stands_apart(text: &str, comment: &Comment, next: usize) -> bool {
    let end = comment.span.start + text[comment.span.clone()].trim_end().len();
    text[end..next].matches('\n').count() > 1
}

/// The block of comment lines that ends just above `start`.
pub fn comment_above(text: &str, comments: &[Comment], mut start: usize) -> Option<String> {
    let mut lines = Vec::new();
    for comment in
        comments[..comments.partition_point(|comment| comment.span.start < start)].iter().rev()
    {
        let starts_line = text[..comment.span.start]
            .rsplit('\n')
            .next()
            .is_some_and(|before| before.trim().is_empty());
        if !starts_line
            || !text[comment.span.end..start].trim().is_empty()
            || (!lines.is_empty() && stands_apart(text, comment, start))
        {
            break;
        }
        lines.insert(0, comment.text.as_str());
        start = comment.span.start;
    }
    Some(lines.iter().flat_map(|line| line.split_whitespace()).join(" "))
        .filter(|name| !name.is_empty())
}

pub fn heading(text: &str, comments: &[Comment], first_token: usize) -> Heading {
    let opening = &comments[..comments.partition_point(|comment| comment.span.start < first_token)];
    let length = opening
        .windows(2)
        .position(|pair| stands_apart(text, &pair[0], pair[1].span.start))
        .map_or(opening.len(), |last| last + 1);
    let lines = opening[..length]
        .iter()
        .flat_map(|comment| comment.text.lines())
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let anomaly = lines
        .clone()
        .skip(1)
        .find_map(|line| line.strip_prefix("Anomaly:"))
        .map(|name| name.trim().to_owned());
    let mut lines = lines
        .enumerate()
        .filter(|(at, line)| *at == 0 || !line.starts_with("Anomaly:"))
        .map(|(_, line)| line);
    let (title, rest) = (lines.next().unwrap_or_default().to_owned(), lines.join(" "));
    let (story, lesson) = rest.split_once("Lesson:").unwrap_or((&rest, ""));
    Heading { title, story: story.trim().to_owned(), lesson: lesson.trim().to_owned(), anomaly }
}
