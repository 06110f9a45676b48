//! Lists and watches one kind.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::core::{Request, Status};
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use crate::audit::inventory::{Inventory, KindId, Record};
use crate::audit::objects::{CONFIG_MAPS, Object, Reader, without_content};
use crate::cluster::api::{ApiContext, unless_gone};
use crate::host::binaries::Notify;
use crate::model::error::{Context, Error, Result};

const PAGE: u32 = 500;
const TIMEOUT: Duration = Duration::from_secs(60);
/// The server ends a watch after 290 s, so one that is silent for longer has died.
const WATCH_TIMEOUT: Duration = Duration::from_secs(330);
/// The wait before another try doubles from the first of these to the second.
pub(super) const BACKOFF: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

#[derive(Clone)]
pub(super) struct Feed {
    client: Client,
    reader: Arc<Reader>,
    pub kind_id: KindId,
    /// The only name that is asked for.
    name: Option<&'static str>,
    /// The request builder and last `resourceVersion`. `None` until listed, or if the kind is not served.
    listed: Option<(Request, String)>,
}

pub(super) enum Change {
    Put(KindId, Box<str>, Record),
    Removed(KindId, Box<str>),
    Listed(Listing),
}

/// The result of one complete list.
pub(super) struct Listing {
    pub kind_id: KindId,
    name: Option<&'static str>,
    records: BTreeMap<Box<str>, Record>,
    /// The resource's name, if the user may not list it.
    forbidden: Option<String>,
}

impl Listing {
    pub fn replace_in(self, inventory: &mut Inventory) {
        let records = inventory.records.entry(self.kind_id).or_default();
        records.retain(|key, _| self.name.is_some_and(|name| key.rsplit('/').next() != Some(name)));
        records.extend(self.records);
        inventory.listed.remove(&self.kind_id);
        inventory.forbidden.remove(&self.kind_id);
        match self.forbidden {
            Some(resource) => drop(inventory.forbidden.insert(self.kind_id, resource)),
            None => drop(inventory.listed.insert(self.kind_id)),
        }
    }
}

impl Feed {
    /// Nodes come first: a pool outlives its nodes, so none is then missed.
    pub fn all(client: &Client, reader: &Arc<Reader>) -> Vec<Self> {
        let feed = |kind_id, name| Self { client: client.clone(), reader: reader.clone(), kind_id, name, listed: None };
        let of_kind = |kind_id| match kind_id {
            KindId::ConfigMap if !reader.is_own(kind_id) => CONFIG_MAPS.map(|it| feed(kind_id, Some(it))).into(),
            _ => vec![feed(kind_id, None)],
        };
        reader.kinds().iter().flat_map(|kind| of_kind(kind.0)).collect()
    }

    /// The best version that the cluster serves, and the name of the resource.
    async fn find(&self) -> Result<Option<(&str, String)>> {
        let Some((_, kind, versions)) = self.reader.kinds().iter().find(|it| it.0 == self.kind_id) else {
            return Ok(None);
        };
        if matches!(self.kind_id, KindId::Node | KindId::Pod | KindId::Event | KindId::Service | KindId::ConfigMap) {
            return Ok(Some(("v1", format!("{}s", kind.to_lowercase()))));
        }
        // OpenShift 3 had its own kinds in the core group.
        for version in versions.iter().filter(|it| it.contains('/') || matches!(self.kind_id, KindId::Own(_))) {
            let doing = format!("look for {kind} in {version}");
            let served = if version.contains('/') {
                timeout(TIMEOUT, self.client.list_api_group_resources(version)).await
            } else {
                timeout(TIMEOUT, self.client.list_core_api_resources(version)).await
            };
            let resources = unless_gone(served.cannot(&doing)?).api(&doing)?.unwrap_or_default().resources;
            if let Some(resource) = resources.into_iter().find(|it| it.kind == *kind && !it.name.contains('/')) {
                return Ok(Some((version, resource.name)));
            }
        }
        Ok(None)
    }

    fn field_selector(&self) -> Option<String> {
        self.name.map(|name| format!("metadata.name={name}"))
    }

    pub async fn list(&mut self) -> Result<Listing> {
        self.listed = None;
        let mut listing = Listing { kind_id: self.kind_id, name: self.name, records: BTreeMap::new(), forbidden: None };
        let Some((version, resource)) = self.find().await? else { return Ok(listing) };
        let (root, full_name) = match version.split_once('/') {
            Some((group, _)) => ("apis", format!("{resource}.{group}")),
            None => ("api", resource.clone()),
        };
        let (requests, doing) = (Request::new(format!("/{root}/{version}/{resource}")), format!("list {full_name}"));
        let mut params = ListParams { field_selector: self.field_selector(), ..ListParams::default().limit(PAGE) };
        loop {
            let request = self.client.request_text(requests.list(&params).cannot(&doing)?);
            let text = match timeout(TIMEOUT, request).await.cannot(&doing)? {
                Err(kube::Error::Api(status)) if status.code == 403 && self.kind_id != KindId::Node => {
                    return Ok(Listing { forbidden: Some(full_name), records: BTreeMap::new(), ..listing });
                }
                text => text.api(&doing)?,
            };
            let page: Object<'_> = parse(&text)?;
            for item in parse::<Vec<&RawValue>>(page.items().map_or("[]", RawValue::get))? {
                listing.records.extend(self.read(&parse(item.get())?, item)?);
            }
            params.continue_token = page.next_page();
            if params.continue_token.is_none() {
                self.listed = Some((requests, page.version()));
                return Ok(listing);
            }
        }
    }

    fn read(&self, object: &Object<'_>, json: &RawValue) -> Result<Option<(Box<str>, Record)>> {
        self.reader.read(self.kind_id, object, json.get().as_bytes()).map_err(Error::environment)
    }

    /// `notify` is told when a watch breaks.
    pub async fn follow(mut self, changes: Sender<Change>, notify: Notify) {
        let mut pause = BACKOFF.0;
        loop {
            let attempt = if self.listed.is_some() {
                self.watch(&changes).await.inspect(|()| pause = BACKOFF.0)
            } else {
                // Objects that the cluster does not serve yet are looked for again, too.
                sleep(pause).await;
                pause = (pause * 2).min(BACKOFF.1);
                match self.list().await {
                    Ok(listing) => changes.send(Change::Listed(listing)).await.cannot("pass a list on"),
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
        let Some((requests, mut version)) = self.listed.take() else { return Ok(()) };
        let doing = format!("watch {} objects", self.reader.kind_of(self.kind_id));
        let params = WatchParams { field_selector: self.field_selector(), ..WatchParams::default() };
        let request = requests.watch(&params, &version).cannot(&doing)?;
        let body = timeout(TIMEOUT, self.client.request_stream(request)).await.cannot(&doing)?;
        let mut lines = pin!(body.api(&doing)?.lines());
        while let Some(line) = timeout(WATCH_TIMEOUT, lines.next()).await.cannot(&doing)? {
            let line = line.cannot(&doing)?;
            let Some((event, json)) = parse::<Object<'_>>(&line)?.watch_event() else { continue };
            let object: Object<'_> = parse(json.get())?;
            let change = match event {
                "ADDED" | "MODIFIED" => self.read(&object, json)?.map(|(name, it)| Change::Put(self.kind_id, name, it)),
                "DELETED" => self.read(&object, json)?.map(|(name, _)| Change::Removed(self.kind_id, name)),
                "BOOKMARK" => None,
                _ => {
                    let Status { message, .. } = parse(json.get())?;
                    return Err(Error::environment(format!("cannot {doing}: {message}")));
                }
            };
            version = object.version();
            if let Some(change) = change {
                changes.send(change).await.cannot("pass a change on")?;
            }
        }
        self.listed = Some((requests, version));
        Ok(())
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T> {
    let unreadable =
        |error| Error::environment(format!("cannot read the cluster's answer: {}", without_content(&error)));
    serde_json::from_str(json).map_err(unreadable)
}
