//! Audits a cluster again whenever it changes.

use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::feed::{BACKOFF, Change};
use super::{Live, Subjects, is_about_pods};
use crate::audit::finding::Finding;
use crate::audit::inventory::{Inventory, KindId};
use crate::audit::{Audit, Settings};
use crate::host::binaries::Notify;
use crate::model::error::Result;

const MAX_QUEUED_CHANGES: usize = 1000;
/// Pods change constantly, so their changes are batched for this long.
const BATCH_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Watch {
    live: Live,
    _tasks: JoinSet<()>,
    changes: Receiver<Change>,
    /// A change that had to wait until the state before it was audited.
    held_back: Option<Change>,
    shown: Audit,
    /// What both the watches and fresh lists have shown.
    confirmed: Subjects,
    /// When to list again for what is not proven, and how long that wait is.
    next_relist: Option<(Instant, Duration)>,
    notify: Notify,
}

impl Watch {
    /// `shown` is the audit that came with `live`. `notify` is told when a watch breaks.
    pub fn start(live: Live, shown: Audit, notify: Notify) -> Self {
        let (mut tasks, (sender, changes)) = (JoinSet::new(), mpsc::channel(MAX_QUEUED_CHANGES));
        for feed in &live.feeds {
            tasks.spawn(feed.clone().follow(sender.clone(), notify.clone()));
        }
        // The second reading may have had findings that were not shown.
        let (confirmed, next_relist) = (shown.subjects_to_confirm(), Some((Instant::now() + BACKOFF.0, BACKOFF.0)));
        Self { live, _tasks: tasks, changes, held_back: None, shown, confirmed, next_relist, notify }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.live.inventory
    }

    /// Waits for an audit that differs from the last.
    pub async fn next(&mut self, settings: &Settings) -> Result<Audit> {
        loop {
            self.take_changes().await;
            let mut audit = self.live.audit(settings)?;
            let subjects = audit.subjects_to_confirm();
            self.confirm(&subjects, settings).await?;

            // Until its new nodes are confirmed, a finding stays as it was last shown.
            let is_confirmed = |finding: &Finding| finding.subjects().iter().all(|it| self.confirmed.contains(it));
            let waiting: Subjects =
                audit.findings().filter(|it| !is_confirmed(it)).flat_map(Finding::subjects).collect();
            let is_waiting =
                |it: &&Finding| it.subjects().iter().any(|it| waiting.contains(it) && subjects.contains(it));
            audit.keep_confirmed(is_confirmed);
            audit.violations.extend(self.shown.violations.iter().filter(is_waiting).cloned());
            audit.warnings.extend(self.shown.warnings.iter().filter(is_waiting).cloned());
            if audit != self.shown {
                self.shown = audit.clone();
                return Ok(audit);
            }
        }
    }

    /// Lists the cluster again, once there has been something unproven for a while.
    async fn confirm(&mut self, subjects: &Subjects, settings: &Settings) -> Result<()> {
        self.confirmed.retain(|it| subjects.contains(it));
        let unconfirmed: Subjects = subjects.difference(&self.confirmed).cloned().collect();
        let pause = match self.next_relist {
            _ if unconfirmed.is_empty() => None,
            None => Some(BACKOFF.0),
            Some((due, _)) if Instant::now() < due => return Ok(()),
            Some((_, pause)) => {
                let mut fresh = self.live.clone();
                match fresh.list(is_about_pods(&unconfirmed)).await {
                    Ok(()) => self
                        .confirmed
                        .extend(fresh.audit(settings)?.subjects_to_confirm().intersection(&unconfirmed).cloned()),
                    Err(error) => (self.notify)(&error.to_string()),
                }
                Some((pause * 2).min(BACKOFF.1)).filter(|_| !unconfirmed.is_subset(&self.confirmed))
            }
        };
        self.next_relist = pause.map(|pause| (Instant::now() + pause, pause));
        Ok(())
    }

    /// Waits until an audit is due. It batches additions, but stops before a removal, so that even a brief overlap is
    /// seen.
    async fn take_changes(&mut self) {
        let (mut due, mut has_new_blocks) = (self.next_relist.map(|it| it.0), false);
        while due.is_none_or(|due| Instant::now() < due + BATCH_DELAY) {
            let change = match (self.held_back.take(), due) {
                (Some(change), _) => Some(change),
                (None, Some(due)) => timeout_at(due, self.changes.recv()).await.ok().flatten(),
                (None, None) => self.changes.recv().await,
            };
            let Some(change) = change else { return };
            let inventory = &mut self.live.inventory;
            let (kind_id, takes_away) = match &change {
                Change::Put(kind_id, name, new) => match inventory.get(*kind_id, name) {
                    Some(old) if old.facts == new.facts => continue,
                    old => (*kind_id, old.is_some_and(|old| old.facts.claims().next().is_some())),
                },
                Change::Removed(kind_id, _) => (*kind_id, true),
                Change::Listed(listing) => (listing.kind_id, true),
            };
            let can_wait = matches!(kind_id, KindId::Pod | KindId::Service | KindId::Event);
            if has_new_blocks && takes_away && !can_wait {
                self.held_back = Some(change);
                return;
            }
            match change {
                Change::Put(kind_id, name, record) => inventory.put(kind_id, name, record),
                Change::Removed(kind_id, name) => inventory.remove(kind_id, &name),
                Change::Listed(listing) => listing.replace_in(inventory),
            }
            has_new_blocks |= !can_wait;
            let then = Instant::now() + if can_wait { BATCH_DELAY } else { Duration::ZERO };
            due = Some(due.map_or(then, |due| due.min(then)));
        }
    }
}
