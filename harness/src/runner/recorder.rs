//! Writes a history from many tasks, and judges it as it grows.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use crate::checker::Checker;
use crate::model::history::{Event, Header, History, Record};

#[derive(Clone)]
pub(crate) struct Recorder(Arc<Shared>);

struct Shared {
    began: Instant,
    /// Its receivers are woken only when the scenario should stop.
    state: watch::Sender<State>,
}

struct State {
    history: History,
    checker: Checker,
    closed: bool,
}

impl Recorder {
    pub fn new(header: Header) -> Self {
        let checker = Checker::new(&header);
        let state = State { history: History { header, records: Vec::new() }, checker, closed: false };
        Self(Arc::new(Shared { began: Instant::now(), state: watch::Sender::new(state) }))
    }

    pub fn record(&self, event: Event) {
        self.0.state.send_if_modified(|state| {
            if state.closed {
                return false;
            }
            state.closed = event == Event::End;
            state.checker.observe(&event);
            let micros = self.0.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX);
            state.history.records.push(Record { micros, event });
            state.checker.is_decided()
        });
    }

    /// Resolves once the scenario can no longer pass.
    pub async fn decided(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.0.state.subscribe().wait_for(|state| state.checker.is_decided()).await;
    }

    /// Asks the checker about the history so far.
    pub fn ask<T>(&self, question: impl FnOnce(&Checker) -> T) -> T {
        question(&self.0.state.borrow().checker)
    }

    /// Ends the history. What the clean-up does to the cluster afterwards is not judged.
    pub fn finish(&self) -> History {
        self.record(Event::End);
        self.0.state.borrow().history.clone()
    }
}
