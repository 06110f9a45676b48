//! Queues planned writes. New blocks are recorded in the Lease in batches, and a batch is ready to send once every view
//! is verified as of its record.

use std::collections::VecDeque;
use std::time::Instant;

use crate::allocator::Attempt;
use crate::guard::Guard;

struct Batch {
    /// When its write of the Lease was sent.
    sent: Instant,
    is_recorded: bool,
    attempts: Vec<Attempt>,
}

#[derive(Default)]
pub(super) struct WriteQueue {
    unrecorded: Vec<Attempt>,
    /// Oldest first.
    batches: VecDeque<Batch>,
    pub(super) ready: VecDeque<Attempt>,
}

impl WriteQueue {
    pub(super) fn len(&self) -> usize {
        self.unrecorded.len() + self.batches.iter().map(|it| it.attempts.len()).sum::<usize>() + self.ready.len()
    }

    pub(super) fn push(&mut self, attempt: Attempt, now: Instant) {
        if !attempt.needs_record {
            self.ready.push_back(attempt);
        } else if Guard::RecordBeforeWriting.is_on() {
            self.unrecorded.push(attempt);
        } else {
            self.batches.push_back(Batch { sent: now, is_recorded: true, attempts: vec![attempt] });
        }
    }

    pub(super) fn needs_record(&self) -> bool {
        !self.unrecorded.is_empty()
    }

    /// A Lease update with all planned writes has been sent.
    pub(super) fn start_record(&mut self, sent: Instant) {
        if self.needs_record() {
            self.batches.push_back(Batch { sent, is_recorded: false, attempts: std::mem::take(&mut self.unrecorded) });
        }
    }

    pub(super) fn finish_record(&mut self, has_succeeded: bool) {
        match self.batches.pop_back_if(|batch| !batch.is_recorded) {
            Some(batch) if has_succeeded => self.batches.push_back(Batch { is_recorded: true, ..batch }),
            Some(batch) => _ = self.unrecorded.splice(..0, batch.attempts),
            None => {}
        }
    }

    /// The time as of which the views must be verified to release every batch.
    pub(super) fn awaited_proof(&self) -> Option<Instant> {
        self.batches.back().map(|batch| batch.sent)
    }

    pub(super) fn release_proven(&mut self, is_proven_as_of: impl Fn(Instant) -> bool) {
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.is_recorded && is_proven_as_of(batch.sent)) {
            self.ready.extend(batch.attempts);
        }
    }
}
