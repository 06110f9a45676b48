//! A target as pods in a kind cluster, from its chart or manifests.

mod deployer;
mod helm;
mod installation;
mod placement;
mod pod;
mod workloads;

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::OnceCell;

pub(crate) use self::deployer::Deployer;
use self::helm::Helm;
pub(super) use self::installation::Installations;
pub(crate) use self::workloads::is_ready;
use super::{Home, Instance, Launcher, LauncherAbilities, PodHome};
use crate::model::error::{Context, Error, Result};
use crate::runner::RunConfig;
use crate::spec::target::{Feature, Launch, Package, Target};

/// Each pod is a replica. A scenario says when one is down, so the harness makes the pods of the target's workloads, in a
/// cluster whose workload controllers are off.
#[derive(Default)]
pub(super) struct Pods {
    needs_workers: OnceCell<bool>,
}

impl Launcher for Pods {
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: true, needs_pods: true }
    }

    /// Its images go into each cluster, as that is readied.
    fn fetch<'a>(&'a self, config: &'a RunConfig) -> BoxFuture<'a, Result<()>> {
        let decide = async || {
            let replicas = most_replicas(&config.target);
            let objects = match config.target.sample_package(replicas)? {
                Package::Objects(objects) => Ok(objects),
                Package::ChartValues(values) => {
                    let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
                    Helm::new(config, scratch.path()).await?.render(&values, &config.spec.kubernetes).await
                }
            };
            // A chart may ask for a patch release that only the cluster can tell.
            Ok(!objects.is_ok_and(|objects| placement::fit_on_one_node(&objects, replicas)))
        };
        Box::pin(async move { self.needs_workers.get_or_try_init(decide).await.map(drop) })
    }

    fn needs_workers(&self) -> bool {
        self.needs_workers.get() == Some(&true)
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        Box::pin(async move {
            let (place, package) = parts(launch, home)?;
            pod::start(place, place.deployer.slot(package, place.replica).await?, home.log, home.config.health.clone())
                .await
        })
    }
}

/// How many its templates are tried with, to learn which pods it has.
fn most_replicas(target: &Target) -> usize {
    if target.file.has(Feature::Replicas) { 2 } else { 1 }
}

fn parts<'a>(launch: &'a Launch, home: Home<'a>) -> Result<(PodHome<'a>, &'a Package)> {
    let misfit = || Error::usage("a chart or manifests cannot take over a cluster that was made for another target");
    home.pod.zip(launch.package.as_ref()).ok_or_else(misfit)
}
