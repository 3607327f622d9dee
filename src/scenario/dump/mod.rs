//! Dumps, as `pg_dump`, `mysqldump` and SQLite's `.dump` write them, made into a setup.
//!
//! A dump is cut into statements ([`split`]). Those about roles, databases and the client are left
//! out ([`sort`]), and so is every object that the scenario cannot reach ([`reach`]).

mod reach;
mod rows;
mod sort;
mod split;

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::{Statement, Template};
use crate::engine::{Dialect, Origin};
use crate::error::{Error, Result, SourceFile};
use crate::sql::command::Command;
use crate::sql::facts::Definitions;
use crate::sql::object;
use crate::sql::token::{self, Token};
use reach::Links;
pub use rows::with_hexadecimal_blobs;
use sort::Fate;
use split::{Piece, Splitter, Unclosed};

/// Of a longer statement of rows, only the start is read.
const LONGEST_READ: usize = 16 << 10;

/// Lines that start so are written by tools, and by nobody who writes a scenario.
const MARKS: [&str; 13] = [
    "-- PostgreSQL database dump",
    "-- MySQL dump",
    "-- MariaDB dump",
    "/*M!",
    "/*!",
    "DELIMITER ",
    "USE ",
    "\\restrict",
    "\\connect",
    "\\.\n",
    "SELECT pg_catalog.set_config('search_path'",
    "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;",
    "SET statement_timeout = 0;\nSET lock_timeout = 0;",
];

/// What a scenario takes from its dumps.
#[derive(Default)]
pub struct Dumps {
    pub files: Vec<Arc<SourceFile>>,
    /// For each file.
    pub statements: Vec<Vec<Statement>>,
    pub definitions: Definitions,
    /// Where the text shows it.
    pub dialect: Option<Dialect>,
    pub left_out: LeftOut,
}

#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    pub privileges: usize,
    pub headers: usize,
    /// Those of the headers that a user may miss.
    pub notable: Vec<String>,
    pub tables: usize,
    pub tables_kept: usize,
}

impl std::fmt::Debug for Dumps {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.files.iter().map(|file| &file.name)).finish()
    }
}

fn has_line(text: &str, start: &str) -> bool {
    text.starts_with(start)
        || memchr::memmem::find(text.as_bytes(), format!("\n{start}").as_bytes()).is_some()
}

pub fn dialect_of(text: &str) -> Option<Dialect> {
    let has_any = |starts: &[&str]| starts.iter().any(|start| has_line(text, start));
    if has_any(&["-- PostgreSQL database dump", "SELECT pg_catalog.", "\\restrict", "\\.\n"]) {
        Some(Dialect::Postgres)
    } else if has_any(&["PRAGMA "]) {
        Some(Dialect::Sqlite)
    } else {
        let is_mysql = has_any(&[
            "/*!",
            "/*M!",
            "DELIMITER ",
            "USE ",
            ") ENGINE",
            ")ENGINE",
            "CREATE TABLE `",
        ]);
        is_mysql.then_some(Dialect::Mysql)
    }
}

/// How much of a scenario is a pasted dump: all before the first line of the lab's own.
pub fn pasted_length(text: &str, is_long: bool) -> usize {
    if !is_long && !MARKS.iter().any(|mark| has_line(text, mark)) {
        return 0;
    }
    let own = regex_lite::Regex::new(
        r"^(?i:\\ir?\s|\\include|unit\s|retry\s|[\w@-]+(\s*,\s*[\w@-]+)*\s*:([^:=]|$))",
    )
    .expect("the pattern is valid");
    let mut splitter = Splitter::new(text, dialect_of(text).unwrap_or(Dialect::Postgres));
    loop {
        let end = splitter.at;
        match splitter.skip_blanks() {
            Ok(true)
                if own
                    .is_match(&text[splitter.at..text.floor_char_boundary(splitter.at + 400)]) =>
            {
                return end;
            }
            Ok(true) if splitter.next().is_ok() => {}
            // Reading all of it as a dump names what is wrong.
            Ok(true) | Err(_) => return text.len(),
            Ok(false) => return 0,
        }
    }
}

/// The lines for the client, such as `\i dump.sql`, that stand between statements from this place on.
pub fn client_lines(text: &str, from: usize) -> impl Iterator<Item = Range<usize>> {
    let mut splitter = Splitter::new(text, Dialect::Postgres);
    splitter.at = if text[from..].contains("\\i") { from } else { text.len() };
    std::iter::from_fn(move || splitter.next().ok()?).filter_map(|piece| match piece {
        Piece::Meta(line) => Some(line),
        _ => None,
    })
}

/// A statement that may be kept.
struct Candidate {
    piece: Piece,
    /// Where it differs from what is written.
    rewritten: Option<String>,
    origin: Origin,
    links: Links,
}

impl Dumps {
    /// `scenario` has the tokens of each of the scenario's own statements.
    pub fn read(
        files: Vec<Arc<SourceFile>>,
        scenario: &[&[Token]],
        is_whole: bool,
    ) -> Result<Self> {
        let uses_roles =
            scenario.iter().any(|tokens| {
                tokens.windows(2).any(|pair| pair[0].is_any("set local") && pair[1].is("role"))
            }) || files.iter().any(|file| file.text.contains("FORCE ROW LEVEL SECURITY"));
        let mut dumps = Self {
            dialect: files.iter().find_map(|file| dialect_of(&file.text)),
            ..Self::default()
        };
        let candidates: Vec<Vec<Candidate>> =
            files.iter().map(|file| dumps.sort(file, uses_roles)).try_collect()?;
        let links = candidates.iter().flatten().map(|candidate| &candidate.links).collect_vec();
        let mut in_play = reach::in_play(
            &links,
            &scenario.iter().map(|tokens| Links::of_code(tokens)).collect_vec(),
        )
        .into_iter()
        .map(|is_in_play| is_in_play || is_whole);
        for (file, candidates) in files.iter().zip(&candidates) {
            let mut statements = Vec::new();
            for (candidate, is_in_play) in candidates.iter().zip(in_play.by_ref()) {
                *if is_in_play {
                    &mut dumps.left_out.tables_kept
                } else {
                    &mut dumps.left_out.tables
                } += usize::from(candidate.links.is_table);
                if is_in_play {
                    statements.extend(dumps.statements_of(file, candidate));
                }
            }
            // The rows come in no order, but the sessions are not meant to do without foreign keys.
            if let Some(first) =
                statements.first().filter(|first| &*first.sql.text == "PRAGMA foreign_keys=OFF")
            {
                statements.push(dumps.statement(
                    file,
                    first.sql.span.clone(),
                    "PRAGMA foreign_keys=ON",
                    Origin::Dump,
                ));
            }
            dumps.statements.push(statements);
        }
        Ok(Self { files, ..dumps })
    }

    pub fn is_mariadbs(&self) -> bool {
        self.files.iter().any(|file| has_line(&file.text, "-- MariaDB dump"))
    }

    fn dialect(&self) -> Dialect {
        self.dialect.unwrap_or(Dialect::Postgres)
    }

    fn tokens(&self, sql: &str) -> Vec<Token> {
        let read = if rows::is_insert(sql) && sql.len() > LONGEST_READ {
            sql.split('(').next().unwrap_or(sql)
        } else {
            sql
        };
        self.dialect().lex(read).unwrap_or_default().tokens
    }

    fn sort(&mut self, file: &Arc<SourceFile>, uses_roles: bool) -> Result<Vec<Candidate>> {
        let (mut splitter, mut candidates, mut database) =
            (Splitter::new(&file.text, self.dialect()), Vec::new(), None::<String>);
        let (mut has_created, mut has_left_public) = (false, false);
        let cut_off = |Unclosed(what, at)| {
            Error::new(format!("this {what} never ends"))
                .at(file, at..at)
                .help("the dump may have been cut off")
        };
        while let Some(piece) = splitter.next().map_err(cut_off)? {
            let span = piece.span();
            let written = &file.text[span.clone()];
            if let Piece::Meta(_) = piece {
                match written.split_whitespace().next().unwrap_or_default() {
                    "\\c" | "\\connect" => self.left_out.headers += 1,
                    "\\i" | "\\ir" | "\\include" | "\\copy" => {
                        return Err(Error::new("a file of the setup cannot read another")
                            .at(file, span.clone())
                            .help("name each of them in the scenario"));
                    }
                    _ => {}
                }
                continue;
            }
            if matches!(piece, Piece::Copy { .. }) && rows::has_options(written) {
                return Err(Error::new("a COPY with options is not read")
                    .at(file, span.clone())
                    .help("give its rows as pg_dump does, with tabs between the values, or as an INSERT"));
            }
            let mut sql = if self.dialect() == Dialect::Mysql {
                sort::unwrapped(written)
            } else {
                written.into()
            };
            let mut tokens = self.tokens(&sql);
            if let Some(database) = database
                .as_deref()
                .filter(|database| sql.contains(database) && object::Object::of(&tokens).is_some())
            {
                sql = sort::without_qualifier(&sql, &tokens, database).into();
                tokens = self.tokens(&sql);
            }
            database = sort::chosen_database(&tokens).or(database);
            // What cannot be read is for the engine to judge.
            let is_unread = tokens.is_empty() && self.dialect().lex(&sql).is_err();
            match if is_unread {
                Fate::Kept(Origin::Dump)
            } else {
                sort::fate(&sql, &tokens, self.dialect(), uses_roles, has_left_public)
            } {
                Fate::Kept(origin) => {
                    // `pg_dump --clean` starts by dropping all that it will make.
                    has_created |= tokens.first().is_some_and(|verb| verb.is("create"));
                    has_left_public |= token::starts_with(&tokens, &["set", "search_path"]);
                    let is_cleaning = !has_created && tokens.iter().any(|word| word.is("drop"));
                    let origin = if is_cleaning { Origin::Optional } else { origin };
                    let rewritten = (sql != written).then(|| sql.trim().to_owned());
                    candidates.push(Candidate {
                        links: Links::of(&tokens),
                        piece,
                        rewritten,
                        origin,
                    });
                }
                Fate::Privilege => self.left_out.privileges += 1,
                Fate::Header => {
                    self.left_out.headers += 1;
                    self.left_out.notable.extend(sort::consequence(&tokens));
                }
                Fate::Noise => {}
            }
        }
        Ok(candidates)
    }

    fn statements_of(&mut self, file: &Arc<SourceFile>, candidate: &Candidate) -> Vec<Statement> {
        let span = candidate.piece.span();
        let written = &file.text[span.clone()];
        let texts = match &candidate.piece {
            Piece::Copy { rows, .. } => rows::inserts(written, &file.text[rows.clone()]),
            _ => vec![candidate.rewritten.clone().unwrap_or_else(|| written.to_owned())],
        };
        texts.iter().map(|sql| self.statement(file, span.clone(), sql, candidate.origin)).collect()
    }

    fn statement(
        &mut self,
        file: &Arc<SourceFile>,
        span: Range<usize>,
        sql: &str,
        origin: Origin,
    ) -> Statement {
        let tokens = self.tokens(sql);
        let template =
            Template { text: sql.into(), span, variables: Vec::new(), file: Some(file.clone()) };
        Statement { origin, ..Statement::of_setup(template, sql, &tokens, &mut self.definitions) }
    }
}

/// Each foreign key among these statements, as a child's column and its parent.
pub fn foreign_keys(setup: &[Statement], dialect: Dialect) -> Vec<ForeignKey> {
    let of_statement = |statement: &Statement| {
        let tokens = dialect.lex(&statement.sql.text).ok()?.tokens;
        let child = object::Object::of(&tokens)?.name.name;
        let key = |at: usize| {
            let (parent, taken) = object::Name::at(&tokens[at + 1..])?;
            let parent_column = object::listed_names(&tokens[at + 1 + taken..]).pop();
            // The column stands in parentheses just before, or else starts its own definition.
            let mut depth = 0;
            let start = tokens[..at].iter().rposition(|token| {
                depth += token.nesting();
                depth > 0
                    || (depth == 0
                        && (token.kind == token::Kind::Comma || token.is_any("add column")))
            })?;
            let is_constraint = tokens[start..at].iter().any(|token| token.is("foreign"));
            let column =
                if is_constraint { tokens.get(at.checked_sub(2)?)? } else { &tokens[start + 1] };
            Some(ForeignKey {
                child: child.clone(),
                column: column.name()?,
                parent: parent.name,
                parent_column,
            })
        };
        Some(tokens.iter().positions(|token| token.is("references")).filter_map(key).collect_vec())
    };
    setup
        .iter()
        .filter(|statement| statement.command == Command::Schema)
        .filter_map(of_statement)
        .flatten()
        .collect()
}

pub struct ForeignKey {
    pub child: String,
    pub column: String,
    pub parent: String,
    /// Where it is named.
    pub parent_column: Option<String>,
}
