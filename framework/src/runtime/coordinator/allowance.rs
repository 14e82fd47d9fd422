//! How many uncommitted bytes a worker's tasks and transactions may have.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const MOST_IN_A_TRANSACTION: usize = 128 << 20;
const LEAST_IN_A_TRANSACTION: usize = 64 << 10;

pub(crate) struct Allowance {
    /// The worker's share of its budget for unsealed and sealed checkpoints.
    total: usize,
    tasks: AtomicUsize,
    transaction: AtomicUsize,
}

impl Allowance {
    pub fn new(total: usize) -> Self {
        Self { total, tasks: AtomicUsize::new(1), transaction: AtomicUsize::new(total.min(MOST_IN_A_TRANSACTION)) }
    }

    /// The size at which a task seals a checkpoint unasked, and the uncommitted bytes at which it takes no more input.
    pub fn for_one_task(&self) -> (usize, usize) {
        let checkpoint = (self.total / self.tasks.load(Relaxed) / 2).min(self.for_a_transaction());
        (checkpoint, checkpoint * 2)
    }

    pub(super) fn for_a_transaction(&self) -> usize {
        self.transaction.load(Relaxed)
    }

    pub(super) fn share_among(&self, tasks: usize) {
        self.tasks.store(tasks.max(1), Relaxed);
    }

    /// After a transaction of this size timed out, so that a slow broker cannot cause an endless retry.
    pub(super) fn halve(&self, failed: usize) {
        self.transaction.store((failed.min(self.for_a_transaction()) / 2).max(LEAST_IN_A_TRANSACTION), Relaxed);
    }

    /// After a transaction that was quick.
    pub(super) fn recover(&self) {
        let now = self.for_a_transaction();
        self.transaction.store((now + now / 4).min(self.total).min(MOST_IN_A_TRANSACTION), Relaxed);
    }
}
