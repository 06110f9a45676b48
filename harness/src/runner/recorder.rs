//! Writes a history from many tasks, and has the checker follow it as it grows.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use crate::checker::Checker;
use crate::model::duration::micros;
use crate::model::history::{Event, Header, History, Micros, Record};
use crate::model::world::World;

#[derive(Clone)]
pub(crate) struct Recorder(Arc<Shared>);

struct Shared {
    began: Instant,
    state: watch::Sender<State>,
}

struct State {
    history: History,
    checker: Checker,
}

impl Recorder {
    pub fn new(header: Header) -> Self {
        let state = State { checker: Checker::new(&header), history: History { header, records: Vec::new() } };
        Self(Arc::new(Shared { began: Instant::now(), state: watch::Sender::new(state) }))
    }

    pub fn began(&self) -> Instant {
        self.0.began
    }

    pub fn now(&self) -> Micros {
        micros(self.0.began.elapsed())
    }

    pub fn record(&self, event: Event) {
        self.0.state.send_modify(|State { history, checker }| {
            if history.records.last().is_none_or(|last| last.event != Event::End) {
                let record = Record { micros: self.now(), event };
                checker.observe(&record);
                history.records.push(record);
            }
        });
    }

    /// Asks the checker about the history so far. The question must not read the proxy, which records under its lock.
    pub fn ask<T>(&self, question: impl FnOnce(&Checker) -> T) -> T {
        question(&self.0.state.borrow().checker)
    }

    pub fn world<T>(&self, read: impl FnOnce(&World) -> T) -> T {
        self.ask(|checker| read(checker.world()))
    }

    pub async fn until(&self, mut condition: impl FnMut(&Checker) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.0.state.subscribe().wait_for(|state| condition(&state.checker)).await;
    }

    pub async fn until_world(&self, mut condition: impl FnMut(&World) -> bool) {
        self.until(|checker| condition(checker.world())).await;
    }

    /// Ends the history. What the clean-up does to the cluster afterwards is not judged.
    pub fn finish(&self) -> History {
        self.record(Event::End);
        self.0.state.borrow().history.clone()
    }
}
