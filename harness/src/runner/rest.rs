//! Whether a target with nothing to do comes to rest. A loop that makes no request shows only in its CPU time or its log.

use std::time::{Duration, Instant};

use super::{Played, ScenarioRun};
use crate::host::process::working_time;
use crate::model::duration::micros;
use crate::model::history::Observation;

/// One span of rest is enough.
const SPAN: Duration = Duration::from_millis(100);
const LONGEST_TO_CALM_DOWN: Duration = Duration::from_secs(20);

impl ScenarioRun {
    pub(super) async fn expect_rest(&mut self) -> Played {
        let has_work =
            self.world(|it| !it.is_unhindered() || it.nodes.all().any(|node| !node.is_served() || node.asked.deletion));
        // A target that polls is never out of work.
        if has_work
            || self.replicas.running().is_empty()
            || self.config.health.has_polled.get()
            || !self.config.is_timed
        {
            return Ok(());
        }
        let measure = async |run: &mut Self| {
            let (began, (working, logged)) = (Instant::now(), run.effort_so_far());
            tokio::time::sleep(SPAN).await;
            let (working_now, logged_now) = run.effort_so_far();
            let (working, logged_bytes) =
                (micros(working_now.saturating_sub(working)), logged_now.saturating_sub(logged));
            Ok(Observation::Effort { span: micros(began.elapsed()), working, logged_bytes })
        };
        self.poll(self.config.patience.min(LONGEST_TO_CALM_DOWN), measure).await
    }

    /// The working time of the replicas and the node agents, and the size of their logs.
    fn effort_so_far(&self) -> (Duration, u64) {
        let processes = self.replicas.process_ids().into_iter().chain(self.replicas.side.agent_ids());
        let of_agents = self.replicas.side.agent_logs().into_iter().map(|(_, log)| log);
        let logs = self.replicas.logs().chain(of_agents).filter_map(|log| log.metadata().ok());
        (processes.map(working_time).sum(), logs.map(|it| it.len()).sum())
    }
}
