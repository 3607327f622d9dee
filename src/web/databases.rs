//! The threads that own the real engines. Those live in the server's own process, which removes
//! their throwaway servers and scratch databases when it ends.

use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Messages, replies};
use crate::cancel::Cancel;
use crate::classroom::{Engines, Job, Message};
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::threads;

const LONGEST_QUEUE: usize = 32;

struct Task {
    job: Job,
    wanted: Cancel,
    messages: UnboundedSender<Message>,
}

/// Searches have engines of their own, so that they never keep a run waiting.
pub struct Databases {
    runs: mpsc::SyncSender<Task>,
    searches: mpsc::SyncSender<Task>,
    shutdown: Cancel,
}

/// A page that has moved on no longer wants its answer.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

impl Databases {
    /// Fails if an engine cannot start. The threads end once the value is dropped.
    pub fn start(real: &[EngineChoice], shutdown: &Cancel) -> Result<(Self, [JoinHandle<()>; 2])> {
        let spawn = |prepare: fn(&mut Engines, &Cancel) -> Result<()>| {
            let (real, shutdown) = (real.to_vec(), shutdown.clone());
            let ((queue, tasks), (report, started)) =
                (mpsc::sync_channel::<Task>(LONGEST_QUEUE), mpsc::channel());
            let work = move || {
                let opened = Engines::offering(&real)
                    .and_then(|mut engines| prepare(&mut engines, &shutdown).map(|()| engines));
                _ = report.send(opened.as_ref().map(drop).map_err(Error::clone));
                if let Ok(mut engines) = opened {
                    tasks.into_iter().for_each(|task| task.perform(&mut engines));
                }
            };
            let thread = threads::builder().spawn(work).map_err(Error::new)?;
            started.recv().map_err(Error::new)?.map(|()| (queue, thread))
        };
        let (searches, searching) = spawn(|_, _| Ok(()))?;
        let (runs, running) = spawn(Engines::start_all)?;
        Ok((Self { runs, searches, shutdown: shutdown.clone() }, [running, searching]))
    }

    pub fn submit(&self, job: Job) -> Messages {
        let (messages, received) = unbounded_channel();
        let waiting = CancelOnDrop(self.shutdown.child(Duration::MAX));
        let queue = if job.is_long() { &self.searches } else { &self.runs };
        // If the queue is full, the stream ends with no message.
        _ = queue.try_send(Task { job, wanted: waiting.0.clone(), messages });
        let next = async |(mut received, waiting): (UnboundedReceiver<Message>, _)| {
            Some((received.recv().await?, (received, waiting)))
        };
        stream::unfold((received, waiting), next).boxed()
    }
}

impl Task {
    /// Its time runs from here, and not while it stands in the queue.
    fn perform(self, engines: &mut Engines) {
        if self.wanted.is_requested() {
            return;
        }
        let limit = Duration::from_secs(match self.job {
            Job::Matrix => 600,
            Job::Explore(_) | Job::Advise(_) => 120,
            _ => 20,
        });
        let (began, tell) = (Instant::now(), |message| _ = self.messages.send(message));
        match self.job.perform(engines, &self.wanted.child(limit), &tell) {
            Message::Refusal(_) if began.elapsed() >= limit => tell(replies::out_of_time(limit)),
            last => tell(last),
        }
    }
}
