//! The search order and the downloads, with small scripts as programs and a release server on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rstest::rstest;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::cache::Cache;
use super::download::{Mirrors, platform, write_executable};
use super::finder::Finder;
use super::program::Wanted;
use super::{Binary, Notify, Program, Sources, Version};
use crate::model::error::{ErrorKind, Result};

/// A machine with nothing installed, and a release server that has nothing published.
struct Machine {
    root: TempDir,
    finder: Finder,
    published: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    progress: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    fn new() -> Self {
        let (root, published) = (tempfile::tempdir().unwrap(), Arc::default());
        let url = serve(Arc::clone(&published));
        let finder = Finder {
            sources: Sources::default(),
            envtest_assets: Some(root.path().join("envtest")),
            cache: Cache { root: root.path().join("cache") },
            path: Some(root.path().join("path").into()),
            mirrors: Mirrors { kubernetes: url.clone(), etcd: url.clone(), kind: url.clone(), helm: url },
            releases_first: false,
            os: "linux",
        };
        Self { root, finder, published, progress: Arc::default() }
    }

    fn install(&self, path: &str, script: &[u8]) -> PathBuf {
        let path = self.root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        write_executable(&path, script).unwrap();
        path
    }

    fn publish(&self, path: &str, content: impl Into<Vec<u8>>) {
        let (os, arch) = platform();
        self.published.lock().unwrap().insert(path.replace("OS", os).replace("ARCH", arch), content.into());
    }

    fn publish_api_server(&self, content: &[u8]) {
        self.publish("/stable-1.34.txt", "v1.34.3");
        self.publish("/v1.34.3/bin/OS/ARCH/kube-apiserver", content);
        self.publish("/v1.34.3/bin/OS/ARCH/kube-apiserver.sha256", sha256(&printing("1.34.3")));
    }

    fn obtain(&self, program: Program) -> Result<Binary> {
        let progress = self.progress.clone();
        let notify: Notify = Arc::new(move |line| progress.lock().unwrap().push(line.to_owned()));
        self.finder.find_or_fetch(Wanted { program, kubernetes: "1.34".parse()? }, &notify)
    }

    fn downloads(&self) -> usize {
        self.progress.lock().unwrap().iter().filter(|line| line.starts_with("downloading")).count()
    }
}

fn serve(files: Arc<Mutex<HashMap<String, Vec<u8>>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let file = files.lock().unwrap().get(head[0].split(' ').nth(1).unwrap()).cloned();
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
                .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    url
}

fn printing(version: &str) -> Vec<u8> {
    format!("#!/bin/sh\necho v{version}\n").into()
}

fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

fn archive(path: &str, content: &[u8]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in [("README.md", &b"not the program"[..]), (path, content)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, Path::new(path), content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn each_place_wins_over_those_after_it() {
    let mut machine = Machine::new();
    std::fs::create_dir(machine.root.path().join("named")).unwrap();
    machine.finder.sources.bin_dir = Some(machine.root.path().join("named"));
    for folder in ["path", "cache/kube-apiserver/1.34.1", "envtest", "named"] {
        let path = machine.install(&format!("{folder}/kube-apiserver"), &printing("1.34.1"));
        assert_eq!(machine.obtain(Program::ApiServer).unwrap(), Binary { path, version: Version(1, 34, 1) });
    }
}

#[test]
fn other_versions_are_passed_over_and_offline_fetches_nothing() {
    let mut machine = Machine::new();
    machine.finder.sources.offline = true;
    machine.publish_api_server(&printing("1.34.3"));
    for folder in ["path", "cache/kube-apiserver/1.33.0", "envtest"] {
        machine.install(&format!("{folder}/kube-apiserver"), &printing("1.33.0"));
    }
    assert!(machine.obtain(Program::ApiServer).unwrap_err().to_string().contains("--offline forbids"));
    assert_eq!(machine.downloads(), 0);
}

#[test]
fn another_version_in_the_named_folder_is_a_usage_error() {
    let mut machine = Machine::new();
    machine.install("named/kube-apiserver", &printing("1.31.4"));
    machine.finder.sources.bin_dir = Some(machine.root.path().join("named"));
    let error = machine.obtain(Program::ApiServer).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().contains("--kubernetes 1.31.4"), "{error}");
}

#[rstest]
#[case::an_etcd_that_streams_lists(Program::Etcd, &[("cache/etcd/3.4.16", "3.4.16"), ("path", "3.5.16")])]
#[case::the_newest_kind(
    Program::Kind,
    &[("cache/kind/0.31.0", "0.31.0"), ("path", "0.32.0"), ("cache/kind/0.33.0", "0.33.0")],
)]
fn a_better_version_wins_wherever_it_is(#[case] program: Program, #[case] worst_first: &[(&str, &str)]) {
    let machine = Machine::new();
    for (folder, version) in worst_first {
        let path = machine.install(&format!("{folder}/{}", program.name()), &printing(version));
        assert_eq!(machine.obtain(program).unwrap().path, path);
    }
}

#[test]
fn runs_that_fetch_at_once_download_once() {
    let machine = Machine::new();
    machine.publish_api_server(&printing("1.34.3"));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(machine.obtain(Program::ApiServer).unwrap().version, Version(1, 34, 3)));
        }
    });
    assert_eq!(machine.downloads(), 1);
}

#[test]
fn a_download_with_the_wrong_sum_is_not_kept() {
    let machine = Machine::new();
    machine.publish_api_server(&printing("1.34.3 damaged"));
    assert!(machine.obtain(Program::ApiServer).unwrap_err().to_string().contains("not the published"));
    let left: Vec<_> = std::fs::read_dir(&machine.finder.cache.root).unwrap().flatten().collect();
    assert_eq!(left.iter().map(std::fs::DirEntry::file_name).collect::<Vec<_>>(), ["lock"]);
}

#[rstest]
#[case(Program::Etcd, "/v3.5.21/etcd-v3.5.21-OS-ARCH.tar.gz", "/v3.5.21/SHA256SUMS")]
#[case(Program::Helm, "/helm-v3.19.0-OS-ARCH.tar.gz", "/helm-v3.19.0-OS-ARCH.tar.gz.sha256sum")]
fn a_program_is_taken_out_of_its_archive(#[case] program: Program, #[case] url: &str, #[case] sums_url: &str) {
    let machine = Machine::new();
    let archive = archive(&format!("folder/{}", program.name()), &printing("3.99.0"));
    let (os, arch) = platform();
    let name = url.rsplit('/').next().unwrap().replace("OS", os).replace("ARCH", arch);
    machine.publish(sums_url, format!("{}  other.zip\n{}  {name}\n", sha256(b""), sha256(&archive)));
    machine.publish(url, archive);
    assert_eq!(machine.obtain(program).unwrap().version, Version(3, 99, 0));
}

#[test]
fn the_release_is_tried_after_conda_and_both_failures_are_told() {
    let machine = Machine::new();
    machine.install("path/mamba", b"#!/bin/sh\necho no such package >&2\nexit 1\n");
    let error = machine.obtain(Program::ApiServer).unwrap_err().to_string();
    assert!(error.contains("no such package") && error.contains("stable-1.34.txt"), "{error}");

    machine.publish_api_server(&printing("1.34.3"));
    assert_eq!(machine.obtain(Program::ApiServer).unwrap().version, Version(1, 34, 3));
}

#[test]
fn on_github_the_release_is_tried_before_conda() {
    let mut machine = Machine::new();
    machine.finder.releases_first = true;
    machine.install("path/conda", b"#!/bin/sh\nexit 1\n");
    machine.publish_api_server(&printing("1.34.3"));
    machine.obtain(Program::ApiServer).unwrap();
    assert!(!machine.progress.lock().unwrap().concat().contains("conda-forge"));
}

#[rstest]
#[case("1.34", "0.26.0", Some("kind 0.27.0 or later (for Kubernetes 1.34)"))]
#[case("1.34", "0.27.0", None)]
#[case("1.35", "0.31.0", None)]
#[case("1.34.11", "0.31.0", Some("kind 0.32.0 or later"))]
#[case("1.36", "0.31.0", Some("kind 0.32.0 or later"))]
#[case("1.37", "0.31.0", Some("kind 0.32.0 or later"))]
#[case("1.37", "0.32.0", None)]
fn a_kind_that_does_not_fit_is_refused(#[case] kubernetes: &str, #[case] kind: &str, #[case] needed: Option<&str>) {
    let mut machine = Machine::new();
    machine.finder.sources.bin_dir = machine.install("named/kind", &printing(kind)).parent().map(Into::into);
    let wanted = Wanted { program: Program::Kind, kubernetes: kubernetes.parse().unwrap() };
    assert!(wanted.accepts(super::kind_versions::NEWEST_KIND));
    match (machine.finder.find(wanted), needed) {
        (Err(error), Some(needed)) => assert!(error.to_string().contains(needed), "{error}"),
        (found, _) => assert!(found.unwrap().is_some() && needed.is_none()),
    }
}

#[rstest]
fn macos_is_told_at_once_that_it_has_no_control_plane(#[values(Program::Etcd, Program::ApiServer)] program: Program) {
    let mut machine = Machine::new();
    machine.finder.os = "macos";
    let error = machine.obtain(program).unwrap_err();
    assert!(error.kind() == ErrorKind::Usage && error.to_string().contains("--backend kind"), "{error}");
    assert_eq!(*machine.progress.lock().unwrap(), [""; 0]);
    machine.install("path/kind", &printing("0.33.0"));
    machine.obtain(Program::Kind).unwrap();
}
