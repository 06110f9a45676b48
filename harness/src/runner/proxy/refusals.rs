//! Errors as the API server sends them. Clients go by the reason, the details and the type of the body as much as by the
//! code. A test compares them with those of a real server.

use std::fmt::Display;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use serde_json::{Value, json};

use super::call::Call;
use crate::model::history::Verb;

/// Stands where the real message names a user, a webhook or a policy.
const CAUSE: &str = "a fault injected by ipamcheck";
const JSON: &str = "application/json";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub(super) fn refusal(code: u16, call: &Call) -> Response<Bytes> {
    // The server sheds load, and gives up on a slow request, without asking what the client can read.
    let mut response = match code {
        429 => response_of("Too many requests, please try again later.", PLAIN_TEXT),
        504 => {
            let mut status = status(code, call);
            status.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| key != "kind" && key != "apiVersion"));
            response_of(status, PLAIN_TEXT)
        }
        _ => response_of(status(code, call), JSON),
    };
    if code == 429 {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    if [403, 429].contains(&code) {
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    }
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

/// A watch from a version that is too old opens, and its only event says so.
pub(super) fn expired_watch(call: &Call) -> Response<Bytes> {
    response_of(json!({"type": "ERROR", "object": status(410, call)}), JSON)
}

fn response_of(body: impl Display, content_type: &'static str) -> Response<Bytes> {
    let mut response = Response::new(format!("{body}\n").into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn status(code: u16, call: &Call) -> Value {
    let (resource, group, name) = (call.resource(), &call.collection.group, call.name.as_deref().unwrap_or_default());
    let object = format!("{} {name:?}", format!("{resource}.{group}").trim_end_matches('.'));
    let about = [("name", name), ("group", group), ("kind", resource)].into_iter().filter(|(_, it)| !it.is_empty());
    let about = Value::from_iter(about);
    let (reason, message, details) = match code {
        400 => ("BadRequest", CAUSE.into(), None),
        401 => ("Unauthorized", "Unauthorized".into(), None),
        403 => ("Forbidden", format!("{object} is forbidden: {CAUSE}"), Some(about)),
        404 => ("NotFound", format!("{object} not found"), Some(about)),
        409 if call.verb == Verb::Create => ("AlreadyExists", format!("{object} already exists"), Some(about)),
        409 => {
            let why = "the object has been modified; please apply your changes to the latest version and try again";
            ("Conflict", format!("Operation cannot be fulfilled on {object}: {why}"), Some(about))
        }
        410 => ("Expired", format!("too old resource version: {CAUSE}"), None),
        422 => {
            let mut details = about;
            details["causes"] = json!([{"message": CAUSE}]);
            ("Invalid", format!("{object} is forbidden: {CAUSE}"), Some(details))
        }
        500 => (
            "InternalError",
            format!("Internal error occurred: {CAUSE}"),
            Some(json!({"causes": [{"message": CAUSE}]})),
        ),
        503 => ("ServiceUnavailable", CAUSE.into(), None),
        504 => (
            "Timeout",
            format!("Timeout: request did not complete within requested timeout - {CAUSE}"),
            Some(json!({})),
        ),
        _ => ("", CAUSE.into(), None),
    };
    let mut status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code,
    });
    if let Some(details) = details {
        status["details"] = details;
    }
    status
}
