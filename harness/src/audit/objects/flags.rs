//! Command lines, and what kube-controller-manager's says.

use serde_json::Value;

use super::values::{FactsBuilder, is_true, mask, members, text};
use crate::audit::pool::Manager;
use crate::audit::statement::{Authority, Statement};
use crate::model::settings::items;

/// Names without their dashes, and values.
#[derive(Default)]
pub(super) struct Flags(pub Vec<(String, String)>);

impl Flags {
    /// Reads `--name=value`, `--name value` and `--name`, in words that a shell may have yet to split.
    pub fn of(words: &[String]) -> Self {
        let words = words.iter().flat_map(|word| word.split_whitespace()).map(|word| word.replace(['"', '\''], ""));
        let mut flags = Vec::<(String, String)>::new();
        let mut awaits_value = false;
        for word in words {
            match (word.strip_prefix("--"), flags.last_mut()) {
                (None, Some((_, value))) if awaits_value || value.ends_with(',') => {
                    *value = if awaits_value { word } else { format!("{value}{word}") };
                    awaits_value = false;
                }
                (None, _) => {}
                (Some(flag), _) => {
                    awaits_value = !flag.contains('=');
                    flags.push(Self::split(flag));
                }
            }
        }
        Self(flags)
    }

    /// What an installer gives kube-controller-manager for these ranges.
    pub fn of_installer(pods: String, services: String) -> Self {
        let allocates = (!pods.is_empty()).to_string();
        let flags =
            [("allocate-node-cidrs", allocates), ("cluster-cidr", pods), ("service-cluster-ip-range", services)];
        Self(flags.map(|(name, value)| (name.into(), value)).into())
    }

    /// A map of names and values, or a list of them as in kubeadm's v1beta4.
    pub fn of_extra_args(extra: &Value) -> Self {
        let map = extra.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value)));
        Self(map.chain(items(extra).map(|flag| (text(&flag["name"]), text(&flag["value"])))).collect())
    }

    pub fn split(flag: &str) -> (String, String) {
        let flag = flag.trim_start_matches('-');
        let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
        (name.into(), value.into())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |flag| flag.0 == name).map(|flag| flag.1.as_str())
    }

    /// The last value, or an empty string.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).last().unwrap_or_default()
    }

    /// Records these as kube-controller-manager's flags.
    pub fn record_manager(&self, source: &str, authority: Authority, facts: &mut FactsBuilder) {
        let controllers: Vec<_> = self.all("controllers").flat_map(members).collect();
        let names = |sign: &str| {
            ["nodeipam", "node-ipam-controller"].iter().any(|it| controllers.contains(&&*format!("{sign}{it}")))
        };
        let runs = controllers.is_empty() || names("") || (controllers.contains(&"*") && !names("-"));
        let ranges = facts.ranges(source, self.get("cluster-cidr")).cidrs;
        let is_unreadable = ranges.is_empty() && !self.get("cluster-cidr").is_empty();
        // Other allocators take their ranges from a cloud, or from objects.
        if is_unreadable || !matches!(self.get("cidr-allocator-type"), "" | "RangeAllocator") {
            return;
        }
        let manager = Manager {
            source: source.into(),
            authority,
            allocates: runs && is_true(self.get("allocate-node-cidrs")),
            ranges,
            mask: mask(self.get("node-cidr-mask-size")),
            mask_ipv4: mask(self.get("node-cidr-mask-size-ipv4")),
            mask_ipv6: mask(self.get("node-cidr-mask-size-ipv6")),
            services: facts.ranges(source, self.get("service-cluster-ip-range")).cidrs,
        };
        facts.state(Statement::Manager(Box::new(manager)));
    }
}
