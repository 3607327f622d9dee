//! A step of several statements, as a `.spec` file has them.
//!
//! A server runs the statements of one message in one transaction, unless they manage their own,
//! and stops at the first error. They are sent one by one here, so that each gets its own reply.

use std::collections::VecDeque;

use crate::engine::Request;
use crate::lab::trace::{Op, Sender};
use crate::scenario::{Statement, StepId};
use crate::sql::command::Command;

#[derive(Clone)]
pub struct Batch {
    pub step: Option<StepId>,
    unsent: VecDeque<Request>,
    has_several: bool,
    in_implicit_block: bool,
}

impl Batch {
    pub fn new(step: Option<StepId>, statements: &[Statement]) -> Self {
        Self {
            step,
            unsent: statements.iter().map(Statement::request).collect(),
            has_several: statements.len() > 1,
            in_implicit_block: false,
        }
    }

    pub fn next(&mut self, in_block: bool) -> Option<(Request, Sender)> {
        let own = |sql| (Request::new(sql), Sender::ImplicitBlock);
        match self.unsent.front().map(|next| &next.command) {
            None => std::mem::take(&mut self.in_implicit_block).then(|| own("COMMIT")),
            Some(Command::Data | Command::Schema | Command::LockTable)
                if self.has_several && !in_block =>
            {
                self.in_implicit_block = true;
                Some(own("BEGIN"))
            }
            // It adopts the transaction that is open.
            Some(Command::Begin(_)) if self.in_implicit_block => {
                self.in_implicit_block = false;
                self.unsent.pop_front();
                self.next(in_block)
            }
            Some(command) => {
                self.in_implicit_block &= !command.ends_transaction();
                self.unsent.pop_front().map(|request| (request, Sender::Script))
            }
        }
    }

    pub fn take_in(&mut self, op: &Op) {
        if op.error().is_some() {
            self.unsent.clear();
        }
    }
}
