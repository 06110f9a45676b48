//! What a scenario can make the proxy do.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::ReplicaRef;
use crate::duration::Period;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Injection {
    /// How `awaitFault` and `heal` refer to it.
    pub name: String,
    pub fault: Fault,
    /// A resource's plural name, or `pools` for the target's pool objects. Default: `nodes`.
    pub resource: Option<String>,
    /// Only writes that give this node a block.
    pub node: Option<String>,
    /// Default: all replicas.
    pub replica: Option<ReplicaRef>,
    /// Default: until healed, but once for `expireWatch`.
    pub times: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Fault {
    /// Writes get this HTTP status, and do not land.
    Refuse(u16),
    /// Writes wait in the proxy, and land when healed.
    HoldWrite,
    /// Writes land, and their replies are lost.
    LoseReply,
    /// Watch events come late.
    DelayWatch(Period),
    /// Watch events wait until healed.
    StallWatch,
    /// Open watches end; new watches and lists wait until healed.
    CutWatch,
    /// Open watches end, and the next gets 410 Gone.
    ExpireWatch,
    /// Lists are answered late.
    DelayList(Period),
    /// Every connection is cut, and every request fails.
    Partition,
}

impl Fault {
    pub fn acts_on_writes(self) -> bool {
        matches!(self, Self::Refuse(_) | Self::HoldWrite | Self::LoseReply)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refuse(status) => write!(f, "writes are refused with {status}"),
            Self::HoldWrite => write!(f, "writes are held"),
            Self::LoseReply => write!(f, "replies to writes are lost"),
            Self::DelayWatch(delay) => write!(f, "watch events come {delay} late"),
            Self::StallWatch => write!(f, "watches stall"),
            Self::CutWatch => write!(f, "watches are cut"),
            Self::ExpireWatch => write!(f, "watches expire"),
            Self::DelayList(delay) => write!(f, "lists come {delay} late"),
            Self::Partition => write!(f, "the API server cannot be reached"),
        }
    }
}
