//! Helm, pointed at a target's chart.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::host::binaries::locate;
use crate::host::process::Invocation;
use crate::model::error::{Context, Error, Result};
use crate::runner::RunConfig;
use crate::spec::target::manifest;
use crate::spec::yaml::Source;

pub(super) struct Helm {
    program: PathBuf,
    release: String,
    namespace: String,
    chart: PathBuf,
    values_file: PathBuf,
}

impl Helm {
    /// It keeps its files in `scratch`.
    pub async fn new(RunConfig { target, spec, notify, .. }: &RunConfig, scratch: &Path) -> Result<Self> {
        let chart = target.file.chart.as_ref().ok_or_else(|| Error::usage("the target has no chart"))?;
        Ok(Self {
            program: locate("helm", &spec.kubernetes, &spec.sources, notify).await?,
            release: target.name().into(),
            namespace: chart.namespace.clone(),
            chart: target.locate_chart(chart, scratch)?,
            values_file: scratch.join("values.json"),
        })
    }

    /// The objects that it would install.
    pub async fn render(&self, values: &Value, kubernetes: &str) -> Result<Vec<Value>> {
        let command = self.command("template", values)?.args(["--include-crds", "--kube-version", kubernetes]);
        self.objects(&command.read().await?)
    }

    /// Installs or upgrades the release, and tells its objects.
    pub async fn install(&self, values: &Value, kubeconfig: &Path) -> Result<Vec<Value>> {
        let flags = ["--install", "--create-namespace", "--take-ownership", "--history-max=2", "--output=json"];
        // The context is named because HELM_KUBECONTEXT may name another.
        let command = self.command("upgrade", values)?.args(flags).args(["--kube-context=ipamcheck", "--kubeconfig"]);
        let output = command.arg(kubeconfig).deadline(Duration::from_mins(6)).read().await?;
        // A registry's client prints what it pulled first.
        let release: Value =
            serde_json::from_str(output.lines().last().unwrap_or_default()).cannot("read what Helm installed")?;
        self.objects(release["manifest"].as_str().unwrap_or_default())
    }

    fn command(&self, subcommand: &str, values: &Value) -> Result<Invocation> {
        std::fs::write(&self.values_file, values.to_string()).cannot("write the chart's values")?;
        let command = Invocation::new(&self.program).args([subcommand, &self.release]).arg(&self.chart);
        Ok(command.args(["--namespace", &self.namespace, "--values"]).arg(&self.values_file))
    }

    /// Those that name no namespace get the release's, unless they are definitions.
    fn objects(&self, text: &str) -> Result<Vec<Value>> {
        let mut objects = manifest(&Source::new("the chart's output", text))?;
        for object in objects.iter_mut().filter(|it| it.is_object() && !crate::cluster::api::is_definition(it)) {
            if object["metadata"]["namespace"].is_null() {
                object["metadata"]["namespace"] = self.namespace.as_str().into();
            }
        }
        Ok(objects)
    }
}
