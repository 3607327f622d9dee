//! One connection in PostgreSQL's simple and extended protocols.
//!
//! Every statement is a turn of its own, also in a pipeline or a query of several. So is the commit of
//! a write that stands outside a transaction, since another session can come between the two.

mod login;
mod values;
mod wire;

use std::collections::{HashMap, VecDeque};
use std::io;

use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{Bind, Describe, Execute, Parse};
use pgwire::messages::simplequery::Query;
use tokio::net::TcpStream;

use super::{Gate, Link, RowCount, Turn};
use crate::engine::{Dialect, Login, Request, Status};
use crate::import::fill_parameters;
use crate::sql::command::Command;
use crate::sql::token;
use wire::{Frame, Peer};

type Name = Option<String>;

struct Relay<'a> {
    program: Peer,
    server: Peer,
    gate: Gate<'a>,
    status: Status,
    /// Each prepared statement's SQL, and its parameters' types.
    statements: HashMap<Name, (String, Vec<u32>)>,
    /// Each portal's SQL, and whether it has begun to run.
    portals: HashMap<Name, (String, bool)>,
    /// The statements whose parameters the server is yet to describe.
    described: VecDeque<Name>,
    /// How many messages are queued for the server that it will answer.
    owed: usize,
    /// The last statement that they parse or bind.
    preparing: Option<String>,
    /// After an error, the server ignores all up to the next Sync.
    is_skipping: bool,
    /// The program's next message, if that has been read.
    ahead: Option<Frame>,
}

pub async fn serve(program: TcpStream, login: &Login, link: &Link) -> io::Result<()> {
    let mut program = Peer::new(Box::new(program));
    let Some(established) = login::establish(&mut program, login).await? else { return Ok(()) };
    let mut relay = Relay {
        gate: link.open(established.connection, established.settings),
        program,
        server: established.server,
        status: Status::Idle,
        statements: HashMap::new(),
        portals: HashMap::new(),
        described: VecDeque::new(),
        owed: 0,
        preparing: None,
        is_skipping: false,
        ahead: None,
    };
    let ended = relay.run().await;
    relay.hang_up().await.and(ended)
}

/// Whether a BEGIN may go before it, and others could tell its end from its commit. A procedure may
/// commit by itself.
fn holds_until_commit(request: &Request) -> bool {
    let tokens = token::lex(&request.sql).unwrap_or_default().tokens;
    request.command == Command::Data
        && request.facts.may_write()
        && tokens
            .first()
            .is_some_and(|verb| verb.is_any("insert update delete merge with select copy execute"))
}

fn status_in(ready: &Frame) -> Status {
    match ready.body() {
        b"T" => Status::InTransaction,
        b"E" => Status::Poisoned,
        _ => Status::Idle,
    }
}

impl Relay<'_> {
    async fn run(&mut self) -> io::Result<()> {
        self.program.flush().await?;
        loop {
            let frame = self.next().await?;
            match frame.tag() {
                b'X' => return Ok(()),
                b'S' => self.sync(&frame).await?,
                b'H' => {
                    self.prepare().await?;
                    self.program.flush().await?;
                }
                _ if self.is_skipping => {}
                b'Q' => self.query(&frame).await?,
                b'E' => self.execute(&frame).await?,
                b'F' => {
                    self.gate.doubt("a program calls a function by its number, as for a large object, and the lab does not see what that does");
                    self.server.queue(&frame);
                    self.until_ready()
                        .await?
                        .0
                        .iter()
                        .for_each(|answer| self.program.queue(answer));
                    self.ready().await?;
                }
                _ => self.note(&frame)?,
            }
        }
    }

    /// Meanwhile the server may send a notification.
    async fn next(&mut self) -> io::Result<Frame> {
        if let Some(frame) = self.ahead.take() {
            return Ok(frame);
        }
        loop {
            tokio::select! {
                frame = self.program.receive() => return frame,
                unasked = self.server.receive() => self.program.send(&unasked?).await?,
            }
        }
    }

    /// Queues a message that runs nothing.
    fn note(&mut self, frame: &Frame) -> io::Result<()> {
        match frame.tag() {
            b'P' => {
                let Parse { name, query, type_oids, .. } = frame.decode()?;
                self.preparing = Some(query.clone());
                self.statements.insert(name, (query, type_oids));
            }
            b'B' => {
                let bind: Bind = frame.decode()?;
                // One that SQL's own PREPARE made is not known here.
                let unknown = (
                    format!("EXECUTE {}", bind.statement_name.as_deref().unwrap_or_default()),
                    Vec::new(),
                );
                let (sql, types) = self.statements.get(&bind.statement_name).unwrap_or(&unknown);
                let formats = &bind.parameter_format_codes;
                let literal = |(at, value): (usize, &Option<bytes::Bytes>)| {
                    let is_binary = formats.get(at).or(formats.first()) == Some(&1);
                    values::literal(
                        value.as_deref(),
                        is_binary,
                        types.get(at).copied().unwrap_or_default(),
                    )
                };
                let literals: Vec<String> =
                    bind.parameters.iter().enumerate().map(literal).collect();
                let sql = fill_parameters(sql, &literals, Dialect::Postgres)
                    .unwrap_or_else(|_| sql.clone());
                self.preparing = Some(sql.clone());
                self.portals.insert(bind.portal_name, (sql, false));
            }
            b'D' => {
                let describe: Describe = frame.decode()?;
                self.described.extend((describe.target_type == b'S').then_some(describe.name));
            }
            _ => {}
        }
        self.owed += usize::from(b"PBDC".contains(&frame.tag()));
        self.server.queue(frame);
        Ok(())
    }

    /// Has the server answer what is queued, none of which runs a statement.
    async fn prepare(&mut self) -> io::Result<()> {
        let Some(sql) = self.preparing.take() else { return self.collect().await.map(drop) };
        self.gate.request(Turn::Preparation(sql)).await?;
        let outcome = self.collect().await?;
        self.gate.reply(outcome, self.status).await
    }

    async fn execute(&mut self, frame: &Frame) -> io::Result<()> {
        let portal = frame.decode::<Execute>()?.name;
        let fetch = || (format!("FETCH {}", portal.as_deref().unwrap_or_default()), false);
        let (sql, has_begun) = self.portals.entry(portal.clone()).or_insert_with(fetch);
        let (request, has_begun) = (Request::new(sql), std::mem::replace(has_begun, true));
        // A program waits for no answer before it has sent a Sync or a Flush, so there is a next message.
        let next = self.program.receive().await?;
        let is_last = self.ahead.insert(next).tag() == b'S';
        let sql = request.sql.to_string();
        self.gate
            .request(if has_begun { Turn::Preparation(sql) } else { Turn::Statement(sql) })
            .await?;
        self.server.queue(frame);
        (self.owed, self.preparing) = (self.owed + 1, None);
        let outcome = self.collect().await?;
        self.status = match (&request.command, self.status) {
            _ if outcome.is_err() => self.status,
            (Command::Commit { chain: false } | Command::Rollback { chain: false }, _) => {
                Status::Idle
            }
            (Command::Begin(_) | Command::RollbackTo(_), _) | (_, Status::Poisoned) => {
                Status::InTransaction
            }
            (Command::Data, Status::Idle) if !is_last || request.facts.may_write() => {
                Status::Uncommitted
            }
            (_, status) => status,
        };
        self.gate.reply(outcome, self.status).await
    }

    /// Queues the server's answers to all that it owes for the program.
    async fn collect(&mut self) -> io::Result<RowCount> {
        let mut count = None;
        if self.owed > 0 {
            self.server.send(&Frame::tagged(b'H', &[])).await?;
        }
        while self.owed > 0 {
            let frame = self.server.receive().await?;
            self.program.queue(&frame);
            self.owed -= usize::from(b"123TnCIs".contains(&frame.tag()));
            match frame.tag() {
                b'C' => count = frame.count()?,
                b't' => {
                    let statement =
                        self.described.pop_front().and_then(|name| self.statements.get_mut(&name));
                    if let Some((_, types)) = statement {
                        *types = frame.decode::<ParameterDescription>()?.types;
                    }
                }
                b'G' => {
                    self.copy_in().await?;
                    self.server.send(&Frame::tagged(b'H', &[])).await?;
                }
                b'E' => {
                    (self.owed, self.is_skipping) = (0, true);
                    self.described.clear();
                    let is_in_block =
                        matches!(self.status, Status::InTransaction | Status::Poisoned);
                    self.status = if is_in_block { Status::Poisoned } else { Status::Idle };
                    return Ok(Err(frame.error()?));
                }
                _ => {}
            }
        }
        Ok(Ok(count))
    }

    /// The server ignores a Sync among the rows.
    async fn copy_in(&mut self) -> io::Result<()> {
        self.program.flush().await?;
        loop {
            let frame = match self.ahead.take() {
                Some(frame) => frame,
                None => self.program.receive().await?,
            };
            if b"dcf".contains(&frame.tag()) {
                self.server.send(&frame).await?;
            }
            if b"cf".contains(&frame.tag()) {
                return Ok(());
            }
        }
    }

    async fn sync(&mut self, frame: &Frame) -> io::Result<()> {
        self.prepare().await?;
        let commits = self.status == Status::Uncommitted;
        if commits {
            self.gate.request(Turn::Autocommit).await?;
        }
        self.server.queue(frame);
        let (answers, outcome) = self.until_ready().await?;
        answers.iter().for_each(|answer| self.program.queue(answer));
        if commits {
            self.gate.reply(outcome, self.status).await?;
        }
        self.is_skipping = false;
        self.ready().await
    }

    /// The server would run a query's statements as one transaction, unless they say otherwise. Here
    /// they are sent one by one, so a BEGIN and a COMMIT of the proxy's own do that.
    async fn query(&mut self, frame: &Frame) -> io::Result<()> {
        self.prepare().await?;
        let text = frame.decode::<Query>()?.query;
        let tokens = token::lex(&text).unwrap_or_default().tokens;
        let mut parts: Vec<&str> = token::statements(&tokens)
            .into_iter()
            .map(|part| &text[token::span_of(part)])
            .collect();
        // Text in another encoding would not survive being cut up.
        if parts.len() < 2 || text.contains(char::REPLACEMENT_CHARACTER) {
            parts = vec![&text];
        }
        let mut answers = Vec::new();
        for sql in &parts {
            let request = Request::new(sql);
            let begins = matches!(request.command, Command::Begin(_));
            self.gate.request(Turn::Statement(sql.to_string())).await?;
            if self.status == Status::Idle
                && (holds_until_commit(&request) || (parts.len() > 1 && !begins))
            {
                self.own("BEGIN").await?.1.ok();
                self.status = Status::Uncommitted;
            }
            let is_implicit = self.status == Status::Uncommitted && !begins;
            match parts.len() {
                1 => self.server.queue(frame),
                _ => self.server.queue(&Frame::of(&Query::new(sql.to_string()))?),
            }
            answers.drain(..).for_each(|answer| self.program.queue(&answer));
            let outcome;
            (answers, outcome) = self.until_ready().await?;
            match self.status {
                Status::InTransaction if is_implicit => self.status = Status::Uncommitted,
                Status::Poisoned if is_implicit => _ = self.own("ROLLBACK").await?,
                _ => {}
            }
            let has_failed = outcome.is_err();
            self.gate.reply(outcome, self.status).await?;
            if has_failed {
                break;
            }
        }
        if self.status == Status::Uncommitted {
            self.gate.request(Turn::Autocommit).await?;
            let (of_commit, outcome) = self.own("COMMIT").await?;
            // A commit that fails takes the place of the last statement's success.
            answers.retain(|answer| outcome.is_ok() || answer.tag() != b'C');
            answers.extend(of_commit.into_iter().filter(|answer| answer.tag() != b'C'));
            self.gate.reply(outcome, self.status).await?;
        }
        answers.iter().for_each(|answer| self.program.queue(answer));
        self.ready().await
    }

    /// Runs a statement that the program knows nothing of.
    async fn own(&mut self, sql: &str) -> io::Result<(Vec<Frame>, RowCount)> {
        self.server.queue(&Frame::of(&Query::new(sql.into()))?);
        self.until_ready().await
    }

    /// The server's answers, but for its ReadyForQuery.
    async fn until_ready(&mut self) -> io::Result<(Vec<Frame>, RowCount)> {
        let (mut answers, mut outcome) = (Vec::new(), Ok(None));
        self.server.flush().await?;
        loop {
            let frame = self.server.receive().await?;
            match frame.tag() {
                b'Z' => {
                    self.status = status_in(&frame);
                    return Ok((answers, outcome));
                }
                b'C' => outcome = Ok(frame.count()?),
                b'E' => outcome = Err(frame.error()?),
                b'G' => {
                    answers.drain(..).chain([frame]).for_each(|answer| self.program.queue(&answer));
                    self.copy_in().await?;
                    continue;
                }
                _ => {}
            }
            answers.push(frame);
        }
    }

    async fn ready(&mut self) -> io::Result<()> {
        let status = match self.status {
            Status::InTransaction => b"T",
            Status::Poisoned => b"E",
            Status::Idle | Status::Uncommitted => b"I",
        };
        self.program.send(&Frame::tagged(b'Z', status)).await
    }

    /// Closing the socket would free its locks too, but at no known moment.
    async fn hang_up(&mut self) -> io::Result<()> {
        self.gate.request(Turn::HangUp).await?;
        if self.owed == 0 && !self.is_skipping {
            self.own("ROLLBACK; SELECT pg_advisory_unlock_all()").await?.1.ok();
        }
        self.gate.reply(Ok(None), Status::Idle).await?;
        self.server.send(&Frame::tagged(b'X', &[])).await
    }
}
