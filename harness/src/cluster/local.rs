//! The `local` back end: etcd and kube-apiserver as child processes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use super::access::{Access, eventually};
use super::run_dir::{RunDir, runs_root};
use super::{Cluster, ClusterSpec, Facts, Plane};
use crate::binaries::{Binary, Notify, Program, Release, etcd_streams_lists, obtain};
use crate::error::{Context, Error, Result};
use crate::pki::{self, Authority};
use crate::process::{Child, Port, free_port, log_tail};

/// Tiny, so that a scenario can fill them.
const SERVICE_RANGES: [&str; 2] = ["10.96.0.0/27", "fd00:10:96::/123"];

const FIRST_TO_STREAM_LISTS: u32 = 32;

// Sockets in the private run folder, so that other users cannot reach etcd. It insists on the form host:port.
const ETCD_CLIENT_URL: &str = "unix://etcd-client:0";
const ETCD_PEER_URL: &str = "unix://etcd-peer:0";

pub(super) struct Local {
    dir: PathBuf,
    api_server: Binary,
    api_server_args: Vec<String>,
    running: Mutex<Vec<(Program, Child)>>,
    port: Port,
}

pub(super) async fn start(spec: &ClusterSpec, notify: &Notify) -> Result<Cluster> {
    let release = spec.kubernetes.parse()?;
    let api_server = obtain(Program::ApiServer, release, &spec.sources, notify).await?;
    let etcd = obtain(Program::Etcd, release, &spec.sources, notify).await?;
    let facts = Facts {
        kubernetes_version: api_server.version.to_string(),
        etcd_version: Some(etcd.version.to_string()),
        service_ranges: SERVICE_RANGES.map(String::from).into(),
    };

    let dir = RunDir::create(&runs_root()?)?;
    let port = free_port()?;
    let access = issue_credentials(&port, &dir)?;
    let mut api_server_args = api_server_args(&port);
    if release.minor >= FIRST_TO_STREAM_LISTS && !etcd_streams_lists(etcd.version) {
        // Else it takes a plain watch from version 0 for a streaming list, and fails that too.
        api_server_args.push("--feature-gates=WatchList=false".into());
    }
    api_server_args.extend_from_slice(&spec.api_server_args);
    let local = Local { dir: dir.path().to_owned(), api_server, api_server_args, running: Mutex::default(), port };
    local.spawn(Program::Etcd, &etcd, &etcd_args())?;
    local.start_api_server(&access).await?;
    if spec.service_cidr_controller {
        let binary = obtain(Program::ControllerManager, release, &spec.sources, notify).await?;
        local.start_service_cidr_controller(&binary, release, &access).await?;
    }
    Ok(Cluster { plane: Plane::Local(local), access, facts, dir })
}

impl Local {
    pub async fn restart_api_server(&self, access: &Access) -> Result<()> {
        // SIGKILL, since a graceful stop waits a minute for open watches.
        self.running().retain(|(program, _)| *program != Program::ApiServer);
        self.start_api_server(access).await
    }

    pub fn check_alive(&self) -> Result<()> {
        let ended = self.running().iter().find_map(|(program, child)| Some((*program, child.exit()?)));
        let Some((program, exit)) = ended else { return Ok(()) };
        let tail = log_tail(&self.log(program), 15);
        let error = Error::environment(format!("{} ended with {exit}. The end of its log:\n{tail}", program.name()));
        Err(if tail.contains("address already in use") {
            error.help(format!("another program took port {}; run again to get another port", self.port.number()))
        } else {
            error
        })
    }

    pub fn save_logs(&self, to: &Path) -> Result<()> {
        for log in Program::ALL.map(|program| self.log(program)).iter().filter(|log| log.exists()) {
            let copy = to.join(log.file_name().unwrap_or_default());
            std::fs::copy(log, &copy).cannot(format!("write {}", copy.display()))?;
        }
        Ok(())
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.running().iter().map(|(_, child)| child.id()).collect()
    }

    pub fn keep(&self) {
        self.running().iter().for_each(|(_, child)| child.keep(&self.dir));
    }

    async fn start_api_server(&self, access: &Access) -> Result<()> {
        self.spawn(Program::ApiServer, &self.api_server, &self.api_server_args)?;
        access.ready(|| self.check_alive()).await
    }

    /// Does nothing where the API has no ServiceCIDR.
    async fn start_service_cidr_controller(&self, binary: &Binary, release: Release, access: &Access) -> Result<()> {
        let version = if release.minor < 33 { "v1beta1" } else { "v1" };
        let service_cidrs = format!("/apis/networking.k8s.io/{version}/servicecidrs");
        if access.get(&service_cidrs).await.is_err() {
            return Ok(());
        }
        let mut args = vec![
            format!("--kubeconfig={}", access.kubeconfig.display()),
            "--controllers=service-cidr-controller".into(),
            "--leader-elect=false".into(),
            "--secure-port=0".into(),
        ];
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
        command.args(args).current_dir(&self.dir).env_clear();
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

fn etcd_args() -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        format!("--quota-backend-bytes={}", 8_u64 << 30),
        // A lone member elects itself, but only after a part of this time-out.
        "--heartbeat-interval=20".into(),
        "--election-timeout=200".into(),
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
