//! Asking a server why its sessions wait, and putting the answers in the lab's names for them.

use itertools::Itertools;

use super::{Driver, Slot};
use crate::engine::server::{ConnectionId, Server};
use crate::engine::{Insight, SessionId, Wait};
use crate::error::Result;

impl<C> Slot<C> {
    pub(super) fn known_wait(&self) -> Option<Wait> {
        self.explained.clone().or_else(|| Some(self.wait.clone()?.0))
    }
}

impl<S: Server> Driver<S> {
    pub(super) fn session_of(&self, id: ConnectionId) -> Option<SessionId> {
        self.sessions.position(|slot| slot.id == id)
    }

    /// `known` has the blockers.
    fn in_own_names(&self, told: Wait<ConnectionId>, known: Wait) -> Wait {
        let conflict =
            told.conflict.map(|conflict| conflict.renamed(|id| self.session_of(*id)).into());
        Wait { on: told.on, foreign_key: told.foreign_key, conflict, ..known }
    }

    pub(super) async fn explain_waits(&mut self) -> Result<()> {
        let moved = self.sessions.iter_mut().filter_map(|slot| {
            std::mem::take(&mut slot.has_moved).then_some((slot.id, slot.label?))
        });
        let moved = moved.collect_vec();
        if moved.is_empty() {
            return Ok(());
        }
        self.server.review_locks(&moved).await?;
        for session in self.sessions.indices() {
            let Slot { id, label: Some(_), wait: Some((wait, _)), explained: None, .. } =
                &self.sessions[session]
            else {
                continue;
            };
            let blockers = wait.blockers.iter().map(|blocker| self.sessions[*blocker].id).collect();
            let (known, plain) =
                (wait.clone(), Wait { blockers, on: wait.on.clone(), ..Wait::default() });
            let told = self.server.explain_wait(*id, plain).await?;
            self.sessions[session].explained = Some(self.in_own_names(told, known));
        }
        Ok(())
    }

    /// Where the server names no cycle, that is known only if a single other session was waiting.
    pub(super) async fn describe_deadlock(
        &mut self,
        victim: SessionId,
        connection: &S::Connection,
    ) -> Result<Option<Insight>> {
        let named =
            self.server.last_deadlock(connection, self.sessions[victim].label.is_some()).await?;
        let known = |session: SessionId| self.sessions[session].known_wait().unwrap_or_default();
        let member = |(id, told): (ConnectionId, Wait<ConnectionId>)| {
            let session = self.session_of(id)?;
            let is_news = told.conflict.is_some() || known(session).conflict.is_none();
            Some((
                session,
                if is_news { self.in_own_names(told, Wait::default()) } else { known(session) },
            ))
        };
        let members: Option<Vec<(SessionId, Wait)>> = match named {
            Some(named) => named.into_iter().map(member).collect(),
            None => {
                let other =
                    self.busy().into_iter().filter(|other| *other != victim).exactly_one().ok();
                other.map(|other| [victim, other].map(|member| (member, known(member))).into())
            }
        };
        Ok(members.map(|members| {
            let next = members.iter().map(|(member, _)| *member).cycle().skip(1);
            let linked = members.iter().cloned().zip(next);
            Insight::Deadlock(
                linked
                    .map(|((member, wait), next)| (member, Wait { blockers: vec![next], ..wait }))
                    .collect(),
            )
        }))
    }
}
