//! The command's flags, exit codes and page.

use rstest::rstest;
use serde_json::{Value, json};

use crate::common::workplace::{Workplace, place};

const NODES: &str = "\
apiVersion: v1
items:
- {kind: Node, metadata: {name: a}, spec: {podCIDRs: [10.60.0.0/24]}}
- {kind: Node, metadata: {name: b}, spec: {podCIDRs: [10.60.1.0/24]}}
- {kind: Node, metadata: {name: c}}
kind: List
";

#[rstest]
#[case("--nodes nodes.yaml", 0, &["node c has no block", "not checked: blocks outside the pools", "3 nodes: 0 violations"])]
#[case("--nodes nodes.yaml --strict", 1, &["1 warning"])]
#[case("--nodes nodes.yaml services.yaml", 1, &["node b holds", "Service range", "cure: "])]
#[case("services.yaml nodes.yaml", 1, &["node b holds"])]
#[case("--nodes bare.yaml", 3, &["no block was found, so nothing was checked"])]
#[case("--nodes nodes.yaml --cluster-cidr 10.60.0.0/24", 1, &["node b holds 10.60.1.0/24, which lies in no pool", "100%"])]
#[case("--nodes nodes.yaml --service-cluster-ip-range 10.60.0.0/25", 1, &["node a holds", "Service range"])]
#[case("--nodes nodes.yaml --propose-mask 23", 1, &["nodes a, b share the new block 10.60.0.0/23", "2 nodes at risk"])]
#[case("--nodes nodes.yaml --propose-range 10.60.0.0/24 --propose-mask 8", 2, &["a /8 block is larger than the range"])]
#[case("--nodes nodes.yaml --propose-mask 64", 2, &["/64 is not a valid mask for IPv4"])]
#[case("--nodes nodes.yaml --cluster-cidr 10.60.1.0/22", 2, &["has host bits set; did you mean 10.60.0.0/22?"])]
#[case("--nodes nodes.yaml --watch", 2, &["cannot be used with"])]
#[case("--nodes absent.yaml", 2, &["absent.yaml: cannot read it"])]
#[case("--kubeconfig absent", 2, &["absent: failed to read"])]
fn the_exit_code_tells_a_violation_from_bad_usage(
    place: Workplace,
    #[case] arguments: &str,
    #[case] code: i32,
    #[case] parts: &[&str],
) {
    place.write("nodes.yaml", NODES);
    place.write("bare.yaml", "{kind: Node, metadata: {name: a}}");
    place.write("services.yaml", "{kind: ServiceCIDR, metadata: {name: s}, spec: {cidrs: [10.60.1.0/28]}}");
    place.run(&format!("audit {arguments}"), code).says(parts);
}

#[rstest]
fn a_broken_kubeconfig_is_not_quoted(place: Workplace) {
    place.write("kubeconfig", "users: [{user: {token: hunter2}\n");
    let refused = place.run("audit --kubeconfig kubeconfig", 2);
    assert!(refused.text.contains("not a kubeconfig") && !refused.text.contains("hunter2"), "{}", refused.text);
}

#[rstest]
fn the_page_maps_each_block_and_shows_nothing_but_names_and_addresses(place: Workplace) {
    let node = |name: &str, block: &str| json!({"kind": "Node", "metadata": {"name": name, "annotations": {"a": "hunter2"}}, "spec": {"podCIDR": block}});
    let mut items: Vec<_> =
        (0..5000).map(|it| node(&format!("n{it}"), &format!("10.{}.{}.0/24", it / 256, it % 256))).collect();
    let command = ["--token=hunter2", "--allocate-node-cidrs=true", "--cluster-cidr=10.0.0.0/8"];
    let metadata = |name| json!({"name": name, "namespace": "kube-system"});
    items.extend([
        node("<script>", "10.3.7.0/24"),
        json!({"kind": "Pod", "metadata": metadata("kube-controller-manager"), "spec": {"containers": [{"command": command}]}}),
        json!({"kind": "ConfigMap", "metadata": metadata("kube-proxy"), "data": {"config.conf": "clusterCIDR: hunter2"}}),
        json!({"kind": "Secret", "metadata": metadata("secret"), "data": {"a": "hunter2"}}),
    ]);
    place.write("all.json", &json!(items).to_string());
    let text = place.run("audit all.json --out map", 1).text;
    let [page, json] = ["map/audit.html", "map/audit.json"].map(|it| std::fs::read_to_string(place.path(it)).unwrap());
    let count = |class: &str| page.matches(&format!("<rect class=\"{class}\"")).count();
    assert_eq!((count("block"), count("overlap")), (4999, 1));
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script>"));
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["violations"][0]["nodes"], json!(["n775", "<script>"]));
    assert!([text, page, json].iter().all(|output| !output.contains("hunter2")));
}

#[rstest]
fn a_failed_audit_leaves_no_earlier_result(place: Workplace) {
    place.write("nodes.yaml", NODES);
    for failing in ["absent.yaml", "nodes.yaml --propose-mask 64", "nodes.yaml --target absent"] {
        place.run("audit nodes.yaml --out map", 0);
        place.run("audit map/audit.json --out map", 2).says(&["the result would replace this input"]);
        assert!(place.path("map/audit.json").exists());
        place.run(&format!("audit {failing} --out map"), 2);
        assert_eq!(std::fs::read_dir(place.path("map")).unwrap().count(), 0);
    }
}
