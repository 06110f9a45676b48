//! Passes a watch on, chunk by chunk, without decoding it.

use std::time::Instant;

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::call::set_query;
use super::relay::{Exchange, Reply, Reset, failure, json_response};
use super::versions::VersionScanner;
use super::{Fault, Rule};

/// The annotation that ends the list part of a streaming list. It is the same bytes in JSON and protobuf.
const END_OF_LIST: &[u8] = b"k8s.io/initial-events-end";
/// The API server sends a bookmark two seconds before a watch is to end.
const SHORT_WATCH_SECONDS: &str = "4";

pub(super) async fn open(exchange: Exchange, mut request: Request<Bytes>) -> Reply {
    let earlier_faults = exchange.shared.state.borrow().faults.len();
    let before = exchange.shared.state.borrow().reading(exchange.replica, exchange.call.topic());
    let is_expired = (before.is_expired && exchange.call.resumes_from().is_some())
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
        exchange.hit_rule(|rule| delays_events(rule.fault) && rule.times.is_none());
    }
    request.headers_mut().remove(ACCEPT_ENCODING);
    let asked = Instant::now();
    let (head, body) = exchange.shared.upstream.send(request).await?.into_parts();
    if head.status.is_success() && !exchange.call.streams_list {
        exchange.reading(|reading| reading.has_watched = true);
    }
    let is_feed = head.status.is_success() && !exchange.call.has_selector;
    if is_feed {
        let has_no_version = exchange.call.resumes_from().is_none() && !exchange.call.streams_list;
        exchange.feed(|feed| {
            (feed.has_watched, feed.open_watches) = (true, feed.open_watches + 1);
            feed.caught_up = feed.caught_up.max(has_no_version.then_some(asked));
        });
        exchange.delivered(exchange.call.resumes_from().and_then(|version| version.parse().ok()));
    }
    let versions = is_feed.then(|| VersionScanner::for_response(&head.headers));
    let (sender, chunks) = unbounded_channel();
    exchange.shared.spawn(read_ahead(exchange.clone(), body, sender));
    let watch = Watch { exchange, chunks, earlier_faults, versions };
    let frames =
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await?.map(Frame::data), watch)) });
    Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
}

fn delays_events(fault: Fault) -> bool {
    matches!(fault, Fault::DelayWatch(_) | Fault::StallWatch)
}

struct Chunk {
    bytes: Result<Bytes, Reset>,
    delay: WatchDelay,
    ends_list: bool,
}

/// What a chunk must wait for, as decided when it arrived.
pub(super) struct WatchDelay {
    fault: Option<(usize, Fault)>,
    since: Instant,
}

impl WatchDelay {
    pub fn of(exchange: &Exchange) -> Self {
        Self { fault: exchange.hit(delays_events), since: Instant::now() }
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
async fn read_ahead(exchange: Exchange, mut body: Incoming, chunks: UnboundedSender<Chunk>) {
    let mut unsearched = exchange.call.streams_list.then(Vec::new);
    loop {
        let frame = tokio::select! {
            () = chunks.closed() => return,
            frame = body.frame() => frame,
        };
        let bytes = match frame.map(|frame| frame.map(Frame::into_data)) {
            None => return,
            Some(Ok(Ok(bytes))) if !bytes.is_empty() => bytes,
            Some(Ok(_)) => continue,
            Some(Err(_)) => {
                return drop(chunks.send(Chunk { bytes: Err(Reset), delay: WatchDelay::none(), ends_list: false }));
            }
        };
        let delay = if unsearched.is_some() { WatchDelay::none() } else { WatchDelay::of(&exchange) };
        let ends_list = unsearched.take_if(|tail| finds_end_of_list(tail, &bytes)).is_some();
        let _ = chunks.send(Chunk { bytes: Ok(bytes), delay, ends_list });
    }
}

/// `tail` keeps the end of the earlier chunks, as the mark may straddle two.
fn finds_end_of_list(tail: &mut Vec<u8>, bytes: &[u8]) -> bool {
    tail.drain(..tail.len().saturating_sub(END_OF_LIST.len()));
    tail.extend_from_slice(bytes);
    tail.windows(END_OF_LIST.len()).any(|window| window == END_OF_LIST)
}

struct Watch {
    exchange: Exchange,
    chunks: UnboundedReceiver<Chunk>,
    earlier_faults: usize,
    /// Only for a watch of all the objects.
    versions: Option<VersionScanner>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.versions.is_some() {
            self.exchange.feed(|feed| feed.open_watches -= 1);
        }
    }
}

impl Watch {
    async fn next(&mut self) -> Option<Result<Bytes, Reset>> {
        let Self { exchange, chunks, earlier_faults, versions } = self;
        let ends_it = |rule: &Rule| {
            matches!(rule.fault, Fault::CutWatch | Fault::ExpireWatch | Fault::ShortWatches | Fault::Partition)
                && rule.matches(exchange.replica, &exchange.call)
        };
        let next_chunk = async {
            let chunk = chunks.recv().await?;
            chunk.delay.pass(exchange).await;
            Some(chunk)
        };
        let chunk = tokio::select! {
            biased;
            () = exchange.shared.until(|state| state.rules_since(*earlier_faults).any(ends_it)) => {
                exchange.hit(|fault| fault == Fault::CutWatch);
                return None;
            }
            chunk = next_chunk => chunk?,
        };
        if chunk.ends_list {
            exchange.reading(|reading| (reading.lists, reading.has_watched) = (reading.lists + 1, true));
        }
        exchange.delivered(versions.as_mut().zip(chunk.bytes.as_ref().ok()).and_then(|(it, bytes)| it.highest(bytes)));
        Some(chunk.bytes)
    }
}
