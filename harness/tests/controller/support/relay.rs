//! A relay in front of the API server, which records requests, holds them back, and breaks connections.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::StreamExt;
use http::header::HOST;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::{Cluster, NODES, RUNTIME, Replica, until};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub body: String,
    pub arrived: Instant,
    /// `None` until the API server has answered.
    pub status: Option<u16>,
}

impl Call {
    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=")
    }

    pub fn is_for_lease(&self) -> bool {
        self.path.contains("/leases")
    }

    pub fn writes_node(&self) -> bool {
        self.method != Method::GET && self.path.starts_with(NODES)
    }

    pub fn assigns(&self) -> bool {
        self.writes_node() && self.body.contains("podCIDRs")
    }

    pub fn is_about(&self, name: &str) -> bool {
        self.path.rsplit('/').next() == Some(name)
    }
}

type Choice = Box<dyn Fn(&Call) -> bool + Send>;

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    held_requests: Vec<(Choice, CancellationToken)>,
    held_bodies: Vec<(Choice, CancellationToken)>,
    muted: Vec<Choice>,
    answers: Vec<(Choice, u16)>,
    /// For the connections that are open now.
    cut: CancellationToken,
    frozen: CancellationToken,
    lost_requests: usize,
}

pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

impl Relay {
    pub fn to(cluster: &Cluster) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<State>>::default());
        let (upstream, shared) = (cluster.forwarder(), state.clone());
        let task = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, upstream.clone(), shared.clone()));
            }
        });
        Self { address, state, _listener: AbortOnDropHandle::new(task) }
    }

    pub fn start_replica(&self, cluster: &Cluster, flags: &str) -> Replica {
        Replica::start_by(cluster, &self.route(), flags, &[])
    }

    /// How a kubeconfig names it.
    pub fn route(&self) -> Value {
        json!({"server": format!("http://{}", self.address)})
    }

    /// Keeps such requests from the API server until the result is dropped. They go on even if their sender is dead.
    pub fn hold(&self, chosen: impl Fn(&Call) -> bool + Send + 'static) -> DropGuard {
        let released = CancellationToken::new();
        self.state.lock().unwrap().held_requests.push((Box::new(chosen), released.clone()));
        released.drop_guard()
    }

    /// Passes on nothing but the headers of the replies to such requests, open ones too, until the result is dropped.
    pub fn hold_bodies(&self, chosen: impl Fn(&Call) -> bool + Send + 'static) -> DropGuard {
        let released = CancellationToken::new();
        self.state.lock().unwrap().held_bodies.push((Box::new(chosen), released.clone()));
        released.drop_guard()
    }

    /// From now on such watches, open ones too, carry no event and end on time, as they do from a frozen cache.
    pub fn freeze(&self, chosen: impl Fn(&Call) -> bool + Send + 'static) {
        self.state.lock().unwrap().muted.push(Box::new(move |call| call.is_watch() && chosen(call)));
    }

    /// Answers such requests in the API server's place, until [`Relay::stop_answering`].
    pub fn answer(&self, chosen: impl Fn(&Call) -> bool + Send + 'static, status: u16) {
        self.state.lock().unwrap().answers.push((Box::new(chosen), status));
    }

    pub fn stop_answering(&self) {
        self.state.lock().unwrap().answers.clear();
    }

    /// Closes the connections that are open.
    pub fn cut(&self) {
        std::mem::take(&mut self.state.lock().unwrap().cut).cancel();
    }

    /// The connections that are open stay so, and carry nothing more. New ones work.
    pub fn black_hole(&self) {
        std::mem::take(&mut self.state.lock().unwrap().frozen).cancel();
    }

    /// How many requests were sent into the black hole.
    pub fn lost_requests(&self) -> usize {
        self.state.lock().unwrap().lost_requests
    }

    /// In the order of their arrival.
    pub fn calls(&self, chosen: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.state.lock().unwrap().calls.iter().filter(|call| chosen(call)).cloned().collect()
    }

    #[track_caller]
    pub fn await_calls(&self, count: usize, chosen: impl Fn(&Call) -> bool) {
        until(&format!("{count} such requests arrive"), || self.calls(&chosen).len() >= count);
    }

    /// Waits until all such requests have been answered, and returns the statuses.
    #[track_caller]
    pub fn await_statuses(&self, chosen: impl Fn(&Call) -> bool) -> Vec<u16> {
        until("the requests are answered", || self.calls(&chosen).iter().all(|call| call.status.is_some()));
        self.calls(chosen).iter().filter_map(|call| call.status).collect()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

async fn serve(mut stream: TcpStream, upstream: kube::Client, state: Arc<Mutex<State>>) {
    _ = stream.set_nodelay(true);
    let (cut, frozen) = {
        let state = state.lock().unwrap();
        (state.cut.clone(), state.frozen.clone())
    };
    let service = service_fn(|request| {
        // In a task of its own, so that it outlives the connection.
        let reply = tokio::spawn(forward(request, upstream.clone(), state.clone()));
        async { reply.await.ok().flatten().ok_or("the API server did not answer") }
    });
    let connection = http1::Builder::new().serve_connection(TokioIo::new(&mut stream), service);
    tokio::select! {
        biased;
        () = cut.cancelled() => return,
        () = frozen.cancelled() => {}
        _ = connection => return,
    }
    if let Some(Ok(1)) = cut.run_until_cancelled(stream.peek(&mut [0])).await {
        state.lock().unwrap().lost_requests += 1;
    }
    cut.cancelled().await;
}

async fn forward(
    request: Request<Incoming>,
    upstream: kube::Client,
    state: Arc<Mutex<State>>,
) -> Option<Response<UnsyncBoxBody<Bytes, kube::Error>>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await.ok()?.to_bytes();
    let call = Call {
        method: head.method.clone(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        body: String::from_utf8_lossy(&body).into(),
        arrived: Instant::now(),
        status: None,
    };
    let (number, holds) = {
        let mut state = state.lock().unwrap();
        state.calls.push(call.clone());
        (state.calls.len() - 1, released(&state.held_requests, &call))
    };
    holds.await;
    head.headers.remove(HOST);
    let own_status = state.lock().unwrap().answers.iter().find(|(chosen, _)| chosen(&call)).map(|&(_, status)| status);
    let reply = match own_status {
        Some(status) => Response::builder().status(status).body(kube::client::Body::empty()).unwrap(),
        None => upstream.send(Request::from_parts(head, body.into())).await.ok()?,
    };
    state.lock().unwrap().calls[number].status = Some(reply.status().as_u16());
    Some(reply.map(|body| {
        let frames = BodyStream::new(body).filter_map(move |frame| {
            let state = state.lock().unwrap();
            let (holds, is_muted) = (released(&state.held_bodies, &call), state.muted.iter().any(|it| it(&call)));
            async move {
                holds.await;
                (!is_muted).then_some(frame)
            }
        });
        StreamBody::new(frames).boxed_unsync()
    }))
}

fn released(holds: &[(Choice, CancellationToken)], call: &Call) -> impl Future<Output = Vec<()>> + use<> {
    let holding = holds.iter().filter(|(chosen, _)| chosen(call));
    futures::future::join_all(Vec::from_iter(holding.map(|(_, released)| released.clone().cancelled_owned())))
}
