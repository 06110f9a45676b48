//! Another allocator that serves from the range of one of our pools. The two share no lock, so we stand back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::Allocator;
use super::cidr::overlap;

/// A running allocator serves a new node far sooner than this.
pub(crate) const RIVAL_SILENCE: Duration = Duration::from_secs(30);

pub(super) struct Rival {
    /// Its name in `managedFields`.
    manager: Arc<str>,
    last_seen: Instant,
    /// Since when we have been leaving a node to it.
    offered_since: Option<Instant>,
}

impl Rival {
    /// When it counts as gone, if it has not served a node that has waited since `arrival`.
    pub(super) fn gone_at(&mut self, arrival: Instant, now: Instant) -> Instant {
        arrival.max(*self.offered_since.get_or_insert(now)) + RIVAL_SILENCE
    }
}

impl Allocator {
    /// A pool that is stopped, and the allocator that it is stopped for.
    pub(crate) fn rivalry(&self) -> Option<(&Arc<str>, &Arc<str>)> {
        let entries = self.pools.entries.values().filter(|entry| entry.phase.withdrawal().is_none());
        entries.filter_map(|entry| Some((&entry.pool.name, &entry.rival.as_ref()?.manager))).min()
    }

    pub(super) fn note_rival(&mut self, manager: &str, blocks: &[IpNet], now: Instant) {
        let manager = self.strings.intern(manager);
        for entry in self.pools.entries.values_mut() {
            if entry.pool.ranges.iter().any(|range| blocks.iter().any(|&block| overlap(block, range.cidr))) {
                entry.rival = Some(Rival { manager: manager.clone(), last_seen: now, offered_since: None });
            }
        }
    }

    /// This is how a standby learns that the leader has found the rival gone.
    pub(super) fn note_own_service(&mut self, pool: &str, now: Instant) {
        if let Some(entry) = self.pools.entries.get_mut(pool) {
            entry.rival.take_if(|rival| rival.last_seen + RIVAL_SILENCE <= now);
        }
    }
}
