//! Boots a kind cluster, or takes a turn on the one that a sibling test has booted.

use std::convert::Infallible;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::config::{Config, check_release};
use super::{KindCluster, RealNodes, Runtime};
use crate::checker::ClusterFacts;
use crate::cluster::access::Access;
use crate::cluster::run_dir::{RunDir, runs_root};
use crate::cluster::{Cluster, ClusterSpec, ControlPlane};
use crate::host::binaries::{Notify, Program, Version, obtain};
use crate::model::error::{Context, Error, Result};
use crate::spec::yaml::Source;

/// The file in a run folder that names its runtime and its kind cluster.
pub(in crate::cluster) const RECORD: &str = "kind-cluster";
/// The start of the name of a folder that holds the logs of a failed boot.
pub(in crate::cluster) const FAILED_BOOT: &str = "failed-boot-";
/// The error of a failed boot, so that sibling tests do not try again.
const BOOT_ERROR: &str = "boot-error";
/// The file that exists between turns, if the last one left the cluster empty.
pub(in crate::cluster) const REUSABLE: &str = "fit-for-reuse";
const KUBECONFIG: &str = "kind.kubeconfig";

/// Enough to pull a node image too.
const DEADLINE: Duration = Duration::from_mins(8);

pub(super) async fn start(spec: &ClusterSpec, notify: &Notify) -> Result<Cluster> {
    let config = Config::for_spec(spec)?;
    let release = config.release().map_or_else(|| spec.kubernetes.parse(), Ok)?;
    let text = serde_json::to_string_pretty(&config).cannot("write the kind configuration")?;
    let runtime = Runtime::detect().await?;
    let program = obtain(Program::Kind, release, &spec.sources, notify).await?.path;
    let mut dir = run_dir(spec, &text).await?;
    let kind = KindCluster { runtime, program, name: format!("ipamcheck-{}", dir.id()) };

    if let Ok(error) = std::fs::read_to_string(dir.path().join(BOOT_ERROR)) {
        return Err(Error::environment(error));
    }
    if std::fs::remove_file(dir.path().join(REUSABLE)).is_err() {
        notify(&format!("booting the kind cluster {} on {}", kind.name, runtime.name()));
        if let Err(error) = boot(&kind, &text, spec.kind.real_nodes, config.node_count(), &mut dir).await {
            let error = with_logs(with_ipv6_cure(error, runtime), &kind);
            dir.write(BOOT_ERROR, &error.to_string())?;
            return Err(error);
        }
    }
    let access = connect(&dir)?;
    access.ready(|| Ok(())).await?;
    let version = access.client.apiserver_version().await.cannot("ask the API server for its version")?.git_version;
    let found = Version::find_in(&version);
    found.map_or(Ok(()), |found| check_release(found, spec))?;
    let etcd = Version::find_in(&kind.etcd_image().await?).map(|version| version.to_string());
    let facts = ClusterFacts { kubernetes: found.map_or(version, |version| version.to_string()), etcd };
    let ranges = kind.manifest_value("kube-apiserver", "--service-cluster-ip-range=").await?;
    let service_ranges = ranges.split(',').map(String::from).collect();
    Ok(Cluster { plane: Box::new(kind), access, facts, service_ranges, dir })
}

async fn run_dir(spec: &ClusterSpec, config: &str) -> Result<RunDir> {
    let root = runs_root()?;
    let Some(sharing) = &spec.kind.sharing else { return RunDir::create(&root) };
    let mut hasher = DefaultHasher::new();
    (config, spec.kind.real_nodes, sharing).hash(&mut hasher);
    let (key, owner) = (format!("{:010x}", hasher.finish() >> 24), sharing.parent);
    let turn = tokio::task::spawn_blocking(move || RunDir::share(&root, &key, owner));
    turn.await.cannot("wait for the shared cluster")?
}

async fn boot(kind: &KindCluster, config: &str, real_nodes: RealNodes, count: usize, dir: &mut RunDir) -> Result<()> {
    if dir.path().join(RECORD).exists() {
        // A sibling test was killed, or left the cluster unusable.
        drop(kind.runtime.removal(&kind.name)?);
        let _ = std::fs::remove_file(dir.path().join(KUBECONFIG));
    }
    dir.write(RECORD, &format!("{} {}", kind.runtime.name(), kind.name))?;
    dir.attach(kind.runtime.removal(&kind.name)?);
    let create = kind.command(["create", "cluster"]).arg("--retain").deadline(DEADLINE);
    let create = create.arg("--config").arg(dir.write("kind.yaml", config)?);
    let turn = turn_to_make_the_network().await?;
    tokio::select! {
        created = create.arg("--kubeconfig").arg(dir.path().join(KUBECONFIG)).read() => created?,
        never = end_once_there_is_a_network(turn, kind.runtime) => match never {},
    };

    let access = connect(dir)?;
    access.ready(|| Ok(())).await?;
    real_nodes.arrange(kind, &access.client, count).await
}

/// All kind clusters share a network. On podman, all but one fail if several find it missing at once.
async fn turn_to_make_the_network() -> Result<File> {
    let path = runs_root()?.join("kind-network.lock");
    let lock = move || File::create(path).and_then(|file| file.lock().map(|()| file));
    tokio::task::spawn_blocking(lock).await.cannot("wait for kind's network")?.cannot("lock kind's network")
}

async fn end_once_there_is_a_network(turn: File, runtime: Runtime) -> Infallible {
    while runtime.command().args(["network", "inspect", "kind"]).read().await.is_err() {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    drop(turn);
    std::future::pending().await
}

/// Where the runtime has no IPv6, kind makes its network without, and keeps to that network ever after.
fn with_ipv6_cure(error: Error, runtime: Runtime) -> Error {
    match error.to_string().contains("failed to get IPv6 address") {
        true => error.help(format!(
            "turn IPv6 on where the containers run (net.ipv6.conf.all.disable_ipv6=0, and ip6tables), and then run \
             `{} network rm kind`; or pass --kind-config ipv4, which leaves the scenarios with IPv6 pods unsupported",
            runtime.name()
        )),
        false => error,
    }
}

/// Saves the nodes' logs where they outlast the cluster.
fn with_logs(error: Error, kind: &KindCluster) -> Error {
    let save = |to: &Path| std::fs::create_dir_all(to).is_ok() && kind.save_logs(to).is_ok();
    let has_nodes = kind.nodes().is_ok_and(|nodes| !nodes.is_empty());
    match runs_root().map(|root| root.join(format!("{FAILED_BOOT}{}", kind.name))) {
        Ok(logs) if has_nodes && save(&logs) => error.help(format!("the nodes' logs are in {}", logs.display())),
        _ => error
            .help("check the kind configuration, and that the node image can be pulled or name one with --node-image"),
    }
}

fn connect(dir: &RunDir) -> Result<Access> {
    let doing = "read the kubeconfig that kind wrote";
    let kubeconfig: Value = Source::read(&dir.path().join(KUBECONFIG))?.sole_document()?;
    let field = |name: &str| kubeconfig["clusters"][0]["cluster"][name].as_str().unwrap_or_default();
    let address = field("server").trim_start_matches("https://").parse().cannot(doing)?;
    let authority = BASE64_STANDARD.decode(field("certificate-authority-data")).cannot(doing)?;
    Access::new(address, &String::from_utf8_lossy(&authority), kubeconfig["users"][0]["user"].clone(), dir)
}
