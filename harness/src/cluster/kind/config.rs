//! Turns a built-in or a user's kind configuration into the one that is booted.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{REAL_NODE, RealNodes};
use crate::cluster::ClusterSpec;
use crate::host::binaries::{Release, Version};
use crate::model::cidr::Family;
use crate::model::error::{Error, Result};
use crate::spec::yaml::Source;

const BUILT_IN: [(&str, &str); 4] = [
    ("dual-stack", include_str!("../../../kind-configs/dual-stack.yaml")),
    ("ipv4", include_str!("../../../kind-configs/ipv4.yaml")),
    ("ipv6", include_str!("../../../kind-configs/ipv6.yaml")),
    ("ha", include_str!("../../../kind-configs/ha.yaml")),
];

/// kind's `Cluster` file. Fields that the harness does not touch pass through, for kind to check.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::cluster) struct Config {
    kind: ConfigKind,
    #[serde(default)]
    networking: Map<String, Value>,
    #[serde(default)]
    nodes: Vec<Map<String, Value>>,
    #[serde(default)]
    kubeadm_config_patches: Vec<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
enum ConfigKind {
    Cluster,
}

impl Config {
    pub fn for_spec(spec: &ClusterSpec) -> Result<Self> {
        let mut config = Self::load(spec.kind.config.as_deref().unwrap_or(Path::new(BUILT_IN[0].0)))?;
        if config.nodes.is_empty() {
            config.nodes.push(Map::from_iter([("role".into(), json!("control-plane"))]));
        }
        let asked: Release = spec.kubernetes.parse()?;
        for node in &mut config.nodes {
            let own = node.get("image").and_then(Value::as_str).map(String::from);
            let image = spec.kind.node_image.clone().or(own).or(asked.stock_image()).ok_or_else(|| {
                Error::usage(format!("ipamcheck knows of no kind image for Kubernetes {asked}"))
                    .help("name one with --node-image, or give the patch number too")
            })?;
            tagged_version(&image).map_or(Ok(()), |found| check_release(found, spec))?;
            node.insert("image".into(), json!(image));
        }

        // For IPv6 kind would take ::1, from which podman forwards no port.
        config.networking.entry("apiServerAddress").or_insert(json!("127.0.0.1"));

        let mut controller_manager = json!({"allocate-node-cidrs": "false"});
        if spec.kind.real_nodes != RealNodes::Ordinary {
            // DaemonSets would make pods for a scenario's nodes. These controllers would update the nodes, and
            // so hide a target's missing retries.
            config.networking.insert("disableDefaultCNI".into(), json!(true));
            config.networking.insert("kubeProxyMode".into(), json!("none"));
            // The harness makes the target's pods, since a scenario says when each is down.
            controller_manager["controllers"] =
                json!("*,bootstrapsigner,tokencleaner,-ttl,-nodelifecycle,-deployment,-daemonset,-statefulset");
        }
        if spec.kind.config.is_none() {
            config.keep_ipv6_to_services();
        }
        let is_worker = |node: &Map<String, Value>| node.get("role") == Some(&json!("worker"));
        if matches!(spec.kind.real_nodes, RealNodes::Removed | RealNodes::Parked { has_workers: false }) {
            config.nodes.retain(|node| !is_worker(node));
        }
        config.nodes.sort_by_key(is_worker);
        for (number, node) in config.nodes.iter_mut().enumerate() {
            // Its kubelet sets this whenever it registers.
            if let Some(labels) = node.entry("labels").or_insert(json!({})).as_object_mut() {
                labels.insert(REAL_NODE.into(), json!(number.to_string()));
            }
        }
        // A lone control plane needs no Leases, and would lose them on a loaded machine or when the API server restarts.
        let elects = (config.nodes.iter().filter(|node| !is_worker(node)).count() > 1).to_string();
        controller_manager["leader-elect"] = json!(elects);
        let patch = json!({
            "kind": "ClusterConfiguration",
            "apiServer": {"extraArgs": extra_args(&spec.api_server_args)},
            "controllerManager": {"extraArgs": controller_manager},
            "scheduler": {"extraArgs": {"leader-elect": elects}},
        });
        config.kubeadm_config_patches.push(patch.to_string());
        Ok(config)
    }

    /// Made-up nodes and Services can have IPv6 ranges where the container runtime has no IPv6.
    fn keep_ipv6_to_services(&mut self) {
        let networking = json!({"serviceSubnet": self.networking["serviceSubnet"]});
        self.kubeadm_config_patches.push(json!({"kind": "ClusterConfiguration", "networking": networking}).to_string());
        self.networking.insert("ipFamily".into(), json!("ipv4"));
        for field in ["podSubnet", "serviceSubnet"] {
            self.networking[field] = json!(self.networking[field].as_str().and_then(|it| it.split(',').next()));
        }
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The latest release that the images' tags name, which decides the kind that can boot them.
    pub fn release(&self) -> Option<Release> {
        let versions = self.nodes.iter().filter_map(|node| tagged_version(node["image"].as_str()?));
        versions.max().map(|Version(_, minor, patch)| Release { minor, patch: Some(patch) })
    }

    pub fn has(&self, family: Family) -> bool {
        match self.networking.get("ipFamily").and_then(Value::as_str) {
            Some("dual") => true,
            Some("ipv6") => family == Family::Ipv6,
            _ => family == Family::Ipv4,
        }
    }

    fn load(name: &Path) -> Result<Self> {
        let source = match BUILT_IN.iter().find(|(built_in, _)| name == Path::new(built_in)) {
            Some((name, text)) => Source::new(*name, text),
            None => Source::read(name).map_err(|error| {
                error
                    .help(format!("give --kind-config a file, or one of {}", BUILT_IN.map(|(name, _)| name).join(", ")))
            })?,
        };
        source.sole_document()
    }
}

pub(super) fn check_release(found: Version, spec: &ClusterSpec) -> Result<()> {
    let asked: Release = spec.kubernetes.parse()?;
    let mismatch = Error::usage(format!("the node image has Kubernetes {found}, but the run is for {asked}"));
    (found.1 == asked.minor)
        .then_some(())
        .ok_or(mismatch.help(format!("pass --kubernetes {found}, or another --node-image")))
}

/// The Kubernetes version in an image's tag, which kind's convention spells `v1.34.3`.
pub(super) fn tagged_version(image: &str) -> Option<Version> {
    Version::find_in(&format!("1.{}", image.split_once(":v1.")?.1))
}

/// Flags as kubeadm takes them: a map, in which the values of a repeated flag are joined.
fn extra_args(flags: &[String]) -> BTreeMap<&str, String> {
    let mut args = BTreeMap::<_, String>::new();
    for flag in flags {
        let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
        let joined = args.entry(name.trim_start_matches('-')).or_default();
        *joined = if joined.is_empty() { value.to_owned() } else { format!("{joined},{value}") };
    }
    args
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::ErrorKind;
    use crate::cluster::KindOptions;

    fn config(kind: KindOptions) -> Result<Config> {
        Config::for_spec(&ClusterSpec { kubernetes: "1.33".into(), kind, ..ClusterSpec::default() })
    }

    fn from_file(text: &str, node_image: Option<&str>) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let (path, node_image) = (Some(file.path().into()), node_image.map(String::from));
        config(KindOptions { config: path, node_image, real_nodes: RealNodes::Ordinary, ..KindOptions::default() })
    }

    fn images(config: &Config) -> Vec<&Value> {
        config.nodes.iter().map(|node| &node["image"]).collect()
    }

    #[rstest]
    #[case("ipv4", 1)]
    #[case("ipv6", 1)]
    #[case("dual-stack", 1)]
    #[case("ha", 3)]
    fn a_cluster_for_bare_nodes_has_no_workers_and_no_daemon_sets(#[case] name: &str, #[case] nodes: usize) {
        let config = config(KindOptions { config: Some(name.into()), ..KindOptions::default() }).unwrap();
        assert_eq!(images(&config), vec!["kindest/node:v1.33.7"; nodes]);
        assert_eq!(config.networking["kubeProxyMode"], "none");
        assert_eq!(config.networking["apiServerAddress"], "127.0.0.1");
    }

    #[test]
    fn the_default_asks_the_runtime_for_no_ipv6() {
        let config = config(KindOptions::default()).unwrap();
        assert!(!config.has(Family::Ipv6) && !json!(config.networking).to_string().contains("fd00"));
        assert!(config.kubeadm_config_patches.iter().any(|it| it.contains("10.96.0.0/27,fd00:10:96::/123")));
    }

    #[test]
    fn control_planes_are_numbered_first() {
        let config = from_file("{kind: Cluster, nodes: [{role: worker, labels: {a: b}}, {}]}", None).unwrap();
        let labels = Value::from_iter(config.nodes.iter().map(|node| node["labels"].clone()));
        assert_eq!(labels, json!([{REAL_NODE: "0"}, {"a": "b", REAL_NODE: "1"}]));
    }

    #[test]
    fn a_users_file_keeps_its_settings_and_loses_the_allocator() {
        let text = "{kind: Cluster, featureGates: {A: true}, nodes: [{image: mine}, {role: worker}]}";
        let config = from_file(text, None).unwrap();
        assert_eq!(images(&config), ["mine", "kindest/node:v1.33.7"]);
        assert_eq!(config.rest["featureGates"], json!({"A": true}));
        assert!(config.kubeadm_config_patches[0].contains(r#""allocate-node-cidrs":"false""#));
        assert_eq!(images(&from_file(text, Some("flag")).unwrap()), ["flag", "flag"]);
    }

    #[rstest]
    fn another_kind_of_file_is_a_usage_error(#[values("", "kind: Pod", "{kind: Cluster, nodes: 3}")] text: &str) {
        assert_eq!(from_file(text, None).unwrap_err().kind(), ErrorKind::Usage);
    }

    #[test]
    fn an_image_of_another_release_is_refused_before_the_boot() {
        let file = |image: &str| from_file(&format!("{{kind: Cluster, nodes: [{{image: '{image}'}}]}}"), None);
        assert!(file("kindest/node:v1.36.1").unwrap_err().to_string().contains("pass --kubernetes 1.36.1"));
        assert_eq!(file("kindest/node:v1.33.12@sha256:0").unwrap().release(), "1.33.12".parse().ok());
    }

    #[test]
    fn repeated_flags_are_joined() {
        let flags = ["--feature-gates=A=true", "--profiling", "--feature-gates=B=false"].map(String::from);
        assert_eq!(json!(extra_args(&flags)), json!({"feature-gates": "A=true,B=false", "profiling": "true"}));
    }
}
