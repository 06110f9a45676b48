//! Target files: how to run an allocator, and what it can do.

mod alarms;
mod blocks;
mod file;
mod filters;
mod nodes;
mod package;
mod pools;
mod read;
mod support;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use blocks::{Blocks, ClaimSource, Query};
pub(crate) use file::{Companion, DEFAULT_PATIENCE, Feature, ReadySign, TargetFile};
pub(crate) use nodes::{NodeSetting, NodeWrite};
pub(crate) use package::{LocalImage, Package};
pub(crate) use pools::PoolCommand;
pub(crate) use read::{built_in_names, manifest, read_document};
use serde_json::{Value, json};
pub(crate) use template::Setting;

use crate::model::error::{Error, Result};
use crate::model::pool::Pool;
use crate::spec::yaml::Source;

/// A valid target file, with the values of its variables.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub file: TargetFile,
    pub digest: String,
    /// What to install before it starts.
    pub objects: Vec<Value>,
    pub variables: BTreeMap<String, String>,
    pub alarms: alarms::Alarms,
    /// Where relative paths start; a built-in target has no folder.
    folder: Option<PathBuf>,
    source: Source,
}

/// How to start one replica. A change to it takes a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Launch {
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub files: BTreeMap<String, String>,
    pub stdin: Option<String>,
    /// The agent of a made-up node, so that a change to it takes a restart too.
    pub agent: Option<Box<Launch>>,
    /// For a target that runs in the cluster.
    pub package: Option<Package>,
}

impl Target {
    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn launch(&self, setting: &Setting<'_>) -> Result<Launch> {
        let context = self.context(setting);
        let command = self.command(&self.file.command, &context)?;
        let args = self.words(&self.file.args, &context)?;
        let agent =
            self.file.node_command.first().map(|_| self.node_launch(setting, "sample").map(Box::new)).transpose()?;
        let package = self.file.runs_in_cluster().then(|| self.package(&context)).transpose()?;
        Ok(Launch { args, agent, package, ..self.launch_of(command, &context)? })
    }

    /// That for made-up pools.
    pub fn sample_launch(&self) -> Result<Launch> {
        self.launch(&Setting::sample(&template::sample_pools(&self.file)))
    }

    /// How to start the agent of one node.
    pub fn node_launch(&self, setting: &Setting<'_>, node: &str) -> Result<Launch> {
        let mut context = self.context(setting);
        context["node"] = json!(node);
        let stdin = self.file.node_stdin.as_ref().map(|text| self.text_in(text, &context)).transpose()?;
        Ok(Launch { stdin, ..self.launch_of(self.command(&self.file.node_command, &context)?, &context)? })
    }

    /// A companion knows nothing of pools, since it outlasts changes to them.
    pub fn companion_launch(&self, companion: &Companion, setting: &Setting<'_>) -> Result<Launch> {
        Ok(Launch { command: self.command(&companion.command, &self.context(setting))?, ..Launch::default() })
    }

    fn context(&self, setting: &Setting<'_>) -> Value {
        template::for_launch(template::context(&self.variables, setting), &self.file, setting.ports)
    }

    fn launch_of(&self, command: Vec<String>, context: &Value) -> Result<Launch> {
        let render = |map: &BTreeMap<String, String>| -> Result<_> {
            map.iter().map(|(key, text)| Ok((key.clone(), self.text_in(text, context)?))).collect()
        };
        Ok(Launch { command, env: render(&self.file.env)?, files: render(&self.file.files)?, ..Launch::default() })
    }

    fn words(&self, templates: &[String], context: &Value) -> Result<Vec<String>> {
        let words = templates.iter().map(|text| self.text_in(text, context));
        words.filter(|word| !word.as_ref().is_ok_and(String::is_empty)).collect()
    }

    fn command(&self, templates: &[String], context: &Value) -> Result<Vec<String>> {
        let mut command = self.words(templates, context)?;
        if let Some(program) = command.first_mut().filter(|program| program.contains('/') && self.file.image.is_none())
        {
            *program = self.absolute(&templates[0], program).unwrap_or_default().display().to_string();
        }
        Ok(command)
    }

    /// A literal path starts from the target file's folder. One from a variable starts from where the user stands.
    fn absolute(&self, written: &str, rendered: &str) -> std::io::Result<PathBuf> {
        let base = self.folder.as_deref().filter(|_| rendered == written).unwrap_or(Path::new(""));
        std::path::absolute(base.join(rendered))
    }

    /// The image that it runs in, if any.
    pub fn image(&self) -> Result<Option<String>> {
        self.file.image.as_deref().map(|image| self.text(image)).transpose()
    }

    /// What to start a node with this name from.
    pub fn node_template(&self, name: &str) -> Result<Value> {
        self.file.node.as_ref().map_or(Ok(json!({})), |node| self.render(node, json!({"node": name}), None))
    }

    fn render(&self, object: &Value, extra: Value, pool: Option<&Pool>) -> Result<Value> {
        let context = template::object_context(&self.variables, pool, extra);
        template::object(object, &context).map_err(|problem| self.source.error([problem]))
    }

    /// Fills in a template that may use only variables.
    fn text(&self, text: &str) -> Result<String> {
        self.text_in(text, &template::object_context(&self.variables, None, json!({})))
    }

    fn text_in(&self, text: &str, context: &Value) -> Result<String> {
        template::text(text, context).map_err(|problem| self.source.error([problem]))
    }

    /// Text without the values of those variables whose names say that they are credentials.
    pub fn redact(&self, text: &str) -> String {
        let secrets = self.variables.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        secrets.fold(text.into(), |text, (name, value)| text.replace(value, &format!("[{name}]")))
    }

    /// Fails early, and once, if one of the target's programs is not there.
    pub fn check_program(&self) -> Result<()> {
        if self.file.runs_in_cluster() {
            return self.check_package();
        }
        let pools = template::sample_pools(&self.file);
        let setting = Setting::sample(&pools);
        let mut launches = vec![self.sample_launch()?, self.node_launch(&setting, "sample")?];
        launches.extend(
            self.file
                .pool_command
                .iter()
                .map(|it| self.pool_launch(it, &it.create, &setting))
                .collect::<Result<Vec<_>>>()?,
        );
        launches.iter().try_for_each(|launch| self.check_program_of(launch))
    }

    fn check_program_of(&self, launch: &Launch) -> Result<()> {
        let Some(program) = launch.command.first().filter(|_| self.file.image.is_none()) else { return Ok(()) };
        let path = launch.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let found = self.file.tools.contains(program)
            || std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
            || (program.contains('/') && Path::new(program).is_file());
        if found {
            return Ok(());
        }
        let message = format!("{}: the program `{program}` of target `{}` is missing", self.source.name(), self.name());
        Err(Error::usage(message).help("build or install it, or correct its path in `command` or with --set"))
    }
}

/// Whether a text is the path of a URL, and so can name no other host.
pub(crate) fn is_path(text: &str) -> bool {
    text.starts_with('/') && text.parse::<http::uri::PathAndQuery>().is_ok()
}

/// Whether a variable's name says that it holds a credential.
pub(crate) fn is_secret(variable: &str) -> bool {
    let name = variable.to_lowercase();
    ["token", "secret", "password", "key"].iter().any(|ending| name.ends_with(ending))
}
