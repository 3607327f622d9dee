//! Replies that arrive together can overtake each other on the way. This puts causes first.

use crate::engine::{Insight, Reply, SessionId};
use crate::sql::Cause;

pub struct Done {
    pub session: SessionId,
    pub reply: Reply,
    /// Who blocked it when it was last seen waiting, if it was.
    pub waited_for: Option<Vec<SessionId>>,
}

impl Done {
    fn follows(&self, other: &Self) -> bool {
        let replaces = |write: &crate::engine::RowChange| {
            write.old.is_some()
                && other
                    .reply
                    .writes
                    .iter()
                    .any(|earlier| earlier.table == write.table && earlier.new == write.old)
        };
        self.session != other.session && self.reply.writes.iter().any(replaces)
    }
}

/// `ending` is the session whose COMMIT or the like set the others going.
pub fn in_causal_order(mut done: Vec<Done>, ending: Option<SessionId>) -> Vec<Done> {
    let finished: Vec<SessionId> = done.iter().map(|done| done.session).collect();
    done.sort_by_key(|done| {
        let cause = done.reply.outcome.as_ref().err().map(|failure| failure.error.cause);
        let queued_behind = done.waited_for.as_ref().map(|blockers| {
            blockers
                .iter()
                .filter(|blocker| Some(**blocker) != ending && finished.contains(blocker))
                .count()
        });
        (
            Some(done.session) != ending,
            cause != Some(Cause::Deadlock),
            queued_behind,
            cause.is_none(),
        )
    });
    let woken = done.iter().filter(|done| done.waited_for.is_some()).count();
    let mut ordered = Vec::new();
    while !done.is_empty() {
        let ready =
            done.iter().position(|candidate| !done.iter().any(|other| candidate.follows(other)));
        let mut next = done.remove(ready.unwrap_or(0));
        next.reply
            .insights
            .extend((woken > 1 && next.waited_for.is_some()).then_some(Insight::Racy));
        ordered.push(next);
    }
    ordered
}
