//! What a scenario and its target have made in a cluster. The clean-up removes that, and nothing else.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};

use super::{CONCURRENT_REQUESTS, PreparedCluster};
use crate::cluster::api::{self, ApiContext, Collection, Objects};
use crate::model::error::{Error, Result};

pub(crate) struct Made {
    began: jiff::Timestamp,
    /// The UIDs of the nodes that were there first.
    earlier_nodes: HashSet<String>,
    nodes: HashSet<String>,
    node_prefix: Option<&'static str>,
    objects: Vec<(Objects, String)>,
    changed: Vec<(Objects, String)>,
    forbids_reuse: bool,
}

impl Made {
    /// Nothing yet, in a cluster with these nodes.
    pub(super) async fn after(nodes: &Objects) -> Result<Self> {
        let earlier_nodes = list(nodes).await?.iter().filter_map(ResourceExt::uid).collect();
        let (nodes, node_prefix, objects, changed, forbids_reuse) = Default::default();
        Ok(Self { began: jiff::Timestamp::now(), earlier_nodes, nodes, node_prefix, objects, changed, forbids_reuse })
    }

    /// To be called before the request, which may land and never be answered.
    pub(super) fn note_node(&mut self, name: &str) {
        self.nodes.insert(name.into());
    }

    pub(super) fn note_nodes_starting_with(&mut self, prefix: &'static str) {
        self.node_prefix = Some(prefix);
    }

    fn has_node(&self, name: &str) -> bool {
        self.nodes.contains(name) || self.node_prefix.is_some_and(|prefix| name.starts_with(prefix))
    }

    pub(super) fn note_object(&mut self, objects: &Objects, name: &str) {
        self.objects.push((objects.clone(), name.into()));
    }

    pub(super) fn forget_last_object(&mut self) {
        self.objects.pop();
    }

    pub(super) fn object_count(&self) -> usize {
        self.objects.len()
    }

    /// A change is undone only if the clean-up removes its object.
    pub(super) fn note_change(&mut self, objects: &Objects, name: &str) {
        self.changed.push((objects.clone(), name.into()));
    }

    /// What the scenario did not make cannot be put back.
    pub(super) fn note_deletion(&mut self, objects: &Objects, name: &str) {
        let is_same = |(home, made): &(Objects, String)| home.resource_url() == objects.resource_url() && made == name;
        self.forbids_reuse |= !self.objects.iter().any(is_same);
    }

    /// Keeps the cluster from being used again.
    pub fn forbid_reuse(&mut self) {
        self.forbids_reuse = true;
    }

    pub(super) fn forbids_reuse(&self) -> bool {
        self.forbids_reuse
    }

    /// `collections` are those in which the proxy saw the target create something. It fails if a node is left that was
    /// not there first, such as one that a test made with a client of its own, or an object that a step changed.
    pub(super) async fn remove(&self, cluster: &PreparedCluster, collections: BTreeSet<Collection>) -> Result<()> {
        let (discovery, nodes) = (&cluster.discovery, cluster.discovery.nodes());
        let is_among =
            |uids: &HashSet<String>, object: &DynamicObject| object.uid().is_some_and(|uid| uids.contains(&uid));
        let came_later = |object: &DynamicObject| {
            !is_among(&self.earlier_nodes, object) && !is_among(&cluster.installation.uids, object)
        };
        purge(&nodes, |node| came_later(node) && self.has_node(&node.name_any())).await?;
        for (objects, name) in self.objects.iter().rev() {
            api::purge(objects, name).await?;
        }
        // Creation times are cut to whole seconds.
        let is_new = |it: &DynamicObject| {
            it.creation_timestamp().is_none_or(|time| time.0.as_second() >= self.began.as_second())
        };
        let is_packaged = match &cluster.deployer {
            Some(deployer) => Some(deployer.clean_up().await?),
            None => None,
        };
        let is_targets =
            |it: &DynamicObject| came_later(it) && is_new(it) && !is_packaged.as_ref().is_some_and(|is| is(it));
        for collection in collections {
            // Without a namespace controller, a namespace would never go. A review is answered, but not stored.
            if collection.resource != "namespaces" && !collection.resource.ends_with("reviews") {
                purge(&discovery.collection(&collection), is_targets).await?;
            }
        }
        for (objects, name) in &self.changed {
            if objects.get_opt(name).await.api(format_args!("read {name}"))?.is_some() {
                return Err(Error::environment(format!("{name} was changed, and is not the scenario's")));
            }
        }
        match list(&nodes).await?.iter().find(|node| came_later(node)) {
            Some(node) => Err(Error::environment(format!("node {} is not the scenario's", node.name_any()))),
            None => Ok(()),
        }
    }
}

async fn list(objects: &Objects) -> Result<Vec<DynamicObject>> {
    Ok(objects.list(&ListParams::default()).await.api("list what the cluster holds")?.items)
}

/// Deletes the chosen objects, whatever holds them.
async fn purge(objects: &Objects, chosen: impl Fn(&DynamicObject) -> bool) -> Result<()> {
    let names: Vec<String> = list(objects).await?.iter().filter(|it| chosen(it)).map(ResourceExt::name_any).collect();
    let purge = |name: String| async move { api::purge(objects, &name).await };
    stream::iter(names).map(purge).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
}
