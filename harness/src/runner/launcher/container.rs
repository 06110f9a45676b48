//! Replicas as containers, on the network of this machine, where the proxy listens on loopback.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt};
use testcontainers::bollard::Docker;
use testcontainers::bollard::errors::Error as EngineError;
use testcontainers::bollard::query_parameters::{
    KillContainerOptionsBuilder, LogsOptionsBuilder, RemoveContainerOptionsBuilder,
};
use testcontainers::core::Mount;
use testcontainers::core::client::{ClientError, docker_client_instance};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerRequest, GenericImage, ImageExt, ReuseDirective, TestcontainersError};
use tokio::sync::{OnceCell, oneshot};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Home, Instance, Launcher, Signal};
use crate::cluster::Runtime;
use crate::host::process::{Cleanup, Exit};
use crate::model::error::{Context, Error, Result};
use crate::runner::RunConfig;
use crate::spec::target::Launch;

const LABEL: &str = "ipamcheck.run";
const EXIT_IS_SEEN_WITHIN: Duration = Duration::from_secs(30);
const NO_ENGINE: &str = "start Docker, or `podman system service` with DOCKER_HOST set to its socket";

/// Twice, since the engine may still be making a container that the harness asked for just before it died.
const SWEEP: &str = r#"for pause in 0 2; do
    sleep "$pause"
    for container in $("$1" ps --all --quiet --filter "$2"); do
        "$1" kill "$container"
        "$1" unpause "$container"
        "$1" rm --force --volumes "$container"
    done
done"#;

/// The container engine, and what removes this process's containers from it should the process die.
struct Engine {
    api: Docker,
    run: String,
    _sweep: Cleanup,
}

impl Engine {
    async fn get() -> Result<&'static Self> {
        static ENGINE: OnceCell<Engine> = OnceCell::const_new();
        ENGINE.get_or_try_init(Self::connect).await
    }

    async fn connect() -> Result<Self> {
        let doing = "reach a container engine";
        let api = docker_client_instance().await.cannot(doing).map_err(|error| error.help(NO_ENGINE))?;
        let version = api.version().await.cannot(doing).map_err(|error| error.help(NO_ENGINE))?;
        let is_podman = version.components.iter().flatten().any(|part| part.name.starts_with("Podman"));
        let runtime = if is_podman { Runtime::Podman } else { Runtime::Docker };
        let has_client = runtime.command().arg("--version").read().await;
        has_client.map_err(|error| error.help("install it: it removes the containers of a run that is killed"))?;

        let run = format!("{:016x}", rand::random::<u64>());
        let sweep = Cleanup::new(SWEEP, &[runtime.name().as_ref(), format!("label={LABEL}={run}").as_ref()])?;
        Ok(Self { api, run, _sweep: sweep })
    }

    /// The container stays until [`Self::remove`], even if this fails.
    async fn start(&self, request: ContainerRequest<GenericImage>, name: &str) -> Result<()> {
        // Marked for reuse, so that testcontainers does not remove it with its exit code and its log.
        match request.with_container_name(name).with_reuse(ReuseDirective::Always).start().await {
            // It has ended already: for a moment after an exit, podman reports a state that Docker's API lacks.
            Ok(_)
            | Err(TestcontainersError::Client(ClientError::InspectContainer(EngineError::JsonDataError { .. }))) => {
                Ok(())
            }
            Err(error) => Err(Error::environment(format!("cannot start the target's container: {error}"))),
        }
    }

    async fn remove(&self, id: &str) -> Result<()> {
        let with_volumes = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        self.api.remove_container(id, Some(with_volumes)).await.cannot("remove the target's container")
    }

    async fn pid(&self, id: &str) -> Option<u32> {
        self.api.inspect_container(id, None).await.ok()?.state?.pid?.try_into().ok()
    }

    async fn wait_for_exit(&self, id: &str) -> Result<Exit> {
        loop {
            match self.api.wait_container(id, None).next().await {
                Some(Ok(answer)) => return Ok(Exit::of_container(answer.status_code)),
                Some(Err(EngineError::DockerContainerWaitError { code, .. })) => return Ok(Exit::of_container(code)),
                Some(Err(EngineError::RequestTimeoutError)) => {}
                Some(Err(error)) => return Err(error).cannot("follow the target's container"),
                None => return Err(Error::environment("the container engine hung up")),
            }
        }
    }

    async fn append_log(&self, id: &str, path: &Path) -> Result<()> {
        let doing = "keep the log of the target's container";
        let mut log = File::options().create(true).append(true).open(path).cannot(doing)?;
        let mut output = self.api.logs(id, Some(LogsOptionsBuilder::new().stdout(true).stderr(true).build()));
        while let Some(piece) = output.next().await {
            log.write_all(&piece.cannot(doing)?.into_bytes()).cannot(doing)?;
        }
        Ok(())
    }

    async fn signal(&self, id: &str, signal: Signal) -> Result<()> {
        let kill = |name| self.api.kill_container(id, Some(KillContainerOptionsBuilder::new().signal(name).build()));
        let sent = match signal {
            Signal::Terminate => kill("SIGTERM").await,
            Signal::Kill => kill("SIGKILL").await,
            Signal::Pause => self.api.pause_container(id).await,
            Signal::Resume => self.api.unpause_container(id).await,
        };
        sent.cannot("signal the target's container")
    }
}

pub(super) struct Containers {
    reference: String,
    image: GenericImage,
    pulled: OnceCell<()>,
}

impl Containers {
    pub fn new(reference: String) -> Self {
        let (name, tag) = name_and_tag(&reference);
        Self { image: GenericImage::new(name, tag), reference, pulled: OnceCell::new() }
    }

    /// Pulls the image unless the engine has it.
    async fn pull(&self, RunConfig { spec, notify, .. }: &RunConfig) -> Result<()> {
        let (engine, Self { reference, image, .. }) = (Engine::get().await?, self);
        if engine.api.inspect_image(reference).await.is_err() {
            let help = "build or load it, or correct `image` in the target file";
            if spec.sources.offline {
                return Err(Error::environment(format!("the image {reference} is not on this machine")).help(help));
            }
            notify(&format!("pulling {reference}"));
            let pulled = image.clone().pull_image().await.map(drop);
            pulled.cannot(format_args!("pull {reference}")).map_err(|error| error.help(help))?;
        }
        Ok(())
    }

    fn request(&self, engine: &Engine, launch: &Launch, home: Home<'_>) -> ContainerRequest<GenericImage> {
        let mut command = launch.command.iter();
        let image = command.next().into_iter().fold(self.image.clone(), |image, it| image.with_entrypoint(it));
        let same_path = |path: &Path| Mount::bind_mount(path.to_string_lossy(), path.to_string_lossy());
        let request = image
            .with_cmd(command.chain(&launch.args))
            .with_label(LABEL, &engine.run)
            .with_mount(same_path(home.dir))
            .with_mount(same_path(home.kubeconfig))
            // SELinux would keep it from reading those.
            .with_security_opt("label=disable")
            .with_env_var("KUBECONFIG", home.kubeconfig.to_string_lossy())
            .with_host_config_modifier(|host| {
                host.network_mode = Some("host".into());
                host.publish_all_ports = None;
            });
        launch.env.iter().fold(request, |request, (name, value)| request.with_env_var(name, value))
    }
}

impl Launcher for Containers {
    fn fetch<'a>(&'a self, config: &'a RunConfig) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { self.pulled.get_or_try_init(|| self.pull(config)).await.copied() })
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        Box::pin(async move {
            open_to_any_user(launch, home)?;
            let engine = Engine::get().await?;
            let (request, log) = (self.request(engine, launch, home), home.log.to_owned());
            let dropped = CancellationToken::new();
            let kill_on_drop = dropped.clone().drop_guard();
            let (announce, announced) = oneshot::channel();
            let id = format!("ipamcheck-{:016x}", rand::random::<u64>());
            let name = id.clone();
            // A task owns the container, since it can be removed only inside the runtime, and its start not undone.
            let life = tokio::spawn(async move {
                let follow = async {
                    engine.start(request, &name).await?;
                    let _ = announce.send(());
                    let exit = dropped.run_until_cancelled(engine.wait_for_exit(&name)).await.transpose()?;
                    engine.append_log(&name, &log).await.map(|()| exit.unwrap_or_default())
                };
                let (exit, removed) = (follow.await, engine.remove(&name).await);
                exit.and_then(|exit| removed.map(|()| exit))
            });
            let life = life.map(|ended| ended.cannot("follow the target's container")?).boxed().shared();
            if let Err(silence) = announced.await {
                return life.await.and(Err(silence).cannot("start the target's container"));
            }
            let pid = engine.pid(&id).await;
            Ok(Arc::new(Container { engine, id, pid, is_paused: false.into(), life, _kill_on_drop: kill_on_drop }) as _)
        })
    }
}

struct Container {
    engine: &'static Engine,
    id: String,
    pid: Option<u32>,
    is_paused: AtomicBool,
    life: Shared<BoxFuture<'static, Result<Exit>>>,
    _kill_on_drop: DropGuard,
}

impl Instance for Container {
    fn pids(&self) -> Vec<u32> {
        Vec::from_iter(self.pid)
    }

    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let was_paused = self.is_paused.swap(signal == Signal::Pause, Ordering::Relaxed);
            let sent = match (signal, was_paused) {
                (Signal::Pause, true) | (Signal::Resume, false) => Ok(()),
                _ => self.engine.signal(&self.id, signal).await,
            };
            if was_paused && matches!(signal, Signal::Terminate | Signal::Kill) {
                // A frozen process cannot die. Docker has thawed it already, and refuses to again.
                let _ = self.engine.signal(&self.id, Signal::Resume).await;
            }
            let Err(refusal) = sent else { return Ok(()) };
            // Engines refuse, each in its own way, to signal what has just ended.
            timeout(EXIT_IS_SEEN_WITHIN, self.exited()).await.map(drop).or(Err(refusal))
        })
    }

    fn exited(&self) -> BoxFuture<'_, Result<Exit>> {
        self.life.clone().boxed()
    }
}

/// The image picks its own user. On this machine, the private folder above these still keeps others out.
fn open_to_any_user(launch: &Launch, home: Home<'_>) -> Result<()> {
    let files = launch.files.keys().map(|name| home.dir.join(name)).chain([home.kubeconfig.to_owned()]);
    files.map(|file| (file, 0o644)).chain([(home.dir.to_owned(), 0o777)]).try_for_each(|(path, mode)| {
        fs::set_permissions(&path, Permissions::from_mode(mode)).cannot(format_args!("share {}", path.display()))
    })
}

/// testcontainers joins the two with a colon again, so a digest can pass for a tag.
fn name_and_tag(reference: &str) -> (&str, &str) {
    reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((reference, "latest"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("acme", ("acme", "latest"))]
    #[case("acme/ipam:v1", ("acme/ipam", "v1"))]
    #[case("localhost:5000/ipam", ("localhost:5000/ipam", "latest"))]
    #[case("localhost:5000/ipam:v1@sha256:abc", ("localhost:5000/ipam:v1@sha256", "abc"))]
    fn a_reference_is_split_at_its_tag(#[case] reference: &str, #[case] parts: (&str, &str)) {
        assert_eq!(name_and_tag(reference), parts);
    }

    #[rstest]
    #[case(0, "exit code 0")]
    #[case(137, "signal SIGKILL")]
    #[case(255, "exit code 255")]
    fn a_status_is_a_code_or_a_signal(#[case] status: i64, #[case] words: &str) {
        assert_eq!(Exit::of_container(status).to_string(), words);
    }
}
