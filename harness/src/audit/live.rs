//! Reads a live cluster, with nothing but lists and watches.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::core::{ListMeta, Request};
use kube::{Client, Config};
use serde::Deserialize;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::inventory::{Inventory, Object, Put, Sort};
use crate::binaries::Notify;
use crate::error::{Context, Error, Result, with_causes};
use crate::pki::crypto_provider;
use crate::runner::api::{ApiContext, unless_gone};

const PAGE: u32 = 500;
const PATIENCE: Duration = Duration::from_secs(60);
/// The server ends a watch after 290 s, so one that is silent for longer has died.
const LONGEST_SILENCE: Duration = Duration::from_secs(330);
/// The wait before another try doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
const MOST_CHANGES_QUEUED: usize = 1000;

pub(crate) async fn connect(kubeconfig: &Path, context: Option<String>) -> Result<Client> {
    let bad = |what: String| {
        Error::usage(format!("{}: {what}", kubeconfig.display()))
            .help("give a file that `kubectl --kubeconfig` accepts")
    };
    let file = Kubeconfig::read_from(kubeconfig).map_err(|error| match error {
        // The parser's message quotes the file, credentials and all.
        KubeconfigError::Parse(_) => bad("this is not a kubeconfig".into()),
        other => bad(with_causes(&other)),
    })?;
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(file, &options).await.map_err(|error| bad(with_causes(&error)))?;
    // An error means that a provider has been chosen already.
    let _ = crypto_provider().install_default();
    config.try_into().cannot("make a Kubernetes client")
}

/// A cluster's objects, kept up to date once [`watch`](Self::watch) is called.
pub(crate) struct Live {
    pub inventory: Inventory,
    feeds: Vec<Feed>,
    tasks: JoinSet<()>,
    changes: (Sender<Change>, Receiver<Change>),
    /// A change that had to wait until the state before it was audited.
    held_back: Option<Change>,
}

enum Change {
    Put(Sort, Box<Object>),
    Removed(Sort, String),
    Listed(Sort, Inventory),
}

impl Live {
    /// Nodes come first: a pool outlives its nodes, so none is then missed.
    pub async fn list(client: &Client) -> Result<Self> {
        let (mut inventory, mut feeds) = (Inventory::default(), Vec::new());
        for sort in Sort::ALL {
            let mut feed = Feed { client: client.clone(), sort, listed: None };
            inventory.replace(sort, feed.list().await?);
            feeds.push(feed);
        }
        Ok(Self {
            inventory,
            feeds,
            tasks: JoinSet::new(),
            changes: mpsc::channel(MOST_CHANGES_QUEUED),
            held_back: None,
        })
    }

    /// `notify` is told when a watch breaks.
    pub fn watch(&mut self, notify: &Notify) {
        for feed in self.feeds.drain(..) {
            self.tasks.spawn(feed.follow(self.changes.0.clone(), notify.clone()));
        }
    }

    /// Waits until the inventory changes. It takes additions together, but stops before anything goes, so that even
    /// the briefest overlap is seen.
    pub async fn changed(&mut self) -> Result<()> {
        let mut changed = false;
        loop {
            let change = match self.held_back.take() {
                Some(change) => Some(change),
                None if changed => self.changes.1.try_recv().ok(),
                None => self.changes.1.recv().await,
            };
            match change {
                None => break,
                Some(Change::Put(sort, object)) => {
                    changed |= self.inventory.put(sort, *object).map_err(Error::environment)? != Put::Same;
                }
                Some(change) if changed => {
                    self.held_back = Some(change);
                    break;
                }
                Some(Change::Removed(sort, name)) => {
                    self.inventory.remove(sort, &name);
                    changed = true;
                }
                Some(Change::Listed(sort, listed)) => {
                    self.inventory.replace(sort, listed);
                    changed = true;
                }
            }
        }
        Ok(())
    }
}

/// The objects of one sort.
struct Feed {
    client: Client,
    sort: Sort,
    /// Where they are and the version that is known, unless the cluster does not serve them.
    listed: Option<(Request, String)>,
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<Object>,
}

impl Feed {
    /// The path of the newest version that the cluster serves.
    async fn find(&self) -> Result<Option<String>> {
        let (resource, versions): (_, &[&str]) = match self.sort {
            Sort::Node => return Ok(Some("/api/v1/nodes".into())),
            Sort::Pool => ("clustercidrs", &["networking.x-k8s.io/v1", "networking.k8s.io/v1alpha1"]),
            Sort::Services => {
                ("servicecidrs", &["networking.k8s.io/v1", "networking.k8s.io/v1beta1", "networking.k8s.io/v1alpha1"])
            }
        };
        for version in versions {
            let doing = format!("look for {resource}");
            let served = timeout(PATIENCE, self.client.list_api_group_resources(version)).await.cannot(&doing)?;
            if unless_gone(served)
                .api(&doing)?
                .is_some_and(|served| served.resources.iter().any(|it| it.name == resource))
            {
                return Ok(Some(format!("/apis/{version}/{resource}")));
            }
        }
        Ok(None)
    }

    async fn list(&mut self) -> Result<Inventory> {
        self.listed = None;
        let (mut inventory, doing) = (Inventory::default(), format!("list {}s", self.sort.kind()));
        let Some(requests) = self.find().await?.map(Request::new) else { return Ok(inventory) };
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let request = self.client.request::<Page>(requests.list(&params).cannot(&doing)?);
            let page = match timeout(PATIENCE, request).await.cannot(&doing)? {
                Err(kube::Error::Api(status)) if status.code == 403 && self.sort != Sort::Node => {
                    inventory.withheld.insert(self.sort, format!("this user may not {doing}"));
                    return Ok(inventory);
                }
                page => page.api(&doing)?,
            };
            for object in page.items {
                inventory.put(self.sort, object).map_err(Error::environment)?;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                self.listed = Some((requests, page.metadata.resource_version.unwrap_or_default()));
                return Ok(inventory);
            }
        }
    }

    async fn follow(mut self, changes: Sender<Change>, notify: Notify) {
        let mut pause = PAUSES.0;
        loop {
            let attempt = if self.listed.is_some() {
                self.watch(&changes).await.inspect(|()| pause = PAUSES.0)
            } else {
                // Objects that the cluster does not serve yet are looked for again, too.
                sleep(pause).await;
                pause = (pause * 2).min(PAUSES.1);
                match self.list().await {
                    Ok(listed) => changes.send(Change::Listed(self.sort, listed)).await.cannot("pass a list on"),
                    Err(error) => Err(error),
                }
            };
            if let Err(error) = attempt {
                self.listed = None;
                notify(&format!("{error}; listing again in {} s", pause.as_secs()));
            }
        }
    }

    /// Follows one watch to its end.
    async fn watch(&mut self, changes: &Sender<Change>) -> Result<()> {
        let Some((requests, version)) = &mut self.listed else { return Ok(()) };
        let doing = format!("watch {}s", self.sort.kind());
        let request = requests.watch(&WatchParams::default(), version).cannot(&doing)?;
        let events = timeout(PATIENCE, self.client.request_events::<Object>(request)).await.cannot(&doing)?;
        let mut events = pin!(events.api(&doing)?);
        while let Some(event) = timeout(LONGEST_SILENCE, events.next()).await.cannot(&doing)? {
            let (reached, change) = match event.api(&doing)? {
                WatchEvent::Added(it) | WatchEvent::Modified(it) => {
                    (it.metadata.resource_version.clone(), Some(Change::Put(self.sort, Box::new(it))))
                }
                WatchEvent::Deleted(it) => {
                    (it.metadata.resource_version, Some(Change::Removed(self.sort, it.metadata.name)))
                }
                WatchEvent::Bookmark(it) => (Some(it.metadata.resource_version), None),
                WatchEvent::Error(status) => {
                    return Err(Error::environment(format!("cannot {doing}: {}", status.message)));
                }
            };
            *version = reached.unwrap_or_default();
            if let Some(change) = change {
                changes.send(change).await.cannot("pass a change on")?;
            }
        }
        Ok(())
    }
}
