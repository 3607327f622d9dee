//! Parsing PL/pgSQL. Its expressions and statements of SQL are only cut out.

use super::{Block, Declaration, Iteration, Statement, Target, code_of};
use crate::sql::parse::{MAX_NESTING, too_deep};
use crate::sql::token::{self, Kind, Token};
use crate::sql::{SqlError, SqlResult};

pub struct Reader<'a> {
    pub text: &'a str,
    pub rest: &'a [Token],
    depth: usize,
}

fn target(tokens: &[Token]) -> SqlResult<Target> {
    match tokens {
        [name] => name.name().map(|name| Target(name, None)),
        [record, dot, field] if dot.kind == Kind::Period => {
            record.name().map(|record| Target(record, field.name()))
        }
        _ => None,
    }
    .ok_or_else(|| SqlError::unsupported("assigning to anything but a variable or a field"))
}

fn only_if(condition: Option<String>, statement: Statement) -> Statement {
    Statement::If(vec![(condition, vec![statement])])
}

fn raising(condition: &str, message: &str) -> Statement {
    Statement::Raise {
        code: Some(format!("'{condition}'")),
        format: Some(message.into()),
        arguments: Vec::new(),
    }
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, rest: &'a [Token]) -> Self {
        Self { text, rest, depth: 0 }
    }

    pub fn spelling(&self, tokens: &[Token]) -> String {
        let span = token::span_of(tokens);
        let mut text = self.text[span.clone()].to_owned();
        // A trigger's arguments are counted from 0, and every array of mvcc's from 1.
        for pair in tokens
            .windows(2)
            .rev()
            .filter(|pair| pair[0].is("tg_argv") && pair[1].kind == Kind::LBracket)
        {
            text.insert_str(pair[1].span.end - span.start, "1 + ");
        }
        text
    }

    pub fn unexpected(&self) -> SqlError {
        let words = self.spelling(&self.rest[..self.rest.len().min(3)]);
        SqlError::unsupported(if words.is_empty() {
            "a routine that ends so".into()
        } else {
            format!("`{words}` in a routine")
        })
    }

    pub fn next_is(&self, words: &str) -> bool {
        self.rest.first().is_some_and(|next| next.is_any(words))
    }

    pub fn skip(&mut self, count: usize) -> &'a [Token] {
        self.rest.split_off(..count.min(self.rest.len())).unwrap_or_default()
    }

    pub fn take(&mut self, phrase: &str) -> bool {
        let words: Vec<&str> = phrase.split(' ').collect();
        token::starts_with(self.rest, &words) && !self.skip(words.len()).is_empty()
    }

    pub fn take_sign(&mut self, sign: Kind) -> bool {
        self.rest.first().is_some_and(|next| next.kind == sign) && !self.skip(1).is_empty()
    }

    fn expect(&mut self, phrase: &str) -> SqlResult<()> {
        if self.take(phrase) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub fn name(&mut self) -> SqlResult<String> {
        let name = self.rest.first().and_then(Token::name).ok_or_else(|| self.unexpected())?;
        self.skip(1);
        Ok(name)
    }

    /// Up to the statement's end, or to a token outside all parentheses and CASEs that `stops`.
    pub fn until(&mut self, stops: impl Fn(&Token) -> bool) -> &'a [Token] {
        let mut depth = 0;
        let ends = |token: &Token| {
            let is_end = depth <= 0 && (token.kind == Kind::SemiColon || stops(token));
            depth += token.nesting() + i32::from(token.is("case")) - i32::from(token.is("end"));
            is_end
        };
        self.skip(self.rest.iter().position(ends).unwrap_or(self.rest.len()))
    }

    fn text_until(&mut self, words: &str) -> Option<String> {
        let tokens = self.until(|token| token.is_any(words));
        (!tokens.is_empty()).then(|| self.spelling(tokens))
    }

    fn text_before(&mut self, word: &str) -> SqlResult<String> {
        let text = self.text_until(word).ok_or_else(|| self.unexpected())?;
        self.expect(word).map(|()| text)
    }

    fn label(&mut self) -> SqlResult<Option<String>> {
        let label = self.take_sign(Kind::ShiftLeft).then(|| self.name()).transpose()?;
        self.take_sign(Kind::ShiftRight);
        Ok(label)
    }

    pub fn whole_body(&mut self) -> SqlResult<Block> {
        let label = self.label()?;
        let block = self.block(label)?;
        self.take_sign(Kind::SemiColon);
        if self.rest.is_empty() { Ok(block) } else { Err(self.unexpected()) }
    }

    fn block(&mut self, label: Option<String>) -> SqlResult<Block> {
        let mut block = Block { label, ..Block::default() };
        while self.take("declare") {
            while !self.next_is("begin declare") {
                block.declarations.push(self.declaration()?);
            }
        }
        self.expect("begin")?;
        block.statements = self.statements()?;
        let has_handlers = self.take("exception");
        while has_handlers && self.take("when") {
            let conditions = self
                .until(|token| token.is("then"))
                .iter()
                .filter(|word| !word.is_any("or sqlstate"));
            let conditions: Vec<String> = conditions.filter_map(Token::name_or_text).collect();
            conditions
                .iter()
                .filter(|name| *name != "others")
                .try_for_each(|name| code_of(name).map(drop))?;
            self.expect("then")?;
            block.handlers.push((conditions, self.statements()?));
        }
        self.expect("end")?;
        self.until(|_| false);
        Ok(block)
    }

    fn declaration(&mut self) -> SqlResult<Declaration> {
        let name = self.name()?;
        self.take("constant");
        if self.next_is("alias cursor no scroll") {
            return Err(self.unexpected());
        }
        let type_name = self.until(|token| {
            token.is_any("default not") || matches!(token.kind, Kind::Assignment | Kind::Eq)
        });
        self.take("not null");
        let has_initial =
            self.take("default") || self.take_sign(Kind::Assignment) || self.take_sign(Kind::Eq);
        let initial = has_initial.then(|| self.text_until("")).flatten();
        self.end_of_statement()?;
        Ok(Declaration { name, type_name: self.spelling(type_name), initial })
    }

    fn end_of_statement(&mut self) -> SqlResult<()> {
        if self.take_sign(Kind::SemiColon) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn statements(&mut self) -> SqlResult<Vec<Statement>> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(too_deep());
        }
        let mut statements = Vec::new();
        while !self.next_is("end else elsif elseif when exception") {
            statements.push(self.statement()?);
            self.end_of_statement()?;
        }
        self.depth -= 1;
        Ok(statements)
    }

    fn statement(&mut self) -> SqlResult<Statement> {
        let label = self.label()?;
        let name_length =
            if self.rest.get(1).is_some_and(|dot| dot.kind == Kind::Period) { 3 } else { 1 };
        if self
            .rest
            .get(name_length)
            .is_some_and(|sign| matches!(sign.kind, Kind::Assignment | Kind::Eq))
        {
            let into = vec![target(&self.skip(name_length + 1)[..name_length])?];
            let sql = format!("SELECT {}", self.text_until("").unwrap_or_default());
            return Ok(Statement::Sql { sql, into, is_strict: false, sets_found: false });
        }
        let verb = self.rest.first().and_then(Token::word).unwrap_or_default().to_ascii_lowercase();
        match verb.as_str() {
            "begin" | "declare" => self.block(label).map(Statement::Block),
            "if" | "case" => self.branches(verb == "case"),
            "loop" | "while" | "for" | "foreach" => self.repetition(label),
            "select" | "insert" | "update" | "delete" | "merge" | "with" | "lock" | "call"
            | "perform" => self.sql(),
            "exit" | "continue" => {
                self.skip(1);
                let label = self.until(|token| token.is("when")).first().and_then(Token::name);
                let condition = self.take("when").then(|| self.text_until("")).flatten();
                Ok(only_if(condition, Statement::Exit { label, goes_on: verb == "continue" }))
            }
            _ if self.take("return next") => {
                Ok(Statement::Yield(self.text_until("").map(|value| format!("SELECT {value}"))))
            }
            _ if self.take("return query") && !self.next_is("execute") => {
                Ok(Statement::Yield(self.text_until("")))
            }
            _ if self.take("return") => Ok(Statement::Return(self.text_until(""))),
            _ if self.take("raise") => self.raise(),
            _ if self.take("null") => Ok(Statement::If(Vec::new())),
            _ if self.take("assert") => {
                let condition = token::listed(self.until(|_| false))
                    .next()
                    .map(|test| format!("({}) IS NOT TRUE", self.spelling(test)));
                Ok(only_if(condition, raising("assert_failure", "assertion failed")))
            }
            _ if self.take("get diagnostics") => match self.until(|_| false) {
                [name @ .., _, item] if item.is("row_count") => {
                    target(name).map(Statement::RowCount)
                }
                _ => Err(SqlError::unsupported("diagnostics other than ROW_COUNT")),
            },
            _ => Err(self.unexpected()),
        }
    }

    fn branches(&mut self, is_case: bool) -> SqlResult<Statement> {
        let operand = (is_case && self.take("case")).then(|| self.text_until("when")).flatten();
        let mut branches = Vec::new();
        while self.next_is(if is_case {
            "when"
        } else if branches.is_empty() {
            "if"
        } else {
            "elsif elseif"
        }) {
            self.skip(1);
            let test = self.text_before("then")?;
            let condition =
                operand.as_ref().map_or(test.clone(), |operand| format!("({operand}) IN ({test})"));
            branches.push((Some(condition), self.statements()?));
        }
        if self.take("else") {
            branches.push((None, self.statements()?));
        } else if is_case {
            branches.push((None, vec![raising("case_not_found", "case not found")]));
        }
        self.expect(if is_case { "end case" } else { "end if" })?;
        Ok(Statement::If(branches))
    }

    fn repetition(&mut self, label: Option<String>) -> SqlResult<Statement> {
        let mut body = Vec::new();
        let over = if self.take("loop") {
            Iteration::Endless
        } else if self.take("while") {
            let is_over = format!("({}) IS NOT TRUE", self.text_before("loop")?);
            body.push(only_if(Some(is_over), Statement::Exit { label: None, goes_on: false }));
            Iteration::Endless
        } else {
            self.skip(1);
            let into = token::listed(self.until(|token| token.is("in")))
                .map(target)
                .collect::<SqlResult<_>>()?;
            self.expect("in")?;
            let (is_array, is_reversed, is_query) = (
                self.take("array"),
                self.take("reverse"),
                self.next_is("select with values insert update delete"),
            );
            let source = self.text_before("loop")?;
            match source.split_once("..").filter(|_| !is_query && !is_array) {
                Some((from, rest)) => {
                    let by = rest.to_ascii_lowercase().find(" by ");
                    let (to, step) =
                        by.map_or((rest, "1"), |at| (&rest[..at], &rest[at + " by ".len()..]));
                    let step = format!("{}({step})::int", if is_reversed { "-" } else { "" });
                    Iteration::Rows {
                        sql: format!("SELECT generate_series(({from})::int, ({to})::int, {step})"),
                        into,
                        declares: true,
                    }
                }
                _ => Iteration::Rows {
                    sql: if is_array { format!("SELECT unnest({source})") } else { source },
                    into,
                    declares: false,
                },
            }
        };
        body.extend(self.statements()?);
        self.expect("end loop")?;
        self.until(|_| false);
        Ok(Statement::Loop { label, over, body })
    }

    /// Its `INTO` may stand almost anywhere, and is cut out.
    fn sql(&mut self) -> SqlResult<Statement> {
        let tokens = self.until(|_| false);
        let mut depth = 0;
        let is_ours = |at: &usize| {
            depth += tokens[*at].nesting();
            depth == 0 && tokens[*at].is("into") && !tokens[at - 1].is_any("insert merge")
        };
        let sets_found = !tokens[0].is_any("lock call");
        let Some(at) = (1..tokens.len()).find(is_ours) else {
            let sql = if tokens[0].is("perform") {
                format!("SELECT {}", self.spelling(&tokens[1..]))
            } else {
                self.spelling(tokens)
            };
            return Ok(Statement::Sql { sql, into: Vec::new(), is_strict: false, sets_found });
        };
        let mut after = Reader::new(self.text, &tokens[at + 1..]);
        let (is_strict, mut into) = (after.take("strict"), Vec::new());
        while into.is_empty() || after.take_sign(Kind::Comma) {
            let is_field = after.rest.get(1).is_some_and(|dot| dot.kind == Kind::Period);
            into.push(target(after.skip(if is_field { 3 } else { 1 }))?);
        }
        Ok(Statement::Sql {
            sql: format!("{}\n{}", self.spelling(&tokens[..at]), self.spelling(after.rest)),
            into,
            is_strict,
            sets_found,
        })
    }

    fn raise(&mut self) -> SqlResult<Statement> {
        if self.next_is("debug log info notice warning") {
            self.until(|_| false);
            return Ok(Statement::If(Vec::new()));
        }
        let is_bare = !self.take("exception")
            && self.rest.first().is_some_and(|next| next.kind == Kind::SemiColon);
        let mut code = (!is_bare).then(|| "'raise_exception'".to_owned());
        let (mut format, mut arguments) = (None, Vec::new());
        match self.until(|token| token.is("using")) {
            [] => {}
            [word, given] if word.is("sqlstate") => {
                code = Some(self.spelling(std::slice::from_ref(given)))
            }
            [first, rest @ ..] => match first.text() {
                Some(text) => {
                    (format, arguments) = (
                        Some(text.to_owned()),
                        token::listed(rest).map(|value| self.spelling(value)).collect(),
                    )
                }
                None => code = first.name().map(|name| token::quote_text(&name)),
            },
        }
        self.take("using");
        for option in token::listed(self.until(|_| false)) {
            match option {
                [name, _, value @ ..] if name.is("errcode") => code = Some(self.spelling(value)),
                [name, _, value @ ..] if name.is("message") => {
                    (format, arguments) = (Some("%".into()), vec![self.spelling(value)])
                }
                _ => {}
            }
        }
        Ok(Statement::Raise { code, format, arguments })
    }
}
