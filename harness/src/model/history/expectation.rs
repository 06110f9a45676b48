//! What steps ask of the target, as data. The runner records each when its wait ends, and the checker judges it.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Micros;
use crate::model::cidr::Cidr;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Expectation {
    /// The target has started, unless this sign of it is missing.
    Start {
        missing: Option<StartSign>,
    },
    Leader,
    FaultHits {
        name: String,
        hits: usize,
    },
    /// The count of requests has grown by no more than this. Node agents share a limit for each node.
    Requests {
        before: u64,
        at_most: u64,
        of_agents: bool,
    },

    Served {
        nodes: Vec<String>,
        at_least: usize,
    },
    /// None of them waits while a pool has room for it.
    ServedIfRoom {
        nodes: Vec<String>,
    },
    /// Their blocks are from one of these pools, and of this size.
    Source {
        nodes: Vec<String>,
        from: Vec<String>,
        host_bits: Option<u8>,
    },
    /// `probes` are fresh nodes with the same labels.
    Unserved {
        nodes: Vec<String>,
        probes: Vec<String>,
    },
    Unchanged {
        nodes: Vec<String>,
    },
    /// These nodes were added until one stayed unserved, or until the fill gave up.
    Fill {
        served: Vec<String>,
        count: Option<usize>,
        is_full: bool,
        must_serve: bool,
    },
    Gone {
        nodes: Vec<String>,
    },
    Preset {
        nodes: Vec<String>,
        blocks: Vec<String>,
    },

    /// `object` is the name of the pool's object.
    Pool {
        name: String,
        object: String,
        is: PoolCondition,
    },
    PoolFinalizers {
        name: String,
        object: String,
        finalizers: Vec<String>,
    },

    /// It is about something that no watch puts into the history, so it carries what the runner read.
    Seen(Observation),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StartSign {
    NodeList,
    ReadyPods,
    /// What the target's file gives under `ready`.
    Probe(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "PoolState", rename_all = "camelCase")]
pub(crate) enum PoolCondition {
    Protected,
    Terminating,
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Observation {
    Objects {
        kind: String,
        wanted: ObjectCounts,
        found: Vec<FoundObject>,
    },
    /// What Kubernetes' own kinds admit is not up to the target.
    Admission {
        what: String,
        must_refuse: bool,
        refusal: Option<String>,
        is_up_to_target: bool,
        is_patch: bool,
    },
    NodeEvents {
        node: String,
        count: usize,
    },
    LogLines {
        mentions: Vec<String>,
        count: usize,
    },
    /// What a target with nothing to do has done in a short `span`.
    Effort {
        span: Micros,
        working: Micros,
        logged_bytes: u64,
    },
    /// The answer is a status and the lines of the body that matter, or why there was none.
    Endpoint {
        path: String,
        wanted: EndpointAnswer,
        answer: Result<(u16, Vec<String>), String>,
    },

    /// The answer is the Service's addresses, or why it was refused.
    Service {
        name: String,
        must_refuse: bool,
        answer: Result<Vec<IpAddr>, String>,
    },
    ServiceSource {
        name: String,
        addresses: Vec<IpAddr>,
        from: Vec<String>,
        ranges: Vec<Cidr>,
    },
    /// Each address with its Service, as the Services tell it and as the IPAddress objects do.
    IpAddresses {
        of_services: Vec<(String, String)>,
        of_records: Vec<(String, String)>,
    },
    DefaultServiceCidr {
        ranges: Vec<String>,
        flag: Vec<String>,
    },

    /// How many of the target's pods can start on a node that is not Ready.
    TolerantPods {
        count: usize,
    },
    LeaderPods {
        count: usize,
    },
    /// The real nodes that are not Ready, each with its kubelet's reason.
    Kubelets {
        not_ready: Vec<(String, String)>,
    },
    PodAddresses {
        node: String,
        addresses: Vec<IpAddr>,
    },
    /// Each address of the pod network, with the pod that has it.
    AddressHolders {
        pods: Vec<(IpAddr, String)>,
    },
    /// The exit code of a pod that tries to reach these URLs, once it has tried.
    PodConnections {
        node: String,
        urls: Vec<String>,
        exit_code: Option<i64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectCounts {
    pub live: Option<usize>,
    pub at_least: Option<usize>,
    pub terminating: Option<usize>,
    /// They are the very objects that were counted last.
    pub unchanged: bool,
}

/// An object without its contents, which may be secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FoundObject {
    pub name: String,
    pub uid: String,
    pub terminating: bool,
    /// How it differs from what the step describes.
    pub differences: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndpointAnswer {
    pub status: u16,
    pub lines: Vec<String>,
    pub mentions: Vec<String>,
}
