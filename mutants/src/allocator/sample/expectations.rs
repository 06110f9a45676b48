//! Hooks for bugs that serve nobody until the feed has shown certain nodes.

use kube::ResourceExt;

use crate::allocator::Allocator;
use crate::api;
use crate::feed::Change;
use crate::sample::Bug;

impl Allocator {
    pub(in crate::allocator) async fn expect_listed_nodes(&mut self) {
        if Bug::AwaitsVanishedNodes.is_on() {
            let nodes = api::list_all(&self.cluster.nodes()).await;
            self.notes.expected.extend(nodes.iter().filter_map(ResourceExt::uid));
        }
    }

    pub(in crate::allocator) fn meet_expectations(&mut self, change: &Change) {
        if self.expects_nothing() {
            return;
        }
        let nodes = match change {
            Change::Listed(nodes) | Change::ListedWithoutWatch(nodes) => &nodes[..],
            Change::Added(node) | Change::Modified(node) | Change::Deleted(node) => std::slice::from_ref(node),
        };
        let needs_blocks = Bug::AwaitsMissedConfirmation.is_on() && !matches!(change, Change::Deleted(_));
        for node in nodes.iter().filter(|node| !needs_blocks || !self.options.store.blocks_on(node).is_empty()) {
            self.notes.expected.remove(&node.uid().unwrap_or_default());
        }
    }

    pub(in crate::allocator) fn expects_nothing(&self) -> bool {
        self.notes.expected.is_empty()
    }
}
