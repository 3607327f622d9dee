//! Keeping other sites out. Any page in the user's browser can send requests to a loopback port.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

/// No framing, so that nobody is tricked into the click that runs a link's SQL.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn only_our_pages(request: Request, next: Next) -> Response {
    let headers = request.headers();
    // A foreign name that resolves to loopback is DNS rebinding. The port is free, for SSH tunnels.
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = |host: &Authority| {
        !host.as_str().contains('@')
            && ["127.0.0.1", "localhost", "[::1]"]
                .iter()
                .any(|name| host.host().eq_ignore_ascii_case(name))
    };
    let is_ours = host.filter(is_loopback).is_some_and(|host| {
        headers.get_all(ORIGIN).iter().all(|origin| *origin == format!("http://{host}"))
    });
    if !is_ours {
        return (
            StatusCode::FORBIDDEN,
            "isolab answers only its own pages, at localhost or 127.0.0.1",
        )
            .into_response();
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}
