//! Consistent lists, a page at a time.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use serde::Deserialize;

use super::objects::{BasicMetadata, MetadataOnly};
use super::{Api, CLUSTER_CIDRS, NODES, text};
use crate::guard::Guard;
use crate::protocol::{ApiError, Position, Resource, Versions};

/// One page is in memory at a time, and a real node takes 10 KB.
const PAGE_SIZE: usize = 200;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub(super) metadata: BasicMetadata,
    pub(super) items: Option<Vec<T>>,
}

pub(super) struct Pager<'a> {
    api: &'a Api,
    /// The resource's possible API paths, preferred first.
    paths: &'static [&'static str],
    accept: &'static str,
    timeout: Duration,
    token: String,
}

impl<'a> Pager<'a> {
    pub(super) fn new(api: &'a Api, resource: Resource, accept: &'static str, timeout: Duration) -> Self {
        let paths: &[&str] = match resource {
            Resource::Nodes => &[NODES],
            Resource::Pools => &[CLUSTER_CIDRS],
            Resource::ServiceCidrs => {
                &["/apis/networking.k8s.io/v1/servicecidrs", "/apis/networking.k8s.io/v1beta1/servicecidrs"]
            }
        };
        Self { api, paths, accept, timeout, token: String::new() }
    }

    /// The next page. It asks for no resource version, which makes the list consistent.
    pub(super) async fn fetch(&mut self) -> Result<Bytes, ApiError> {
        loop {
            match self.get(&format!("limit={PAGE_SIZE}{}", self.token)).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) && self.paths.len() > 1 => self.paths = &self.paths[1..],
                page => return page,
            }
        }
    }

    /// Advances to the next page. Returns the list's position if this page was the last.
    pub(super) async fn turn(&mut self, page: &BasicMetadata) -> Result<Option<Position>, ApiError> {
        if !page.r#continue.is_empty() {
            let token: String = url::form_urlencoded::byte_serialize(page.r#continue.as_bytes()).collect();
            self.token = format!("&continue={token}");
            return Ok(None);
        }
        // A list may come from the watch cache. One for a single name at an exact version always comes from etcd.
        let version = page.resource_version;
        let exact = format!("fieldSelector=metadata.name%3Dnone&resourceVersionMatch=Exact&resourceVersion={version}");
        match self.get(&exact).await {
            Err(error) if is_future_revision(&error) && Guard::ConfirmListRevision.is_on() => Err(ApiError::CacheAhead),
            Err(error) if !error.is(StatusCode::GONE) => Err(error),
            _ => Ok(Some(Position { path: self.paths[0], version })),
        }
    }

    async fn get(&self, query: &str) -> Result<Bytes, ApiError> {
        self.api.exchange((Method::GET, &format!("{}?{query}", self.paths[0]), None), self.accept, self.timeout).await
    }
}

/// Older API servers pass etcd's message through.
fn is_future_revision(error: &ApiError) -> bool {
    ["Too large resource version", "future revision"].iter().any(|words| error.to_string().contains(words))
}

impl Api {
    pub(super) async fn list_versions(
        &self,
        resource: Resource,
        all_pages: bool,
        timeout: Duration,
    ) -> Result<Versions, ApiError> {
        let (mut pager, mut objects) = (Pager::new(self, resource, METADATA_LIST, timeout), Vec::new());
        loop {
            let Page::<MetadataOnly> { metadata, items } = serde_json::from_str(&text(&pager.fetch().await?))?;
            objects.extend(items.into_iter().flatten().map(|it| (it.metadata.uid, it.metadata.resource_version)));
            if !all_pages || pager.turn(&metadata).await?.is_some() {
                let remaining = if metadata.r#continue.is_empty() { Some(0) } else { metadata.remaining_item_count };
                return Ok(Versions { revision: metadata.resource_version, objects, remaining });
            }
        }
    }
}
