//! The steps of a scenario, one file for each family. docs/scenarios.md explains each step.

mod background;
mod blame;
pub(super) mod borrowed;
mod disasters;
mod expect;
mod faults;
pub(crate) mod fitting;
pub(super) mod lifecycle;
mod node_life;
mod node_maker;
mod nodes;
mod objects;
pub(super) mod pools;
mod real_nodes;
mod reporting;
mod room;
mod service_cidrs;
mod services;
mod syntax;
mod usual_nodes;

use std::time::Duration;

pub(super) use background::Background;
pub(crate) use lifecycle::{LifecycleStep, StartTarget};
pub(crate) use nodes::{AddNodes, NodeStep};
pub(super) use service_cidrs::ServiceCidr;

use self::expect::ExpectStep;
use super::{Played, ScenarioRun};
use crate::spec::scenario::{Checked, Needs, Validator};
use crate::spec::yaml::{Node, Problems};

const USUAL_LEASE: Duration = Duration::from_secs(5);
const USUAL_RESTART: Duration = Duration::from_secs(5);
const USUAL_PER_NODE: Duration = Duration::from_millis(10);

/// An enum of related steps. Its `Deserialize` is their syntax, and nothing here has a default.
pub(crate) trait StepFamily {
    /// Notes what the step asks of the target and the cluster.
    fn needs(&self, needs: &mut Needs);

    /// Plays the step on paper. A step that can have several problems at once pushes them.
    fn validate(&self, paper: &mut Validator, place: &Node, problems: &mut Problems) -> Checked;

    async fn play(&self, run: &mut ScenarioRun) -> Played;
}

syntax::families! {
    Nodes(NodeStep),
    Background(background::BackgroundStep),
    Expect(ExpectStep),
    Pools(pools::PoolStep),
    ServiceCidrs(service_cidrs::ServiceCidrStep),
    Lifecycle(LifecycleStep),
    Faults(faults::FaultStep),
    Disasters(disasters::DisasterStep),
    Services(services::ServiceStep),
    RealNodes(real_nodes::RealNodeStep),
    Objects(objects::ObjectStep),
    Reporting(reporting::ReportingStep),
}

impl Step {
    /// Whether the target is started before these steps, as it is unless one of them is to.
    pub fn find_target_running<'a>(mut steps: impl Iterator<Item = &'a Self>) -> bool {
        steps
            .find_map(|step| if let Self::Lifecycle(step) = step { step.finds_running() } else { None })
            .unwrap_or(true)
    }

    /// Roughly how long it takes, as far as its file tells.
    pub(super) fn usual_time(&self) -> Duration {
        match self {
            Self::Expect(ExpectStep::Expect(expect)) => expect.during.map_or(Duration::ZERO, |period| period.0),
            Self::Expect(ExpectStep::ExpectRequests(expect)) => expect.during.0,
            Self::Lifecycle(
                LifecycleStep::KillTarget | LifecycleStep::KillReplica(_) | LifecycleStep::PauseReplica(_),
            ) => USUAL_LEASE,
            Self::Lifecycle(LifecycleStep::RestartApiServer)
            | Self::Disasters(disasters::DisasterStep::RestoreEtcd) => USUAL_RESTART,
            Self::Nodes(NodeStep::AddNodes(add)) => USUAL_PER_NODE * add.count.unwrap_or_default() as u32,
            _ => Duration::ZERO,
        }
    }

    /// Whether it could change which nodes are served.
    pub(super) fn changes_the_rules(&self) -> bool {
        !matches!(self, Self::Nodes(NodeStep::AddNodes(_)) | Self::Expect(ExpectStep::Expect(_) | ExpectStep::Fill(_)))
    }
}

fn one() -> usize {
    1
}
