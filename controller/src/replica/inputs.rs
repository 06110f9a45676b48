//! Hands each input to the part of the replica that it is for.

use std::time::Instant;

use super::follower::Update;
use super::{Replica, Tick};
use crate::allocator::Uid;
use crate::protocol::{Answer, ApiError, Call, Input, Object, PoolPatch, Resource, StreamEvent, StreamId};

impl Replica {
    pub(crate) fn handle(&mut self, input: Input, tick: &mut Tick) {
        let had_finalizer = self.pools.has_any_finalizer();
        match input {
            Input::Stream(stream, event) => self.follow(stream, event, tick),
            Input::Answer { call, sent, result } => self.conclude(call, sent, result, tick),
        }
        // The first finalizer is what tells a replica that finds no Lease of this one; see `Takeover::advance`.
        if !had_finalizer && self.pools.has_any_finalizer() {
            self.election.iter_mut().for_each(|election| election.doubt());
        }
    }

    fn follow(&mut self, stream: StreamId, event: StreamEvent, tick: &mut Tick) {
        let (resource, now) = (stream.resource, tick.now);
        let Some(update) = self.followers[resource as usize].handle(stream, event, tick) else {
            return self.note_node_version(now);
        };
        match update {
            Update::Seen(Object::Node(node)) => self.census_due |= self.allocator.observe_node(&node, now),
            Update::Seen(Object::Pool(pool)) => self.pools.observe(*pool, &mut self.allocator, now),
            Update::Seen(Object::ServiceCidr(cidr)) => self.services.observe(cidr, &mut self.allocator),
            Update::Deleted(uid) => self.forget(resource, &uid, now),
            Update::Listed { asked_at, version, gone } => {
                gone.iter().for_each(|uid| self.forget(resource, uid, now));
                self.census_due = true;
                if let (Resource::Nodes, Some(version)) = (resource, version) {
                    self.allocator.nodes_listed(asked_at);
                    if self.continuity.listed(version, now) {
                        self.start_over(now);
                    }
                }
            }
            Update::Interrupted => {
                self.pools.drop_plans();
                self.doubt();
            }
        }
        match resource {
            Resource::Nodes => return self.note_node_version(now),
            Resource::Pools => self.flag_pool.pools_changed(now),
            Resource::ServiceCidrs => {}
        }
        self.census_due = true;
    }

    fn note_node_version(&mut self, now: Instant) {
        if let Some(version) = self.followers[Resource::Nodes as usize].version() {
            self.continuity.observe(version, now);
        }
    }

    fn forget(&mut self, resource: Resource, uid: &Uid, now: Instant) {
        self.census_due = true;
        match resource {
            Resource::Nodes => self.allocator.forget_node(uid, now),
            Resource::Pools => self.pools.forget(uid, &mut self.allocator),
            Resource::ServiceCidrs => self.services.forget(uid, &mut self.allocator),
        }
    }

    fn conclude(&mut self, call: Call, sent: Instant, result: Result<Answer, ApiError>, tick: &mut Tick) {
        // A restore begins with an outage. Events and statuses go on while nothing else does, and harm nobody.
        let is_harmless = matches!(call, Call::CreateEvent(_) | Call::PatchPool { patch: PoolPatch::Status(_), .. });
        match &result {
            Err(ApiError::Connection(_) | ApiError::Timeout) if !is_harmless => self.start_over(tick.now),
            Err(error) if !is_harmless && !error.is_refusal() => self.doubt(),
            _ => {}
        }
        let is_for_lease = matches!(call, Call::GetLease | Call::PutLease { .. });
        if is_for_lease && self.election.as_ref().is_some_and(|election| election.is_slow(tick.now - sent)) {
            self.node_writer.make_way(sent, &self.metrics, tick.now);
        }
        let (allocator, health) = (&mut self.allocator, &mut self.write_health);
        match (call, &mut self.election) {
            (Call::GetLease, Some(election)) => election.read(result, tick),
            (call @ Call::PutLease { .. }, Some(election)) => election.written(&call, sent, result, tick),
            (Call::GetLease | Call::PutLease { .. }, None) => {}
            (Call::GetRevision, _) => {
                if self.continuity.checked(result.and_then(Answer::into_metadata).map(|list| list.version), tick) {
                    self.start_over(tick.now);
                }
            }
            (Call::PatchNode { attempt, .. }, _) => {
                self.census_due |= attempt.earlier_failures > 0;
                let result = result.and_then(Answer::into_metadata);
                if self.node_writer.conclude(&attempt, result, allocator, (health, &self.metrics), tick) {
                    self.followers[Resource::Nodes as usize].list_again(tick.now);
                }
            }
            (Call::PatchPool { uid, patch: PoolPatch::Status(_), .. }, _) => {
                self.census_due = true;
                self.status_writer.conclude(self.pools.records.get_mut(&uid), result.err(), health, tick);
            }
            (Call::PatchPool { uid, name, version, .. }, _) => {
                self.census_due = true;
                let result = result.and_then(Answer::into_metadata);
                self.pools.conclude((&uid, &name, version), result, allocator, health, tick);
            }
            (Call::GetCrd, _) => {
                self.census_due = true;
                self.pools.crd_checked(result.and_then(Answer::into_metadata), tick.now);
            }
            (call @ (Call::CreatePool { .. } | Call::DeletePool { .. }), _) => {
                self.flag_pool.conclude(&call, result.err(), tick);
            }
            (Call::CreateEvent(event), _) => self.warnings.conclude(event, result.err(), health, tick),
        }
    }

    /// Nothing more is written until the store has shown that it has its history, and the Lease that it is ours.
    fn doubt(&mut self) {
        self.continuity.doubt();
        self.election.iter_mut().for_each(|election| election.doubt());
    }

    /// The same, and until everything has been listed again: a restored store can catch up with its old revision.
    pub(super) fn start_over(&mut self, now: Instant) {
        self.list_again(now);
        self.doubt();
    }
}
