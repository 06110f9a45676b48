//! Upgrades: one build of the target starts a scenario, and another takes over at the first restart or hand-over.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::steps::expect::add_until_full;
use super::{Played, RunConfig, ScenarioRun};
use crate::model::error::{Error, Result};
use crate::model::history::Event;
use crate::spec::scenario::steps::AddNodes;
use crate::spec::target::Target;

/// A build that has not read its predecessor's blocks hands one of them out among its first.
const NODES_AFTER_TAKE_OVER: usize = 16;

/// Whether the build under test takes over from the other one, or hands over to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Upgrade,
    Downgrade,
}

impl RunConfig {
    /// Only the program is the other build's. The cluster has the objects of the build under test, as after an upgrade.
    pub fn set_other_build(&mut self, other: Target, direction: Direction) -> Result<()> {
        if !self.target.file.can_run_outside() || !other.file.can_run_outside() {
            return Err(Error::usage("an upgrade needs a target with a `command` or an `image`")
                .help("run the chart's image with `image` and `args`"));
        }
        if (&other.digest, &other.variables) == (&self.target.digest, &self.target.variables) {
            return Err(Error::usage("both builds of the upgrade are the same")
                .help("give the other build's program, such as binary=PATH"));
        }
        other.check_program()?;
        let other = Self::new(other, self.spec.clone(), self.out.clone(), self.notify.clone())?;
        self.other_build = Some((Arc::new(other), direction));
        Ok(())
    }
}

/// Which build each process of one scenario is.
pub(super) struct Builds {
    first: Option<Arc<RunConfig>>,
    pub last: Arc<RunConfig>,
    starts: AtomicUsize,
}

impl Builds {
    pub fn of(config: &Arc<RunConfig>) -> Self {
        let (first, last) = match config.other_build.clone() {
            Some((other, Direction::Upgrade)) => (Some(other), config.clone()),
            Some((other, Direction::Downgrade)) => (Some(config.clone()), other),
            None => (None, config.clone()),
        };
        Self { first, last, starts: AtomicUsize::new(0) }
    }

    /// Counts the start of a replica, and tells its build unless that is the last.
    pub fn note_start(&self) -> Option<&Arc<RunConfig>> {
        let is_first = self.starts.fetch_add(1, Relaxed) == 0;
        self.first.as_ref().filter(|_| is_first)
    }

    /// That of the latest replica to start, which node agents share.
    pub fn current(&self) -> &Arc<RunConfig> {
        self.first.as_ref().filter(|_| self.starts.load(Relaxed) <= 1).unwrap_or(&self.last)
    }

    pub fn are_two(&self) -> bool {
        self.first.is_some()
    }

    pub fn first_is_to_start(&self) -> bool {
        self.are_two() && self.starts.load(Relaxed) == 0
    }
}

impl ScenarioRun {
    /// Ends a scenario in which the first build was never stopped, as its pass would say nothing of an upgrade.
    pub(super) async fn hand_over_to_last_build(&mut self) -> Played {
        if !self.replicas.runs_first_build()
            || self.world(|it| it.has_active_fault() || !it.replicas.paused().is_empty())
        {
            return Ok(());
        }
        self.steps_played += 1;
        self.recorder.record(Event::Step { number: self.steps_played, text: "the next build takes over".into() });
        self.recorder.record(Event::Changing);
        self.stop_replicas(&[0], false).await?;
        // The scenario may have left a block outside every pool, with which a target need not start.
        let has_stray_block = self.world(|world| {
            world.nodes.all().flat_map(|it| it.blocks()).any(|block| !world.pools.in_force().any(|it| it.yields(block)))
        });
        self.start_target(true, has_stray_block).await?;
        self.await_lead().await?;
        let one = AddNodes::numbered("after-take-over", 1, Default::default());
        // Scenarios of `operations` close pools and reserve ranges, of which the world knows nothing.
        let by_room = !has_stray_block && self.scenario.profile() != Some("operations");
        add_until_full(self, &one, NODES_AFTER_TAKE_OVER, by_room).await.map(drop)
    }
}
