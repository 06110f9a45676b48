//! Restores of etcd, within the limits that docs/controller.md states.

use std::time::{Duration, Instant};

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::caches::ApiServer;
use super::store::Data;
use super::world::{Event, World};
use crate::allocator::Version;
use crate::protocol::{Call, LeaseChange, LeaseView};

#[derive(Default)]
pub(super) struct Restores {
    backup: Option<Data>,
    pub(super) count: u32,
    latest: Option<Instant>,
    /// What the API servers' caches held at the restore, until they are restarted.
    pub(super) lost: Option<Data>,
    /// Their cached Lease is ahead of etcd's, and no replica has overwritten it without checking.
    is_detectable: bool,
    informed_leader: InformedLeader,
}

/// A replica's Lease activity since the last restore.
#[derive(Default)]
pub(super) struct SinceRestore {
    /// The version of its latest write that it knows of.
    pub(super) last_lease_write: Option<Version>,
    pub(super) has_read_cache: bool,
    has_renewed: bool,
}

/// The leader, if it had seen a Lease that the restore lost, and is the first to claim it again.
#[derive(Clone, Copy, Default, PartialEq)]
enum InformedLeader {
    #[default]
    Nobody,
    Unaware(usize),
    HasClaimed(usize),
    HasRecord(usize),
}

fn version(lease: &Option<LeaseView>) -> Option<Version> {
    lease.as_ref().map(|lease| lease.version)
}

impl World {
    /// Takes a backup, and makes some changes for the restore to lose.
    pub(super) fn back_up(&mut self) {
        self.restores.backup = Some(self.store.data.clone());
        (0..self.random.random_range(0..4)).for_each(|_| self.churn());
        let longest = *[30, 500, 500, 8000].choose(&mut self.random).unwrap();
        let at = self.within(longest);
        self.schedule(at, Event::Restore);
    }

    /// Writes to other kinds carry etcd's revision past the lost one.
    pub(super) fn catch_up(&mut self) {
        let lost = self.restores.lost.as_ref().map_or(0, |cache| cache.revision);
        self.store.data.revision = self.store.data.revision.max(lost);
    }

    pub(super) fn restore(&mut self) {
        // The real old release has restore protections that this model of it lacks.
        let Some(backup) = self.restores.backup.clone().filter(|_| !self.is_upgrading) else { return };
        self.restart_stale_servers();
        let restored_lease = version(&backup.lease);
        let lost = std::mem::replace(&mut self.store.data, backup);
        let length = Duration::from_secs(1) + (self.within(4000) - self.now);
        if self.random.random_bool(0.4) {
            self.down_until = self.down_until.max(self.now + length);
            self.restores.lost = Some(lost.clone());
            for event in [Event::CatchUp, Event::RestartStaleServers] {
                let at = self.within(40_000);
                self.schedule(at, event);
            }
        } else {
            self.restart_api_servers(length);
        }
        self.trace(format_args!("etcd is restored; API servers outlive that: {}", self.restores.lost.is_some()));
        self.store.changes.clear();
        self.store.oldest_watchable = self.store.data.revision;
        self.restores.is_detectable = version(&lost.lease) > restored_lease;
        let holder = lost.lease.and_then(|lease| lease.holder?.parse().ok());
        let informed_leader = holder
            .filter(|id| self.processes.get(id).is_some_and(|it| it.since_restore.last_lease_write > restored_lease));
        self.restores.informed_leader = informed_leader.map_or(InformedLeader::Nobody, InformedLeader::Unaware);
        (self.restores.count, self.restores.latest) = (self.restores.count + 1, Some(self.now));
        let wakes_at = self.within(15_000);
        for process in self.processes.values_mut() {
            if self.random.random_bool(0.4) {
                process.paused_until = process.paused_until.max(wakes_at);
            }
            process.since_restore = SinceRestore::default();
            process.watches.iter_mut().flatten().for_each(|watch| watch.offered = 0);
        }
    }

    pub(super) fn restart_api_servers(&mut self, outage: Duration) {
        self.restores.lost = None;
        self.servers = [(); 2].map(|()| ApiServer::new(self.now));
        self.close_watches();
        self.down_until = self.down_until.max(self.now + outage);
    }

    pub(super) fn restart_stale_servers(&mut self) {
        if self.restores.lost.is_some() {
            self.trace(format_args!("the API servers are restarted"));
            self.restart_api_servers(Duration::from_secs(1));
        }
    }

    /// Once etcd has caught up, such API servers can be detected only by a lost Lease write.
    pub(super) fn restart_undetectable_stale_servers(&mut self) {
        let has_caught_up = self.restores.lost.as_ref().is_some_and(|lost| lost.revision <= self.store.data.revision);
        if has_caught_up && !self.restores.is_detectable {
            self.restart_stale_servers();
        }
    }

    /// A manual edit removes the evidence of a restore from the Lease.
    pub(super) fn before_lease_is_edited(&mut self) {
        self.restart_stale_servers();
        self.restores.informed_leader = InformedLeader::Nobody;
    }

    pub(super) fn note_lease_write(&mut self, writer: usize, call: &Call) {
        let Call::PutLease { change, intents, .. } = call else { return };
        self.restores.is_detectable &= self.processes.get(&writer).is_some_and(|it| it.since_restore.has_read_cache);
        self.processes.entry(writer).and_modify(|process| process.since_restore.has_renewed = true);
        let is_claim = matches!(change, LeaseChange::Claim { .. });
        self.restores.informed_leader = match self.restores.informed_leader {
            InformedLeader::Unaware(id) if id == writer && is_claim => InformedLeader::HasClaimed(id),
            InformedLeader::Unaware(_) => InformedLeader::Nobody,
            InformedLeader::HasClaimed(id) if intents.is_some() => InformedLeader::HasRecord(id),
            other => other,
        };
    }

    /// How many restores had happened when this replica's write began. A write sent before the leader could have
    /// noticed the latest restore counts as earlier than it.
    pub(super) fn restores_before_write(&self, sender: usize) -> u32 {
        let deadline = self.settings.election.renew_deadline;
        let is_recent = self.restores.latest.is_some_and(|at| self.now < at + deadline);
        self.restores.count - u32::from(is_recent && !self.processes[&sender].since_restore.has_renewed)
    }

    /// No controller can handle a write that is in flight through a restore, unless it arrives after its sender has
    /// fenced. Even then, a lost version may have been reused.
    pub(super) fn may_arrive(&self, sender: usize, call: &Call, restores_before: u32) -> bool {
        let is_fenced = restores_before + 1 == self.restores.count
            && self.restores.informed_leader == InformedLeader::HasRecord(sender)
            && matches!(call, Call::PatchNode { attempt, .. } if attempt.version <= self.store.oldest_watchable);
        restores_before == self.restores.count || is_fenced
    }
}
