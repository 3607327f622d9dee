//! The syntax of EDN and JSON, read in place with no tree.
//!
//! One scanner serves both. JSON is nearly EDN already: its commas are white space, its strings
//! do for keywords, and only the colon after a key is new.

use super::atom::{Atom, Spellings};

pub const DEEPEST: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The text ends inside a form. More of the file may mend that.
    Unfinished,
    TooDeep,
    Expected(&'static str),
}

pub type Scan<T> = Result<T, Fault>;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Word,
    Space,
    Delimiter,
}

static CLASSES: [Class; 256] = {
    let (mut classes, mut byte) = ([Class::Word; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b' ' | b',' | b'\n' | b'\r' | b'\t' | 0x0c => Class::Space,
            b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'"' | b';' => Class::Delimiter,
            _ => Class::Word,
        };
        byte += 1;
    }
    classes
};

pub struct Scanner<'a> {
    text: &'a [u8],
    pub at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    #[inline(always)]
    fn byte(&self) -> Scan<u8> {
        self.text.get(self.at).copied().ok_or(Fault::Unfinished)
    }

    /// Passes white space, and says whether that was all.
    pub fn is_at_end(&mut self) -> bool {
        while self.byte().is_ok_and(|byte| CLASSES[usize::from(byte)] == Class::Space) {
            self.at += 1;
        }
        self.at >= self.text.len()
    }

    /// The first byte of the next form, past white space, comments and discarded forms.
    #[inline(always)]
    pub fn peek(&mut self) -> Scan<u8> {
        loop {
            match self.byte()? {
                b';' | b'#' if self.pass_remark()? => {}
                byte if CLASSES[usize::from(byte)] == Class::Space => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Passes a comment or a form after `#_`, if one starts here.
    #[cold]
    pub fn pass_remark(&mut self) -> Scan<bool> {
        match &self.text[self.at..] {
            [b';', rest @ ..] => {
                self.at += 1 + memchr::memchr2(b'\n', b'\r', rest).ok_or(Fault::Unfinished)?;
            }
            [b'#', b'_', ..] => {
                self.at += 2;
                self.skip()?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Takes the next byte if it is this one.
    #[inline(always)]
    pub fn take(&mut self, wanted: u8) -> Scan<bool> {
        let found = self.peek()? == wanted;
        self.at += usize::from(found);
        Ok(found)
    }

    /// Enters a vector or a list if one starts here, and gives the byte that will close it.
    #[inline(always)]
    pub fn open(&mut self) -> Scan<Option<u8>> {
        let closer = match self.peek()? {
            b'[' => b']',
            b'(' => b')',
            _ => return Ok(None),
        };
        self.at += 1;
        Ok(Some(closer))
    }

    #[inline(always)]
    pub fn word(&mut self) -> Scan<&'a [u8]> {
        let start = self.at;
        while CLASSES[usize::from(self.byte()?)] == Class::Word {
            self.at += 1;
        }
        Ok(&self.text[start..self.at])
    }

    /// What stands between the quotes, with its escapes as they are.
    #[inline(always)]
    fn string(&mut self) -> Scan<&'a [u8]> {
        let start = self.at + 1;
        self.at = start;
        loop {
            match self.byte()? {
                b'"' => break,
                b'\\' => self.at += 2,
                _ => self.at += 1,
            }
        }
        self.at += 1;
        Ok(&self.text[start..self.at - 1])
    }

    /// A keyword or a string without its marks. Any other form is passed, and has no name.
    #[inline(always)]
    pub fn name(&mut self) -> Scan<&'a [u8]> {
        match self.peek()? {
            b'"' => self.string(),
            b':' => self.word().map(|word| &word[1..]),
            _ => self.skip().map(|()| &[][..]),
        }
    }

    /// A map's key, and whether it has JSON's colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Scan<(&'a [u8], bool)> {
        match self.peek()? {
            b'"' => Ok((self.string()?, self.take(b':')?)),
            b'{' => Err(Fault::Expected("`}` to close the operation before this one")),
            _ => Ok((self.name()?, false)),
        }
    }

    #[inline(always)]
    pub fn atom(&mut self, spellings: &mut Spellings) -> Scan<Atom> {
        self.peek()?;
        let (start, mut number) = (self.at, 0i64);
        while let digit @ b'0'..=b'9' = self.byte()? {
            number = number.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            self.at += 1;
        }
        let is_whole = CLASSES[usize::from(self.byte()?)] != Class::Word;
        if is_whole && (1..=18).contains(&(self.at - start)) {
            return Ok(Atom::number(number));
        }
        self.at = start;
        self.other_atom(spellings)
    }

    fn other_atom(&mut self, spellings: &mut Spellings) -> Scan<Atom> {
        if self.byte()? == b'n' {
            let start = self.at;
            if matches!(self.word()?, b"nil" | b"null") {
                return Ok(Atom::NIL);
            }
            self.at = start;
        }
        let mut spelling = Vec::new();
        self.walk(|token| {
            let is_first = matches!(spelling.last(), None | Some(b'[' | b'(' | b'{'));
            if !is_first && !matches!(token, b"]" | b")" | b"}") {
                spelling.push(b' ');
            }
            // One string has many spellings once it has escapes.
            let unescaped = token.contains(&b'\\').then(|| serde_json::from_slice::<String>(token));
            match unescaped {
                Some(Ok(text)) => {
                    spelling.extend(serde_json::Value::from(text).to_string().bytes())
                }
                _ => spelling.extend(token),
            }
        })?;
        let digits = spelling.strip_suffix(b"N").unwrap_or(&spelling);
        let number = str::from_utf8(digits).ok().and_then(Atom::parse_number);
        Ok(number.unwrap_or_else(|| spellings.atom(&spelling)))
    }

    /// Passes one form of any kind.
    #[inline(always)]
    pub fn skip(&mut self) -> Scan<()> {
        if self.byte()?.is_ascii_digit() { self.word().map(drop) } else { self.walk(|_| {}) }
    }

    /// Shows each token of one form. It keeps its own stack, so no input can overflow ours.
    fn walk(&mut self, mut visit: impl FnMut(&[u8])) -> Scan<()> {
        let (mut closers, mut forms_left) = (Vec::new(), 1);
        while forms_left > 0 {
            self.is_at_end();
            let (start, mut ends_form) = (self.at, true);
            match self.byte()? {
                b';' => {
                    self.pass_remark()?;
                    continue;
                }
                opener @ (b'(' | b'[' | b'{') => {
                    if closers.len() == DEEPEST {
                        return Err(Fault::TooDeep);
                    }
                    closers.push(if opener == b'(' { b')' } else { opener + 2 });
                    self.at += 1;
                }
                closer @ (b')' | b']' | b'}') => {
                    match closers.pop() {
                        Some(due) if due == closer => {}
                        Some(_) => return Err(Fault::Expected("a bracket that matches")),
                        None => return Err(Fault::Expected("a value")),
                    }
                    self.at += 1;
                }
                b'"' => drop(self.string()?),
                b'\\' => {
                    self.at += 2;
                    self.word()?;
                }
                b'#' if self.text.get(start + 1) == Some(&b'_') => {
                    self.at += 2;
                    forms_left += usize::from(closers.is_empty());
                    continue;
                }
                // A tag belongs to the form after it, but `##NaN` and `#'var` stand alone.
                b'#' => ends_form = matches!(self.word()?, [_, b'#' | b'\'', ..]),
                _ => drop(self.word()?),
            }
            visit(&self.text[start..self.at]);
            forms_left -= usize::from(ends_form && closers.is_empty());
        }
        Ok(())
    }
}
