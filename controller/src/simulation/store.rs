//! The API server and etcd, and what must hold in them.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use ipnet::IpNet;
use jiff::Timestamp;

use crate::allocator::{Attempt, Edit, NodeView, Uid, Version};
use crate::crd::ClusterCidrSpec;
use crate::protocol::{
    Answer, ApiError, Call, Handover, LeaseChange, LeaseView, Metadata, Object, PoolPatch, PoolView, Resource,
    ServiceCidrView,
};

/// Each of these spoils one block of the range that all pools are cut from.
pub(super) const SERVICE_RANGE: &str = "10.0.7.128/25";
pub(super) const NODE_ADDRESS: &str = "10.0.2.10/32";

#[derive(Clone)]
pub(super) struct Change {
    pub(super) resource: Resource,
    pub(super) object: Object,
    pub(super) is_deletion: bool,
}

/// All that a backup holds.
#[derive(Clone, Default)]
pub(super) struct Data {
    pub(super) revision: Version,
    pub(super) nodes: BTreeMap<String, NodeView>,
    pub(super) pools: BTreeMap<String, PoolView>,
    pub(super) lease: Option<LeaseView>,
}

#[derive(Default)]
pub(super) struct Store {
    pub(super) data: Data,
    /// What a watch can replay: the changes since the last restore.
    pub(super) changes: Vec<Change>,
    /// A policy refuses every update of these nodes.
    pub(super) frozen: BTreeSet<Uid>,
    /// A policy strips our annotations from nodes, or our finalizer from these pools.
    pub(super) strips_annotations: bool,
    pub(super) unprotectable: BTreeSet<Uid>,
    pub(super) violation: Option<String>,
    unique: i64,
}

pub(super) fn status(code: StatusCode) -> ApiError {
    ApiError::Status { code, message: String::new(), retry_after: None }
}

pub(super) fn cidr(text: &str) -> IpNet {
    text.parse().unwrap()
}

fn overlap(a: IpNet, b: IpNet) -> bool {
    a.network() <= b.broadcast() && b.network() <= a.broadcast()
}

impl Store {
    pub(super) fn new_uid(&mut self) -> Uid {
        self.unique += 1;
        format!("u{}", self.unique).into()
    }

    pub(super) fn next_version(&mut self) -> Version {
        self.data.revision += 1;
        self.data.revision
    }

    pub(super) fn put_node(&mut self, mut node: NodeView, is_deletion: bool) -> Version {
        node.version = self.next_version();
        self.data.nodes.insert(node.name.clone(), node.clone());
        self.data.nodes.retain(|name, _| !is_deletion || *name != node.name);
        self.changes.push(Change { resource: Resource::Nodes, object: Object::Node(node), is_deletion });
        self.data.revision
    }

    pub(super) fn put_pool(&mut self, mut pool: PoolView) -> Metadata {
        pool.version = self.next_version();
        let is_deletion = pool.terminating && pool.finalizers.is_empty();
        self.data.pools.insert(pool.name.to_string(), pool.clone());
        self.data.pools.retain(|name, _| !is_deletion || **name != *pool.name);
        let metadata =
            Metadata { version: pool.version, finalizers: pool.finalizers.clone(), terminating: pool.terminating };
        self.changes.push(Change { resource: Resource::Pools, object: Object::Pool(pool.into()), is_deletion });
        metadata
    }

    pub(super) fn create_pool(&mut self, name: &str, spec: ClusterCidrSpec) -> Metadata {
        let uid = self.new_uid();
        self.put_pool(PoolView { uid, spec: Ok(spec), ..PoolView::example(name, "") })
    }

    pub(super) fn list(&self, resource: Resource) -> Vec<Object> {
        match resource {
            Resource::Nodes => self.data.nodes.values().cloned().map(Object::Node).collect(),
            Resource::Pools => self.data.pools.values().map(|pool| Object::Pool(pool.clone().into())).collect(),
            Resource::ServiceCidrs => {
                let ranges = vec![cidr(SERVICE_RANGE)];
                vec![Object::ServiceCidr(ServiceCidrView {
                    uid: "services".into(),
                    version: 0,
                    is_default: true,
                    ranges,
                })]
            }
        }
    }

    pub(super) fn answer(&mut self, call: &Call) -> Result<Answer, ApiError> {
        let not_found = || status(StatusCode::NOT_FOUND);
        Ok(Answer::Metadata(match call {
            Call::GetLease => return Ok(Answer::Lease(self.data.lease.clone().ok_or_else(not_found)?.into())),
            Call::PutLease { replaces, change } => return self.put_lease(replaces.as_deref(), change),
            Call::GetRevision => Metadata { version: self.data.revision, ..Metadata::default() },
            Call::PatchNode { attempt, .. } => Metadata { version: self.patch_node(attempt)?, ..Metadata::default() },
            Call::PatchPool { name, version, patch, .. } => {
                let mut pool = self.data.pools.get(&**name).cloned().ok_or_else(not_found)?;
                match patch {
                    _ if pool.version != *version => return Err(status(StatusCode::CONFLICT)),
                    PoolPatch::Finalizers(_) if self.unprotectable.contains(&pool.uid) && !pool.terminating => {
                        return Ok(Answer::Metadata(Metadata { version: *version, ..Metadata::default() }));
                    }
                    PoolPatch::Finalizers(finalizers) => pool.finalizers.clone_from(finalizers),
                    PoolPatch::Status(status) => pool.status = status.clone(),
                }
                self.put_pool(pool)
            }
            Call::CreatePool { name, .. } if self.data.pools.contains_key(name) => {
                return Err(status(StatusCode::CONFLICT));
            }
            Call::CreatePool { name, spec, .. } => self.create_pool(name, spec.clone()),
            Call::DeletePool { uid, name } => {
                let pool = self.data.pools.get(&**name).filter(|pool| pool.uid == *uid).ok_or_else(not_found)?;
                self.put_pool(PoolView { terminating: true, ..pool.clone() })
            }
            Call::GetCrd | Call::CreateEvent(_) => Metadata::default(),
        }))
    }

    fn put_lease(&mut self, replaces: Option<&LeaseView>, change: &LeaseChange) -> Result<Answer, ApiError> {
        let identity = |lease: &LeaseView| (lease.uid.clone(), lease.version);
        if replaces.map(identity) != self.data.lease.as_ref().map(identity) {
            return Err(status(StatusCode::CONFLICT));
        }
        let uid = self.new_uid();
        let mut lease = replaces.cloned().unwrap_or(LeaseView { uid, ..LeaseView::default() });
        match change {
            LeaseChange::Claim { holder, duration } => {
                (lease.holder, lease.duration, lease.released) = (Some(holder.clone()), Some(*duration), None);
            }
            LeaseChange::Renew => {}
            LeaseChange::Release(handover) => {
                lease.released = Some(*handover);
                lease.holder.take_if(|_| *handover == Handover::Clean);
            }
        }
        (lease.version, lease.genuine_renewal) = (self.next_version(), Timestamp::from_second(self.unique).ok());
        self.data.lease = Some(lease.clone());
        Ok(Answer::Lease(lease.into()))
    }

    fn patch_node(&mut self, attempt: &Attempt) -> Result<Version, ApiError> {
        let mut node = self.data.nodes.get(&*attempt.node.name).cloned().ok_or(status(StatusCode::NOT_FOUND))?;
        match &attempt.edit {
            _ if node.version != attempt.version => return Err(status(StatusCode::CONFLICT)),
            _ if self.frozen.contains(&node.uid) => return Err(status(StatusCode::UNPROCESSABLE_ENTITY)),
            Edit::Fence if self.strips_annotations => return Ok(node.version),
            Edit::Fence => {}
            Edit::Assign { .. } if node.blocks.is_some() => return Err(status(StatusCode::UNPROCESSABLE_ENTITY)),
            Edit::Assign { pool, blocks } => {
                self.violation = self.violation.take().or_else(|| self.fault_of(&node.name, pool, blocks));
                node.blocks = Some(blocks.clone());
                node.origin = (!self.strips_annotations).then(|| pool.to_string());
            }
        }
        Ok(self.put_node(node, false))
    }

    fn fault_of(&self, node: &str, pool: &Uid, blocks: &[IpNet]) -> Option<String> {
        if let Some((block, other)) = blocks.iter().find_map(|&block| Some((block, self.occupant_of(block)?))) {
            return Some(format!("{block} of {node} overlaps {other}"));
        }
        let is_protected = self.data.pools.values().any(|it| it.uid == *pool && it.has_finalizer());
        (!is_protected).then(|| format!("{node} was served from a pool that has no finalizer, or is gone"))
    }

    fn occupant_of(&self, block: IpNet) -> Option<String> {
        let mut nodes = self.data.nodes.values();
        let node = nodes.find(|node| node.blocks.iter().flatten().any(|&held| overlap(held, block)));
        let fixed = || [SERVICE_RANGE, NODE_ADDRESS].into_iter().find(|range| overlap(cidr(range), block));
        node.map(|node| node.name.clone()).or_else(|| fixed().map(str::to_owned))
    }

    /// What a working controller would still do.
    pub(super) fn unfinished_work(&self) -> Option<String> {
        let waiting = self.data.nodes.values().filter(|it| it.blocks.is_none() && !self.frozen.contains(&it.uid));
        for pool in self.data.pools.values() {
            let spec = pool.spec.as_ref().unwrap();
            let range = cidr(&spec.ipv4);
            let is_in_range = |node: &NodeView| node.blocks.iter().flatten().any(|&block| overlap(block, range));
            if pool.terminating && !self.data.nodes.values().any(is_in_range) {
                return Some(format!("the deleted pool {} is still there", pool.name));
            }
            let is_open = pool.has_finalizer() || !self.unprotectable.contains(&pool.uid);
            let mut blocks = range.subnets(32 - spec.per_node_host_bits as u8).unwrap();
            if is_open
                && !pool.terminating
                && pool.closed.is_empty()
                && let Some(node) = waiting.clone().find(|it| spec.node_selector.is_none() || !it.labels.is_empty())
                && let Some(block) = blocks.find(|&block| self.occupant_of(block).is_none())
            {
                return Some(format!("{} waits although {block} of {} is free", node.name, pool.name));
            }
        }
        None
    }
}
