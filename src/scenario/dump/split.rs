//! Cutting a dump into statements, as `psql` and `mysql` do. It reads bytes and makes no tokens, so
//! that rows by the million cost little.

use std::ops::Range;

use crate::engine::Dialect;

pub enum Piece {
    /// Without its delimiter.
    Sql(Range<usize>),
    /// A line for the client, such as `\connect shop`.
    Meta(Range<usize>),
    Copy {
        head: Range<usize>,
        rows: Range<usize>,
    },
}

impl Piece {
    /// Without the rows of a COPY.
    pub fn span(&self) -> &Range<usize> {
        let (Self::Sql(span) | Self::Meta(span) | Self::Copy { head: span, .. }) = self;
        span
    }
}

/// What was opened at this place and never closed.
pub struct Unclosed(pub &'static str, pub usize);

pub struct Splitter<'a> {
    text: &'a str,
    dialect: Dialect,
    delimiter: &'a str,
    pub at: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        Self { text, dialect, delimiter: ";", at: 0 }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn starts_with(&self, start: &str) -> bool {
        self.rest()
            .get(..start.len())
            .is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()))
    }

    fn take_line(&mut self) -> Range<usize> {
        let start = self.at;
        let end =
            memchr::memchr(b'\n', self.rest()).map_or(self.text.len(), |length| start + length);
        self.at = (end + 1).min(self.text.len());
        start..end
    }

    /// Moves past the next `end`, which starts no sooner than `skip` bytes from here.
    fn skip_to(&mut self, skip: usize, end: &[u8], what: &'static str) -> Result<(), Unclosed> {
        self.at += skip
            + memchr::memmem::find(&self.rest()[skip..], end).ok_or(Unclosed(what, self.at))?
            + end.len();
        Ok(())
    }

    /// MySQL runs what is in `/*! */`.
    fn skip_comment(&mut self) -> Result<bool, Unclosed> {
        let is_mysql = self.dialect == Dialect::Mysql;
        match self.rest() {
            [b'-', b'-', next, ..] if is_mysql && !next.is_ascii_whitespace() => return Ok(false),
            [b'-', b'-', ..] => _ = self.take_line(),
            [b'#', ..] if is_mysql => _ = self.take_line(),
            [b'/', b'*', b'!', ..] if is_mysql => return Ok(false),
            [b'/', b'*', ..] => self.skip_to(2, b"*/", "comment")?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn skip_quoted(&mut self, has_escapes: bool) -> Result<(), Unclosed> {
        let (start, quote) = (self.at, self.rest()[0]);
        self.at += 1;
        loop {
            let length =
                memchr::memchr2(quote, if has_escapes { b'\\' } else { quote }, self.rest());
            self.at += length.ok_or(Unclosed("quote", start))?;
            let is_end = self.rest()[0] == quote;
            self.at = (self.at + if is_end { 1 } else { 2 }).min(self.text.len());
            if is_end {
                return Ok(());
            }
        }
    }

    fn word(&self) -> &'a [u8] {
        let is_part =
            |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_' || !byte.is_ascii();
        &self.rest()[..self.rest().iter().take_while(is_part).count()]
    }

    /// Moves to the next statement, and says whether there is one.
    pub fn skip_blanks(&mut self) -> Result<bool, Unclosed> {
        while let Some(next) = self.rest().first() {
            if next.is_ascii_whitespace() || *next == b';' {
                self.at += 1;
            } else if !self.skip_comment()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn next(&mut self) -> Result<Option<Piece>, Unclosed> {
        if !self.skip_blanks()? {
            return Ok(None);
        }
        if self.starts_with("\\") {
            return Ok(Some(Piece::Meta(self.take_line())));
        }
        if self.dialect == Dialect::Mysql && self.starts_with("delimiter ") {
            let line = self.take_line();
            self.delimiter = self.text[line.clone()].split_whitespace().nth(1).unwrap_or(";");
            return Ok(Some(Piece::Meta(line)));
        }
        let is_copy = self.starts_with("copy ");
        let head = self.statement()?;
        if !(is_copy && self.text[head.clone()].to_ascii_lowercase().contains("from stdin")) {
            return Ok(Some(Piece::Sql(head)));
        }
        self.take_line();
        let start = self.at;
        while self.at < self.text.len() {
            let line = self.take_line();
            if self.text[line.clone()].trim_end() == "\\." {
                return Ok(Some(Piece::Copy { head, rows: start..line.start }));
            }
        }
        Err(Unclosed("COPY", head.start))
    }

    /// A semicolon ends nothing inside parentheses, or inside the `BEGIN ... END` of a routine.
    fn statement(&mut self) -> Result<Range<usize>, Unclosed> {
        let (start, is_definition) = (self.at, self.starts_with("create") && self.delimiter == ";");
        let (mut parentheses, mut blocks, mut has_body, mut previous) = (0, 0, false, &b""[..]);
        while let Some(&next) = self.rest().first() {
            if self.rest().starts_with(self.delimiter.as_bytes())
                && (!is_definition || (parentheses <= 0 && blocks <= 0))
            {
                self.at += self.delimiter.len();
                return Ok(start..self.at - self.delimiter.len());
            }
            let word = self.word();
            let is = |words: &str| {
                words.split(' ').any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
            };
            let follows_end = previous.eq_ignore_ascii_case(b"end");
            match next {
                b'\'' | b'"' if self.dialect == Dialect::Mysql => self.skip_quoted(true)?,
                b'\'' => self.skip_quoted(
                    self.text.as_bytes()[..self.at].ends_with(previous)
                        && previous.eq_ignore_ascii_case(b"e"),
                )?,
                b'"' => self.skip_quoted(false)?,
                b'`' if self.dialect != Dialect::Postgres => self.skip_quoted(false)?,
                b'$' if let Some(tag) = self.dollar_tag() => {
                    self.skip_to(tag.len(), tag, "quote")?
                }
                _ if !word.is_empty() => {
                    has_body |=
                        is_definition && parentheses == 0 && is("trigger function procedure");
                    if has_body {
                        blocks += i32::from(
                            is("begin")
                                || (is("case") && !follows_end)
                                || (follows_end && is("if loop while repeat")),
                        ) - i32::from(is("end"));
                    }
                    self.at += word.len();
                }
                _ if self.skip_comment()? => {}
                _ => {
                    parentheses += i32::from(next == b'(') - i32::from(next == b')');
                    self.at += 1;
                }
            }
            if !next.is_ascii_whitespace() {
                previous = word;
            }
        }
        // A last statement needs no semicolon, but a dump that was cut off has none either.
        if parentheses > 0 || blocks > 0 {
            Err(Unclosed("statement", start))
        } else {
            Ok(start..self.at)
        }
    }

    fn dollar_tag(&self) -> Option<&'a [u8]> {
        let name = self.rest()[1..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
            .count();
        self.rest()
            .get(..name + 2)
            .filter(|tag| self.dialect == Dialect::Postgres && tag.ends_with(b"$"))
    }
}
