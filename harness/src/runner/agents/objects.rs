//! The objects that come and go with a node: its agent's, and those that hold its preset blocks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use serde_json::{Value, json};

use super::{NodeAgent, edit};
use crate::cluster::api::{self, Discovery, Objects, name_of};
use crate::cluster::store;
use crate::model::error::Result;
use crate::runner::RunConfig;
use crate::runner::install::is_node;
use crate::spec::target::{NodeSetting, NodeWrite, Target};

pub(crate) struct NodeObjects {
    config: Arc<RunConfig>,
    discovery: Discovery,
    written: Mutex<Vec<Written>>,
}

#[derive(Clone)]
struct Written {
    node: String,
    home: Objects,
    write: NodeWrite,
    /// Whether it made the object, and did not just add to it.
    is_new: bool,
}

impl NodeObjects {
    pub fn new(config: &Arc<RunConfig>, discovery: &Discovery) -> Self {
        Self { config: config.clone(), discovery: discovery.clone(), written: Mutex::default() }
    }

    /// Presets what can be preset before the node exists, so that the target never sees it without its blocks.
    /// Returns the part that belongs in the Node itself.
    pub async fn before_node(&self, node: NodeSetting<'_>) -> Result<Value> {
        self.write(node.name, self.plan(node)?.0).await
    }

    /// Presets the blocks of a node that exists. Returns the part that belongs in the Node itself.
    pub async fn preset(&self, node: NodeSetting<'_>) -> Result<Value> {
        self.write(node.name, self.config.target.presets(&node)?).await
    }

    /// Undoes all that is left of its writes.
    pub async fn clean_up(&self) -> Result<()> {
        let all = std::mem::take(&mut *self.written());
        for Written { home, write, is_new, .. } in all.into_iter().rev() {
            if is_new {
                api::purge(&home, name_of(&write.object)).await?
            } else {
                edit::take_out(&home, &write.object).await?
            }
        }
        Ok(())
    }

    /// The writes that come before the Node, and those after it: its agent's objects, and what names its UID.
    fn plan(&self, node: NodeSetting<'_>) -> Result<(Vec<NodeWrite>, Vec<NodeWrite>)> {
        let target = &self.config.target;
        let (mut before, mut after) = (Vec::new(), target.node_objects(&node)?);
        let with_another_uid = target.presets(&NodeSetting { uid: "another", ..node })?;
        for (preset, twin) in target.presets(&node)?.into_iter().zip(with_another_uid) {
            match after.iter_mut().find(|write| write.is_to_same_object(&preset)) {
                Some(write) => edit::join(&mut write.object, &preset.object),
                None if preset == twin => before.push(preset),
                None => after.push(preset),
            }
        }
        Ok((before, after))
    }

    async fn write(&self, node: &str, writes: Vec<NodeWrite>) -> Result<Value> {
        let mut own_part = json!({});
        for write in writes {
            if is_node(&write.object) && name_of(&write.object) == node {
                edit::join(&mut own_part, &write.object);
            } else {
                let home = self.discovery.home_of(&write.object).await?;
                let is_new = edit::add(&home, &write.object).await?;
                self.written().push(Written { node: node.into(), home, write, is_new });
            }
        }
        Ok(own_part)
    }

    async fn remove(&self, node: &str) -> Result<()> {
        let goes = |it: &&Written| it.node == node && it.write.remove_with_node;
        let going: Vec<Written> = self.written().iter().filter(goes).cloned().collect();
        for Written { home, write: NodeWrite { object, is_shared, .. }, .. } in going {
            if is_shared {
                edit::take_out(&home, &object).await?;
            } else {
                api::delete(&home, name_of(&object)).await?;
            }
        }
        // What a recreated node writes later is its own. What was made here is still to be purged at the end.
        self.written().iter_mut().filter(|it| it.node == node).for_each(|it| it.write.remove_with_node = false);
        Ok(())
    }

    fn written(&self) -> MutexGuard<'_, Vec<Written>> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl NodeAgent for NodeObjects {
    fn node_added<'a>(&'a self, node: NodeSetting<'a>) -> BoxFuture<'a, Result<()>> {
        async move {
            let own_part = self.write(node.name, self.plan(node)?.1).await?;
            if is_node(&own_part) { edit::add(&self.discovery.nodes(), &own_part).await.map(drop) } else { Ok(()) }
        }
        .boxed()
    }

    fn node_leaving<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
    }

    fn node_gone<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        self.remove(name).boxed()
    }
}

/// Makes anew those of the target's `objects` that hold blocks, so that no scenario finds the claims of another.
pub(crate) async fn renew_stores(discovery: &Discovery, target: &Target) -> Result<()> {
    let stores = store::of_target(target)?;
    let holds_blocks = |object: &&Value| stores.iter().any(|store| object["kind"] == store.kind().kind);
    for object in target.objects.iter().filter(holds_blocks).filter(|object| !is_node(object)) {
        let home = discovery.home_of(object).await?;
        api::purge(&home, name_of(object)).await?;
        edit::add(&home, object).await?;
    }
    Ok(())
}
