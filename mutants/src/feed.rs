//! Lists and watches one kind of object.

use std::time::Duration;

use futures::StreamExt;
use kube::api::{DynamicObject, ListParams, VersionMatch, WatchEvent, WatchParams};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::api::{self, Objects, RETRY_PAUSE};
use crate::switches::{Fault, Habit};

const SLOW_POLLING_PERIOD: Duration = Duration::from_secs(3);
const POLLING_PERIOD: Duration = Duration::from_millis(200);
const PAGE: u32 = 500;

/// A lock that serializes requests, under `Habit::PollsInTurn`.
pub async fn turn() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::const_new(());
    if Habit::PollsInTurn.is_on() { Some(TURN.lock().await) } else { None }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Nodes,
    Pools,
    ServiceCidrs,
}

pub enum Change {
    /// These are all that exist.
    Listed(Vec<DynamicObject>),
    /// A list with no watch after it, so deletions before the next list are missed.
    ListedWithoutWatch(Vec<DynamicObject>),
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
        if self.has_node_fault(Fault::CountsBeforeItWatches) {
            self.send(Change::ListedWithoutWatch(api::retry(|| self.read_pages()).await.unwrap_or_default().0));
        }
        let mut version = tokio::select! {
            version = self.list() => version,
            version = self.watch_before_list(), if self.has_node_fault(Fault::ServesBeforeFirstList) => version,
        };
        while let Some(from) = version {
            if Habit::Polls.is_on() || Habit::PollsInTurn.is_on() {
                sleep(POLLING_PERIOD).await;
            } else if Habit::PollsSlowly.is_on() {
                sleep(SLOW_POLLING_PERIOD).await;
            } else {
                self.watch_until_expired(from).await;
            }
            version = self.list().await;
        }
    }

    fn has_node_fault(&self, fault: Fault) -> bool {
        self.subject == Subject::Nodes && fault.is_on()
    }

    fn send(&self, change: Change) {
        // The receiver lasts as long as the process.
        let _ = self.changes.send((self.subject, change));
    }

    /// Returns the list's version, or `None` if the cluster has no such kind.
    async fn list(&self) -> Option<String> {
        let (items, version) = api::retry(|| self.read_pages()).await.unwrap_or_default();
        if self.has_node_fault(Fault::ServesWhileListing) {
            self.send(Change::Listed(Vec::new()));
            items.into_iter().for_each(|item| self.send(Change::Added(item)));
        } else {
            self.send(Change::Listed(items));
        }
        version
    }

    async fn read_pages(&self) -> kube::Result<(Vec<DynamicObject>, Option<String>)> {
        let (mut items, mut next, _turn) = (Vec::new(), ListParams::default().limit(PAGE), turn().await);
        if self.has_node_fault(Fault::ListsAnyVersion) {
            next = ListParams::default().at("0").matching(VersionMatch::NotOlderThan);
        }
        loop {
            let page = match self.objects.list(&next).await {
                Err(_) if self.has_node_fault(Fault::TakesFailedListForEmpty) => {
                    return Ok((Vec::new(), Some("0".into())));
                }
                page => page?,
            };
            let stops =
                Fault::ReadsOnePage.is_on() || (Fault::StopsAtShortPage.is_on() && page.items.len() < PAGE as usize);
            items.extend(page.items);
            next.continue_token = page.metadata.continue_.filter(|token| !token.is_empty() && !stops);
            if next.continue_token.is_none() {
                return Ok((items, page.metadata.resource_version));
            }
        }
    }

    async fn watch_until_expired(&self, mut version: String) {
        loop {
            let mut events = match self.objects.watch(&WatchParams::default(), &version).await {
                Ok(events) => events.boxed(),
                Err(error) if Habit::QuitsWhenCutOff.is_on() && api::status(&error).is_none() => std::process::exit(1),
                Err(_) if Fault::NeverReconnects.is_on() => return std::future::pending().await,
                Err(_) if Fault::ResumesAfterOutage.is_on() => futures::stream::empty().boxed(),
                // The API server that answers next may have another history.
                Err(_) => return,
            };
            while let Some(Ok(event)) = events.next().await {
                let (object, change): (_, fn(_) -> _) = match event {
                    WatchEvent::Added(object) => (object, Change::Added),
                    WatchEvent::Modified(object) => (object, Change::Modified),
                    WatchEvent::Deleted(object) => (object, Change::Deleted),
                    WatchEvent::Bookmark(_) => {
                        Fault::CrashesOnBookmark.crash_if(true);
                        continue;
                    }
                    WatchEvent::Error(_) if Fault::IgnoresExpiry.is_on() => break,
                    WatchEvent::Error(_) => return,
                };
                version = object.metadata.resource_version.clone().unwrap_or_default();
                self.send(change(object));
            }
            if Fault::StopsWhenWatchEnds.is_on() {
                return std::future::pending().await;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Sends waiting nodes before the first list has arrived. It never returns.
    async fn watch_before_list(&self) -> Option<String> {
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
