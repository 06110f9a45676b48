//! What a node's own agent would do when the node comes and goes.

mod edit;
mod objects;
mod placeholder;
mod processes;

use futures::future::BoxFuture;

pub(super) use self::objects::{NodeObjects, renew_stores};
pub(super) use self::placeholder::Placeholder;
pub(super) use self::processes::SideProcesses;
use crate::model::error::Result;
use crate::spec::target::NodeSetting;

pub(super) trait NodeAgent: Send + Sync {
    /// The Node has been created.
    fn node_added<'a>(&'a self, node: NodeSetting<'a>) -> BoxFuture<'a, Result<()>>;

    /// The request that lets the Node go is about to be sent.
    fn node_leaving<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;

    /// That request has had its effect.
    fn node_gone<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;
}
