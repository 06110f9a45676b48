//! The replica of a target that has only node agents. It is no process, but tells whether the target is running.

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio_util::sync::CancellationToken;

use crate::host::process::Exit;
use crate::model::error::Result;
use crate::runner::launcher::{Instance, Signal};

#[derive(Default)]
pub(crate) struct Placeholder(CancellationToken);

impl Instance for Placeholder {
    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        if matches!(signal, Signal::Terminate | Signal::Kill) {
            self.0.cancel();
        }
        ready(Ok(())).boxed()
    }

    fn exited(&self) -> BoxFuture<'_, Result<Exit>> {
        self.0.cancelled().map(|()| Ok(Exit { code: Some(0), signal: None })).boxed()
    }

    fn settled(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}
