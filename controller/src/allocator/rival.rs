//! Detects another allocator in the range of a pool. The two share no lock, so that pool is paused.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::Allocator;
use super::cidr::overlap;

/// A running allocator serves a new node far sooner than this.
pub(crate) const RIVAL_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Rival {
    /// Its name in `managedFields`.
    manager: Arc<str>,
    last_seen: Instant,
    /// When a node first started waiting because of it.
    paused_since: Option<Instant>,
}

impl Rival {
    /// When to assume that it has stopped, if it has not served a node that has waited since `arrival`.
    pub(super) fn gone_at(&mut self, arrival: Instant, now: Instant) -> Instant {
        arrival.max(*self.paused_since.get_or_insert(now)) + RIVAL_TIMEOUT
    }
}

impl Allocator {
    /// The name of a paused pool, and of the allocator that caused the pause.
    pub(crate) fn paused_pool(&self) -> Option<(&Arc<str>, &Arc<str>)> {
        let entries = self.pools.entries.values().filter(|entry| entry.phase.disabled_reason().is_none());
        entries.filter_map(|entry| Some((&entry.pool.name, &entry.rival.as_ref()?.manager))).min()
    }

    pub(super) fn note_rival(&mut self, manager: &str, blocks: &[IpNet], now: Instant) {
        let manager = self.strings.intern(manager);
        for entry in self.pools.entries.values_mut() {
            if entry.pool.ranges.iter().any(|range| blocks.iter().any(|&block| overlap(block, range.cidr))) {
                entry.rival = Some(Rival { manager: manager.clone(), last_seen: now, paused_since: None });
            }
        }
    }

    /// A standby learns that the pause has ended by seeing the leader allocate from the pool.
    pub(super) fn note_own_allocation(&mut self, pool: &str, now: Instant) {
        if let Some(entry) = self.pools.entries.get_mut(pool) {
            entry.rival.take_if(|rival| rival.last_seen + RIVAL_TIMEOUT <= now);
        }
    }
}
