//! Reads a live cluster, with nothing but lists and watches.
//!
//! Lists and watches of different kinds are not synchronized, so a finding must be confirmed by a later list. An
//! overlap within one store needs no confirmation.

mod feed;
mod watch;

use std::collections::HashSet;

use kube::Client;

use self::feed::Feed;
pub(crate) use self::watch::Watch;
use super::finding::{Finding, FindingKind};
use super::inventory::{Inventory, KindId};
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
        let suspects = first.subjects_to_confirm();
        if suspects.is_empty() {
            return Ok((live, first));
        }
        live.list(is_about_pods(&suspects)).await?;
        let mut second = live.audit(settings)?;
        second.keep_confirmed(|it| it.subjects().iter().any(|subject| suspects.contains(subject)));
        Ok((live, second))
    }

    async fn list(&mut self, with_pods: bool) -> Result<()> {
        for feed in
            self.feeds.iter_mut().filter(|feed| with_pods || !matches!(feed.kind_id, KindId::Pod | KindId::Event))
        {
            feed.list().await?.replace_in(&mut self.inventory);
        }
        Ok(())
    }

    fn audit(&mut self, settings: &Settings) -> Result<Audit> {
        self.inventory.time = Some(jiff::Timestamp::now());
        Audit::of(&Plan::of(&self.inventory, settings)?, settings)
    }
}

/// Pods and Events are the largest lists, so they are relisted only for findings that rest on them.
fn is_about_pods(subjects: &Subjects) -> bool {
    subjects.iter().any(|(kind, name)| {
        name.starts_with("Pod ") || matches!(kind, FindingKind::LeakedAddresses | FindingKind::NoAddressLeft)
    })
}

impl Audit {
    fn needs_confirmation(&self) -> impl Fn(&Finding) -> bool + use<> {
        let has_one_store = self.stores.len() == 1;
        move |finding| finding.kind != FindingKind::Overlap || !has_one_store
    }

    fn subjects_to_confirm(&self) -> Subjects {
        let needs_confirmation = self.needs_confirmation();
        self.findings().filter(|it| needs_confirmation(it)).flat_map(Finding::subjects).collect()
    }

    fn keep_confirmed(&mut self, is_confirmed: impl Fn(&Finding) -> bool) {
        let needs_confirmation = self.needs_confirmation();
        self.violations.retain(|it| !needs_confirmation(it) || is_confirmed(it));
        self.warnings.retain(|it| !needs_confirmation(it) || is_confirmed(it));
    }
}
