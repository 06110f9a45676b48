//! The harness's own watches. Every event goes into the history, in the order in which it was stored.

mod view;
mod watch;

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;

use self::view::{Update, View};
use self::watch::{Change, Gap, Watch};
pub(super) use self::watch::{LatestChange, version_of};
use super::{POLL, Recorder};
use crate::cluster::api::{Discovery, Objects};
use crate::cluster::store::{self, BlockStore, StoreKind};
use crate::model::error::Result;
use crate::model::history::Event;
use crate::model::settings::settings_of;
use crate::spec::target::Target;

pub(crate) struct Observer {
    view: Sender<View>,
    recorder: Recorder,
    /// That of nodes, and one for each other kind that holds blocks.
    watches: Vec<(StoreKind, Watch)>,
    /// Those of other kinds that the scenario changes.
    followed: Vec<Watch>,
    tasks: JoinSet<()>,
}

impl Observer {
    /// Returns once it has listed the nodes and their blocks, and watches from there until dropped.
    pub(super) async fn start(recorder: &Recorder, discovery: &Discovery, target: &Target) -> Result<Self> {
        let stores = store::of_target(target)?;
        let mut watches = vec![(StoreKind::nodes(), Watch::new(discovery.nodes()))];
        let kinds: BTreeSet<_> = stores.iter().map(|store| store.kind().clone()).collect();
        for kind in kinds.into_iter().filter(|kind| *kind != StoreKind::nodes()) {
            let objects = discovery.anywhere(&kind.api_version, &kind.kind, kind.namespace.as_deref()).await;
            let objects = objects.map_err(|it| it.help("list the definition of the blocks' kind under `objects`"))?;
            watches.push((kind, Watch::new(objects)));
        }

        let (mut tasks, (sender, changes)) = (JoinSet::new(), unbounded_channel());
        for (index, (kind, watch)) in watches.iter().enumerate() {
            // No overlap can hide between two states of an object whose blocks cannot change.
            let updates_matter = stores.iter().any(|store| store.kind() == kind && !store.is_write_once());
            let (sender, recorder) = (sender.clone(), recorder.clone());
            let on_gap = move |gap| {
                if gap == Gap::Objects || updates_matter {
                    recorder.record(Event::WatchGap);
                }
            };
            tasks.spawn(watch.clone().run(move |change| drop(sender.send((index, change))), on_gap));
        }
        let (view, recorder) = (Sender::default(), recorder.clone());
        let merger = Merger { view: view.clone(), recorder: recorder.clone(), watches: watches.clone(), stores };
        tasks.spawn(merger.run(changes));
        let observer = Self { view, recorder, watches, followed: Vec::new(), tasks };
        observer.catch_up().await?;
        Ok(observer)
    }

    /// Keeps up with the version of these objects too. Pools go into the history.
    pub(super) async fn follow(&mut self, objects: Objects, are_pools: bool) -> Result<()> {
        if self.followed.iter().any(|it| it.objects.resource_url() == objects.resource_url()) {
            return Ok(());
        }
        let (watch, recorder) = (Watch::new(objects), self.recorder.clone());
        let record = move |Change { name, object, .. }| match object {
            _ if !are_pools => {}
            Some(it) => {
                let terminating = it.metadata.deletion_timestamp.is_some();
                recorder.record(Event::PoolObject { name, finalizers: it.finalizers().to_vec(), terminating });
            }
            None => recorder.record(Event::PoolObjectGone { name }),
        };
        self.tasks.spawn(watch.clone().run(record, drop));
        self.followed.push(watch.clone());
        watch.drain().await.map(drop)
    }

    /// Of the nodes, and of each kind that it follows.
    pub(super) fn latest_changes(&self) -> Vec<LatestChange> {
        self.followed.iter().chain([&self.watches[0].1]).filter_map(Watch::latest_change).collect()
    }

    /// Resolves once the history has the nodes as of this version.
    pub(super) async fn reaches(&self, version: u64) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.view.subscribe().wait_for(|view| view.versions.get(&0).copied().unwrap_or(0) >= version).await;
    }

    pub(super) fn show_settings_of(&self, node: &str) {
        self.view.send_modify(|view| _ = view.with_settings.insert(node.into()));
    }

    /// Stops watching, and records every node as gone.
    pub(super) async fn forget_all(&mut self) {
        self.tasks.shutdown().await;
        for (name, node) in self.view.send_replace(View::default()).nodes {
            self.recorder.record(Event::NodeGone { uid: node.state.uid, name });
        }
    }

    /// Resolves once the watches work, as they may not for a while after the API server has restarted.
    pub(super) async fn resumed(&self) {
        for (_, watch) in &self.watches {
            watch.until_live().await;
        }
    }

    /// Returns once the history holds all that has happened to nodes and blocks so far.
    pub(super) async fn catch_up(&self) -> Result<()> {
        // A scenario may have deleted the definition of a kind that is only followed.
        let followed = join_all(self.followed.iter().map(Watch::drain));
        let latest = tokio::join!(try_join_all(self.watches.iter().map(|(_, watch)| watch.drain())), followed).0?;
        let has = |view: &View, index: usize| view.versions.get(&index).copied().unwrap_or(0) >= latest[index];
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.view.subscribe().wait_for(|view| (0..self.watches.len()).all(|index| has(view, index))).await;
        Ok(())
    }

    /// The collections that hold blocks, other than the nodes.
    pub(super) fn block_objects(&self) -> impl Iterator<Item = &Objects> {
        self.watches[1..].iter().map(|(_, watch)| &watch.objects)
    }
}

/// Puts the events of several watches into the order in which they were stored. In the order of their arrival, a
/// block's reuse could come before the deletion that allowed it, and an overlap after the deletion that ended it.
struct Merger {
    view: Sender<View>,
    recorder: Recorder,
    watches: Vec<(StoreKind, Watch)>,
    stores: Vec<Box<dyn BlockStore>>,
}

impl Merger {
    async fn run(self, mut changes: UnboundedReceiver<(usize, Change)>) {
        let mut pending = Vec::new();
        while !pending.is_empty() || changes.recv_many(&mut pending, usize::MAX).await > 0 {
            let horizon = pending.iter().map(|(_, change)| change.version).max().unwrap_or_default();
            for (index, (_, watch)) in self.watches.iter().enumerate() {
                let may_have_earlier = pending.iter().any(|(source, _)| *source != index);
                while may_have_earlier && watch.drain().await.is_err() {
                    tokio::time::sleep(POLL).await;
                }
            }
            pending.extend(std::iter::from_fn(|| changes.try_recv().ok()));
            pending.sort_by_key(|(_, change)| change.version);
            let due = pending.partition_point(|(_, change)| change.version <= horizon);
            pending.drain(..due).for_each(|(index, change)| self.apply(index, change));
        }
    }

    fn apply(&self, index: usize, Change { version, uid, name, mut object }: Change) {
        let kind = &self.watches[index].0;
        let fields = object.as_mut().map(|object| {
            object.metadata.managed_fields = None;
            json!(object)
        });
        let stores = self.stores.iter().filter(|store| store.kind() == kind);
        let claims = stores.flat_map(|store| fields.iter().flat_map(|it| store.claims(it))).collect();
        let settings = fields.filter(|_| self.view.borrow().with_settings.contains(&name));
        let settings = settings.as_ref().map(settings_of).unwrap_or_default();
        let node = (*kind == StoreKind::nodes()).then(|| (name, object.map(|object| object.metadata)));
        self.view.send_modify(|view| {
            view.versions.entry(index).and_modify(|latest| *latest = version.max(*latest)).or_insert(version);
            view.apply(Update { uid, claims, node, settings })
                .into_iter()
                .for_each(|event| self.recorder.record(event));
        });
    }
}
