//! The queue in which the changes of all feeds wait for the main loop.

use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use crate::api::Objects;
use crate::feed::{Change, Feed, Subject};

pub struct Inbox {
    sender: UnboundedSender<(Subject, Change)>,
    receiver: UnboundedReceiver<(Subject, Change)>,
    followed: Vec<Subject>,
    last_empty: Instant,
}

impl Inbox {
    pub fn new() -> Self {
        let (sender, receiver) = unbounded_channel();
        Self { sender, receiver, followed: Vec::new(), last_empty: Instant::now() }
    }

    /// Starts a feed, unless the subject has one.
    pub fn follow(&mut self, subject: Subject, objects: Objects) {
        if !self.follows(subject) {
            self.followed.push(subject);
            tokio::spawn(Feed { subject, objects, changes: self.sender.clone() }.run());
        }
    }

    pub fn follows(&self, subject: Subject) -> bool {
        self.followed.contains(&subject)
    }

    pub async fn next(&mut self, patience: Duration) -> Option<(Subject, Change)> {
        self.note_if_empty();
        let next = timeout(patience, self.receiver.recv()).await.ok().flatten();
        self.note_if_empty();
        next
    }

    pub fn next_queued(&mut self) -> Option<(Subject, Change)> {
        self.note_if_empty();
        self.receiver.try_recv().ok()
    }

    pub fn is_empty(&self) -> bool {
        self.receiver.is_empty()
    }

    /// The longest that a queued change can have waited.
    pub fn lag(&self) -> Duration {
        self.last_empty.elapsed()
    }

    fn note_if_empty(&mut self) {
        if self.is_empty() {
            self.last_empty = Instant::now();
        }
    }
}
