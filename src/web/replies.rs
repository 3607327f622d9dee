//! A job's messages as an HTTP response.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;

use super::Messages;
use crate::classroom::{Message, Refusal};
use crate::error::Error;

const LINES_OF_JSON: &str = "application/x-ndjson";

/// Every message as it comes, for a client that accepts that. Otherwise only the last.
pub async fn as_asked(messages: Messages, headers: &HeaderMap) -> Response {
    if headers.get(header::ACCEPT).is_some_and(|accepted| accepted == LINES_OF_JSON) {
        let lines = messages.map(|message| Ok::<_, Infallible>(message.line()));
        return ([(header::CONTENT_TYPE, LINES_OF_JSON)], Body::from_stream(lines)).into_response();
    }
    of_last(last(messages).await)
}

pub async fn last(messages: Messages) -> Option<Message> {
    messages.fold(None, async |_, message| Some(message)).await
}

pub fn of_last(message: Option<Message>) -> Response {
    match message {
        Some(Message::Answer(fragment)) => Json(fragment).into_response(),
        Some(Message::Refusal(refusal)) => {
            (StatusCode::UNPROCESSABLE_ENTITY, Json(refusal)).into_response()
        }
        _ => (StatusCode::SERVICE_UNAVAILABLE, "too many requests are waiting").into_response(),
    }
}

/// `limit` is an amount with its unit.
pub fn past_the_limit(limit: &str) -> Message {
    let error = Error::new(format!("this takes more than the classroom's limit of {limit}"));
    Message::Refusal(Refusal::of(&error.help("the command line has no such limit")))
}

pub fn out_of_time(limit: Duration) -> Message {
    past_the_limit(&format!("{} seconds", limit.as_secs()))
}
