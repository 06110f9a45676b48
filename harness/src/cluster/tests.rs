//! The `local` back end, with real programs.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{Api, PostParams};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use serde_json::{Value, json};

use super::*;

fn spec(kubernetes: &str) -> ClusterSpec {
    ClusterSpec { kubernetes: kubernetes.into(), ..ClusterSpec::default() }
}

pub(super) async fn start(spec: ClusterSpec) -> Result<Cluster> {
    let notify: Notify = Arc::new(|line| eprintln!("{line}"));
    // Spawned, which proves that the future is Send.
    tokio::spawn(async move { Cluster::start(&spec, &notify).await }).await.unwrap()
}

/// Access as a new service account, which has no rights.
async fn as_service_account(cluster: &Cluster, dir: &RunDir) -> Access {
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), "kube-system");
    let account = serde_json::from_value(json!({"metadata": {"name": "nobody"}})).unwrap();
    accounts.create(&PostParams::default(), &account).await.unwrap();
    let request = http::Request::post("/api/v1/namespaces/kube-system/serviceaccounts/nobody/token");
    let reply: Value = cluster.client().request(request.body(br#"{"spec": {}}"#.into()).unwrap()).await.unwrap();
    Access::new(cluster.access.address, &cluster.access.ca_pem, json!({"token": reply["status"]["token"]}), dir)
        .unwrap()
}

#[rstest]
#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[case("1.34")]
#[ignore = "fetches another Kubernetes release"]
#[case("1.33")]
#[ignore = "fetches another Kubernetes release"]
#[case("1.31")]
#[ignore = "fetches another Kubernetes release"]
#[case("1.30")]
#[ignore = "fetches another Kubernetes release"]
#[case("1.25")]
#[tokio::test]
async fn a_cluster_enforces_rbac_survives_a_restart_and_leaves_nothing(#[case] kubernetes: &str) {
    let cluster = start(ClusterSpec { service_cidr_controller: true, ..spec(kubernetes) }).await.unwrap();
    assert!(cluster.access.get("/version").await.unwrap().contains(&cluster.facts.kubernetes));
    assert!(cluster.facts.kubernetes.starts_with(kubernetes));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(cluster.dir()), mode(&cluster.access.kubeconfig)), (0o700, 0o600));

    let scratch = RunDir::create(cluster.dir()).unwrap();
    let nobody = as_service_account(&cluster, &scratch).await;
    let refusal = nobody.get("/api/v1/nodes").await.unwrap_err().to_string();
    assert!(refusal.contains("system:serviceaccount:kube-system:nobody"), "{refusal}");

    cluster.restart_api_server().await.unwrap();
    cluster.access.get("/api/v1/namespaces/kube-system/serviceaccounts/nobody").await.unwrap();

    let logs = tempfile::tempdir().unwrap();
    cluster.save_logs(logs.path()).unwrap();
    let log = std::fs::read_to_string(logs.path().join("kube-apiserver.log")).unwrap();
    assert_eq!(log.matches("Serving securely").count(), 2);
    let tokens = std::fs::read_to_string(cluster.dir().join("tokens.csv")).unwrap();
    assert!(!log.contains(tokens.split(',').next().unwrap()));

    let (dir, address) = (cluster.dir().to_owned(), cluster.access.address);
    drop(cluster);
    assert!(!dir.exists());
    assert!(TcpStream::connect(address).is_err());
}

#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[tokio::test]
async fn a_watch_with_bookmarks_can_start_from_version_0_on_any_etcd() {
    let cluster = start(spec("1.34")).await.unwrap();
    let path = "/api/v1/namespaces?watch=true&resourceVersion=0&allowWatchBookmarks=true&timeoutSeconds=1";
    let events = cluster.access.get(path).await.unwrap();
    assert!(events.starts_with(r#"{"type":"ADDED""#), "{events}");
}

#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[tokio::test]
async fn an_api_server_that_dies_is_reported_with_its_log() {
    let spec = ClusterSpec { api_server_args: vec!["--no-such-flag".into()], ..spec("1.34") };
    let error = start(spec).await.err().unwrap().to_string();
    assert!(error.contains("kube-apiserver ended with exit code 1") && error.contains("--no-such-flag"), "{error}");
}

/// Go takes SIGABRT as it takes a panic: it prints one line, and then long stack traces.
#[rstest]
#[case(0, "etcd crashed: SIGABRT: abort\n")]
#[case(1, "kube-apiserver crashed: SIGABRT: abort\n")]
#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[tokio::test]
async fn a_crash_of_the_control_plane_is_quoted(#[case] process: usize, #[case] opening: &str) {
    let cluster = start(spec("1.34")).await.unwrap();
    kill(Pid::from_raw(cluster.process_ids()[process].cast_signed()), Signal::SIGABRT).unwrap();
    let is_running = || async { Err::<(), _>(crate::Error::environment("it still runs")) };
    let error =
        access::eventually("it crashes", || cluster.plane.check_alive(), is_running).await.unwrap_err().to_string();
    assert!(error.starts_with(opening), "{error}");
}

#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[tokio::test]
async fn the_death_of_an_api_server_is_known_as_soon_as_a_request_fails() {
    let cluster = start(spec("1.34")).await.unwrap();
    kill(Pid::from_raw(cluster.process_ids()[1].cast_signed()), Signal::SIGKILL).unwrap();
    while cluster.access.get("/version").await.is_ok() {}
    let error = cluster.check_alive().await.unwrap_err().to_string();
    assert!(error.starts_with("kube-apiserver ended with signal SIGKILL"), "{error}");
}
