//! Passes one request on, or lets a fault have it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use tokio::sync::SetOnce;

use super::call::{Call, set_query};
use super::encoding::Encoding;
use super::refusals::refusal;
use super::state::{Feed, Reading, State, Traffic};
use super::versions::VersionScanner;
use super::{Fault, Rule, Shared, dry_run, watch};
use crate::model::duration::micros;
use crate::model::history::{Delivery, Event, ReplicaChange, StallCause, Verb};
use crate::runner::cluster_pool::note_starvation;

/// On an overloaded machine a renewal can succeed after its sender has stopped waiting, and left.
const LATE_FOR_A_LEASE: Duration = Duration::from_secs(1);

/// An API server at ease answers far sooner, so a request that takes this long is no time of the target's.
const SLOW_REQUEST: Duration = Duration::from_millis(100);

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
    /// The fault that has silenced its connection.
    pub silenced_by: Arc<SetOnce<usize>>,
    life: u64,
    id: u64,
}

/// Whether a hit of this fault is not in effect at once, so that the scenario must wait for that.
pub(super) fn takes_time(fault: Fault) -> bool {
    fault.kills() || fault == Fault::HoldReply
}

/// A fault's hold on a request. It also ends if a reader hangs up.
struct Held<'a> {
    exchange: &'a Exchange,
    fault: usize,
    is_taking_effect: bool,
}

impl Held<'_> {
    /// A write that waits here is not under way.
    async fn until(mut self, condition: impl Fn(&State) -> bool) {
        let (shared, writes) = (&self.exchange.shared, usize::from(self.exchange.call.verb.writes()));
        shared.change(|state| {
            state.taking_effect -= usize::from(std::mem::take(&mut self.is_taking_effect));
            state.writes_under_way -= writes;
        });
        shared.until(condition).await;
        shared.change(|state| state.writes_under_way += writes);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.exchange.shared.change(|state| {
            state.taking_effect -= usize::from(self.is_taking_effect);
            state.faults[self.fault].holding -= 1;
        });
    }
}

pub(super) async fn relay(
    shared: Arc<Shared>,
    replica: usize,
    silenced_by: Arc<SetOnce<usize>>,
    request: Request<Incoming>,
) -> Reply {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await.map_err(|_| Reset)?.to_bytes());
    let mut call = Call::new(request.method(), request.uri(), request.body().clone());
    call.stands_for_nodes = shared.state.borrow().stand_ins.include(&call);
    let (verb, is_lease) = (call.verb, call.resource() == "leases");
    let (id, life) = shared.change(|state| {
        state.last_request += 1;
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

    let mut exchange = Exchange { shared: shared.clone(), replica, call, silenced_by, life, id };
    let answer = async move {
        if verb.writes() {
            exchange.inspect_write(&request).await;
        }
        let began = Instant::now();
        let reply = match exchange.hit(|fault| fault == Fault::Partition) {
            Some(_) => Err(Reset),
            None => exchange.meet_faults(request).await,
        };
        let status = reply.as_ref().ok().map(|response| response.status().as_u16());
        exchange.shared.recorder.record(Event::Response { id, status });
        if is_lease && began.elapsed() > LATE_FOR_A_LEASE {
            exchange.shared.recorder.record(Event::Replica { replica, change: ReplicaChange::Delayed });
        }
        exchange.traffic(|traffic| {
            traffic.has_asked_for_lease |= is_lease && status.is_some() && !matches!(verb, Verb::List | Verb::Watch)
        });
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
        self.hit_rule(|rule| wanted(rule.fault))
    }

    pub fn hit_rule(&self, wanted: impl Fn(&Rule) -> bool) -> Option<(usize, Fault)> {
        self.shared.hit(Some(self.id), |rule: &Rule| wanted(rule) && rule.matches(self.replica, &self.call))
    }

    /// Notes something of the process that sent the request, unless it has been replaced since.
    fn traffic(&self, note: impl FnOnce(&mut Traffic)) {
        self.shared.change(|state| Some(&mut state.replicas[self.replica]).filter(|it| it.life == self.life).map(note));
    }

    pub fn reading(&self, note: impl FnOnce(&mut Reading)) {
        self.traffic(|traffic| note(traffic.resources.entry(self.call.topic().into()).or_default()));
    }

    pub fn feed(&self, note: impl FnOnce(&mut Feed)) {
        self.traffic(|traffic| note(traffic.feeds.entry(self.call.resource().into()).or_default()));
    }

    pub fn delivered(&self, version: Option<u64>) {
        let (replica, resource) = (self.replica, self.call.resource().to_owned());
        if let Some(version) = version {
            self.traffic(|_| self.shared.recorder.record(Event::Delivered(Delivery { replica, resource, version })));
        }
    }

    pub fn note_forbidden(&self) {
        self.shared.recorder.record(Event::Forbidden { id: self.id, permission: self.call.permission() });
    }

    /// Waits out a delay, which healing cuts short.
    pub async fn delay(&self, fault: usize, delay: Duration) {
        let _ = tokio::time::timeout(delay, self.shared.until_healed(fault)).await;
    }

    async fn inspect_write(&mut self, request: &Request<Bytes>) {
        if let Call { collection, name: Some(name), .. } = &self.call
            && collection.resource == "leases"
            && collection.namespace.as_deref() != Some("kube-node-lease")
        {
            self.shared.change(|state| state.lease = Some((collection.clone(), name.clone())));
        }
        let is_for_its_node = |rule: &Rule| rule.node.is_some() && rule.matches(self.replica, &self.call);
        if self.shared.state.borrow().armed(is_for_its_node).is_some() {
            let began = Instant::now();
            self.call.holders = dry_run::holders_after(&self.shared, request.clone()).await;
            self.shared.recorder.record(Event::Stalled { micros: micros(began.elapsed()), cause: StallCause::Request });
        }
    }

    /// Lands a write once the fault that holds it is healed.
    async fn land_later(&self, fault: usize, request: Request<Bytes>) -> Reply {
        self.shared.until_healed(fault).await;
        self.shared.change(|state| state.writes_under_way += 1);
        let is_lost = self.hit(|fault| fault == Fault::LoseReply).is_some();
        let reply = self.land_unseen(request).await;
        self.shared.change(|state| state.faults[fault].holding -= 1);
        if is_lost { Err(Reset) } else { reply }
    }

    async fn meet_faults(&self, request: Request<Bytes>) -> Reply {
        let is_aimed_at = |rule: &Rule| rule.matches(self.replica, &self.call);
        if self.call.streams_list
            && self.shared.state.borrow().armed(is_aimed_at).is_some()
            && let Some(refusal) = watch::refusal_of_server(&self.shared, request.clone()).await?
        {
            // Its sender falls back on a plain list, and that is what a fault must count.
            return Ok(refusal.map(whole));
        }
        let mut hit = self.hit(Fault::acts_on_requests);
        while let Some((fault, Fault::Hold)) = hit {
            self.held_by(fault, Fault::Hold).until(|state| state.faults[fault].healed).await;
            hit = self.hit(Fault::acts_on_requests);
        }
        if let Some(name) = self.call.name.clone().filter(|_| hit.is_some() && self.call.verb.writes()) {
            self.shared.change(|state| state.troubled.insert(name));
        }
        let refused = |code| refusal(code, &self.call).map(whole);
        match hit {
            None => self.pass_on(request).await,
            Some((_, Fault::Refuse(code))) => Ok(refused(code)),
            Some((fault, Fault::HoldReply)) => {
                let (held, reply) = (self.held_by(fault, Fault::HoldReply), self.pass_on(request).await);
                self.note_landing(&reply);
                held.until(|state| state.faults[fault].healed).await;
                reply
            }
            Some((fault, kill @ (Fault::Kill | Fault::KillAfterLanding))) => {
                let held = self.held_by(fault, kill);
                if kill == Fault::KillAfterLanding {
                    drop(self.land_unseen(request).await);
                }
                self.shared.change(|state| state.doomed.insert(self.replica));
                held.until(|state| !state.doomed.contains(&self.replica)).await;
                Err(Reset)
            }
            Some((fault, Fault::Silence)) => {
                self.silence(fault);
                let writes = usize::from(self.call.verb.writes());
                self.shared.change(|state| state.writes_under_way -= writes);
                std::future::pending().await
            }
            Some((fault, Fault::HoldWrite)) => {
                self.shared.change(|state| state.writes_under_way -= 1);
                self.land_later(fault, request).await
            }
            Some((_, Fault::FailAfterLanding(code))) => self.land_unseen(request).await.map(|_| refused(code)),
            Some((fault, Fault::FailBeforeLanding(code))) => {
                let exchange = self.clone();
                self.shared.spawn(async move {
                    drop(exchange.land_later(fault, request).await);
                    exchange.shared.change(|state| state.writes_under_way -= 1);
                });
                Ok(refused(code))
            }
            Some(_) if self.call.verb.writes() => self.land_unseen(request).await.and(Err(Reset)),
            Some(_) => Err(Reset),
        }
    }

    fn held_by(&self, fault: usize, kind: Fault) -> Held<'_> {
        Held { exchange: self, fault, is_taking_effect: takes_time(kind) }
    }

    /// From here on, nothing that is sent on this request's connection leaves the proxy.
    pub fn silence(&self, fault: usize) {
        if self.silenced_by.set(fault).is_err() {
            drop(self.held_by(fault, Fault::Silence));
        }
    }

    async fn pass_on(&self, request: Request<Bytes>) -> Reply {
        if self.call.verb.writes() { self.land(request).await } else { self.read(request).await }
    }

    async fn land(&self, mut request: Request<Bytes>) -> Reply {
        if let Some(token) = self.shared.state.borrow().lasting_tokens.get(&(self.replica, self.life)) {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        let response = self.fetch(request).await?;
        if response.status() == StatusCode::CREATED {
            self.shared.change(|state| state.created_in.insert(self.call.collection.clone()));
        }
        Ok(response)
    }

    /// For a write whose answer may not tell what became of it.
    async fn land_unseen(&self, request: Request<Bytes>) -> Reply {
        let reply = self.land(request).await;
        self.note_landing(&reply);
        reply
    }

    fn note_landing(&self, reply: &Reply) {
        if self.call.verb.writes() && reply.as_ref().is_ok_and(|it| it.status().is_success()) {
            self.shared.recorder.record(Event::Landed { id: self.id });
        }
    }

    async fn read(&self, mut request: Request<Bytes>) -> Reply {
        if self.call.verb == Verb::Get {
            return self.fetch(request).await;
        }
        while let Some((fault, _)) = self.hit(|fault| fault == Fault::CutWatch) {
            self.shared.until_healed(fault).await;
        }
        if self.call.lists
            && let Some((fault, Fault::DelayList(delay))) = self.hit(|fault| matches!(fault, Fault::DelayList(_)))
        {
            self.delay(fault, delay.0).await;
        }
        if self.call.verb == Verb::Watch {
            return watch::open(self.clone(), request).await;
        }
        self.shared.change(|state| state.note_list(self.replica));
        if self.call.has_limit && self.hit(|fault| fault == Fault::ShortPages).is_some() {
            set_query(&mut request, &[("limit", "2")]);
        }
        if self.call.version.as_deref() == Some("0")
            && let Some((fault, _)) = self.hit(|fault| fault == Fault::StaleLists)
        {
            let version = self.shared.state.borrow().faults[fault].rule.version.clone();
            set_query(&mut request, &[("resourceVersion", &version), ("resourceVersionMatch", "Exact")]);
        }
        request.headers_mut().remove(ACCEPT_ENCODING);
        let response = self.fetch_bytes(request).await?;
        if self.shared.state.borrow().polls(self.replica, self.call.topic()) {
            // A fresh list is all that an expired watch could force.
            self.hit(|fault| fault == Fault::ExpireWatch);
            watch::WatchDelay::of(self).pass(self).await;
        }
        if response.status().is_success() {
            self.reading(|reading| {
                reading.lists += u64::from(self.call.lists);
                reading.is_expired = false;
            });
            let mut is_watching = false;
            self.feed(|feed| (feed.has_listed, is_watching) = (true, feed.open_watches > 0));
            // Beside a watch, a list does not show how far the replica's cache has come.
            if !is_watching {
                self.delivered(VersionScanner::new(Encoding::of(response.headers())).highest(response.body()));
            }
        }
        Ok(response.map(whole))
    }

    async fn fetch(&self, request: Request<Bytes>) -> Reply {
        Ok(self.fetch_bytes(request).await?.map(whole))
    }

    async fn fetch_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Reset> {
        let began = Instant::now();
        let (head, body) = self.shared.upstream.send(request).await?.into_parts();
        let body = body.collect().await.map_err(|_| Reset)?.to_bytes();
        if began.elapsed() > SLOW_REQUEST {
            note_starvation();
            self.shared.recorder.record(Event::Stalled { micros: micros(began.elapsed()), cause: StallCause::Request });
        }
        // Admission answers with the same code.
        if head.status == StatusCode::FORBIDDEN && memchr::memmem::find(&body, b" is forbidden: User ").is_some() {
            self.note_forbidden();
        }
        Ok(Response::from_parts(head, body))
    }
}

pub(super) fn whole(bytes: Bytes) -> UnsyncBoxBody<Bytes, Reset> {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}
