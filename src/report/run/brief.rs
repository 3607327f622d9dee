//! An ORM's SQL and rows, cut down to what a reader needs: names without quotes and qualifiers, and
//! of a long list only its start and the columns that matter.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::focus;
use crate::engine::{Column, TextRow};
use crate::lab::Run;
use crate::report::words::{self, WIDE};
use crate::sql::token::{self, Kind, Token};

/// SQL up to this long is taken to be written by hand, and shown as it is.
const PLAIN_SQL: usize = 300;
const LONGEST_SQL: usize = 200;
const LONGEST_LITERAL: usize = 24;
const ITEMS_SHOWN: usize = 3;

/// The columns whose changes make a run's findings.
pub struct Brief {
    columns: BTreeSet<String>,
    /// Whether to cut even what is not long, so that all steps look alike.
    is_strict: bool,
}

impl Brief {
    pub fn of(run: &Run) -> Self {
        let edges = run.graph.findings.iter().flat_map(|finding| &finding.edges);
        let columns = edges.filter_map(|edge| edge.change.as_ref()).flat_map(|change| {
            let pairs = change.before.iter().flatten().zip(change.after.iter().flatten());
            let changed = run.tables[change.table]
                .columns
                .iter()
                .zip(pairs)
                .filter(|(_, (old, new))| old != new);
            changed.map(|(name, _)| name.to_lowercase())
        });
        Self { columns: columns.collect(), is_strict: focus::is_long(run) }
    }

    pub fn sql(&self, sql: &str) -> String {
        let flat = words::shorten(sql, usize::MAX);
        let is_generated = flat.contains("\".\"") || flat.contains("`.`");
        let Some(lexed) = token::lex(sql)
            .ok()
            .filter(|_| flat.len() > PLAIN_SQL || (is_generated && self.is_strict))
        else {
            return words::shorten(sql, PLAIN_SQL);
        };
        let text = self.listed(&pieces(sql, &token::without_backticks(&lexed.tokens)));
        if text.chars().count() <= LONGEST_SQL {
            return text;
        }
        // The end says which rows are meant, and whether they are locked.
        let fits = |length: &mut usize, word: &str| {
            *length += word.chars().count() + 1;
            Some(word.to_owned()).filter(|_| *length <= LONGEST_SQL / 2)
        };
        let tail = text.rsplit(' ').scan(0, fits).collect_vec();
        text.split(' ').scan(0, fits).chain(["…".into()]).chain(tail.into_iter().rev()).join(" ")
    }

    /// A list ends at a keyword that starts a clause, or with the parentheses that it is in.
    fn listed(&self, pieces: &[Piece]) -> String {
        let (mut text, mut items, mut at) = (String::new(), vec![String::new()], 0);
        while let Some(piece) = pieces.get(at) {
            let last = items.len() - 1;
            at += 1;
            match piece.token.kind {
                Kind::Comma => items.push(String::new()),
                Kind::LParen => {
                    let is_join_condition = at > 1 && pieces[at - 2].token.is("on");
                    let mut depth = 1;
                    let length = pieces[at..].iter().take_while(|inner| {
                        depth += inner.token.nesting();
                        depth > 0
                    });
                    let length = length.count();
                    let inside = if is_join_condition {
                        "…".into()
                    } else {
                        self.listed(&pieces[at..at + length])
                    };
                    items[last] += &format!("{}{})", piece.text, inside.trim());
                    at += length + 1;
                }
                _ if piece
                    .token
                    .is_any("select from set where values returning order group on for limit") =>
                {
                    text += &(self.cut(std::mem::replace(&mut items, vec![String::new()]))
                        + &piece.text);
                }
                _ => items[last] += &piece.text,
            }
        }
        text + &self.cut(items)
    }

    fn cut(&self, items: Vec<String>) -> String {
        let matters = |item: &str| {
            item.split(|c: char| !c.is_alphanumeric() && c != '_')
                .any(|word| self.columns.contains(&word.to_lowercase()))
        };
        let is_long = items.len() > ITEMS_SHOWN + 1;
        let is_shown = |at: usize, item: &str| !is_long || at == 0 || matters(item);
        let shown =
            items.iter().enumerate().map(|(at, item)| if is_shown(at, item) { item } else { " …" });
        shown.dedup_by(|a, b| a == b && *a == " …").join(",")
    }

    /// `id = 1, stock = 0`
    pub fn row(&self, columns: &[Column], row: &TextRow) -> String {
        let matters = |at: &usize| self.columns.contains(&columns[*at].name.to_lowercase());
        let widest = if self.is_strict { ITEMS_SHOWN } else { WIDE };
        let most = if (0..row.len()).any(|at| matters(&at)) { 1 } else { ITEMS_SHOWN };
        let shown = (0..row.len())
            .filter(|at| row.len() <= widest || *at < most || matters(at))
            .collect_vec();
        let rest = (shown.len() < row.len()).then(|| "…".to_owned());
        shown
            .iter()
            .map(|at| format!("{} = {}", columns[*at].name, words::value(&row[*at])))
            .chain(rest)
            .join(", ")
    }
}

/// A token as it is to be shown, with any space before it.
struct Piece<'a> {
    token: &'a Token,
    text: String,
}

fn pieces<'a>(sql: &str, named: &'a [Token]) -> Vec<Piece<'a>> {
    let is_qualifier = |at: usize| {
        named[at].name().is_some() && named.get(at + 1).is_some_and(|dot| dot.kind == Kind::Period)
    };
    // Where there are several tables, only the first goes without saying.
    let main = token::find_outermost(named, &["from"])
        .map(|from| from + 1)
        .or((0..named.len()).find(|at| is_qualifier(*at)));
    let main = main.and_then(|at| named.get(at)?.name());
    let is_needless = |at: usize| is_qualifier(at) && named[at].name() == main;
    let (mut pieces, mut has_space) = (Vec::new(), false);
    for (at, token) in named.iter().enumerate() {
        has_space |=
            at > 0 && sql[named[at - 1].span.end..token.span.start].contains(char::is_whitespace);
        if is_needless(at) || (at > 0 && is_needless(at - 1)) {
            continue;
        }
        let text = match (&token.kind, token.text()) {
            (Kind::Word(word), _) if !word.value.contains(' ') => word.value.clone(),
            (_, Some(text)) if text.chars().count() > LONGEST_LITERAL => {
                format!("'{}'", words::shorten(text, LONGEST_LITERAL))
            }
            _ => words::shorten(&sql[token.span.clone()], usize::MAX),
        };
        pieces.push(Piece {
            token,
            text: if std::mem::take(&mut has_space) { format!(" {text}") } else { text },
        });
    }
    pieces
}
