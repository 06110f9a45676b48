//! The `local` back end: etcd and kube-apiserver as child processes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::future::BoxFuture;
use serde_json::json;

use super::access::{Access, eventually};
use super::run_dir::{RunDir, runs_root};
use super::{Cluster, ClusterAbilities, ClusterSpec, ControlPlane, Provider};
use crate::checker::ClusterFacts;
use crate::host::binaries::{Binary, Notify, Program, Release, etcd_streams_lists, obtain};
use crate::host::logs;
use crate::host::machine::{MIB, check_tmpdir, explain_full_tmpdir};
use crate::host::pki::{self, Authority};
use crate::host::process::{Child, Invocation, Port, free_port};
use crate::model::error::{Context, Error, Result};

/// Tiny, so that a scenario can fill them.
const SERVICE_RANGES: [&str; 2] = ["10.96.0.0/27", "fd00:10:96::/123"];

/// etcd reserves two files of 61 MiB for its write-ahead log.
const ETCD_FILES: u64 = 128 * MIB;

const FIRST_TO_STREAM_LISTS: u32 = 32;

// Sockets in the private run folder, so that other users cannot reach etcd. It insists on the form host:port.
const ETCD_CLIENT_URL: &str = "unix://etcd-client:0";
const ETCD_PEER_URL: &str = "unix://etcd-peer:0";

pub(super) struct LocalProvider;

impl Provider for LocalProvider {
    fn abilities(&self) -> ClusterAbilities {
        let programs = &[Program::ApiServer, Program::Etcd];
        ClusterAbilities { programs, is_light: true, restores_etcd: true, ..Default::default() }
    }

    fn check(&self, _: &ClusterSpec) -> Result<()> {
        Program::ApiServer.check_runs_on(std::env::consts::OS)
    }

    fn start<'a>(&self, spec: &'a ClusterSpec, notify: &'a Notify) -> BoxFuture<'a, Result<Cluster>> {
        Box::pin(start(spec, notify))
    }
}

struct Local {
    dir: PathBuf,
    etcd: Binary,
    api_server: Binary,
    api_server_args: Vec<String>,
    running: Mutex<Vec<(Program, Child)>>,
    port: Port,
    _log_cap: std::sync::mpsc::Sender<()>,
}

async fn start(spec: &ClusterSpec, notify: &Notify) -> Result<Cluster> {
    let release = spec.kubernetes.parse()?;
    check_tmpdir(ETCD_FILES)?;
    let api_server = obtain(Program::ApiServer, release, &spec.sources, notify).await?;
    let etcd = obtain(Program::Etcd, release, &spec.sources, notify).await?;
    let facts = ClusterFacts { kubernetes: api_server.version.to_string(), etcd: Some(etcd.version.to_string()) };

    let dir = RunDir::create(&runs_root()?)?;
    let port = free_port()?;
    let access = issue_credentials(&port, &dir)?;
    let mut api_server_args = api_server_args(&port);
    if release.minor >= FIRST_TO_STREAM_LISTS && !etcd_streams_lists(etcd.version) {
        // Else it takes a plain watch from version 0 for a streaming list, and fails that too.
        api_server_args.push("--feature-gates=WatchList=false".into());
    }
    api_server_args.extend_from_slice(&spec.api_server_args);
    let (running, _log_cap) = (Mutex::default(), logs::keep_capped(dir.path()));
    let local = Local { dir: dir.path().to_owned(), etcd, api_server, api_server_args, running, port, _log_cap };
    local.spawn(Program::Etcd, &local.etcd, &etcd_args())?;
    local.start_api_server(&access).await?;
    if spec.service_cidr_controller {
        let binary = obtain(Program::ControllerManager, release, &spec.sources, notify).await?;
        local.start_service_cidr_controller(&binary, release, &access).await?;
    }
    Ok(Cluster { plane: Box::new(local), access, facts, service_ranges: SERVICE_RANGES.map(String::from).into(), dir })
}

impl ControlPlane for Local {
    fn restart_api_server<'a>(&'a self, access: &'a Access) -> BoxFuture<'a, Result<()>> {
        // SIGKILL, since a graceful stop waits a minute for open watches.
        self.running().retain(|(program, _)| *program != Program::ApiServer);
        Box::pin(self.start_api_server(access))
    }

    fn back_up(&self) -> BoxFuture<'_, Result<()>> {
        let to_etcd = |signal: fn(&Child)| {
            self.running().iter().filter(|(program, _)| *program == Program::Etcd).for_each(|(_, etcd)| signal(etcd));
        };
        Box::pin(async move {
            to_etcd(Child::pause);
            let copied = self.copy_folder("etcd", "etcd-copy").await;
            to_etcd(Child::resume);
            copied
        })
    }

    fn restore<'a>(&'a self, access: &'a Access) -> BoxFuture<'a, Result<()>> {
        self.running().retain(|(program, _)| ![Program::Etcd, Program::ApiServer].contains(program));
        Box::pin(async move {
            self.copy_folder("etcd-copy", "etcd").await?;
            // An etcd that was killed leaves its sockets behind.
            for socket in [ETCD_CLIENT_URL, ETCD_PEER_URL].map(|url| url.trim_start_matches("unix://")) {
                std::fs::remove_file(self.dir.join(socket)).cannot("remove a socket of etcd")?;
            }
            self.spawn(Program::Etcd, &self.etcd, &etcd_args())?;
            self.start_api_server(access).await
        })
    }

    fn check_alive(&self) -> Result<()> {
        check_tmpdir(MIB)?;
        for (program, child) in self.running().iter() {
            let (name, exit, log) = (program.name(), child.exit(), logs::read(&self.log(*program)));
            // A crash is in the log before a client notices it, but the exit may be known only later.
            let what = match (log.lines().find(|line| logs::begins_crash(line)), exit) {
                (Some(crash), _) => format!("crashed: {}", logs::excerpt(crash)),
                (None, Some(exit)) => format!("ended with {exit}"),
                (None, None) => continue,
            };
            let tail = logs::excerpt(&log);
            let error = Error::environment(format!("{name} {what}\nFrom its log in {}:\n{tail}", self.dir.display()));
            return Err(if tail.contains("address already in use") {
                error.help(format!("another program took port {}; run again to get another port", self.port.number()))
            } else {
                explain_full_tmpdir(error)
            });
        }
        Ok(())
    }

    fn save_logs(&self, to: &Path) -> Result<()> {
        for log in Program::ALL.map(|program| self.log(program)).iter().filter(|log| log.exists()) {
            let copy = to.join(log.file_name().unwrap_or_default());
            std::fs::write(&copy, logs::read(log)).cannot(format!("write {}", copy.display()))?;
        }
        Ok(())
    }

    fn process_ids(&self) -> Vec<u32> {
        self.running().iter().map(|(_, child)| child.id()).collect()
    }

    fn start_garbage_collector<'a>(
        &'a self,
        access: &'a Access,
        spec: &'a ClusterSpec,
        notify: &'a Notify,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let binary = obtain(Program::ControllerManager, spec.kubernetes.parse()?, &spec.sources, notify).await?;
            self.spawn(Program::ControllerManager, &binary, &controller_args("garbagecollector", access))
        })
    }

    fn keep(&self) {
        self.running().iter().for_each(|(_, child)| child.keep(&self.dir));
    }
}

impl Local {
    async fn start_api_server(&self, access: &Access) -> Result<()> {
        self.spawn(Program::ApiServer, &self.api_server, &self.api_server_args)?;
        access.ready(|| self.check_alive()).await
    }

    /// Replaces `to`.
    async fn copy_folder(&self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (self.dir.join(from), self.dir.join(to));
        if to.exists() {
            std::fs::remove_dir_all(&to).cannot(format!("remove {}", to.display()))?;
        }
        Invocation::new("cp").arg("-Rp").args([from, to]).read().await.map(drop)
    }

    /// Does nothing where the API has no ServiceCIDR.
    async fn start_service_cidr_controller(&self, binary: &Binary, release: Release, access: &Access) -> Result<()> {
        let version = if release.minor < 33 { "v1beta1" } else { "v1" };
        let service_cidrs = format!("/apis/networking.k8s.io/{version}/servicecidrs");
        if access.get(&service_cidrs).await.is_err() {
            return Ok(());
        }
        let mut args = controller_args("service-cidr-controller", access);
        if release.minor < 33 {
            args.push("--feature-gates=MultiCIDRServiceAllocator=true".into());
        }
        self.spawn(Program::ControllerManager, binary, &args)?;

        let has_acted = || async {
            let finalized = access.get(&service_cidrs).await?.contains("service-cidr-finalizer");
            finalized.then_some(()).ok_or_else(|| Error::environment("the default ServiceCIDR has no finalizer"))
        };
        eventually("the ServiceCIDR controller runs", || self.check_alive(), has_acted).await
    }

    fn spawn(&self, program: Program, binary: &Binary, args: &[String]) -> Result<()> {
        let mut command = Command::new(&binary.path);
        // An empty environment, since ETCD_* and proxy variables would reconfigure these programs.
        std::env::vars_os().for_each(|(name, _)| _ = command.env_remove(name));
        // Collecting garbage half as often saves a sixth of the API server's CPU, for 100 MiB.
        command.args(args).current_dir(&self.dir).env("GOGC", "200");
        let child = Child::spawn(command, &self.log(program))?;
        self.running().push((program, child));
        Ok(())
    }

    fn log(&self, program: Program) -> PathBuf {
        self.dir.join(format!("{}.log", program.name()))
    }

    fn running(&self) -> MutexGuard<'_, Vec<(Program, Child)>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Writes the files that [`api_server_args`] names.
fn issue_credentials(port: &Port, dir: &RunDir) -> Result<Access> {
    let authority = Authority::new("ipamcheck cluster")?;
    let serving = authority.server(&["127.0.0.1", "localhost"])?;
    dir.write("serving.crt", &serving.cert_pem)?;
    dir.write("serving.key", &serving.key_pem)?;
    let signing = pki::new_key()?;
    dir.write("service-account.key", &signing.serialize_pem())?;
    dir.write("service-account.pub", &signing.public_key_pem())?;
    let token = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
    dir.write("tokens.csv", &format!("{token},ipamcheck,ipamcheck,system:masters\n"))?;
    Access::new(port.address(), authority.cert_pem(), json!({"token": token}), dir)
}

fn controller_args(controller: &str, access: &Access) -> Vec<String> {
    let kubeconfig = format!("--kubeconfig={}", access.kubeconfig.display());
    vec![kubeconfig, format!("--controllers={controller}"), "--leader-elect=false".into(), "--secure-port=0".into()]
}

fn etcd_args() -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        format!("--quota-backend-bytes={}", 8_u64 << 30),
        // A lone member elects itself, but only after a part of this time-out. Each heartbeat costs CPU.
        "--heartbeat-interval=100".into(),
        "--election-timeout=500".into(),
        format!("--listen-client-urls={ETCD_CLIENT_URL}"),
        format!("--advertise-client-urls={ETCD_CLIENT_URL}"),
        format!("--listen-peer-urls={ETCD_PEER_URL}"),
        format!("--initial-advertise-peer-urls={ETCD_PEER_URL}"),
        format!("--initial-cluster=default={ETCD_PEER_URL}"),
    ]
}

fn api_server_args(port: &Port) -> Vec<String> {
    vec![
        format!("--etcd-servers={ETCD_CLIENT_URL}"),
        format!("--secure-port={}", port.number()),
        format!("--service-cluster-ip-range={}", SERVICE_RANGES.join(",")),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        "--tls-cert-file=serving.crt".into(),
        "--tls-private-key-file=serving.key".into(),
        "--token-auth-file=tokens.csv".into(),
        "--authorization-mode=RBAC".into(),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        "--service-account-key-file=service-account.pub".into(),
        "--service-account-signing-key-file=service-account.key".into(),
        // As kubeadm does, so that a vendor's manifests are admitted.
        "--allow-privileged=true".into(),
    ]
}
