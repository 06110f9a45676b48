//! Finds out whether a write would give a block, and does not merely mention one, by a dry run of it.

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use serde_json::Value;

use super::Shared;
use super::call::set_query;

/// The nodes that the written object would hold blocks for, unless the API server would refuse the write.
pub(super) async fn holders_after(shared: &Shared, mut write: Request<Bytes>) -> Option<Vec<String>> {
    set_query(&mut write, &[("dryRun", "All")]);
    write.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
    write.headers_mut().remove(ACCEPT_ENCODING);
    let response = shared.upstream.send(write).await.ok().filter(|response| response.status().is_success())?;
    let object: Value = serde_json::from_slice(&response.collect().await.ok()?.to_bytes()).ok()?;
    let state = shared.state.borrow();
    let stores = state.stand_ins.stores.iter().filter(|store| object["kind"] == store.kind().kind);
    Some(stores.flat_map(|store| store.claims(&object)).filter_map(|claim| claim.node).collect())
}
