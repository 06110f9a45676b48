//! What a back end must implement. The rest of the harness asks for an ability, and never for a back end by name.

use std::path::Path;

use futures::future::BoxFuture;

use super::access::Access;
use super::{Cluster, ClusterSpec, KindCluster};
use crate::host::binaries::{Notify, Program};
use crate::model::cidr::Family;
use crate::model::error::{Error, Result};

/// What can be done with a provider's clusters.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClusterAbilities {
    /// It has real nodes, in containers, on which a target can be installed.
    pub runs_pods: bool,
    /// One starts in seconds, and costs little while it is idle.
    pub is_light: bool,
    /// The ServiceCIDR controller runs, whether or not it is asked for.
    pub runs_service_cidr_controller: bool,
    /// It has an allocator and nodes of its own. Nothing may be made in it but marked nodes.
    pub is_borrowed: bool,
    /// Its etcd can be copied, and put back.
    pub restores_etcd: bool,
    /// The programs that it requires.
    pub programs: &'static [Program],
}

/// Where clusters come from.
pub(crate) trait Provider: Sync {
    fn abilities(&self) -> ClusterAbilities;

    /// Finds bad usage before anything starts.
    fn check(&self, spec: &ClusterSpec) -> Result<()>;

    /// The Kubernetes version that the rest of the spec implies.
    fn version(&self, _: &ClusterSpec) -> Option<String> {
        None
    }

    /// Whether its real nodes would have addresses of this family.
    fn has_nodes_in(&self, _: &ClusterSpec, _: Family) -> bool {
        false
    }

    /// Resolves once the API server is ready, with its namespaces and RBAC roles in place.
    fn start<'a>(&self, spec: &'a ClusterSpec, notify: &'a Notify) -> BoxFuture<'a, Result<Cluster>>;
}

/// One running cluster, as its provider controls it. [`Cluster`] explains each method.
pub(super) trait ControlPlane: Send + Sync {
    fn restart_api_server<'a>(&'a self, access: &'a Access) -> BoxFuture<'a, Result<()>>;
    fn check_alive(&self) -> Result<()>;
    fn save_logs(&self, to: &Path) -> Result<()>;

    fn process_ids(&self) -> Vec<u32> {
        Vec::new()
    }

    fn pod_host(&self) -> Option<&KindCluster> {
        None
    }

    /// Containers need nothing: they last as long as the cluster's folder.
    fn keep(&self) {}

    fn record(&self) -> Option<&super::existing::Record> {
        None
    }

    fn back_up(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Err(Error::unsupported("this back end cannot copy etcd")) })
    }

    fn restore<'a>(&'a self, _: &'a Access) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Err(Error::unsupported("this back end cannot restore etcd")) })
    }

    /// A full cluster runs one already.
    fn start_garbage_collector<'a>(
        &'a self,
        _: &'a Access,
        _: &'a ClusterSpec,
        _: &'a Notify,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}
