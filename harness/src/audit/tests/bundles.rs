//! Folders and archives, with all that else is in them.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use rstest::rstest;
use zip::write::SimpleFileOptions;

use super::clusters::*;
use super::*;

type Files<'a> = [(&'a str, &'a [u8])];

const NODES: &[u8] = b"apiVersion: v1
items:
- {kind: Node, metadata: {name: a}, spec: {podCIDR: 10.0.0.0/24}}
- {kind: Node, metadata: {name: b}, spec: {podCIDR: 10.0.0.0/24}}
kind: List
";
const OVERLAP: &str = "nodes a, b hold the same block";
const BUNDLE: [(&str, &[u8]); 10] = [
    ("monitoring/alerts.json", br#"{"status": "success", "data": {"alerts": []}}"#),
    ("monitoring/rules.json", br#"[{"spec": 7, "metadata": [], "kind": {}}, {"kind": "Pod", "count": 3}]"#),
    ("chart/templates/pod.yaml", b"kind: Pod\nmetadata:\n  name: {{ .Name }}\n{{- end }}"),
    ("._nodes.yaml", b"\0\x05\x16\x07"),
    ("describe.txt", b"Name:   a\nRoles:  none\nLabels: none\n"),
    ("audit.log", br#"{"kind": "Node", "metadata": {"name": "logged"}}"#),
    ("core", b"\x7fELF\0\xff"),
    ("empty.json", b""),
    ("../../outside.yaml", b"a: b"),
    ("kubectl/nodes", NODES),
];

fn tar(files: &Files<'_>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &Files<'_>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn read(bytes: &[u8]) -> Result<Audit> {
    audit_files(&[("bundle", bytes)], "bundle", &plain())
}

#[rstest]
#[case::tar(tar(&BUNDLE))]
#[case::tar_gz(gzip(&tar(&BUNDLE)))]
#[case::tar_xz(xz(&tar(&BUNDLE)))]
#[case::zip(zip(&BUNDLE))]
#[case::one_file(gzip(NODES))]
#[case::nested(zip(&[("inner.tgz", &gzip(&tar(&BUNDLE))), ("logs.zip", &zip(&[("a", b"b")]))]))]
fn a_bundle_is_read_packed_or_in_a_folder(#[case] bytes: Vec<u8>) {
    for audit in [read(&bytes), audit_files(&[("in/bundle", &bytes)], "in", &plain())].map(Result::unwrap) {
        assert_finds(&audit, &[OVERLAP]);
        assert_eq!((audit.nodes, audit.inconclusive), (2, false));
    }
}

#[test]
fn no_other_file_stops_a_folder() {
    let files: Vec<_> = BUNDLE.into_iter().filter(|it| !it.0.starts_with("../")).collect();
    assert_finds(&audit_files(&files, "", &plain()).unwrap(), &[OVERLAP]);
    let error = audit_files(&files[..files.len() - 1], "", &plain()).unwrap_err().to_string();
    assert!(error.contains("describe.txt is what `kubectl describe` prints"), "{error}");
}

#[test]
fn a_bad_file_of_pods_leaves_no_clean_result() {
    let (node, pods) = (node("a", "10.0.0.0/24").to_string(), format!("[{}, {{", pod("x/p", "a", "10.0.0.2")));
    let audit = read(&tar(&[("nodes.json", node.as_bytes()), ("pods.json", pods.as_bytes())])).unwrap();
    assert_says(&audit, "bundle/pods.json:1: the file is truncated");
    assert_eq!(audit.status(false), Status::Undecided);
}

fn cut(mut bytes: Vec<u8>, less: usize) -> Vec<u8> {
    bytes.truncate(bytes.len() - less);
    bytes
}

fn huge() -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path("big.json").unwrap();
    header.set_size(33 << 30);
    header.set_cksum();
    gzip(header.as_bytes())
}

#[rstest]
#[case::cut_in_the_checksum(cut(gzip(&tar(&BUNDLE)), 4), "cannot read it")]
#[case::cut_in_a_file(cut(tar(&[("nodes.yaml", NODES), ("pods.yaml", &[b'#'; 2000])]), 2000), "damaged or truncated")]
#[case::zip_without_index(cut(zip(&BUNDLE), 30), "damaged or truncated")]
#[case::bad_nodes(zip(&[("nodes.yaml", &cut(NODES.into(), 11))]), "bundle/nodes.yaml:1: this list has no `kind`")]
#[case::too_large(huge(), "larger than 32 GiB")]
#[case::packed_for_ever((0..9).fold(NODES.to_vec(), |bytes, _| gzip(&bytes)), "packed more than 6 times")]
fn a_bad_archive_is_refused(#[case] bytes: Vec<u8>, #[case] said: &str) {
    let error = read(&bytes).unwrap_err().to_string();
    assert!(error.contains(said), "{error}");
}

#[rstest]
#[case("Nodes", "v1")]
#[case("Node", "core/v1")]
#[case("Host", "")]
#[case("Pod", "v1")]
fn a_node_is_never_dropped_for_its_kind_in_silence(#[case] kind: &str, #[case] api_version: &str) {
    let odd = node("b", "10.0.0.0/24").with("kind", kind).with("apiVersion", api_version).to_string();
    let good = node("a", "10.0.0.0/24").to_string();
    let error = read(format!("{good}\n{odd}").as_bytes()).unwrap_err().to_string();
    assert!(error.contains("bundle:2: this looks like a Node"), "{error}");
    let among_others = read(&tar(&[("a.json", good.as_bytes()), ("b.json", odd.as_bytes())])).unwrap();
    assert_says(&among_others, "b.json:1: this looks like a Node");
    assert_eq!(among_others.status(false), Status::Undecided);
}

#[test]
fn a_custom_resource_that_looks_like_a_node_is_named() {
    let audit = audit(&[node("a", "10.0.0.0/24"), node("b", "10.0.0.0/24").with("apiVersion", "acme.example/v1")], "");
    assert_says(&audit, "looks like a Node, but has kind `Node` and apiVersion `acme.example/v1`");
}

#[test]
fn a_dump_of_an_old_kubectl_is_read() {
    let item = |name| json!({"name": name, "Spec": {"PodCIDR": "10.0.0.0/24"}, "Status": {"Addresses": []}});
    assert_finds(
        &read(json!({"selfLink": "/api/v1/nodes", "Items": [item("a"), item("b")]}).to_string().as_bytes()).unwrap(),
        &[OVERLAP],
    );
}

#[test]
fn a_dump_that_ends_in_a_log_is_audited_but_not_passed() {
    let audit =
        read(format!("{}\n==== START logs for container a of pod b/c ====\n", node("a", "10.0.0.0/24")).as_bytes())
            .unwrap();
    assert_says(&audit, "bundle:2: the file ends within this log");
    assert_eq!((audit.blocks, audit.status(false)), (1, Status::Undecided));
}
