//! Company networks, full disks, and the node image on the machines of CI. Every server here is the test's own.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use rstest::rstest;
use rustls::pki_types::PrivateKeyDer;
use sha2::{Digest, Sha256};

use crate::common::workplace::{Finished, Workplace, place};

const KIND: &str = "#!/bin/sh\necho kind v0.33.0\n";

/// A server on loopback, and the heads of the requests that it got.
struct Server {
    address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(serve: impl Fn(TcpStream, &Mutex<Vec<String>>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), heads: Arc::default() };
        let heads = server.heads.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| serve(stream, &heads)));
        server
    }

    /// Has kind, under a certificate that only `ca.pem` vouches for. Its first answer is 503.
    #[allow(deprecated, reason = "ring is the provider that the harness links")]
    fn mirror(place: &Workplace) -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        place.write("ca.pem", &issued.cert.pem());
        let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![issued.cert.der().clone()], key).unwrap());
        Self::start(move |stream, heads| {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream);
            let (head, mut heads) = (read_head(&mut stream), heads.lock().unwrap());
            let sum: String = Sha256::digest(KIND).iter().map(|byte| format!("{byte:02x}")).collect();
            let body = if head.contains(".sha256sum") { &sum } else { KIND };
            let status = if heads.is_empty() { 503 } else { 200 };
            heads.push(head);
            let _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        })
    }

    /// Leads every tunnel to `behind`.
    fn proxy(behind: SocketAddr) -> Self {
        Self::start(move |mut client, heads| {
            heads.lock().unwrap().push(read_head(&mut client));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(behind).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    to.shutdown(std::net::Shutdown::Write)
                });
            }
        })
    }

    fn seen(&self) -> String {
        self.heads.lock().unwrap().concat()
    }
}

fn read_head(stream: impl Read) -> String {
    BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .map(|it| it + "\n")
        .collect()
}

impl Workplace {
    /// Runs the command with these variables alone.
    fn run_in(&self, environment: &[(&str, &str)], line: &str, code: i32) -> Finished {
        let mut command = self.command(line);
        command.env_clear().env("IPAMCHECK_CACHE", "cache").envs(environment.iter().copied());
        Finished::of(&mut command, code)
    }
}

#[rstest]
fn a_download_trusts_the_company_s_authority_outlasts_a_503_and_keeps_its_password(place: Workplace) {
    let mirror = Server::mirror(&place);
    let url = format!("https://me:hunter2@{}", mirror.address);
    let environment = [("IPAMCHECK_KIND_MIRROR", &*url), ("SSL_CERT_FILE", "ca.pem")];
    let fetched = place.run_in(&environment, "fetch kind", 0);
    fetched.says(&["503", "trying again", "kind/0.33.0/kind"]);
    assert!(mirror.seen().contains("Basic bWU6aHVudGVyMg=="), "{}", mirror.seen());

    fs::remove_dir_all(place.path("cache")).unwrap();
    let refused = place.run_in(&environment[..1], "fetch kind", 3);
    refused.says(&["certificate"]);
    assert!(!(fetched.text + &refused.text).contains("hunter2"));
}

#[rstest]
#[case("example.com", true)]
#[case(",example.com, 127.0.0.0/8,", false)]
fn a_download_takes_the_proxy_unless_exempt(place: Workplace, #[case] exempt: &str, #[case] proxied: bool) {
    let mirror = Server::mirror(&place);
    let proxy = Server::proxy(mirror.address);
    let (url, proxy_url) = (format!("https://{}", mirror.address), format!("http://me:p%40ss@{}", proxy.address));
    let environment = [
        ("IPAMCHECK_KIND_MIRROR", &*url),
        ("SSL_CERT_FILE", "ca.pem"),
        ("HTTPS_PROXY", &proxy_url),
        ("NO_PROXY", exempt),
    ];
    place.run_in(&environment, "fetch kind", 0);
    assert_eq!(proxy.seen().contains("Basic bWU6cEBzcw=="), proxied, "{}", proxy.seen());
}

#[rstest]
fn the_node_image_makes_room_for_containers_under_cgroup_v2_alone(place: Workplace) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/kind-configs/node-image/nest-cgroups");
    let nest = || assert!(Command::new(script).arg(place.0.path()).status().unwrap().success());
    nest();
    assert!(!place.path("init").exists());
    place.write("cgroup.controllers", "cpu memory pids\n");
    place.write("cgroup.procs", "1\n7\n");
    nest();
    assert_eq!(place.read("init/cgroup.procs"), "1\n7\n");
    assert_eq!(place.read("cgroup.subtree_control"), "+cpu +memory +pids\n");
}

/// The API server is one that refuses everything, which shows that it was reached.
#[rstest]
#[case::loopback_is_exempt("127.0.0.1", "", "", false)]
#[case::from_the_environment("api.acme.invalid", "", "other.invalid,", true)]
#[case::proxy_url_overrules_no_proxy("127.0.0.1", "proxy-url", "*", true)]
fn a_cluster_is_reached_as_kubectl_reaches_it(
    place: Workplace,
    #[case] host: &str,
    #[case] field: &str,
    #[case] exempt: &str,
    #[case] proxied: bool,
) {
    let api_server = Server::start(|mut stream, heads| {
        heads.lock().unwrap().push(read_head(&mut stream));
        stream.write_all(b"HTTP/1.1 401 -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    });
    let proxy = Server::proxy(api_server.address);
    let proxy_url = format!("http://{}", proxy.address);
    let own = if field.is_empty() { String::new() } else { format!(", {field}: '{proxy_url}'") };
    let cluster = format!("{{server: 'http://{host}:{}'{own}}}", api_server.address.port());
    let context = "current-context: c, contexts: [{name: c, context: {cluster: c}}]";
    place.write("kubeconfig", &format!("{{{context}, clusters: [{{name: c, cluster: {cluster}}}]}}"));
    let environment = [("HTTPS_PROXY", &*proxy_url), ("HTTP_PROXY", &proxy_url), ("NO_PROXY", exempt)];
    place.run_in(&environment, "audit --kubeconfig kubeconfig", 3);
    assert!(api_server.seen().starts_with("GET /api"));
    assert_eq!(proxy.seen().starts_with(&format!("CONNECT {host}:")), proxied);
}

/// `TMPDIR` is a small file system in a mount namespace of the test's own. The target fills it, and exits.
#[cfg(target_os = "linux")]
#[rstest]
#[case::too_small_for_etcd("size=32m")]
#[case::out_of_inodes("nr_inodes=3")]
#[case::filled_in_a_scenario("size=160m")]
fn a_full_tmpdir_is_named_with_the_cure(place: Workplace, #[case] options: &str) {
    let unshared = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c"]).current_dir(place.0.path());
        command.arg(r#"mkdir -p small && mount -t tmpfs -o "$0" tmpfs small && TMPDIR=$PWD/small exec "$@""#);
        command.arg(options);
        command
    };
    if !unshared().arg("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this user may not make a mount namespace");
    }
    let head = "apiVersion: ipamcheck/v1, kind: Target, name: filler, profiles: [core]";
    place.write("target.yaml", &format!("{{{head}, command: [sh, -c, 'cat /dev/zero >$TMPDIR/zeros']}}"));
    let run = [crate::common::IPAMCHECK, "run", "--backend=local", "--target=target.yaml", "--scenario=new-node/ipv4"];
    Finished::of(unshared().args(run), 3).says(&["small is full", "set TMPDIR"]);
}
