//! Audits a cluster again whenever it changes.

use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::feed::{Change, PAUSES};
use super::{Live, Subjects, is_about_pods};
use crate::audit::finding::Finding;
use crate::audit::inventory::{Inventory, Sort};
use crate::audit::{Audit, Settings};
use crate::host::binaries::Notify;
use crate::model::error::Result;

const MOST_CHANGES_QUEUED: usize = 1000;
/// Pods change all the time, so their changes are gathered for this long.
const GATHERING: Duration = Duration::from_secs(1);

pub(crate) struct Watch {
    live: Live,
    _tasks: JoinSet<()>,
    changes: Receiver<Change>,
    /// A change that had to wait until the state before it was audited.
    held_back: Option<Change>,
    shown: Audit,
    /// What both the watches and fresh lists have shown.
    proven: Subjects,
    /// When to list again for what is not proven, and how long that wait is.
    next_proof: Option<(Instant, Duration)>,
    notify: Notify,
}

impl Watch {
    /// `shown` is the audit that came with `live`. `notify` is told when a watch breaks.
    pub fn start(live: Live, shown: Audit, notify: Notify) -> Self {
        let (mut tasks, (sender, changes)) = (JoinSet::new(), mpsc::channel(MOST_CHANGES_QUEUED));
        for feed in &live.feeds {
            tasks.spawn(feed.clone().follow(sender.clone(), notify.clone()));
        }
        // The second reading may have had findings that were not shown.
        let (proven, next_proof) = (shown.subjects_in_doubt(), Some((Instant::now() + PAUSES.0, PAUSES.0)));
        Self { live, _tasks: tasks, changes, held_back: None, shown, proven, next_proof, notify }
    }

    pub fn inventory(&self) -> &Inventory {
        &self.live.inventory
    }

    /// Waits for an audit that differs from the last.
    pub async fn next(&mut self, settings: &Settings) -> Result<Audit> {
        loop {
            self.take_changes().await;
            let mut audit = self.live.audit(settings)?;
            let subjects = audit.subjects_in_doubt();
            self.prove(&subjects, settings).await?;

            // While a finding waits for the proof of its new nodes, it stays as it was shown.
            let is_proven = |finding: &Finding| finding.subjects().iter().all(|it| self.proven.contains(it));
            let waiting: Subjects = audit.findings().filter(|it| !is_proven(it)).flat_map(Finding::subjects).collect();
            let is_waiting =
                |it: &&Finding| it.subjects().iter().any(|it| waiting.contains(it) && subjects.contains(it));
            audit.keep_proven(is_proven);
            audit.violations.extend(self.shown.violations.iter().filter(is_waiting).cloned());
            audit.warnings.extend(self.shown.warnings.iter().filter(is_waiting).cloned());
            if audit != self.shown {
                self.shown = audit.clone();
                return Ok(audit);
            }
        }
    }

    /// Lists the cluster again, once there has been something unproven for a while.
    async fn prove(&mut self, subjects: &Subjects, settings: &Settings) -> Result<()> {
        self.proven.retain(|it| subjects.contains(it));
        let unproven: Subjects = subjects.difference(&self.proven).cloned().collect();
        let pause = match self.next_proof {
            _ if unproven.is_empty() => None,
            None => Some(PAUSES.0),
            Some((due, _)) if Instant::now() < due => return Ok(()),
            Some((_, pause)) => {
                let mut fresh = self.live.clone();
                match fresh.list(is_about_pods(&unproven)).await {
                    Ok(()) => {
                        self.proven.extend(fresh.audit(settings)?.subjects_in_doubt().intersection(&unproven).cloned())
                    }
                    Err(error) => (self.notify)(&error.to_string()),
                }
                Some((pause * 2).min(PAUSES.1)).filter(|_| !unproven.is_subset(&self.proven))
            }
        };
        self.next_proof = pause.map(|pause| (Instant::now() + pause, pause));
        Ok(())
    }

    /// Waits until an audit is due. It takes new blocks together, but stops before any goes, so that even the briefest
    /// overlap is seen.
    async fn take_changes(&mut self) {
        let (mut due, mut has_new_blocks) = (self.next_proof.map(|it| it.0), false);
        while due.is_none_or(|due| Instant::now() < due + GATHERING) {
            let change = match (self.held_back.take(), due) {
                (Some(change), _) => Some(change),
                (None, Some(due)) => timeout_at(due, self.changes.recv()).await.ok().flatten(),
                (None, None) => self.changes.recv().await,
            };
            let Some(change) = change else { return };
            let inventory = &mut self.live.inventory;
            let (sort, takes_away) = match &change {
                Change::Put(sort, name, new) => match inventory.get(*sort, name) {
                    Some(old) if old.facts == new.facts => continue,
                    old => (*sort, old.is_some_and(|old| !old.facts.claims.is_empty())),
                },
                Change::Removed(sort, _) => (*sort, true),
                Change::Listed(listing) => (listing.sort, true),
            };
            let can_wait = matches!(sort, Sort::Pod | Sort::Service);
            if has_new_blocks && takes_away && !can_wait {
                self.held_back = Some(change);
                return;
            }
            match change {
                Change::Put(sort, name, record) => inventory.put(sort, name, record),
                Change::Removed(sort, name) => inventory.remove(sort, &name),
                Change::Listed(listing) => listing.replace_in(inventory),
            }
            has_new_blocks |= !can_wait;
            let then = Instant::now() + if can_wait { GATHERING } else { Duration::ZERO };
            due = Some(due.map_or(then, |due| due.min(then)));
        }
    }
}
