//! Dispatches watch events and replies.

use std::time::Instant;

use super::reflector::Update;
use super::takeover::Takeover;
use super::{Replica, Tick};
use crate::allocator::Uid;
use crate::guard::Guard;
use crate::protocol::{Answer, ApiError, Call, Input, Object, PoolPatch, Resource, StreamEvent, StreamId};

impl Replica {
    pub(crate) fn handle(&mut self, input: Input, tick: &mut Tick) {
        match input {
            Input::Stream(stream, event) => self.follow(stream, event, tick),
            Input::Answer { call, sent, result } => self.handle_reply(call, sent, result, tick),
        }
    }

    fn follow(&mut self, stream: StreamId, event: StreamEvent, tick: &mut Tick) {
        let (resource, now) = (stream.resource, tick.now);
        let Some(update) = self.reflectors[resource as usize].handle(stream, event, tick) else { return };
        match update {
            Update::Seen(Object::Node(node)) => self.scan_due |= self.allocator.observe_node(&node, now),
            Update::Seen(Object::Pool(pool)) => self.pools.observe(*pool, &mut self.allocator, now),
            Update::Seen(Object::ServiceCidr(cidr)) => self.services.observe(cidr, &mut self.allocator),
            Update::Deleted(uid) => self.forget(resource, &uid, now),
            Update::Listed(gone) => {
                gone.iter().for_each(|uid| self.forget(resource, uid, now));
                self.scan_due = true;
                self.pools.drop_plans();
                if resource == Resource::Nodes {
                    self.allocator.nodes_listed();
                }
            }
        }
        match resource {
            Resource::Nodes => return,
            Resource::Pools => self.flag_pool.pools_changed(now),
            Resource::ServiceCidrs => {}
        }
        self.scan_due = true;
    }

    fn forget(&mut self, resource: Resource, uid: &Uid, now: Instant) {
        self.scan_due = true;
        match resource {
            Resource::Nodes => self.allocator.forget_node(uid, now),
            Resource::Pools => self.pools.forget(uid, &mut self.allocator),
            Resource::ServiceCidrs => self.services.forget(uid, &mut self.allocator),
        }
    }

    fn handle_reply(&mut self, call: Call, sent: Instant, result: Result<Answer, ApiError>, tick: &mut Tick) {
        if matches!(call, Call::GetLease | Call::PutLease { .. }) && self.election.is_slow(tick.now - sent) {
            self.node_writer.yield_to_lease(sent, &self.metrics, tick.now);
        }
        let (allocator, health) = (&mut self.allocator, &mut self.write_health);
        match call {
            Call::GetLease => {
                self.election.read(result, tick);
                self.takeover.take_if(|_| !self.election.has_term());
            }
            Call::GetCachedLease => self.election.read_cache(result, tick),
            Call::PutLease { change, intents, .. } => {
                self.node_writer.write_queue.finish_record(result.is_ok());
                if let Some(claim) = self.election.written((change, intents), sent, result, tick) {
                    self.takeover = Some(Takeover::Listing(claim));
                    self.node_writer.write_queue = Default::default();
                    if Guard::ListAfterClaim.is_on() {
                        self.list_again(tick.now);
                    }
                }
            }
            Call::ListVersions { resource, all_pages } => {
                self.reflectors[resource as usize].compare(
                    sent,
                    all_pages,
                    result.and_then(Answer::into_versions),
                    tick,
                );
            }
            Call::PatchNode { attempt, .. } => {
                self.scan_due |= attempt.earlier_failures > 0;
                let result = result.and_then(Answer::into_metadata);
                self.node_writer.handle_reply((&attempt, sent), result, allocator, (health, &self.metrics), tick);
            }
            Call::PatchPool { uid, patch: PoolPatch::Status(_), .. } => {
                self.scan_due = true;
                self.status_writer.handle_reply(self.pools.records.get_mut(&uid), result.err(), health, tick);
            }
            Call::PatchPool { uid, name, version, patch: PoolPatch::Finalizers(_, reserved) } => {
                self.scan_due = true;
                let result = result.and_then(Answer::into_metadata);
                self.pools.handle_reply((&uid, &name, version), reserved.is_some(), result, allocator, health, tick);
            }
            Call::GetCrd => {
                self.scan_due = true;
                self.pools.crd_checked(result.and_then(Answer::into_metadata), tick.now);
            }
            Call::CreatePool { .. } | Call::DeletePool { .. } => {
                self.flag_pool.handle_reply(&call, result.err(), tick);
            }
            Call::CreateEvent(event) => self.warnings.handle_reply(event, result.err(), health, tick),
        }
    }
}
