//! The API server is reached through a proxy when kubectl would use one.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Borrowed, Cluster, RUNTIME, Replica, trials, until};

trials![it_goes_through_https_proxy, it_goes_through_the_kubeconfigs_proxy, it_goes_round_a_proxy_where_kubectl_would];

/// Only the proxy knows where this is.
const HIDDEN: &str = "api.cluster.invalid:6443";

fn it_goes_through_https_proxy() {
    let (cluster, proxy) = cluster_behind_proxy();
    let url = format!("http://{}", proxy.address);
    let cases = [("HTTPS_PROXY", &url), ("https_proxy", &url), ("HTTPS_PROXY", &proxy.address)];
    for (number, (variable, value)) in cases.into_iter().enumerate() {
        let environment = [(variable, value.as_str()), ("NO_PROXY", "other.invalid,10.0.0.0/8")];
        let replica = Replica::start_by(&cluster, &hidden_route(&cluster), "", &environment);
        cluster.serve(&format!("node-{number}"));
        replica.terminate();
    }
    assert!(proxy.requests().iter().all(|request| request.starts_with(&format!("CONNECT {HIDDEN} "))));
}

fn it_goes_through_the_kubeconfigs_proxy() {
    let (cluster, proxy) = cluster_behind_proxy();
    let mut route = cluster.route();
    route["proxy-url"] = format!("http://user:secret@{}", proxy.address).into();
    // The kubeconfig has the last word.
    let replica = Replica::start_by(&cluster, &route, "", &[("NO_PROXY", "*")]);
    cluster.serve("a");
    let requests = proxy.requests();
    assert!(!requests.is_empty(), "it went round the proxy");
    assert!(requests.iter().all(|request| request.contains("Basic dXNlcjpzZWNyZXQ=")), "{requests:?}");
    assert!(!replica.log().contains("secret"));
}

fn it_goes_round_a_proxy_where_kubectl_would() {
    let (cluster, proxy) = cluster_behind_proxy();
    let url = format!("http://{}", proxy.address);
    let on_loopback = Replica::start_by(&cluster, &cluster.route(), "", &[("HTTPS_PROXY", &url)]);
    cluster.serve("a");
    on_loopback.terminate();

    let environment = [("HTTPS_PROXY", url.as_str()), ("NO_PROXY", "other.invalid, .cluster.invalid")];
    let exempt = Replica::start_by(&cluster, &hidden_route(&cluster), "", &environment);
    until("it fails to find the API server", || exempt.metric("api_requests_total").is_some());
    assert_eq!(proxy.requests(), [""; 0]);
}

fn hidden_route(cluster: &Cluster) -> Value {
    let mut route = cluster.route();
    route["server"] = format!("https://{HIDDEN}").into();
    route["tls-server-name"] = "127.0.0.1".into();
    route
}

/// It connects every client to the test's API server, whatever that asks for.
struct Proxy {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn cluster_behind_proxy() -> (Borrowed, Proxy) {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let (address, requests) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<String>>>::default());
    let (api_server, seen) = (cluster.plane.address(), requests.clone());
    let task = RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let seen = seen.clone();
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while client.read_line(&mut head).await? > "\r\n".len() {}
                seen.lock().unwrap().extend(Some(head).filter(|head| !head.is_empty()));
                let mut server = TcpStream::connect(api_server).await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    (cluster, Proxy { address, requests, _listener: AbortOnDropHandle::new(task) })
}
