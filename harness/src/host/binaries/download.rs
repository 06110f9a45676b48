//! Fetching from each project's own releases, checked against the SHA-256 sums that it publishes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::Notify;
use super::cache::Staging;
use super::http::get;
use super::kind_versions::NEWEST_KIND;
use super::program::{Program, Wanted};
use super::version::Version;
use crate::host::proxy::without_credentials;
use crate::model::error::{Context, Error, Result};

const ETCD: &str = "v3.5.21";
const HELM: &str = "v3.19.0";

/// The base URL of each project's releases.
pub(super) struct Mirrors {
    pub kubernetes: String,
    pub etcd: String,
    pub kind: String,
    pub helm: String,
}

impl Mirrors {
    pub fn from_env() -> Self {
        let base = |variable, default: &str| {
            let url = std::env::var(variable).ok().filter(|url| !url.is_empty());
            url.as_deref().unwrap_or(default).trim_end_matches('/').to_owned()
        };
        Self {
            kubernetes: base("IPAMCHECK_KUBERNETES_MIRROR", "https://dl.k8s.io/release"),
            etcd: base("IPAMCHECK_ETCD_MIRROR", "https://github.com/etcd-io/etcd/releases/download"),
            kind: base("IPAMCHECK_KIND_MIRROR", "https://github.com/kubernetes-sigs/kind/releases/download"),
            helm: base("IPAMCHECK_HELM_MIRROR", "https://get.helm.sh"),
        }
    }

    /// The URLs of the download and of its sum.
    fn urls(&self, wanted: Wanted, notify: &Notify) -> Result<(String, String)> {
        let (os, arch) = platform();
        let beside = |url: String, suffix| (url.clone(), url + suffix);
        Ok(match wanted.program {
            Program::Etcd => {
                let folder = format!("{}/{ETCD}", self.etcd);
                (format!("{folder}/etcd-{ETCD}-{os}-{arch}.tar.gz"), format!("{folder}/SHA256SUMS"))
            }
            Program::Kind => beside(format!("{}/v{NEWEST_KIND}/kind-{os}-{arch}", self.kind), ".sha256sum"),
            Program::Helm => beside(format!("{}/helm-{HELM}-{os}-{arch}.tar.gz", self.helm), ".sha256sum"),
            Program::ApiServer | Program::ControllerManager | Program::Kubectl => {
                let (version, name) = (self.kubernetes_version(wanted, notify)?, wanted.program.name());
                beside(format!("{}/v{version}/bin/{os}/{arch}/{name}", self.kubernetes), ".sha256")
            }
        })
    }

    fn kubernetes_version(&self, Wanted { kubernetes, .. }: Wanted, notify: &Notify) -> Result<Version> {
        if let Some(patch) = kubernetes.patch {
            return Ok(Version(1, kubernetes.minor, patch));
        }
        let url = format!("{}/stable-{kubernetes}.txt", self.kubernetes);
        let version = Version::find_in(&get_text(&url, notify)?);
        version.ok_or_else(|| Error::environment(format!("{} names no version", without_credentials(&url))))
    }
}

/// The operating system and processor, by Go's names.
pub(super) fn platform() -> (&'static str, &'static str) {
    use std::env::consts::{ARCH, OS};
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    (if OS == "macos" { "darwin" } else { OS }, arch)
}

pub(super) fn fetch(mirrors: &Mirrors, wanted: Wanted, staging: &Staging<'_>, notify: &Notify) -> Result<()> {
    let (url, sums_url) = mirrors.urls(wanted, notify)?;
    let file_name = url.rsplit('/').next().unwrap_or_default();
    let published = sum_of(file_name, &get_text(&sums_url, notify)?).ok_or_else(|| {
        Error::environment(format!("{} has no SHA-256 sum for {file_name}", without_credentials(&sums_url)))
    })?;

    let shown = without_credentials(&url);
    notify(&format!("downloading {shown}"));
    let download = staging.dir.path().join("download");
    let actual = get(&url, notify, |body| Ok(save(body, &download, notify)?))?;
    if actual != published {
        let mismatch = format!("the SHA-256 sum of {shown} is {actual}, not the published {published}");
        return Err(Error::environment(mismatch));
    }

    let program = staging.dir.path().join(wanted.program.name());
    unpack(&download, url.ends_with(".tar.gz"), &program).cannot(format!("unpack {file_name}"))?;
    staging.install(wanted.program, &program)
}

/// Reads `sha256sum`'s format, or a bare sum.
fn sum_of(file_name: &str, sums: &str) -> Option<String> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64)?;
        let is_ours = words.next().is_none_or(|name| name.rsplit(['/', '*']).next() == Some(file_name));
        is_ours.then(|| sum.to_ascii_lowercase())
    })
}

fn get_text(url: &str, notify: &Notify) -> Result<String> {
    get(url, notify, |mut body| body.read_to_string())
}

/// Writes `body` to `path`, and returns its SHA-256 sum.
fn save(body: ureq::Body, path: &Path, notify: &Notify) -> io::Result<String> {
    let total = body.content_length().map(|bytes| format!(" of {}", bytes >> 20)).unwrap_or_default();
    let (mut body, mut file, mut hash) = (body.into_reader(), File::create(path)?, Sha256::new());
    let (mut buffer, mut received, mut last_reported) = (vec![0; 1 << 16], 0, Instant::now());
    loop {
        let length = body.read(&mut buffer)?;
        if length == 0 {
            return Ok(hex::encode(hash.finalize()));
        }
        file.write_all(&buffer[..length])?;
        hash.update(&buffer[..length]);
        received += length;
        if last_reported.elapsed() > Duration::from_secs(3) {
            notify(&format!("downloaded {}{total} MiB", received >> 20));
            last_reported = Instant::now();
        }
    }
}

/// Takes the download itself, or the file in it that has the same name as `program`.
fn unpack(download: &Path, is_archive: bool, program: &Path) -> io::Result<()> {
    let download = File::open(download)?;
    if !is_archive {
        return write_executable(program, download);
    }
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(download)).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.file_name() == program.file_name() {
            return write_executable(program, entry);
        }
    }
    Err(io::Error::other("the program is not in it"))
}

pub(super) fn write_executable(path: &Path, mut content: impl Read) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(path)?;
    io::copy(&mut content, &mut file)?;
    // A child that another thread is starting may hold a copy of this descriptor, and a file that is open for
    // writing cannot be run. The lock lasts exactly as long as any copy.
    file.lock()?;
    drop(file);
    File::open(path)?.lock_shared()
}
