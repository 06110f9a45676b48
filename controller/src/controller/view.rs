//! Turns a feed into plain updates, with the deletions that a relist only implies.

use std::collections::HashSet;

use crate::allocator::Uid;
use crate::api::{Api, Change, Feed, Resource};

pub(super) enum Update<T> {
    Seen(T),
    Gone(Uid),
}

pub(super) struct View<T> {
    feed: Feed<T>,
    arrived: Option<Change<T>>,
    /// During a list: the known objects that it has not mentioned so far.
    unlisted: HashSet<Uid>,
    gone: Vec<Uid>,
    is_current: bool,
}

impl<T: Resource> View<T> {
    pub(super) fn start(api: &Api) -> Self {
        let feed = Feed::start(api.clone());
        Self { feed, arrived: None, unlisted: HashSet::new(), gone: Vec::new(), is_current: false }
    }

    /// Whether the updates so far make a whole picture that is being kept up.
    pub(super) fn is_current(&self) -> bool {
        self.is_current
    }

    /// Waits until there is something for [`Self::next_update`] to look at. Cancelling it loses nothing.
    pub(super) async fn changed(&mut self) {
        if self.arrived.is_none() {
            self.arrived = self.feed.changes.recv().await;
            assert!(self.arrived.is_some(), "the task that follows {} has panicked", T::PLURAL);
        }
    }

    /// The next update that has already arrived. `known` gives the objects that the caller holds.
    pub(super) fn next_update(&mut self, known: impl Fn() -> HashSet<Uid>) -> Option<Update<T>> {
        loop {
            if let Some(uid) = self.gone.pop() {
                return Some(Update::Gone(uid));
            }
            match self.arrived.take().or_else(|| self.feed.changes.try_recv().ok())? {
                Change::Seen(object) => {
                    self.unlisted.remove(&object.metadata().uid);
                    return Some(Update::Seen(object));
                }
                Change::Deleted(object) => return Some(Update::Gone(object.metadata().uid.clone())),
                Change::ListStarted => (self.unlisted, self.is_current) = (known(), false),
                Change::ListEnded => {
                    self.gone.extend(std::mem::take(&mut self.unlisted));
                    self.is_current = true;
                }
                Change::Interrupted => self.is_current = false,
                Change::Resumed => self.is_current = true,
            }
        }
    }
}
