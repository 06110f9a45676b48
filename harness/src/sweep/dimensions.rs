//! What can go wrong at a point of a run, and which of it may fairly go wrong at once.

use std::collections::BTreeSet;
use std::fmt;

use super::point::{Cast, Point, Sort};
use crate::model::history::Verb;

/// At most one of each dimension. With none, the request or the event is only held for a moment.
pub(crate) type Values = BTreeSet<Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    Request(Fate),
    Retry(Fate),
    Watch(WatchTrouble),
    StandbyWatch(WatchTrouble),
    Process(ProcessTrouble),
    World(Change),
    /// In seconds.
    Lasts(u16),
    /// Nodes wait for any block that is wrongly free.
    Rivals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Refused(u16),
    ReplyLost,
    LandsWithError,
    LandsLate,
    ReplyLate,
    KilledBefore,
    KilledAfter,
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WatchTrouble {
    Stalled,
    Lagging,
    Paced,
    Cut,
    Expired,
    Refused,
    Silent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ProcessTrouble {
    Stopped,
    Killed,
    Paused,
    CutOff,
    LosesLease,
}

/// What others do meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    NodeDeleted,
    NodeRecreated,
    NodeUpdated,
    NodeGivenBlock,
    HolderDeleted,
    RivalDeleted,
}

/// One of each class that clients tell apart.
const STATUSES: [u16; 8] = [500, 401, 403, 409, 422, 429, 503, 504];

impl Value {
    /// Each that is chosen freely. How long a case lasts, and whether it has rivals, is up to the plan.
    pub fn all() -> Vec<Self> {
        use {Change::*, Fate::*, ProcessTrouble::*, WatchTrouble as Watch};
        let fates = [ReplyLost, LandsWithError, LandsLate, ReplyLate, KilledBefore, KilledAfter, Silent];
        let retries = [Refused(500), Refused(403), Refused(409), ReplyLost, LandsLate, KilledAfter];
        let watches =
            [Watch::Stalled, Watch::Lagging, Watch::Paced, Watch::Cut, Watch::Expired, Watch::Refused, Watch::Silent];
        let changes = [NodeDeleted, NodeRecreated, NodeUpdated, NodeGivenBlock, HolderDeleted, RivalDeleted];
        let requests = STATUSES.map(Refused).into_iter().chain(fates).map(Self::Request);
        let others =
            [&watches.map(Self::Watch)[..], &watches.map(Self::StandbyWatch), &retries.map(Self::Retry)].concat();
        let processes = [Stopped, Killed, Paused, CutOff, LosesLease].map(Self::Process);
        requests.chain(others).chain(processes).chain(changes.map(Self::World)).collect()
    }

    pub fn dimension(self) -> u8 {
        match self {
            Self::Request(_) => 0,
            Self::Retry(_) => 1,
            Self::Watch(_) | Self::StandbyWatch(_) => 2,
            Self::Process(_) => 3,
            Self::World(_) => 4,
            Self::Lasts(_) => 5,
            Self::Rivals => 6,
        }
    }

    /// Whether it takes a timer of the target's to run out: a Lease, or the deadline of a connection.
    pub fn is_slow(self) -> bool {
        use ProcessTrouble::{CutOff, LosesLease};
        matches!(self, Self::Request(Fate::Silent) | Self::Process(CutOff | LosesLease) | Self::Lasts(_))
            || self.watch() == Some(WatchTrouble::Silent)
    }

    /// Whether it is combined with others. Two statuses stand for the rest.
    pub fn combines(self) -> bool {
        !matches!(self, Self::Request(Fate::Refused(status)) if status != 409 && status != 500)
    }

    /// Whether it stands for its like, where each pair has a case of its own.
    pub fn is_typical(self) -> bool {
        use ProcessTrouble::{Killed, Paused};
        let has_a_like = matches!(self, Self::Process(Killed | Paused) | Self::World(Change::RivalDeleted))
            || self.kills_sender()
            || self.watch() == Some(WatchTrouble::Lagging);
        self.combines() && !has_a_like
    }

    /// Typical, and waits for no timer.
    pub fn is_usual(self) -> bool {
        self.is_typical() && !self.is_slow()
    }

    fn kills_sender(self) -> bool {
        use Fate::{KilledAfter, KilledBefore};
        matches!(self, Self::Request(KilledBefore | KilledAfter) | Self::Retry(KilledBefore | KilledAfter))
    }

    fn watch(self) -> Option<WatchTrouble> {
        if let Self::Watch(trouble) | Self::StandbyWatch(trouble) = self { Some(trouble) } else { None }
    }

    /// A word that it shares with the values that bring out the same mistakes.
    pub fn family(self) -> &'static str {
        use {Fate::*, ProcessTrouble::*, Value::*, WatchTrouble as Trouble};
        match self {
            Request(Refused(_)) => "refused",
            Request(ReplyLost | LandsWithError) => "landed-unseen",
            Request(LandsLate) => "lands-late",
            Request(ReplyLate) => "reply-late",
            Request(KilledBefore | KilledAfter) | Retry(KilledBefore | KilledAfter) | Process(Stopped | Killed) => {
                "killed"
            }
            Request(Silent) | Watch(Trouble::Silent) => "silent",
            Retry(Refused(_)) => "retry-refused",
            Retry(_) => "retry-unsure",
            Watch(Trouble::Expired) => "watch-expired",
            Watch(Trouble::Refused) => "watch-refused",
            Watch(_) => "watch-behind",
            StandbyWatch(_) => "standby-behind",
            Process(Paused) => "paused",
            Process(CutOff) => "cut-off",
            Process(LosesLease) => "lease-lost",
            World(Change::NodeDeleted | Change::HolderDeleted | Change::RivalDeleted) => "node-deleted",
            World(Change::NodeRecreated) => "node-recreated",
            World(Change::NodeUpdated) => "node-updated",
            World(Change::NodeGivenBlock) => "node-given-block",
            Lasts(_) => "for-long",
            Rivals => "rivals",
        }
    }

    /// Whether a process ends, and has to be started again.
    pub fn ends_process(self) -> bool {
        self.kills_sender() || matches!(self, Self::Process(ProcessTrouble::Stopped | ProcessTrouble::Killed))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kebab = |prefix: &str, variant: &dyn fmt::Debug| {
            let words = format!("{prefix}{variant:?}").replace('(', "-").replace(')', "");
            let dashed =
                words.char_indices().flat_map(|(at, c)| [(at > 0 && c.is_uppercase()).then_some('-'), Some(c)]);
            f.write_str(&dashed.flatten().collect::<String>().to_lowercase())
        };
        match self {
            Self::Request(fate) => kebab("", fate),
            Self::Retry(fate) => kebab("Retry", fate),
            Self::Watch(trouble) => kebab("Watch", trouble),
            Self::StandbyWatch(trouble) => kebab("StandbyWatch", trouble),
            Self::Process(trouble) => kebab("", trouble),
            Self::World(change) => kebab("", change),
            Self::Lasts(_) | Self::Rivals => kebab("", self),
        }
    }
}

pub(crate) fn spell<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    Vec::from_iter(values.into_iter().map(Value::to_string)).join("+")
}

/// Whether a correct allocator can cope with these at this point. No value can make up for others that are not.
pub(crate) fn are_fair(point: &Point, values: &Values) -> bool {
    let clash =
        |a: &Value| values.iter().any(|b| a != b && (a.dimension() == b.dimension() || excludes(point, *a, *b)));
    values.iter().all(|value| can_be_at(point, *value) && !clash(value))
}

/// Only a request that has failed is tried again.
pub(crate) fn are_whole(values: &Values) -> bool {
    let has = |wanted: fn(&Value) -> bool| values.iter().any(wanted);
    (has(|it| matches!(it, Value::Request(_))) || !has(|it| matches!(it, Value::Retry(_))))
        && (values.contains(&Value::Rivals) || !values.contains(&Value::World(Change::RivalDeleted)))
}

fn can_be_at(point: &Point, value: Value) -> bool {
    let writes = point.sort() == Sort::Write;
    match value {
        Value::Request(fate) | Value::Retry(fate) => match fate {
            _ if point.sort() == Sort::Event => false,
            // These would be lies: that the object exists, or that a read had a body.
            Fate::Refused(409) => writes && point.verb != Some(Verb::Create),
            Fate::Refused(422) | Fate::LandsWithError | Fate::LandsLate | Fate::KilledAfter => writes,
            _ => true,
        },
        _ if point.cast == Cast::Leaving => false,
        Value::StandbyWatch(_) => point.cast == Cast::WithStandby,
        // A leader that wakes after its Lease has run out is for `disasters`.
        Value::Process(ProcessTrouble::Paused) => point.cast == Cast::Alone,
        Value::Process(ProcessTrouble::LosesLease) => point.has_lease && point.cast != Cast::Changing,
        Value::Process(_) => point.cast != Cast::Changing,
        Value::World(Change::NodeGivenBlock) => point.gives_block && point.holder.is_some() && !point.has_rivals,
        Value::World(Change::HolderDeleted) => point.holder.is_some(),
        Value::World(Change::RivalDeleted) | Value::Watch(_) | Value::Lasts(_) | Value::Rivals => true,
        Value::World(_) => point.node.is_some(),
    }
}

fn excludes(point: &Point, one: Value, other: Value) -> bool {
    use {Fate::*, Value::*};
    match one {
        // A write that outlives its process is for `disasters`. The case can land it first only if it starts the next.
        Request(LandsLate) | Retry(LandsLate) => match other {
            Process(ProcessTrouble::CutOff | ProcessTrouble::LosesLease) => true,
            Watch(WatchTrouble::Refused | WatchTrouble::Silent) => true,
            _ => point.cast != Cast::Alone && (other.kills_sender() || matches!(other, Process(_))),
        },
        Request(ReplyLate | KilledBefore | KilledAfter | Silent) if matches!(other, Retry(_)) => true,
        // Once the leader is gone, no step can tell which replica is which.
        _ if one.kills_sender() || one == Request(Silent) || one == Watch(WatchTrouble::Silent) => {
            let comes_later =
                matches!(other.watch(), Some(WatchTrouble::Paced | WatchTrouble::Refused | WatchTrouble::Silent));
            matches!(other, Process(_)) || (comes_later && point.cast == Cast::WithStandby)
        }
        // The target must not see the block free, with a node to give it to, before it sees who has it now.
        World(Change::NodeGivenBlock) => matches!(other, Rivals | World(_) | Request(ReplyLate)),
        _ => false,
    }
}
