//! Passes a watch on, event by event.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use memchr::memmem;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::call::set_query;
use super::encoding::Encoding;
use super::events::{Events, has_type};
use super::refusals::expired_watch;
use super::relay::{Exchange, Reply, Reset, whole};
use super::versions::VersionScanner;
use super::{Fault, Rule, Shared};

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
        return Ok(expired_watch(&exchange.call).map(whole));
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
    if head.status == http::StatusCode::FORBIDDEN {
        exchange.note_forbidden();
    }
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
    let encoding = Encoding::of(&head.headers);
    let versions = is_feed.then(|| VersionScanner::new(encoding));
    let (sender, chunks) = unbounded_channel();
    exchange.shared.spawn(read_ahead(exchange.clone(), Events::new(encoding), body, sender));
    let watch = Watch { exchange, chunks, earlier_faults, versions };
    let frames =
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await?.map(Frame::data), watch)) });
    Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
}

fn delays_events(fault: Fault) -> bool {
    matches!(fault, Fault::DelayWatch(_) | Fault::PaceWatch(_) | Fault::StallWatch)
}

fn paces(fault: Fault) -> bool {
    matches!(fault, Fault::PaceWatch(_))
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
    /// Where it is counted among the events that wait.
    counted_in: Option<Arc<Shared>>,
}

impl Drop for WatchDelay {
    fn drop(&mut self) {
        self.counted_in.iter().for_each(|shared| shared.change(|state| state.waiting_events -= 1));
    }
}

impl WatchDelay {
    pub fn of(exchange: &Exchange) -> Self {
        Self::by(exchange, delays_events)
    }

    fn by(exchange: &Exchange, wanted: impl Fn(Fault) -> bool) -> Self {
        let fault = exchange.hit(wanted);
        let counted_in = fault.map(|_| exchange.shared.clone());
        counted_in.iter().for_each(|shared| shared.change(|state| state.waiting_events += 1));
        Self { fault, since: Instant::now(), counted_in }
    }

    fn none() -> Self {
        Self { fault: None, since: Instant::now(), counted_in: None }
    }

    pub async fn pass(&self, exchange: &Exchange) {
        match self.fault {
            Some((fault, Fault::DelayWatch(by))) => {
                exchange.delay(fault, by.0.saturating_sub(self.since.elapsed())).await
            }
            Some((fault, Fault::PaceWatch(gap))) => exchange.delay(fault, gap.0).await,
            Some((fault, _)) => {
                exchange.shared.until_healed(fault).await;
                if let Some((fault, Fault::PaceWatch(gap))) = exchange.hit(paces) {
                    exchange.delay(fault, gap.0).await;
                }
            }
            None => {}
        }
    }
}

/// Reads whether or not the client does. Else a stalled watch would stall all that share the upstream connection.
async fn read_ahead(exchange: Exchange, mut events: Events, mut body: Incoming, chunks: UnboundedSender<Chunk>) {
    let mut is_listing = exchange.call.streams_list;
    let send = |bytes, delay, ends_list| drop(chunks.send(Chunk { bytes, delay, ends_list }));
    loop {
        let frame = tokio::select! {
            () = chunks.closed() => return,
            frame = body.frame() => frame,
        };
        let piece = match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(piece)) => piece.unwrap_or_default(),
            Some(Err(_)) => return send(Err(Reset), WatchDelay::none(), false),
            None => return send(Ok(events.rest()), WatchDelay::none(), false),
        };
        for event in events.take(&piece) {
            let is_bookmark = has_type(&event, "BOOKMARK");
            let delay = match (is_bookmark, is_listing) {
                (true, _) => WatchDelay::none(),
                (_, true) => WatchDelay::by(&exchange, paces),
                _ => WatchDelay::of(&exchange),
            };
            let ends_list = is_listing && memmem::find(&event, END_OF_LIST).is_some();
            is_listing &= !ends_list;
            send(Ok(event), delay, ends_list);
        }
    }
}

/// The API server's answer to a streaming list, if that is a refusal. It can be a status, or the first event.
pub(super) async fn refusal_of_server(
    shared: &Shared,
    mut list: Request<Bytes>,
) -> Result<Option<Response<Bytes>>, Reset> {
    list.headers_mut().remove(ACCEPT_ENCODING);
    let (head, mut body) = shared.upstream.send(list).await?.into_parts();
    let first = body.frame().await.ok_or(Reset)?.map_err(|_| Reset)?.into_data().unwrap_or_default();
    if head.status.is_success() && !has_type(&first, "ERROR") {
        return Ok(None);
    }
    let rest = body.collect().await.map_err(|_| Reset)?.to_bytes();
    Ok(Some(Response::from_parts(head, [first, rest].concat().into())))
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
        let silences_it = |rule: &Rule| rule.fault == Fault::Silence && rule.matches(exchange.replica, &exchange.call);
        let falls_silent = async {
            loop {
                exchange.shared.until(|state| state.armed(silences_it).is_some()).await;
                exchange.hit_rule(silences_it).into_iter().for_each(|(fault, _)| exchange.silence(fault));
                tokio::task::yield_now().await;
            }
        };
        let chunk = tokio::select! {
            biased;
            _ = exchange.silenced_by.wait() => {
                versions.take().inspect(|_| exchange.feed(|feed| feed.open_watches -= 1));
                return std::future::pending().await;
            }
            never = falls_silent => never,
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
