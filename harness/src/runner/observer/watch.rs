//! Follows the objects of one kind, and notices when it has missed something.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use futures::StreamExt;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Resource, ResourceExt};
use tokio::sync::watch::Sender;

use crate::cluster::api::{ApiContext, Objects, resource_of};
use crate::model::error::Result;
use crate::runner::POLL;

pub(super) struct Change {
    pub version: u64,
    pub uid: String,
    pub name: String,
    /// The object as it is now, unless it is gone.
    pub object: Option<DynamicObject>,
}

pub(crate) struct LatestChange {
    pub resource: String,
    pub version: u64,
    pub seen: Instant,
}

/// What went by while a watch was broken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gap {
    Updates,
    Objects,
}

#[derive(Clone)]
pub(super) struct Watch {
    pub objects: Objects,
    received: Sender<Received>,
}

#[derive(Default)]
struct Received {
    /// The name and version of each object, by UID.
    known: HashMap<String, (String, u64)>,
    latest: u64,
    latest_seen: Option<Instant>,
    lists: usize,
    is_live: bool,
}

pub(crate) fn version_of(object: &impl Resource) -> u64 {
    object.resource_version().and_then(|version| version.parse().ok()).unwrap_or_default()
}

impl Watch {
    pub fn new(objects: Objects) -> Self {
        Self { objects, received: Sender::default() }
    }

    pub async fn run(self, on_change: impl Fn(Change), on_gap: impl Fn(Gap)) {
        loop {
            // After an error only a new list shows that the watch works again.
            let (mut events, mut listed) = (watcher(self.objects.clone(), Config::default()).boxed(), Vec::new());
            while let Some(Ok(event)) = events.next().await {
                self.received.send_modify(|received| match event {
                    Event::Init => listed.clear(),
                    Event::InitApply(object) => listed.push(object),
                    Event::InitDone => received.list(std::mem::take(&mut listed), &on_change, &on_gap),
                    Event::Apply(object) => received.apply(object, &on_change),
                    Event::Delete(it) => received.delete(it.uid().unwrap_or_default(), version_of(&it), &on_change),
                });
            }
            self.received.send_modify(|received| received.is_live = false);
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn latest_change(&self) -> Option<LatestChange> {
        let Received { latest, latest_seen, .. } = *self.received.borrow();
        Some(LatestChange { resource: resource_of(&self.objects), version: latest, seen: latest_seen? })
    }

    pub async fn until_live(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.received.subscribe().wait_for(|received| received.is_live).await;
    }

    /// Waits until all that has happened so far is passed on, and tells the version of the latest change.
    pub async fn drain(&self) -> Result<u64> {
        let lists = self.received.borrow().lists;
        let list = self.objects.list_metadata(&ListParams::default()).await.api("list the objects that are watched")?;
        let listed_at: u64 = list.metadata.resource_version.as_deref().and_then(|it| it.parse().ok()).unwrap_or(0);
        let newest = list.iter().map(version_of).max().unwrap_or_default();
        let uids: HashSet<String> = list.iter().filter_map(ResourceExt::uid).collect();
        let is_drained = |it: &Received| {
            let knows_deletions = || it.known.iter().all(|(uid, (_, at))| *at > listed_at || uids.contains(uid));
            it.is_live && (it.lists > lists || (it.latest >= newest && knows_deletions()))
        };
        Ok(self.received.subscribe().wait_for(is_drained).await.map_or(0, |received| received.latest))
    }
}

impl Received {
    fn list(&mut self, mut objects: Vec<DynamicObject>, on_change: &impl Fn(Change), on_gap: &impl Fn(Gap)) {
        let uids: HashSet<String> = objects.iter().filter_map(ResourceExt::uid).collect();
        let vanished: Vec<String> = self.known.keys().filter(|uid| !uids.contains(*uid)).cloned().collect();
        let gap = if vanished.is_empty() && uids.len() == self.known.len() { Gap::Updates } else { Gap::Objects };
        objects.retain(|it| it.uid().and_then(|uid| self.known.get(&uid)).is_none_or(|(_, at)| *at != version_of(it)));
        if self.lists > 0 && !(objects.is_empty() && vanished.is_empty()) {
            on_gap(gap);
        }
        vanished.into_iter().for_each(|uid| self.delete(uid, self.latest, on_change));
        objects.sort_by_key(version_of);
        objects.into_iter().for_each(|object| self.apply(object, on_change));
        (self.lists, self.is_live) = (self.lists + 1, true);
    }

    fn apply(&mut self, object: DynamicObject, on_change: &impl Fn(Change)) {
        let (uid, name, version) = (object.uid().unwrap_or_default(), object.name_any(), version_of(&object));
        self.known.insert(uid.clone(), (name.clone(), version));
        (self.latest, self.latest_seen) = (self.latest.max(version), Some(Instant::now()));
        on_change(Change { version, uid, name, object: Some(object) });
    }

    fn delete(&mut self, uid: String, version: u64, on_change: &impl Fn(Change)) {
        if let Some((name, _)) = self.known.remove(&uid) {
            (self.latest, self.latest_seen) = (self.latest.max(version), Some(Instant::now()));
            on_change(Change { version, uid, name, object: None });
        }
    }
}
