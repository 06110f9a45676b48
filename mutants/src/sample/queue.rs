//! Hooks for the queue between the feeds and the main loop.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kube::ResourceExt;

use super::Bug;
use crate::feed::{Change, Subject};

const CAPACITY: usize = 100;

/// A mirror of the inbox, which cannot be searched. It has the name of each node that is added.
fn queued() -> Option<MutexGuard<'static, VecDeque<Option<String>>>> {
    static QUEUED: Mutex<VecDeque<Option<String>>> = Mutex::new(VecDeque::new());
    let is_needed = Bug::DropsEventsWhenBusy.is_on() || Bug::MergesQueuedRecreation.is_on();
    is_needed.then(|| QUEUED.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Returns whether the change is to be queued.
pub fn enter(subject: Subject, change: &Change) -> bool {
    let Some(mut queued) = queued() else { return true };
    if Bug::DropsEventsWhenBusy.is_on() && queued.len() >= CAPACITY && !matches!(change, Change::Listed(_)) {
        return false;
    }
    queued.push_back(match change {
        Change::Added(node) if subject == Subject::Nodes => Some(node.name_any()),
        _ => None,
    });
    true
}

/// Returns whether the change is to be handled.
pub fn leave(subject: Subject, change: &Change) -> bool {
    let Some(mut queued) = queued() else { return true };
    queued.pop_front();
    let is_recreated = matches!(change, Change::Deleted(node) if queued.contains(&Some(node.name_any())));
    !(Bug::MergesQueuedRecreation.is_on() && subject == Subject::Nodes && is_recreated)
}
