//! Objects, and healthy clusters in the shapes that distributions and network plug-ins give them.

use serde_json::{Value, json};

fn split(list: &str) -> Vec<&str> {
    list.split_terminator(',').collect()
}

pub(super) trait With {
    /// Sets the value at a path of keys with `|` between them.
    fn with(self, path: &str, value: impl Into<Value>) -> Value;
}

impl With for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        *path.split('|').fold(&mut self, |place, key| &mut place[key]) = value.into();
        self
    }
}

pub(super) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"name": name, "namespace": namespace}),
        None => json!({"name": name}),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub(super) fn node(name: &str, blocks: &str) -> Value {
    object("v1", "Node", name, json!({"podCIDR": split(blocks).first(), "podCIDRs": split(blocks)}))
        .with("status|allocatable|pods", "110")
}

pub(super) fn node_at(name: &str, blocks: &str, addresses: &str) -> Value {
    let mut all: Vec<_> = split(addresses).iter().map(|it| json!({"type": "InternalIP", "address": it})).collect();
    all.push(json!({"type": "Hostname", "address": name}));
    node(name, blocks).with("status|addresses", all)
}

pub(super) fn annotated(node: Value, key: &str, value: &str) -> Value {
    node.with(&format!("metadata|annotations|{key}"), value)
}

pub(super) fn pod(name: &str, node: &str, addresses: &str) -> Value {
    let all: Vec<_> = split(addresses).iter().map(|it| json!({"ip": it})).collect();
    object("v1", "Pod", name, json!({"nodeName": node, "containers": [{"name": "main"}]}))
        .with("status", json!({"phase": "Running", "podIP": split(addresses).first(), "podIPs": all}))
}

/// A pod on the host's network.
pub(super) fn program(name: &str, node: &str, command: &str) -> Value {
    let containers = json!([{"name": "main", "command": command.split(' ').collect::<Vec<_>>()}]);
    pod(name, node, "192.0.2.1").with("spec|hostNetwork", true).with("spec|containers", containers)
}

pub(super) fn controller_manager(flags: &str) -> Value {
    program("kube-system/kube-controller-manager-a", "a", &format!("kube-controller-manager {flags}"))
}

pub(super) fn service(name: &str, addresses: &str) -> Value {
    object("v1", "Service", name, json!({"clusterIP": split(addresses)[0], "clusterIPs": split(addresses)}))
}

pub(super) fn service_cidr(ranges: &str) -> Value {
    object("networking.k8s.io/v1", "ServiceCIDR", "kubernetes", json!({"cidrs": split(ranges)}))
}

pub(super) fn cluster_cidr(name: &str, spec: Value) -> Value {
    object("networking.x-k8s.io/v1", "ClusterCIDR", name, spec)
}

pub(super) fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, Value::Null).with("data", data)
}

pub(super) fn flannel(network: &str) -> Value {
    let settings = json!({"Network": network, "Backend": {"Type": "vxlan"}});
    config_map("kube-flannel/kube-flannel-cfg", json!({"net-conf.json": format!("{settings:#}")}))
}

pub(super) fn kube_proxy(ranges: &str) -> Value {
    let settings = format!("kind: KubeProxyConfiguration\nclusterCIDR: {ranges:?}\ndetectLocalMode: \"\"\n");
    config_map("kube-system/kube-proxy", json!({"config.conf": settings}))
}

pub(super) fn kubeadm_config(pods: &str, services: &str, more: &str) -> Value {
    let settings = format!("networking:\n  podSubnet: {pods}\n  serviceSubnet: {services}\n{more}");
    config_map("kube-system/kubeadm-config", json!({"ClusterConfiguration": settings}))
}

pub(super) fn cilium_node(name: &str, blocks: &str) -> Value {
    object("cilium.io/v2", "CiliumNode", name, json!({"ipam": {"podCIDRs": split(blocks), "pools": {}}}))
}

pub(super) fn cilium_config(mode: &str, range: &str) -> Value {
    let data = json!({"ipam": mode, "cluster-pool-ipv4-cidr": range, "cluster-pool-ipv4-mask-size": "24", "enable-ipv6": "false"});
    config_map("kube-system/cilium-config", data)
}

pub(super) fn affinity(node: &str, block: &str) -> Value {
    let (name, spec) = (format!("{node}-{}", block.replace(['.', '/'], "-")), json!({"node": node, "cidr": block}));
    object("crd.projectcalico.org/v1", "BlockAffinity", &name, spec)
        .with("spec|state", "confirmed")
        .with("spec|deleted", "false")
}

pub(super) fn ip_pool(name: &str, range: &str) -> Value {
    object("crd.projectcalico.org/v1", "IPPool", name, json!({"cidr": range, "blockSize": 26, "nodeSelector": "all()"}))
}

/// Two nodes and a control plane, with no plug-in yet.
fn kubeadm_alone(services: &str) -> Vec<Value> {
    vec![
        node_at("a", "10.244.0.0/24", "172.18.0.2"),
        node_at("b", "10.244.1.0/24", "172.18.0.3"),
        controller_manager(&format!(
            "--allocate-node-cidrs=true --cluster-cidr=10.244.0.0/16 --controllers=*,bootstrapsigner --service-cluster-ip-range={services}"
        )),
        program("kube-system/kube-apiserver-a", "a", &format!("kube-apiserver --service-cluster-ip-range={services}")),
        program("kube-system/kube-proxy-x7k2p", "a", "kube-proxy --config=/var/lib/kube-proxy/config.conf"),
        kubeadm_config("10.244.0.0/16", services, ""),
        kube_proxy("10.244.0.0/16"),
        service("default/kubernetes", "10.96.0.1"),
        service("default/headless", "None"),
        service("default/headless-too", "None"),
    ]
}

fn kubeadm_and(more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    kubeadm_alone("10.96.0.0/12").into_iter().chain(more).collect()
}

pub(super) fn kubeadm() -> Vec<Value> {
    kubeadm_and([
        flannel("10.244.0.0/16"),
        pod("kube-system/coredns", "a", "10.244.0.2"),
        pod("default/web", "b", "10.244.1.2"),
        pod("default/done", "b", "10.244.1.2").with("status|phase", "Succeeded"),
        pod("default/evicted", "a", "10.244.1.2").with("status|phase", "Failed"),
        pod("default/leaving", "b", "10.244.1.2").with("metadata|deletionTimestamp", "2026-01-01T00:00:00Z"),
        pod("default/pending", "", "").with("status|phase", "Pending"),
    ])
}

pub(super) fn kind() -> Vec<Value> {
    let containers = json!([{"name": "kindnet-cni", "env": [{"name": "POD_SUBNET", "value": "10.244.0.0/16"}]}]);
    let kindnet = program("kube-system/kindnet-4fj2x", "a", "").with("spec|containers", containers);
    [kubeadm_alone("10.96.0.0/16"), vec![kindnet, service_cidr("10.96.0.0/16"), pod("default/web", "b", "10.244.1.2")]]
        .concat()
}

pub(super) fn k3s_server(node: Value, words: &[&str]) -> Value {
    let node = annotated(node, "flannel.alpha.coreos.com/backend-type", "vxlan");
    annotated(node, "k3s.io/node-args", &json!([&["server"], words].concat()).to_string())
}

pub(super) fn k3s() -> Vec<Value> {
    vec![
        k3s_server(node_at("a", "10.42.0.0/24", "192.168.1.20"), &["--token", "********"]),
        annotated(node_at("b", "10.42.1.0/24", "192.168.1.21"), "k3s.io/node-args", r#"["agent"]"#),
        pod("kube-system/svclb-traefik", "b", "10.42.1.3"),
        pod("kube-system/helm-install-traefik", "b", "10.42.1.3").with("status|phase", "Succeeded"),
        service("default/kubernetes", "10.43.0.1"),
    ]
}

/// With a second pod range of smaller blocks, and nodes whose IPv6 address is the first of their block.
pub(super) fn gke() -> Vec<Value> {
    let proxy = |node: &str| {
        let command = json!([
            "/bin/sh",
            "-c",
            "exec kube-proxy --cluster-cidr=10.8.0.0/14 --v=2 1>>/var/log/kube-proxy.log 2>&1"
        ]);
        program(&format!("kube-system/kube-proxy-{node}"), node, "")
            .with("spec|containers", json!([{"command": command}]))
    };
    vec![
        node_at("gke-a", "10.8.0.0/24,2001:db8:0:0:0:1::/112", "10.128.0.2,2001:db8:0:0:0:1::"),
        node_at("gke-b", "10.20.0.0/26,2001:db8:0:0:0:2::/112", "10.128.0.3,2001:db8:0:0:0:2::")
            .with("status|allocatable|pods", "32"),
        proxy("gke-a"),
        proxy("gke-b"),
        pod("kube-system/kube-dns", "gke-b", "10.20.0.5,2001:db8::2:0:5"),
        service("default/kubernetes", "34.118.224.1"),
    ]
}

/// Pods and nodes share the subnets, and a Fargate pod is its own node.
pub(super) fn eks() -> Vec<Value> {
    vec![
        node_at("ip-10-0-1-7", "", "10.0.1.7").with("status|allocatable|pods", "29"),
        node_at("fargate-ip-10-0-2-9", "", "10.0.2.9"),
        program("kube-system/aws-node-9zq4c", "ip-10-0-1-7", ""),
        config_map("kube-system/kube-proxy-config", json!({"config": "clusterCIDR: \"\"\nmode: iptables\n"})),
        pod("kube-system/coredns", "ip-10-0-1-7", "10.0.1.88"),
        pod("default/job", "fargate-ip-10-0-2-9", "10.0.2.9"),
        service("default/kubernetes", "172.20.0.1"),
        service_cidr("172.20.0.0/16"),
    ]
}

/// Its default range covers the Service range and the unused `podCIDR`s.
pub(super) fn cilium() -> Vec<Value> {
    kubeadm_and([
        program("kube-system/cilium-8wq2n", "a", "cilium-agent"),
        program("kube-system/cilium-t5r7b", "b", "cilium-agent"),
        cilium_config("cluster-pool", "10.0.0.0/8"),
        cilium_node("a", "10.0.0.0/24"),
        cilium_node("b", "10.0.1.0/24"),
        pod("default/web", "b", "10.0.1.77"),
    ])
}

/// One pod has borrowed its address, and two nodes compete for a block.
pub(super) fn calico() -> Vec<Value> {
    let mut cluster = kubeadm_and([
        program("calico-system/calico-node-p2d8s", "a", ""),
        program("calico-system/calico-node-x9k4m", "b", ""),
        ip_pool("default-ipv4-ippool", "192.168.0.0/16"),
        affinity("a", "192.168.77.0/26"),
        affinity("b", "192.168.201.64/26"),
        affinity("b", "192.168.9.128/26"),
        affinity("a", "192.168.9.128/26").with("spec|state", "pending"),
        affinity("gone", "192.168.77.0/26").with("spec|deleted", "true"),
        affinity("load-balancer", "198.51.100.0/26").with("spec|type", "virtual"),
        pod("default/web", "b", "192.168.201.66"),
        pod("default/borrower", "b", "192.168.77.9"),
    ]);
    for node in cluster.iter_mut().filter(|it| it["kind"] == "Node") {
        *node = annotated(node.take(), "projectcalico.org/IPv4Address", "172.18.0.2/16");
    }
    cluster.retain(|it| it["metadata"]["name"] != "kube-proxy");
    cluster.push(kube_proxy("192.168.0.0/16"));
    cluster
}

pub(super) fn ovn_node(name: &str, block: &str) -> Value {
    let subnets = json!({"default": [block], "tenant-blue": ["10.200.0.0/24"]});
    annotated(node(name, ""), "k8s.ovn.org/node-subnets", &subnets.to_string())
}

pub(super) fn ovn() -> Vec<Value> {
    vec![
        ovn_node("a", "10.128.0.0/23"),
        ovn_node("b", "10.128.2.0/23"),
        config_map("ovn-kubernetes/ovn-config", json!({"net_cidr": "10.128.0.0/14/23", "svc_cidr": "172.30.0.0/16"})),
        pod("default/web", "b", "10.128.2.5"),
    ]
}
