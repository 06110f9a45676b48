//! The harness's own watches. Every event goes into the history, and steps wait on the view that they build.

mod view;
mod watch;

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;

use self::view::Update;
pub(crate) use self::view::View;
pub(super) use self::watch::version_of;
use self::watch::{Change, Gap, Watch};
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
                    let reason = "the harness's own watch had a gap, in which an overlap could have hidden".into();
                    recorder.record(Event::Doubt { reason });
                }
            };
            tasks.spawn(watch.clone().run(move |change| drop(sender.send((index, change))), on_gap));
        }
        let (view, recorder) = (Sender::default(), recorder.clone());
        let merger = Merger { view: view.clone(), recorder: recorder.clone(), watches: watches.clone(), stores };
        tasks.spawn(merger.run(changes));
        let observer = Self { view, recorder, watches, tasks };
        observer.catch_up().await?;
        Ok(observer)
    }

    /// Records the target's pool objects too.
    pub(super) async fn follow_pools(&mut self, objects: Objects) -> Result<()> {
        let (watch, recorder) = (Watch::new(objects), self.recorder.clone());
        let record = move |Change { name, object, .. }| {
            recorder.record(match object {
                Some(it) => {
                    let terminating = it.metadata.deletion_timestamp.is_some();
                    Event::PoolObject { name, finalizers: it.finalizers().to_vec(), terminating }
                }
                None => Event::PoolObjectGone { name },
            });
        };
        self.tasks.spawn(watch.clone().run(record, drop));
        watch.drain().await.map(drop)
    }

    pub fn read<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        read(&self.view.borrow())
    }

    pub(super) fn subscribe(&self) -> Receiver<View> {
        self.view.subscribe()
    }

    pub(super) fn show_settings_of(&self, node: &str) {
        self.view.send_modify(|view| _ = view.with_settings.insert(node.into()));
    }

    /// Stops watching, and records every node as gone.
    pub(super) async fn forget_all(&mut self) {
        self.tasks.shutdown().await;
        for (name, seen) in self.view.send_replace(View::default()).nodes {
            self.recorder.record(Event::NodeGone { uid: seen.state.uid, name });
        }
    }

    pub async fn until(&self, condition: impl FnMut(&View) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.view.subscribe().wait_for(condition).await;
    }

    /// Resolves once the watches work, as they may not for a while after the API server has restarted.
    pub(super) async fn resumed(&self) {
        for (_, watch) in &self.watches {
            watch.until_live().await;
        }
    }

    /// Returns once the history holds all that has happened to nodes and blocks so far.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let latest = try_join_all(self.watches.iter().map(|(_, watch)| watch.drain())).await?;
        let has = |view: &View, index: usize| view.versions.get(&index).copied().unwrap_or(0) >= latest[index];
        self.until(|view| (0..latest.len()).all(|index| has(view, index))).await;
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
            if node.is_some() {
                view.version = view.version.max(version);
            }
            view.versions.entry(index).and_modify(|latest| *latest = version.max(*latest)).or_insert(version);
            view.apply(Update { uid, claims, node, settings })
                .into_iter()
                .for_each(|event| self.recorder.record(event));
        });
    }
}
