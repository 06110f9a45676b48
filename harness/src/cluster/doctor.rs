//! Checks whether this machine can run clusters, and says how to fix what is missing.

use std::fmt;

use crate::cluster::{Cluster, ClusterSpec, Runtime, leftovers};
use crate::host::binaries::{Notify, Program, Release, etcd_streams_lists, installed, obtain};
use crate::model::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Good,
    /// Runs work, with a limit that the user should know of.
    Warning,
    /// Runs on the chosen back end will fail.
    Broken,
}

/// The outcome of one check.
pub(crate) struct Finding {
    pub health: Health,
    pub subject: &'static str,
    /// What was found and, unless all is well, how to fix it.
    pub text: String,
}

impl Finding {
    fn new(health: Health, subject: &'static str, text: impl fmt::Display) -> Self {
        Self { health, subject, text: text.to_string() }
    }

    fn warning(subject: &'static str, what: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::new(Health::Warning, subject, Error::environment(what).help(cure))
    }
}

/// Runs every check, and hands each finding to `report`. It fetches what the back end needs, unless offline.
pub(crate) async fn examine(spec: &ClusterSpec, notify: &Notify, mut report: impl FnMut(Finding)) -> Result<()> {
    let release = spec.kubernetes.parse()?;
    for program in Program::ALL {
        report(check_program(program, release, spec, notify).await?);
    }
    report(match (Runtime::detect().await, spec.abilities().runs_pods) {
        (Ok(runtime), _) => Finding::new(Health::Good, "container runtime", runtime.name()),
        (Err(error), true) => Finding::new(Health::Broken, "container runtime", error),
        (Err(_), false) => Finding::warning(
            "container runtime",
            "neither Docker nor podman answers",
            "start one if you need --backend kind, or a target that is an image",
        ),
    });
    if spec.abilities().is_light {
        let start = std::time::Instant::now();
        report(match Cluster::start(spec, notify).await {
            Ok(_cluster) => Finding::new(Health::Good, "control plane", format!("ready in {:.1?}", start.elapsed())),
            Err(error) => Finding::new(Health::Broken, "control plane", error),
        });
    }
    report(match leftovers::find().map(|found| found.len()) {
        Ok(0) => Finding::new(Health::Good, "leftovers", "none"),
        Ok(count) => Finding::warning("leftovers", format!("{count} from earlier runs"), "run `ipamcheck clean`"),
        Err(error) => Finding::new(Health::Broken, "leftovers", error),
    });
    Ok(())
}

async fn check_program(program: Program, release: Release, spec: &ClusterSpec, notify: &Notify) -> Result<Finding> {
    let found = if spec.abilities().programs.contains(&program) {
        obtain(program, release, &spec.sources, notify).await.map(Some)
    } else {
        installed(program, release, &spec.sources)
    };
    let name = program.name();
    Ok(match found.map(|found| found.map(|it| (it.version, format!("{} at {}", it.version, it.path.display())))) {
        Ok(Some((version, text))) if program == Program::Etcd && !etcd_streams_lists(version) => {
            let what = format!("{text} cannot stream lists, so a client with no fallback fails");
            Finding::warning(name, what, "put etcd 3.5.13 or later on PATH")
        }
        Ok(Some((_, text))) => Finding::new(Health::Good, name, text),
        Ok(None) => Finding::new(Health::Good, name, "not here; fetched when a run needs it"),
        Err(error) if error.kind() == ErrorKind::Usage => return Err(error),
        Err(error) => Finding::new(Health::Broken, name, error),
    })
}
