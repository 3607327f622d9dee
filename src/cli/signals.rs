//! Ctrl-C, and the signals that ask a process to end.

use std::time::{Duration, Instant};

use crate::cancel::Cancel;

/// From here on they only cancel, so that what has been started can be cleaned away.
pub fn catch(cancel: &Cancel) {
    let (cancel, mut first) = (cancel.clone(), None);
    // This fails only where a handler is set already, and then that one keeps its job.
    let _ = ctrlc::set_handler(move || {
        // One signal can come twice, to the process and to its group. A later one means "now".
        if first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(2) {
            std::process::exit(130);
        }
        cancel.request();
    });
}
