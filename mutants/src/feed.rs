//! Lists and watches one kind of object.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, VersionMatch, WatchEvent, WatchParams};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::api::{self, Events, Objects};
use crate::sample::{Bug, feeds, queue};
use crate::switches::{Fault, Habit};

const SLOW_POLLING_PERIOD: Duration = Duration::from_secs(3);
const POLLING_PERIOD: Duration = Duration::from_millis(200);
const PAGE: u32 = 500;
const WATCH_SECONDS: u32 = 15;
const RELIST_SECONDS: u32 = 2;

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

/// Where the changes after a list begin.
struct Start {
    version: String,
    /// The rest of a streaming list.
    events: Option<Events>,
}

#[derive(Clone)]
pub struct Feed {
    pub subject: Subject,
    pub objects: Objects,
    pub changes: UnboundedSender<(Subject, Change)>,
}

impl Feed {
    pub async fn run(self) {
        if self.has_node_fault(Fault::CountsBeforeItWatches) {
            self.send(Change::ListedWithoutWatch(api::retry(|| self.read_pages(false)).await.unwrap_or_default().0));
        }
        let mut start = tokio::select! {
            start = self.list(false) => start,
            start = self.watch_before_list(), if self.has_node_fault(Fault::ServesBeforeFirstList) => start,
        };
        while let Some(from) = start {
            if Habit::Polls.is_on() || Habit::PollsInTurn.is_on() {
                sleep(POLLING_PERIOD).await;
            } else if Habit::PollsSlowly.is_on() {
                sleep(SLOW_POLLING_PERIOD).await;
            } else {
                self.watch_until_expired(from).await;
                feeds::back_off(self.subject).await;
                // Lists may succeed while every watch is refused.
                sleep(feeds::feed_pause()).await;
                feeds::duplicate(&self);
            }
            start = self.list(true).await;
        }
    }

    fn has_node_fault(&self, fault: Fault) -> bool {
        self.subject == Subject::Nodes && fault.is_on()
    }

    fn send(&self, change: Change) {
        feeds::note_change(self.subject, &change);
        if queue::enter(self.subject, &change) {
            // The receiver lasts as long as the process.
            let _ = self.changes.send((self.subject, change));
        }
    }

    /// Returns `None` if the cluster has no such kind.
    async fn list(&self, is_relist: bool) -> Option<Start> {
        if Habit::StreamsLists.is_on()
            && let Some(start) = self.stream_list().await
        {
            return Some(start);
        }
        let (items, version) =
            api::retry_every(feeds::feed_pause(), || self.read_pages(is_relist)).await.unwrap_or_default();
        let version = feeds::start_version(&items, version);
        feeds::note_version(self.subject, version.clone());
        if self.has_node_fault(Fault::ServesWhileListing) {
            self.send(Change::Listed(Vec::new()));
            items.into_iter().for_each(|item| self.send(Change::Added(item)));
        } else {
            self.send(Change::Listed(items));
        }
        Some(Start { version: version?, events: None })
    }

    /// Sends nothing unless the whole list arrives.
    async fn stream_list(&self) -> Option<Start> {
        let mut events = self.objects.watch(&watch_params().initial_events(), "").await.ok()?;
        let mut items = BTreeMap::new();
        loop {
            match events.next().await?.ok()? {
                WatchEvent::Added(item) | WatchEvent::Modified(item) => drop(items.insert(item.name_any(), item)),
                WatchEvent::Deleted(item) => drop(items.remove(&item.name_any())),
                WatchEvent::Bookmark(mark) if mark.metadata.annotations.contains_key("k8s.io/initial-events-end") => {
                    self.send(Change::Listed(items.into_values().collect()));
                    return Some(Start { version: mark.metadata.resource_version, events: Some(events) });
                }
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(_) => return None,
            }
        }
    }

    async fn read_pages(&self, is_relist: bool) -> kube::Result<(Vec<DynamicObject>, Option<String>)> {
        let (mut items, mut next, _turn) = (Vec::new(), ListParams::default().limit(PAGE), turn().await);
        next = feeds::first_page(self.subject, next);
        if self.has_node_fault(Fault::ListsAnyVersion) {
            next = ListParams::default().at("0").matching(VersionMatch::NotOlderThan);
        }
        let rebuilds = is_relist && self.has_node_fault(Fault::RebuildsAfterFailedRelist);
        let gives_up = !is_relist && self.subject == Subject::ServiceCidrs && Bug::TakesErrorForMissingKind.is_on();
        loop {
            let page = match self.objects.list(&next).await {
                Err(_) if self.has_node_fault(Fault::TakesFailedListForEmpty) => {
                    return Ok((Vec::new(), Some("0".into())));
                }
                Err(error) if rebuilds && api::status(&error) == Some(500) => {
                    return Ok((Vec::new(), Some(String::new())));
                }
                Err(_) if gives_up => return Ok((Vec::new(), None)),
                Err(error) => {
                    feeds::after_failed_list(self.subject, is_relist).await;
                    return Err(error);
                }
                Ok(page) => page,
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

    async fn watch_until_expired(&self, Start { mut version, events: mut streamed }: Start) {
        loop {
            let opened = match streamed.take() {
                Some(events) => Ok(events),
                None => self.objects.watch(&watch_params(), &version).await,
            };
            let mut events = match opened {
                Ok(events) => events,
                Err(error) if Habit::QuitsWhenCutOff.is_on() && api::status(&error).is_none() => std::process::exit(1),
                Err(_) if Fault::NeverReconnects.is_on() => return std::future::pending().await,
                Err(_) if Fault::ResumesAfterOutage.is_on() || Bug::RewatchesWithoutVersion.is_on() => {
                    futures::stream::empty().boxed()
                }
                // The API server that answers next may have another history.
                Err(_) => return,
            };
            while let Some(Ok(event)) = events.next().await {
                let (object, change): (_, fn(_) -> _) = match event {
                    WatchEvent::Added(object) => (object, Change::Added),
                    WatchEvent::Modified(object) => (object, Change::Modified),
                    WatchEvent::Deleted(object) => (object, Change::Deleted),
                    WatchEvent::Bookmark(mark) => {
                        Fault::CrashesOnBookmark.crash_if(true);
                        version = mark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(_) if Fault::IgnoresExpiry.is_on() => break,
                    WatchEvent::Error(_) => return,
                };
                version = object.metadata.resource_version.clone().unwrap_or_default();
                self.send(change(object));
            }
            if Habit::RelistsPeriodically.is_on() {
                return;
            }
            if Fault::StopsWhenWatchEnds.is_on() {
                return std::future::pending().await;
            }
            version.retain(|_| !Bug::RewatchesWithoutVersion.is_on());
            sleep(feeds::feed_pause()).await;
        }
    }

    /// Sends waiting nodes before the first list has arrived. It never returns.
    async fn watch_before_list(&self) -> Option<Start> {
        // With bookmarks the API server may take this for a streaming list.
        if let Ok(mut events) = self.objects.watch(&WatchParams::default().disable_bookmarks(), "0").await {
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

/// A watch that has a timeout shows, by outlasting it, that its connection is dead.
fn watch_params() -> WatchParams {
    // A timeout brings a bookmark and an end, which would set off the last two in any long scenario.
    let has_none = [Fault::HasNoDeadline, Fault::CrashesOnBookmark, Fault::StopsWhenWatchEnds].map(Fault::is_on);
    let seconds = if Habit::RelistsPeriodically.is_on() { RELIST_SECONDS } else { WATCH_SECONDS };
    WatchParams { timeout: (!has_none.contains(&true)).then_some(seconds), ..WatchParams::default() }
}
