//! Passes one request on, or lets a fault have it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::call::Call;
use super::state::{Reading, Traffic};
use super::{Rule, Shared, watch};
use crate::history::{Event, ReplicaChange, Verb};
use crate::scenario::Fault;

/// On an overloaded machine a renewal can succeed after its sender has stopped waiting, and left.
const LATE_FOR_A_LEASE: Duration = Duration::from_secs(1);

pub(super) type Reply = Result<Response<UnsyncBoxBody<Bytes, Reset>>, Reset>;

/// Resets the client's stream, as a network failure would.
#[derive(Debug)]
pub(super) struct Reset;

impl std::fmt::Display for Reset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the stream was reset")
    }
}

impl std::error::Error for Reset {}

/// One request of one replica's process.
#[derive(Clone)]
pub(super) struct Exchange {
    pub shared: Arc<Shared>,
    pub replica: usize,
    pub call: Call,
    life: u64,
}

pub(super) async fn relay(shared: Arc<Shared>, replica: usize, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await.map_err(|_| Reset)?.to_bytes());
    let call = Call::new(request.method(), request.uri(), request.body());
    let (verb, is_lease) = (call.verb, call.resource() == "leases");
    let (id, life) = shared.change(|state| {
        state.last_request += 1;
        state.requests += u64::from(!is_lease);
        state.writes_under_way += usize::from(verb.writes());
        (state.last_request, state.replicas[replica].life)
    });
    shared.recorder.record(Event::Request {
        id,
        replica,
        verb,
        resource: call.resource().into(),
        name: call.name.clone(),
    });

    let exchange = Exchange { shared: shared.clone(), replica, call, life };
    let answer = async move {
        let began = Instant::now();
        let reply = match exchange.hit(|fault| fault == Fault::Partition) {
            Some(_) => Err(Reset),
            None if verb.writes() => exchange.write(request).await,
            None => exchange.read(request).await,
        };
        let status = reply.as_ref().ok().map(|response| response.status().as_u16());
        exchange.shared.recorder.record(Event::Response { id, status });
        if is_lease && began.elapsed() > LATE_FOR_A_LEASE {
            exchange.shared.recorder.record(Event::Replica { replica, change: ReplicaChange::Delayed });
        }
        exchange.traffic(|traffic| traffic.has_asked_for_lease |= is_lease && status.is_some());
        exchange.shared.change(|state| state.writes_under_way -= usize::from(verb.writes()));
        reply
    };
    if !verb.writes() {
        return answer.await;
    }
    // A write that was sent goes on its way even if its sender dies.
    shared.spawn(answer).await.ok().flatten().unwrap_or(Err(Reset))
}

impl Exchange {
    /// Counts a hit on the first armed fault of the wanted sort that is about this request.
    pub fn hit(&self, wanted: impl Fn(Fault) -> bool) -> Option<(usize, Fault)> {
        self.shared.hit(|rule: &Rule| wanted(rule.fault) && rule.matches(self.replica, &self.call))
    }

    /// Notes something of the process that sent the request, unless it has been replaced since.
    fn traffic(&self, note: impl FnOnce(&mut Traffic)) {
        self.shared.change(|state| Some(&mut state.replicas[self.replica]).filter(|it| it.life == self.life).map(note));
    }

    pub fn reading(&self, note: impl FnOnce(&mut Reading)) {
        self.traffic(|traffic| note(traffic.resources.entry(self.call.resource().into()).or_default()));
    }

    /// Waits out a delay, which healing cuts short.
    pub async fn delay(&self, fault: usize, delay: Duration) {
        let _ = tokio::time::timeout(delay, self.shared.until_healed(fault)).await;
    }

    async fn write(&self, request: Request<Bytes>) -> Reply {
        match self.hit(Fault::acts_on_writes) {
            Some((_, Fault::Refuse(code))) => Ok(refusal(code)),
            Some((fault, Fault::HoldWrite)) => {
                self.shared.change(|state| state.writes_under_way -= 1);
                self.shared.until_healed(fault).await;
                self.shared.change(|state| state.writes_under_way += 1);
                let is_lost = self.hit(|fault| fault == Fault::LoseReply).is_some();
                let reply = self.land(request).await;
                self.shared.change(|state| state.count_release(fault));
                if is_lost { Err(Reset) } else { reply }
            }
            Some(_) => self.land(request).await.and(Err(Reset)),
            None => self.land(request).await,
        }
    }

    async fn land(&self, request: Request<Bytes>) -> Reply {
        let response = self.fetch(request).await?;
        self.shared.change(|state| {
            if response.status() == StatusCode::CREATED {
                state.created_in.insert(self.call.collection.clone());
            }
            match self.call.resource() {
                _ if !response.status().is_success() || state.replicas[self.replica].life != self.life => {}
                "leases" => state.last_lease_writer = Some(self.replica),
                "nodes" => state.last_node_writer = Some(self.replica),
                _ => {}
            }
        });
        Ok(response)
    }

    async fn read(&self, request: Request<Bytes>) -> Reply {
        if self.call.verb == Verb::Get {
            return self.fetch(request).await;
        }
        while let Some((fault, _)) = self.hit(|fault| fault == Fault::CutWatch) {
            self.shared.until_healed(fault).await;
        }
        if self.call.lists()
            && let Some((fault, Fault::DelayList(delay))) = self.hit(|fault| matches!(fault, Fault::DelayList(_)))
        {
            self.delay(fault, delay.0).await;
        }
        if self.call.verb == Verb::Watch {
            return watch::open(self.clone(), request).await;
        }
        let response = self.fetch(request).await?;
        if self.shared.state.borrow().polls(self.replica, self.call.resource()) {
            // A fresh list is all that an expired watch could force.
            self.hit(|fault| fault == Fault::ExpireWatch);
            watch::Hindrance::of(self).pass(self).await;
        }
        if response.status().is_success() {
            self.reading(|reading| {
                reading.lists += u64::from(self.call.lists());
                reading.deliveries += 1;
            });
        }
        Ok(response)
    }

    async fn fetch(&self, request: Request<Bytes>) -> Reply {
        let (head, body) = self.shared.upstream.send(request).await?.into_parts();
        Ok(Response::from_parts(head, whole(body.collect().await.map_err(|_| Reset)?.to_bytes())))
    }
}

fn whole(bytes: Bytes) -> UnsyncBoxBody<Bytes, Reset> {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

pub(super) fn json_response(body: &Value) -> Response<UnsyncBoxBody<Bytes, Reset>> {
    let mut response = Response::new(whole(format!("{body}\n").into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A `Status` as the API server would send it. Clients go by its reason as much as by its code.
pub(super) fn failure(code: u16) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "message": "a fault injected by ipamcheck", "reason": reason, "code": code,
    })
}

fn refusal(code: u16) -> Response<UnsyncBoxBody<Bytes, Reset>> {
    let mut response = json_response(&failure(code));
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
