//! etcd, and the rules by which an API server changes it.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use ipnet::IpNet;
use jiff::Timestamp;

use crate::allocator::{Attempt, Edit, Intent, NodeView, Uid, Version};
use crate::crd::ClusterCidrSpec;
use crate::protocol::{
    Answer, ApiError, Call, LeaseChange, LeaseView, Metadata, Object, PoolPatch, PoolView, Resource, ServiceCidrView,
};

/// Each of these occupies one block of the range that all pools come from.
pub(super) const SERVICE_RANGE: &str = "10.0.7.128/25";
pub(super) const NODE_ADDRESS: &str = "10.0.2.10/32";
/// The origin of blocks that a user assigned.
pub(super) const PRESET: &str = "preset";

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
    pub(super) services: BTreeMap<Uid, ServiceCidrView>,
    pub(super) lease: Option<LeaseView>,
}

impl Data {
    pub(super) fn apply(&mut self, change: &Change) {
        fn put<K: Ord, V: Clone>(objects: &mut BTreeMap<K, V>, key: K, object: &V, is_deletion: bool) {
            _ = if is_deletion { objects.remove(&key) } else { objects.insert(key, object.clone()) };
        }
        match &change.object {
            Object::Node(node) => put(&mut self.nodes, node.name.clone(), node, change.is_deletion),
            Object::Pool(pool) => put(&mut self.pools, pool.name.to_string(), pool, change.is_deletion),
            Object::ServiceCidr(cidr) => put(&mut self.services, cidr.uid.clone(), cidr, change.is_deletion),
        }
    }

    pub(super) fn list(&self, resource: Resource) -> Vec<Object> {
        match resource {
            Resource::Nodes => self.nodes.values().cloned().map(Object::Node).collect(),
            Resource::Pools => self.pools.values().map(|pool| Object::Pool(pool.clone().into())).collect(),
            Resource::ServiceCidrs => self.services.values().cloned().map(Object::ServiceCidr).collect(),
        }
    }

    pub(super) fn versions(&self, resource: Resource) -> Vec<(Uid, Version)> {
        self.list(resource).iter().map(|object| (object.identity().0.clone(), object.identity().1)).collect()
    }
}

#[derive(Default)]
pub(super) struct Store {
    pub(super) data: Data,
    /// What a watch can replay: the changes since the last restore.
    pub(super) changes: Vec<Change>,
    /// A watch from an older version gets 410.
    pub(super) oldest_watchable: Version,
    /// A policy refuses every update of these nodes.
    pub(super) unwritable: BTreeSet<Uid>,
    /// A policy strips our annotations from nodes, or our finalizer from these pools.
    pub(super) strips_annotations: bool,
    pub(super) strips_finalizer_from: BTreeSet<Uid>,
    pub(super) violation: Option<String>,
    unique: i64,
}

pub(super) fn status(code: StatusCode) -> ApiError {
    ApiError::Status { code, message: String::new(), retry_after: None }
}

pub(super) fn cidr(text: &str) -> IpNet {
    text.parse().unwrap()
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
        self.commit(Change { resource: Resource::Nodes, object: Object::Node(node), is_deletion });
        self.data.revision
    }

    pub(super) fn put_pool(&mut self, mut pool: PoolView) -> Metadata {
        pool.version = self.next_version();
        let is_deletion = pool.terminating && pool.finalizers.is_empty();
        let metadata =
            Metadata { version: pool.version, finalizers: pool.finalizers.clone(), terminating: pool.terminating };
        self.commit(Change { resource: Resource::Pools, object: Object::Pool(pool.into()), is_deletion });
        metadata
    }

    pub(super) fn put_service_cidr(&mut self, uid: Uid, range: IpNet, is_deletion: bool) {
        let cidr = ServiceCidrView { uid, version: self.next_version(), is_default: false, ranges: vec![range] };
        self.commit(Change { resource: Resource::ServiceCidrs, object: Object::ServiceCidr(cidr), is_deletion });
    }

    fn commit(&mut self, change: Change) {
        self.data.apply(&change);
        self.changes.push(change);
    }

    pub(super) fn create_pool(&mut self, name: &str, spec: ClusterCidrSpec, reserved: &[IpNet]) -> Metadata {
        let (uid, reserved) = (self.new_uid(), reserved.iter().map(|range| format!("{range},")).collect());
        self.put_pool(PoolView { uid, spec: Ok(spec), reserved, ..PoolView::example(name, "") })
    }

    pub(super) fn answer(&mut self, call: &Call) -> Result<Answer, ApiError> {
        let not_found = || status(StatusCode::NOT_FOUND);
        Ok(Answer::Metadata(match call {
            Call::GetLease => return Ok(Answer::Lease(self.data.lease.clone().ok_or_else(not_found)?.into())),
            Call::PutLease { replaces, change, intents } => {
                return self.put_lease(replaces.as_deref(), change, intents.clone());
            }
            Call::GetCachedLease | Call::ListVersions { .. } => unreachable!("a cache answers these"),
            Call::PatchNode { attempt, .. } => Metadata { version: self.patch_node(attempt)?, ..Metadata::default() },
            Call::PatchPool { name, version, patch, .. } => {
                let mut pool = self.data.pools.get(&**name).cloned().ok_or_else(not_found)?;
                match patch {
                    _ if pool.version != *version => return Err(status(StatusCode::CONFLICT)),
                    PoolPatch::Finalizers(finalizers, reserved) => {
                        let is_stripped = self.strips_finalizer_from.contains(&pool.uid) && !pool.terminating;
                        if is_stripped && reserved.is_none() {
                            return Ok(Answer::Metadata(Metadata { version: *version, ..Metadata::default() }));
                        }
                        pool.finalizers = if is_stripped { pool.finalizers } else { finalizers.clone() };
                        pool.reserved = reserved.clone().unwrap_or(pool.reserved);
                    }
                    PoolPatch::Status(status) => pool.status = status.clone(),
                }
                self.put_pool(pool)
            }
            Call::CreatePool { name, .. } if self.data.pools.contains_key(name) => {
                return Err(status(StatusCode::CONFLICT));
            }
            Call::CreatePool { name, spec, reserved } => self.create_pool(name, spec.clone(), reserved),
            Call::DeletePool { uid, name } => {
                let pool = self.data.pools.get(&**name).filter(|pool| pool.uid == *uid).ok_or_else(not_found)?;
                self.put_pool(PoolView { terminating: true, ..pool.clone() })
            }
            Call::GetCrd | Call::CreateEvent(_) => Metadata::default(),
        }))
    }

    fn put_lease(
        &mut self,
        replaces: Option<&LeaseView>,
        change: &LeaseChange,
        intents: Option<Vec<Intent>>,
    ) -> Result<Answer, ApiError> {
        let identity = |lease: &LeaseView| (lease.uid.clone(), lease.version);
        if replaces.map(identity) != self.data.lease.as_ref().map(identity) {
            return Err(status(StatusCode::CONFLICT));
        }
        let uid = self.new_uid();
        let mut lease = replaces.cloned().unwrap_or(LeaseView { uid, ..LeaseView::default() });
        match change {
            LeaseChange::Claim { holder, duration } => {
                (lease.holder, lease.duration, lease.is_released) = (Some(holder.clone()), Some(*duration), false);
            }
            LeaseChange::Renew => {}
            LeaseChange::Release => lease.is_released = true,
        }
        lease.intents = intents;
        (lease.version, lease.trusted_renewal) = (self.next_version(), Timestamp::from_second(self.unique).ok());
        self.data.lease = Some(lease.clone());
        Ok(Answer::Lease(lease.into()))
    }

    /// The node, if a write to it would land now.
    pub(super) fn admit(&self, attempt: &Attempt) -> Result<&NodeView, ApiError> {
        match self.data.nodes.get(&*attempt.node.name) {
            None => Err(status(StatusCode::NOT_FOUND)),
            Some(node) if node.version != attempt.version => Err(status(StatusCode::CONFLICT)),
            Some(node)
                if self.unwritable.contains(&node.uid) || (node.blocks.is_some() && attempt.edit != Edit::Fence) =>
            {
                Err(status(StatusCode::UNPROCESSABLE_ENTITY))
            }
            Some(node) => Ok(node),
        }
    }

    fn patch_node(&mut self, attempt: &Attempt) -> Result<Version, ApiError> {
        let mut node = self.admit(attempt)?.clone();
        match &attempt.edit {
            Edit::Fence if self.strips_annotations && attempt.annotates => return Ok(node.version),
            Edit::Fence => {}
            Edit::Assign { pool, blocks } => {
                self.violation =
                    self.violation.take().or_else(|| self.data.violation_on_landing(&node.name, pool, blocks));
                node.blocks = Some(blocks.clone());
                node.origin = (attempt.annotates && !self.strips_annotations).then(|| pool.to_string());
            }
        }
        Ok(self.put_node(node, false))
    }
}
