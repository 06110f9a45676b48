//! Plans, before the cluster exists.

use rstest::rstest;

use super::clusters::*;
use super::*;

const KUBEADM: &str = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n";
const KIND: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes: [{role: control-plane}, {role: worker}, {role: worker}]\n";
const TALOS: &str = "version: v1alpha1\nmachine: {type: controlplane, token: hunter2, network: {hostname: cp, interfaces: [{addresses: [10.5.0.2/24]}]}}\n";

fn plan(text: &str) -> Audit {
    audit_files(&[("config", text.as_bytes())], "config", &plain()).unwrap()
}

#[rstest]
#[case::kubeadm(format!("{KUBEADM}networking: {{podSubnet: 10.244.0.0/16}}"), &[])]
#[case::one_block(format!("{KUBEADM}networking: {{podSubnet: 10.1.0.0/24}}"), &["warning: the range 10.1.0.0/24 (the config's podSubnet) holds only one node's block"])]
#[case::default_services(format!("{KUBEADM}networking: {{podSubnet: 10.100.0.0/16}}"), &["lies in the Service range 10.96.0.0/12 (kubeadm's default serviceSubnet)"])]
#[case::several_documents(
    format!("apiVersion: kubeadm.k8s.io/v1beta3\nkind: InitConfiguration\nlocalAPIEndpoint: {{advertiseAddress: 192.168.1.4}}\nnodeRegistration: {{name: cp}}\n---\n\
             {KUBEADM}networking: {{podSubnet: 192.168.0.0/16}}\n---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 500"),
    &["node cp (192.168.1.4) has its own address in the pod range", "a node allows 500 pods"]
)]
#[case::services_inside("cluster-cidr: 10.0.0.0/8".into(), &["warning: the Service range 10.43.0.0/16 lies in 10.0.0.0/8"])]
#[case::kind(KIND.into(), &[])]
#[case::kind_too_small(format!("{KIND}networking: {{podSubnet: 10.1.0.0/23}}"), &["violation: the range 10.1.0.0/23 (kind's podSubnet) holds only 2 nodes' blocks of /24, and at least 3 nodes are planned"])]
#[case::kind_with_another_plugin(format!("{KIND}networking: {{podSubnet: 10.1.0.0/23, disableDefaultCNI: true}}"), &["warning: the range 10.1.0.0/23"])]
#[case::kind_patched(
    format!("{KIND}networking: {{ipFamily: dual}}\nkubeadmConfigPatches:\n- |\n  kind: ClusterConfiguration\n  controllerManager: {{extraArgs: {{node-cidr-mask-size: '25'}}}}"),
    &["--node-cidr-mask-size is not allowed with two ranges"]
)]
#[case::k3s("cluster-cidr: [10.42.0.0/16, 'fd00::/104']\ntoken: hunter2\nkube-controller-manager-arg: --node-cidr-mask-size-ipv6=120".into(), &[])]
#[case::k3s_without_a_mask("cluster-cidr: 10.42.0.0/16,fd00::/104".into(), &["cannot hold a block of the default /64"])]
#[case::k3s_defaults("node-ip: 10.43.0.7\nnode-name: s1".into(), &["node s1 (10.43.0.7) has its own address in the Service range 10.43.0.0/16"])]
#[case::talos(format!("{TALOS}cluster: {{network: {{podSubnets: [10.244.0.0/16]}}}}"), &[])]
#[case::talos_over_the_nodes(format!("{TALOS}cluster: {{network: {{podSubnets: [10.0.0.0/12]}}}}"), &["node cp (10.5.0.2) has its own address in the pod range 10.0.0.0/12 (Talos' podSubnets)"])]
#[case::talos_patch("cluster: {network: {podSubnets: ['fd00::/40'], serviceSubnets: ['fd01::/112']}}".into(), &["has more than 65,536 blocks"])]
fn a_config_is_checked_as_a_plan(#[case] text: String, #[case] parts: &[&str]) {
    let audit = plan(&text);
    assert_finds(&audit, parts);
    assert_says(&audit, "a planned cluster: ");
    assert_eq!(audit.status(true) == Status::Success, parts.is_empty());
    assert!(!audit.to_string().contains("hunter2"));
}

#[test]
fn a_config_without_a_pod_range_is_no_clean_result() {
    assert_eq!(plan(KUBEADM).status(true), Status::Undecided);
}

#[test]
fn a_cluster_says_more_than_its_config() {
    let audit = plan(&format!("{KUBEADM}networking: {{podSubnet: 10.1.0.0/25}}\n---\n{}", node("a", "10.2.0.0/24")));
    assert_finds(&audit, &[]);
    assert_says(&audit, "an installer's config, since");
}
