//! The classroom's server: the page's files, and a route for each job.

mod access;
mod assets;
mod databases;
mod replies;
pub mod sandbox;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::HeaderMap;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use futures_util::stream::BoxStream;

use crate::cancel::Cancel;
use crate::classroom::{Engines, Job, Message, Request};
use crate::engine::EngineChoice;
use crate::error::{Error, Result};
use crate::report::html::classroom;
use access::Access;
use databases::Databases;
use sandbox::Sandbox;

const LARGEST_REQUEST: usize = 256 << 10;

/// A job's messages. Dropping the stream stops the job.
type Messages = BoxStream<'static, Message>;

struct Server {
    access: Access,
    real: Vec<EngineChoice>,
    sandbox: Sandbox,
    databases: Databases,
}

/// Runs until `shutdown` is requested. Once the engines have started, `announce` gets the address,
/// and the token if the page cannot get that by itself.
pub fn serve(
    address: SocketAddr,
    real: Vec<EngineChoice>,
    shutdown: &Cancel,
    announce: impl FnOnce(SocketAddr, Option<&str>),
) -> Result<()> {
    let listener = TcpListener::bind(address).map_err(|error| {
        Error::new(format!("cannot listen on port {} of {}: {error}", address.port(), address.ip()))
            .help("choose another with --port")
    })?;
    crate::threads::pool().build_global().map_err(Error::new)?;
    let (access, sandbox) = (Access::new(address.ip())?, Sandbox::new()?);
    let (databases, threads) = Databases::start(&real, shutdown)?;
    announce(
        listener.local_addr().map_err(Error::new)?,
        access.token_to_print().filter(|_| !real.is_empty()),
    );
    let routes = routes(Arc::new(Server { access, real, sandbox, databases }));
    let ended = listen(listener, routes, shutdown);
    // Their queue has closed with the routes. They now remove their servers and scratch databases.
    threads.into_iter().for_each(|thread| _ = thread.join());
    ended.map_err(Error::new)
}

fn listen(listener: TcpListener, routes: Router, shutdown: &Cancel) -> std::io::Result<()> {
    let stopped = async {
        while !shutdown.is_requested() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        tokio::select! {
            ended = axum::serve(tokio::net::TcpListener::from_std(listener)?, routes) => ended,
            () = stopped => Ok(()),
        }
    })
}

fn routes(server: Arc<Server>) -> Router {
    type Shared = State<Arc<Server>>;
    let with_text = |job: fn(Request) -> Job| {
        post(move |State(server): Shared, headers: HeaderMap, Json(request): Json<Request>| {
            server.answer(job(request), headers)
        })
    };
    let plain = |job: fn() -> Job| {
        post(move |State(server): Shared, headers: HeaderMap| server.answer(job(), headers))
    };
    Router::new()
        .route(
            "/",
            get(async |State(server): Shared| {
                assets::page(assets::INDEX, server.access.token_for_the_page())
            }),
        )
        .route("/replication.html", get(async || assets::page(assets::REPLICATION, None)))
        .route(
            "/lesson",
            post(|State(server): Shared, headers: HeaderMap, Json(request)| {
                server.answer(Job::Lesson(request), headers)
            }),
        )
        .route("/catalogue", plain(|| Job::Catalogue))
        .route(
            "/matrix",
            plain(|| Job::Matrix).get(async |State(server): Shared| server.matrix_page().await),
        )
        .route("/run", with_text(Job::Run))
        .route("/slide", with_text(Job::Slide))
        .route("/explore", with_text(Job::Explore))
        .route("/advise", with_text(Job::Advise))
        .route("/{*path}", get(assets::file))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .layer(middleware::from_fn_with_state(server.access.clone(), access::only_our_pages))
        .with_state(server)
}

impl Server {
    /// `real` are the engines on offer besides those that are built in.
    fn submit(&self, job: Job, real: &[EngineChoice]) -> Messages {
        match Engines::offering(real).is_ok_and(|engines| job.reaches_a_database(&engines)) {
            true => self.databases.submit(job),
            false => self.sandbox.submit(job, real),
        }
    }

    async fn answer(self: Arc<Self>, job: Job, headers: HeaderMap) -> Response {
        // To whoever may not use the real engines, they do not exist.
        let real = if self.access.may_use_databases(&headers) { &self.real[..] } else { &[] };
        replies::as_asked(self.submit(job, real), &headers).await
    }

    /// Any site can make a browser get this, so it plays on the built-in engines only.
    async fn matrix_page(&self) -> Response {
        match replies::last(self.submit(Job::Matrix, &[])).await {
            Some(Message::Answer(tables)) => {
                Html(classroom::matrix_page(&tables.html, !self.real.is_empty())).into_response()
            }
            other => replies::of_last(other),
        }
    }
}
