//! The end of a scenario: its verdict, its files, and an empty cluster for the next.

use std::path::Path;

use super::ScenarioRun;
use super::cluster_pool::drop_aside;
use crate::checker::{Checker, HISTORY_FILE, Outcome, Rerun, Verdict, judge};
use crate::cluster::api::Collection;
use crate::host::process::quoted;
use crate::model::error::{Error, Result};
use crate::model::history::{Event, History};

impl ScenarioRun {
    pub async fn close(mut self) -> Result<(Outcome, Option<Rerun>)> {
        self.background.stop().await;
        self.attempt(async |run| Ok(run.catch_up().await?)).await;
        self.attempt(Self::hand_over_to_last_build).await;
        self.attempt(Self::expect_rest).await;
        // A wrong block is often seen before the answer to its write.
        self.writes_land().await;
        // A failure needs a sound cluster, and this is the last chance to find that it was not.
        if !self.config.interrupt.is_cancelled() {
            let reached = self.clock.probe().await;
            if let Err(error) = self.prepared.cluster.check_alive().await.and(reached) {
                self.recorder.record(Event::from(&error));
            }
        }
        if self.recorder.ask(Checker::is_decided)
            && let Some(reason) = self.what_its_pods_lack().await
        {
            self.recorder.record(Event::Broken { reason: reason.into() });
        }
        self.config
            .health
            .quickest_start(None)
            .into_iter()
            .for_each(|it| self.recorder.record(Event::QuickestStart(it)));
        let mut history = self.recorder.finish();
        history.redact(|text| self.redact(text));
        let seconds = self.recorder.began().elapsed().as_secs_f64();
        let mut judgement = judge(&history);
        self.config.health.quickest_start(judgement.quickest_start);
        if let Some(violation) = judgement.violations.first().filter(|_| self.config.pauses.on_failure) {
            self.pause(&format!("at a failure of {}: {}", violation.requirement, violation.message)).await;
        }
        self.config.launcher.end_scenario();
        let is_in_a_hurry = self.config.interrupt.is_cancelled() || !self.config.launcher.abilities().proxied;
        self.replicas.wind_down(is_in_a_hurry).await;
        // Only now are the logs whole: some sanitizers report as the program exits.
        if let alarms @ [_, ..] = &self.alarms()[..] {
            history.insert_before_end(alarms);
            judgement = judge(&history);
        }
        let rerun = judgement.rerun;

        let mut outcome = Outcome::judged(&self.scenario, &self.config.target, judgement, seconds);
        outcome.cluster = Some(self.prepared.cluster.facts.clone());
        self.config.known_failures.mark(&mut outcome);
        outcome.out = self.config.out.clone();
        let folder = self.config.out.join(outcome.folder.as_deref().unwrap_or_default());
        let saved = self.save(&history, &folder, &mut outcome);
        if let Some(record) = self.prepared.cluster.record() {
            if self.config.interrupt.is_cancelled() {
                // A request to create a node may still be on its way.
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            if let Err(error) = record.settle().await {
                // The run ends here, and the verdict must not be lost with it.
                return Err(Error::environment(format!("{outcome}\nits nodes are still in the cluster: {error}")));
            }
            return saved.map(|()| (outcome, rerun));
        }
        saved?;

        if outcome.verdict == Verdict::Failed && self.config.keeps_another_cluster() {
            let kept = self.prepared.cluster.keep();
            (self.config.notify)(&format!(
                "The cluster of {} is still running, without the target.\n  reach it: kubectl --kubeconfig {} get nodes\n  stop it:  {}",
                outcome.name,
                quoted(&kept.kubeconfig),
                kept.stop_command,
            ));
        } else if !self.made.forbids_reuse()
            && !self.config.interrupt.is_cancelled()
            && self.empty_cluster().await.is_ok()
        {
            self.prepared.give_back();
        } else {
            drop_aside(self).await;
        }
        Ok((outcome, rerun))
    }

    /// What an ordinary cluster would have done for the target, and may be why it has failed.
    async fn what_its_pods_lack(&self) -> Option<&'static str> {
        let deployer = self.prepared.deployer.as_ref().filter(|_| self.config.launcher.abilities().proxied)?;
        let is_workload = |it: &Collection| it.group == "apps" && it.resource != "controllerrevisions";
        if self.proxy.read(|state| state.created_in.iter().any(is_workload)) {
            return Some(
                "the target makes workloads, whose pods run only in the `kind` profile; give those as `manifests`",
            );
        }
        let cure = "the target has an admission webhook, which is reached only in the `kind` profile; turn it off";
        deployer.needs_a_webhook().await.then_some(cure)
    }

    fn save(&self, history: &History, folder: &Path, outcome: &mut Outcome) -> Result<()> {
        history.write(&folder.join(HISTORY_FILE))?;
        let excerpt = self.save_logs(folder)?;
        if outcome.verdict != Verdict::Passed {
            outcome.log_tail = Some(excerpt).filter(|tail| !tail.trim().is_empty());
            // The verdict matters more than these.
            if let Err(error) = self.prepared.cluster.save_logs(folder) {
                (self.config.notify)(&format!("the cluster's logs of {} are incomplete: {error}", outcome.name));
            }
        }
        Ok(())
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let token = Some(self.prepared.token()).filter(|token| !token.is_empty());
        self.config.target.redact(&token.map_or(text.into(), |token| text.replace(token, "[token]")))
    }

    /// An error means that the cluster is not fit for another scenario.
    async fn empty_cluster(&self) -> Result<()> {
        self.writes_land().await;
        self.node_objects.clean_up().await?;
        let collections = self.proxy.read(|state| state.created_in.clone());
        self.made.remove(&self.prepared, collections).await
    }
}
