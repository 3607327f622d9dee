//! The classroom's server: requests in, reports out.
//!
//! The calling thread owns the engines and does one job at a time. Another speaks HTTP.

mod engines;
mod guard;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Serialize;
use tokio::sync::oneshot;

use crate::cancel::Cancel;
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::report::html::{PLAYER_SCRIPT, classroom};
use crate::report::printable;
use crate::scenario::catalogue;
use engines::{Engines, Fragment, PageRequest};

const LARGEST_REQUEST: usize = 256 << 10;
const LONGEST_QUEUE: usize = 32;

const TIME_FOR_A_SCRIPT: Duration = Duration::from_secs(20);
/// It is the whole catalogue, on every server.
const TIME_FOR_THE_MATRIX: Duration = Duration::from_secs(600);

type Job = Box<dyn FnOnce(&mut Engines) + Send>;

#[derive(Clone)]
struct Queue {
    jobs: mpsc::SyncSender<Job>,
    shutdown: Cancel,
}

#[derive(Serialize)]
struct Refusal<'a> {
    error: String,
    /// The text that has the mistake, and the line there.
    sql: Option<&'a str>,
    line: Option<usize>,
}

/// A page that has moved on no longer wants its answer, and must not keep others waiting.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

/// Runs until `shutdown` is requested. `announce` is called once the engines have started.
pub fn serve(
    port: u16,
    choices: Vec<EngineChoice>,
    shutdown: &Cancel,
    announce: impl FnOnce(SocketAddr),
) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        Error::new(format!("cannot listen on port {port}: {error}"))
            .help("choose another with --port")
    })?;
    crate::threads::pool().build_global().map_err(Error::new)?;
    let (mut engines, (queue, jobs)) =
        (Engines::open(choices, shutdown)?, mpsc::sync_channel::<Job>(LONGEST_QUEUE));
    let routes = routes(
        classroom::shell(&catalogue::scenarios()?),
        Queue { jobs: queue, shutdown: shutdown.clone() },
    );
    let shutdown = shutdown.clone();
    let stopped = async move {
        while !shutdown.is_requested() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    announce(listener.local_addr().map_err(Error::new)?);
    let http = std::thread::spawn(move || {
        listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            tokio::select! {
                ended = axum::serve(listener, routes) => ended,
                () = stopped => Ok(()),
            }
        })
    });
    // The queue closes with the HTTP thread.
    jobs.into_iter().for_each(|job| job(&mut engines));
    http.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::new)
}

fn routes(shell: String, queue: Queue) -> Router {
    let script = |text: &'static str| {
        get(
            move || async move { ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], text) },
        )
    };
    let task = |work: fn(&mut Engines, PageRequest, &Cancel) -> Result<Fragment>| {
        post(move |State(queue): State<Queue>, Json(request): Json<PageRequest>| {
            submit(queue, TIME_FOR_A_SCRIPT, move |engines, cancel| {
                work(engines, request, cancel).map(Json)
            })
        })
    };
    Router::new()
        .route("/", get(move || async move { Html(shell) }))
        .route("/player.js", script(PLAYER_SCRIPT))
        .route("/classroom.js", script(classroom::SCRIPT))
        .route(
            "/matrix",
            get(|State(queue): State<Queue>| {
                submit(queue, TIME_FOR_THE_MATRIX, |engines, cancel| {
                    engines.matrix(cancel).map(Html)
                })
            }),
        )
        .route("/run", task(Engines::run))
        .route("/explore", task(Engines::explore))
        .route("/advise", task(Engines::advise))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .layer(middleware::from_fn(guard::only_our_pages))
        .with_state(queue)
}

async fn submit<T: IntoResponse + Send + 'static>(
    queue: Queue,
    limit: Duration,
    work: impl FnOnce(&mut Engines, &Cancel) -> Result<T> + Send + 'static,
) -> Response {
    let (answer, answered) = oneshot::channel();
    let waiting = CancelOnDrop(queue.shutdown.child(Duration::MAX));
    let wanted = waiting.0.clone();
    let job = move |engines: &mut Engines| {
        // Its time runs from here, and not while it stands in the queue.
        let (cancel, began) = (wanted.child(limit), Instant::now());
        let outcome = cancel.check().and_then(|()| work(engines, &cancel));
        _ = answer.send(outcome.map_err(|error| {
            if began.elapsed() < limit {
                error
            } else {
                Error::new(format!(
                    "this takes longer than the classroom's limit of {} seconds",
                    limit.as_secs()
                ))
                .help("the command line has no such limit")
            }
        }));
    };
    _ = queue.jobs.try_send(Box::new(job));
    match answered.await {
        Ok(Ok(response)) => response.into_response(),
        Ok(Err(error)) => {
            let (sql, line) = error
                .place()
                .map(|(text, at)| (text, 1 + text[..at].matches('\n').count()))
                .unzip();
            (
                StatusCode::UNPROCESSABLE_ENTITY,
                Json(Refusal { error: printable(&error.to_string()).to_string(), sql, line }),
            )
                .into_response()
        }
        Err(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, "too many requests are waiting").into_response()
        }
    }
}
