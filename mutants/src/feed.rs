//! Lists and watches one kind of object.

use std::time::Duration;

use futures::StreamExt;
use kube::api::{DynamicObject, ListParams, WatchEvent, WatchParams};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use crate::api::{self, Objects, RETRY_PAUSE};
use crate::switches::{Fault, Oddity};

const POLLING_PERIOD: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Nodes,
    Pools,
    ServiceCidrs,
}

pub enum Change {
    /// These are all that exist.
    Listed(Vec<DynamicObject>),
    Added(DynamicObject),
    Modified(DynamicObject),
    Deleted(DynamicObject),
}

pub struct Feed {
    pub subject: Subject,
    pub objects: Objects,
    pub changes: UnboundedSender<(Subject, Change)>,
}

impl Feed {
    pub async fn run(self) {
        let mut version = tokio::select! {
            version = self.list() => version,
            version = self.jump_the_list(), if self.is_of_nodes_with(Fault::ServesBeforeFirstList) => version,
        };
        while let Some(from) = version {
            if Oddity::Polls.is_on() {
                sleep(POLLING_PERIOD).await;
            } else {
                self.watch_until_expired(from).await;
            }
            version = self.list().await;
        }
    }

    fn is_of_nodes_with(&self, fault: Fault) -> bool {
        self.subject == Subject::Nodes && fault.is_on()
    }

    fn send(&self, change: Change) {
        // The receiver lasts as long as the process.
        let _ = self.changes.send((self.subject, change));
    }

    /// Tells the list's version, or `None` if the cluster has no such kind.
    async fn list(&self) -> Option<String> {
        let everything = ListParams::default();
        let list = api::insist(|| self.objects.list(&everything)).await;
        let (items, version) = list.map(|list| (list.items, list.metadata.resource_version)).unwrap_or_default();
        if self.is_of_nodes_with(Fault::ServesWhileListing) {
            self.send(Change::Listed(Vec::new()));
            items.into_iter().for_each(|item| self.send(Change::Added(item)));
        } else {
            self.send(Change::Listed(items));
        }
        version
    }

    async fn watch_until_expired(&self, mut version: String) {
        loop {
            let mut events = match self.objects.watch(&WatchParams::default(), &version).await {
                Ok(events) => events.boxed(),
                Err(_) if Fault::NeverReconnects.is_on() => return std::future::pending().await,
                Err(error) if api::status(&error) == Some(410) => return,
                Err(_) => futures::stream::empty().boxed(),
            };
            while let Some(Ok(event)) = events.next().await {
                let (object, change): (_, fn(_) -> _) = match event {
                    WatchEvent::Added(object) => (object, Change::Added),
                    WatchEvent::Modified(object) => (object, Change::Modified),
                    WatchEvent::Deleted(object) => (object, Change::Deleted),
                    WatchEvent::Bookmark(_) => continue,
                    WatchEvent::Error(_) => return,
                };
                version = object.metadata.resource_version.clone().unwrap_or_default();
                self.send(change(object));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Passes on the nodes that need a block, as if there were no others. It never returns.
    async fn jump_the_list(&self) -> Option<String> {
        // With bookmarks the API server may take this for a streaming list.
        if let Ok(events) = self.objects.watch(&WatchParams::default().disable_bookmarks(), "0").await {
            let mut events = events.boxed();
            while let Some(Ok(event)) = events.next().await {
                if let WatchEvent::Added(node) = event
                    && node.data["spec"]["podCIDRs"].is_null()
                {
                    self.send(Change::Added(node));
                }
            }
        }
        std::future::pending().await
    }
}
