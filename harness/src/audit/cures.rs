//! Cures that take several steps. One that destroys anything starts with a harmless command that confirms the cause.

use super::finding::{Finding, FindingKind, distinct};
use super::inventory::KindId;
use super::plan::{FLAG_POOL, Plan};
use super::plugins::{Allocator, FLANNEL, Store};
use super::pool::{Pool, Range};
use super::statement::{Consumer, Ranges, Trait};
use super::words::listed;
use crate::model::cidr::Cidr;

/// Shows the addresses that pods have now.
pub(super) const LIST_PODS: &str = "`kubectl get pods -A -o wide`";

pub(super) fn confirmed_by(command: &str, steps: &str) -> String {
    format!("first confirm with {command}. Then {steps}")
}

impl Store {
    /// The command that shows its blocks.
    pub fn command(self) -> &'static str {
        match self {
            Self::Spec => "`kubectl get nodes -o custom-columns=NAME:.metadata.name,BLOCKS:.spec.podCIDRs`",
            Self::CiliumNode => "`kubectl get ciliumnodes -o custom-columns=NAME:.metadata.name,BLOCKS:.spec.ipam`",
            Self::Calico => "`calicoctl ipam show --show-blocks`",
            Self::HostSubnet => "`oc get hostsubnets`",
            Self::CiliumAnnotation | Self::Ovn | Self::OvnHybrid | Self::KubeRouter => "`kubectl describe nodes`",
            Self::Own => "`kubectl get` of the target's objects",
            Self::Pods => LIST_PODS,
        }
    }

    /// `lead` names the nodes, and is followed by how to give one new blocks.
    pub fn cure(self, lead: &str) -> String {
        let how = match self {
            Self::Spec => "drain it, delete its Node and restart its kubelet, so that it registers again",
            Self::CiliumNode => "drain it, delete its CiliumNode and restart its Cilium agent",
            Self::CiliumAnnotation | Self::KubeRouter => {
                "drain it, correct its pod-cidr annotation and restart the plug-in's pod on it"
            }
            Self::Calico => "drain it, and release its block with `calicoctl ipam check` and `calicoctl ipam release`",
            Self::Ovn | Self::OvnHybrid | Self::HostSubnet => {
                "drain it, delete its Node and restart it, so that it registers again"
            }
            Self::Own | Self::Pods => "drain it, and have the allocator give it another block",
        };
        confirmed_by(&format!("{} and {LIST_PODS}", self.command()), &format!("{lead}: {how}"))
    }
}

/// The cure for a range that is full.
pub(super) fn more_room(plan: &Plan<'_>, allocator: Allocator, full: Cidr) -> String {
    let wider = Cidr::around(full.family(), full.first(), full.prefix().saturating_sub(1));
    let others = plan.services.iter().map(|it| it.cidr).chain(plan.node_addresses().map(|it| it.0));
    let mut others = others.chain(plan.pools.iter().flat_map(Pool::cidrs));
    let is_free = !others.any(|it| it.overlaps(wider) && !full.contains(it));
    let goal = match way(plan, allocator) {
        Way::Never(why) => return why.into(),
        Way::Add(_) => format!("add a range beside {full}"),
        Way::Widen(_) if is_free => format!("widen {full}, as to {wider}"),
        Way::Widen(_) => format!("widen {full} to a range that contains it and leaves other networks alone"),
    };
    let steps = steps(plan, allocator, &[wider]);
    let steps: Vec<_> = steps.iter().enumerate().map(|(at, step)| format!("({}) {step}", at + 1)).collect();
    format!("{goal}: {}", steps.join("; "))
}

/// How an allocator gets more room.
enum Way {
    /// Its ranges stay, and it takes more.
    Add(&'static str),
    Widen(String),
    Never(&'static str),
}

fn way(plan: &Plan<'_>, allocator: Allocator) -> Way {
    let of_distribution =
        plan.traits.iter().find_map(|it| if let Trait::RangeSetting(it) = it { Some(it) } else { None });
    match allocator {
        Allocator::Kubernetes if plan.inventory.has(KindId::ClusterCidr) => {
            Way::Add("create a ClusterCIDR, since the spec of one cannot be changed")
        }
        Allocator::Kubernetes => Way::Widen(match of_distribution {
            Some(setting) => format!("set {setting}"),
            None if plan.managers.is_empty() => {
                "set the allocator's --cluster-cidr, or where the control plane is managed, ask its provider how".into()
            }
            None => "set kube-controller-manager's --cluster-cidr on every control plane node".into(),
        }),
        Allocator::Cilium if plan.has(Trait::CiliumMultiPool) => Way::Add("append to the CiliumPodIPPool's cidrs"),
        Allocator::Cilium => Way::Add(
            "append to Cilium's clusterPoolIPv4PodCIDRList or its IPv6 twin, leaving its entries and the mask as they \
             are, and restart cilium-operator",
        ),
        Allocator::Calico => Way::Add(
            "create an IPPool, since the cidr and blockSize of one cannot be changed; to leave an old one, disable it and keep it until its pods have moved",
        ),
        Allocator::KubeOvn => {
            Way::Widen("set the Subnet's cidrBlock, and the same in kube-ovn-controller's flags".into())
        }
        Allocator::Ovn if plan.inventory.has(KindId::OpenShiftNetwork) => Way::Widen(
            "shorten the prefix of clusterNetwork in Network.config.openshift.io, keeping its address and hostPrefix"
                .into(),
        ),
        Allocator::Ovn => Way::Add("append to ovn-config's net_cidr, and restart ovnkube"),
        Allocator::Sdn | Allocator::OvnHybrid => {
            Way::Never("OpenShift does not let this range be changed, so use fewer nodes or move to a new cluster")
        }
        Allocator::KubeRouter | Allocator::Own => Way::Add("give the allocator the range"),
    }
}

/// The copies of the pod range that matter to this allocator's pods and miss one of these ranges, in their order.
pub(super) fn stale_copies<'a>(plan: &Plan<'a>, allocator: Allocator, ranges: &[Cidr]) -> Vec<(Consumer, &'a Ranges)> {
    let matters = |consumer| match (consumer, allocator) {
        (Consumer::GkeProxy, _) => false,
        (_, Allocator::Kubernetes) | (Consumer::CiliumRouting, Allocator::Cilium) => true,
        (Consumer::KubeProxy, other) => leaves_services_to_kube_proxy(plan, other),
        _ => false,
    };
    // Cilium has a setting for each family.
    let misses = |consumer, copy: &Ranges, range| match consumer {
        Consumer::CiliumRouting => copy.exclude(range),
        _ => !copy.cover(range),
    };
    let is_stale = |it: &(Consumer, &Ranges)| matters(it.0) && ranges.iter().any(|&range| misses(it.0, it.1, range));
    let mut copies: Vec<_> = plan.expectations.iter().copied().filter(is_stale).collect();
    copies.sort_by_key(|it| it.0);
    copies
}

/// The copies that components of the cluster must have, in ConfigMaps that the input lacks.
pub(super) fn unread_copies(plan: &Plan<'_>, allocator: Allocator) -> Vec<&'static str> {
    // Such a distribution passes its range on to them.
    let is_passed_on = plan.traits.iter().any(|it| matches!(it, Trait::RangeSetting(_)));
    let has_flannel =
        allocator == Allocator::Kubernetes && plan.blocks.designs.iter().any(|it| it.plugins.contains(&FLANNEL));
    let has_proxy = plan.has(Trait::KubeProxyRuns) && leaves_services_to_kube_proxy(plan, allocator);
    let copies = [
        (Consumer::Flannel, has_flannel, "flannel's Network"),
        (Consumer::KubeProxy, has_proxy, "kube-proxy's clusterCIDR"),
    ];
    let is_unread = |consumer| {
        !plan.inventory.listed.contains(&KindId::ConfigMap) && plan.expectations.iter().all(|it| it.0 != consumer)
    };
    copies.into_iter().filter(|it| it.1 && !is_passed_on && is_unread(it.0)).map(|it| it.2).collect()
}

/// Whether a pod's traffic to a Service meets kube-proxy's rules. Cilium and OVN translate it before that.
pub(super) fn leaves_services_to_kube_proxy(plan: &Plan<'_>, allocator: Allocator) -> bool {
    allocator == Allocator::Kubernetes
        || (allocator == Allocator::Calico && !plan.inventory.has(KindId::Pod))
        || (plan.has(Trait::KubeProxyRuns) && matches!(allocator, Allocator::Calico | Allocator::KubeRouter))
}

/// What to change for the pod ranges to be these. Whatever reads the range comes before the allocator, so that no node
/// gets a block that it would refuse. The installer's record comes last.
pub(super) fn steps(plan: &Plan<'_>, allocator: Allocator, ranges: &[Cidr]) -> Vec<String> {
    let own = match way(plan, allocator) {
        Way::Add(step) => step.into(),
        Way::Widen(step) => step,
        Way::Never(_) => return Vec::new(),
    };
    let step = |&(consumer, copy): &(Consumer, &Ranges)| {
        let how = match consumer {
            Consumer::Flannel => " in its ConfigMap, and restart its pods",
            Consumer::KubeProxy if allocator != Allocator::Kubernetes => {
                " to one range that covers all pools of a family, and restart its pods"
            }
            Consumer::Kubeadm => ", or the next `kubeadm upgrade` brings back the old range",
            _ => ", and restart its pods",
        };
        format!("set {}{how}", copy.source)
    };
    let (last, first): (Vec<_>, Vec<_>) =
        stale_copies(plan, allocator, ranges).into_iter().partition(|it| it.0 == Consumer::Kubeadm);
    let unread = unread_copies(plan, allocator).into_iter().map(|it| format!("set {it}, which is not in the input"));
    distinct(unread.chain(first.iter().map(step)).chain([own]).chain(last.iter().map(step)))
}

/// What a network plug-in's allocator would refuse, or not survive, of a change from its pools to these.
pub(super) fn not_allowed(plan: &Plan<'_>, after: &[Pool]) -> Vec<Finding> {
    let allocator = plan.blocks.allocator();
    let of_plugin = |pool: &&Pool| pool.allocator == allocator && !pool.closed && pool.name != FLAG_POOL;
    let pools =
        plan.pools.iter().filter(of_plugin).filter(|_| !matches!(allocator, Allocator::Kubernetes | Allocator::Own));
    let (way, after): (_, Vec<&Range>) = (way(plan, allocator), after.iter().flat_map(|it| &it.ranges).collect());
    let is_kept = |old: &Range| {
        let keeps_address = |new: Cidr| allocator == Allocator::KubeOvn || new.first() == old.cidr.first();
        let widens = |new: Cidr| matches!(way, Way::Widen(_)) && new.contains(old.cidr) && keeps_address(new);
        // Calico can move its pods to a pool that lies elsewhere.
        let is_retired = allocator == Allocator::Calico && !after.iter().any(|new| new.cidr.overlaps(old.cidr));
        is_retired || after.iter().any(|new| new.mask == old.mask && (new.cidr == old.cidr || widens(new.cidr)))
    };
    let changed = pools.flat_map(|pool| pool.ranges.iter().filter(|it| !is_kept(it)).map(move |it| (pool, it)));
    let changed: Vec<_> = changed.map(|(pool, it)| format!("{} in /{}s ({})", it.cidr, it.mask, pool.name)).collect();
    let cure = match &way {
        Way::Add(step) => format!("keep it as it is, and {step}"),
        Way::Widen(step) => format!("you can only {step}"),
        Way::Never(why) => (*why).into(),
    };
    let message = format!("today's {} would change in a way that the allocator does not support", listed(&changed));
    Vec::from_iter((!changed.is_empty()).then(|| Finding::violation(FindingKind::NotAllowed, message, cure)))
}
