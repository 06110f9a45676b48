//! An allocator that came with its cluster. It has no replica that a scenario could start or see.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Home, Instance, Launcher, LauncherAbilities};
use crate::model::error::{Error, Result};
use crate::spec::target::Launch;

pub(super) struct Running;

impl Launcher for Running {
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: false, needs_pods: false }
    }

    fn start<'a>(&'a self, _: &'a Launch, _: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        Box::pin(async { Err(Error::unsupported("the allocator is not ours to start")) })
    }
}
