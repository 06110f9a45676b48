//! The harness's own watches. Every event goes into the history, and steps wait on the view that they build.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;

use super::POLL;
use super::api::{ApiContext, Objects};
use crate::error::Result;
use crate::history::{Event, NodeState, Recorder};
use crate::target::BlockSource;

pub(crate) struct Observer {
    shared: Arc<Shared>,
    watches: JoinSet<()>,
}

struct Shared {
    view: Sender<View>,
    recorder: Recorder,
    source: Option<BlockSource>,
}

#[derive(Default)]
pub(crate) struct View {
    pub nodes: HashMap<String, Seen>,
    /// The version of the latest Node event.
    pub version: u64,
    /// Whether the watch of nodes has broken off, and no new one is known to work.
    adrift: bool,
    /// Blocks that are kept in other objects, by the node's name.
    external: HashMap<String, Vec<String>>,
    /// The version of the latest of those objects.
    pub external_version: u64,
    /// Nodes that are recorded as gone ahead of their own event.
    released: HashSet<String>,
}

pub(crate) struct Seen {
    pub state: NodeState,
    /// The first blocks that it had, and when they appeared.
    pub served: Option<(Vec<String>, Instant)>,
}

/// What a watch is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Nodes,
    Pools,
    BlockObjects,
}

impl Observer {
    pub(super) fn new(recorder: Recorder, source: Option<BlockSource>) -> Self {
        Self { shared: Arc::new(Shared { view: Sender::default(), recorder, source }), watches: JoinSet::new() }
    }

    /// Lists now, and watches from there until dropped.
    pub(super) async fn follow(&mut self, subject: Subject, objects: Objects) -> Result<()> {
        let mut follower = Follower { shared: self.shared.clone(), subject, objects, known: HashMap::new() };
        let version = follower.list().await?.0;
        self.watches.spawn(follower.watch_from(version));
        Ok(())
    }

    pub fn read<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        read(&self.shared.view.borrow())
    }

    pub async fn until(&self, condition: impl FnMut(&View) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.shared.view.subscribe().wait_for(condition).await;
    }

    /// Resolves once the watch of nodes works, as it may not for a while after the API server has restarted.
    pub(super) async fn resumed(&self) {
        self.until(|view| !view.adrift).await;
    }

    /// To be called before the request that makes a node go. Where blocks come by a watch of their own, their reuse
    /// could otherwise be seen before the deletion that allowed it.
    pub(super) fn release(&self, name: &str) {
        if matches!(self.shared.source, Some(BlockSource::Object { .. })) {
            self.shared.view.send_modify(|view| {
                view.external.remove(name);
                if let Some(Seen { state, .. }) = view.nodes.get(name) {
                    view.released.insert(state.uid.clone());
                    self.shared.recorder.record(Event::NodeGone { uid: state.uid.clone(), name: name.into() });
                }
            });
        }
    }
}

impl View {
    pub fn blocks(&self, name: &str) -> &[String] {
        self.nodes.get(name).map_or(&[], |seen| &seen.state.blocks)
    }

    pub fn served_at(&self, name: &str) -> Option<Instant> {
        self.nodes.get(name)?.served.as_ref().map(|&(_, at)| at)
    }
}

pub(super) fn version_of(object: &DynamicObject) -> u64 {
    object.metadata.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}

struct Follower {
    shared: Arc<Shared>,
    subject: Subject,
    objects: Objects,
    /// The name and version of each object, by UID.
    known: HashMap<String, (String, u64)>,
}

impl Follower {
    /// Brings the view up to date, and tells the list's version and whether anything that matters went unseen.
    async fn list(&mut self) -> Result<(String, bool)> {
        let mut list = self.objects.list(&ListParams::default()).await.api("list objects to watch")?;
        let uids: HashSet<&String> = list.items.iter().filter_map(|object| object.metadata.uid.as_ref()).collect();
        let vanished: Vec<_> = self.known.extract_if(|uid, _| !uids.contains(uid)).collect();
        let is_known = |object: &DynamicObject| {
            let known = object.metadata.uid.as_ref().and_then(|uid| self.known.get(uid));
            // Blocks in a node's spec never change, so no overlap can hide between two states of the same node.
            known.is_some_and(|(_, version)| self.shared.source.is_none() || *version == version_of(object))
        };
        let missed = !vanished.is_empty() || !list.items.iter().all(is_known);
        for (uid, (name, version)) in vanished {
            self.shared.gone(self.subject, uid, name, version);
        }
        list.items.sort_by_key(version_of);
        list.items.into_iter().for_each(|object| self.seen(object));
        Ok((list.metadata.resource_version.unwrap_or_default(), missed))
    }

    async fn watch_from(mut self, mut version: String) {
        loop {
            if self.watch_once(&mut version).await {
                continue;
            }
            self.set_adrift(true);
            let missed;
            (version, missed) = loop {
                tokio::time::sleep(POLL).await;
                if let Ok(listed) = self.list().await {
                    break listed;
                }
            };
            if self.subject != Subject::Pools && missed {
                let reason = "the harness's own watch had a gap, in which an overlap could have hidden".into();
                self.shared.recorder.record(Event::Doubt { reason });
            }
            self.set_adrift(false);
        }
    }

    fn set_adrift(&self, adrift: bool) {
        if self.subject == Subject::Nodes {
            self.shared.view.send_modify(|view| view.adrift = adrift);
        }
    }

    /// Follows one watch to its end, and tells whether another can go on from there.
    async fn watch_once(&mut self, version: &mut String) -> bool {
        let Ok(events) = self.objects.watch(&WatchParams::default(), version).await else { return false };
        let mut events = events.boxed();
        while let Some(Ok(event)) = events.next().await {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    *version = version_of(&object).to_string();
                    self.seen(object);
                }
                WatchEvent::Deleted(object) => {
                    let at = version_of(&object);
                    *version = at.to_string();
                    if let Some((uid, (name, _))) = object.metadata.uid.and_then(|uid| self.known.remove_entry(&uid)) {
                        self.shared.gone(self.subject, uid, name, at);
                    }
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(_) => return false,
            }
        }
        true
    }

    fn seen(&mut self, object: DynamicObject) {
        let entry = (object.metadata.name.clone().unwrap_or_default(), version_of(&object));
        if self.known.insert(object.metadata.uid.clone().unwrap_or_default(), entry.clone()) != Some(entry) {
            self.shared.seen(self.subject, object);
        }
    }
}

impl Shared {
    fn seen(&self, subject: Subject, object: DynamicObject) {
        let version = version_of(&object);
        let DynamicObject { metadata, data, .. } = object;
        let (name, finalizers) = (metadata.name.unwrap_or_default(), metadata.finalizers.unwrap_or_default());
        let terminating = metadata.deletion_timestamp.is_some();
        self.view.send_modify(|view| match (subject, &self.source) {
            (Subject::Pools, _) => self.recorder.record(Event::PoolObject { name, finalizers, terminating }),
            (Subject::BlockObjects, Some(BlockSource::Object { path, .. })) => {
                let whole = serde_json::json!({"metadata": {"annotations": metadata.annotations}});
                let blocks = data.pointer(path).or(whole.pointer(path)).map(read_blocks).unwrap_or_default();
                view.external.insert(name.clone(), blocks.clone());
                view.external_version = view.external_version.max(version);
                if let Some(state) = view.nodes.get(&name).map(|seen| NodeState { blocks, ..seen.state.clone() }) {
                    self.show(view, state);
                }
            }
            (_, source) => {
                let blocks = match source {
                    None => read_blocks(&data["spec"]["podCIDRs"]),
                    Some(BlockSource::Annotation(key)) => {
                        read_blocks(&metadata.annotations.and_then(|mut all| all.remove(key)).into())
                    }
                    Some(BlockSource::Object { .. }) => view.external.get(&name).cloned().unwrap_or_default(),
                };
                let (uid, labels) = (metadata.uid.unwrap_or_default(), metadata.labels.unwrap_or_default());
                view.version = view.version.max(version);
                self.show(view, NodeState { uid, name, labels, finalizers, blocks, terminating });
            }
        });
    }

    fn show(&self, view: &mut View, state: NodeState) {
        if !view.released.contains(&state.uid) {
            self.recorder.record(Event::Node(state.clone()));
        }
        let earlier = view.nodes.remove(&state.name).and_then(|seen| seen.served);
        let served = earlier.or_else(|| (!state.blocks.is_empty()).then(|| (state.blocks.clone(), Instant::now())));
        view.nodes.insert(state.name.clone(), Seen { state, served });
    }

    fn gone(&self, subject: Subject, uid: String, name: String, version: u64) {
        self.view.send_modify(|view| match subject {
            Subject::Pools => self.recorder.record(Event::PoolObjectGone { name }),
            Subject::BlockObjects => {
                view.external.remove(&name);
                if let Some(seen) = view.nodes.get(&name) {
                    self.show(view, NodeState { blocks: Vec::new(), ..seen.state.clone() });
                }
            }
            Subject::Nodes => {
                view.nodes.remove(&name);
                view.version = view.version.max(version);
                if !view.released.remove(&uid) {
                    self.recorder.record(Event::NodeGone { uid, name });
                }
            }
        });
    }
}

/// A list of CIDRs, that list as JSON text, or text with commas.
fn read_blocks(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(read_blocks).collect(),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| {
            text.split(',').map(str::trim).filter(|block| !block.is_empty()).map(str::to_owned).collect()
        }),
        other => vec![other.to_string()],
    }
}
