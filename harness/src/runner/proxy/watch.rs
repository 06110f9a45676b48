//! Passes a watch on, piece by piece, without decoding it.

use std::time::Instant;

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Fault;
use super::Rule;
use super::call::set_query;
use super::relay::{Exchange, Reply, Reset, failure, json_response};

/// The annotation that ends the list part of a streaming list. It is the same bytes in JSON and protobuf.
const END_OF_LIST: &[u8] = b"k8s.io/initial-events-end";
/// The API server sends a bookmark two seconds before a watch is to end.
const SHORT_WATCH_SECONDS: &str = "4";

pub(super) async fn open(exchange: Exchange, mut request: Request<Bytes>) -> Reply {
    let earlier_faults = exchange.shared.state.borrow().fault_count();
    let before = exchange.shared.state.borrow().reading(exchange.replica, exchange.call.topic());
    let is_expired = (before.is_expired && exchange.call.resumes())
        || (!exchange.call.streams_list && exchange.hit(|fault| fault == Fault::ExpireWatch).is_some());
    exchange.reading(|reading| reading.is_expired = is_expired);
    if is_expired {
        return Ok(json_response(&json!({"type": "ERROR", "object": failure(410)})));
    }
    if exchange.hit(|fault| fault == Fault::ShortWatches).is_some() {
        set_query(&mut request, &[("timeoutSeconds", SHORT_WATCH_SECONDS)]);
    }
    if before.has_watched {
        // A target that gave up its watch may have listed the news, and then no event is left to hold back.
        exchange.hit_rule(|rule| hinders_events(rule.fault) && rule.times.is_none());
    }
    request.headers_mut().remove(ACCEPT_ENCODING);
    let (head, body) = exchange.shared.upstream.send(request).await?.into_parts();
    if head.status.is_success() && !exchange.call.streams_list {
        exchange.reading(|reading| reading.has_watched = true);
    }
    let (sender, pieces) = unbounded_channel();
    exchange.shared.spawn(read_ahead(exchange.clone(), body, sender));
    let watch = Watch { exchange, pieces, earlier_faults };
    let frames =
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await?.map(Frame::data), watch)) });
    Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
}

fn hinders_events(fault: Fault) -> bool {
    matches!(fault, Fault::DelayWatch(_) | Fault::StallWatch)
}

struct Piece {
    bytes: Result<Bytes, Reset>,
    hindrance: Hindrance,
    ends_list: bool,
}

/// What a piece must wait for, as decided when it arrived.
pub(super) struct Hindrance {
    fault: Option<(usize, Fault)>,
    since: Instant,
}

impl Hindrance {
    pub fn of(exchange: &Exchange) -> Self {
        Self { fault: exchange.hit(hinders_events), since: Instant::now() }
    }

    fn none() -> Self {
        Self { fault: None, since: Instant::now() }
    }

    pub async fn pass(&self, exchange: &Exchange) {
        match self.fault {
            Some((fault, Fault::DelayWatch(by))) => {
                exchange.delay(fault, by.0.saturating_sub(self.since.elapsed())).await
            }
            Some((fault, _)) => exchange.shared.until_healed(fault).await,
            None => {}
        }
    }
}

/// Reads whether or not the client does. Else a stalled watch would stall all that share the upstream connection.
async fn read_ahead(exchange: Exchange, mut body: Incoming, pieces: UnboundedSender<Piece>) {
    let mut unsearched = exchange.call.streams_list.then(Vec::new);
    loop {
        let frame = tokio::select! {
            () = pieces.closed() => return,
            frame = body.frame() => frame,
        };
        let bytes = match frame.map(|frame| frame.map(Frame::into_data)) {
            None => return,
            Some(Ok(Ok(bytes))) if !bytes.is_empty() => bytes,
            Some(Ok(_)) => continue,
            Some(Err(_)) => {
                return drop(pieces.send(Piece { bytes: Err(Reset), hindrance: Hindrance::none(), ends_list: false }));
            }
        };
        let hindrance = if unsearched.is_some() { Hindrance::none() } else { Hindrance::of(&exchange) };
        let ends_list = unsearched.take_if(|tail| finds_end_of_list(tail, &bytes)).is_some();
        let _ = pieces.send(Piece { bytes: Ok(bytes), hindrance, ends_list });
    }
}

/// `tail` keeps the end of the earlier pieces, as the mark may straddle two.
fn finds_end_of_list(tail: &mut Vec<u8>, bytes: &[u8]) -> bool {
    tail.drain(..tail.len().saturating_sub(END_OF_LIST.len()));
    tail.extend_from_slice(bytes);
    tail.windows(END_OF_LIST.len()).any(|window| window == END_OF_LIST)
}

struct Watch {
    exchange: Exchange,
    pieces: UnboundedReceiver<Piece>,
    earlier_faults: usize,
}

impl Watch {
    async fn next(&mut self) -> Option<Result<Bytes, Reset>> {
        let Self { exchange, pieces, earlier_faults } = self;
        let ends_it = |rule: &Rule| {
            matches!(rule.fault, Fault::CutWatch | Fault::ExpireWatch | Fault::ShortWatches | Fault::Partition)
                && rule.matches(exchange.replica, &exchange.call)
        };
        let next_piece = async {
            let piece = pieces.recv().await?;
            piece.hindrance.pass(exchange).await;
            Some(piece)
        };
        let piece = tokio::select! {
            biased;
            () = exchange.shared.until(|state| state.rules_since(*earlier_faults).any(ends_it)) => {
                exchange.hit(|fault| fault == Fault::CutWatch);
                return None;
            }
            piece = next_piece => piece?,
        };
        exchange.reading(|reading| {
            reading.deliveries += 1;
            reading.lists += u64::from(piece.ends_list);
            reading.has_watched |= piece.ends_list;
        });
        Some(piece.bytes)
    }
}
