//! Targets that are installed in the cluster, from a Helm chart or from manifests.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::read::{BUILT_IN, manifest};
use super::{Setting, Target, template};
use crate::model::error::{Context, Error, Result};
use crate::spec::yaml::Source;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Chart {
    /// A folder, a packaged chart, or a URL that Helm can fetch.
    pub path: String,
    #[serde(default = "kube_system")]
    pub namespace: String,
    /// Helm values, as templates.
    #[serde(default)]
    pub values: Map<String, Value>,
}

fn kube_system() -> String {
    "kube-system".into()
}

/// An image that the cluster's nodes cannot pull.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum LocalImage {
    /// An image that Docker or podman has.
    Name(String),
    /// A file that `docker save` wrote.
    Archive(String),
    /// A Linux program of this machine and its first arguments, to be packed as an image with that name.
    Pack { name: String, entrypoint: Vec<String> },
}

/// What is installed for one setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Package {
    ChartValues(Value),
    Objects(Vec<Value>),
}

impl Target {
    /// The target as it is when its chart or manifests are installed to serve real nodes.
    pub fn on_real_nodes(&self) -> Option<Self> {
        let mut target = Some(self).filter(|it| it.file.has_package())?.clone();
        if target.file.can_run_outside() {
            (target.file, target.objects) = (target.file.package_only(), Vec::new());
        }
        (target.file.is_on_real_nodes, target.file.replicas, target.file.ready) = (true, None, None);
        Some(target)
    }

    pub(super) fn package(&self, context: &Value) -> Result<Package> {
        if let Some(chart) = &self.file.chart {
            let values = template::object(&json!(chart.values), context);
            return values.map(Package::ChartValues).map_err(|problem| self.source.error([problem]));
        }
        let mut objects = Vec::new();
        for path in &self.file.manifests {
            let source = Source::read(&self.path(path)?)?;
            let text = template::text(source.text(), context).map_err(|problem| source.error([problem]))?;
            objects.extend(manifest(&Source::new(source.name(), &text))?);
        }
        Ok(Package::Objects(objects))
    }

    /// The package for made-up pools, which is enough to learn the kinds that it defines.
    pub fn sample_package(&self, replicas: usize) -> Result<Package> {
        self.package(&self.context(&Setting { replicas, ..Setting::sample(&template::sample_pools(&self.file)) }))
    }

    /// Where Helm finds the chart. That of a built-in target is unpacked under `scratch`.
    pub fn locate_chart(&self, chart: &Chart, scratch: &Path) -> Result<PathBuf> {
        if let Some(built_in) = BUILT_IN.get_dir(&chart.path).filter(|_| self.folder.is_none()) {
            let folder = scratch.join(built_in.path());
            std::fs::create_dir_all(&folder).and_then(|()| built_in.extract(scratch)).cannot("unpack the chart")?;
            return Ok(folder);
        }
        let reference = self.text(&chart.path)?;
        if reference.contains("://") { Ok(reference.into()) } else { self.existing(&chart.path) }
    }

    /// Its `localImages`, with their templates filled in and their paths made absolute.
    pub fn local_images(&self) -> Result<Vec<LocalImage>> {
        let resolve = |image: &LocalImage| {
            Ok(match image {
                LocalImage::Name(name) => LocalImage::Name(self.text(name)?),
                LocalImage::Archive(path) => LocalImage::Archive(self.existing(path)?.display().to_string()),
                LocalImage::Pack { name, entrypoint } => {
                    let mut words = entrypoint.iter().map(|word| self.text(word)).collect::<Result<Vec<_>>>()?;
                    if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
                        *program = self.existing(&entrypoint[0])?.display().to_string();
                    }
                    words.retain(|word| !word.is_empty());
                    LocalImage::Pack { name: self.text(name)?, entrypoint: words }
                }
            })
        };
        self.file.local_images.iter().map(resolve).collect()
    }

    /// Fails before a cluster is booted if a file that the package needs is missing or wrong.
    pub(super) fn check_package(&self) -> Result<()> {
        if let Some(chart) = &self.file.chart {
            self.locate_chart(chart, tempfile::tempdir().cannot("make a temporary folder")?.path())?;
        }
        self.local_images().and(self.sample_package(1)).map(drop)
    }

    /// Stands for all that stays in a cluster between scenarios. Targets that agree in it can use the same cluster.
    pub fn footprint(&self) -> String {
        let package = self.file.runs_in_cluster().then_some((&self.digest, &self.variables));
        json!([self.objects, self.file.service_account, self.file.garbage_collector, package]).to_string()
    }

    fn path(&self, written: &str) -> Result<PathBuf> {
        let path = self.text(written)?;
        self.absolute(written, &path).map_err(|_| self.missing(path.as_ref()))
    }

    fn existing(&self, written: &str) -> Result<PathBuf> {
        let path = self.path(written)?;
        if path.exists() { Ok(path) } else { Err(self.missing(&path)) }
    }

    fn missing(&self, path: &Path) -> Error {
        Error::usage(format!("{}: `{}` is missing", self.source.name(), path.display()))
            .help("build it, or correct its path in the target file or with --set")
    }
}
