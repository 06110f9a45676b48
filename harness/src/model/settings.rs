//! What a scenario can set on a node, beside its labels, finalizers and blocks.

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

/// What a node has, such as `taint dedicated:NoSchedule`, and the value of each.
pub(crate) type Settings = BTreeMap<String, String>;

const CORDON: &str = "setting unschedulable";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
const SHUT_DOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
const SCALING_DOWN: &str = "ToBeDeletedByClusterAutoscaler";

/// A stage of a node's life, as its kubelet, the control plane, a cloud or an autoscaler marks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LifeStage {
    Ready,
    NotReady,
    Unreachable,
    ShutDown,
    OutOfService,
    Cordoned,
    Uncordoned,
    ScalingDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(extend("type" = ["string", "boolean"], "enum" = ["True", "False", "Unknown", "true", "false", true, false]))]
pub(crate) enum ConditionStatus {
    #[serde(alias = "true")]
    True,
    #[serde(alias = "false")]
    False,
    Unknown,
}

/// As kubectl spells it: `KEY=VALUE:EFFECT`, or `KEY:EFFECT-` to remove one.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Taint {
    pub key: String,
    pub value: String,
    effect: String,
    is_removed: bool,
}

impl TryFrom<String> for Taint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let kept = text.trim_end_matches('-');
        let Some((pair, effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute"))) = kept.rsplit_once(':') else {
            let help = "write KEY=VALUE:EFFECT, with NoSchedule, PreferNoSchedule or NoExecute";
            return Err(format!("`{text}` is not a taint\n{help}"));
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into(), is_removed: kept != text })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub annotations: BTreeMap<String, Option<String>>,
    pub taints: Vec<Taint>,
    pub unschedulable: Option<bool>,
    pub conditions: BTreeMap<String, ConditionStatus>,
    /// They replace all that the node had.
    pub addresses: Option<Vec<IpAddr>>,
}

impl Changes {
    /// Puts what comes with a stage first, so that what the step says itself wins.
    pub fn at(mut self, stage: Option<LifeStage>) -> Self {
        use ConditionStatus::{False, True, Unknown};
        let Some(stage) = stage else { return self };
        let unhealthy = [NOT_READY, UNREACHABLE, SHUT_DOWN, OUT_OF_SERVICE];
        let (ready, cordon, removed, added): (_, _, &[_], &[_]) = match stage {
            LifeStage::Ready => (Some(True), None, &unhealthy, &[]),
            LifeStage::NotReady => (Some(False), None, &unhealthy, &[NOT_READY]),
            LifeStage::Unreachable => (Some(Unknown), None, &unhealthy, &[UNREACHABLE]),
            LifeStage::ShutDown => (Some(Unknown), None, &unhealthy, &[UNREACHABLE, SHUT_DOWN]),
            LifeStage::OutOfService => (Some(Unknown), None, &unhealthy, &[UNREACHABLE, OUT_OF_SERVICE]),
            LifeStage::Cordoned => (None, Some(true), &[], &[UNSCHEDULABLE]),
            LifeStage::Uncordoned => (None, Some(false), &[UNSCHEDULABLE, SCALING_DOWN], &[]),
            LifeStage::ScalingDown => (None, Some(true), &[], &[UNSCHEDULABLE, SCALING_DOWN]),
        };
        let mut taints = Vec::new();
        for (keys, is_removed) in [(removed, true), (added, false)] {
            for &key in keys {
                let evicts = [NOT_READY, UNREACHABLE, OUT_OF_SERVICE].contains(&key);
                for effect in std::iter::once("NoSchedule").chain(evicts.then_some("NoExecute")) {
                    taints.push(Taint { key: key.into(), value: String::new(), effect: effect.into(), is_removed });
                }
            }
        }
        self.taints.splice(..0, taints);
        self.unschedulable = self.unschedulable.or(cordon);
        if let Some(ready) = ready {
            self.conditions.entry("Ready".into()).or_insert(ready);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply(&self, node: &mut Value) {
        for (key, value) in &self.annotations {
            node["metadata"]["annotations"][key] = json!(value);
        }
        for Taint { key, value, effect, is_removed } in &self.taints {
            let taint = (!is_removed).then(|| json!({"key": key, "value": value, "effect": effect}));
            replace(&mut node["spec"]["taints"], |old| old["key"] == *key && old["effect"] == *effect, taint);
        }
        if let Some(unschedulable) = self.unschedulable {
            node["spec"]["unschedulable"] = json!(unschedulable);
        }
        for (kind, status) in &self.conditions {
            let condition = json!({"type": kind, "status": format!("{status:?}")});
            replace(&mut node["status"]["conditions"], |old| old["type"] == *kind, Some(condition));
        }
        if let Some(addresses) = &self.addresses {
            node["status"]["addresses"] =
                addresses.iter().map(|it| json!({"type": "InternalIP", "address": it})).collect();
        }
    }

    /// What the target must leave as it is from now on, and with `None`, what it need not. Clouds and network plug-ins
    /// are right to change some marks, and an allocator may be a part of either.
    pub fn to_keep(&self) -> BTreeMap<String, Option<String>> {
        let annotations = self.annotations.iter().map(|(key, value)| (format!("annotation {key}"), value.clone()));
        let is_theirs = |key: &str| key.ends_with("/uninitialized") || key.ends_with("/network-unavailable");
        let taints = self.taints.iter().filter(|it| !is_theirs(&it.key));
        let taints =
            taints.map(|it| (format!("taint {}:{}", it.key, it.effect), (!it.is_removed).then(|| it.value.clone())));
        let conditions = self.conditions.iter().filter(|(kind, _)| *kind != "NetworkUnavailable");
        let conditions = conditions.map(|(kind, status)| (format!("condition {kind}"), Some(format!("{status:?}"))));
        let cordon = self.unschedulable.map(|it| (CORDON.into(), Some(it.to_string())));
        let addresses = self.addresses.as_ref().map(|it| ("addresses".into(), Some(json!(it).to_string())));
        annotations.chain(taints).chain(conditions).chain(cordon).chain(addresses).collect()
    }
}

fn replace(list: &mut Value, is_old: impl Fn(&Value) -> bool, new: Option<Value>) {
    *list = items(list).filter(|item| !is_old(item)).cloned().chain(new).collect();
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn settings_of(node: &Value) -> Settings {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let annotations = node["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotations = annotations.map(|(key, value)| (format!("annotation {key}"), text(value)));
    let taints = items(&node["spec"]["taints"])
        .map(|it| (format!("taint {}:{}", text(&it["key"]), text(&it["effect"])), text(&it["value"])));
    let conditions = items(&node["status"]["conditions"])
        .map(|it| (format!("condition {}", text(&it["type"])), text(&it["status"])));
    let addresses = items(&node["status"]["addresses"]).filter(|it| it["type"] == "InternalIP");
    let addresses = Value::from_iter(addresses.map(|it| it["address"].clone())).to_string();
    let cordon = (node["spec"]["unschedulable"] == true).to_string();
    annotations
        .chain(taints)
        .chain(conditions)
        .chain([(CORDON.into(), cordon), ("addresses".into(), addresses)])
        .collect()
}

pub(crate) fn spell_settings(settings: &BTreeMap<String, Option<String>>) -> String {
    let given = settings.iter().filter_map(|(what, value)| Some(spell_setting(what, value.as_ref()?)));
    Some(Vec::from_iter(given).join(", ")).filter(|text| !text.is_empty()).unwrap_or("fewer settings".into())
}

pub(crate) fn spell_setting(what: &str, value: &str) -> String {
    if value.is_empty() { what.into() } else { format!("{what}={value}") }
}

#[cfg(test)]
mod tests {
    use super::LifeStage::*;
    use super::*;

    #[test]
    fn a_node_has_what_it_is_to_keep_after_any_two_stages() {
        let stages = [Ready, NotReady, Unreachable, ShutDown, OutOfService, Cordoned, Uncordoned, ScalingDown];
        let own = Changes {
            annotations: [("a/b".into(), Some("c".into()))].into(),
            taints: vec![Taint::try_from("gpu=yes:NoSchedule".to_owned()).unwrap()],
            addresses: Some(vec!["fd00::1".parse().unwrap()]),
            ..Changes::default()
        };
        for (first, second) in stages.into_iter().flat_map(|first| stages.map(|second| (first, second))) {
            let (mut node, mut kept) = (json!({}), BTreeMap::new());
            for changes in [own.clone().at(Some(first)), Changes::default().at(Some(second))] {
                changes.apply(&mut node);
                kept.extend(changes.to_keep());
            }
            let settings = settings_of(&node);
            assert!(kept.len() > 3 && kept.iter().all(|(key, value)| settings.get(key) == value.as_ref()), "{node}");
        }
    }

    #[test]
    fn a_taint_needs_an_effect() {
        assert!(Taint::try_from("gpu=yes".to_owned()).unwrap_err().contains("KEY=VALUE:EFFECT"));
        assert!(Taint::try_from("gpu:NoExecute-".to_owned()).unwrap().is_removed);
    }
}
