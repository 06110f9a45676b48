//! What Events and conditions complain of. A message is matched against these rows and then dropped, so none is shown.

use super::finding::FindingKind::{self, *};

/// An Event's reason, a node's condition, or a pod that waits.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reason {
    pub name: &'static str,
    pub topic: Topic,
    /// What it says, if no row of [`MESSAGES`] says more.
    pub default: Diagnosis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    /// A node has no `spec.podCIDRs`.
    Block,
    /// The cloud has no route for a node.
    Route,
    /// A node's network is down.
    Node,
    /// A pod has no address.
    Pod,
    /// A pod waits for a volume, before it asks for an address.
    Volume,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Diagnosis {
    pub meaning: &'static str,
    pub outcome: Outcome,
    /// The cure of a fault, or else the next thing to look at.
    pub next: &'static str,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    /// It follows from the first finding of these kinds that names its node.
    FollowsFrom(&'static [FindingKind]),
    /// The plug-in found no free address.
    NoAddress,
    /// The message itself proves the cause.
    Fault,
    NotAboutAddresses,
}

/// What keeps a plug-in from serving a node at all.
const NODE_DOWN: Outcome = Outcome::FollowsFrom(&[Unserved, InvalidBlock, OutsideConfiguredRange, ReportedFault]);
const NO_ROUTE: Outcome =
    Outcome::FollowsFrom(&[Unserved, Overlap, NodeAddressInBlock, InServiceRange, OutsidePools, ReportedFault]);

const READ_AGENT_LOG: &str =
    "read the log of the plug-in's pod on that node: `kubectl get pods -A -o wide --field-selector spec.nodeName=NODE`";
const READ_ROUTE_LOG: &str =
    "read the cloud's answer: `kubectl get events -A --field-selector reason=FailedToCreateRoute`, and its route table";

const fn says(meaning: &'static str, outcome: Outcome, next: &'static str) -> Diagnosis {
    Diagnosis { meaning, outcome, next }
}

const fn reason(name: &'static str, topic: Topic, default: Diagnosis) -> Reason {
    Reason { name, topic, default }
}

const NO_NETWORK: Diagnosis = says(
    "the plug-in could not set up the pod's network",
    NODE_DOWN,
    "read its error: `kubectl describe pod`; and the log of the plug-in's pod on that node",
);
const NOT_READY: Diagnosis = says(
    "the container runtime finds no plug-in",
    NODE_DOWN,
    "check that a plug-in is installed, that its pod runs on that node, and that /etc/cni/net.d has its file",
);
const NO_VOLUME: Diagnosis = says("a volume is not ready", Outcome::NotAboutAddresses, "");

#[rustfmt::skip]
pub(super) static EVENTS: [Reason; 9] = [
    reason("CIDRNotAvailable", Topic::Block, says(
        "the allocator has no free block",
        Outcome::FollowsFrom(&[Unserved]),
        "compare its --cluster-cidr with the nodes' blocks; if there is room, it may have lost count, which a restart mends",
    )),
    reason("CIDRAssignmentFailed", Topic::Block, says(
        "the allocator could not write the node's block",
        Outcome::FollowsFrom(&[]),
        "read the allocator's log for the API server's answer; an admission webhook or a second allocator may be in the way",
    )),
    reason("FailedToCreateRoute", Topic::Route, says("the cloud refused the node's route", NO_ROUTE, READ_ROUTE_LOG)),
    reason("FailedCreatePodSandBox", Topic::Pod, NO_NETWORK),
    reason("AcquireAddressFailed", Topic::Pod, NO_NETWORK),
    reason("ErrorAddingLogicalPort", Topic::Pod, NO_NETWORK),
    reason("NetworkNotReady", Topic::Pod, NOT_READY),
    reason("FailedMount", Topic::Volume, NO_VOLUME),
    reason("FailedAttachVolume", Topic::Volume, NO_VOLUME),
];

pub(super) static NETWORK_UNAVAILABLE: Reason =
    reason("NetworkUnavailable", Topic::Node, says("the node's network is not set up", NODE_DOWN, READ_AGENT_LOG));
pub(super) static PLUGIN_NOT_READY: Reason = reason("NetworkPluginNotReady", Topic::Node, NOT_READY);
pub(super) static NO_ADDRESS: Reason = reason(
    "NoPodAddress",
    Topic::Pod,
    says(
        "scheduled, and still without an address",
        Outcome::FollowsFrom(&[Unserved, InvalidBlock, LeakedAddresses, NoAddressLeft, PodsDoNotFit, ReportedFault]),
        "read `kubectl describe pod`, or add `kubectl get events -A -o json`; a volume or an image can hold a pod up too",
    ),
);

/// The first row of its topic that has a part of a message, in lower case and without quotes, gives its meaning.
#[rustfmt::skip]
pub(super) static MESSAGES: [(Topic, &[&str], Diagnosis); 16] = [
    (Topic::Pod, &["failed to assign an ip address to container"], says(
        "the Amazon VPC CNI has no address to give",
        Outcome::FollowsFrom(&[]),
        "compare the subnet's AvailableIpAddressCount (`aws ec2 describe-subnets`) and the instance type's limit with its pods",
    )),
    (Topic::Pod, &["could not allocate ip in range"], says(
        "whereabouts has no free address",
        Outcome::FollowsFrom(&[]),
        "compare `kubectl get ippools.whereabouts.cni.cncf.io -A -o yaml` with the pods that use that network",
    )),
    (Topic::Pod, &["no ip addresses available", "range is full", "no more ips", "no ips available", "no more free affine blocks",
        "assigned 0 out of", "no available address", "noavailableaddress", "not enough ips", "pool exhausted", "pools exhausted",
        "ranges exhausted", "ranges are exhausted"], says(
        "no address is free",
        Outcome::NoAddress,
        "compare the plug-in's record of addresses with `kubectl get pods -A -o wide`; `kubectl describe pod` names the range",
    )),
    (Topic::Pod, &["cni0 already has an ip address"], says(
        "the node's bridge still has the address of an earlier block",
        Outcome::Fault,
        "first confirm with `ip address show cni0` on the node, against its block. Then drain it, delete that bridge and \
         restart the plug-in's pod",
    )),
    (Topic::Pod, &["no configured calico pools"], says(
        "Calico has no pool for the pod",
        Outcome::Fault,
        "add an IPPool of the pod's family that selects its node",
    )),
    (Topic::Pod, &["is already in use", "already exists for an interface other than", "duplicate allocation"], says(
        "the pod's address is in use",
        Outcome::FollowsFrom(&[DuplicateAddress, Overlap]),
        "look for that address, which `kubectl describe pod` names, in `ip address` and `ip route` on the node",
    )),
    (Topic::Pod, &["subnet.env"], says("flannel has not started on the node", NODE_DOWN, READ_AGENT_LOG)),
    (Topic::Pod, &["unable to connect to cilium daemon", "calico/node container is running", "connect: connection refused",
        "connect: no such file"], says("the plug-in's agent does not answer", NODE_DOWN, READ_AGENT_LOG)),
    (Topic::Pod, &["unauthorized", "x509:"], says(
        "the API server and the plug-in do not trust each other",
        Outcome::FollowsFrom(&[]),
        "check the token and the CA in the plug-in's kubeconfig under /etc/cni/net.d; restarting its pod renews them",
    )),
    (Topic::Pod, &["plugin type=", "setup network", "set up pod", "cni network", "failed to allocate"], NO_NETWORK),
    (Topic::Pod, &["sandbox image", "pull image", "pulling image", "no runtime for", "runtimeclass", "oci runtime", "cgroup",
        "no space left on device", "resolv.conf", "containerd task"], says(
        "the container runtime failed",
        Outcome::NotAboutAddresses,
        "",
    )),
    (Topic::Route, &["rate limit", "ratelimit", "throttl", "requestlimitexceeded", "per minute", "quota metric"], says(
        "the cloud throttles its controller",
        Outcome::FollowsFrom(&[]),
        "see whether the route is made later: `kubectl describe node`",
    )),
    (Topic::Route, &["quota", "routelimit", "limit reached", "limit exceeded", "resource_limit"], says(
        "the cloud allows no more routes",
        Outcome::Fault,
        "raise its limit on routes, or have the plug-in use a tunnel",
    )),
    (Topic::Route, &["already exists", "alreadyexists", "overlap", "conflict", "hides the"], says(
        "the node's route clashes with another route or subnet of the cloud",
        NO_ROUTE,
        "look for the block in the cloud's routes and subnets; a route of a node that is gone, or of another cluster, may have it",
    )),
    (Topic::Route, &["not within", "not contained", "invalid destination", "invalid input in field 'destination'"], says(
        "the cloud does not accept the node's block as a destination",
        NO_ROUTE,
        "compare --cluster-cidr with the range of the cloud's network",
    )),
    (Topic::Node, &["noroutecreated"], says(
        "the cloud has no route for the node",
        NO_ROUTE,
        "read the cloud controller's log; if the plug-in needs no routes, give that --configure-cloud-routes=false",
    )),
];

impl Reason {
    pub fn diagnose(&'static self, message: &str) -> &'static Diagnosis {
        let message = message.to_lowercase().replace(['"', '\\'], "");
        let fits = |(topic, parts, _): &&(Topic, &[&str], Diagnosis)| {
            *topic == self.topic && parts.iter().any(|part| message.contains(part))
        };
        MESSAGES.iter().find(fits).map_or(&self.default, |row| &row.2)
    }
}
