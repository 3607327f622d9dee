//! The other way to drive an engine: many clients at once, with nobody keeping step.

use super::{Answer, Failure, Request};
use crate::error::Result;

/// What a client has heard since it last sent something.
pub enum Feedback {
    Nothing,
    Reply(std::result::Result<Answer, Failure>),
    /// The connection broke, so the statement may or may not have run. The next request goes to
    /// a new connection.
    Lost,
}

pub trait Clients: Send {
    fn count(&self) -> usize;

    /// The client's next statement, or `None` when it has finished.
    fn next(&mut self, client: usize, feedback: Feedback) -> Result<Option<Request>>;

    /// A seeded choice, for an engine that has no timing of its own.
    fn pick(&mut self, among: usize) -> usize;

    /// Called after each statement by an engine that can tell what it holds.
    fn note_storage(&mut self, storage: Storage);
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Storage {
    pub versions: usize,
    pub siread_locks: usize,
}
