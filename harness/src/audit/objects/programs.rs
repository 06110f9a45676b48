//! Reads settings from system pods.

use serde_json::Value;

use super::Object;
use super::flags::Flags;
use super::object::Section::Spec;
use super::values::{FactsBuilder, is_false, is_true, text};
use crate::audit::plugins::{CALICO, Evidence, Ipam, KUBE_ROUTER, NOT_AGENTS, PLUGINS, POD_CIDRS};
use crate::audit::statement::{Authority, Consumer, Sign, Statement, Trait};
use crate::model::settings::items;

/// A pod's containers.
struct Program(Value);

impl Program {
    fn flags(&self) -> Flags {
        let words = items(&self.0).flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
        Flags::of(&words.map(text).collect::<Vec<_>>())
    }

    fn variable(&self, name: &str) -> Option<String> {
        items(&self.0).flat_map(|it| items(&it["env"])).find(|it| it["name"] == name).map(|it| text(&it["value"]))
    }
}

pub(super) fn read(object: &Object<'_>, namespace: &str, name: &str, node: &str, facts: &mut FactsBuilder) {
    let program = || Program(object.get(Spec, "containers").unwrap_or_default());
    if !node.is_empty() && !NOT_AGENTS.iter().any(|word| name.contains(word)) {
        agent(object, name, node, program, facts);
    }
    // Elsewhere, such pods are the control planes of other clusters.
    if namespace != "kube-system" && !namespace.contains("cloud-controller") {
        return;
    }
    if name.starts_with("kube-controller-manager") {
        let flags = program().flags();
        if !flags.0.is_empty() {
            flags.record_manager("kube-controller-manager", Authority::Running, facts);
        }
        let source = "kube-controller-manager's --service-cluster-ip-range";
        facts.service_ranges(Authority::Secondhand, source, flags.get("service-cluster-ip-range"));
        if !matches!(flags.get("cloud-provider"), "" | "external") && makes_routes(&flags) {
            facts.has(Trait::CloudRoutes);
        }
    } else if name.contains("cloud-controller-manager") {
        let (program, flags) = (program(), program().flags());
        let is_off = program.variable("HCLOUD_NETWORK_ROUTES_ENABLED").is_some_and(|it| is_false(&it));
        if makes_routes(&flags) && !is_off {
            facts.has(Trait::CloudRoutes);
            facts.expects(Consumer::CloudRoutes, "the cloud controller's --cluster-cidr", flags.get("cluster-cidr"));
        }
    } else if name.starts_with("kube-apiserver") {
        let source = "kube-apiserver's --service-cluster-ip-range";
        facts.service_ranges(Authority::Running, source, program().flags().get("service-cluster-ip-range"));
    } else if name.starts_with("kube-proxy-") {
        let flags = program().flags();
        facts.has(Trait::KubeProxyRuns);
        // GKE gives every kube-proxy the first pod range, whichever its node's block is from.
        if name.starts_with("kube-proxy-gke-") {
            facts.expects(Consumer::GkeProxy, "kube-proxy's --cluster-cidr", flags.get("cluster-cidr"));
        } else if flags.get("config").is_empty() {
            let (mode, range) = (flags.get("detect-local-mode"), flags.get("cluster-cidr"));
            kube_proxy(mode, "kube-proxy's --cluster-cidr", range, facts);
        }
    } else if name.starts_with("kindnet-") {
        facts.expects(Consumer::Kindnet, "kindnet's POD_SUBNET", &program().variable("POD_SUBNET").unwrap_or_default());
    }
}

/// `mode` is how it tells pods from other clients.
pub(super) fn kube_proxy(mode: &str, source: &str, range: &str, facts: &mut FactsBuilder) {
    match mode {
        "" | "ClusterCIDR" => facts.expects(Consumer::KubeProxy, source, range),
        "NodeCIDR" => facts.has(Trait::KubeProxyUsesPodCidrs),
        _ => {}
    }
}

fn makes_routes(flags: &Flags) -> bool {
    is_true(flags.get("allocate-node-cidrs")) && !is_false(flags.get("configure-cloud-routes"))
}

fn agent(object: &Object<'_>, name: &str, node: &str, program: impl Fn() -> Program, facts: &mut FactsBuilder) {
    let name = name.strip_prefix("rke2-").unwrap_or(name);
    let plugin = PLUGINS.iter().find(|it| it.agents.iter().any(|start| name.starts_with(start))).map(|it| it.name);
    // Every plug-in installs itself there, so one that we do not know shows too.
    let installs_a_plugin = || object.raw(Spec, "volumes").is_some_and(|it| it.get().contains("cni/net.d"));
    if plugin.is_some() || installs_a_plugin() {
        facts.state(Statement::Sign(Sign { plugin, evidence: Evidence::Running, node: node.into() }));
    }
    match plugin {
        Some(CALICO) if program().variable("USE_POD_CIDR").is_some_and(|it| is_true(&it)) => {
            facts.state(Statement::Mode(CALICO, Authority::Running, POD_CIDRS));
        }
        Some(KUBE_ROUTER) if ["run-router", "enable-cni"].iter().any(|it| is_false(program().flags().get(it))) => {
            facts.state(Statement::Mode(KUBE_ROUTER, Authority::Running, Ipam::Chained));
        }
        _ => {}
    }
}
