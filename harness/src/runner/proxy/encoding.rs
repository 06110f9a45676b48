//! What the body of a list or a watch is written in.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Json,
    Protobuf,
    Other,
}

impl Encoding {
    pub fn of(headers: &HeaderMap) -> Self {
        match headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()) {
            Some(it) if it.contains("json") => Self::Json,
            Some(it) if it.contains("protobuf") => Self::Protobuf,
            _ => Self::Other,
        }
    }
}
