//! One connection in MySQL's protocol, with text and prepared statements.
//!
//! A write that stands outside a transaction is put inside one, so that its commit is a turn of its own.

mod login;
mod prepared;

use std::collections::HashMap;
use std::io;

use itertools::Itertools;
use mysql_common::constants::{CapabilityFlags, StatusFlags};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{ErrPacket, StmtPacket};
use tokio::net::TcpStream;

use super::{Gate, Link, RowCount, Turn};
use crate::engine::mysql_wire::{ERROR, LOCAL_FILE, OK, Packet, Peer};
use crate::engine::{Dialect, Login, Status};
use crate::import::{Logged, flattened};
use crate::sql::command::Command;
use crate::sql::mysql_error::failure_of;
use crate::sql::token;
use prepared::Prepared;

const QUIT: u8 = 0x01;
const INIT_DB: u8 = 0x02;
const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const PING: u8 = 0x0e;
const CHANGE_USER: u8 = 0x11;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const FETCH: u8 = 0x1c;
const RESET_CONNECTION: u8 = 0x1f;

struct Relay<'a> {
    program: Peer,
    server: Peer,
    gate: Gate<'a>,
    login: &'a Login,
    capabilities: CapabilityFlags,
    flags: StatusFlags,
    statements: HashMap<u32, Prepared>,
    /// A BEGIN would free them.
    has_table_locks: bool,
    /// Whether the last statement that the server saw was the proxy's own COMMIT.
    has_just_committed: bool,
}

pub async fn serve(program: TcpStream, login: &Login, link: &Link) -> io::Result<()> {
    let (mut program, mut server) =
        (Peer::new(Box::new(program)), Peer::new(login.route.connect().await?));
    let (connection, capabilities) = login::greet(&mut program, &mut server, login).await?;
    let welcome = login::authenticate(&mut program, &mut server).await?;
    let mut relay = Relay {
        program,
        server,
        gate: link.open(connection, Vec::new()),
        login,
        capabilities,
        flags: StatusFlags::empty(),
        statements: HashMap::new(),
        has_table_locks: false,
        has_just_committed: false,
    };
    relay.begin_session(welcome).await?;
    let ended = relay.run().await;
    relay.hang_up().await.and(ended)
}

impl Relay<'_> {
    async fn run(&mut self) -> io::Result<()> {
        loop {
            let mut packet = self.program.receive().await?;
            let mut rest = packet.rest();
            let text = || String::from_utf8_lossy(packet.rest().0).into_owned();
            let number = rest.checked_eat_u32_le().unwrap_or_default();
            match packet.kind() {
                Some(QUIT) | None => return Ok(()),
                Some(QUERY) => self.statement(text(), &packet).await?,
                Some(PREPARE) => self.prepare(text(), &packet).await?,
                Some(EXECUTE) => {
                    let sql =
                        self.statements.get_mut(&number).map(|prepared| prepared.filled(rest));
                    self.statement(sql.unwrap_or_default(), &packet).await?;
                }
                Some(SEND_LONG_DATA) => {
                    if let (Some(prepared), Some(at)) =
                        (self.statements.get_mut(&number), rest.checked_eat_u16_le())
                    {
                        prepared.long_data.entry(at.into()).or_default().extend(rest.eat_all());
                    }
                    self.server.send([&packet]).await?;
                }
                Some(CLOSE) => {
                    self.statements.remove(&number);
                    self.server.send([&packet]).await?;
                }
                Some(FETCH | FIELD_LIST) => {
                    let mut answers = Vec::new();
                    self.server.send([&packet]).await?;
                    self.rows(&mut answers).await?;
                    self.program.send(&answers).await?;
                }
                Some(kind @ (CHANGE_USER | RESET_CONNECTION)) => {
                    self.hang_up().await?;
                    self.server
                        .send([&if kind == CHANGE_USER {
                            login::confined(&packet, self.login)?
                        } else {
                            packet
                        }])
                        .await?;
                    let welcome = login::authenticate(&mut self.program, &mut self.server).await?;
                    self.begin_session(welcome).await?;
                }
                Some(kind) => {
                    if kind == INIT_DB {
                        packet.payload.splice(1.., self.login.database.bytes());
                    }
                    self.server.send([&packet]).await?;
                    self.program.send([&self.server.receive().await?]).await?;
                }
            }
        }
    }

    /// What the program sets later wins over this.
    async fn begin_session(&mut self, welcome: Packet) -> io::Result<()> {
        let settings =
            self.login.settings.iter().map(|(name, value)| format!("SET SESSION {name} {value}"));
        for sql in settings.collect_vec() {
            self.own(&sql).await?.1.map_err(io::Error::other)?;
        }
        self.program.send([&welcome]).await
    }

    fn status(&self) -> Status {
        if self.flags.contains(StatusFlags::SERVER_STATUS_IN_TRANS) {
            Status::InTransaction
        } else {
            Status::Idle
        }
    }

    async fn prepare(&mut self, sql: String, packet: &Packet) -> io::Result<()> {
        self.gate.request(Turn::Preparation(sql.clone())).await?;
        self.server.send([packet]).await?;
        let mut answers = vec![self.server.receive().await?];
        let outcome = self.outcome(&answers[0], None)?;
        if outcome.is_ok() {
            let header: StmtPacket = ParseBuf(&answers[0].payload).parse(())?;
            self.statements
                .insert(header.statement_id(), Prepared::new(sql, header.num_params().into()));
            for count in [header.num_params(), header.num_columns()] {
                self.columns(count.into(), &mut answers).await?;
            }
        }
        self.gate.reply(outcome, self.status()).await?;
        self.program.send(&answers).await
    }

    async fn statement(&mut self, sql: String, packet: &Packet) -> io::Result<()> {
        let parts =
            flattened(&sql, Dialect::Mysql).iter().map(|part| Logged::new(part, 0)).collect_vec();
        let Logged { tokens, command, facts, .. } =
            parts.first().cloned().unwrap_or_else(|| Logged::new("", 0));
        if parts.len() > 1 && parts.iter().any(|part| part.facts.may_write()) {
            self.gate.doubt(
                "a query has several statements, and on MySQL the lab cannot come between them",
            );
        }
        if std::mem::take(&mut self.has_just_committed)
            && tokens.iter().any(|word| word.is("row_count"))
        {
            self.gate.doubt("a program asks for ROW_COUNT() outside a transaction, where the lab's own COMMIT has reset it");
        }
        self.has_table_locks = command == Command::LockTable
            || (self.has_table_locks && !token::starts_with(&tokens, &["unlock"]));
        let is_implicit = parts.len() == 1
            && facts.may_write()
            && tokens
                .first()
                .is_some_and(|verb| verb.is_any("insert update delete replace with select load"))
            && !self.has_table_locks
            && self.status() == Status::Idle
            && self.flags.contains(StatusFlags::SERVER_STATUS_AUTOCOMMIT);
        self.gate.request(Turn::Statement(sql)).await?;
        if is_implicit {
            self.own("BEGIN").await?.1.ok();
        }
        let (mut answers, outcome) = self.exchange(packet).await?;
        if is_implicit && outcome.is_ok() {
            self.gate.reply(outcome, Status::Uncommitted).await?;
            self.gate.request(Turn::Autocommit).await?;
            let (of_commit, outcome) = self.own("COMMIT").await?;
            self.has_just_committed = true;
            match answers.last_mut() {
                Some(last) if outcome.is_ok() => last.set_status(self.flags),
                _ => answers = of_commit,
            }
            self.gate.reply(outcome, self.status()).await?;
        } else {
            if is_implicit {
                self.own("ROLLBACK").await?.1.ok();
            } else if outcome.is_err() {
                // An error does not say whether the transaction has survived it.
                self.exchange(&Packet { sequence: 0, payload: vec![PING] }).await?.1.ok();
            }
            self.gate.reply(outcome, self.status()).await?;
        }
        self.program.send(&answers).await
    }

    /// Runs a statement that the program knows nothing of.
    async fn own(&mut self, sql: &str) -> io::Result<(Vec<Packet>, RowCount)> {
        self.exchange(&Packet { sequence: 0, payload: [&[QUERY], sql.as_bytes()].concat() }).await
    }

    /// Sends a command, and reads all its results.
    async fn exchange(&mut self, command: &Packet) -> io::Result<(Vec<Packet>, RowCount)> {
        let mut answers = Vec::new();
        self.server.send([command]).await?;
        loop {
            let first = self.server.receive().await?;
            let (kind, width) = (first.kind(), ParseBuf(&first.payload).checked_eat_lenenc_int());
            let mut count = first.rest().checked_eat_lenenc_int();
            answers.push(first);
            match kind {
                Some(OK | ERROR) => {}
                Some(LOCAL_FILE) => {
                    self.program.send(&std::mem::take(&mut answers)).await?;
                    self.upload().await?;
                    continue;
                }
                _ => {
                    self.columns(width.unwrap_or_default(), &mut answers).await?;
                    let has_cursor = answers
                        .last()
                        .filter(|last| last.is_last())
                        .and_then(Packet::status)
                        .is_some_and(|flags| {
                            flags.contains(StatusFlags::SERVER_STATUS_CURSOR_EXISTS)
                        });
                    count = if has_cursor { None } else { Some(self.rows(&mut answers).await?) };
                }
            }
            let last = &answers[answers.len() - 1];
            self.flags =
                last.status().unwrap_or(self.flags - StatusFlags::SERVER_MORE_RESULTS_EXISTS);
            if !self.flags.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS) {
                return self.outcome(last, count).map(|outcome| (answers, outcome));
            }
        }
    }

    async fn columns(&mut self, count: u64, answers: &mut Vec<Packet>) -> io::Result<()> {
        let has_eof =
            count > 0 && !self.capabilities.contains(CapabilityFlags::CLIENT_DEPRECATE_EOF);
        for _ in 0..count + u64::from(has_eof) {
            answers.push(self.server.receive().await?);
        }
        Ok(())
    }

    /// Gives how many there were.
    async fn rows(&mut self, answers: &mut Vec<Packet>) -> io::Result<u64> {
        let mut count = 0;
        while !answers.push_mut(self.server.receive().await?).is_last() {
            count += 1;
        }
        Ok(count)
    }

    /// The file of a LOAD DATA LOCAL ends with an empty packet.
    async fn upload(&mut self) -> io::Result<()> {
        loop {
            let packet = self.program.receive().await?;
            self.server.send([&packet]).await?;
            if packet.payload.is_empty() {
                return Ok(());
            }
        }
    }

    fn outcome(&self, last: &Packet, count: Option<u64>) -> io::Result<RowCount> {
        if last.kind() != Some(ERROR) {
            return Ok(Ok(count));
        }
        let ErrPacket::Error(error) =
            ParseBuf(&last.payload).parse(CapabilityFlags::CLIENT_PROTOCOL_41)?
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let state = error.sql_state_ref().map(|state| state.as_str()).unwrap_or_default();
        Ok(Err(failure_of(error.error_code(), &state, &error.message_str()).error))
    }

    /// Closing the socket would free its locks too, but at no known moment.
    async fn hang_up(&mut self) -> io::Result<()> {
        self.gate.request(Turn::HangUp).await?;
        for sql in ["ROLLBACK", "UNLOCK TABLES", "DO release_all_locks()"] {
            self.own(sql).await?.1.ok();
        }
        self.has_table_locks = false;
        self.gate.reply(Ok(None), Status::Idle).await
    }
}
