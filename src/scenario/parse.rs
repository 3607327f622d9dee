//! Reading a scenario file.

use std::ops::Range;
use std::sync::Arc;

use index_vec::IndexVec;
use itertools::Itertools;

use super::comments::{comment_above, heading, start_of_comment_above};
use super::dump::{self, Dumps};
use super::files::{self, Includes, MAX_SCRIPT_BYTES, Source};
use super::labels::{self, Label};
use super::pasted::{self, Litter};
use super::warnings;
use super::{
    Action, Cue, Heading, Invariant, MAX_SESSIONS, MAX_STEPS, Rules, Scenario, Session, Statement,
    Step, Template, Unit, hermitage,
};
use crate::engine::SessionId;
use crate::error::{Error, Result, SourceFile};
use crate::sql::command::Command;
use crate::sql::facts::{Definitions, Facts};
use crate::sql::token::{self, Comment, Kind, Token};

struct Reader<'a> {
    file: &'a Arc<SourceFile>,
    comments: &'a [Comment],
    setup: Vec<Statement>,
    setup_text: String,
    invariants: Vec<Invariant>,
    sessions: IndexVec<SessionId, Session>,
    steps: Vec<Step>,
    rules: Rules,
    definitions: Definitions,
    /// Each mention of a session in a label.
    mentions: Vec<(SessionId, Range<usize>)>,
    /// The sessions that an unlabelled statement continues. None until the first step.
    current: Vec<SessionId>,
    follows_invariant: bool,
}

pub fn too_long(name: &str) -> Error {
    Error::new(format!(
        "{name} is larger than the limit of {} MB, apart from its setup",
        MAX_SCRIPT_BYTES >> 20
    ))
}

/// The tokens of all that is neither a pasted dump nor a `\i` line.
fn lex_own(
    file: &Arc<SourceFile>,
    from: usize,
    lines: &[(Range<usize>, &str)],
) -> Result<token::Lexed> {
    if file.text.len() - from > MAX_SCRIPT_BYTES {
        return Err(too_long(&file.name));
    }
    let mut own = file.text[from..].to_owned();
    lines.iter().for_each(|(line, _)| {
        own.replace_range(line.start - from..line.end - from, &" ".repeat(line.len()))
    });
    let own = pasted::without_hash_comments(&own);
    let mut lexed = token::lex(&own).map_err(|error| {
        let (offset, help) = quote_at_fault(&own, error.offset).unzip();
        let at = from + offset.unwrap_or(error.offset);
        let located = Error::new(error.message.to_lowercase()).at(file, at..at);
        help.into_iter().fold(located, Error::help)
    })?;
    let spans = lexed
        .tokens
        .iter_mut()
        .map(|token| &mut token.span)
        .chain(lexed.comments.iter_mut().map(|comment| &mut comment.span));
    spans.for_each(|span| *span = span.start + from..span.end + from);
    Ok(lexed)
}

/// After a quote that is not closed, strings and SQL change places, and the lexer fails only at the
/// last quote of all. Gives the first string before `failure` that looks wrong, with what to do.
fn quote_at_fault(text: &str, failure: usize) -> Option<(usize, &'static str)> {
    let tokens = token::lex(&text[..failure]).ok()?.tokens;
    tokens.iter().find_map(|token| match &token.kind {
        Kind::SingleQuotedString(held) if held.ends_with('\\') => {
            Some((token.span.start, "a backslash escapes nothing here: write '' for a quote"))
        }
        Kind::SingleQuotedString(held) if held.lines().rev().skip(1).any(ends_a_statement) => {
            Some((token.span.start, "this string runs past the end of its line"))
        }
        _ => None,
    })
}

fn ends_a_statement(line: &str) -> bool {
    line.trim_end().ends_with([';', ',', ')'])
}

/// Each dump, with the place in the file at which it stands.
fn sources(
    file: &Arc<SourceFile>,
    pasted: usize,
    lines: &[(Range<usize>, &str)],
    includes: &Includes,
) -> Result<Vec<(usize, Source)>> {
    let named = |(line, path): &(Range<usize>, &str)| {
        let folder = includes.folder.as_ref().ok_or_else(|| {
            Error::new("no file can be read from here").help("paste its text in place of this line")
        });
        let path = folder.and_then(|folder| files::absolute(&folder.join(path)));
        path.map(|path| (line.start, Source::File(path)))
            .map_err(|error| error.at(file, line.clone()))
    };
    let named: Vec<_> = lines.iter().map(named).try_collect()?;
    let flagged = includes.setups.iter().map(|path| (0, Source::File(path.clone())));
    let flagged =
        flagged.filter(|(_, source)| named.iter().all(|(_, other)| other != source)).collect_vec();
    let pasted = (pasted > 0).then(|| (0, Source::Pasted(file.text[..pasted].into())));
    Ok(flagged.into_iter().chain(pasted).chain(named).collect())
}

pub fn scenario(name: &str, file: Arc<SourceFile>, mut includes: Includes) -> Result<Scenario> {
    let pasted = dump::pasted_length(&file.text, file.text.len() > MAX_SCRIPT_BYTES);
    let own = Some(&file.text[pasted..]).filter(|own| own.len() <= MAX_SCRIPT_BYTES);
    let file = match own.and_then(pasted::without_invisibles) {
        Some(clean) => Arc::new(SourceFile {
            name: file.name.clone(),
            text: file.text[..pasted].to_owned() + &clean,
        }),
        None => file,
    };
    let lines = files::include_lines(&file.text, pasted);
    let lexed = lex_own(&file, pasted, &lines)?;
    let (places, sources): (Vec<usize>, Vec<Source>) =
        sources(&file, pasted, &lines, &includes)?.into_iter().unzip();
    let statements = token::statements(&lexed.tokens)
        .into_iter()
        .map(|tokens| token::after_hash_comments(&file.text, tokens))
        .filter(|tokens| !tokens.is_empty())
        .collect_vec();
    let is_tagged = statements.iter().all(|tokens| {
        !matches!(labels::split(&file.text, tokens), Some((Ok(Label::Sessions(_)), _)))
    });
    let read = |source: &Source| match source {
        Source::File(path) => files::read_file(path).map(Arc::new),
        Source::Pasted(text) => {
            Ok(Arc::new(SourceFile { name: file.name.clone(), text: text.to_string() }))
        }
    };
    let is_same = |known: &[Source]| {
        known.len() == sources.len() && sources.iter().all(|source| known.contains(source))
    };
    let (order, dumps) = match includes.known.take().filter(|(known, _)| is_same(known)) {
        Some(known) => known,
        None => (
            sources.clone(),
            Arc::new(Dumps::read(
                sources.iter().map(read).try_collect()?,
                if sources.is_empty() { &[] } else { &statements },
                includes.is_whole,
            )?),
        ),
    };
    let mut reader = Reader {
        file: &file,
        comments: &lexed.comments,
        setup: Vec::new(),
        invariants: Vec::new(),
        sessions: IndexVec::new(),
        steps: Vec::new(),
        rules: Rules::default(),
        definitions: dumps.definitions.clone(),
        setup_text: String::new(),
        mentions: Vec::new(),
        current: Vec::new(),
        follows_invariant: false,
    };
    let mut waiting = places.into_iter().zip(&sources).peekable();
    let (mut steps_start, mut setup_end) = (None, None);
    for tokens in statements {
        while let Some((_, source)) =
            waiting.next_if(|(place, _)| *place <= tokens[0].span.start && reader.steps.is_empty())
        {
            let own = order.iter().zip(&dumps.statements).find(|(known, _)| *known == source);
            reader.setup.extend(own.into_iter().flat_map(|(_, statements)| statements).cloned());
            reader.setup_text += &source.spelling();
        }
        reader.statement(tokens, is_tagged)?;
        let span = token::span_of(tokens);
        if reader.steps.is_empty() && reader.sessions.is_empty() {
            setup_end = Some(span.end);
        } else if steps_start.is_none() {
            // Without a setup, the comments above the first step are the heading.
            let above =
                setup_end.map(|_| start_of_comment_above(&file.text, &lexed.comments, span.start));
            steps_start = above.or(Some(span.start));
        }
    }
    if let Some((place, _)) = waiting.next().filter(|_| !reader.steps.is_empty()) {
        return Err(
            Error::new("\\i belongs in the setup, before the first step").at(&file, place..place)
        );
    }
    includes.known = Some((order, dumps));
    let Reader {
        setup, setup_text, invariants, sessions, steps, rules, mentions, definitions, ..
    } = reader;
    if steps.is_empty() {
        return Err(Error::new(format!("{} has no steps", file.name))
            .help("start a step with its session's name, as in `alice: BEGIN;`"));
    }
    let start =
        lines.first().map_or(usize::MAX, |(line, _)| line.start).min(lexed.tokens[0].span.start);
    let heading =
        if pasted > 0 { Heading::default() } else { heading(&file.text, &lexed.comments, start) };
    Ok(Scenario {
        warnings: [
            warnings::of_labels(&sessions, &steps, &mentions),
            warnings::of_guarded_commits(&sessions, &steps),
        ]
        .concat(),
        rules,
        name: name.to_owned(),
        file,
        heading,
        setup: setup.into(),
        setup_text: setup_text.into(),
        includes,
        definitions: Arc::new(definitions),
        invariants,
        sessions,
        steps: steps.into(),
        steps_start: steps_start.unwrap_or_default(),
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
        let tokens = token::after_hash_comments(text, tokens);
        if tokens.is_empty() || labels::split(text, tokens).is_some() {
            return Err(self.error("this label has no statement", whole[0].span.clone()));
        }
        let stray = labels::stray(text, tokens);
        let before = |label: &Token| {
            &tokens[..tokens.partition_point(|token| token.span.start < label.span.start)]
        };
        let litter = stray
            .and_then(|stray| pasted::instead_of_semicolon(text, before(stray), label.is_some()));
        if let Some(Litter { span, message, help }) =
            litter.or_else(|| pasted::typographic_quote(text, tokens))
        {
            return Err(self.error(message, span).help(help));
        } else if let Some(stray) = stray {
            return Err(self.error("a semicolon is missing before this label", stray.span.clone()));
        }
        let is_invariant = label == Some(Label::Invariant);
        let follows_invariant = std::mem::replace(&mut self.follows_invariant, is_invariant);
        match label {
            // It would pass for setup or for a step, and its answer would never be looked at.
            None if follows_invariant && is_condition(text, tokens) => {
                return Err(self
                    .error("`invariant:` takes one query, so this one would not be checked", span)
                    .help("start it with `invariant:` too, or with its session's name"));
            }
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
                self.mentions
                    .extend(self.current.iter().map(|session| (*session, whole[0].span.clone())));
            }
            None if is_rule(tokens) => {}
            None if self.current.is_empty() => return self.setup_statement(tokens),
            None if is_tagged => {
                return Err(self.error(
                    "this statement has no tag such as `-- T1` at the end of its line",
                    span,
                ));
            }
            None => {}
        }
        if is_rule(tokens) {
            return self.rule(tokens);
        }
        let (guard, action) = self.guarded(tokens)?;
        self.current
            .clone()
            .into_iter()
            .try_for_each(|session| self.push(Some(session), guard.clone(), action.clone(), tokens))
    }

    fn setup_statement(&mut self, tokens: &[Token]) -> Result<()> {
        let sql = self.without_variables(tokens, "the setup")?;
        self.setup_text += &format!("{};\n", sql.text);
        self.setup.push(Statement::of_setup(sql, &self.file.text, tokens, &mut self.definitions));
        Ok(())
    }

    fn rule(&mut self, tokens: &[Token]) -> Result<()> {
        let span = token::span_of(tokens);
        if tokens[0].is("unit") {
            let unit =
                Unit::ALL.into_iter().find(|unit| tokens.len() == 2 && tokens[1].is(unit.word()));
            let unit = unit.ok_or_else(|| {
                self.error("expected UNIT session or UNIT transaction", span.clone())
            })?;
            return match self.rules.unit.replace(unit) {
                Some(other) if other != unit => {
                    Err(self.error(format!("the unit is already {}", other.word()), span))
                }
                _ => Ok(()),
            };
        }
        let codes = self.file.text[token::span_of(tokens.get(2..).unwrap_or_default())].split(',');
        let codes = codes.map(str::parse).collect::<std::result::Result<Vec<_>, ()>>().ok();
        let codes =
            codes.filter(|_| token::starts_with(tokens, &["retry", "on"])).ok_or_else(|| {
                self.error("expected RETRY ON and error codes, or IF condition THEN RETRY", span)
                    .help("write SQLSTATEs or MySQL's numbers, as in RETRY ON 40001, 40P01")
            })?;
        let sessions =
            self.current.iter().copied().map(Some).chain(self.current.is_empty().then_some(None));
        sessions
            .cartesian_product(codes)
            .for_each(|(session, code)| self.rules.retry(session, code));
        Ok(())
    }

    fn push(
        &mut self,
        session: Option<SessionId>,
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
    fn session(&mut self, named: Session, span: Range<usize>) -> Result<SessionId> {
        let known = self
            .sessions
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
                Ok(self.sessions.last_idx())
            }
        }
    }

    fn guarded(&mut self, tokens: &[Token]) -> Result<(Option<Template>, Action)> {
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
            [word] if word.is("retry") => Action::Retry,
            [word] if let Some(cue) = Cue::ALL.into_iter().find(|cue| word.is(cue.word())) => {
                Action::Cue(cue)
            }
            _ => Action::Send(self.analysed(Template::of(self.file, rest), rest)),
        };
        if guard.is_some()
            && !matches!(action, Action::Retry)
            && (is_rule(rest) || matches!(action, Action::Cue(_)))
        {
            return Err(self.error(
                "IF cannot guard this: it is no part of the program",
                token::span_of(rest),
            ));
        }
        Ok((guard, action))
    }

    fn analysed(&mut self, sql: Template, tokens: &[Token]) -> Statement {
        Statement::new(sql, &self.file.text, tokens, &mut self.definitions)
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

    fn without_variables(&self, tokens: &[Token], place: &str) -> Result<Template> {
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
            None => Ok(Template::fixed(self.file, token::span_of(tokens))),
        }
    }

    fn invariant(&mut self, tokens: &[Token], label_start: usize) -> Result<()> {
        let query = self.analysed(self.without_variables(tokens, "an invariant")?, tokens);
        if query.command != Command::Data || query.facts.writes {
            return Err(self.error("an invariant must be a query that only reads", query.sql.span));
        }
        let name = comment_above(&self.file.text, self.comments, label_start)
            .unwrap_or_else(|| query.sql.text.split_whitespace().join(" "));
        self.invariants.push(Invariant { name, query });
        Ok(())
    }
}

fn is_condition(text: &str, tokens: &[Token]) -> bool {
    let facts = tokens[0].is_any("select with").then(|| Facts::of(text, tokens));
    facts.is_some_and(|facts| facts.is_condition && !facts.writes)
}

fn is_rule(tokens: &[Token]) -> bool {
    tokens[0].is("unit") || tokens[0].is("retry")
}
