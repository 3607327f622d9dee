//! Reading a scenario file.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::labels::{self, Label};
use super::{
    Action, Heading, Invariant, MAX_SESSIONS, MAX_STEPS, Scenario, Session, Statement, Step,
    Template, hermitage,
};
use crate::error::{Error, Result, SourceFile};
use crate::sql::command::Command;
use crate::sql::token::{self, Comment, Token};

struct Reader<'a> {
    file: &'a Arc<SourceFile>,
    comments: &'a [Comment],
    setup: Vec<Statement>,
    invariants: Vec<Invariant>,
    sessions: Vec<Session>,
    steps: Vec<Step>,
    /// The sessions that an unlabelled statement continues. None until the first step.
    current: Vec<usize>,
}

pub fn scenario(name: &str, file: Arc<SourceFile>) -> Result<Scenario> {
    let lexed = token::lex(&file.text).map_err(|error| {
        Error::new(error.message.to_lowercase()).at(&file, error.offset..error.offset)
    })?;
    let statements = token::statements(&lexed.tokens);
    let is_tagged = statements.iter().all(|tokens| {
        !matches!(labels::split(&file.text, tokens), Some((Ok(Label::Sessions(_)), _)))
    });
    let mut reader = Reader {
        file: &file,
        comments: &lexed.comments,
        setup: Vec::new(),
        invariants: Vec::new(),
        sessions: Vec::new(),
        steps: Vec::new(),
        current: Vec::new(),
    };
    for tokens in statements {
        reader.statement(tokens, is_tagged)?;
    }
    let Reader { setup, invariants, sessions, steps, .. } = reader;
    if sessions.is_empty() {
        return Err(Error::new(format!("{} has no steps", file.name))
            .help("start a step with its session's name, as in `alice: BEGIN;`"));
    }
    let heading = heading(&file.text, &lexed.comments, lexed.tokens[0].span.start);
    Ok(Scenario {
        name: name.to_owned(),
        file,
        heading,
        setup: setup.into(),
        invariants,
        sessions,
        steps,
        is_tagged,
        fixture: None,
        textbook: None,
    })
}

impl Reader<'_> {
    fn error(&self, message: impl std::fmt::Display, span: Range<usize>) -> Error {
        Error::new(message).at(self.file, span)
    }

    fn statement(&mut self, whole: &[Token], is_tagged: bool) -> Result<()> {
        let (text, span) = (&self.file.text, token::span_of(whole));
        let (label, tokens) = match labels::split(text, whole) {
            Some((label, rest)) => {
                (Some(label.map_err(|message| self.error(message, whole[0].span.clone()))?), rest)
            }
            None => {
                (is_tagged.then(|| hermitage::tag(text, self.comments, span.end)).flatten(), whole)
            }
        };
        if tokens.is_empty() || labels::split(text, tokens).is_some() {
            return Err(self.error("this label has no statement", whole[0].span.clone()));
        }
        if let Some(stray) = labels::stray(text, tokens) {
            return Err(self.error("a semicolon is missing before this label", stray.span.clone()));
        }
        match label {
            Some(Label::Invariant) => return self.invariant(tokens, span.start),
            Some(Label::Replica) => {
                let paused = [true, false].into_iter().find(|paused| {
                    tokens.len() == 1 && tokens[0].is(if *paused { "pause" } else { "resume" })
                });
                let paused =
                    paused.ok_or_else(|| self.error("the replica takes PAUSE or RESUME", span))?;
                return self.push(None, None, Action::PauseReplica(paused), tokens);
            }
            Some(Label::Sessions(named)) => {
                self.current = named
                    .into_iter()
                    .map(|session| self.session(session, whole[0].span.clone()))
                    .collect::<Result<_>>()?;
            }
            None if self.current.is_empty() => {
                let statement = self.without_variables(tokens, "the setup")?;
                self.setup.push(statement);
                return Ok(());
            }
            None if is_tagged => {
                return Err(self.error(
                    "this statement has no tag such as `-- T1` at the end of its line",
                    span,
                ));
            }
            None => {}
        }
        let (guard, action) = self.guarded(tokens)?;
        self.current
            .clone()
            .into_iter()
            .try_for_each(|session| self.push(Some(session), guard.clone(), action.clone(), tokens))
    }

    fn push(
        &mut self,
        session: Option<usize>,
        guard: Option<Template>,
        action: Action,
        tokens: &[Token],
    ) -> Result<()> {
        let span = token::span_of(tokens);
        if self.steps.len() == MAX_STEPS {
            return Err(self.error(format!("past the limit of {MAX_STEPS} steps"), span));
        }
        self.steps.push(Step {
            session,
            guard,
            action,
            text: self.file.text[span.clone()].into(),
            span,
        });
        Ok(())
    }

    /// `carol@replica` need be said only once; later, `carol` is enough.
    fn session(&mut self, named: Session, span: Range<usize>) -> Result<usize> {
        let known = self
            .sessions
            .iter()
            .position(|session| session.name.to_lowercase() == named.name.to_lowercase());
        match known.map(|at| (at, &self.sessions[at])) {
            Some((_, session)) if session.name != named.name => Err(self.error(
                format!(
                    "`{}` and `{}` differ only in case: are they one session or two?",
                    session.name, named.name
                ),
                span,
            )),
            Some((_, session)) if named.on_replica && !session.on_replica => Err(self
                .error(format!("{} is already connected to the primary", named.name), span)
                .help("give the session on the replica another name")),
            Some((at, _)) => Ok(at),
            None if self.sessions.len() == MAX_SESSIONS => {
                Err(self.error(format!("past the limit of {MAX_SESSIONS} sessions"), span))
            }
            None => {
                self.sessions.push(named);
                Ok(self.sessions.len() - 1)
            }
        }
    }

    fn guarded(&self, tokens: &[Token]) -> Result<(Option<Template>, Action)> {
        let (guard, rest) = if tokens[0].is("if") {
            let mut open_cases = 0;
            let then = tokens.iter().position(|token| {
                open_cases += i32::from(token.is("case")) - i32::from(token.is("end"));
                open_cases == 0 && token.is("then")
            });
            let then =
                then.filter(|at| *at > 1 && tokens.get(at + 1).is_some_and(|next| !next.is("if")));
            let then = then.ok_or_else(|| {
                self.error("expected IF condition THEN statement", token::span_of(tokens))
            })?;
            (Some(self.condition(&tokens[..then])?), &tokens[then + 1..])
        } else {
            (None, tokens)
        };
        let action = match rest {
            [assert, ..] if assert.is("assert") => Action::Assert(self.condition(rest)?),
            [end, word] if end.is("end") && word.is("if") => {
                return Err(
                    self.error("IF guards one statement, and has no END IF", token::span_of(rest))
                );
            }
            _ => Action::Send(Statement {
                sql: Template::of(self.file, rest),
                command: Command::of(rest),
            }),
        };
        Ok((guard, action))
    }

    /// The condition after the keyword that `tokens` starts with.
    fn condition(&self, tokens: &[Token]) -> Result<Template> {
        match tokens.iter().find(|token| token.is("select")) {
            Some(query) => Err(self
                .error("IF and ASSERT read no table", query.span.clone())
                .help("SELECT the value in a step of its own, then test it as :name")),
            None if tokens.len() == 1 => {
                Err(self.error("a condition is missing", token::span_of(tokens)))
            }
            None => Ok(Template::of(self.file, &tokens[1..])),
        }
    }

    fn without_variables(&self, tokens: &[Token], place: &str) -> Result<Statement> {
        if tokens[0].is("if") || tokens[0].is("assert") {
            return Err(self.error(
                format!("IF and ASSERT belong to a session, not to {place}"),
                tokens[0].span.clone(),
            ));
        }
        match Template::of(self.file, tokens).variables.first() {
            Some(variable) => Err(self.error(
                format!("variables belong to a session, so {place} has none"),
                variable.span.clone(),
            )),
            None => Ok(Statement::verbatim(self.file, 0, tokens)),
        }
    }

    fn invariant(&mut self, tokens: &[Token], label_start: usize) -> Result<()> {
        let query = self.without_variables(tokens, "an invariant")?;
        if query.command.traits().is_none_or(|traits| traits.writes) {
            return Err(self.error("an invariant must be a query that only reads", query.sql.span));
        }
        let name = comment_above(&self.file.text, self.comments, label_start)
            .unwrap_or_else(|| query.sql.text.split_whitespace().join(" "));
        self.invariants.push(Invariant { name, query });
        Ok(())
    }
}

/// Whether a blank line lies between a comment and what starts at `next`.
fn stands_apart(text: &str, comment: &Comment, next: usize) -> bool {
    let end = comment.span.start + text[comment.span.clone()].trim_end().len();
    text[end..next].matches('\n').count() > 1
}

/// The block of comment lines that ends just above `start`.
fn comment_above(text: &str, comments: &[Comment], mut start: usize) -> Option<String> {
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

fn heading(text: &str, comments: &[Comment], first_token: usize) -> Heading {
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
