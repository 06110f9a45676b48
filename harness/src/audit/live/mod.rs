//! Reads a live cluster, with nothing but lists and watches.
//!
//! No two lists are of the same moment, and no two watches keep step. So a finding counts only once a later reading has
//! it too. An overlap within one store needs no such proof, however brief it was.

mod feed;
mod watch;

use std::collections::HashSet;

use kube::Client;

use self::feed::Feed;
pub(crate) use self::watch::Watch;
use super::finding::{Finding, FindingKind};
use super::inventory::{Inventory, Sort};
use super::{Audit, Plan, Settings};
use crate::model::error::Result;

type Subjects = HashSet<(FindingKind, String)>;

#[derive(Clone)]
pub(crate) struct Live {
    pub inventory: Inventory,
    feeds: Vec<Feed>,
}

impl Live {
    /// The cluster, and its audit.
    pub async fn read(client: &Client, settings: &Settings) -> Result<(Self, Audit)> {
        let mut live = Self { inventory: Inventory::default(), feeds: Feed::all(client, &settings.reader) };
        live.list(true).await?;
        let first = live.audit(settings)?;
        let suspects = first.subjects_in_doubt();
        if suspects.is_empty() {
            return Ok((live, first));
        }
        live.list(is_about_pods(&suspects)).await?;
        let mut second = live.audit(settings)?;
        second.keep_proven(|it| it.subjects().iter().any(|subject| suspects.contains(subject)));
        Ok((live, second))
    }

    async fn list(&mut self, with_pods: bool) -> Result<()> {
        for feed in self.feeds.iter_mut().filter(|feed| with_pods || feed.sort != Sort::Pod) {
            feed.list().await?.replace_in(&mut self.inventory);
        }
        Ok(())
    }

    fn audit(&self, settings: &Settings) -> Result<Audit> {
        Audit::of(&Plan::of(&self.inventory, settings)?, settings)
    }
}

/// Pods are most of a cluster, so they are listed again only if they are in question.
fn is_about_pods(subjects: &Subjects) -> bool {
    subjects.iter().any(|(_, name)| name.starts_with("Pod "))
}

impl Audit {
    fn needs_proof(&self) -> impl Fn(&Finding) -> bool + use<> {
        let has_one_store = self.stores.len() == 1;
        move |finding| finding.kind != FindingKind::Overlap || !has_one_store
    }

    fn subjects_in_doubt(&self) -> Subjects {
        let needs_proof = self.needs_proof();
        self.findings().filter(|it| needs_proof(it)).flat_map(Finding::subjects).collect()
    }

    fn keep_proven(&mut self, is_proven: impl Fn(&Finding) -> bool) {
        let needs_proof = self.needs_proof();
        self.violations.retain(|it| !needs_proof(it) || is_proven(it));
        self.warnings.retain(|it| !needs_proof(it) || is_proven(it));
    }
}
