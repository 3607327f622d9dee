//! The classroom's server: requests in, reports out.
//!
//! The calling thread owns the engines and does one job at a time. Another speaks HTTP.

mod desk;
mod guard;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::report::html::{PLAYER_SCRIPT, classroom};
use crate::report::printable;
use crate::scenario::catalogue;
use desk::{Desk, Order};

const LARGEST_REQUEST: usize = 256 << 10;
const LONGEST_QUEUE: usize = 32;

type Job = Box<dyn FnOnce(&mut Desk) + Send>;
type Queue = mpsc::SyncSender<Job>;

/// Runs until Ctrl-C. `announce` is called once the engines have started.
pub fn serve(
    port: u16,
    choices: Vec<EngineChoice>,
    announce: impl FnOnce(SocketAddr),
) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        Error::new(format!("cannot listen on port {port}: {error}"))
            .help("choose another with --port")
    })?;
    let stop = Arc::new(Notify::new());
    let waker = stop.clone();
    interrupt::watch_and(move || waker.notify_one());
    rayon::ThreadPoolBuilder::new()
        .stack_size(crate::STACK_BYTES)
        .build_global()
        .map_err(Error::new)?;
    let (mut desk, (queue, jobs)) =
        (Desk::open(choices)?, mpsc::sync_channel::<Job>(LONGEST_QUEUE));
    let routes = routes(classroom::shell(&catalogue::scenarios()?), queue);
    announce(listener.local_addr().map_err(Error::new)?);
    let http = std::thread::spawn(move || {
        listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            tokio::select! {
                ended = axum::serve(listener, routes) => ended,
                () = stop.notified() => Ok(()),
            }
        })
    });
    // The queue closes with the HTTP thread.
    jobs.into_iter().for_each(|job| job(&mut desk));
    interrupt::take();
    http.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::new)
}

fn routes(shell: String, queue: Queue) -> Router {
    let script = |text: &'static str| {
        get(
            move || async move { ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], text) },
        )
    };
    let task = |work: fn(&mut Desk, Order) -> Result<Value>| {
        post(move |State(queue): State<Queue>, Json(order): Json<Order>| {
            submit(queue, move |desk| work(desk, order).map(Json))
        })
    };
    Router::new()
        .route("/", get(move || async move { Html(shell) }))
        .route("/player.js", script(PLAYER_SCRIPT))
        .route("/classroom.js", script(classroom::SCRIPT))
        .route(
            "/matrix",
            get(|State(queue): State<Queue>| submit(queue, |desk| desk.matrix().map(Html))),
        )
        .route("/run", task(Desk::run))
        .route("/explore", task(Desk::explore))
        .route("/advise", task(Desk::advise))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .layer(middleware::from_fn(guard::only_our_pages))
        .with_state(queue)
}

async fn submit<T: IntoResponse + Send + 'static>(
    queue: Queue,
    work: impl FnOnce(&mut Desk) -> Result<T> + Send + 'static,
) -> Response {
    let (answer, answered) = oneshot::channel();
    // A page that has moved on no longer wants its answer.
    let job = move |desk: &mut Desk| {
        if !answer.is_closed() {
            _ = answer.send(work(desk))
        }
    };
    _ = queue.try_send(Box::new(job));
    match answered.await {
        Ok(Ok(response)) => response.into_response(),
        Ok(Err(error)) => {
            let (sql, line) = error
                .place()
                .map(|(text, at)| (text, 1 + text[..at].matches('\n').count()))
                .unzip();
            (
                StatusCode::UNPROCESSABLE_ENTITY,
                Json(json!({"error": printable(&error.to_string()), "sql": sql, "line": line})),
            )
                .into_response()
        }
        Err(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, "too many requests are waiting").into_response()
        }
    }
}
