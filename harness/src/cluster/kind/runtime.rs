//! The container runtime that holds a kind cluster's nodes.

use std::path::Path;
use std::time::Duration;

use crate::host::process::{Cleanup, Invocation};
use crate::model::error::{Error, Result};

/// The variable by which kind is told its runtime, and users tell kind.
pub(super) const PROVIDER: &str = "KIND_EXPERIMENTAL_PROVIDER";
const CLUSTER_LABEL: &str = "label=io.x-k8s.kind.cluster";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Runtime {
    Docker,
    Podman,
}

impl Runtime {
    pub const ALL: [Self; 2] = [Self::Docker, Self::Podman];

    /// The runtime that the user chose for kind, or else the first that answers.
    pub async fn detect() -> Result<Self> {
        let chosen = std::env::var(PROVIDER).unwrap_or_default();
        let mut failures = String::new();
        for runtime in Self::ALL.into_iter().filter(|runtime| chosen.is_empty() || chosen == runtime.name()) {
            match runtime.command().args(["ps", "--quiet"]).deadline(Duration::from_secs(30)).read().await {
                Ok(_) => return Ok(runtime),
                Err(error) => failures += &format!("\n  - {}", error.to_string().replace('\n', "\n    ")),
            }
        }
        if failures.is_empty() {
            let unknown = Error::usage(format!("{PROVIDER} is {chosen:?}"));
            return Err(unknown.help("set it to docker or podman, or unset it"));
        }
        Err(Error::environment(format!("kind needs Docker or podman, and none answers:{failures}"))
            .help("install and start one, or use --backend local"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub fn command(self) -> Invocation {
        Invocation::new(self.name())
    }

    /// Writes an image as an archive that kind can load.
    pub(super) async fn save(self, image: &str, archive: &Path) -> Result<()> {
        let mut save = self.command().args(["save", "--output"]).arg(archive);
        if self == Self::Docker {
            let api = self.command().args(["version", "--format={{.Client.APIVersion}}"]).read().await?;
            let inspect = self.command().args(["image", "inspect", "--format={{.Os}}/{{.Architecture}}", "--", image]);
            save = save.args(platform_flag(&api, &inspect.read().await?));
        }
        save.args(["--", image]).deadline(Duration::from_mins(10)).read().await.map(drop)
    }

    /// Prints the names of a cluster's containers, running or not.
    pub(in crate::cluster) fn list(self, cluster: &str) -> Invocation {
        self.command().args(["ps", "--all", "--format={{.Names}}", &format!("--filter={CLUSTER_LABEL}={cluster}")])
    }

    /// Removes a cluster's containers and volumes when dropped. Unlike `kind delete cluster`, it needs no kubeconfig.
    pub(in crate::cluster) fn removal(self, cluster: &str) -> Result<Cleanup> {
        // More than once, since a boot that is being killed may still add a node. On podman kind names the volumes, which
        // `rm --volumes` would leave, at over 1 GB a node.
        const SCRIPT: &str = r#"for _ in 1 2 3; do
            nodes=$("$1" ps --all --quiet --filter "$2")
            [ -n "$nodes" ] || break
            volumes=$("$1" inspect --format '{{range .Mounts}}{{.Name}} {{end}}' $nodes)
            "$1" kill $nodes
            "$1" rm --force $nodes
            "$1" volume rm $volumes
        done"#;
        Cleanup::new(SCRIPT, &[self.name().as_ref(), format!("{CLUSTER_LABEL}={cluster}").as_ref()])
    }
}

/// Docker's containerd store would also list the platforms that it never pulled, and kind imports all that are listed.
/// The flag came with version 1.48 of Docker's API.
fn platform_flag(api: &str, platform: &str) -> Option<String> {
    let minor: u32 = api.trim().strip_prefix("1.")?.parse().ok()?;
    (minor >= 48).then(|| format!("--platform={}", platform.trim()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn docker_saves_one_platform_if_it_can() {
        assert_eq!(super::platform_flag("1.52\n", "linux/arm64\n").unwrap(), "--platform=linux/arm64");
        assert_eq!(super::platform_flag("1.47\n", "linux/arm64\n"), None);
    }
}
