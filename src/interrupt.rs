//! Ctrl-C. The signal only raises a flag. Long loops look at it and return an error, so that
//! servers, folders and scratch databases are removed by the ordinary destructors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

static RAISED: AtomicBool = AtomicBool::new(false);

/// Starts catching Ctrl-C and termination signals.
pub fn watch() {
    watch_and(|| {});
}

/// The same, for a caller that must also be woken.
pub fn watch_and(wake: impl Fn() + Send + 'static) {
    // This fails only where a handler is set already, and then that one keeps its job.
    let mut first = None;
    let _ = ctrlc::set_handler(move || {
        // One signal can come twice, to the process and to its group. A later one means "now".
        if first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(2) {
            std::process::exit(130);
        }
        raise();
        wake();
    });
}

pub fn raise() {
    RAISED.store(true, Ordering::Relaxed);
}

/// Lowers the flag, for a caller that will wind up in its own way. Says whether it was raised.
pub fn take() -> bool {
    RAISED.swap(false, Ordering::Relaxed)
}

pub fn is_raised() -> bool {
    RAISED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    if is_raised() { Err(Error::new("interrupted")) } else { Ok(()) }
}
