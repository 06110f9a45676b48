//! Why a request failed.

use std::time::Duration;

use http::StatusCode;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{code}: {message}")]
    Status { code: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("the API server took the write, but {0}; look for a mutating admission policy or webhook")]
    Undone(&'static str),
    #[error("{0}")]
    Connection(String),
    #[error("no answer in time")]
    Timeout,
    #[error("the watch does not show changes that a list does")]
    WatchBehind,
    #[error(
        "the API server's cache is ahead of etcd, as it is after a restore; stop all API servers, then start them again"
    )]
    CacheAhead,
    #[error("unreadable answer: {0}")]
    Unreadable(String),
}

impl ApiError {
    pub(crate) fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether the request certainly had no effect, and never will.
    pub(crate) fn is_refusal(&self) -> bool {
        match self {
            _ if self.is_too_large() => true,
            Self::Status { code, .. } => code.is_client_error() && *code != StatusCode::REQUEST_TIMEOUT,
            other => matches!(other, Self::Undone(_)),
        }
    }

    /// Whether the object would exceed etcd's size limit. Only the message distinguishes this from other 500s.
    pub(crate) fn is_too_large(&self) -> bool {
        const WORDS: [&str; 2] = ["etcdserver: request is too large", "trying to send message larger than max"];
        matches!(self, Self::Status { message, .. } if WORDS.iter().any(|words| message.contains(words)))
    }

    /// Whether the API server is overloaded, so that retries should back off.
    pub(crate) fn is_overload(&self) -> bool {
        matches!(self, Self::Timeout) || self.is(StatusCode::TOO_MANY_REQUESTS) || self.is(StatusCode::GATEWAY_TIMEOUT)
    }

    /// Whether the object had changed or gone, which its watch will show.
    pub(crate) fn is_race(&self) -> bool {
        self.is(StatusCode::CONFLICT) || self.is(StatusCode::NOT_FOUND)
    }

    /// Whether this particular request was denied, as opposed to an outage, overload or conflict.
    pub(crate) fn is_denial(&self) -> bool {
        self.is_refusal()
            && !self.is_race()
            && !self.is(StatusCode::TOO_MANY_REQUESTS)
            && !self.is(StatusCode::UNAUTHORIZED)
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        if let Self::Status { retry_after, .. } = self { *retry_after } else { None }
    }
}
