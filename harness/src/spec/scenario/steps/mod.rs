//! The steps of a scenario as plain data, one file for each family. docs/scenarios.md explains each step.

mod background;
mod disasters;
mod expect;
mod fault_kinds;
mod faults;
mod lifecycle;
mod nodes;
mod objects;
mod pools;
mod real_nodes;
mod reporting;
mod services;
mod sweep;
mod syntax;

use std::time::Duration;

pub(crate) use self::background::*;
pub(crate) use self::disasters::*;
pub(crate) use self::expect::*;
pub(crate) use self::fault_kinds::*;
pub(crate) use self::faults::*;
pub(crate) use self::lifecycle::*;
pub(crate) use self::nodes::*;
pub(crate) use self::objects::*;
pub(crate) use self::pools::*;
pub(crate) use self::real_nodes::*;
pub(crate) use self::reporting::*;
pub(crate) use self::services::*;
pub(crate) use self::sweep::*;
use crate::spec::scenario::{Checked, Validator};
use crate::spec::yaml::{Node, Problems};

const USUAL_LEASE: Duration = Duration::from_secs(5);
const USUAL_RESTART: Duration = Duration::from_secs(5);
const USUAL_SWEEP: Duration = Duration::from_secs(60);
const USUAL_PER_NODE: Duration = Duration::from_millis(10);

/// An enum of related steps. Its `Deserialize` is their syntax, and nothing here has a default.
pub(crate) trait StepFamily {
    /// Checks the step without a cluster, and notes what it asks of the target and the cluster. A step that can have
    /// several problems at once pushes them.
    fn validate(&self, validator: &mut Validator, place: &Node, problems: &mut Problems) -> Checked;
}

syntax::families! {
    Nodes(NodeStep),
    Background(BackgroundStep),
    Expect(ExpectStep),
    Pools(PoolStep),
    ServiceCidrs(ServiceCidrStep),
    Lifecycle(LifecycleStep),
    Faults(FaultStep),
    Sweep(SweepStep),
    Disasters(DisasterStep),
    Services(ServiceStep),
    RealNodes(RealNodeStep),
    Objects(ObjectStep),
    Reporting(ReportingStep),
}

impl Step {
    /// Whether the target is started before these steps, as it is unless one of them is to.
    pub fn find_target_running<'a>(mut steps: impl Iterator<Item = &'a Self>) -> bool {
        steps
            .find_map(|step| if let Self::Lifecycle(step) = step { step.finds_running() } else { None })
            .unwrap_or(true)
    }

    /// Roughly how long it takes, as far as its file tells.
    pub fn usual_time(&self) -> Duration {
        match self {
            Self::Expect(ExpectStep::Expect(expect)) => expect.during.map_or(Duration::ZERO, |period| period.0),
            Self::Expect(ExpectStep::ExpectRequests(expect)) => expect.during.0,
            Self::Sweep(SweepStep::AwaitQuiet(quiet)) => quiet.during.map_or(Duration::ZERO, |period| period.0),
            Self::Sweep(SweepStep::Sweep(sweep)) => USUAL_SWEEP * if sweep.pairs { 2 } else { 1 },
            Self::Lifecycle(
                LifecycleStep::KillTarget | LifecycleStep::KillReplica(_) | LifecycleStep::PauseReplica(_),
            ) => USUAL_LEASE,
            Self::Lifecycle(LifecycleStep::RestartApiServer) | Self::Disasters(DisasterStep::RestoreEtcd) => {
                USUAL_RESTART
            }
            Self::Nodes(NodeStep::AddNodes(add)) => USUAL_PER_NODE * add.count.unwrap_or_default() as u32,
            _ => Duration::ZERO,
        }
    }

    /// Whether it could change which nodes are served.
    pub fn changes_the_rules(&self) -> bool {
        !matches!(
            self,
            Self::Nodes(NodeStep::AddNodes(_))
                | Self::Expect(ExpectStep::Expect(_) | ExpectStep::Fill(_))
                | Self::Sweep(SweepStep::Sweep(_) | SweepStep::AwaitQuiet(_))
        )
    }
}

fn one() -> usize {
    1
}
