//! Steps for objects of any kind.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::StepFamily;
use crate::model::history::Event;
use crate::model::settings::items;
use crate::spec::scenario::{CLUSTER_CIDR, Checked, Need, Validator, check_kind, glob};
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ObjectStep {
    /// Creates any object.
    Apply(Apply),
    /// Sends a JSON merge patch to any object.
    Patch(PatchObject),
    /// Deletes any object.
    Delete(ObjectRef),
    /// Counts objects.
    ExpectObjects(ExpectObjects),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Apply {
    pub object: Map<String, Value>,
    /// The API server must reject it as invalid.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ObjectRef {
    /// May be left out for `kind: ClusterCIDR`.
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PatchObject {
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub merge: Map<String, Value>,
    /// The writer's name in `managedFields`.
    pub manager: Option<String>,
    /// The API server must reject it as invalid.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExpectObjects {
    pub api_version: Option<String>,
    pub kind: String,
    /// A glob. Default: any name.
    pub name: Option<String>,
    pub namespace: Option<String>,
    /// Fields that an object must contain to be counted.
    #[serde(default, rename = "match")]
    pub containing: Map<String, Value>,
    /// Texts that an object must contain to be counted, in any of its values.
    #[serde(default)]
    pub mentions: Vec<String>,
    pub live: Option<usize>,
    /// The least number of live ones.
    pub at_least: Option<usize>,
    pub terminating: Option<usize>,
    /// They are the very objects that the last `expectObjects` found.
    #[serde(default)]
    pub unchanged: bool,
}

impl ObjectStep {
    /// What the checker must know, so that it does not blame the target for this step.
    pub fn done_to_node(&self) -> Option<Event> {
        self.subject().filter(|subject| *subject == (Some("v1"), "Node"))?;
        Some(match self {
            Self::Apply(apply) => Event::PatchingNode { name: apply.object["metadata"]["name"].as_str()?.into() },
            Self::Patch(patch) => Event::PatchingNode { name: patch.name.clone() },
            Self::Delete(node) => Event::DeletingNode { name: node.name.clone() },
            Self::ExpectObjects(_) => return None,
        })
    }

    /// The blocks that it sets, if it is about a node.
    pub fn pod_cidrs(&self) -> Vec<String> {
        let (Self::Apply(Apply { object: fields, .. }) | Self::Patch(PatchObject { merge: fields, .. })) = self else {
            return Vec::new();
        };
        let blocks = fields.get("spec").into_iter().flat_map(|spec| items(&spec["podCIDRs"]).chain([&spec["podCIDR"]]));
        blocks.filter_map(Value::as_str).map(Into::into).collect()
    }

    /// The `apiVersion` and the kind that it is about.
    fn subject(&self) -> Option<(Option<&str>, &str)> {
        match self {
            Self::Apply(Apply { object, .. }) => {
                let text = |field| object.get(field).and_then(Value::as_str);
                object.get("metadata")?["name"].as_str().and(Some((text("apiVersion"), text("kind")?)))
            }
            Self::Patch(PatchObject { api_version, kind, .. })
            | Self::Delete(ObjectRef { api_version, kind, .. })
            | Self::ExpectObjects(ExpectObjects { api_version, kind, .. }) => Some((api_version.as_deref(), kind)),
        }
    }
}

impl StepFamily for ObjectStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        if let Self::ExpectObjects(expect) = self {
            check_count(validator, expect)?;
        }
        let Some((api_version, kind)) = self.subject() else {
            return Err(Problem::new("the object has no kind or name").help("give it `kind` and `metadata.name`"));
        };
        validator.needs.add_if(api_version.is_none(), Need::ClusterCidr);
        validator.needs.add_if(matches!(kind, "ServiceCIDR" | "IPAddress"), Need::ServiceCidrApi);
        check_kind(api_version, kind, place)?;
        match self {
            _ if api_version.is_none() && kind != CLUSTER_CIDR => {
                Err(Problem::new(format!("`kind: {kind}` has no `apiVersion`"))
                    .help("add it, such as `apiVersion: v1`"))
            }
            _ if (api_version, kind) != (Some("v1"), "Node") => Ok(()),
            Self::ExpectObjects(_) => Ok(()),
            Self::Patch(PatchObject { name, .. }) | Self::Delete(ObjectRef { name, .. })
                if !validator.is_open_ended && !validator.needs.0.contains(&Need::RealNodes) =>
            {
                validator.select(Some(std::slice::from_ref(name)), place)?;
                validator.is_open_ended = matches!(self, Self::Delete(_));
                Ok(())
            }
            _ => {
                validator.is_open_ended = true;
                Ok(())
            }
        }
    }
}

fn check_count(validator: &mut Validator, expect: &ExpectObjects) -> Checked {
    let counted_before = !validator.define("step", "expectObjects");
    if expect.unchanged && !counted_before {
        return Err(Problem::new("`unchanged` has nothing to compare with").help("put an `expectObjects` before it"));
    }
    if expect.live.or(expect.terminating).is_none() && expect.at_least.unwrap_or(0) == 0 && !expect.unchanged {
        let help = "give `live`, `terminating`, `unchanged`, or an `atLeast` of 1 or more";
        return Err(Problem::new("this step expects nothing").help(help));
    }
    if expect.live.is_some() && expect.at_least.is_some() {
        return Err(Problem::new("the live objects are counted twice").help("remove `live` or `atLeast`"));
    }
    expect.name.as_deref().map(glob).transpose().map(drop)
}

impl ExpectObjects {
    /// How an object differs from those that the step counts, apart from its name.
    pub fn differences(&self, object: &Value) -> Vec<String> {
        let unmentioned = self.mentions.iter().filter(|text| !mentions(object, text));
        let of_fields = differences(object, &self.containing.clone().into(), "");
        of_fields.into_iter().chain(unmentioned.map(|text| format!("it does not mention {text:?}"))).collect()
    }
}

fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::String(whole) => whole.contains(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, text)),
        _ => false,
    }
}

/// Where `value` lacks what `pattern` has. Each item of a list in the pattern must fit some item.
fn differences(value: &Value, pattern: &Value, path: &str) -> Vec<String> {
    let field = path.trim_start_matches('.');
    match (value, pattern) {
        (_, Value::Object(fields)) => {
            fields.iter().flat_map(|(key, wanted)| differences(&value[key], wanted, &format!("{path}.{key}"))).collect()
        }
        (Value::Array(items), Value::Array(wanted)) => {
            let lacking = wanted.iter().filter(|it| !items.iter().any(|item| differences(item, it, "").is_empty()));
            lacking.map(|item| format!("{field} is {value}, with no {item}")).collect()
        }
        _ if value == pattern => Vec::new(),
        (Value::Null, _) => vec![format!("{field} is missing, not {pattern}")],
        _ => vec![format!("{field} is {value}, not {pattern}")],
    }
}
