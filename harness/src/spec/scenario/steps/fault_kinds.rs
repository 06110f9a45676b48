//! What a scenario can make the proxy do.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::duration::Period;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Fault {
    /// Requests get this HTTP status, and have no effect.
    Refuse(u16),
    /// Writes land, and then get this HTTP status.
    FailAfterLanding(u16),
    /// Writes get this HTTP status at once, and land when healed.
    FailBeforeLanding(u16),
    /// Writes wait in the proxy, and land when healed.
    HoldWrite,
    /// Requests wait in the proxy until healed, and then meet the other faults.
    Hold,
    /// Requests take effect, and their replies wait until healed.
    HoldReply,
    /// Requests take effect, and their replies are lost.
    LoseReply,
    /// The request goes nowhere, and its connection falls silent for good.
    Silence,
    /// The request goes nowhere, and its sender is killed.
    Kill,
    /// The write lands, and its sender is killed before it hears of that.
    KillAfterLanding,
    /// Watch events come late.
    DelayWatch(Period),
    /// Watch events come one at a time, with this long before each.
    PaceWatch(Period),
    /// Watch events wait until healed.
    StallWatch,
    /// Open watches end; new watches and lists wait until healed.
    CutWatch,
    /// Open watches end, and each later one gets 410 Gone until its sender has listed.
    ExpireWatch,
    /// Lists are answered late.
    DelayList(Period),
    /// The API server ends each watch after a few seconds, with a bookmark if one was asked for.
    ShortWatches,
    /// A list that asks for pages gets two objects in each.
    ShortPages,
    /// A list that allows any version gets the state of when the fault began.
    StaleLists,
    /// Every connection is cut, and every request fails.
    Partition,
}

impl Fault {
    pub fn acts_on_requests(self) -> bool {
        self.acts_on_reads() || self.status().is_some() || matches!(self, Self::HoldWrite | Self::KillAfterLanding)
    }

    /// Whether `verbs` can aim it at reads.
    pub fn acts_on_reads(self) -> bool {
        matches!(self, Self::Refuse(_) | Self::Hold | Self::HoldReply | Self::LoseReply | Self::Silence | Self::Kill)
    }

    pub fn kills(self) -> bool {
        matches!(self, Self::Kill | Self::KillAfterLanding)
    }

    pub fn status(self) -> Option<u16> {
        match self {
            Self::Refuse(status) | Self::FailAfterLanding(status) | Self::FailBeforeLanding(status) => Some(status),
            _ => None,
        }
    }

    /// Whether a hit lasts, so that a heal must wait for its end.
    pub fn holds(self) -> bool {
        use Fault::*;
        self.kills() || matches!(self, HoldWrite | FailBeforeLanding(_) | Hold | HoldReply | Silence)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refuse(status) => write!(f, "writes are refused with {status}"),
            Self::FailAfterLanding(status) => write!(f, "writes land, and get {status}"),
            Self::FailBeforeLanding(status) => write!(f, "writes get {status}, and land later"),
            Self::ShortWatches => write!(f, "watches end early"),
            Self::ShortPages => write!(f, "pages of lists are short"),
            Self::StaleLists => write!(f, "lists of any version are stale"),
            Self::HoldWrite => write!(f, "writes are held"),
            Self::Hold => write!(f, "requests are held"),
            Self::HoldReply => write!(f, "replies are held"),
            Self::LoseReply => write!(f, "replies are lost"),
            Self::Silence => write!(f, "connections fall silent"),
            Self::Kill => write!(f, "the sender of a request is killed"),
            Self::KillAfterLanding => write!(f, "a write lands, and its sender is killed"),
            Self::PaceWatch(gap) => write!(f, "watch events come {gap} apart"),
            Self::DelayWatch(delay) => write!(f, "watch events come {delay} late"),
            Self::StallWatch => write!(f, "watches stall"),
            Self::CutWatch => write!(f, "watches are cut"),
            Self::ExpireWatch => write!(f, "watches expire"),
            Self::DelayList(delay) => write!(f, "lists come {delay} late"),
            Self::Partition => write!(f, "the API server cannot be reached"),
        }
    }
}
