//! Real kind clusters. `IPAMCHECK_NODE_IMAGE` names the node image.

use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};
use rstest::rstest;

use super::*;
use crate::cluster::Backend;
use crate::cluster::tests::start;

#[rstest]
#[case("ipv4", &["10.96.0.0/27"])]
#[case("ipv6", &["fd00:10:96::/123"])]
#[case("dual-stack", &["10.96.0.0/27", "fd00:10:96::/123"])]
#[case("ha", &["10.96.0.0/27", "fd00:10:96::/123"])]
#[tokio::test]
#[ignore = "boots a kind cluster"]
async fn a_cluster_has_no_nodes_survives_a_restart_and_leaves_nothing(#[case] config: &str, #[case] ranges: &[&str]) {
    let node_image = std::env::var("IPAMCHECK_NODE_IMAGE").ok();
    let kind = KindOptions { config: Some(config.into()), node_image, ..KindOptions::default() };
    let spec = ClusterSpec { backend: Backend::Kind, kubernetes: "1.34".into(), kind, ..ClusterSpec::default() };
    let cluster = start(spec).await.unwrap();
    assert_eq!(cluster.service_ranges, ranges);
    cluster.restart_api_server().await.unwrap();
    cluster.check_alive().await.unwrap();
    assert_eq!(Api::<Node>::all(cluster.client()).list(&ListParams::default()).await.unwrap().items, []);

    let logs = tempfile::tempdir().unwrap();
    cluster.save_logs(logs.path()).unwrap();
    let log = std::fs::read_to_string(logs.path().join("kind-control-plane.log")).unwrap();
    assert!(log.contains("Serving securely") && !log.contains("PRIVATE KEY"));

    let kind = cluster.pod_host().unwrap();
    let containers = kind.runtime.list(&kind.name);
    assert_ne!(containers.read_blocking().unwrap(), "");
    let mounts = ["inspect", "--format={{range .Mounts}}{{.Name}}{{end}}", &kind.first_node()];
    let volume = kind.runtime.command().args(mounts).read_blocking().unwrap();
    let volumes = kind.runtime.command().args(["volume", "ls", "--quiet"]);
    assert!(volumes.read_blocking().unwrap().lines().any(|it| it == volume.trim()));
    drop(cluster);
    assert!(!volumes.read_blocking().unwrap().contains(volume.trim()));
    assert_eq!(containers.read_blocking().unwrap(), "");
}
