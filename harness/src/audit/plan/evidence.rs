//! Which plug-ins each node shows signs of.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::audit::plugins::{Evidence, PLUGINS};
use crate::audit::statement::Sign;

/// Nodes with the same signs are judged together.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Signs {
    /// The best attested first, and then as in [`PLUGINS`].
    pub plugins: Vec<Attested>,
    pub has_unknown_plugin: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Attested {
    pub name: &'static str,
    pub evidence: Evidence,
    /// Whether the node itself shows it, and not only the cluster.
    pub is_on_node: bool,
}

#[derive(Default)]
pub(super) struct AllSigns<'a> {
    /// By plug-in and node, which is empty for the whole cluster.
    best: HashMap<(Option<&'static str>, &'a str), Evidence>,
    /// The plug-ins that some node shows.
    on_nodes: BTreeSet<&'static str>,
}

impl<'a> AllSigns<'a> {
    pub fn add(&mut self, Sign { plugin, evidence, node }: &'a Sign) {
        self.note(*plugin, *evidence, node);
    }

    pub fn note(&mut self, plugin: Option<&'static str>, evidence: Evidence, node: &'a str) {
        let best = self.best.entry((plugin, node)).or_insert(evidence);
        *best = evidence.max(*best);
        self.on_nodes.extend(plugin.filter(|_| !node.is_empty()));
    }

    pub fn evidence(&self, plugin: &'static str, node: &str) -> Option<Evidence> {
        let [own, cluster] = [node, ""].map(|place| self.best.get(&(Some(plugin), place)).copied());
        // A plug-in that marks its nodes is not on those that it has not marked.
        own.max(cluster.filter(|_| own.is_some() || !self.on_nodes.contains(plugin)))
    }

    /// Groups nodes by their signs of the plug-ins that `hands_out_addresses`. A node with no sign and no pod is new,
    /// and joins the largest group.
    pub fn group(
        &self,
        nodes: impl Iterator<Item = &'a str>,
        hands_out_addresses: impl Fn(&str) -> bool,
        has_pods: impl Fn(&str) -> bool,
    ) -> BTreeMap<Signs, Vec<&'a str>> {
        let is_seen = |name: &&'static str| self.on_nodes.contains(name) || self.best.contains_key(&(Some(*name), ""));
        let seen: Vec<_> =
            PLUGINS.iter().map(|it| it.name).filter(is_seen).filter(|it| hands_out_addresses(it)).collect();
        let (mut groups, mut new) = (BTreeMap::<Signs, Vec<_>>::new(), Vec::new());
        for node in nodes {
            let attested = |&name: &&'static str| {
                let is_on_node = self.best.contains_key(&(Some(name), node));
                Some(Attested { name, evidence: self.evidence(name, node)?, is_on_node })
            };
            let mut plugins: Vec<_> = seen.iter().filter_map(attested).collect();
            plugins.sort_by_key(|it| Reverse(it.evidence));
            match (Signs { plugins, has_unknown_plugin: self.best.contains_key(&(None, node)) }) {
                signs if signs == Signs::default() && !has_pods(node) => new.push(node),
                signs => groups.entry(signs).or_default().push(node),
            }
        }
        let largest = groups.iter().max_by_key(|(_, nodes)| nodes.len()).map(|it| it.0.clone()).unwrap_or_default();
        if !new.is_empty() {
            groups.entry(largest).or_default().extend(new);
        }
        groups
    }
}
