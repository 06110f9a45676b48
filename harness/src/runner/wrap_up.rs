//! The end of a scenario: its verdict, its files, and an empty cluster for the next.

use std::fs;
use std::path::Path;

use kube::api::DynamicObject;

use super::{Stage, api};
use crate::checker::{Verdict, judge};
use crate::error::{Context, Result};
use crate::files::write_atomically;
use crate::history::History;
use crate::process::{log_tail, quoted};
use crate::report::{HISTORY_FILE, Outcome};
use crate::target::BlockSource;

const LOG_LINES_SHOWN: usize = 12;

impl Stage {
    pub async fn close(mut self) -> Result<Outcome> {
        self.attempt(async |stage| stage.catch_up().await).await;
        let mut history = self.recorder.finish();
        history.redact(|text| self.redact(text));
        let seconds = self.began.0.elapsed().as_secs_f64();
        self.replicas.stop(&self.replicas.running(), true).await;

        let mut outcome = Outcome::judged(&self.scenario, &self.rig.target, judge(&history), seconds);
        outcome.cluster = Some((&self.site.cluster).into());
        self.rig.known_failures.mark(&mut outcome);
        outcome.out = self.rig.out.clone();
        let folder = self.rig.out.join(outcome.folder.as_deref().unwrap_or_default());
        self.save(&history, &folder, &mut outcome)?;

        if outcome.verdict == Verdict::Failed && self.rig.keeps_another_cluster() {
            let kept = self.site.cluster.keep();
            (self.rig.notify)(&format!(
                "The cluster of {} is still running, without the target.\n  reach it: kubectl --kubeconfig {} get nodes\n  stop it:  {}",
                outcome.name,
                quoted(&kept.kubeconfig),
                kept.stop_command,
            ));
        } else if self.reusable && !self.rig.interrupt.is_cancelled() && self.empty_cluster().await.is_ok() {
            self.site.give_back();
        }
        Ok(outcome)
    }

    fn save(&self, history: &History, folder: &Path, outcome: &mut Outcome) -> Result<()> {
        remove_old_logs(folder)?;
        history.write(&folder.join(HISTORY_FILE))?;
        let mut tails = Vec::new();
        for log in self.replicas.logs().filter(|log| log.exists()) {
            let copy = folder.join(log.file_name().unwrap_or_default());
            let bytes = fs::read(log).cannot("read the target's log")?;
            let text = self.redact(&String::from_utf8_lossy(&bytes));
            write_atomically(&copy, |file| file.write_all(text.as_bytes()))?;
            tails.push(log_tail(&copy, LOG_LINES_SHOWN));
        }
        if outcome.verdict != Verdict::Passed {
            outcome.log_tail = Some(tails.join("\n")).filter(|tail| !tail.trim().is_empty());
            // The verdict matters more than these.
            if let Err(error) = self.site.cluster.save_logs(folder) {
                (self.rig.notify)(&format!("the cluster's logs of {} are incomplete: {error}", outcome.name));
            }
        }
        Ok(())
    }

    fn redact(&self, text: &str) -> String {
        self.rig.target.redact(&text.replace(self.site.token(), "[token]"))
    }

    async fn empty_cluster(&self) -> Result<()> {
        let site = &self.site;
        self.writes_land().await;
        site.clear_nodes().await?;
        for (objects, name) in self.created.iter().rev() {
            api::purge(objects, name).await?;
        }
        // Creation times are cut to whole seconds.
        let is_new = |object: &DynamicObject| {
            object
                .metadata
                .creation_timestamp
                .as_ref()
                .is_none_or(|time| time.0.as_second() >= self.began.1.as_second())
        };
        for collection in self.proxy.read(|state| state.created_in.clone()) {
            // Without a namespace controller, a namespace would never go. A review is answered, but not stored.
            if collection.resource != "namespaces" && !collection.resource.ends_with("reviews") {
                site.clear(&site.kinds.collection(&collection), is_new).await?;
            }
        }
        if site.deployer.is_some() {
            self.clear_unseen_writes().await?;
        }
        Ok(())
    }

    /// With no proxy to tell what the target created, this clears the kinds that a later scenario would look at.
    async fn clear_unseen_writes(&self) -> Result<()> {
        let (site, file) = (&self.site, &self.rig.target.file);
        site.clear(&site.kinds.of("v1", "Event", None).await?, |_| true).await?;
        if let Some(template) = &file.pool_object {
            site.clear(&site.kinds.home_of(template).await?, |_| true).await?;
        }
        if let Some(BlockSource::Object { api_version, kind, .. }) = &file.blocks {
            site.clear(&site.kinds.of(api_version, kind, None).await?, |_| true).await?;
        }
        Ok(())
    }
}

/// Logs of an earlier run into the same folder would pass for this one's.
fn remove_old_logs(folder: &Path) -> Result<()> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut logs = paths.filter(|path| path.is_file() && path.extension().is_some_and(|ending| ending == "log"));
    logs.try_for_each(fs::remove_file).cannot(format_args!("clear {}", folder.display()))
}
