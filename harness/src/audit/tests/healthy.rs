//! Healthy clusters raise nothing, whichever of their kinds were saved.

use rstest::rstest;

use super::clusters::*;
use super::*;

#[rstest]
fn no_choice_of_kinds_gives_a_finding(
    #[values(kubeadm(), kind(), k3s(), gke(), eks(), cilium(), calico(), ovn())] cluster: Vec<Value>,
) {
    let kinds = finding::distinct(cluster.iter().map(|it| it["kind"].as_str().unwrap()).filter(|&it| it != "Node"));
    for choice in 0..1 << kinds.len() {
        let is_saved =
            |it: &&Value| kinds.iter().position(|kind| it["kind"] == *kind).is_none_or(|at| choice >> at & 1 == 1);
        assert_finds(&audit(&cluster.iter().filter(is_saved).cloned().collect::<Vec<_>>(), ""), &[]);
    }
    assert_eq!(audit(&cluster, "").status(true), Status::Success);
}

#[rstest]
#[case(kubeadm(), "kube-controller-manager 10.244.0.0/16 /24 2", "10.96.0.0/12")]
#[case(k3s(), "k3s's default --cluster-cidr 10.42.0.0/16 /24 2", "10.43.0.0/16")]
#[case(cilium(), "Cilium's cluster-pool 10.0.0.0/8 /24 4098", "10.96.0.0/12")]
#[case(calico(), "IPPool default-ipv4-ippool 192.168.0.0/16 /26 3", "10.96.0.0/12")]
#[case(ovn(), "ovn-config's net_cidr 10.128.0.0/14 /23 2", "172.30.0.0/16")]
#[case(
    vec![node("a", "10.1.0.0/25"), kubeadm_config("10.1.0.0/16", "10.2.0.0/16", "controllerManager:\n  extraArgs:\n  - {name: node-cidr-mask-size, value: '25'}")],
    "kubeadm-config's podSubnet 10.1.0.0/16 /25 1",
    "10.2.0.0/16"
)]
#[case(
    vec![k3s_server(node("a", "10.1.0.0/22"), &["--cluster-cidr", "10.1.0.0/16", "--service-cidr", "10.2.0.0/16", "--kube-controller-manager-arg", "node-cidr-mask-size=22"])],
    "k3s's --cluster-cidr 10.1.0.0/16 /22 1",
    "10.2.0.0/16"
)]
fn ranges_and_masks_are_found_without_flags(#[case] cluster: Vec<Value>, #[case] pool: &str, #[case] services: &str) {
    let audit = audit(&cluster, "");
    let pools: Vec<_> =
        audit.pools.iter().map(|it| format!("{} {} /{} {}", it.name, it.range, it.mask, it.used)).collect();
    assert_eq!((pools, audit.service_ranges), (vec![pool.to_owned()], cidrs(services)));
}

#[test]
fn a_default_that_the_cluster_contradicts_is_not_held_against_it() {
    let audit = audit(&[k3s_server(node("a", "10.7.0.0/24"), &[]), service("default/kubernetes", "10.8.0.1")], "");
    assert_finds(&audit, &[]);
    assert_says(&audit, "no pool is known");
}

#[test]
fn what_is_missing_is_named_with_the_command_that_adds_it() {
    let nodes = audit(&[node("a", "10.0.0.0/24")], "");
    for resources in ["pods -A", "services -A", "configmaps -A", "events -A", "servicecidrs"] {
        assert_says(&nodes, &format!("add `kubectl get {resources} -o json`"));
    }
    let no_complaint = object("v1", "Event", "default/web.1", Value::Null).with("reason", "Pulled");
    assert_eq!(audit(&[kubeadm(), vec![no_complaint]].concat(), "").not_checked, [""; 0]);

    assert_says(&audit(&cilium(), ""), "kube-proxy's clusterCIDR 10.244.0.0/16 does not cover the plug-in's blocks");
    assert_says(&audit(&kubeadm()[1..], ""), "some pods against their nodes' blocks: node a is gone");
    let dump: Vec<_> = calico().into_iter().filter(|it| it["apiVersion"] == "v1").collect();
    assert_says(&audit(&dump, ""), "add `kubectl get blockaffinities.crd.projectcalico.org,");
}

#[test]
fn without_a_block_there_is_no_clean_result() {
    let nodes = audit(&[node_at("a", "", "10.1.0.4"), node_at("b", "", "10.1.0.5")], "");
    assert_finds(&nodes, &[]);
    assert_eq!(
        (nodes.summary().as_str(), nodes.status(true)),
        ("2 nodes: no block was found, so nothing was checked", Status::Undecided)
    );
    assert!(!audit(&eks(), "").to_string().contains("0 violations"));
}
