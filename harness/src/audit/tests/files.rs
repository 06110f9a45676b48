//! The forms in which people save objects.

use rstest::rstest;

use super::clusters::*;
use super::*;

const OVERLAP: &str = "node 1 holds fd00::/64, which overlaps fd00::/63 of node no";
const YAML: &str = "\
apiVersion: v1
items:
- kind: Node
  metadata: {name: 1, annotations: {note: café 🙂}}
  spec: {podCIDR: 'fd00::/64'}
- kind: Node
  metadata:
    name: no
  spec:
    podCIDRs:
    - FD00:0::/63
kind: List
";
const ONE: &str =
    r#"{"metadata": {"name": "1", "annotations": {"a": "\ud83d\ude42"}}, "spec": {"podCIDR": "fd00::/64"}}"#;
const NO: &str = r#"{"metadata": {"name": "no"}, "spec": {"podCIDRs": ["fd00::/63"], "podCIDR": null}}"#;
const ALIASED: &str = "\
items:
- status: {spare: &held {podCIDRs: ['fd00::/63']}} # in a part that is passed over
  <<: {metadata: {name: no}}
  spec: {<<: *held}
---
items: &all [{metadata: {name: 1}, spec: {podCIDR: 'fd00::/64'}}]
";
const OTHERS: &str = "\
apiVersion: v1
items:
- {apiVersion: v1, kind: Secret, metadata: {name: cilium-config}, data: {ipam: eni}}
- {apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: no}, spec: {podCIDRs: 7}}
- {apiVersion: v1, kind: Event, type: Warning, metadata: {name: e}}
kind: List
";
const LOG: &str = "\
==== START logs for container a of pod b/c ====
{\"kind\": \"Node\", \"metadata\": {\"name\": \"logged\"}}
\t[ no line break follows==== END logs for container a of pod b/c ====
";

fn kyaml(padding: usize) -> String {
    let event =
        format!("{{\n    kind: \"Event\",\n    note: \"\\\n       {}\\n\\\n      \",\n  }}, ", "x".repeat(9000));
    let nodes = "{\n    kind: \"Node\",\n    metadata: {name: \"1\"},\n    spec: {podCIDR: \"fd00::/64\",},\n  }";
    format!(
        "---\n{{\n  apiVersion: \"v1\",\n  items: [{}{nodes}, {NO}],\n  kind: \"List\",\n}}\n",
        event.repeat(padding)
    )
}

fn event(r#type: &str, node: &Value) -> String {
    format!("{:#}\n", json!({"type": r#type, "object": node}))
}

fn read(bytes: &[u8]) -> Result<Audit> {
    audit_files(&[("nodes", bytes)], "nodes", &plain())
}

#[rstest]
#[case::yaml(YAML.into())]
#[case::aliases(ALIASED.into())]
#[case::raw_list(format!("{{\"kind\": \"NodeList\",\n\t\"items\": [{ONE}, {NO}]}}"))]
#[case::pages(format!(r#"{{"metadata": {{"continue": "x"}}, "items": [{ONE}]}} {{"metadata": {{"continue": ""}}, "items": [{NO}]}}"#))]
#[case::bare_list(format!("[{ONE}, {NO}]"))]
#[case::slurped_lists(format!(r#"[{{"items": [{ONE}]}}, {{"items": [{NO}]}}]"#))]
#[case::json_values_with_a_repeat(format!("{ONE}\n{NO}{NO}"))]
#[case::json_documents(format!("{NO} # one\n---\n{YAML}"))]
#[case::appended(format!("{OTHERS}{YAML}No resources found\n{NO}\n{}{OTHERS}", kyaml(0)))]
#[case::dump(format!("{{\"kind\": \"NodeList\", \"items\": [{ONE}]}}\n{LOG}{LOG}{OTHERS}{LOG}{NO}\nCluster info dumped to standard output\n"))]
#[case::pasted(format!("```yaml\n$ kubectl get nodes -o yaml\n{YAML}```\n"))]
#[case::long_yaml(format!("# {}\n{YAML}", "é🙂x".repeat(200_000)))]
#[case::long_json(format!("[{ONE}, {}{NO}]", " ".repeat(1_400_000)))]
fn a_list_means_the_same_however_it_was_saved(#[case] text: String) {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        windows.clone().into(),
        text.replace('\n', "\r").into(),
        text.into(),
    ] {
        let audit = read(&bytes).unwrap();
        assert_finds(&audit, &[OVERLAP]);
        assert_eq!(audit.nodes, 2);
    }
}

#[test]
fn kyaml_is_read_an_object_at_a_time() {
    let text = kyaml(2000);
    assert!(text.len() > 16 << 20);
    assert_finds(&read(text.as_bytes()).unwrap(), &[OVERLAP]);
}

#[test]
fn watch_events_are_played_to_their_end() {
    let (a, b) = (node("a", "10.0.0.0/24"), node("b", "10.0.0.0/24"));
    let play = |events: &[(&str, &Value)]| {
        read(events.iter().map(|it| event(it.0, it.1)).collect::<String>().as_bytes()).unwrap()
    };
    assert_finds(&play(&[("ADDED", &a), ("ADDED", &node("b", "")), ("DELETED", &a), ("MODIFIED", &b)]), &[]);
    assert_finds(&play(&[("ADDED", &a), ("BOOKMARK", &json!({"kind": "Node"})), ("ADDED", &b)]), &["the same block"]);
    assert_finds(
        &play(&[("ADDED", &a), ("ADDED", &b), ("DELETED", &a)]),
        &["warning: until it was deleted, node a held"],
    );
}

#[test]
fn of_two_states_of_an_object_the_later_counts() {
    let at = |version, block| node("a", block).with("metadata|resourceVersion", version);
    assert_eq!(audit(&[at("10", "10.0.0.0/24"), at("9", "")], "").blocks, 1);
}

/// As the API server lists them, and `cluster-info dump` and support bundles save them.
fn without_kinds(cluster: &[Value], kind: &str) -> Vec<Value> {
    let strip = |it: &Value| json!({"metadata": it["metadata"], "spec": it["spec"], "status": it["status"], "data": it["data"]});
    cluster.iter().filter(|it| it["kind"] == kind).map(strip).collect()
}

#[test]
fn a_folder_gives_what_one_list_gives() {
    let cluster = [kubeadm(), vec![pod("default/twin", "a", "10.244.1.2")]].concat();
    let list =
        |kind: &str| json!({"apiVersion": "v1", "items": without_kinds(&cluster, kind), "kind": format!("{kind}List")});
    let (nodes, services) = (json!(without_kinds(&cluster, "Node")).to_string(), list("Service").to_string());
    let (pods, config_maps) = (serde_yaml::to_string(&list("Pod")).unwrap(), list("ConfigMap").to_string());
    let files: [(&str, &[u8]); 9] = [
        ("cluster-resources/nodes.json", nodes.as_bytes()),
        ("cluster-resources/pods/all.YAML", pods.as_bytes()),
        ("cluster-resources/services/all.json", services.as_bytes()),
        ("cluster-resources/configmaps/all.json", config_maps.as_bytes()),
        ("cluster-resources/namespaces.json", br#"[{"metadata": {"name": "default"}, "spec": {"finalizers": []}}]"#),
        ("cluster-resources/storage-classes.json", br#"[{"metadata": {"name": "standard"}, "provisioner": "x"}]"#),
        ("cluster-resources/pvs-errors.json", br#"["forbidden"]"#),
        ("kube-system/coredns/logs.txt", b"\xff\xfe{"),
        ("host/odd.json", b"{\"a\": "),
    ];
    let (folder, whole) = (audit_files(&files, "", &plain()).unwrap(), audit(&cluster, ""));
    assert_says(&folder, "odd.json:1: the file is truncated");
    assert_eq!(whole.violations.len(), 2);
    assert_eq!(Audit { not_checked: whole.not_checked.clone(), ..folder }, whole);

    let cut: [(&str, &[u8]); 1] = [("nodes.json", &nodes.as_bytes()[..nodes.len() - 9])];
    assert!(audit_files(&cut, "", &plain()).unwrap_err().to_string().contains("nodes.json:1: the file is truncated"));
}

#[test]
fn a_redacted_block_is_not_checked_and_no_fault() {
    let audit = audit(&[node("a", "***HIDDEN***/24"), node("b", "10.0.0.0/24")], "");
    assert_finds(&audit, &[]);
    assert_says(&audit, "some nodes' blocks: the value is redacted");
}

#[rstest]
#[case("", "nodes: there is no node in it")]
#[case("apiVersion: v1\nitems: []\nkind: List", "there is no node in it")]
#[case("hello", "nodes:1: this is not a Kubernetes object")]
#[case("$ kubectl get nodes\nNAME STATUS\na Ready", "nodes:2: this is a table")]
#[case("Name:    a\r\nRoles:   <none>\r\nLabels:  a=b\r\n", "nodes:1: this is what `kubectl describe` prints")]
#[case(YAML.replace("kind: List\n", ""), "may be truncated")]
#[case(format!(r#"{{"metadata": {{"continue": "x"}}, "items": [{ONE}]}}"#), "this is one page of a longer list")]
#[case(format!("[{ONE},\n{}", &NO[..30]), "nodes:2: the file is truncated")]
#[case(YAML.replace("    name: no", "\tname: no"), "nodes:8: this line is indented with a tab")]
#[case(YAML.replace("name: no", "name: no\n    name: yes"), "nodes:6: a Node: in `metadata`, duplicate key `name`")]
#[case("{\"spec\": {},\n \"spec\": {}}", "duplicate key `spec`")]
#[case(YAML.replace("name: no", "name: 1"), "nodes:6: Node `1` is listed twice")]
#[case(YAML.replace("podCIDR: 'fd00::/64'", "podCIDRs: hunter2"), "nodes:3: Node `1`: in `spec`, expected a list")]
#[case(b"kind: List\n\x1f\x8b\x08\0\n", "nodes:2: this is not UTF-8 text")]
#[case("[".repeat(200), "nested more than 100 deep")]
#[case(format!("status: {}", "[".repeat(200) + &"]".repeat(200)), "nested more than 100 deep")]
#[case(format!("[\"{}", "x".repeat(20 << 20)), "one object is larger than 16 MiB")]
#[case((1..9).fold("a0: &a0 xxxxxxxx\n".to_owned(), |text, at| format!("{text}a{at}: &a{at} [{}]\n", format!("*a{}, ", at - 1).repeat(9))), "aliases expand")]
fn a_bad_list_is_refused_with_its_place_and_cause(#[case] bytes: impl AsRef<[u8]>, #[case] said: &str) {
    let error = read(bytes.as_ref()).unwrap_err().to_string();
    assert!(error.contains(said) && !error.contains("hunter2"), "{error}");
}
