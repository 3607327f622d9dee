//! Asking work to stop. Long loops look at the value that they were given, and return an error, so
//! that servers, folders and scratch databases are removed by the ordinary destructors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Clones stand for the same piece of work. The default is never cancelled unless it is told to.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Inner>);

#[derive(Default)]
struct Inner {
    is_requested: AtomicBool,
    parent: Option<Cancel>,
    /// The time allowed, and when it runs out.
    deadline: Option<(Duration, Mutex<Instant>)>,
}

impl Cancel {
    /// For a part of the work, which can be stopped alone, and stops by itself after `limit`.
    pub fn child(&self, limit: Duration) -> Self {
        let deadline = Instant::now().checked_add(limit).map(|due| (limit, Mutex::new(due)));
        Self(Arc::new(Inner { parent: Some(self.clone()), deadline, ..Inner::default() }))
    }

    pub fn request(&self) {
        self.0.is_requested.store(true, Ordering::Relaxed);
    }

    fn is_overdue(&self) -> bool {
        let is_past = |due: &Mutex<Instant>| {
            Instant::now() >= *due.lock().unwrap_or_else(PoisonError::into_inner)
        };
        self.0.deadline.as_ref().is_some_and(|(_, due)| is_past(due))
    }

    pub fn is_requested(&self) -> bool {
        self.0.is_requested.load(Ordering::Relaxed)
            || self.is_overdue()
            || self.0.parent.as_ref().is_some_and(Self::is_requested)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_requested() { Err(Error::new("interrupted")) } else { Ok(()) }
    }

    /// For a caller that will wind up in its own way, as a search does by explaining what it has
    /// found. Says whether it was asked to stop. The request is then withdrawn, so that another can
    /// stop the winding up too, and a deadline moves on by a tenth.
    pub fn acknowledge(&self) -> bool {
        let was_requested = self.is_requested();
        self.0.is_requested.store(false, Ordering::Relaxed);
        if let Some((limit, due)) = self.0.deadline.as_ref().filter(|_| self.is_overdue()) {
            *due.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + *limit / 10;
        }
        was_requested
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(3600);

    #[test]
    fn a_part_stops_with_the_whole_and_not_with_another_part() {
        let whole = Cancel::default();
        let [stopped, late, other] = [LONG, Duration::ZERO, LONG].map(|limit| whole.child(limit));
        stopped.request();
        assert_eq!(
            [&stopped, &late, &other, &whole].map(Cancel::is_requested),
            [true, true, false, false]
        );
        whole.request();
        assert!(other.acknowledge() && other.is_requested());
    }

    #[test]
    fn winding_up_can_be_stopped_too() {
        let cancel = Cancel::default();
        cancel.request();
        assert!(cancel.acknowledge() && cancel.check().is_ok());
        cancel.request();
        assert!(cancel.check().is_err());
    }
}
