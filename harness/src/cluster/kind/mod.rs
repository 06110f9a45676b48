//! The `kind` back end: a real cluster whose nodes are containers.

mod boot;
mod config;
mod node_reset;
mod real_nodes;
mod relay;
mod runtime;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;

pub(super) use self::boot::{FAILED_BOOT, RECORD, REUSABLE};
use self::config::Config;
pub(crate) use self::real_nodes::{REAL_NODE, RealNodes, mentions_parking};
pub(crate) use self::relay::{Arrival, GROUPS, Relay};
pub(crate) use self::runtime::Runtime;
use super::access::Access;
use super::{Cluster, ClusterAbilities, ClusterSpec, ControlPlane, Provider};
use crate::host::binaries::{Notify, Program};
use crate::host::machine::default_kind_jobs;
use crate::host::pki::Issued;
use crate::host::process::Invocation;
use crate::model::cidr::Family;
use crate::model::error::{Context, Error, Result};

/// The choices that only kind has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KindOptions {
    /// The name of a built-in configuration, or a file. Default: the families that a scenario's real nodes need.
    pub config: Option<PathBuf>,
    /// Default: the configuration's, or else kind's stock image.
    pub node_image: Option<String>,
    pub real_nodes: RealNodes,
    pub sharing: Option<Sharing>,
}

/// Sibling processes that take turns on one cluster, which lasts as long as their parent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sharing {
    parent: u32,
    /// What they install. Those who differ in it get different clusters.
    tenant: String,
    /// Which of their clusters.
    slot: usize,
}

impl Sharing {
    /// nextest runs each test as a process of its own.
    pub fn under_nextest(tenant: &str) -> Option<Self> {
        let slot =
            std::env::var("NEXTEST_TEST_GLOBAL_SLOT").map_or(0, |it| it.parse().unwrap_or(0)) % default_kind_jobs();
        std::env::var_os("NEXTEST_RUN_ID").map(|_| Self { parent: parent_id(), tenant: tenant.into(), slot })
    }
}

impl KindOptions {
    /// The built-in configuration with just these families.
    pub fn config_for(families: &[Family]) -> PathBuf {
        match families {
            [Family::Ipv4] => "ipv4".into(),
            [Family::Ipv6] => "ipv6".into(),
            _ => "dual-stack".into(),
        }
    }
}

pub(super) struct KindProvider;

impl Provider for KindProvider {
    fn abilities(&self) -> ClusterAbilities {
        let programs = &[Program::Kind, Program::Helm];
        ClusterAbilities { programs, runs_pods: true, runs_service_cidr_controller: true, ..Default::default() }
    }

    fn check(&self, spec: &ClusterSpec) -> Result<()> {
        Config::for_spec(spec).map(drop)
    }

    fn version(&self, spec: &ClusterSpec) -> Option<String> {
        config::tagged_version(spec.kind.node_image.as_ref()?).map(|version| version.to_string())
    }

    fn has_nodes_in(&self, spec: &ClusterSpec, family: Family) -> bool {
        Config::for_spec(spec).is_ok_and(|config| config.has(family))
    }

    fn start<'a>(&self, spec: &'a ClusterSpec, notify: &'a Notify) -> BoxFuture<'a, Result<Cluster>> {
        Box::pin(boot::start(spec, notify))
    }
}

/// A kind cluster that has been booted.
#[derive(Clone)]
pub(crate) struct KindCluster {
    runtime: Runtime,
    program: PathBuf,
    name: String,
}

impl KindCluster {
    /// Puts an image of the local runtime on every node.
    pub async fn load_image(&self, image: &str) -> Result<()> {
        let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
        let archive = scratch.path().join("image.tar");
        let saved = self.runtime.save(image, &archive).await;
        saved.map_err(|error| error.help(format!("build or pull {image} with {} first", self.runtime.name())))?;
        self.load_archive(&archive).await
    }

    /// Puts the images of a `docker save` archive on every node.
    pub async fn load_archive(&self, archive: &Path) -> Result<()> {
        self.command(["load", "image-archive"]).arg(archive).deadline(Duration::from_mins(10)).read().await.map(drop)
    }

    /// Packs a program of this machine as an image, and puts that on every node.
    pub async fn load_program(&self, image: &str, entrypoint: &[String]) -> Result<()> {
        const SCRIPTS: [(&str, &str); 2] = [
            ("pack-image.sh", include_str!("../../../kind-configs/pack-image.sh")),
            ("image-lib.sh", include_str!("../../../kind-configs/image-lib.sh")),
        ];
        if !cfg!(target_os = "linux") {
            return Err(Error::usage("only a Linux program can be packed as an image")
                .help(format!("build {image} with Docker, and list it as `name` under `localImages`")));
        }
        let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
        for (name, script) in SCRIPTS {
            std::fs::write(scratch.path().join(name), script).cannot(format!("write {name}"))?;
        }
        let archive = scratch.path().join("image.tar");
        let pack = Invocation::new("bash").arg(scratch.path().join(SCRIPTS[0].0)).args(entrypoint.first());
        pack.arg(image).arg(&archive).args(entrypoint.iter().skip(1)).read().await?;
        self.load_archive(&archive).await
    }

    /// Signals a container, named as in its pod's status.
    pub async fn signal(&self, node: &str, container: &str, signal: &str) -> Result<()> {
        let kill = self.shell(node, r#"ctr --namespace k8s.io tasks kill --signal "$1" "${2#*://}""#);
        kill.args([signal, container]).read().await.map(drop)
    }

    /// What pods expect the API server to show them. It is this cluster's alone, and ends with it.
    pub async fn api_server_certificate(&self) -> Result<Issued> {
        let (cert, key) = ("/etc/kubernetes/pki/apiserver.crt", "/etc/kubernetes/pki/apiserver.key");
        let (cert_pem, key_pem) = futures::try_join!(self.read_file(cert), self.read_file(key))?;
        Ok(Issued { cert_pem, key_pem })
    }

    /// Where a pod reaches the API server without the help of a Service.
    pub async fn in_cluster_api_address(&self) -> Result<SocketAddr> {
        let address = self.manifest_value("kube-apiserver", "--advertise-address=").await?;
        Ok((address.parse::<IpAddr>().cannot("read the API server's address")?, 6443).into())
    }

    /// An image that every node has, with a server and a client in it.
    pub async fn etcd_image(&self) -> Result<String> {
        self.manifest_value("etcd", "image: ").await
    }

    fn command(&self, subcommand: [&str; 2]) -> Invocation {
        let kind = Invocation::new(&self.program).env(runtime::PROVIDER, self.runtime.name());
        kind.args(subcommand).args(["--name", &self.name])
    }

    /// Runs `script` on a node. Further arguments become its `$1`, `$2` and so on.
    fn shell(&self, node: &str, script: &str) -> Invocation {
        self.runtime.command().args(["exec", node, "sh", "-c", script, "sh"])
    }

    fn nodes(&self) -> Result<Vec<String>> {
        Ok(self.runtime.list(&self.name).read_blocking()?.lines().map(String::from).collect())
    }

    fn first_node(&self) -> String {
        format!("{}-control-plane", self.name)
    }

    async fn read_file(&self, path: &str) -> Result<String> {
        self.runtime.command().args(["exec", &self.first_node(), "cat", path]).read().await
    }

    /// What follows `key` in the manifest of a part of the control plane.
    async fn manifest_value(&self, part: &str, key: &str) -> Result<String> {
        let path = format!("/etc/kubernetes/manifests/{part}.yaml");
        let manifest = self.read_file(&path).await?;
        let value = manifest.lines().find_map(|line| Some(line.split_once(key)?.1.trim().to_owned()));
        value.ok_or_else(|| Error::environment(format!("{path} on the kind node has no {key:?}")))
    }
}

impl ControlPlane for KindCluster {
    fn restart_api_server<'a>(&'a self, access: &'a Access) -> BoxFuture<'a, Result<()>> {
        // The kubelet starts it again.
        const KILL: &str = "pid=$(pidof kube-apiserver) && kill -KILL $pid && while kill -0 $pid; do sleep 0.05; done";
        Box::pin(async move {
            let nodes = self.nodes()?;
            let control_planes = nodes.iter().filter(|node| node.contains("-control-plane"));
            futures::future::try_join_all(control_planes.map(|node| self.shell(node, KILL).read())).await?;
            access.ready(|| Ok(())).await
        })
    }

    /// Its kubelet restarts any part of the control plane, so only a stopped node is fatal.
    fn check_alive(&self) -> Result<()> {
        let node = self.first_node();
        let running = self.runtime.command().args(["inspect", "--format={{.State.Running}}", &node]).read_blocking()?;
        if running.trim() == "true" { Ok(()) } else { Err(Error::environment(format!("the kind node {node} stopped"))) }
    }

    /// Writes a file for each node. `kind export logs` would need systemd and crictl on the node.
    fn save_logs(&self, to: &Path) -> Result<()> {
        const GATHER: &str = r#"{ "$1" logs --tail 2000 "$2"; "$1" exec "$2" sh -c "$3"; } >"$4" 2>&1; test -f "$4""#;
        const ON_NODE: &str = "journalctl --no-pager -n 2000 2>/dev/null; tail -n 2000 /var/log/containers/*.log";
        self.nodes()?.iter().try_for_each(|node| {
            let gather = Invocation::new("/bin/sh").args(["-c", GATHER, "sh", self.runtime.name(), node, ON_NODE]);
            let role = node.trim_start_matches(&self.name);
            gather.arg(to.join(format!("kind{role}.log"))).read_blocking().map(drop)
        })
    }

    fn pod_host(&self) -> Option<&KindCluster> {
        Some(self)
    }
}
