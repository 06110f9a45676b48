//! Upgrades: one build of the target starts a scenario, and another takes over at the first restart or hand-over.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::steps::expect::add_until_full;
use super::{Played, RunConfig, ScenarioRun, Stop};
use crate::checker::Checker;
use crate::model::error::{Error, Result};
use crate::model::history::{Direction, Event};
use crate::model::pool::Pool;
use crate::spec::scenario::steps::AddNodes;
use crate::spec::target::Target;

/// A build that has not read its predecessor's blocks hands one of them out among its first.
const NODES_AFTER_TAKE_OVER: usize = 16;

impl RunConfig {
    /// Only the program is the other build's. The cluster has the objects of the build under test, as after an upgrade.
    pub fn set_other_build(&mut self, other: Target, direction: Direction) -> Result<()> {
        if !self.target.file.can_run_outside() || !other.file.can_run_outside() {
            return Err(Error::usage("an upgrade needs a target with a `command` or an `image`")
                .help("run the chart's image with `image` and `args`"));
        }
        if !other.file.port_names().eq(self.target.file.port_names()) {
            return Err(Error::usage("the targets of the upgrade have different `ports`").help("list the same in both"));
        }
        if (other.sample_launch()?, other.image()?) == (self.target.sample_launch()?, self.target.image()?) {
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
        // Only extended scenarios ask a target to start while a block lies outside every pool.
        let may_refuse = !self.scenario.is_extended()
            && self.world(|world| {
                let is_in_a_pool = |block| world.pools.in_force().flat_map(Pool::ranges).any(|it| it.contains(block));
                !world.nodes.all().flat_map(|it| it.blocks()).all(is_in_a_pool)
            });
        match self.start_target(true, may_refuse).await {
            Err(Stop::Ended) if !self.recorder.ask(Checker::is_decided) => {
                return Err(Error::unsupported("the next build does not start with a block outside its pools").into());
            }
            started => started?,
        }
        self.await_lead().await?;
        let one = AddNodes::numbered("after-take-over", 1, Default::default());
        // Scenarios of `operations` close pools and reserve ranges, of which the world knows nothing.
        let by_room = self.scenario.profile() != Some("operations");
        add_until_full(self, &one, NODES_AFTER_TAKE_OVER, by_room).await.map(drop)
    }
}
